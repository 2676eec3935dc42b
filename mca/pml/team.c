/* Groups, contexts and teams. */
#include <stdlib.h>

#include "mca/pml/engine.h"

/* Derived contexts have this bit; reserved ones count up below it, after the fixed ones. */
#define DERIVED (UINT32_C(1) << 31)

static bool is_strided(const uint32_t *ranks, int size)
{
    for (int i = 2; i < size; i++)
        if ((int64_t)ranks[i] - ranks[i - 1] != (int64_t)ranks[1] - ranks[0])
            return false;
    return true;
}

struct pml_group *pml_group_create(const uint32_t *ranks, int size)
{
    const size_t listed = ranks && !is_strided(ranks, size) ? (size_t)size * sizeof *ranks : 0;
    struct pml_group *group = malloc(sizeof *group + listed);
    if (!group)
        return NULL;
    atomic_init(&group->references, 1);
    group->size = size;
    group->ranks = listed ? memcpy(group + 1, ranks, listed) : NULL;
    group->first = ranks && size > 0 ? ranks[0] : 0;
    group->stride = ranks && size > 1 ? (int64_t)ranks[1] - ranks[0] : 1;
    return group;
}

struct pml_group *pml_group_retain(struct pml_group *group)
{
    atomic_fetch_add_explicit(&group->references, 1, memory_order_relaxed);
    return group;
}

void pml_group_release(struct pml_group *group)
{
    if (group && atomic_fetch_sub_explicit(&group->references, 1, memory_order_acq_rel) == 1)
        free(group);
}

int pml_group_find(const struct pml_group *group, uint32_t job_rank)
{
    if (!group->ranks && group->stride != 0) {
        const int64_t distance = job_rank - group->first;
        const int64_t member = distance / group->stride;
        return distance % group->stride == 0 && member >= 0 && member < group->size ? (int)member
                                                                                    : -1;
    }
    for (int member = 0; member < group->size; member++)
        if (pml_group_job_rank(group, member) == job_rank)
            return member;
    return -1;
}

static bool is_in_use(const struct pml_engine *engine, uint32_t context)
{
    opal_list_for_each (link, &engine->teams)
        if (opal_container_of(link, struct pml_team, link)->context == context)
            return true;
    return false;
}

/* Counting on, rather than reusing, keeps a freed team's stray messages away from its successor. */
uint32_t pml_context_reserve(struct pml_worker *worker)
{
    struct pml_engine *engine = pml_engine_of(worker);
    do {
        engine->last_context =
            (uint32_t)opal_max(engine->last_context, PML_CONTEXT_SELF) + PML_CHANNELS;
        if (engine->last_context >= DERIVED) {
            engine->last_context = PML_CONTEXT_SELF + PML_CHANNELS;
            engine->contexts_wrapped = true;
        }
    } while (engine->contexts_wrapped && is_in_use(engine, engine->last_context));
    return engine->last_context;
}

uint32_t pml_context_derive(const void *bytes, size_t length)
{
    return ((uint32_t)opal_digest(bytes, length) | DERIVED) / PML_CHANNELS * PML_CHANNELS;
}

weft_status pml_team_create(struct pml_worker *worker, struct pml_group *group,
                            struct pml_group *remote, uint32_t context,
                            const uint32_t *target_contexts, struct pml_team **team)
{
    struct pml_group *targets = remote ? remote : group;
    size_t listed = 0;
    for (int i = 0; target_contexts && i < targets->size && !listed; i++)
        if (target_contexts[i] != context)
            listed = (size_t)targets->size * sizeof *target_contexts;
    struct pml_team *made = malloc(sizeof *made + listed);
    if (!made)
        return WEFT_ERR_NO_MEMORY;
    *made = (struct pml_team){
        .worker = worker,
        .group = pml_group_retain(group),
        .targets = pml_group_retain(targets),
        .rank = pml_group_find(group, worker->job->self.rank),
        .size = group->size,
        .context = context,
        .target_contexts = listed ? memcpy(made + 1, target_contexts, listed) : NULL,
    };
    opal_list_append(&pml_engine_of(worker)->teams, &made->link);
    *team = made;
    return WEFT_OK;
}

void pml_team_destroy(struct pml_team *team)
{
    opal_list_remove(&team->link);
    pml_group_release(team->targets);
    pml_group_release(team->group);
    free(team);
}

bool pml_team_is_on_one_host(const struct pml_team *team)
{
    for (int member = 0; member < team->size; member++)
        if (!opal_job_is_local(pml_group_job_rank(team->group, member)))
            return false;
    return true;
}

bool pml_team_shares_memory(const struct pml_team *team)
{
    return team->worker->shares_memory && pml_team_is_on_one_host(team);
}
