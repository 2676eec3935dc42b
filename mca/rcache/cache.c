/* The index is sorted by access and address, and no region in it holds another of equal access. So
 * the last one that starts at or before an address is the only one worth a look.
 *
 * Neighbouring regions are never merged. MADV_DONTNEED is reported before it takes effect, so a
 * region wider than the caller's buffer could pin pages that another thread is about to drop. */
#include "mca/rcache/rcache.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/rcache/watch.h"
#include "opal/shm/heap.h"

enum { INDEX_CAPACITY = 4096 };

struct rcache {
    struct rcache_config config;
    struct rcache_listener listener;
    struct opal_heap_listener heap_listener;
    bool is_watching;
    size_t page_size;
    size_t pinned_bytes, idle_bytes;
    struct opal_list busy;
    struct opal_list idle; /* least recently used first */

    /* These, and each region's `is_stale`, change only under rcache_watch_lock. */
    atomic_bool has_stale;
    size_t count;
    struct rcache_region *index[INDEX_CAPACITY];
};

static uintptr_t start_of(const struct rcache_region *region)
{
    return (uintptr_t)region->base;
}

static uintptr_t end_of(const struct rcache_region *region)
{
    return start_of(region) + region->length;
}

static bool holds(const struct rcache_region *outer, const struct rcache_region *inner)
{
    return outer->access == inner->access && start_of(outer) <= start_of(inner) &&
           end_of(inner) <= end_of(outer);
}

/* How many indexed regions sort at or before `key`. */
static size_t count_up_to(const struct rcache *cache, const struct rcache_region *key)
{
    size_t low = 0;
    size_t high = cache->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        const struct rcache_region *region = cache->index[middle];
        if (region->access < key->access ||
            (region->access == key->access && start_of(region) <= start_of(key)))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void mark_stale(struct rcache_listener *listener, uintptr_t start, uintptr_t end)
{
    struct rcache *cache = opal_container_of(listener, struct rcache, listener);
    for (size_t i = 0; i < cache->count; i++) {
        struct rcache_region *region = cache->index[i];
        if (start_of(region) < end && start < end_of(region)) {
            region->is_stale = true;
            atomic_store_explicit(&cache->has_stale, true, memory_order_relaxed);
            /* Pairs with the owner's acquire, before it reaps. */
            atomic_store_explicit(cache->config.alarm, true, memory_order_release);
        }
    }
}

static void note_release(struct opal_heap_listener *listener, uintptr_t start, uintptr_t end)
{
    struct rcache *cache = opal_container_of(listener, struct rcache, heap_listener);
    opal_lock(&rcache_watch_lock);
    mark_stale(&cache->listener, start, end);
    opal_unlock(&rcache_watch_lock);
}

/* Under the lock. An idle region moves to `evicted`; a busy one goes when it is released. */
static void unindex(struct rcache *cache, size_t position, struct opal_list *evicted)
{
    struct rcache_region *region = cache->index[position];
    cache->count--;
    memmove(&cache->index[position], &cache->index[position + 1],
            (cache->count - position) * sizeof(struct rcache_region *));
    region->is_indexed = false;
    if (region->users == 0) {
        cache->idle_bytes -= region->length;
        opal_list_remove(&region->link);
        opal_list_append(evicted, &region->link);
    }
}

static void discard(struct rcache *cache, struct rcache_region *region)
{
    cache->config.unpin(cache->config.context, region);
    cache->pinned_bytes -= region->length;
    free(region);
}

static void discard_all(struct rcache *cache, struct opal_list *regions)
{
    opal_list_for_each (link, regions)
        discard(cache, opal_container_of(link, struct rcache_region, link));
    opal_list_init(regions);
}

static bool evict_oldest(struct rcache *cache)
{
    if (opal_list_is_empty(&cache->idle))
        return false;
    const struct rcache_region *oldest =
        opal_container_of(cache->idle.next, struct rcache_region, link);
    struct opal_list evicted;
    opal_list_init(&evicted);
    opal_lock(&rcache_watch_lock);
    unindex(cache, count_up_to(cache, oldest) - 1, &evicted);
    opal_unlock(&rcache_watch_lock);
    discard_all(cache, &evicted);
    return true;
}

/* Under the lock. */
static void unindex_stale(struct rcache *cache, struct opal_list *evicted)
{
    if (!atomic_load_explicit(&cache->has_stale, memory_order_relaxed))
        return;
    atomic_store_explicit(&cache->has_stale, false, memory_order_relaxed);
    for (size_t i = cache->count; i-- > 0;)
        if (cache->index[i]->is_stale)
            unindex(cache, i, evicted);
}

/* Drops what is stale, and returns the region that holds `wanted`, which may be NULL. */
static struct rcache_region *reap_and_find(struct rcache *cache, const struct rcache_region *wanted)
{
    struct opal_list evicted;
    opal_list_init(&evicted);
    opal_lock(&rcache_watch_lock);
    unindex_stale(cache, &evicted);
    const size_t count = wanted ? count_up_to(cache, wanted) : 0;
    opal_unlock(&rcache_watch_lock);
    discard_all(cache, &evicted);
    return count > 0 && holds(cache->index[count - 1], wanted) ? cache->index[count - 1] : NULL;
}

void rcache_reap(struct rcache *cache)
{
    if (atomic_load_explicit(&cache->has_stale, memory_order_relaxed))
        reap_and_find(cache, NULL);
}

static void add_to_index(struct rcache *cache, struct rcache_region *region)
{
    if (cache->count == INDEX_CAPACITY && !evict_oldest(cache))
        return;
    struct opal_list evicted;
    opal_list_init(&evicted);
    opal_lock(&rcache_watch_lock);
    size_t position = count_up_to(cache, region);
    if (position > 0 && holds(region, cache->index[position - 1]))
        position--;
    while (position < cache->count && holds(region, cache->index[position]))
        unindex(cache, position, &evicted);
    memmove(&cache->index[position + 1], &cache->index[position],
            (cache->count - position) * sizeof(struct rcache_region *));
    cache->index[position] = region;
    cache->count++;
    region->is_indexed = true;
    opal_unlock(&rcache_watch_lock);
    discard_all(cache, &evicted);
}

static weft_status pin(struct rcache *cache, struct rcache_region *region)
{
    const size_t limit = cache->config.pin_limit;
    if (region->length > limit - (cache->pinned_bytes - cache->idle_bytes))
        return WEFT_ERR_LIMIT; /* no eviction could help */
    weft_status status;
    do {
        status = region->length > limit - cache->pinned_bytes
                     ? WEFT_ERR_LIMIT
                     : cache->config.pin(cache->config.context, region);
    } while (status == WEFT_ERR_LIMIT && evict_oldest(cache));
    if (status == WEFT_OK)
        cache->pinned_bytes += region->length;
    return status;
}

/* Pins a new region like `wanted`, with one user. */
static weft_status add_busy(struct rcache *cache, const struct rcache_region *wanted,
                            struct rcache_region **region)
{
    struct rcache_region *made = calloc(1, cache->config.region_size);
    if (!made)
        return WEFT_ERR_NO_MEMORY;
    *made = *wanted;
    made->users = 1;
    const weft_status status = pin(cache, made);
    if (status != WEFT_OK) {
        free(made);
        return status;
    }
    opal_list_append(&cache->busy, &made->link);
    *region = made;
    return WEFT_OK;
}

weft_status rcache_acquire_exact(struct rcache *cache, void *base, size_t length, unsigned access,
                                 struct rcache_region **region)
{
    if (length == 0 || length > PTRDIFF_MAX)
        return WEFT_ERR_INVALID;
    return add_busy(
        cache, &(struct rcache_region){.base = base, .length = length, .access = access}, region);
}

/* False if the pages could go without our hearing of it. */
static bool watch(const struct rcache *cache, const struct rcache_region *region)
{
    return opal_heap_locate(region->base, region->length, &(struct opal_heap_place){0}) ||
           (cache->is_watching && rcache_watch_range(start_of(region), end_of(region)));
}

weft_status rcache_acquire(struct rcache *cache, void *base, size_t length, unsigned access,
                           struct rcache_region **region)
{
    const size_t offset = (uintptr_t)base & (cache->page_size - 1);
    if (length == 0 || length > PTRDIFF_MAX)
        return WEFT_ERR_INVALID;
    const struct rcache_region wanted = {.base = (char *)base - offset,
                                         .length = opal_align_up(offset + length, cache->page_size),
                                         .access = access};
    const bool may_cache = !cache->is_watching || rcache_watch_is_current();
    struct rcache_region *found = may_cache ? reap_and_find(cache, &wanted) : NULL;
    if (found) {
        if (found->users++ == 0)
            cache->idle_bytes -= found->length;
        opal_list_remove(&found->link);
        opal_list_append(&cache->busy, &found->link);
        *region = found;
        return WEFT_OK;
    }
    const weft_status status = add_busy(cache, &wanted, region);
    if (status == WEFT_OK && may_cache && wanted.length <= cache->config.idle_limit &&
        watch(cache, &wanted))
        add_to_index(cache, *region);
    return status;
}

void rcache_release(struct rcache *cache, struct rcache_region *region)
{
    if (--region->users > 0)
        return;
    opal_list_remove(&region->link);
    if (!region->is_indexed) {
        discard(cache, region);
        return;
    }
    opal_list_append(&cache->idle, &region->link);
    cache->idle_bytes += region->length;
    while (cache->idle_bytes > cache->config.idle_limit)
        evict_oldest(cache);
}

weft_status rcache_create(const struct rcache_config *config, struct rcache **cache)
{
    struct rcache *made = calloc(1, sizeof *made);
    if (!made)
        return WEFT_ERR_NO_MEMORY;
    made->config = *config;
    made->page_size = (size_t)sysconf(_SC_PAGESIZE);
    opal_list_init(&made->busy);
    opal_list_init(&made->idle);
    made->listener.changed = mark_stale;
    made->is_watching = config->idle_limit > 0 && rcache_watch_join(&made->listener);
    made->heap_listener.released = note_release;
    opal_heap_listen(&made->heap_listener);
    *cache = made;
    return WEFT_OK;
}

void rcache_destroy(struct rcache *cache)
{
    opal_heap_stop_listening(&cache->heap_listener);
    if (cache->is_watching)
        rcache_watch_leave(&cache->listener);
    discard_all(cache, &cache->busy);
    discard_all(cache, &cache->idle);
    free(cache);
}
