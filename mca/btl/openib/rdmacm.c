/* The connection manager on the kernel's RDMA CM, which iWARP needs. Service thread.
 *
 * The dialler connects its lanes one after another. When two dial at once, the higher name's
 * connection survives. The QPs are our own rather than librdmacm's, so they share the rail's
 * context, and the engine can end them without this thread. */
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>

#include "mca/btl/openib/openib.h"
#include "mca/btl/openib/rdmacm_protocol.h"
#include "opal/clock.h"

enum { BACKLOG = 1024, RESOLVE_MS = 2000, RETRY_COUNT = 6, RNR_RETRY_FOR_EVER = 7, REDIALS = 8 };

enum stage { IDLE, DIALLING, YIELDING, ACCEPTING, CONNECTED, FAILED };

struct listener {
    struct rdma_event_channel *channel;
    struct event *event;
    struct rdma_cm_id *ids[OPENIB_RAILS_MAX]; /* the context of each is its rail */
};

struct handshake {
    struct openib_endpoint *endpoint;
    struct openib_module *module;
    enum stage stage;
    unsigned begun, established; /* lanes */
    unsigned redials;
    uint32_t nonce, ticket;
    struct event *deadline;
    struct rdma_cm_id *ids[OPENIB_RAILS_MAX]; /* the context of each is this */
    struct opal_reason fault;
};

/* An event, copied so that it can be acknowledged before its id is destroyed. */
struct notice {
    enum rdma_cm_event_type type;
    struct rdma_cm_id *id;
    void *context;
    uint8_t read_depth;
    size_t length;
    struct rdmacm_offer offer; /* zero past `length` */
};

static void drop_ids(struct handshake *handshake)
{
    for (unsigned i = 0; i < OPENIB_RAILS_MAX; i++) {
        if (handshake->ids[i])
            rdma_destroy_id(handshake->ids[i]);
        handshake->ids[i] = NULL;
    }
}

/* Only before the endpoint is started. */
static void start_over(struct handshake *handshake, enum stage stage)
{
    drop_ids(handshake);
    for (unsigned i = 0; i < OPENIB_RAILS_MAX; i++)
        openib_lane_destroy(&handshake->endpoint->lanes[i]);
    handshake->begun = handshake->established = 0;
    handshake->stage = stage;
}

static void give_up(struct handshake *handshake, weft_status status)
{
    handshake->stage = FAILED;
    evtimer_del(handshake->deadline);
    openib_fail(handshake->endpoint, status, "%s", handshake->fault.text);
}

static weft_status unreachable(struct handshake *handshake, const char *what)
{
    const struct openib_local_port *port = &handshake->endpoint->lanes[0].rail->port;
    return opal_fail(&handshake->fault, WEFT_ERR_UNREACHABLE,
                     "%s (%s) cannot connect to %s (%s); the peer has gone, or the network does "
                     "not join these ports: try rping, and choose with btl_openib_if_include or "
                     "_ipaddr_include",
                     port->name, openib_port_text(&port->address).text,
                     handshake->endpoint->peer_text.text, what);
}

/* The dialler's last message may be lost while its frames have long brought the endpoint up. */
static void on_deadline(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct handshake *handshake = argument;
    opal_lock(&handshake->module->lock);
    const bool is_up = handshake->endpoint->phase == OPENIB_UP;
    opal_unlock(&handshake->module->lock);
    if (!is_up)
        give_up(handshake, unreachable(handshake, "no answer in time"));
}

static struct handshake *begin(struct openib_endpoint *endpoint)
{
    struct openib_module *module = openib_module_of(endpoint->base.module);
    struct handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake ||
        !(handshake->deadline = evtimer_new(opal_service_base(), on_deadline, handshake))) {
        free(handshake);
        openib_fail(endpoint, WEFT_ERR_NO_MEMORY, "no memory for a connection");
        return NULL;
    }
    const struct timeval patience = opal_timeval(module->base.owner->connect_timeout);
    evtimer_add(handshake->deadline, &patience);
    handshake->endpoint = endpoint;
    handshake->module = module;
    endpoint->handshake = handshake;
    atomic_store(&endpoint->is_settled, true); /* the kernel finishes what we have begun */
    return handshake;
}

static weft_status move_qp(struct handshake *handshake, unsigned lane, enum ibv_qp_state state,
                           uint8_t read_depth)
{
    struct ibv_qp_attr attr = {.qp_state = state};
    int mask;
    if (rdma_init_qp_attr(handshake->ids[lane], &attr, &mask) != 0)
        return unreachable(handshake, strerror(errno));
    attr.max_rd_atomic = attr.max_dest_rd_atomic = read_depth;
    return openib_lane_modify(handshake->endpoint, lane, &attr, mask, &handshake->fault);
}

static weft_status create_lane(struct handshake *handshake, unsigned lane)
{
    const weft_status status = openib_lane_create(handshake->endpoint, lane, &handshake->fault);
    return status == WEFT_OK ? move_qp(handshake, lane, IBV_QPS_INIT, 0) : status;
}

/* On iWARP the kernel does this as the connection forms. */
static weft_status start_lane(struct handshake *handshake, unsigned lane, uint8_t read_depth)
{
    if (openib_is_iwarp(handshake->endpoint->lanes[lane].rail))
        return WEFT_OK;
    const weft_status status = move_qp(handshake, lane, IBV_QPS_RTR, read_depth);
    return status == WEFT_OK ? move_qp(handshake, lane, IBV_QPS_RTS, read_depth) : status;
}

/* Completes `offer`, to which the result points. */
static struct rdma_conn_param describe(const struct openib_lane *lane, bool carries_frames,
                                       uint8_t read_depth, struct rdmacm_offer *offer)
{
    const struct ibv_mr *mark = lane->rail->mark.mr;
    if (mark)
        offer->mark = (struct openib_mark){.address = (uintptr_t)mark->addr, .rkey = mark->rkey};
    return (struct rdma_conn_param){.private_data = offer,
                                    .private_data_len = mark ? sizeof *offer : sizeof offer->note,
                                    .responder_resources = read_depth,
                                    .initiator_depth = read_depth,
                                    .retry_count = RETRY_COUNT,
                                    .rnr_retry_count = RNR_RETRY_FOR_EVER,
                                    .srq = carries_frames && lane->rail->srq,
                                    .qp_num = lane->qp_number};
}

static int set_traffic_class(struct rdma_cm_id *id)
{
    uint8_t class = (uint8_t)openib_settings.traffic_class;
    return class ? rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &class, sizeof class)
                 : 0;
}

static struct opal_sockaddr socket_of(const struct openib_port *port, uint32_t number)
{
    return opal_ip_to_sockaddr(&(struct opal_ip){port->ip, 128}, (uint16_t)number, 0);
}

static const struct openib_port *peer_port(const struct handshake *handshake, unsigned lane)
{
    const struct openib_endpoint *endpoint = handshake->endpoint;
    return &endpoint->peer_address.ports[endpoint->lanes[lane].peer_rail];
}

static uint8_t dialled_depth(const struct handshake *handshake, unsigned lane)
{
    return (uint8_t)opal_min(handshake->endpoint->lanes[lane].rail->port.address.read_depth,
                             peer_port(handshake, lane)->read_depth);
}

static weft_status resolve_next(struct handshake *handshake)
{
    const unsigned lane = handshake->begun++;
    const struct listener *listener = handshake->module->listener;
    const struct openib_port *peer = peer_port(handshake, lane);
    struct opal_sockaddr from = socket_of(&handshake->endpoint->lanes[lane].rail->port.address, 0);
    struct opal_sockaddr to = socket_of(peer, peer->listener);
    if (rdma_create_id(listener->channel, &handshake->ids[lane], handshake, RDMA_PS_TCP) != 0 ||
        set_traffic_class(handshake->ids[lane]) != 0 ||
        rdma_resolve_addr(handshake->ids[lane], (struct sockaddr *)&from.storage,
                          (struct sockaddr *)&to.storage, RESOLVE_MS) != 0)
        return unreachable(handshake, strerror(errno));
    return WEFT_OK;
}

static weft_status request(struct handshake *handshake, unsigned lane)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    const weft_status status = create_lane(handshake, lane);
    if (status != WEFT_OK)
        return status;
    struct rdmacm_note note = {.dialler = handshake->module->base.owner->self,
                               .nonce = handshake->nonce,
                               .ticket = handshake->ticket,
                               .terms = endpoint->terms,
                               .kind = RDMACM_REQUEST,
                               .flags = (uint8_t)endpoint->base.flags,
                               .rail = (uint8_t)openib_rail_index(endpoint->lanes[lane].rail),
                               .lane = lane & OPENIB_LANE_MASK,
                               .lane_count = endpoint->lane_count & 0xf};
    note.dialler.link = endpoint->base.proc->name.link;
    rdmacm_seal(&note, &endpoint->peer_key);
    struct rdmacm_offer offer = {.note = note};
    struct rdma_conn_param param =
        describe(&endpoint->lanes[lane], lane == 0, dialled_depth(handshake, lane), &offer);
    return rdma_connect(handshake->ids[lane], &param) == 0
               ? WEFT_OK
               : unreachable(handshake, strerror(errno));
}

static void finish(struct handshake *handshake)
{
    handshake->stage = CONNECTED;
    evtimer_del(handshake->deadline);
    openib_endpoint_up(handshake->endpoint);
}

static bool read_answer(const struct handshake *handshake, const struct notice *notice,
                        unsigned lane, struct rdmacm_note *note)
{
    return rdmacm_parse(&notice->offer, notice->length, &handshake->endpoint->peer_key, note) &&
           opal_name_compare(note->dialler, handshake->module->base.owner->self) == 0 &&
           note->dialler.link == handshake->endpoint->base.proc->name.link &&
           note->nonce == handshake->nonce && note->lane == lane;
}

static weft_status take_accept(struct handshake *handshake, const struct notice *notice,
                               unsigned lane)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    struct rdmacm_note note;
    if (!read_answer(handshake, notice, lane, &note) || note.kind != RDMACM_ACCEPT)
        return unreachable(handshake, "another process answers there");
    const weft_status status = start_lane(handshake, lane, dialled_depth(handshake, lane));
    if (status != WEFT_OK)
        return status;
    const bool is_iwarp = openib_is_iwarp(endpoint->lanes[0].rail);
    const bool is_last = lane + 1 == endpoint->lane_count;
    if (is_last) {
        endpoint->peer_terms = note.terms;
        endpoint->owes_greeting = is_iwarp;
        if (is_iwarp)
            endpoint->peer_mark = notice->offer.mark;
        openib_endpoint_started(endpoint);
    }
    if (!is_iwarp && rdma_establish(handshake->ids[lane]) != 0)
        return unreachable(handshake, strerror(errno));
    if (!is_last)
        return resolve_next(handshake);
    finish(handshake);
    return WEFT_OK;
}

/* A listener that is overrun rejects without a word, so the first lane is tried a few times. */
static weft_status redial(struct handshake *handshake, unsigned lane, const char *why)
{
    if (lane > 0 || handshake->redials++ == REDIALS)
        return unreachable(handshake, why);
    start_over(handshake, DIALLING);
    return resolve_next(handshake);
}

static weft_status take_reject(struct handshake *handshake, const struct notice *notice,
                               unsigned lane)
{
    struct rdmacm_note note;
    if (!read_answer(handshake, notice, lane, &note))
        return redial(handshake, lane, "nobody with its key listens there");
    if (note.kind == RDMACM_TICKET) {
        handshake->ticket = note.ticket;
        return redial(handshake, lane, "it takes no ticket");
    }
    if (note.kind != RDMACM_CROSSED || lane > 0)
        return unreachable(handshake, "it is closing, or could not set up its end");
    start_over(handshake, YIELDING);
    return WEFT_OK;
}

static weft_status step_dialler(struct handshake *handshake, const struct notice *notice)
{
    const unsigned lane = handshake->begun - 1;
    if (notice->id != handshake->ids[lane])
        return unreachable(handshake, rdma_event_str(notice->type));
    switch (notice->type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return rdma_resolve_route(notice->id, RESOLVE_MS) == 0
                   ? WEFT_OK
                   : unreachable(handshake, strerror(errno));
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return request(handshake, lane);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
    case RDMA_CM_EVENT_ESTABLISHED:
        return take_accept(handshake, notice, lane);
    case RDMA_CM_EVENT_REJECTED:
        return take_reject(handshake, notice, lane);
    default:
        return redial(handshake, lane, rdma_event_str(notice->type));
    }
}

static void step(struct handshake *handshake, const struct notice *notice)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    weft_status status = WEFT_OK;
    if (handshake->stage == FAILED || notice->type == RDMA_CM_EVENT_TIMEWAIT_EXIT ||
        notice->type == RDMA_CM_EVENT_ADDR_CHANGE)
        return;
    if (handshake->stage == DIALLING) {
        status = step_dialler(handshake, notice);
    } else if (notice->type == RDMA_CM_EVENT_ESTABLISHED) {
        if (++handshake->established == endpoint->lane_count)
            finish(handshake);
    } else if (notice->type == RDMA_CM_EVENT_DISCONNECTED) {
        /* The hang-up may have overtaken the last step, and there may be frames to deliver. */
        openib_endpoint_up(endpoint);
        rdma_disconnect(notice->id);
        status = opal_fail(&handshake->fault, WEFT_ERR_PEER_FAILED,
                           "%s lost its connection to %s; the peer has closed it or died",
                           endpoint->lanes[0].rail->port.name, endpoint->peer_text.text);
    } else {
        status = unreachable(handshake, rdma_event_str(notice->type));
    }
    if (status != WEFT_OK)
        give_up(handshake, status);
}

static void dial(struct openib_endpoint *endpoint)
{
    struct handshake *handshake = endpoint->handshake ? NULL : begin(endpoint);
    if (!handshake)
        return;
    handshake->stage = DIALLING;
    opal_random(&handshake->nonce, sizeof handshake->nonce);
    openib_plan_lanes(endpoint, &endpoint->peer_address);
    const weft_status status = resolve_next(handshake);
    if (status != WEFT_OK)
        give_up(handshake, status);
}

/* Returns the handshake that the request belongs to, or sets the kind of the reject in `note`. */
static struct handshake *admit(struct openib_module *module, struct rdmacm_note *note)
{
    struct btl_endpoint *base = btl_endpoint_find(&module->base, note->dialler);
    struct handshake *handshake = base ? openib_endpoint_of(base)->handshake : NULL;
    note->kind = RDMACM_REFUSED;
    if (note->lane > 0)
        return handshake && handshake->stage == ACCEPTING && handshake->nonce == note->nonce &&
                       handshake->begun == note->lane &&
                       note->lane_count == handshake->endpoint->lane_count
                   ? handshake
                   : NULL;
    if (handshake) {
        const bool we_win = opal_name_compare(module->base.owner->self, note->dialler) > 0;
        if (note->dialler.link != 0 || handshake->stage == ACCEPTING || handshake->stage == FAILED)
            return NULL;
        note->kind = RDMACM_CROSSED;
        return we_win || handshake->stage == CONNECTED ? NULL : handshake;
    }
    if (note->dialler.link != 0 && !openib_ticket_spend(&module->tickets, note->ticket)) {
        note->kind = RDMACM_TICKET;
        note->ticket = openib_ticket_issue(&module->tickets);
        return NULL;
    }
    if (btl_endpoint_get(&module->base, note->dialler, note->flags, &base) != WEFT_OK)
        return NULL;
    return begin(openib_endpoint_of(base));
}

static void adopt(struct handshake *handshake, struct openib_rail *rail, struct rdma_cm_id *id,
                  const struct rdmacm_note *note)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    if (note->lane == 0) {
        start_over(handshake, ACCEPTING);
        handshake->nonce = note->nonce;
        endpoint->lane_count = note->lane_count;
        endpoint->peer_terms = note->terms;
        endpoint->waits_to_speak = openib_is_iwarp(rail);
        struct opal_sockaddr peer = {sizeof peer.storage, id->route.addr.dst_storage};
        (void)snprintf(endpoint->peer_text.text, sizeof endpoint->peer_text.text, "%s",
                       opal_sockaddr_text(&peer).text);
    }
    endpoint->lanes[note->lane].rail = rail;
    endpoint->lanes[note->lane].peer_rail = note->rail;
    handshake->ids[handshake->begun++] = id;
    id->context = handshake;
}

static weft_status accept_lane(struct handshake *handshake, const struct notice *notice,
                               struct rdmacm_note *note)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    const struct openib_lane *lane = &endpoint->lanes[note->lane];
    const uint8_t depth =
        (uint8_t)opal_min(lane->rail->port.address.read_depth, notice->read_depth);
    weft_status status = create_lane(handshake, note->lane);
    if (status == WEFT_OK)
        status = start_lane(handshake, note->lane, depth);
    if (status != WEFT_OK)
        return status;
    if (openib_is_iwarp(lane->rail))
        endpoint->peer_mark = notice->offer.mark;
    note->kind = RDMACM_ACCEPT;
    note->terms = endpoint->terms;
    rdmacm_seal(note, &handshake->module->base.owner->key);
    struct rdmacm_offer offer = {.note = *note};
    struct rdma_conn_param param = describe(lane, note->lane == 0, depth, &offer);
    if (handshake->begun == endpoint->lane_count)
        openib_endpoint_started(endpoint);
    return rdma_accept(notice->id, &param) == 0 ? WEFT_OK : unreachable(handshake, strerror(errno));
}

static void take_request(struct openib_rail *rail, const struct notice *notice)
{
    struct openib_module *module = rail->module;
    struct rdmacm_note note;
    if (!rdmacm_parse(&notice->offer, notice->length, &module->base.owner->key, &note) ||
        note.kind != RDMACM_REQUEST) {
        rdma_reject(notice->id, NULL, 0);
        rdma_destroy_id(notice->id);
        return;
    }
    struct handshake *handshake = admit(module, &note);
    if (handshake) {
        adopt(handshake, rail, notice->id, &note);
        const weft_status status = accept_lane(handshake, notice, &note);
        if (status == WEFT_OK)
            return;
        give_up(handshake, status);
        note.kind = RDMACM_REFUSED;
    }
    rdmacm_seal(&note, &module->base.owner->key);
    rdma_reject(notice->id, &note, sizeof note);
    if (!handshake)
        rdma_destroy_id(notice->id);
}

static bool is_listening_id(const struct listener *listener, const struct rdma_cm_id *id)
{
    for (unsigned i = 0; i < OPENIB_RAILS_MAX; i++)
        if (listener->ids[i] == id)
            return true;
    return false;
}

static void on_event(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    const struct listener *listener = argument;
    struct rdma_cm_event *event;
    for (int turn = 0; turn < BACKLOG && rdma_get_cm_event(listener->channel, &event) == 0;
         turn++) {
        const struct rdma_conn_param *param = &event->param.conn;
        struct notice notice = {.type = event->event,
                                .id = event->id,
                                .context = event->id->context,
                                .read_depth = param->responder_resources};
        if (param->private_data) {
            notice.length = opal_min(param->private_data_len, sizeof notice.offer);
            memcpy(&notice.offer, param->private_data, notice.length);
        }
        rdma_ack_cm_event(event);
        if (notice.type == RDMA_CM_EVENT_CONNECT_REQUEST)
            take_request(notice.context, &notice);
        else if (!is_listening_id(listener, notice.id))
            step(notice.context, &notice);
    }
}

static weft_status start_listening(struct openib_module *module, struct opal_reason *reason)
{
    struct listener *listener = module->listener = calloc(1, sizeof *listener);
    if (!listener)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for rdmacm");
    listener->channel = rdma_create_event_channel();
    if (!listener->channel || fcntl(listener->channel->fd, F_SETFL, O_NONBLOCK) != 0 ||
        !(listener->event = openib_watch(listener->channel->fd, on_event, listener)))
        return opal_fail(reason, WEFT_ERR_SYSTEM,
                         "%s cannot open the RDMA CM: %s; load the module rdma_ucm, and check the "
                         "permissions of /dev/infiniband/rdma_cm",
                         opal_hostname(), strerror(errno));
    for (unsigned i = 0; i < module->rail_count; i++) {
        struct openib_rail *rail = &module->rails[i];
        struct opal_sockaddr address = socket_of(&rail->port.address, 0);
        if (rdma_create_id(listener->channel, &listener->ids[i], rail, RDMA_PS_TCP) != 0 ||
            set_traffic_class(listener->ids[i]) != 0 ||
            rdma_bind_addr(listener->ids[i], (struct sockaddr *)&address.storage) != 0 ||
            rdma_listen(listener->ids[i], BACKLOG) != 0)
            return openib_refused(rail, "listen through the RDMA CM", errno, reason);
        module->address.ports[i].listener = be16toh(rdma_get_src_port(listener->ids[i]));
    }
    return WEFT_OK;
}

static void stop_listening(struct openib_module *module)
{
    struct listener *listener = module->listener;
    if (listener->event)
        event_free(listener->event);
    for (unsigned i = 0; i < OPENIB_RAILS_MAX; i++)
        if (listener->ids[i])
            rdma_destroy_id(listener->ids[i]);
    if (listener->channel)
        rdma_destroy_event_channel(listener->channel);
    free(listener);
}

static void forget(struct openib_endpoint *endpoint)
{
    struct handshake *handshake = endpoint->handshake;
    drop_ids(handshake);
    event_free(handshake->deadline);
    free(handshake);
}

const struct openib_manager openib_rdmacm = {start_listening, stop_listening, dial, forget};
