#include "opal/net/acceptor.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "opal/clock.h"
#include "opal/fd.h"

/* Few, so that a flood of connections leaves the loop time for the handshakes under way. */
enum { ACCEPTS_PER_PASS = 16 };
static const double rest_seconds = 0.05;

struct listener {
    struct opal_list link;
    struct acceptor *acceptor;
    int fd;
    struct event *readable, *rested;
};

struct caller {
    struct opal_list link;
    struct acceptor *acceptor;
    struct acceptor_stage *stage;
    struct event *deadline;
    struct exchange exchange;
};

static void leave_stage(struct caller *caller)
{
    if (caller->stage)
        caller->stage->count--;
    opal_list_remove(&caller->link);
}

static void free_caller(struct caller *caller)
{
    leave_stage(caller);
    exchange_close(&caller->exchange);
    if (caller->deadline)
        event_free(caller->deadline);
    free(caller);
}

static bool drop_oldest(struct acceptor_stage *stage)
{
    struct opal_list *oldest = opal_list_pop(&stage->callers);
    if (oldest)
        free_caller(opal_container_of(oldest, struct caller, link));
    return oldest != NULL;
}

static void enter_stage(struct caller *caller, struct acceptor_stage *stage, size_t limit)
{
    leave_stage(caller);
    if (stage->count == limit)
        drop_oldest(stage);
    opal_list_append(&stage->callers, &caller->link);
    stage->count++;
    caller->stage = stage;
}

/* A dialler says nothing between IDENT and our answer, unless it has abandoned the socket. */
static bool awaits_answer(const struct exchange *exchange)
{
    char byte;
    return opal_socket_receive(exchange->fd, &byte, 1) == 0;
}

const struct opal_key *acceptor_key_for(const struct acceptor *acceptor,
                                        const struct exchange *caller)
{
    const struct opal_connector_config *config = acceptor->config;
    return opal_name_compare(caller->last.listener, config->self) == 0 ? &config->key
                                                                       : config->nameless_key;
}

static enum handshake_verdict receive(const struct acceptor *acceptor, struct exchange *exchange)
{
    const struct opal_key *nameless_key = acceptor->config->nameless_key;
    enum handshake_verdict verdict =
        exchange_receive(exchange, acceptor_key_for(acceptor, exchange));
    if (verdict == HANDSHAKE_OTHER_PROCESS && exchange->last.type == HANDSHAKE_NOTHING &&
        nameless_key) {
        exchange->last.listener = (struct opal_name){0};
        verdict =
            handshake_parse(exchange->bytes, exchange->received, nameless_key, &exchange->last);
        exchange->received = 0;
    }
    return verdict;
}

/* False when the caller has nothing more to say here. */
static bool converse(struct caller *caller)
{
    struct acceptor *acceptor = caller->acceptor;
    struct exchange *exchange = &caller->exchange;

    const enum handshake_verdict verdict = receive(acceptor, exchange);
    if (verdict == HANDSHAKE_INCOMPLETE)
        return true;
    if (verdict == HANDSHAKE_GARBAGE)
        return false;
    if (verdict != HANDSHAKE_VALID) {
        exchange->last = (struct handshake_message){0};
        exchange_send(exchange, HANDSHAKE_STRANGER, NULL);
        return false;
    }
    if (exchange->last.type == HANDSHAKE_HELLO) {
        enter_stage(caller, &acceptor->challenged, ACCEPTOR_CHALLENGED_MAX);
        opal_random(exchange->last.listener_nonce, sizeof exchange->last.listener_nonce);
        if (acceptor->config->listener_flags)
            exchange->last.flags |= atomic_load(acceptor->config->listener_flags);
        return exchange_send(exchange, HANDSHAKE_CHALLENGE, acceptor_key_for(acceptor, exchange));
    }
    if (awaits_answer(exchange))
        acceptor->identified(acceptor, exchange);
    return false;
}

static void on_caller(evutil_socket_t fd, short what, void *caller)
{
    (void)fd;
    if ((what & EV_TIMEOUT) || !converse(caller))
        free_caller(caller);
}

static void admit(struct acceptor *acceptor, int fd)
{
    struct caller *caller = calloc(1, sizeof *caller);
    if (!caller) {
        close(fd);
        return;
    }
    const struct opal_connector_config *config = acceptor->config;
    const struct timeval timeout = opal_timeval(config->timeout);
    opal_list_init(&caller->link);
    caller->acceptor = acceptor;
    caller->exchange.last.listener = config->self;
    caller->deadline = evtimer_new(config->base, on_caller, caller);
    if (!exchange_watch(&caller->exchange, config->base, fd, EV_READ, on_caller, caller) ||
        !caller->deadline || evtimer_add(caller->deadline, &timeout) != 0 || !converse(caller))
        free_caller(caller);
    else if (!caller->stage)
        enter_stage(caller, &acceptor->silent, ACCEPTOR_SILENT_MAX);
}

/* The listener stays readable while accept fails, and would spin the loop. */
static void rest(struct listener *listener)
{
    const struct timeval span = opal_timeval(rest_seconds);
    if (evtimer_add(listener->rested, &span) == 0)
        event_del(listener->readable);
}

static void on_rested(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct listener *listener = argument;
    if (event_add(listener->readable, NULL) != 0)
        rest(listener);
}

/* With no descriptor left, accept fails also when nobody is calling. */
static bool has_caller(const struct listener *listener)
{
    struct pollfd waiting = {.fd = listener->fd, .events = POLLIN};
    return poll(&waiting, 1, 0) > 0;
}

static void on_listener(evutil_socket_t listening, short what, void *argument)
{
    (void)what;
    struct listener *listener = argument;
    for (int i = 0; i < ACCEPTS_PER_PASS; i++) {
        const int fd = opal_fd_accept(listening);
        const int error = errno;
        if (fd >= 0) {
            admit(listener->acceptor, fd);
        } else if (error == EAGAIN || !has_caller(listener)) {
            return;
        } else if (error == EMFILE && acceptor_make_room(listener->acceptor)) {
            continue;
        } else if (error != EINTR && error != ECONNABORTED) {
            if (error == EMFILE)
                opal_log_once("net-accept", "a connection has to wait: %s",
                              opal_socket_error_text(error));
            rest(listener);
            return;
        }
    }
}

static void free_listener(struct listener *listener)
{
    if (listener->readable)
        event_free(listener->readable);
    if (listener->rested)
        event_free(listener->rested);
    close(listener->fd);
    free(listener);
}

weft_status acceptor_listen(struct acceptor *acceptor, int fd)
{
    struct listener *listener = calloc(1, sizeof *listener);
    if (!listener) {
        close(fd);
        return WEFT_ERR_NO_MEMORY;
    }
    struct event_base *base = acceptor->config->base;
    listener->acceptor = acceptor;
    listener->fd = fd;
    listener->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_listener, listener);
    listener->rested = evtimer_new(base, on_rested, listener);
    if (!listener->readable || !listener->rested || evutil_make_socket_nonblocking(fd) != 0 ||
        event_add(listener->readable, NULL) != 0) {
        free_listener(listener);
        return WEFT_ERR_NO_MEMORY;
    }
    opal_list_append(&acceptor->listeners, &listener->link);
    return WEFT_OK;
}

bool acceptor_make_room(struct acceptor *acceptor)
{
    return drop_oldest(&acceptor->silent);
}

void acceptor_init(struct acceptor *acceptor, const struct opal_connector_config *config,
                   void (*identified)(struct acceptor *acceptor, struct exchange *rival))
{
    *acceptor = (struct acceptor){.config = config, .identified = identified};
    opal_list_init(&acceptor->listeners);
    opal_list_init(&acceptor->silent.callers);
    opal_list_init(&acceptor->challenged.callers);
}

void acceptor_close(struct acceptor *acceptor)
{
    opal_list_for_each (link, &acceptor->listeners)
        free_listener(opal_container_of(link, struct listener, link));
    while (drop_oldest(&acceptor->silent) || drop_oldest(&acceptor->challenged))
        continue;
}
