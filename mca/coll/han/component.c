#include <stdlib.h>

#include "mca/base/mca.h"
#include "mca/coll/han/han.h"
#include "mca/team/team.h"

static const struct mca_param params[] = {
    {"coll_han_segment_size", MCA_SIZE, 6, &han_segment_size, "1m",
     .help = "Long broadcasts and reductions go in pieces of this size, so that the hosts' own "
             "steps overlap with the network's",
     .min = 1, .max = INT64_MAX},
    {"coll_han_degree_min", MCA_INT, 6, &han_degree_min, "24",
     .help = "With this many neighbours in the mean, a neighbourhood collective sends one message "
             "for all short blocks that a host has for one rank"},
    {0}};

struct han_module {
    struct coll_module module;
    struct han han;
};

static weft_status run(struct coll_module *module, const struct coll_args *args)
{
    struct han *han = &opal_container_of(module, struct han_module, module)->han;
    return coll_run_scheduled(&han->scheduler, module->team, args);
}

static void destroy_module(struct coll_module *module)
{
    struct han_module *own = opal_container_of(module, struct han_module, module);
    coll_team_release(own->han.host);
    free(own);
}

static bool can_have_levels(const struct pml_team *team)
{
    return !team->is_on_one_host && team->size > 2 &&
           (!team->layout || team->layout->host_count < team->size);
}

static struct coll_module *attach(struct pml_team *team)
{
    if (!can_have_levels(team) || team_find_layout(team) != WEFT_OK || !can_have_levels(team))
        return NULL;
    struct han_module *own = malloc(sizeof *own);
    if (!own) {
        coll_abort_for_memory(team->size);
        return NULL;
    }
    *own = (struct han_module){.module.destroy = destroy_module,
                               .han = {.scheduler.plan = han_plan, .layout = team->layout}};
    for (int kind = 0; kind < COLL_KINDS; kind++)
        own->module.run[kind] = run;
    if (team_of_host(team, &own->han.host) == WEFT_OK)
        return &own->module;
    free(own);
    return NULL;
}

/* A layout that is found without blocking cannot be the team's, of which all members must learn in
 * the same call. */
struct han_scheduler {
    struct han han;
    struct pml_layout *found;
};

static bool plan_without_blocking(struct coll_scheduler *scheduler, struct coll_plan *plan,
                                  const struct coll_args *args)
{
    struct han_scheduler *own = opal_container_of(scheduler, struct han_scheduler, han.scheduler);
    if (own->found)
        own->han.layout = own->found;
    return own->han.layout->host_count < plan->size && han_plan(scheduler, plan, args);
}

static void destroy_scheduler(struct coll_scheduler *scheduler)
{
    struct han_scheduler *own = opal_container_of(scheduler, struct han_scheduler, han.scheduler);
    free(own->found);
    free(own);
}

static struct coll_scheduler *make_scheduler(struct coll_plan *setup,
                                             const struct coll_args *persistent)
{
    (void)persistent;
    if (!can_have_levels(setup->team))
        return NULL;
    struct han_scheduler *own = malloc(sizeof *own);
    if (!own) {
        coll_abort_for_memory(setup->size);
        return NULL;
    }
    *own = (struct han_scheduler){
        .han = {{plan_without_blocking, destroy_scheduler}, .layout = setup->team->layout}};
    if (!own->han.layout)
        team_plan_layout(setup, &own->found);
    return &own->han.scheduler;
}

static const struct coll_ops ops = {.attach = attach, .make_scheduler = make_scheduler};

MCA_DECLARE_REACH(MCA_REACH_NETWORK);
MCA_COMPONENT(coll, han, .priority = 40, .params = params, .ops = &ops);
