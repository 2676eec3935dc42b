/* For the profile: what a call gives each of the other members through shared memory. It counts a
 * block as going straight from its writer to its readers, also where others relay it. */
#include "mca/coll/sm/calls.h"
#include "mca/coll/sm/operands.h"

static void tally_each(struct sm_team *team, size_t bytes)
{
    pml_tally_each(&team->tally, team->module.team, bytes);
}

static void tally_one(const struct sm_team *team, int member, size_t bytes)
{
    pml_tally(team->module.team, member, PML_BY_COLLECTIVE, bytes);
}

static void tally_reduction(struct sm_team *team, const struct coll_args *args)
{
    const struct coll_reduction *reduction = &args->reduction;
    const size_t size = reduction->type->size, bytes = reduction->count * size;
    if (!opal_op_kernel(reduction->op, reduction->type))
        return;
    if (args->kind == COLL_REDUCE) {
        tally_one(team, args->root, bytes);
    } else if (args->kind == COLL_ALLREDUCE && sm_goes_in_slices(team, SM_EVERYBODY, bytes)) {
        /* A slice of the operand, and one of the result. */
        tally_each(team, 2 * bytes / (size_t)team->size);
    } else if (args->kind == COLL_REDUCE_SCATTER) {
        for (int member = 0; member < team->size; member++)
            tally_one(team, member, coll_share(reduction, member) * size);
    } else {
        tally_each(team, bytes);
    }
}

void sm_tally(struct sm_team *team, const struct coll_args *args)
{
    if (!team->block)
        return;
    switch (args->kind) {
    case COLL_BARRIER:
        break;
    case COLL_BCAST:
    case COLL_SCATTER: {
        const bool sends_to_each = args->kind == COLL_SCATTER;
        const size_t bytes = sends_to_each ? args->send.first.bytes : args->recv.first.bytes;
        if (team->rank == args->root && !sm_spreads_as_messages(team, sends_to_each, bytes))
            tally_each(team, bytes);
        break;
    }
    case COLL_GATHER:
        tally_one(team, args->root, args->send.first.bytes);
        break;
    case COLL_ALLGATHER:
    case COLL_ALLGATHERV:
    case COLL_ALLTOALL:
        tally_each(team, args->send.first.bytes);
        break;
    case COLL_GATHERV:
    case COLL_SCATTERV:
    case COLL_ALLTOALLV:
    case COLL_NEIGHBOR:
        sm_tally_exchange(team, args);
        break;
    default:
        tally_reduction(team, args);
    }
}
