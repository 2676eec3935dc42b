/* A rail is an RDMA port in use, with what all of its QPs share: the protection domain, completion
 * queues and buffers. The functions are for the service thread, or for before it knows the module,
 * unless marked. */
#ifndef MCA_BTL_OPENIB_RAIL_H
#define MCA_BTL_OPENIB_RAIL_H

#include "mca/btl/openib/cq.h"
#include "mca/btl/openib/fork.h"
#include "mca/btl/openib/frame.h"
#include "mca/btl/openib/ports.h"
#include "mca/btl/openib/silence.h"

enum {
    OPENIB_SCRATCH_BUFFERS = 64,
    OPENIB_SHORT_BODY = 224 /* what fits into the shorter kind of send buffer */
};

/* Equal buffers in one registered mapping. */
struct openib_buffers {
    char *base;
    uint32_t stride, count;
    uint32_t lkey;
    struct ibv_mr *mr;
};

static inline struct openib_header *openib_buffer(const struct openib_buffers *buffers,
                                                  uint32_t index)
{
    return (void *)(buffers->base + (size_t)index * buffers->stride);
}

/* A send buffer: free, holding a frame until request `number` of its QP has succeeded, or lent to a
 * piece. */
struct openib_slot {
    struct openib_slot *next;
    struct openib_header *buffer;
    uint32_t number;
    bool is_long;
};

struct openib_sends {
    struct openib_slot *free;
    uint32_t free_count;
    struct openib_buffers buffers;
    struct openib_slot *slots;
};

struct openib_rail {
    struct openib_cq *_Atomic cqs;
    /* Short and long ones. Made for the first connection whose frames take this rail, and from
     * then on the engine's. */
    struct openib_sends sends[2];

    /* Made with the first QP. Its first byte takes the result of a read which only orders, and its
     * other buffers those of atomics. */
    struct openib_buffers scratch;
    uint64_t busy_results; /* a bit for each of those buffers */

    struct openib_queues queues; /* the module's, as far as the device and locked memory allow */
    uint32_t shared_count;       /* the buffers of one pool of each shared queue */
    struct openib_pool *pools;

    struct openib_module *module;
    struct openib_local_port port;
    atomic_bool is_dead; /* the device, and so for good */
    struct openib_parent_fd device_fd;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct event *device_events, *cq_events;
    uint32_t inline_request; /* the most that the device has let a QP ask for */
    uint8_t *service_levels; /* see path.c */
    struct openib_silence silence;
};

static inline bool openib_is_iwarp(const struct openib_rail *rail)
{
    return rail->port.address.link == OPENIB_IWARP;
}

/* iWARP delivers what is read as a remote write, with a key that the peer gets to see. */
static inline unsigned openib_read_sink_rights(const struct openib_rail *rail)
{
    return IBV_ACCESS_LOCAL_WRITE | (openib_is_iwarp(rail) ? IBV_ACCESS_REMOTE_WRITE : 0);
}

/* Any thread. An access flag for memory that is read only after a completion or a read has vouched
 * for it, so not for rings or atomics. A device that lacks the feature ignores it. */
unsigned openib_relaxed_ordering(void);

/* Any thread. False where reading would leave our send buffers open to peers that we do not trust.
 */
bool openib_can_read(const struct openib_rail *rail);

/* The most entries of a send or private receive queue, so that any QP fits into a CQ. */
static inline size_t openib_deepest_queue(const struct openib_rail *rail)
{
    return opal_min((size_t)rail->port.limits.max_qp_wr, (size_t)rail->port.limits.max_cqe / 8);
}

/* Engine. There must be a free one. */
static inline struct openib_slot *openib_take_slot(struct openib_sends *sends)
{
    struct openib_slot *slot = sends->free;
    sends->free = slot->next;
    sends->free_count--;
    return slot;
}

static inline void openib_return_slot(struct openib_rail *rail, struct openib_slot *slot)
{
    struct openib_sends *sends = &rail->sends[slot->is_long];
    slot->next = sends->free;
    sends->free = slot;
    sends->free_count++;
}

size_t openib_least_locked_memory(void);

weft_status openib_rail_open(struct openib_rail *rail, struct opal_reason *reason);
/* Makes the buffers that a new QP needs, unless an earlier one has. */
weft_status openib_rail_prepare(struct openib_rail *rail, bool for_frames,
                                struct opal_reason *reason);
void openib_rail_close(struct openib_rail *rail);

/* Any thread. Settles for as few as `least` buffers if no more can be locked. */
weft_status openib_buffers_create(struct openib_buffers *buffers, const struct openib_rail *rail,
                                  size_t size, uint32_t count, uint32_t least, unsigned access,
                                  struct opal_reason *reason);
void openib_buffers_destroy(struct openib_buffers *buffers);

/* Describes a failed verbs call, with advice where locked memory is the likely cause. */
weft_status openib_refused(const struct openib_rail *rail, const char *what, int error,
                           struct opal_reason *reason);

#endif
