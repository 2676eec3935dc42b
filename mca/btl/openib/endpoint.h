/* What lasts between us and one peer, whatever becomes of the connections: the numbering of frames,
 * and the transfers. */
#ifndef MCA_BTL_OPENIB_ENDPOINT_H
#define MCA_BTL_OPENIB_ENDPOINT_H

#include "mca/btl/openib/connection.h"
#include "opal/job/stopped.h"
#include "opal/service.h"

/* A frame that waits outside the buffers: to be sent again, or for earlier ones to arrive. */
struct openib_copy {
    struct opal_list link;
    uint32_t sequence;
    uint32_t id;    /* of the connection that is owed a credit for it, or 0 */
    unsigned queue; /* and in which queue */
    struct btl_envelope envelope;
    _Alignas(16) char body[];
};

struct openib_endpoint {
    struct btl_endpoint base;
    struct openib_module *module;

    /* The engine's. */
    struct openib_connection *current; /* the one that takes work, if any does */
    struct openib_connection *direct;  /* the same, unless new frames must wait for old ones */
    uint32_t sent, expected;           /* the next sequence numbers */
    struct opal_list early, replay;    /* copies, by sequence */
    bool is_attached, has_news, has_asked_to_dial;
    bool is_deaf, is_disconnecting;
    bool wants_room, wants_flush, is_staging;
    size_t wanted_length; /* of the frame that found no room */
    bool owes_tally, awaits_tally;
    uint32_t tally;
    unsigned tally_ticks, idle_ticks, futile_breaks;
    uint32_t pieces_finished;
    uint32_t activity_at_tick, progress_at_break;
    uint32_t newest;          /* the generation of the last connection that it took */
    uint32_t refused_term;    /* the peer's, when it last refused an atomic */
    struct opal_list adopted; /* connections, oldest first */
    struct opal_list attached, waiting;
    /* Transfers: before and after their last piece starts, and those that are not to start. */
    struct opal_list queued, running, failed;

    /* The service thread's. */
    void *handshake; /* the manager's */
    uint32_t generation;
    bool does_atomics; /* the peer has been told that it may */
    bool owes_address; /* set before it is up */
    openib_pairs improvements;
    struct opal_list degraded;
    struct opal_stop_query *stop_query; /* see openib_ask_if_stopped */
    uint64_t asked_ns;
    bool was_stopped;

    /* From `connect`, for the manager's `dial`. */
    struct opal_task dial;
    struct opal_key peer_key;

    /* Guarded by the module's lock. The atomics may be read without it. */
    struct opal_list all, news, to_dial;
    struct opal_list connections; /* oldest first */
    uint32_t dial_after;          /* no generation up to this one will do */
    bool is_up;
    bool is_ending;  /* it has failed or is disconnecting */
    bool has_broken; /* and no connection has come up since; `reason` says why */
    _Atomic weft_status failure;
    struct opal_reason reason;
    atomic_bool knows_address;
    struct openib_address peer_address; /* constant from then on */
};

static inline struct openib_endpoint *openib_endpoint_of(struct btl_endpoint *endpoint)
{
    return opal_container_of(endpoint, struct openib_endpoint, base);
}

static inline struct openib_copy *openib_copy_at(struct opal_list *link)
{
    return opal_container_of(link, struct openib_copy, link);
}

static inline struct openib_connection *openib_adopted_at(struct opal_list *link)
{
    return opal_container_of(link, struct openib_connection, adopted);
}

/* Engine. Has progress come back to the endpoint after the next completion. */
static inline void openib_wait(struct openib_endpoint *endpoint)
{
    if (opal_list_is_empty(&endpoint->waiting))
        opal_list_append(&endpoint->module->waiting, &endpoint->waiting);
}

/* Engine. The same, but in the next pass whatever happens. */
static inline void openib_come_back(struct openib_endpoint *endpoint)
{
    openib_wait(endpoint);
    endpoint->module->needs_resume = true;
}

/* The operations of the same names in btl.h. */
weft_status openib_create(struct btl_module *base, struct btl_endpoint **created);
weft_status openib_connect(struct btl_endpoint *base, const struct opal_key *peer_key,
                           const void *address, size_t length);
void openib_destroy(struct btl_endpoint *base);

/* Engine. Files a copy of the frame in one of the endpoint's lists. NULL if it has that one, or if
 * there is no memory, which fails the endpoint. */
struct openib_copy *openib_keep_copy(struct openib_endpoint *endpoint, struct opal_list *list,
                                     uint32_t sequence, struct btl_envelope envelope,
                                     const void *body);

/* The rest is for any thread. Only the first address counts. */
void openib_learn_address(struct openib_endpoint *endpoint, const struct openib_address *address);

/* A connection has come up or broken, or the endpoint has failed. */
void openib_tell_engine_locked(struct openib_endpoint *endpoint);

/* Has the manager make a connection of a later generation, unless it is at that already. */
void openib_dial_after_locked(struct openib_endpoint *endpoint, uint32_t generation);

bool openib_is_ending(struct openib_endpoint *endpoint);

/* For good; the first cause stands. The engine hears of it after the frames that came before. */
void openib_fail(struct openib_endpoint *endpoint, weft_status status, const char *format, ...)
    OPAL_PRINTF(3, 4);

/* Service thread, when `errand_fd` is readable. */
void openib_run_errands(evutil_socket_t fd, short what, void *argument);

#endif
