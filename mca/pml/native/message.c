/* weft.h: sends, receives, multi-receive buffers, cancel and discard. */
#include "mca/pml/native/native.h"
#include "mca/pml/receive.h"
#include "mca/pml/send.h"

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
    if (!pml_life_is_live(peer->life))
        return peer->failure;

    struct native_operation *send = native_operation_create(worker, context, report_send);
    if (!send || !assign_handle(send, request)) {
        if (send)
            native_operation_free(send);
        /* A staged message cannot be taken back, and its buffer is free. */
        return direct == WEFT_IN_PROGRESS ? WEFT_OK : WEFT_ERR_NO_MEMORY;
    }
    send->peer = endpoint;
    send->request.context = PML_CONTEXT_NO_TEAM;
    send->request.word = tag;
    send->request.buffer = buffer;
    send->request.is_synchronous = false;
    pml_send_continue(&send->request, peer, direct);
    return WEFT_IN_PROGRESS;
}

static bool is_buffer(const void *buffer, size_t length)
{
    return (buffer || length == 0) && length <= PTRDIFF_MAX;
}

weft_status weft_send(weft_worker *worker, weft_endpoint endpoint, uint64_t tag, const void *buffer,
                      size_t length, void *context, weft_request *request)
{
    if (opal_unlikely(!worker || !is_buffer(buffer, length)))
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

static void report_receive(struct pml_request *request)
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

weft_status weft_recv(weft_worker *worker, uint64_t tag, uint64_t mask, void *buffer, size_t length,
                      void *context, weft_request *request)
{
    if (opal_unlikely(!worker || !is_buffer(buffer, length)))
        return WEFT_ERR_INVALID;
    weft_status status = WEFT_ERR_NO_MEMORY;
    pml_enter(&worker->engine.worker);
    struct native_operation *receive = native_operation_create(worker, context, report_receive);
    if (opal_likely(receive && assign_handle(receive, request))) {
        post(receive, tag, mask, opal_buffer_of_bytes(buffer, length), PML_POSTED);
        status = WEFT_IN_PROGRESS;
    } else if (receive) {
        native_operation_free(receive);
    }
    pml_leave(&worker->engine.worker);
    return status;
}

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
    if (!worker || !buffer || !is_buffer(buffer, length))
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
    if (operation)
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
