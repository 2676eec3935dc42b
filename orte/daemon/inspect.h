/* Looking at this host's ranks from outside: their PIDs, their stacks, and whether all are idle.
 * For the daemon's loop. */
#ifndef ORTE_DAEMON_INSPECT_H
#define ORTE_DAEMON_INSPECT_H

#include "opal/job/findings.h"
#include "orte/daemon/child.h"
#include "orte/daemon/job.h"

/* What an ORTE_INQUIRE asks for. */
enum orte_inquiry { ORTE_INQUIRE_STATES, ORTE_INQUIRE_STACKS, ORTE_INQUIRIES };

/* The answer for a rank that has. */
#define ORTE_HAS_EXITED "has exited"

/* Any thread. */
void orte_send_finding(struct orte_process process, enum opal_finding kind, const void *body,
                       size_t length);

/* Tells a rank where to leave its stack. */
void orte_inspect_add_variable(struct orte_words *env, struct orte_process process);

/* Puts the job's debugger before the program. False if there is none in `directories`. */
bool orte_inspect_add_debugger(const struct orte_job *job, struct orte_child *child,
                               const char *directories);

/* For each child that has ended, before anything is said of it. True if it was taking stacks. */
bool orte_inspect_reaped(pid_t child);

void orte_inspect_send_pids(const struct orte_job *job);
void orte_inspect_take_stacks(void);
bool orte_inspect_is_stopped(const struct orte_job *job, uint32_t local);

/* Posted by the PMIx server with a process that has told OPAL_FINDING_IDLE. */
orte_handler orte_inspect_on_idle;

#endif
