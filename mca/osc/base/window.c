/* Picking a window's component, and knowing which memory belongs to a window. */
#include "mca/osc/osc.h"

#include <stdlib.h>
#include <string.h>

#include "mca/base/mca.h"
#include "opal/shm/bell.h"

/* Loaded with the first window, so that other programs do not pay for it. */
static struct mca_selection selection;

weft_status osc_window_create(struct pml_team *team, enum osc_flavor flavor,
                              const struct osc_part_spec *spec, struct osc_window **window)
{
    weft_status status = selection.count ? WEFT_OK : mca_select("osc", &selection);
    if (status != WEFT_OK)
        return status;
    struct osc_window draft = {.flavor = flavor,
                               .team = team,
                               .own = {.base = spec->base,
                                       .size = flavor == OSC_DYNAMIC ? PTRDIFF_MAX : spec->size,
                                       .unit = spec->unit,
                                       .is_mapped = true}};
    status = WEFT_ERR_UNSUPPORTED;
    for (size_t i = 0; i < selection.count && status == WEFT_ERR_UNSUPPORTED; i++) {
        const struct mca_component *component = selection.components[i];
        draft.ops = component->ops;
        status = draft.ops->create(&draft, spec, window);
        if (status == WEFT_OK)
            opal_trace(mca_verbosity("osc"), 1, "a window of %d ranks uses osc/%s", team->size,
                       component->name);
    }
    return status;
}

weft_status osc_window_destroy(struct osc_window *window)
{
    /* Late accesses of other members are checked against these until the component is done. */
    struct osc_range *attached = window->attached.all;
    const weft_status status = window->ops->destroy(window);
    free(attached);
    return status;
}

/* How many ranges start at or before `address`. */
static size_t ranges_up_to(const struct osc_ranges *ranges, uintptr_t address)
{
    size_t low = 0, high = ranges->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (ranges->all[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Both before and after a change of the ranges. */
static void publish(const struct osc_window *window)
{
    struct osc_published_ranges *published = window->published;
    if (!published)
        return;
    atomic_store_explicit(&published->address, (uintptr_t)window->attached.all,
                          memory_order_relaxed);
    atomic_store_explicit(&published->count, window->attached.count, memory_order_relaxed);
    atomic_fetch_add_explicit(&published->version, 1, memory_order_release);
    opal_full_fence();
}

static weft_status insert(struct osc_ranges *ranges, size_t at, struct osc_range range)
{
    if (ranges->count == ranges->capacity) {
        const size_t capacity = opal_max(8, 2 * ranges->count);
        struct osc_range *larger = realloc(ranges->all, capacity * sizeof *larger);
        if (!larger)
            return WEFT_ERR_NO_MEMORY;
        ranges->all = larger;
        ranges->capacity = capacity;
    }
    memmove(&ranges->all[at + 1], &ranges->all[at], (ranges->count - at) * sizeof range);
    ranges->all[at] = range;
    ranges->count++;
    return WEFT_OK;
}

weft_status osc_window_attach(struct osc_window *window, const void *base, size_t size)
{
    /* No bytes overlap nothing, wherever they start. */
    if (size == 0) {
        window->empty_attachments++;
        return WEFT_OK;
    }
    struct osc_ranges *ranges = &window->attached;
    const struct osc_range range = {(uintptr_t)base, (uintptr_t)base + size};
    const size_t at = ranges_up_to(ranges, range.start);
    if (range.end < range.start || (at > 0 && ranges->all[at - 1].end > range.start) ||
        (at < ranges->count && ranges->all[at].start < range.end))
        return WEFT_ERR_INVALID;
    publish(window);
    const weft_status status = insert(ranges, at, range);
    publish(window);
    return status;
}

weft_status osc_window_detach(struct osc_window *window, const void *base)
{
    struct osc_ranges *ranges = &window->attached;
    const size_t after = ranges_up_to(ranges, (uintptr_t)base);
    if (after == 0 || ranges->all[after - 1].start != (uintptr_t)base) {
        if (window->empty_attachments == 0)
            return WEFT_ERR_NOT_FOUND;
        window->empty_attachments--;
        return WEFT_OK;
    }
    publish(window);
    memmove(&ranges->all[after - 1], &ranges->all[after],
            (ranges->count - after) * sizeof *ranges->all);
    ranges->count--;
    publish(window);
    return WEFT_OK;
}

static bool holds_bytes(const struct osc_part *part, const struct osc_ranges *attached,
                        opal_int128 start, opal_int128 end)
{
    if (start < (uintptr_t)part->base || end > (uintptr_t)part->base + part->size)
        return false;
    if (!attached)
        return true;
    /* Ranges that touch count as one. */
    for (size_t i = ranges_up_to(attached, (uintptr_t)start);
         i > 0 && i <= attached->count && attached->all[i - 1].start <= start; i++) {
        start = attached->all[i - 1].end;
        if (start >= end)
            return true;
    }
    return false;
}

bool osc_part_holds(const struct osc_part *part, const struct osc_ranges *attached,
                    const struct opal_run *run)
{
    const opal_int128 first = run->offset,
                      last = first + (opal_int128)(run->count - 1) * run->stride;
    if (holds_bytes(part, attached, first < last ? first : last,
                    (first < last ? last : first) + run->length))
        return true;
    for (size_t i = 0; i < run->count; i++) {
        const opal_int128 start = first + (opal_int128)i * run->stride;
        if (!holds_bytes(part, attached, start, start + run->length))
            return false;
    }
    return true;
}

struct buffer_check {
    const struct osc_part *part;
    const struct osc_ranges *attached;
    const void *base;
};

static bool holds_run(void *argument, const struct opal_run *run)
{
    const struct buffer_check *check = argument;
    struct opal_run absolute = *run;
    absolute.offset = (ptrdiff_t)opal_displace(check->base, run->offset);
    return osc_part_holds(check->part, check->attached, &absolute);
}

bool osc_part_holds_buffer(const struct osc_part *part, const struct osc_ranges *attached,
                           const struct opal_buffer *buffer)
{
    return opal_buffer_walk(buffer, 0, buffer->bytes, holds_run,
                            &(struct buffer_check){part, attached, buffer->base});
}
