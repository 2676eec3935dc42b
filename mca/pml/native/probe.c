#include "mca/pml/native/probe.h"

#include "mca/pml/receive.h"

struct probe {
    struct native_operation operation; /* its request has the tag, and the message's length */
    struct opal_list link;             /* on `probes` or `matched_probes`; on neither if canceled */
    bool is_waiting;
    struct pml_message *message; /* NULL again if its sender has failed */
    weft_status failure;         /* then, why */
};

static struct probe *probe_of(struct native_operation *operation)
{
    return opal_container_of(operation, struct probe, operation);
}

static struct probe *probe_at(struct opal_list *link)
{
    return opal_container_of(link, struct probe, link);
}

static void destroy(struct probe *probe)
{
    pml_id_release(&probe->operation.worker->request_ids, probe->operation.id);
    opal_list_remove(&probe->link);
    free(probe);
}

static void report(struct pml_request *request)
{
    struct native_operation *operation = native_operation_of(request);
    native_emit(operation->worker, (weft_completion){.kind = WEFT_PROBED,
                                                     .status = request->status,
                                                     .context = operation->context,
                                                     .peer = operation->peer,
                                                     .tag = request->word,
                                                     .message_length = request->length});
    if (request->status != WEFT_OK)
        destroy(probe_of(operation));
}

bool native_is_probe(const struct native_operation *operation)
{
    return operation->request.callback == report;
}

static void end_wait(struct probe *probe, weft_status status)
{
    probe->is_waiting = false;
    opal_list_remove(&probe->link);
    pml_report(&probe->operation.worker->engine, &probe->operation.request, status);
}

void native_probe_cancel(struct native_operation *operation)
{
    if (probe_of(operation)->is_waiting)
        end_wait(probe_of(operation), WEFT_ERR_CANCELED);
}

static void claim(struct probe *probe, struct pml_message *message)
{
    pml_match_drop(message);
    probe->message = message;
    probe->operation.peer = message->sender;
    probe->operation.request.word = message->word;
    probe->operation.request.length = message->length;
    end_wait(probe, WEFT_OK);
    opal_list_append(&probe->operation.worker->matched_probes, &probe->link);
}

void native_probes_match(struct pml_engine *engine, struct pml_message *message)
{
    opal_list_for_each (link, &native_worker_of(engine)->probes) {
        const struct pml_request *request = &probe_at(link)->operation.request;
        if (((request->word ^ message->word) & request->mask) == 0) {
            claim(probe_at(link), message);
            return;
        }
    }
}

weft_status weft_probe(weft_worker *worker, uint64_t tag, uint64_t mask, void *context,
                       weft_request *handle)
{
    if (!worker || !handle)
        return WEFT_ERR_INVALID;
    struct probe *probe = malloc(sizeof *probe);
    if (!probe)
        return WEFT_ERR_NO_MEMORY;
    *probe =
        (struct probe){.operation = {.request = {.callback = report, .word = tag, .mask = mask},
                                     .worker = worker,
                                     .context = context},
                       .is_waiting = true};
    pml_enter(&worker->engine.worker);
    const weft_request id = pml_id_assign(&worker->request_ids, &probe->operation);
    if (id) {
        *handle = probe->operation.id = id;
        opal_list_append(&worker->probes, &probe->link);
        struct pml_message *message = pml_match_message(worker->engine.only_queue, tag, mask);
        if (message)
            claim(probe, message);
    } else {
        free(probe);
    }
    pml_leave(&worker->engine.worker);
    return id ? WEFT_IN_PROGRESS : WEFT_ERR_NO_MEMORY;
}

static weft_status receive_locked(weft_worker *worker, weft_request handle,
                                  struct opal_buffer buffer, void *context)
{
    struct native_operation *found = pml_id_find(&worker->request_ids, handle);
    if (!found || !native_is_probe(found) || !found->request.is_done)
        return WEFT_ERR_INVALID;
    struct native_operation *receive =
        native_operation_create(worker, context, native_report_receive);
    if (!receive)
        return WEFT_ERR_NO_MEMORY;
    struct probe *probe = probe_of(found);
    receive->request = (struct pml_request){.callback = native_report_receive,
                                            .word = found->request.word,
                                            .buffer = buffer,
                                            .length = found->request.length,
                                            .sender = found->peer};
    struct pml_message *message = probe->message;
    const weft_status failure = probe->failure;
    destroy(probe);
    if (message)
        pml_take_message(&worker->engine, &receive->request, message);
    else
        pml_report(&worker->engine, &receive->request, failure);
    return WEFT_IN_PROGRESS;
}

weft_status weft_recv_probed(weft_worker *worker, weft_request probe, void *buffer, size_t length,
                             void *context)
{
    if (!worker || !native_is_buffer(buffer, length))
        return WEFT_ERR_INVALID;
    pml_enter(&worker->engine.worker);
    const weft_status status =
        receive_locked(worker, probe, opal_buffer_of_bytes(buffer, length), context);
    pml_leave(&worker->engine.worker);
    return status;
}

void native_probes_purge(struct pml_peer *peer)
{
    opal_list_for_each (link, &native_worker_of(peer->engine)->matched_probes) {
        struct probe *probe = probe_at(link);
        struct pml_message *message = probe->message;
        if (!message || message->sender != peer->id ||
            !(message->is_offer || message == peer->filling_message))
            continue;
        if (message == peer->filling_message)
            peer->filling_message = NULL;
        pml_discard_message(peer->engine, message);
        probe->message = NULL;
        probe->failure = peer->failure;
    }
}

void native_probes_destroy(weft_worker *worker)
{
    opal_list_splice(&worker->probes, &worker->matched_probes);
    opal_list_for_each (link, &worker->probes) {
        if (probe_at(link)->message)
            pml_discard_message(&worker->engine, probe_at(link)->message);
        destroy(probe_at(link));
    }
}
