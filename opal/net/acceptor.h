/* The listening half of the connector, and private to it. It takes sockets as far as a valid IDENT,
 * and knows nothing of peers, so a stranger can change no state but its own socket's.
 * For the connector's thread. */
#ifndef OPAL_NET_ACCEPTOR_H
#define OPAL_NET_ACCEPTOR_H

#include "opal/list.h"
#include "opal/net/connector.h"
#include "opal/net/exchange.h"

/* A newcomer to a full stage pushes out the oldest. A real dialler that is hit dials again. */
enum { ACCEPTOR_SILENT_MAX = 64, ACCEPTOR_CHALLENGED_MAX = 256 };

struct acceptor_stage {
    struct opal_list callers;
    size_t count;
};

struct acceptor {
    const struct opal_connector_config *config;
    /* Must close or release `rival`. */
    void (*identified)(struct acceptor *acceptor, struct exchange *rival);
    struct opal_list listeners;
    /* Before and after a valid HELLO. Kept apart, so that no stranger displaces a key holder. */
    struct acceptor_stage silent, challenged;
};

void acceptor_init(struct acceptor *acceptor, const struct opal_connector_config *config,
                   void (*identified)(struct acceptor *acceptor, struct exchange *rival));
void acceptor_close(struct acceptor *acceptor);

/* Takes over `fd`, also on failure. */
weft_status acceptor_listen(struct acceptor *acceptor, int fd);

/* The key that a caller proves, by the name that it asks for. */
const struct opal_key *acceptor_key_for(const struct acceptor *acceptor,
                                        const struct exchange *caller);

/* Frees the descriptor of a caller that has shown no sign of the key; false if there is none. */
bool acceptor_make_room(struct acceptor *acceptor);

#endif
