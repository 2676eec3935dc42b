/* Bytes that a BTL moves without the engine's frames: reads of offered buffers, streams, and
 * one-sided puts, gets and atomics. */
#include <stdlib.h>

#include "mca/pml/bulk.h"
#include "mca/pml/connect.h"
#include "mca/pml/flush.h"
#include "mca/pml/send.h"
#include "opal/clock.h"
#include "opal/valgrind.h"

/* NULL if the transfer was the end of the request. */
static struct pml_request *land(struct btl_transfer *transfer, weft_status status)
{
    struct pml_request *request = opal_container_of(transfer, struct pml_bulk, transfer)->request;
    struct pml_peer *peer = request->peer;
    request->state = PML_WAITING;
    if (status == WEFT_OK && transfer->kind != BTL_WRITE && transfer->kind != BTL_STREAM)
        opal_mark_defined(transfer->local, transfer->length);
    const bool is_atomic = transfer->kind == BTL_FETCH_ADD || transfer->kind == BTL_COMPARE_SWAP;
    const bool spares_peer = status == WEFT_OK || status == WEFT_ERR_UNSUPPORTED ||
                             (status == WEFT_ERR_TIMEOUT && is_atomic);
    /* The request then ends with the first cause, once the whole endpoint has drained. */
    if (!spares_peer && pml_life_is_live(peer->life))
        btl_announce_failure(peer->endpoint, status, "a transfer over %s failed: %s",
                             peer->transport, weft_status_text(status));
    else if (pml_life_is_live(peer->life))
        return request;
    return NULL;
}

static void finish(struct btl_transfer *transfer, weft_status status)
{
    /* A peer that has freed a failed window is alive. The access goes as a message then, and ends
     * when the window fails here too. */
    if (status == WEFT_ERR_DENIED && transfer->kind != BTL_STREAM)
        status = WEFT_ERR_UNSUPPORTED;
    struct pml_request *request = land(transfer, status);
    if (!request)
        return;
    struct pml_peer *peer = request->peer;
    pml_complete(peer->engine, request, status == WEFT_OK ? request->status : status);
    pml_flush_advance(peer);
}

static struct btl_transfer *prepare(struct pml_request *request, enum btl_transfer_kind kind,
                                    size_t length)
{
    if (!pml_request_need_bulk(request))
        return NULL;
    pml_request_move(request, PML_MOVING, &request->peer->waiting);
    request->frame = PML_STREAM;
    request->bulk->transfer = (struct btl_transfer){
        .kind = kind, .local = request->buffer.base, .length = length, .done = finish};
    return &request->bulk->transfer;
}

static void start(struct pml_request *request, struct btl_transfer *transfer)
{
    struct btl_endpoint *endpoint = request->peer->endpoint;
    pml_stand_in_note_work(request->peer->engine);
    endpoint->module->ops->transfer(endpoint, transfer);
}

static void ask_for_bytes(struct pml_request *receive)
{
    if (pml_request_need_id(receive))
        pml_enqueue(receive, PML_ACCEPT);
}

static void finish_read(struct btl_transfer *transfer, weft_status status)
{
    struct pml_request *receive = land(transfer, status);
    if (!receive)
        return;
    if (status == WEFT_OK) {
        pml_enqueue(receive, PML_FINISHED);
        return;
    }
    if (receive->bulk->fetch.costs)
        pml_fetch_turn_to_frames(receive->peer->fetches, &receive->bulk->fetch);
    ask_for_bytes(receive);
}

/* A sender that is going to wait needs a moment to get there. */
static bool is_about_to_wait(const struct pml_peer *peer)
{
    enum { MOMENT_NS = 1500 };
    const _Atomic uint32_t *waiting = peer->endpoint->bell->waiting;
    if (atomic_load_explicit(waiting, memory_order_relaxed))
        return true;
    if (peer->fetches->in_flight[PML_BY_READ] > 0)
        return false;
    for (const uint64_t end = opal_now_ns() + MOMENT_NS; opal_now_ns() < end; opal_cpu_relax())
        if (atomic_load_explicit(waiting, memory_order_relaxed))
            return true;
    return false;
}

static enum pml_way choose_way(struct pml_request *receive, const struct pml_offer *offer)
{
    struct pml_peer *peer = receive->peer;
    const struct btl_endpoint *endpoint = peer->endpoint;
    if (!offer->address || receive->buffer.type || !(endpoint->capabilities & BTL_CAN_READ))
        return PML_BY_FRAMES;
    if (!(endpoint->capabilities & BTL_FRAMES_RIVAL_READS))
        return PML_BY_READ;
    if (!peer->fetches)
        peer->fetches = calloc(1, sizeof *peer->fetches);
    if (!peer->fetches)
        return PML_BY_READ;
    struct btl_key own = {0};
    endpoint->module->ops->describe(receive->buffer.base, receive->received, &own);
    const struct pml_fetch_facts facts = {.length = receive->received,
                                          .source =
                                              opal_min(offer->key.bytes[0], BTL_MEMORY_MAPPED),
                                          .target = own.bytes[0],
                                          .is_sender_waiting = is_about_to_wait(peer)};
    pml_fetch_begin(peer->fetches, &receive->bulk->fetch, &facts, opal_now_ns());
    return receive->bulk->fetch.way;
}

void pml_fetch_offer(struct pml_request *receive, const struct pml_offer *offer)
{
    receive->remote_id = offer->send_id;
    if (receive->received == 0) {
        pml_enqueue(receive, PML_FINISHED);
    } else if (!pml_request_need_bulk(receive)) {
        return;
    } else if (choose_way(receive, offer) == PML_BY_READ) {
        struct btl_transfer *read = prepare(receive, BTL_READ, receive->received);
        read->remote_address = offer->address;
        read->key = offer->key;
        read->prefers_frames = receive->bulk->fetch.prefers_frames;
        read->done = finish_read;
        start(receive, read);
    } else {
        ask_for_bytes(receive);
    }
}

void pml_stream(struct pml_request *send)
{
    struct btl_transfer *stream = prepare(send, BTL_STREAM, send->length);
    if (!stream)
        return;
    stream->envelope = pml_envelope(PML_STREAM, 0, 0, send->remote_id);
    start(send, stream);
}

struct btl_transfer *pml_on_landing(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                                    uint64_t length)
{
    struct pml_peer *peer = pml_peer_of(endpoint);
    if (btl_kind(envelope) == PML_ACCESS && peer->engine->front_end->on_access_stream)
        return peer->engine->front_end->on_access_stream(peer, length);
    struct pml_request *receive =
        pml_life_is_live(peer->life) ? pml_request_named(peer, envelope.word, false) : NULL;
    if (!receive)
        return NULL;
    if (btl_kind(envelope) != PML_STREAM || length != receive->received || receive->buffer.type) {
        pml_peer_fail(peer, WEFT_ERR_PROTOCOL, "it sent a stream that was not asked for");
        return NULL;
    }
    return prepare(receive, BTL_STREAM, length);
}

struct pml_region {
    struct btl_module *module;
    struct btl_region *region;
};

/* Keys are those of one BTL: the first that has any. */
static struct btl_module *exposing_module(const struct pml_engine *engine)
{
    for (size_t i = 0; i < engine->transport_count; i++)
        if (engine->transports[i].module->ops->expose)
            return engine->transports[i].module;
    return NULL;
}

weft_status pml_expose(struct pml_worker *worker, void *base, size_t length, bool takes_atomics,
                       struct pml_remote_key *key, struct pml_region **region)
{
    struct pml_region exposed = {.module = exposing_module(pml_engine_of(worker))};
    if (!exposed.module || length == 0)
        return WEFT_ERR_UNSUPPORTED;
    struct pml_region *kept = malloc(sizeof *kept);
    if (!kept)
        return WEFT_ERR_NO_MEMORY;
    *key = (struct pml_remote_key){0};
    const unsigned access =
        BTL_ACCESS_READ | BTL_ACCESS_WRITE | (takes_atomics ? BTL_ACCESS_ATOMIC : 0);
    const weft_status status = exposed.module->ops->expose(exposed.module, base, length, access,
                                                           &key->key, &exposed.region);
    if (status != WEFT_OK) {
        free(kept);
        return status;
    }
    *kept = exposed;
    *region = kept;
    return WEFT_OK;
}

void pml_withdraw(struct pml_region *region)
{
    region->module->ops->withdraw(region->module, region->region);
    free(region);
}

bool pml_is_connecting(const struct pml_team *team, int rank)
{
    struct pml_peer *peer = pml_peer_of_target(team, rank);
    pml_peer_connect(peer);
    return !peer->endpoint && pml_life_is_live(peer->life);
}

bool pml_can_access(const struct pml_team *team, int rank, enum btl_capabilities capability)
{
    struct pml_peer *peer = pml_peer_of_target(team, rank);
    pml_peer_connect(peer);
    return peer->endpoint && (peer->endpoint->capabilities & capability) &&
           peer->endpoint->module == exposing_module(peer->engine);
}

static void access_remote(struct pml_request *request, enum btl_transfer_kind kind,
                          struct btl_atomic atomic, const struct pml_remote *remote,
                          struct opal_buffer local)
{
    struct pml_peer *peer = pml_peer_of_target(remote->team, remote->rank);
    pml_request_bind(request, peer);
    request->is_send = false;
    request->status = WEFT_OK;
    request->buffer = local;
    request->context = remote->team->context + PML_CHANNEL_WINDOW;
    if (local.bytes == 0 || !pml_life_is_live(peer->life)) {
        pml_complete(peer->engine, request, peer->failure);
        return;
    }
    pml_request_move(request, PML_WAITING, &peer->waiting);
    struct btl_transfer *transfer = prepare(request, kind, local.bytes);
    if (!transfer)
        return;
    transfer->remote_address = remote->address;
    transfer->key = remote->key->key;
    transfer->atomic = atomic;
    pml_count_message(peer, local.bytes);
    start(request, transfer);
}

void pml_put(struct pml_request *request, const struct pml_remote *to, const void *local,
             size_t length)
{
    access_remote(request, BTL_WRITE, (struct btl_atomic){0}, to,
                  opal_buffer_of_bytes(local, length));
}

void pml_get(struct pml_request *request, const struct pml_remote *from, void *local, size_t length)
{
    access_remote(request, BTL_READ, (struct btl_atomic){0}, from,
                  opal_buffer_of_bytes(local, length));
}

void pml_atomic(struct pml_request *request, const struct pml_remote *word,
                enum btl_transfer_kind kind, struct btl_atomic atomic, void *result, size_t length)
{
    access_remote(request, kind, atomic, word, opal_buffer_of_bytes(result, length));
}
