/* The connection to one peer, from the connection manager to the engine, and through failure to
 * its end. */
#ifndef MCA_BTL_OPENIB_ENDPOINT_H
#define MCA_BTL_OPENIB_ENDPOINT_H

#include "mca/btl/openib/module.h"
#include "mca/btl/openib/qp.h"
#include "opal/service.h"

/* How far connecting has come. */
enum openib_phase {
    OPENIB_CONNECTING,
    OPENIB_STARTED, /* every QP can send and receive */
    OPENIB_UP,
    OPENIB_ABANDONED /* it failed before it was up */
};

/* What has become of it since it was attached. */
enum openib_health { OPENIB_HEALTHY, OPENIB_BROKEN, OPENIB_DRAINING, OPENIB_CLOSED };

struct openib_endpoint {
    struct btl_endpoint base;

    /* The engine's. */
    uint32_t credits;    /* frames that we may send */
    uint32_t owed;       /* credits to return with our next frame */
    uint32_t grant_from; /* so many are worth a frame of their own */
    /* All so far, those before the latest marker, and those before a marker that has completed. */
    uint32_t frames_sent, frames_marked, frames_confirmed;
    enum openib_health health;
    bool has_heard; /* a frame has come */
    bool wants_room, wants_flush, wants_marker, marker_is_out;
    bool needs_ping;     /* we dialled on iWARP, and the peer's adapter is yet to answer a read */
    bool failure_is_due; /* it is announced once the completions before it are handled */
    unsigned drain_ticks;
    struct openib_slot *held, **held_end; /* send buffers in flight, oldest first */
    struct openib_endpoint *chain;        /* in the module's `by_id` */
    struct opal_list attached, waiting;
    struct opal_list queued, running; /* transfers, before and after their last piece starts */

    /* The service thread's until the endpoint is up, and then the engine's. */
    struct openib_terms terms, peer_terms;
    unsigned qp_count;
    struct openib_qp qps[OPENIB_RAILS_MAX];
    struct openib_buffers receives; /* where the rail shares none */
    /* On iWARP the acceptor may send nothing until a frame has come, so the dialler says hello. */
    bool owes_hello, awaits_hello;
    struct openib_scratch peer_scratch;
    struct openib_text peer_text;
    void *handshake; /* the manager's, always on the service thread */

    /* From `connect`, for the manager's `dial`. */
    struct opal_task dial;
    struct opal_key peer_key;
    struct openib_address peer_address;

    /* Guarded by the module's lock; `failure` may be read without it. */
    struct opal_list all;
    enum openib_phase phase;
    _Atomic weft_status failure;
    struct opal_reason failure_reason;
};

static inline struct openib_endpoint *openib_endpoint_of(struct btl_endpoint *endpoint)
{
    return opal_container_of(endpoint, struct openib_endpoint, base);
}

/* One adapter's atomics need not be atomic against another's, so all that are meant for a peer go
 * to its first rail. NULL if no QP leads there. */
static inline struct openib_qp *openib_atomic_qp(struct openib_endpoint *endpoint)
{
    for (unsigned i = 0; i < endpoint->qp_count; i++)
        if (endpoint->qps[i].peer_rail == 0)
            return &endpoint->qps[i];
    return NULL;
}

/* Engine. NULL unless the endpoint is attached and not yet closed. */
static inline struct openib_endpoint *openib_find(const struct openib_module *module, uint32_t id)
{
    struct openib_endpoint *endpoint = module->by_id[id % OPENIB_BUCKETS];
    while (endpoint && endpoint->terms.id != id)
        endpoint = endpoint->chain;
    return endpoint;
}

/* Engine, for a frame that came before the manager had finished. NULL if the frame is stale. */
struct openib_endpoint *openib_find_unattached(struct openib_module *module, uint32_t id);

/* Engine. Has progress come back to the endpoint after the next completion. */
static inline void openib_wait(struct openib_endpoint *endpoint)
{
    if (opal_list_is_empty(&endpoint->waiting))
        opal_list_append(&openib_module_of(endpoint->base.module)->waiting, &endpoint->waiting);
}

/* The operations of the same names in btl.h. */
weft_status openib_create(struct btl_module *base, struct btl_endpoint **created);
weft_status openib_connect(struct btl_endpoint *base, const struct opal_key *peer_key,
                           const void *address, size_t length);
void openib_attach(struct btl_endpoint *base);
void openib_disconnect(struct btl_endpoint *base);
void openib_destroy(struct btl_endpoint *base);

/* Engine. Closes a draining endpoint if it is ready; `endpoint` may be gone afterwards. */
void openib_finish_draining(struct openib_endpoint *endpoint);

/* Service thread. The first is due before the peer can learn that our QPs are ready, since from
 * then on its first frame may bring the endpoint up in place of the second. */
void openib_endpoint_started(struct openib_endpoint *endpoint);
void openib_endpoint_up(struct openib_endpoint *endpoint);

/* Service thread. Destroys the QPs so that others can be tried; false if it is up or has failed. */
bool openib_endpoint_rewind(struct openib_endpoint *endpoint);

/* Any thread. */
enum openib_phase openib_phase_of(struct openib_endpoint *endpoint);

/* Any thread; the first cause stands. The engine hears of it after the frames that came before. */
void openib_fail(struct openib_endpoint *endpoint, weft_status status, const char *format, ...)
    OPAL_PRINTF(3, 4);
/* The same for every endpoint with a started QP on the rail. */
void openib_fail_rail(struct openib_rail *rail, const char *what);

#endif
