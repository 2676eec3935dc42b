/* The buffers of another process's shared heap that this one has mapped lately. The caller does the
 * locking. */
#ifndef OPAL_SHM_VIEWS_H
#define OPAL_SHM_VIEWS_H

#include <sys/types.h>

#include "opal/shm/heap.h"

enum { OPAL_VIEWS = 8 };

/* Ready when zeroed. The latest comes first. */
struct opal_views {
    struct opal_kept_view {
        struct opal_heap_extent extent;
        struct opal_heap_view view; /* empty if it could not be mapped */
    } kept[OPAL_VIEWS];
};

/* Where the bytes at `address` of process `owner` are in this one, until OPAL_VIEWS other buffers
 * have been asked for. NULL if they cannot be mapped, or lie outside `extent`, which is unchecked.
 */
OPAL_API char *opal_views_find(struct opal_views *views, pid_t owner,
                               const struct opal_heap_extent *extent, uint64_t address,
                               size_t length);

OPAL_API void opal_views_clear(struct opal_views *views);

#endif
