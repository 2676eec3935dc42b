/* The lock on a member's part: a phase-fair reader-writer lock.
 *
 * Writers take tickets and go in order. While one waits for the lock or holds it, new readers
 * queue, and its unlock admits them all at once; so neither kind can starve the other. A queued
 * reader may also pass a writer that is still waiting, when osc_reader_may_pass says so.
 *
 * Every change of `state` is a read-modify-write. Unlocking releases, and locking acquires. */
#include "mca/osc/sm/sm.h"

#include "opal/clock.h"

/* The fields of a lock's state: two counts of readers, and three flags. */
#define ONE_HOLDING UINT64_C(1)
#define ONE_QUEUED (UINT64_C(1) << 30)
#define HOLDING (ONE_QUEUED - 1)
#define QUEUED (HOLDING * ONE_QUEUED)
#define WRITER_WAITS (UINT64_C(1) << 60)
#define WRITER_HOLDS (UINT64_C(1) << 61)
#define PHASE (UINT64_C(1) << 62) /* flips when the queued readers are admitted */

static uint64_t state_of(struct sm_lock *lock)
{
    return atomic_load_explicit(&lock->state, memory_order_acquire);
}

/* On failure it updates `*state`. Sequentially consistent, since an epoch's stores must be visible
 * when its unlock returns. */
static bool change(struct sm_lock *lock, uint64_t *state, uint64_t next)
{
    return atomic_compare_exchange_strong_explicit(&lock->state, state, next, memory_order_seq_cst,
                                                   memory_order_acquire);
}

static void unlock_shared(struct sm_lock *lock)
{
    atomic_fetch_sub_explicit(&lock->state, ONE_HOLDING, memory_order_seq_cst);
}

/* A reader in the queue. */
struct reader {
    struct sm_lock *lock;
    uint64_t phase;
    uint64_t deadline; /* 0 for none */
    bool holds;
};

static bool is_admitted(const struct reader *reader, uint64_t state)
{
    return (state & PHASE) != reader->phase;
}

static bool may_pass(struct sm_lock *lock, uint64_t state)
{
    return (state & WRITER_WAITS) &&
           osc_reader_may_pass(opal_now_ns() -
                               atomic_load_explicit(&lock->writer_since, memory_order_relaxed));
}

static bool is_reader_done(void *argument)
{
    struct reader *reader = argument;
    uint64_t state = state_of(reader->lock);
    reader->holds = reader->holds || is_admitted(reader, state) ||
                    (may_pass(reader->lock, state) &&
                     change(reader->lock, &state, state - ONE_QUEUED + ONE_HOLDING));
    return reader->holds || (reader->deadline && opal_now_ns() >= reader->deadline);
}

/* False if the reader has been admitted meanwhile. */
static bool leave_queue(const struct reader *reader)
{
    for (uint64_t state = state_of(reader->lock); !is_admitted(reader, state);)
        if (change(reader->lock, &state, state - ONE_QUEUED))
            return true;
    return false;
}

/* WEFT_ERR_TIMEOUT after `patience_ns`, unless that is 0. */
static weft_status lock_shared(struct sm_window *window, int rank, uint64_t patience_ns)
{
    struct sm_lock *lock = &window->members[rank].lock;
    uint64_t state = state_of(lock);
    bool has_writer;
    do
        has_writer = state & (WRITER_WAITS | WRITER_HOLDS);
    while (!change(lock, &state, state + (has_writer ? ONE_QUEUED : ONE_HOLDING)));
    if (!has_writer)
        return WEFT_OK;
    struct reader reader = {lock, state & PHASE, patience_ns ? opal_now_ns() + patience_ns : 0,
                            false};
    const weft_status status = sm_wait_on(window, PML_ANY_SOURCE, is_reader_done, &reader);
    if (reader.holds || !leave_queue(&reader))
        return WEFT_OK;
    return status == WEFT_OK ? WEFT_ERR_TIMEOUT : status;
}

static bool has_no_readers(void *lock)
{
    return !(state_of(lock) & HOLDING);
}

/* A failure leaves the writers behind this one stuck, but their waits fail too. */
static weft_status lock_exclusive(struct sm_window *window, int rank)
{
    struct sm_lock *lock = &window->members[rank].lock;
    const uint64_t ticket = atomic_fetch_add_explicit(&lock->tickets, 1, memory_order_relaxed);
    weft_status status = sm_await(window, &lock->served, ticket);
    for (uint64_t state = state_of(lock); status == WEFT_OK;) {
        if (!(state & HOLDING)) {
            if (change(lock, &state, (state & ~WRITER_WAITS) | WRITER_HOLDS))
                break;
            continue;
        }
        if (!(state & WRITER_WAITS)) {
            atomic_store_explicit(&lock->writer_since, opal_now_ns(), memory_order_relaxed);
            atomic_fetch_or_explicit(&lock->state, WRITER_WAITS, memory_order_release);
        }
        status = sm_wait_on(window, PML_ANY_SOURCE, has_no_readers, lock);
        state = state_of(lock);
    }
    return status;
}

static void unlock_exclusive(struct sm_lock *lock)
{
    uint64_t state = state_of(lock);
    while (!change(lock, &state, ((state & PHASE) ^ PHASE) | (state & QUEUED) / ONE_QUEUED))
        ;
    /* Only the holder writes this. */
    const uint64_t served = atomic_load_explicit(&lock->served, memory_order_relaxed);
    atomic_store_explicit(&lock->served, served + 1, memory_order_release);
}

static void unlock_first(struct sm_window *window, int count)
{
    for (int rank = 0; rank < count; rank++)
        unlock_shared(&window->members[rank].lock);
    sm_notify(window);
}

/* A writer that holds a later member may be waiting for an earlier one. So if one takes long, the
 * earlier ones are given back until it is free. */
static weft_status lock_all(struct sm_window *window)
{
    uint64_t patience_ns = OSC_TURN_MIN_NS;
    for (int rank = 0; rank < window->base.team->size; rank++) {
        weft_status status = lock_shared(window, rank, rank ? patience_ns : 0);
        if (status == WEFT_OK)
            continue;
        unlock_first(window, rank);
        if (status == WEFT_ERR_TIMEOUT)
            status = lock_shared(window, rank, 0);
        if (status != WEFT_OK)
            return status;
        sm_unlock(&window->base, rank, OSC_LOCK_SHARED);
        patience_ns = opal_min(2 * patience_ns, OSC_TURN_MAX_NS);
        rank = -1;
    }
    return WEFT_OK;
}

weft_status sm_lock(struct osc_window *base, int rank, enum osc_lock kind)
{
    struct sm_window *window = sm_window_of(base);
    if (rank == OSC_ALL_RANKS)
        return lock_all(window);
    return kind == OSC_LOCK_SHARED ? lock_shared(window, rank, 0) : lock_exclusive(window, rank);
}

weft_status sm_unlock(struct osc_window *base, int rank, enum osc_lock kind)
{
    struct sm_window *window = sm_window_of(base);
    if (rank == OSC_ALL_RANKS) {
        unlock_first(window, base->team->size);
        return WEFT_OK;
    }
    if (kind == OSC_LOCK_SHARED)
        unlock_shared(&window->members[rank].lock);
    else
        unlock_exclusive(&window->members[rank].lock);
    sm_notify(window);
    return WEFT_OK;
}
