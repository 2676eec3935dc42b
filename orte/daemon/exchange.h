/* The exchange of the ranks' data between hosts: by a fence, along the tree, or by direct modex,
 * straight from the host that has it. */
#ifndef ORTE_DAEMON_EXCHANGE_H
#define ORTE_DAEMON_EXCHANGE_H

#include <pmix_server.h>

#include "orte/daemon/job.h"

/* A request of our own PMIx server. */
struct orte_waiter {
    pmix_modex_cbfunc_t done;
    void *context;
};

/* Only from what this process has posted. */
static inline struct orte_waiter orte_take_waiter(struct orte_reader *message)
{
    struct orte_waiter waiter;
    orte_take(message, &waiter, sizeof waiter);
    return waiter;
}

/* Copies `data`. Any thread. */
void orte_waiter_answer(struct orte_waiter waiter, pmix_status_t status, const void *data,
                        size_t length);

/* A fence's members are a count and ascending processes, whose rank may be ORTE_EVERY_RANK.
 * Posted with a waiter, the members and this host's data. */
orte_handler orte_fence_on_local;
orte_handler orte_fence_on_arrival, orte_fence_on_release;
void orte_fence_forget_job(uint32_t job);
/* A host is lost, and with it perhaps a part of the data. These and all later fences fail. */
void orte_fence_give_up(void);

/* All of the job's ranks on this host have come to a fence of the whole job. */
void orte_fence_whole_job(uint32_t job, struct orte_waiter waiter, const void *data, size_t length);

/* Posted with a process, which need not exist, and a waiter. They answer with its data, and with
 * PMIX_SUCCESS if it has exited or is stopped. */
orte_handler orte_modex_on_local, orte_modex_on_local_exited, orte_modex_on_local_stopped;
orte_handler orte_modex_on_ask, orte_modex_on_ask_exited, orte_modex_on_ask_stopped;
orte_handler orte_modex_on_answer;

/* Takes up the questions that came before the job did. */
void orte_modex_start(const struct orte_job *job);
/* These fail the requests that can no longer be answered. */
void orte_modex_host_lost(uint32_t host);
void orte_modex_rank_gone(struct orte_process process);

#endif
