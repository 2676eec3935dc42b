#include "orte/daemon/ranks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "opal/topology/topology.h"
#include "orte/daemon/child.h"
#include "orte/daemon/client.h"
#include "orte/daemon/environment.h"
#include "orte/daemon/exchange.h"
#include "orte/daemon/guardian.h"
#include "orte/daemon/inspect.h"
#include "orte/daemon/news.h"
#include "orte/daemon/server.h"
#include "orte/daemon/streams.h"
#include "orte/daemon/tree.h"
#include "orte/map/bind.h"

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_SIGNAL_BASE = 128 };

/* How long the ranks' children may keep the output open once every rank has exited. */
static const double linger_seconds = 1;
/* How long to wait for what SIGKILL does not end, such as a read from a dead file server. */
static const double unkillable_seconds = 5;
/* PMIx_Finalize stops waiting for a busy server, whose news of it may then follow the exit. */
static const double late_finalize_seconds = 0.25;

struct rank {
    struct orte_job *job;
    uint32_t number;
    pid_t process; /* 0 unless it runs */
    pid_t group;   /* 0 unless that has members */
    bool has_aborted;
    bool is_judged;
    char *expulsion; /* why mpirun wants it ended; or NULL */
};

enum phase { RUNNING, LINGERING, ENDING, FINISHED };

struct orte_ranks {
    enum phase phase;
    int last_signal; /* while ENDING */
    struct orte_binding *bindings;
    struct orte_program *programs;
    uint32_t started;
    uint32_t unjudged; /* started, and either running or waiting for a late PMIx_Finalize */
    struct event *start_timer, *phase_timer;
    struct rank at[]; /* ascending */
};

static const char *here(void)
{
    return orte_host_name(orte_daemon.host);
}

static uint32_t index_of(const struct rank *rank)
{
    return (uint32_t)(rank - rank->job->ranks->at);
}

static struct orte_label label_of(const struct rank *rank)
{
    return orte_label(rank->job->id, rank->number);
}

static int compare_rank(const void *number, const void *rank)
{
    const uint32_t left = *(const uint32_t *)number;
    const uint32_t right = ((const struct rank *)rank)->number;
    return (left > right) - (left < right);
}

uint32_t orte_rank_local_index(const struct orte_job *job, uint32_t rank)
{
    const struct rank *found =
        bsearch(&rank, job->ranks->at, job->local_count, sizeof *found, compare_rank);
    return found ? index_of(found) : UINT32_MAX;
}

static bool is_in_job(const struct rank *rank)
{
    return orte_client_is_in_job(rank->job, index_of(rank));
}

bool orte_rank_is_gone(const struct orte_job *job, uint32_t rank)
{
    const struct orte_ranks *ranks = job->ranks;
    const uint32_t local = orte_rank_local_index(job, rank);
    return local < ranks->started ? !ranks->at[local].process
                                  : local == UINT32_MAX || ranks->phase != RUNNING;
}

struct orte_rank_facts orte_rank_facts(const struct orte_job *job, uint32_t local)
{
    const struct rank *rank = &job->ranks->at[local];
    return (struct orte_rank_facts){rank->number, rank->process,
                                    job->ranks->programs[job->plan.ranks[rank->number].app].path};
}

uint32_t orte_ranks_count_living(void)
{
    uint32_t count = 0;
    opal_list_for_each (link, &orte_jobs) {
        const struct orte_job *job = orte_job_of(link);
        if (job->ranks->phase == RUNNING)
            count += job->local_count - job->ranks->started + job->ranks->unjudged;
    }
    return count;
}

static void signal_all(const struct orte_ranks *ranks, int signal)
{
    for (uint32_t i = 0; i < ranks->started && ranks->phase != FINISHED; i++) {
        const struct rank *rank = &ranks->at[i];
        if (rank->group)
            kill(-rank->group, signal);
        if (rank->process && getpgid(rank->process) != rank->group)
            kill(rank->process, signal);
    }
}

static void stop_if_orphaned(void)
{
    if (!orte_daemon.orphaned)
        return;
    opal_list_for_each (link, &orte_jobs)
        if (orte_job_of(link)->ranks->phase != FINISHED)
            return;
    event_base_loopbreak(orte_daemon.base);
}

static void finish(struct orte_job *job)
{
    signal_all(job->ranks, SIGKILL);
    job->ranks->phase = FINISHED;
    event_del(job->ranks->phase_timer);
    orte_streams_close_all(job);
    struct orte_bytes message = orte_message();
    orte_put_number(&message, job->id);
    orte_send_up(ORTE_DONE, &message);
    stop_if_orphaned();
}

static void check_end(struct orte_job *job)
{
    struct orte_ranks *ranks = job->ranks;
    bool groups_left = false;
    for (uint32_t i = 0; i < ranks->started; i++) {
        struct rank *rank = &ranks->at[i];
        if (rank->group && !rank->process && orte_guardian_forget_if_empty(rank->group))
            rank->group = 0;
        groups_left |= rank->group != 0;
    }
    if (ranks->unjudged > 0)
        return;
    if (ranks->phase == RUNNING && ranks->started == job->local_count) {
        ranks->phase = LINGERING;
        orte_arm(ranks->phase_timer, linger_seconds);
    }
    /* A program under a wrapper script gets its grace period even if the script dies at once. */
    if ((ranks->phase == LINGERING && orte_streams_are_closed(job)) ||
        (ranks->phase == ENDING && (!groups_left || ranks->last_signal == SIGKILL)))
        finish(job);
}

void orte_ranks_check_end(void)
{
    opal_list_for_each (link, &orte_jobs)
        check_end(orte_job_of(link));
}

static void end_with(struct orte_job *job, int signal)
{
    struct orte_ranks *ranks = job->ranks;
    ranks->phase = ENDING;
    ranks->last_signal = signal;
    signal_all(ranks, signal);
    signal_all(ranks, SIGCONT);
    orte_arm(ranks->phase_timer, signal == SIGKILL ? unkillable_seconds : orte_daemon.terms.grace);
    check_end(job);
}

static void end_job(struct orte_job *job, int signal)
{
    const enum phase phase = job->ranks->phase;
    if (phase == RUNNING || phase == LINGERING || (phase == ENDING && signal == SIGKILL))
        end_with(job, signal);
}

void orte_ranks_end(int signal)
{
    opal_list_for_each (link, &orte_jobs)
        end_job(orte_job_of(link), signal);
    stop_if_orphaned();
}

static void on_phase_timer(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct orte_job *job = argument;
    const struct orte_ranks *ranks = job->ranks;
    if (ranks->phase == LINGERING && (orte_streams_are_held_back() || orte_daemon.suspended))
        orte_arm(ranks->phase_timer, linger_seconds);
    else if (ranks->phase == ENDING && ranks->last_signal != SIGKILL)
        end_with(job, ranks->last_signal == SIGTERM ? SIGKILL : SIGTERM);
    else
        finish(job);
}

/* `text` says what the rank did. Its last output goes first, as that often says why. */
static void report(const struct rank *rank, int exit_status, bool ends_job, const char *text)
{
    orte_streams_drain(rank->job, index_of(rank));
    char *sentence = orte_format("%s on %s %s", label_of(rank).text, here(), text);
    orte_report_failure(rank->job->id, exit_status, ends_job, sentence);
    free(sentence);
}

static void report_gone(const struct rank *rank, int exit_status, const char *text)
{
    char *sentence = orte_format("%s on %s %s", label_of(rank).text, here(), text);
    struct orte_bytes message = orte_message();
    orte_put_process(&message, (struct orte_process){rank->job->id, rank->number});
    orte_put_number(&message, (uint32_t)exit_status);
    orte_put_text(&message, sentence);
    orte_send_up(ORTE_GONE, &message);
    free(sentence);
}

static void report_finished(const struct rank *rank)
{
    if (!orte_daemon.terms.tolerates_faults)
        return;
    struct orte_bytes message = orte_message();
    orte_put_process(&message, (struct orte_process){rank->job->id, rank->number});
    orte_send_up(ORTE_FINISHED, &message);
}

/* False if the job does not outlive it. */
static bool report_death(const struct rank *rank, int exit_status, const char *text)
{
    if (!orte_daemon.terms.tolerates_faults || !orte_client_die(rank->job, index_of(rank)))
        return false;
    /* A program under a wrapper script must not outlive the news. */
    if (rank->group && rank->job->ranks->phase == RUNNING)
        kill(-rank->group, SIGKILL);
    report_gone(rank, exit_status, rank->expulsion ? rank->expulsion : text);
    return true;
}

static void judge(struct rank *rank, int wait_status)
{
    rank->job->ranks->unjudged--;
    rank->is_judged = true;
    orte_news_forget((struct orte_process){rank->job->id, rank->number});
    if (rank->job->ranks->phase != RUNNING && is_in_job(rank))
        report_death(rank, ORTE_EXIT_FAILURE, "was ended with its job");
    if (rank->job->ranks->phase != RUNNING || rank->has_aborted)
        return;
    const bool crashed = WIFSIGNALED(wait_status);
    const int status =
        crashed ? EXIT_SIGNAL_BASE + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    if (status != 0 || is_in_job(rank)) {
        struct orte_bytes text = {0};
        orte_print_ending(&text, wait_status);
        if (status == 0)
            orte_print(&text, " without calling MPI_Finalize");
        orte_streams_drain(rank->job, index_of(rank));
        const char *explanation = orte_streams_explanation(rank->job, index_of(rank));
        const uint32_t app = rank->job->plan.ranks[rank->number].app;
        if (explanation && !rank->job->ranks->programs[app].is_linked_with_weft)
            orte_print(&text, ". %s", explanation);
        else if (status == ORTE_EXIT_NOT_FOUND && orte_daemon.host > 0)
            orte_print(&text, ". If it lacks a library or a command that mpirun's host has, add "
                              "-x LD_LIBRARY_PATH or -x PATH.");
        const int exit_status = status != 0 ? status : ORTE_EXIT_FAILURE;
        /* An error code after MPI_Finalize is the program's verdict on the job, and no death. */
        const bool has_finished =
            !crashed && !is_in_job(rank) && orte_client_has_connected(rank->job, index_of(rank));
        const bool is_survived = !has_finished && report_death(rank, exit_status, text.data);
        if (!is_survived)
            report(rank, exit_status,
                   crashed || is_in_job(rank) || orte_daemon.terms.abort_on_non_zero_status,
                   text.data);
        orte_bytes_free(&text);
        if (is_survived)
            return;
    }
    if (rank->expulsion)
        report_gone(rank, 0, "");
    report_finished(rank);
    orte_client_exit(rank->job, index_of(rank), rank->number);
}

static void on_no_late_finalize(evutil_socket_t fd, short what, void *rank)
{
    (void)fd, (void)what;
    orte_run_posted();
    judge(rank, 0);
    orte_ranks_check_end();
}

static struct rank *find_process(pid_t process)
{
    opal_list_for_each (link, &orte_jobs) {
        struct orte_ranks *ranks = orte_job_of(link)->ranks;
        for (uint32_t i = 0; i < ranks->started; i++)
            if (ranks->at[i].process == process)
                return &ranks->at[i];
    }
    return NULL;
}

bool orte_ranks_reaped(pid_t child, int wait_status)
{
    struct rank *rank = find_process(child);
    if (!rank)
        return false;
    rank->process = 0;
    const struct timeval late = {.tv_usec = (suseconds_t)(late_finalize_seconds * 1e6)};
    if (wait_status != 0 || !is_in_job(rank) || rank->has_aborted ||
        rank->job->ranks->phase != RUNNING ||
        event_base_once(orte_daemon.base, -1, EV_TIMEOUT, on_no_late_finalize, rank, &late) != 0)
        judge(rank, wait_status);
    orte_modex_rank_gone((struct orte_process){rank->job->id, rank->number});
    return true;
}

void orte_rank_on_abort(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    const struct orte_process process = orte_take_process(message);
    const struct orte_job *job = orte_job_find(process.job);
    if (!job)
        return;
    struct rank *rank = &job->ranks->at[orte_rank_local_index(job, process.rank)];
    const int code = (int)orte_take_number(message);
    const char *why = orte_take_text(message);
    rank->has_aborted = true;
    char *text = orte_format("aborted the job with status %d%s%s", code, *why ? ": " : "", why);
    /* A shell sees only the low byte. */
    report(rank, code != 0 && (code & 0xff) == 0 ? ORTE_EXIT_FAILURE : code & 0xff, true, text);
    free(text);
}

/* Frees `text`. */
static bool fail_to_start(const struct orte_job *job, int exit_status, char *text)
{
    orte_report_failure(job->id, exit_status, true, text);
    free(text);
    return false;
}

static bool start_one(struct orte_job *job, uint32_t local)
{
    struct rank *rank = &job->ranks->at[local];
    const uint32_t app = job->plan.ranks[rank->number].app;
    const struct orte_program *program = &job->ranks->programs[app];
    struct orte_child child = {.path = program->path,
                               .argv = job->plan.apps[app].argv,
                               .directory = program->directory,
                               .cpu_mask = job->ranks->bindings[local].mask,
                               .cpu_mask_size = job->ranks->bindings[local].mask_size,
                               .is_rank = true,
                               .is_traceable = job->plan.get_stack_traces};
    if (job->plan.debugger && rank->number == job->plan.debug_rank &&
        !orte_inspect_add_debugger(job, &child, orte_env_get(&program->env, "PATH")))
        return fail_to_start(job, ORTE_EXIT_NOT_FOUND,
                             orte_format("cannot find the debugger %s on %s. Install it there, or "
                                         "name another with --debugger.",
                                         *job->plan.debugger, here()));
    struct opal_reason reason;
    if (orte_streams_open(job, local, rank->number, child.fds, &reason) != WEFT_OK)
        return fail_to_start(
            job, ORTE_EXIT_FAILURE,
            orte_format("cannot start %s on %s: %s", label_of(rank).text, here(), reason.text));
    struct orte_words env =
        orte_program_env(program, (struct orte_process){job->id, rank->number}, local);
    orte_env_set(&env,
                 orte_format(OPAL_LOCALITY_VARIABLE "=%s", job->ranks->bindings[local].locality));
    child.env = env.words;
    const char *step;
    const pid_t process = orte_child_start(&child, &step);
    const int error = errno;
    orte_words_free(&env);
    orte_streams_hand_over(child.fds);
    if (process > 0) {
        rank->process = rank->group = process;
        return true;
    }
    const bool at_exec = strcmp(step, "exec") == 0;
    const int exec_status = error == ENOENT ? ORTE_EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
    return fail_to_start(job, at_exec ? exec_status : ORTE_EXIT_FAILURE,
                         orte_format("cannot start %s as %s on %s: %s: %s.%s", child.argv[0],
                                     label_of(rank).text, here(), step, strerror(error),
                                     orte_advice_on(error)));
}

static void on_start_timer(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct orte_job *job = argument;
    struct orte_ranks *ranks = job->ranks;
    if (ranks->phase != RUNNING || ranks->started == job->local_count || orte_daemon.suspended)
        return;
    if (!start_one(job, ranks->started)) {
        end_job(job, SIGTERM);
        return;
    }
    ranks->started++;
    ranks->unjudged++;
    if (ranks->started == job->local_count)
        orte_inspect_send_pids(job);
    orte_arm(ranks->start_timer, 0);
}

static void report_bindings(const struct orte_job *job)
{
    struct orte_bytes lines = {0};
    for (uint32_t i = 0; i < job->local_count; i++)
        orte_print(&lines, "[%s] %s\n", here(), job->ranks->bindings[i].report);
    struct orte_bytes message = orte_message();
    orte_put_text(&message, "");
    orte_put_text(&message, lines.data);
    orte_send_up(ORTE_NOTICE, &message);
    orte_bytes_free(&lines);
}

/* Returns mpirun's exit status, or 0 if the ranks can start. */
static int prepare(struct orte_job *job, struct opal_reason *reason)
{
    const struct orte_plan *plan = &job->plan;
    struct orte_ranks *ranks = job->ranks;
    ranks->programs = orte_new(plan->app_count, sizeof *ranks->programs);
    for (uint32_t i = 0; i < job->local_count; i++) {
        const uint32_t app = plan->ranks[ranks->at[i].number].app;
        struct orte_program *program = &ranks->programs[app];
        const int status =
            program->path ? 0 : orte_program_prepare(program, plan, &plan->apps[app], reason);
        if (status != 0)
            return status;
    }
    /* Spawned ranks would get the CPUs that the first job's have. */
    const bool binds = job->id == ORTE_FIRST_JOB;
    if ((binds &&
         orte_bind(orte_daemon.machine, ranks->bindings, job->local_count, reason) != WEFT_OK) ||
        orte_feed_start(job, reason) != WEFT_OK || orte_server_add_job(job, reason) != WEFT_OK) {
        opal_fail(reason, WEFT_ERR_SYSTEM, "on %s: %s", here(), reason->text);
        return ORTE_EXIT_FAILURE;
    }
    if (binds && plan->report_bindings)
        report_bindings(job);
    return 0;
}

void orte_ranks_start(struct orte_job *job)
{
    const struct orte_plan *plan = &job->plan;
    struct orte_ranks *ranks = orte_new(1, sizeof *ranks + job->local_count * sizeof *ranks->at);
    job->ranks = ranks;
    ranks->bindings = orte_new(job->local_count, sizeof *ranks->bindings);
    for (uint32_t number = 0, local = 0; local < job->local_count; number++) {
        if (!orte_job_is_here(job, number))
            continue;
        ranks->bindings[local] =
            (struct orte_binding){.rank = number, .cpus = plan->ranks[number].cpus};
        ranks->at[local++] = (struct rank){.job = job, .number = number};
    }
    ranks->start_timer = orte_timer(on_start_timer, job);
    ranks->phase_timer = orte_timer(on_phase_timer, job);
    orte_clients_start(job);
    orte_streams_start(job);

    struct opal_reason reason;
    const int status = job->local_count > 0 ? prepare(job, &reason) : 0;
    if (status != 0)
        orte_report_failure(job->id, status, true, reason.text);
    if (status != 0 || job->local_count == 0)
        finish(job);
    else
        orte_arm(ranks->start_timer, 0);
}

void orte_ranks_free(struct orte_job *job)
{
    struct orte_ranks *ranks = job->ranks;
    for (uint32_t i = 0; i < ranks->started; i++) {
        if (ranks->at[i].group)
            orte_guardian_forget(ranks->at[i].group);
        free(ranks->at[i].expulsion);
    }
    for (uint32_t i = 0; ranks->programs && i < job->plan.app_count; i++) {
        free(ranks->programs[i].path);
        orte_words_free(&ranks->programs[i].env);
    }
    event_free(ranks->start_timer);
    event_free(ranks->phase_timer);
    free(ranks->programs);
    free(ranks->bindings);
    free(ranks);
}

void orte_ranks_on_end(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const int signal = (int)orte_take_below(message, NSIG);
    const uint32_t id = orte_take_number(message);
    struct orte_job *job = orte_job_find(id);
    if (message->damaged)
        return;
    if (job)
        end_job(job, signal);
    if (id == ORTE_EVERY_JOB) {
        orte_daemon.suspended = false;
        orte_ranks_end(signal);
    }
}

static void interrupt(const struct rank *rank)
{
    if (rank->process)
        kill(rank->process, SIGINT);
}

void orte_ranks_on_signal(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const int signal = (int)orte_take_below(message, NSIG);
    if (signal == SIGSTOP || signal == SIGCONT)
        orte_daemon.suspended = signal == SIGSTOP;
    opal_list_for_each (link, &orte_jobs) {
        const struct orte_job *job = orte_job_of(link);
        const struct orte_ranks *ranks = job->ranks;
        if (signal == SIGCONT)
            orte_arm(ranks->start_timer, 0);
        /* mpirun passes SIGINT on only for a debugger. */
        if (signal != SIGINT)
            signal_all(ranks, signal);
        else if (job->plan.debugger && !orte_rank_is_gone(job, job->plan.debug_rank))
            interrupt(&ranks->at[orte_rank_local_index(job, job->plan.debug_rank)]);
    }
}

void orte_ranks_on_expel(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const struct orte_process victim = orte_take_process(message);
    const struct orte_process other = orte_take_process(message);
    const enum orte_mercy mercy = orte_take_below(message, ORTE_SPARE_IF_ALIVE + 1);
    const char *reason = orte_take_text(message);
    const struct orte_job *job = orte_job_find(victim.job);
    const uint32_t local = job ? orte_rank_local_index(job, victim.rank) : UINT32_MAX;
    if (message->damaged || local == UINT32_MAX || job->ranks->at[local].expulsion)
        return;
    struct rank *rank = &job->ranks->at[local];
    if (!is_in_job(rank)) {
        report_gone(rank, 0, "");
    } else if (rank->process &&
               (mercy == ORTE_SPARE_IF_ALIVE ||
                (mercy == ORTE_SPARE_IF_STOPPED && orte_inspect_is_stopped(job, local)))) {
        struct orte_bytes answer = orte_message();
        orte_put_process(&answer, victim);
        orte_put_process(&answer, other);
        orte_put_text(&answer, reason);
        orte_send_up(ORTE_SPARED, &answer);
    } else if (!rank->is_judged) {
        rank->expulsion = orte_format("was ended, because its connection with %s has failed: %s",
                                      orte_label(other.job, other.rank).text, reason);
        if (rank->process)
            kill(rank->process, SIGKILL);
    }
}

/* NULL if only the rank can say. */
static const char *state_of(const struct rank *rank)
{
    if (!rank->process)
        return index_of(rank) < rank->job->ranks->started ? ORTE_HAS_EXITED
                                                          : "has not been started";
    if (orte_inspect_is_stopped(rank->job, index_of(rank)))
        return "is stopped";
    if (is_in_job(rank))
        return NULL;
    return orte_client_has_connected(rank->job, index_of(rank)) ? "is past MPI_Finalize"
                                                                : "has not called MPI_Init";
}

void orte_ranks_on_inquire(uint32_t host, struct orte_reader *message)
{
    (void)host;
    if (orte_take_below(message, ORTE_INQUIRIES) == ORTE_INQUIRE_STACKS) {
        orte_inspect_take_stacks();
        return;
    }
    opal_list_for_each (link, &orte_jobs) {
        const struct orte_job *job = orte_job_of(link);
        orte_inspect_send_pids(job);
        for (uint32_t i = 0; i < job->local_count; i++) {
            const struct rank *rank = &job->ranks->at[i];
            const char *state = state_of(rank);
            if (!state)
                continue;
            struct orte_bytes answer = orte_message();
            orte_put_process(&answer, (struct orte_process){job->id, rank->number});
            orte_put_text(&answer, state);
            orte_send_up(ORTE_STATE, &answer);
        }
    }
    orte_server_inquire();
}
