/* Collectives between two groups. Blocks go straight to their owners; what a whole group shares
 * goes through its leader, member 0. */
#include "mca/coll/tuned/algorithms.h"

/* Leaves the plan on the local team. */
static void swap_between_leaders(struct coll_plan *plan, struct pml_team *inter,
                                 struct opal_buffer out, struct opal_buffer in)
{
    if (inter->rank != 0)
        return;
    plan->team = inter;
    coll_plan_send(plan, out, 0);
    coll_plan_recv(plan, in, 0);
    coll_plan_wait(plan);
    plan->team = inter->coll->local;
}

static void barrier(struct coll_plan *plan, const struct coll_args *args)
{
    static const struct opal_buffer nothing;
    struct pml_team *inter = plan->team;
    plan->team = inter->coll->local;
    tuned_plan(plan, args);
    coll_plan_wait(plan);
    swap_between_leaders(plan, inter, nothing, nothing);
    tuned_plan_bcast(plan, nothing, 0);
}

static void bcast(struct coll_plan *plan, const struct coll_args *args)
{
    if (args->root == COLL_IS_ROOT) {
        coll_plan_send(plan, args->recv.first, 0);
        return;
    }
    if (plan->rank == 0)
        coll_plan_recv(plan, args->recv.first, args->root);
    plan->team = plan->team->coll->local;
    tuned_plan_bcast(plan, args->recv.first, 0);
}

/* Reduces the own group's inputs into scratch memory at member 0, and stays on the local team. */
static bool reduce_locally(struct coll_plan *plan, const struct coll_reduction *reduction,
                           size_t count, struct opal_buffer *result)
{
    void *sum = NULL;
    plan->team = plan->team->coll->local;
    if (plan->rank == 0 && !coll_plan_operand(plan, count, &sum))
        return false;
    tuned_plan_reduce(plan, reduction, count, sum);
    *result = tuned_items(reduction, sum, 0, count);
    return true;
}

static void reduce(struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_reduction *reduction = &args->reduction;
    struct pml_team *inter = plan->team;
    struct opal_buffer sum;
    if (args->root == COLL_IS_ROOT) {
        coll_plan_recv(plan, tuned_items(reduction, reduction->output, 0, reduction->count), 0);
    } else if (reduce_locally(plan, reduction, reduction->count, &sum) && inter->rank == 0) {
        plan->team = inter;
        coll_plan_send(plan, sum, args->root);
    }
}

static void allreduce(struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_reduction *reduction = &args->reduction;
    const struct opal_buffer output =
        tuned_items(reduction, reduction->output, 0, reduction->count);
    struct pml_team *inter = plan->team;
    struct opal_buffer sum;
    if (!reduce_locally(plan, reduction, reduction->count, &sum))
        return;
    swap_between_leaders(plan, inter, sum, output);
    tuned_plan_bcast(plan, output, 0);
}

static void reduce_scatter(struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_reduction *reduction = &args->reduction;
    struct pml_team *inter = plan->team;
    const size_t total = coll_total_count(reduction, inter->size);
    struct opal_buffer sum;
    void *theirs = NULL;
    if (!reduce_locally(plan, reduction, total, &sum) ||
        (inter->rank == 0 && !coll_plan_operand(plan, total, &theirs)))
        return;
    swap_between_leaders(plan, inter, sum, tuned_items(reduction, theirs, 0, total));
    tuned_plan_shares(plan, reduction, theirs);
}

void tuned_inter(struct coll_plan *plan, const struct coll_args *args)
{
    static coll_planner *const planners[COLL_KINDS] = {
        [COLL_BARRIER] = barrier,
        [COLL_BCAST] = bcast,
        [COLL_GATHER] = tuned_gather_linear,
        [COLL_GATHERV] = tuned_gather_linear,
        [COLL_SCATTER] = tuned_scatter_linear,
        [COLL_SCATTERV] = tuned_scatter_linear,
        [COLL_ALLGATHER] = tuned_allgather_linear,
        [COLL_ALLGATHERV] = tuned_allgather_linear,
        [COLL_ALLTOALL] = tuned_alltoall_linear,
        [COLL_ALLTOALLV] = tuned_alltoall_linear,
        [COLL_REDUCE] = reduce,
        [COLL_ALLREDUCE] = allreduce,
        [COLL_REDUCE_SCATTER] = reduce_scatter,
        [COLL_REDUCE_SCATTER_BLOCK] = reduce_scatter,
    };
    if (!planners[args->kind])
        plan->status = WEFT_ERR_INVALID;
    else if (args->root != COLL_BESIDE_ROOT)
        planners[args->kind](plan, args);
}
