#include "mca/btl/openib/pool.h"

#include <stdlib.h>

#include "mca/btl/openib/endpoint.h"

enum { FIRST_LOAN_PART = 16 }; /* of what is lendable, so that a first burst waits for nothing */

int openib_pool_post(struct openib_pool *pool, uint32_t index)
{
    struct openib_header *buffer = openib_buffer(&pool->buffers, index);
    buffer->id = 0;
    struct ibv_sge part = {(uintptr_t)buffer, pool->buffers.stride, pool->buffers.lkey};
    struct ibv_recv_wr request = {.wr_id = (uintptr_t)&pool->handles[index] | OPENIB_SHARED_RECEIVE,
                                  .sg_list = &part,
                                  .num_sge = 1};
    struct ibv_recv_wr *refused;
    return ibv_post_srq_recv(pool->srq, &request, &refused);
}

static void destroy(struct openib_pool *pool)
{
    if (pool->srq)
        ibv_destroy_srq(pool->srq);
    openib_buffers_destroy(&pool->buffers);
    free(pool);
}

static weft_status fill(struct openib_pool *pool, const struct openib_rail *rail,
                        struct opal_reason *reason)
{
    const struct openib_queue *queue = &rail->queues.all[pool->queue];
    const weft_status status =
        openib_buffers_create(&pool->buffers, rail, sizeof(struct openib_header) + queue->size,
                              queue->count, (uint32_t)opal_min(queue->count, OPENIB_SHARED_MIN),
                              IBV_ACCESS_LOCAL_WRITE | openib_relaxed_ordering(), reason);
    if (status != WEFT_OK)
        return status;
    const uint32_t count = pool->buffers.count;
    pool->unclaimed = count / 2;
    atomic_init(&pool->lendable, (int)(count - count / 2));
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = count, .max_sge = 1}};
    pool->srq = ibv_create_srq(rail->pd, &attr);
    if (!pool->srq)
        return openib_refused(rail, "create a shared receive queue", errno, reason);
    for (uint32_t i = 0; i < count; i++) {
        pool->handles[i] = pool;
        const int error = openib_pool_post(pool, i);
        if (error)
            return openib_refused(rail, "post receives", error, reason);
    }
    return WEFT_OK;
}

/* Sets `added` only on success. */
static weft_status add_pool(struct openib_rail *rail, unsigned queue, struct openib_pool **added,
                            struct opal_reason *reason)
{
    struct openib_pool *pool =
        calloc(1, sizeof *pool + rail->queues.all[queue].count * sizeof(struct openib_pool *));
    if (!pool)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for receive buffers");
    pool->queue = queue;
    opal_list_init(&pool->borrowers);
    const weft_status status = fill(pool, rail, reason);
    if (status != WEFT_OK) {
        destroy(pool);
        return status;
    }
    pool->next = rail->pools;
    *added = rail->pools = pool;
    return WEFT_OK;
}

static uint32_t lendable(struct openib_pool *pool)
{
    return (uint32_t)atomic_load_explicit(&pool->lendable, memory_order_relaxed);
}

/* Gives how many were lent: all or none. */
static uint32_t lend(struct openib_pool *pool, uint32_t count)
{
    int left = (int)lendable(pool);
    while (left >= (int)count)
        if (atomic_compare_exchange_weak_explicit(&pool->lendable, &left, left - (int)count,
                                                  memory_order_relaxed, memory_order_relaxed))
            return count;
    return 0;
}

static uint32_t loan_of(const struct openib_qp *qp)
{
    return qp->window - openib_least_window(qp->index);
}

static void repay(struct openib_qp *qp, uint32_t count)
{
    atomic_fetch_add_explicit(&qp->pool->lendable, (int)count, memory_order_relaxed);
    openib_set_window(qp, qp->window - count, (qp->window - count + 1) / 2);
}

weft_status openib_pool_join(struct openib_qp *qp, unsigned queue, struct opal_reason *reason)
{
    const uint32_t least = openib_least_window(qp->index);
    struct openib_pool *pool = qp->rail->pools;
    while (pool && (pool->queue != queue || pool->unclaimed < least))
        pool = pool->next;
    const weft_status status = pool ? WEFT_OK : add_pool(qp->rail, queue, &pool, reason);
    if (!pool)
        return status;
    qp->pool = pool;
    pool->unclaimed -= least;
    const size_t loan = opal_min(lendable(pool) / FIRST_LOAN_PART, qp->widest_window - least);
    const uint32_t window = least + lend(pool, (uint32_t)loan);
    openib_set_window(qp, window, (window + 1) / 2);
    return WEFT_OK;
}

void openib_pool_leave(struct openib_qp *qp)
{
    repay(qp, loan_of(qp));
    qp->pool->unclaimed += qp->window;
}

void openib_pool_destroy_all(struct openib_rail *rail)
{
    for (struct openib_pool *pool = rail->pools, *next; pool; pool = next) {
        next = pool->next;
        destroy(pool);
    }
}

/* Looks at one borrower. It is idle if the others have filled half the pool since it last sent. */
static void recall_if_idle(struct openib_pool *pool)
{
    struct opal_list *link = opal_list_pop(&pool->borrowers);
    struct openib_qp *qp = link ? opal_container_of(link, struct openib_qp, in_pool) : NULL;
    if (!qp || loan_of(qp) == 0)
        return;
    if (pool->received - qp->last_received < pool->buffers.count / 2) {
        opal_list_append(&pool->borrowers, link);
        return;
    }
    qp->connection->recalls |= 1U << qp->index;
    openib_wait(qp->connection->endpoint);
}

/* No sender borrows more than is left, so busy ones come to equal shares. */
unsigned openib_pool_relend(struct openib_qp *qp)
{
    struct openib_pool *pool = qp->pool;
    qp->last_received = ++pool->received;
    if (opal_list_is_empty(&qp->in_pool))
        opal_list_append(&pool->borrowers, &qp->in_pool);
    if (loan_of(qp) > 2 * lendable(pool) + 1) {
        recall_if_idle(pool);
        repay(qp, 1);
        return 0;
    }
    if (qp->window == qp->widest_window)
        return 1;
    if (loan_of(qp) < lendable(pool) && lend(pool, 1)) {
        openib_set_window(qp, qp->window + 1, qp->window / 2 + 1);
        return 2;
    }
    recall_if_idle(pool);
    return 1;
}

bool openib_pool_take_back(struct openib_qp *qp, unsigned count)
{
    if (!qp->pool || count > loan_of(qp))
        return false;
    repay(qp, count);
    return true;
}

void openib_pool_recover(struct openib_qp *qp)
{
    struct openib_pool *pool = qp->pool;
    opal_list_remove(&qp->in_pool);
    /* The device may be writing other headers meanwhile. */
    for (uint32_t i = 0; i < pool->buffers.count; i++)
        if (*(volatile uint32_t *)&openib_buffer(&pool->buffers, i)->id == qp->connection->terms.id)
            openib_pool_post(pool, i);
}
