#include "mca/btl/openib/receive.h"

#include <stdlib.h>

#include "mca/btl/openib/pool.h"
#include "mca/btl/openib/post.h"
#include "mca/btl/openib/progress.h"
#include "mca/btl/openib/upkeep.h"

/* A frame that is early returns its credit late, so an honest sender never gets this far ahead. */
enum { LEAD_MAX = 8192 };

static OPAL_COLD void reject(struct openib_connection *connection, const char *what)
{
    connection->endpoint->is_deaf = true;
    openib_fail(connection->endpoint, WEFT_ERR_PROTOCOL, "%s got %s from %s",
                connection->qps->rail->port.name, what, connection->qps->peer_text.text);
}

/* Its buffer has been posted again. */
OPAL_INLINE void owe_credit(struct openib_qp *qp)
{
    struct openib_connection *connection = qp->connection;
    uint8_t *owed = &connection->owed.of[qp->index];
    *owed = (uint8_t)(*owed + (qp->pool ? openib_pool_relend(qp) : 1));
    if (opal_unlikely(*owed >= qp->grant_from))
        openib_wait(connection->endpoint);
}

static void take_address(struct openib_endpoint *endpoint, const void *bytes, size_t length)
{
    struct openib_address address;
    if (openib_address_parse(bytes, length, &address) &&
        openib_candidates(&endpoint->module->address, &address))
        openib_learn_address(endpoint, &address);
}

OPAL_INLINE bool deliver(struct openib_endpoint *endpoint, struct btl_envelope envelope,
                         const void *body)
{
    endpoint->expected++;
    if (opal_likely(btl_kind(envelope) < BTL_KIND_PRIVATE))
        return endpoint->module->base.owner->up.deliver(&endpoint->base, envelope, body);
    if (btl_kind(envelope) == OPENIB_ADDRESS)
        take_address(endpoint, body, btl_length(envelope));
    return true;
}

static void free_early(struct openib_endpoint *endpoint, struct openib_copy *copy)
{
    struct openib_connection *connection = openib_find(endpoint->module, copy->id);
    if (connection && connection->stage != OPENIB_DRAINING)
        owe_credit(&connection->qps[copy->queue]);
    endpoint->module->early_nudges -= btl_kind(copy->envelope) == OPENIB_NUDGE;
    opal_list_remove(&copy->link);
    free(copy);
}

/* After each frame, while there are early ones. */
static OPAL_NOINLINE void deliver_early(struct openib_endpoint *endpoint)
{
    opal_list_for_each (link, &endpoint->early) {
        struct openib_copy *copy = openib_copy_at(link);
        if (openib_is_after(copy->sequence, endpoint->expected) || endpoint->is_deaf)
            return;
        if (copy->sequence == endpoint->expected)
            deliver(endpoint, copy->envelope, copy->body);
        free_early(endpoint, copy);
    }
}

void openib_drop_early_frames(struct openib_endpoint *endpoint)
{
    opal_list_for_each (link, &endpoint->early)
        free_early(endpoint, openib_copy_at(link));
}

OPAL_INLINE bool deliver_in_order(struct openib_endpoint *endpoint,
                                  const struct openib_header *header)
{
    const bool go_on = deliver(endpoint, header->envelope, header + 1);
    if (opal_unlikely(!opal_list_is_empty(&endpoint->early)))
        deliver_early(endpoint);
    return go_on;
}

/* For a numbered frame at any place in the order. Gives the copy, if it is kept. */
static struct openib_copy *take_numbered(struct openib_connection *connection,
                                         const struct openib_header *header)
{
    struct openib_endpoint *endpoint = connection->endpoint;
    const int32_t lead = (int32_t)(header->sequence - endpoint->expected);
    if (lead > LEAD_MAX)
        reject(connection, "a frame far out of order");
    if (lead < 0 || endpoint->is_deaf)
        return NULL;
    if (lead == 0) {
        deliver_in_order(endpoint, header);
        return NULL;
    }
    struct openib_copy *copy = openib_keep_copy(endpoint, &endpoint->early, header->sequence,
                                                header->envelope, header + 1);
    /* What it is meant for has yet to come, and must then wake the stand-in. */
    if (copy && btl_kind(header->envelope) == OPENIB_NUDGE &&
        endpoint->module->early_nudges++ == 0 && endpoint->module->base.owner->nudged)
        openib_arm_cqs(endpoint->module);
    return copy;
}

OPAL_INLINE void consume(struct openib_inbox *inbox, struct openib_header *entry)
{
    const uint32_t units = openib_entry_units(btl_length(entry->envelope));
    openib_entry_clear(entry, units);
    inbox->consumed = openib_position_after(inbox->consumed, units);
}

OPAL_NOINLINE bool openib_receive_ring(struct openib_connection *connection, unsigned *work)
{
    struct openib_endpoint *endpoint = connection->endpoint;
    struct openib_inbox *inbox = &connection->inbox;
    /* The writer stops within a lap, unless the upcalls answer it, so that alone is no bound. */
    for (unsigned turn = 0; turn < OPENIB_RING_UNITS; turn++) {
        struct openib_header *entry = openib_entry_at(inbox->ring.base, inbox->consumed);
        bool go_on;
        if (opal_likely(openib_is_usual_entry(endpoint, entry))) {
            go_on = openib_take_usual_entry(endpoint, connection, entry);
        } else {
            if (!openib_entry_has_landed(entry) ||
                openib_is_after(entry->sequence, endpoint->expected))
                break;
            openib_take_credits(connection, entry);
            go_on = entry->sequence != endpoint->expected || deliver_in_order(endpoint, entry);
            consume(inbox, entry);
            openib_grant_if_half_read(connection);
        }
        ++*work;
        if (!go_on)
            return false;
    }
    return true;
}

void openib_empty_ring(struct openib_connection *connection)
{
    struct openib_inbox *inbox = &connection->inbox;
    while (inbox->state >= OPENIB_RING_OPEN) {
        struct openib_header *entry = openib_entry_at(inbox->ring.base, inbox->consumed);
        if (!openib_entry_has_landed(entry))
            return;
        take_numbered(connection, entry);
        consume(inbox, entry);
    }
}

static void give_up_credits(struct openib_connection *connection, uint64_t queues)
{
    for (unsigned i = 0; i < connection->queue_count; i++) {
        const uint8_t least = (uint8_t)openib_least_window(i);
        if (!(queues & 1U << i) || connection->credits.of[i] <= least)
            continue;
        connection->given_up.of[i] += connection->credits.of[i] - least;
        connection->credits.of[i] = least;
    }
}

static void take_back_credits(struct openib_connection *connection, union openib_credits credits)
{
    for (unsigned i = 0; i < connection->queue_count; i++)
        if (credits.of[i] > 0 && !openib_pool_take_back(&connection->qps[i], credits.of[i]))
            reject(connection, "credits that it had not lent");
}

static void take_control(struct openib_connection *connection, struct btl_envelope envelope)
{
    struct openib_endpoint *endpoint = connection->endpoint;
    openib_wait(endpoint);
    switch (btl_kind(envelope)) {
    case OPENIB_GRANT:
        break;
    case OPENIB_RECALL:
        give_up_credits(connection, envelope.word);
        break;
    case OPENIB_GIVE_BACK:
        take_back_credits(connection, (union openib_credits){.all = (uint32_t)envelope.word});
        break;
    case OPENIB_RING_OFFER:
        openib_ring_take_offer(connection, envelope);
        break;
    case OPENIB_RING_ACCEPT:
        openib_ring_take_accept(connection, envelope);
        break;
    case OPENIB_TALLY:
        endpoint->tally = (uint32_t)envelope.word;
        endpoint->tally_ticks = 0;
        endpoint->awaits_tally = openib_is_after(endpoint->tally, endpoint->expected);
        if (endpoint->awaits_tally)
            openib_want_tick(endpoint->module);
        break;
    case OPENIB_CLOSE:
        connection->peer_has_closed = true;
        break;
    default:
        reject(connection, "a frame of an unknown kind");
    }
}

/* Anything but the next message of a connection in good order. True if its credit is kept back. */
static OPAL_NOINLINE bool take_unusual(struct openib_qp *qp, const struct openib_header *header,
                                       uint32_t bytes)
{
    struct openib_connection *connection = qp->connection;
    /* The first frame lets an iWARP acceptor send. */
    if (!connection->has_heard && connection->awaits_hello && connection->stage != OPENIB_DRAINING)
        qp->slots = qp->depth - OPENIB_SPARE_SLOTS;
    connection->has_heard = true;
    if (bytes != sizeof *header + btl_length(header->envelope))
        reject(connection, "a malformed frame");
    if (connection->endpoint->is_deaf)
        return false;
    openib_take_credits(connection, header);
    if (!openib_is_numbered(header->envelope)) {
        if (connection->stage != OPENIB_DRAINING)
            take_control(connection, header->envelope);
        return false;
    }
    if (header->sequence != connection->endpoint->expected &&
        connection->inbox.state >= OPENIB_RING_OPEN)
        openib_receive_ring(connection, &(unsigned){0});
    struct openib_copy *copy = take_numbered(connection, header);
    if (copy) {
        copy->id = connection->terms.id;
        copy->queue = qp->index;
    }
    return copy;
}

struct outcome {
    bool go_on, keeps_credit;
};

OPAL_INLINE struct outcome take_frame(struct openib_qp *qp, const struct openib_header *header,
                                      uint32_t bytes)
{
    struct openib_connection *connection = qp->connection;
    struct openib_endpoint *endpoint = connection->endpoint;
    const size_t length = btl_length(header->envelope);
    if (opal_unlikely(bytes != sizeof *header + length || header->sequence != endpoint->expected ||
                      btl_kind(header->envelope) >= BTL_KIND_PRIVATE || !connection->has_heard ||
                      endpoint->is_deaf))
        return (struct outcome){true, take_unusual(qp, header, bytes)};
    openib_take_credits(connection, header);
    if (length <= OPENIB_ENTRY_BODY_MAX && connection->module->ring_limit > 0)
        openib_ring_note_short_frame(connection);
    return (struct outcome){deliver_in_order(endpoint, header), false};
}

bool openib_receive_private(struct openib_qp *qp, const struct ibv_wc *completion)
{
    if (opal_unlikely(completion->status != IBV_WC_SUCCESS)) {
        openib_report_error(qp, completion->status);
        return true;
    }
    const uint32_t index = completion->wr_id >> OPENIB_NUMBER_SHIFT & OPENIB_NUMBER_MASK;
    const struct outcome outcome =
        take_frame(qp, openib_buffer(&qp->receives, index), completion->byte_len);
    /* Posting fails only on a broken QP, which the manager or the next send reports. */
    if (qp->connection->stage != OPENIB_DRAINING && openib_post_private(qp, index) == 0 &&
        !outcome.keeps_credit)
        owe_credit(qp);
    return outcome.go_on;
}

/* NULL if the frame names a connection that is gone, or that it did not come by. */
static struct openib_qp *sender_of(const struct openib_rail *rail, const struct openib_pool *pool,
                                   const struct openib_header *header, uint32_t qp_number)
{
    struct openib_connection *connection = openib_find(rail->module, header->id);
    if (opal_unlikely(!connection))
        connection = openib_find_unadopted(rail->module, header->id);
    for (unsigned i = 0; connection && i < connection->queue_count; i++)
        if (connection->qps[i].pool == pool && connection->qps[i].number == qp_number)
            return &connection->qps[i];
    return NULL;
}

bool openib_receive_shared(struct openib_rail *rail, const struct ibv_wc *completion)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): as verbs has it */
    struct openib_pool **handle = (void *)(uintptr_t)(completion->wr_id - OPENIB_SHARED_RECEIVE);
    struct openib_pool *pool = *handle;
    const uint32_t index = (uint32_t)(handle - pool->handles);
    const struct openib_header *header = openib_buffer(&pool->buffers, index);
    struct openib_qp *qp = completion->status == IBV_WC_SUCCESS
                               ? sender_of(rail, pool, header, completion->qp_num)
                               : NULL;
    const struct outcome outcome =
        qp ? take_frame(qp, header, completion->byte_len) : (struct outcome){true, true};
    if (opal_unlikely(openib_pool_post(pool, index) != 0))
        openib_lose_rail(rail, "refuses receive buffers; see the kernel's log");
    else if (!outcome.keeps_credit)
        owe_credit(qp);
    return outcome.go_on;
}
