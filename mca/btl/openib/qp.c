#include "mca/btl/openib/qp.h"

#include <stdlib.h>

#include "mca/btl/openib/endpoint.h"

enum {
    INLINE_LEAST = 32,
    NEIGHBOUR_TRIES = 4,
    RNR_RETRY_FOR_EVER = 7, /* a peer that computes posts no receives, but is alive */
    RNR_TIMER_640_US = 12,
    RETRY_COUNT_FINITE = 6
};

static const double ack_unit = 4.096e-6;

int openib_post_private(const struct openib_endpoint *endpoint, uint32_t index)
{
    struct ibv_sge part = {(uintptr_t)openib_buffer(&endpoint->receives, index),
                           endpoint->receives.stride, endpoint->receives.lkey};
    struct ibv_recv_wr request = {.wr_id = endpoint->qps[0].wr_id |
                                           UINT64_C(1) << OPENIB_RECEIVE_SHIFT | index,
                                  .sg_list = &part,
                                  .num_sge = 1};
    struct ibv_recv_wr *refused;
    return ibv_post_recv(endpoint->qps[0].handle, &request, &refused);
}

void openib_plan_qps(struct openib_endpoint *endpoint, const struct openib_address *peer,
                     struct openib_route route)
{
    struct openib_module *module = openib_module_of(endpoint->base.module);
    endpoint->qp_count = route.count;
    for (unsigned i = 0; i < route.count; i++) {
        endpoint->qps[i].rail = &module->rails[route.ours[i]];
        endpoint->qps[i].peer_rail = route.theirs[i];
    }
    endpoint->peer_text = openib_port_text(&peer->ports[route.theirs[0]]);
}

static weft_status set_terms(struct openib_endpoint *endpoint, const struct openib_rail *rail,
                             struct opal_reason *reason)
{
    const struct openib_queue queue = rail->module->queue;
    endpoint->terms.frame_limit = queue.size;
    if (rail->srq) {
        /* Several senders can still overdraw the queue; the adapters then wait and repeat. */
        endpoint->terms.window = (uint32_t)opal_min(rail->receives.count / 4, OPENIB_WINDOW_MAX);
        return WEFT_OK;
    }
    const uint32_t count = rail->private_count;
    endpoint->terms.window = count - OPENIB_SPARE_RECEIVES;
    return openib_buffers_create(&endpoint->receives, rail,
                                 sizeof(struct openib_header) + queue.size, count, count,
                                 IBV_ACCESS_LOCAL_WRITE, reason);
}

/* No attribute tells how much a device takes inline, so this asks for less until it is accepted.
 * Even then the device may grant less: rdmavt accepts any request, and grants nothing. */
static void create_handle(struct openib_endpoint *endpoint, struct openib_qp *qp, bool for_frames)
{
    struct openib_rail *rail = qp->rail;
    const struct ibv_device_attr *limits = &rail->port.limits;
    const bool is_private = for_frames && !rail->srq;
    /* An inline frame is gathered from two parts. */
    uint32_t request = limits->max_sge >= 2 ? rail->inline_request : 0;
    for (;; request = request > INLINE_LEAST ? request / 2 : 0) {
        struct ibv_qp_init_attr attr = {
            .qp_context = endpoint,
            .send_cq = qp->cq->handle,
            .recv_cq = qp->cq->handle,
            .srq = for_frames ? rail->srq : NULL,
            .cap = {.max_send_wr = qp->depth,
                    .max_recv_wr = is_private ? endpoint->receives.count : !for_frames,
                    .max_send_sge = request > 0 ? 2 : 1,
                    .max_recv_sge = is_private || !for_frames,
                    .max_inline_data = request},
            .qp_type = IBV_QPT_RC};
        qp->handle = ibv_create_qp(rail->pd, &attr);
        if (qp->handle) {
            rail->inline_request = request;
            qp->inline_limit = (uint32_t)opal_min(request, attr.cap.max_inline_data);
        }
        if (qp->handle || request == 0)
            return;
    }
}

weft_status openib_qp_create(struct openib_endpoint *endpoint, unsigned index,
                             struct opal_reason *reason)
{
    struct openib_qp *qp = &endpoint->qps[index];
    weft_status status = openib_rail_prepare(qp->rail, index == 0, reason);
    if (status == WEFT_OK && index == 0)
        status = set_terms(endpoint, qp->rail, reason);
    if (status != WEFT_OK)
        return status;
    qp->pieces = calloc(OPENIB_PIECES, sizeof *qp->pieces);
    if (!qp->pieces)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for a connection");
    qp->depth = (uint32_t)opal_min(OPENIB_SEND_DEPTH, openib_deepest_queue(qp->rail));
    /* Receives count twice, since those of a destroyed QP may still wait in the CQ. */
    qp->cq_entries = qp->depth + (index == 0 ? 2 * endpoint->receives.count : 0);
    qp->cq = openib_cq_reserve(qp->rail, qp->cq_entries);
    if (!qp->cq)
        return openib_refused(qp->rail, "create a completion queue", errno, reason);
    create_handle(endpoint, qp, index == 0);
    if (!qp->handle)
        return openib_refused(qp->rail, "create a queue pair", errno, reason);
    qp->number = qp->handle->qp_num;
    qp->wr_id = (uint64_t)endpoint->terms.id << OPENIB_ID_SHIFT | index << OPENIB_QP_SHIFT;
    return WEFT_OK;
}

/* In peer mode all tries must end within most of the peer timeout, even on adapters that wait
 * twice as long as they are told. */
static void set_retry_limits(const struct openib_endpoint *endpoint, struct ibv_qp_attr *attr)
{
    attr->timeout = (uint8_t)openib_settings.timeout;
    attr->retry_cnt = (uint8_t)openib_settings.retry_count;
    if (!(endpoint->base.flags & BTL_PEER_MODE))
        return;
    attr->retry_cnt = (uint8_t)opal_min(attr->retry_cnt, RETRY_COUNT_FINITE);
    const double per_try = 0.4 * endpoint->base.module->owner->peer_timeout / (attr->retry_cnt + 1);
    while (attr->timeout > 1 && ack_unit * (double)(1U << attr->timeout) > per_try)
        attr->timeout--;
}

weft_status openib_qp_modify(struct openib_endpoint *endpoint, unsigned index,
                             struct ibv_qp_attr *attr, int mask, struct opal_reason *reason)
{
    struct openib_qp *qp = &endpoint->qps[index];
    const bool is_new = qp->handle->state == IBV_QPS_RESET;
    attr->qp_access_flags = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                            IBV_ACCESS_REMOTE_WRITE |
                            (qp->rail->module->has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
    attr->min_rnr_timer = RNR_TIMER_640_US;
    attr->rnr_retry = RNR_RETRY_FOR_EVER;
    set_retry_limits(endpoint, attr);
    int error = ibv_modify_qp(qp->handle, attr, mask);
    /* On RoCE this asks for the peer's Ethernet address, and waits just one second for it. */
    for (int tries = 1; error == ETIMEDOUT && tries < NEIGHBOUR_TRIES; tries++)
        error = ibv_modify_qp(qp->handle, attr, mask);
    if (error && attr->qp_state == IBV_QPS_RTR)
        return opal_fail(reason, WEFT_ERR_UNREACHABLE,
                         "%s (%s) has no path to %s; check the routes, or choose with "
                         "btl_openib_if_include, _ipaddr_include or _gid_index",
                         qp->rail->port.name, openib_port_text(&qp->rail->port.address).text,
                         endpoint->peer_text.text);
    for (uint32_t i = 0; !error && is_new && index == 0 && i < endpoint->receives.count; i++)
        error = openib_post_private(endpoint, i);
    return error ? openib_refused(qp->rail, "start a queue pair", error, reason) : WEFT_OK;
}

void openib_destroy_qps(struct openib_endpoint *endpoint)
{
    for (struct openib_qp *qp = endpoint->qps; qp < endpoint->qps + OPENIB_RAILS_MAX; qp++) {
        if (qp->handle)
            ibv_destroy_qp(qp->handle);
        if (qp->cq)
            qp->cq->room += qp->cq_entries;
        free(qp->pieces);
        *qp = (struct openib_qp){.rail = qp->rail, .peer_rail = qp->peer_rail};
    }
    openib_buffers_destroy(&endpoint->receives);
}
