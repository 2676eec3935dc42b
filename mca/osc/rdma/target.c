/* Serving frames. This runs in the engine's callbacks, and so never waits; the worker's lock makes
 * each record atomic. */
#include "mca/osc/rdma/rdma.h"

#include <string.h>

#include "opal/clock.h"

static void answer(struct rdma_peer *peer, enum record_kind kind)
{
    rdma_write(peer, &(struct record){.kind = kind});
}

/* Gives the record's run, with an address for its offset; or refuses the record, unless the window
 * holds `touched` bytes from the start of each piece. */
static bool admit(struct rdma_peer *peer, const struct record *record, size_t touched,
                  struct opal_run *run)
{
    const struct osc_window *window = &peer->window->base;
    *run = (struct opal_run){0, record->stride, touched, record->count};
    ptrdiff_t distance;
    const bool is_held =
        record_distance(record->displacement, record->offset, window->own.unit, &distance) &&
        !__builtin_add_overflow(distance, (uintptr_t)window->own.base, &run->offset) &&
        osc_window_holds(window, run);
    run->length = record->length;
    if (!is_held)
        answer(peer, RECORD_REFUSAL);
    return is_held;
}

static void apply_to_element(const struct record *record, ptrdiff_t address, const char *payload,
                             char *values)
{
    static const enum osc_action actions[] = {[RECORD_UPDATE] = OSC_ACCUMULATE,
                                              [RECORD_FETCH] = OSC_FETCH,
                                              [RECORD_COMPARE_SWAP] = OSC_COMPARE_SWAP};
    const struct opal_datatype *element = opal_datatype_of(record->primitive);
    osc_apply(&(struct osc_access){
        .action = actions[record->kind],
        .target =
            opal_buffer_of(opal_displace(NULL, address), record->length / element->size, element),
        .operand = opal_buffer_of_bytes(payload, record->length),
        .result = opal_buffer_of_bytes(values, record->length),
        .op = record->op,
        .primitive = record->primitive,
        .expected = record->kind == RECORD_COMPARE_SWAP ? payload + record->length : NULL});
}

static void apply_to_run(const struct record *record, struct opal_run run, const char *payload,
                         char *values)
{
    if (values)
        opal_run_pack(&run, NULL, values);
    if (record->op == OPAL_REPLACE)
        opal_run_unpack(&run, NULL, payload);
    for (size_t i = 0; i < run.count && record->op < OPAL_REPLACE; i++) {
        void *piece = opal_displace(NULL, run.offset + (ptrdiff_t)i * run.stride);
        opal_op_reduce_packed(record->op, record->primitive, payload + i * run.length, piece, piece,
                              run.length);
    }
}

static void serve_access(struct rdma_peer *peer, const struct record *record, const char *payload)
{
    const bool is_split = record_primitive_is_split(record->primitive);
    const size_t touched =
        is_split ? (size_t)opal_datatype_of(record->primitive)->true_extent : record->length;
    struct opal_run run;
    const size_t bytes = admit(peer, record, touched, &run) ? record->length * record->count : 0;
    char *values = record->kind == RECORD_UPDATE
                       ? NULL
                       : rdma_write(peer, &(struct record){.kind = RECORD_VALUES, .length = bytes});
    if (bytes == 0)
        return;
    if (is_split || record->kind == RECORD_COMPARE_SWAP)
        apply_to_element(record, run.offset, payload, values);
    else
        apply_to_run(record, run, payload, values);
}

struct bulk {
    struct pml_request request;
    struct rdma_peer *peer;
    bool is_put;
};

static void bulk_done(struct pml_request *request)
{
    struct bulk *bulk = opal_container_of(request, struct bulk, request);
    struct rdma_peer *peer = bulk->peer;
    if (request->status != WEFT_OK && request->status != WEFT_ERR_TRUNCATED &&
        !rdma_has_failed(peer->window))
        rdma_give_up(request->status);
    if (bulk->is_put) {
        answer(peer, RECORD_ACK);
        rdma_send(peer);
    }
    peer->window->requests--;
    free(bulk);
}

/* A refused transfer still has its message, without the bytes, so that later ones match. */
static void serve_bulk(struct rdma_peer *peer, const struct record *record)
{
    struct opal_run run;
    const bool is_admitted = admit(peer, record, record->length, &run);
    const struct opal_buffer memory =
        opal_buffer_of_bytes(opal_displace(NULL, run.offset), is_admitted ? record->length : 0);
    struct bulk *bulk = rdma_require(malloc(sizeof *bulk));
    bulk->request.callback = bulk_done;
    bulk->peer = peer;
    bulk->is_put = record->kind == RECORD_BULK_PUT;
    peer->window->requests++;
    const struct pml_route route = rdma_route(peer, bulk->is_put ? TAG_BULK_PUT : TAG_BULK_GET);
    if (!is_admitted)
        rdma_send(peer);
    if (bulk->is_put)
        pml_irecv(&bulk->request, &route, &memory);
    else
        pml_isend(&bulk->request, &route, &memory, PML_STANDARD);
}

static void grant(struct rdma_peer *peer)
{
    struct rdma_window *window = peer->window;
    if (peer->wanted == OSC_LOCK_EXCLUSIVE) {
        window->has_writer = true;
        window->writer_since = 0;
    } else {
        window->readers++;
    }
    peer->granted = peer->wanted;
    peer->wanted = OSC_UNLOCKED;
    opal_list_remove(&peer->waiting);
    answer(peer, RECORD_GRANT);
    rdma_send(peer);
}

static bool may_readers_pass(struct rdma_window *window)
{
    const uint64_t now = opal_now_ns();
    if (!window->writer_since)
        window->writer_since = now;
    return osc_reader_may_pass(now - window->writer_since);
}

/* In the queue's order, but readers may pass writers that wait for other readers. Nothing here
 * notices when that time has come: the readers send reminders. */
static void grant_locks(struct rdma_window *window)
{
    bool is_passing = false;
    opal_list_for_each (link, &window->lock_queue) {
        struct rdma_peer *peer = opal_container_of(link, struct rdma_peer, waiting);
        if (window->has_writer)
            return;
        if (peer->wanted == OSC_LOCK_SHARED || window->readers == 0)
            grant(peer);
        else if (is_passing || may_readers_pass(window))
            is_passing = true;
        else
            return;
    }
}

static bool serve_lock(struct rdma_peer *peer, const struct record *record)
{
    if (peer->wanted || peer->granted)
        return false;
    peer->wanted = record->lock;
    opal_list_append(&peer->window->lock_queue, &peer->waiting);
    grant_locks(peer->window);
    return true;
}

static bool serve_unlock(struct rdma_peer *peer, const struct record *record)
{
    if (peer->granted != record->lock)
        return false;
    peer->window->has_writer = false;
    peer->window->readers -= peer->granted == OSC_LOCK_SHARED;
    peer->granted = OSC_UNLOCKED;
    answer(peer, RECORD_ACK);
    grant_locks(peer->window);
    return true;
}

/* False if the record cannot come now. */
static bool serve(struct rdma_peer *peer, const struct record *record, const char *payload)
{
    switch (record->kind) {
    case RECORD_BULK_PUT:
    case RECORD_BULK_GET:
        serve_bulk(peer, record);
        return true;
    case RECORD_VALUES:
        return rdma_take_values(peer, payload, record->length);
    case RECORD_REFUSAL:
        peer->window->error = WEFT_ERR_NOT_FOUND;
        return true;
    case RECORD_FLUSH:
        answer(peer, RECORD_ACK);
        return true;
    case RECORD_ACK:
        tally_drop(&peer->unconfirmed);
        return peer->acks_due-- > 0;
    case RECORD_LOCK:
        return serve_lock(peer, record);
    case RECORD_REMINDER:
        answer(peer, RECORD_ACK);
        grant_locks(peer->window);
        return true;
    case RECORD_GRANT:
        if (peer->lock != LOCK_ASKED)
            return false;
        peer->lock = LOCK_HELD;
        return true;
    case RECORD_UNLOCK:
        return serve_unlock(peer, record);
    case RECORD_POST:
        peer->posts++;
        return true;
    case RECORD_COMPLETE:
        peer->window->completions++;
        return true;
    case RECORD_DESCRIBE:
        memcpy(rdma_write(peer, &(struct record){.kind = RECORD_DESCRIPTION}),
               &peer->window->description, sizeof peer->description);
        answer(peer, RECORD_ACK);
        return true;
    case RECORD_DESCRIPTION:
        memcpy(&peer->description, payload, sizeof peer->description);
        return peer->is_described;
    case RECORD_LONG_FRAMES:
        peer->window->gets_long_frames = true;
        return true;
    default:
        serve_access(peer, record, payload);
        return true;
    }
}

static void frame_arrived(struct pml_request *request)
{
    struct rdma_window *window = opal_container_of(request, struct rdma_window, receive);
    const int source = pml_source_of(request->word);
    window->requests--;
    if (rdma_has_failed(window)) {
        for (struct rdma_peer *peer = window->first_peer; peer; peer = peer->next)
            rdma_abandon_fetches(peer);
        return;
    }
    if (request->status == WEFT_ERR_CANCELED)
        return;
    if (request->status != WEFT_OK || source < 0 || source >= window->base.team->size)
        rdma_give_up(request->status != WEFT_OK ? request->status : WEFT_ERR_PROTOCOL);
    struct rdma_peer *peer = rdma_peer(window, source);
    const char *inbox = rdma_inbox(window);
    for (size_t at = 0, size; at < request->received; at += size) {
        struct record record;
        size = record_parse(inbox + at, request->received - at, &record);
        if (size == 0 || !serve(peer, &record, inbox + at + sizeof record))
            rdma_give_up(WEFT_ERR_PROTOCOL);
    }
    rdma_send(peer);
    if (!window->is_closing)
        rdma_serve_frames(window);
}

void rdma_serve_frames(struct rdma_window *window)
{
    const struct pml_route anyone = {window->base.team, PML_CHANNEL_WINDOW, PML_ANY_SOURCE,
                                     TAG_FRAME};
    if (window->gets_long_frames && !window->long_inbox)
        window->long_inbox = rdma_require(malloc(FRAME_BYTES));
    const struct opal_buffer inbox = opal_buffer_of_bytes(
        rdma_inbox(window), window->long_inbox ? FRAME_BYTES : SHORT_FRAME_BYTES);
    window->requests++;
    window->receive.callback = frame_arrived;
    pml_irecv(&window->receive, &anyone, &inbox);
}
