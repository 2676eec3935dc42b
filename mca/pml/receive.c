/* The way in: each frame that a BTL delivers, and the pairing of messages with receives. */
#include <stdlib.h>

#include "mca/pml/bulk.h"
#include "mca/pml/context.h"
#include "mca/pml/flush.h"
#include "mca/pml/receive.h"
#include "mca/pml/send.h"

/* The `data` of an unexpected offer. */
struct kept_offer {
    struct opal_list in_peer;
    struct pml_offer offer;
};

static struct kept_offer *kept_offer_of(struct pml_message *message)
{
    return (struct kept_offer *)(void *)message->data;
}

static struct pml_message *message_of_offer(struct opal_list *in_peer)
{
    return opal_container_of(in_peer, struct pml_message, data);
}

static void forget_offer(struct pml_peer *peer, struct pml_message *message)
{
    opal_list_remove(&kept_offer_of(message)->in_peer);
    peer->offers_kept--;
}

static void violation(struct pml_peer *peer, const char *what)
{
    pml_peer_fail(peer, WEFT_ERR_PROTOCOL, "it sent %s", what);
}

/* Notes in a receive which message it gets. */
OPAL_INLINE void pair(struct pml_request *receive, uint64_t sender, uint64_t word, size_t length)
{
    receive->word = word;
    receive->sender = sender;
    receive->length = length;
    const bool fits = opal_likely(length <= receive->buffer.bytes);
    receive->received = fits ? length : receive->buffer.bytes;
    receive->status = fits ? WEFT_OK : WEFT_ERR_TRUNCATED;
}

/* Bytes beyond a short buffer are dropped. */
OPAL_INLINE void place(const struct pml_request *receive, size_t offset, const void *bytes,
                       size_t length)
{
    if (opal_unlikely(offset >= receive->received))
        return;
    length = opal_min(length, receive->received - offset);
    if (opal_likely(!receive->buffer.type))
        opal_copy((char *)receive->buffer.base + offset, bytes, length);
    else
        opal_buffer_unpack(&receive->buffer, offset, bytes, length);
}

/* Where a message's matching starts. Either may be NULL. */
struct lookup {
    struct pml_queue *queue;
    struct pml_request *exact;
};

OPAL_INLINE struct lookup look_up(const struct pml_peer *peer, struct btl_envelope envelope)
{
    struct pml_queue *queue = pml_queue_find(&peer->engine->matcher, envelope.context);
    return (struct lookup){queue,
                           opal_likely(queue) ? pml_match_exact(queue, envelope.word) : NULL};
}

/* The receive for a message that has just arrived, taken out of matching; or NULL. */
OPAL_INLINE struct pml_request *claim_receive(struct pml_peer *peer, struct lookup lookup,
                                              struct btl_envelope envelope, size_t length)
{
    struct pml_engine *engine = peer->engine;
    struct pml_queue *queue = lookup.queue;
    struct pml_request *receive =
        opal_likely(queue) ? pml_match_oldest(queue, envelope.word, lookup.exact) : NULL;
    peer->has_delivered = true;
    if (opal_unlikely(!receive))
        return NULL;
    if (opal_unlikely(receive->state == PML_POSTED_MULTI))
        receive = engine->front_end->cut(engine, receive, PML_MULTI_CUT, length);
    else
        pml_match_unpost(queue, receive);
    pair(receive, peer->id, envelope.word, length);
    return receive;
}

/* Files an unexpected message, whose `data` the caller fills. NULL if the peer has failed. */
static struct pml_message *keep(struct pml_peer *peer, struct btl_envelope envelope, size_t length)
{
    const bool is_offer = btl_kind(envelope) == PML_OFFER;
    if (opal_unlikely(peer->credit.has_ended)) {
        violation(peer, "a message after its close");
        return NULL;
    }
    if (peer->engine->only_queue && envelope.context != PML_CONTEXT_NO_TEAM) {
        violation(peer, "a message in an unknown context");
        return NULL;
    }
    if (is_offer ? !pml_credit_admit_envelope(peer) : !pml_credit_keep(&peer->credit, length))
        return NULL;
    /* A team's first message can come before this member has made the team. */
    struct pml_queue *queue = pml_queue_get(&peer->engine->matcher, envelope.context);
    struct pml_message *message =
        queue ? malloc(sizeof *message + (is_offer ? sizeof(struct kept_offer) : length)) : NULL;
    if (!message) {
        pml_peer_fail(peer, WEFT_ERR_NO_MEMORY, "no memory is left for its unexpected messages");
        if (!is_offer)
            pml_credit_unkeep(peer->engine, &peer->credit, length);
        return NULL;
    }
    *message = (struct pml_message){
        .word = envelope.word, .is_offer = is_offer, .sender = peer->id, .length = length};
    pml_match_keep(queue, message);
    if (peer->engine->front_end->on_unexpected)
        peer->engine->front_end->on_unexpected(peer->engine, message);
    return message;
}

static void wait_for_peer(struct pml_request *receive, struct pml_peer *peer)
{
    pml_request_bind(receive, peer);
    receive->is_send = false;
    pml_request_move(receive, PML_WAITING, &peer->waiting);
}

/* Whether to take further frames now. Once a waiter has what it wanted, the next message would
 * probably only be copied twice. */
static bool wants_more(const struct pml_engine *engine)
{
    return !engine->awaited || !engine->awaited->is_done;
}

/* Whether its team has been destroyed, so that no further receive will be posted. */
static bool is_abandoned(struct pml_queue *queue)
{
    return !pml_queues_of(queue)->team && (queue->context & PML_CONTEXT_AGREED);
}

/* For a message that no probe has claimed. Abandoned queues go with the last thing in them. */
static void discard_unclaimed(struct pml_engine *engine, struct pml_message *message)
{
    struct pml_queue *queue = message->queue;
    pml_discard_message(engine, message);
    if (is_abandoned(queue))
        pml_queues_release(&engine->matcher, pml_queues_of(queue));
}

/* The last byte of an unexpected message has come. */
static void drop_if_too_late(struct pml_engine *engine, struct pml_message *message)
{
    if (message->queue && opal_unlikely(is_abandoned(message->queue)))
        discard_unclaimed(engine, message);
}

/* An offer stays, since its sender may yet recall it. */
void pml_abandon_queues(struct pml_engine *engine, struct pml_queues *queues)
{
    queues->team = NULL;
    for (int channel = 0; channel < PML_CHANNELS && is_abandoned(queues->channels); channel++) {
        opal_list_for_each (link, &queues->channels[channel].arrivals) {
            struct pml_message *message = opal_container_of(link, struct pml_message, order);
            if (!message->is_offer && message->arrived == message->length)
                pml_discard_message(engine, message);
        }
    }
    pml_queues_release(&engine->matcher, queues);
}

OPAL_NOINLINE static bool keep_eager(struct pml_peer *peer, struct btl_envelope envelope,
                                     const void *body)
{
    const size_t length = btl_length(envelope);
    struct pml_message *message = keep(peer, envelope, length);
    if (message) {
        opal_copy(message->data, body, length);
        message->arrived = length;
        drop_if_too_late(peer->engine, message);
    }
    return wants_more(peer->engine);
}

static void on_first(struct pml_peer *peer, struct btl_envelope envelope, const void *body)
{
    uint64_t length = 0;
    if (btl_length(envelope) == sizeof length)
        memcpy(&length, body, sizeof length);
    if (length == 0 || length > BTL_EAGER_MAX || peer->filling || peer->filling_message) {
        violation(peer, "a malformed start of a message");
        return;
    }
    peer->filling = claim_receive(peer, look_up(peer, envelope), envelope, length);
    if (peer->filling) {
        wait_for_peer(peer->filling, peer);
        pml_credit_matched(&peer->credit, length);
    } else {
        peer->filling_message = keep(peer, envelope, length);
    }
}

static void on_more(struct pml_peer *peer, const void *body, size_t length)
{
    struct pml_request *receive = peer->filling;
    struct pml_message *message = peer->filling_message;
    if (receive && length <= receive->length - receive->offset) {
        place(receive, receive->offset, body, length);
        receive->offset += length;
        if (receive->offset == receive->length) {
            peer->filling = NULL;
            pml_complete(peer->engine, receive, receive->status);
        }
    } else if (message && length <= message->length - message->arrived) {
        opal_copy(message->data + message->arrived, body, length);
        message->arrived += length;
        if (message->arrived == message->length) {
            peer->filling_message = NULL;
            drop_if_too_late(peer->engine, message);
        }
    } else {
        violation(peer, "more bytes than it announced");
    }
}

static void on_offer(struct pml_peer *peer, struct btl_envelope envelope, const void *body)
{
    struct pml_offer offer = {0};
    if (btl_length(envelope) > sizeof offer) {
        violation(peer, "a malformed offer");
        return;
    }
    opal_copy(&offer, body, btl_length(envelope));
    struct pml_request *receive =
        claim_receive(peer, look_up(peer, envelope), envelope, offer.length);
    if (receive) {
        wait_for_peer(receive, peer);
        pml_fetch_offer(receive, &offer);
    } else {
        struct pml_message *message = keep(peer, envelope, offer.length);
        if (message) {
            kept_offer_of(message)->offer = offer;
            opal_list_append(&peer->offers, &kept_offer_of(message)->in_peer);
            peer->offers_kept++;
        }
    }
    pml_credit_on_offer(peer);
}

static void on_data(struct pml_peer *peer, uint64_t id, const void *body, size_t length)
{
    struct pml_request *receive = pml_request_named(peer, id, false);
    if (!receive)
        return;
    if (length > receive->received - receive->offset) {
        violation(peer, "more bytes than were asked for");
        return;
    }
    place(receive, receive->offset, body, length);
    receive->offset += length;
    if (receive->offset == receive->received)
        pml_complete(peer->engine, receive, receive->status);
}

void pml_discard_message(struct pml_engine *engine, struct pml_message *message)
{
    struct pml_peer *peer = pml_id_find(&engine->peer_ids, message->sender);
    pml_match_drop(message);
    if (message->is_offer)
        forget_offer(peer, message);
    else
        pml_credit_unkeep(engine, peer ? &peer->credit : NULL, message->length);
    free(message);
}

/* An offer that a receive or a probe has claimed meanwhile gets its usual answer. */
static void on_recall(struct pml_peer *peer, uint64_t send_id)
{
    opal_list_for_each (link, &peer->offers) {
        struct pml_message *message = message_of_offer(link);
        if (message->queue && kept_offer_of(message)->offer.send_id == send_id) {
            discard_unclaimed(peer->engine, message);
            pml_send_control(peer, PML_RECALLED, send_id);
            return;
        }
    }
}

static void end_send(struct pml_peer *peer, uint64_t id, bool is_recalled)
{
    struct pml_request *send = pml_request_named(peer, id, true);
    if (send) {
        pml_complete(peer->engine, send,
                     is_recalled ? pml_cancel_status(peer->engine, send) : WEFT_OK);
        pml_flush_advance(peer);
    }
}

/* A peer closes only when all its sends have finished. */
static void on_close(struct pml_peer *peer)
{
    if (peer->offers_kept > 0 || peer->filling_message) {
        violation(peer, "its close before the end of a message");
        return;
    }
    pml_credit_end(peer);
    pml_peer_apply(peer, PML_ON_PEER_CLOSE);
}

OPAL_NOINLINE static bool on_other_frame(struct pml_peer *peer, struct btl_envelope envelope,
                                         const void *body)
{
    const size_t length = btl_length(envelope);
    struct pml_accept accept = {0};
    switch (btl_kind(envelope)) {
    case PML_FIRST:
        on_first(peer, envelope, body);
        break;
    case PML_MORE:
        on_more(peer, body, length);
        break;
    case PML_OFFER:
        on_offer(peer, envelope, body);
        break;
    case PML_ACCEPT:
        opal_copy(&accept, body, opal_min(length, sizeof accept));
        pml_on_accept(peer, envelope.word, &accept);
        break;
    case PML_DATA:
        on_data(peer, envelope.word, body, length);
        break;
    case PML_FINISHED:
        end_send(peer, envelope.word, false);
        break;
    case PML_RECALLED:
        end_send(peer, envelope.word, true);
        break;
    case PML_RECALL:
        on_recall(peer, envelope.word);
        break;
    case PML_CREDIT:
    case PML_CREDIT_FINAL:
    case PML_CREDIT_REQUEST:
    case PML_CREDIT_RECLAIM:
    case PML_CREDIT_RELEASE:
        pml_credit_on_frame(peer, btl_kind(envelope), envelope.word);
        pml_flush_advance(peer); /* sends that waited for credit may have left */
        break;
    case PML_MAY_EXIT:
        peer->may_exit = envelope.word != 0;
        break;
    case PML_NOTE: /* only an observer reads it */
        break;
    case PML_CLOSE:
        on_close(peer);
        break;
    case PML_MEMO:
        if (!pml_on_memo_frame(peer, envelope.word, body, length))
            violation(peer, "a malformed memo");
        break;
    default:
        if (btl_kind(envelope) == PML_ACCESS && peer->engine->front_end->on_access)
            peer->engine->front_end->on_access(peer, envelope, body);
        else
            violation(peer, "an unknown kind of frame");
    }
    return wants_more(peer->engine);
}

OPAL_NOINLINE static bool on_eager(struct pml_peer *peer, struct btl_envelope envelope,
                                   const void *body, struct lookup lookup)
{
    const size_t length = btl_length(envelope);
    struct pml_request *receive = claim_receive(peer, lookup, envelope, length);
    if (opal_unlikely(!receive))
        return keep_eager(peer, envelope, body);
    place(receive, 0, body, length);
    pml_report(peer->engine, receive, receive->status);
    pml_credit_matched(&peer->credit, length);
    return pml_match_has_receives(lookup.queue);
}

/* Whether on_eager would call nothing. The usual message is such, and then no register is saved. */
OPAL_INLINE bool is_plain(const struct pml_peer *peer, struct lookup lookup, size_t length)
{
    const struct pml_request *receive = lookup.exact;
    return length <= OPAL_INLINE_COPY_MAX && receive && opal_list_is_empty(&lookup.queue->masked) &&
           receive->state == PML_POSTED && !receive->buffer.type &&
           length <= receive->buffer.bytes && !pml_credit_would_return(&peer->credit, length);
}

bool pml_on_frame(struct btl_endpoint *endpoint, struct btl_envelope envelope, const void *body)
{
    struct pml_peer *peer = pml_peer_of(endpoint);
    if (opal_unlikely(!pml_life_is_live(peer->life)))
        return false;
    if (opal_unlikely(btl_kind(envelope) != PML_EAGER))
        return on_other_frame(peer, envelope, body);
    const size_t length = btl_length(envelope);
    const struct lookup lookup = look_up(peer, envelope);
    if (opal_unlikely(!is_plain(peer, lookup, length)))
        return on_eager(peer, envelope, body, lookup);
    struct pml_request *receive = lookup.exact;
    pml_credit_matched(&peer->credit, length);
    peer->has_delivered = true;
    pair(receive, peer->id, envelope.word, length);
    pml_match_unpost_exact(lookup.queue, receive);
    const bool has_more = lookup.queue->exact.count > 0;
    opal_copy(receive->buffer.base, body, length);
    pml_report(peer->engine, receive, WEFT_OK);
    return has_more;
}

void pml_take_message(struct pml_engine *engine, struct pml_request *receive,
                      struct pml_message *message)
{
    /* A whole message outlives its sender. */
    struct pml_peer *peer = pml_id_find(&engine->peer_ids, message->sender);
    if (opal_unlikely(engine->observer))
        pml_observe_taking(engine, receive, message);
    pml_match_drop(message);
    receive->is_done = false;
    /* The sender may depend on the callback, and have spent its nudge already. */
    if (opal_unlikely(receive->callback) && engine->is_mpi)
        pml_stand_in_note_work(engine);
    pair(receive, message->sender, message->word, message->length);
    if (opal_unlikely(message->arrived < message->length || message->is_offer) &&
        !pml_life_is_live(peer->life)) {
        wait_for_peer(receive, peer);
        pml_complete(engine, receive, peer->failure);
        pml_discard_message(engine, message);
        return;
    }
    if (message->is_offer) {
        forget_offer(peer, message);
        wait_for_peer(receive, peer);
        pml_fetch_offer(receive, &kept_offer_of(message)->offer);
    } else {
        place(receive, 0, message->data, message->arrived);
        if (message->arrived == message->length) {
            pml_report(engine, receive, receive->status);
        } else {
            wait_for_peer(receive, peer);
            receive->offset = message->arrived;
            peer->filling = receive;
            peer->filling_message = NULL;
        }
        pml_credit_unkeep(engine, peer ? &peer->credit : NULL, message->length);
    }
    free(message);
}

void pml_take_unexpected(struct pml_engine *engine, struct pml_queue *queue,
                         struct pml_request *receive)
{
    for (;;) {
        struct pml_message *message = pml_match_message(queue, receive->word, receive->mask);
        if (!message)
            return;
        if (receive->state == PML_POSTED) {
            pml_match_unpost(queue, receive);
            pml_take_message(engine, receive, message);
            return;
        }
        pml_take_message(engine,
                         engine->front_end->cut(engine, receive, PML_MULTI_CUT, message->length),
                         message);
        if (receive->state != PML_POSTED_MULTI)
            return;
    }
}

void pml_stop_filling(struct pml_peer *peer)
{
    peer->filling_message = NULL;
    peer->filling = NULL;
}

void pml_drop_partial_messages(struct pml_peer *peer)
{
    if (peer->filling_message)
        pml_discard_message(peer->engine, peer->filling_message);
    pml_stop_filling(peer);
    opal_list_for_each (link, &peer->offers)
        if (message_of_offer(link)->queue)
            pml_discard_message(peer->engine, message_of_offer(link));
}
