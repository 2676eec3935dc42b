/* A cache of memory registrations. It keeps only what the kernel or the shared heap promises to
 * report changes of, so a hit never names pages that the application has given back.
 *
 * The caller serialises its calls on one cache; the callbacks run inside them. */
#ifndef MCA_RCACHE_RCACHE_H
#define MCA_RCACHE_RCACHE_H

#include <stdatomic.h>

#include "opal/list.h"

struct rcache;

/* The head of a larger struct that the cache's owner defines. */
struct rcache_region {
    char *base; /* whole pages, unless it is exact */
    size_t length;
    unsigned access; /* the owner's bits; only equal ones share a region */

    size_t users; /* the rest belongs to the cache */
    bool is_indexed;
    uintptr_t sure_start, sure_end;
    bool is_always_sure;
    struct opal_list link;
};

struct rcache_config {
    size_t region_size;
    size_t idle_limit; /* bytes that may stay pinned with no user; 0 turns caching off */
    size_t pin_limit;  /* bytes that may be pinned in all */
    void *context;
    /* WEFT_ERR_LIMIT makes the cache evict and try again. */
    weft_status (*pin)(void *context, struct rcache_region *region);
    void (*unpin)(void *context, struct rcache_region *region);
    /* Set from another thread when rcache_reap has work. */
    atomic_bool *alarm;
};

OPAL_API weft_status rcache_create(const struct rcache_config *config, struct rcache **cache);

/* Unpins everything, also what was never released. */
OPAL_API void rcache_destroy(struct rcache *cache);

/* A pinned region that covers the `length` bytes, at least one, until it is released. */
OPAL_API weft_status rcache_acquire(struct rcache *cache, void *base, size_t length,
                                    unsigned access, struct rcache_region **region);
/* The same for just those bytes, in a region that is shared with nobody and unpinned at release. */
OPAL_API weft_status rcache_acquire_exact(struct rcache *cache, void *base, size_t length,
                                          unsigned access, struct rcache_region **region);

OPAL_API void rcache_release(struct rcache *cache, struct rcache_region *region);

/* Unpins the idle regions whose memory has gone. */
OPAL_API void rcache_reap(struct rcache *cache);

/* Whether this process may watch its memory; if not, only the shared heap is cached. Any thread. */
OPAL_API bool rcache_is_available(void);

#endif
