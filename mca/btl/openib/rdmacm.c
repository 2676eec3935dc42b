/* The connection manager on the kernel's RDMA CM, which iWARP needs. Service thread.
 *
 * The dialler connects its QPs one after another. If a pair of ports does not answer, it starts
 * over on the best route without that pair, and the acceptor follows. When two dial at once, the
 * higher name's connection survives.
 *
 * The QPs are our own rather than librdmacm's, so they share the rail's context, and the engine can
 * end them without this thread. */
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>

#include "mca/btl/openib/manager.h"
#include "mca/btl/openib/rdmacm_protocol.h"
#include "opal/clock.h"

enum { BACKLOG = 1024, RESOLVE_MS = 2000, RETRY_COUNT = 6, RNR_RETRY_FOR_EVER = 7, REDIALS = 8 };

enum stage {
    IDLE,
    DIALLING,
    WAITING, /* for the peer's request, since it outranks ours or its last attempt has ended */
    ACCEPTING,
    CONNECTED,
    FAILED
};

/* The part of the connect timeout that one pair of ports gets, where there are others to try. */
static const double pair_share = 0.25;

struct listener {
    struct rdma_event_channel *channel;
    struct openib_parent_fd channel_fd;
    struct event *event;
    struct rdma_cm_id *ids[OPENIB_RAILS_MAX]; /* the context of each is its rail */
};

struct handshake {
    struct openib_endpoint *endpoint;
    struct openib_module *module;
    enum stage stage;
    unsigned begun, established; /* QPs */
    unsigned redials, event_count;
    uint32_t nonce, cookie;
    openib_pairs usable; /* the candidates that have not failed */
    bool has_timed_out;  /* some pair failed by silence, so the peer may only be slow */
    bool is_retrying;    /* for that reason, every pair is tried again until the deadline */
    bool is_brief;       /* the present pair has lately been silent */
    uint64_t deadline_ns;
    struct event *timer;
    struct rdma_cm_id *ids[OPENIB_RAILS_MAX]; /* the context of each is this */
    struct opal_reason fault;
};

/* An event, copied so that it can be acknowledged before its id is destroyed. */
struct cm_event {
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

static double connect_timeout(const struct handshake *handshake)
{
    return handshake->module->base.owner->connect_timeout;
}

static void set_timer(struct handshake *handshake, double seconds)
{
    const struct timeval span = opal_timeval(seconds);
    evtimer_add(handshake->timer, &span);
}

/* The dialler may have several pairs of ports to go through. */
static void wait_for_dialler(struct handshake *handshake)
{
    set_timer(handshake, connect_timeout(handshake) * handshake->module->rail_count);
}

/* False, and nothing changes, if the endpoint has come up or failed meanwhile. */
static bool start_over(struct handshake *handshake, enum stage stage)
{
    if (!openib_endpoint_rewind(handshake->endpoint))
        return false;
    drop_ids(handshake);
    handshake->begun = handshake->established = 0;
    handshake->stage = stage;
    return true;
}

static void give_up(struct handshake *handshake, weft_status status)
{
    handshake->stage = FAILED;
    evtimer_del(handshake->timer);
    openib_fail(handshake->endpoint, status, "%s", handshake->fault.text);
    /* The kernel then rejects whatever the peer still sends, so that it cannot come up. */
    if (openib_phase_of(handshake->endpoint) == OPENIB_ABANDONED) {
        drop_ids(handshake);
        openib_destroy_qps(handshake->endpoint);
    }
}

static weft_status unreachable(struct handshake *handshake, const char *what)
{
    const struct openib_local_port *port = &handshake->endpoint->qps[0].rail->port;
    return opal_fail(&handshake->fault, WEFT_ERR_UNREACHABLE,
                     "%s (%s) cannot connect to %s (%s); the peer has gone, or the network does "
                     "not join these ports: try rping, and choose with btl_openib_if_include or "
                     "_ipaddr_include",
                     port->name, openib_port_text(&port->address).text,
                     handshake->endpoint->peer_text.text, what);
}

static void on_timer(evutil_socket_t fd, short what, void *argument);

static struct handshake *begin(struct openib_endpoint *endpoint)
{
    struct openib_module *module = openib_module_of(endpoint->base.module);
    struct handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake || !(handshake->timer = evtimer_new(opal_service_base(), on_timer, handshake))) {
        free(handshake);
        openib_fail(endpoint, WEFT_ERR_NO_MEMORY, "no memory for a connection");
        return NULL;
    }
    handshake->endpoint = endpoint;
    handshake->module = module;
    endpoint->handshake = handshake;
    return handshake;
}

static weft_status move_qp(struct handshake *handshake, unsigned qp, enum ibv_qp_state state,
                           uint8_t read_depth)
{
    struct ibv_qp_attr attr = {.qp_state = state};
    int mask;
    if (rdma_init_qp_attr(handshake->ids[qp], &attr, &mask) != 0)
        return unreachable(handshake, strerror(errno));
    attr.max_rd_atomic = attr.max_dest_rd_atomic = read_depth;
    return openib_qp_modify(handshake->endpoint, qp, &attr, mask, &handshake->fault);
}

static weft_status create_qp(struct handshake *handshake, unsigned qp)
{
    const weft_status status = openib_qp_create(handshake->endpoint, qp, &handshake->fault);
    return status == WEFT_OK ? move_qp(handshake, qp, IBV_QPS_INIT, 0) : status;
}

/* On iWARP the kernel does this as the connection forms. */
static weft_status start_qp(struct handshake *handshake, unsigned qp, uint8_t read_depth)
{
    if (openib_is_iwarp(handshake->endpoint->qps[qp].rail))
        return WEFT_OK;
    const weft_status status = move_qp(handshake, qp, IBV_QPS_RTR, read_depth);
    return status == WEFT_OK ? move_qp(handshake, qp, IBV_QPS_RTS, read_depth) : status;
}

/* The parameters of a request or an accept. They point to `offer`, which gets its last field. */
static struct rdma_conn_param describe(const struct openib_qp *qp, bool carries_frames,
                                       uint8_t read_depth, struct rdmacm_offer *offer)
{
    const struct ibv_mr *scratch = openib_is_iwarp(qp->rail) ? qp->rail->scratch.mr : NULL;
    if (scratch)
        offer->scratch =
            (struct openib_scratch){.address = (uintptr_t)scratch->addr, .rkey = scratch->rkey};
    return (struct rdma_conn_param){.private_data = offer,
                                    .private_data_len =
                                        scratch ? sizeof *offer : sizeof offer->message,
                                    .responder_resources = read_depth,
                                    .initiator_depth = read_depth,
                                    .retry_count = RETRY_COUNT,
                                    .rnr_retry_count = RNR_RETRY_FOR_EVER,
                                    .srq = carries_frames && qp->rail->srq,
                                    .qp_num = qp->number};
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

static const struct openib_port *peer_port(const struct handshake *handshake, unsigned qp)
{
    const struct openib_endpoint *endpoint = handshake->endpoint;
    return &endpoint->peer_address.ports[endpoint->qps[qp].peer_rail];
}

static uint8_t dialled_depth(const struct handshake *handshake, unsigned qp)
{
    return (uint8_t)opal_min(handshake->endpoint->qps[qp].rail->port.address.read_depth,
                             peer_port(handshake, qp)->read_depth);
}

/* For the pair of ports that is about to be connected. */
static void time_next_pair(struct handshake *handshake)
{
    const struct openib_endpoint *endpoint = handshake->endpoint;
    const struct openib_module *module = handshake->module;
    const unsigned qp = handshake->begun;
    const openib_pairs all = openib_candidates(&module->address, &endpoint->peer_address);
    handshake->is_brief =
        !handshake->is_retrying &&
        openib_waits_briefly(endpoint, endpoint->qps[qp].rail, peer_port(handshake, qp));
    set_timer(handshake, handshake->is_brief
                             ? openib_brief_wait
                             : connect_timeout(handshake) * (all & (all - 1) ? pair_share : 1));
}

static weft_status resolve_next(struct handshake *handshake)
{
    const unsigned qp = handshake->begun++;
    const struct listener *listener = handshake->module->listener;
    const struct openib_port *peer = peer_port(handshake, qp);
    struct opal_sockaddr from = socket_of(&handshake->endpoint->qps[qp].rail->port.address, 0);
    struct opal_sockaddr to = socket_of(peer, peer->listener);
    if (rdma_create_id(listener->channel, &handshake->ids[qp], handshake, RDMA_PS_TCP) != 0 ||
        set_traffic_class(handshake->ids[qp]) != 0 ||
        rdma_resolve_addr(handshake->ids[qp], (struct sockaddr *)&from.storage,
                          (struct sockaddr *)&to.storage, RESOLVE_MS) != 0)
        return unreachable(handshake, strerror(errno));
    return WEFT_OK;
}

static struct openib_route usable_route(const struct handshake *handshake)
{
    return openib_route_over(&handshake->module->address, &handshake->endpoint->peer_address,
                             handshake->usable);
}

static weft_status start_attempt(struct handshake *handshake)
{
    if (!start_over(handshake, DIALLING))
        return WEFT_ERR_CANCELED;
    handshake->nonce++;
    openib_plan_qps(handshake->endpoint, &handshake->endpoint->peer_address,
                    usable_route(handshake));
    if (!evtimer_pending(handshake->timer, NULL)) /* a redial gets no more time */
        time_next_pair(handshake);
    return resolve_next(handshake);
}

/* WEFT_ERR_UNREACHABLE rules out only the pair of ports that was being connected. */
static void try_other_pairs(struct handshake *handshake, weft_status status)
{
    while (status == WEFT_ERR_UNREACHABLE) {
        const struct openib_qp *qp = &handshake->endpoint->qps[handshake->begun - 1];
        handshake->usable &= (openib_pairs)~openib_pair(openib_rail_index(qp->rail), qp->peer_rail);
        if (usable_route(handshake).count == 0) {
            if (!handshake->has_timed_out || opal_now_ns() >= handshake->deadline_ns)
                break;
            handshake->usable = UINT16_MAX;
            handshake->has_timed_out = false;
            handshake->is_retrying = true;
        }
        handshake->redials = 0;
        evtimer_del(handshake->timer);
        status = start_attempt(handshake);
    }
    if (status != WEFT_OK)
        give_up(handshake, status);
}

static weft_status request(struct handshake *handshake, unsigned qp)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    const weft_status status = create_qp(handshake, qp);
    if (status != WEFT_OK)
        return status;
    struct rdmacm_message message = {.dialler = handshake->module->base.owner->self,
                                     .nonce = handshake->nonce,
                                     .cookie = handshake->cookie,
                                     .terms = endpoint->terms,
                                     .kind = RDMACM_REQUEST,
                                     .flags = (uint8_t)endpoint->base.flags,
                                     .rail = (uint8_t)openib_rail_index(endpoint->qps[qp].rail),
                                     .qp = qp & OPENIB_QP_MASK,
                                     .qp_count = endpoint->qp_count & 0xf};
    message.dialler.link = endpoint->base.proc->name.link;
    rdmacm_seal(&message, &endpoint->peer_key);
    struct rdmacm_offer offer = {.message = message};
    struct rdma_conn_param param =
        describe(&endpoint->qps[qp], qp == 0, dialled_depth(handshake, qp), &offer);
    return rdma_connect(handshake->ids[qp], &param) == 0 ? WEFT_OK
                                                         : unreachable(handshake, strerror(errno));
}

static void finish(struct handshake *handshake)
{
    handshake->stage = CONNECTED;
    evtimer_del(handshake->timer);
    openib_endpoint_up(handshake->endpoint);
}

static bool read_answer(const struct handshake *handshake, const struct cm_event *event,
                        unsigned qp, struct rdmacm_message *message)
{
    return rdmacm_parse(&event->offer, event->length, &handshake->endpoint->peer_key, message) &&
           opal_name_compare(message->dialler, handshake->module->base.owner->self) == 0 &&
           message->dialler.link == handshake->endpoint->base.proc->name.link &&
           message->nonce == handshake->nonce && message->qp == qp;
}

static weft_status take_accept(struct handshake *handshake, const struct cm_event *event,
                               unsigned qp)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    struct rdmacm_message message;
    if (!read_answer(handshake, event, qp, &message) || message.kind != RDMACM_ACCEPT)
        return unreachable(handshake, "another process answers there");
    openib_note_answer(&endpoint->qps[qp].rail->silence, peer_port(handshake, qp));
    const weft_status status = start_qp(handshake, qp, dialled_depth(handshake, qp));
    if (status != WEFT_OK)
        return status;
    const bool is_iwarp = openib_is_iwarp(endpoint->qps[0].rail);
    const bool is_last = qp + 1 == endpoint->qp_count;
    if (is_last) {
        endpoint->peer_terms = message.terms;
        endpoint->base.flags |= message.flags & BTL_LISTENER_IS_FULL;
        endpoint->owes_hello = is_iwarp;
        if (is_iwarp)
            endpoint->peer_scratch = event->offer.scratch;
        openib_endpoint_started(endpoint);
    }
    if (!is_iwarp && rdma_establish(handshake->ids[qp]) != 0)
        return unreachable(handshake, strerror(errno));
    if (!is_last) {
        time_next_pair(handshake);
        return resolve_next(handshake);
    }
    openib_report_dead_pair(handshake->module, &endpoint->peer_address, handshake->usable);
    finish(handshake);
    return WEFT_OK;
}

/* A listener whose backlog is full rejects with no private data, so the first QP is tried a few
 * times. */
static weft_status redial(struct handshake *handshake, unsigned qp, const char *why)
{
    if (qp > 0 || handshake->redials++ == REDIALS)
        return unreachable(handshake, why);
    return start_attempt(handshake);
}

static weft_status take_reject(struct handshake *handshake, const struct cm_event *event,
                               unsigned qp)
{
    struct rdmacm_message message;
    if (!read_answer(handshake, event, qp, &message))
        return redial(handshake, qp, "nobody with its key listens there");
    if (message.kind == RDMACM_COOKIE) {
        handshake->cookie = message.cookie;
        return redial(handshake, qp, "it takes no cookie");
    }
    if (message.kind == RDMACM_CROSSED && qp == 0 && start_over(handshake, WAITING)) {
        wait_for_dialler(handshake);
        return WEFT_OK;
    }
    const weft_status status = unreachable(handshake, "it is closing, or could not set up its end");
    if (qp > 0)
        return status;
    give_up(handshake, status);
    return WEFT_OK;
}

static weft_status step_dialler(struct handshake *handshake, const struct cm_event *event)
{
    const unsigned qp = handshake->begun - 1;
    if (event->id != handshake->ids[qp])
        return unreachable(handshake, rdma_event_str(event->type));
    switch (event->type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return rdma_resolve_route(event->id, RESOLVE_MS) == 0
                   ? WEFT_OK
                   : unreachable(handshake, strerror(errno));
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return request(handshake, qp);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
    case RDMA_CM_EVENT_ESTABLISHED:
        return take_accept(handshake, event, qp);
    case RDMA_CM_EVENT_REJECTED:
        return take_reject(handshake, event, qp);
    default:
        return redial(handshake, qp, rdma_event_str(event->type));
    }
}

static void take_hang_up(struct handshake *handshake, struct rdma_cm_id *id)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    /* A dialler that starts over hangs up all but the last QP. On that one, a hang-up has overtaken
     * the last step of connecting, and there may be frames to deliver. */
    if (id == handshake->ids[endpoint->qp_count - 1])
        openib_endpoint_up(endpoint);
    rdma_disconnect(id);
    if (openib_phase_of(endpoint) == OPENIB_UP)
        give_up(handshake, opal_fail(&handshake->fault, WEFT_ERR_PEER_FAILED,
                                     "%s lost its connection to %s; the peer has closed it or died",
                                     endpoint->qps[0].rail->port.name, endpoint->peer_text.text));
}

static void step(struct handshake *handshake, const struct cm_event *event)
{
    handshake->event_count++;
    if (handshake->stage == FAILED || event->type == RDMA_CM_EVENT_TIMEWAIT_EXIT ||
        event->type == RDMA_CM_EVENT_ADDR_CHANGE)
        return;
    if (handshake->stage == DIALLING) {
        try_other_pairs(handshake, step_dialler(handshake, event));
    } else if (event->type == RDMA_CM_EVENT_ESTABLISHED) {
        if (++handshake->established == handshake->endpoint->qp_count)
            finish(handshake);
    } else if (event->type == RDMA_CM_EVENT_DISCONNECTED) {
        take_hang_up(handshake, event->id);
    } else if (!start_over(handshake, WAITING)) {
        give_up(handshake, unreachable(handshake, rdma_event_str(event->type)));
    }
}

static void dial(struct openib_endpoint *endpoint)
{
    struct handshake *handshake = endpoint->handshake ? NULL : begin(endpoint);
    if (!handshake)
        return;
    opal_random(&handshake->nonce, sizeof handshake->nonce);
    handshake->usable = UINT16_MAX;
    handshake->deadline_ns = opal_now_ns() + (uint64_t)(connect_timeout(handshake) * 1e9);
    try_other_pairs(handshake, start_attempt(handshake));
}

/* Returns the request's handshake, or makes `message` the reject to send. */
static struct handshake *admit(struct openib_module *module, struct rdmacm_message *message)
{
    struct btl_endpoint *base = btl_endpoint_find(&module->base, message->dialler);
    struct handshake *handshake = base ? openib_endpoint_of(base)->handshake : NULL;
    message->kind = RDMACM_REFUSED;
    if (message->qp > 0)
        return handshake && handshake->stage == ACCEPTING && handshake->nonce == message->nonce &&
                       handshake->begun == message->qp &&
                       message->qp_count == handshake->endpoint->qp_count
                   ? handshake
                   : NULL;
    if (handshake) {
        const bool is_stale =
            handshake->stage == ACCEPTING && (int32_t)(message->nonce - handshake->nonce) <= 0;
        const bool crosses = handshake->stage == DIALLING || handshake->stage == CONNECTED;
        const bool we_win = opal_name_compare(module->base.owner->self, message->dialler) > 0;
        if (is_stale || (crosses && message->dialler.link != 0))
            return NULL;
        if (crosses)
            message->kind = RDMACM_CROSSED;
        return !(crosses && we_win) && start_over(handshake, ACCEPTING) ? handshake : NULL;
    }
    if (message->dialler.link != 0 && !openib_cookie_spend(&module->cookies, message->cookie)) {
        message->kind = RDMACM_COOKIE;
        message->cookie = openib_cookie_issue(&module->cookies);
        return NULL;
    }
    struct openib_endpoint *endpoint = openib_accept_peer(module, message->dialler, message->flags);
    return endpoint ? begin(endpoint) : NULL;
}

static void adopt(struct handshake *handshake, struct openib_rail *rail, struct rdma_cm_id *id,
                  const struct rdmacm_message *message)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    wait_for_dialler(handshake);
    if (message->qp == 0) {
        handshake->stage = ACCEPTING;
        handshake->nonce = message->nonce;
        endpoint->qp_count = message->qp_count;
        endpoint->peer_terms = message->terms;
        endpoint->awaits_hello = openib_is_iwarp(rail);
        struct opal_sockaddr peer = {sizeof peer.storage, id->route.addr.dst_storage};
        (void)snprintf(endpoint->peer_text.text, sizeof endpoint->peer_text.text, "%s",
                       opal_sockaddr_text(&peer).text);
    }
    endpoint->qps[message->qp].rail = rail;
    endpoint->qps[message->qp].peer_rail = message->rail;
    handshake->ids[handshake->begun++] = id;
    id->context = handshake;
}

static weft_status accept_qp(struct handshake *handshake, const struct cm_event *event,
                             struct rdmacm_message *message)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    const struct openib_qp *qp = &endpoint->qps[message->qp];
    const uint8_t depth = (uint8_t)opal_min(qp->rail->port.address.read_depth, event->read_depth);
    weft_status status = create_qp(handshake, message->qp);
    if (status == WEFT_OK)
        status = start_qp(handshake, message->qp, depth);
    if (status != WEFT_OK)
        return status;
    if (openib_is_iwarp(qp->rail))
        endpoint->peer_scratch = event->offer.scratch;
    message->kind = RDMACM_ACCEPT;
    message->terms = endpoint->terms;
    message->flags = (uint8_t)endpoint->base.flags;
    rdmacm_seal(message, &handshake->module->base.owner->key);
    struct rdmacm_offer offer = {.message = *message};
    struct rdma_conn_param param = describe(qp, message->qp == 0, depth, &offer);
    if (handshake->begun == endpoint->qp_count)
        openib_endpoint_started(endpoint);
    return rdma_accept(event->id, &param) == 0 ? WEFT_OK : unreachable(handshake, strerror(errno));
}

static void take_request(struct openib_rail *rail, const struct cm_event *event)
{
    struct openib_module *module = rail->module;
    struct rdmacm_message message;
    if (!rdmacm_parse(&event->offer, event->length, &module->base.owner->key, &message) ||
        message.kind != RDMACM_REQUEST) {
        rdma_reject(event->id, NULL, 0);
        rdma_destroy_id(event->id);
        return;
    }
    struct handshake *handshake = admit(module, &message);
    weft_status status = WEFT_OK;
    if (handshake) {
        adopt(handshake, rail, event->id, &message);
        status = accept_qp(handshake, event, &message);
        if (status == WEFT_OK)
            return;
        message.kind = RDMACM_REFUSED;
    }
    rdmacm_seal(&message, &module->base.owner->key);
    rdma_reject(event->id, &message, sizeof message);
    if (!handshake)
        rdma_destroy_id(event->id);
    else if (status != WEFT_ERR_UNREACHABLE || !start_over(handshake, WAITING))
        give_up(handshake, status);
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
    struct rdma_cm_event *taken;
    for (int turn = 0; turn < BACKLOG && rdma_get_cm_event(listener->channel, &taken) == 0;
         turn++) {
        const struct rdma_conn_param *param = &taken->param.conn;
        struct cm_event event = {.type = taken->event,
                                 .id = taken->id,
                                 .context = taken->id->context,
                                 .read_depth = param->responder_resources};
        if (param->private_data) {
            event.length = opal_min(param->private_data_len, sizeof event.offer);
            memcpy(&event.offer, param->private_data, event.length);
        }
        rdma_ack_cm_event(taken);
        if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST)
            take_request(event.context, &event);
        else if (!is_listening_id(listener, event.id))
            step(event.context, &event);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
    struct handshake *handshake = argument;
    /* If we were stopped or slow, the answer may be waiting, and the peer may be up. */
    const unsigned before = handshake->event_count;
    on_event(fd, what, handshake->module->listener);
    if (handshake->stage >= CONNECTED || evtimer_pending(handshake->timer, NULL))
        return;
    if (handshake->event_count != before) {
        set_timer(handshake, connect_timeout(handshake) * pair_share);
    } else if (handshake->stage == DIALLING) {
        const unsigned qp = handshake->begun - 1;
        if (!handshake->is_brief) {
            handshake->has_timed_out = true;
            openib_note_silence(&handshake->endpoint->qps[qp].rail->silence,
                                peer_port(handshake, qp), opal_now_ns());
        }
        try_other_pairs(handshake, unreachable(handshake, "no answer in time"));
    } else if (openib_phase_of(handshake->endpoint) != OPENIB_UP) {
        /* A frame brings the endpoint up even if the dialler's last message is lost. */
        give_up(handshake, unreachable(handshake, "no answer in time"));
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
    openib_keep_from_children(&listener->channel_fd, listener->channel->fd);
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
    openib_forget_parent_fd(&listener->channel_fd);
    if (listener->channel)
        rdma_destroy_event_channel(listener->channel);
    free(listener);
}

static void forget(struct openib_endpoint *endpoint)
{
    struct handshake *handshake = endpoint->handshake;
    drop_ids(handshake);
    event_free(handshake->timer);
    free(handshake);
}

const struct openib_manager openib_rdmacm = {"rdmacm", start_listening, stop_listening, dial,
                                             forget};
