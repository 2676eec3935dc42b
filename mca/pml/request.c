/* What a request holds on its way, and how it ends. */
#include "mca/pml/fault/fault.h"
#include "mca/pml/flush.h"
#include "mca/pml/send.h"
#include "opal/clock.h"

void pml_request_bind(struct pml_request *request, struct pml_peer *peer)
{
    request->is_done = false;
    request->state = PML_IDLE;
    request->peer = peer;
    request->id = 0;
    request->bulk = NULL;
    request->offset = 0;
    opal_list_init(&request->link);
    request->is_work = false;
}

void pml_request_move(struct pml_request *request, enum pml_request_state state,
                      struct opal_list *list)
{
    opal_list_remove(&request->link);
    opal_list_append(list, &request->link);
    request->state = (uint8_t)state;
    pml_request_count_as_work(request, true);
}

bool pml_request_need_id(struct pml_request *request)
{
    if (!request->id)
        request->id = pml_id_assign(&request->peer->engine->request_ids, request);
    if (request->id)
        return true;
    pml_peer_fail(request->peer, WEFT_ERR_NO_MEMORY, "out of memory");
    return false;
}

bool pml_request_need_bulk(struct pml_request *request)
{
    if (request->bulk)
        return true;
    request->bulk = opal_pool_get(&request->peer->engine->bulks);
    if (!request->bulk) {
        pml_peer_fail(request->peer, WEFT_ERR_NO_MEMORY, "out of memory");
        return false;
    }
    *request->bulk = (struct pml_bulk){.request = request};
    return true;
}

void pml_request_withdraw(struct pml_request *request)
{
    struct pml_bulk *bulk = request->bulk;
    if (!bulk || !bulk->is_exposed)
        return;
    const struct btl_endpoint *endpoint =
        atomic_load_explicit(&request->peer->proc.endpoint, memory_order_relaxed);
    endpoint->module->ops->withdraw(endpoint->module, bulk->region);
    bulk->is_exposed = false;
}

void pml_request_drop_id(struct pml_request *request)
{
    if (request->id)
        pml_id_release(&request->peer->engine->request_ids, request->id);
    request->id = 0;
}

struct pml_request *pml_request_named(struct pml_peer *peer, uint64_t id, bool is_send)
{
    struct pml_request *request = pml_id_find(&peer->engine->request_ids, id);
    if (request && request->peer == peer && request->is_send == is_send &&
        request->state != PML_MOVING)
        return request;
    pml_peer_fail(peer, WEFT_ERR_PROTOCOL, "it named a message that is not in flight");
    return NULL;
}

void pml_complete(struct pml_engine *engine, struct pml_request *request, weft_status status)
{
    opal_list_remove(&request->link);
    pml_request_count_as_work(request, false);
    pml_request_drop_id(request);
    if (request->bulk) {
        if (request->bulk->fetch.costs)
            pml_fetch_end(request->peer->fetches, &request->bulk->fetch, request->received,
                          opal_now_ns());
        pml_request_withdraw(request);
        opal_pool_put(&engine->bulks, request->bulk);
    }
    if (opal_likely(status == WEFT_OK) || !engine->faults.is_tolerated || !pml_park(request))
        pml_report(engine, request, status);
    if (request->is_send) {
        request->peer->sends_in_flight--;
        if (opal_unlikely(!opal_list_is_empty(&request->peer->flushes)))
            pml_flush_note_send_done(request->peer, request);
    }
}

void pml_finish(struct pml_worker *worker, struct pml_request *request, weft_status status)
{
    pml_report(pml_engine_of(worker), request, status);
    if (worker->lock.is_needed)
        pml_wake_waiters(worker);
}

weft_status pml_cancel_status(struct pml_engine *engine, const struct pml_request *request)
{
    const struct pml_team *team = pml_team_of(&engine->worker, request->context);
    const weft_status error = team ? pml_context_error(team, request->context) : WEFT_OK;
    return error != WEFT_OK ? error : WEFT_ERR_CANCELED;
}

void pml_defer(struct pml_worker *worker, struct pml_request *request)
{
    request->is_done = false;
    pml_report(pml_engine_of(worker), request, WEFT_OK);
    pml_stand_in_note_work(pml_engine_of(worker));
}

static bool cancel_send(struct pml_engine *engine, struct pml_request *send)
{
    if (send->state == PML_QUEUED && (send->frame == PML_EAGER || send->frame == PML_OFFER)) {
        pml_complete(engine, send, pml_cancel_status(engine, send));
        pml_flush_advance(send->peer);
        return true;
    }
    if (send->state == PML_WAITING && send->frame == PML_OFFER &&
        pml_life_is_live(send->peer->life))
        pml_enqueue(send, PML_RECALL);
    return false;
}

bool pml_cancel(struct pml_worker *worker, struct pml_request *request)
{
    struct pml_engine *engine = pml_engine_of(worker);
    pml_resume_pending(request);
    if (request->is_done || request->state == PML_IDLE)
        return false;
    if (request->state == PML_POSTED_MULTI)
        request = engine->front_end->cut(engine, request, PML_MULTI_LAST_CUT, 0);
    else if (request->state == PML_POSTED)
        pml_match_unpost(pml_queue_find(&engine->matcher, request->context), request);
    else
        return request->is_send && cancel_send(engine, request);
    request->received = request->length = 0;
    request->sender = 0;
    pml_report(engine, request, pml_cancel_status(engine, request));
    return true;
}
