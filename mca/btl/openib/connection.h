/* A connection is one set of QPs to a peer. An endpoint outlives its connections, which it numbers
 * by generation, and loses nothing when one gives way to the next. That serves for closing an idle
 * one, for leaving a rail that has died and returning to it, and for getting over a refused access.
 *
 * A connection ends in one of two ways.
 *  - It closes. Each side stops using it, waits until the peer's adapter holds all that it has
 *    sent, and says CLOSE. Nothing is repeated, so this harms no atomic. Meanwhile a side with new
 *    work dials the next generation, which needs only the peer's service thread.
 *  - It breaks. Its QPs go to the error state at once, and so do the endpoint's others. The next
 *    generation is *fenced*: the peer stops its older QPs before it agrees, so that no late packet
 *    lands. Then each side repeats what it does not know to have arrived, except for atomics.
 * Either way, a side uses a connection only once it has no work left on an older one.
 *
 * test/model/reconnect.pml models this. Here is the side of the service thread; upkeep.h has the
 * engine's. */
#ifndef MCA_BTL_OPENIB_CONNECTION_H
#define MCA_BTL_OPENIB_CONNECTION_H

#include "mca/btl/openib/module.h"
#include "mca/btl/openib/qp.h"
#include "mca/btl/openib/ring.h"

/* How far connecting has come. */
enum openib_phase {
    OPENIB_CONNECTING,
    OPENIB_STARTED, /* every QP can send and receive */
    OPENIB_UP       /* the engine's to take */
};

/* What has become of it since the engine took it. */
enum openib_stage { OPENIB_OPEN, OPENIB_CLOSING, OPENIB_DRAINING };

struct openib_connection {
    struct openib_endpoint *endpoint;
    struct openib_module *module;

    /* The engine's. */
    union openib_credits credits; /* frames that we may send */
    union openib_credits owed;    /* to return with our next frame */
    struct openib_outbox outbox;
    struct openib_inbox inbox;
    enum openib_stage stage;
    unsigned recalls; /* this and the next two are frames that we have yet to send */
    union openib_credits given_up;
    bool wants_marker;
    bool has_heard;  /* a frame has come */
    bool needs_ping; /* we dialled on iWARP, and the peer's adapter is yet to answer a read */
    bool has_sent_close, peer_has_closed;
    bool has_failed_by_itself;
    unsigned drain_ticks;
    struct openib_connection *chain; /* in the module's `by_id` */
    struct opal_list adopted;

    /* The service thread's until it is up, and then constant. */
    uint32_t generation;
    bool is_fenced; /* when it was made, we had no older one that worked */
    struct openib_terms terms, peer_terms;
    /* On iWARP the acceptor may send nothing until a frame has come, so the dialler says hello. */
    bool owes_hello, awaits_hello;
    struct openib_scratch peer_scratch;

    /* Guarded by the module's lock. The flags may be read without it, and the engine sets the
     * second without it. */
    enum openib_phase phase;
    atomic_bool is_broken;
    atomic_bool is_settled; /* closing, with no work of ours left on it */
    struct opal_list in_endpoint;
    struct opal_list in_module; /* `unadopted`, and in the end `to_release` */

    unsigned queue_count, qp_count;
    struct openib_qp qps[];
};

/* The QP that leads to the peer's rail for atomics, or NULL. */
struct openib_qp *openib_atomic_qp(struct openib_connection *connection);

/* Service thread, unless marked. A connection of the endpoint's present generation, without QPs. */
weft_status openib_connection_create(struct openib_endpoint *endpoint, unsigned queue_count,
                                     unsigned pair_count, struct openib_connection **created,
                                     struct opal_reason *reason);

/* Says which ports each QP is to join. */
void openib_connection_plan(struct openib_connection *connection, const struct openib_address *peer,
                            struct openib_route route);

/* Once it has all its QPs, and before the peer hears its terms. */
weft_status openib_connection_take_atomics(struct openib_connection *connection,
                                           struct opal_reason *reason);

/* The first is due before the peer can learn that our QPs are ready, since from then on its first
 * frame may bring the connection up in place of the second. That one does nothing before it. */
void openib_connection_started(struct openib_connection *connection, bool peer_is_fenced);
void openib_connection_up(struct openib_connection *connection);
void openib_connection_up_locked(struct openib_connection *connection); /* any thread */

/* Any thread. */
bool openib_connection_is_up(struct openib_connection *connection);

/* The manager lets go of it. True if that has destroyed it; false if the peer may have used it, so
 * that it is up, and perhaps broken. */
bool openib_connection_abandon(struct openib_connection *connection);

/* It is on no list of the engine's. */
void openib_connection_destroy(struct openib_connection *connection);

/* Any thread; harmless to repeat. The text is what the user reads if no new connection is made. */
void openib_break(struct openib_connection *connection, const char *format, ...) OPAL_PRINTF(2, 3);
/* The same for every connection that has started a QP on the rail, with a warning. */
void openib_break_rail(struct openib_rail *rail, const char *what);
/* Any thread. The device is beyond use. */
void openib_lose_rail(struct openib_rail *rail, const char *what);
/* Any thread. Stops all the endpoint's connections, and dials no other. */
void openib_stop_all_locked(struct openib_endpoint *endpoint);

#endif
