#include "mca/pml/wireup.h"

#include "mca/pml/wait.h"

struct fence {
    struct btl_owner *owner;
    bool is_over; /* this and the next are under the owner's `notices_lock` */
    weft_status status;
};

/* Another thread. */
static void note_fenced(void *context, weft_status status)
{
    struct fence *fence = context;
    struct btl_owner *owner = fence->owner;
    opal_lock(&owner->notices_lock);
    fence->status = status;
    fence->is_over = true;
    btl_alert_engine(owner);
    opal_unlock(&owner->notices_lock);
}

static bool is_fenced(void *context)
{
    struct fence *fence = context;
    opal_lock(&fence->owner->notices_lock);
    const bool is_over = fence->is_over;
    opal_unlock(&fence->owner->notices_lock);
    return is_over;
}

weft_status pml_engine_fence(struct pml_engine *engine, bool collect)
{
    struct fence fence = {.owner = &engine->owner};
    opal_job_fence(collect, note_fenced, &fence);
    /* The answer comes through other threads and processes, which need the CPU more than we do. */
    pml_wait_for(engine, &(struct pml_wait){.is_met = is_fenced,
                                            .argument = &fence,
                                            .runs_callbacks = engine->is_mpi,
                                            .sleeps_at_once = true});
    return fence.status;
}

weft_status pml_wire_up(struct pml_engine *engine)
{
    if (engine->worker.job->size == 1)
        return WEFT_OK;
    weft_status status =
        opal_job_begin_meeting(engine->wireup.key, engine->address, engine->address_length);
    if (status == WEFT_OK) {
        pml_enter(&engine->worker);
        status = pml_engine_fence(engine, pml_settings.collect_data);
        pml_leave(&engine->worker);
    }
    if (status != WEFT_OK)
        opal_log_once("start-fence", "the ranks of the job could not meet: %s",
                      weft_status_text(status));
    return status;
}

void pml_wireup_fetch(const struct pml_engine *engine, struct opal_name peer,
                      opal_job_fetched *fetched, void *context)
{
    opal_job_fetch(peer.rank, engine->wireup.key, pml_settings.address_timeout, fetched, context);
}
