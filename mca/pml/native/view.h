/* Views: a worker's mappings of the regions that peers on its host have allocated. */
#ifndef MCA_PML_NATIVE_VIEW_H
#define MCA_PML_NATIVE_VIEW_H

#include "mca/pml/native/region.h"
#include "opal/shm/heap.h"

struct native_view {
    struct native_view *chain;
    weft_endpoint endpoint;
    struct pml_peer *peer;
    const struct opal_bell *bell; /* the peer's */
    struct native_header *header; /* NULL if the region cannot be mapped */
    char *data;
    struct native_key key;
    struct opal_heap_view mapping;
    struct opal_list link;
};

/* By the indexes in the two handles, so a region meets the view of the last that had its index. */
static inline struct native_view **native_view_bucket(weft_worker *worker, weft_endpoint endpoint,
                                                      uint64_t region)
{
    return &worker
                ->view_buckets[((uint32_t)endpoint * 97 + (uint32_t)region) % NATIVE_VIEW_BUCKETS];
}

/* In line, since a call of memcmp would cost as much as all the rest of a short access. */
OPAL_INLINE bool native_keys_differ(const void *first, const void *second)
{
    typedef uint64_t words __attribute__((vector_size(16), aligned(1), may_alias));
    const words *a = first, *b = second;
    words difference = {0};
#pragma GCC unroll 8
    for (size_t i = 0; i < sizeof(struct native_key) / sizeof(words); i++)
        difference |= a[i] ^ b[i];
    return (difference[0] | difference[1]) != 0;
}

/* `key` is unchecked and may be unaligned. NULL if there is none. */
OPAL_INLINE struct native_view *native_view_find(weft_worker *worker, weft_endpoint endpoint,
                                                 const void *key)
{
    uint64_t region;
    memcpy(&region, (const char *)key + offsetof(struct native_key, region), sizeof region);
    struct native_view *view = *native_view_bucket(worker, endpoint, region);
    while (view && opal_unlikely(view->endpoint != endpoint || native_keys_differ(&view->key, key)))
        view = view->chain;
    return view;
}

/* For a peer that is connected. Finds or makes the view; NULL unless the region is mapped. */
struct native_view *native_view_get(struct pml_peer *peer, const struct native_key *key);

void native_view_destroy(struct native_view *view);
void native_views_purge(const struct pml_peer *peer);

/* So that an access that has returned precedes the next. It costs nothing on x86. */
static inline void native_order_accesses(void)
{
#ifndef __SANITIZE_THREAD__ /* GCC's ThreadSanitizer refuses it */
    atomic_thread_fence(memory_order_acq_rel);
#endif
}

/* Makes an access that the key permits; `local` may be NULL for an atomic. If the region has been
 * withdrawn, the view is destroyed. See struct native_header for the two looks at the flag. */
OPAL_INLINE weft_status native_view_access(struct native_view *view, unsigned verb, uint64_t offset,
                                           void *local, size_t length, struct btl_atomic atomic)
{
    const atomic_bool *is_open = &view->header->is_open;
    char *remote = view->data + offset;
    if (opal_likely(atomic_load_explicit(is_open, memory_order_relaxed))) {
        if (verb == NATIVE_PUT) {
            opal_copy(remote, local, length);
        } else if (verb == NATIVE_GET) {
            opal_copy(local, remote, length);
        } else {
            const uint64_t old = native_apply(remote, verb, atomic.operand, atomic.expected);
            if (local)
                memcpy(local, &old, sizeof old);
        }
        opal_bell_fence(view->bell);
        native_order_accesses();
        if (opal_likely(atomic_load_explicit(is_open, memory_order_relaxed)))
            return WEFT_OK;
    }
    native_view_destroy(view);
    return WEFT_ERR_DENIED;
}

#endif
