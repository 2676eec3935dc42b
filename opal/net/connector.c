#include "opal/net/connector.h"

#include <assert.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/clock.h"
#include "opal/fd.h"
#include "opal/net/acceptor.h"

/* A dial counts time in ticks, so that being stopped ourselves costs it one tick at most. */
enum { TICKS_PER_TIMEOUT = 10, TRIES_PER_ADDRESS = 3 };
static const double first_pause = 0.01; /* also the first address's head start */
static const double pause_after_nack = 0.1;
static const double longest_pause = 1;
static const double default_patience = 3600;

struct candidate {
    struct peer *peer;
    struct opal_sockaddr address;
    struct exchange exchange;
    unsigned failed_tries;
    bool is_held;        /* a live kernel has our connection, or is too busy to take it */
    const char *outcome; /* of the last try, unless `error` says it */
    int error;
};

struct dial {
    struct opal_key key;
    uint32_t flags;
    struct event *tick, *retry;
    unsigned rounds, ticks, fruitless_ticks;
    double pause;
    size_t count;
    struct candidate candidates[];
};

struct peer {
    struct opal_name name; /* first, as the tree's key */
    struct opal_connector *connector;
    enum handshake_state state;
    struct dial *dial; /* unless idle or connected */
};

struct opal_connector {
    struct opal_connector_config config;
    struct acceptor acceptor;
    void *peers;
};

static void advance(struct peer *peer, enum handshake_event event, struct exchange *subject);

/* The peers */

static int compare_names(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct opal_name));
}

static struct peer *find_peer(const struct opal_connector *connector, struct opal_name name)
{
    struct peer *const *node = tfind(&name, &connector->peers, compare_names);
    return node ? *node : NULL;
}

static struct peer *add_peer(struct opal_connector *connector, struct opal_name name)
{
    struct peer *peer = malloc(sizeof *peer);
    if (!peer)
        return NULL;
    *peer = (struct peer){.name = name, .connector = connector, .state = HANDSHAKE_IDLE};
    if (tsearch(peer, &connector->peers, compare_names))
        return peer;
    free(peer);
    return NULL;
}

static void close_candidates(struct dial *dial, const struct exchange *spared)
{
    for (size_t i = 0; dial && i < dial->count; i++) {
        struct candidate *candidate = &dial->candidates[i];
        if (&candidate->exchange == spared)
            continue;
        exchange_close(&candidate->exchange);
        candidate->is_held = false;
    }
}

static void end_dial(struct peer *peer)
{
    struct dial *dial = peer->dial;
    if (!dial)
        return;
    close_candidates(dial, NULL);
    if (dial->tick)
        event_free(dial->tick);
    if (dial->retry)
        event_free(dial->retry);
    free(dial);
    peer->dial = NULL;
}

static void free_peer(void *peer)
{
    end_dial(peer);
    free(peer);
}

static void remove_peer(struct peer *peer)
{
    tdelete(peer, &peer->connector->peers, compare_names);
    free_peer(peer);
}

/* One address of a dial */

static void start_pause(struct dial *dial)
{
    const struct timeval span = opal_timeval(dial->pause);
    if (!evtimer_pending(dial->retry, NULL))
        evtimer_add(dial->retry, &span);
}

/* A listener with too many callers hangs up on some, so a hang-up is not held against an address.
 */
static void note_error(struct candidate *candidate, int error)
{
    exchange_close(&candidate->exchange);
    candidate->error = error;
    candidate->is_held = error == EAGAIN;
    if (error != EAGAIN && error != EPIPE && error != ECONNRESET)
        candidate->failed_tries++;
}

static void note_verdict(struct candidate *candidate, enum handshake_verdict verdict)
{
    note_error(candidate, candidate->exchange.error);
    if (candidate->error)
        return;
    candidate->failed_tries = TRIES_PER_ADDRESS;
    candidate->outcome = verdict == HANDSHAKE_OTHER_VERSION ? "another version of Weft answered"
                         : verdict == HANDSHAKE_OTHER_PROCESS
                             ? "another process answered"
                             : "something other than Weft answered";
}

static void after_candidate_ended(struct peer *peer)
{
    for (size_t i = 0; i < peer->dial->count; i++) {
        if (peer->dial->candidates[i].exchange.event) {
            start_pause(peer->dial);
            return;
        }
    }
    advance(peer, HANDSHAKE_ON_CLOSED, NULL);
}

static void on_answer(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct candidate *candidate = argument;
    struct peer *peer = candidate->peer;
    struct exchange *exchange = &candidate->exchange;

    const enum handshake_verdict verdict = exchange_receive(exchange, &peer->dial->key);
    if (verdict == HANDSHAKE_INCOMPLETE)
        return;
    if (verdict != HANDSHAKE_VALID) {
        note_verdict(candidate, verdict);
        after_candidate_ended(peer);
    } else if (exchange->last.type == HANDSHAKE_NACK) {
        candidate->outcome = "the peer insists on a connection of its own, which never came";
        if (peer->dial->pause < pause_after_nack)
            peer->dial->pause = pause_after_nack;
        advance(peer, HANDSHAKE_ON_NACK, NULL);
    } else {
        const bool is_proof = exchange->last.type == HANDSHAKE_CHALLENGE;
        advance(peer, is_proof ? HANDSHAKE_ON_PROOF : HANDSHAKE_ON_ACCEPT, exchange);
    }
}

/* A connect that failed shows as a failed send. */
static void on_connected(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct candidate *candidate = argument;
    struct peer *peer = candidate->peer;
    struct exchange *exchange = &candidate->exchange;
    const struct opal_connector_config *config = &peer->connector->config;

    exchange->last = (struct handshake_message){
        .flags = peer->dial->flags, .dialler = config->self, .listener = peer->name};
    exchange->last.dialler.link = peer->name.link;
    opal_random(exchange->last.dialler_nonce, sizeof exchange->last.dialler_nonce);
    if (!exchange_send(exchange, HANDSHAKE_HELLO, &peer->dial->key) ||
        !exchange_watch(exchange, config->base, fd, EV_READ, on_answer, candidate)) {
        note_error(candidate, exchange->error);
        after_candidate_ended(peer);
        return;
    }
    candidate->is_held = true;
    candidate->error = 0;
    candidate->outcome = "connected, but the process does not answer";
}

static void open_candidate(struct candidate *candidate)
{
    struct opal_connector *connector = candidate->peer->connector;
    const struct opal_sockaddr *address = &candidate->address;
    int fd;
    do
        fd = opal_fd_socket(address->storage.ss_family, SOCK_STREAM);
    while (fd < 0 && errno == EMFILE && acceptor_make_room(&connector->acceptor));
    if (fd < 0) {
        note_error(candidate, errno);
        return;
    }
    candidate->is_held = false;
    if (connect(fd, (const struct sockaddr *)&address->storage, address->length) != 0 &&
        errno != EINPROGRESS) {
        note_error(candidate, errno == EINTR ? EAGAIN : errno);
        close(fd);
    } else if (!exchange_watch(&candidate->exchange, connector->config.base, fd, EV_WRITE,
                               on_connected, candidate)) {
        note_error(candidate, candidate->exchange.error);
    }
}

/* The actions */

/* The best address goes first and alone, which usually spares the other sockets. */
static void open_candidates(struct dial *dial)
{
    const size_t count = dial->rounds++ == 0 ? 1 : dial->count;
    bool again = count < dial->count;
    for (size_t i = 0; i < count; i++) {
        struct candidate *candidate = &dial->candidates[i];
        if (candidate->exchange.event || candidate->failed_tries >= TRIES_PER_ADDRESS)
            continue;
        open_candidate(candidate);
        again |= !candidate->exchange.event;
    }
    if (again)
        start_pause(dial);
}

/* After a failed send the socket turns readable, and ends like any other. */
static void claim(struct dial *dial, struct exchange *proven)
{
    close_candidates(dial, proven);
    evtimer_del(dial->retry);
    if (!exchange_send(proven, HANDSHAKE_IDENT, &dial->key))
        shutdown(proven->fd, SHUT_RDWR);
}

static void explain(const struct dial *dial, struct opal_reason *reason)
{
    reason->text[0] = '\0';
    for (size_t i = 0; i < dial->count; i++) {
        const struct candidate *candidate = &dial->candidates[i];
        opal_fail(reason, WEFT_ERR_UNREACHABLE, "%s%s%s: %s", reason->text, i ? "; " : "",
                  opal_sockaddr_text(&candidate->address).text,
                  candidate->error ? opal_socket_error_text(candidate->error) : candidate->outcome);
    }
}

/* Carries out one transition. `subject` is the socket that caused it, if any. The peer may be gone
 * afterwards, and the owner's callback comes last, as it may dial and forget. */
static void advance(struct peer *peer, enum handshake_event event, struct exchange *subject)
{
    const struct opal_connector_config *config = &peer->connector->config;
    const struct opal_name name = peer->name;
    struct handshake_step step =
        handshake_step(peer->state, event, opal_name_compare(config->self, name) > 0);

    assert(subject || !(step.actions & (HANDSHAKE_DO_ADOPT | HANDSHAKE_DO_KEEP)));
    assert(subject || !(step.actions & HANDSHAKE_DO_CLAIM));

    const struct acceptor *acceptor = &peer->connector->acceptor;
    /* A rival that cannot be told has never arrived. */
    if ((step.actions & HANDSHAKE_DO_ADOPT) &&
        !exchange_send(subject, HANDSHAKE_ACCEPT, acceptor_key_for(acceptor, subject)))
        step = (struct handshake_step){peer->state, HANDSHAKE_DO_REFUSE};
    if (step.actions & HANDSHAKE_DO_NACK)
        exchange_send(subject, HANDSHAKE_NACK, acceptor_key_for(acceptor, subject));
    if (step.actions & HANDSHAKE_DO_REFUSE)
        exchange_close(subject);

    const bool is_up = step.actions & (HANDSHAKE_DO_ADOPT | HANDSHAKE_DO_KEEP);
    const uint32_t flags = is_up ? (uint32_t)subject->last.flags : 0;
    const int fd = is_up ? exchange_release(subject) : -1;
    if (step.actions & HANDSHAKE_DO_DROP)
        close_candidates(peer->dial, NULL);
    if (step.actions & HANDSHAKE_DO_OPEN)
        open_candidates(peer->dial);
    if (step.actions & HANDSHAKE_DO_CLAIM)
        claim(peer->dial, subject);
    if (step.actions & HANDSHAKE_DO_PAUSE)
        start_pause(peer->dial);
    struct opal_reason reason;
    if (step.actions & HANDSHAKE_DO_FAIL)
        explain(peer->dial, &reason);

    peer->state = step.next;
    if (step.next == HANDSHAKE_CONNECTED)
        end_dial(peer);
    if (step.next == HANDSHAKE_IDLE)
        remove_peer(peer);
    if (is_up)
        config->established(config->context, name, flags, fd);
    else if (step.actions & HANDSHAKE_DO_FAIL)
        config->failed(config->context, name, WEFT_ERR_UNREACHABLE, reason.text);
}

/* The events that no dialled socket causes */

static void on_retry(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct peer *peer = argument;
    struct dial *dial = peer->dial;
    bool has_hope = false;
    for (size_t i = 0; i < dial->count; i++)
        has_hope |= dial->candidates[i].failed_tries < TRIES_PER_ADDRESS;
    dial->pause = 2 * dial->pause < longest_pause ? 2 * dial->pause : longest_pause;
    advance(peer, has_hope ? HANDSHAKE_ON_RETRY : HANDSHAKE_ON_DEADLINE, NULL);
}

/* Whether the peer may be alive and merely stopped: its kernel answers for it. */
static bool is_held(const struct candidate *candidate, double timeout)
{
    if (!candidate->is_held || !candidate->exchange.event)
        return candidate->is_held;
    opal_socket_keep_alive(candidate->exchange.fd, timeout);
    return !opal_socket_is_silent(candidate->exchange.fd, timeout);
}

static void on_tick(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct peer *peer = argument;
    struct dial *dial = peer->dial;
    const struct opal_connector_config *config = &peer->connector->config;
    bool any_held = false;
    for (size_t i = 0; i < dial->count; i++)
        any_held |= is_held(&dial->candidates[i], config->timeout);
    dial->fruitless_ticks += !any_held;
    const double waited = ++dial->ticks * config->timeout / TICKS_PER_TIMEOUT;
    if (dial->fruitless_ticks >= TICKS_PER_TIMEOUT || waited >= config->timeout + config->patience)
        advance(peer, HANDSHAKE_ON_DEADLINE, NULL);
}

static void on_identified(struct acceptor *acceptor, struct exchange *rival)
{
    struct opal_connector *connector = opal_container_of(acceptor, struct opal_connector, acceptor);
    struct peer *peer = find_peer(connector, rival->last.dialler);
    if (!peer)
        peer = add_peer(connector, rival->last.dialler);
    if (peer)
        advance(peer, HANDSHAKE_ON_RIVAL, rival);
    else
        exchange_close(rival);
}

/* The interface */

weft_status opal_connector_create(const struct opal_connector_config *config,
                                  struct opal_connector **connector)
{
    if (!(config->timeout > 0))
        return WEFT_ERR_INVALID;
    struct opal_connector *made = calloc(1, sizeof *made);
    if (!made)
        return WEFT_ERR_NO_MEMORY;
    made->config = *config;
    if (config->patience <= 0)
        made->config.patience = default_patience;
    acceptor_init(&made->acceptor, &made->config, on_identified);
    *connector = made;
    return WEFT_OK;
}

void opal_connector_destroy(struct opal_connector *connector)
{
    if (!connector)
        return;
    acceptor_close(&connector->acceptor);
    tdestroy(connector->peers, free_peer);
    free(connector);
}

weft_status opal_connector_listen(struct opal_connector *connector, int fd)
{
    return acceptor_listen(&connector->acceptor, fd);
}

static bool prepare_dial(struct peer *peer, const struct opal_sockaddr *addresses, size_t count)
{
    struct dial *dial = calloc(1, sizeof *dial + count * sizeof *dial->candidates);
    if (!dial)
        return false;
    peer->dial = dial;
    dial->pause = first_pause;
    dial->count = count;
    for (size_t i = 0; i < count; i++)
        dial->candidates[i] = (struct candidate){
            .peer = peer, .address = addresses[i], .outcome = "no answer (a firewall?)"};

    const struct opal_connector_config *config = &peer->connector->config;
    const struct timeval tick = opal_timeval(config->timeout / TICKS_PER_TIMEOUT);
    dial->tick = event_new(config->base, -1, EV_PERSIST, on_tick, peer);
    dial->retry = evtimer_new(config->base, on_retry, peer);
    return dial->tick && dial->retry && event_add(dial->tick, &tick) == 0;
}

weft_status opal_connector_dial(struct opal_connector *connector, struct opal_name peer,
                                const struct opal_key *peer_key, uint32_t flags,
                                const struct opal_sockaddr *addresses, size_t count)
{
    if (find_peer(connector, peer))
        return WEFT_OK;
    if (count == 0 || opal_name_compare(peer, connector->config.self) == 0)
        return WEFT_ERR_INVALID;
    struct peer *made = add_peer(connector, peer);
    if (!made)
        return WEFT_ERR_NO_MEMORY;
    if (!prepare_dial(made, addresses, count)) {
        remove_peer(made);
        return WEFT_ERR_NO_MEMORY;
    }
    made->dial->key = *peer_key;
    made->dial->flags = flags;
    advance(made, HANDSHAKE_ON_DIAL, NULL);
    return WEFT_OK;
}

void opal_connector_forget(struct opal_connector *connector, struct opal_name peer)
{
    struct peer *found = find_peer(connector, peer);
    if (found)
        advance(found, HANDSHAKE_ON_FORGET, NULL);
}
