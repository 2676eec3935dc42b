/* Serving frames. This runs in the engine's callbacks, and so never waits; the worker's lock makes
 * each record atomic. */
#include "mca/osc/rdma/rdma.h"

#include <string.h>

static void answer(struct rdma_peer *peer, enum record_kind kind)
{
    rdma_write(peer, &(struct record){.kind = kind});
}

static struct opal_run run_of(const struct record *record)
{
    return (struct opal_run){record->address, record->stride, record->length, record->count};
}

static bool admit(struct rdma_peer *peer, struct opal_run run)
{
    const bool is_held = osc_window_holds(&peer->window->base, &run);
    if (!is_held)
        answer(peer, RECORD_REFUSAL);
    return is_held;
}

static void apply_to_element(const struct record *record, const char *payload, char *values)
{
    static const enum osc_action actions[] = {[RECORD_UPDATE] = OSC_ACCUMULATE,
                                              [RECORD_FETCH] = OSC_FETCH,
                                              [RECORD_COMPARE_SWAP] = OSC_COMPARE_SWAP};
    const struct opal_datatype *element = opal_datatype_of(record->primitive);
    osc_apply(&(struct osc_access){
        .action = actions[record->kind],
        .target = opal_buffer_of(opal_displace(NULL, record->address),
                                 record->length / element->size, element),
        .operand = opal_buffer_of_bytes(payload, record->length),
        .result = opal_buffer_of_bytes(values, record->length),
        .op = record->op,
        .primitive = record->primitive,
        .expected = record->kind == RECORD_COMPARE_SWAP ? payload + record->length : NULL});
}

static void apply_to_run(const struct record *record, const char *payload, char *values)
{
    const struct opal_run run = run_of(record);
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
    struct opal_run touched = run_of(record);
    if (is_split)
        touched.length = (size_t)opal_datatype_of(record->primitive)->true_extent;
    const size_t bytes = admit(peer, touched) ? record->length * record->count : 0;
    char *values = record->kind == RECORD_UPDATE
                       ? NULL
                       : rdma_write(peer, &(struct record){.kind = RECORD_VALUES, .length = bytes});
    if (bytes == 0)
        return;
    if (is_split || record->kind == RECORD_COMPARE_SWAP)
        apply_to_element(record, payload, values);
    else
        apply_to_run(record, payload, values);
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
    if (request->status != WEFT_OK && request->status != WEFT_ERR_TRUNCATED)
        rdma_give_up(request->status);
    if (bulk->is_put) {
        answer(peer, RECORD_ACK);
        rdma_send(peer);
    }
    tally_drop(&peer->window->serving);
    free(bulk);
}

/* A refused transfer still has its message, without the bytes, so that later ones match. */
static void serve_bulk(struct rdma_peer *peer, const struct record *record)
{
    const bool is_admitted = admit(peer, run_of(record));
    const struct opal_buffer memory = opal_buffer_of_bytes(opal_displace(NULL, record->address),
                                                           is_admitted ? record->length : 0);
    struct bulk *bulk = rdma_require(malloc(sizeof *bulk));
    bulk->request.callback = bulk_done;
    bulk->peer = peer;
    bulk->is_put = record->kind == RECORD_BULK_PUT;
    peer->window->serving.count++;
    const struct pml_route route = rdma_route(peer, bulk->is_put ? TAG_BULK_PUT : TAG_BULK_GET);
    if (!is_admitted)
        rdma_send(peer);
    if (bulk->is_put)
        pml_irecv(&bulk->request, &route, &memory);
    else
        pml_isend(&bulk->request, &route, &memory, PML_STANDARD);
}

static bool try_to_grant(struct rdma_peer *peer)
{
    struct rdma_window *window = peer->window;
    if (window->has_writer || (peer->wanted == OSC_LOCK_EXCLUSIVE && window->readers))
        return false;
    window->has_writer = peer->wanted == OSC_LOCK_EXCLUSIVE;
    window->readers += peer->wanted == OSC_LOCK_SHARED;
    peer->granted = peer->wanted;
    peer->wanted = OSC_UNLOCKED;
    opal_list_remove(&peer->waiting);
    answer(peer, RECORD_GRANT);
    rdma_send(peer);
    return true;
}

static void grant_in_order(struct rdma_window *window)
{
    opal_list_for_each (link, &window->lock_queue)
        if (!try_to_grant(opal_container_of(link, struct rdma_peer, waiting)))
            return;
}

/* The parts of a lock on all ranks are taken as they are needed, in any order. If they queued
 * behind writers, two holders of such locks could each wait for the other. */
static bool serve_lock(struct rdma_peer *peer, const struct record *record)
{
    if (peer->wanted || peer->granted)
        return false;
    peer->wanted = record->lock;
    if (record->kind == RECORD_LOCK_PART)
        opal_list_prepend(&peer->window->lock_queue, &peer->waiting);
    else
        opal_list_append(&peer->window->lock_queue, &peer->waiting);
    grant_in_order(peer->window);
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
    grant_in_order(peer->window);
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
    case RECORD_LOCK_PART:
        return serve_lock(peer, record);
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
    default:
        serve_access(peer, record, payload);
        return true;
    }
}

static void frame_arrived(struct pml_request *request)
{
    struct rdma_window *window = opal_container_of(request, struct rdma_window, receive);
    const int source = pml_source_of(request->word);
    tally_drop(&window->serving);
    if (request->status == WEFT_ERR_CANCELED)
        return;
    if (request->status != WEFT_OK || source < 0 || source >= window->base.team->size)
        rdma_give_up(request->status != WEFT_OK ? request->status : WEFT_ERR_PROTOCOL);
    struct rdma_peer *peer = rdma_peer(window, source);
    for (size_t at = 0, size; at < request->received; at += size) {
        struct record record;
        size = record_parse(window->inbox + at, request->received - at, &record);
        if (size == 0 || !serve(peer, &record, window->inbox + at + sizeof record))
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
    const struct opal_buffer inbox = opal_buffer_of_bytes(window->inbox, sizeof window->inbox);
    window->serving.count++;
    window->receive.callback = frame_arrived;
    pml_irecv(&window->receive, &anyone, &inbox);
}
