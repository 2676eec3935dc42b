/* The lock on a member's part: a phase-fair reader-writer lock.
 *
 * Writers take tickets and go in order. While one waits for the lock or holds it, new readers
 * queue, and its unlock admits them all at once; so neither kind can starve the other. A queued
 * reader may also pass a writer that is still waiting, when osc_reader_may_pass says so.
 *
 * Adapters never queue. They stay out once `state` shows a CPU that they would conflict with, and
 * that CPU waits for those that came before it.
 *
 * Every change of `state` is a read-modify-write. Unlocking releases, and locking acquires. */
#include "mca/osc/shared.h"

#include "opal/clock.h"

/* The fields of a lock's state: two counts of readers, and three flags. */
#define ONE_HOLDING UINT64_C(1)
#define ONE_QUEUED (UINT64_C(1) << 30)
#define HOLDING (ONE_QUEUED - 1)
#define QUEUED (HOLDING * ONE_QUEUED)
#define WRITER_WAITS (UINT64_C(1) << 60)
#define WRITER_HOLDS (UINT64_C(1) << 61)
#define PHASE (UINT64_C(1) << 62) /* flips when the queued readers are admitted */

/* Who goes first: a writer that waits for a lock's readers to leave, or a reader that comes later.
 *
 * If such readers always passed, a stream of them would starve the writer. If they never did, a
 * reader that holds the lock could wait for one of them, and so for ever. Nobody can tell the two
 * cases apart, so writer and readers take turns. The turns grow, until the writer's is long enough
 * for the lock to drain; readers that must pass lose at most half of the time. */
bool osc_reader_may_pass(uint64_t writer_wait_ns)
{
    uint64_t turn = OSC_TURN_MIN_NS;
    for (; writer_wait_ns / 2 >= turn; turn *= 2)
        writer_wait_ns -= 2 * turn;
    return writer_wait_ns >= turn;
}

bool osc_cpus_admit(uint64_t state, enum osc_lock kind)
{
    return !(state & (kind == OSC_LOCK_SHARED ? WRITER_WAITS | WRITER_HOLDS : ~PHASE));
}

static uint64_t state_of(struct osc_rwlock *lock)
{
    return atomic_load_explicit(&lock->state, memory_order_seq_cst);
}

static bool adapters_admit(const struct osc_lock_request *request)
{
    return osc_adapters_admit(
        atomic_load_explicit(&request->lock->by_adapter, memory_order_seq_cst), request->kind);
}

/* On failure it updates `*state`. Sequentially consistent, since an epoch's stores must be visible
 * when its unlock returns, and a lock before `by_adapter` is read. */
static bool change(struct osc_rwlock *lock, uint64_t *state, uint64_t next)
{
    return atomic_compare_exchange_strong_explicit(&lock->state, state, next, memory_order_seq_cst,
                                                   memory_order_acquire);
}

OPAL_INLINE struct osc_lock_request ask(struct osc_rwlock *lock, enum osc_lock kind)
{
    if (kind == OSC_LOCK_EXCLUSIVE)
        return (struct osc_lock_request){
            lock, kind, atomic_fetch_add_explicit(&lock->tickets, 1, memory_order_relaxed),
            OSC_QUEUED};
    uint64_t state = state_of(lock);
    bool has_writer;
    do
        has_writer = state & (WRITER_WAITS | WRITER_HOLDS);
    while (!change(lock, &state, state + (has_writer ? ONE_QUEUED : ONE_HOLDING)));
    return (struct osc_lock_request){lock, kind, state & PHASE,
                                     has_writer ? OSC_QUEUED : OSC_AWAITS_HOLDERS};
}

struct osc_lock_request osc_lock_ask(struct osc_rwlock *lock, enum osc_lock kind)
{
    return ask(lock, kind);
}

static bool is_admitted(const struct osc_lock_request *reader, uint64_t state)
{
    return (state & PHASE) != reader->turn;
}

static bool may_pass(struct osc_rwlock *lock, uint64_t state)
{
    return (state & WRITER_WAITS) &&
           osc_reader_may_pass(opal_now_ns() -
                               atomic_load_explicit(&lock->writer_since, memory_order_relaxed));
}

OPAL_INLINE bool try_to_read(struct osc_lock_request *reader)
{
    if (reader->stage == OSC_QUEUED) {
        uint64_t state = state_of(reader->lock);
        if (!is_admitted(reader, state) &&
            !(may_pass(reader->lock, state) &&
              change(reader->lock, &state, state - ONE_QUEUED + ONE_HOLDING)))
            return false;
        reader->stage = OSC_AWAITS_HOLDERS;
    }
    return adapters_admit(reader);
}

/* Whoever else holds the lock, the writer only waits meanwhile, so that readers can still pass. */
static bool try_to_write(struct osc_lock_request *writer)
{
    struct osc_rwlock *lock = writer->lock;
    if (atomic_load_explicit(&lock->served, memory_order_seq_cst) != writer->turn)
        return false;
    for (uint64_t state = state_of(lock);; state = state_of(lock)) {
        if (!(state & (HOLDING | WRITER_HOLDS)) && adapters_admit(writer)) {
            if (change(lock, &state, (state & ~WRITER_WAITS) | WRITER_HOLDS) &&
                adapters_admit(writer))
                return true;
            continue;
        }
        if (state & WRITER_WAITS)
            return false;
        if (writer->stage == OSC_QUEUED)
            atomic_store_explicit(&lock->writer_since, opal_now_ns(), memory_order_relaxed);
        writer->stage = OSC_AWAITS_HOLDERS;
        change(lock, &state, (state & ~WRITER_HOLDS) | WRITER_WAITS);
    }
}

OPAL_INLINE bool try_lock(struct osc_lock_request *request)
{
    if (request->stage != OSC_GRANTED &&
        !(request->kind == OSC_LOCK_SHARED ? try_to_read(request) : try_to_write(request)))
        return false;
    request->stage = OSC_GRANTED;
    return true;
}

bool osc_lock_try(struct osc_lock_request *request)
{
    return try_lock(request);
}

void osc_unlock(struct osc_rwlock *lock, enum osc_lock kind)
{
    if (kind == OSC_LOCK_SHARED) {
        atomic_fetch_sub_explicit(&lock->state, ONE_HOLDING, memory_order_seq_cst);
        return;
    }
    uint64_t state = state_of(lock);
    while (!change(lock, &state, ((state & PHASE) ^ PHASE) | (state & QUEUED) / ONE_QUEUED))
        ;
    /* Only the holder writes this. */
    const uint64_t served = atomic_load_explicit(&lock->served, memory_order_relaxed);
    atomic_store_explicit(&lock->served, served + 1, memory_order_release);
}

static void give_up_reading(const struct osc_lock_request *reader)
{
    uint64_t state = state_of(reader->lock);
    while (reader->stage == OSC_QUEUED && !is_admitted(reader, state))
        if (change(reader->lock, &state, state - ONE_QUEUED))
            return;
    osc_unlock(reader->lock, OSC_LOCK_SHARED);
}

struct waiter {
    struct osc_lock_request request;
    uint64_t deadline; /* 0 for none */
};

static bool is_done(void *argument)
{
    struct waiter *waiter = argument;
    return osc_lock_try(&waiter->request) ||
           (waiter->deadline && opal_now_ns() >= waiter->deadline);
}

/* A failure leaves the writers behind a writer stuck, but their waits fail too. */
weft_status osc_lock_wait(struct osc_rwlock *lock, enum osc_lock kind,
                          const struct pml_route *awaited, _Atomic uint32_t *sleepers,
                          uint64_t patience_ns)
{
    struct waiter waiter = {ask(lock, kind), 0};
    if (opal_likely(try_lock(&waiter.request)))
        return WEFT_OK;
    if (patience_ns && kind == OSC_LOCK_SHARED)
        waiter.deadline = opal_now_ns() + patience_ns;
    const weft_status status = pml_wait_on(awaited, is_done, &waiter, sleepers);
    if (waiter.request.stage == OSC_GRANTED)
        return WEFT_OK;
    if (kind == OSC_LOCK_SHARED)
        give_up_reading(&waiter.request);
    return status == WEFT_OK ? WEFT_ERR_TIMEOUT : status;
}
