#include "mca/btl/openib/send.h"

#include <assert.h>
#include <string.h>

#include "mca/btl/openib/transfer.h"

void openib_break(struct openib_endpoint *endpoint)
{
    if (endpoint->health != OPENIB_HEALTHY)
        return;
    endpoint->health = OPENIB_BROKEN;
    for (unsigned i = 0; i < endpoint->qp_count; i++)
        endpoint->qps[i].window = 0;
}

static OPAL_COLD bool refuse(struct openib_endpoint *endpoint, const struct openib_qp *qp,
                             int error)
{
    if (endpoint->health == OPENIB_HEALTHY)
        openib_fail(endpoint, WEFT_ERR_PEER_FAILED,
                    "%s refuses to send to %s (%s); the connection has probably been lost",
                    qp->rail->port.name, endpoint->peer_text.text, strerror(error));
    openib_break(endpoint);
    return false;
}

OPAL_INLINE bool post(struct openib_endpoint *endpoint, struct openib_qp *qp,
                      struct ibv_send_wr *wr, unsigned tag)
{
    const uint32_t number = qp->posted + 1;
    assert(number - qp->retired <= qp->depth);
    /* Signalling at least every half queue means that a full one always has a completion due. */
    if (number - qp->signalled >= qp->depth / 2)
        wr->send_flags |= IBV_SEND_SIGNALED;
    if (wr->send_flags & IBV_SEND_SIGNALED)
        qp->signalled = number;
    wr->wr_id = qp->wr_id | tag << OPENIB_TAG_SHIFT | (number & OPENIB_NUMBER_MASK);
    struct ibv_send_wr *refused;
    const int error = ibv_post_send(qp->handle, wr, &refused);
    if (opal_unlikely(error))
        return refuse(endpoint, qp, error);
    qp->posted = number;
    return true;
}

bool openib_post(struct openib_endpoint *endpoint, struct openib_qp *qp, struct ibv_send_wr *wr,
                 unsigned tag)
{
    return post(endpoint, qp, wr, tag);
}

bool openib_post_marker(struct openib_endpoint *endpoint, struct openib_qp *qp, unsigned tag)
{
    /* It is an empty write, except on iWARP, where a write completes as soon as it has left. There
     * it reads the peer's scratch byte, since a busy siw answers an empty read with stale data. */
    const bool reads = openib_is_iwarp(qp->rail);
    const struct openib_scratch source = endpoint->peer_scratch;
    struct ibv_sge sink = {(uintptr_t)qp->rail->scratch.base, source.address ? 1 : 0,
                           qp->rail->scratch.lkey};
    struct ibv_send_wr wr = {.sg_list = &sink,
                             .num_sge = reads,
                             .opcode = reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                             .send_flags = IBV_SEND_SIGNALED,
                             .wr.rdma = {source.address, source.rkey}};
    return openib_post(endpoint, qp, &wr, tag);
}

OPAL_INLINE struct openib_header header_for(const struct openib_endpoint *endpoint,
                                            struct btl_envelope envelope)
{
    return (struct openib_header){endpoint->peer_terms.id, endpoint->owed, envelope};
}

OPAL_INLINE bool fits_inline(const struct openib_endpoint *endpoint, size_t length)
{
    return sizeof(struct openib_header) + length <= endpoint->qps[0].inline_limit;
}

OPAL_INLINE bool post_inline(struct openib_endpoint *endpoint, struct btl_envelope envelope,
                             const void *body, unsigned flags)
{
    const struct openib_header header = header_for(endpoint, envelope);
    const uint32_t length = (uint32_t)btl_length(envelope);
    struct ibv_sge parts[] = {{(uintptr_t)&header, sizeof header, 0}, {(uintptr_t)body, length, 0}};
    struct ibv_send_wr wr = {.sg_list = parts,
                             .num_sge = length > 0 ? 2 : 1,
                             .opcode = IBV_WR_SEND,
                             .send_flags = IBV_SEND_INLINE | flags};
    return post(endpoint, &endpoint->qps[0], &wr, OPENIB_TAG_PLAIN);
}

static void *next_body(const struct openib_endpoint *endpoint)
{
    return endpoint->qps[0].rail->free_slots->buffer + 1;
}

/* Sends what has been written to next_body. */
static bool post_buffer(struct openib_endpoint *endpoint, struct btl_envelope envelope,
                        unsigned flags)
{
    struct openib_qp *qp = &endpoint->qps[0];
    struct openib_rail *rail = qp->rail;
    struct openib_slot *slot = openib_take_slot(rail);
    *slot->buffer = header_for(endpoint, envelope);
    slot->number = qp->posted + 1;
    slot->next = NULL;
    *endpoint->held_end = slot;
    endpoint->held_end = &slot->next;

    struct ibv_sge part = {(uintptr_t)slot->buffer,
                           (uint32_t)(sizeof *slot->buffer + btl_length(envelope)),
                           rail->sends.lkey};
    /* An unsignalled send holds its buffer until a later one to that peer completes, which may be
     * never. So once half of the buffers are taken, every send is signalled. */
    if (rail->free_count < rail->sends.count / 2)
        flags |= IBV_SEND_SIGNALED;
    struct ibv_send_wr wr = {
        .sg_list = &part, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = flags};
    return openib_post(endpoint, qp, &wr, OPENIB_TAG_PLAIN);
}

/* The last credit is for a nudge, without which a peer that computes would return none. */
OPAL_INLINE bool can_send(const struct openib_endpoint *endpoint)
{
    return endpoint->credits > 1 && openib_has_room(&endpoint->qps[0]);
}

static bool has_buffer(const struct openib_endpoint *endpoint)
{
    return endpoint->qps[0].rail->free_count > 0;
}

static OPAL_COLD weft_status wait_for_room(struct openib_endpoint *endpoint)
{
    endpoint->wants_room = true;
    if (endpoint->health == OPENIB_HEALTHY)
        openib_wait(endpoint);
    return WEFT_BUSY;
}

OPAL_INLINE weft_status account(struct openib_endpoint *endpoint)
{
    endpoint->credits--;
    endpoint->owed = 0;
    endpoint->frames_sent++;
    return WEFT_OK;
}

/* If the QP refuses the frame, this says WEFT_BUSY: the failure is announced soon, with its cause.
 */
weft_status openib_send(struct btl_endpoint *base, struct btl_envelope envelope, const void *body)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    const size_t length = btl_length(envelope);
    if (opal_unlikely(!can_send(endpoint)))
        return wait_for_room(endpoint);
    if (opal_likely(fits_inline(endpoint, length))) {
        if (opal_unlikely(!post_inline(endpoint, envelope, body, 0)))
            return WEFT_BUSY;
        return account(endpoint);
    }
    if (!has_buffer(endpoint))
        return wait_for_room(endpoint);
    if (length > 0)
        opal_move(next_body(endpoint), body, length);
    return post_buffer(endpoint, envelope, 0) ? account(endpoint) : WEFT_BUSY;
}

weft_status openib_reserve(struct btl_endpoint *base, size_t length, void **body)
{
    (void)length;
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    if (!can_send(endpoint) || !has_buffer(endpoint))
        return wait_for_room(endpoint);
    *body = next_body(endpoint);
    return WEFT_OK;
}

weft_status openib_commit(struct btl_endpoint *base, struct btl_envelope envelope)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    const bool posted = fits_inline(endpoint, btl_length(envelope))
                            ? post_inline(endpoint, envelope, next_body(endpoint), 0)
                            : post_buffer(endpoint, envelope, 0);
    return posted ? account(endpoint) : WEFT_ERR_PEER_FAILED;
}

/* False if there is no room for it. */
static bool post_empty(struct openib_endpoint *endpoint, unsigned kind, unsigned flags)
{
    const struct btl_envelope envelope = {.head = btl_head(kind, 0)};
    if (!openib_has_room(&endpoint->qps[0]))
        return false;
    if (fits_inline(endpoint, 0))
        return post_inline(endpoint, envelope, NULL, flags);
    return has_buffer(endpoint) && post_buffer(endpoint, envelope, flags);
}

bool openib_nudge(struct btl_endpoint *base)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    return endpoint->credits > 0 && post_empty(endpoint, OPENIB_NUDGE, IBV_SEND_SOLICITED) &&
           account(endpoint) == WEFT_OK;
}

/* A grant costs no credit, so the peer keeps spare receives for them. Each returns half a window,
 * which bounds those in flight to two. The hello is a third: a grant of nothing. */
static bool grant_is_due(const struct openib_endpoint *endpoint)
{
    return endpoint->owed >= endpoint->grant_from || endpoint->owes_hello;
}

static void grant_if_due(struct openib_endpoint *endpoint)
{
    if (grant_is_due(endpoint) && post_empty(endpoint, OPENIB_GRANT, 0)) {
        endpoint->owed = 0;
        endpoint->owes_hello = false;
    }
}

static void mark_if_due(struct openib_endpoint *endpoint)
{
    endpoint->wants_marker |=
        endpoint->wants_flush && endpoint->frames_marked != endpoint->frames_sent;
    if (!endpoint->wants_marker || endpoint->marker_is_out || !openib_has_room(&endpoint->qps[0]))
        return;
    endpoint->wants_marker = false;
    endpoint->frames_marked = endpoint->frames_sent;
    endpoint->marker_is_out = openib_post_marker(endpoint, &endpoint->qps[0], OPENIB_TAG_MARKER);
}

static bool is_flushed(const struct openib_endpoint *endpoint)
{
    return endpoint->frames_confirmed == endpoint->frames_sent;
}

weft_status openib_flush(struct btl_endpoint *base)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    if (is_flushed(endpoint))
        return WEFT_OK;
    endpoint->wants_flush = true;
    if (endpoint->health == OPENIB_HEALTHY) {
        mark_if_due(endpoint);
        openib_wait(endpoint);
    }
    return WEFT_BUSY;
}

void openib_resume(struct openib_endpoint *endpoint)
{
    if (endpoint->health != OPENIB_HEALTHY)
        return;
    grant_if_due(endpoint);
    mark_if_due(endpoint);
    openib_resume_transfers(endpoint);
    const bool has_room = endpoint->wants_room && can_send(endpoint) && has_buffer(endpoint);
    const bool has_flushed = endpoint->wants_flush && is_flushed(endpoint);
    endpoint->wants_room &= !has_room;
    endpoint->wants_flush &= !has_flushed;
    if (endpoint->wants_room || endpoint->wants_flush || endpoint->wants_marker ||
        grant_is_due(endpoint))
        openib_wait(endpoint);
    if (has_room || has_flushed)
        endpoint->base.module->owner->up.writable(&endpoint->base);
}
