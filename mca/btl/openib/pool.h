/* A pool is a shared receive queue with its buffers. Every credit that a sender holds stands for a
 * buffer of its own, so no frame ever finds the queue empty.
 *
 * Half of a pool is divided into the least windows, which each connection keeps as long as it
 * lasts. When those are all taken, the rail gets a further pool. The other half is lent to senders
 * as they use their credits, and recalled from those that have fallen idle. */
#ifndef MCA_BTL_OPENIB_POOL_H
#define MCA_BTL_OPENIB_POOL_H

#include "mca/btl/openib/qp.h"

struct openib_pool {
    struct ibv_srq *srq;
    struct openib_buffers buffers;
    unsigned queue; /* among the rail's */
    atomic_int lendable;

    /* The engine's. */
    uint32_t received;
    struct opal_list borrowers; /* QPs, in the order in which they are looked at for a recall */

    /* The service thread's. */
    uint32_t unclaimed; /* of the first half */
    struct openib_pool *next;

    /* Each points to the pool. The address of one names a buffer in a work request. */
    struct openib_pool *handles[];
};

/* Service thread. Sets the QP's pool and first window, and at the end gives back what it holds. */
weft_status openib_pool_join(struct openib_qp *qp, unsigned queue, struct opal_reason *reason);
void openib_pool_leave(struct openib_qp *qp);
void openib_pool_destroy_all(struct openib_rail *rail);

/* Whichever thread owns the buffer at the time. Returns an errno. */
int openib_pool_post(struct openib_pool *pool, uint32_t index);

/* The rest is for the engine. A buffer that the QP had filled is free again. Gives the credits to
 * return for it: two while its window grows, none while that shrinks, and otherwise one. */
unsigned openib_pool_relend(struct openib_qp *qp);

/* The sender has given up credits. False if it cannot have had so many. */
bool openib_pool_take_back(struct openib_qp *qp, unsigned count);

/* A QP that dies while a frame is arriving can keep the buffer, with no completion. This posts such
 * buffers again, once the QP is gone and its completions have been handled. */
void openib_pool_recover(struct openib_qp *qp);

#endif
