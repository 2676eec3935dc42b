/* Who aggregates, how much at a time, and in which memory. */
#include "mca/io/base/exchange.h"

#include <stdlib.h>

#include "mca/base/mca.h"
#include "opal/name.h"

enum {
    /* A local window is copied twice, and should stay in the cache in between. */
    LOCAL_WINDOW = 512 << 10,
    REMOTE_WINDOW = 4 << 20,
    WINDOW_MAX = 1 << 30,
    LOCAL_AGGREGATORS_PER_HOST = 8,
    REMOTE_AGGREGATORS_PER_HOST = 4,
    SPARE_BYTES_MAX = 64 << 20
};

/* Those of the file that was closed last. Fresh pages cost more than a small file's data. */
static struct io_shared_slots spare;

static size_t slot_size(size_t window)
{
    return window + opal_align_up(io_coverage_size(window), IO_WINDOW_UNIT);
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static struct io_hints settle(const struct io_base_file *file, struct io_hints hints)
{
    const struct pml_layout *layout = file->head.team->layout;
    const bool is_local = file->traits.is_local;
    const size_t usual = is_local ? LOCAL_WINDOW : REMOTE_WINDOW;
    if (!hints.stripe)
        hints.stripe = file->traits.block_size;
    hints.stripe = round_up(opal_min(opal_max(hints.stripe, 1), WINDOW_MAX), IO_WINDOW_UNIT);
    hints.window =
        round_up(opal_min(hints.window ? hints.window : usual, WINDOW_MAX), hints.stripe);
    if (!hints.aggregators)
        for (int host = 0; host < layout->host_count; host++)
            hints.aggregators +=
                (int)opal_min((size_t)coll_host_size(layout, host),
                              is_local ? LOCAL_AGGREGATORS_PER_HOST : REMOTE_AGGREGATORS_PER_HOST);
    if (hints.aggregators > layout->size)
        hints.aggregators = layout->size;
    return hints;
}

/* The first member of each host takes a turn, then the second, and so on. Sets `own_turn`, and
 * returns how many aggregators this host has. */
static size_t deal_turns(struct io_exchange *exchange)
{
    const struct pml_layout *layout = exchange->team->layout;
    const struct pml_place own = pml_layout_place(layout, exchange->team->rank);
    size_t neighbors = 0;
    exchange->own_turn = -1;
    for (int index = 0, turn = 0; turn < exchange->aggregator_count; index++)
        for (int host = 0; host < layout->host_count && turn < exchange->aggregator_count; host++) {
            if (index >= coll_host_size(layout, host))
                continue;
            if (host == own.host && index == own.index)
                exchange->own_turn = turn;
            neighbors += host == own.host;
            turn++;
        }
    return neighbors;
}

/* Without shared slots the host's members exchange messages, as those of different hosts do. */
static weft_status share_slots(struct io_exchange *exchange, size_t size)
{
    struct pml_team *host = exchange->file->host;
    struct io_shared_slots *shared = &exchange->shared;
    if (spare.segment.size == size && spare.window == exchange->window &&
        spare.sharers == host->size) {
        *shared = spare;
        spare = (struct io_shared_slots){0};
    }
    /* If all of its sharers are here and have taken it, no other file can be using it. */
    uint64_t maxima[] = {shared->id, ~shared->id, 0};
    opal_random(&maxima[2], sizeof maxima[2]);
    weft_status status =
        coll_allreduce_in_place(host, maxima, opal_count_of(maxima), OPAL_UINT64, OPAL_MAX);
    if (status != WEFT_OK || (shared->id && maxima[0] == ~maxima[1]))
        return status;
    opal_segment_destroy(&shared->segment);
    *shared = (struct io_shared_slots){
        .id = maxima[2] | 1, .window = exchange->window, .sharers = host->size};
    status = coll_share_segment(host, &shared->segment, size);
    if (status != WEFT_OK) {
        opal_segment_destroy(&shared->segment);
        *shared = (struct io_shared_slots){0};
    }
    return status == WEFT_ERR_UNSUPPORTED ? WEFT_OK : status;
}

void io_exchange_free_spare(void)
{
    opal_segment_destroy(&spare.segment);
    spare = (struct io_shared_slots){0};
}

void io_exchange_destroy(struct io_base_file *file)
{
    struct io_exchange *exchange = file->exchange;
    if (!exchange)
        return;
    struct opal_segment *segment = &exchange->shared.segment;
    /* A failed team may have left marks in the coverage. */
    if (segment->base && segment->size <= SPARE_BYTES_MAX && exchange->team->error == WEFT_OK) {
        io_exchange_free_spare();
        spare = exchange->shared;
    } else {
        opal_segment_destroy(segment);
    }
    free(exchange->buffers);
    free(exchange);
    file->exchange = NULL;
}

weft_status io_exchange_configure(struct io_base_file *file, struct io_hints hints)
{
    struct pml_team *team = file->head.team;
    struct io_exchange *exchange = file->exchange;
    file->head.hints = hints = settle(file, hints);
    if (team->size == 1 || (exchange && exchange->window == hints.window &&
                            exchange->aggregator_count == hints.aggregators))
        return WEFT_OK;
    io_exchange_destroy(file);
    exchange = calloc(1, sizeof *exchange + (size_t)team->size * sizeof(struct io_span));
    if (!exchange) {
        coll_abort_for_memory(team->size);
        return WEFT_ERR_NO_MEMORY;
    }
    file->exchange = exchange;
    exchange->file = file;
    exchange->team = team;
    exchange->verbosity = mca_verbosity("io");
    exchange->window = hints.window;
    exchange->aggregator_count = hints.aggregators;
    exchange->spans = (struct io_span *)(exchange + 1);
    opal_list_init(&exchange->queue);
    opal_list_init(&exchange->due);
    const size_t size = deal_turns(exchange) * IO_SLOTS * slot_size(hints.window);
    return file->host && size > 0 ? share_slots(exchange, size) : WEFT_OK;
}

char *io_slot_bytes(const struct io_exchange *exchange, int aggregator, size_t slot)
{
    const struct pml_team *team = exchange->team;
    const struct pml_place place = pml_layout_place(team->layout, aggregator);
    char *shared = exchange->shared.segment.base;
    if (shared && place.host == pml_layout_place(team->layout, team->rank).host)
        return shared + ((size_t)place.index * IO_SLOTS + slot) * slot_size(exchange->window);
    return aggregator == team->rank ? exchange->slots[slot].bytes : NULL;
}

static void *take(char **memory, size_t size)
{
    *memory += size;
    return *memory - size;
}

/* Little of this is ever touched if the members share their slots. */
bool io_exchange_allocate(struct io_exchange *exchange)
{
    if (exchange->buffers)
        return true;
    const bool aggregates = exchange->own_turn >= 0;
    const size_t own_slot = exchange->shared.segment.base ? 0 : slot_size(exchange->window);
    const size_t messages = (size_t)exchange->team->size * sizeof(struct io_message);
    const size_t as_aggregator = IO_INTAKES * IO_PARCEL_MAX + IO_SLOTS * (own_slot + messages);
    char *next = malloc(IO_DELIVERIES * IO_PARCEL_MAX + (aggregates ? as_aggregator : 0));
    exchange->buffers = next;
    if (!next)
        return false;
    for (size_t i = 0; i < IO_DELIVERIES; i++) {
        struct io_delivery *delivery = &exchange->deliveries[i];
        delivery->exchange = exchange;
        delivery->message.owner = delivery->reply.owner = delivery;
        delivery->parcel = take(&next, IO_PARCEL_MAX);
    }
    for (size_t i = 0; aggregates && i < IO_INTAKES; i++) {
        struct io_intake *intake = &exchange->intakes[i];
        intake->exchange = exchange;
        intake->message.owner = intake;
        intake->parcel = take(&next, IO_PARCEL_MAX);
    }
    for (size_t i = 0; aggregates && i < IO_SLOTS; i++) {
        struct io_slot *slot = &exchange->slots[i];
        slot->exchange = exchange;
        slot->messages = take(&next, messages);
        slot->bytes =
            own_slot ? take(&next, own_slot) : io_slot_bytes(exchange, exchange->team->rank, i);
        if (own_slot)
            memset(slot->bytes + exchange->window, 0, io_coverage_size(exchange->window));
    }
    return true;
}
