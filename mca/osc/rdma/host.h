/* What the members of a window on one host share: a block of the host's pool. A member without such
 * neighbours has a block of its own. Needs the worker's lock. */
#ifndef MCA_OSC_RDMA_HOST_H
#define MCA_OSC_RDMA_HOST_H

#include "mca/coll/pool.h"
#include "mca/osc/shared.h"
#include "opal/shm/heap.h"

/* Keeps an adapter's atomics on a part apart in time from the CPUs' accumulates, as a lock's two
 * words do. Each side counts itself in its own word, and then reads the other's. An adapter that
 * finds a CPU there leaves again; a CPU waits until it has found no adapter. */
struct rdma_gate {
    _Atomic uint64_t by_adapter; /* in shares, as a lock's */
    _Atomic uint64_t by_cpu;
};

/* What adapters may reach beside the part. */
struct rdma_words {
    struct osc_rwlock lock;
    struct rdma_gate gate;
};

/* A member writes all but the atomic fields before the window's first reduction. */
struct rdma_member {
    _Alignas(OPAL_FALSE_SHARING) struct rdma_words words;
    _Alignas(OPAL_FALSE_SHARING) struct osc_part part; /* by the member's own addresses */
    bool has_gate;                                     /* adapters may do atomics on the part */
    bool is_in_heap;
    struct opal_heap_place place;
    int pid; /* 0 if the member allows no single copy */
    /* A random value and the member's address of it, which tell whether `pid` names the member. */
    uint64_t probe, probe_address;
    struct osc_published_ranges attached;
    atomic_bool is_withdrawn;                             /* the part is the program's again */
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint32_t visits; /* of this member, to others' parts */
};

struct rdma_host {
    struct pml_team *team; /* of the members that share the block; NULL without neighbours */
    struct coll_pool_block block;
    _Atomic uint32_t *sleepers;
    struct rdma_member *members;
    struct osc_guards guards;
    bool is_whole; /* every member of the window is here, in the same order */
};

static inline struct rdma_member *rdma_own_member(const struct rdma_host *host)
{
    return &host->members[host->guards.own];
}

/* Collective over the members of `team` on this host, which is a copy of `parent`. `host` is
 * zeroed, and the caller closes it whatever the result. */
weft_status rdma_host_open(struct rdma_host *host, struct pml_team *parent, struct pml_team *team);
void rdma_host_close(struct rdma_host *host);

/* Tells the neighbours how to reach the own part. */
void rdma_host_publish(const struct rdma_host *host, struct osc_window *window, bool has_gate);

/* After a failure no fence shows that the neighbours are through. So this turns them away from the
 * own part, and waits for those that are in the middle of an access. */
void rdma_host_withdraw(const struct rdma_host *host);

/* Around an access to a neighbour's part, which must not happen if the first gives false. */

static inline bool rdma_visit_begin(const struct rdma_host *host, const struct rdma_member *target)
{
    _Atomic uint32_t *visits = &rdma_own_member(host)->visits;
    atomic_store_explicit(visits, atomic_load_explicit(visits, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    opal_bell_fence(host->team->worker->bell); /* rdma_host_withdraw makes the barrier for both */
    return !atomic_load_explicit(&target->is_withdrawn, memory_order_relaxed);
}

static inline void rdma_visit_end(const struct rdma_host *host)
{
    _Atomic uint32_t *visits = &rdma_own_member(host)->visits;
    atomic_store_explicit(visits, atomic_load_explicit(visits, memory_order_relaxed) - 1,
                          memory_order_release);
}

/* The index in `members` of a rank of the window's team; -1 if it has none. */
static inline int rdma_host_find(const struct rdma_host *host, const struct pml_team *team,
                                 int rank)
{
    if (rank == team->rank)
        return host->guards.own;
    if (host->is_whole)
        return rank;
    return host->team ? pml_group_find(host->team->group, pml_group_member(team->group, rank)) : -1;
}

/* A CPU's side of a member's gate. After the first, it may accumulate once the second is true. */

static inline void rdma_gate_enter(struct rdma_member *member)
{
    atomic_fetch_add_explicit(&member->words.gate.by_cpu, 1, memory_order_seq_cst);
}

static inline bool rdma_gate_is_clear(void *argument)
{
    struct rdma_member *member = argument;
    return atomic_load_explicit(&member->words.gate.by_adapter, memory_order_seq_cst) == 0;
}

static inline void rdma_gate_leave(struct rdma_member *member)
{
    atomic_fetch_sub_explicit(&member->words.gate.by_cpu, 1, memory_order_release);
}

#endif
