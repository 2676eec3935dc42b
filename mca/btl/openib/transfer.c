/* A transfer is cut into pieces, so that one is registered while others are on the wire, and each
 * piece takes the QP with the least to do.
 *
 * A write completes when the peer's adapter has the bytes (on iWARP, when ours has sent them). They
 * may reach its memory later than a message that we send by another way. A read on the same QP is
 * answered only after they have, so writes end with the completion of a one-byte read behind them.
 * The same holds for what an atomic writes.
 */
#include "mca/btl/openib/transfer.h"

#include "mca/btl/openib/memory.h"
#include "mca/btl/openib/send.h"

enum {
    STRIPE_MIN = 64 * 1024, /* the least piece that is worth a QP of its own */
    PIPELINE_DEPTH = 4      /* full pieces in flight on a QP */
};

static bool takes_piece(const struct openib_qp *qp)
{
    return openib_has_room(qp) && qp->busy_pieces != (1U << OPENIB_PIECES) - 1 &&
           qp->busy_bytes < PIPELINE_DEPTH * openib_settings.piece_size;
}

static struct openib_qp *idlest_qp(struct openib_endpoint *endpoint)
{
    struct openib_qp *best = NULL;
    for (unsigned i = 0; i < endpoint->qp_count; i++) {
        struct openib_qp *qp = &endpoint->qps[i];
        if (takes_piece(qp) && (!best || qp->busy_bytes < best->busy_bytes))
            best = qp;
    }
    return best;
}

static char *local_of(const struct openib_piece *piece)
{
    return (char *)piece->transfer->local + piece->offset;
}

static void aim(struct ibv_send_wr *wr, const struct openib_qp *qp,
                const struct openib_piece *piece)
{
    wr->wr.rdma.remote_addr = piece->transfer->remote_address + piece->offset;
    wr->wr.rdma.rkey = openib_rkey(&piece->transfer->key, qp->peer_rail);
}

/* Posts the one read that places all writes so far, or has progress try again. */
static void place_writes(struct openib_endpoint *endpoint, struct openib_qp *qp)
{
    if (!openib_has_room(qp)) {
        openib_wait(endpoint);
        return;
    }
    struct openib_piece *last = &qp->pieces[qp->last_write];
    struct ibv_sge sink = {(uintptr_t)qp->rail->scratch.base, 1, qp->rail->scratch.lkey};
    struct ibv_send_wr wr = {.sg_list = &sink,
                             .num_sge = 1,
                             .opcode = IBV_WR_RDMA_READ,
                             .send_flags = IBV_SEND_SIGNALED};
    aim(&wr, qp, last);
    wr.wr.rdma.remote_addr += last->length - 1;
    last->finishes = qp->unplaced_pieces;
    qp->unplaced_pieces = 0;
    qp->unplaced_bytes = 0;
    openib_post(endpoint, qp, &wr, qp->last_write);
}

/* A lone write gets its read at once. Behind other work, a burst of short ones shares a read that
 * the next pass of progress posts; the completion of that work ensures that there is one. */
static void follow_write(struct openib_endpoint *endpoint, struct openib_qp *qp, unsigned index)
{
    qp->unplaced_pieces |= 1U << index;
    qp->unplaced_bytes += qp->pieces[index].length;
    qp->last_write = index;
    if (qp->unplaced_pieces == qp->busy_pieces || qp->unplaced_bytes >= STRIPE_MIN ||
        __builtin_popcount(qp->unplaced_pieces) >= OPENIB_PIECES / 2) {
        place_writes(endpoint, qp);
    } else {
        openib_wait(endpoint);
        qp->rail->module->needs_resume = true;
    }
}

/* Gives the piece's index in the QP. */
static unsigned add_piece(struct openib_qp *qp, const struct openib_piece *piece)
{
    const unsigned index = (unsigned)__builtin_ctz(~qp->busy_pieces);
    qp->pieces[index] = *piece;
    qp->pieces[index].finishes = 1U << index;
    qp->busy_pieces |= 1U << index;
    qp->busy_bytes += piece->length;
    piece->transfer->started += piece->length;
    return index;
}

static void post_piece(struct openib_endpoint *endpoint, struct openib_qp *qp,
                       const struct openib_piece *piece)
{
    const unsigned index = add_piece(qp, piece);
    const bool writes = piece->transfer->kind == BTL_WRITE;
    struct ibv_sge part = {(uintptr_t)local_of(piece), (uint32_t)piece->length, 0};
    struct ibv_send_wr wr = {.sg_list = &part,
                             .num_sge = 1,
                             .opcode = writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                             .send_flags = writes ? 0 : IBV_SEND_SIGNALED};
    aim(&wr, qp, piece);
    if (piece->region) {
        part.lkey = piece->region->mrs[openib_rail_index(qp->rail)]->lkey;
    } else if (piece->bounce) {
        part.addr = (uintptr_t)piece->bounce->buffer;
        part.lkey = qp->rail->sends.lkey;
    } else {
        wr.send_flags |= IBV_SEND_INLINE;
    }
    openib_count(writes ? &openib_counters.writes : &openib_counters.reads);
    if (openib_post(endpoint, qp, &wr, writes ? OPENIB_TAG_PLAIN : index) && writes)
        follow_write(endpoint, qp, index);
}

/* For a few bytes, and for memory that cannot be registered. */
static bool start_copied(struct openib_endpoint *endpoint, struct btl_transfer *transfer)
{
    struct openib_qp *qp = &endpoint->qps[0];
    struct openib_piece piece = {
        .transfer = transfer,
        .offset = transfer->started,
        .length = opal_min(transfer->length - transfer->started, qp->rail->sends.stride)};
    const bool is_inline = transfer->kind == BTL_WRITE && piece.length <= qp->inline_limit;
    if (!takes_piece(qp) || (!is_inline && qp->rail->free_count == 0))
        return false;
    if (!is_inline) {
        piece.bounce = openib_take_slot(qp->rail);
        if (transfer->kind == BTL_WRITE)
            opal_move(piece.bounce->buffer, local_of(&piece), piece.length);
        openib_count(&openib_counters.bounces);
    }
    post_piece(endpoint, qp, &piece);
    return true;
}

/* The atomic, and the read that places it and brings the bytes after its word. */
static bool start_atomic(struct openib_endpoint *endpoint, struct btl_transfer *transfer)
{
    enum { WORD = sizeof(uint64_t) };
    struct openib_qp *qp = openib_atomic_qp(endpoint);
    struct openib_rail *rail = qp->rail;
    const uint64_t free_results = ~(rail->busy_results | 1);
    if (!takes_piece(qp) || qp->posted - qp->retired + 1 == qp->window || !free_results)
        return false;
    const struct openib_piece piece = {.transfer = transfer,
                                       .result = (unsigned)__builtin_ctzll(free_results),
                                       .length = transfer->length};
    rail->busy_results |= UINT64_C(1) << piece.result;
    const unsigned index = add_piece(qp, &piece);

    const bool adds = transfer->kind == BTL_FETCH_ADD;
    const struct btl_atomic atomic = transfer->atomic;
    struct ibv_sge part = {(uintptr_t)openib_buffer(&rail->scratch, piece.result), WORD,
                           rail->scratch.lkey};
    struct ibv_send_wr wr = {.sg_list = &part,
                             .num_sge = 1,
                             .opcode =
                                 adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
                             .wr.atomic = {.remote_addr = transfer->remote_address,
                                           .compare_add = adds ? atomic.operand : atomic.expected,
                                           .swap = adds ? 0 : atomic.operand,
                                           .rkey = openib_rkey(&transfer->key, qp->peer_rail)}};
    openib_count(&openib_counters.atomics);
    if (!openib_post(endpoint, qp, &wr, OPENIB_TAG_PLAIN))
        return true;

    part.addr += WORD;
    part.length = (uint32_t)opal_max(transfer->length - WORD, 1);
    wr = (struct ibv_send_wr){.sg_list = &part,
                              .num_sge = 1,
                              .opcode = IBV_WR_RDMA_READ,
                              .send_flags = IBV_SEND_SIGNALED};
    aim(&wr, qp, &piece);
    wr.wr.rdma.remote_addr += transfer->length > WORD ? WORD : 0;
    openib_post(endpoint, qp, &wr, index);
    return true;
}

/* It depends on the length alone, so that a repeated transfer finds its pieces in the cache. */
static size_t piece_limit(const struct openib_endpoint *endpoint, size_t length)
{
    const size_t share = (length + endpoint->qp_count - 1) / endpoint->qp_count;
    size_t limit = opal_min(opal_max(share, STRIPE_MIN), openib_settings.piece_size);
    for (unsigned i = 0; i < endpoint->qp_count; i++)
        limit = opal_min(limit, endpoint->qps[i].rail->port.max_message);
    return limit;
}

/* `state` is set once a transfer has turned to copying. */
static bool start_piece(struct openib_endpoint *endpoint, struct btl_transfer *transfer)
{
    if (transfer->kind == BTL_FETCH_ADD || transfer->kind == BTL_COMPARE_SWAP)
        return start_atomic(endpoint, transfer);
    if (transfer->state || transfer->length <= endpoint->qps[0].rail->sends.stride)
        return start_copied(endpoint, transfer);
    struct openib_qp *qp = idlest_qp(endpoint);
    if (!qp)
        return false;
    struct openib_piece piece = {.transfer = transfer,
                                 .offset = transfer->started,
                                 .length = opal_min(transfer->length - transfer->started,
                                                    piece_limit(endpoint, transfer->length))};
    const unsigned rights = transfer->kind == BTL_READ ? openib_read_sink_rights(qp->rail) : 0;
    const weft_status status =
        openib_register(qp->rail->module, local_of(&piece), piece.length, rights, &piece.region);
    if (status == WEFT_OK)
        post_piece(endpoint, qp, &piece);
    else if (status == WEFT_ERR_LIMIT && transfer->finished < transfer->started)
        return false; /* its earlier pieces are about to make room */
    else
        transfer->state = transfer;
    return true;
}

static void start_pieces(struct openib_endpoint *endpoint)
{
    while (endpoint->health == OPENIB_HEALTHY && !opal_list_is_empty(&endpoint->queued)) {
        struct btl_transfer *transfer =
            opal_container_of(endpoint->queued.next, struct btl_transfer, link);
        if (!start_piece(endpoint, transfer)) {
            openib_wait(endpoint);
            return;
        }
        if (transfer->started == transfer->length) {
            opal_list_remove(&transfer->link);
            opal_list_append(&endpoint->running, &transfer->link);
        }
    }
}

void openib_resume_transfers(struct openib_endpoint *endpoint)
{
    start_pieces(endpoint);
    for (unsigned i = 0; i < endpoint->qp_count; i++)
        if (endpoint->qps[i].unplaced_pieces)
            place_writes(endpoint, &endpoint->qps[i]);
}

void openib_transfer(struct btl_endpoint *base, struct btl_transfer *transfer)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    transfer->started = transfer->finished = 0;
    transfer->state = NULL;
    opal_list_append(&endpoint->queued, &transfer->link);
    start_pieces(endpoint);
}

static void release_piece(struct openib_qp *qp, unsigned index)
{
    const struct openib_piece *piece = &qp->pieces[index];
    if (piece->region)
        openib_withdraw(&qp->rail->module->base, piece->region);
    if (piece->bounce)
        openib_return_slot(qp->rail, piece->bounce);
    qp->rail->busy_results &= ~(UINT64_C(1) << piece->result);
    qp->busy_pieces &= ~(1U << index);
    qp->busy_bytes -= piece->length;
}

static void finish_piece(struct openib_qp *qp, unsigned index)
{
    const struct openib_piece *piece = &qp->pieces[index];
    struct btl_transfer *transfer = piece->transfer;
    if (piece->bounce && transfer->kind == BTL_READ)
        opal_move(local_of(piece), piece->bounce->buffer, piece->length);
    if (piece->result)
        memcpy(transfer->local, openib_buffer(&qp->rail->scratch, piece->result), piece->length);
    transfer->finished += piece->length;
    release_piece(qp, index);
    if (transfer->finished == transfer->length) {
        opal_list_remove(&transfer->link);
        transfer->done(transfer, WEFT_OK);
    }
}

void openib_finish_pieces(struct openib_qp *qp, unsigned index)
{
    for (uint32_t left = qp->pieces[index].finishes; left; left &= left - 1)
        finish_piece(qp, (unsigned)__builtin_ctz(left));
}

void openib_cancel_transfers(struct openib_endpoint *endpoint, weft_status status)
{
    for (unsigned i = 0; i < endpoint->qp_count; i++) {
        struct openib_qp *qp = &endpoint->qps[i];
        while (qp->busy_pieces)
            release_piece(qp, (unsigned)__builtin_ctz(qp->busy_pieces));
    }
    struct opal_list *link;
    while ((link = opal_list_pop(&endpoint->running)) ||
           (link = opal_list_pop(&endpoint->queued))) {
        struct btl_transfer *transfer = opal_container_of(link, struct btl_transfer, link);
        transfer->done(transfer, status);
    }
}
