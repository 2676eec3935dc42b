#include "mca/team/context.h"

#include <stdlib.h>

#include "mca/pml/context.h"
#include "opal/clock.h"

enum { CONTEXTS_PER_TEAM = 2 * PML_CHANNELS };

/* A vote is one of these above a random salt. The least vote wins, and its salt gives all members
 * the same next candidate. */
enum verdict { NO_MEMORY, IN_USE, ACCEPTED };
enum { VERDICT_SHIFT = 62 };

struct election {
    struct pml_team *parent;
    struct team_shape shape;
    struct pml_team *made; /* with the candidate */
    uint64_t vote, remote_vote;
};

/* The finalizer of SplitMix64: every bit of the input affects every bit of the result. */
static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

uint32_t team_bootstrap_context(const void *bytes, size_t length)
{
    /* The lowest ones are for the predefined teams. */
    const uint32_t reserved = PML_CONTEXT_SELF / CONTEXTS_PER_TEAM + 1;
    const uint32_t choices = PML_CONTEXT_AGREED / CONTEXTS_PER_TEAM - reserved;
    return (reserved + (uint32_t)(opal_digest(bytes, length) % choices)) * CONTEXTS_PER_TEAM;
}

static uint32_t candidate_from(uint64_t seed)
{
    return ((uint32_t)mix(seed) | PML_CONTEXT_AGREED) / CONTEXTS_PER_TEAM * CONTEXTS_PER_TEAM;
}

uint32_t team_candidate(const struct pml_team *parent, uint32_t index)
{
    return candidate_from((uint64_t)parent->context << 32 | index);
}

static uint32_t first_candidate(struct pml_team *parent)
{
    return team_candidate(parent, ++parent->children);
}

static weft_status create(struct pml_worker *worker, struct pml_group *group,
                          struct pml_group *remote, const struct pml_team *like, uint32_t context,
                          struct pml_team **team)
{
    const weft_status status = like ? pml_team_copy(like, context, team)
                                    : pml_team_create(worker, group, remote, context, team);
    return status == WEFT_OK ? coll_team_adopt(*team) : status;
}

weft_status team_assemble(struct pml_worker *worker, const struct team_shape *shape,
                          uint32_t context, struct pml_team **team)
{
    struct pml_team *made, *local;
    weft_status status = create(worker, shape->group, shape->remote, shape->like, context, &made);
    if (status == WEFT_OK && shape->remote) {
        status = create(worker, shape->group, NULL, shape->like ? shape->like->coll->local : NULL,
                        context + PML_CHANNELS, &local);
        if (status == WEFT_OK) {
            made->coll->local = local;
            pml_team_serve(local, made);
        } else {
            coll_team_release(made);
        }
    }
    if (status == WEFT_OK)
        *team = made;
    return status;
}

weft_status team_create_predefined(struct pml_worker *worker, struct pml_group *group,
                                   uint32_t context, struct pml_team **team)
{
    return team_assemble(worker, &(struct team_shape){.group = group}, context, team);
}

static void cast_vote(struct election *election, enum verdict verdict)
{
    /* Only a vote against is ever followed by another candidate. */
    const uint64_t salt = verdict == IN_USE ? mix(opal_now_ns() + (uintptr_t)election) : 0;
    election->vote = (uint64_t)verdict << VERDICT_SHIFT | salt >> (64 - VERDICT_SHIFT);
}

static void try_candidate(struct election *election, uint32_t context)
{
    const struct team_shape *shape = &election->shape;
    weft_status status = shape->lacks_memory ? WEFT_ERR_NO_MEMORY : WEFT_OK;
    if (status == WEFT_OK && shape->group)
        status = team_assemble(election->parent->worker, shape, context, &election->made);
    cast_vote(election, status == WEFT_OK ? ACCEPTED : status == WEFT_BUSY ? IN_USE : NO_MEMORY);
}

/* After a vote that ended with `status`. WEFT_IN_PROGRESS asks for another. */
static weft_status count_votes(struct election *election, weft_status status)
{
    const enum verdict verdict = election->vote >> VERDICT_SHIFT;
    if (status == WEFT_OK && verdict == ACCEPTED)
        return WEFT_OK;
    coll_team_release(election->made);
    election->made = NULL;
    if (status != WEFT_OK || verdict == NO_MEMORY)
        return status != WEFT_OK ? status : WEFT_ERR_NO_MEMORY;
    try_candidate(election, candidate_from(election->vote));
    return WEFT_IN_PROGRESS;
}

static struct coll_args least_of(const uint64_t *input, uint64_t *output)
{
    return (struct coll_args){.kind = COLL_ALLREDUCE,
                              .in_place = input == output,
                              .reduction = {.input = input,
                                            .output = output,
                                            .count = 1,
                                            .type = opal_datatype_of(OPAL_UINT64),
                                            .op = opal_op_of(OPAL_MIN)}};
}

static weft_status join_votes(void *argument)
{
    struct election *election = argument;
    election->vote = opal_min(election->vote, election->remote_vote);
    return WEFT_OK;
}

/* One vote, to be started as often as needed. An allreduce on an inter-team gives each side only
 * the other's result. */
static weft_status plan_vote(struct election *election, struct coll_schedule **schedule)
{
    struct pml_team *parent = election->parent;
    struct coll_plan *plan = coll_plan_begin(parent, COLL_PERSISTENT);
    if (!plan)
        return WEFT_ERR_NO_MEMORY;
    const struct coll_args own = least_of(&election->vote, &election->vote);
    const struct coll_args remote = least_of(&election->vote, &election->remote_vote);
    coll_plan_collective(plan, pml_team_is_inter(parent) ? parent->coll->local : parent, &own);
    if (pml_team_is_inter(parent)) {
        coll_plan_collective(plan, parent, &remote);
        coll_plan_call(plan, join_votes, election);
    }
    return coll_plan_end(plan, schedule);
}

/* By messages alone, which leaves the parent without a module of its own. */
static weft_status vote_by_schedule(struct election *election)
{
    struct coll_schedule *schedule;
    weft_status status = plan_vote(election, &schedule);
    if (status != WEFT_OK)
        return status;
    struct pml_request done = {.callback = NULL};
    coll_start(schedule, &done);
    status = pml_wait(election->parent->worker, &done);
    coll_free(schedule);
    return status;
}

static weft_status vote_until_agreed(struct election *election, bool by_schedule,
                                     struct pml_team **team)
{
    struct pml_team *parent = election->parent;
    const struct coll_args args = least_of(&election->vote, &election->vote);
    weft_status status;
    do {
        status = by_schedule ? vote_by_schedule(election) : coll_run(parent, &args);
        if (status == WEFT_ERR_NO_MEMORY)
            coll_abort_for_memory(parent->size + pml_team_is_inter(parent));
        status = count_votes(election, status);
    } while (status == WEFT_IN_PROGRESS);
    *team = election->made;
    return status;
}

weft_status team_agree(struct pml_team *parent, const struct team_shape *shape,
                       struct pml_team **team)
{
    struct election election = {.parent = parent, .shape = *shape};
    try_candidate(&election, first_candidate(parent));
    return vote_until_agreed(&election, pml_team_is_inter(parent), team);
}

weft_status team_agree_once(struct pml_team *parent, const struct team_shape *shape,
                            struct pml_team **team)
{
    struct election election = {.parent = parent, .shape = *shape};
    cast_vote(&election, IN_USE);
    return vote_until_agreed(&election, true, team);
}

weft_status team_dup(struct pml_team *parent, struct pml_team **team)
{
    const struct team_shape shape = team_shape_of(parent);
    const weft_status status = team_agree(parent, &shape, team);
    /* As a first reduction on the parent, the vote may have found the layout only now. */
    if (status == WEFT_OK)
        pml_team_inherit_layout(*team, parent);
    return status;
}

struct duplication {
    struct election election;
    struct coll_schedule *schedule;
    struct pml_request voted;
    struct pml_team **team;
    struct pml_request *done;
};

static void on_voted(struct pml_request *voted)
{
    struct duplication *duplication = opal_container_of(voted, struct duplication, voted);
    const weft_status status = count_votes(&duplication->election, voted->status);
    if (status == WEFT_IN_PROGRESS) {
        coll_start(duplication->schedule, voted);
        return;
    }
    *duplication->team = duplication->election.made;
    pml_finish(duplication->election.parent->worker, duplication->done, status);
    coll_free(duplication->schedule);
    free(duplication);
}

weft_status team_idup(struct pml_team *parent, struct pml_team **team, struct pml_request *done)
{
    struct duplication *duplication = malloc(sizeof *duplication);
    if (duplication)
        *duplication =
            (struct duplication){.election = {.parent = parent, .shape = team_shape_of(parent)},
                                 .voted.callback = on_voted,
                                 .team = team,
                                 .done = done};
    if (!duplication || plan_vote(&duplication->election, &duplication->schedule) != WEFT_OK) {
        coll_abort_for_memory(parent->size + pml_team_is_inter(parent));
        free(duplication);
        return WEFT_ERR_NO_MEMORY;
    }
    /* Later calls on the parent may find its layout meanwhile, on some members only. */
    duplication->election.shape.like = parent->layout ? parent : NULL;
    pml_begin(done);
    try_candidate(&duplication->election, first_candidate(parent));
    coll_start(duplication->schedule, &duplication->voted);
    return WEFT_OK;
}
