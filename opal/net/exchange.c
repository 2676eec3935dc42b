#include "opal/net/exchange.h"

#include <errno.h>
#include <unistd.h>

#include "opal/net/socket.h"

bool exchange_watch(struct exchange *exchange, struct event_base *base, int fd, short what,
                    event_callback_fn callback, void *argument)
{
    exchange_release(exchange);
    exchange->fd = fd;
    exchange->error = 0;
    exchange->received = 0;
    exchange->event = event_new(base, fd, (short)(what | EV_PERSIST), callback, argument);
    if (exchange->event && event_add(exchange->event, NULL) == 0)
        return true;
    close(exchange_release(exchange));
    exchange->error = ENOMEM;
    return false;
}

bool exchange_send(struct exchange *exchange, enum handshake_type type, const struct opal_key *key)
{
    handshake_seal(&exchange->last, type, key);
    for (size_t sent = 0; sent < sizeof exchange->last;) {
        const ssize_t count = opal_socket_send(exchange->fd, (const char *)&exchange->last + sent,
                                               sizeof exchange->last - sent);
        if (count <= 0) {
            exchange->error = count < 0 ? (int)-count : EAGAIN;
            return false;
        }
        sent += (size_t)count;
    }
    return true;
}

enum handshake_verdict exchange_receive(struct exchange *exchange, const struct opal_key *key)
{
    const ssize_t count = opal_socket_receive(exchange->fd, exchange->bytes + exchange->received,
                                              sizeof exchange->bytes - exchange->received);
    if (count < 0) {
        exchange->error = (int)-count;
        return HANDSHAKE_GARBAGE;
    }
    exchange->received += (size_t)count;
    const enum handshake_verdict verdict =
        handshake_parse(exchange->bytes, exchange->received, key, &exchange->last);
    if (verdict == HANDSHAKE_VALID)
        exchange->received = 0;
    return verdict;
}

int exchange_release(struct exchange *exchange)
{
    if (exchange->event)
        event_free(exchange->event);
    exchange->event = NULL;
    return exchange->fd;
}

void exchange_close(struct exchange *exchange)
{
    if (exchange->event)
        close(exchange_release(exchange));
}
