/* The shared heap: long buffers of the program's that the other processes of the host can map,
 * without a call by their owner. Any thread.
 *
 * All lie in one nameless file. A place in that file is never given to other pages, and a buffer's
 * pages go when its owner gives them up. So a view may be kept for as long as is useful, and nobody
 * has to be told when it is stale.
 *
 * To the program a buffer is like private memory: a forked child gets a copy. */
#ifndef OPAL_SHM_HEAP_H
#define OPAL_SHM_HEAP_H

#include "opal/list.h"

/* `alignment` is a power of two. NULL if the system has no such memory to give. */
OPAL_API void *opal_heap_allocate(size_t size, size_t alignment);

/* WEFT_ERR_NOT_FOUND if `base` lies outside the heap, and WEFT_ERR_INVALID if it lies inside but no
 * live buffer starts there. */
OPAL_API weft_status opal_heap_free(void *base);

/* What another process needs to map some bytes of the heap. Plain data. */
struct opal_heap_place {
    uint64_t device, inode; /* of the file */
    uint64_t offset;
    int32_t pid, fd;
};

/* False unless all the bytes lie in one live buffer. */
OPAL_API bool opal_heap_locate(const void *base, size_t length, struct opal_heap_place *place);

/* A whole buffer, so that one mapping serves any part of it. Plain data, without padding. */
struct opal_heap_extent {
    uint32_t device, fd;
    uint64_t inode, offset, length;
    uint64_t base; /* in its owner */
};

/* As opal_heap_locate. */
OPAL_API bool opal_heap_describe(const void *base, size_t length, struct opal_heap_extent *extent);

struct opal_heap_view {
    char *base; /* NULL if nothing is mapped */
    size_t length;
};

/* False if the owner is not to be found in /proc, or its files are closed to this process. */
OPAL_API bool opal_heap_map(const struct opal_heap_place *place, size_t length,
                            struct opal_heap_view *view);

/* Harmless on a zeroed view. */
OPAL_API void opal_heap_unmap(struct opal_heap_view *view);

/* For those who pin a buffer's pages. `released` is called before these go, on the thread that
 * frees them; it must not call the heap. */
struct opal_heap_listener {
    struct opal_list link;
    void (*released)(struct opal_heap_listener *listener, uintptr_t start, uintptr_t end);
};

OPAL_API void opal_heap_listen(struct opal_heap_listener *listener);
OPAL_API void opal_heap_stop_listening(struct opal_heap_listener *listener);

#endif
