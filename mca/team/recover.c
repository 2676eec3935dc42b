/* What a team can still do after its members have failed or it has been revoked. */
#include <stdlib.h>

#include "mca/coll/coll.h"
#include "mca/pml/fault/fault.h"
#include "mca/team/context.h"
#include "mca/team/team.h"

struct recovery {
    struct pml_agreement agreement;
    struct pml_team *parent; /* retained */
    struct pml_request *done;
    int *flag;

    /* Of a shrink. The second is for an inter-team's own side. */
    struct pml_team *reserved[2];
    struct pml_team **result;
};

static weft_status start(struct recovery model)
{
    struct recovery *recovery = malloc(sizeof *recovery);
    if (!recovery) {
        coll_abort_for_memory(model.parent->size + pml_team_is_inter(model.parent));
        return WEFT_ERR_NO_MEMORY;
    }
    *recovery = model;
    pml_begin(model.done);
    pml_agree(coll_team_retain(model.parent), &recovery->agreement);
    return WEFT_OK;
}

static struct recovery *recovery_of(struct pml_agreement *agreement)
{
    return opal_container_of(agreement, struct recovery, agreement);
}

static bool finish(struct recovery *recovery, weft_status status)
{
    pml_finish(recovery->parent->worker, recovery->done, status);
    coll_team_release(recovery->parent);
    free(recovery);
    return true;
}

/* Agreeing on a flag */

static uint32_t give_flag(struct pml_agreement *agreement, uint32_t number)
{
    (void)number;
    return (uint32_t)*recovery_of(agreement)->flag;
}

static bool take_flag(struct pml_agreement *agreement, const struct pml_decision *decision)
{
    *recovery_of(agreement)->flag = (int)decision->remote_flags;
    return finish(recovery_of(agreement),
                  decision->has_unacknowledged ? PML_ERR_RANK_FAILED : WEFT_OK);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): take_flag writes it */
weft_status team_agree_on_flag(struct pml_team *team, int *flag, struct pml_request *done)
{
    return start((struct recovery){
        .agreement = {.begin = give_flag, .decided = take_flag}, team, done, .flag = flag});
}

/* Shrinking. One agreement settles both who is left and that all of them have reserved the context.
 */

static uint32_t reserve_context(struct pml_agreement *agreement, uint32_t number)
{
    struct recovery *recovery = recovery_of(agreement);
    struct pml_team *parent = recovery->parent;
    /* The parent's constructors count from the other end. Their count may differ by now. */
    const uint32_t context = team_candidate(parent, ~number);
    weft_status status = WEFT_OK;
    for (int i = 0; i <= pml_team_is_inter(parent) && status == WEFT_OK; i++)
        status = pml_team_reserve(parent->worker, context + (uint32_t)i * PML_CHANNELS,
                                  &recovery->reserved[i]);
    if (status == WEFT_ERR_NO_MEMORY)
        opal_job_abort(1, "out of memory while shrinking a communicator");
    return status == WEFT_OK;
}

static struct pml_group *survivors(const struct pml_group *group, const uint64_t *failed, int start)
{
    struct opal_name *members = calloc((size_t)group->size, sizeof *members);
    int size = 0;
    for (int i = 0; members && i < group->size; i++)
        if (!pml_bit(failed, start + i))
            members[size++] = pml_group_member(group, i);
    struct pml_group *living = members ? pml_group_create(members, size) : NULL;
    free(members);
    if (!living)
        opal_job_abort(1, "out of memory while shrinking a communicator");
    return living;
}

static void populate(struct pml_team *team, struct pml_group *group, struct pml_group *remote)
{
    pml_team_populate(team, group, remote);
    if (coll_team_adopt(team) != WEFT_OK)
        opal_job_abort(1, "out of memory while shrinking a communicator");
}

static bool make_team(struct pml_agreement *agreement, const struct pml_decision *decision)
{
    struct recovery *recovery = recovery_of(agreement);
    const struct pml_team *parent = recovery->parent;
    struct pml_team **reserved = recovery->reserved;
    struct pml_group *group = survivors(parent->group, decision->failed, decision->group_start);
    struct pml_group *remote =
        pml_team_is_inter(parent)
            ? survivors(parent->targets, decision->failed, decision->targets_start)
            : NULL;
    const bool has_context = decision->own_flags & decision->remote_flags & 1;
    const bool is_possible = !remote || remote->size > 0;

    *recovery->result = has_context && is_possible ? reserved[0] : NULL;
    if (*recovery->result) {
        populate(reserved[0], group, remote);
        if (remote) {
            populate(reserved[1], group, NULL);
            reserved[0]->coll->local = reserved[1];
            pml_team_serve(reserved[1], reserved[0]);
        }
    }
    for (int i = 0; i < 2; reserved[i++] = NULL)
        if (reserved[i] && !*recovery->result)
            pml_team_destroy(reserved[i]);
    pml_group_release(group);
    pml_group_release(remote);
    return (has_context || !is_possible) &&
           finish(recovery, is_possible ? WEFT_OK : PML_ERR_RANK_FAILED);
}

weft_status team_shrink(struct pml_team *parent, struct pml_team **team, struct pml_request *done)
{
    return start((struct recovery){.agreement = {.begin = reserve_context, .decided = make_team},
                                   parent,
                                   done,
                                   .result = team});
}
