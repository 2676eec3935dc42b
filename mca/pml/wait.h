/* Waiting inside the engine. */
#ifndef MCA_PML_WAIT_H
#define MCA_PML_WAIT_H

#include "mca/pml/engine.h"

struct pml_wait {
    pml_condition *is_met;
    void *argument;
    bool runs_callbacks, sleeps_at_once;
    uint64_t deadline;               /* by opal_now_ns; 0 for none */
    _Atomic uint32_t *sleepers;      /* see pml_wait_on */
    const struct pml_route *awaited; /* may be NULL */
};

/* A thread that waits, as the report of a stuck job shows it. */
struct pml_waiter {
    struct opal_list link;
    const char *call;
    const struct pml_route *awaited;
};

/* pml_leave, for a thread that has changed nothing that a sleeper could be waiting for. */
void pml_leave_quietly(struct pml_engine *engine);

/* False if the deadline came first. */
bool pml_wait_for(struct pml_engine *engine, const struct pml_wait *wait);

#endif
