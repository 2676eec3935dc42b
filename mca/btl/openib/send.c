/* A frame takes the peer's ring if that is open, and otherwise the first queue that it fits, for
 * one of that queue's credits. It stays in the mirror or its send buffer until it has arrived.
 *
 * The first queue also carries what returns credits, so messages leave it two. The very last goes
 * only to a frame that returns some of that queue's, which lets the peer answer. Hence the two
 * sides never both run dry. */
#include "mca/btl/openib/send.h"

#include <stdlib.h>

#include "mca/btl/openib/post.h"

OPAL_INLINE void write_header(struct openib_header *header, struct openib_connection *connection,
                              uint32_t sequence, struct btl_envelope envelope)
{
    header->sequence = sequence;
    header->credits = connection->owed;
    header->consumed = connection->inbox.reported = connection->inbox.consumed;
    header->envelope = envelope;
    connection->owed.all = 0;
}

/* False if the ring is full or shut. ring.h explains the mailbox. */
OPAL_INLINE bool claim_entry(struct openib_connection *connection, uint32_t end)
{
    struct openib_outbox *outbox = &connection->outbox;
    struct openib_mailbox *mailbox = outbox->mailbox;
    if (opal_unlikely(end - outbox->consumed >= OPENIB_RING_UNITS ||
                      openib_room(connection->qps) <= 0))
        return false;
    (void)atomic_exchange(&mailbox->written, (uint8_t)end);
    if (opal_likely(atomic_load(&mailbox->is_open)))
        return true;
    atomic_store_explicit(&mailbox->written, (uint8_t)outbox->written, memory_order_relaxed);
    return false;
}

/* NULL if the frame has to take a queue. */
OPAL_INLINE struct openib_header *write_entry(struct openib_endpoint *endpoint,
                                              struct openib_connection *connection,
                                              struct btl_envelope envelope, const void *body,
                                              uint32_t units)
{
    struct openib_outbox *outbox = &connection->outbox;
    const uint32_t start = outbox->written, end = openib_position_after(start, units);
    if (!claim_entry(connection, end))
        return NULL;
    struct openib_header *entry = openib_entry_at(outbox->mirror.base, start);
    outbox->written = end;
    write_header(entry, connection, endpoint->sent++, envelope);
    opal_copy(entry + 1, body, btl_length(envelope));
    entry->check = openib_entry_check(entry, units);
    return entry;
}

static struct openib_sends *sends_for(const struct openib_qp *qp, size_t length)
{
    return &qp->rail->sends[length > OPENIB_SHORT_BODY];
}

/* The QP for a frame that is to leave `reserved` credits of the first queue; NULL if it has to
 * wait. A QP never holds more buffers than are left, so one that is stuck cannot stall the others.
 */
OPAL_INLINE struct openib_qp *qp_with_room(struct openib_connection *connection, size_t length,
                                           unsigned reserved)
{
    unsigned queue = 0;
    while (length > connection->peer_terms.queues[queue].size &&
           queue + 1 < connection->queue_count)
        queue++;
    struct openib_qp *qp = &connection->qps[queue];
    const bool has_room =
        connection->credits.of[queue] > (queue == 0 ? reserved : 0) && openib_room(qp) > 0 &&
        qp->held_counts[length > OPENIB_SHORT_BODY] < sends_for(qp, length)->free_count;
    return has_room ? qp : NULL;
}

static void add_to_queue(struct openib_qp *qp, uint32_t sequence, struct btl_envelope envelope,
                         const void *body, unsigned flags)
{
    struct openib_connection *connection = qp->connection;
    const size_t length = btl_length(envelope);
    struct openib_sends *sends = sends_for(qp, length);
    struct openib_slot *slot = openib_take_slot(sends);
    slot->buffer->id = connection->peer_terms.id;
    write_header(slot->buffer, connection, sequence, envelope);
    if (body != slot->buffer + 1)
        opal_copy(slot->buffer + 1, body, length);
    connection->credits.of[qp->index]--;

    /* An unsignalled send holds its buffer until a later one to that peer completes, which may be
     * never. So once half of the buffers are taken, every send is signalled. */
    if (++qp->held_counts[slot->is_long] > sends->free_count / 4 ||
        sends->free_count < sends->buffers.count / 2)
        flags |= IBV_SEND_SIGNALED;
    const uint32_t bytes = (uint32_t)(sizeof *slot->buffer + length);
    openib_add(connection->module, qp, IBV_WR_SEND, OPENIB_TAG_PLAIN,
               flags | openib_inline_flag(qp, bytes),
               (struct ibv_sge){(uintptr_t)slot->buffer, bytes, sends->buffers.lkey});
    slot->number = qp->posted;
    slot->next = NULL;
    *qp->held_end = slot;
    qp->held_end = &slot->next;
    if (openib_is_numbered(envelope) || btl_kind(envelope) == OPENIB_CLOSE)
        qp->last_frame = qp->posted;
}

static OPAL_COLD weft_status wait_for_room(struct openib_endpoint *endpoint, size_t length)
{
    endpoint->wanted_length =
        endpoint->wants_room ? opal_min(endpoint->wanted_length, length) : length;
    endpoint->wants_room = true;
    openib_post(endpoint->module);
    if (!endpoint->current && !endpoint->has_asked_to_dial)
        openib_come_back(endpoint);
    openib_wait(endpoint);
    return WEFT_BUSY;
}

OPAL_INLINE weft_status finish_send(struct openib_endpoint *endpoint,
                                    struct openib_connection *connection)
{
    if (opal_likely(!openib_post_or_collect(endpoint->module, connection)))
        return WEFT_OK;
    endpoint->is_staging = true;
    openib_wait(endpoint);
    return WEFT_IN_PROGRESS;
}

static OPAL_NOINLINE weft_status chain_entry(struct openib_connection *connection,
                                             struct openib_header *entry, uint32_t bytes)
{
    const struct openib_outbox *outbox = &connection->outbox;
    struct openib_qp *qp = connection->qps;
    struct ibv_send_wr *request = openib_add(
        connection->module, qp, IBV_WR_RDMA_WRITE, OPENIB_TAG_PLAIN, openib_inline_flag(qp, bytes),
        (struct ibv_sge){(uintptr_t)entry, bytes, outbox->mirror.lkey});
    request->wr.rdma.remote_addr = (uintptr_t)entry + outbox->distance;
    request->wr.rdma.rkey = outbox->request.wr.rdma.rkey;
    qp->last_frame = qp->posted;
    connection->module->chain.run_end = (char *)entry + bytes;
    return finish_send(connection->endpoint, connection);
}

/* Entries that follow each other in a burst share one write. The first has seen to its posting, and
 * a wait for the first hastens that, so the others are spared the cost of being staged. */
OPAL_INLINE weft_status post_entry(struct openib_connection *connection,
                                   struct openib_header *entry, uint32_t bytes)
{
    struct openib_module *module = connection->module;
    struct openib_chain *chain = &module->chain;
    if (chain->run_end != entry)
        return chain_entry(connection, entry, bytes);
    chain->run_end = (char *)entry + bytes;
    chain->parts[chain->count - 1].length += bytes;
    chain->requests[chain->count - 1].send_flags &= ~(unsigned)IBV_SEND_INLINE;
    if (opal_unlikely((++module->burst - OPENIB_BURST_MIN) % OPENIB_BATCH == 0))
        openib_post(module);
    return WEFT_OK;
}

static OPAL_NOINLINE weft_status send_by_queue(struct openib_endpoint *endpoint,
                                               struct btl_envelope envelope, const void *body)
{
    struct openib_connection *connection = endpoint->direct;
    const size_t length = btl_length(envelope);
    struct openib_qp *qp =
        connection ? qp_with_room(connection, length, OPENIB_RESERVED_CREDITS) : NULL;
    if (opal_unlikely(!qp))
        return wait_for_room(endpoint, length);
    add_to_queue(qp, endpoint->sent++, envelope, body, 0);
    /* Beside copying a long frame, a doorbell is cheap. */
    if (length <= OPENIB_ENTRY_BODY_MAX)
        return finish_send(endpoint, connection);
    openib_post(endpoint->module);
    return WEFT_OK;
}

static OPAL_NOINLINE weft_status send_longer(struct openib_endpoint *endpoint,
                                             struct btl_envelope envelope, const void *body)
{
    const uint32_t units = openib_entry_units(btl_length(envelope));
    struct openib_header *entry =
        units <= OPENIB_ENTRY_UNITS ? write_entry(endpoint, endpoint->direct, envelope, body, units)
                                    : NULL;
    return entry ? post_entry(endpoint->direct, entry, units * OPENIB_UNIT)
                 : send_by_queue(endpoint, envelope, body);
}

/* For the first send since a pass of progress, so the chain is empty. */
static OPAL_NOINLINE weft_status post_lone_entry(struct openib_connection *connection,
                                                 const struct openib_header *entry)
{
    struct openib_outbox *outbox = &connection->outbox;
    struct openib_qp *qp = connection->qps;
    connection->module->burst_target = connection;
    connection->module->burst = 1;
    outbox->part.addr = (uintptr_t)entry;
    outbox->request.wr.rdma.remote_addr = (uintptr_t)entry + outbox->distance;
    openib_number(qp, &outbox->request, OPENIB_TAG_PLAIN, outbox->flags & IBV_SEND_INLINE);
    qp->last_frame = qp->posted;
    struct ibv_send_wr *refused;
    const int error = ibv_post_send(qp->handle, &outbox->request, &refused);
    if (opal_unlikely(error))
        openib_note_refusal(qp, error);
    return WEFT_OK;
}

weft_status openib_send(struct btl_endpoint *base, struct btl_envelope envelope, const void *body)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    struct openib_connection *connection = endpoint->direct;
    if (opal_unlikely(!connection || !connection->outbox.mailbox))
        return send_by_queue(endpoint, envelope, body);
    if (opal_unlikely(btl_length(envelope) > OPENIB_UNIT_BODY_MAX))
        return send_longer(endpoint, envelope, body);
    struct openib_header *entry = write_entry(endpoint, connection, envelope, body, 1);
    if (opal_unlikely(!entry))
        return send_by_queue(endpoint, envelope, body);
    return connection->module->burst_target ? post_entry(connection, entry, OPENIB_UNIT)
                                            : post_lone_entry(connection, entry);
}

static void *next_body(const struct openib_connection *connection, size_t length)
{
    return sends_for(connection->qps, length)->free->buffer + 1;
}

weft_status openib_reserve(struct btl_endpoint *base, size_t length, void **body)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    if (!endpoint->direct || !qp_with_room(endpoint->direct, length, OPENIB_RESERVED_CREDITS))
        return wait_for_room(endpoint, length);
    *body = next_body(endpoint->direct, length);
    return WEFT_OK;
}

weft_status openib_commit(struct btl_endpoint *base, struct btl_envelope envelope)
{
    return openib_send(base, envelope,
                       next_body(openib_endpoint_of(base)->direct, btl_length(envelope)));
}

/* Without a connection it waits among the old frames, and so has one dialled. */
bool openib_nudge(struct btl_endpoint *base)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    const struct btl_envelope envelope = {.head = btl_head(OPENIB_NUDGE, 0)};
    if (!endpoint->current && opal_list_is_empty(&endpoint->replay)) {
        openib_keep_copy(endpoint, &endpoint->replay, endpoint->sent++, envelope, NULL);
        openib_come_back(endpoint);
        return true;
    }
    struct openib_qp *qp = endpoint->direct ? qp_with_room(endpoint->direct, 0, 1) : NULL;
    if (!qp)
        return false;
    add_to_queue(qp, endpoint->sent++, envelope, NULL, IBV_SEND_SOLICITED);
    openib_post(endpoint->module);
    return true;
}

bool openib_send_control(struct openib_connection *connection, enum openib_kind kind,
                         uint32_t context, uint64_t word)
{
    struct openib_qp *qp = qp_with_room(connection, 0, connection->owed.of[0] == 0);
    if (!qp)
        return false;
    /* What asks for an answer is a nudge too, and so is what takes the credit for one. */
    const bool asks = kind == OPENIB_RECALL || kind == OPENIB_CLOSE ||
                      connection->credits.of[0] <= OPENIB_RESERVED_CREDITS;
    add_to_queue(qp, 0, (struct btl_envelope){btl_head(kind, 0), context, word}, NULL,
                 (asks ? IBV_SEND_SOLICITED : 0) | (kind == OPENIB_CLOSE ? IBV_SEND_SIGNALED : 0));
    openib_post(connection->module);
    return true;
}

static bool grant_is_due(const struct openib_connection *connection)
{
    bool is_due = connection->owes_hello ||
                  connection->inbox.consumed - connection->inbox.reported >= OPENIB_RING_UNITS / 2;
    for (unsigned i = 0; i < connection->queue_count; i++)
        is_due |= connection->owed.of[i] >= connection->qps[i].grant_from;
    return is_due;
}

bool openib_send_dues(struct openib_connection *connection)
{
    if (connection->has_sent_close && connection->peer_has_closed)
        return true;
    if (connection->recalls &&
        openib_send_control(connection, OPENIB_RECALL, 0, connection->recalls))
        connection->recalls = 0;
    if (connection->given_up.all &&
        openib_send_control(connection, OPENIB_GIVE_BACK, 0, connection->given_up.all))
        connection->given_up.all = 0;
    const bool is_through = openib_ring_resume(connection);
    if (grant_is_due(connection) && openib_send_control(connection, OPENIB_GRANT, 0, 0))
        connection->owes_hello = false;
    struct openib_qp *first = connection->qps;
    if (connection->wants_marker && openib_room(first) > 0) {
        connection->wants_marker = false;
        openib_post_marker(first);
    }
    return is_through && !connection->recalls && !connection->given_up.all &&
           !connection->wants_marker && !grant_is_due(connection);
}

static bool is_flushed(struct openib_endpoint *endpoint)
{
    bool is_confirmed = opal_list_is_empty(&endpoint->replay);
    opal_list_for_each (link, &endpoint->adopted) {
        struct openib_connection *connection = openib_adopted_at(link);
        if (!atomic_load_explicit(&connection->is_settled, memory_order_relaxed))
            is_confirmed &= openib_confirm_frames(connection);
    }
    return is_confirmed;
}

weft_status openib_flush(struct btl_endpoint *base)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    if (is_flushed(endpoint))
        return WEFT_OK;
    endpoint->wants_flush = true;
    openib_wait(endpoint);
    return WEFT_BUSY;
}

/* The peer may have been nudged for any of these frames, so each wakes its stand-in. An adapter can
 * die with frames that it has acknowledged, and the tally lets the peer see that. */
static bool replay(struct openib_endpoint *endpoint, struct openib_connection *connection)
{
    const unsigned flags = IBV_SEND_SIGNALED | (connection->generation ? IBV_SEND_SOLICITED : 0);
    opal_list_for_each (link, &endpoint->replay) {
        struct openib_copy *copy = openib_copy_at(link);
        struct openib_qp *qp =
            qp_with_room(connection, btl_length(copy->envelope), OPENIB_RESERVED_CREDITS);
        if (!qp)
            break;
        add_to_queue(qp, copy->sequence, copy->envelope, copy->body, flags);
        opal_list_remove(link);
        free(copy);
    }
    openib_post(endpoint->module);
    if (!opal_list_is_empty(&endpoint->replay))
        return false;
    if (endpoint->owes_tally && openib_confirm_frames(connection) &&
        openib_send_control(connection, OPENIB_TALLY, 0, endpoint->sent))
        endpoint->owes_tally = false;
    return !endpoint->owes_tally;
}

bool openib_resume_frames(struct openib_endpoint *endpoint)
{
    if (endpoint->current && !endpoint->direct && replay(endpoint, endpoint->current))
        endpoint->direct = endpoint->current;
    const bool has_room =
        endpoint->wants_room && endpoint->direct &&
        qp_with_room(endpoint->direct, endpoint->wanted_length, OPENIB_RESERVED_CREDITS);
    const bool has_flushed = endpoint->wants_flush && is_flushed(endpoint);
    if (has_room || has_flushed || endpoint->is_staging) {
        endpoint->wants_room &= !has_room;
        endpoint->wants_flush &= !has_flushed;
        endpoint->is_staging = false;
        openib_post(endpoint->module);
        endpoint->base.module->owner->up.writable(&endpoint->base);
    }
    return !endpoint->wants_room && !endpoint->wants_flush && endpoint->direct == endpoint->current;
}

static void reclaim(struct openib_endpoint *endpoint, const struct openib_header *header)
{
    if (openib_is_numbered(header->envelope) && !endpoint->is_disconnecting)
        openib_keep_copy(endpoint, &endpoint->replay, header->sequence, header->envelope,
                         header + 1);
}

void openib_reclaim_frames(struct openib_connection *connection)
{
    const bool is_settled = atomic_load_explicit(&connection->is_settled, memory_order_relaxed);
    struct openib_outbox *outbox = &connection->outbox;
    const bool ring_is_safe =
        !outbox->mailbox || is_settled || connection->qps->last_frame == connection->qps->confirmed;
    while (!ring_is_safe && openib_is_after(outbox->written, outbox->consumed)) {
        const struct openib_header *entry = openib_entry_at(outbox->mirror.base, outbox->consumed);
        reclaim(connection->endpoint, entry);
        outbox->consumed = openib_position_after(outbox->consumed,
                                                 openib_entry_units(btl_length(entry->envelope)));
    }
    for (struct openib_qp *qp = connection->qps; qp < connection->qps + connection->queue_count;
         qp++)
        while (qp->held) {
            struct openib_slot *slot = qp->held;
            qp->held = slot->next;
            reclaim(connection->endpoint, slot->buffer);
            openib_return_slot(qp->rail, slot);
        }
    connection->endpoint->owes_tally |= !is_settled;
}
