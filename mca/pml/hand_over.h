/* The stand-in's side of the engine's lock. */
#ifndef MCA_PML_HAND_OVER_H
#define MCA_PML_HAND_OVER_H

#include "mca/pml/engine.h"

/* Best done before any thread starts, as for the bell. */
void pml_lock_init(struct pml_lock *lock, bool threads, bool has_stand_in);

/* Never waits. False if the program has the engine, and so will brief the stand-in as it leaves, or
 * has done that meanwhile. */
bool pml_lock_claim(struct pml_engine *engine);
void pml_lock_return(struct pml_engine *engine);

void pml_lock_retake(struct pml_lock *lock);

/* A thread that waits for others is held up by latency, and so must not stand back. */
void pml_lock_note_idleness(void);

/* With the lock. */
static inline void pml_lock_count_calls(struct pml_lock *lock, int count)
{
    const unsigned calls = atomic_load_explicit(&lock->calls, memory_order_relaxed);
    atomic_store_explicit(&lock->calls, calls + (unsigned)count, memory_order_relaxed);
}

/* pml_leave and pml_enter, for a thread that rests within a call, and so has changed nothing that a
 * sleeper could be waiting for. A program without threads keeps the engine meanwhile. */
static inline void pml_pause(struct pml_engine *engine)
{
    if (engine->worker.lock.is_needed)
        atomic_store_explicit(&engine->worker.lock.is_held, false, memory_order_release);
}

static inline void pml_resume(struct pml_engine *engine)
{
    if (engine->worker.lock.is_needed)
        pml_lock_retake(&engine->worker.lock);
}

#endif
