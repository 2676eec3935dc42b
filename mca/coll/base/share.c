/* Maps one segment into all members of a team on one host. Each taker votes when it is through, and
 * the giver goes on serving until it has all the votes. */
#include "mca/coll/base/share.h"

#include <errno.h>

static unsigned serve(struct pml_source *source)
{
    struct coll_sharing *sharing = opal_container_of(source, struct coll_sharing, watch.source);
    opal_handover_serve(&sharing->handover, sharing->segment);
    return 0;
}

static void stop_polling(struct coll_sharing *sharing)
{
    if (sharing->watch.source.progress)
        pml_source_stop(sharing->team->worker, &sharing->watch.source);
    sharing->watch.source.progress = NULL;
}

static unsigned take(struct pml_source *source)
{
    struct coll_sharing *sharing = opal_container_of(source, struct coll_sharing, watch.source);
    const struct pml_team *team = sharing->team;
    sharing->error = opal_handover_take(&sharing->handover, sharing->segment);
    if (sharing->error == EAGAIN && team->error == WEFT_OK)
        return 0;
    stop_polling(sharing);
    pml_finish(team->worker, sharing->taken, team->error);
    return 1;
}

static void start_polling(struct coll_sharing *sharing, unsigned (*progress)(struct pml_source *))
{
    /* The giver's receives of the votes say whom it waits for. */
    const struct pml_route giver = {sharing->team, PML_CHANNEL_COLL, sharing->giver, 0};
    sharing->watch = (struct pml_watch){.source.progress = progress};
    if (progress == take)
        sharing->watch.awaited = giver;
    pml_watch_start(sharing->team->worker, &sharing->watch);
}

static weft_status begin_to_take(void *argument, struct pml_request *done)
{
    struct coll_sharing *sharing = argument;
    sharing->error = sharing->size == COLL_ANY_SIZE || sharing->size == sharing->ticket.size
                         ? opal_handover_connect(&sharing->handover, &sharing->ticket)
                         : ENOMEM;
    if (sharing->error != 0)
        return WEFT_OK;
    sharing->taken = done;
    start_polling(sharing, take);
    return WEFT_IN_PROGRESS;
}

void coll_base_warn_of_sharing(int error)
{
    opal_log_once("shared-segment",
                  "cannot share memory with the other ranks of this host: %s. Collectives and "
                  "windows use messages, which is slower, and MPI_Win_allocate_shared fails. Check "
                  "ulimit -n, ulimit -v and ulimit -f",
                  strerror(error));
}

static void count_votes(struct coll_plan *plan, void *state)
{
    struct coll_sharing *sharing = state;
    sharing->has_succeeded = plan->outcome == WEFT_OK && !sharing->has_failed;
    /* Only now is it known that the giver had not died, or left with an error. */
    if (plan->outcome == WEFT_OK && sharing->error != 0)
        coll_base_warn_of_sharing(sharing->error);
}

static void vote(struct coll_plan *plan, void *state)
{
    struct coll_sharing *sharing = state;
    sharing->has_failed = sharing->error != 0;
    coll_plan_collective(plan, plan->team,
                         &(struct coll_args){.kind = COLL_ALLREDUCE,
                                             .in_place = true,
                                             .reduction = {.input = &sharing->has_failed,
                                                           .output = &sharing->has_failed,
                                                           .count = 1,
                                                           .type = opal_datatype_of(OPAL_UINT8),
                                                           .op = opal_op_of(OPAL_MAX)}});
    coll_plan_later(plan, count_votes, sharing);
}

static void use_ticket(struct coll_plan *plan, void *state)
{
    struct coll_sharing *sharing = state;
    if (plan->outcome != WEFT_OK || sharing->ticket.size == 0)
        return;
    if (plan->rank == sharing->giver)
        start_polling(sharing, serve);
    else if (!sharing->segment->base)
        coll_plan_work(plan, begin_to_take, sharing);
    coll_plan_later(plan, vote, sharing);
}

void coll_base_plan_sharing(struct coll_plan *plan, struct coll_sharing *sharing)
{
    sharing->team = plan->team;
    sharing->handover.socket = -1;
    if (plan->rank == sharing->giver && sharing->segment->base) {
        const int error = opal_handover_open(&sharing->handover, sharing->segment);
        if (error == 0)
            sharing->ticket = sharing->handover.ticket;
        else
            coll_base_warn_of_sharing(error);
    }
    coll_plan_run(plan, plan->team,
                  &(struct coll_args){.kind = COLL_BCAST,
                                      .root = sharing->giver,
                                      .recv.first = opal_buffer_of_bytes(&sharing->ticket,
                                                                         sizeof sharing->ticket)});
    coll_plan_later(plan, use_ticket, sharing);
}

void coll_base_end_sharing(struct coll_sharing *sharing)
{
    stop_polling(sharing);
    opal_handover_close(&sharing->handover);
}

static weft_status share(struct pml_team *team, struct opal_segment *segment, size_t size)
{
    struct coll_sharing sharing = {.segment = segment, .size = size};
    struct coll_plan *plan = coll_plan_begin(team, COLL_BLOCKING);
    weft_status status = WEFT_ERR_NO_MEMORY;
    if (plan) {
        coll_base_plan_sharing(plan, &sharing);
        status = coll_plan_execute(plan);
        coll_base_end_sharing(&sharing);
    }
    if (status == WEFT_ERR_NO_MEMORY)
        coll_abort_for_memory(team->size);
    return status == WEFT_OK && !sharing.has_succeeded ? WEFT_ERR_UNSUPPORTED : status;
}

weft_status coll_share_segment(struct pml_team *team, struct opal_segment *segment, size_t size)
{
    if (team->rank == 0 && size > 0 && opal_segment_create(segment, size) != WEFT_OK)
        coll_base_warn_of_sharing(errno);
    weft_status status = segment->base ? WEFT_OK : WEFT_ERR_UNSUPPORTED;
    if (team->size > 1)
        status = share(team, segment, size);
    opal_segment_close_fd(segment);
    return status;
}
