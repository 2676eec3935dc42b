/* The three ways to synchronise. A call first tells all its targets, and then waits for each.
 *
 * A target serves one origin's records in order, so a record that ends an epoch comes after the
 * accesses in frames. Transfers go their own way, perhaps over other rails, and are awaited first:
 * a put's ends only when its bytes are in the target's memory. */
#include "mca/osc/rdma/rdma.h"

#include "opal/clock.h"
#include "opal/shm/bell.h"

/* What a call that completes accesses returns, after waits that gave `status`. A failure of the
 * team ends accesses without their effect, and so counts even if no wait saw it. */
static weft_status take_error(struct rdma_window *window, weft_status status)
{
    const weft_status error = window->error;
    window->error = WEFT_OK;
    if (opal_unlikely(rdma_has_failed(window)))
        return rdma_unwind(window, window->base.team->error);
    return status != WEFT_OK ? status : error;
}

/* These two walk the peers that `rank` names. Peers are only ever added at the front, so the walk
 * survives a wait. */
static struct rdma_peer *first_peer(const struct rdma_window *window, int rank)
{
    return rank == OSC_ALL_RANKS ? window->first_peer : osc_rank_map_get(&window->peers, rank);
}

static struct rdma_peer *next_peer(const struct rdma_peer *peer, int rank)
{
    return rank == OSC_ALL_RANKS ? peer->next : NULL;
}

void rdma_sync(struct osc_window *base)
{
    pml_progress_or_yield(base->team->worker);
    opal_full_fence();
}

static void ask_for_flush(struct rdma_peer *peer)
{
    if (peer->needs_flush)
        rdma_ask(peer, &(struct record){.kind = RECORD_FLUSH});
    peer->needs_flush = false;
}

weft_status rdma_flush(struct osc_window *base, int rank, bool is_local)
{
    struct rdma_window *window = rdma_window_of(base);
    struct rdma_peer *const first = first_peer(window, rank);
    for (struct rdma_peer *peer = first; peer; peer = next_peer(peer, rank)) {
        if (!is_local)
            ask_for_flush(peer);
        if (!is_local || peer->unfinished.count)
            rdma_send(peer);
    }
    bool has_waited = false;
    weft_status status = WEFT_OK;
    for (struct rdma_peer *peer = first; peer && status == WEFT_OK; peer = next_peer(peer, rank)) {
        const struct tally *tally = is_local ? &peer->unfinished : &peer->unconfirmed;
        if (tally->count == 0)
            continue;
        has_waited = true;
        rdma_send(peer); /* another thread may have added to the frame while this one waited */
        status = rdma_await(peer, tally);
    }
    if (!has_waited)
        rdma_sync(base);
    return take_error(window, status);
}

/* A refusal does not excuse a member from the barrier. */
weft_status rdma_fence(struct osc_window *base)
{
    const weft_status error = rdma_flush(base, OSC_ALL_RANKS, false);
    const weft_status status = rdma_unwind(rdma_window_of(base), coll_barrier(base->team));
    return status != WEFT_OK ? status : error;
}

/* Before a record that ends an epoch. */
static weft_status await_transfers(struct rdma_peer *peer)
{
    if (!peer->has_unordered)
        return WEFT_OK;
    peer->has_unordered = false;
    rdma_send(peer);
    return rdma_await(peer, &peer->unconfirmed);
}

/* Waits until the records have left, since the caller may now compute for a long time. */
static weft_status await_sent(struct rdma_window *window, const struct osc_group *group)
{
    weft_status status = WEFT_OK;
    for (int i = 0; i < group->size && status == WEFT_OK; i++) {
        struct rdma_peer *peer = rdma_peer(window, group->ranks[i]);
        status = rdma_await(peer, &peer->unsent);
    }
    return rdma_unwind(window, status != WEFT_OK ? status : window->base.team->error);
}

weft_status rdma_post(struct osc_window *base, const struct osc_group *origins)
{
    struct rdma_window *window = rdma_window_of(base);
    for (int i = 0; i < origins->size; i++) {
        struct rdma_peer *peer = rdma_peer(window, origins->ranks[i]);
        rdma_write(peer, &(struct record){.kind = RECORD_POST});
        rdma_send(peer);
    }
    return await_sent(window, origins);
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
        const weft_status status = rdma_wait_on(peer, has_posted);
        if (status != WEFT_OK)
            return status;
        peer->posts--;
    }
    return WEFT_OK;
}

/* It waits for the targets to apply the updates only if it may have a refusal to report. */
weft_status rdma_complete(struct osc_window *base, const struct osc_group *targets)
{
    struct rdma_window *window = rdma_window_of(base);
    for (int i = 0; i < targets->size; i++) {
        struct rdma_peer *peer = rdma_peer(window, targets->ranks[i]);
        const weft_status status = await_transfers(peer);
        if (status != WEFT_OK)
            return status;
        if (window->may_refuse)
            ask_for_flush(peer);
        peer->needs_flush = false;
        rdma_write(peer, &(struct record){.kind = RECORD_COMPLETE});
        rdma_send(peer);
    }
    weft_status status = await_sent(window, targets);
    for (int i = 0; i < targets->size && status == WEFT_OK; i++) {
        struct rdma_peer *peer = rdma_peer(window, targets->ranks[i]);
        status = rdma_await(peer, window->may_refuse ? &peer->unconfirmed : &peer->unfinished);
    }
    return take_error(window, status);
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

weft_status rdma_collect(struct osc_window *base, int origins, bool waits)
{
    struct rdma_window *window = rdma_window_of(base);
    struct collection collection = {window, origins};
    const struct pml_route anyone = {base->team, PML_CHANNEL_WINDOW, PML_ANY_SOURCE, TAG_FRAME};
    if (waits)
        pml_wait_on(&anyone, have_completed, &collection, NULL);
    else
        pml_progress_or_yield(window->worker);
    if (!have_completed(&collection))
        return rdma_has_failed(window) ? rdma_unwind(window, base->team->error) : WEFT_IN_PROGRESS;
    window->completions -= origins;
    return WEFT_OK;
}

static bool is_granted(void *argument)
{
    const struct rdma_peer *peer = argument;
    return peer->lock != LOCK_ASKED;
}

/* A target lets a reader pass a writer only while it handles a record, so the reader reminds it:
 * several times in each of the turns that osc_reader_may_pass gives, but one reminder at a time. */
static weft_status await_shared_lock(struct rdma_peer *peer)
{
    enum { REMINDERS_PER_TURN = 8 };
    const struct pml_route awaited = rdma_route(peer, TAG_FRAME);
    const uint64_t start = opal_now_ns();
    for (uint64_t now = start;; now = opal_now_ns()) {
        const uint64_t pause = opal_min(now - start, OSC_TURN_MAX_NS) / REMINDERS_PER_TURN;
        const weft_status status =
            pml_wait_on_until(&awaited, is_granted, peer, now + opal_max(pause, OSC_TURN_MIN_NS));
        if (status != WEFT_ERR_TIMEOUT || rdma_has_failed(peer->window))
            return rdma_unwind(peer->window, status);
        if (peer->acks_due == 0) {
            rdma_ask(peer, &(struct record){.kind = RECORD_REMINDER});
            rdma_send(peer);
        }
    }
}

weft_status rdma_acquire(struct rdma_peer *peer, enum osc_lock lock)
{
    if (peer->lock == LOCK_NONE) {
        peer->lock = LOCK_ASKED;
        rdma_describe(peer); /* so that the answer comes with the grant */
        rdma_write(peer, &(struct record){.kind = RECORD_LOCK, .lock = lock});
        rdma_send(peer);
    }
    return lock == OSC_LOCK_SHARED ? await_shared_lock(peer) : rdma_wait_on(peer, is_granted);
}

/* A lock on all ranks costs nothing for those that are never accessed. The own part is open to
 * loads and stores, and so is locked at once. */
weft_status rdma_lock(struct osc_window *base, int rank, enum osc_lock lock)
{
    struct rdma_window *window = rdma_window_of(base);
    window->locks_all = rank == OSC_ALL_RANKS;
    return rdma_acquire(rdma_peer(window, window->locks_all ? base->team->rank : rank), lock);
}

weft_status rdma_unlock(struct osc_window *base, int rank, enum osc_lock lock)
{
    struct rdma_window *window = rdma_window_of(base);
    window->locks_all = false;
    for (struct rdma_peer *peer = first_peer(window, rank); peer; peer = next_peer(peer, rank)) {
        if (peer->lock != LOCK_HELD)
            continue;
        const weft_status status = await_transfers(peer);
        if (status != WEFT_OK)
            return status;
        peer->lock = LOCK_NONE;
        peer->needs_flush = false;
        rdma_ask(peer, &(struct record){.kind = RECORD_UNLOCK, .lock = lock});
    }
    return rdma_flush(base, rank, false);
}
