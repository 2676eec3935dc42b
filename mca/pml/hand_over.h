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
        pml_lock_through_gate(&engine->worker.lock);
}

#endif
