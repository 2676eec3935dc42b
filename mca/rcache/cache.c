/* The index is sorted by access and address, and no region in it holds another of equal access. So
 * the last one that starts at or before an address is the only one worth a look.
 *
 * Neighbouring regions are never merged. MADV_DONTNEED is reported before it takes effect, so a
 * region wider than the caller's buffer could pin pages that another thread is about to drop.
 *
 * Only the owner touches the index. Other threads leave it the ranges that have changed, so a hit
 * takes no lock. It does take a system call, unless the pages are *sure*: an unmap is reported
 * after the fact, and meanwhile another thread may map the address again and bring it here. Pages
 * are sure where that cannot happen:
 *  - in the shared heap, which tells us before it lets go;
 *  - below the program break, which an allocator cannot move up again while one of its threads is
 *    still inside the call that moved it down;
 *  - within the buffer of every present user of the region, which has stayed mapped since that
 *    user's own check. */
#include "mca/rcache/rcache.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/rcache/watch.h"
#include "opal/shm/heap.h"

enum { CHANGES_MAX = 128, MAPPINGS_KEPT = 64 };

struct changes {
    size_t count;
    struct rcache_range ranges[CHANGES_MAX];
};

struct rcache {
    struct rcache_config config;
    struct rcache_listener listener;
    struct opal_heap_listener heap_listener;
    bool is_watching;
    size_t page_size;
    size_t pinned_bytes, idle_bytes;
    struct opal_list busy;
    struct opal_list idle; /* least recently used first */
    size_t count, capacity;
    struct rcache_region **index;
    /* Known to be watched, which spares a miss the reading of /proc. */
    struct rcache_mapping mappings[MAPPINGS_KEPT];
    size_t mappings_added;

    /* These change only under rcache_watch_lock. */
    atomic_bool has_changes;
    struct changes changes;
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

/* How many indexed regions sort at or before one with that access and start. */
static size_t count_up_to(const struct rcache *cache, unsigned access, uintptr_t start)
{
    size_t low = 0;
    size_t high = cache->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        const struct rcache_region *region = cache->index[middle];
        if (region->access < access || (region->access == access && start_of(region) <= start))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Once the list is full, its last range grows to cover all further ones. */
static void note_change(struct rcache_listener *listener, uintptr_t start, uintptr_t end)
{
    struct rcache *cache = opal_container_of(listener, struct rcache, listener);
    struct changes *changes = &cache->changes;
    struct rcache_range *last = &changes->ranges[CHANGES_MAX - 1];
    if (changes->count < CHANGES_MAX)
        changes->ranges[changes->count++] = (struct rcache_range){start, end};
    else
        *last = (struct rcache_range){opal_min(last->start, start), opal_max(last->end, end)};
    atomic_store_explicit(&cache->has_changes, true, memory_order_relaxed);
    /* Pairs with the owner's acquire, before it reaps. */
    atomic_store_explicit(cache->config.alarm, true, memory_order_release);
}

static void note_release(struct opal_heap_listener *listener, uintptr_t start, uintptr_t end)
{
    struct rcache *cache = opal_container_of(listener, struct rcache, heap_listener);
    opal_lock(&rcache_watch_lock);
    note_change(&cache->listener, start, end);
    opal_unlock(&rcache_watch_lock);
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

/* An idle region is unpinned now, and a busy one when it is released. */
static void unindex(struct rcache *cache, size_t position)
{
    struct rcache_region *region = cache->index[position];
    cache->count--;
    memmove(&cache->index[position], &cache->index[position + 1],
            (cache->count - position) * sizeof(struct rcache_region *));
    region->is_indexed = false;
    if (region->users == 0) {
        cache->idle_bytes -= region->length;
        opal_list_remove(&region->link);
        discard(cache, region);
    }
}

static bool evict_oldest(struct rcache *cache)
{
    if (opal_list_is_empty(&cache->idle))
        return false;
    const struct rcache_region *oldest =
        opal_container_of(cache->idle.next, struct rcache_region, link);
    unindex(cache, count_up_to(cache, oldest->access, start_of(oldest)) - 1);
    return true;
}

/* Goes through the index from the back, with one bisection for each kind of access. */
static void drop_range(struct rcache *cache, struct rcache_range range)
{
    for (size_t left = cache->count; left > 0;) {
        const unsigned access = cache->index[left - 1]->access;
        left = count_up_to(cache, access, range.end - 1);
        while (left > 0 && cache->index[left - 1]->access == access &&
               end_of(cache->index[left - 1]) > range.start)
            unindex(cache, --left);
        left = access > 0 ? count_up_to(cache, access - 1, UINTPTR_MAX) : 0;
    }
    /* Of a mapping, the part below the change stays known, which is most of a heap that shrinks. */
    for (size_t i = 0; i < MAPPINGS_KEPT; i++) {
        struct rcache_range *known = &cache->mappings[i].range;
        if (known->start < range.end && range.start < known->end)
            known->end = opal_max(range.start, known->start);
    }
}

static OPAL_COLD void apply_changes(struct rcache *cache)
{
    opal_lock(&rcache_watch_lock);
    const struct changes changes = cache->changes;
    cache->changes.count = 0;
    atomic_store_explicit(&cache->has_changes, false, memory_order_relaxed);
    opal_unlock(&rcache_watch_lock);
    for (size_t i = 0; i < changes.count; i++)
        drop_range(cache, changes.ranges[i]);
}

void rcache_reap(struct rcache *cache)
{
    /* In this order: munmap returns once its event is read, which is before we are told. */
    if (atomic_load(&rcache_watch_is_reading) || atomic_load(&cache->has_changes))
        apply_changes(cache);
}

static struct rcache_region *find(struct rcache *cache, const struct rcache_region *wanted)
{
    rcache_reap(cache);
    const size_t count = count_up_to(cache, wanted->access, start_of(wanted));
    return count > 0 && holds(cache->index[count - 1], wanted) ? cache->index[count - 1] : NULL;
}

static bool grow_index(struct rcache *cache)
{
    const size_t capacity = opal_max(2 * cache->capacity, 256);
    struct rcache_region **index = realloc(cache->index, capacity * sizeof(struct rcache_region *));
    if (index) {
        cache->index = index;
        cache->capacity = capacity;
    }
    return index;
}

static void add_to_index(struct rcache *cache, struct rcache_region *region)
{
    if (cache->count == cache->capacity && !grow_index(cache))
        return;
    size_t position = count_up_to(cache, region->access, start_of(region));
    if (position > 0 && holds(region, cache->index[position - 1]))
        position--;
    while (position < cache->count && holds(region, cache->index[position]))
        unindex(cache, position);
    memmove(&cache->index[position + 1], &cache->index[position],
            (cache->count - position) * sizeof(struct rcache_region *));
    cache->index[position] = region;
    cache->count++;
    region->is_indexed = true;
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

static const struct rcache_mapping *watched_mapping(struct rcache *cache, struct rcache_range range)
{
    for (size_t i = 0; i < MAPPINGS_KEPT; i++)
        if (cache->mappings[i].range.start <= range.start &&
            range.end <= cache->mappings[i].range.end)
            return &cache->mappings[i];
    struct rcache_mapping found;
    if (!rcache_watch_range(range, &found))
        return NULL;
    struct rcache_mapping *kept = &cache->mappings[cache->mappings_added++ % MAPPINGS_KEPT];
    *kept = found;
    return kept;
}

/* False if the pages could go without our hearing of it. */
static bool watch(struct rcache *cache, struct rcache_region *region)
{
    region->is_always_sure =
        opal_heap_locate(region->base, region->length, &(struct opal_heap_place){0});
    if (region->is_always_sure || !cache->is_watching)
        return region->is_always_sure;
    const struct rcache_mapping *mapping =
        watched_mapping(cache, (struct rcache_range){start_of(region), end_of(region)});
    region->is_always_sure = mapping && mapping->is_break &&
                             end_of(region) <= opal_align_up((uintptr_t)sbrk(0), cache->page_size);
    return mapping;
}

static bool is_sure(const struct rcache_region *region, const struct rcache_region *wanted)
{
    return region->is_always_sure || (region->users > 0 && region->sure_start <= start_of(wanted) &&
                                      end_of(wanted) <= region->sure_end);
}

static void add_user(struct rcache *cache, struct rcache_region *region,
                     const struct rcache_region *wanted)
{
    if (region->users++ > 0) {
        region->sure_start = opal_max(region->sure_start, start_of(wanted));
        region->sure_end = opal_min(region->sure_end, end_of(wanted));
        return;
    }
    region->sure_start = start_of(wanted);
    region->sure_end = end_of(wanted);
    cache->idle_bytes -= region->length;
    opal_list_remove(&region->link);
    opal_list_append(&cache->busy, &region->link);
}

weft_status rcache_acquire(struct rcache *cache, void *base, size_t length, unsigned access,
                           struct rcache_region **region)
{
    const size_t offset = (uintptr_t)base & (cache->page_size - 1);
    if (length == 0 || length > PTRDIFF_MAX)
        return WEFT_ERR_INVALID;
    struct rcache_region wanted = {.base = (char *)base - offset,
                                   .length = opal_align_up(offset + length, cache->page_size),
                                   .access = access};
    struct rcache_region *found = find(cache, &wanted);
    bool may_cache = true;
    if (cache->is_watching && !(found && is_sure(found, &wanted))) {
        may_cache = rcache_watch_is_current();
        found = may_cache ? find(cache, &wanted) : NULL;
    }
    if (found) {
        add_user(cache, found, &wanted);
        *region = found;
        return WEFT_OK;
    }
    wanted.sure_start = start_of(&wanted);
    wanted.sure_end = end_of(&wanted);
    const weft_status status = add_busy(cache, &wanted, region);
    if (status == WEFT_OK && may_cache && wanted.length <= cache->config.idle_limit &&
        watch(cache, *region))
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
    made->listener.changed = note_change;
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
    free(cache->index);
    free(cache);
}
