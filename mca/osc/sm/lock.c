/* Locks on one member's part, and on all. */
#include "mca/osc/sm/sm.h"

static weft_status lock_one(struct sm_window *window, int rank, enum osc_lock kind,
                            uint64_t patience_ns)
{
    const struct pml_route anyone = {window->base.team, PML_CHANNEL_WINDOW, PML_ANY_SOURCE, 0};
    return osc_lock_wait(&window->members[rank].lock, kind, &anyone, &window->header->sleepers,
                         patience_ns);
}

static void unlock_first(struct sm_window *window, int count)
{
    for (int rank = 0; rank < count; rank++)
        osc_unlock(&window->members[rank].lock, OSC_LOCK_SHARED);
    sm_notify(window);
}

/* A writer that holds a later member may be waiting for an earlier one. So if one takes long, the
 * earlier ones are given back until it is free. */
static weft_status lock_all(struct sm_window *window)
{
    uint64_t patience_ns = OSC_TURN_MIN_NS;
    for (int rank = 0; rank < window->base.team->size; rank++) {
        weft_status status = lock_one(window, rank, OSC_LOCK_SHARED, rank ? patience_ns : 0);
        if (status == WEFT_OK)
            continue;
        unlock_first(window, rank);
        if (status == WEFT_ERR_TIMEOUT)
            status = lock_one(window, rank, OSC_LOCK_SHARED, 0);
        if (status != WEFT_OK)
            return status;
        sm_unlock(&window->base, rank, OSC_LOCK_SHARED);
        patience_ns = opal_min(2 * patience_ns, OSC_PATIENCE_MAX_NS);
        rank = -1;
    }
    return WEFT_OK;
}

weft_status sm_lock(struct osc_window *base, int rank, enum osc_lock kind)
{
    struct sm_window *window = sm_window_of(base);
    return rank == OSC_ALL_RANKS ? lock_all(window) : lock_one(window, rank, kind, 0);
}

weft_status sm_unlock(struct osc_window *base, int rank, enum osc_lock kind)
{
    struct sm_window *window = sm_window_of(base);
    if (rank == OSC_ALL_RANKS) {
        unlock_first(window, base->team->size);
        return base->team->error;
    }
    osc_unlock(&window->members[rank].lock, kind);
    sm_notify(window);
    return base->team->error;
}
