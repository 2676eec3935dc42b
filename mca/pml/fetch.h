/* How to fetch a long message from a peer that has a CPU to spare: by reading its buffer, or by
 * asking for frames, which both sides then copy at once. Which is quicker depends on the processor,
 * the pages and where the two run. So each is timed, and the loser is tried again now and then.
 *
 * In an exchange, a side that reads is too busy to send frames, so frames win only if both sides
 * try them together. Trials therefore go by what the ranks of a host have in common: at first the
 * count of their messages, and then the clock. */
#ifndef MCA_PML_FETCH_H
#define MCA_PML_FETCH_H

#include "mca/btl/btl.h"

enum pml_way { PML_BY_FRAMES, PML_BY_READ, PML_WAYS };

enum {
    PML_SAMPLES = 3,
    PML_SIZE_CLASSES = 4,
    PML_MEMORY_CLASSES = 2 * BTL_MEMORY_MAPPED + 1 /* the sum of the two buffers' kinds */
};

/* In ns a byte, the latest first; 0 until known. A way can also slow down what the program does
 * next, by where it leaves the buffers' cache lines, so the pause until the next fetch counts too.
 */
struct pml_fetch_costs {
    float transfers[PML_WAYS][PML_SAMPLES], pauses[PML_WAYS][PML_SAMPLES];
    uint8_t choices; /* counted until the first trial is over */
};

/* One peer's; ready when zeroed. */
struct pml_fetch_history {
    struct pml_fetch_costs costs[PML_MEMORY_CLASSES][PML_SIZE_CLASSES];
    unsigned in_flight[PML_WAYS];
    uint64_t last_end[PML_WAYS];
    enum pml_way way;   /* of the fetches in flight, as far as it was a choice */
    float *pauses;      /* where the coming pause is to be noted, or NULL */
    size_t timed_bytes; /* since the last */
    bool is_timed;
};

struct pml_fetch {
    struct pml_fetch_costs *costs; /* NULL if it is not timed */
    uint64_t start;
    enum pml_way way;
    bool is_sample;
    bool prefers_frames; /* it is a read only because the sender was not waiting */
};

struct pml_fetch_facts {
    size_t length;
    enum btl_memory source, target;
    bool is_sender_waiting; /* otherwise frames would have to wait for its stand-in */
};

/* Chooses `fetch->way`. Times are by opal_now_ns. */
void pml_fetch_begin(struct pml_fetch_history *history, struct pml_fetch *fetch,
                     const struct pml_fetch_facts *facts, uint64_t now);

/* A read was declined. In a burst, the sender starts to wait only after its last offer. */
void pml_fetch_turn_to_frames(struct pml_fetch_history *history, struct pml_fetch *fetch);

void pml_fetch_end(struct pml_fetch_history *history, struct pml_fetch *fetch, size_t length,
                   uint64_t now);

#endif
