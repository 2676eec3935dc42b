/* weft.h: sends and receives, also of lists, multi-receive buffers, cancel and discard. */
#include <sys/uio.h>

#include "mca/pml/native/probe.h"
#include "mca/pml/receive.h"
#include "mca/pml/send.h"
#include "opal/datatype/datatype.h"

/* Gives the operation a handle if the user wants one. False without memory. */
static bool assign_handle(struct native_operation *operation, weft_request *request)
{
    if (opal_likely(!request))
        return true;
    operation->id = pml_id_assign(&operation->worker->request_ids, operation);
    if (operation->id)
        *request = operation->id;
    return operation->id != 0;
}

static void report_send(struct pml_request *request)
{
    struct native_operation *send = native_operation_of(request);
    native_emit(send->worker, (weft_completion){.kind = WEFT_SENT,
                                                .status = request->status,
                                                .context = send->context,
                                                .peer = send->peer,
                                                .tag = request->word,
                                                .buffer = request->buffer.base,
                                                .length = request->buffer.bytes,
                                                .message_length = request->buffer.bytes});
    native_operation_free(send);
}

/* `direct` is the answer of pml_send_direct. */
OPAL_INLINE weft_status continue_send(struct pml_peer *peer, uint64_t tag,
                                      struct opal_buffer buffer, weft_status direct,
                                      pml_callback *report, void *context, weft_request *request)
{
    if (!pml_life_is_live(peer->life))
        return peer->failure;
    struct native_operation *send =
        native_operation_create(native_worker_of(peer->engine), context, report);
    if (!send || !assign_handle(send, request)) {
        if (send)
            native_operation_free(send);
        /* A staged message cannot be taken back, and its buffer is free. */
        return direct == WEFT_IN_PROGRESS ? WEFT_OK : WEFT_ERR_NO_MEMORY;
    }
    send->peer = peer->id;
    send->request.context = PML_CONTEXT_NO_TEAM;
    send->request.word = tag;
    send->request.buffer = buffer;
    send->request.is_synchronous = false;
    pml_send_continue(&send->request, peer, direct);
    return WEFT_IN_PROGRESS;
}

OPAL_INLINE weft_status send_locked(weft_worker *worker, weft_endpoint endpoint, uint64_t tag,
                                    struct opal_buffer buffer, void *context, weft_request *request)
{
    struct pml_peer *peer;
    const weft_status status = native_peer_of(worker, endpoint, &peer);
    if (opal_unlikely(status != WEFT_OK))
        return status;
    const weft_status direct = pml_send_direct(peer, PML_CONTEXT_NO_TEAM, tag, &buffer);
    if (opal_likely(direct == WEFT_OK))
        return WEFT_OK;
    return continue_send(peer, tag, buffer, direct, report_send, context, request);
}

weft_status weft_send(weft_worker *worker, weft_endpoint endpoint, uint64_t tag, const void *buffer,
                      size_t length, void *context, weft_request *request)
{
    if (opal_unlikely(!worker || !native_is_buffer(buffer, length)))
        return WEFT_ERR_INVALID;
    pml_enter(&worker->engine.worker);
    const weft_status status =
        send_locked(worker, endpoint, tag, opal_buffer_of_bytes(buffer, length), context, request);
    pml_leave(&worker->engine.worker);
    return status;
}

static void emit_receive(const struct native_operation *receive, bool is_released)
{
    const struct pml_request *request = &receive->request;
    native_emit(receive->worker, (weft_completion){.kind = WEFT_RECEIVED,
                                                   .status = request->status,
                                                   .flags = is_released ? WEFT_RELEASED : 0,
                                                   .context = receive->context,
                                                   .peer = request->sender,
                                                   .tag = request->word,
                                                   .buffer = request->buffer.base,
                                                   .length = request->received,
                                                   .message_length = request->length});
}

void native_report_receive(struct pml_request *request)
{
    emit_receive(native_operation_of(request), true);
    native_operation_free(native_operation_of(request));
}

static void post(struct native_operation *receive, uint64_t tag, uint64_t mask,
                 struct opal_buffer buffer, enum pml_request_state state)
{
    receive->request.context = PML_CONTEXT_NO_TEAM;
    receive->request.word = tag;
    receive->request.mask = mask;
    receive->request.buffer = buffer;
    pml_post(&receive->worker->engine, receive->worker->engine.only_queue, &receive->request,
             state);
    if (receive->worker->engine.stand_in.is_enabled)
        pml_stand_in_note_receive(&receive->worker->engine, receive->worker->engine.only_queue,
                                  buffer.bytes);
}

OPAL_INLINE weft_status start_receive(weft_worker *worker, uint64_t tag, uint64_t mask,
                                      struct opal_buffer buffer, pml_callback *report,
                                      void *context, weft_request *request)
{
    weft_status status = WEFT_ERR_NO_MEMORY;
    pml_enter(&worker->engine.worker);
    struct native_operation *receive = native_operation_create(worker, context, report);
    if (opal_likely(receive && assign_handle(receive, request))) {
        post(receive, tag, mask, buffer, PML_POSTED);
        status = WEFT_IN_PROGRESS;
    } else if (receive) {
        native_operation_free(receive);
    }
    pml_leave(&worker->engine.worker);
    return status;
}

weft_status weft_recv(weft_worker *worker, uint64_t tag, uint64_t mask, void *buffer, size_t length,
                      void *context, weft_request *request)
{
    if (opal_unlikely(!worker || !native_is_buffer(buffer, length)))
        return WEFT_ERR_INVALID;
    return start_receive(worker, tag, mask, opal_buffer_of_bytes(buffer, length),
                         native_report_receive, context, request);
}

/* Lists */

static bool is_list(const struct iovec *list, size_t count)
{
    for (size_t i = 0, length = 0; i < count; length += list[i++].iov_len)
        if (!list || !native_is_buffer(list[i].iov_base, list[i].iov_len) ||
            list[i].iov_len > PTRDIFF_MAX - length)
            return false;
    return true;
}

/* As a datatype of absolute addresses, which the caller releases. */
static weft_status describe(const struct iovec *list, size_t count, struct opal_buffer *buffer)
{
    struct opal_datatype *type = opal_datatype_create();
    weft_status status = type ? WEFT_OK : WEFT_ERR_NO_MEMORY;
    for (size_t i = 0; i < count && status == WEFT_OK; i++)
        status = opal_datatype_append(type, opal_datatype_of(OPAL_BYTE),
                                      (ptrdiff_t)list[i].iov_base, list[i].iov_len, 1);
    if (status == WEFT_OK) {
        opal_datatype_commit(type);
        *buffer = opal_buffer_of(NULL, 1, type);
    }
    if (status != WEFT_OK || !buffer->type)
        opal_datatype_release(type);
    return status;
}

static void forget_list(struct pml_request *request)
{
    opal_datatype_release(request->buffer.type);
    request->buffer.base = NULL;
}

static void report_list_send(struct pml_request *request)
{
    forget_list(request);
    report_send(request);
}

static void report_list_receive(struct pml_request *request)
{
    forget_list(request);
    native_report_receive(request);
}

/* As pml_send_direct. For a short message a copy costs less than a datatype. */
static weft_status send_joined(struct pml_peer *peer, uint64_t tag, const struct iovec *list,
                               size_t count)
{
    char joined[2048];
    struct opal_buffer buffer = opal_buffer_of_bytes(joined, 0);
    for (size_t i = 0; i < count; buffer.bytes += list[i++].iov_len) {
        if (list[i].iov_len > sizeof joined - buffer.bytes)
            return WEFT_BUSY;
        opal_copy(joined + buffer.bytes, list[i].iov_base, list[i].iov_len);
    }
    return pml_send_direct(peer, PML_CONTEXT_NO_TEAM, tag, &buffer);
}

static weft_status send_list(struct pml_peer *peer, uint64_t tag, const struct iovec *list,
                             size_t count, void *context, weft_request *request)
{
    struct opal_buffer buffer;
    const weft_status direct = send_joined(peer, tag, list, count);
    if (direct == WEFT_OK)
        return WEFT_OK;
    weft_status status = describe(list, count, &buffer);
    if (status != WEFT_OK) /* a staged message cannot be taken back */
        return direct == WEFT_IN_PROGRESS ? WEFT_OK : status;
    status = continue_send(peer, tag, buffer, direct, report_list_send, context, request);
    if (status != WEFT_IN_PROGRESS)
        opal_datatype_release(buffer.type);
    return status;
}

weft_status weft_sendv(weft_worker *worker, weft_endpoint endpoint, uint64_t tag,
                       const struct iovec *list, size_t count, void *context, weft_request *request)
{
    if (!worker || !is_list(list, count))
        return WEFT_ERR_INVALID;
    struct pml_peer *peer;
    pml_enter(&worker->engine.worker);
    weft_status status = native_peer_of(worker, endpoint, &peer);
    if (status == WEFT_OK)
        status = send_list(peer, tag, list, count, context, request);
    pml_leave(&worker->engine.worker);
    return status;
}

weft_status weft_recvv(weft_worker *worker, uint64_t tag, uint64_t mask, const struct iovec *list,
                       size_t count, void *context, weft_request *request)
{
    if (!worker || !is_list(list, count))
        return WEFT_ERR_INVALID;
    struct opal_buffer buffer;
    weft_status status = describe(list, count, &buffer);
    if (status != WEFT_OK)
        return status;
    status = start_receive(worker, tag, mask, buffer, report_list_receive, context, request);
    if (status != WEFT_IN_PROGRESS)
        opal_datatype_release(buffer.type);
    return status;
}

/* Multi-receive buffers */

struct native_multi {
    struct native_operation posted;
    struct pml_multi life;
    /* The last slice of a buffer that is canceled, or that finds no memory for another. */
    struct native_operation spare;
};

/* A slice counts as open until its completion is handed out, so WEFT_RELEASED is on the last one.
 */
static void report_slice(struct pml_request *request)
{
    struct native_operation *slice = native_operation_of(request);
    struct native_multi *multi = slice->parent;
    pml_multi_step(&multi->life, PML_MULTI_FINISH, 0);
    const bool is_released = multi->life.life == PML_MULTI_RELEASED;
    emit_receive(slice, is_released);
    if (slice != &multi->spare)
        native_operation_free(slice);
    if (!is_released)
        return;
    if (multi->posted.id)
        pml_id_release(&multi->posted.worker->request_ids, multi->posted.id);
    free(multi);
}

struct pml_request *native_cut(struct pml_engine *engine, struct pml_request *posted,
                               enum pml_multi_event event, size_t length)
{
    struct native_multi *multi = opal_container_of(posted, struct native_multi, posted.request);
    struct native_operation *slice =
        event == PML_MULTI_CUT
            ? native_operation_create(multi->posted.worker, multi->posted.context, report_slice)
            : NULL;
    if (!slice) {
        slice = &multi->spare;
        event = PML_MULTI_LAST_CUT;
    }
    const struct pml_slice place = pml_multi_step(&multi->life, event, length);
    if (multi->life.life != PML_MULTI_POSTED) {
        pml_match_unpost(engine->only_queue, posted);
        posted->state = PML_IDLE;
    }
    slice->parent = multi;
    slice->request.is_done = false;
    slice->request.buffer =
        opal_buffer_of_bytes((char *)posted->buffer.base + place.offset, place.length);
    return &slice->request;
}

weft_status weft_recv_multi(weft_worker *worker, uint64_t tag, uint64_t mask, void *buffer,
                            size_t length, size_t minimum, void *context, weft_request *request)
{
    if (!worker || !buffer || !native_is_buffer(buffer, length))
        return WEFT_ERR_INVALID;
    struct native_multi *multi = malloc(sizeof *multi);
    if (!multi)
        return WEFT_ERR_NO_MEMORY;
    *multi = (struct native_multi){.posted = {.worker = worker, .context = context},
                                   .life = {.size = length, .minimum = minimum},
                                   .spare = {.request = {.callback = report_slice, .word = tag},
                                             .worker = worker,
                                             .context = context}};
    pml_enter(&worker->engine.worker);
    const bool has_handle = assign_handle(&multi->posted, request);
    if (has_handle)
        post(&multi->posted, tag, mask, opal_buffer_of_bytes(buffer, length), PML_POSTED_MULTI);
    else
        free(multi);
    pml_leave(&worker->engine.worker);
    return has_handle ? WEFT_IN_PROGRESS : WEFT_ERR_NO_MEMORY;
}

weft_status weft_cancel(weft_worker *worker, weft_request request)
{
    if (!worker)
        return WEFT_ERR_INVALID;
    pml_enter(&worker->engine.worker);
    struct native_operation *operation = pml_id_find(&worker->request_ids, request);
    if (operation && native_is_probe(operation))
        native_probe_cancel(operation);
    else if (operation)
        pml_cancel(&worker->engine.worker, &operation->request);
    pml_leave(&worker->engine.worker);
    return operation ? WEFT_OK : WEFT_ERR_INVALID;
}

static bool is_gone(const struct pml_engine *engine, weft_endpoint endpoint)
{
    const struct pml_peer *peer = pml_id_find(&engine->peer_ids, endpoint);
    return !peer || peer->credit.has_ended;
}

static size_t discard_locked(struct pml_engine *engine, weft_endpoint endpoint)
{
    size_t count = 0;
    opal_list_for_each (link, &engine->only_queue->arrivals) {
        if (engine->credit_pool.orphaned == 0)
            break;
        struct pml_message *message = opal_container_of(link, struct pml_message, order);
        if (endpoint ? message->sender == endpoint : is_gone(engine, message->sender)) {
            pml_discard_message(engine, message);
            count++;
        }
    }
    return count;
}

weft_status weft_discard(weft_worker *worker, weft_endpoint endpoint, size_t *count)
{
    if (!worker)
        return WEFT_ERR_INVALID;
    pml_enter(&worker->engine.worker);
    const bool may_discard = is_gone(&worker->engine, endpoint);
    const size_t discarded = may_discard ? discard_locked(&worker->engine, endpoint) : 0;
    pml_leave(&worker->engine.worker);
    if (may_discard && count)
        *count = discarded;
    return may_discard ? WEFT_OK : WEFT_ERR_INVALID;
}
