/* The RC queue pairs of a connection. The first pair of ports has one for each receive queue, which
 * carry the frames, and every further pair has one. The first on each pair takes reads and writes.
 * The functions are for the service thread unless marked. */
#ifndef MCA_BTL_OPENIB_QP_H
#define MCA_BTL_OPENIB_QP_H

#include "mca/btl/openib/rail.h"
#include "mca/btl/openib/route.h"

enum {
    OPENIB_SEND_DEPTH = 64, /* of a send queue */
    OPENIB_SPARE_SLOTS = 1, /* of those, kept for the marker that drains it */
    OPENIB_PIECES = 32      /* reads and writes in flight on a QP */
};

/* A work request's id holds no pointer to a connection, since a completion can outlive that. From
 * the top: the connection's id, the QP's index, a tag, and a number, which is a receive's buffer or
 * a send's place in its queue. But if the lowest bit is set, the rest is a pool's handle. */
enum {
    OPENIB_SHARED_RECEIVE = 1,
    OPENIB_NUMBER_SHIFT = 1,
    OPENIB_NUMBER_MASK = (1 << 21) - 1,
    OPENIB_TAG_SHIFT = 22,
    OPENIB_TAG_MASK = 127,
    OPENIB_QP_SHIFT = 29,
    OPENIB_QP_MASK = 7,
    OPENIB_ID_SHIFT = 32
};

/* The first two are added to the index of a piece. */
enum openib_tag {
    OPENIB_TAG_PIECE_END = 0,
    OPENIB_TAG_PIECE_START = OPENIB_PIECES,
    OPENIB_TAG_PLAIN = 2 * OPENIB_PIECES,
    OPENIB_TAG_MARKER,
    OPENIB_TAG_MAILBOX,
    OPENIB_TAG_RECEIVE
};

/* One RDMA operation of a transfer, on memory that is registered, copied or inline. */
struct openib_piece {
    struct btl_transfer *transfer;
    struct btl_region *region;
    struct openib_slot *bounce;
    size_t offset, length;
    unsigned result;   /* of an atomic: its buffer in the rail's scratch; otherwise 0 */
    uint32_t finishes; /* the pieces that end when this one's tag completes, a bit each */
    uint32_t number;   /* of its first work request */
};

struct openib_qp {
    struct ibv_qp *handle;
    uint64_t wr_id; /* the connection's and the QP's part of it */

    /* These count work requests. An adapter frees a slot only when a later completion is polled. */
    uint32_t posted, retired, signalled, marked;
    uint32_t last_frame, confirmed; /* the peer's adapter holds everything up to the second */
    uint32_t slots, depth;          /* those that may be used now, and all of them */
    uint32_t inline_limit;
    struct openib_slot *held, **held_end; /* send buffers in flight, oldest first */
    uint32_t held_counts[2];              /* short and long ones */

    struct openib_pool *pool;       /* NULL unless its receive queue is shared */
    struct openib_buffers receives; /* otherwise */
    uint32_t window, widest_window; /* the sender's credits, wherever they are at the moment */
    uint32_t grant_from;            /* so many of them are worth a frame of their own */
    uint32_t last_received;         /* the pool's count at the time */
    struct opal_list in_pool;

    struct openib_piece *pieces; /* NULL if it takes no reads and writes */
    uint32_t busy_pieces;        /* a bit each */
    uint32_t unplaced_pieces;    /* writes that no read follows yet; see transfer.c */
    size_t busy_bytes, unplaced_bytes;
    unsigned last_write;
    bool has_failed, was_refused;
    uint32_t refused, refused_piece; /* the request that the peer would not carry out, and whose */

    struct openib_connection *connection;
    struct openib_rail *rail;
    uint32_t number;
    uint8_t index, peer_rail;
    bool takes_atomics; /* the peer's */
    struct openib_cq *cq;
    uint32_t cq_entries;   /* reserved there */
    struct rdma_cm_id *id; /* rdmacm's */
    struct openib_text peer_text;
};

/* Engine. How many more requests it takes now. */
static inline int openib_room(const struct openib_qp *qp)
{
    return (int)(qp->slots - (qp->posted - qp->retired));
}

/* Whichever thread owns the QP. A sender that has run out must be owed enough for a grant, and the
 * grants that answer each other on the first queue must die out. */
static inline void openib_set_window(struct openib_qp *qp, uint32_t window, uint32_t grant_from)
{
    const size_t reserved = qp->index == 0 ? OPENIB_RESERVED_CREDITS : 0;
    qp->window = window;
    qp->grant_from = (uint32_t)opal_min(opal_max(grant_from, reserved ? 2 : 1), window - reserved);
}

/* Its rail is set. Fills in its part of the connection's terms. */
weft_status openib_qp_create(struct openib_qp *qp, struct opal_reason *reason);
/* Moves a QP to its next state, after setting the attributes that are ours to choose. */
weft_status openib_qp_modify(struct openib_qp *qp, struct ibv_qp_attr *attr, int mask,
                             struct opal_reason *reason);
/* Returns an errno. */
int openib_qp_allow_atomics(struct openib_qp *qp, bool allows);
/* At any stage. The engine may have destroyed the handle already. */
void openib_qp_destroy(struct openib_qp *qp);

/* Whichever thread owns the QP. Returns an errno. */
int openib_post_private(const struct openib_qp *qp, uint32_t index);

#endif
