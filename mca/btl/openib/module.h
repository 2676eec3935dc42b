/* One worker's instance of btl/openib.
 *
 * The service thread makes queue pairs and connects them. Once an endpoint is up, only the engine
 * touches them, and only the engine ever posts to them or polls a rail. */
#ifndef MCA_BTL_OPENIB_MODULE_H
#define MCA_BTL_OPENIB_MODULE_H

#include <event2/event.h>

#include "mca/btl/openib/cookies.h"
#include "mca/btl/openib/queues.h"
#include "mca/btl/openib/rail.h"
#include "mca/btl/openib/settings.h"

enum { OPENIB_BUCKETS = 4096 };

struct openib_module {
    struct btl_module base;

    /* The engine's. */
    struct opal_list attached;
    struct opal_list waiting; /* endpoints with work that could not be done at once */
    bool needs_resume;        /* they may go on although nothing has completed */
    bool needs_sweep;         /* for shared receive buffers that a destroyed QP took along */
    bool tick_is_set;
    struct rcache *cache;
    unsigned rails_in_use; /* a bit each: all but the spare ones that no endpoint has needed */
    unsigned rail_count;
    struct openib_rail rails[OPENIB_RAILS_MAX];
    struct openib_endpoint *by_id[OPENIB_BUCKETS];

    /* Other threads set one of the last three, and then `attention`, which the engine polls. */
    atomic_bool attention, has_failures, has_cq_events, tick_is_due;

    /* Constant once open. */
    const struct openib_manager *manager;
    struct openib_address address;
    struct openib_queue queue;
    bool registers_user_memory;
    bool has_atomics; /* every rail's device has */
    size_t memlock, read_threshold;
    int tick_fd;
    int verbosity;

    /* The service thread's. */
    struct event *tick;
    void *listener; /* the manager's */
    struct openib_cookies cookies;

    struct opal_mutex lock;
    struct opal_list all; /* endpoints */
    uint32_t last_id;
};

/* Totals over all modules; none is counted per frame. */
struct openib_counters {
    _Atomic uint64_t connections, reads, writes, atomics, bounces, registrations;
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

#endif
