#include "mca/btl/openib/ud.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>

#include "mca/btl/openib/path.h"
#include "opal/clock.h"

enum {
    QKEY = 0x57656674,
    SENDS = OPENIB_UD_SENDS,
    RECEIVES = 512, /* whatever the number of peers: what overruns them is repeated */
    MTU_MAX = 4096,
    ZEROS = 0,
    PADDING_SINK = 1
};

static const uint64_t timeout_counts_for_ns = 6000000000;
static const uint64_t wait_for_room_ns = 1000000;

/* The adapter puts a routing header in front of each datagram that it receives. */
static char *datagram_at(const struct openib_ud *ud, uint32_t index)
{
    return (char *)openib_buffer(&ud->buffers, index) + sizeof(struct ibv_grh);
}

static struct ibv_sge padding(const struct openib_ud *ud, uint32_t index, size_t length)
{
    return (struct ibv_sge){(uintptr_t)openib_buffer(&ud->padding, index), (uint32_t)length,
                            ud->padding.lkey};
}

static int post_receive(const struct openib_ud *ud, uint32_t index)
{
    struct ibv_sge parts[] = {
        {(uintptr_t)openib_buffer(&ud->buffers, index), ud->buffers.stride, ud->buffers.lkey},
        padding(ud, PADDING_SINK, MTU_MAX)};
    struct ibv_recv_wr request = {.wr_id = index, .sg_list = parts, .num_sge = 2};
    struct ibv_recv_wr *refused;
    return ibv_post_recv(ud->qp, &request, &refused);
}

/* Takes the QP from reset to sending, with every receive posted. */
static int start(struct openib_ud *ud)
{
    const struct openib_local_port *port = &ud->rail->port;
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = port->pkey_index,
                               .port_num = port->number,
                               .qkey = QKEY};
    int error =
        ibv_modify_qp(ud->qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    for (uint32_t i = SENDS; !error && i < ud->buffers.count; i++)
        error = post_receive(ud, i);
    attr.qp_state = IBV_QPS_RTR;
    if (!error)
        error = ibv_modify_qp(ud->qp, &attr, IBV_QP_STATE);
    attr.qp_state = IBV_QPS_RTS;
    if (!error)
        error = ibv_modify_qp(ud->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
    return error ? error : ibv_req_notify_cq(ud->receive_cq, 0);
}

static void destroy_handles(struct openib_ud *ud)
{
    while (ud->completed != ud->sent)
        ibv_destroy_ah(ud->handles[ud->completed++ % SENDS]);
}

/* One send that fails, as when the port is down, stops a UD queue pair. It must keep its number,
 * which is part of our address, so it is reset rather than replaced. */
static void reset(struct openib_ud *ud)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RESET};
    if (ibv_modify_qp(ud->qp, &attr, IBV_QP_STATE) != 0)
        return;
    struct ibv_wc stale;
    while (ibv_poll_cq(ud->send_cq, 1, &stale) == 1 || ibv_poll_cq(ud->receive_cq, 1, &stale) == 1)
        continue;
    destroy_handles(ud);
    ud->needs_reset = start(ud) != 0;
}

static void reap_sends(struct openib_ud *ud)
{
    struct ibv_wc completion;
    while (ibv_poll_cq(ud->send_cq, 1, &completion) == 1) {
        ibv_destroy_ah(ud->handles[ud->completed++ % SENDS]);
        if (completion.status != IBV_WC_SUCCESS)
            ud->needs_reset = true;
    }
}

/* On RoCE, making an address handle blocks this thread for a second if the neighbour does not
 * answer ARP. So within a few seconds, probes get two such timeouts for one neighbour and four for
 * all. */
static bool may_probe(const struct openib_ud *ud, const struct openib_port *to)
{
    const uint64_t now = opal_now_ns();
    unsigned all = 0, same = 0;
    for (unsigned i = 0; i < OPENIB_UD_TIMEOUTS; i++) {
        if (now >= ud->timeouts[i].counts_until_ns)
            continue;
        all++;
        same += IN6_ARE_ADDR_EQUAL(&ud->timeouts[i].gid, &to->gid);
    }
    return same < 2 && all < OPENIB_UD_TIMEOUTS;
}

static struct ibv_ah *create_handle(struct openib_ud *ud, const struct openib_port *to)
{
    struct ibv_ah_attr path = openib_path_to(ud->rail, to);
    struct ibv_ah *handle = ibv_create_ah(ud->rail->pd, &path);
    if (!handle && errno == ETIMEDOUT) {
        const unsigned oldest = ud->timeout_count++ % OPENIB_UD_TIMEOUTS;
        ud->timeouts[oldest].gid = to->gid;
        ud->timeouts[oldest].counts_until_ns = opal_now_ns() + timeout_counts_for_ns;
    }
    return handle;
}

void openib_ud_send(struct openib_ud *ud, const struct openib_port *to, const void *bytes,
                    bool is_probe)
{
    if (atomic_load(&ud->rail->is_dead))
        return;
    /* A burst of thousands can outrun the adapter for a moment. */
    const uint64_t end = opal_now_ns() + wait_for_room_ns;
    for (reap_sends(ud); ud->sent - ud->completed == ud->send_depth && opal_now_ns() < end;
         reap_sends(ud))
        sched_yield();
    if (ud->needs_reset)
        reset(ud);
    if (ud->sent - ud->completed == ud->send_depth || (is_probe && !may_probe(ud, to)))
        return;
    struct ibv_ah *handle = create_handle(ud, to);
    if (!handle)
        return;
    char *copy = memcpy(datagram_at(ud, ud->sent % SENDS), bytes, ud->size);
    const size_t mtu = openib_mtu_bytes((uint8_t)opal_min(ud->rail->port.address.mtu, to->mtu));
    struct ibv_sge parts[] = {{(uintptr_t)copy, (uint32_t)ud->size, ud->buffers.lkey},
                              padding(ud, ZEROS, mtu - ud->size)};
    struct ibv_send_wr request = {.sg_list = parts,
                                  .num_sge = is_probe && mtu > ud->size ? 2 : 1,
                                  .opcode = IBV_WR_SEND,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .wr.ud = {handle, to->listener, QKEY}};
    struct ibv_send_wr *refused;
    if (ibv_post_send(ud->qp, &request, &refused) == 0)
        ud->handles[ud->sent++ % SENDS] = handle;
    else
        ibv_destroy_ah(handle);
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct openib_ud *ud = argument;
    struct ibv_cq *cq;
    void *context;
    if (ibv_get_cq_event(ud->channel, &cq, &context) == 0)
        ibv_ack_cq_events(cq, 1);
    else if (errno != EAGAIN && errno != EINTR)
        event_del(ud->event); /* the device has been removed */
    /* Before polling, so that a datagram that comes as we finish raises a new event. */
    ibv_req_notify_cq(ud->receive_cq, 0);
    struct ibv_wc completion;
    for (uint32_t turn = 0; turn < ud->buffers.count; turn++) {
        if (ibv_poll_cq(ud->receive_cq, 1, &completion) != 1) {
            ud->streak = 0;
            return;
        }
        ud->streak++;
        if (completion.status != IBV_WC_SUCCESS) {
            reset(ud);
            return;
        }
        /* The buffer is posted again first, since an answer may reset the queue. */
        const uint32_t index = (uint32_t)completion.wr_id;
        char bytes[MTU_MAX];
        memcpy(bytes, datagram_at(ud, index), ud->size);
        post_receive(ud, index);
        ud->deliver(ud->rail, bytes,
                    opal_min(completion.byte_len - sizeof(struct ibv_grh), ud->size));
    }
}

weft_status openib_ud_open(struct openib_ud *ud, struct opal_reason *reason)
{
    const struct openib_rail *rail = ud->rail;
    struct ibv_context *context = rail->port.context;
    const size_t deepest =
        opal_min((size_t)rail->port.limits.max_qp_wr, (size_t)rail->port.limits.max_cqe);
    /* Where locked memory is short, the connections need it more. */
    const size_t affordable = opal_max(rail->module->memlock / 64 / ud->size, OPENIB_BATCH);
    const uint32_t receives = (uint32_t)opal_min(opal_min(RECEIVES, affordable), deepest);
    const uint32_t sends = ud->send_depth = (uint32_t)opal_min(SENDS, deepest);
    weft_status status =
        openib_buffers_create(&ud->padding, rail, MTU_MAX, 2, 2, IBV_ACCESS_LOCAL_WRITE, reason);
    if (status == WEFT_OK)
        status = openib_buffers_create(
            &ud->buffers, rail, sizeof(struct ibv_grh) + ud->size, SENDS + receives,
            SENDS + (uint32_t)opal_min(receives, OPENIB_BATCH), IBV_ACCESS_LOCAL_WRITE, reason);
    if (status != WEFT_OK)
        return status;
    struct ibv_qp_init_attr attr = {.cap = {sends, receives, 2, 2, 0}, .qp_type = IBV_QPT_UD};
    if (!(ud->channel = ibv_create_comp_channel(context)) ||
        fcntl(ud->channel->fd, F_SETFL, O_NONBLOCK) != 0 ||
        !(attr.send_cq = ud->send_cq = ibv_create_cq(context, (int)sends, NULL, NULL, 0)) ||
        !(attr.recv_cq = ud->receive_cq =
              ibv_create_cq(context, (int)receives, NULL, ud->channel, 0)) ||
        !(ud->qp = ibv_create_qp(rail->pd, &attr)) ||
        !(ud->event = openib_watch(ud->channel->fd, on_readable, ud)))
        return openib_refused(rail, "create the queues of udcm", errno, reason);
    const int error = start(ud);
    return error ? openib_refused(rail, "start udcm", error, reason) : WEFT_OK;
}

void openib_ud_close(struct openib_ud *ud)
{
    if (ud->event)
        event_free(ud->event);
    if (ud->qp)
        ibv_destroy_qp(ud->qp);
    destroy_handles(ud);
    if (ud->receive_cq)
        ibv_destroy_cq(ud->receive_cq);
    if (ud->send_cq)
        ibv_destroy_cq(ud->send_cq);
    if (ud->channel)
        ibv_destroy_comp_channel(ud->channel);
    openib_buffers_destroy(&ud->buffers);
    openib_buffers_destroy(&ud->padding);
}
