/* The life of an endpoint, as one transition function free of I/O. peer.c carries out the actions.
 */
#ifndef MCA_PML_LIFECYCLE_H
#define MCA_PML_LIFECYCLE_H

#include "opal/base.h"

enum pml_life {
    PML_OPEN,
    PML_OPEN_ALONE,    /* the peer has closed its end; we may still send */
    PML_CLOSING,       /* the user closed; earlier operations are finishing */
    PML_CLOSING_ALONE, /* both of those */
    PML_HALF_CLOSED,   /* our end is closed; it stays so that the peer can keep sending */
    PML_FAILED,        /* the endpoint is draining, and the user has yet to close */
    PML_FAILED_DRAINED,
    PML_DISCARDING, /* the endpoint is draining, and the user has let go */
    PML_CLOSED
};

enum pml_life_event {
    PML_ON_FLUSH_CLOSE,
    PML_ON_FORCE_CLOSE,
    PML_ON_FLUSHED, /* the close frame has left for good */
    PML_ON_PEER_CLOSE,
    PML_ON_FAILURE,
    PML_ON_DISCONNECTED,
    PML_LIFE_EVENTS
};

/* To be carried out in this order. */
enum pml_life_action {
    PML_DO_FLUSH = 1 << 0,   /* finish earlier operations, then send the close frame */
    PML_DO_PURGE = 1 << 1,   /* record the cause, release wire ids, end what is only queued */
    PML_DO_DISCARD = 1 << 2, /* disconnect the endpoint */
    PML_DO_REPORT_FAILURE = 1 << 3,
    PML_DO_REPORT_PEER_CLOSE = 1 << 4,
    PML_DO_FINISH = 1 << 5, /* end what waited for the endpoint to drain */
    PML_DO_DESTROY = 1 << 6
};

struct pml_life_step {
    enum pml_life next;
    unsigned actions;
};

struct pml_life_step pml_life_step(enum pml_life life, enum pml_life_event event);

/* Frames still flow. */
static inline bool pml_life_is_live(enum pml_life life)
{
    return life <= PML_HALF_CLOSED;
}

/* A flush close is under way, and a force close may still cut it short. */
static inline bool pml_life_is_closing(enum pml_life life)
{
    return life == PML_CLOSING || life == PML_CLOSING_ALONE;
}

/* The user has not closed. */
static inline bool pml_life_is_held(enum pml_life life)
{
    return life == PML_OPEN || life == PML_OPEN_ALONE || life == PML_FAILED ||
           life == PML_FAILED_DRAINED;
}

#endif
