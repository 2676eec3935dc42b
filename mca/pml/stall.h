/* A rank's part in finding a deadlock. A wait that has seen no work for long tells mpirun so, and
 * again now and then. Once all ranks have, mpirun asks twice. A rank then calls itself stalled only
 * if nothing in it can happen unless another process acts. */
#ifndef MCA_PML_STALL_H
#define MCA_PML_STALL_H

#include "opal/base.h"

struct pml_engine;
struct pml_waiter;

struct pml_stall_watch {
    uint64_t after_ns; /* 0 if nobody looks for deadlocks */
    int period_ms;     /* the longest that a wait then sleeps */
    uint64_t told_at;
    bool has_threads; /* others than a waiting one may call MPI */
};

void pml_stall_watch_start(struct pml_engine *engine, bool has_threads);

/* For the calling thread's wait, which has been idle for `after_ns`. */
void pml_stall_note(struct pml_engine *engine, struct pml_waiter *waiter, uint64_t now);

/* For an inquiry. Says nothing unless the rank is stalled. */
void pml_stall_answer(struct pml_engine *engine);

#endif
