/* The completion queues of a rail. Each QP has room in its CQ for everything that it can have
 * posted, since a QP that fails completes every request, signalled or not.
 *
 * A rail grows by adding a larger CQ, never by resizing one: many devices cannot resize, and when
 * bnxt_re refuses to, it frees the queue that is in use. */
#ifndef MCA_BTL_OPENIB_CQ_H
#define MCA_BTL_OPENIB_CQ_H

#include <infiniband/verbs.h>
#include <stdatomic.h>

#include "opal/log.h"

enum { OPENIB_BATCH = 16 }; /* completions polled, and receives posted, at once */

struct openib_rail;

struct openib_cq {
    struct ibv_cq *handle;
    struct openib_cq *_Atomic next; /* the service thread appends while the engine polls */
    size_t room;                    /* the service thread's: entries that no QP has reserved */

    /* The engine's. */
    bool is_armed; /* for any completion, and not just for a nudge */
    int polled, handled;
    struct ibv_wc completions[OPENIB_BATCH];
};

/* Follows a link of a rail's list. Pairs with the release in openib_cq_reserve. */
static inline struct openib_cq *openib_cq_at(struct openib_cq *_Atomic *link)
{
    return atomic_load_explicit(link, memory_order_acquire);
}

/* Service thread. Takes `entries` from the room of some CQ, to which the caller adds them again
 * when its QP is gone. NULL, with errno set, if the device gives no further CQ. */
struct openib_cq *openib_cq_reserve(struct openib_rail *rail, size_t entries);

/* Has the next nudge raise an event, though no other frame does. */
static inline void openib_cq_await_nudge(const struct openib_cq *cq)
{
    ibv_req_notify_cq(cq->handle, 1);
}

/* After every QP has been destroyed. */
void openib_cq_destroy_all(struct openib_rail *rail);

#endif
