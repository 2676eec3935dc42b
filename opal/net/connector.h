/* Turns names into authenticated stream sockets, one per peer, also when both ends dial at once.
 * oob/tcp, btl/tcp and btl/sm share it. Callers keep their queues until they get the socket, so
 * no turn of the handshake can lose a message.
 *
 * A connector belongs to the thread that runs its event base. Callbacks come from that loop, never
 * from inside a call made here; they may dial and forget, but not destroy. */
#ifndef OPAL_NET_CONNECTOR_H
#define OPAL_NET_CONNECTOR_H

#include "opal/log.h"
#include "opal/name.h"
#include "opal/net/socket.h"

struct event_base;
struct opal_connector;

struct opal_connector_config {
    struct event_base *base;
    struct opal_name self;
    struct opal_key key; /* what a dialler must prove that it holds */
    double timeout;      /* seconds until a dial gives up */
    /* A peer whose kernel has taken the connection may just be stopped, and gets this many seconds
     * more. 0 means an hour. */
    double patience;
    const _Atomic uint32_t *listener_flags; /* added to each caller's; may be NULL */
    void *context;
    /* Once per peer, whoever dialled. The callee owns `fd`, which is non-blocking and holds no
     * unread handshake bytes. `flags` are the dialler's and the listener's together. */
    void (*established)(void *context, struct opal_name peer, uint32_t flags, int fd);
    /* A dial gave up; the peer is forgotten. `reason` names each address and what happened. */
    void (*failed)(void *context, struct opal_name peer, weft_status status, const char *reason);
    /* Optional. Diallers that do not know our name may ask for the name 0, and prove this key. */
    const struct opal_key *nameless_key;
};

OPAL_API weft_status opal_connector_create(const struct opal_connector_config *config,
                                           struct opal_connector **connector);

/* Closes the listeners and the handshakes in flight, without callbacks. */
OPAL_API void opal_connector_destroy(struct opal_connector *connector);

/* Takes over a listening socket, also on failure. */
OPAL_API weft_status opal_connector_listen(struct opal_connector *connector, int fd);

/* Tries the addresses, best first, and copies them. WEFT_OK promises one callback for this peer,
 * unless it has already had `established`. Dialling a known peer does nothing. */
OPAL_API weft_status opal_connector_dial(struct opal_connector *connector, struct opal_name peer,
                                         const struct opal_key *peer_key, uint32_t flags,
                                         const struct opal_sockaddr *addresses, size_t count);

/* Stops a dial, or notes that the peer's socket was closed; until then a second is refused. */
OPAL_API void opal_connector_forget(struct opal_connector *connector, struct opal_name peer);

#endif
