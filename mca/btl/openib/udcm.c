/* The connection manager that needs only verbs: it carries out udcm_protocol.h over one UD queue
 * pair per rail. Service thread. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "mca/btl/openib/openib.h"
#include "mca/btl/openib/udcm_protocol.h"
#include "opal/clock.h"

enum {
    QKEY = 0x57656674,
    SENDS = 64,
    RECEIVES_MIN = 64,
    RECEIVES_MAX = 4096,
    RECEIVES_PER_PEER = 4,
    RECEIVES_FOR_SERVER = 512,
    HOP_LIMIT = 64,
    PSN_MASK = 0xffffff
};

/* The adapter puts a routing header in front of each datagram. */
struct parcel {
    struct ibv_grh route;
    struct udcm_datagram datagram;
};

/* The first SENDS parcels are for sending. */
struct mailbox {
    struct openib_rail *rail;
    struct ibv_comp_channel *channel;
    struct ibv_cq *send_cq, *receive_cq;
    struct ibv_qp *qp;
    struct event *event;
    struct openib_buffers parcels;
    struct ibv_ah *handles[SENDS]; /* each lasts until its send completes */
    uint32_t sent, completed, send_depth;
    bool has_stumbled;
};

struct handshake {
    struct openib_endpoint *endpoint;
    struct udcm_machine machine;
    struct event *timer;
    bool has_peer_key;
    struct openib_address peer;
    struct udcm_datagram outgoing; /* what all of ours have in common */
    struct opal_reason fault;
};

static struct ibv_ah_attr path_to(const struct openib_rail *rail, const struct openib_port *peer)
{
    struct ibv_ah_attr path = {.dlid = peer->lid,
                               .sl = (uint8_t)openib_settings.service_level,
                               .port_num = rail->port.number,
                               .is_global = peer->link != OPENIB_INFINIBAND || rail->port.needs_grh,
                               .grh = {.sgid_index = rail->port.gid_index,
                                       .hop_limit = HOP_LIMIT,
                                       .traffic_class = (uint8_t)openib_settings.traffic_class}};
    memcpy(path.grh.dgid.raw, &peer->gid, sizeof path.grh.dgid.raw);
    return path;
}

static struct parcel *parcel_at(const struct mailbox *mailbox, uint32_t index)
{
    return (void *)openib_buffer(&mailbox->parcels, index);
}

static void reap_sends(struct mailbox *mailbox)
{
    struct ibv_wc completion;
    while (ibv_poll_cq(mailbox->send_cq, 1, &completion) == 1) {
        ibv_destroy_ah(mailbox->handles[mailbox->completed++ % SENDS]);
        if (completion.status != IBV_WC_SUCCESS)
            mailbox->has_stumbled = true;
    }
}

static int post_receive(const struct mailbox *mailbox, uint32_t index)
{
    struct ibv_sge part = {(uintptr_t)parcel_at(mailbox, index), mailbox->parcels.stride,
                           mailbox->parcels.lkey};
    struct ibv_recv_wr request = {.wr_id = index, .sg_list = &part, .num_sge = 1};
    struct ibv_recv_wr *refused;
    return ibv_post_recv(mailbox->qp, &request, &refused);
}

/* Takes the QP from reset to sending, with every receive posted. */
static int start_mailbox(struct mailbox *mailbox)
{
    const struct openib_local_port *port = &mailbox->rail->port;
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = port->pkey_index,
                               .port_num = port->number,
                               .qkey = QKEY};
    int error = ibv_modify_qp(mailbox->qp, &attr,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    for (uint32_t i = SENDS; !error && i < mailbox->parcels.count; i++)
        error = post_receive(mailbox, i);
    attr.qp_state = IBV_QPS_RTR;
    if (!error)
        error = ibv_modify_qp(mailbox->qp, &attr, IBV_QP_STATE);
    attr.qp_state = IBV_QPS_RTS;
    if (!error)
        error = ibv_modify_qp(mailbox->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
    return error ? error : ibv_req_notify_cq(mailbox->receive_cq, 0);
}

/* One send that fails, as when the port is down, stops a UD queue pair. It must keep its number,
 * which is part of our address, so it is reset rather than replaced. */
static void revive(struct mailbox *mailbox)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RESET};
    if (ibv_modify_qp(mailbox->qp, &attr, IBV_QP_STATE) != 0)
        return;
    struct ibv_wc stale;
    while (ibv_poll_cq(mailbox->send_cq, 1, &stale) == 1 ||
           ibv_poll_cq(mailbox->receive_cq, 1, &stale) == 1)
        continue;
    while (mailbox->completed != mailbox->sent)
        ibv_destroy_ah(mailbox->handles[mailbox->completed++ % SENDS]);
    mailbox->has_stumbled = start_mailbox(mailbox) != 0;
}

/* What cannot be sent counts as lost, and is repeated like any other. */
static void send_datagram(struct openib_module *module, const struct openib_address *peer,
                          const struct udcm_datagram *datagram, const struct opal_key *key)
{
    const struct openib_route route = openib_route_between(&module->address, peer);
    struct mailbox *mailbox = (struct mailbox *)module->listener + route.ours[0];
    const struct openib_port *port = &peer->ports[route.theirs[0]];
    reap_sends(mailbox);
    if (mailbox->has_stumbled)
        revive(mailbox);
    struct ibv_ah_attr path = path_to(mailbox->rail, port);
    const bool has_room = mailbox->sent - mailbox->completed < mailbox->send_depth;
    struct ibv_ah *handle = has_room ? ibv_create_ah(mailbox->rail->pd, &path) : NULL;
    if (!handle)
        return;
    struct udcm_datagram *copy = &parcel_at(mailbox, mailbox->sent % SENDS)->datagram;
    *copy = *datagram;
    udcm_seal(copy, key);
    struct ibv_sge part = {(uintptr_t)copy, sizeof *copy, mailbox->parcels.lkey};
    struct ibv_send_wr request = {.sg_list = &part,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_SEND,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .wr.ud = {handle, port->listener, QKEY}};
    struct ibv_send_wr *refused;
    if (ibv_post_send(mailbox->qp, &request, &refused) == 0)
        mailbox->handles[mailbox->sent++ % SENDS] = handle;
    else
        ibv_destroy_ah(handle);
}

static void answer_stranger(struct openib_module *module, const struct udcm_datagram *request,
                            enum udcm_kind kind, uint32_t ticket)
{
    const struct udcm_datagram answer = {.kind = (uint8_t)kind,
                                         .ticket = ticket,
                                         .from = request->to,
                                         .to = request->from,
                                         .echo = request->epoch,
                                         .address = module->address};
    send_datagram(module, &request->address, &answer, &module->base.owner->key);
}

static weft_status create_lanes(struct handshake *handshake)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    weft_status status = WEFT_OK;
    for (unsigned i = 0; status == WEFT_OK && i < endpoint->lane_count; i++) {
        const struct openib_lane *lane = &endpoint->lanes[i];
        struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                                   .pkey_index = lane->rail->port.pkey_index,
                                   .port_num = lane->rail->port.number};
        status = openib_lane_create(endpoint, i, &handshake->fault);
        if (status == WEFT_OK)
            status = openib_lane_modify(endpoint, i, &attr,
                                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                                            IBV_QP_ACCESS_FLAGS,
                                        &handshake->fault);
        /* A random start keeps out the packets of an earlier QP with the same number. */
        opal_random(&handshake->outgoing.qps[i].psn, sizeof(uint32_t));
        handshake->outgoing.qps[i].psn &= PSN_MASK;
        handshake->outgoing.qps[i].number = lane->qp_number;
    }
    handshake->outgoing.terms = endpoint->terms;
    return status;
}

static weft_status start_lanes(struct handshake *handshake, const struct udcm_datagram *offer)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    weft_status status = WEFT_OK;
    for (unsigned i = 0; status == WEFT_OK && i < endpoint->lane_count; i++) {
        const struct openib_rail *rail = endpoint->lanes[i].rail;
        const struct openib_port *peer = &handshake->peer.ports[endpoint->lanes[i].peer_rail];
        const uint8_t reads = (uint8_t)opal_min(rail->port.address.read_depth, peer->read_depth);
        struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR,
                                   .path_mtu = opal_min(rail->port.address.mtu, peer->mtu),
                                   .dest_qp_num = offer->qps[i].number,
                                   .rq_psn = offer->qps[i].psn,
                                   .sq_psn = handshake->outgoing.qps[i].psn,
                                   .max_dest_rd_atomic = reads,
                                   .max_rd_atomic = reads,
                                   .ah_attr = path_to(rail, peer)};
        status =
            openib_lane_modify(endpoint, i, &attr,
                               IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                   IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                               &handshake->fault);
        attr.qp_state = IBV_QPS_RTS;
        if (status == WEFT_OK)
            status =
                openib_lane_modify(endpoint, i, &attr,
                                   IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                       IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
                                   &handshake->fault);
    }
    endpoint->peer_terms = offer->terms;
    if (status == WEFT_OK)
        openib_endpoint_started(endpoint);
    return status;
}

static void report(const struct handshake *handshake, unsigned event, weft_status status)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    const struct openib_local_port *port = &endpoint->lanes[0].rail->port;
    if (status != WEFT_OK)
        openib_fail(endpoint, status, "%s", handshake->fault.text);
    else if (event == UDCM_REJECT)
        openib_fail(endpoint, WEFT_ERR_UNREACHABLE,
                    "%s was turned away by %s; the peer is closing, or could not set up its end",
                    port->name, endpoint->peer_text.text);
    else
        openib_fail(endpoint, WEFT_ERR_UNREACHABLE,
                    "%s (%s) got no answer from %s in %u tries; the peer has gone, or the fabric "
                    "does not join these ports: try ibv_ud_pingpong, and choose with "
                    "btl_openib_if_include, _ipaddr_include or _gid_index",
                    port->name, openib_port_text(&port->address).text, endpoint->peer_text.text,
                    handshake->machine.resend_limit + 1);
}

static void run(struct handshake *handshake, unsigned event, const struct udcm_datagram *datagram)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    struct openib_module *module = openib_module_of(endpoint->base.module);
    unsigned actions = udcm_step(&handshake->machine, event);
    weft_status status = actions & UDCM_DO_CREATE ? create_lanes(handshake) : WEFT_OK;
    if (status == WEFT_OK && datagram && (actions & UDCM_DO_START))
        status = start_lanes(handshake, datagram);
    if (status != WEFT_OK)
        actions = udcm_step(&handshake->machine, UDCM_ON_ERROR);
    if (actions & UDCM_DO_UP)
        openib_endpoint_up(endpoint);
    if (actions & UDCM_DO_FAIL)
        report(handshake, event, status);

    handshake->outgoing.is_dialling = handshake->has_peer_key;
    for (unsigned kind = 0; kind < UDCM_KINDS; kind++) {
        handshake->outgoing.kind = (uint8_t)kind;
        if (actions & udcm_send(kind))
            send_datagram(module, &handshake->peer, &handshake->outgoing,
                          handshake->has_peer_key ? &endpoint->peer_key : &module->base.owner->key);
    }
    if (udcm_needs_timer(&handshake->machine)) {
        const struct timeval interval = opal_timeval(openib_settings.udcm_timeout * 1e-6);
        if (!evtimer_pending(handshake->timer, NULL))
            evtimer_add(handshake->timer, &interval);
    } else if (!atomic_exchange(&endpoint->is_settled, true)) {
        evtimer_del(handshake->timer);
        openib_alert(module);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *handshake)
{
    (void)fd, (void)what;
    run(handshake, UDCM_ON_TIMER, NULL);
}

static struct handshake *begin(struct openib_endpoint *endpoint, const struct openib_address *peer)
{
    struct openib_module *module = openib_module_of(endpoint->base.module);
    struct handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake || !(handshake->timer = evtimer_new(opal_service_base(), on_timer, handshake))) {
        free(handshake);
        openib_fail(endpoint, WEFT_ERR_NO_MEMORY, "no memory for a connection");
        return NULL;
    }
    endpoint->handshake = handshake;
    handshake->endpoint = endpoint;
    handshake->peer = *peer;
    const double patience =
        module->base.owner->connect_timeout * 1e6 / openib_settings.udcm_timeout;
    handshake->machine.resend_limit = patience < openib_settings.udcm_max_retry
                                          ? (unsigned)patience
                                          : (unsigned)openib_settings.udcm_max_retry;
    struct udcm_datagram *outgoing = &handshake->outgoing;
    outgoing->flags = (uint16_t)endpoint->base.flags;
    outgoing->to = endpoint->base.proc->name;
    outgoing->from = module->base.owner->self;
    outgoing->from.link = outgoing->to.link;
    outgoing->address = module->address;
    opal_random(&outgoing->epoch, sizeof outgoing->epoch);
    outgoing->epoch |= 1;
    openib_plan_lanes(endpoint, peer);
    return handshake;
}

static void dial(struct openib_endpoint *endpoint)
{
    struct handshake *handshake =
        endpoint->handshake ? endpoint->handshake : begin(endpoint, &endpoint->peer_address);
    if (!handshake)
        return;
    handshake->has_peer_key = true;
    run(handshake, endpoint->base.proc->name.link ? UDCM_ON_DIAL_FOR_TICKET : UDCM_ON_DIAL, NULL);
}

/* For a sealed datagram from a dialler that has no handshake here. */
static struct handshake *admit(struct openib_module *module, const struct udcm_datagram *request)
{
    if (request->kind == UDCM_HELLO)
        answer_stranger(module, request, UDCM_TICKET, openib_ticket_issue(&module->tickets));
    if (request->kind != UDCM_CONNECT || request->echo != 0 ||
        (request->from.link != 0 && !openib_ticket_spend(&module->tickets, request->ticket)))
        return NULL;
    struct btl_endpoint *base;
    if (btl_endpoint_get(&module->base, request->from, request->flags, &base) == WEFT_OK)
        return begin(openib_endpoint_of(base), &request->address);
    answer_stranger(module, request, UDCM_REJECT, 0);
    return NULL;
}

static void take_datagram(struct openib_module *module, const struct udcm_datagram *datagram)
{
    struct btl_endpoint *base = btl_endpoint_find(&module->base, datagram->from);
    struct handshake *handshake = base ? openib_endpoint_of(base)->handshake : NULL;
    const struct opal_key *key = &module->base.owner->key;
    if (!datagram->is_dialling)
        key = handshake && handshake->has_peer_key ? &handshake->endpoint->peer_key : NULL;
    if (!key || !udcm_is_sealed(datagram, key) ||
        openib_route_between(&module->address, &datagram->address).count == 0)
        return;
    if (!handshake && !(handshake = admit(module, datagram)))
        return;
    struct udcm_datagram *outgoing = &handshake->outgoing;
    if (!udcm_is_current(datagram, outgoing->epoch, outgoing->echo))
        return;
    if (datagram->kind == UDCM_CONNECT || datagram->kind == UDCM_COMPLETE)
        outgoing->echo = datagram->epoch;
    if (datagram->kind == UDCM_TICKET && outgoing->ticket == 0)
        outgoing->ticket = datagram->ticket;
    run(handshake, datagram->kind, datagram);
}

static void on_mail(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct mailbox *mailbox = argument;
    struct openib_module *module = mailbox->rail->module;
    struct ibv_cq *cq;
    void *context;
    if (ibv_get_cq_event(mailbox->channel, &cq, &context) == 0)
        ibv_ack_cq_events(cq, 1);
    else if (errno != EAGAIN && errno != EINTR)
        event_del(mailbox->event); /* the device has been removed */
    /* Before polling, so that a datagram that comes as we finish raises a new event. */
    ibv_req_notify_cq(mailbox->receive_cq, 0);
    struct ibv_wc completion;
    for (uint32_t turn = 0; turn < mailbox->parcels.count; turn++) {
        if (ibv_poll_cq(mailbox->receive_cq, 1, &completion) != 1)
            return;
        if (completion.status != IBV_WC_SUCCESS) {
            revive(mailbox);
            return;
        }
        const uint32_t index = (uint32_t)completion.wr_id;
        struct udcm_datagram datagram;
        const bool is_whole = udcm_parse(&parcel_at(mailbox, index)->datagram,
                                         completion.byte_len - sizeof(struct ibv_grh),
                                         module->base.owner->self, &datagram);
        post_receive(mailbox, index);
        if (is_whole)
            take_datagram(module, &datagram);
    }
}

static weft_status open_mailbox(struct mailbox *mailbox, struct opal_reason *reason)
{
    const struct openib_rail *rail = mailbox->rail;
    struct ibv_context *context = rail->port.context;
    const size_t job_size = rail->module->base.owner->job_size;
    size_t receives = job_size > 1 ? job_size * RECEIVES_PER_PEER : RECEIVES_FOR_SERVER;
    const size_t deepest =
        opal_min((size_t)rail->port.limits.max_qp_wr, (size_t)rail->port.limits.max_cqe);
    receives = opal_min(opal_max(receives, RECEIVES_MIN), opal_min(RECEIVES_MAX, deepest));
    const uint32_t sends = mailbox->send_depth = (uint32_t)opal_min(SENDS, deepest);
    const weft_status status = openib_buffers_create(
        &mailbox->parcels, rail, sizeof(struct parcel), (uint32_t)(SENDS + receives),
        SENDS + OPENIB_BATCH, IBV_ACCESS_LOCAL_WRITE, reason);
    if (status != WEFT_OK)
        return status;
    struct ibv_qp_init_attr attr = {.cap = {sends, (uint32_t)receives, 1, 1, 0},
                                    .qp_type = IBV_QPT_UD};
    if (!(mailbox->channel = ibv_create_comp_channel(context)) ||
        fcntl(mailbox->channel->fd, F_SETFL, O_NONBLOCK) != 0 ||
        !(attr.send_cq = mailbox->send_cq = ibv_create_cq(context, (int)sends, NULL, NULL, 0)) ||
        !(attr.recv_cq = mailbox->receive_cq =
              ibv_create_cq(context, (int)receives, NULL, mailbox->channel, 0)) ||
        !(mailbox->qp = ibv_create_qp(rail->pd, &attr)) ||
        !(mailbox->event = openib_watch(mailbox->channel->fd, on_mail, mailbox)))
        return openib_refused(rail, "create the queues of udcm", errno, reason);
    const int error = start_mailbox(mailbox);
    return error ? openib_refused(rail, "start udcm", error, reason) : WEFT_OK;
}

static weft_status start_listening(struct openib_module *module, struct opal_reason *reason)
{
    struct mailbox *mailboxes = module->listener = calloc(module->rail_count, sizeof *mailboxes);
    if (!mailboxes)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for udcm");
    for (unsigned i = 0; i < module->rail_count; i++) {
        mailboxes[i].rail = &module->rails[i];
        const weft_status status = open_mailbox(&mailboxes[i], reason);
        if (status != WEFT_OK)
            return status;
        module->address.ports[i].listener = mailboxes[i].qp->qp_num;
    }
    return WEFT_OK;
}

static void close_mailbox(struct mailbox *mailbox)
{
    if (mailbox->event)
        event_free(mailbox->event);
    if (mailbox->qp)
        ibv_destroy_qp(mailbox->qp);
    while (mailbox->completed != mailbox->sent)
        ibv_destroy_ah(mailbox->handles[mailbox->completed++ % SENDS]);
    if (mailbox->receive_cq)
        ibv_destroy_cq(mailbox->receive_cq);
    if (mailbox->send_cq)
        ibv_destroy_cq(mailbox->send_cq);
    if (mailbox->channel)
        ibv_destroy_comp_channel(mailbox->channel);
    openib_buffers_destroy(&mailbox->parcels);
}

static void stop_listening(struct openib_module *module)
{
    for (unsigned i = 0; i < module->rail_count; i++)
        close_mailbox((struct mailbox *)module->listener + i);
    free(module->listener);
}

static void forget(struct openib_endpoint *endpoint)
{
    struct handshake *handshake = endpoint->handshake;
    event_free(handshake->timer);
    free(handshake);
}

const struct openib_manager openib_udcm = {start_listening, stop_listening, dial, forget};
