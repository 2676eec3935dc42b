/* A member's part in the exchange: it moves its own bytes to or from each window. */
#include "mca/io/base/exchange.h"

/* Scattered memory reaches a slot through this much of the parcel, which stays in the cache. */
enum { BOUNCE_BYTES = 16 << 10 };

static pml_callback on_invitation, on_message;

static void listen_for_invitation(struct io_delivery *delivery)
{
    struct io_exchange *exchange = delivery->exchange;
    if (exchange->invitations_left == 0)
        return;
    exchange->invitations_left--;
    io_exchange_receive(exchange, &delivery->message, PML_ANY_SOURCE, IO_TAG_INVITATION,
                        opal_buffer_of_bytes(&delivery->invitation, sizeof delivery->invitation),
                        on_invitation);
}

/* In place */

struct marking {
    struct io_coverage coverage;
    int64_t origin; /* of the view, in the window */
};

static bool mark_run(void *argument, const struct opal_run *run)
{
    struct marking *marking = argument;
    struct opal_run in_window = *run;
    in_window.offset += marking->origin;
    io_coverage_mark(&marking->coverage, &in_window);
    return true;
}

static void copy_in_place(struct io_delivery *delivery, char *slot)
{
    const struct io_access *access = delivery->exchange->access;
    const struct opal_buffer *memory = &access->memory;
    const int64_t origin = access->view.displacement - delivery->invitation.start;
    const struct opal_buffer stream = {opal_displace(slot, origin), PTRDIFF_MAX, access->view.type};
    if (access->direction == IO_WRITE) {
        struct marking marking = {io_slot_coverage(delivery->exchange, slot), origin};
        opal_buffer_walk(&stream, access->position + delivery->next, delivery->end - delivery->next,
                         mark_run, &marking);
        io_coverage_flush(&marking.coverage);
    }
    while (delivery->next < delivery->end) {
        const size_t next = delivery->next, position = access->position + next;
        const size_t length =
            opal_min(delivery->end - next, memory->type ? BOUNCE_BYTES : SIZE_MAX);
        char *packed = memory->type ? (char *)delivery->parcel : (char *)memory->base + next;
        if (access->direction == IO_READ) {
            opal_buffer_pack(&stream, position, packed, length);
            if (memory->type)
                opal_buffer_unpack(memory, next, packed, length);
        } else {
            if (memory->type)
                opal_buffer_pack(memory, next, packed, length);
            opal_buffer_unpack(&stream, position, packed, length);
        }
        delivery->next += length;
    }
}

/* By parcels */

static void send_parcel(struct io_delivery *delivery)
{
    struct io_exchange *exchange = delivery->exchange;
    const struct io_access *access = exchange->access;
    const struct opal_buffer *memory = &access->memory;
    struct io_parcel *parcel = delivery->parcel;
    size_t run_count;
    const size_t length = io_view_list(&access->view, access->position + delivery->next,
                                       opal_min(delivery->end - delivery->next, IO_PARCEL_DATA_MAX),
                                       parcel->runs, &run_count);
    for (size_t i = 0; i < run_count; i++)
        parcel->runs[i].offset -= delivery->invitation.start;
    delivery->length = length;
    delivery->sent++;
    delivery->messages = 1;
    parcel->slot = (uint16_t)delivery->invitation.slot;
    parcel->delivery = (uint16_t)(delivery - exchange->deliveries);
    parcel->run_count = (uint32_t)run_count;
    parcel->total = delivery->next + length == delivery->end ? delivery->sent : 0;
    char *data = io_parcel_data(parcel);
    size_t size = (size_t)(data - (char *)parcel);
    if (access->direction == IO_WRITE) {
        opal_buffer_pack(memory, delivery->next, data, length);
        size += length;
    } else if (length > 0) {
        char *to = memory->type ? data : (char *)memory->base + delivery->next;
        delivery->messages++;
        io_exchange_receive(exchange, &delivery->reply, delivery->aggregator,
                            IO_TAG_DATA + parcel->delivery, opal_buffer_of_bytes(to, length),
                            on_message);
    }
    io_exchange_send(exchange, &delivery->message, delivery->aggregator, IO_TAG_PARCEL,
                     opal_buffer_of_bytes(parcel, size), on_message);
}

static void on_message(struct pml_request *request)
{
    struct io_delivery *delivery = io_owner_of(request);
    struct io_exchange *exchange = delivery->exchange;
    const struct io_access *access = exchange->access;
    if (io_exchange_goes_on(exchange, request->status) && --delivery->messages == 0) {
        if (access->direction == IO_READ && access->memory.type)
            opal_buffer_unpack(&access->memory, delivery->next, io_parcel_data(delivery->parcel),
                               delivery->length);
        delivery->next += delivery->length;
        if (delivery->next < delivery->end)
            send_parcel(delivery);
        else
            listen_for_invitation(delivery);
    }
    io_exchange_end_activity(exchange);
}

/* Invitations */

static void accept_invitation(struct io_delivery *delivery, int aggregator)
{
    struct io_exchange *exchange = delivery->exchange;
    struct io_access *access = exchange->access;
    const struct io_invitation *invitation = &delivery->invitation;
    delivery->aggregator = aggregator;
    delivery->sent = 0;
    delivery->next = io_access_bytes_before(access, invitation->start);
    delivery->end = io_access_bytes_before(access, invitation->end);
    if ((size_t)(invitation->end - invitation->start) < exchange->window)
        access->moved = opal_min(access->moved, delivery->end);
    char *slot = io_slot_bytes(exchange, aggregator, invitation->slot);
    if (slot)
        copy_in_place(delivery, slot);
    send_parcel(delivery);
}

static void on_invitation(struct pml_request *request)
{
    struct io_delivery *delivery = io_owner_of(request);
    struct io_exchange *exchange = delivery->exchange;
    const struct io_invitation *invitation = &delivery->invitation;
    weft_status status = request->status;
    if (status == WEFT_OK &&
        (invitation->slot >= IO_SLOTS || invitation->start < 0 ||
         (uint64_t)invitation->end - (uint64_t)invitation->start > exchange->window))
        status = WEFT_ERR_PROTOCOL;
    if (io_exchange_goes_on(exchange, status))
        accept_invitation(delivery, pml_source_of(request->word));
    io_exchange_end_activity(exchange);
}

void io_member_start(struct io_exchange *exchange)
{
    const struct io_span *own = &exchange->spans[exchange->team->rank];
    const size_t first = (size_t)own->start / exchange->window;
    exchange->access->moved = own->bytes;
    exchange->invitations_left =
        own->bytes ? (size_t)(own->end - 1) / exchange->window - first + 1 : 0;
    for (size_t i = 0; i < IO_DELIVERIES; i++)
        listen_for_invitation(&exchange->deliveries[i]);
}
