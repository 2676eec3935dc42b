/* mpirun's side of dynamic processes. All of it runs in the daemon's loop. */
#ifndef ORTE_HEAD_DYNAMIC_H
#define ORTE_HEAD_DYNAMIC_H

#include "orte/head/head.h"

/* requests.c: what processes ask of mpirun (opal/job/request.h), and the names that they publish.
 */

orte_handler orte_requests_on_request;
/* Answers once, now or later. */
void orte_requests_take(struct orte_requester requester, const char *words, size_t length);
void orte_answer(struct orte_requester requester, bool is_granted, const char *text);
void orte_requests_forget_names(uint32_t job);

/* spawn.c: the queue of jobs that have been asked for. */

/* Copies the words, which follow the verb and end with NULL. */
void orte_spawn_ask(struct orte_requester requester, char *const *words);
/* Slots may have come free. */
void orte_spawn_try_again(void);

/* place.c: where their ranks go. Its results are in the arena. */

/* What a request says about one program; a text that it does not give is NULL. */
struct orte_wishes {
    uint32_t maxprocs;
    const char *host, *hostfile, *map_by, *soft;
};

/* `plan` has the apps, and gets its hosts and ranks. WEFT_ERR_LIMIT says that slots are lacking.
 * WEFT_IN_PROGRESS says that it is starting daemons, and will then call `started` as
 * orte_hosts_add does. */
weft_status orte_place(struct orte_plan *plan, const struct orte_wishes *wishes,
                       void (*started)(const char *failure), struct opal_reason *reason);
/* After each request: drops the hosts that only it has named, unless they have a daemon now. */
void orte_place_forget_unused(void);

/* owner.c: the process that has started this mpirun for itself, if one has. It counts as the first
 * job, whose ranks we neither start nor see. */

/* Takes over the socket on standard input. Before any other descriptor is opened. */
void orte_owner_open(void);
void orte_owner_start(void);
void orte_owner_answer(uint32_t number, const struct orte_bytes *answer);
/* Every job is about to be ended. */
void orte_owner_note_end(void);
/* Passes the status on, if that end was the owner's too. */
void orte_owner_close(int exit_status);

#endif
