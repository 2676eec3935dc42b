/* Picking a window's component, and knowing which memory belongs to a window. */
#include "mca/osc/osc.h"

#include <stdlib.h>
#include <string.h>

#include "mca/base/mca.h"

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
    struct osc_range *attached = window->attached;
    const weft_status status = window->ops->destroy(window);
    free(attached);
    return status;
}

/* How many attached ranges start at or before `address`. */
static size_t ranges_up_to(const struct osc_window *window, uintptr_t address)
{
    size_t low = 0, high = window->attached_count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (window->attached[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

weft_status osc_window_attach(struct osc_window *window, const void *base, size_t size)
{
    /* No bytes overlap nothing, wherever they start. */
    if (size == 0) {
        window->empty_attachments++;
        return WEFT_OK;
    }
    const struct osc_range range = {(uintptr_t)base, (uintptr_t)base + size};
    const size_t at = ranges_up_to(window, range.start), count = window->attached_count;
    if (range.end < range.start || (at > 0 && window->attached[at - 1].end > range.start) ||
        (at < count && window->attached[at].start < range.end))
        return WEFT_ERR_INVALID;
    if (count == window->attached_capacity) {
        const size_t capacity = opal_max(8, 2 * count);
        struct osc_range *larger = realloc(window->attached, capacity * sizeof *larger);
        if (!larger)
            return WEFT_ERR_NO_MEMORY;
        window->attached = larger;
        window->attached_capacity = capacity;
    }
    memmove(&window->attached[at + 1], &window->attached[at], (count - at) * sizeof range);
    window->attached[at] = range;
    window->attached_count++;
    return WEFT_OK;
}

weft_status osc_window_detach(struct osc_window *window, const void *base)
{
    const size_t after = ranges_up_to(window, (uintptr_t)base);
    if (after == 0 || window->attached[after - 1].start != (uintptr_t)base) {
        if (window->empty_attachments == 0)
            return WEFT_ERR_NOT_FOUND;
        window->empty_attachments--;
        return WEFT_OK;
    }
    memmove(&window->attached[after - 1], &window->attached[after],
            (window->attached_count - after) * sizeof *window->attached);
    window->attached_count--;
    return WEFT_OK;
}

static bool holds_bytes(const struct osc_window *window, opal_int128 start, opal_int128 end)
{
    const struct osc_part *own = &window->own;
    if (start < (uintptr_t)own->base || end > (uintptr_t)own->base + own->size)
        return false;
    if (window->flavor != OSC_DYNAMIC)
        return true;
    /* Ranges that touch count as one. */
    for (size_t i = ranges_up_to(window, (uintptr_t)start);
         i > 0 && i <= window->attached_count && window->attached[i - 1].start <= start; i++) {
        start = window->attached[i - 1].end;
        if (start >= end)
            return true;
    }
    return false;
}

bool osc_window_holds(const struct osc_window *window, const struct opal_run *run)
{
    const opal_int128 first = run->offset,
                      last = first + (opal_int128)(run->count - 1) * run->stride;
    if (holds_bytes(window, first < last ? first : last,
                    (first < last ? last : first) + run->length))
        return true;
    for (size_t i = 0; i < run->count; i++) {
        const opal_int128 start = first + (opal_int128)i * run->stride;
        if (!holds_bytes(window, start, start + run->length))
            return false;
    }
    return true;
}
