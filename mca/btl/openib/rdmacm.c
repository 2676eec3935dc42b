/* The connection manager on the kernel's RDMA CM, which iWARP needs. Service thread.
 *
 * The dialler connects its QPs one after another. If a pair of ports does not answer, it starts
 * over on the best route without that pair, and the acceptor follows. When two dial at once, the
 * later generation survives, or else the higher name's.
 *
 * The QPs are our own rather than librdmacm's, so they share the rail's context, and the engine can
 * end them without this thread. */
#include <fcntl.h>
#include <stdlib.h>

#include "mca/btl/openib/rdmacm.h"
#include "opal/clock.h"

enum { BACKLOG = 1024, REDIALS = 8 };

/* The part of the time that one pair of ports gets, where there are others to try. */
static const double pair_share = 0.25;

static double timeout_of(const struct rdmacm_handshake *handshake)
{
    return handshake->was_connected ? openib_patience(handshake->endpoint)
                                    : handshake->module->base.owner->connect_timeout;
}

static bool has_time(const struct rdmacm_handshake *handshake)
{
    return (double)(opal_now_ns() - handshake->began_ns) * 1e-9 < timeout_of(handshake);
}

/* Of one attempt; a long patience is spent on many. */
static double attempt_seconds(const struct rdmacm_handshake *handshake)
{
    const double usual = handshake->module->base.owner->connect_timeout;
    return timeout_of(handshake) < usual ? timeout_of(handshake) : usual;
}

void rdmacm_set_stage(struct rdmacm_handshake *handshake, enum rdmacm_stage stage)
{
    struct rdmacm_listener *listener = handshake->module->listener;
    if (handshake->stage == RDMACM_CONNECTED)
        handshake->began_ns = opal_now_ns();
    listener->counts[handshake->stage]--;
    listener->counts[handshake->stage = stage]++;
}

/* The dialler may have several pairs of ports to go through. */
void rdmacm_wait_for_dialler(struct rdmacm_handshake *handshake)
{
    openib_set_timer(handshake->timer,
                     attempt_seconds(handshake) *
                         (handshake->was_connected ? 1 : handshake->module->rail_count));
}

static void finish(struct rdmacm_handshake *handshake)
{
    rdmacm_set_stage(handshake, RDMACM_CONNECTED);
    evtimer_del(handshake->timer);
    openib_connection_up(handshake->connection);
    handshake->connection = NULL;
    handshake->was_connected = true;
    handshake->has_waited_in_vain = false;
}

bool rdmacm_start_over(struct rdmacm_handshake *handshake, enum rdmacm_stage stage)
{
    if (handshake->connection && !openib_connection_abandon(handshake->connection)) {
        finish(handshake);
        return false;
    }
    handshake->begun = handshake->established = 0;
    rdmacm_set_stage(handshake, stage);
    return true;
}

/* With the ids gone, the kernel rejects whatever the peer still sends, so that it cannot come up.
 */
void rdmacm_give_up(struct rdmacm_handshake *handshake, weft_status status)
{
    rdmacm_start_over(handshake, RDMACM_FAILED);
    rdmacm_set_stage(handshake, RDMACM_FAILED);
    evtimer_del(handshake->timer);
    openib_fail(handshake->endpoint, status, "%s", handshake->fault.text);
}

weft_status rdmacm_unreachable(struct rdmacm_handshake *handshake, const char *what)
{
    if (!handshake->connection)
        return WEFT_ERR_UNREACHABLE; /* `fault` is still that of the last attempt */
    const struct openib_qp *qp = &handshake->connection->qps[opal_max(handshake->begun, 1) - 1];
    return opal_fail(&handshake->fault, WEFT_ERR_UNREACHABLE,
                     "%s (%s) cannot connect to %s (%s); the peer has gone, or the network does "
                     "not join these ports: run weft_info --check on both hosts under mpirun",
                     qp->rail->port.name, openib_port_text(&qp->rail->port.address).text,
                     qp->peer_text.text, what);
}

static void on_timer(evutil_socket_t fd, short what, void *argument);

struct rdmacm_handshake *rdmacm_begin(struct openib_endpoint *endpoint, const struct opal_key *key)
{
    struct rdmacm_handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake || !(handshake->timer = evtimer_new(opal_service_base(), on_timer, handshake))) {
        free(handshake);
        openib_fail(endpoint, WEFT_ERR_NO_MEMORY, "no memory for a connection");
        return NULL;
    }
    handshake->endpoint = endpoint;
    handshake->module = endpoint->module;
    handshake->key = *key;
    handshake->began_ns = opal_now_ns();
    opal_fail(&handshake->fault, WEFT_OK, "the peer has stopped connecting; it has probably gone");
    endpoint->handshake = handshake;
    return handshake;
}

/* The queue pairs */

static weft_status move_qp(struct rdmacm_handshake *handshake, struct openib_qp *qp,
                           enum ibv_qp_state state, uint8_t read_depth)
{
    struct ibv_qp_attr attr = {.qp_state = state};
    int mask;
    if (rdma_init_qp_attr(qp->id, &attr, &mask) != 0)
        return rdmacm_unreachable(handshake, strerror(errno));
    attr.max_rd_atomic = attr.max_dest_rd_atomic = read_depth;
    return openib_qp_modify(qp, &attr, mask, &handshake->fault);
}

weft_status rdmacm_create_qp(struct rdmacm_handshake *handshake, struct openib_qp *qp)
{
    weft_status status = openib_qp_create(qp, &handshake->fault);
    if (status == WEFT_OK)
        status = move_qp(handshake, qp, IBV_QPS_INIT, 0);
    if (status == WEFT_OK && rdmacm_is_last(qp))
        status = openib_connection_take_atomics(qp->connection, &handshake->fault);
    return status;
}

/* On iWARP the kernel does this as the connection forms. */
weft_status rdmacm_start_qp(struct rdmacm_handshake *handshake, struct openib_qp *qp,
                            uint8_t read_depth)
{
    if (openib_is_iwarp(qp->rail))
        return WEFT_OK;
    const weft_status status = move_qp(handshake, qp, IBV_QPS_RTR, read_depth);
    return status == WEFT_OK ? move_qp(handshake, qp, IBV_QPS_RTS, read_depth) : status;
}

struct rdma_conn_param rdmacm_describe(const struct rdmacm_handshake *handshake,
                                       const struct openib_qp *qp, uint8_t read_depth,
                                       struct rdmacm_offer *offer)
{
    enum { RETRY_COUNT = 6, RNR_RETRY_FOR_EVER = 7 };
    const struct openib_connection *connection = qp->connection;
    struct rdmacm_message *message = &offer->message;
    message->id = connection->terms.id;
    if (qp->index < connection->queue_count)
        message->queue = connection->terms.queues[qp->index];
    message->atomic_term = connection->terms.atomic_term & OPENIB_TERM_MASK;
    message->is_fenced = connection->is_fenced;
    message->flags = (uint8_t)handshake->endpoint->base.flags;
    rdmacm_seal(message, &handshake->key);
    const struct ibv_mr *scratch = openib_is_iwarp(qp->rail) ? qp->rail->scratch.mr : NULL;
    if (scratch)
        offer->scratch =
            (struct openib_scratch){.address = (uintptr_t)scratch->addr, .rkey = scratch->rkey};
    return (struct rdma_conn_param){.private_data = offer,
                                    .private_data_len = scratch ? sizeof *offer : sizeof *message,
                                    .responder_resources = read_depth,
                                    .initiator_depth = read_depth,
                                    .retry_count = RETRY_COUNT,
                                    .rnr_retry_count = RNR_RETRY_FOR_EVER,
                                    .srq = qp->pool != NULL,
                                    .qp_num = qp->number};
}

void rdmacm_take_terms(struct openib_qp *qp, const struct rdmacm_offer *offer)
{
    struct openib_connection *connection = qp->connection;
    connection->peer_terms.id = offer->message.id;
    connection->peer_terms.atomic_term = offer->message.atomic_term;
    if (qp->index < connection->queue_count)
        connection->peer_terms.queues[qp->index] = offer->message.queue;
    if (openib_is_iwarp(qp->rail))
        connection->peer_scratch = offer->scratch;
    if (rdmacm_is_last(qp))
        openib_connection_started(connection, offer->message.is_fenced);
}

/* Dialling */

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

bool rdmacm_resolve(const struct openib_rail *rail, const struct openib_port *peer, void *context,
                    struct rdma_cm_id **id)
{
    const struct rdmacm_listener *listener = rail->module->listener;
    struct opal_sockaddr from = socket_of(&rail->port.address, 0);
    struct opal_sockaddr to = socket_of(peer, peer->listener);
    return rdma_create_id(listener->channel, id, context, RDMA_PS_TCP) == 0 &&
           set_traffic_class(*id) == 0 &&
           rdma_resolve_addr(*id, (struct sockaddr *)&from.storage, (struct sockaddr *)&to.storage,
                             RDMACM_RESOLVE_MS) == 0;
}

static const struct openib_port *peer_port(const struct openib_qp *qp)
{
    return &qp->connection->endpoint->peer_address.ports[qp->peer_rail];
}

static uint8_t dialled_depth(const struct openib_qp *qp)
{
    return (uint8_t)opal_min(qp->rail->port.address.read_depth, peer_port(qp)->read_depth);
}

static struct openib_qp *latest_qp(const struct rdmacm_handshake *handshake)
{
    return &handshake->connection->qps[handshake->begun - 1];
}

static weft_status resolve_next(struct rdmacm_handshake *handshake, bool gets_time)
{
    const struct openib_endpoint *endpoint = handshake->endpoint;
    struct openib_qp *qp = &handshake->connection->qps[handshake->begun++];
    const openib_pairs all =
        openib_candidates(&handshake->module->address, &endpoint->peer_address);
    if (gets_time) {
        handshake->is_brief = !handshake->is_retrying &&
                              (qp->index == 0 || qp->index >= qp->connection->queue_count) &&
                              openib_waits_briefly(endpoint, qp->rail, peer_port(qp));
        openib_set_timer(handshake->timer,
                         handshake->is_brief
                             ? openib_brief_wait
                             : attempt_seconds(handshake) * (all & (all - 1) ? pair_share : 1));
    }
    return rdmacm_resolve(qp->rail, peer_port(qp), qp, &qp->id)
               ? WEFT_OK
               : rdmacm_unreachable(handshake, strerror(errno));
}

static struct openib_route usable_route(const struct rdmacm_handshake *handshake)
{
    return openib_route_over(&handshake->module->address, &handshake->endpoint->peer_address,
                             handshake->usable);
}

/* A random time, so that those who were put off together do not come back together. */
static void pause_dialling(struct rdmacm_handshake *handshake)
{
    uint8_t random;
    opal_random(&random, sizeof random);
    if (rdmacm_start_over(handshake, RDMACM_PAUSED))
        openib_set_timer(handshake->timer, attempt_seconds(handshake) * (1 + random / 32.0) / 100);
}

static weft_status start_attempt(struct rdmacm_handshake *handshake)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    const struct rdmacm_listener *listener = handshake->module->listener;
    if (handshake->stage != RDMACM_DIALLING &&
        listener->counts[RDMACM_DIALLING] >= RDMACM_AT_ONCE) {
        handshake->began_ns = opal_now_ns();
        pause_dialling(handshake);
        return WEFT_OK;
    }
    if (!rdmacm_start_over(handshake, RDMACM_DIALLING))
        return WEFT_OK;
    handshake->nonce++;
    if (endpoint->generation == 0)
        handshake->key = endpoint->peer_key;
    const struct openib_route route = usable_route(handshake);
    const weft_status status =
        openib_connection_create(endpoint, openib_queue_count(endpoint), route.count,
                                 &handshake->connection, &handshake->fault);
    if (status != WEFT_OK)
        return status;
    openib_connection_plan(handshake->connection, &endpoint->peer_address, route);
    /* A redial gets no more time. */
    return resolve_next(handshake, !evtimer_pending(handshake->timer, NULL));
}

/* WEFT_ERR_UNREACHABLE rules out only the pair of ports that was being connected. */
static void try_other_pairs(struct rdmacm_handshake *handshake, weft_status status)
{
    const bool is_later = handshake->endpoint->generation > 0;
    while (status == WEFT_ERR_UNREACHABLE && handshake->connection) {
        const struct openib_qp *qp = latest_qp(handshake);
        handshake->usable &= (openib_pairs)~openib_pair(openib_rail_index(qp->rail), qp->peer_rail);
        handshake->may_pass |= is_later && !handshake->was_rejected;
        handshake->was_rejected = false;
        handshake->redials = 0;
        evtimer_del(handshake->timer);
        if (usable_route(handshake).count > 0) {
            status = start_attempt(handshake);
        } else if (handshake->may_pass && has_time(handshake)) {
            handshake->usable = UINT16_MAX;
            handshake->may_pass = false;
            handshake->is_retrying = true;
            pause_dialling(handshake);
            return;
        } else {
            break;
        }
    }
    if (status != WEFT_OK)
        rdmacm_give_up(handshake, status);
}

static weft_status request(struct rdmacm_handshake *handshake, struct openib_qp *qp)
{
    const struct openib_connection *connection = qp->connection;
    const weft_status status = rdmacm_create_qp(handshake, qp);
    if (status != WEFT_OK)
        return status;
    struct rdmacm_offer offer = {.message = {.dialler = handshake->module->base.owner->self,
                                             .nonce = handshake->nonce,
                                             .cookie = handshake->cookie,
                                             .generation = connection->generation,
                                             .kind = RDMACM_REQUEST,
                                             .queue_count = connection->queue_count & 0xf,
                                             .rail = openib_rail_index(qp->rail) % OPENIB_RAILS_MAX,
                                             .qp = qp->index & 0xf,
                                             .qp_count = connection->qp_count & 0xf}};
    offer.message.dialler.link = handshake->endpoint->base.proc->name.link;
    struct rdma_conn_param param = rdmacm_describe(handshake, qp, dialled_depth(qp), &offer);
    return rdma_connect(qp->id, &param) == 0 ? WEFT_OK
                                             : rdmacm_unreachable(handshake, strerror(errno));
}

bool rdmacm_read_answer(const struct rdmacm_handshake *handshake, const struct rdmacm_event *event,
                        struct rdmacm_message *message)
{
    return rdmacm_parse(&event->offer, event->length, &handshake->key, message) &&
           opal_name_compare(message->dialler, handshake->module->base.owner->self) == 0 &&
           message->dialler.link == handshake->endpoint->base.proc->name.link &&
           message->nonce == handshake->nonce;
}

static weft_status take_accept(struct rdmacm_handshake *handshake, const struct rdmacm_event *event,
                               struct openib_qp *qp)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    struct openib_connection *connection = qp->connection;
    struct rdmacm_message message;
    if (!rdmacm_read_answer(handshake, event, &message) || message.kind != RDMACM_ACCEPT ||
        message.qp != qp->index || message.queue_count != connection->queue_count)
        return rdmacm_unreachable(handshake, "another process answers there");
    openib_note_answer(&qp->rail->silence, peer_port(qp));
    const weft_status status = rdmacm_start_qp(handshake, qp, dialled_depth(qp));
    if (status != WEFT_OK)
        return status;
    connection->owes_hello = openib_is_iwarp(qp->rail);
    if (rdmacm_is_last(qp) && connection->generation == 0) {
        endpoint->base.flags |= message.flags & BTL_LISTENER_IS_FULL;
        endpoint->owes_address = true;
    }
    rdmacm_take_terms(qp, &event->offer);
    if (!openib_is_iwarp(qp->rail) && rdma_establish(qp->id) != 0)
        return rdmacm_unreachable(handshake, strerror(errno));
    if (!rdmacm_is_last(qp))
        return resolve_next(handshake, true);
    openib_report_dead_pair(endpoint, handshake->usable);
    openib_note_improvements(endpoint,
                             openib_improvements(&handshake->module->address,
                                                 &endpoint->peer_address, usable_route(handshake)));
    finish(handshake);
    return WEFT_OK;
}

/* A listener whose backlog is full rejects with no private data, so the first QP is tried a few
 * times. */
static weft_status try_again(struct rdmacm_handshake *handshake, const struct openib_qp *qp,
                             const char *why)
{
    if (qp->index > 0 || handshake->redials++ == REDIALS)
        return rdmacm_unreachable(handshake, why);
    return start_attempt(handshake);
}

static weft_status take_reject(struct rdmacm_handshake *handshake, const struct rdmacm_event *event,
                               const struct openib_qp *qp)
{
    struct rdmacm_message message;
    if (!rdmacm_read_answer(handshake, event, &message) || message.qp != qp->index) {
        handshake->was_rejected = true;
        return try_again(handshake, qp, "nobody with its key listens there");
    }
    if (message.kind == RDMACM_COOKIE) {
        handshake->cookie = message.cookie;
        return try_again(handshake, qp, "it takes no cookie");
    }
    const weft_status status =
        rdmacm_unreachable(handshake, "it is closing, or could not set up its end");
    if (message.kind == RDMACM_BUSY) {
        handshake->began_ns = opal_now_ns();
        pause_dialling(handshake);
    } else if (message.kind == RDMACM_CROSSED) {
        if (rdmacm_start_over(handshake, RDMACM_WAITING))
            rdmacm_wait_for_dialler(handshake);
    } else if (qp->index > 0 || message.kind == RDMACM_NO_PATH) {
        return status;
    } else {
        rdmacm_give_up(handshake, status);
    }
    return WEFT_OK;
}

static weft_status step_dialler(struct rdmacm_handshake *handshake,
                                const struct rdmacm_event *event)
{
    struct openib_qp *qp = latest_qp(handshake);
    if (event->length > 0 && rdmacm_read_answer(handshake, event, &(struct rdmacm_message){0}))
        openib_note_heard(qp->rail, handshake->endpoint->base.proc->name);
    if (event->id != qp->id)
        return rdmacm_unreachable(handshake, rdma_event_str(event->type));
    switch (event->type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return rdma_resolve_route(event->id, RDMACM_RESOLVE_MS) == 0
                   ? WEFT_OK
                   : rdmacm_unreachable(handshake, strerror(errno));
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return request(handshake, qp);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
    case RDMA_CM_EVENT_ESTABLISHED:
        return take_accept(handshake, event, qp);
    case RDMA_CM_EVENT_REJECTED:
        return take_reject(handshake, event, qp);
    default:
        return try_again(handshake, qp, rdma_event_str(event->type));
    }
}

static void start_dialling(struct rdmacm_handshake *handshake)
{
    opal_random(&handshake->nonce, sizeof handshake->nonce);
    handshake->usable = UINT16_MAX;
    handshake->redials = 0;
    handshake->may_pass = handshake->is_retrying = handshake->was_rejected = false;
    evtimer_del(handshake->timer);
    try_other_pairs(handshake, start_attempt(handshake));
}

static void dial(struct openib_endpoint *endpoint)
{
    struct rdmacm_handshake *handshake =
        endpoint->handshake ? NULL : rdmacm_begin(endpoint, &endpoint->peer_key);
    if (handshake)
        start_dialling(handshake);
}

/* An acceptor learns the dialler's address from its first frame. Without that, it can only wait. */
static void redial(struct openib_endpoint *endpoint)
{
    struct rdmacm_handshake *handshake = endpoint->handshake;
    rdmacm_start_over(handshake, RDMACM_WAITING);
    rdmacm_set_stage(handshake, RDMACM_WAITING);
    openib_note_improvements(endpoint, 0);
    if (!atomic_load(&endpoint->knows_address)) {
        rdmacm_wait_for_dialler(handshake);
        return;
    }
    endpoint->generation++;
    start_dialling(handshake);
}

/* Events */

static void step(struct openib_qp *qp, const struct rdmacm_event *event)
{
    struct openib_connection *connection = qp->connection;
    struct rdmacm_handshake *handshake = connection->endpoint->handshake;
    if (event->type == RDMA_CM_EVENT_TIMEWAIT_EXIT || event->type == RDMA_CM_EVENT_ADDR_CHANGE)
        return;
    const bool hangs_up = event->type == RDMA_CM_EVENT_DISCONNECTED;
    if (connection == handshake->connection) {
        handshake->event_count++;
        if (handshake->stage == RDMACM_DIALLING) {
            try_other_pairs(handshake, step_dialler(handshake, event));
            return;
        }
        /* A dialler that starts over hangs up all but the last QP. On that one, a hang-up has
         * overtaken the last step of connecting, and there may be frames to deliver. */
        if (event->type == RDMA_CM_EVENT_ESTABLISHED
                ? ++handshake->established == connection->qp_count
                : hangs_up && (rdmacm_is_last(qp) || openib_connection_is_up(connection)))
            finish(handshake);
        else if (event->type != RDMA_CM_EVENT_ESTABLISHED && !hangs_up &&
                 rdmacm_start_over(handshake, RDMACM_WAITING))
            return;
    }
    if (hangs_up)
        rdma_disconnect(event->id);
    if (connection != handshake->connection && event->type != RDMA_CM_EVENT_ESTABLISHED)
        openib_break(connection, "%s lost its connection to %s; the peer has closed it or died",
                     qp->rail->port.name, qp->peer_text.text);
}

static bool is_listening_id(const struct rdmacm_listener *listener, const struct rdma_cm_id *id)
{
    for (unsigned i = 0; i < OPENIB_RAILS_MAX; i++)
        if (listener->ids[i] == id)
            return true;
    return false;
}

static void on_event(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct rdmacm_listener *listener = argument;
    struct rdma_cm_event *taken;
    for (int turn = 0; turn < BACKLOG && rdma_get_cm_event(listener->channel, &taken) == 0;
         turn++) {
        const struct rdma_conn_param *param = &taken->param.conn;
        struct rdmacm_event event = {
            .type = taken->event, .id = taken->id, .read_depth = param->responder_resources};
        if (param->private_data) {
            event.length = opal_min(param->private_data_len, sizeof event.offer);
            memcpy(&event.offer, param->private_data, event.length);
        }
        rdma_ack_cm_event(taken);
        if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST)
            rdmacm_take_request(event.id->context, &event);
        else if (event.id == listener->probe.id)
            rdmacm_step_probe(&listener->probe, &event);
        else if (!is_listening_id(listener, event.id))
            step(event.id->context, &event);
    }
}

static bool is_peer_busy(const struct rdmacm_handshake *handshake)
{
    const struct openib_rail *rail = handshake->connection && handshake->begun > 0
                                         ? latest_qp(handshake)->rail
                                         : handshake->module->rails;
    return !handshake->was_connected &&
           openib_was_heard(rail, handshake->endpoint->base.proc->name, attempt_seconds(handshake));
}

/* True if the wait goes on, since the peer is stopped or may be. Its kernel keeps our request. */
static bool waits_for_stopped_peer(struct rdmacm_handshake *handshake)
{
    if (handshake->stage == RDMACM_DIALLING && handshake->is_brief)
        return false;
    const enum opal_stop_answer answer = openib_ask_if_stopped(handshake->endpoint);
    if (answer == OPAL_IS_NOT_STOPPED)
        return false;
    if (answer == OPAL_IS_STOPPED) {
        handshake->began_ns = opal_now_ns();
        handshake->redials = 0;
    }
    openib_set_timer(handshake->timer,
                     answer == OPAL_IS_STOPPED ? attempt_seconds(handshake) : openib_answer_wait);
    return true;
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
    struct rdmacm_handshake *handshake = argument;
    /* If we were stopped or slow, the answer may be waiting, and the peer may be up. */
    const unsigned before = handshake->event_count;
    on_event(fd, what, handshake->module->listener);
    if (handshake->stage >= RDMACM_CONNECTED || evtimer_pending(handshake->timer, NULL))
        return;
    if (handshake->stage == RDMACM_PAUSED) {
        try_other_pairs(handshake, start_attempt(handshake));
    } else if (handshake->event_count != before || is_peer_busy(handshake)) {
        handshake->began_ns = opal_now_ns();
        openib_set_timer(handshake->timer, attempt_seconds(handshake) * pair_share);
    } else if (waits_for_stopped_peer(handshake)) {
        return;
    } else if (handshake->stage == RDMACM_DIALLING) {
        const struct openib_qp *qp = latest_qp(handshake);
        if (!handshake->is_brief) {
            handshake->may_pass = true;
            openib_note_silence(&qp->rail->silence, peer_port(qp), opal_now_ns());
        }
        try_other_pairs(handshake, rdmacm_unreachable(handshake, "no answer in time"));
    } else {
        const weft_status status = rdmacm_unreachable(handshake, "no answer in time");
        /* A frame brings the connection up even if the dialler's last message is lost. */
        if (!rdmacm_start_over(handshake, RDMACM_WAITING))
            return;
        /* If we have only waited so far, we get one try of our own. */
        if (handshake->endpoint->generation > 0 &&
            atomic_load(&handshake->endpoint->knows_address) &&
            (has_time(handshake) || !handshake->has_waited_in_vain)) {
            handshake->has_waited_in_vain = true;
            redial(handshake->endpoint);
        } else {
            rdmacm_give_up(handshake, status);
        }
    }
}

static weft_status start_listening(struct openib_module *module, struct opal_reason *reason)
{
    struct rdmacm_listener *listener = module->listener = calloc(1, sizeof *listener);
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
    struct rdmacm_listener *listener = module->listener;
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

static void release(struct openib_connection *connection)
{
    struct rdmacm_handshake *handshake = connection->endpoint->handshake;
    if (handshake->connection == connection && connection->phase == OPENIB_UP)
        finish(handshake);
    else if (handshake->connection == connection)
        handshake->connection = NULL;
    for (unsigned i = 0; i < connection->qp_count; i++)
        if (connection->qps[i].id)
            rdma_destroy_id(connection->qps[i].id);
}

static void forget(struct openib_endpoint *endpoint)
{
    struct rdmacm_handshake *handshake = endpoint->handshake;
    struct rdmacm_listener *listener = handshake->module->listener;
    if (listener->probe.endpoint == endpoint)
        rdmacm_end_probe(&listener->probe);
    rdmacm_set_stage(handshake, RDMACM_IDLE);
    event_free(handshake->timer);
    free(handshake);
}

const struct openib_manager openib_rdmacm = {"rdmacm", start_listening, stop_listening, dial,
                                             redial,   rdmacm_probe,    release,        forget};
