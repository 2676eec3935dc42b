#include "opal/shm/views.h"

char *opal_views_find(struct opal_views *views, pid_t owner, const struct opal_heap_extent *extent,
                      uint64_t address, size_t length)
{
    const uint64_t into = address - extent->base;
    if (into >= extent->length || length > extent->length - into)
        return NULL;
    size_t at = 0;
    while (at < OPAL_VIEWS - 1 && memcmp(&views->kept[at].extent, extent, sizeof *extent) != 0)
        at++;
    struct opal_kept_view found = views->kept[at];
    if (memcmp(&found.extent, extent, sizeof *extent) != 0) {
        const struct opal_heap_place place = {extent->device, extent->inode, extent->offset, owner,
                                              (int32_t)extent->fd};
        opal_heap_unmap(&found.view);
        found.extent = *extent;
        opal_heap_map(&place, extent->length, &found.view);
    }
    memmove(&views->kept[1], &views->kept[0], at * sizeof found);
    views->kept[0] = found;
    return found.view.base ? found.view.base + into : NULL;
}

void opal_views_clear(struct opal_views *views)
{
    for (size_t i = 0; i < OPAL_VIEWS; i++)
        opal_heap_unmap(&views->kept[i].view);
    *views = (struct opal_views){0};
}
