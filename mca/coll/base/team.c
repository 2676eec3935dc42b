/* The life of a team, and the constructors that work within one parent. */
#include <stdlib.h>

#include "mca/coll/base/base.h"

static weft_status create(struct pml_worker *worker, struct pml_group *group,
                          struct pml_group *remote, uint32_t context,
                          const uint32_t *target_contexts, struct pml_team **team)
{
    struct coll_base_team *base = calloc(1, sizeof *base);
    if (!base)
        return WEFT_ERR_NO_MEMORY;
    const weft_status status =
        pml_team_create(worker, group, remote, context, target_contexts, team);
    if (status != WEFT_OK) {
        free(base);
        return status;
    }
    base->references = 1;
    (*team)->coll = &base->head;
    coll_base_select(*team);
    return WEFT_OK;
}

weft_status coll_team_create_predefined(struct pml_worker *worker, struct pml_group *group,
                                        uint32_t context, struct pml_team **team)
{
    return create(worker, group, NULL, context, NULL, team);
}

struct pml_team *coll_team_retain(struct pml_team *team)
{
    coll_base_of(team)->references++;
    return team;
}

void coll_team_release(struct pml_team *team)
{
    while (team && --coll_base_of(team)->references == 0) {
        struct coll_base_team *base = coll_base_of(team);
        struct pml_team *local = base->head.local;
        if (base->head.module->destroy)
            base->head.module->destroy(base->head.module);
        team->coll = NULL;
        pml_team_destroy(team);
        free(base);
        team = local;
    }
}

struct coll_member coll_base_enrol(const struct pml_team *parent, bool for_inter)
{
    struct coll_member self = {.job_rank = pml_group_job_rank(parent->group, parent->rank),
                               .context = pml_context_reserve(parent->worker)};
    if (for_inter)
        self.inter_context = pml_context_reserve(parent->worker);
    return self;
}

/* Returns a new reference, or NULL. `words` is room for one word a member. */
static struct pml_group *group_of(const struct coll_side *side, uint32_t *words)
{
    if (side->group)
        return pml_group_retain(side->group);
    for (int i = 0; i < side->size; i++)
        words[i] = side->members[i].job_rank;
    return pml_group_create(words, side->size);
}

/* Takes over `local`. */
static weft_status face(struct pml_team *local, uint32_t context, const struct coll_side *remote,
                        uint32_t *words, struct pml_team **team)
{
    weft_status status = WEFT_ERR_NO_MEMORY;
    struct pml_group *group = group_of(remote, words);
    if (group) {
        for (int i = 0; i < remote->size; i++)
            words[i] = remote->members[i].inter_context;
        status = create(local->worker, local->group, group, context, words, team);
        pml_group_release(group);
    }
    if (status == WEFT_OK)
        (*team)->coll->local = local;
    else
        coll_team_release(local);
    return status;
}

weft_status coll_base_assemble(struct pml_worker *worker, const struct coll_member *self,
                               const struct coll_side *own, const struct coll_side *remote,
                               struct pml_team **team)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes &census->remote for NULL */
    const int most = remote && remote->size > own->size ? remote->size : own->size;
    uint32_t *words = calloc((size_t)most, sizeof *words);
    struct pml_group *group = words ? group_of(own, words) : NULL;
    weft_status status = WEFT_ERR_NO_MEMORY;
    struct pml_team *made = NULL;
    if (group) {
        for (int i = 0; i < own->size; i++)
            words[i] = own->members[i].context;
        status = create(worker, group, NULL, self->context, words, &made);
        pml_group_release(group);
    }
    if (status == WEFT_OK && remote)
        status = face(made, self->inter_context, remote, words, &made);
    if (status == WEFT_OK)
        *team = made;
    free(words);
    return status;
}

static struct coll_census *census_create(const struct pml_team *team,
                                         const struct coll_member *self)
{
    const int remote_size = pml_team_is_inter(team) ? team->targets->size : 0;
    struct coll_census *census = malloc(
        sizeof *census + ((size_t)team->size + (size_t)remote_size) * sizeof(struct coll_member));
    if (!census)
        return NULL;
    census->self = *self;
    census->own = (struct coll_side){census->members, team->size, team->group};
    census->remote = (struct coll_side){census->members + team->size, remote_size, team->targets};
    return census;
}

static weft_status census_plan(struct pml_team *team, struct coll_census *census, int tag,
                               struct coll_schedule **result)
{
    struct coll_schedule *schedule = coll_base_begin(team, tag);
    if (!schedule)
        return WEFT_ERR_NO_MEMORY;
    struct coll_args args =
        coll_base_allgather_args(&census->self, census->own.members, sizeof census->self);
    coll_base_append(schedule, pml_team_is_inter(team) ? team->coll->local : team, &args);
    if (pml_team_is_inter(team)) {
        args.recv.first.base = census->remote.members;
        coll_base_append(schedule, team, &args);
    }
    *result = schedule;
    return coll_base_seal(schedule);
}

weft_status coll_base_census(struct pml_team *team, const struct coll_member *self,
                             struct coll_census **result)
{
    struct coll_census *census = census_create(team, self);
    if (!census) {
        coll_fall_out(team->size + pml_team_is_inter(team));
        return WEFT_ERR_NO_MEMORY;
    }
    weft_status status;
    if (pml_team_is_inter(team)) {
        struct coll_schedule *schedule;
        status = census_plan(team, census, COLL_BLOCKING_TAG, &schedule);
        if (status == WEFT_OK)
            status = coll_base_execute(schedule);
    } else {
        status = coll_allgather_bytes(team, self, census->own.members, sizeof *self);
    }
    if (status == WEFT_OK)
        *result = census;
    else
        free(census);
    return status;
}

static weft_status assemble_census(const struct pml_team *parent, const struct coll_census *census,
                                   struct pml_team **team)
{
    return coll_base_assemble(parent->worker, &census->self, &census->own,
                              pml_team_is_inter(parent) ? &census->remote : NULL, team);
}

weft_status coll_team_dup(struct pml_team *parent, struct pml_team **team)
{
    const struct coll_member self = coll_base_enrol(parent, pml_team_is_inter(parent));
    struct coll_census *census;
    weft_status status = coll_base_census(parent, &self, &census);
    if (status != WEFT_OK)
        return status;
    status = assemble_census(parent, census, team);
    free(census);
    return status;
}

struct duplication {
    struct pml_request counted;
    struct coll_schedule *schedule;
    struct coll_census *census;
    struct pml_team **team;
    struct pml_request *done;
};

static void finish_duplication(struct pml_request *counted)
{
    struct duplication *duplication = opal_container_of(counted, struct duplication, counted);
    const struct pml_team *parent = duplication->schedule->team;
    struct pml_worker *worker = parent->worker;
    struct pml_request *done = duplication->done;
    weft_status status = counted->status;
    if (status == WEFT_OK)
        status = assemble_census(parent, duplication->census, duplication->team);
    coll_free(duplication->schedule);
    free(duplication->census);
    free(duplication);
    coll_base_complete(worker, done, status);
}

weft_status coll_team_idup(struct pml_team *parent, struct pml_team **team,
                           struct pml_request *done)
{
    const struct coll_member self = coll_base_enrol(parent, pml_team_is_inter(parent));
    const int tag = coll_base_next_tag(parent, COLL_ONCE);
    struct duplication *duplication = malloc(sizeof *duplication);
    struct coll_census *census = census_create(parent, &self);
    struct coll_schedule *schedule = NULL;
    const weft_status status =
        duplication && census ? census_plan(parent, census, tag, &schedule) : WEFT_ERR_NO_MEMORY;
    if (status != WEFT_OK) {
        free(duplication);
        free(census);
        return status;
    }
    *duplication =
        (struct duplication){{.callback = finish_duplication}, schedule, census, team, done};
    done->is_done = false;
    coll_start(schedule, &duplication->counted);
    return WEFT_OK;
}

/* `color` has been replaced by the rank in the parent, which breaks ties. */
static int compare_keys(const void *left, const void *right)
{
    const struct coll_member *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->color - b->color;
}

static void keep_color(struct coll_side *side, int color)
{
    int kept = 0;
    for (int i = 0; i < side->size; i++) {
        if (side->members[i].color != color)
            continue;
        side->members[kept] = side->members[i];
        side->members[kept++].color = i;
    }
    qsort(side->members, (size_t)kept, sizeof *side->members, compare_keys);
    side->size = kept;
    side->group = NULL;
}

weft_status coll_team_split(struct pml_team *parent, int color, int key, struct pml_team **team)
{
    struct coll_member self = coll_base_enrol(parent, pml_team_is_inter(parent));
    self.color = color;
    self.key = key;
    struct coll_census *census;
    weft_status status = coll_base_census(parent, &self, &census);
    if (status != WEFT_OK)
        return status;
    *team = NULL;
    if (color >= 0) {
        keep_color(&census->own, color);
        keep_color(&census->remote, color);
        if (!pml_team_is_inter(parent) || census->remote.size > 0)
            status = assemble_census(parent, census, team);
    }
    free(census);
    return status;
}

weft_status coll_team_subset(struct pml_team *parent, const struct pml_group *group,
                             struct pml_team **team)
{
    const int member = pml_group_find(group, pml_group_job_rank(parent->group, parent->rank));
    if (member < 0)
        return coll_team_split(parent, -1, 0, team);
    const int color = pml_team_is_inter(parent) ? 0 : (int)pml_group_job_rank(group, 0);
    return coll_team_split(parent, color, member, team);
}

weft_status coll_team_merge(struct pml_team *inter, bool high, struct pml_team **team)
{
    struct coll_member self = coll_base_enrol(inter, false);
    self.color = high;
    struct coll_census *census;
    weft_status status = coll_base_census(inter, &self, &census);
    if (status != WEFT_OK)
        return status;
    const struct coll_member own = census->own.members[0], remote = census->remote.members[0];
    const bool goes_first =
        own.color != remote.color ? own.color < remote.color : own.job_rank < remote.job_rank;
    struct coll_side both = {census->members, census->own.size + census->remote.size, NULL};
    for (int i = 0; i < both.size; i++) {
        both.members[i].color = 0;
        both.members[i].key = (i < census->own.size) != goes_first;
    }
    keep_color(&both, 0);
    status = coll_base_assemble(inter->worker, &self, &both, NULL, team);
    free(census);
    return status;
}
