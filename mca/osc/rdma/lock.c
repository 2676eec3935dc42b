/* An origin's side of locking. It takes the lock itself where it can, with its CPU or by the
 * target's adapter. Otherwise it sends a record, and the target waits for the lock in its place.
 *
 * That record is put off for a shared lock, so that a short epoch is one round trip: one short
 * access, a flush and the unlock may follow it unanswered, and wait at the target with it. */
#include "mca/osc/rdma/rdma.h"

#include "opal/clock.h"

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
    const size_t other_acks = peer->acks_due;
    const uint64_t start = opal_now_ns();
    for (uint64_t now = start;; now = opal_now_ns()) {
        const uint64_t pause = opal_min(now - start, OSC_PATIENCE_MAX_NS) / REMINDERS_PER_TURN;
        const weft_status status =
            pml_wait_on_until(&awaited, is_granted, peer, now + opal_max(pause, OSC_TURN_MIN_NS));
        if (status != WEFT_ERR_TIMEOUT || rdma_has_failed(peer->window))
            return rdma_unwind(peer->window, status);
        if (peer->acks_due <= other_acks && peer->locks_by == BY_RECORD) {
            rdma_ask(peer, &(struct record){.kind = RECORD_REMINDER});
            rdma_send(peer);
        }
    }
}

/* WEFT_ERR_UNSUPPORTED if that takes a record. */
static weft_status take_lock(struct rdma_peer *peer, enum osc_lock kind)
{
    const struct pml_route awaited = rdma_route(peer, TAG_FRAME);
    peer->locks_by = peer->member ? BY_CPU : BY_ADAPTER;
    if (peer->member)
        return osc_lock_wait(&peer->member->words.lock, kind, &awaited, peer->window->host.sleepers,
                             0);
    rdma_describe(peer); /* if that takes a record, the answer comes with the grant */
    return rdma_lock_by_adapter(peer, kind);
}

static void ask_by_record(struct rdma_peer *peer, enum osc_lock kind)
{
    peer->lock = LOCK_ASKED;
    peer->locks_by = BY_RECORD;
    rdma_write(peer, &(struct record){.kind = RECORD_LOCK, .lock = kind});
}

weft_status rdma_acquire(struct rdma_peer *peer, enum osc_lock kind)
{
    if (peer->lock == LOCK_NONE) {
        peer->lock = LOCK_ASKED;
        const weft_status status = take_lock(peer, kind);
        if (status != WEFT_ERR_UNSUPPORTED) {
            peer->lock = status == WEFT_OK ? LOCK_HELD : LOCK_NONE;
            pml_wake_waiters(peer->window->worker);
            return rdma_unwind(peer->window, status);
        }
        ask_by_record(peer, kind);
    }
    rdma_send(peer);
    return kind == OSC_LOCK_SHARED ? await_shared_lock(peer) : rdma_wait_on(peer, is_granted);
}

/* Where there are adapters, an access might pass the lock, and a record may have to wait at a gate.
 */
static bool may_put_off(const struct rdma_peer *peer)
{
    return !peer->member && !peer->window->has_keys;
}

/* The wait for a request would send no reminders. */
weft_status rdma_lock_for_access(struct rdma_peer *peer, const struct osc_access *access)
{
    enum { BYTES_MAX = SHORT_FRAME_BYTES / 2 };
    if (peer->lock != LOCK_NONE || !may_put_off(peer) || access->request || access->target.type ||
        access->target.bytes > BYTES_MAX)
        return rdma_acquire(peer, OSC_LOCK_SHARED);
    peer->is_lock_put_off = true;
    ask_by_record(peer, OSC_LOCK_SHARED);
    return WEFT_OK;
}

/* A lock on all ranks costs nothing for those that are never accessed. The own part is open to
 * loads and stores, and so is locked at once. */
weft_status rdma_lock(struct osc_window *base, int rank, enum osc_lock kind)
{
    struct rdma_window *window = rdma_window_of(base);
    window->locks_all = rank == OSC_ALL_RANKS;
    struct rdma_peer *peer = rdma_peer(window, window->locks_all ? base->team->rank : rank);
    peer->is_lock_put_off = kind == OSC_LOCK_SHARED && may_put_off(peer);
    return peer->is_lock_put_off ? WEFT_OK : rdma_acquire(peer, kind);
}

void rdma_tell_of_unlock(struct rdma_peer *peer)
{
    if (peer->rank == peer->window->base.team->rank) {
        rdma_grant_locks(peer->window);
        return;
    }
    peer->has_told_of_unlock = true;
    rdma_write(peer, &(struct record){.kind = RECORD_UNLOCKED});
    rdma_send(peer);
}

/* The fence pairs with that in target.c's serve_lock: one of the two sees the other. */
static void unlock_by_cpu(struct rdma_peer *peer, enum osc_lock kind)
{
    struct osc_rwlock *lock = &peer->member->words.lock;
    osc_unlock(lock, kind);
    rdma_notify_neighbors(peer->window);
    if (peer->window->host.is_whole)
        return;
    opal_full_fence();
    if (atomic_load_explicit(&lock->proxies, memory_order_relaxed))
        rdma_tell_of_unlock(peer);
}

/* A record ends an epoch behind the accesses in frames. */
static weft_status unlock_by_records(struct rdma_window *window, int rank, enum osc_lock kind)
{
    for (struct rdma_peer *peer = rdma_first_peer(window, rank); peer;
         peer = rdma_next_peer(peer, rank)) {
        if (peer->is_lock_put_off && peer->lock == LOCK_NONE)
            ask_by_record(peer, kind);
        if (peer->lock == LOCK_NONE || peer->locks_by != BY_RECORD)
            continue;
        const weft_status status = rdma_await_transfers(peer);
        if (status != WEFT_OK)
            return status;
        peer->needs_flush = false;
        rdma_ask(peer, &(struct record){.kind = RECORD_UNLOCK, .lock = kind});
    }
    return WEFT_OK;
}

/* The other ways to unlock have to wait for the flush. A refused access is no reason to keep the
 * lock. */
weft_status rdma_unlock(struct osc_window *base, int rank, enum osc_lock kind)
{
    struct rdma_window *window = rdma_window_of(base);
    window->locks_all = false;
    weft_status status = unlock_by_records(window, rank, kind);
    if (status == WEFT_OK)
        status = rdma_flush(base, rank, false);
    if (rdma_has_failed(window))
        return rdma_unwind(window, base->team->error);
    for (struct rdma_peer *peer = rdma_first_peer(window, rank); peer;
         peer = rdma_next_peer(peer, rank)) {
        if (peer->lock != LOCK_HELD)
            continue;
        peer->lock = LOCK_NONE;
        peer->is_lock_put_off = false;
        if (peer->locks_by == BY_CPU)
            unlock_by_cpu(peer, kind);
        else if (peer->locks_by == BY_ADAPTER)
            rdma_unlock_by_adapter(peer, kind);
    }
    const weft_status departed = rdma_await_departures(window, rank);
    return departed != WEFT_OK ? departed : status;
}
