/* The long ways of the engine's lock: between threads, and between the program and its stand-in. */
#include "mca/pml/hand_over.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "opal/clock.h"
#include "opal/service.h"

enum {
    LOCK_SPINS = 64,
    FIRST_DEFERRAL_NS = 250,
    DEFERRAL_STEP_NS = 4000,
    LAST_DEFERRAL_NS = 32000
};

/* Without membarrier, the program takes the spin lock and makes its own barrier. */
static bool lacks_membarrier;

static void register_process(void)
{
    lacks_membarrier =
        syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) != 0;
}

void pml_lock_init(struct pml_lock *lock, bool threads, bool has_stand_in)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_process);
    lock->is_needed = threads || (has_stand_in && lacks_membarrier);
    atomic_init(&lock->gate, lock->is_needed ? PML_GATE_THREADS : 0);
}

static bool try_to_hold(struct pml_lock *lock)
{
    return !atomic_exchange_explicit(&lock->is_held, true, memory_order_acquire);
}

/* Threads that take turns call by call spend their time passing the engine's cache lines to and
 * fro. So one that meets the lock held again and again stands back ever longer, for as long as the
 * holder gets calls done. */
static _Thread_local struct {
    uint64_t ns, ended;
} deferral;

static void defer_to_busy_holder(const struct pml_lock *lock)
{
    uint64_t now = opal_now_ns();
    if (now - deferral.ended > 2 * (uint64_t)LAST_DEFERRAL_NS)
        deferral.ns = 0;
    const uint64_t end = now + deferral.ns;
    deferral.ns = opal_min(opal_max(2 * deferral.ns, FIRST_DEFERRAL_NS), LAST_DEFERRAL_NS);
    for (unsigned seen = atomic_load_explicit(&lock->calls, memory_order_relaxed); now < end;) {
        for (const uint64_t look = opal_min(end, now + DEFERRAL_STEP_NS); now < look;
             now = opal_now_ns())
            opal_cpu_relax();
        const unsigned calls = atomic_load_explicit(&lock->calls, memory_order_relaxed);
        if (now < end && (int)(calls - seen) < 2) {
            deferral.ns = 0;
            break;
        }
        seen = calls;
    }
    deferral.ended = now;
}

void pml_lock_note_idleness(void)
{
    deferral.ns = 0;
}

OPAL_NOINLINE static void contend(struct pml_lock *lock, bool is_new_call)
{
    if (is_new_call && lock->is_needed)
        defer_to_busy_holder(lock);
    atomic_fetch_add_explicit(&lock->contenders, 1, memory_order_relaxed);
    for (unsigned spins = 0;
         atomic_load_explicit(&lock->is_held, memory_order_relaxed) || !try_to_hold(lock);
         spins++) {
        if (spins < LOCK_SPINS)
            opal_cpu_relax();
        else
            sched_yield();
    }
    atomic_fetch_sub_explicit(&lock->contenders, 1, memory_order_relaxed);
}

static void let_go(struct pml_lock *lock)
{
    atomic_store_explicit(&lock->is_held, false, memory_order_release);
}

static bool is_called(const struct pml_lock *lock)
{
    return atomic_load_explicit(&lock->gate, memory_order_relaxed) & PML_GATE_CALLED;
}

static struct pml_engine *engine_of(struct pml_lock *lock)
{
    return opal_container_of(lock, struct pml_engine, worker.lock);
}

/* A callback may drop the lock for a while, but the stand-in keeps it for its whole turn. */
static bool is_stand_in(const struct pml_lock *lock)
{
    return opal_unlikely(is_called(lock)) && opal_is_service_thread();
}

OPAL_INLINE void take(struct pml_lock *lock, bool is_new_call)
{
    if (is_stand_in(lock))
        return;
    struct pml_engine *engine = engine_of(lock);
    if (opal_unlikely(!try_to_hold(lock)))
        contend(lock, is_new_call);
    pml_lock_count_calls(lock, is_new_call);
    /* The stand-in clears it after each turn. */
    atomic_store_explicit(&lock->is_inside, true, memory_order_relaxed);
    if (opal_unlikely(engine->owner.is_standing_in))
        pml_stand_in_relieve(engine);
    if (!lock->is_needed)
        let_go(lock);
}

void pml_lock_through_gate(struct pml_lock *lock)
{
    take(lock, true);
}

void pml_lock_retake(struct pml_lock *lock)
{
    take(lock, false);
}

/* This and the next give false if the stand-in has called again meanwhile. */
OPAL_INLINE bool let_go_uncalled(struct pml_lock *lock)
{
    let_go(lock);
    if (opal_unlikely(lacks_membarrier))
        opal_full_fence();
    atomic_signal_fence(memory_order_seq_cst);
    return !is_called(lock);
}

static bool brief_and_let_go(struct pml_engine *engine)
{
    struct pml_lock *lock = &engine->worker.lock;
    if (opal_unlikely(atomic_load_explicit(&lock->gate, memory_order_relaxed) != PML_GATE_THREADS))
        pml_stand_in_brief(engine);
    if (!lock->is_needed)
        return pml_lock_note(lock, false);
    if (opal_likely(!engine->has_just_armed))
        pml_wake_waiters(&engine->worker);
    engine->has_just_armed = false;
    return let_go_uncalled(lock);
}

OPAL_NOINLINE static void leave_slowly(struct pml_lock *lock)
{
    if (is_stand_in(lock))
        return;
    /* Without threads, the caller gave the engine up before it saw the gate. */
    if (!lock->is_needed)
        pml_lock_retake(lock);
    while (!brief_and_let_go(engine_of(lock)))
        pml_lock_retake(lock);
}

void pml_unlock_through_gate(struct pml_lock *lock)
{
    const struct pml_engine *engine = engine_of(lock);
    if (opal_unlikely(atomic_load_explicit(&lock->gate, memory_order_relaxed) != PML_GATE_THREADS ||
                      engine->is_armed || engine->has_just_armed)) {
        leave_slowly(lock);
    } else if (opal_unlikely(!let_go_uncalled(lock))) {
        pml_lock_retake(lock);
        leave_slowly(lock);
    }
}

bool pml_lock_claim(struct pml_engine *engine)
{
    struct pml_lock *lock = &engine->worker.lock;
    atomic_fetch_or(&lock->gate, PML_GATE_CALLED);
    if (lacks_membarrier)
        opal_full_fence();
    else
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
    if (atomic_load_explicit(&lock->contenders, memory_order_relaxed) > 0 || !try_to_hold(lock))
        return false;
    /* In this order: the program clears the gate while it is inside. */
    const bool is_outside = lock->is_needed
                                ? engine->waiters == 0
                                : !atomic_load_explicit(&lock->is_inside, memory_order_acquire);
    if (is_outside && is_called(lock))
        return true;
    let_go(lock);
    return false;
}

void pml_lock_return(struct pml_engine *engine)
{
    atomic_store_explicit(&engine->worker.lock.is_inside, false, memory_order_relaxed);
    let_go(&engine->worker.lock);
}
