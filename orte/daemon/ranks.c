#include "orte/daemon/ranks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "orte/daemon/client.h"
#include "orte/daemon/environment.h"
#include "orte/daemon/exchange.h"
#include "orte/daemon/guardian.h"
#include "orte/daemon/server.h"
#include "orte/daemon/spawn.h"
#include "orte/daemon/streams.h"
#include "orte/daemon/tree.h"
#include "orte/map/bind.h"

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_SIGNAL_BASE = 128 };

/* How long the ranks' children may keep the output open once every rank has exited. */
static const double linger_seconds = 1;
/* How long to wait for what SIGKILL does not end, such as a read from a dead file server. */
static const double unkillable_seconds = 5;
/* PMIx_Finalize stops waiting for a busy server, whose news of it may then follow the exit. */
static const double late_leave_seconds = 0.25;

struct rank {
    uint32_t number;
    pid_t process; /* 0 unless it runs */
    pid_t group;   /* 0 unless that has members */
    bool has_aborted;
    struct orte_client client;
};

enum phase { IDLE, RUNNING, LINGERING, ENDING, FINISHED };

static enum phase phase;
static int last_signal; /* while ENDING */
static struct rank *ranks;
static struct orte_binding *bindings;
static struct orte_program *programs;
static uint32_t count, started;
static uint32_t unjudged; /* started, and either running or waiting for a late leave */
static struct event *start_timer, *phase_timer;

static const char *here(void)
{
    return orte_host_name(orte_daemon.host);
}

static int compare_rank(const void *number, const void *rank)
{
    const uint32_t left = *(const uint32_t *)number;
    const uint32_t right = ((const struct rank *)rank)->number;
    return (left > right) - (left < right);
}

static struct rank *find(uint32_t number)
{
    return bsearch(&number, ranks, count, sizeof *ranks, compare_rank);
}

static bool is_joined(const struct rank *rank)
{
    return orte_client_is_in_job(&rank->client);
}

bool orte_rank_is_gone(uint32_t rank)
{
    const struct rank *found = find(rank);
    return !found || (found < ranks + started ? !found->process : phase != RUNNING);
}

static void signal_all(int signal)
{
    for (uint32_t i = 0; i < started; i++) {
        const struct rank *rank = &ranks[i];
        if (rank->group)
            kill(-rank->group, signal);
        if (rank->process && getpgid(rank->process) != rank->group)
            kill(rank->process, signal);
    }
}

static void finish(void)
{
    phase = FINISHED;
    event_del(phase_timer);
    signal_all(SIGKILL);
    orte_streams_close_all();
    orte_send_up(ORTE_DONE, NULL);
    if (orte_daemon.orphaned)
        event_base_loopbreak(orte_daemon.base);
}

void orte_ranks_check_end(void)
{
    bool groups_left = false;
    for (uint32_t i = 0; i < started; i++) {
        struct rank *rank = &ranks[i];
        if (rank->group && !rank->process && orte_guardian_forget_if_empty(rank->group))
            rank->group = 0;
        groups_left |= rank->group != 0;
    }
    if (unjudged > 0)
        return;
    if (phase == RUNNING && started == count) {
        phase = LINGERING;
        orte_arm(phase_timer, linger_seconds);
    }
    /* A program under a wrapper script gets its grace period even if the script dies at once. */
    if ((phase == LINGERING && orte_streams_are_closed()) ||
        (phase == ENDING && (!groups_left || last_signal == SIGKILL)))
        finish();
}

static void end_with(int signal)
{
    phase = ENDING;
    last_signal = signal;
    signal_all(signal);
    signal_all(SIGCONT);
    orte_arm(phase_timer, signal == SIGKILL ? unkillable_seconds : orte_daemon.terms.grace);
    orte_ranks_check_end();
}

void orte_ranks_end(int signal)
{
    if (phase == RUNNING || phase == LINGERING || (phase == ENDING && signal == SIGKILL))
        end_with(signal);
    else if (phase != ENDING && orte_daemon.orphaned)
        event_base_loopbreak(orte_daemon.base);
}

static void on_phase_timer(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    if (phase == LINGERING && (orte_streams_are_held_back() || orte_daemon.suspended))
        orte_arm(phase_timer, linger_seconds);
    else if (phase == ENDING && last_signal != SIGKILL)
        end_with(last_signal == SIGTERM ? SIGKILL : SIGTERM);
    else
        finish();
}

/* `text` says what the rank did. Its last output goes first, as that often says why. */
static void report(const struct rank *rank, int exit_status, bool ends_job, const char *text)
{
    orte_streams_drain((uint32_t)(rank - ranks));
    char *sentence = orte_format("rank %u on %s %s", rank->number, here(), text);
    struct orte_bytes message = orte_message();
    orte_put_number(&message, (uint32_t)exit_status);
    orte_put_number(&message, ends_job);
    orte_put_text(&message, sentence);
    orte_send_up(ORTE_FAILURE, &message);
    free(sentence);
}

static void judge(const struct rank *rank, int wait_status)
{
    unjudged--;
    if (phase != RUNNING || rank->has_aborted)
        return;
    const bool crashed = WIFSIGNALED(wait_status);
    const int status =
        crashed ? EXIT_SIGNAL_BASE + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    if (status != 0 || is_joined(rank)) {
        struct orte_bytes text = {0};
        orte_print_ending(&text, wait_status);
        if (status == 0)
            orte_print(&text, " without calling MPI_Finalize");
        if (status == ORTE_EXIT_NOT_FOUND && orte_daemon.host > 0)
            orte_print(&text, ". If it lacks a library or a command that mpirun's host has, add "
                              "-x LD_LIBRARY_PATH or -x PATH.");
        report(rank, status != 0 ? status : ORTE_EXIT_FAILURE,
               crashed || is_joined(rank) || orte_daemon.terms.abort_on_non_zero_status, text.data);
        orte_bytes_free(&text);
    }
    orte_client_exit(&rank->client, rank->number);
}

static void on_no_late_leave(evutil_socket_t fd, short what, void *rank)
{
    (void)fd, (void)what;
    orte_run_posted();
    judge(rank, 0);
    orte_ranks_check_end();
}

bool orte_ranks_reaped(pid_t child, int wait_status)
{
    size_t index = 0;
    while (index < started && ranks[index].process != child)
        index++;
    if (index == started)
        return false;
    struct rank *rank = &ranks[index];
    rank->process = 0;
    const struct timeval late = {.tv_usec = (suseconds_t)(late_leave_seconds * 1e6)};
    if (wait_status != 0 || !is_joined(rank) || rank->has_aborted || phase != RUNNING ||
        event_base_once(orte_daemon.base, -1, EV_TIMEOUT, on_no_late_leave, rank, &late) != 0)
        judge(rank, wait_status);
    orte_modex_rank_gone(rank->number);
    return true;
}

static void on_commit_posted(uint32_t number, struct orte_reader *message)
{
    (void)message;
    orte_client_commit(&find(number)->client);
}

/* On PMIx's thread. */
static void on_commit(pmix_status_t status, char *data, size_t length, void *rank)
{
    (void)status, (void)data, (void)length;
    orte_post(on_commit_posted, ((const struct rank *)rank)->number, NULL);
}

void orte_rank_on_connect(uint32_t number, struct orte_reader *message)
{
    (void)message;
    struct rank *rank = find(number);
    if (!rank)
        return;
    /* PMIx answers this when the rank first commits, and has no other way to tell of that. */
    const pmix_proc_t proc = orte_server_proc(number);
    if (!rank->client.has_connected)
        PMIx_server_dmodex_request(&proc, on_commit, rank);
    orte_client_connect(&rank->client);
}

void orte_rank_on_finalize(uint32_t number, struct orte_reader *message)
{
    (void)message;
    struct rank *rank = find(number);
    if (rank)
        orte_client_finalize(&rank->client);
}

void orte_rank_on_idle(uint32_t number, struct orte_reader *message)
{
    struct rank *rank = find(number);
    if (!rank)
        return;
    rank->client.is_weft = true;
    rank->client.is_idle = orte_take_number(message) != 0;
}

void orte_rank_on_fence(uint32_t number, struct orte_reader *message)
{
    struct rank *rank = find(number);
    struct orte_waiter waiter;
    orte_take(message, &waiter, sizeof waiter);
    if (rank)
        orte_client_fence(&rank->client, number, waiter);
}

void orte_rank_on_abort(uint32_t number, struct orte_reader *message)
{
    struct rank *rank = find(number);
    const int code = (int)orte_take_number(message);
    const char *why = orte_take_text(message);
    if (!rank)
        return;
    rank->has_aborted = true;
    char *text = orte_format("aborted the job with status %d%s%s", code, *why ? ": " : "", why);
    /* A shell sees only the low byte. */
    report(rank, code != 0 && (code & 0xff) == 0 ? ORTE_EXIT_FAILURE : code & 0xff, true, text);
    free(text);
}

static bool start_one(uint32_t local)
{
    struct rank *rank = &ranks[local];
    const uint32_t app = orte_plan()->ranks[rank->number].app;
    struct orte_spawn spawn = {.path = programs[app].path,
                               .argv = orte_plan()->apps[app].argv,
                               .directory = programs[app].directory,
                               .cpu_mask = bindings[local].mask,
                               .cpu_mask_size = bindings[local].mask_size,
                               .is_rank = true};
    struct opal_reason reason;
    if (orte_streams_open(local, rank->number, spawn.fds, &reason) != WEFT_OK) {
        orte_fail(ORTE_EXIT_FAILURE, "cannot start rank %u on %s: %s", rank->number, here(),
                  reason.text);
        return false;
    }
    struct orte_words env = orte_program_env(&programs[app], rank->number, local);
    spawn.env = env.words;
    const char *step;
    const pid_t process = orte_spawn(&spawn, &step);
    const int error = errno;
    orte_words_free(&env);
    orte_streams_hand_over(spawn.fds);
    if (process > 0) {
        rank->process = rank->group = process;
        return true;
    }
    const bool at_exec = strcmp(step, "exec") == 0;
    const int exec_status = error == ENOENT ? ORTE_EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
    orte_fail(at_exec ? exec_status : ORTE_EXIT_FAILURE,
              "cannot start %s as rank %u on %s: %s: %s.%s", spawn.argv[0], rank->number, here(),
              step, strerror(error), orte_advice_on(error));
    return false;
}

static void on_start_timer(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    if (phase != RUNNING || started == count || orte_daemon.suspended)
        return;
    if (!start_one(started)) {
        orte_ranks_end(SIGTERM);
        return;
    }
    started++;
    unjudged++;
    orte_arm(start_timer, 0);
}

static void report_bindings(void)
{
    struct orte_bytes lines = {0};
    for (uint32_t i = 0; i < count; i++)
        orte_print(&lines, "[%s] %s\n", here(), bindings[i].report);
    struct orte_bytes message = orte_message();
    orte_put_text(&message, "");
    orte_put_text(&message, lines.data);
    orte_send_up(ORTE_NOTICE, &message);
    orte_bytes_free(&lines);
}

/* Returns mpirun's exit status, or 0 if the ranks can start. */
static int prepare(struct opal_reason *reason)
{
    const struct orte_plan *plan = orte_plan();
    programs = orte_new(plan->app_count, sizeof *programs);
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t app = plan->ranks[ranks[i].number].app;
        const int status =
            programs[app].path ? 0 : orte_program_prepare(&programs[app], &plan->apps[app], reason);
        if (status != 0)
            return status;
    }
    if (orte_bind(orte_daemon.machine, bindings, count, reason) != WEFT_OK ||
        orte_streams_start(count, reason) != WEFT_OK || orte_server_open(reason) != WEFT_OK) {
        opal_fail(reason, WEFT_ERR_SYSTEM, "on %s: %s", here(), reason->text);
        return ORTE_EXIT_FAILURE;
    }
    if (plan->report_bindings)
        report_bindings();
    return 0;
}

void orte_ranks_start(void)
{
    const struct orte_plan *plan = orte_plan();
    ranks = orte_new(plan->hosts[orte_daemon.host].rank_count, sizeof *ranks);
    bindings = orte_new(plan->hosts[orte_daemon.host].rank_count, sizeof *bindings);
    for (uint32_t number = 0; number < plan->rank_count; number++) {
        if (plan->ranks[number].host != orte_daemon.host)
            continue;
        bindings[count] = (struct orte_binding){.rank = number, .cpus = plan->ranks[number].cpus};
        ranks[count++].number = number;
    }
    phase = RUNNING;
    start_timer = orte_timer(on_start_timer, NULL);
    phase_timer = orte_timer(on_phase_timer, NULL);

    struct opal_reason reason;
    const int status = count > 0 ? prepare(&reason) : 0;
    if (status != 0)
        orte_fail(status, "%s", reason.text);
    if (status != 0 || count == 0)
        finish();
    else
        orte_arm(start_timer, 0);
}

void orte_ranks_on_end(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const int signal = (int)orte_take_below(message, NSIG);
    orte_daemon.suspended = false;
    if (!message->damaged)
        orte_ranks_end(signal);
}

void orte_ranks_on_signal(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const int signal = (int)orte_take_below(message, NSIG);
    if (signal == SIGSTOP || signal == SIGCONT)
        orte_daemon.suspended = signal == SIGSTOP;
    if (signal == SIGCONT)
        orte_arm(start_timer, 0);
    signal_all(signal);
}

void orte_ranks_on_inquire(uint32_t host, struct orte_reader *message)
{
    (void)host, (void)message;
    for (uint32_t i = 0; i < count; i++) {
        const struct rank *rank = &ranks[i];
        const char *state = NULL;
        if (!rank->process)
            state = i < started ? "has exited" : "has not been started";
        else if (!is_joined(rank))
            state = rank->client.has_connected ? "is past MPI_Finalize" : "has not called MPI_Init";
        if (!state)
            continue;
        struct orte_bytes answer = orte_message();
        orte_put_number(&answer, rank->number);
        orte_put_text(&answer, state);
        orte_send_up(ORTE_STATE, &answer);
    }
    orte_server_inquire();
}
