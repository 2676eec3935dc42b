/* One socket in the middle of the handshake, at either end. Private to the connector.
 * For the connector's thread. */
#ifndef OPAL_NET_EXCHANGE_H
#define OPAL_NET_EXCHANGE_H

#include <event2/event.h>

#include "opal/net/handshake.h"

struct exchange {
    struct event *event; /* NULL while there is no socket */
    int fd;
    int error; /* why the socket ended: an errno, or 0 */
    struct handshake_message last;
    size_t received;
    uint8_t bytes[sizeof(struct handshake_message)];
};

/* Takes over `fd`, or changes what is awaited on it. False leaves the exchange closed. */
bool exchange_watch(struct exchange *exchange, struct event_base *base, int fd, short what,
                    event_callback_fn callback, void *argument);

/* Answers `last`. A socket that has no room for one message counts as broken. */
bool exchange_send(struct exchange *exchange, enum handshake_type type, const struct opal_key *key);

/* Never reads past the message. A socket that has ended gives HANDSHAKE_GARBAGE and an `error`. */
enum handshake_verdict exchange_receive(struct exchange *exchange, const struct opal_key *key);

/* Gives up the socket without closing it. */
int exchange_release(struct exchange *exchange);

/* Harmless to repeat. */
void exchange_close(struct exchange *exchange);

#endif
