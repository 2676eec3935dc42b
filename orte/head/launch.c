/* The life of an mpirun: start, the first cause of failure, signals, and the end. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "mca/base/globals.h"
#include "opal/clock.h"
#include "orte/daemon/tree.h"
#include "orte/head/dynamic.h"
#include "orte/head/faults.h"
#include "orte/profile/profile.h"

/* How long past the grace period mpirun waits for agents, and for a reader once told to stop. */
static const double patience_seconds = 1;
/* Without heartbeats, nothing else would end the wait for a host that has vanished. */
static const double silent_host_seconds = 8;
/* timeout(1) and others send one signal both to a process and to its group. */
static const uint64_t repeat_after_ns = 100000000;
static const double flush_poll_seconds = 0.005;
enum { FLUSH_POLLS = 200 };

enum phase {
    STARTING_DAEMONS,
    RUNNING,
    ENDING, /* ranks are being ended */
    LEAVING /* all have ended; agents and output remain */
};

static enum phase phase;
static struct orte_plan *plan;
static int exit_status;
static bool has_status;

static uint64_t interrupted_at;
static bool waits_for_agents = true, waits_for_reader = true;
static struct event *leave_timer, *agents_timer, *reader_timer, *limit_timer, *suspend_timer;

const struct orte_plan *orte_head_plan(void)
{
    return plan;
}

bool orte_head_is_ending(void)
{
    return phase >= ENDING;
}

void orte_head_check_exit(void)
{
    if (phase == LEAVING && (orte_agents_are_gone() || !waits_for_agents) &&
        (orte_output_is_written() || !waits_for_reader))
        event_base_loopbreak(orte_daemon.base);
}

static void on_agents_timer(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    waits_for_agents = false;
    orte_head_check_exit();
}

static void on_reader_timer(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    orte_output_stop_waiting();
    if (phase == LEAVING)
        waits_for_reader = false;
    else
        orte_arm(reader_timer, patience_seconds);
    orte_head_check_exit();
}

/* From a timer, as the links cannot be closed while one of them delivers. */
static void on_leave(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    phase = LEAVING;
    orte_input_stop();
    orte_output_flush();
    if (orte_daemon_is_started() && plan->report_transports)
        orte_reports_print_traffic();
    orte_remarks_print();
    orte_tree_close();
    orte_agents_dismiss();
    if (orte_daemon_is_started())
        orte_profile_finish();
    orte_arm(agents_timer, orte_daemon.terms.grace + patience_seconds);
    orte_head_check_exit();
}

void orte_head_leave(void)
{
    orte_arm(leave_timer, 0);
}

static void tell_ranks(enum orte_tag tag, int signal)
{
    struct orte_bytes message = orte_message_to(ORTE_EVERY_HOST);
    orte_put_number(&message, (uint32_t)signal);
    if (tag == ORTE_END)
        orte_put_number(&message, ORTE_EVERY_JOB);
    orte_send_down(tag, &message);
}

static void end_job(int signal)
{
    if (phase == STARTING_DAEMONS)
        orte_arm(leave_timer, 0);
    else if (phase == RUNNING)
        tell_ranks(ORTE_END, signal);
    if (phase == RUNNING)
        orte_owner_note_end();
    if (phase == RUNNING && orte_daemon.terms.heartbeat_timeout == 0 && !orte_jobs_are_done())
        orte_arm(leave_timer, 2 * orte_daemon.terms.grace + silent_host_seconds);
    if (phase < ENDING)
        phase = ENDING;
    orte_input_stop();
}

static bool decide_status(int status)
{
    if (has_status)
        return false;
    has_status = true;
    exit_status = status;
    return true;
}

/* An earlier failure that the job survived keeps the exit status. The message is still printed,
 * since it says why the job ends. */
static void fail_with(int status, int signal, const char *message)
{
    if ((decide_status(status) || phase < ENDING) && message)
        orte_output_say("mpirun: %s\n", message);
    end_job(signal);
}

void orte_head_fail(int status, const char *format, ...)
{
    struct orte_bytes text = {0};
    va_list arguments;
    va_start(arguments, format);
    orte_vprint(&text, format, arguments);
    va_end(arguments);
    fail_with(status, SIGTERM, text.data);
    orte_bytes_free(&text);
}

void orte_head_fail_silently(int status)
{
    fail_with(status, SIGTERM, NULL);
}

void orte_head_kill_all(void)
{
    orte_head_fail_silently(ORTE_EXIT_FAILURE);
    tell_ranks(ORTE_END, SIGKILL);
}

void orte_head_note_status(int status)
{
    decide_status(status);
}

static void on_failure(uint32_t host, struct orte_reader *message)
{
    (void)host;
    struct orte_reader again = *message;
    const bool is_of_all = orte_take_number(&again) == ORTE_EVERY_JOB;
    struct orte_head_job *job = orte_head_take_job(message);
    const int status = (int)orte_take_below(message, 256);
    const bool ends_job = orte_take_number(message);
    const char *text = orte_take_text(message);
    if (message->damaged || (!job && !is_of_all))
        return;
    if (!job)
        fail_with(status, SIGTERM, text);
    else if (ends_job || job->birth.port || job->is_ending)
        orte_jobs_fail(job, status, text);
    else if (decide_status(status) && !plan->quiet)
        orte_output_say("mpirun: %s. The other ranks go on.\n", text);
}

/* After a signal or the time limit, mpirun exits even if nobody reads its output. */
static void stop_on_request(int status, int signal, const char *message)
{
    fail_with(status, signal, message);
    if (!evtimer_pending(reader_timer, NULL))
        orte_arm(reader_timer, orte_daemon.terms.grace + patience_seconds);
}

static void stop_for_timeout(void)
{
    stop_on_request(ORTE_EXIT_TIMEOUT, SIGTERM, NULL);
}

static void on_time_limit(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    if (decide_status(ORTE_EXIT_TIMEOUT) || phase < ENDING)
        orte_output_say("mpirun: the job has reached its time limit of %g s (--timeout or "
                        "MPIEXEC_TIMEOUT)\n",
                        plan->timeout);
    if (phase == RUNNING)
        orte_reports_inquire(stop_for_timeout);
    else
        stop_for_timeout();
}

static void interrupt(int signal)
{
    const uint64_t now = opal_now_ns();
    if (interrupted_at == 0) {
        interrupted_at = now;
        const char *name = signal == SIGINT ? "SIGINT" : signal == SIGHUP ? "SIGHUP" : "SIGTERM";
        char *text = orte_format("ending the job on %s", name);
        stop_on_request(ORTE_EXIT_FAILURE, signal, plan->quiet ? NULL : text);
        free(text);
    } else if (now - interrupted_at > repeat_after_ns) {
        if (orte_daemon_is_started())
            tell_ranks(ORTE_END, SIGKILL);
        orte_arm(reader_timer, 0);
        if (phase == LEAVING)
            orte_arm(agents_timer, 0);
    }
}

/* The other daemons must hear of it before we stop, or they would miss our heartbeats. */
static void on_suspend_timer(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    static int polls;
    if (!orte_tree_is_flushed() && ++polls < FLUSH_POLLS) {
        orte_arm(suspend_timer, flush_poll_seconds);
        return;
    }
    polls = 0;
    raise(SIGSTOP);
}

static void on_signal(int signal)
{
    const bool is_for_debugger = signal == SIGINT && plan->debugger && phase == RUNNING;
    if (!is_for_debugger && (signal == SIGINT || signal == SIGTERM || signal == SIGHUP)) {
        interrupt(signal);
        return;
    }
    if (signal == SIGTSTP)
        orte_arm(suspend_timer, flush_poll_seconds);
    else if (signal == SIGCONT)
        event_del(suspend_timer);
    if (!orte_daemon_is_started() || phase == LEAVING)
        return;
    if (signal == SIGQUIT)
        orte_reports_inquire(NULL);
    else
        tell_ranks(ORTE_SIGNAL, signal == SIGTSTP ? SIGSTOP : signal);
}

static void start_first_job(const char *failure)
{
    if (failure || (!plan->ranks && plan->place(plan) != WEFT_OK)) {
        fail_with(ORTE_EXIT_FAILURE, SIGTERM, failure && *failure ? failure : NULL);
        return;
    }
    phase = RUNNING;
    if (plan->has_owner) {
        orte_head_add_job(1);
        orte_owner_start();
        return;
    }
    orte_head_launch_job(plan, (struct orte_process){0});
    orte_input_start();
}

static void make_terms(struct orte_terms *terms)
{
    /* PMIx believes whatever user id a client claims, so the namespace serves as a password. */
    uint64_t secret[2];
    opal_random(secret, sizeof secret);
    snprintf(terms->nspace, sizeof terms->nspace, "weft-%016" PRIx64 "%016" PRIx64, secret[0],
             secret[1]);
    opal_random(&terms->key, sizeof terms->key);
    opal_random(&terms->world, sizeof terms->world);
    terms->heartbeat_timeout = orte_debugger_is_attached() ? 0 : mca_globals.heartbeat_timeout;
    terms->grace = mca_globals.grace;
    terms->radix = (uint32_t)mca_globals.radix;
    terms->abort_on_non_zero_status = mca_globals.abort_on_non_zero_status;
    terms->tolerates_faults = mca_globals.fault_tolerance >= MCA_FT_FIRST_ON && !plan->has_owner;
}

static void start(void)
{
    static char *own_name[2], *no_contact[2];
    own_name[0] = (char *)plan->hosts->name;
    orte_hosts_open(plan->hosts->name);
    if (plan->host_count > 1) {
        orte_hosts_add(plan->hosts + 1, plan->host_count - 1, start_first_job);
        return;
    }
    orte_daemon_start((struct orte_hosts){1, own_name, no_contact});
    start_first_job(NULL);
}

int orte_launch(struct orte_plan *launched)
{
    static const struct orte_role role = {.handlers = {[ORTE_HOSTS] = orte_daemon_on_hosts,
                                                       [ORTE_OUTPUT] = orte_output_on_output,
                                                       [ORTE_INPUT_TAKEN] = orte_input_on_taken,
                                                       [ORTE_FAILURE] = on_failure,
                                                       [ORTE_NOTICE] = orte_reports_on_notice,
                                                       [ORTE_FENCING] = orte_jobs_on_fencing,
                                                       [ORTE_ABSENT] = orte_jobs_on_absent,
                                                       [ORTE_STATE] = orte_reports_on_state,
                                                       [ORTE_TRAFFIC] = orte_reports_on_traffic,
                                                       [ORTE_ABI] = orte_reports_on_abi,
                                                       [ORTE_FINDING] = orte_reports_on_finding,
                                                       [ORTE_REQUEST] = orte_requests_on_request,
                                                       [ORTE_LOST] = orte_jobs_on_lost,
                                                       [ORTE_DONE] = orte_jobs_on_done,
                                                       [ORTE_GONE] = orte_faults_on_gone,
                                                       [ORTE_FINISHED] = orte_faults_on_finished,
                                                       [ORTE_SPARED] = orte_faults_on_spared,
                                                       [ORTE_ARRIVED] = orte_faults_on_arrived},
                                          .signalled = on_signal,
                                          .reaped = orte_agents_reaped};
    plan = launched;
    orte_daemon.role = &role;
    make_terms(&orte_daemon.terms);
    fflush(NULL);
    struct opal_reason reason;
    if (orte_daemon_open(plan->head_binding, &reason) != WEFT_OK) {
        opal_log("%s", reason.text);
        return ORTE_EXIT_FAILURE;
    }
    orte_output_open();
    leave_timer = orte_timer(on_leave, NULL);
    agents_timer = orte_timer(on_agents_timer, NULL);
    reader_timer = orte_timer(on_reader_timer, NULL);
    suspend_timer = orte_timer(on_suspend_timer, NULL);
    limit_timer = orte_timer(on_time_limit, NULL);
    if (plan->timeout > 0)
        orte_arm(limit_timer, plan->timeout);

    start();
    event_base_dispatch(orte_daemon.base);
    orte_daemon_close();
    decide_status(orte_faults_exit_status());
    orte_owner_close(exit_status);
    return exit_status;
}
