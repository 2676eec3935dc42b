/* The text of btl_openib_receive_queues. Pure; any thread. */
#ifndef MCA_BTL_OPENIB_QUEUES_H
#define MCA_BTL_OPENIB_QUEUES_H

#include "opal/log.h"

enum {
    OPENIB_FRAME_MIN = 256,
    OPENIB_FRAME_MAX = 1 << 20,
    OPENIB_RECEIVES_MIN = 32,
    OPENIB_RECEIVES_MAX = 1 << 20
};

struct openib_queue {
    uint32_t size, count;
};

/* Takes "KIND,size,count[,...]" entries joined by colons, and gives the one with the largest
 * buffers, raised to the least values above. */
weft_status openib_queues_parse(const char *text, size_t length, struct openib_queue *queue,
                                struct opal_reason *reason);

#endif
