/* For components: what the origins of one host share about each member's part, so that they need no
 * help from its owner. All of it is ready when zeroed. Needs the worker's lock. */
#ifndef MCA_OSC_SHARED_H
#define MCA_OSC_SHARED_H

#include "mca/osc/osc.h"

/* The lock of MPI_Win_lock; see base/lock.c.
 *
 * An adapter's atomics need not be atomic against a CPU's. So each of the two has a word that only
 * it changes, and reads the other's after changing its own. */
struct osc_rwlock {
    _Atomic uint64_t by_adapter;
    _Atomic uint64_t state;
    /* The origins elsewhere for which the owner waits. Whoever unlocks must then tell the owner. */
    _Atomic uint64_t proxies;
    _Atomic uint64_t tickets, served; /* of writers */
    _Atomic uint64_t writer_since; /* when the writer whose turn it is began to wait for readers */
};

/* A CPU's place in the queue for a lock. */
struct osc_lock_request {
    struct osc_rwlock *lock;
    enum osc_lock kind;
    uint64_t turn; /* a writer's ticket, or the phase in which a reader queued */
    enum { OSC_QUEUED, OSC_AWAITS_HOLDERS, OSC_GRANTED } stage;
};

/* Neither waits. Call the second until it gives true. */
OPAL_API struct osc_lock_request osc_lock_ask(struct osc_rwlock *lock, enum osc_lock kind);
OPAL_API bool osc_lock_try(struct osc_lock_request *request);

/* Both of those, with a wait as in pml_wait_on. A reader gives up with WEFT_ERR_TIMEOUT after
 * `patience_ns`, unless that is 0. */
OPAL_API weft_status osc_lock_wait(struct osc_rwlock *lock, enum osc_lock kind,
                                   const struct pml_route *awaited, _Atomic uint32_t *sleepers,
                                   uint64_t patience_ns);

/* The caller then wakes those who may be waiting. */
OPAL_API void osc_unlock(struct osc_rwlock *lock, enum osc_lock kind);

/* An adapter adds this to `by_adapter`, and then reads `state`. Unless the two values show that the
 * lock was free, it takes its share off again at once. */
static inline uint64_t osc_adapter_share(enum osc_lock kind)
{
    return kind == OSC_LOCK_SHARED ? 1 : UINT64_C(1) << 32;
}

static inline bool osc_adapters_admit(uint64_t by_adapter, enum osc_lock kind)
{
    return by_adapter < (kind == OSC_LOCK_SHARED ? osc_adapter_share(OSC_LOCK_EXCLUSIVE) : 1);
}

OPAL_API bool osc_cpus_admit(uint64_t state, enum osc_lock kind);

/* Whether a shared lock may be granted ahead of an exclusive one that has waited so long for other
 * shared locks to go. */
OPAL_API bool osc_reader_may_pass(uint64_t writer_wait_ns);

/* The shortest time for which that answer stays the same; and the longest that a reader lets pass
 * before it asks again. */
enum { OSC_TURN_MIN_NS = 1000000, OSC_PATIENCE_MAX_NS = OSC_TURN_MIN_NS << 10 };

/* What makes the CPUs' accumulates atomic against each other; see base/guard.c. Each member of the
 * host has one. */
struct osc_guard {
    _Alignas(OPAL_FALSE_SHARING) atomic_bool is_locked;
    atomic_bool has_had_visitors;
    /* As an origin: 1 more than the member on whose part it is doing an atomic, or 0. */
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint32_t visits;
};

struct osc_guards {
    struct osc_guard *all;
    int count, own;
    struct pml_team *team; /* the window's; may be NULL if no member can die */
};

/* osc_apply, atomically. It does nothing where the next would give false. */
OPAL_API void osc_accumulate(const struct osc_guards *guards, int member,
                             const struct osc_access *access);

/* Around any other way of accumulating. The holder must not wait for anything. False if a
 * member has died, perhaps with the guard; the team has failed then. */
OPAL_API bool osc_guard_lock(const struct osc_guards *guards, int member);

static inline void osc_guard_unlock(const struct osc_guards *guards, int member)
{
    atomic_store_explicit(&guards->all[member].is_locked, false, memory_order_release);
}

#endif
