/* The event loop, and the way from a signal or a message to the part that deals with it. */
#include "orte/daemon/daemon.h"

#include <errno.h>
#include <event2/thread.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opal/clock.h"
#include "opal/headroom.h"
#include "opal/list.h"
#include "opal/lock.h"
#include "opal/service.h"
#include "orte/daemon/child.h"
#include "orte/daemon/client.h"
#include "orte/daemon/environment.h"
#include "orte/daemon/exchange.h"
#include "orte/daemon/guardian.h"
#include "orte/daemon/inspect.h"
#include "orte/daemon/news.h"
#include "orte/daemon/ranks.h"
#include "orte/daemon/replay.h"
#include "orte/daemon/request.h"
#include "orte/daemon/server.h"
#include "orte/daemon/streams.h"
#include "orte/daemon/tree.h"
#include "orte/map/bind.h"

struct orte_daemon orte_daemon;

struct posting {
    struct opal_list link;
    orte_handler *handler;
    uint32_t number;
    struct orte_bytes bytes;
};

static struct opal_mutex postings_lock = OPAL_MUTEX_INIT;
static struct opal_list postings = {&postings, &postings};
static struct event *postings_wake;

static orte_handler *const handlers[ORTE_TAGS] = {
    [ORTE_JOB] = orte_job_on_job,
    [ORTE_END] = orte_ranks_on_end,
    [ORTE_SIGNAL] = orte_ranks_on_signal,
    [ORTE_INQUIRE] = orte_ranks_on_inquire,
    [ORTE_INPUT] = orte_feed_on_input,
    [ORTE_CREDIT] = orte_streams_on_credit,
    [ORTE_REPLY] = orte_request_on_reply,
    [ORTE_FORGET] = orte_job_on_forget,
    [ORTE_FENCE] = orte_fence_on_arrival,
    [ORTE_RELEASE] = orte_fence_on_release,
    [ORTE_ASK] = orte_modex_on_ask,
    [ORTE_ASK_EXITED] = orte_modex_on_ask_exited,
    [ORTE_ASK_STOPPED] = orte_modex_on_ask_stopped,
    [ORTE_ANSWER] = orte_modex_on_answer,
    [ORTE_NEWS] = orte_news_on_news,
    [ORTE_EXPEL] = orte_ranks_on_expel,
    [ORTE_PASS] = orte_clients_on_pass,
    [ORTE_HEAL] = orte_tree_on_heal,
    [ORTE_TAKEN] = orte_replay_on_taken,
    [ORTE_RECEIVED] = orte_replay_on_received,
};

void orte_dispatch(enum orte_tag tag, uint32_t host, struct orte_reader *message)
{
    orte_handler *handler = handlers[tag] ? handlers[tag] : orte_daemon.role->handlers[tag];
    if (handler)
        handler(host, message);
    if (!handler || message->damaged)
        orte_fail(ORTE_EXIT_FAILURE,
                  "the daemon on %s got a damaged message (kind %d). Check that every host has the "
                  "same build of Weft.",
                  opal_hostname(), tag);
}

void orte_post(orte_handler *handler, uint32_t number, struct orte_bytes *bytes)
{
    struct posting *posting = orte_new(1, sizeof *posting);
    posting->handler = handler;
    posting->number = number;
    if (bytes) {
        posting->bytes = *bytes;
        *bytes = (struct orte_bytes){0};
    }
    opal_lock(&postings_lock);
    opal_list_append(&postings, &posting->link);
    opal_unlock(&postings_lock);
    event_active(postings_wake, 0, 0);
}

void orte_run_posted(void)
{
    for (;;) {
        opal_lock(&postings_lock);
        struct opal_list *link = opal_list_pop(&postings);
        opal_unlock(&postings_lock);
        if (!link)
            return;
        struct posting *posting = opal_container_of(link, struct posting, link);
        struct orte_reader reader = {.at = posting->bytes.data, .left = posting->bytes.length};
        posting->handler(posting->number, &reader);
        orte_bytes_free(&posting->bytes);
        free(posting);
    }
}

static void on_postings(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    orte_run_posted();
}

struct event *orte_watch(int fd, short what, event_callback_fn callback, void *argument)
{
    struct event *event =
        orte_must(event_new(orte_daemon.base, fd, (short)(what | EV_PERSIST), callback, argument));
    return orte_must(event_add(event, NULL) == 0 ? event : NULL);
}

struct event *orte_timer(event_callback_fn callback, void *argument)
{
    return orte_must(evtimer_new(orte_daemon.base, callback, argument));
}

void orte_arm(struct event *timer, double seconds)
{
    const struct timeval span = opal_timeval(seconds);
    orte_must(evtimer_add(timer, &span) == 0 ? timer : NULL);
}

void orte_report_failure(uint32_t job, int exit_status, bool ends_job, const char *text)
{
    struct orte_bytes message = orte_message();
    orte_put_number(&message, job);
    orte_put_number(&message, (uint32_t)exit_status);
    orte_put_number(&message, ends_job);
    orte_put_text(&message, text);
    orte_send_up(ORTE_FAILURE, &message);
}

void orte_fail(int exit_status, const char *format, ...)
{
    struct orte_bytes text = {0};
    va_list arguments;
    va_start(arguments, format);
    orte_vprint(&text, format, arguments);
    va_end(arguments);
    orte_report_failure(ORTE_EVERY_JOB, exit_status, true, text.data);
    orte_bytes_free(&text);
}

static void reap(void)
{
    int status;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
        /* What a rank said through PMIx comes before its exit. */
        orte_run_posted();
        if (!orte_inspect_reaped(child) && !orte_guardian_reaped(child) &&
            !orte_ranks_reaped(child, status) && orte_daemon.role->reaped)
            orte_daemon.role->reaped(child, status);
    }
    orte_ranks_check_end();
}

static void on_signal(evutil_socket_t fd, short what, void *unused)
{
    (void)what, (void)unused;
    struct signalfd_siginfo info;
    while (read(fd, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo == SIGCHLD)
            reap();
        else
            orte_daemon.role->signalled((int)info.ssi_signo);
    }
}

/* Returns a signalfd. Whatever was inherited as ignored is reset, so that ranks can trap it, except
 * for what nohup asks. Blocking SIGPIPE and SIGTTIN turns them into errors. */
static int take_over_signals(void)
{
    static const int taken[] = {SIGCHLD, SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGUSR1,
                                SIGUSR2, SIGTSTP, SIGCONT, SIGPIPE, SIGTTIN};
    struct sigaction hang_up;
    sigaction(SIGHUP, NULL, &hang_up);
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < opal_count_of(taken); i++)
        if (taken[i] != SIGHUP || hang_up.sa_handler != SIG_IGN)
            sigaddset(&set, taken[i]);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    for (size_t i = 0; i < opal_count_of(taken); i++)
        if (sigismember(&set, taken[i]))
            signal(taken[i], SIG_DFL);
    sigdelset(&set, SIGPIPE);
    sigdelset(&set, SIGTTIN);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

/* Otherwise a descriptor of ours would be taken for a standard stream. */
static void fill_standard_descriptors(void)
{
    int fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO)
        fd = dup(fd);
    if (fd >= 0)
        close(fd);
}

weft_status orte_daemon_open(const char *binding, struct opal_reason *reason)
{
    fill_standard_descriptors();
    orte_raise_limits();
    orte_drop_inherited_job();
    weft_status status = opal_check_headroom(reason);
    if (status == WEFT_OK)
        status = orte_machine_open(binding, &orte_daemon.machine, reason);
    if (status == WEFT_OK)
        status = orte_guardian_start(orte_daemon.host > 0, reason);
    if (status != WEFT_OK)
        return status;

    const int signals = take_over_signals();
    if (signals < 0 || evthread_use_pthreads() != 0 || !(orte_daemon.base = event_base_new()))
        return opal_fail(reason, WEFT_ERR_SYSTEM, "cannot start an event loop on %s: %s",
                         opal_hostname(), strerror(errno));
    postings_wake = orte_must(event_new(orte_daemon.base, -1, 0, on_postings, NULL));
    orte_watch(signals, EV_READ, on_signal, NULL);
    return WEFT_OK;
}

void orte_daemon_start(struct orte_hosts hosts)
{
    orte_daemon.hosts = hosts;
    orte_tree_start();
}

void orte_daemon_on_hosts(uint32_t host, struct orte_reader *message)
{
    (void)host;
    /* The earlier lists stay, since PMIx's thread may be reading this host's name. */
    static struct list {
        struct list *earlier;
        struct orte_bytes bytes;
        struct orte_hosts hosts;
    } * newest;
    struct list *list = orte_new(1, sizeof *list);
    list->earlier = newest;
    newest = list;
    orte_put(&list->bytes, message->at, message->left);
    struct orte_reader reader = {.at = list->bytes.data, .left = list->bytes.length};
    orte_decode_hosts(&reader, &list->hosts);
    if (reader.damaged ||
        list->hosts.count <= opal_max(orte_daemon.host, orte_daemon.hosts.count)) {
        opal_log("the list of hosts is damaged");
        exit(ORTE_EXIT_FAILURE);
    }
    orte_daemon_start(list->hosts);
}

void orte_daemon_close(void)
{
    orte_tree_close();
    orte_server_close();
    orte_guardian_finish();
}
