/* One-sided communication: windows, and the contract of an osc component.
 *
 * Every call needs the worker's lock, and those that wait may drop it for a while. The caller keeps
 * the epochs in order and checks the arguments. A call that waits ends with the error of the
 * window's team, if that fails; such a window can only be destroyed. */
#ifndef MCA_OSC_OSC_H
#define MCA_OSC_OSC_H

#include "mca/coll/coll.h"
#include "opal/datatype/op.h"

enum osc_flavor { OSC_CREATE, OSC_ALLOCATE, OSC_SHARED, OSC_DYNAMIC };

/* What each member asks for. */
struct osc_part_spec {
    void *base; /* for OSC_CREATE */
    size_t size, unit;
    bool allows_gaps; /* in OSC_SHARED, between the members' parts */
};

/* One member's memory. In a dynamic window it is all of the address space. */
struct osc_part {
    void *base;        /* only if `is_mapped` */
    size_t size, unit; /* both 0 if only the member knows them; it then checks accesses itself */
    bool is_mapped;    /* so the caller does puts and gets itself, by load and store */
};

struct osc_range {
    uintptr_t start, end;
};

/* In order. */
struct osc_ranges {
    struct osc_range *all;
    size_t count, capacity;
};

/* Where other processes find a dynamic window's ranges. `version` is odd while they change. */
struct osc_published_ranges {
    _Atomic uint64_t version, address, count;
};

/* A component embeds it at the start of its own struct. */
struct osc_window {
    const struct osc_ops *ops;
    enum osc_flavor flavor;
    struct pml_team *team;
    struct osc_part own, others;
    struct osc_part *parts; /* of every member, or NULL if `own` and `others` tell all we know */
    struct osc_ranges attached;             /* of a dynamic window */
    struct osc_published_ranges *published; /* a component may set it */
    size_t empty_attachments;
};

static inline const struct osc_part *osc_part_of(const struct osc_window *window, int rank)
{
    if (opal_likely(window->parts))
        return &window->parts[rank];
    return rank == window->team->rank ? &window->own : &window->others;
}

enum osc_action { OSC_PUT, OSC_GET, OSC_ACCUMULATE, OSC_FETCH, OSC_COMPARE_SWAP };

/* How an access's epoch was opened: by a lock, a fence or a start. */
enum osc_epoch { OSC_PASSIVE, OSC_FENCED, OSC_STARTED };

/* `target.bytes` is the length of the access. Types need last only as long as the call. */
struct osc_access {
    enum osc_action action;
    enum osc_epoch epoch;
    int rank;
    /* Unless the part is mapped, the addresses of `target` count from this many units into it. */
    ptrdiff_t displacement;
    struct opal_buffer target, operand, result;
    enum opal_op_kind op;          /* OPAL_REPLACE for a put, OPAL_NO_OP for a get */
    enum opal_primitive primitive; /* OPAL_BYTE for both */
    const void *expected;          /* of OSC_COMPARE_SWAP */
    /* Optional. If the call gives WEFT_IN_PROGRESS, this completes as a request of the engine does,
     * once the local buffers are free again. */
    struct pml_request *request;
};

/* The largest predefined type. */
enum { OSC_ELEMENT_MAX = 32 };

static inline bool osc_access_reads(const struct osc_access *access)
{
    return access->action != OSC_PUT && access->action != OSC_ACCUMULATE;
}

static inline bool osc_access_is_atomic(const struct osc_access *access)
{
    return access->action != OSC_PUT && access->action != OSC_GET;
}

static inline bool osc_access_is_contiguous(const struct osc_access *access)
{
    return !access->target.type && !access->operand.type && !access->result.type;
}

/* To just one element. */
static inline bool osc_access_adds_integer(const struct osc_access *access)
{
    return access->op == OPAL_SUM && access->primitive <= OPAL_UINT64 &&
           access->target.bytes == opal_datatype_of(access->primitive)->size;
}

enum osc_lock { OSC_UNLOCKED, OSC_LOCK_SHARED, OSC_LOCK_EXCLUSIVE };

enum { OSC_ALL_RANKS = -1 };

/* Ranks of the window's team. */
struct osc_group {
    int size;
    int *ranks;
};

/* A call that completes accesses gives WEFT_ERR_NOT_FOUND if a target refused one, since it lay
 * outside the window there. A call that need not wait need not make progress either, so the caller
 * does that now and then. */
struct osc_ops {
    /* Collective. `draft` has all but `others` and `parts`, and is copied. The component retains
     * its team or puts in another, and sets `own.base` if it allocates. All members get the same
     * result, which is WEFT_ERR_UNSUPPORTED to leave the window to the next component. */
    weft_status (*create)(const struct osc_window *draft, const struct osc_part_spec *spec,
                          struct osc_window **window);
    /* Collective. Frees what the component made, and so `window`, whatever the result. */
    weft_status (*destroy)(struct osc_window *window);

    /* Never empty, and never a put or a get on a mapped target. */
    weft_status (*access)(struct osc_window *window, const struct osc_access *access);

    weft_status (*fence)(struct osc_window *window);

    /* Where the user vouches for the order, `post` and `start` are both left out. */
    weft_status (*post)(struct osc_window *window, const struct osc_group *origins);
    weft_status (*start)(struct osc_window *window, const struct osc_group *targets);
    weft_status (*complete)(struct osc_window *window, const struct osc_group *targets);
    /* WEFT_OK once so many origins have completed, which it then forgets; else WEFT_IN_PROGRESS. */
    weft_status (*collect)(struct osc_window *window, int origins, bool waits);

    /* These take OSC_ALL_RANKS too. Unlocking includes a flush. */
    weft_status (*lock)(struct osc_window *window, int rank, enum osc_lock lock);
    weft_status (*unlock)(struct osc_window *window, int rank, enum osc_lock lock);
    weft_status (*flush)(struct osc_window *window, int rank, bool is_local);

    /* A memory barrier. */
    void (*sync)(struct osc_window *window);
};

/* Both are collective. WEFT_ERR_UNSUPPORTED if no component can make such a window. */
OPAL_API weft_status osc_window_create(struct pml_team *team, enum osc_flavor flavor,
                                       const struct osc_part_spec *spec,
                                       struct osc_window **window);
OPAL_API weft_status osc_window_destroy(struct osc_window *window);

/* WEFT_ERR_INVALID if the memory overlaps some that is attached; WEFT_ERR_NOT_FOUND if none starts
 * at `base`. */
OPAL_API weft_status osc_window_attach(struct osc_window *window, const void *base, size_t size);
OPAL_API weft_status osc_window_detach(struct osc_window *window, const void *base);

/* A pointer for each rank that has been given one, in memory that grows with their number rather
 * than with the team's size. Ready when zeroed; its user frees `slots`. */
struct osc_rank_map {
    struct osc_rank_slot {
        int rank;
        bool is_used;
        void *value;
    } * slots;
    uint32_t count, capacity; /* the second is a power of two, and larger unless both are 0 */
};

/* The slot that holds `rank`, or the free one where it would go. The map is not empty. */
static inline struct osc_rank_slot *osc_rank_map_slot(const struct osc_rank_map *map, int rank)
{
    /* Fibonacci hashing, since a stencil's neighbours are often powers of two apart. */
    size_t at = (uint64_t)((uint32_t)rank * 0x9e3779b9U) * map->capacity >> 32;
    while (opal_unlikely(map->slots[at].rank != rank) && map->slots[at].is_used)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static inline void *osc_rank_map_get(const struct osc_rank_map *map, int rank)
{
    return opal_likely(map->slots) ? osc_rank_map_slot(map, rank)->value : NULL;
}

/* osc_rank_map_set for a rank that has no slot. */
OPAL_API bool osc_rank_map_add(struct osc_rank_map *map, int rank, void *value);

/* False without memory, which a rank that was set before does not need. */
static inline bool osc_rank_map_set(struct osc_rank_map *map, int rank, void *value)
{
    struct osc_rank_slot *slot = opal_likely(map->slots) ? osc_rank_map_slot(map, rank) : NULL;
    if (opal_unlikely(!slot || !slot->is_used))
        return osc_rank_map_add(map, rank, value);
    slot->value = value;
    return true;
}

/* For components */

/* Whether the part holds every piece of `run`, whose offset is an address; or all of `buffer`.
 * `attached` is NULL unless the window is dynamic. */
OPAL_API bool osc_part_holds(const struct osc_part *part, const struct osc_ranges *attached,
                             const struct opal_run *run);
OPAL_API bool osc_part_holds_buffer(const struct osc_part *part, const struct osc_ranges *attached,
                                    const struct opal_buffer *buffer);

/* For the own part. */
static inline bool osc_window_holds(const struct osc_window *window, const struct opal_run *run)
{
    return osc_part_holds(&window->own, window->flavor == OSC_DYNAMIC ? &window->attached : NULL,
                          run);
}

/* Carries out an access whose target is mapped. The caller makes it atomic. */
OPAL_API void osc_apply(const struct osc_access *access);

#endif
