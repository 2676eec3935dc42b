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
#include "mca/btl/openib/post.h"

enum {
    STRIPE_MIN = 64 * 1024, /* the least piece that is worth a QP of its own */
    PIPELINE_DEPTH = 4      /* full pieces in flight on a QP */
};

/* A transfer's `state` is NULL or points to one of these. An error is what it is to end with, as
 * soon as a new connection shows that the endpoint itself has not failed. */
static weft_status is_copied = WEFT_OK;
static weft_status is_refused_atomic = WEFT_BUSY; /* for its key, or since the atomics have moved */
static weft_status is_denied = WEFT_ERR_DENIED;
static weft_status is_in_doubt = WEFT_ERR_TIMEOUT;
static weft_status has_no_rail = WEFT_ERR_UNSUPPORTED;

static struct btl_transfer *transfer_at(struct opal_list *link)
{
    return opal_container_of(link, struct btl_transfer, link);
}

static bool is_atomic(const struct btl_transfer *transfer)
{
    return transfer->kind == BTL_FETCH_ADD || transfer->kind == BTL_COMPARE_SWAP;
}

static bool takes_piece(const struct openib_qp *qp)
{
    return openib_room(qp) > 0 && qp->busy_pieces != UINT32_MAX &&
           qp->busy_bytes < PIPELINE_DEPTH * openib_settings.piece_size;
}

static bool is_opened_by(const struct openib_qp *qp, const struct btl_transfer *transfer)
{
    return qp->pieces && openib_key_holds_on(&transfer->key, qp->peer_rail);
}

static struct openib_qp *idlest_qp(struct openib_connection *connection,
                                   const struct btl_transfer *transfer)
{
    struct openib_qp *best = NULL;
    for (struct openib_qp *qp = connection->qps; qp < connection->qps + connection->qp_count; qp++)
        if (is_opened_by(qp, transfer) && takes_piece(qp) &&
            (!best || qp->busy_bytes < best->busy_bytes))
            best = qp;
    return best;
}

static char *local_of(const struct openib_piece *piece)
{
    return (char *)piece->transfer->local + piece->offset;
}

/* Adds a read or write at so many bytes into the piece. */
static void add_access(struct openib_qp *qp, enum ibv_wr_opcode opcode, unsigned tag,
                       unsigned flags, struct ibv_sge part, size_t offset)
{
    const struct openib_piece *piece = &qp->pieces[tag % OPENIB_PIECES];
    struct ibv_send_wr *request = openib_add(qp->connection->module, qp, opcode, tag, flags, part);
    request->wr.rdma.remote_addr = openib_remote_address(piece->transfer) + piece->offset + offset;
    request->wr.rdma.rkey = openib_rkey(&piece->transfer->key, qp->peer_rail);
}

/* Adds the one read that places all writes so far, or has progress try again. */
static void place_writes(struct openib_qp *qp)
{
    if (openib_room(qp) <= 0) {
        openib_wait(qp->connection->endpoint);
        return;
    }
    struct openib_piece *last = &qp->pieces[qp->last_write];
    last->finishes = qp->unplaced_pieces;
    qp->unplaced_pieces = 0;
    qp->unplaced_bytes = 0;
    add_access(qp, IBV_WR_RDMA_READ, OPENIB_TAG_PIECE_END + qp->last_write, IBV_SEND_SIGNALED,
               (struct ibv_sge){(uintptr_t)qp->rail->scratch.base, 1, qp->rail->scratch.lkey},
               last->length - 1);
}

/* A lone write gets its read at once. Behind other work, a burst of short ones shares a read that
 * the next pass of progress posts; the completion of that work ensures that there is one. */
static void follow_write(struct openib_qp *qp, unsigned index)
{
    qp->unplaced_pieces |= 1U << index;
    qp->unplaced_bytes += qp->pieces[index].length;
    qp->last_write = index;
    if (qp->unplaced_pieces == qp->busy_pieces || qp->unplaced_bytes >= STRIPE_MIN ||
        __builtin_popcount(qp->unplaced_pieces) >= OPENIB_PIECES / 2) {
        place_writes(qp);
        openib_post(qp->connection->module);
    } else {
        openib_come_back(qp->connection->endpoint);
        openib_post_or_collect(qp->connection->module, qp->connection);
    }
}

/* Gives the piece's index in the QP. */
static unsigned add_piece(struct openib_qp *qp, const struct openib_piece *piece)
{
    const unsigned index = (unsigned)__builtin_ctz(~qp->busy_pieces);
    qp->pieces[index] = *piece;
    qp->pieces[index].finishes = 1U << index;
    qp->pieces[index].number = qp->posted + 1;
    qp->busy_pieces |= 1U << index;
    qp->busy_bytes += piece->length;
    piece->transfer->started += piece->length;
    return index;
}

static void post_piece(struct openib_qp *qp, const struct openib_piece *piece)
{
    const unsigned index = add_piece(qp, piece);
    struct ibv_sge part = {(uintptr_t)local_of(piece), (uint32_t)piece->length, 0};
    if (piece->region) {
        part.lkey = piece->region->mrs[openib_rail_index(qp->rail)]->lkey;
    } else if (piece->bounce) {
        part.addr = (uintptr_t)piece->bounce->buffer;
        part.lkey = qp->rail->sends[piece->bounce->is_long].buffers.lkey;
    }
    if (piece->transfer->kind == BTL_WRITE) {
        openib_count(&openib_counters.writes);
        add_access(qp, IBV_WR_RDMA_WRITE, OPENIB_TAG_PIECE_START + index,
                   piece->region || piece->bounce ? 0 : IBV_SEND_INLINE, part, 0);
        follow_write(qp, index);
    } else {
        openib_count(&openib_counters.reads);
        add_access(qp, IBV_WR_RDMA_READ, OPENIB_TAG_PIECE_END + index, IBV_SEND_SIGNALED, part, 0);
        openib_post(qp->connection->module);
    }
}

/* For a few bytes, and for memory that cannot be registered. As with frames, one peer that is stuck
 * holds only some of the buffers. */
static bool start_copied(struct openib_qp *qp, struct btl_transfer *transfer)
{
    const size_t left = transfer->length - transfer->started;
    struct openib_sends *sends = &qp->rail->sends[left > qp->rail->sends[0].buffers.stride];
    struct openib_piece piece = {.transfer = transfer,
                                 .offset = transfer->started,
                                 .length = opal_min(left, sends->buffers.stride)};
    const bool is_inline = transfer->kind == BTL_WRITE && piece.length <= qp->inline_limit;
    if (!takes_piece(qp) ||
        (!is_inline && (uint32_t)__builtin_popcount(qp->busy_pieces) >= sends->free_count))
        return false;
    if (!is_inline) {
        piece.bounce = openib_take_slot(sends);
        if (transfer->kind == BTL_WRITE)
            opal_move(piece.bounce->buffer, local_of(&piece), piece.length);
        openib_count(&openib_counters.bounces);
    }
    post_piece(qp, &piece);
    return true;
}

/* The atomic, and the read that places it and brings the bytes after its word. */
static bool start_atomic(struct openib_qp *qp, struct btl_transfer *transfer)
{
    enum { WORD = sizeof(uint64_t) };
    struct openib_rail *rail = qp->rail;
    const uint64_t free_results = ~(rail->busy_results | 1);
    if (!takes_piece(qp) || openib_room(qp) < 2 || !free_results)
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
    struct ibv_send_wr *request =
        openib_add(rail->module, qp, adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
                   OPENIB_TAG_PIECE_START + index, 0, part);
    request->wr.atomic.remote_addr = openib_remote_address(transfer);
    request->wr.atomic.compare_add = adds ? atomic.operand : atomic.expected;
    request->wr.atomic.swap = adds ? 0 : atomic.operand;
    request->wr.atomic.rkey = openib_rkey(&transfer->key, qp->peer_rail);
    openib_count(&openib_counters.atomics);

    part.addr += WORD;
    part.length = (uint32_t)opal_max(transfer->length - WORD, 1);
    add_access(qp, IBV_WR_RDMA_READ, OPENIB_TAG_PIECE_END + index, IBV_SEND_SIGNALED, part,
               transfer->length > WORD ? WORD : 0);
    openib_post(rail->module);
    return true;
}

static bool try_atomic(struct openib_connection *connection, struct btl_transfer *transfer)
{
    struct openib_qp *qp = openib_atomic_qp(connection);
    const bool has_moved = connection->peer_terms.atomic_term != connection->endpoint->refused_term;
    if (!qp || !is_opened_by(qp, transfer) || transfer->remote_address % sizeof(uint64_t) != 0 ||
        (transfer->state == &is_refused_atomic && !has_moved)) {
        transfer->state = &is_denied;
        return true;
    }
    transfer->state = NULL;
    return start_atomic(qp, transfer);
}

/* It depends on the length alone, so that a repeated transfer finds its pieces in the cache. */
static size_t piece_limit(const struct openib_connection *connection, size_t length)
{
    const size_t rails = connection->qp_count - connection->queue_count + 1;
    size_t limit =
        opal_min(opal_max((length + rails - 1) / rails, STRIPE_MIN), openib_settings.piece_size);
    for (unsigned i = 0; i < connection->qp_count; i++)
        limit = opal_min(limit, connection->qps[i].rail->port.max_message);
    return limit;
}

/* False if it has to wait for room. */
static bool start_piece(struct openib_connection *connection, struct btl_transfer *transfer)
{
    if (is_atomic(transfer))
        return try_atomic(connection, transfer);
    struct openib_qp *first = connection->qps;
    if (!is_opened_by(first, transfer) && transfer->finished == transfer->started) {
        transfer->state = &has_no_rail;
        return true;
    }
    if (transfer->state || transfer->length <= first->rail->sends[true].buffers.stride)
        return start_copied(first, transfer);
    struct openib_qp *qp = idlest_qp(connection, transfer);
    if (!qp)
        return false;
    struct openib_piece piece = {.transfer = transfer,
                                 .offset = transfer->started,
                                 .length = opal_min(transfer->length - transfer->started,
                                                    piece_limit(connection, transfer->length))};
    const unsigned rights = transfer->kind == BTL_READ ? openib_read_sink_rights(qp->rail) : 0;
    const weft_status status =
        openib_register(qp->rail, local_of(&piece), piece.length, rights, &piece.region);
    if (status == WEFT_OK)
        post_piece(qp, &piece);
    else if (status == WEFT_ERR_LIMIT && transfer->finished < transfer->started)
        return false; /* its earlier pieces are about to make room */
    else
        transfer->state = &is_copied;
    return true;
}

static weft_status verdict_on(const struct btl_transfer *transfer)
{
    return transfer->state ? *(const weft_status *)transfer->state : WEFT_OK;
}

static void start_pieces(struct openib_endpoint *endpoint)
{
    while (endpoint->current && !opal_list_is_empty(&endpoint->queued)) {
        struct btl_transfer *transfer = transfer_at(endpoint->queued.next);
        if (verdict_on(transfer) < 0) {
            opal_list_append(&endpoint->failed, opal_list_pop(&endpoint->queued));
            openib_come_back(endpoint);
        } else if (!start_piece(endpoint->current, transfer)) {
            openib_post(endpoint->module);
            openib_wait(endpoint);
            return;
        } else if (transfer->started == transfer->length) {
            opal_list_append(&endpoint->running, opal_list_pop(&endpoint->queued));
        }
    }
}

bool openib_settle_pieces(struct openib_connection *connection)
{
    bool has_none = true;
    for (struct openib_qp *qp = connection->qps; qp < connection->qps + connection->qp_count;
         qp++) {
        if (qp->unplaced_pieces)
            place_writes(qp);
        has_none &= !qp->busy_pieces;
    }
    openib_post(connection->module);
    return has_none;
}

void openib_resume_transfers(struct openib_endpoint *endpoint)
{
    start_pieces(endpoint);
    if (endpoint->current)
        openib_settle_pieces(endpoint->current);
    struct opal_list failed;
    opal_list_init(&failed);
    opal_list_splice(&failed, &endpoint->failed);
    for (struct opal_list *link; (link = opal_list_pop(&failed));) {
        struct btl_transfer *transfer = transfer_at(link);
        if (transfer->state == &is_in_doubt)
            opal_log_once("openib-atomic",
                          "a connection to rank %u broke under an atomic operation. Whether that "
                          "took effect is unknown, so it fails and is not repeated",
                          endpoint->base.proc->name.rank);
        transfer->done(transfer, verdict_on(transfer));
    }
}

void openib_transfer(struct btl_endpoint *base, struct btl_transfer *transfer)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    transfer->started = transfer->finished = 0;
    transfer->state = NULL;
    opal_list_append(&endpoint->queued, &transfer->link);
    start_pieces(endpoint);
    if (!endpoint->current)
        openib_come_back(endpoint);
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
    qp->connection->endpoint->pieces_finished++;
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

void openib_refuse_piece(struct openib_qp *qp, unsigned index, uint32_t number)
{
    qp->was_refused = true;
    qp->refused = number;
    qp->refused_piece = index;
}

/* An adapter carries out nothing after a request that it refuses. Of any other atomic in flight we
 * know only that it has not been answered. */
static void judge(const struct openib_qp *qp, unsigned index)
{
    const struct openib_piece *piece = &qp->pieces[index];
    struct btl_transfer *transfer = piece->transfer;
    const bool is_culprit = qp->was_refused && index == qp->refused_piece;
    if (is_culprit && is_atomic(transfer) && piece->number == qp->refused) {
        transfer->state = &is_refused_atomic;
        qp->connection->endpoint->refused_term = qp->connection->peer_terms.atomic_term;
    } else if (is_culprit) {
        transfer->state = &is_denied;
    } else if (is_atomic(transfer) &&
               !(qp->was_refused && openib_is_after(piece->number, qp->refused))) {
        transfer->state = &is_in_doubt;
    }
}

void openib_reclaim_transfers(struct openib_connection *connection)
{
    struct openib_endpoint *endpoint = connection->endpoint;
    bool had_pieces = false;
    for (struct openib_qp *qp = connection->qps; qp < connection->qps + connection->qp_count; qp++)
        while (qp->busy_pieces) {
            const unsigned index = (unsigned)__builtin_ctz(qp->busy_pieces);
            struct btl_transfer *transfer = qp->pieces[index].transfer;
            judge(qp, index);
            transfer->started = opal_min(transfer->started, qp->pieces[index].offset);
            transfer->finished = transfer->started;
            release_piece(qp, index);
            had_pieces = true;
        }
    /* Only one connection at a time has pieces. */
    if (had_pieces) {
        opal_list_splice(&endpoint->running, &endpoint->queued);
        opal_list_splice(&endpoint->queued, &endpoint->running);
    }
}

void openib_cancel_transfers(struct openib_endpoint *endpoint, weft_status status)
{
    struct opal_list *link;
    while ((link = opal_list_pop(&endpoint->failed)) || (link = opal_list_pop(&endpoint->queued)))
        transfer_at(link)->done(transfer_at(link), status);
}
