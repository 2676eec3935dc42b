/* The exchange of the ranks' data between hosts: by a fence, along the tree, or by direct modex,
 * straight from the host that has it. */
#ifndef ORTE_DAEMON_EXCHANGE_H
#define ORTE_DAEMON_EXCHANGE_H

#include <pmix_server.h>

#include "orte/daemon/daemon.h"

/* A request of our own PMIx server. */
struct orte_waiter {
    pmix_modex_cbfunc_t done;
    void *context;
};

/* Copies `data`. Any thread. */
void orte_waiter_answer(struct orte_waiter waiter, pmix_status_t status, const void *data,
                        size_t length);

/* A fence's members are a count and ascending ranks; none stand for the whole job.
 * Posted with a waiter, the members and this host's data. */
orte_handler orte_fence_on_local;
orte_handler orte_fence_on_arrival, orte_fence_on_release;

/* All of this host's ranks have come to a fence of the whole job. */
void orte_fence_whole_job(struct orte_waiter waiter, const void *data, size_t length);

/* Posted with the wanted rank as the number, and a waiter. The second answers PMIX_SUCCESS if the
 * rank has exited. */
orte_handler orte_modex_on_local, orte_modex_on_local_exited;
orte_handler orte_modex_on_ask, orte_modex_on_ask_exited, orte_modex_on_answer;

/* Takes up the questions that came before the job did. */
void orte_modex_start(void);
/* These fail the requests that can no longer be answered. */
void orte_modex_host_lost(uint32_t host);
void orte_modex_rank_gone(uint32_t rank);

#endif
