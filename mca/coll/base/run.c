/* Runs schedules: to the end for a blocking call, or from callbacks for the others. After an error
 * the remaining steps still run, so that no other member is left waiting, unless the team itself
 * has failed. */
#include "mca/coll/base/base.h"

static void abandon(struct coll_schedule *schedule)
{
    schedule->loop = NULL;
    schedule->next = schedule->written.steps;
}

static void note(struct coll_schedule *schedule, weft_status status)
{
    if (opal_likely(status == WEFT_OK))
        return;
    /* The remaining steps would pass on data that was never made, as if it were the result. */
    if (status == WEFT_ERR_NO_MEMORY)
        coll_abort_for_memory(schedule->team->size + pml_team_is_inter(schedule->team));
    if (schedule->plan.outcome == WEFT_OK)
        schedule->plan.outcome = status;
    if (schedule->team->error != WEFT_OK)
        abandon(schedule);
}

OPAL_NOINLINE static bool has_step_in_loop(struct coll_schedule *schedule)
{
    while (schedule->loop && schedule->next == schedule->written.steps) {
        weft_status status = schedule->team->error;
        if (status == WEFT_OK) {
            coll_base_end_round(schedule);
            status = coll_base_make_room(schedule);
        }
        note(schedule, status);
        if (status != WEFT_OK)
            abandon(schedule);
    }
    return schedule->next < schedule->written.steps;
}

/* Only while no transfer is under way. */
static bool has_step(struct coll_schedule *schedule)
{
    return schedule->next < schedule->written.steps ||
           (opal_unlikely(schedule->loop) && has_step_in_loop(schedule));
}

/* Each of the functions that begin a step gives whether it is still under way. */

static bool begin_transfer(struct coll_schedule *schedule, const struct coll_step *step,
                           struct coll_transfer *transfer, pml_callback *callback)
{
    const struct pml_route route = {step->transfer.team, PML_CHANNEL_COLL, step->transfer.peer,
                                    schedule->plan.tag};
    struct pml_request *request = &transfer->request;
    transfer->schedule = schedule;
    request->callback = NULL;
    if (step->kind == STEP_SEND)
        pml_isend(request, &route, &step->transfer.buffer, PML_STANDARD);
    else
        pml_irecv(request, &route, &step->transfer.buffer);
    if (request->is_done)
        note(schedule, request->status);
    else
        request->callback = callback;
    return !request->is_done;
}

static bool begin_work(struct coll_schedule *schedule, const struct coll_step *step,
                       struct coll_transfer *transfer, pml_callback *callback)
{
    transfer->schedule = schedule;
    transfer->request.callback = callback;
    pml_begin(&transfer->request);
    const weft_status status = step->work.function(step->work.argument, &transfer->request);
    if (status != WEFT_IN_PROGRESS)
        note(schedule, status);
    return status == WEFT_IN_PROGRESS;
}

static unsigned call_again(struct pml_source *source)
{
    struct coll_transfer *transfer = opal_container_of(source, struct coll_transfer, source);
    const weft_status status = transfer->step->call.function(transfer->step->call.argument);
    if (status == WEFT_IN_PROGRESS)
        return 0;
    pml_source_stop(transfer->schedule->team->worker, source);
    pml_finish(transfer->schedule->team->worker, &transfer->request, status);
    return 1;
}

static bool begin_call(struct coll_schedule *schedule, const struct coll_step *step,
                       struct coll_transfer *transfer, pml_callback *callback)
{
    const weft_status status = step->call.function(step->call.argument);
    if (status != WEFT_IN_PROGRESS) {
        note(schedule, status);
        return false;
    }
    *transfer = (struct coll_transfer){.request.callback = callback,
                                       .schedule = schedule,
                                       .source.progress = call_again,
                                       .step = step};
    pml_source_start(schedule->team->worker, &transfer->source);
    return true;
}

static void combine(const struct coll_schedule *schedule, const struct coll_step *step)
{
    const struct opal_datatype *type = schedule->type;
    const size_t count = step->combine.count;
    const void *left = step->combine.left, *right = step->combine.right;
    void *out = step->combine.out;
    if (!schedule->has_user_op) {
        opal_op_reduce3(schedule->op, left, right, out, count, type);
        return;
    }
    pml_leave(schedule->team->worker);
    if (out == left) {
        /* Swapping the operands would save the copy, but could change the result's bits. */
        const struct opal_buffer to = opal_buffer_of(out, count, type);
        const struct opal_buffer from = opal_buffer_of(right, count, type);
        opal_op_reduce(schedule->op, left, (void *)right, count, type);
        opal_buffer_copy(&to, &from);
    } else {
        opal_op_reduce3(schedule->op, left, right, out, count, type);
    }
    pml_enter(schedule->team->worker);
}

/* Runs up to the next wait, or to the end. Returns how many transfers are under way. */
static size_t run_round(struct coll_schedule *schedule, pml_callback *callback)
{
    size_t begun = 0;
    while (schedule->next < schedule->written.steps) {
        const struct coll_step *step = &schedule->steps[schedule->next++];
        bool goes_on = false;
        switch (step->kind) {
        case STEP_SEND:
        case STEP_RECV:
            goes_on = begin_transfer(schedule, step, &schedule->transfers[begun], callback);
            break;
        case STEP_CALL:
            goes_on = begin_call(schedule, step, &schedule->transfers[begun], callback);
            break;
        case STEP_WORK:
            goes_on = begin_work(schedule, step, &schedule->transfers[begun], callback);
            break;
        case STEP_WAIT:
            return begun;
        case STEP_LOOP:
            coll_base_enter_loop(schedule, step->loop);
            return begun;
        case STEP_COPY:
            if (step->copy.from.bytes > step->copy.to.bytes)
                note(schedule, WEFT_ERR_TRUNCATED);
            opal_buffer_copy(&step->copy.to, &step->copy.from);
            break;
        case STEP_COMBINE:
            combine(schedule, step);
            break;
        }
        schedule->unfinished += goes_on;
        begun += goes_on;
    }
    return begun;
}

static void rewind_schedule(struct coll_schedule *schedule)
{
    schedule->next = schedule->unfinished = 0;
    schedule->loop = NULL;
    schedule->written = schedule->sealed;
    schedule->plan.status = schedule->plan.outcome = WEFT_OK;
    note(schedule, schedule->team->error);
}

weft_status coll_plan_execute(struct coll_plan *plan)
{
    struct coll_schedule *schedule;
    weft_status status = coll_plan_end(plan, &schedule);
    if (status != WEFT_OK)
        return status;
    rewind_schedule(schedule);
    while (has_step(schedule)) {
        const size_t begun = run_round(schedule, NULL);
        for (size_t i = 0; i < begun; i++)
            note(schedule, pml_wait(schedule->team->worker, &schedule->transfers[i].request));
    }
    status = plan->outcome;
    coll_free(schedule);
    return status;
}

weft_status coll_run_scheduled(struct coll_scheduler *scheduler, struct pml_team *team,
                               const struct coll_args *args)
{
    struct coll_plan *plan = coll_base_begin(team, args, COLL_BLOCKING);
    if (!plan)
        return WEFT_ERR_NO_MEMORY;
    coll_base_write_call(plan, scheduler, args);
    return coll_plan_execute(plan);
}

weft_status coll_run_planned(struct coll_module *module, const struct coll_args *args)
{
    return coll_run_scheduled(NULL, module->team, args);
}

struct nested_call {
    struct pml_team *team;
    struct coll_args args;
};

static weft_status run_nested(void *argument)
{
    const struct nested_call *call = argument;
    return coll_run(call->team, &call->args);
}

void coll_plan_run(struct coll_plan *plan, struct pml_team *team, const struct coll_args *args)
{
    if (plan->use != COLL_BLOCKING ||
        (team == plan->team && team->coll->module->run[args->kind] == coll_run_planned)) {
        coll_plan_collective(plan, team, args);
        return;
    }
    struct nested_call *call = coll_plan_scratch(plan, sizeof *call);
    if (!call)
        return;
    *call = (struct nested_call){team, *args};
    coll_plan_wait(plan);
    coll_plan_call(plan, run_nested, call);
    coll_plan_wait(plan);
}

/* Only from a callback, if `done` has one. It spares the turn through the engine's queue. */
static void complete(struct pml_worker *worker, struct pml_request *done, weft_status status)
{
    done->status = status;
    done->is_done = true;
    if (done->callback)
        done->callback(done);
    else if (worker->lock.is_needed)
        pml_wake_waiters(worker);
}

static pml_callback on_transfer;

/* Returns true when the schedule has ended. */
static bool advance(struct coll_schedule *schedule)
{
    while (schedule->unfinished == 0) {
        if (!has_step(schedule))
            return true;
        /* A user's operation drops the lock; no other thread may see the round as over then. */
        schedule->unfinished++;
        run_round(schedule, on_transfer);
        schedule->unfinished--;
    }
    return false;
}

static void on_transfer(struct pml_request *request)
{
    struct coll_schedule *schedule =
        opal_container_of(request, struct coll_transfer, request)->schedule;
    struct pml_worker *worker = schedule->team->worker;
    if (opal_unlikely(schedule->has_user_op) && pml_defer_to_program(worker, request))
        return;
    note(schedule, request->status);
    schedule->unfinished--;
    if (!advance(schedule))
        return;
    pml_work_end(worker);
    complete(worker, schedule->done, schedule->plan.outcome);
}

/* Drops the steps that set up the scheduler. If that fails, the next start tries again. */
static OPAL_COLD void rewrite(struct coll_schedule *schedule)
{
    struct coll_plan *plan = &schedule->plan;
    schedule->written.steps = schedule->width = 0;
    coll_base_write_call(plan, schedule->scheduler, schedule->rewritten);
    plan->outcome = coll_base_make_room(schedule);
    if (plan->outcome != WEFT_OK) {
        abandon(schedule);
        return;
    }
    schedule->sealed = schedule->written;
    schedule->rewritten = NULL;
}

void coll_start(struct coll_schedule *schedule, struct pml_request *done)
{
    rewind_schedule(schedule);
    if (opal_unlikely(schedule->rewritten) && schedule->done && schedule->plan.outcome == WEFT_OK)
        rewrite(schedule);
    schedule->done = done;
    pml_begin(done);
    if (advance(schedule))
        pml_finish(schedule->team->worker, done, schedule->plan.outcome);
    else
        pml_work_begin(schedule->team->worker);
}
