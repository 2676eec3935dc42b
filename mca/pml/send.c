/* The way out: a peer's queues, and the frames that each queued request still has to send. */
#include <stdlib.h>

#include "mca/pml/bulk.h"
#include "mca/pml/connect.h"
#include "mca/pml/flush.h"
#include "mca/pml/inquiry.h"
#include "mca/pml/send.h"

static bool was_taken(weft_status status)
{
    return status == WEFT_OK || status == WEFT_IN_PROGRESS;
}

/* Sends `length` bytes of the request's buffer from its offset on, and moves the offset. */
static weft_status send_bytes(struct pml_request *request, struct btl_envelope envelope)
{
    struct btl_endpoint *endpoint = request->peer->endpoint;
    const size_t length = btl_length(envelope);
    weft_status status;
    if (!request->buffer.type || length == 0) {
        const char *base = request->buffer.base;
        status = endpoint->send(endpoint, envelope, length ? base + request->offset : NULL);
    } else {
        void *body;
        status = endpoint->module->ops->reserve(endpoint, length, &body);
        if (status != WEFT_OK)
            return status;
        opal_buffer_pack(&request->buffer, request->offset, body, length);
        status = endpoint->module->ops->commit(endpoint, envelope);
    }
    if (was_taken(status))
        request->offset += length;
    return status;
}

static weft_status send_rest(struct pml_request *send, enum pml_frame frame, uint64_t word)
{
    const size_t limit = send->peer->endpoint->frame_limit;
    weft_status status;
    do {
        const size_t length = opal_min(send->length - send->offset, limit);
        status = send_bytes(send, pml_envelope(frame, length, 0, word));
    } while (was_taken(status) && send->offset < send->length);
    return status;
}

static weft_status send_eagerly(struct pml_request *send)
{
    struct pml_peer *peer = send->peer;
    const uint64_t length = send->length;
    const bool is_whole = length <= peer->endpoint->frame_limit;
    const weft_status status =
        is_whole ? send_bytes(send, pml_envelope(PML_EAGER, length, send->context, send->word))
                 : peer->send(peer->endpoint,
                              pml_envelope(PML_FIRST, sizeof length, send->context, send->word),
                              &length);
    if (!was_taken(status))
        return status;
    peer->credit.available -= pml_credit_cost(length);
    pml_count_message(peer, length);
    if (is_whole)
        return status;
    send->frame = PML_MORE;
    return send_rest(send, PML_MORE, 0);
}

/* Lets the receiver read the buffer itself, where that pays and can be had. */
static void offer_access(struct pml_request *send, struct pml_offer *offer)
{
    struct btl_endpoint *endpoint = send->peer->endpoint;
    const struct btl_ops *ops = endpoint->module->ops;
    if (!(endpoint->capabilities & BTL_CAN_READ) || send->buffer.type || send->length == 0 ||
        send->length < endpoint->read_threshold)
        return;
    if (ops->expose) {
        struct pml_bulk *bulk = send->bulk;
        if (!bulk->is_exposed)
            bulk->is_exposed =
                ops->expose(endpoint->module, send->buffer.base, send->length, BTL_ACCESS_READ,
                            &bulk->transfer.key, &bulk->region) == WEFT_OK;
        if (!bulk->is_exposed)
            return;
        offer->key = bulk->transfer.key;
    } else if (ops->describe) {
        ops->describe(send->buffer.base, send->length, &offer->key);
    }
    offer->address = (uintptr_t)send->buffer.base;
}

static weft_status send_offer(struct pml_request *send)
{
    struct pml_peer *peer = send->peer;
    if (!pml_request_need_id(send) || !pml_request_need_bulk(send))
        return WEFT_ERR_NO_MEMORY;
    struct pml_offer offer = {.length = send->length, .send_id = send->id};
    offer_access(send, &offer);
    size_t length = sizeof offer;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it has no padding */
    while (((const uint8_t *)&offer)[length - 1] == 0)
        length--;
    const weft_status status = peer->send(
        peer->endpoint, pml_envelope(PML_OFFER, length, send->context, send->word), &offer);
    if (was_taken(status))
        pml_count_message(peer, send->length);
    return status;
}

static weft_status send_empty(struct pml_peer *peer, enum pml_frame frame, uint64_t word)
{
    return peer->send(peer->endpoint, pml_envelope(frame, 0, 0, word), NULL);
}

/* The way is chosen only now, because credit may have come in while the message was queued. */
static weft_status start_message(struct pml_request *send)
{
    struct pml_peer *peer = send->peer;
    struct pml_credit *credit = &peer->credit;
    const bool is_short = !send->is_synchronous && send->length <= peer->endpoint->eager_limit;
    if (is_short && pml_credit_cost(send->length) <= credit->available)
        return send_eagerly(send);
    /* An offer would wait for its receive, whereas this waits only for the peer's next call. */
    if (is_short && credit->may_request) {
        const weft_status status =
            credit->is_requesting ? WEFT_OK : send_empty(peer, PML_CREDIT_REQUEST, 0);
        credit->is_requesting = was_taken(status);
        return credit->is_requesting ? WEFT_BUSY : status;
    }
    send->frame = PML_OFFER;
    return send_offer(send);
}

static weft_status send_accept(struct pml_request *receive)
{
    const struct pml_accept accept = {receive->id, receive->received, !receive->buffer.type};
    return receive->peer->send(receive->peer->endpoint,
                               pml_envelope(PML_ACCEPT, sizeof accept, 0, receive->remote_id),
                               &accept);
}

static weft_status send_frames(struct pml_request *request)
{
    struct pml_peer *peer = request->peer;
    switch (request->frame) {
    case PML_EAGER:
        return start_message(request);
    case PML_OFFER:
        return send_offer(request);
    case PML_MORE:
        return send_rest(request, PML_MORE, 0);
    case PML_DATA:
        return send_rest(request, PML_DATA, request->remote_id);
    case PML_MEMO:
        return send_rest(request, PML_MEMO, request->length);
    case PML_ACCEPT:
        return send_accept(request);
    case PML_RECALL:
        return send_empty(peer, PML_RECALL, request->id);
    default:
        return send_empty(peer, request->frame, request->remote_id);
    }
}

static void fail_to_send(struct pml_peer *peer, weft_status status)
{
    /* If the BTL has announced a failure already, its more exact reason stands. */
    btl_announce_failure(peer->endpoint, status, "%s could not send: %s", peer->transport,
                         weft_status_text(status));
    peer->cannot_send = true;
    peer->direct_below = 0;
}

static void free_control(struct pml_request *request)
{
    free(request);
}

static void await_peer(struct pml_peer *peer, uint64_t expected_ns)
{
    pml_stand_in_note_work(peer->engine);
    pml_nudge_later(peer, expected_ns);
}

static void await_answer(struct pml_request *request)
{
    enum { SLOW_ADAPTER_BYTES_PER_NS = 4 };
    const bool is_offer = request->frame == PML_OFFER;
    /* Its end can wait for the program, and a receiver that wants the bytes sent nudges us. */
    if (is_offer && !request->callback)
        pml_request_count_as_work(request, false);
    /* A member with a collective under way looks after that by itself. */
    if (is_offer && request->context % PML_CHANNELS == PML_CHANNEL_COLL)
        return;
    if (is_offer && request->bulk->is_exposed) /* the answer comes after the read */
        await_peer(request->peer, request->length / SLOW_ADAPTER_BYTES_PER_NS);
    else
        await_peer(request->peer, 0);
}

/* False if the request stays first in its queue. */
static bool advance(struct pml_request *request)
{
    struct pml_peer *peer = request->peer;
    const weft_status status = send_frames(request);
    if (!was_taken(status)) {
        if (status != WEFT_BUSY && pml_life_is_live(peer->life))
            fail_to_send(peer, status);
        await_peer(peer, 0);
        return false;
    }
    peer->controls_queued -= request->callback == free_control;
    const enum pml_frame frame = request->frame;
    if (frame == PML_OFFER || frame == PML_ACCEPT || frame == PML_RECALL) {
        pml_request_move(request, PML_WAITING, &peer->waiting);
        await_answer(request);
    } else if (status == WEFT_IN_PROGRESS) {
        pml_request_move(request, PML_STAGED, &peer->staged);
        await_peer(peer, 0);
    } else {
        pml_complete(peer->engine, request, request->status);
    }
    return true;
}

static bool drain_list(struct opal_list *list)
{
    while (!opal_list_is_empty(list))
        if (!advance(opal_container_of(list->next, struct pml_request, link)))
            return false;
    return true;
}

/* A BTL that was busy is asked again each time, as the next pass of progress may be far off. */
void pml_send_queued(struct pml_peer *peer)
{
    if (peer->cannot_send || !drain_list(&peer->replies))
        return;
    if (drain_list(&peer->backlog))
        peer->direct_below = opal_min(peer->endpoint->frame_limit, peer->endpoint->eager_limit) + 1;
    else if (!peer->credit.is_requesting)
        return;
    drain_list(&peer->data);
}

void pml_on_writable(struct btl_endpoint *endpoint)
{
    struct pml_peer *peer = pml_peer_of(endpoint);
    peer->engine->stand_in.has_written = true;
    if (!pml_life_is_live(peer->life))
        return;
    opal_list_for_each (link, &peer->staged) {
        struct pml_request *request = opal_container_of(link, struct pml_request, link);
        pml_complete(peer->engine, request, request->status);
    }
    peer->cannot_send = false;
    if (peer->engine->front_end->on_writable)
        peer->engine->front_end->on_writable(peer);
    pml_send_queued(peer);
    pml_flush_advance(peer);
}

void pml_enqueue(struct pml_request *request, enum pml_frame frame)
{
    struct pml_peer *peer = request->peer;
    request->frame = (uint8_t)frame;
    pml_request_move(request, PML_QUEUED,
                     frame == PML_EAGER  ? &peer->backlog
                     : frame == PML_DATA ? &peer->data
                                         : &peer->replies);
    if (frame != PML_DATA)
        peer->direct_below = 0;
    if (peer->endpoint)
        pml_send_queued(peer);
    else
        pml_peer_connect(peer);
}

void pml_send_continue(struct pml_request *send, struct pml_peer *peer, weft_status direct)
{
    /* The connection may have come up since the last pass. */
    if (!peer->endpoint &&
        atomic_load_explicit(&peer->engine->owner.has_notices, memory_order_relaxed)) {
        pml_take_notices(peer->engine);
        pml_inquiry_answer(peer->engine);
    }
    pml_request_bind(send, peer);
    send->is_send = true;
    send->status = WEFT_OK;
    send->length = send->buffer.bytes;
    send->sequence = ++peer->engine->sequence;
    peer->sends_in_flight++;
    if (!pml_life_is_live(peer->life)) {
        pml_complete(peer->engine, send, peer->failure);
    } else if (direct == WEFT_IN_PROGRESS) {
        pml_request_move(send, PML_STAGED, &peer->staged);
        await_peer(peer, 0);
    } else {
        if (direct != WEFT_BUSY)
            fail_to_send(peer, direct);
        pml_enqueue(send, PML_EAGER);
    }
}

void pml_send_control(struct pml_peer *peer, enum pml_frame frame, uint64_t word)
{
    /* The close frame always takes a request, since a flush has to wait for it. */
    if (peer->direct_below > 0 && frame != PML_CLOSE && was_taken(send_empty(peer, frame, word)))
        return;
    if (!pml_credit_admit_envelope(peer))
        return;
    struct pml_request *request = calloc(1, sizeof *request);
    if (!request) {
        pml_peer_fail(peer, WEFT_ERR_NO_MEMORY, "out of memory");
        return;
    }
    pml_request_bind(request, peer);
    request->callback = free_control;
    peer->controls_queued++;
    request->remote_id = word;
    pml_enqueue(request, frame);
}

void pml_on_accept(struct pml_peer *peer, uint64_t send_id, const struct pml_accept *accept)
{
    struct pml_request *send = pml_request_named(peer, send_id, true);
    if (!send)
        return;
    if (accept->length == 0 || accept->length > send->length) {
        pml_peer_fail(peer, WEFT_ERR_PROTOCOL, "it asked for bytes that were not offered");
        return;
    }
    pml_request_withdraw(send);
    pml_request_drop_id(send);
    send->length = accept->length;
    send->remote_id = accept->receive_id;
    if (accept->takes_stream && !send->buffer.type &&
        (peer->endpoint->capabilities & BTL_CAN_STREAM))
        pml_stream(send);
    else
        pml_enqueue(send, PML_DATA);
    pml_flush_advance(peer); /* the bytes may all have left at once */
}
