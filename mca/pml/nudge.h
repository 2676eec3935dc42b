/* Nudges. What we send may need the peer's engine while its program computes. Sending does nothing
 * about that, since the peer is usually in the library or about to be. Instead, once we have been
 * idle for a while, we wake the stand-ins of the peers that we wait for. */
#ifndef MCA_PML_NUDGE_H
#define MCA_PML_NUDGE_H

#include "opal/list.h"

struct pml_engine;
struct pml_peer;

struct pml_nudges {
    struct opal_list peers; /* awaited since they were last nudged */
    uint64_t patience_ns;   /* 0 if we never nudge */
    uint64_t idle_since;
    unsigned idle_passes, busy_passes;
};

/* We now wait for the peer's engine, and even a prompt one will take `expected_ns`. */
void pml_nudge_later(struct pml_peer *peer, uint64_t expected_ns);

/* After each pass, while there are such peers. */
void pml_nudge_overdue(struct pml_engine *engine, bool is_idle);

/* Nudges the peers for which that long is too long; gives whether any are still awaited. */
bool pml_nudge_after(struct pml_engine *engine, uint64_t idle_ns);

/* Before a sleep without end. */
void pml_nudge_all(struct pml_engine *engine);

#endif
