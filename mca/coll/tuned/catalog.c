#include "mca/coll/tuned/catalog.h"

/* clang-format off */
#define ALGORITHMS_allgather(X) \
    X("linear", allgather_linear) \
    X("bruck", allgather_bruck) \
    X("recursive_doubling", allgather_bruck) \
    X("ring", allgather_ring) \
    X("neighbor", allgather_ring) \
    X("two_proc", allgather_linear) \
    X("sparbit", allgather_bruck)
#define ALGORITHMS_allgatherv(X) \
    X("default", allgather_linear) \
    X("bruck", allgather_bruck) \
    X("ring", allgather_ring) \
    X("neighbor", allgather_ring) \
    X("two_proc", allgather_linear) \
    X("sparbit", allgather_bruck)
#define ALGORITHMS_allreduce(X) \
    X("basic_linear", allreduce_nonoverlapping) \
    X("nonoverlapping", allreduce_nonoverlapping) \
    X("recursive_doubling", allreduce_doubling) \
    X("ring", allreduce_ring) \
    X("segmented_ring", allreduce_ring) \
    X("rabenseifner", allreduce_rabenseifner)
#define ALGORITHMS_alltoall(X) \
    X("linear", alltoall_linear) \
    X("pairwise", alltoall_pairwise) \
    X("modified_bruck", alltoall_bruck) \
    X("linear_sync", alltoall_linear) \
    X("two_proc", alltoall_linear)
#define ALGORITHMS_alltoallv(X) \
    X("basic_linear", alltoall_linear) \
    X("pairwise", alltoall_pairwise)
#define ALGORITHMS_barrier(X) \
    X("linear", barrier_linear) \
    X("double_ring", barrier_linear) \
    X("recursive_doubling", barrier_bruck) \
    X("bruck", barrier_bruck) \
    X("two_proc", barrier_bruck) \
    X("tree", barrier_tree)
#define ALGORITHMS_bcast(X) \
    X("basic_linear", bcast_linear) \
    X("chain", bcast_pipeline) \
    X("pipeline", bcast_pipeline) \
    X("split_binary_tree", bcast_binomial) \
    X("binary_tree", bcast_binomial) \
    X("binomial", bcast_binomial) \
    X("knomial", bcast_knomial) \
    X("scatter_allgather", bcast_scatter_allgather) \
    X("scatter_allgather_ring", bcast_scatter_ring)
#define ALGORITHMS_gather(X) \
    X("basic_linear", gather_linear) \
    X("binomial", gather_binomial) \
    X("linear_sync", gather_linear)
#define ALGORITHMS_gatherv(X) \
    X("basic_linear", gather_linear) \
    X("binomial", bundles)
#define ALGORITHMS_reduce(X) \
    X("linear", reduce_linear) \
    X("chain", reduce_pipeline) \
    X("pipeline", reduce_pipeline) \
    X("binary", reduce_binomial) \
    X("binomial", reduce_binomial) \
    X("in-order_binary", reduce_binomial) \
    X("rabenseifner", reduce_rabenseifner)
#define ALGORITHMS_reduce_scatter(X) \
    X("non-overlapping", reduce_scatter_nonoverlapping) \
    X("recursive_halving", reduce_scatter_halving) \
    X("ring", reduce_scatter_ring) \
    X("butterfly", reduce_scatter_halving)
#define ALGORITHMS_reduce_scatter_block(X) \
    X("basic_linear", reduce_scatter_nonoverlapping) \
    X("recursive_doubling", reduce_scatter_halving) \
    X("recursive_halving", reduce_scatter_halving) \
    X("butterfly", reduce_scatter_halving) \
    X("ring", reduce_scatter_ring)
#define ALGORITHMS_scan(X) \
    X("linear", scan_linear) \
    X("recursive_doubling", scan_doubling)
#define ALGORITHMS_scatter(X) \
    X("basic_linear", scatter_linear) \
    X("binomial", scatter_binomial) \
    X("linear_nb", scatter_linear)
#define ALGORITHMS_scatterv(X) \
    X("basic_linear", scatter_linear) \
    X("binomial", bundles)
#define ALGORITHMS_exscan ALGORITHMS_scan
/* clang-format on */

#define NAME(name, planner) name,
#define PLANNER(name, planner) tuned_##planner,
#define LISTS(kind, name)                                                                \
    const char *const tuned_##name##_names[] = {"ignore", ALGORITHMS_##name(NAME) NULL}; \
    static coll_planner *const name##_planners[] = {NULL, ALGORITHMS_##name(PLANNER)};
TUNED_COLLECTIVES(LISTS)

#define ENTRY(kind, name) [kind] = {#name, tuned_##name##_names, name##_planners},
const struct tuned_collective tuned_catalog[COLL_KINDS] = {TUNED_COLLECTIVES(ENTRY)};

coll_planner *tuned_in_order(coll_planner *planner)
{
    if (planner == tuned_reduce_pipeline || planner == tuned_reduce_rabenseifner)
        return tuned_reduce_binomial;
    if (planner == tuned_allreduce_ring || planner == tuned_allreduce_rabenseifner)
        return tuned_allreduce_doubling;
    if (planner == tuned_reduce_scatter_ring || planner == tuned_reduce_scatter_halving)
        return tuned_reduce_scatter_nonoverlapping;
    return planner;
}
