#include "mca/pml/native/origin.h"

#include "mca/pml/connect.h"
#include "mca/pml/flush.h"
#include "mca/pml/native/view.h"

enum { STREAM_MIN = 256 * 1024 };

/* NULL once the peer has ceased to be live. */
static struct native_origin *origin_of(const struct pml_peer *peer)
{
    const struct native_endpoint *endpoint = peer->front_end_data;
    return endpoint ? endpoint->origin : NULL;
}

static struct native_access *access_at(struct opal_list *link)
{
    return opal_container_of(link, struct native_access, link);
}

static void complete(struct native_access *access, weft_status status)
{
    opal_list_remove(&access->link);
    pml_complete(&access->worker->engine, &access->request, status);
}

/* Choosing the way */

/* After a failure the engine ends the request, once the whole endpoint has drained. */
static void end_transfer(struct btl_transfer *transfer, weft_status status)
{
    struct native_access *access = opal_container_of(transfer, struct native_access, transfer);
    struct pml_peer *peer = access->request.peer;
    if (!pml_life_is_live(peer->life))
        return;
    if (status == WEFT_OK || status == WEFT_ERR_DENIED) {
        complete(access, status);
        pml_flush_advance(peer);
    } else if (status == WEFT_ERR_UNSUPPORTED) {
        opal_list_append(&origin_of(peer)->unsent, &access->link);
        pml_peer_defer(peer, PML_DO_RESUME);
    } else {
        btl_announce_failure(peer->endpoint, status, "a transfer over %s failed: %s",
                             peer->transport, weft_status_text(status));
    }
}

static bool suits_adapter(const struct native_access *access, const struct btl_endpoint *endpoint)
{
    return (endpoint->capabilities & BTL_ONE_SIDED) && access->verb < NATIVE_ATOMIC &&
           access->request.buffer.bytes > 0 &&
           (endpoint->module->ops->properties & BTL_GUARDS_REGIONS) &&
           access->key.btl == native_btl_of(endpoint->module);
}

static void route(struct pml_peer *peer, struct native_access *access)
{
    const struct opal_buffer local = access->request.buffer;
    if (access->key.owner != native_owner_of(peer->proc.name)) {
        complete(access, WEFT_ERR_DENIED);
        return;
    }
    struct native_view *view = native_view_get(peer, &access->key);
    if (view) {
        complete(access, native_view_access(view, access->verb, access->offset, local.base,
                                            local.bytes, access->atomic));
    } else if (suits_adapter(access, peer->endpoint)) {
        access->transfer =
            (struct btl_transfer){.kind = access->verb == NATIVE_PUT ? BTL_WRITE : BTL_READ,
                                  .local = local.base,
                                  .length = local.bytes,
                                  .remote_address = access->key.address + access->offset,
                                  .key = access->key.adapter,
                                  .done = end_transfer};
        peer->endpoint->module->ops->transfer(peer->endpoint, &access->transfer);
    } else {
        opal_list_append(&origin_of(peer)->unsent, &access->link);
    }
}

static struct native_origin *create_origin(struct pml_peer *peer)
{
    struct native_origin *origin = calloc(1, sizeof *origin);
    if (origin) {
        opal_list_init(&origin->unrouted);
        opal_list_init(&origin->unsent);
        opal_list_init(&origin->unanswered);
    }
    return ((struct native_endpoint *)peer->front_end_data)->origin = origin;
}

bool native_origin_start(struct pml_peer *peer, struct native_access *access)
{
    struct native_origin *origin = origin_of(peer) ? origin_of(peer) : create_origin(peer);
    if (!origin)
        return false;
    struct pml_request *request = &access->request;
    pml_request_bind(request, peer);
    request->is_send = true;
    request->sequence = ++peer->engine->sequence;
    peer->sends_in_flight++;
    pml_request_move(request, PML_MOVING, &peer->waiting);
    pml_stand_in_note_work(peer->engine);
    opal_list_init(&access->link);
    if (!peer->endpoint) {
        opal_list_append(&origin->unrouted, &access->link);
        pml_peer_connect(peer);
        return true;
    }
    route(peer, access);
    /* Behind an unanswered request, a short one waits for the next pass, to share its frame. */
    if (origin->in_flight == 0 || request->buffer.bytes >= native_frame_limit(peer))
        while (native_origin_send(peer))
            continue;
    else if (!opal_list_is_empty(&origin->unsent))
        pml_peer_defer(peer, PML_DO_RESUME);
    return true;
}

/* Requests */

static size_t bytes_to_send(const struct native_access *access)
{
    return access->verb == NATIVE_PUT ? access->request.buffer.bytes - access->request.offset : 0;
}

static void note_sent(struct native_origin *origin, struct native_access *access, size_t length)
{
    access->request.offset += length;
    origin->is_in_put = bytes_to_send(access) > 0;
    if (origin->is_in_put)
        return;
    opal_list_remove(&access->link);
    opal_list_append(&origin->unanswered, &access->link);
}

static char *next_byte(const struct native_access *put)
{
    return (char *)put->request.buffer.base + put->request.offset;
}

static bool is_streamed(const struct pml_peer *peer, const struct native_access *access)
{
    return bytes_to_send(access) >= STREAM_MIN && (peer->endpoint->capabilities & BTL_CAN_STREAM);
}

static void end_stream(struct btl_transfer *stream, weft_status status)
{
    struct native_access *put = opal_container_of(stream, struct native_access, transfer);
    struct pml_peer *peer = put->request.peer;
    if (status != WEFT_OK || !pml_life_is_live(peer->life))
        return;
    origin_of(peer)->is_streaming = false;
    note_sent(origin_of(peer), put, stream->length);
    pml_peer_defer(peer, PML_DO_RESUME);
}

static void start_stream(struct pml_peer *peer, struct native_access *put)
{
    origin_of(peer)->is_streaming = true;
    put->transfer =
        (struct btl_transfer){.kind = BTL_STREAM,
                              .local = next_byte(put),
                              .length = opal_min(bytes_to_send(put), NATIVE_STREAM_MAX),
                              .envelope = pml_envelope(PML_ACCESS, 0, NATIVE_REQUESTS, 0),
                              .done = end_stream};
    peer->endpoint->module->ops->transfer(peer->endpoint, &put->transfer);
}

/* Only the last put of a frame can be cut short. */
static size_t size_of_frame(const struct pml_peer *peer, const struct native_origin *origin)
{
    const size_t limit = native_frame_limit(peer);
    size_t size = 0, in_flight = origin->in_flight;
    opal_list_for_each (link, &origin->unsent) {
        if (!origin->is_in_put || link != origin->unsent.next) {
            if (in_flight++ == NATIVE_WINDOW || limit - size < sizeof(struct native_request))
                break;
            size += sizeof(struct native_request);
        }
        if (is_streamed(peer, access_at(link)))
            break;
        size += opal_min(bytes_to_send(access_at(link)), limit - size);
    }
    return size;
}

static void write_request(const struct native_access *access, char *to)
{
    const struct native_request request = {.region = access->key.region,
                                           .secret = access->key.secret,
                                           .offset = access->offset,
                                           .operand = access->verb < NATIVE_ATOMIC
                                                          ? access->request.buffer.bytes
                                                          : access->atomic.operand,
                                           .expected = access->atomic.expected,
                                           .verb = access->verb};
    memcpy(to, &request, sizeof request);
}

static bool send_packed(struct pml_peer *peer, struct native_origin *origin, size_t size)
{
    void *body;
    if (!native_reserve(peer, size, &body))
        return false;
    for (size_t at = 0; at < size;) {
        struct native_access *access = access_at(origin->unsent.next);
        if (!origin->is_in_put) {
            write_request(access, (char *)body + at);
            at += sizeof(struct native_request);
            origin->in_flight++;
        }
        const size_t length = opal_min(bytes_to_send(access), size - at);
        if (length > 0)
            opal_copy((char *)body + at, next_byte(access), length);
        at += length;
        note_sent(origin, access, length);
    }
    native_commit(peer, NATIVE_REQUESTS, size);
    return true;
}

static bool send_next(struct pml_peer *peer, struct native_origin *origin)
{
    struct native_access *first = access_at(origin->unsent.next);
    if (origin->is_in_put && is_streamed(peer, first)) {
        start_stream(peer, first);
        return false;
    }
    const size_t size = size_of_frame(peer, origin);
    if (!origin->is_in_put || size > bytes_to_send(first))
        return size > 0 && send_packed(peer, origin, size);
    if (!native_send_bytes(peer, NATIVE_REQUESTS, next_byte(first), size))
        return false;
    note_sent(origin, first, size);
    return true;
}

bool native_origin_send(struct pml_peer *peer)
{
    struct native_origin *origin = origin_of(peer);
    if (!origin || !peer->endpoint || peer->cannot_send)
        return false;
    /* These wait only until the first pml_on_writable, which then looks at the flushes. */
    for (struct opal_list *link; (link = opal_list_pop(&origin->unrouted));)
        route(peer, access_at(link));
    if (opal_list_is_empty(&origin->unsent) || origin->is_streaming)
        return false;
    pml_nudge_later(peer, 0);
    return send_next(peer, origin);
}

/* Replies */

/* False if no request asked for that. */
static bool take_reply(struct native_origin *origin, struct native_reply reply, const char *bytes)
{
    if (!origin || opal_list_is_empty(&origin->unanswered))
        return false;
    struct native_access *access = access_at(origin->unanswered.next);
    struct pml_request *request = &access->request;
    const size_t wanted = request->buffer.bytes - request->offset;
    if (reply.length > wanted || (reply.status != WEFT_OK && reply.status != WEFT_ERR_DENIED))
        return false;
    if (request->buffer.base) /* an atomic may have none */
        opal_copy((char *)request->buffer.base + request->offset, bytes, reply.length);
    request->offset += reply.length;
    if (reply.length == wanted || reply.status != WEFT_OK) {
        origin->in_flight--;
        complete(access, reply.status);
    }
    return true;
}

static bool take_replies(struct native_origin *origin, const char *body, size_t length)
{
    struct native_reply reply;
    for (size_t at = 0; at < length; at += reply.length) {
        if (length - at < sizeof reply)
            return false;
        memcpy(&reply, body + at, sizeof reply);
        at += sizeof reply;
        if (reply.length > length - at || !take_reply(origin, reply, body + at))
            return false;
    }
    return true;
}

void native_origin_take(struct pml_peer *peer, uint32_t frame, const char *body, size_t length)
{
    struct native_origin *origin = origin_of(peer);
    const bool is_sound =
        frame == NATIVE_GET_BYTES
            ? take_reply(origin, (struct native_reply){WEFT_OK, (uint32_t)length}, body)
            : frame == NATIVE_REPLIES && origin && take_replies(origin, body, length);
    if (!is_sound) {
        pml_peer_fail(peer, WEFT_ERR_PROTOCOL, "it answered an access that was not made");
        return;
    }
    if (!opal_list_is_empty(&origin->unsent))
        pml_peer_defer(peer, PML_DO_RESUME);
    /* Its stand-in may leave before it has come to the later requests. */
    if (origin->in_flight > 0)
        pml_nudge_later(peer, 0);
    pml_flush_advance(peer);
}
