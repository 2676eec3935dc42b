/* What an RC send carries in front of its body. */
#ifndef MCA_BTL_OPENIB_FRAME_H
#define MCA_BTL_OPENIB_FRAME_H

#include "mca/btl/btl.h"

struct openib_header {
    uint32_t id;      /* of the receiver's endpoint; 0 in a buffer that nothing has reached */
    uint32_t credits; /* how many more frames the receiver may send */
    struct btl_envelope envelope;
};
_Static_assert(sizeof(struct openib_header) == 24, "wire format");

enum {
    OPENIB_GRANT = BTL_KIND_PRIVATE, /* only returns credits, and costs none */
    OPENIB_NUDGE                     /* empty, and the only send that solicits an event */
};

#endif
