/* A rail is an RDMA port in use, with what all of its QPs share: the protection domain, completion
 * queues, the receive queue and buffers. The functions are for the service thread, or for before it
 * knows the module, unless marked. */
#ifndef MCA_BTL_OPENIB_RAIL_H
#define MCA_BTL_OPENIB_RAIL_H

#include "mca/btl/openib/cq.h"
#include "mca/btl/openib/fork.h"
#include "mca/btl/openib/frame.h"
#include "mca/btl/openib/ports.h"
#include "mca/btl/openib/silence.h"

enum {
    OPENIB_SPARE_RECEIVES = 4, /* beyond the window of a private queue, for grants */
    OPENIB_SCRATCH_BUFFERS = 64,
    OPENIB_WINDOW_MAX = 128 /* frames that a peer may have on their way */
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

/* A send buffer: free, holding a frame until its QP retires `number`, or lent to a piece. */
struct openib_slot {
    struct openib_slot *next;
    struct openib_header *buffer;
    uint32_t number;
};

struct openib_rail {
    unsigned qp_count; /* the engine's: attached ones, without which the rail is not polled */
    struct openib_cq *_Atomic cqs;

    /* Made when a first QP that carries frames needs them, and published by `has_buffers`. */
    atomic_bool has_buffers;
    struct ibv_srq *srq;
    struct openib_buffers receives, sends;
    uint32_t spent[OPENIB_BATCH], spent_count; /* receives to post again */
    struct openib_slot *slots, *free_slots;
    uint32_t free_count;

    /* Made with the first QP. Its first byte takes the result of a read which only orders, and its
     * other buffers those of atomics. */
    struct openib_buffers scratch;
    uint64_t busy_results; /* a bit for each of those buffers */

    struct openib_module *module;
    struct openib_local_port port;
    struct openib_parent_fd device_fd;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct event *device_events, *cq_events;
    uint32_t shared_count, private_count; /* receive buffers for all, or else for each peer */
    uint32_t inline_request;              /* the most that the device has let a QP ask for */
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

/* Any thread. False where reading would leave our send buffers open to peers that we do not trust.
 */
bool openib_can_read(const struct openib_rail *rail);

/* The most entries of a send or private receive queue, so that any QP fits into a CQ. */
static inline size_t openib_deepest_queue(const struct openib_rail *rail)
{
    return opal_min((size_t)rail->port.limits.max_qp_wr, (size_t)rail->port.limits.max_cqe / 4);
}

/* Engine. There must be a free one. */
static inline struct openib_slot *openib_take_slot(struct openib_rail *rail)
{
    struct openib_slot *slot = rail->free_slots;
    rail->free_slots = slot->next;
    rail->free_count--;
    return slot;
}

static inline void openib_return_slot(struct openib_rail *rail, struct openib_slot *slot)
{
    slot->next = rail->free_slots;
    rail->free_slots = slot;
    rail->free_count++;
}

size_t openib_least_locked_memory(void);

weft_status openib_rail_open(struct openib_rail *rail, struct opal_reason *reason);
/* Makes the buffers that a new QP needs, unless an earlier one has. */
weft_status openib_rail_prepare(struct openib_rail *rail, bool for_frames,
                                struct opal_reason *reason);
void openib_rail_close(struct openib_rail *rail);

/* Settles for as few as `least` buffers if no more can be locked. */
weft_status openib_buffers_create(struct openib_buffers *buffers, const struct openib_rail *rail,
                                  size_t size, uint32_t count, uint32_t least, unsigned access,
                                  struct opal_reason *reason);
void openib_buffers_destroy(struct openib_buffers *buffers);

/* Describes a failed verbs call, with advice where locked memory is the likely cause. */
weft_status openib_refused(const struct openib_rail *rail, const char *what, int error,
                           struct opal_reason *reason);

/* Whichever thread owns the buffers at the time. At most OPENIB_BATCH; returns an errno. */
int openib_post_shared(const struct openib_rail *rail, const uint32_t *indexes, uint32_t count);

#endif
