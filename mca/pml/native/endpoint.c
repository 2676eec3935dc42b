/* weft.h: making, flushing and closing endpoints, and their events. */
#include "mca/pml/flush.h"
#include "mca/pml/native/lookup.h"

static void report_event(struct pml_request *request)
{
    static const weft_completion_kind kinds[] = {[PML_PEER_ACCEPTED] = WEFT_ACCEPTED,
                                                 [PML_PEER_CLOSED] = WEFT_PEER_CLOSED,
                                                 [PML_PEER_FAILED] = WEFT_FAILED};
    struct native_endpoint *endpoint = opal_container_of(request, struct native_endpoint, report);
    const struct pml_peer *peer = endpoint->peer;
    const int event = __builtin_ctz(endpoint->unreported);
    native_emit(native_worker_of(peer->engine),
                (weft_completion){.kind = kinds[event],
                                  .status = event == PML_PEER_FAILED ? peer->failure : WEFT_OK,
                                  .context = endpoint->context,
                                  .peer = peer->id});
    endpoint->unreported &= endpoint->unreported - 1;
    /* To the back, behind the messages that came before the next event. */
    if (endpoint->unreported)
        pml_defer(&peer->engine->worker, request);
}

static void drop_events(struct native_endpoint *endpoint)
{
    endpoint->unreported = 0;
    opal_list_remove(&endpoint->report.link);
}

static bool create_handle(struct pml_peer *peer, void *context)
{
    struct native_endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return false;
    *endpoint =
        (struct native_endpoint){.report.callback = report_event, .peer = peer, .context = context};
    opal_list_init(&endpoint->report.link);
    peer->front_end_data = endpoint;
    return true;
}

/* The user has learned of this peer neither by WEFT_ACCEPTED nor by a message. */
static bool is_unseen(const struct pml_peer *peer)
{
    const struct native_endpoint *endpoint = peer->front_end_data;
    return !endpoint || ((endpoint->unreported & 1U << PML_PEER_ACCEPTED) && !peer->has_delivered);
}

void native_on_event(struct pml_peer *peer, enum pml_peer_event event)
{
    if (event == PML_PEER_ACCEPTED && !create_handle(peer, NULL)) {
        pml_peer_fail(peer, WEFT_ERR_NO_MEMORY, "out of memory");
        return;
    }
    struct native_endpoint *endpoint = peer->front_end_data;
    if (event == PML_PEER_DESTROYED || (event == PML_PEER_FAILED && is_unseen(peer))) {
        if (endpoint)
            drop_events(endpoint);
        free(endpoint);
        peer->front_end_data = NULL;
        pml_peer_apply(peer, PML_ON_FORCE_CLOSE);
        return;
    }
    if (!endpoint->unreported)
        pml_defer(&peer->engine->worker, &endpoint->report);
    endpoint->unreported |= 1U << event;
}

/* Two workers that dial each other must not pick the same link number, so the one with the higher
 * name takes odd numbers. */
struct opal_name native_name_on_new_link(struct pml_engine *engine, struct opal_name name)
{
    do
        name.link = ++engine->last_link << 1 | (opal_name_compare(engine->owner.self, name) > 0);
    while (name.link == 0 || opal_proc_find(&engine->owner.procs, name));
    return name;
}

/* How a peer is found: by its address, by a lookup, or with neither as a rank of the job. */
struct destination {
    struct opal_name name;
    void *address;
    size_t address_length;
    struct native_lookup *lookup;
};

/* Takes over what `to` points to. */
static weft_status make_endpoint(weft_worker *worker, struct destination to, weft_error_mode mode,
                                 void *context, weft_endpoint *endpoint)
{
    struct pml_engine *engine = &worker->engine;
    struct pml_peer *peer;
    pml_enter(&engine->worker);
    weft_status status = pml_peer_get(engine, native_name_on_new_link(engine, to.name), &peer);
    if (status != WEFT_OK) {
        free(to.address);
    } else {
        peer->address = to.address;
        peer->address_length = to.address_length;
        peer->flags = mode == WEFT_ERRORS_PEER ? BTL_PEER_MODE : 0;
        if (create_handle(peer, context)) {
            ((struct native_endpoint *)peer->front_end_data)->lookup = to.lookup;
            *endpoint = peer->id;
        } else {
            pml_peer_apply(peer, PML_ON_FORCE_CLOSE);
            status = WEFT_ERR_NO_MEMORY;
        }
    }
    if (status != WEFT_OK)
        native_lookup_destroy(to.lookup);
    pml_leave(&engine->worker);
    return status;
}

static bool is_mode(weft_error_mode mode)
{
    return mode == WEFT_ERRORS_NONE || mode == WEFT_ERRORS_PEER;
}

weft_status weft_connect(weft_worker *worker, const void *address, size_t length,
                         weft_error_mode mode, void *context, weft_endpoint *endpoint)
{
    if (!worker || !address || !endpoint || !is_mode(mode))
        return WEFT_ERR_INVALID;
    struct pml_address decoded;
    const weft_status status = pml_address_decode(address, length, &decoded);
    if (status != WEFT_OK)
        return status;
    void *copy = malloc(length);
    if (!copy)
        return WEFT_ERR_NO_MEMORY;
    memcpy(copy, address, length);
    return make_endpoint(worker, (struct destination){decoded.name, copy, length, NULL}, mode,
                         context, endpoint);
}

weft_status weft_connect_host(weft_worker *worker, const char *host, unsigned port,
                              const void *secret, size_t secret_length, weft_error_mode mode,
                              void *context, weft_endpoint *endpoint)
{
    if (!worker || !endpoint || !is_mode(mode))
        return WEFT_ERR_INVALID;
    struct destination to = {0};
    const weft_status status = native_lookup_create(host, port, secret, secret_length, &to.lookup);
    return status == WEFT_OK ? make_endpoint(worker, to, mode, context, endpoint) : status;
}

weft_status weft_connect_rank(weft_worker *worker, uint32_t rank, weft_error_mode mode,
                              void *context, weft_endpoint *endpoint)
{
    if (!worker || !endpoint || !is_mode(mode))
        return WEFT_ERR_INVALID;
    const struct opal_job *job = worker->engine.worker.job;
    if (!job)
        return WEFT_ERR_UNSUPPORTED;
    if (rank >= job->size)
        return WEFT_ERR_INVALID;
    return make_endpoint(worker, (struct destination){.name = {job->self.world, rank, 0}}, mode,
                         context, endpoint);
}

weft_status weft_endpoint_set_context(weft_worker *worker, weft_endpoint endpoint, void *context)
{
    if (!worker)
        return WEFT_ERR_INVALID;
    struct pml_peer *peer;
    pml_enter(&worker->engine.worker);
    const weft_status status = native_peer_of(worker, endpoint, &peer);
    if (status == WEFT_OK)
        ((struct native_endpoint *)peer->front_end_data)->context = context;
    pml_leave(&worker->engine.worker);
    return status;
}

weft_status weft_endpoint_query(weft_worker *worker, weft_endpoint endpoint,
                                weft_endpoint_info *info)
{
    if (!worker || !info)
        return WEFT_ERR_INVALID;
    struct pml_peer *peer;
    pml_enter(&worker->engine.worker);
    const weft_status status = native_peer_of(worker, endpoint, &peer);
    if (status == WEFT_OK)
        *info = (weft_endpoint_info){
            .context = ((const struct native_endpoint *)peer->front_end_data)->context,
            .mode = peer->flags & BTL_PEER_MODE ? WEFT_ERRORS_PEER : WEFT_ERRORS_NONE,
            .status = peer->failure,
            .reason = peer->failure_reason ? peer->failure_reason : weft_status_text(peer->failure),
            .transport = peer->transport ? peer->transport : ""};
    pml_leave(&worker->engine.worker);
    return status;
}

static void report(struct pml_request *request, weft_completion_kind kind)
{
    struct native_operation *operation = native_operation_of(request);
    native_emit(operation->worker, (weft_completion){.kind = kind,
                                                     .status = request->status,
                                                     .context = operation->context,
                                                     .peer = operation->peer});
    native_operation_free(operation);
}

static void report_flush(struct pml_request *request)
{
    report(request, WEFT_FLUSHED);
}

static void report_close(struct pml_request *request)
{
    report(request, WEFT_CLOSED);
}

static weft_status flush_locked(weft_worker *worker, weft_endpoint endpoint, void *context)
{
    struct pml_peer *peer;
    const weft_status status = native_peer_of(worker, endpoint, &peer);
    if (status != WEFT_OK)
        return status;
    struct native_operation *flush = native_operation_create(worker, context, report_flush);
    if (!flush)
        return WEFT_ERR_NO_MEMORY;
    flush->peer = endpoint;
    pml_flush(&flush->request, peer, false);
    return WEFT_IN_PROGRESS;
}

weft_status weft_flush(weft_worker *worker, weft_endpoint endpoint, void *context)
{
    if (!worker)
        return WEFT_ERR_INVALID;
    pml_enter(&worker->engine.worker);
    const weft_status status = flush_locked(worker, endpoint, context);
    pml_leave(&worker->engine.worker);
    return status;
}

/* A worker's flush is one flush for each endpoint. Its `length` counts those that are still open.
 */
static void finish_part(struct pml_request *request)
{
    struct native_operation *part = native_operation_of(request);
    struct pml_request *whole = part->parent;
    native_operation_free(part);
    if (--whole->length == 0)
        report_flush(whole);
}

static weft_status flush_all_locked(weft_worker *worker, void *context)
{
    struct native_operation *whole = native_operation_create(worker, context, NULL);
    if (!whole)
        return WEFT_ERR_NO_MEMORY;
    whole->request.length = 0;
    whole->request.status = WEFT_OK;
    opal_list_for_each (link, &worker->engine.peers) {
        struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        if (!peer->endpoint && !peer->is_connecting)
            continue;
        struct native_operation *part = native_operation_create(worker, NULL, finish_part);
        if (!part) {
            whole->request.status = WEFT_ERR_NO_MEMORY;
            break;
        }
        part->parent = &whole->request;
        whole->request.length++;
        pml_flush(&part->request, peer, false);
    }
    if (whole->request.length > 0)
        return WEFT_IN_PROGRESS;
    const weft_status status = whole->request.status;
    native_operation_free(whole);
    return status;
}

weft_status weft_worker_flush(weft_worker *worker, void *context)
{
    if (!worker)
        return WEFT_ERR_INVALID;
    pml_enter(&worker->engine.worker);
    const weft_status status = flush_all_locked(worker, context);
    pml_leave(&worker->engine.worker);
    return status;
}

static weft_status close_locked(weft_worker *worker, weft_endpoint endpoint, weft_close_mode mode,
                                void *context)
{
    struct pml_peer *peer;
    const weft_status status = native_peer_of(worker, endpoint, &peer);
    const bool cuts_flush_short = status == WEFT_ERR_NOT_CONNECTED && mode == WEFT_CLOSE_FORCE &&
                                  (peer->flags & BTL_PEER_MODE) && pml_life_is_closing(peer->life);
    if (status != WEFT_OK && !cuts_flush_short)
        return status;
    if (mode == WEFT_CLOSE_FORCE && !(peer->flags & BTL_PEER_MODE))
        return WEFT_ERR_INVALID;
    const bool is_unused = pml_life_is_live(peer->life) && !peer->endpoint && !peer->is_connecting;
    if (mode == WEFT_CLOSE_FORCE || is_unused) {
        drop_events(peer->front_end_data);
        pml_peer_apply(peer, PML_ON_FORCE_CLOSE);
        pml_run_deferred(&worker->engine);
        return WEFT_OK;
    }
    struct native_operation *closing = native_operation_create(worker, context, report_close);
    if (!closing)
        return WEFT_ERR_NO_MEMORY;
    closing->peer = endpoint;
    drop_events(peer->front_end_data);
    /* After a failure too, which the user may not have heard of: the completion then tells it. */
    pml_flush(&closing->request, peer, pml_peer_apply(peer, PML_ON_FLUSH_CLOSE) & PML_DO_FLUSH);
    return WEFT_IN_PROGRESS;
}

weft_status weft_close(weft_worker *worker, weft_endpoint endpoint, weft_close_mode mode,
                       void *context)
{
    if (!worker || (mode != WEFT_CLOSE_FLUSH && mode != WEFT_CLOSE_FORCE))
        return WEFT_ERR_INVALID;
    pml_enter(&worker->engine.worker);
    const weft_status status = close_locked(worker, endpoint, mode, context);
    pml_leave(&worker->engine.worker);
    return status;
}
