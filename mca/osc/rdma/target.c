/* Serving frames. This runs in the engine's callbacks, and so never waits for another host. */
#include "mca/osc/rdma/rdma.h"

#include <string.h>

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

static void accumulate_element(const struct osc_guards *guards, const struct record *record,
                               ptrdiff_t address, const char *payload, char *values)
{
    static const enum osc_action actions[] = {[RECORD_UPDATE] = OSC_ACCUMULATE,
                                              [RECORD_FETCH] = OSC_FETCH,
                                              [RECORD_COMPARE_SWAP] = OSC_COMPARE_SWAP};
    const struct opal_datatype *element = opal_datatype_of(record->primitive);
    osc_accumulate(
        guards, guards->own,
        &(struct osc_access){
            .action = actions[record->kind],
            .target = opal_buffer_of(opal_displace(NULL, address), record->length / element->size,
                                     element),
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
    const struct osc_guards *guards = &peer->window->host.guards;
    const bool needs_guard = record->is_atomic && guards->count > 1;
    if (is_split || record->kind == RECORD_COMPARE_SWAP ||
        (needs_guard && record->count == 1 && bytes <= sizeof(uint64_t))) {
        accumulate_element(guards, record, run.offset, payload, values);
        return;
    }
    if (needs_guard && !osc_guard_lock(guards, guards->own))
        return;
    apply_to_run(record, run, payload, values);
    if (needs_guard)
        osc_guard_unlock(guards, guards->own);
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

static struct osc_rwlock *own_lock(const struct rdma_window *window)
{
    return &rdma_own_member(&window->host)->words.lock;
}

static void grant(struct rdma_peer *peer)
{
    opal_list_remove(&peer->waiting);
    atomic_fetch_sub_explicit(&peer->proxy.lock->proxies, 1, memory_order_relaxed);
    answer(peer, RECORD_GRANT);
}

static bool serve_lock(struct rdma_peer *peer, const struct record *record)
{
    struct rdma_window *window = peer->window;
    if (peer->proxy.kind != OSC_UNLOCKED)
        return false;
    atomic_fetch_add_explicit(&own_lock(window)->proxies, 1, memory_order_relaxed);
    opal_full_fence();
    peer->proxy = osc_lock_ask(own_lock(window), record->lock);
    if (osc_lock_try(&peer->proxy))
        grant(peer);
    else
        opal_list_append(&window->lock_queue, &peer->waiting);
    return true;
}

/* The caller then grants locks. */
static bool serve_unlock(struct rdma_peer *peer, const struct record *record)
{
    if (peer->proxy.kind != record->lock)
        return false;
    osc_unlock(peer->proxy.lock, peer->proxy.kind);
    peer->proxy.kind = OSC_UNLOCKED;
    answer(peer, RECORD_ACK);
    rdma_notify_neighbors(peer->window);
    return true;
}

/* Whether it belongs to an epoch whose lock the origin is still waiting for. */
static bool must_hold(const struct rdma_peer *peer, const struct record *record)
{
    return opal_unlikely(!opal_list_is_empty(&peer->waiting)) &&
           (record->kind <= RECORD_COMPARE_SWAP || record->kind == RECORD_FLUSH ||
            record->kind == RECORD_UNLOCK);
}

static bool hold(struct rdma_peer *peer, const struct record *record, const char *payload)
{
    const size_t length = record_payload_bytes(record);
    if (peer->held_bytes + sizeof *record + length > SHORT_FRAME_BYTES)
        return false;
    if (!peer->held)
        peer->held = rdma_require(malloc(SHORT_FRAME_BYTES));
    memcpy(peer->held + peer->held_bytes, record, sizeof *record);
    memcpy(peer->held + peer->held_bytes + sizeof *record, payload, length);
    peer->held_bytes += sizeof *record + length;
    return true;
}

static void serve_held(struct rdma_peer *peer)
{
    for (size_t at = 0; at < peer->held_bytes;) {
        struct record record;
        const char *payload = peer->held + at + sizeof record;
        at += record_parse(peer->held + at, peer->held_bytes - at, &record);
        if (record.kind == RECORD_FLUSH)
            answer(peer, RECORD_ACK);
        else if (record.kind != RECORD_UNLOCK)
            serve_access(peer, &record, payload);
        else if (!serve_unlock(peer, &record))
            rdma_give_up(WEFT_ERR_PROTOCOL);
    }
    peer->held_bytes = 0;
}

/* Nothing here notices when the time has come for readers to pass a writer: they send reminders. */
void rdma_grant_locks(struct rdma_window *window)
{
    for (bool may_be_free = true; may_be_free;) {
        may_be_free = false;
        opal_list_for_each (link, &window->lock_queue) {
            struct rdma_peer *peer = opal_container_of(link, struct rdma_peer, waiting);
            if (!osc_lock_try(&peer->proxy))
                continue;
            grant(peer);
            serve_held(peer);
            rdma_send(peer);
            if (peer->proxy.kind == OSC_LOCK_EXCLUSIVE)
                return;
            may_be_free |= peer->proxy.kind == OSC_UNLOCKED;
        }
    }
}

/* False if the record cannot come now. */
static bool serve(struct rdma_peer *peer, const struct record *record, const char *payload)
{
    if (must_hold(peer, record))
        return hold(peer, record, payload);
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
        gauge_drop(&peer->unconfirmed);
        return peer->acks_due-- > 0;
    case RECORD_LOCK:
        return serve_lock(peer, record);
    case RECORD_REMINDER:
        answer(peer, RECORD_ACK);
        rdma_grant_locks(peer->window);
        return true;
    case RECORD_UNLOCKED:
        rdma_grant_locks(peer->window);
        return true;
    case RECORD_GRANT:
        if (peer->lock != LOCK_ASKED || peer->locks_by != BY_RECORD)
            return false;
        peer->lock = LOCK_HELD;
        return true;
    case RECORD_UNLOCK:
        if (!serve_unlock(peer, record))
            return false;
        rdma_grant_locks(peer->window);
        return true;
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

/* False while an adapter is inside. The gate is then ours until the frame's end. */
static bool pass_gate(struct rdma_window *window)
{
    struct rdma_member *own = rdma_own_member(&window->host);
    if (!own->has_gate || window->gate == GATE_PASSED)
        return true;
    if (window->gate == GATE_OUTSIDE)
        rdma_gate_enter(own);
    window->gate = rdma_gate_is_clear(own) ? GATE_PASSED : GATE_WAITING;
    return window->gate == GATE_PASSED;
}

/* Serves what is left of the frame in the inbox. False if the gate holds that up. */
static bool serve_records(struct rdma_window *window)
{
    const struct pml_request *frame = &window->receive;
    struct rdma_peer *peer = rdma_peer(window, pml_source_of(frame->word));
    for (size_t size; window->served < frame->received; window->served += size) {
        const char *bytes = rdma_inbox(window) + window->served;
        struct record record;
        size = record_parse(bytes, frame->received - window->served, &record);
        if (size > 0 && record.is_atomic && !pass_gate(window))
            return false;
        if (size == 0 || !serve(peer, &record, bytes + sizeof record))
            rdma_give_up(WEFT_ERR_PROTOCOL);
    }
    rdma_send(peer);
    rdma_note_answer(peer);
    return true;
}

static void end_frame(struct rdma_window *window)
{
    if (window->gate != GATE_OUTSIDE)
        rdma_gate_leave(rdma_own_member(&window->host));
    window->gate = GATE_OUTSIDE;
    window->served = 0;
    window->requests--;
    if (rdma_has_failed(window))
        for (struct rdma_peer *peer = window->first_peer; peer; peer = peer->next)
            rdma_abandon_fetches(peer);
    else if (!window->is_closing)
        rdma_serve_frames(window);
}

static unsigned watch_gate(struct pml_source *source)
{
    struct rdma_window *window = opal_container_of(source, struct rdma_window, gate_watch);
    if (!rdma_has_failed(window) && !serve_records(window))
        return 0;
    pml_source_stop(window->worker, source);
    end_frame(window);
    return 1;
}

/* Nothing tells of an adapter's leaving, which takes only a few round trips. */
static bool stay_awake(struct pml_source *source)
{
    (void)source;
    return false;
}

static void frame_arrived(struct pml_request *request)
{
    struct rdma_window *window = opal_container_of(request, struct rdma_window, receive);
    const int source = pml_source_of(request->word);
    if (rdma_has_failed(window) || request->status == WEFT_ERR_CANCELED) {
        end_frame(window);
        return;
    }
    if (request->status != WEFT_OK || source < 0 || source >= window->base.team->size)
        rdma_give_up(request->status != WEFT_OK ? request->status : WEFT_ERR_PROTOCOL);
    if (serve_records(window)) {
        end_frame(window);
        return;
    }
    window->gate_watch = (struct pml_source){.progress = watch_gate, .arm = stay_awake};
    pml_source_start(window->worker, &window->gate_watch);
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
