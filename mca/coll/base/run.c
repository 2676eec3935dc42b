/* Runs schedules: to the end for a blocking call, or from callbacks for the others. After an error
 * the remaining steps still run, so that no other member is left waiting, unless the team itself
 * has failed. */
#include "mca/coll/base/base.h"

static void note(struct coll_schedule *schedule, weft_status status)
{
    if (opal_likely(status == WEFT_OK))
        return;
    if (schedule->status == WEFT_OK)
        schedule->status = status;
    if (schedule->team->error != WEFT_OK)
        schedule->next = schedule->step_count;
}

static void begin_transfer(struct coll_schedule *schedule, const struct coll_step *step,
                           struct coll_transfer *transfer, pml_callback *callback)
{
    const struct pml_route route = {step->transfer.team, PML_CHANNEL_COLL, step->transfer.peer,
                                    schedule->tag};
    transfer->schedule = schedule;
    transfer->request.callback = callback;
    if (step->kind == STEP_SEND)
        pml_isend(&transfer->request, &route, &step->transfer.buffer, PML_STANDARD);
    else
        pml_irecv(&transfer->request, &route, &step->transfer.buffer);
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

/* True if the call goes on as a source of progress. */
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

/* Runs up to the next wait, or to the end. Returns how many transfers it began. */
static size_t run_round(struct coll_schedule *schedule, pml_callback *callback)
{
    size_t begun = 0;
    while (schedule->next < schedule->step_count) {
        const struct coll_step *step = &schedule->steps[schedule->next++];
        switch (step->kind) {
        case STEP_SEND:
        case STEP_RECV:
            schedule->unfinished++;
            begin_transfer(schedule, step, &schedule->transfers[begun++], callback);
            break;
        case STEP_CALL:
            if (begin_call(schedule, step, &schedule->transfers[begun], callback)) {
                schedule->unfinished++;
                begun++;
            }
            break;
        case STEP_WAIT:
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
    }
    return begun;
}

static void rewind_schedule(struct coll_schedule *schedule)
{
    schedule->next = schedule->unfinished = 0;
    schedule->status = WEFT_OK;
}

weft_status coll_base_execute(struct coll_schedule *schedule)
{
    rewind_schedule(schedule);
    while (schedule->next < schedule->step_count) {
        const size_t begun = run_round(schedule, NULL);
        for (size_t i = 0; i < begun; i++)
            note(schedule, pml_wait(schedule->team->worker, &schedule->transfers[i].request));
    }
    const weft_status status = schedule->status;
    coll_free(schedule);
    return status;
}

static weft_status write_schedule(struct pml_team *team, const struct coll_args *args, int tag,
                                  struct coll_schedule **result)
{
    struct coll_schedule *schedule = coll_base_begin(team, tag);
    if (!schedule)
        return WEFT_ERR_NO_MEMORY;
    coll_plan_collective(&schedule->plan, team, args);
    const weft_status status = coll_base_seal(schedule);
    if (status == WEFT_OK)
        *result = schedule;
    return status;
}

weft_status coll_run_planned(struct coll_module *module, const struct coll_args *args)
{
    struct coll_schedule *schedule;
    const weft_status status = write_schedule(module->team, args, COLL_BLOCKING_TAG, &schedule);
    return status == WEFT_OK ? coll_base_execute(schedule) : status;
}

weft_status coll_prepare(struct pml_team *team, const struct coll_args *args, enum coll_use use,
                         struct coll_schedule **schedule)
{
    return write_schedule(team, args, coll_base_next_tag(team, use), schedule);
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
        if (schedule->next == schedule->step_count)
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
    complete(worker, schedule->done, schedule->status);
}

void coll_start(struct coll_schedule *schedule, struct pml_request *done)
{
    rewind_schedule(schedule);
    schedule->done = done;
    pml_begin(done);
    if (advance(schedule))
        pml_finish(schedule->team->worker, done, schedule->status);
    else
        pml_work_begin(schedule->team->worker);
}
