/* The connection manager that needs only verbs: it carries out udcm_protocol.h over the UD queue
 * pair of each rail. Service thread.
 *
 * Making QPs takes far longer than answering a datagram. So that work waits in a backlog, and the
 * datagrams are read after every few items. Our answers in such a storm say that we are swamped,
 * and a caller that has heard so repeats ever less often. That leaves our time to the backlog and
 * to those who have heard nothing yet. Since a deadline counts repeats, it also makes the caller
 * patient. */
#include "mca/btl/openib/udcm.h"

#include <stdlib.h>
#include <string.h>

#include "mca/btl/openib/ud.h"
#include "opal/clock.h"

enum {
    ABANDONED_KEPT = 256,
    /* A pair of ports counts as dead when it has stayed silent while others answered so many rounds
     * of probes. Since a round begins only after an answer, a slow peer loses no rail. */
    PROBE_ROUNDS = 4,
    LATER_RESENDS = 4, /* after the first generation; then the probes begin anew */
    TIMERS_IN_PATIENCE = 6,
    BACKOFF_MAX = 16,
    BACKLOG_TURN = 32,   /* items; with fewer, reading the repeats leaves them no time */
    REPEATS_AT_ONCE = 64 /* handshakes that may repeat at the usual rate */
};

static const double round_seconds = 0.025; /* from a round's first answer to the next round */

struct udcm {
    struct openib_ud uds[OPENIB_RAILS_MAX];
    bool has_met_dead_pair; /* so the first round of probes tries every pair, not just the best */
    struct opal_list backlog;
    struct event *work;
    bool is_behind; /* the last turn left some of the backlog */
    /* Handshakes that we gave up after our CONNECT, oldest first. They outlast their endpoints in
     * order to reject a peer that was only stopped, and that would otherwise come up. */
    struct opal_list abandoned;
    unsigned abandoned_count;
    unsigned under_way; /* handshakes that wait for an answer */
};

static void send_datagram(struct openib_module *module, const struct openib_address *peer,
                          struct udcm_datagram datagram, const struct opal_key *key)
{
    struct udcm *udcm = module->listener;
    struct openib_ud *ud = &udcm->uds[datagram.route.ours[datagram.via]];
    datagram.is_swamped = udcm->is_behind || ud->streak > BACKLOG_TURN;
    udcm_seal(&datagram, key);
    openib_ud_send(ud, &peer->ports[datagram.route.theirs[datagram.via]], &datagram,
                   datagram.kind == UDCM_PROBE || datagram.kind == UDCM_PROBE_REPLY);
}

/* Changes no state. `handshake` may be NULL. */
static void answer(struct openib_module *module, const struct udcm_handshake *handshake,
                   const struct udcm_datagram *request, enum udcm_kind kind)
{
    const bool needs_cookie = kind == UDCM_PROBE_REPLY && !handshake && request->from.link != 0;
    const struct udcm_datagram reply = {
        .kind = (uint8_t)kind,
        .is_dialling = handshake && handshake->outgoing.is_dialling,
        .cookie = needs_cookie ? openib_cookie_issue(&module->cookies) : 0,
        .from = request->to,
        .to = request->from,
        .epoch = handshake ? handshake->outgoing.epoch : 0,
        .echo = request->epoch,
        .generation = request->generation,
        .route = openib_route_mirror(request->route),
        .via = request->via,
        .address = module->address};
    send_datagram(module, &request->address, reply,
                  handshake ? &handshake->key : &module->base.owner->key);
}

static void probe_pairs(struct udcm_handshake *handshake, openib_pairs pairs)
{
    struct udcm_datagram probe = handshake->outgoing;
    probe.kind = UDCM_PROBE;
    probe.via = 0;
    for (unsigned ours = 0; ours < OPENIB_RAILS_MAX; ours++) {
        for (unsigned theirs = 0; theirs < OPENIB_RAILS_MAX; theirs++) {
            probe.route = (struct openib_route){1, {(uint8_t)ours}, {(uint8_t)theirs}};
            if (pairs & openib_pair(ours, theirs))
                send_datagram(handshake->module, &handshake->peer, probe, &handshake->key);
        }
    }
}

static void send_probes(struct udcm_handshake *handshake)
{
    const struct openib_module *module = handshake->module;
    const struct udcm *udcm = module->listener;
    const bool is_first =
        handshake->machine.resends == 0 && handshake->rounds == 0 && !handshake->is_brief;
    probe_pairs(handshake,
                is_first && !udcm->has_met_dead_pair
                    ? openib_route_pairs(openib_best_route(&module->address, &handshake->peer))
                    : openib_candidates(&module->address, &handshake->peer));
}

static void send_all(struct udcm_handshake *handshake, unsigned actions)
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

/* Time, and giving up */

static bool expects_only_silence(const struct udcm_handshake *handshake)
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

static void note_silence(const struct udcm_handshake *handshake)
{
    struct openib_module *module = handshake->module;
    for (unsigned i = 0; i < module->rail_count; i++)
        for (unsigned j = 0; j < handshake->peer.port_count; j++)
            openib_note_silence(&module->rails[i].silence, &handshake->peer.ports[j],
                                opal_now_ns());
}

static double resend_seconds(const struct udcm_handshake *handshake)
{
    const double usual = openib_settings.udcm_timeout * 1e-6;
    const double part = handshake->outgoing.generation > 0
                            ? openib_patience(handshake->endpoint) / TIMERS_IN_PATIENCE
                            : usual;
    return part < usual ? part : usual;
}

/* Repeats are counted, not timed, so that a job that was suspended accuses nobody. */
static void set_resend_limit(struct udcm_handshake *handshake, bool is_brief)
{
    const double fit = handshake->module->base.owner->connect_timeout / resend_seconds(handshake);
    const int most =
        handshake->outgoing.generation ? LATER_RESENDS : openib_settings.udcm_max_retry;
    handshake->is_brief = is_brief;
    handshake->machine.resend_limit = is_brief ? 0 : fit < most ? (unsigned)fit : (unsigned)most;
}

static void set_under_way(struct udcm_handshake *handshake, bool is_under_way)
{
    struct udcm *udcm = handshake->module->listener;
    udcm->under_way = udcm->under_way - handshake->is_under_way + is_under_way;
    handshake->is_under_way = is_under_way;
}

static void drop_connection(struct udcm_handshake *handshake)
{
    struct openib_connection *connection = handshake->connection;
    handshake->connection = NULL;
    if (connection)
        openib_connection_abandon(connection);
}

static void begin_generation(struct udcm_handshake *handshake, uint32_t generation)
{
    drop_connection(handshake);
    evtimer_del(handshake->timer);
    opal_list_remove(&handshake->link);
    openib_note_improvements(handshake->endpoint, 0);
    handshake->endpoint->generation = handshake->outgoing.generation = generation;
    handshake->machine = (struct udcm_machine){0};
    handshake->proven = 0;
    handshake->rounds = handshake->backoff = 0;
    handshake->round_is_answered = handshake->is_acknowledged = handshake->has_offer = false;
    handshake->peer_is_swamped = false;
    handshake->outgoing.route = (struct openib_route){0};
    handshake->outgoing.via = 0;
    set_resend_limit(handshake, false);
}

static void fail(struct udcm_handshake *handshake, unsigned event, weft_status status)
{
    const struct openib_module *module = handshake->module;
    const openib_pairs candidates = openib_candidates(&module->address, &handshake->peer);
    const bool has_route = handshake->outgoing.route.count > 0;
    const struct openib_route route = has_route
                                          ? handshake->outgoing.route
                                          : openib_best_route(&module->address, &handshake->peer);
    const struct openib_local_port *port = &module->rails[route.ours[0]].port;
    const struct openib_text peer = openib_port_text(&handshake->peer.ports[route.theirs[0]]);
    drop_connection(handshake); /* now, so that our adapter acknowledges nothing more */
    evtimer_del(handshake->timer);
    opal_list_remove(&handshake->link);
    handshake->machine.state = UDCM_FAILED;
    set_under_way(handshake, false);
    if (status != WEFT_OK)
        openib_fail(handshake->endpoint, status, "%s", handshake->fault.text);
    else if (event == UDCM_REJECT)
        openib_fail(handshake->endpoint, WEFT_ERR_UNREACHABLE,
                    "%s was turned away by %s; the peer has closed its end, has given up waiting "
                    "for us, or could not set up its end",
                    port->name, peer.text);
    else
        openib_fail(handshake->endpoint, WEFT_ERR_UNREACHABLE,
                    "%s (%s) got no answer from %s in %u tries%s; the peer has gone or is stopped, "
                    "or the fabric does not carry packets of %zu bytes between these ports: run "
                    "weft_info --check on both hosts under mpirun",
                    port->name, openib_port_text(&port->address).text, peer.text,
                    handshake->outgoing.generation
                        ? (unsigned)(handshake->waited / resend_seconds(handshake))
                        : handshake->machine.resends,
                    !has_route && (candidates & (candidates - 1))
                        ? ", nor did the other pairs of ports"
                        : "",
                    openib_mtu_bytes(port->address.mtu));
    if (event == UDCM_ON_TIMER && !handshake->is_brief)
        note_silence(handshake);
}

/* The steps */

static void finish(struct udcm_handshake *handshake)
{
    evtimer_del(handshake->timer);
    handshake->waited = 0;
    set_under_way(handshake, false);
    openib_connection_up(handshake->connection);
    openib_note_improvements(handshake->endpoint,
                             openib_improvements(&handshake->module->address, &handshake->peer,
                                                 handshake->outgoing.route));
}

/* The peer's first frame brings a connection up without us. */
static void catch_up(struct udcm_handshake *handshake)
{
    if (handshake->connection && openib_connection_is_up(handshake->connection) &&
        udcm_step(&handshake->machine, UDCM_ACK_COMPLETE))
        finish(handshake);
}

/* With many handshakes under way, each repeats less often, or the repeats would crowd out the
 * answers. Nor do callers repeat together, or the same ones would be lost each time. */
static double next_wait(const struct udcm_handshake *handshake)
{
    const struct udcm *udcm = handshake->module->listener;
    const size_t factor = opal_max(handshake->backoff, 1 + udcm->under_way / REPEATS_AT_ONCE);
    uint8_t random = 128;
    if (handshake->machine.resends > 0 || factor > 1)
        opal_random(&random, sizeof random);
    return resend_seconds(handshake) * (double)factor * (0.5 + random / 256.0);
}

static void run(struct udcm_handshake *handshake, unsigned event,
                const struct udcm_datagram *datagram)
{
    struct udcm_machine *machine = &handshake->machine;
    catch_up(handshake);
    const bool is_ending = openib_is_ending(handshake->endpoint);
    if (is_ending && machine->state < UDCM_CONNECTED)
        event = UDCM_ON_ERROR;

    unsigned actions = udcm_step(machine, event);
    weft_status status = actions & UDCM_DO_CREATE ? udcm_create_qps(handshake) : WEFT_OK;
    if (status == WEFT_OK && datagram && (actions & UDCM_DO_START))
        status = udcm_start_qps(handshake, datagram);
    if (status != WEFT_OK)
        actions = udcm_step(machine, UDCM_ON_ERROR);
    if ((actions & UDCM_DO_FAIL) && handshake->outgoing.generation > 0 && !is_ending &&
        handshake->waited < openib_patience(handshake->endpoint)) {
        begin_generation(handshake, handshake->outgoing.generation + 1);
        if (status != WEFT_OK) {
            openib_set_timer(handshake->timer, resend_seconds(handshake));
            return;
        }
        actions = udcm_step(machine, UDCM_ON_DIAL);
    }
    if (actions & UDCM_DO_UP)
        finish(handshake);
    if (actions & UDCM_DO_FAIL)
        fail(handshake, event, status);
    send_all(handshake, actions);

    /* Probes do not count, so that dead ports are given up on time. */
    set_under_way(handshake, udcm_needs_timer(machine) && machine->state >= UDCM_OFFERED);
    const bool has_advanced = actions & (UDCM_DO_CREATE | UDCM_DO_START);
    if (has_advanced)
        handshake->backoff = handshake->peer_is_swamped ? 2 : 0;
    if (udcm_needs_timer(machine) && (has_advanced || !evtimer_pending(handshake->timer, NULL)))
        openib_set_timer(handshake->timer,
                         handshake->is_brief ? openib_brief_wait : next_wait(handshake));
}

static void add_to_backlog(struct udcm_handshake *handshake)
{
    struct udcm *udcm = handshake->module->listener;
    if (opal_list_is_empty(&udcm->backlog))
        openib_set_timer(udcm->work, 0);
    if (opal_list_is_empty(&handshake->link))
        opal_list_append(&udcm->backlog, &handshake->link);
}

static void take_probe_reply(struct udcm_handshake *handshake, const struct udcm_datagram *reply)
{
    const openib_pairs pair = openib_route_pairs(openib_route_mirror(reply->route));
    if (handshake->machine.state == UDCM_CONNECTED && handshake->endpoint)
        openib_take_answer(handshake->endpoint, pair);
    if (handshake->machine.state != UDCM_PROBING)
        return;
    handshake->proven |= pair;
    handshake->outgoing.cookie = reply->cookie;
    set_resend_limit(handshake, false);
    const openib_pairs best =
        openib_route_pairs(openib_best_route(&handshake->module->address, &handshake->peer));
    if ((handshake->proven & best) == best) {
        add_to_backlog(handshake);
    } else if (!handshake->round_is_answered) {
        handshake->round_is_answered = true;
        openib_set_timer(handshake->timer, round_seconds);
    }
}

static void end_round(struct udcm_handshake *handshake)
{
    struct udcm *udcm = handshake->module->listener;
    if (++handshake->rounds < PROBE_ROUNDS) {
        handshake->round_is_answered = false;
        send_probes(handshake);
        openib_set_timer(handshake->timer, resend_seconds(handshake));
    } else {
        udcm->has_met_dead_pair = true;
        add_to_backlog(handshake);
    }
}

/* Whether this expiry of the timer would give the peer up for its silence. */
static bool is_out_of_time(struct udcm_handshake *handshake)
{
    const struct udcm_machine *machine = &handshake->machine;
    if (!udcm_needs_timer(machine) || handshake->is_brief || udcm_has_promised(machine))
        return false;
    return handshake->outgoing.generation == 0 ? machine->resends >= machine->resend_limit
                                               : handshake->waited + resend_seconds(handshake) >=
                                                     openib_patience(handshake->endpoint);
}

/* Only for a first connection: a later one has to show in time that the peer lives. */
static bool is_peer_busy(const struct udcm_handshake *handshake)
{
    const struct openib_module *module = handshake->module;
    if (handshake->outgoing.generation > 0)
        return false;
    for (unsigned i = 0; i < module->rail_count; i++)
        if (openib_was_heard(&module->rails[i], handshake->outgoing.to,
                             module->base.owner->connect_timeout / 2))
            return true;
    return false;
}

/* Begins the wait anew for a peer that is busy or stopped. False if that is not known yet. */
static bool review_deadline(struct udcm_handshake *handshake)
{
    const enum opal_stop_answer answer = openib_ask_if_stopped(handshake->endpoint);
    if (answer == OPAL_IS_STOPPED || is_peer_busy(handshake)) {
        handshake->machine.resends = 0;
        handshake->waited = 0;
    }
    return answer != OPAL_NOT_YET_KNOWN;
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct udcm_handshake *handshake = argument;
    struct udcm_datagram *outgoing = &handshake->outgoing;
    const struct udcm *udcm = handshake->module->listener;
    if (handshake->machine.state == UDCM_PROBING && handshake->round_is_answered) {
        end_round(handshake);
        return;
    }
    /* While we are behind, silence may be our own fault. */
    if (!opal_list_is_empty(&udcm->backlog)) {
        openib_set_timer(handshake->timer, resend_seconds(handshake));
        return;
    }
    if (is_out_of_time(handshake) && !review_deadline(handshake)) {
        openib_set_timer(handshake->timer, openib_answer_wait);
        return;
    }
    handshake->backoff = handshake->is_acknowledged || handshake->peer_is_swamped
                             ? (unsigned)opal_min(2 * opal_max(handshake->backoff, 1), BACKOFF_MAX)
                             : 0;
    if (outgoing->generation > 0 && !handshake->is_acknowledged)
        handshake->waited += resend_seconds(handshake);
    if (outgoing->generation > 0 && handshake->waited >= openib_patience(handshake->endpoint))
        handshake->machine.resend_limit = 0;
    handshake->is_acknowledged = false;
    /* Each repeat takes another rail, in case one has died since the probes. */
    if (outgoing->route.count > 0)
        outgoing->via = (uint8_t)((outgoing->via + 1) % outgoing->route.count);
    run(handshake, handshake->machine.state == UDCM_IDLE ? UDCM_ON_DIAL : UDCM_ON_TIMER, NULL);
}

static struct udcm_handshake *begin(struct openib_endpoint *endpoint)
{
    struct openib_module *module = endpoint->module;
    const struct btl_owner *owner = module->base.owner;
    struct udcm_handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake || !(handshake->timer = evtimer_new(opal_service_base(), on_timer, handshake))) {
        free(handshake);
        openib_fail(endpoint, WEFT_ERR_NO_MEMORY, "no memory for a connection");
        return NULL;
    }
    endpoint->handshake = handshake;
    handshake->module = module;
    handshake->endpoint = endpoint;
    handshake->key = owner->key;
    handshake->peer = endpoint->peer_address;
    opal_list_init(&handshake->link);
    set_resend_limit(handshake, false);
    struct udcm_datagram *outgoing = &handshake->outgoing;
    outgoing->flags = (uint16_t)endpoint->base.flags;
    outgoing->to = endpoint->base.proc->name;
    outgoing->from = owner->self;
    outgoing->from.link = outgoing->to.link;
    outgoing->address = module->address;
    opal_random(&outgoing->epoch, sizeof outgoing->epoch);
    outgoing->epoch |= 1;
    return handshake;
}

static void dial(struct openib_endpoint *endpoint)
{
    struct udcm_handshake *handshake = endpoint->handshake ? endpoint->handshake : begin(endpoint);
    if (!handshake || endpoint->generation > 0)
        return;
    handshake->key = endpoint->peer_key;
    handshake->outgoing.is_dialling = true;
    if (handshake->has_offer)
        return;
    if (handshake->machine.state == UDCM_IDLE)
        set_resend_limit(handshake, expects_only_silence(handshake));
    run(handshake, UDCM_ON_DIAL, NULL);
}

static void redial(struct openib_endpoint *endpoint)
{
    begin_generation(endpoint->handshake, endpoint->generation + 1);
    run(endpoint->handshake, UDCM_ON_DIAL, NULL);
}

static void probe(struct openib_endpoint *endpoint)
{
    probe_pairs(endpoint->handshake, endpoint->improvements);
}

/* Datagrams */

/* For a sealed datagram from a dialler that has no handshake here. */
static struct udcm_handshake *admit(struct openib_module *module,
                                    const struct udcm_datagram *request)
{
    if (request->kind != UDCM_CONNECT || request->echo != 0 ||
        (request->from.link != 0 && !openib_cookie_spend(&module->cookies, request->cookie)))
        return NULL;
    struct openib_endpoint *endpoint = openib_accept_peer(module, request->from, request->flags);
    if (!endpoint) {
        answer(module, NULL, request, UDCM_REJECT);
        return NULL;
    }
    openib_learn_address(endpoint, &request->address);
    return begin(endpoint);
}

static struct udcm_handshake *find_handshake(struct openib_module *module,
                                             const struct udcm_datagram *datagram)
{
    struct udcm *udcm = module->listener;
    opal_list_for_each (link, &udcm->abandoned) {
        struct udcm_handshake *handshake = opal_container_of(link, struct udcm_handshake, link);
        if (handshake->outgoing.epoch == datagram->echo)
            return handshake;
    }
    struct btl_endpoint *base = btl_endpoint_find(&module->base, datagram->from);
    return base ? openib_endpoint_of(base)->handshake : NULL;
}

/* False if the datagram is about another route than the one that we go on with. */
static bool agree_on_route(struct udcm_handshake *handshake, const struct udcm_datagram *datagram)
{
    struct udcm_datagram *outgoing = &handshake->outgoing;
    const struct openib_route route = openib_route_mirror(datagram->route);
    if (memcmp(&route, &outgoing->route, sizeof route) == 0)
        return true;
    if (datagram->kind != UDCM_CONNECT)
        return false;
    if (handshake->machine.state == UDCM_OFFERED &&
        opal_name_compare(outgoing->from, outgoing->to) < 0) {
        drop_connection(handshake);
        udcm_step(&handshake->machine, UDCM_ON_YIELD);
    }
    if (handshake->machine.state >= UDCM_OFFERED && handshake->machine.state != UDCM_FAILED)
        return false;
    outgoing->route = route;
    if (handshake->endpoint)
        set_resend_limit(handshake, false);
    return true;
}

/* For a datagram of the present generation. */
static void take_step(struct udcm_handshake *handshake, const struct udcm_datagram *datagram)
{
    if (!agree_on_route(handshake, datagram))
        return;
    handshake->outgoing.via = datagram->via;
    if (datagram->kind == UDCM_CONNECT || datagram->kind == UDCM_COMPLETE)
        handshake->outgoing.echo = datagram->epoch;
    handshake->is_acknowledged =
        datagram->kind == UDCM_ACK_CONNECT && handshake->machine.state == UDCM_OFFERED;
    /* A dialler has a backlog too, and we wait for as long as it says that we are in it. */
    if (datagram->kind == UDCM_ACK_CONNECT && handshake->machine.state == UDCM_PREPARED)
        handshake->machine.resends = 0;
    else if (datagram->kind == UDCM_COMPLETE && handshake->has_offer)
        answer(handshake->module, handshake, datagram, UDCM_ACK_CONNECT);
    if (handshake->endpoint)
        run(handshake, datagram->kind, datagram);
    else
        send_all(handshake, udcm_step(&handshake->machine, datagram->kind));
}

static void work_on(struct udcm_handshake *handshake)
{
    if (handshake->has_offer) {
        handshake->has_offer = false;
        take_step(handshake, &handshake->offer);
    } else if (handshake->machine.state == UDCM_PROBING) {
        handshake->outgoing.route =
            openib_route_over(&handshake->module->address, &handshake->peer, handshake->proven);
        openib_report_dead_pair(handshake->endpoint, handshake->proven);
        run(handshake, UDCM_ON_ROUTE, NULL);
    }
}

static void on_work(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct udcm *udcm = argument;
    for (unsigned i = 0; i < BACKLOG_TURN && !opal_list_is_empty(&udcm->backlog); i++)
        work_on(opal_container_of(opal_list_pop(&udcm->backlog), struct udcm_handshake, link));
    udcm->is_behind = !opal_list_is_empty(&udcm->backlog);
    if (udcm->is_behind)
        openib_set_timer(udcm->work, 0);
}

static void take_offer(struct udcm_handshake *handshake, const struct udcm_datagram *offer)
{
    const struct udcm *udcm = handshake->module->listener;
    if (!opal_list_is_empty(&udcm->backlog))
        answer(handshake->module, handshake, offer, UDCM_ACK_CONNECT);
    handshake->offer = *offer;
    handshake->has_offer = true;
    add_to_backlog(handshake);
}

static void take_sealed(struct udcm_handshake *handshake, const struct udcm_datagram *datagram)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    const bool offers = datagram->kind == UDCM_CONNECT;
    if (memcmp(&datagram->address, &handshake->peer, sizeof handshake->peer) != 0 ||
        (offers && endpoint && !udcm_has_valid_terms(datagram, openib_queue_count(endpoint))))
        return;
    /* The peer has been up on whichever connection we have started. */
    const bool is_later = endpoint && datagram->generation > endpoint->generation;
    if (is_later && handshake->connection)
        openib_connection_up(handshake->connection);
    if (datagram->kind == UDCM_REJECT) {
        if (endpoint && handshake->machine.state != UDCM_FAILED)
            fail(handshake, UDCM_REJECT, WEFT_OK);
        return;
    }
    if (offers && is_later &&
        (handshake->machine.state >= UDCM_PREPARED || endpoint->generation > 0))
        begin_generation(handshake, datagram->generation);
    if (datagram->generation != handshake->outgoing.generation)
        return;
    if (offers && handshake->machine.state < UDCM_PREPARED)
        take_offer(handshake, datagram);
    else
        take_step(handshake, datagram);
}

/* The datagram must have come by the port that it names, or it would prove the wrong pair. */
static bool has_valid_route(const struct openib_rail *rail, const struct udcm_datagram *datagram)
{
    const struct openib_route route = openib_route_mirror(datagram->route);
    return route.ours[datagram->via] == openib_rail_index(rail) &&
           !(openib_route_pairs(route) &
             ~openib_candidates(&rail->module->address, &datagram->address));
}

/* Whether it asks for a further connection to an endpoint that will take none. */
static bool is_too_late(const struct udcm_handshake *handshake,
                        const struct udcm_datagram *datagram)
{
    return datagram->generation > 0 &&
           (datagram->kind == UDCM_PROBE || datagram->kind == UDCM_CONNECT) &&
           (!handshake || !handshake->endpoint || openib_is_ending(handshake->endpoint));
}

static void take_datagram(struct openib_rail *rail, const void *bytes, size_t length)
{
    struct openib_module *module = rail->module;
    struct udcm_datagram datagram;
    if (!udcm_parse(bytes, length, module->base.owner->self, &datagram) ||
        !has_valid_route(rail, &datagram))
        return;
    struct udcm_handshake *handshake = find_handshake(module, &datagram);
    const struct opal_key *key = &module->base.owner->key;
    if (!datagram.is_dialling)
        key = handshake && handshake->outgoing.is_dialling ? &handshake->key : NULL;
    if (!key || !udcm_is_sealed(&datagram, key))
        return;
    if (datagram.kind == UDCM_PROBE && datagram.echo == 0) {
        answer(module, NULL, &datagram, UDCM_PROBE_REPLY);
        return;
    }
    if (handshake &&
        !udcm_is_current(&datagram, handshake->outgoing.epoch, handshake->outgoing.echo))
        return;
    /* Only an answer shows that the way there works too. */
    if (handshake && datagram.echo != 0 && datagram.kind != UDCM_PROBE) {
        openib_note_answer(&rail->silence,
                           &datagram.address.ports[datagram.route.ours[datagram.via]]);
        openib_note_heard(rail, datagram.from);
        handshake->peer_is_swamped |= datagram.is_swamped != 0;
    }
    if (is_too_late(handshake, &datagram))
        answer(module, handshake, &datagram, UDCM_REJECT);
    else if (handshake && datagram.kind == UDCM_PROBE)
        answer(module, handshake, &datagram, UDCM_PROBE_REPLY);
    else if (handshake && datagram.kind == UDCM_PROBE_REPLY)
        take_probe_reply(handshake, &datagram);
    else if (handshake || (handshake = admit(module, &datagram)))
        take_sealed(handshake, &datagram);
}

static weft_status start_listening(struct openib_module *module, struct opal_reason *reason)
{
    struct udcm *udcm = calloc(1, sizeof *udcm);
    if (!udcm || !(udcm->work = evtimer_new(opal_service_base(), on_work, udcm))) {
        free(udcm);
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for udcm");
    }
    module->listener = udcm;
    opal_list_init(&udcm->backlog);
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
        free(opal_container_of(opal_list_pop(&udcm->abandoned), struct udcm_handshake, link));
}

static void stop_listening(struct openib_module *module)
{
    struct udcm *udcm = module->listener;
    for (unsigned i = 0; i < module->rail_count; i++)
        openib_ud_close(&udcm->uds[i]);
    keep_abandoned(udcm, 0);
    event_free(udcm->work);
    free(udcm);
}

static void release(struct openib_connection *connection)
{
    struct udcm_handshake *handshake = connection->endpoint->handshake;
    if (handshake->connection == connection) {
        catch_up(handshake);
        handshake->connection = NULL;
    }
}

static void forget(struct openib_endpoint *endpoint)
{
    struct udcm_handshake *handshake = endpoint->handshake;
    struct udcm *udcm = handshake->module->listener;
    event_free(handshake->timer);
    set_under_way(handshake, false);
    opal_list_remove(&handshake->link);
    /* This spares the peer its timeouts. The ranks of one launch end together, and need not be
     * told. */
    if (endpoint->is_up && handshake->machine.state == UDCM_CONNECTED &&
        (handshake->outgoing.to.link ||
         handshake->outgoing.to.world != handshake->outgoing.from.world)) {
        handshake->outgoing.generation++;
        send_all(handshake, udcm_send(UDCM_REJECT));
    }
    if (endpoint->is_up || handshake->outgoing.route.count == 0) {
        free(handshake);
        return;
    }
    if (handshake->machine.state != UDCM_FAILED)
        send_all(handshake, udcm_step(&handshake->machine, UDCM_ON_ERROR));
    handshake->endpoint = NULL;
    opal_list_append(&udcm->abandoned, &handshake->link);
    udcm->abandoned_count++;
    keep_abandoned(udcm, ABANDONED_KEPT);
}

const struct openib_manager openib_udcm = {"udcm", start_listening, stop_listening, dial,
                                           redial, probe,           release,        forget};
