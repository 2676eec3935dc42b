#include "mca/btl/openib/qp.h"

#include <stdlib.h>

#include "mca/btl/openib/endpoint.h"
#include "mca/btl/openib/pool.h"

enum {
    INLINE_STEP = 32,
    NEIGHBOUR_TRIES = 4,
    RNR_RETRY_FOR_EVER = 7,
    RNR_TIMER_640_US = 12,
    RETRY_COUNT_FINITE = 6
};

static const double ack_unit = 4.096e-6;

int openib_post_private(const struct openib_qp *qp, uint32_t index)
{
    struct ibv_sge part = {(uintptr_t)openib_buffer(&qp->receives, index), qp->receives.stride,
                           qp->receives.lkey};
    struct ibv_recv_wr request = {.wr_id = qp->wr_id | OPENIB_TAG_RECEIVE << OPENIB_TAG_SHIFT |
                                           index << OPENIB_NUMBER_SHIFT,
                                  .sg_list = &part,
                                  .num_sge = 1};
    struct ibv_recv_wr *refused;
    return ibv_post_recv(qp->handle, &request, &refused);
}

/* With a peer that has fewer queues, our largest stands in for the rest. */
static weft_status create_receives(struct openib_qp *qp, struct opal_reason *reason)
{
    struct openib_connection *connection = qp->connection;
    const struct openib_queues *queues = &qp->rail->queues;
    const unsigned own = qp->index + 1U == connection->queue_count ? queues->count - 1 : qp->index;
    const struct openib_queue *queue = &queues->all[own];
    weft_status status;
    if (queue->is_shared) {
        qp->widest_window = queue->window;
        status = openib_pool_join(qp, own, reason);
    } else {
        qp->widest_window = queue->count;
        openib_set_window(qp, queue->count, queue->window);
        status = openib_buffers_create(
            &qp->receives, qp->rail, sizeof(struct openib_header) + queue->size, queue->count,
            queue->count, IBV_ACCESS_LOCAL_WRITE | openib_relaxed_ordering(), reason);
    }
    connection->terms.queues[qp->index] =
        (struct openib_queue_terms){queue->size & BTL_LENGTH_MAX, (uint8_t)qp->window};
    return status;
}

/* No attribute tells how much a device takes inline, so this asks for less until it is accepted.
 * Even then the device may grant less: rdmavt accepts any request, and grants nothing. */
static void create_handle(struct openib_qp *qp)
{
    struct openib_rail *rail = qp->rail;
    for (uint32_t request = qp->pieces ? rail->inline_request : 0;; request -= INLINE_STEP) {
        struct ibv_qp_init_attr attr = {
            .qp_context = qp,
            .send_cq = qp->cq->handle,
            .recv_cq = qp->cq->handle,
            .srq = qp->pool ? qp->pool->srq : NULL,
            .cap = {.max_send_wr = qp->depth,
                    .max_recv_wr = qp->pool ? 0 : (uint32_t)opal_max(qp->receives.count, 1),
                    .max_send_sge = 1,
                    .max_recv_sge = !qp->pool,
                    .max_inline_data = request},
            .qp_type = IBV_QPT_RC};
        qp->handle = ibv_create_qp(rail->pd, &attr);
        if (qp->handle && qp->pieces)
            rail->inline_request = request;
        if (qp->handle)
            qp->inline_limit = (uint32_t)opal_min(request, attr.cap.max_inline_data);
        if (qp->handle || request == 0)
            return;
    }
}

weft_status openib_qp_create(struct openib_qp *qp, struct opal_reason *reason)
{
    const bool carries_frames = qp->index < qp->connection->queue_count;
    weft_status status = openib_rail_prepare(qp->rail, carries_frames, reason);
    if (status == WEFT_OK && carries_frames)
        status = create_receives(qp, reason);
    if (status != WEFT_OK)
        return status;
    if ((qp->index == 0 || !carries_frames) &&
        !(qp->pieces = calloc(OPENIB_PIECES, sizeof *qp->pieces)))
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for a connection");
    qp->depth = (uint32_t)opal_min(OPENIB_SEND_DEPTH, openib_deepest_queue(qp->rail));
    /* Its own receives count twice, since those of a destroyed QP may still wait in the CQ. */
    qp->cq_entries = qp->depth + qp->widest_window + qp->receives.count;
    qp->cq = openib_cq_reserve(qp->rail, qp->cq_entries);
    if (!qp->cq)
        return openib_refused(qp->rail, "create a completion queue", errno, reason);
    create_handle(qp);
    if (!qp->handle)
        return openib_refused(qp->rail, "create a queue pair", errno, reason);
    qp->number = qp->handle->qp_num;
    return WEFT_OK;
}

/* In peer mode all tries must end within their part of the peer timeout, even on adapters that wait
 * twice as long as they are told. The other parts go to the tick and to connecting again. */
static void set_retry_limits(const struct openib_endpoint *endpoint, struct ibv_qp_attr *attr)
{
    attr->timeout = (uint8_t)openib_settings.timeout;
    attr->retry_cnt = (uint8_t)openib_settings.retry_count;
    if (!(endpoint->base.flags & BTL_PEER_MODE))
        return;
    attr->retry_cnt = (uint8_t)opal_min(attr->retry_cnt, RETRY_COUNT_FINITE);
    const double per_try = 0.2 * endpoint->base.module->owner->peer_timeout / (attr->retry_cnt + 1);
    while (attr->timeout > 1 && ack_unit * (double)(1U << attr->timeout) > per_try)
        attr->timeout--;
}

static unsigned access_flags(const struct openib_qp *qp)
{
    return IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
           (qp->takes_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

weft_status openib_qp_modify(struct openib_qp *qp, struct ibv_qp_attr *attr, int mask,
                             struct opal_reason *reason)
{
    const bool is_new = qp->handle->state == IBV_QPS_RESET;
    attr->qp_access_flags = access_flags(qp);
    attr->min_rnr_timer = RNR_TIMER_640_US;
    attr->rnr_retry = RNR_RETRY_FOR_EVER;
    set_retry_limits(qp->connection->endpoint, attr);
    int error = ibv_modify_qp(qp->handle, attr, mask);
    /* On RoCE this asks for the peer's Ethernet address, and waits just one second for it. */
    for (int tries = 1; error == ETIMEDOUT && tries < NEIGHBOUR_TRIES; tries++)
        error = ibv_modify_qp(qp->handle, attr, mask);
    if (error && attr->qp_state == IBV_QPS_RTR)
        return opal_fail(reason, WEFT_ERR_UNREACHABLE,
                         "%s (%s) has no path to %s; check the routes, or choose with "
                         "btl_openib_if_include, _ipaddr_include or _gid_index",
                         qp->rail->port.name, openib_port_text(&qp->rail->port.address).text,
                         qp->peer_text.text);
    for (uint32_t i = 0; !error && is_new && i < qp->receives.count; i++)
        error = openib_post_private(qp, i);
    return error ? openib_refused(qp->rail, "start a queue pair", error, reason) : WEFT_OK;
}

int openib_qp_allow_atomics(struct openib_qp *qp, bool allows)
{
    qp->takes_atomics = allows;
    struct ibv_qp_attr attr = {.qp_access_flags = access_flags(qp)};
    return ibv_modify_qp(qp->handle, &attr, IBV_QP_ACCESS_FLAGS);
}

void openib_qp_destroy(struct openib_qp *qp)
{
    if (qp->handle)
        ibv_destroy_qp(qp->handle);
    if (qp->cq)
        qp->cq->room += qp->cq_entries;
    if (qp->pool)
        openib_pool_leave(qp);
    openib_buffers_destroy(&qp->receives);
    free(qp->pieces);
}
