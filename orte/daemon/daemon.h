/* The daemon that runs ranks on one host. orted is one, and mpirun has one inside it.
 *
 * Everything belongs to the thread that runs the event loop, except where "any thread" is said.
 * Messages are always handled from the loop, never inside the call that sends them. */
#ifndef ORTE_DAEMON_DAEMON_H
#define ORTE_DAEMON_DAEMON_H

#include <event2/event.h>
#include <sys/types.h>

#include "orte/daemon/wire.h"

/* Does nothing with a message once the reader is damaged. */
typedef void orte_handler(uint32_t host, struct orte_reader *message);

/* What differs between mpirun and orted. */
struct orte_role {
    orte_handler *handlers[ORTE_TAGS];
    void (*signalled)(int signal);
    /* Optional: a child that is not a rank has ended. */
    void (*reaped)(pid_t process, int wait_status);
};

struct orte_daemon {
    const struct orte_role *role;
    struct orte_terms terms;
    uint32_t host; /* 0 in mpirun */
    struct event_base *base;
    struct orte_machine *machine;
    struct orte_hosts hosts; /* zeroed until the first job is about to start; then it only grows */
    bool suspended;
    bool orphaned; /* the way to mpirun is lost, and the loop stops once the ranks have ended */
};
extern struct orte_daemon orte_daemon;

/* Takes over signals and child processes, and starts the guardian. Call it before there are
 * threads, with `role`, `terms` and `host` set. */
weft_status orte_daemon_open(const char *binding, struct opal_reason *reason);
/* Leaves no process of any job behind. */
void orte_daemon_close(void);

/* Every daemon has started, or more have. What `hosts` points to lasts as long as the process. */
void orte_daemon_start(struct orte_hosts hosts);
orte_handler orte_daemon_on_hosts;

static inline bool orte_daemon_is_started(void)
{
    return orte_daemon.hosts.count > 0;
}

static inline const char *orte_host_name(uint32_t host)
{
    return orte_daemon.hosts.names[host];
}

/* Gives a message that has reached its end to its handler. */
void orte_dispatch(enum orte_tag tag, uint32_t host, struct orte_reader *message);

/* Has the loop call `handler` with `bytes`, which it takes over. In order; any thread. */
void orte_post(orte_handler *handler, uint32_t number, struct orte_bytes *bytes);
/* Runs at once what has been posted. Not from a handler. */
void orte_run_posted(void);

/* These cannot fail. An event watches from orte_watch until event_del or event_free. */
struct event *orte_watch(int fd, short what, event_callback_fn callback, void *argument);
struct event *orte_timer(event_callback_fn callback, void *argument);
void orte_arm(struct event *timer, double seconds);

/* Has mpirun end every job and print the message, if this is its first failure. */
void orte_fail(int exit_status, const char *format, ...) OPAL_PRINTF(2, 3);
/* For a failure of one job. Unless it `ends_job`, it only gives the exit status. */
void orte_report_failure(uint32_t job, int exit_status, bool ends_job, const char *text);

#endif
