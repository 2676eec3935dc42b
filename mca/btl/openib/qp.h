/* The RC queue pairs of an endpoint: one on each rail that leads to its peer. The first carries the
 * frames, and all take reads and writes. The functions are for the service thread unless marked. */
#ifndef MCA_BTL_OPENIB_QP_H
#define MCA_BTL_OPENIB_QP_H

#include "mca/btl/openib/rail.h"
#include "mca/btl/openib/route.h"

enum {
    OPENIB_SEND_DEPTH = 128, /* of a send queue */
    OPENIB_SPARE_SLOTS = 1,  /* of those, kept for the marker that drains it */
    OPENIB_PIECES = 16       /* reads and writes in flight on a QP */
};

/* A work request's id holds no pointer, since a completion can outlive its endpoint. From the top:
 * the endpoint's id (0 for the shared queue), the receive bit, the QP's index, a tag, and a number,
 * which is a receive's buffer or a send's place in its queue. */
enum {
    OPENIB_NUMBER_MASK = (1 << 24) - 1,
    OPENIB_TAG_SHIFT = 24,
    OPENIB_TAG_MASK = 31,
    OPENIB_QP_SHIFT = 29,
    OPENIB_QP_MASK = OPENIB_RAILS_MAX - 1,
    OPENIB_RECEIVE_SHIFT = 31,
    OPENIB_ID_SHIFT = 32
};

/* A lower tag is the index of a piece. */
enum { OPENIB_TAG_PLAIN = OPENIB_PIECES, OPENIB_TAG_MARKER, OPENIB_TAG_PING };

/* One RDMA operation of a transfer, on memory that is registered, copied or inline. */
struct openib_piece {
    struct btl_transfer *transfer;
    struct btl_region *region;
    struct openib_slot *bounce;
    unsigned result; /* of an atomic: its buffer in the rail's scratch; otherwise 0 */
    size_t offset, length;
    uint32_t finishes; /* the pieces that end when this one's tag completes, a bit each */
};

struct openib_qp {
    struct ibv_qp *handle;
    struct openib_rail *rail;
    uint64_t wr_id; /* the endpoint's and the QP's part of it */
    /* An adapter frees a slot only when a later completion is polled, so we count them. */
    uint32_t posted, retired, signalled;
    uint32_t window, depth; /* slots that may be used now, and all of them */
    uint32_t inline_limit;
    uint32_t number;
    uint8_t peer_rail;

    uint32_t busy_pieces; /* a bit each */
    size_t busy_bytes;
    uint32_t unplaced_pieces; /* writes that no read follows yet; see transfer.c */
    size_t unplaced_bytes;
    unsigned last_write;
    struct openib_piece *pieces;

    struct openib_cq *cq;
    uint32_t cq_entries; /* reserved there */
};

/* Engine. */
static inline bool openib_has_room(const struct openib_qp *qp)
{
    return qp->posted - qp->retired < qp->window;
}

struct openib_endpoint;

/* Says which ports each QP is to join. The endpoint has no QPs at the time. */
void openib_plan_qps(struct openib_endpoint *endpoint, const struct openib_address *peer,
                     struct openib_route route);
weft_status openib_qp_create(struct openib_endpoint *endpoint, unsigned index,
                             struct opal_reason *reason);
/* Moves a QP to its next state, after setting the attributes that are ours to choose. */
weft_status openib_qp_modify(struct openib_endpoint *endpoint, unsigned index,
                             struct ibv_qp_attr *attr, int mask, struct opal_reason *reason);
/* Only while the endpoint is not attached. It may get new ones afterwards. */
void openib_destroy_qps(struct openib_endpoint *endpoint);

/* Whichever thread owns the endpoint. Returns an errno. */
int openib_post_private(const struct openib_endpoint *endpoint, uint32_t index);

#endif
