/* The text of btl_openib_receive_queues. Pure; any thread. */
#ifndef MCA_BTL_OPENIB_QUEUES_H
#define MCA_BTL_OPENIB_QUEUES_H

#include "opal/log.h"

enum {
    OPENIB_QUEUES_MAX = 4,
    OPENIB_FRAME_MIN = 256,
    OPENIB_FRAME_MAX = 1 << 20,
    OPENIB_RECEIVES_MAX = 1 << 20,
    OPENIB_SHARED_MIN = 32, /* buffers of a shared queue */
    OPENIB_WINDOW_MAX = 255,
    /* Credits of the first queue that messages leave to the BTL's own frames; see send.c. */
    OPENIB_RESERVED_CREDITS = 2
};

/* The credits that a sender always has for a connection's queue of that index. */
static inline uint32_t openib_least_window(unsigned index)
{
    return index == 0 ? 2 * OPENIB_RESERVED_CREDITS : 1;
}

struct openib_queue {
    bool is_shared;
    uint32_t size, count;
    /* Of a shared queue, the most buffers that one sender may fill. Of a peer's own queue, the
     * credits that are worth a frame. */
    uint32_t window;
};

struct openib_queues {
    unsigned count;
    struct openib_queue all[OPENIB_QUEUES_MAX]; /* by rising size */
};

/* Takes Open MPI's "KIND,size,count[,low[,window[,...]]]" entries, joined by colons. Of more than
 * fit, it keeps the smallest ones and the largest. */
weft_status openib_queues_parse(const char *text, size_t length, struct openib_queues *queues,
                                struct opal_reason *reason);

#endif
