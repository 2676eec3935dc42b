/* This host's ranks: starting them, judging how they end, and ending them.
 * For the daemon's loop. */
#ifndef ORTE_DAEMON_RANKS_H
#define ORTE_DAEMON_RANKS_H

#include "orte/daemon/daemon.h"

/* They start one per turn of the loop, which so stays responsive. ORTE_DONE follows in any case. */
void orte_ranks_start(void);

/* Sends `signal`, then SIGTERM, then SIGKILL, with the grace period between. Once under way, only
 * SIGKILL changes anything. */
void orte_ranks_end(int signal);

/* False if `child` was no rank. */
bool orte_ranks_reaped(pid_t child, int wait_status);
/* Call it when a process or a stream has ended. */
void orte_ranks_check_end(void);

/* Whether a rank of this host has exited, or will never start. */
bool orte_rank_is_gone(uint32_t rank);

orte_handler orte_ranks_on_end, orte_ranks_on_signal, orte_ranks_on_inquire;

/* Posted by the PMIx server, with the rank as the number. `idle` has the directive's word, `fence`
 * a waiter, and `abort` a status and a message. */
orte_handler orte_rank_on_connect, orte_rank_on_finalize, orte_rank_on_idle, orte_rank_on_fence,
    orte_rank_on_abort;

#endif
