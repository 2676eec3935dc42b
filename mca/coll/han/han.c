#include "mca/coll/han/han.h"

size_t han_segment_size;
int han_degree_min;

static bool bundle(const struct han *han, struct coll_plan *plan, const struct coll_args *args)
{
    coll_plan_bundles(plan, args, han->layout);
    return true;
}

bool han_plan(struct coll_scheduler *scheduler, struct coll_plan *plan,
              const struct coll_args *args)
{
    static han_planner *const planners[COLL_KINDS] = {
        [COLL_BARRIER] = han_barrier,
        [COLL_BCAST] = han_bcast,
        [COLL_GATHER] = han_gather,
        [COLL_GATHERV] = bundle,
        [COLL_SCATTER] = han_scatter,
        [COLL_SCATTERV] = bundle,
        [COLL_ALLGATHER] = han_allgather,
        [COLL_ALLGATHERV] = han_allgather,
        [COLL_ALLTOALL] = han_alltoall,
        [COLL_ALLTOALLV] = han_route,
        [COLL_NEIGHBOR] = han_route,
        [COLL_REDUCE] = han_reduce,
        [COLL_ALLREDUCE] = han_allreduce,
        [COLL_REDUCE_SCATTER] = han_reduce_scatter,
        [COLL_REDUCE_SCATTER_BLOCK] = han_reduce_scatter,
    };
    const struct han *han = opal_container_of(scheduler, struct han, scheduler);
    return planners[args->kind] && planners[args->kind](han, plan, args);
}
