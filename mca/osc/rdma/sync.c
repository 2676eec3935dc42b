/* Flushes, fences, and post, start, complete and wait. A call first tells all its targets, and then
 * waits for each.
 *
 * A target serves one origin's records in order, so a record that ends an epoch comes after the
 * accesses in frames. Transfers go their own way, perhaps over other rails, and are awaited first:
 * a put's ends only when its bytes are in the target's memory. */
#include "mca/osc/rdma/rdma.h"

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
    struct rdma_peer *const first = rdma_first_peer(window, rank);
    for (struct rdma_peer *peer = first; peer; peer = rdma_next_peer(peer, rank)) {
        if (!is_local)
            ask_for_flush(peer);
        if (!is_local || peer->unfinished.count)
            rdma_send(peer);
    }
    bool has_waited = false;
    weft_status status = WEFT_OK;
    for (struct rdma_peer *peer = first; peer && status == WEFT_OK;
         peer = rdma_next_peer(peer, rank)) {
        const struct gauge *gauge = is_local ? &peer->unfinished : &peer->unconfirmed;
        if (peer->is_lock_put_off && peer->lock != LOCK_HELD) {
            has_waited = true;
            status = rdma_acquire(peer, OSC_LOCK_SHARED);
        }
        if (gauge->count == 0 || status != WEFT_OK)
            continue;
        has_waited = true;
        rdma_send(peer); /* another thread may have added to the frame while this one waited */
        status = rdma_await(peer, gauge);
    }
    /* A program that polls with flushes is waiting for frames, unless all are neighbours. */
    if (!has_waited && !window->host.is_whole)
        pml_progress_or_yield(window->worker);
    opal_full_fence();
    return take_error(window, status);
}

/* A refusal does not excuse a member from the barrier. */
weft_status rdma_fence(struct osc_window *base)
{
    const weft_status error = rdma_flush(base, OSC_ALL_RANKS, false);
    const weft_status status = rdma_unwind(rdma_window_of(base), coll_barrier(base->team));
    return status != WEFT_OK ? status : error;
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
        const weft_status status = rdma_await_transfers(peer);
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
