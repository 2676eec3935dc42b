/* Waiting inside the engine. */
#ifndef MCA_PML_WAIT_H
#define MCA_PML_WAIT_H

#include "mca/pml/progress.h"
#include "mca/pml/request.h"

struct pml_wait {
    pml_condition *is_met;
    void *argument;
    bool runs_callbacks, sleeps_at_once;
    bool is_fence;                   /* the launcher ends it, once all ranks have come */
    uint64_t deadline;               /* by opal_now_ns; 0 for none */
    _Atomic uint32_t *sleepers;      /* see pml_wait_on */
    const struct pml_route *awaited; /* may be NULL */
};

struct pml_idleness {
    unsigned passes;
    uint64_t since;
    bool yields;
    bool follows_work; /* which did not end this wait, and so may have ended another thread's */
};

/* A thread that waits, as the report of a stuck job shows it. */
struct pml_waiter {
    struct opal_list link;
    const char *call;
    const struct pml_route *awaited;
    const struct pml_wait *wait; /* NULL if it only looks */
    struct pml_idleness idleness;
    bool is_asleep; /* and so not in a callback that has dropped the lock */
    pid_t thread;   /* 0 until it has been idle for long */
};

/* False if the deadline came first. */
bool pml_wait_for(struct pml_engine *engine, const struct pml_wait *wait);

OPAL_API bool pml_is_done(void *request);

enum { PML_PASSES_PER_CLOCK = 32, PML_TIGHT_PASSES = 64 };

/* The usual receive waits briefly, for one transport, with no other thread or work to think of.
 * So briefly that it needs no pause instruction, which would delay the message by half its length.
 */
OPAL_INLINE void pml_spin_on_transport(struct pml_engine *engine, const struct pml_request *request)
{
    if (opal_unlikely(!engine->only_source || engine->worker.lock.is_needed ||
                      (engine->yields && !engine->cpu.is_alone)))
        return;
    const struct pml_transport *transport = engine->only_source;
    for (unsigned pass = 0; pass < PML_TIGHT_PASSES && !pml_has_other_work(engine); pass++) {
        transport->progress(transport->module);
        if (request->is_done)
            return;
    }
}

/* pml_wait, for inlining. */
OPAL_INLINE weft_status pml_await(struct pml_engine *engine, struct pml_request *request)
{
    if (request->is_done)
        return request->status;
    if (opal_likely(!engine->awaited))
        engine->awaited = request;
    if (request->state == PML_POSTED)
        pml_spin_on_transport(engine, request);
    if (!request->is_done)
        pml_wait_until(&engine->worker, pml_is_done, request);
    if (engine->awaited == request)
        engine->awaited = NULL;
    return request->status;
}

#endif
