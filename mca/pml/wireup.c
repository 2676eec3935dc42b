#include "mca/pml/wireup.h"

#include "mca/pml/wait.h"

struct fence {
    struct pml_engine *engine;
    void (*meanwhile)(struct pml_engine *engine);
    bool is_over; /* this and the next are under the owner's `notices_lock` */
    weft_status status;
};

/* Another thread. */
static void note_fenced(void *context, weft_status status)
{
    struct fence *fence = context;
    struct btl_owner *owner = &fence->engine->owner;
    opal_lock(&owner->notices_lock);
    fence->status = status;
    fence->is_over = true;
    btl_alert_engine(owner);
    opal_unlock(&owner->notices_lock);
}

static bool is_fenced(void *context)
{
    struct fence *fence = context;
    if (fence->meanwhile)
        fence->meanwhile(fence->engine);
    opal_lock(&fence->engine->owner.notices_lock);
    const bool is_over = fence->is_over;
    opal_unlock(&fence->engine->owner.notices_lock);
    return is_over;
}

weft_status pml_engine_fence(struct pml_engine *engine, bool collect,
                             void (*meanwhile)(struct pml_engine *engine))
{
    if (engine->worker.job->size == 1)
        return WEFT_OK;
    struct fence fence = {.engine = engine, .meanwhile = meanwhile};
    opal_job_fence(collect, note_fenced, &fence);
    /* The answer comes through other threads and processes, which need the CPU more than we do. */
    pml_wait_for(engine, &(struct pml_wait){.is_met = is_fenced,
                                            .argument = &fence,
                                            .runs_callbacks = engine->is_mpi,
                                            .sleeps_at_once = true,
                                            .is_fence = true});
    return fence.status;
}

static weft_status publish(const struct pml_engine *engine, enum opal_wireup_kind kind,
                           struct pml_wireup *wireup)
{
    *wireup = (struct pml_wireup){.is_fenced = kind != OPAL_WIREUP_SESSION};
    if (engine->worker.job->size == 1)
        return WEFT_OK;
    const weft_status status =
        opal_wireup_publish(kind, wireup->key, engine->address, engine->address_length);
    if (status != WEFT_OK && status != WEFT_ERR_UNSUPPORTED)
        opal_log_once("publish", "the launcher did not take a rank's address: %s",
                      weft_status_text(status));
    return status;
}

weft_status pml_wire_up(struct pml_engine *engine)
{
    struct pml_wireup wireup;
    weft_status status =
        publish(engine, engine->is_mpi ? OPAL_WIREUP_WORLD : OPAL_WIREUP_WORKER, &wireup);
    if (status != WEFT_OK)
        return status;
    pml_enter(&engine->worker);
    status = pml_engine_fence(engine, pml_settings.collect_data, NULL);
    /* Only now, because other threads may be using a session. */
    if (status == WEFT_OK)
        engine->wireup = wireup;
    pml_leave(&engine->worker);
    if (status != WEFT_OK)
        opal_log_once("start-fence", "the fence at the start of the job failed: %s",
                      weft_status_text(status));
    return status;
}

weft_status pml_wire_up_locally(const struct pml_engine *engine, struct pml_wireup *wireup)
{
    return publish(engine, OPAL_WIREUP_SESSION, wireup);
}

void pml_wireup_fetch(const struct pml_engine *engine, struct opal_name peer,
                      opal_job_fetched *fetched, void *context)
{
    const struct pml_wireup *wireup = &engine->wireup;
    if (wireup->is_fenced)
        opal_job_fetch(peer, wireup->key, pml_settings.address_timeout, fetched, context);
    else
        opal_job_await(peer, wireup->key, &engine->owner.is_closing, fetched, context);
}
