/* The connection manager that needs only verbs: it carries out udcm_protocol.h over the UD queue
 * pair of each rail. Service thread. */
#include <stdlib.h>
#include <string.h>

#include "mca/btl/openib/manager.h"
#include "mca/btl/openib/ud.h"
#include "mca/btl/openib/udcm_protocol.h"
#include "opal/clock.h"

enum {
    PSN_MASK = 0xffffff,
    ABANDONED_KEPT = 256,
    /* A pair of ports counts as dead when it has stayed silent while others answered so many rounds
     * of probes. Since a round begins only after an answer, a slow peer loses no rail. */
    PROBE_ROUNDS = 4
};

static const double round_seconds = 0.025; /* from a round's first answer to the next round */

struct udcm {
    struct openib_ud uds[OPENIB_RAILS_MAX];
    bool has_met_dead_pair; /* so the first round of probes tries every pair, not just the best */
    /* Handshakes that we gave up after our CONNECT, oldest first. They outlast their endpoints in
     * order to reject a peer that was only stopped, and that would otherwise come up. */
    struct opal_list abandoned;
    unsigned abandoned_count;
};

struct handshake {
    struct openib_module *module;
    struct openib_endpoint *endpoint; /* NULL once it is among the abandoned */
    struct opal_list link;
    struct udcm_machine machine;
    struct event *timer;
    struct opal_key key; /* seals our datagrams: the peer's once we dial, and until then our own */
    struct openib_address peer;
    openib_pairs proven;
    unsigned rounds; /* of probes that were answered */
    bool round_is_answered;
    bool is_brief; /* every pair has lately been silent, and none has answered this handshake */
    struct udcm_datagram outgoing; /* what all of ours have in common */
    struct opal_reason fault;
};

/* Over the first pair of the datagram's route. */
static void send_datagram(struct openib_module *module, const struct openib_address *peer,
                          struct udcm_datagram datagram, const struct opal_key *key)
{
    struct udcm *udcm = module->listener;
    udcm_seal(&datagram, key);
    openib_ud_send(&udcm->uds[datagram.route.ours[0]], &peer->ports[datagram.route.theirs[0]],
                   &datagram, datagram.kind == UDCM_PROBE || datagram.kind == UDCM_PROBE_REPLY);
}

static void answer_without_state(struct openib_module *module, const struct udcm_datagram *request,
                                 enum udcm_kind kind, uint32_t cookie)
{
    const struct udcm_datagram answer = {.kind = (uint8_t)kind,
                                         .cookie = cookie,
                                         .from = request->to,
                                         .to = request->from,
                                         .echo = request->epoch,
                                         .route = openib_route_mirror(request->route),
                                         .address = module->address};
    send_datagram(module, &request->address, answer, &module->base.owner->key);
}

static void send_probes(struct handshake *handshake)
{
    struct openib_module *module = handshake->module;
    const struct udcm *udcm = module->listener;
    const bool is_first =
        handshake->machine.resends == 0 && handshake->rounds == 0 && !handshake->is_brief;
    const openib_pairs pairs =
        is_first && !udcm->has_met_dead_pair
            ? openib_route_pairs(openib_best_route(&module->address, &handshake->peer))
            : openib_candidates(&module->address, &handshake->peer);
    struct udcm_datagram probe = handshake->outgoing;
    probe.kind = UDCM_PROBE;
    for (unsigned ours = 0; ours < OPENIB_RAILS_MAX; ours++) {
        for (unsigned theirs = 0; theirs < OPENIB_RAILS_MAX; theirs++) {
            probe.route = (struct openib_route){1, {(uint8_t)ours}, {(uint8_t)theirs}};
            if (pairs & openib_pair(ours, theirs))
                send_datagram(module, &handshake->peer, probe, &handshake->key);
        }
    }
}

static void send_all(struct handshake *handshake, unsigned actions)
{
    if (actions & udcm_send(UDCM_PROBE))
        send_probes(handshake);
    for (unsigned kind = UDCM_CONNECT; kind < UDCM_KINDS; kind++) {
        handshake->outgoing.kind = (uint8_t)kind;
        if (actions & udcm_send(kind))
            send_datagram(handshake->module, &handshake->peer, handshake->outgoing,
                          &handshake->key);
    }
}

static weft_status create_qps(struct handshake *handshake)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    weft_status status = WEFT_OK;
    openib_plan_qps(endpoint, &handshake->peer, handshake->outgoing.route);
    for (unsigned i = 0; status == WEFT_OK && i < endpoint->qp_count; i++) {
        const struct openib_qp *qp = &endpoint->qps[i];
        struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                                   .pkey_index = qp->rail->port.pkey_index,
                                   .port_num = qp->rail->port.number};
        status = openib_qp_create(endpoint, i, &handshake->fault);
        if (status == WEFT_OK)
            status = openib_qp_modify(endpoint, i, &attr,
                                      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                                          IBV_QP_ACCESS_FLAGS,
                                      &handshake->fault);
        /* A random start keeps out the packets of an earlier QP with the same number. */
        opal_random(&handshake->outgoing.qps[i].psn, sizeof(uint32_t));
        handshake->outgoing.qps[i].psn &= PSN_MASK;
        handshake->outgoing.qps[i].number = qp->number;
    }
    handshake->outgoing.terms = endpoint->terms;
    return status;
}

static weft_status start_qps(struct handshake *handshake, const struct udcm_datagram *offer)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    weft_status status = WEFT_OK;
    for (unsigned i = 0; status == WEFT_OK && i < endpoint->qp_count; i++) {
        const struct openib_rail *rail = endpoint->qps[i].rail;
        const struct openib_port *peer = &handshake->peer.ports[endpoint->qps[i].peer_rail];
        const uint8_t reads = (uint8_t)opal_min(rail->port.address.read_depth, peer->read_depth);
        struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR,
                                   .path_mtu = opal_min(rail->port.address.mtu, peer->mtu),
                                   .dest_qp_num = offer->qps[i].number,
                                   .rq_psn = offer->qps[i].psn,
                                   .sq_psn = handshake->outgoing.qps[i].psn,
                                   .max_dest_rd_atomic = reads,
                                   .max_rd_atomic = reads,
                                   .ah_attr = openib_path_to(rail, peer)};
        status =
            openib_qp_modify(endpoint, i, &attr,
                             IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                             &handshake->fault);
        attr.qp_state = IBV_QPS_RTS;
        if (status == WEFT_OK)
            status =
                openib_qp_modify(endpoint, i, &attr,
                                 IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                     IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
                                 &handshake->fault);
    }
    endpoint->peer_terms = offer->terms;
    endpoint->base.flags |= offer->flags & BTL_LISTENER_IS_FULL;
    if (status == WEFT_OK)
        openib_endpoint_started(endpoint);
    return status;
}

static bool expects_only_silence(const struct handshake *handshake)
{
    const struct openib_module *module = handshake->module;
    const openib_pairs pairs = openib_candidates(&module->address, &handshake->peer);
    for (unsigned i = 0; i < module->rail_count; i++)
        for (unsigned j = 0; j < handshake->peer.port_count; j++)
            if ((pairs & openib_pair(i, j)) &&
                !openib_waits_briefly(handshake->endpoint, &module->rails[i],
                                      &handshake->peer.ports[j]))
                return false;
    return true;
}

static void note_silence(const struct handshake *handshake)
{
    struct openib_module *module = handshake->module;
    for (unsigned i = 0; i < module->rail_count; i++)
        for (unsigned j = 0; j < handshake->peer.port_count; j++)
            openib_note_silence(&module->rails[i].silence, &handshake->peer.ports[j],
                                opal_now_ns());
}

static void fail(const struct handshake *handshake, unsigned event, weft_status status)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    const struct openib_local_port *port = &endpoint->qps[0].rail->port;
    const openib_pairs candidates =
        openib_candidates(&handshake->module->address, &handshake->peer);
    const bool tried_more = handshake->outgoing.route.count == 0 && (candidates & (candidates - 1));
    if (status != WEFT_OK)
        openib_fail(endpoint, status, "%s", handshake->fault.text);
    else if (event == UDCM_REJECT)
        openib_fail(
            endpoint, WEFT_ERR_UNREACHABLE,
            "%s was turned away by %s; the peer is closing, has given up waiting for us, or "
            "could not set up its end",
            port->name, endpoint->peer_text.text);
    else
        openib_fail(endpoint, WEFT_ERR_UNREACHABLE,
                    "%s (%s) got no answer from %s in %u tries%s; the peer has gone or is stopped, "
                    "or the fabric does not carry packets of %zu bytes between these ports: try "
                    "ibv_ud_pingpong, and choose with btl_openib_if_include, _ipaddr_include, "
                    "_gid_index or _mtu",
                    port->name, openib_port_text(&port->address).text, endpoint->peer_text.text,
                    handshake->machine.resends,
                    tried_more ? ", nor did the other pairs of ports" : "",
                    openib_mtu_bytes(port->address.mtu));
    if (event == UDCM_ON_TIMER && !handshake->is_brief)
        note_silence(handshake);
    if (openib_phase_of(endpoint) == OPENIB_ABANDONED)
        openib_destroy_qps(endpoint); /* now, so that our adapter acknowledges nothing more */
}

static void set_timer(struct handshake *handshake, double seconds)
{
    const struct timeval interval = opal_timeval(seconds);
    evtimer_add(handshake->timer, &interval);
}

static double resend_seconds(void)
{
    return openib_settings.udcm_timeout * 1e-6;
}

/* Repeats are counted, not timed, so that a job that was suspended accuses nobody. */
static void set_resend_limit(struct handshake *handshake, bool is_brief)
{
    const double fit = handshake->module->base.owner->connect_timeout / resend_seconds();
    const int most = openib_settings.udcm_max_retry;
    handshake->is_brief = is_brief;
    handshake->machine.resend_limit = is_brief ? 0 : fit < most ? (unsigned)fit : (unsigned)most;
}

static void run(struct handshake *handshake, unsigned event, const struct udcm_datagram *datagram)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    struct udcm_machine *machine = &handshake->machine;
    /* A port that goes down, or the peer's first frame, decides without us. */
    const enum openib_phase phase = openib_phase_of(endpoint);
    if (phase == OPENIB_UP)
        udcm_step(machine, UDCM_ACK_COMPLETE);
    if (phase == OPENIB_ABANDONED && machine->state != UDCM_FAILED)
        event = UDCM_ON_ERROR;

    unsigned actions = udcm_step(machine, event);
    weft_status status = actions & UDCM_DO_CREATE ? create_qps(handshake) : WEFT_OK;
    if (status == WEFT_OK && datagram && (actions & UDCM_DO_START))
        status = start_qps(handshake, datagram);
    if (status != WEFT_OK)
        actions = udcm_step(machine, UDCM_ON_ERROR);
    if (actions & UDCM_DO_UP)
        openib_endpoint_up(endpoint);
    if (actions & UDCM_DO_FAIL)
        fail(handshake, event, status);
    send_all(handshake, actions);

    if (!udcm_needs_timer(machine))
        evtimer_del(handshake->timer);
    else if ((actions & UDCM_DO_CREATE) || !evtimer_pending(handshake->timer, NULL))
        set_timer(handshake, handshake->is_brief ? openib_brief_wait : resend_seconds());
}

static struct openib_route proven_route(const struct handshake *handshake)
{
    return openib_route_over(&handshake->module->address, &handshake->peer, handshake->proven);
}

static void finish_probing(struct handshake *handshake)
{
    handshake->outgoing.route = proven_route(handshake);
    openib_report_dead_pair(handshake->module, &handshake->peer, handshake->proven);
    run(handshake, UDCM_ON_ROUTE, NULL);
}

static void take_probe_reply(struct handshake *handshake, const struct udcm_datagram *reply)
{
    if (handshake->machine.state != UDCM_PROBING)
        return;
    handshake->proven |= openib_route_pairs(openib_route_mirror(reply->route));
    handshake->outgoing.cookie = reply->cookie;
    set_resend_limit(handshake, false);
    const openib_pairs best =
        openib_route_pairs(openib_best_route(&handshake->module->address, &handshake->peer));
    if ((handshake->proven & best) == best) {
        finish_probing(handshake);
    } else if (!handshake->round_is_answered) {
        handshake->round_is_answered = true;
        set_timer(handshake, round_seconds);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct handshake *handshake = argument;
    struct udcm *udcm = handshake->module->listener;
    if (handshake->machine.state != UDCM_PROBING || !handshake->round_is_answered) {
        run(handshake, UDCM_ON_TIMER, NULL);
    } else if (++handshake->rounds < PROBE_ROUNDS) {
        handshake->round_is_answered = false;
        send_probes(handshake);
        set_timer(handshake, resend_seconds());
    } else {
        udcm->has_met_dead_pair = true;
        finish_probing(handshake);
    }
}

static struct handshake *begin(struct openib_endpoint *endpoint, const struct openib_address *peer)
{
    struct openib_module *module = openib_module_of(endpoint->base.module);
    const struct btl_owner *owner = module->base.owner;
    struct handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake || !(handshake->timer = evtimer_new(opal_service_base(), on_timer, handshake))) {
        free(handshake);
        openib_fail(endpoint, WEFT_ERR_NO_MEMORY, "no memory for a connection");
        return NULL;
    }
    endpoint->handshake = handshake;
    handshake->module = module;
    handshake->endpoint = endpoint;
    handshake->key = owner->key;
    handshake->peer = *peer;
    set_resend_limit(handshake, false);
    struct udcm_datagram *outgoing = &handshake->outgoing;
    outgoing->flags = (uint16_t)endpoint->base.flags;
    outgoing->to = endpoint->base.proc->name;
    outgoing->from = owner->self;
    outgoing->from.link = outgoing->to.link;
    outgoing->address = module->address;
    opal_random(&outgoing->epoch, sizeof outgoing->epoch);
    outgoing->epoch |= 1;
    /* So that a failure before there is a route has ports to name. */
    openib_plan_qps(endpoint, peer, openib_best_route(&module->address, peer));
    return handshake;
}

static void dial(struct openib_endpoint *endpoint)
{
    struct handshake *handshake =
        endpoint->handshake ? endpoint->handshake : begin(endpoint, &endpoint->peer_address);
    if (!handshake)
        return;
    handshake->key = endpoint->peer_key;
    handshake->outgoing.is_dialling = true;
    if (handshake->machine.state == UDCM_IDLE)
        set_resend_limit(handshake, expects_only_silence(handshake));
    run(handshake, UDCM_ON_DIAL, NULL);
}

/* For a sealed datagram from a dialler that has no handshake here. */
static struct handshake *admit(struct openib_module *module, const struct udcm_datagram *request)
{
    if (request->kind != UDCM_CONNECT || request->echo != 0 ||
        (request->from.link != 0 && !openib_cookie_spend(&module->cookies, request->cookie)))
        return NULL;
    struct openib_endpoint *endpoint = openib_accept_peer(module, request->from, request->flags);
    if (endpoint)
        return begin(endpoint, &request->address);
    answer_without_state(module, request, UDCM_REJECT, 0);
    return NULL;
}

static struct handshake *find_handshake(struct openib_module *module,
                                        const struct udcm_datagram *datagram)
{
    struct udcm *udcm = module->listener;
    opal_list_for_each (link, &udcm->abandoned) {
        struct handshake *handshake = opal_container_of(link, struct handshake, link);
        if (handshake->outgoing.epoch == datagram->echo)
            return handshake;
    }
    struct btl_endpoint *base = btl_endpoint_find(&module->base, datagram->from);
    return base ? openib_endpoint_of(base)->handshake : NULL;
}

/* False if the datagram is about another route than the one that we go on with. */
static bool agree_on_route(struct handshake *handshake, const struct udcm_datagram *datagram)
{
    struct udcm_datagram *outgoing = &handshake->outgoing;
    const struct openib_route route = openib_route_mirror(datagram->route);
    if (datagram->kind == UDCM_REJECT || memcmp(&route, &outgoing->route, sizeof route) == 0)
        return true;
    if (datagram->kind != UDCM_CONNECT)
        return false;
    if (handshake->machine.state == UDCM_OFFERED &&
        opal_name_compare(outgoing->from, outgoing->to) < 0 &&
        openib_endpoint_rewind(handshake->endpoint))
        udcm_step(&handshake->machine, UDCM_ON_YIELD);
    if (handshake->machine.state >= UDCM_OFFERED && handshake->machine.state != UDCM_FAILED)
        return false;
    outgoing->route = route;
    set_resend_limit(handshake, false);
    return true;
}

static void take_sealed(struct handshake *handshake, const struct udcm_datagram *datagram)
{
    struct udcm_datagram *outgoing = &handshake->outgoing;
    if (!udcm_is_current(datagram, outgoing->epoch, outgoing->echo) ||
        memcmp(&datagram->address, &handshake->peer, sizeof handshake->peer) != 0 ||
        !agree_on_route(handshake, datagram))
        return;
    if (datagram->kind == UDCM_CONNECT || datagram->kind == UDCM_COMPLETE)
        outgoing->echo = datagram->epoch;
    if (handshake->endpoint)
        run(handshake, datagram->kind, datagram);
    else
        send_all(handshake, udcm_step(&handshake->machine, datagram->kind));
}

/* The datagram must have come by the port that it names, or it would prove the wrong pair. */
static bool has_valid_route(const struct openib_rail *rail, const struct udcm_datagram *datagram)
{
    const struct openib_route route = openib_route_mirror(datagram->route);
    return route.ours[0] == openib_rail_index(rail) &&
           !(openib_route_pairs(route) &
             ~openib_candidates(&rail->module->address, &datagram->address));
}

static void take_datagram(struct openib_rail *rail, const void *bytes, size_t length)
{
    struct openib_module *module = rail->module;
    struct udcm_datagram datagram;
    if (!udcm_parse(bytes, length, module->base.owner->self, &datagram) ||
        !has_valid_route(rail, &datagram))
        return;
    struct handshake *handshake = find_handshake(module, &datagram);
    const struct opal_key *key = &module->base.owner->key;
    if (!datagram.is_dialling)
        key = handshake && handshake->outgoing.is_dialling ? &handshake->key : NULL;
    if (!key || !udcm_is_sealed(&datagram, key))
        return;
    /* Only an answer shows that the way there works too. */
    if (handshake && datagram.echo == handshake->outgoing.epoch)
        openib_note_answer(&rail->silence, &datagram.address.ports[datagram.route.ours[0]]);
    if (datagram.kind == UDCM_PROBE) {
        answer_without_state(module, &datagram, UDCM_PROBE_REPLY,
                             datagram.from.link ? openib_cookie_issue(&module->cookies) : 0);
    } else if (datagram.kind == UDCM_PROBE_REPLY) {
        if (handshake && datagram.echo == handshake->outgoing.epoch)
            take_probe_reply(handshake, &datagram);
    } else if (handshake || (handshake = admit(module, &datagram))) {
        take_sealed(handshake, &datagram);
    }
}

static weft_status start_listening(struct openib_module *module, struct opal_reason *reason)
{
    struct udcm *udcm = module->listener = calloc(1, sizeof *udcm);
    if (!udcm)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for udcm");
    opal_list_init(&udcm->abandoned);
    for (unsigned i = 0; i < module->rail_count; i++) {
        udcm->uds[i] = (struct openib_ud){.rail = &module->rails[i],
                                          .size = sizeof(struct udcm_datagram),
                                          .deliver = take_datagram};
        const weft_status status = openib_ud_open(&udcm->uds[i], reason);
        if (status != WEFT_OK)
            return status;
        module->address.ports[i].listener = udcm->uds[i].qp->qp_num;
    }
    return WEFT_OK;
}

static void keep_abandoned(struct udcm *udcm, unsigned most)
{
    for (; udcm->abandoned_count > most; udcm->abandoned_count--)
        free(opal_container_of(opal_list_pop(&udcm->abandoned), struct handshake, link));
}

static void stop_listening(struct openib_module *module)
{
    struct udcm *udcm = module->listener;
    for (unsigned i = 0; i < module->rail_count; i++)
        openib_ud_close(&udcm->uds[i]);
    keep_abandoned(udcm, 0);
    free(udcm);
}

static void forget(struct openib_endpoint *endpoint)
{
    struct handshake *handshake = endpoint->handshake;
    struct udcm *udcm = handshake->module->listener;
    event_free(handshake->timer);
    if (openib_phase_of(endpoint) == OPENIB_UP || handshake->outgoing.route.count == 0) {
        free(handshake);
        return;
    }
    send_all(handshake, udcm_step(&handshake->machine, UDCM_ON_ERROR));
    handshake->endpoint = NULL;
    opal_list_append(&udcm->abandoned, &handshake->link);
    udcm->abandoned_count++;
    keep_abandoned(udcm, ABANDONED_KEPT);
}

const struct openib_manager openib_udcm = {"udcm", start_listening, stop_listening, dial, forget};
