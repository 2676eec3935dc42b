/* The guardian: a small process that outlives its daemon, however that ends, and then kills the
 * job's processes. It knows them by their process groups and, should one leave its group, by a
 * mark in their environment or their limits. */
#ifndef ORTE_DAEMON_GUARDIAN_H
#define ORTE_DAEMON_GUARDIAN_H

#include <sys/types.h>

#include "opal/log.h"

/* Forks, so there must be no other thread yet. With `wake_on_hang_up`, a daemon that has been
 * stopped is continued when its standard input closes, so that it can end. */
weft_status orte_guardian_start(bool wake_on_hang_up, struct opal_reason *reason);

/* "NAME=value", for the environment of every rank. */
const char *orte_guardian_mark(void);

/* These two are safe between vfork and exec. */
void orte_guardian_brand_self(void);
void orte_guardian_watch(pid_t group);
/* Forgets a group that has emptied, as its number may be given out again. */
bool orte_guardian_forget_if_empty(pid_t group);
void orte_guardian_forget(pid_t group);

/* Whether `child`, which has been reaped, was the guardian. */
bool orte_guardian_reaped(pid_t child);

/* Dismisses the guardian, does its work and waits for the result. */
void orte_guardian_finish(void);

#endif
