/* weft.h: workers, and getting completions out of them. */
#include <math.h>

#include "config.h"
#include "mca/pml/native/lookup.h"
#include "mca/pml/native/origin.h"
#include "mca/pml/native/probe.h"
#include "mca/pml/native/target.h"
#include "mca/pml/native/view.h"
#include "mca/pml/progress.h"
#include "mca/pml/wait.h"
#include "opal/clock.h"

static void on_access(struct pml_peer *peer, struct btl_envelope envelope, const void *body)
{
    if (envelope.context == NATIVE_REQUESTS)
        native_target_take(peer, body, btl_length(envelope));
    else
        native_origin_take(peer, envelope.context, body, btl_length(envelope));
}

/* Requests, replies and messages take turns at the room, so that none of them starves. */
static void on_writable(struct pml_peer *peer)
{
    const bool has_replied = native_target_send(peer);
    if (native_origin_send(peer) || has_replied)
        pml_peer_defer(peer, PML_DO_RESUME);
}

static void resume(struct pml_peer *peer)
{
    for (bool has_sent = true; has_sent;) {
        has_sent = native_target_send(peer);
        has_sent |= native_origin_send(peer);
    }
}

static void on_purge(struct pml_peer *peer)
{
    struct native_endpoint *endpoint = peer->front_end_data;
    if (!endpoint)
        return;
    native_probes_purge(peer);
    native_views_purge(peer);
    native_lookup_destroy(endpoint->lookup);
    native_target_destroy(endpoint->target, peer);
    free(endpoint->origin);
    endpoint->lookup = NULL;
    endpoint->target = NULL;
    endpoint->origin = NULL;
}

static const struct pml_front_end front_end = {.on_event = native_on_event,
                                               .cut = native_cut,
                                               .on_access = on_access,
                                               .on_access_stream = native_target_land,
                                               .on_writable = on_writable,
                                               .resume = resume,
                                               .on_purge = on_purge,
                                               .on_unexpected = native_probes_match,
                                               .locate = native_lookup_start};

const char *weft_version(void)
{
    return PACKAGE_VERSION;
}

weft_status weft_worker_create(unsigned flags, weft_worker **worker)
{
    if (!worker ||
        (flags & ~(unsigned)(WEFT_WORKER_THREADS | WEFT_WORKER_JOB | WEFT_WORKER_PROGRESS)))
        return WEFT_ERR_INVALID;
    weft_worker *made = calloc(1, sizeof *made);
    if (!made)
        return WEFT_ERR_NO_MEMORY;
    made->operations.block_size = sizeof(struct native_operation);
    made->accesses.block_size = sizeof(struct native_access);
    opal_list_init(&made->probes);
    opal_list_init(&made->matched_probes);
    opal_list_init(&made->listeners);
    opal_list_init(&made->views);
    const struct pml_engine_config config = {.front_end = &front_end,
                                             .threads = flags & WEFT_WORKER_THREADS,
                                             .wants_stand_in = flags & WEFT_WORKER_PROGRESS,
                                             .joins_job = flags & WEFT_WORKER_JOB};
    const weft_status status = pml_engine_start(&made->engine, &config);
    if (status != WEFT_OK) {
        free(made);
        return status;
    }
    *worker = made;
    return WEFT_OK;
}

OPAL_INLINE size_t take_completions(weft_worker *worker, weft_completion *completions,
                                    size_t capacity)
{
    worker->next_completion = completions;
    while (!opal_list_is_empty(&worker->engine.ready) &&
           (size_t)(worker->next_completion - completions) < capacity)
        pml_run_callback(&worker->engine);
    return (size_t)(worker->next_completion - completions);
}

void weft_worker_destroy(weft_worker *worker)
{
    if (!worker)
        return;
    native_stop_listening(worker);
    pml_engine_disconnect(&worker->engine);
    for (weft_completion unwanted; take_completions(worker, &unwanted, 1) > 0;)
        ;
    native_probes_destroy(worker);
    native_regions_destroy(worker);
    pml_engine_destroy(&worker->engine);
    opal_pool_drain(&worker->operations);
    opal_pool_drain(&worker->accesses);
    pml_ids_destroy(&worker->request_ids);
    free(worker);
}

weft_status weft_worker_address(weft_worker *worker, const void **address, size_t *length)
{
    if (!worker || !address || !length)
        return WEFT_ERR_INVALID;
    *address = worker->engine.address;
    *length = worker->engine.address_length;
    return WEFT_OK;
}

weft_status weft_worker_rank(weft_worker *worker, uint32_t *rank, uint32_t *size)
{
    if (!worker || !rank || !size)
        return WEFT_ERR_INVALID;
    const struct opal_job *job = worker->engine.worker.job;
    if (!job)
        return WEFT_ERR_UNSUPPORTED;
    *rank = job->self.rank;
    *size = job->size;
    return WEFT_OK;
}

/* A program that polls no longer sleeps on the descriptor, so the stand-in may take over again.
 * With threads, another one may; it wakes, and arms anew. */
OPAL_INLINE void enter_and_poll(struct pml_engine *engine)
{
    pml_enter(&engine->worker);
    if (opal_unlikely(engine->stand_in.is_enabled) && pml_is_watched_by_program(engine)) {
        pml_disarm(engine);
        if (engine->worker.lock.is_needed)
            opal_bell_ring(&engine->owner.bell);
        pml_stand_in_note_work(engine);
    }
    pml_poll(engine);
}

weft_status weft_poll(weft_worker *worker, weft_completion *completions, size_t capacity,
                      size_t *count)
{
    if (!worker || !completions || capacity == 0 || !count)
        return WEFT_ERR_INVALID;
    enter_and_poll(&worker->engine);
    *count = take_completions(worker, completions, capacity);
    pml_leave(&worker->engine.worker);
    return WEFT_OK;
}

static bool has_ready(void *engine)
{
    return !opal_list_is_empty(&((struct pml_engine *)engine)->ready);
}

weft_status weft_wait(weft_worker *worker, weft_completion *completions, size_t capacity,
                      size_t *count, double seconds)
{
    const double never = 1e9;
    if (!worker || !completions || capacity == 0 || !count || isnan(seconds))
        return WEFT_ERR_INVALID;
    struct pml_engine *engine = &worker->engine;
    const struct pml_wait wait = {.is_met = has_ready,
                                  .argument = engine,
                                  .deadline = seconds >= 0 && seconds < never
                                                  ? opal_now_ns() + (uint64_t)(seconds * 1e9)
                                                  : 0};
    enter_and_poll(engine);
    size_t found = take_completions(worker, completions, capacity);
    for (bool is_in_time = true; found == 0 && is_in_time;) {
        is_in_time = pml_wait_for(engine, &wait);
        found = take_completions(worker, completions, capacity);
    }
    pml_leave(&engine->worker);
    if (found == 0)
        return WEFT_ERR_TIMEOUT;
    *count = found;
    return WEFT_OK;
}

weft_status weft_progress(weft_worker *worker)
{
    if (!worker)
        return WEFT_ERR_INVALID;
    enter_and_poll(&worker->engine);
    pml_leave(&worker->engine.worker);
    return WEFT_OK;
}

weft_status weft_worker_fd(weft_worker *worker, int *fd)
{
    if (!worker || !fd)
        return WEFT_ERR_INVALID;
    *fd = worker->engine.epoll_fd;
    return WEFT_OK;
}

weft_status weft_worker_arm(weft_worker *worker)
{
    if (!worker)
        return WEFT_ERR_INVALID;
    struct pml_engine *engine = &worker->engine;
    weft_status status = WEFT_ERR_INVALID;
    pml_enter(&engine->worker);
    if (engine->waiters == 0) {
        pml_disarm(engine);
        status = !has_ready(engine) && pml_arm(engine) ? WEFT_OK : WEFT_BUSY;
    }
    engine->has_just_armed = true;
    pml_leave(&engine->worker);
    return status;
}
