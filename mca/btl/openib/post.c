#include "mca/btl/openib/post.h"

#include "mca/btl/openib/transfer.h"

void openib_chain_init(struct openib_chain *chain)
{
    for (unsigned i = 0; i < OPENIB_BATCH; i++)
        chain->requests[i] =
            (struct ibv_send_wr){.next = &chain->requests[i + 1], .sg_list = &chain->parts[i]};
}

OPAL_COLD void openib_note_refusal(struct openib_qp *qp, int error)
{
    qp->connection->drain_ticks = OPENIB_DRAIN_TICKS; /* those requests will never complete */
    qp->connection->has_failed_by_itself |= !atomic_load(&qp->connection->is_broken);
    openib_break(qp->connection,
                 "%s refuses to send to %s (%s); the connection has probably been lost",
                 qp->rail->port.name, qp->peer_text.text, strerror(error));
}

void openib_post(struct openib_module *module)
{
    if (module->chain.count > 0)
        openib_post_chain(&module->chain);
}

void openib_post_marker(struct openib_qp *qp)
{
    /* It is an empty write, except on iWARP, where a write completes as soon as it has left. There
     * it reads the peer's scratch byte, since a busy siw answers an empty read with stale data. */
    struct openib_module *module = qp->connection->module;
    const bool reads = openib_is_iwarp(qp->rail);
    const struct openib_scratch source = qp->connection->peer_scratch;
    const struct ibv_sge sink = {(uintptr_t)qp->rail->scratch.base, source.address ? 1 : 0,
                                 qp->rail->scratch.lkey};
    struct ibv_send_wr *request =
        openib_add(module, qp, reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, OPENIB_TAG_MARKER,
                   IBV_SEND_SIGNALED, sink);
    request->num_sge = reads;
    request->wr.rdma.remote_addr = source.address;
    request->wr.rdma.rkey = source.rkey;
    qp->marked = qp->posted;
    openib_post(module);
}

bool openib_confirm_frames(struct openib_connection *connection)
{
    bool is_confirmed = true;
    openib_post(connection->module);
    for (unsigned i = 0; i < connection->queue_count; i++) {
        struct openib_qp *qp = &connection->qps[i];
        if (qp->last_frame == qp->confirmed)
            continue;
        is_confirmed = false;
        const uint32_t due = openib_is_iwarp(qp->rail) ? qp->marked : qp->signalled;
        if (openib_is_after(qp->last_frame, due) && openib_room(qp) > 0)
            openib_post_marker(qp);
    }
    return is_confirmed;
}

static const char *likely_cause(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        return "the peer has died, or the path to it is down; on a congested fabric, raise "
               "btl_openib_ib_timeout";
    case IBV_WC_REM_ACCESS_ERR:
        return "the peer withdrew the memory, or the access lies outside it";
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_OP_ERR:
        return "the peer's adapter refused the request; see the kernel's log there";
    case IBV_WC_WR_FLUSH_ERR:
    case IBV_WC_LOC_QP_OP_ERR:
        return "the port has gone down, or the peer has died";
    default:
        return "the adapter or its driver failed; see the kernel's log";
    }
}

OPAL_COLD void openib_report_error(struct openib_qp *qp, enum ibv_wc_status status)
{
    if (atomic_load(&qp->connection->is_broken))
        return;
    qp->connection->has_failed_by_itself = status != IBV_WC_WR_FLUSH_ERR;
    openib_break(qp->connection, "%s (%s) cannot reach %s (%s): %s", qp->rail->port.name,
                 openib_port_text(&qp->rail->port.address).text, qp->peer_text.text,
                 ibv_wc_status_str(status), likely_cause(status));
}

static void release_buffers(struct openib_qp *qp, uint32_t number)
{
    while (qp->held && !openib_is_after(qp->held->number, number)) {
        struct openib_slot *slot = qp->held;
        qp->held = slot->next;
        qp->held_counts[slot->is_long]--;
        openib_return_slot(qp->rail, slot);
    }
    if (!qp->held)
        qp->held_end = &qp->held;
}

/* Pieces and markers end only with a completion of their own tag, since siw lets a send overtake a
 * read. */
void openib_complete(struct openib_qp *qp, const struct ibv_wc *completion)
{
    const unsigned tag = completion->wr_id >> OPENIB_TAG_SHIFT & OPENIB_TAG_MASK;
    const uint32_t low_bits = (uint32_t)completion->wr_id >> OPENIB_NUMBER_SHIFT;
    const uint32_t number = qp->posted - ((qp->posted - low_bits) & OPENIB_NUMBER_MASK);
    if (openib_is_after(number, qp->retired))
        qp->retired = number;
    if (opal_unlikely(completion->status != IBV_WC_SUCCESS || qp->has_failed)) {
        const bool is_refusal = completion->status == IBV_WC_REM_ACCESS_ERR ||
                                completion->status == IBV_WC_REM_INV_REQ_ERR;
        if (!qp->has_failed && is_refusal && tag < OPENIB_TAG_PLAIN)
            openib_refuse_piece(qp, tag % OPENIB_PIECES, number);
        qp->has_failed = true;
        openib_report_error(qp, completion->status);
        return;
    }
    release_buffers(qp, number);
    if (!openib_is_iwarp(qp->rail) || tag == OPENIB_TAG_MARKER) {
        qp->confirmed = number;
        qp->connection->needs_ping = false;
        if (!openib_is_after(qp->last_frame, number))
            qp->last_frame = number;
    }
    if (tag < OPENIB_TAG_PIECE_START)
        openib_finish_pieces(qp, tag);
    else if (tag == OPENIB_TAG_MAILBOX)
        openib_ring_take_answer(qp->connection);
}
