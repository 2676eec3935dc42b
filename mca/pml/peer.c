/* A peer's start and end: the actions that lifecycle.c asks for. */
#include <stdarg.h>
#include <stdlib.h>

#include "mca/pml/connect.h"
#include "mca/pml/receive.h"

/* Runs on either thread, so it touches nothing but the peer. */
void pml_peer_build(struct opal_proc_table *table, struct opal_proc *proc)
{
    struct pml_peer *peer = opal_container_of(proc, struct pml_peer, proc);
    peer->engine = opal_container_of(table, struct pml_engine, owner.procs);
    pml_credit_init(peer);
    opal_list_init(&peer->faults.parked);
    struct opal_list *const lists[] = {
        &peer->offers,  &peer->replies, &peer->backlog,   &peer->data,        &peer->staged,
        &peer->waiting, &peer->flushes, &peer->in_engine, &peer->in_deferred, &peer->in_nudges};
    for (size_t i = 0; i < opal_count_of(lists); i++)
        opal_list_init(lists[i]);
}

weft_status pml_peer_get(struct pml_engine *engine, struct opal_name name, struct pml_peer **peer)
{
    struct opal_proc *proc;
    const weft_status status = opal_proc_get(&engine->owner.procs, name, &proc);
    if (status != WEFT_OK)
        return status;
    struct pml_peer *found = opal_container_of(proc, struct pml_peer, proc);
    if (!found->id) {
        found->id = pml_id_assign(&engine->peer_ids, found);
        if (!found->id)
            return WEFT_ERR_NO_MEMORY;
        opal_list_append(&engine->peers, &found->in_engine);
        if (name.link == 0)
            pml_index_add(&engine->index, &found->in_index, name);
    }
    *peer = found;
    return WEFT_OK;
}

struct pml_peer *pml_peer_add(struct pml_engine *engine, struct opal_name id)
{
    struct pml_peer *peer;
    if (pml_peer_get(engine, id, &peer) != WEFT_OK)
        opal_job_abort(1, "out of memory while setting up a peer");
    return peer;
}

void pml_peer_defer(struct pml_peer *peer, unsigned actions)
{
    peer->deferred |= actions;
    opal_list_remove(&peer->in_deferred);
    opal_list_append(&peer->engine->deferred, &peer->in_deferred);
}

static void complete_all(struct pml_peer *peer, struct opal_list *list)
{
    opal_list_for_each (link, list)
        pml_complete(peer->engine, opal_container_of(link, struct pml_request, link),
                     peer->failure);
}

/* Ends what is only queued. What the peer or a device may know of waits for the endpoint to drain.
 */
static void purge(struct pml_peer *peer)
{
    if (peer->failure == WEFT_OK)
        peer->failure = WEFT_ERR_CANCELED;
    peer->direct_below = 0;
    peer->cannot_send = true;
    pml_peer_stop_connecting(peer);
    pml_credit_end(peer);
    if (peer->engine->front_end->on_purge)
        peer->engine->front_end->on_purge(peer);
    if (peer->engine->faults.is_tolerated)
        pml_stop_filling(peer);
    else
        pml_drop_partial_messages(peer);
    opal_list_splice(&peer->backlog, &peer->replies);
    opal_list_for_each (link, &peer->backlog) {
        struct pml_request *request = opal_container_of(link, struct pml_request, link);
        if (request->id)
            pml_request_move(request, PML_WAITING, &peer->waiting);
    }
    opal_list_for_each (link, &peer->waiting)
        pml_request_drop_id(opal_container_of(link, struct pml_request, link));
    complete_all(peer, &peer->staged);
    complete_all(peer, &peer->data);
    complete_all(peer, &peer->backlog);
}

static void finish(struct pml_peer *peer)
{
    complete_all(peer, &peer->waiting);
    /* With the close frame on its way every operation had finished, and the peer, having seen it,
     * is free to hang up before our flush is through. */
    opal_list_for_each (link, &peer->flushes)
        pml_complete(peer->engine, opal_container_of(link, struct pml_request, link),
                     peer->has_sent_close ? WEFT_OK : peer->failure);
}

unsigned pml_peer_apply(struct pml_peer *peer, enum pml_life_event event)
{
    const struct pml_life_step step = pml_life_step(peer->life, event);
    const unsigned deferred = step.actions & (PML_DO_DISCARD | PML_DO_DESTROY);
    peer->life = step.next;
    if (step.actions & PML_DO_PURGE)
        purge(peer);
    if (step.actions & PML_DO_FINISH)
        finish(peer);
    if (deferred)
        pml_peer_defer(peer, deferred);
    if (step.actions & PML_DO_REPORT_FAILURE)
        peer->engine->front_end->on_event(peer, PML_PEER_FAILED);
    if (step.actions & PML_DO_REPORT_PEER_CLOSE)
        peer->engine->front_end->on_event(peer, PML_PEER_CLOSED);
    return step.actions;
}

void pml_peer_fail(struct pml_peer *peer, weft_status status, const char *format, ...)
{
    if (!pml_life_is_live(peer->life))
        return;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&peer->failure_reason, format, arguments) < 0)
        peer->failure_reason = NULL;
    va_end(arguments);
    peer->failure = status;
    pml_peer_apply(peer, PML_ON_FAILURE);
}

void pml_on_disconnected(struct btl_endpoint *endpoint)
{
    struct pml_peer *peer = pml_peer_of(endpoint);
    pml_peer_apply(peer, PML_ON_DISCONNECTED);
    pml_peer_detach(peer);
}

static void forget(struct pml_peer *peer)
{
    if (peer->engine->faults.is_tolerated)
        pml_drop_partial_messages(peer);
    pml_faults_forget_peer(peer);
    pml_id_release(&peer->engine->peer_ids, peer->id);
    opal_list_remove(&peer->in_engine);
    opal_list_remove(&peer->in_nudges);
    free(peer->failure_reason);
    free(peer->failed_attempts);
    free(peer->address);
    free(peer->fetches);
    peer->fetches = NULL;
    peer->failure_reason = peer->failed_attempts = peer->address = NULL;
}

static void destroy(struct pml_peer *peer)
{
    struct pml_engine *engine = peer->engine;
    const struct opal_name name = peer->proc.name;
    engine->front_end->on_event(peer, PML_PEER_DESTROYED);
    forget(peer);
    /* Procs on link 0 last as long as the table, unless they have exited from a released world. */
    if (name.link == 0 && atomic_load(&engine->owner.is_closing))
        return;
    if (name.link == 0)
        pml_index_remove(&engine->index, &peer->in_index);
    btl_proc_destroy(&engine->owner, &peer->proc);
}

static void run_deferred(struct pml_peer *peer, unsigned actions)
{
    if (actions & PML_DO_DESTROY) {
        destroy(peer);
    } else if (actions & PML_DO_DISCARD) {
        if (peer->endpoint)
            peer->endpoint->module->ops->disconnect(peer->endpoint);
        else
            pml_peer_apply(peer, PML_ON_DISCONNECTED);
    } else if (actions & PML_DO_DROP_ATTEMPTS) {
        btl_destroy_previous(peer->endpoint);
    } else if (!peer->endpoint) {
        forget(peer);
        peer->id = 0;
        btl_proc_destroy_if_failed(&peer->engine->owner, &peer->proc);
    }
}

unsigned pml_run_deferred(struct pml_engine *engine)
{
    unsigned work = 0;
    for (struct opal_list *link; (link = opal_list_pop(&engine->deferred)); work++) {
        struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_deferred);
        const unsigned actions = peer->deferred;
        peer->deferred = 0;
        if (actions & PML_DO_RESUME)
            engine->front_end->resume(peer);
        if (actions != PML_DO_RESUME)
            run_deferred(peer, actions);
    }
    return work;
}
