/* The three ways to synchronise. A call first tells all its targets, and then waits for each. */
#include "mca/osc/rdma/rdma.h"

#include "opal/shm/bell.h"

static weft_status take_error(struct rdma_window *window)
{
    const weft_status error = window->error;
    window->error = WEFT_OK;
    return error;
}

/* Peers are only ever added at the front, so the walk survives a wait. */
#define FOR_PEERS(peer, window, rank)                                                 \
    for (struct rdma_peer * (peer) = (rank) == OSC_ALL_RANKS ? (window)->first_peer   \
                                                             : (window)->peers[rank]; \
         (peer); (peer) = (rank) == OSC_ALL_RANKS ? (peer)->next : NULL)

void rdma_sync(struct osc_window *base)
{
    pml_progress_or_yield(base->team->worker);
    opal_full_fence();
}

weft_status rdma_flush(struct osc_window *base, int rank, bool is_local)
{
    struct rdma_window *window = rdma_window_of(base);
    bool has_waited = false;
    FOR_PEERS(peer, window, rank)
    {
        if (peer->needs_flush && !is_local) {
            peer->needs_flush = false;
            rdma_ask(peer, &(struct record){.kind = RECORD_FLUSH});
        }
        if (!is_local || peer->unfinished.count)
            rdma_send(peer);
    }
    FOR_PEERS(peer, window, rank)
    {
        const struct tally *tally = is_local ? &peer->unfinished : &peer->unconfirmed;
        has_waited |= tally->count > 0;
        /* Another thread may have added to the frame while this one waited. */
        if (tally->count)
            rdma_send(peer);
        rdma_await(window, tally);
    }
    if (!has_waited)
        rdma_sync(base);
    return take_error(window);
}

weft_status rdma_fence(struct osc_window *base)
{
    const weft_status error = rdma_flush(base, OSC_ALL_RANKS, false);
    const weft_status status = coll_barrier(base->team);
    return status != WEFT_OK ? status : error;
}

/* Before a record that ends an epoch. What is in frames comes before it anyway. */
static void await_unordered(struct rdma_peer *peer)
{
    if (!peer->has_unordered)
        return;
    peer->has_unordered = false;
    rdma_send(peer);
    rdma_await(peer->window, &peer->unconfirmed);
}

/* Waits until the record has left, since the caller may now compute for a long time. */
static void tell(struct rdma_window *window, const struct osc_group *group, enum record_kind kind)
{
    for (int i = 0; i < group->size; i++) {
        struct rdma_peer *peer = rdma_peer(window, group->ranks[i]);
        if (kind == RECORD_COMPLETE)
            await_unordered(peer);
        rdma_write(peer, &(struct record){.kind = kind});
        rdma_send(peer);
    }
    for (int i = 0; i < group->size; i++)
        rdma_await(window, &window->peers[group->ranks[i]]->unsent);
}

weft_status rdma_post(struct osc_window *base, const struct osc_group *origins)
{
    tell(rdma_window_of(base), origins, RECORD_POST);
    return WEFT_OK;
}

static bool has_posted(void *argument)
{
    const struct rdma_peer *peer = argument;
    return peer->posts > 0;
}

weft_status rdma_start(struct osc_window *base, const struct osc_group *targets)
{
    for (int i = 0; i < targets->size; i++) {
        struct rdma_peer *peer = rdma_peer(rdma_window_of(base), targets->ranks[i]);
        rdma_wait_on(peer, has_posted);
        peer->posts--;
    }
    return WEFT_OK;
}

weft_status rdma_complete(struct osc_window *base, const struct osc_group *targets)
{
    struct rdma_window *window = rdma_window_of(base);
    tell(window, targets, RECORD_COMPLETE);
    for (int i = 0; i < targets->size; i++) {
        struct rdma_peer *peer = window->peers[targets->ranks[i]];
        /* Only in a dynamic window can a target refuse, and this call has to report that. */
        if (base->flavor == OSC_DYNAMIC && peer->needs_flush)
            window->error = rdma_flush(base, peer->rank, false);
        peer->needs_flush = false;
        rdma_await(window, &peer->unfinished);
    }
    return take_error(window);
}

struct collection {
    const struct rdma_window *window;
    int origins;
};

static bool have_completed(void *argument)
{
    const struct collection *collection = argument;
    return collection->window->completions >= collection->origins;
}

bool rdma_collect(struct osc_window *base, int origins, bool waits)
{
    struct rdma_window *window = rdma_window_of(base);
    struct collection collection = {window, origins};
    if (waits)
        pml_wait_until(window->worker, have_completed, &collection);
    else
        pml_progress_or_yield(window->worker);
    if (!have_completed(&collection))
        return false;
    window->completions -= origins;
    return true;
}

static bool is_granted(void *argument)
{
    const struct rdma_peer *peer = argument;
    return peer->lock != LOCK_ASKED;
}

static void acquire(struct rdma_peer *peer, enum record_kind kind, enum osc_lock lock)
{
    if (peer->lock == LOCK_NONE) {
        peer->lock = LOCK_ASKED;
        rdma_write(peer, &(struct record){.kind = kind, .lock = lock});
        rdma_send(peer);
    }
    rdma_wait_on(peer, is_granted);
}

void rdma_lock_part(struct rdma_peer *peer)
{
    acquire(peer, RECORD_LOCK_PART, OSC_LOCK_SHARED);
}

/* A lock on all ranks costs nothing for those that are never accessed. The own part is open to
 * loads and stores, and so is locked at once. */
weft_status rdma_lock(struct osc_window *base, int rank, enum osc_lock lock)
{
    struct rdma_window *window = rdma_window_of(base);
    window->locks_all = rank == OSC_ALL_RANKS;
    acquire(rdma_peer(window, window->locks_all ? base->team->rank : rank), RECORD_LOCK, lock);
    return WEFT_OK;
}

weft_status rdma_unlock(struct osc_window *base, int rank, enum osc_lock lock)
{
    struct rdma_window *window = rdma_window_of(base);
    window->locks_all = false;
    FOR_PEERS(peer, window, rank)
    {
        if (peer->lock != LOCK_HELD)
            continue;
        await_unordered(peer);
        peer->lock = LOCK_NONE;
        peer->needs_flush = false;
        rdma_ask(peer, &(struct record){.kind = RECORD_UNLOCK, .lock = lock});
    }
    return rdma_flush(base, rank, false);
}
