/* The engine's lock. With MPI_THREAD_MULTIPLE it is a spin lock. Below that, the program's only
 * rival is the stand-in, so the program just notes that it is inside, and checks that the gate is
 * clear. The stand-in sets a bit of the gate and pays for the barrier of both sides, with
 * membarrier. test/model/hand_over.pml is the model. */
#ifndef MCA_PML_LOCK_H
#define MCA_PML_LOCK_H

#include <stdatomic.h>

#include "opal/base.h"

/* Why entering and leaving take the long way. */
enum pml_gate {
    PML_GATE_THREADS = 1, /* always */
    PML_GATE_CALLED = 2,  /* the stand-in has had the engine, or has tried to */
    PML_GATE_WORK = 4     /* something has begun that may outlast the call */
};

struct pml_lock {
    atomic_bool is_inside; /* the program's; means nothing with `is_needed` */
    atomic_uchar gate;
    bool is_needed; /* the program holds `is_held` all the while that it is inside */
    atomic_bool is_held;
    atomic_uint contenders;
    atomic_uint calls; /* with `is_needed`, counts those that were no poll in vain */
    const char *call;  /* the MPI call that last took the lock, for the report of a stuck job */
};

OPAL_API void pml_lock_through_gate(struct pml_lock *lock);
OPAL_API void pml_unlock_through_gate(struct pml_lock *lock);

/* Gives whether the gate is clear. */
OPAL_INLINE bool pml_lock_note(struct pml_lock *lock, bool is_inside)
{
    atomic_store_explicit(&lock->is_inside, is_inside,
                          is_inside ? memory_order_relaxed : memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&lock->gate, memory_order_relaxed) == 0;
}

OPAL_INLINE void pml_lock(struct pml_lock *lock)
{
    if (opal_unlikely(!pml_lock_note(lock, true)))
        pml_lock_through_gate(lock);
}

OPAL_INLINE void pml_unlock(struct pml_lock *lock)
{
    if (opal_unlikely(!pml_lock_note(lock, false)))
        pml_unlock_through_gate(lock);
}

#endif
