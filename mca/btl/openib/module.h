/* One worker's instance of btl/openib.
 *
 * The service thread makes queue pairs and connects them. Once a connection is up, only the engine
 * posts to them, and only the engine ever polls a rail. */
#ifndef MCA_BTL_OPENIB_MODULE_H
#define MCA_BTL_OPENIB_MODULE_H

#include <event2/event.h>

#include "mca/btl/openib/cookies.h"
#include "mca/btl/openib/rail.h"
#include "mca/btl/openib/settings.h"

enum { OPENIB_BUCKETS = 4096, OPENIB_RINGS_MAX = 64, OPENIB_HEARD_BUCKETS = 1024 };

/* Work requests for one QP that have yet to be posted; see post.h. */
struct openib_chain {
    struct openib_qp *qp;
    unsigned count;
    const void *run_end; /* if the last one writes ring entries: where a further one would lie */
    struct ibv_send_wr requests[OPENIB_BATCH];
    struct ibv_sge parts[OPENIB_BATCH];
};

struct openib_module {
    struct btl_module base;

    /* Other threads set one of the last three, and then `attention`, which the engine polls. */
    atomic_bool attention, has_news, has_cq_events, tick_is_due;

    /* The engine's. */
    bool needs_resume;        /* the waiting endpoints may go on although nothing has completed */
    struct opal_list waiting; /* endpoints with work that could not be done at once */
    struct openib_connection *likeliest; /* whose ring last had what a waiter wanted, or NULL */
    const struct openib_connection *burst_target; /* of the latest sends since the last pass */
    unsigned burst;
    unsigned polled_count, ring_count;
    struct openib_connection *polled[OPENIB_RINGS_MAX]; /* those whose ring may be written */
    struct opal_list rings;                             /* those that have one */
    uint32_t short_frames;                              /* that came by a receive queue */
    unsigned early_nudges;                              /* that wait for earlier frames */
    struct openib_chain chain;
    struct opal_list attached; /* the longest idle first */
    unsigned open_count;       /* of connections */
    bool tick_is_set;
    struct rcache *cache;
    unsigned rails_in_use; /* a bit each: all but the spare ones that no endpoint has needed */
    unsigned rail_count;
    struct openib_rail rails[OPENIB_RAILS_MAX];
    struct openib_connection *by_id[OPENIB_BUCKETS];

    /* Constant once open. */
    const struct openib_manager *manager;
    struct openib_address address;
    struct openib_queues queues;
    unsigned ring_limit;
    bool registers_user_memory;
    bool has_atomics; /* every rail's device has */
    size_t memlock, read_threshold;
    int tick_fd, errand_fd;
    int verbosity;

    /* The service thread's. */
    struct event *tick, *errands, *reprobe;
    void *listener; /* the manager's */
    struct openib_cookies cookies;
    uint32_t atomic_term;
    struct opal_list degraded; /* endpoints whose route could be better */
    double reprobe_seconds;
    uint64_t heard_ns[OPENIB_HEARD_BUCKETS]; /* see openib_note_heard */

    struct opal_mutex lock;
    struct opal_list all;       /* endpoints */
    struct opal_list news;      /* endpoints for the engine to look at */
    struct opal_list unadopted; /* connections that the engine has not taken */
    /* The service thread's errands: endpoints to dial again, and connections to free. */
    struct opal_list to_dial, to_release;
    uint32_t last_id;
};

/* Totals over all modules; none is counted per frame. */
struct openib_counters {
    _Atomic uint64_t connections, reconnections, idle_closes, rings;
    _Atomic uint64_t reads, writes, atomics, bounces, registrations;
};

extern struct openib_counters openib_counters;

static inline void openib_count(_Atomic uint64_t *counter)
{
    atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}

static inline struct openib_module *openib_module_of(struct btl_module *module)
{
    return opal_container_of(module, struct openib_module, base);
}

static inline unsigned openib_rail_index(const struct openib_rail *rail)
{
    return (unsigned)(rail - rail->module->rails);
}

/* Any thread. Raises `attention`, and wakes the engine. */
void openib_alert(struct openib_module *module);

/* Service thread. Calls back whenever `fd` is readable; NULL without memory. */
struct event *openib_watch(int fd, event_callback_fn callback, void *argument);

/* Service thread. */
void openib_set_timer(struct event *timer, double seconds);

/* Any thread. Warns once for each name of a port, in the whole job. */
void openib_warn_of_port(const struct openib_rail *rail, const char *format, ...) OPAL_PRINTF(2, 3);

#endif
