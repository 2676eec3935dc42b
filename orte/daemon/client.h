/* A rank as a client of the PMIx server: whether it is in the job, and how many of the job's fences
 * it has come to, so that no rank waits in one for a rank that has exited. For the daemon's loop.
 */
#ifndef ORTE_DAEMON_CLIENT_H
#define ORTE_DAEMON_CLIENT_H

#include "orte/daemon/exchange.h"

/* Zeroed for a rank that has not started. */
struct orte_client {
    uint32_t connections; /* not finalized; the programs of a script have one each */
    uint32_t fences;
    bool has_connected;
    bool is_weft; /* it uses the directives of opal/pmix/launcher.h */
    bool is_idle; /* its last session has ended, and it may exit without finalizing */
    bool uses_pmix_fence;
};

static inline bool orte_client_is_in_job(const struct orte_client *client)
{
    return client->connections > client->is_idle;
}

void orte_client_connect(struct orte_client *client);
void orte_client_finalize(struct orte_client *client);
void orte_client_commit(struct orte_client *client);
void orte_client_fence(struct orte_client *client, uint32_t rank, struct orte_waiter waiter);
void orte_client_exit(const struct orte_client *client, uint32_t rank);

#endif
