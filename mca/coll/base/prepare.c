/* Writes the non-blocking and persistent calls. Those may not wait for the other members, so a
 * scheduler is set up by steps of a schedule, and a call that comes meanwhile is written later. */
#include <stdlib.h>

#include "mca/coll/base/base.h"

struct coll_setup {
    struct coll_schedule *schedule;
    struct pml_request done;
    struct opal_list waiting; /* of deferred calls */
};

struct deferred {
    struct coll_args args;
    struct pml_team *team;
    struct opal_list link;
    struct pml_request *resumed;
};

static struct deferred *defer(struct coll_plan *plan, const struct coll_args *args)
{
    struct deferred *call = coll_plan_scratch(plan, sizeof *call);
    if (!call)
        return NULL;
    *call = (struct deferred){.args = *args, .team = plan->team};
    coll_plan_keep(plan, &call->args);
    return call;
}

/* Members that disagree about their scheduler would be out of step for good. */
static void check_setup(struct pml_team *team, weft_status status)
{
    if (status == WEFT_ERR_NO_MEMORY)
        coll_abort_for_memory(team->size);
    if (status != WEFT_OK && team->error == WEFT_OK) /* a death spares the user's messages */
        pml_team_fail(team, status);
}

/* Non-blocking calls share the team's scheduler, and reach it in the order in which they came. */

static void on_set_up(struct pml_request *done)
{
    struct coll_setup *setup = opal_container_of(done, struct coll_setup, done);
    struct pml_team *team = setup->schedule->team;
    check_setup(team, done->status);
    coll_base_of(team)->setup = NULL;
    for (struct opal_list *link; (link = opal_list_pop(&setup->waiting));)
        pml_finish(team->worker, opal_container_of(link, struct deferred, link)->resumed, WEFT_OK);
    coll_free(setup->schedule);
}

static OPAL_COLD weft_status set_up(struct pml_team *team)
{
    struct coll_base_team *base = coll_base_of(team);
    struct coll_plan *plan = coll_plan_begin(team, COLL_ONCE);
    if (!plan)
        return WEFT_ERR_NO_MEMORY;
    struct coll_setup *setup = coll_plan_scratch(plan, sizeof *setup);
    base->scheduler = setup ? coll_base_make_scheduler(plan, NULL) : NULL;
    struct coll_schedule *schedule;
    const weft_status status = coll_plan_end(plan, &schedule);
    if (status != WEFT_OK || !setup)
        return WEFT_ERR_NO_MEMORY;
    if (schedule->sealed.steps == 0) {
        coll_free(schedule);
        return WEFT_OK;
    }
    *setup = (struct coll_setup){.schedule = schedule, .done.callback = on_set_up};
    opal_list_init(&setup->waiting);
    base->setup = setup;
    coll_start(schedule, &setup->done);
    return WEFT_OK;
}

static weft_status await_setup(void *argument, struct pml_request *done)
{
    struct deferred *call = argument;
    struct coll_base_team *base = coll_base_of(call->team);
    base->deferred++;
    call->resumed = done;
    if (base->setup)
        opal_list_append(&base->setup->waiting, &call->link);
    else /* behind the callbacks of the earlier calls */
        pml_finish(call->team->worker, done, WEFT_OK);
    return WEFT_IN_PROGRESS;
}

static void write_deferred(struct coll_plan *plan, void *state)
{
    const struct deferred *call = state;
    struct coll_base_team *base = coll_base_of(call->team);
    base->deferred--;
    coll_base_write_call(plan, base->scheduler, &call->args);
}

static void write_once(struct coll_plan *plan, const struct coll_args *args)
{
    struct coll_base_team *base = coll_base_of(plan->team);
    if (opal_unlikely(base->starts <= COLL_CALLS_BEFORE_ATTACH) &&
        (++base->starts > COLL_CALLS_BEFORE_ATTACH || args->kind >= COLL_REDUCE)) {
        base->starts = COLL_CALLS_BEFORE_ATTACH + 1;
        check_setup(plan->team, set_up(plan->team));
    }
    if (opal_likely(!base->setup && base->deferred == 0)) {
        coll_base_write_call(plan, base->scheduler, args);
        return;
    }
    struct deferred *call = defer(plan, args);
    coll_plan_work(plan, await_setup, call);
    coll_plan_later(plan, write_deferred, call);
}

/* Persistent calls may start in any order, so each has a scheduler of its own. */

static void write_first_run(struct coll_plan *plan, void *args)
{
    struct coll_schedule *schedule = coll_schedule_of(plan);
    check_setup(schedule->team, plan->outcome);
    coll_base_write_call(plan, schedule->scheduler, args);
}

static void write_persistent(struct coll_plan *plan, const struct coll_args *args)
{
    struct coll_schedule *schedule = coll_schedule_of(plan);
    schedule->scheduler = coll_base_make_scheduler(plan, args);
    if (schedule->written.steps == 0) {
        coll_base_write_call(plan, schedule->scheduler, args);
        return;
    }
    struct deferred *call = defer(plan, args);
    if (!call)
        return;
    coll_plan_later(plan, write_first_run, &call->args);
    schedule->rewritten = &call->args;
}

weft_status coll_prepare(struct pml_team *team, const struct coll_args *args, enum coll_use use,
                         struct coll_schedule **schedule)
{
    struct coll_plan *plan = coll_base_begin(team, args, use);
    if (!plan)
        return WEFT_ERR_NO_MEMORY;
    if (use == COLL_PERSISTENT)
        write_persistent(plan, args);
    else
        write_once(plan, args);
    return coll_plan_end(plan, schedule);
}
