/* btl/tcp: one socket per peer. The service thread connects and closes it; between
 * `attach` and `disconnect` the engine alone reads and writes. */
#ifndef MCA_BTL_TCP_TCP_H
#define MCA_BTL_TCP_TCP_H

#include "mca/btl/tcp/wire.h"
#include "opal/net/tcp_connector.h"

enum {
    /* Input is read this much at a time. The odd part leaves room for the envelopes of bodies
     * whose sizes are powers of two. */
    TCP_READ_SIZE = 65 * 1024,
    TCP_BUFFER = TCP_READ_SIZE + sizeof(struct btl_envelope) + TCP_BODY_MAX,
    TCP_SPARE_BUFFERS = 8
};

struct tcp_settings {
    size_t eager_limit;
    int send_buffer, receive_buffer;
    double link_timeout;
    bool avoid_bbr;
};
extern struct tcp_settings tcp_settings;

/* The bytes from `start` to `end` await writing or parsing. An empty stage holds no buffer, so an
 * idle peer costs none. */
struct tcp_stage {
    char *bytes;
    size_t start, end;
};

struct tcp_endpoint {
    struct btl_endpoint base;
    int fd; /* -1 until connected; constant from btl_announce_up on */
    struct opal_sockaddr_text address;
    double timeout;

    /* The engine's. Output leaves in the order `out`, `streams`. */
    struct tcp_stage out, in;
    struct opal_list streams;
    struct opal_list written_streams; /* `done` is due, and only progress may call it */
    struct btl_transfer *landing;
    uint64_t written_in_pass;
    size_t burst;        /* frames since the first of that pass */
    bool had_long_burst; /* the last that had more than one frame */
    size_t read_ahead;   /* the next read fills `in` this far */
    bool is_blocked;     /* the socket was full, and epoll watches for room */
    bool awaits_acks;    /* a flush or a nudge waits for the peer's kernel to acknowledge all */
    bool asked_for_ack;  /* the last frame was TCP_KIND_ACK_NOW */
    int error;           /* an errno: nothing more is written, and reading will come to an end */
    bool seemed_silent, is_silent;
    struct opal_list open, sending, unparsed; /* on the module's lists */

    bool dial_failed; /* the service thread's */
};

struct tcp_module {
    struct btl_module base; /* `wait_fd` is an epoll set of the open sockets and `timer_fd` */
    struct opal_tcp_connector tcp; /* the service thread's */

    uint64_t pass;        /* counts the calls of `progress` */
    uint64_t burst_ns;    /* when a burst last had a frame, if since the last pass; or 0 */
    size_t prompt_passes; /* in a row, of those that followed a burst */
    size_t open_count;
    uint64_t reads_awake;      /* since the last sleep */
    bool is_unwatched;         /* the open sockets are out of `wait_fd` */
    struct opal_list open;     /* attached, and not yet at their end */
    struct opal_list sending;  /* owed a call of `writable` */
    struct opal_list unparsed; /* whole frames may wait in `in` */
    size_t spare_count;
    char *spares[TCP_SPARE_BUFFERS];
    uint64_t next_check; /* of the peers' liveness, by opal_now_ns; UINT64_MAX for none */
    int timer_fd;        /* wakes a sleeper for that, and to look for ACKs */
    uint64_t timer_end;  /* UINT64_MAX while it is off */
    uint64_t ack_pause_ns;
    struct opal_list listening; /* the service thread's; see nudge.c */
};

static inline struct tcp_endpoint *tcp_endpoint_of(struct btl_endpoint *endpoint)
{
    return opal_container_of(endpoint, struct tcp_endpoint, base);
}

static inline struct tcp_module *tcp_module_of(struct btl_module *module)
{
    return opal_container_of(module, struct tcp_module, base);
}

/* connect.c */
void tcp_on_established(void *module, struct opal_name peer, uint32_t flags, int fd);
void tcp_on_failed(void *module, struct opal_name peer, weft_status status, const char *reason);
weft_status tcp_create(struct btl_module *module, struct btl_endpoint **endpoint);
weft_status tcp_connect(struct btl_endpoint *base, const struct opal_key *peer_key,
                        const void *address, size_t length);
void tcp_destroy(struct btl_endpoint *base);

/* send.c */
btl_send_fn tcp_send;
weft_status tcp_reserve(struct btl_endpoint *base, size_t length, void **body);
weft_status tcp_commit(struct btl_endpoint *base, struct btl_envelope envelope);
void tcp_transfer(struct btl_endpoint *base, struct btl_transfer *transfer);
weft_status tcp_flush(struct btl_endpoint *base);
bool tcp_nudge(struct btl_endpoint *base);
void tcp_note_end_of_burst(struct tcp_module *module); /* first thing in a pass */
/* Writes what waits, and calls up. Like tcp_receive, it returns how much it did. */
unsigned tcp_push(struct tcp_endpoint *endpoint);

/* receive.c. Clears `wants_more` if the engine wants further frames left for the next pass. */
unsigned tcp_receive(struct tcp_endpoint *endpoint, bool *wants_more);

/* progress.c */
void tcp_attach(struct btl_endpoint *base);
unsigned tcp_progress(struct btl_module *base);
bool tcp_arm(struct btl_module *base);
void tcp_disconnect(struct btl_endpoint *base);
/* Puts `link` on one of the module's lists of work for the next pass. */
void tcp_schedule(struct tcp_endpoint *endpoint, struct opal_list *list, struct opal_list *link);
void tcp_set_blocked(struct tcp_endpoint *endpoint, bool is_blocked);
/* Stops writing. The failure is announced when all that the peer sent has been delivered. */
void tcp_stop_writing(struct tcp_endpoint *endpoint, int error);
/* Stops reading too, and announces the failure. */
void tcp_fail(struct tcp_endpoint *endpoint, int error);

/* liveness.c */
void tcp_plan_check(struct tcp_endpoint *endpoint);
void tcp_check_liveness(struct tcp_module *module);

/* nudge.c, on the service thread. */
weft_status tcp_listen_for_nudges(struct tcp_module *module, struct opal_reason *reason);
void tcp_ignore_nudges(struct tcp_module *module);
void tcp_route_nudges(const struct tcp_endpoint *endpoint);

/* stage.c */
bool tcp_stage_borrow(struct tcp_endpoint *endpoint, struct tcp_stage *stage);
void tcp_stage_return(struct tcp_endpoint *endpoint, struct tcp_stage *stage);
void tcp_free_spares(struct tcp_module *module, size_t kept);

#endif
