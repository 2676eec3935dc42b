/* MPI's worker: it talks to the ranks of its job, and the loss of any of them ends the job. */
#include <stdlib.h>

#include "mca/pml/connect.h"
#include "mca/pml/inquiry.h"
#include "mca/pml/wireup.h"

struct job_engine {
    struct pml_engine engine;
    bool is_leaving; /* peers may now hang up at any moment */
};

static struct job_engine *job_engine_of(struct pml_engine *engine)
{
    return opal_container_of(engine, struct job_engine, engine);
}

static void on_event(struct pml_peer *peer, enum pml_peer_event event)
{
    if (event != PML_PEER_FAILED || peer->proc.name.link != 0 ||
        job_engine_of(peer->engine)->is_leaving)
        return;
    const uint32_t rank = peer->proc.name.rank;
    char host[256];
    char message[OPAL_MESSAGE_MAX];
    opal_job_host_of(rank, host, sizeof host);
    snprintf(message, sizeof message, "%s rank %u on %s: %s",
             peer->transport ? "lost the connection to" : "cannot reach", (unsigned)rank, host,
             peer->failure_reason ? peer->failure_reason : weft_status_text(peer->failure));
    /* A shortage here is the first cause, and the peer that sees us hang up holds back for it. */
    if (peer->failure == WEFT_ERR_NO_MEMORY || peer->failure == WEFT_ERR_SYSTEM)
        opal_job_abort(1, message);
    opal_job_abort_for_peer(rank, message);
}

static const struct pml_front_end front_end = {.on_event = on_event};

static bool is_connected(void *engine)
{
    return ((const struct pml_engine *)engine)->connecting == 0;
}

/* The eager add_procs: the same path as a first send, for every other rank. */
static void connect_all(struct pml_engine *engine)
{
    const struct opal_job *job = engine->worker.job;
    pml_enter(&engine->worker);
    for (uint32_t step = 1; step < job->size; step++)
        pml_peer_connect(pml_peer_of_rank(engine, (job->self.rank + step) % job->size));
    pml_wait_until(&engine->worker, is_connected, engine);
    pml_leave(&engine->worker);
}

weft_status pml_worker_join(bool threads, struct pml_worker **worker)
{
    struct job_engine *made = calloc(1, sizeof *made);
    if (!made) {
        opal_log("out of memory");
        return WEFT_ERR_NO_MEMORY;
    }
    const struct pml_engine_config config = {
        .front_end = &front_end, .threads = threads, .joins_job = true, .is_mpi = true};
    weft_status status = pml_engine_start(&made->engine, &config);
    if (status == WEFT_OK && (status = pml_wire_up(&made->engine)) != WEFT_OK) {
        pml_engine_disconnect(&made->engine);
        pml_engine_destroy(&made->engine);
    }
    if (status != WEFT_OK) {
        free(made);
        return status;
    }
    pml_inquiry_listen(&made->engine);
    if (pml_settings.preconnect)
        connect_all(&made->engine);
    *worker = &made->engine.worker;
    return WEFT_OK;
}

static bool is_flushed(void *argument)
{
    const struct pml_engine *engine = argument;
    opal_list_for_each (link, &engine->peers) {
        const struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        if (!opal_list_is_empty(&peer->backlog) || !opal_list_is_empty(&peer->data) ||
            !opal_list_is_empty(&peer->staged))
            return false;
    }
    return true;
}

static void report_traffic(const struct pml_engine *engine)
{
    struct opal_job_traffic batch[64];
    size_t count = 0;
    opal_list_for_each (link, &engine->peers) {
        const struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        if (!peer->transport)
            continue;
        batch[count] =
            (struct opal_job_traffic){.rank = peer->proc.name.rank, .bytes = peer->bytes_sent};
        strncpy(batch[count].transport, peer->transport, sizeof batch[count].transport - 1);
        if (++count == opal_count_of(batch)) {
            opal_job_report_traffic(batch, count);
            count = 0;
        }
    }
    if (count > 0)
        opal_job_report_traffic(batch, count);
}

weft_status pml_worker_leave(struct pml_worker *worker)
{
    struct pml_engine *engine = pml_engine_of(worker);
    pml_enter(worker);
    pml_wait_until(worker, is_flushed, engine);
    report_traffic(engine);
    job_engine_of(engine)->is_leaving = true;
    const weft_status status = worker->job->size > 1 ? pml_engine_fence(engine, false) : WEFT_OK;
    pml_leave(worker);

    pml_inquiry_listen(NULL);
    pml_engine_disconnect(engine);
    /* Requests that the program freed in flight go with their callbacks. */
    pml_enter(worker);
    pml_progress(worker);
    pml_leave(worker);
    pml_engine_destroy(engine);
    free(job_engine_of(engine));
    return status;
}
