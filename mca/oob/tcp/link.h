/* One peer of oob/tcp: its queue, which outlives every turn of the handshake, and its socket.
 * All of it belongs to the channel's thread. */
#ifndef MCA_OOB_TCP_LINK_H
#define MCA_OOB_TCP_LINK_H

#include "mca/oob/oob.h"
#include "opal/net/tcp_connector.h"

struct channel {
    struct oob base;
    struct oob_config config;
    struct opal_tcp_connector tcp;
    void *links; /* a tree; a lost link stays in it, so that nothing is sent after a gap */
    size_t links_up;
    int verbosity;
};

enum link_state { LINK_DIALLING, LINK_UP, LINK_LOST };

struct link {
    struct opal_name name; /* first, as the tree's key */
    struct channel *channel;
    enum link_state state;
    bool is_hanging_up;
    int fd;
    int write_error;
    struct opal_sockaddr_text address;
    struct evbuffer *input, *output;
    struct event *readable, *writable;
};

/* NULL without memory. */
struct link *link_create(struct channel *channel, struct opal_name name);
void link_free(void *link);

/* Takes over `fd`. This and link_lose may call the owner. */
void link_start(struct link *link, int fd);
void link_lose(struct link *link, weft_status status, const char *format, ...) OPAL_PRINTF(3, 4);

weft_status link_send(struct link *link, uint32_t tag, const void *body, size_t length);
void link_hang_up(struct link *link);
size_t link_queued(const struct link *link);

#endif
