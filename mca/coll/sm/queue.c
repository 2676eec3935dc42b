/* Calls run one after the other, which is the same order on all members. The first goes on until it
 * would have to wait. Then a source of progress watches for that, and a callback resumes it. */
#include "mca/coll/sm/queue.h"

#include <stdlib.h>

#include "mca/coll/sm/calls.h"
#include "mca/pml/watch.h"

enum { STEPS_PER_TURN = 16 };

struct queue {
    struct coll_scheduler scheduler;
    struct sm_team *team;
    struct opal_list calls;
    struct pml_watch watch;
    struct pml_request turn;
    bool may_sleep; /* it counts among the block's sleepers */
    int nudged;     /* the member of our question, or a negative number */
    struct sm_setup setup;
};

struct call {
    struct opal_list link;
    struct queue *queue;
    struct pml_request *done;
    weft_status status; /* the algorithm's */
    uint64_t first_step;
    struct coll_args args;
    struct sm_cursor cursor;
};

static sm_algorithm *const algorithms[COLL_KINDS] = {
    [COLL_BARRIER] = sm_poll_barrier,
    [COLL_BCAST] = sm_poll_bcast,
    [COLL_GATHER] = sm_poll_gather,
    [COLL_GATHERV] = sm_poll_exchange,
    [COLL_SCATTER] = sm_poll_scatter,
    [COLL_SCATTERV] = sm_poll_exchange,
    [COLL_ALLGATHER] = sm_poll_allgather,
    [COLL_ALLGATHERV] = sm_poll_allgatherv,
    [COLL_ALLTOALL] = sm_poll_alltoall,
    [COLL_ALLTOALLV] = sm_poll_exchange,
    [COLL_NEIGHBOR] = sm_poll_exchange,
    [COLL_REDUCE] = sm_poll_reduce,
    [COLL_ALLREDUCE] = sm_poll_allreduce,
    [COLL_REDUCE_SCATTER] = sm_poll_reduce_scatter,
    [COLL_REDUCE_SCATTER_BLOCK] = sm_poll_reduce_scatter,
};

static struct pml_team *members_of(const struct queue *queue)
{
    return queue->team->module.team;
}

/* Takes the first call as far as it goes. */
static weft_status resume(struct sm_team *team, struct call *call)
{
    team->awaited.is_met = NULL;
    /* A receive that is under way has to end first. */
    if (opal_unlikely(team->error != WEFT_OK || team->module.team->error != WEFT_OK) &&
        !team->fetch)
        return sm_finish_irregular(team);
    if (call->status == WEFT_IN_PROGRESS)
        call->status = algorithms[call->args.kind](team, &call->args, &call->cursor);
    if (opal_unlikely(team->is_irregular) && call->status != WEFT_IN_PROGRESS) {
        if (!sm_messages_leave(team) && team->error == WEFT_OK)
            return WEFT_IN_PROGRESS;
        const weft_status status = sm_finish_irregular(team);
        return status == WEFT_OK ? call->status : status;
    }
    return call->status;
}

static unsigned watch(struct pml_source *source)
{
    struct queue *queue = opal_container_of(source, struct queue, watch.source);
    const struct sm_team *team = queue->team;
    struct pml_team *members = members_of(queue);
    if (!team->awaited.is_met(team->awaited.argument) && (members->error == WEFT_OK || team->fetch))
        return 0;
    pml_source_stop(members->worker, source);
    if (queue->nudged >= 0)
        pml_question_end(members, queue->nudged);
    pml_finish(members->worker, &queue->turn, WEFT_OK);
    return 1;
}

static void set_may_sleep(struct queue *queue, bool may_sleep)
{
    if (queue->may_sleep != may_sleep && queue->team->block)
        atomic_fetch_add(&queue->team->block->sleepers, may_sleep ? 1 : UINT32_MAX);
    queue->may_sleep = may_sleep;
}

/* The engine has made its barrier by now, so it must arm once more for the count to be seen. */
static bool arm(struct pml_source *source)
{
    struct queue *queue = opal_container_of(source, struct queue, watch.source);
    const bool was_counted = queue->may_sleep;
    set_may_sleep(queue, true);
    return was_counted;
}

static void await(struct queue *queue, const struct call *call)
{
    const struct sm_team *team = queue->team;
    struct pml_team *members = members_of(queue);
    pml_begin(&queue->turn);
    if (!team->awaited.is_met) {
        pml_defer(members->worker, &queue->turn);
        return;
    }
    /* A member makes its first post as it starts the call. For later ones it may need its stand-in.
     */
    queue->nudged = team->step >= call->first_step || team->tree ? team->awaited.member : -1;
    if (queue->nudged >= 0)
        pml_question_begin(members, queue->nudged);
    queue->watch.awaited = (struct pml_route){members, PML_CHANNEL_COLL, team->awaited.member, 0};
    pml_watch_start(members->worker, &queue->watch);
}

static void take_turn(struct pml_request *turn)
{
    struct queue *queue = opal_container_of(turn, struct queue, turn);
    struct sm_team *team = queue->team;
    team->last_step_of_turn = team->step + STEPS_PER_TURN;
    opal_list_for_each (link, &queue->calls) {
        struct call *call = opal_container_of(link, struct call, link);
        team->awaited.is_met = NULL;
        const weft_status status = sm_turn_is_over(team) ? WEFT_IN_PROGRESS : resume(team, call);
        if (status == WEFT_IN_PROGRESS) {
            await(queue, call);
            return;
        }
        opal_list_remove(link);
        pml_finish(members_of(queue)->worker, call->done, status);
    }
    set_may_sleep(queue, false);
}

static weft_status start(void *argument, struct pml_request *done)
{
    struct call *call = argument;
    struct queue *queue = call->queue;
    struct sm_team *team = queue->team;
    call->done = done;
    call->status = WEFT_IN_PROGRESS;
    call->first_step = team->step + 1;
    call->cursor = (struct sm_cursor){.plan = call->cursor.plan};
    if (pml_tallies())
        sm_tally(team, &call->args);
    if (opal_list_is_empty(&queue->calls)) {
        team->last_step_of_turn = team->step + STEPS_PER_TURN;
        const weft_status status = resume(team, call);
        if (status != WEFT_IN_PROGRESS)
            return status;
        await(queue, call);
    }
    opal_list_append(&queue->calls, &call->link);
    return WEFT_IN_PROGRESS;
}

static void plan_rest(struct coll_plan *plan, void *state)
{
    const struct call *call = state;
    if (call->queue->team->error != WEFT_OK)
        return;
    if (call->cursor.goes_as_messages)
        coll_plan_on_level(plan, &call->args);
    coll_plan_rest(plan, call->cursor.rest);
}

static bool can_run(const struct coll_args *args)
{
    if (args->kind >= COLL_REDUCE && !opal_op_kernel(args->reduction.op, args->reduction.type))
        return false;
    return algorithms[args->kind] && !(args->kind == COLL_ALLTOALLV && args->in_place);
}

static bool plan_call(struct coll_scheduler *scheduler, struct coll_plan *plan,
                      const struct coll_args *args)
{
    struct queue *queue = opal_container_of(scheduler, struct queue, scheduler);
    /* With messages only, schedules do better. The reductions stay, for the sake of their bits. */
    if (!queue->setup.is_usable || (!queue->team->block && args->kind < COLL_REDUCE) ||
        !can_run(args))
        return false;
    struct call *call = coll_plan_scratch(plan, sizeof *call);
    if (!call)
        return true;
    call->queue = queue;
    call->args = *args;
    call->cursor.plan = plan;
    coll_plan_keep(plan, &call->args);
    coll_plan_work(plan, start, call);
    if (args->kind == COLL_BCAST || args->kind == COLL_SCATTER ||
        algorithms[args->kind] == sm_poll_exchange)
        coll_plan_later(plan, plan_rest, call);
    return true;
}

static void destroy(struct coll_scheduler *scheduler)
{
    struct queue *queue = opal_container_of(scheduler, struct queue, scheduler);
    sm_end_setup(&queue->setup);
    sm_team_destroy(queue->team);
    free(queue);
}

struct coll_scheduler *sm_queue_create(struct coll_plan *setup, const struct coll_args *persistent,
                                       const struct sm_tuning *tuning)
{
    if (persistent && !can_run(persistent))
        return NULL;
    struct queue *queue = sm_allocate(setup->size, sizeof *queue);
    *queue = (struct queue){.scheduler = {plan_call, destroy},
                            .watch = {.source.progress = watch, .arm = arm},
                            .turn.callback = take_turn};
    opal_list_init(&queue->calls);
    sm_plan_setup(setup, &queue->setup, tuning);
    queue->team = queue->setup.team;
    return &queue->scheduler;
}
