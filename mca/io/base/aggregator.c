/* An aggregator's part in the exchange. */
#include <string.h>

#include "mca/io/base/exchange.h"

/* Shorter stretches between gaps are moved together, to go to storage in one list. */
enum { MOVED_LENGTH_MAX = 16 << 10 };

static void take_next_window(struct io_slot *slot);

/* Storage. These run without the lock. */

static void read_window(struct io_job *job)
{
    struct io_slot *slot = opal_container_of(job, struct io_slot, job);
    struct io_storage *storage = slot->exchange->file->storage;
    const struct opal_run run = {slot->start, 0, (size_t)(slot->end - slot->start), 1};
    const struct io_pieces pieces = {&run, 1, slot->bytes + (slot->start - slot->invitation.start)};
    size_t moved = 0;
    slot->error = storage->ops->read(storage, &pieces, &moved);
    if (moved < run.length)
        slot->invitation.end = slot->start + (int64_t)moved;
}

static void write_window(struct io_job *job)
{
    struct io_slot *slot = opal_container_of(job, struct io_slot, job);
    struct io_storage *storage = slot->exchange->file->storage;
    struct io_coverage coverage = io_slot_coverage(slot->exchange, slot->bytes);
    const int64_t origin = slot->invitation.start;
    const size_t end = (size_t)(slot->end - origin);
    struct opal_run runs[IO_RUNS_MAX];
    struct io_pieces pieces = {.runs = runs};
    size_t listed = 0, moved = 0;
    const struct io_span *whole = &slot->exchange->whole;
    if (slot->start == whole->start && io_span_is_full(whole))
        storage->ops->expect(storage, whole->start, whole->end);
    slot->error = 0;
    for (size_t at = (size_t)(slot->start - origin); !slot->error;) {
        const size_t from = io_coverage_find(&coverage, true, at, end);
        at = io_coverage_find(&coverage, false, from, end);
        const size_t length = at - from;
        if (pieces.run_count == IO_RUNS_MAX ||
            (pieces.run_count > 0 && (length == 0 || length > MOVED_LENGTH_MAX))) {
            slot->error = storage->ops->write(storage, &pieces, &moved);
            pieces.run_count = listed = 0;
        }
        if (length == 0)
            break;
        if (pieces.run_count == 0)
            pieces.bytes = slot->bytes + from;
        else
            memmove(pieces.bytes + listed, slot->bytes + from, length);
        runs[pieces.run_count++] = (struct opal_run){origin + (int64_t)from, 0, length, 1};
        listed += length;
    }
    io_coverage_clear(&coverage, end);
}

/* A slot's round */

static void on_written(struct pml_request *request)
{
    struct io_slot *slot = opal_container_of(request, struct io_slot, job.done);
    io_exchange_note(slot->exchange, slot->error);
    take_next_window(slot);
    io_exchange_end_activity(slot->exchange);
}

static void check_answers(struct io_slot *slot)
{
    if (slot->awaited > 0 || slot->missing != 0)
        return;
    if (slot->exchange->access->direction == IO_WRITE)
        io_exchange_submit(slot->exchange, &slot->job, on_written);
    else
        take_next_window(slot);
}

static void on_invited(struct pml_request *request)
{
    struct io_slot *slot = io_owner_of(request);
    slot->awaited--;
    if (io_exchange_goes_on(slot->exchange, request->status))
        check_answers(slot);
    io_exchange_end_activity(slot->exchange);
}

static bool overlaps(const struct io_span *span, int64_t start, int64_t end)
{
    return span->start < end && span->end > start;
}

static void invite(struct io_slot *slot)
{
    struct io_exchange *exchange = slot->exchange;
    const struct opal_buffer invitation =
        opal_buffer_of_bytes(&slot->invitation, sizeof slot->invitation);
    const int size = exchange->team->size;
    slot->awaited = 0;
    slot->missing = 0;
    for (int step = 1; step <= size; step++) {
        const int member = (exchange->team->rank + step) % size;
        if (!overlaps(&exchange->spans[member], slot->start, slot->end))
            continue;
        slot->awaited += 2;
        slot->messages[member].owner = slot;
        io_exchange_send(exchange, &slot->messages[member], member, IO_TAG_INVITATION, invitation,
                         on_invited);
    }
}

static void on_read(struct pml_request *request)
{
    struct io_slot *slot = opal_container_of(request, struct io_slot, job.done);
    io_exchange_note(slot->exchange, slot->error);
    if (io_exchange_goes_on(slot->exchange, WEFT_OK))
        invite(slot);
    io_exchange_end_activity(slot->exchange);
}

/* False if no span reaches into the window. */
static bool place_window(struct io_slot *slot, int64_t number)
{
    const struct io_exchange *exchange = slot->exchange;
    const int64_t size = (int64_t)exchange->window, start = number * size;
    const int64_t end = start < INT64_MAX - size ? start + size : INT64_MAX;
    int64_t low = end, high = start;
    for (int member = 0; member < exchange->team->size; member++) {
        const struct io_span *span = &exchange->spans[member];
        if (overlaps(span, start, end)) {
            low = span->start < low ? span->start : low;
            high = span->end > high ? span->end : high;
        }
    }
    slot->invitation = (struct io_invitation){start, end, (uint64_t)(slot - exchange->slots)};
    slot->start = low > start ? low : start;
    slot->end = high < end ? high : end;
    return low < high;
}

static void take_next_window(struct io_slot *slot)
{
    struct io_exchange *exchange = slot->exchange;
    while (exchange->next_window <= exchange->last_window &&
           io_exchange_goes_on(exchange, WEFT_OK)) {
        const bool is_wanted = place_window(slot, exchange->next_window);
        exchange->next_window += exchange->aggregator_count;
        if (!is_wanted)
            continue;
        if (exchange->access->direction == IO_WRITE)
            invite(slot);
        else
            io_exchange_submit(exchange, &slot->job, on_read);
        return;
    }
    if (--exchange->busy_slots > 0)
        return;
    for (size_t i = 0; i < IO_INTAKES; i++)
        if (exchange->intakes[i].is_listening)
            pml_cancel(exchange->team->worker, &exchange->intakes[i].message.request);
}

/* Parcels */

static pml_callback on_parcel;

static void listen_for_parcel(struct io_intake *intake)
{
    intake->is_listening = intake->exchange->busy_slots > 0;
    if (intake->is_listening)
        io_exchange_receive(intake->exchange, &intake->message, PML_ANY_SOURCE, IO_TAG_PARCEL,
                            opal_buffer_of_bytes(intake->parcel, IO_PARCEL_MAX), on_parcel);
}

static void on_replied(struct pml_request *request)
{
    struct io_intake *intake = io_owner_of(request);
    if (io_exchange_goes_on(intake->exchange, request->status))
        listen_for_parcel(intake);
    io_exchange_end_activity(intake->exchange);
}

static bool lies_within(const struct opal_run *run, size_t window, unsigned grain_shift)
{
    const size_t offset = (size_t)run->offset, stride = run->count > 1 ? (size_t)run->stride : 0;
    return offset < window && stride < window && run->length - 1 < window &&
           run->count - 1 < window && run->length >> grain_shift > 0 &&
           offset + (run->count - 1) * stride + run->length <= window;
}

/* Sets `*length` to the bytes of all its runs. */
static bool is_sound(const struct io_exchange *exchange, const struct io_parcel *parcel,
                     size_t received, size_t *length)
{
    if (received < sizeof *parcel || parcel->slot >= IO_SLOTS || parcel->run_count > IO_RUNS_MAX)
        return false;
    const size_t head = sizeof *parcel + parcel->run_count * sizeof *parcel->runs;
    *length = 0;
    for (size_t i = 0; i < parcel->run_count; i++) {
        const struct opal_run *run = &parcel->runs[i];
        if (received < head || *length > IO_PARCEL_DATA_MAX ||
            !lies_within(run, exchange->window, exchange->grain_shift))
            return false;
        *length += run->length * run->count;
    }
    return *length <= IO_PARCEL_DATA_MAX &&
           received == head + (exchange->access->direction == IO_WRITE ? *length : 0);
}

static void move_pieces(struct io_slot *slot, struct io_parcel *parcel)
{
    struct io_coverage coverage = io_slot_coverage(slot->exchange, slot->bytes);
    char *data = io_parcel_data(parcel);
    for (size_t i = 0; i < parcel->run_count; i++) {
        const struct opal_run *run = &parcel->runs[i];
        if (slot->exchange->access->direction == IO_WRITE) {
            opal_run_unpack(run, slot->bytes, data);
            io_coverage_mark(&coverage, run);
        } else {
            opal_run_pack(run, slot->bytes, data);
        }
        data += run->length * run->count;
    }
    io_coverage_flush(&coverage);
}

static void take_parcel(struct io_intake *intake, int member, size_t length)
{
    struct io_exchange *exchange = intake->exchange;
    struct io_parcel *parcel = intake->parcel;
    struct io_slot *slot = &exchange->slots[parcel->slot];
    move_pieces(slot, parcel);
    slot->awaited -= parcel->total > 0;
    slot->missing += (int64_t)parcel->total - 1;
    if (exchange->access->direction == IO_READ && length > 0)
        io_exchange_send(exchange, &intake->message, member, IO_TAG_DATA + parcel->delivery,
                         opal_buffer_of_bytes(io_parcel_data(parcel), length), on_replied);
    else
        listen_for_parcel(intake);
    check_answers(slot);
}

static void on_parcel(struct pml_request *request)
{
    struct io_intake *intake = io_owner_of(request);
    struct io_exchange *exchange = intake->exchange;
    size_t length = 0;
    weft_status status = request->status;
    intake->is_listening = false;
    if (status == WEFT_OK && !is_sound(exchange, intake->parcel, request->received, &length))
        status = WEFT_ERR_PROTOCOL;
    if (status != WEFT_ERR_CANCELED && io_exchange_goes_on(exchange, status))
        take_parcel(intake, pml_source_of(request->word), length);
    io_exchange_end_activity(exchange);
}

void io_aggregator_start(struct io_exchange *exchange)
{
    const struct io_span *whole = &exchange->whole;
    const int64_t count = exchange->aggregator_count;
    const int64_t first = whole->start / (int64_t)exchange->window;
    exchange->next_window = first + (exchange->own_turn + count - first % count) % count;
    exchange->last_window = (whole->end - 1) / (int64_t)exchange->window;
    exchange->busy_slots = IO_SLOTS;
    for (size_t i = 0; i < IO_SLOTS; i++) {
        struct io_slot *slot = &exchange->slots[i];
        slot->job.run = exchange->access->direction == IO_READ ? read_window : write_window;
        take_next_window(slot);
    }
    for (size_t i = 0; i < IO_INTAKES; i++)
        listen_for_parcel(&exchange->intakes[i]);
}
