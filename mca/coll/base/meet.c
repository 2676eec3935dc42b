/* The constructors whose members have no team in common. They meet in a context that each derives
 * from what they all know, and only to exchange proper ones. */
#include <stdlib.h>
#include <string.h>

#include "mca/coll/base/base.h"

enum purpose { FOR_GROUP, FOR_LEADERS };

/* What tells one meeting of a group from another. */
struct occasion {
    enum purpose purpose;
    uint32_t parent; /* the context that the group's first member has in the parent, or 0 */
    int tag;
    const char *name;
};

static weft_status meet(struct pml_worker *worker, struct pml_group *group,
                        const struct occasion *occasion, struct pml_team **meeting)
{
    const uint32_t head[] = {occasion->purpose, occasion->parent, (uint32_t)occasion->tag};
    const size_t word_count = opal_count_of(head) + (size_t)group->size;
    const size_t name_size = strlen(occasion->name) + 1;
    const size_t size = word_count * sizeof(uint32_t) + name_size;
    uint32_t *words = malloc(size);
    if (!words)
        return WEFT_ERR_NO_MEMORY;
    memcpy(words, head, sizeof head);
    for (int i = 0; i < group->size; i++)
        words[opal_count_of(head) + (size_t)i] = pml_group_job_rank(group, i);
    memcpy(words + word_count, occasion->name, name_size);
    const uint32_t context = pml_context_derive(words, size);
    free(words);
    return coll_team_create_predefined(worker, group, context, meeting);
}

static weft_status create_for_group(struct pml_worker *worker, struct pml_group *group,
                                    const struct occasion *occasion, struct pml_team **team)
{
    *team = NULL;
    if (pml_group_find(group, worker->job->self.rank) < 0)
        return WEFT_OK;
    struct pml_team *meeting;
    weft_status status = meet(worker, group, occasion, &meeting);
    if (status == WEFT_ERR_NO_MEMORY)
        coll_fall_out(group->size);
    if (status != WEFT_OK)
        return status;
    status = coll_team_dup(meeting, team);
    coll_team_release(meeting);
    return status;
}

static uint32_t context_of_target(const struct pml_team *team, int target)
{
    return team->target_contexts ? team->target_contexts[target] : team->context;
}

weft_status coll_team_create_tagged(struct pml_team *parent, struct pml_group *group, int tag,
                                    struct pml_team **team)
{
    *team = NULL;
    if (group->size == 0)
        return WEFT_OK;
    const int first = pml_group_find(parent->group, pml_group_job_rank(group, 0));
    if (first < 0)
        return WEFT_ERR_INVALID;
    const struct occasion occasion = {FOR_GROUP, context_of_target(parent, first), tag, ""};
    return create_for_group(parent->worker, group, &occasion, team);
}

weft_status coll_team_create_named(struct pml_worker *worker, struct pml_group *group,
                                   const char *name, struct pml_team **team)
{
    return create_for_group(worker, group, &(struct occasion){FOR_GROUP, 0, 0, name}, team);
}

static weft_status swap(struct pml_team *leaders, struct opal_buffer mine,
                        struct opal_buffer theirs)
{
    const struct pml_route other = {leaders, PML_CHANNEL_COLL, 1 - leaders->rank,
                                    COLL_BLOCKING_TAG};
    struct pml_request send = {.callback = NULL};
    pml_isend(&send, &other, &mine, PML_STANDARD);
    struct pml_result result;
    const weft_status received = pml_recv(&other, &theirs, &result);
    const weft_status sent = pml_wait(leaders->worker, &send);
    return sent != WEFT_OK ? sent : received;
}

static struct opal_buffer buffer_of_side(const struct coll_side *side)
{
    return opal_buffer_of_bytes(side->members, (size_t)side->size * sizeof *side->members);
}

/* The leader's part. The caller frees `remote->members`. */
static weft_status fetch_remote(struct pml_worker *worker, uint32_t remote_leader,
                                const struct occasion *occasion, const struct coll_side *own,
                                struct coll_side *remote)
{
    const uint32_t self = worker->job->self.rank;
    const uint32_t pair[] = {self < remote_leader ? self : remote_leader,
                             self < remote_leader ? remote_leader : self};
    struct pml_group *group = pml_group_create(pair, 2);
    if (!group)
        return WEFT_ERR_NO_MEMORY;
    struct pml_team *leaders;
    weft_status status = meet(worker, group, occasion, &leaders);
    pml_group_release(group);
    if (status != WEFT_OK)
        return status;
    status = swap(leaders, opal_buffer_of_bytes(&own->size, sizeof own->size),
                  opal_buffer_of_bytes(&remote->size, sizeof remote->size));
    if (status == WEFT_OK && (remote->size < 1 || (uint32_t)remote->size > worker->job->size))
        status = WEFT_ERR_PROTOCOL;
    if (status == WEFT_OK) {
        remote->members = calloc((size_t)remote->size, sizeof *remote->members);
        status = remote->members ? swap(leaders, buffer_of_side(own), buffer_of_side(remote))
                                 : WEFT_ERR_NO_MEMORY;
    }
    coll_team_release(leaders);
    return status;
}

/* Passes on what the leader has fetched, or its failure. The caller frees `remote->members`. */
static weft_status spread_remote(struct pml_team *local, int leader, weft_status fetched,
                                 struct coll_side *remote)
{
    int size_or_error = fetched == WEFT_OK ? remote->size : fetched;
    const weft_status status = coll_bcast_bytes(local, &size_or_error, sizeof(int), leader);
    if (status != WEFT_OK)
        return status;
    if (size_or_error <= 0)
        return size_or_error < 0 ? size_or_error : WEFT_ERR_PROTOCOL;
    remote->size = size_or_error;
    if (!remote->members)
        remote->members = calloc((size_t)remote->size, sizeof *remote->members);
    if (!remote->members)
        return WEFT_ERR_NO_MEMORY;
    return coll_bcast_bytes(local, remote->members, buffer_of_side(remote).bytes, leader);
}

static weft_status check_disjoint(const struct pml_team *local, const struct coll_side *remote)
{
    const uint32_t job_size = local->worker->job->size;
    bool *is_local = calloc(job_size, sizeof *is_local);
    if (!is_local)
        return WEFT_ERR_NO_MEMORY;
    for (int i = 0; i < local->size; i++)
        is_local[pml_group_job_rank(local->group, i)] = true;
    weft_status status = WEFT_OK;
    for (int i = 0; i < remote->size; i++)
        if (remote->members[i].job_rank >= job_size || is_local[remote->members[i].job_rank])
            status = WEFT_ERR_INVALID;
    free(is_local);
    return status;
}

static weft_status create_inter(struct pml_team *local, int leader, uint32_t remote_leader,
                                const struct occasion *occasion, struct pml_team **team)
{
    const struct coll_member self = coll_base_enrol(local, true);
    struct coll_census *census;
    weft_status status = coll_base_census(local, &self, &census);
    if (status != WEFT_OK)
        return status;
    struct coll_side remote = {0};
    if (local->rank == leader)
        status = remote_leader == self.job_rank
                     ? WEFT_ERR_INVALID
                     : fetch_remote(local->worker, remote_leader, occasion, &census->own, &remote);
    if (status != WEFT_ERR_NO_MEMORY)
        status = spread_remote(local, leader, status, &remote);
    if (status == WEFT_ERR_NO_MEMORY)
        coll_fall_out(local->size + 1);
    if (status == WEFT_OK)
        status = check_disjoint(local, &remote);
    if (status == WEFT_OK)
        status = coll_base_assemble(local->worker, &self, &census->own, &remote, team);
    free(remote.members);
    free(census);
    return status;
}

weft_status coll_team_create_inter(struct pml_team *local, int leader,
                                   const struct pml_team *bridge, int remote_leader, int tag,
                                   struct pml_team **team)
{
    struct occasion occasion = {FOR_LEADERS, 0, tag, ""};
    uint32_t other = 0;
    if (local->rank == leader) {
        other = pml_group_job_rank(bridge->targets, remote_leader);
        occasion.parent = local->worker->job->self.rank < other
                              ? bridge->context
                              : context_of_target(bridge, remote_leader);
    }
    return create_inter(local, leader, other, &occasion, team);
}

weft_status coll_team_create_inter_named(struct pml_worker *worker, struct pml_group *group,
                                         int leader, uint32_t remote_leader, const char *name,
                                         struct pml_team **team)
{
    struct pml_team *local;
    weft_status status = coll_team_create_named(worker, group, name, &local);
    *team = NULL;
    if (status != WEFT_OK || !local)
        return status;
    const struct occasion occasion = {FOR_LEADERS, 0, 0, name};
    status = create_inter(local, leader, remote_leader, &occasion, team);
    coll_team_release(local);
    return status;
}
