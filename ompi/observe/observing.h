/* What entry points know of the tools: the profile, the trace, --check and MPI_T's events. While
 * any is in use, they call the observed form of a body, which ompi/bindings/observers.py writes. */
#ifndef OMPI_OBSERVE_OBSERVING_H
#define OMPI_OBSERVE_OBSERVING_H

#include "ompi/core/handle.h"

struct ompi_observing {
    atomic_bool is_on; /* the rest is constant while MPI runs */
    bool times, traces, checks, leaks;
};
extern OMPI_HIDDEN struct ompi_observing ompi_observing;

OPAL_INLINE bool ompi_is_observed(void)
{
#if defined(__x86_64__) /* compilers do not fold an atomic load into the comparison */
    bool is_on;
    __asm__("cmpb $0, %1" : "=@ccne"(is_on) : "m"(*(const bool *)&ompi_observing.is_on));
    return opal_unlikely(is_on);
#else
    return opal_unlikely(atomic_load_explicit(&ompi_observing.is_on, memory_order_relaxed));
#endif
}

/* `variable` holds a handle that `call` has just made. A request needs the lock. */
void ompi_note_handle(const char *call, enum ompi_kind kind, void *variable);

/* These come without the lock, and never two at once. */

/* A new worker has not yet heard from any peer; and it is about to close. */
void ompi_observe_open(struct pml_worker *worker);
void ompi_observe_close(void);

/* The first use of MPI has begun, by MPI_Init or a session; and the last is about to end. */
void ompi_observe_first_use(void);
void ompi_observe_last_use(void);

#endif
