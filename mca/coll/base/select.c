/* Loads the components, and gives each team the module that suits it once it has shown some use. */
#include "mca/base/mca.h"
#include "mca/coll/base/base.h"
#include "mca/coll/base/share.h"

static struct mca_selection selection;
static enum mca_reach selected_reach;
static const struct coll_ops *planner;

static const struct coll_ops *ops_of(size_t index)
{
    return selection.components[index]->ops;
}

static bool is_among(const struct mca_selection *earlier, size_t index)
{
    for (size_t i = 0; i < earlier->count; i++)
        if (earlier->components[i] == selection.components[index])
            return true;
    return false;
}

weft_status coll_open(struct pml_worker *worker)
{
    if (planner && worker->reach == selected_reach)
        return WEFT_OK;
    const struct mca_selection earlier = selection;
    selected_reach = worker->reach;
    weft_status status = mca_select_within("coll", worker->reach, &selection);
    for (size_t i = 0; status == WEFT_OK && i < selection.count; i++) {
        if (ops_of(i)->open && !is_among(&earlier, i))
            status = ops_of(i)->open();
        if (!planner && ops_of(i)->plan)
            planner = ops_of(i);
    }
    if (status == WEFT_OK && !planner) {
        opal_log("the coll component \"tuned\" is missing or excluded, and collectives cannot do "
                 "without it. Allow it in the parameter \"coll\", or leave that unset.");
        status = WEFT_ERR_NOT_FOUND;
    }
    if (status != WEFT_OK)
        coll_close();
    return status;
}

void coll_close(void)
{
    for (size_t i = 0; i < selection.count; i++)
        if (ops_of(i)->close)
            ops_of(i)->close();
    selection.count = 0;
    planner = NULL;
    coll_base_close_pools();
    coll_base_free_spares();
}

void coll_plan_on_level(struct coll_plan *plan, const struct coll_args *args)
{
    planner->plan(plan, args);
    coll_plan_wait(plan);
}

void coll_plan_collective(struct coll_plan *plan, struct pml_team *team,
                          const struct coll_args *args)
{
    coll_base_note_operation(plan, args);
    plan->team = team;
    coll_plan_on_team(plan);
    coll_plan_on_level(plan, args);
}

static bool is_forced(enum coll_kind kind)
{
    return planner->is_forced && planner->is_forced(kind);
}

void coll_base_write_call(struct coll_plan *plan, struct coll_scheduler *scheduler,
                          const struct coll_args *args)
{
    coll_base_note_operation(plan, args);
    plan->team = coll_schedule_of(plan)->team;
    coll_plan_on_team(plan);
    /* A team may have failed before its scheduler was set up. */
    if (!scheduler || plan->team->error != WEFT_OK || is_forced(args->kind) ||
        !scheduler->plan(scheduler, plan, args))
        planner->plan(plan, args);
}

struct coll_scheduler *coll_base_make_scheduler(struct coll_plan *setup,
                                                const struct coll_args *persistent)
{
    const struct pml_team *team = setup->team;
    if (team->size == 1 || pml_team_is_inter(team) || (persistent && is_forced(persistent->kind)))
        return NULL;
    for (size_t i = 0; i < selection.count; i++) {
        struct coll_scheduler *scheduler =
            ops_of(i)->make_scheduler ? ops_of(i)->make_scheduler(setup, persistent) : NULL;
        if (!scheduler)
            continue;
        opal_trace(team->rank == 0 ? mca_verbosity("coll") : 0, 1,
                   "%s on a communicator of %d ranks: coll/%s",
                   persistent ? "a persistent call" : "non-blocking calls", team->size,
                   selection.components[i]->name);
        return scheduler;
    }
    return NULL;
}

static void fill(struct coll_module *module, coll_function *function)
{
    for (int kind = 0; kind < COLL_KINDS; kind++)
        module->run[kind] = function;
}

static void attach(struct pml_team *team)
{
    fill(&coll_base_of(team)->planned, coll_run_planned);
    for (size_t i = 0; i < selection.count; i++) {
        struct coll_module *module = ops_of(i)->attach ? ops_of(i)->attach(team) : NULL;
        if (!module)
            continue;
        for (enum coll_kind kind = 0; kind < COLL_KINDS; kind++)
            if (!module->run[kind] || is_forced(kind))
                module->run[kind] = coll_run_planned;
        module->team = team;
        team->coll->module = module;
        opal_trace(team->rank == 0 ? mca_verbosity("coll") : 0, 1,
                   "a communicator of %d ranks uses coll/%s", team->size,
                   selection.components[i]->name);
        return;
    }
}

static weft_status run_unattached(struct coll_module *module, const struct coll_args *args)
{
    struct pml_team *team = module->team;
    if (coll_base_of(team)->calls++ < COLL_CALLS_BEFORE_ATTACH && args->kind < COLL_REDUCE)
        return coll_run_planned(module, args);
    attach(team);
    return coll_run(team, args);
}

void coll_base_select(struct pml_team *team)
{
    struct coll_module *planned = &coll_base_of(team)->planned;
    planned->team = team;
    fill(planned, team->size == 1 || pml_team_is_inter(team) ? coll_run_planned : run_unattached);
    team->coll->module = planned;
}
