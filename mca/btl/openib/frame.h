/* What every frame carries in front of its body, in a receive buffer or in a ring. */
#ifndef MCA_BTL_OPENIB_FRAME_H
#define MCA_BTL_OPENIB_FRAME_H

#include "mca/btl/btl.h"
#include "mca/btl/openib/queues.h"

/* A count for each queue. No count exceeds a byte, so one addition serves them all. */
union openib_credits {
    uint8_t of[OPENIB_QUEUES_MAX];
    uint32_t all;
};

struct openib_header {
    union {
        uint32_t id;    /* of the receiver's connection; 0 in a buffer that nothing has reached */
        uint32_t check; /* in a ring; see ring_entry.h */
    };
    uint32_t sequence;            /* counts an endpoint's frames, over all its connections */
    union openib_credits credits; /* how many more frames the receiver may send */
    uint32_t consumed;            /* how far the sender has read the ring that it was written */
    struct btl_envelope envelope;
};
_Static_assert(sizeof(struct openib_header) == 32, "wire format");

enum openib_kind {
    /* These are numbered, and survive their connection, like the engine's. */
    OPENIB_NUDGE = BTL_KIND_PRIVATE,
    OPENIB_ADDRESS, /* the dialler's, which rdmacm has no room for */

    /* These concern one connection. They take its first queue, and have no body. */
    OPENIB_GRANT,       /* only returns credits */
    OPENIB_RECALL,      /* `word` has a bit for each shared queue whose credits others need */
    OPENIB_GIVE_BACK,   /* `word` is the credits that the sender gives up */
    OPENIB_RING_OFFER,  /* `word` and `context` are the address and rkey of a ring */
    OPENIB_RING_ACCEPT, /* and those of the writer's mailbox */
    OPENIB_TALLY,       /* the receiver's adapter has taken every frame before `word` */
    OPENIB_CLOSE        /* the sender has no work on this connection, and will start none */
};

static inline bool openib_is_numbered(struct btl_envelope envelope)
{
    return btl_kind(envelope) < OPENIB_GRANT;
}

#endif
