/* The constructors whose members have no team in common. They make a short-lived one, with a
 * context that each derives from what they all know, and use it only to agree on a proper one. */
#include <stdlib.h>
#include <string.h>

#include "mca/pml/fault/fault.h"
#include "mca/pml/joined.h"
#include "mca/team/context.h"
#include "mca/team/meet.h"

enum purpose { FOR_GROUP, FOR_LEADERS };

/* What tells apart the constructors that run on one group at the same time. */
struct bootstrap_key {
    enum purpose purpose;
    const struct pml_team *parent; /* or NULL */
    int tag;
    const char *name;
};

/* What a leader learns of the other side, and passes on to its own. */
struct introduction {
    int32_t size;     /* or the leader's failure, which is negative */
    uint32_t context; /* of the short-lived inter-team */
};

static uint32_t context_for(const struct pml_group *group, const struct bootstrap_key *key)
{
    const uint64_t words[] = {key->purpose, key->parent ? key->parent->context : 0,
                              (uint64_t)key->tag, opal_digest(key->name, strlen(key->name)),
                              pml_group_hash(group)};
    return team_bootstrap_context(words, sizeof words);
}

/* `parent` may be NULL. */
static weft_status make_temporary(struct pml_worker *worker, const struct team_shape *shape,
                                  uint32_t context, const struct pml_team *parent,
                                  struct pml_team **temporary)
{
    const weft_status status = team_assemble(worker, shape, context, temporary);
    if (status == WEFT_ERR_NO_MEMORY)
        coll_abort_for_memory(shape->group->size + (shape->remote != NULL));
    if (status == WEFT_OK && parent)
        pml_team_follow(*temporary, parent);
    return status == WEFT_BUSY ? WEFT_ERR_INVALID : status; /* two threads gave one tag */
}

static weft_status create_for_group(struct pml_worker *worker, struct pml_group *group,
                                    const struct bootstrap_key *key, struct pml_team **team)
{
    *team = NULL;
    if (pml_group_find(group, worker->job->self) < 0)
        return WEFT_OK;
    const struct team_shape shape = {.group = group};
    struct pml_team *temporary = NULL;
    weft_status status =
        make_temporary(worker, &shape, context_for(group, key), key->parent, &temporary);
    if (status == WEFT_OK)
        status = team_agree_once(temporary, &shape, team);
    coll_team_release(temporary);
    return status;
}

weft_status team_create_tagged(struct pml_team *parent, struct pml_group *group, int tag,
                               struct pml_team **team)
{
    const struct bootstrap_key key = {FOR_GROUP, parent, tag, ""};
    *team = NULL;
    if (group->size > 0 && pml_group_find(parent->group, pml_group_member(group, 0)) < 0)
        return WEFT_ERR_INVALID;
    return create_for_group(parent->worker, group, &key, team);
}

weft_status team_create_named(struct pml_worker *worker, struct pml_group *group, const char *name,
                              struct pml_team **team)
{
    return create_for_group(worker, group, &(struct bootstrap_key){FOR_GROUP, NULL, 0, name}, team);
}

/* The caller frees `*theirs`. The context is drawn afresh, as an attempt that a fault has cut short
 * may have left messages behind. */
static weft_status swap_members(struct pml_team *leaders, const struct pml_group *group,
                                struct introduction *introduction, struct opal_name **theirs)
{
    struct introduction own = {group->size, 0};
    opal_random(&own.context, sizeof own.context);
    weft_status status = team_swap(leaders, &own, sizeof own, introduction, sizeof *introduction);
    if (status != WEFT_OK || introduction->size < 1)
        return status != WEFT_OK ? status : WEFT_ERR_PROTOCOL;
    own.context ^= introduction->context;
    introduction->context = team_bootstrap_context(&own.context, sizeof own.context);
    struct opal_name *ours = calloc((size_t)group->size, sizeof *ours);
    *theirs = calloc((size_t)introduction->size, sizeof **theirs);
    for (int i = 0; ours && i < group->size; i++)
        ours[i] = pml_group_member(group, i);
    status = ours && *theirs ? team_swap(leaders, ours, (size_t)group->size * sizeof *ours, *theirs,
                                         (size_t)introduction->size * sizeof **theirs)
                             : WEFT_ERR_NO_MEMORY;
    free(ours);
    return status;
}

/* The leader's part. The caller frees `*members`, and releases `*pair`. */
static weft_status ask_other_leader(const struct pml_team *local, struct opal_name other,
                                    const struct bootstrap_key *key,
                                    struct introduction *introduction, struct opal_name **members,
                                    struct pml_group **pair)
{
    const struct opal_name self = local->worker->job->self;
    const int order = opal_name_compare(self, other);
    if (order == 0)
        return WEFT_ERR_INVALID;
    *pair = pml_group_create(
        (struct opal_name[]){order < 0 ? self : other, order < 0 ? other : self}, 2);
    if (!*pair)
        return WEFT_ERR_NO_MEMORY;
    struct pml_team *leaders = NULL;
    weft_status status = make_temporary(local->worker, &(struct team_shape){.group = *pair},
                                        context_for(*pair, key), key->parent, &leaders);
    if (status == WEFT_OK)
        status = swap_members(leaders, local->group, introduction, members);
    coll_team_release(leaders);
    return status;
}

/* Passes on what the leader has learnt, or its failure. The caller frees `*members`. */
static weft_status introduce(struct pml_team *local, int leader, struct introduction *introduction,
                             struct opal_name **members)
{
    const weft_status status =
        coll_bcast_by_messages(local, introduction, sizeof *introduction, leader);
    if (status != WEFT_OK || introduction->size < 0)
        return status != WEFT_OK ? status : introduction->size;
    const size_t bytes = (size_t)introduction->size * sizeof **members;
    if (!*members && !(*members = malloc(bytes)))
        return WEFT_ERR_NO_MEMORY;
    return coll_bcast_by_messages(local, *members, bytes, leader);
}

/* Each member looks only for itself, so that nobody compares all with all. */
static weft_status check_disjoint(struct pml_team *local, const struct pml_group *remote)
{
    bool is_disjoint = pml_group_find(remote, local->worker->job->self) < 0;
    const weft_status status = coll_allreduce_and(local, &is_disjoint);
    return status == WEFT_OK && !is_disjoint ? WEFT_ERR_INVALID : status;
}

static bool is_within(const struct pml_group *group, uint64_t world)
{
    return group->span_count == 1 && group->spans[0].world == world;
}

/* On parts of the short-lived inter-team, so that a death on either side ends every wait. `pair` is
 * NULL but at the leader. */
static weft_status meet(struct pml_team *temporary, int leader, struct pml_group *pair)
{
    struct pml_team *leaders = NULL;
    const uint32_t context = team_bootstrap_context(&temporary->context, sizeof context);
    weft_status status =
        pair ? make_temporary(temporary->worker, &(struct team_shape){.group = pair}, context, NULL,
                              &leaders)
             : WEFT_OK;
    if (leaders)
        pml_team_serve(leaders, temporary);
    if (status == WEFT_OK)
        status = team_meet(temporary->coll->local, leader, leaders, temporary->targets);
    coll_team_release(leaders);
    return status;
}

/* With both groups known. */
static weft_status finish_inter(struct pml_team *local, int leader, struct pml_group *pair,
                                const struct team_shape *shape, uint32_t context,
                                struct pml_team **team)
{
    const uint64_t world = local->worker->job->self.world;
    const bool is_one_world = is_within(shape->group, world) && is_within(shape->remote, world);
    struct pml_team *temporary = NULL;
    weft_status status = is_one_world ? check_disjoint(local, shape->remote) : WEFT_OK;
    if (status == WEFT_OK)
        status = make_temporary(local->worker, shape, context, local, &temporary);
    if (status == WEFT_OK && !is_one_world)
        status = meet(temporary, leader, pair);
    if (status == WEFT_OK)
        status = team_agree_once(temporary, shape, team);
    coll_team_release(temporary);
    return status;
}

static weft_status create_inter(struct pml_team *local, int leader, struct opal_name remote_leader,
                                const struct bootstrap_key *key, struct pml_team **team)
{
    struct introduction introduction = {0};
    struct opal_name *members = NULL;
    struct pml_group *pair = NULL;
    struct team_shape shape = {.group = local->group};
    weft_status status = local->rank == leader ? ask_other_leader(local, remote_leader, key,
                                                                  &introduction, &members, &pair)
                                               : WEFT_OK;
    if (status != WEFT_OK)
        introduction.size = status;
    if (status != WEFT_ERR_NO_MEMORY)
        status = introduce(local, leader, &introduction, &members);
    if (status == WEFT_OK && !(shape.remote = pml_group_create(members, introduction.size)))
        status = WEFT_ERR_NO_MEMORY;
    free(members);
    if (status == WEFT_ERR_NO_MEMORY)
        coll_abort_for_memory(local->size + 1);
    if (status == WEFT_OK)
        status = finish_inter(local, leader, pair, &shape, introduction.context, team);
    pml_group_release(pair);
    pml_group_release(shape.remote);
    return status;
}

weft_status team_create_inter(struct pml_team *local, int leader, const struct pml_team *bridge,
                              int remote_leader, int tag, struct pml_team **team)
{
    struct bootstrap_key key = {FOR_LEADERS, NULL, tag, ""};
    struct opal_name other = {0};
    if (local->rank == leader) {
        other = pml_group_member(bridge->targets, remote_leader);
        key.parent = bridge;
    }
    return create_inter(local, leader, other, &key, team);
}

weft_status team_create_inter_with(struct pml_team *local, int leader,
                                   struct opal_name remote_leader, const char *name,
                                   struct pml_team **team)
{
    const struct bootstrap_key key = {FOR_LEADERS, NULL, 0, name};
    return create_inter(local, leader, remote_leader, &key, team);
}

weft_status team_create_inter_named(struct pml_worker *worker, struct pml_group *group, int leader,
                                    struct opal_name remote_leader, const char *name,
                                    struct pml_team **team)
{
    struct pml_team *local;
    weft_status status = team_create_named(worker, group, name, &local);
    *team = NULL;
    if (status != WEFT_OK || !local)
        return status;
    status = team_create_inter_with(local, leader, remote_leader, name, team);
    coll_team_release(local);
    return status;
}
