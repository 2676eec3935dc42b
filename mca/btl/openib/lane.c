/* Making and ending an endpoint's queue pairs, for either connection manager. */
#include <stdlib.h>

#include "mca/btl/openib/openib.h"

enum {
    INLINE_LEAST = 32,
    NEIGHBOUR_TRIES = 4,
    RNR_RETRY_FOR_EVER = 7, /* a peer that computes takes no frames, and is alive */
    RNR_TIMER_640_US = 12,
    RETRY_COUNT_FINITE = 6
};

static const double ack_unit = 4.096e-6;

int openib_post_private(const struct openib_endpoint *endpoint, uint32_t index)
{
    struct ibv_sge part = {(uintptr_t)openib_buffer(&endpoint->receives, index),
                           endpoint->receives.stride, endpoint->receives.lkey};
    struct ibv_recv_wr request = {.wr_id = endpoint->lanes[0].wr_id |
                                           UINT64_C(1) << OPENIB_RECEIVE_SHIFT | index,
                                  .sg_list = &part,
                                  .num_sge = 1};
    struct ibv_recv_wr *refused;
    return ibv_post_recv(endpoint->lanes[0].qp, &request, &refused);
}

void openib_plan_lanes(struct openib_endpoint *endpoint, const struct openib_address *peer)
{
    struct openib_module *module = openib_module_of(endpoint->base.module);
    const struct openib_route route = openib_route_between(&module->address, peer);
    endpoint->lane_count = route.count;
    for (unsigned i = 0; i < route.count; i++) {
        endpoint->lanes[i].rail = &module->rails[route.ours[i]];
        endpoint->lanes[i].peer_rail = route.theirs[i];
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
    if (endpoint->receives.mr)
        return WEFT_OK;
    return openib_buffers_create(&endpoint->receives, rail,
                                 sizeof(struct openib_header) + queue.size, count, count,
                                 IBV_ACCESS_LOCAL_WRITE, reason);
}

/* No attribute tells how much a device takes inline, so this asks for less until it is accepted. */
static void create_qp(struct openib_endpoint *endpoint, struct openib_lane *lane, bool for_frames)
{
    struct openib_rail *rail = lane->rail;
    const struct ibv_device_attr *limits = &rail->port.limits;
    const bool is_private = for_frames && !rail->srq;
    lane->depth = (uint32_t)opal_min(OPENIB_SEND_DEPTH, (size_t)limits->max_qp_wr);
    /* An inline frame is gathered from two parts. */
    uint32_t wish = limits->max_sge >= 2 ? rail->inline_wish : 0;
    for (;; wish = wish > INLINE_LEAST ? wish / 2 : 0) {
        struct ibv_qp_init_attr attr = {
            .qp_context = endpoint,
            .send_cq = rail->cq,
            .recv_cq = rail->cq,
            .srq = for_frames ? rail->srq : NULL,
            .cap = {.max_send_wr = lane->depth,
                    .max_recv_wr = is_private ? endpoint->receives.count : !for_frames,
                    .max_send_sge = wish > 0 ? 2 : 1,
                    .max_recv_sge = is_private || !for_frames,
                    .max_inline_data = wish},
            .qp_type = IBV_QPT_RC};
        lane->qp = ibv_create_qp(rail->pd, &attr);
        if (lane->qp)
            lane->inline_limit = rail->inline_wish = wish;
        if (lane->qp || wish == 0)
            return;
    }
}

weft_status openib_lane_create(struct openib_endpoint *endpoint, unsigned index,
                               struct opal_reason *reason)
{
    struct openib_lane *lane = &endpoint->lanes[index];
    weft_status status = openib_rail_prepare(lane->rail, index == 0, reason);
    if (status == WEFT_OK && index == 0)
        status = set_terms(endpoint, lane->rail, reason);
    if (status != WEFT_OK)
        return status;
    lane->pieces = calloc(OPENIB_PIECES, sizeof *lane->pieces);
    if (!lane->pieces)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for a connection");
    create_qp(endpoint, lane, index == 0);
    if (!lane->qp)
        return openib_refused(lane->rail, "create a queue pair", errno, reason);
    lane->qp_number = lane->qp->qp_num;
    lane->wr_id = (uint64_t)endpoint->terms.id << OPENIB_ID_SHIFT | index << OPENIB_LANE_SHIFT;
    return WEFT_OK;
}

/* In peer mode all tries must end within most of the peer timeout, even on adapters that wait
 * twice as long as they are told. */
static void set_patience(const struct openib_endpoint *endpoint, struct ibv_qp_attr *attr)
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

weft_status openib_lane_modify(struct openib_endpoint *endpoint, unsigned index,
                               struct ibv_qp_attr *attr, int mask, struct opal_reason *reason)
{
    struct openib_lane *lane = &endpoint->lanes[index];
    const bool is_new = lane->qp->state == IBV_QPS_RESET;
    attr->qp_access_flags =
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    attr->min_rnr_timer = RNR_TIMER_640_US;
    attr->rnr_retry = RNR_RETRY_FOR_EVER;
    set_patience(endpoint, attr);
    int error = ibv_modify_qp(lane->qp, attr, mask);
    /* On RoCE this asks for the peer's Ethernet address, and waits just one second for it. */
    for (int tries = 1; error == ETIMEDOUT && tries < NEIGHBOUR_TRIES; tries++)
        error = ibv_modify_qp(lane->qp, attr, mask);
    if (error && attr->qp_state == IBV_QPS_RTR)
        return opal_fail(reason, WEFT_ERR_UNREACHABLE,
                         "%s (%s) has no path to %s; check the routes, or choose with "
                         "btl_openib_if_include, _ipaddr_include or _gid_index",
                         lane->rail->port.name, openib_port_text(&lane->rail->port.address).text,
                         endpoint->peer_text.text);
    for (uint32_t i = 0; !error && is_new && index == 0 && i < endpoint->receives.count; i++)
        error = openib_post_private(endpoint, i);
    return error ? openib_refused(lane->rail, "start a queue pair", error, reason) : WEFT_OK;
}

void openib_lane_destroy(struct openib_lane *lane)
{
    if (lane->qp)
        ibv_destroy_qp(lane->qp);
    free(lane->pieces);
    lane->qp = NULL;
    lane->pieces = NULL;
}
