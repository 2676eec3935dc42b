#include "mca/btl/openib/ring.h"

#include "mca/btl/openib/post.h"
#include "mca/btl/openib/send.h"

/* The last entry may hang over by all but one of its units, and one more unit ends the mapping. */
enum { LAST_UNIT = OPENIB_RING_UNITS + OPENIB_ENTRY_UNITS - 1 };

/* The last unit of a ring, as a mirror's is the mailbox. */
struct correspondence {
    uint8_t flags[2]; /* 0 and 1, to write from */
    uint8_t answer;
};

static bool create_units(struct openib_buffers *units, const struct openib_connection *connection)
{
    return openib_buffers_create(
               units, connection->qps[0].rail, OPENIB_UNIT, LAST_UNIT + 1, LAST_UNIT + 1,
               IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
               NULL) == WEFT_OK;
}

static struct correspondence *correspondence_of(const struct openib_inbox *inbox)
{
    return (void *)openib_buffer(&inbox->ring, LAST_UNIT);
}

static uint32_t threshold(void)
{
    return (uint32_t)opal_max((size_t)openib_settings.eager_rdma_threshold, 1);
}

/* A peer is busy if it sends the threshold while all together send this many. */
static uint32_t period(const struct openib_module *module)
{
    return 2 * threshold() * module->ring_limit;
}

void openib_ring_note_short_frame(struct openib_connection *connection)
{
    struct openib_module *module = connection->module;
    struct openib_inbox *inbox = &connection->inbox;
    if (++module->short_frames - inbox->streak_start > period(module)) {
        inbox->streak_start = module->short_frames;
        inbox->streak = 0;
    }
    if (++inbox->streak % threshold() == 0 &&
        (inbox->state == OPENIB_NO_RING || inbox->state == OPENIB_RING_SHUT)) {
        inbox->is_wanted = true;
        openib_wait(connection->endpoint);
    }
}

void openib_ring_take_offer(struct openib_connection *connection, struct btl_envelope envelope)
{
    struct openib_outbox *outbox = &connection->outbox;
    if (!connection->module->base.owner->trusts_peers ||
        (!outbox->mirror.mr && !create_units(&outbox->mirror, connection)))
        return;
    outbox->mailbox = (void *)openib_buffer(&outbox->mirror, LAST_UNIT);
    outbox->distance = envelope.word - (uintptr_t)outbox->mirror.base;
    outbox->part = (struct ibv_sge){.length = OPENIB_UNIT, .lkey = outbox->mirror.lkey};
    outbox->request = (struct ibv_send_wr){.sg_list = &outbox->part,
                                           .num_sge = 1,
                                           .opcode = IBV_WR_RDMA_WRITE,
                                           .wr.rdma.rkey = envelope.context};
    outbox->flags = openib_inline_flag(connection->qps, OPENIB_UNIT);
    outbox->owes_accept = true;
}

void openib_ring_take_accept(struct openib_connection *connection, struct btl_envelope envelope)
{
    struct openib_inbox *inbox = &connection->inbox;
    if (inbox->state != OPENIB_RING_OFFERED)
        return;
    inbox->mailbox_address = envelope.word;
    inbox->mailbox_rkey = envelope.context;
    inbox->state = OPENIB_RING_SHUT;
    inbox->is_wanted = true;
}

/* The ring is empty and the positions go on, so a later one may take its place. */
static void free_ring(struct openib_connection *connection)
{
    struct openib_inbox *inbox = &connection->inbox;
    openib_buffers_destroy(&inbox->ring);
    opal_list_remove(&inbox->in_module);
    connection->module->ring_count--;
    inbox->state = OPENIB_NO_RING;
    inbox->is_evicted = false;
}

void openib_ring_stop_polling(struct openib_connection *connection)
{
    struct openib_module *module = connection->module;
    if (module->likeliest == connection)
        module->likeliest = NULL;
    for (unsigned i = 0; i < module->polled_count; i++)
        if (module->polled[i] == connection)
            module->polled[i] = module->polled[--module->polled_count];
}

static void add_access(struct openib_connection *connection, enum ibv_wr_opcode opcode,
                       const uint8_t *local, size_t offset)
{
    const bool reads = opcode == IBV_WR_RDMA_READ;
    struct ibv_send_wr *request =
        openib_add(connection->module, connection->qps, opcode,
                   reads ? OPENIB_TAG_MAILBOX : OPENIB_TAG_PLAIN, reads ? IBV_SEND_SIGNALED : 0,
                   (struct ibv_sge){(uintptr_t)local, 1, connection->inbox.ring.lkey});
    request->wr.rdma.remote_addr = connection->inbox.mailbox_address + offset;
    request->wr.rdma.rkey = connection->inbox.mailbox_rkey;
}

static void add_flag(struct openib_connection *connection, bool is_open)
{
    add_access(connection, IBV_WR_RDMA_WRITE,
               &correspondence_of(&connection->inbox)->flags[is_open],
               offsetof(struct openib_mailbox, is_open));
}

static void shut(struct openib_connection *connection)
{
    struct openib_inbox *inbox = &connection->inbox;
    inbox->state = OPENIB_RING_SHUTTING;
    if (openib_room(connection->qps) < 2) {
        openib_wait(connection->endpoint);
        return;
    }
    add_flag(connection, false);
    add_access(connection, IBV_WR_RDMA_READ, &correspondence_of(inbox)->answer,
               offsetof(struct openib_mailbox, written));
    openib_post(connection->module);
    inbox->state = OPENIB_RING_ASKING;
}

void openib_shut_rings(struct openib_module *module)
{
    for (unsigned i = 0; i < module->polled_count; i++)
        if (module->polled[i]->inbox.state != OPENIB_RING_ASKING)
            shut(module->polled[i]);
}

/* If the writer is further, its entry is on its way, or it is about to find the ring shut. */
void openib_ring_take_answer(struct openib_connection *connection)
{
    struct openib_inbox *inbox = &connection->inbox;
    if (connection->stage == OPENIB_DRAINING)
        return;
    if (correspondence_of(inbox)->answer != (uint8_t)inbox->consumed) {
        inbox->state = OPENIB_RING_SHUTTING;
        openib_wait(connection->endpoint);
        return;
    }
    openib_ring_stop_polling(connection);
    inbox->state = OPENIB_RING_SHUT;
    inbox->streak = 0;
    if (inbox->is_evicted)
        free_ring(connection);
}

/* Evicts a ring whose peer has not been busy for a period, if there is one. */
static void make_room(struct openib_module *module)
{
    opal_list_for_each (link, &module->rings) {
        struct openib_connection *connection =
            opal_container_of(link, struct openib_connection, inbox.in_module);
        struct openib_inbox *inbox = &connection->inbox;
        if (module->short_frames - inbox->judged_at < period(module) ||
            connection->stage != OPENIB_OPEN || inbox->state < OPENIB_RING_SHUT)
            continue;
        const bool is_busy = inbox->consumed - inbox->consumed_before >= threshold();
        inbox->consumed_before = inbox->consumed;
        inbox->judged_at = module->short_frames;
        if (is_busy)
            continue;
        inbox->is_evicted = true;
        if (inbox->state == OPENIB_RING_SHUT)
            free_ring(connection);
        else if (inbox->state == OPENIB_RING_OPEN)
            shut(connection);
        return;
    }
}

static void make_ring(struct openib_connection *connection)
{
    struct openib_module *module = connection->module;
    struct openib_inbox *inbox = &connection->inbox;
    if (module->ring_count == module->ring_limit)
        make_room(module);
    if (module->ring_count == module->ring_limit || !create_units(&inbox->ring, connection))
        return;
    correspondence_of(inbox)->flags[1] = 1;
    opal_list_append(&module->rings, &inbox->in_module);
    module->ring_count++;
    inbox->consumed_before = inbox->consumed;
    inbox->judged_at = module->short_frames;
    inbox->state = OPENIB_RING_MADE;
    openib_count(&openib_counters.rings);
}

static bool send_whereabouts(struct openib_connection *connection, enum openib_kind kind,
                             const void *address, const struct openib_buffers *units)
{
    return openib_send_control(connection, kind, units->mr->rkey, (uintptr_t)address);
}

bool openib_ring_resume(struct openib_connection *connection)
{
    struct openib_module *module = connection->module;
    struct openib_outbox *outbox = &connection->outbox;
    struct openib_inbox *inbox = &connection->inbox;
    if (inbox->state == OPENIB_RING_SHUTTING)
        shut(connection);
    if (connection->stage != OPENIB_OPEN)
        return true;
    if (outbox->owes_accept)
        outbox->owes_accept =
            !send_whereabouts(connection, OPENIB_RING_ACCEPT, outbox->mailbox, &outbox->mirror);
    if (inbox->is_wanted && inbox->state == OPENIB_NO_RING)
        make_ring(connection);
    if (inbox->state == OPENIB_RING_MADE &&
        send_whereabouts(connection, OPENIB_RING_OFFER, inbox->ring.base, &inbox->ring))
        inbox->state = OPENIB_RING_OFFERED;
    if (inbox->is_wanted && inbox->state == OPENIB_RING_SHUT && openib_room(connection->qps) > 0) {
        add_flag(connection, true);
        openib_post(module);
        inbox->state = OPENIB_RING_OPEN;
        module->polled[module->polled_count++] = connection;
    }
    inbox->is_wanted = false;
    return !outbox->owes_accept && inbox->state != OPENIB_RING_MADE;
}

void openib_ring_destroy(struct openib_connection *connection)
{
    if (connection->inbox.state != OPENIB_NO_RING)
        free_ring(connection);
    openib_buffers_destroy(&connection->outbox.mirror);
}
