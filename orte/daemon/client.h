/* The ranks of this host as clients of the PMIx server: whether each is in its job, and how many of
 * the job's fences it has come to, so that no rank waits in one for a rank that has exited. For the
 * daemon's loop. `local` is a rank's index among its job's ranks on this host. */
#ifndef ORTE_DAEMON_CLIENT_H
#define ORTE_DAEMON_CLIENT_H

#include "orte/daemon/job.h"

void orte_clients_start(struct orte_job *job);
void orte_clients_free(struct orte_job *job);

/* If so, its exit is a failure. */
bool orte_client_is_in_job(const struct orte_job *job, uint32_t local);
bool orte_client_has_connected(const struct orte_job *job, uint32_t local);
void orte_client_exit(struct orte_job *job, uint32_t local, uint32_t rank);

/* For inspect.c: the PID that its last program gave as its own, or 0; and that file's mark. */
pid_t orte_client_pid(const struct orte_job *job, uint32_t local);
bool *orte_client_waits_in_vain(struct orte_job *job, uint32_t local);

/* False if the job cannot go on without it, as it uses PMIx's own fence. Otherwise no fence waits
 * for it any more. */
bool orte_client_die(struct orte_job *job, uint32_t local);
orte_handler orte_clients_on_pass;

/* Posted by the PMIx server with a process; then `idle` has the directive's word, and `fence` a
 * waiter. */
orte_handler orte_client_on_connect, orte_client_on_finalize, orte_client_on_idle,
    orte_client_on_fence;

#endif
