/* This host's ranks: starting them, judging how they end, and ending them.
 * For the daemon's loop. */
#ifndef ORTE_DAEMON_RANKS_H
#define ORTE_DAEMON_RANKS_H

#include "orte/daemon/job.h"

/* They start one per turn of the loop, which so stays responsive. ORTE_DONE follows in any case. */
void orte_ranks_start(struct orte_job *job);
/* Once they have ended. */
void orte_ranks_free(struct orte_job *job);

/* Sends the ranks of every job `signal`, then SIGTERM, then SIGKILL, with the grace period between.
 * Once under way, only SIGKILL changes anything. */
void orte_ranks_end(int signal);

/* False if `child` was no rank. */
bool orte_ranks_reaped(pid_t child, int wait_status);
/* Call it when a process or a stream has ended. */
void orte_ranks_check_end(void);

/* Where a rank comes among its job's ranks on this host; UINT32_MAX if it is not one of them. */
uint32_t orte_rank_local_index(const struct orte_job *job, uint32_t rank);

/* Whether a rank of this host has exited, or will never start. */
bool orte_rank_is_gone(const struct orte_job *job, uint32_t rank);

struct orte_rank_facts {
    uint32_t rank;
    pid_t process;       /* 0 unless it runs */
    const char *program; /* NULL if it was not found */
};
struct orte_rank_facts orte_rank_facts(const struct orte_job *job, uint32_t local);

/* How many ranks of all jobs run on this host, or are yet to start. */
uint32_t orte_ranks_count_living(void);

orte_handler orte_ranks_on_end, orte_ranks_on_signal, orte_ranks_on_inquire, orte_ranks_on_expel;

/* Posted by the PMIx server with a process, a status and a message. */
orte_handler orte_rank_on_abort;

#endif
