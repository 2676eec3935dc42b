/* The network algorithms. Each writes the steps of one member, for an intra-team unless it says
 * otherwise. They may leave sends and receives open, so put a coll_plan_wait between two of them.
 */
#ifndef MCA_COLL_TUNED_ALGORITHMS_H
#define MCA_COLL_TUNED_ALGORITHMS_H

#include "mca/coll/blocks.h"

/* The piece that pipelines send at a time, in bytes. */
extern size_t tuned_segment_size;

/* Picks the algorithm for the call, and writes it. Any team. */
coll_planner tuned_plan;

coll_planner tuned_barrier_linear, tuned_barrier_tree, tuned_barrier_bruck;
coll_planner tuned_bcast_linear, tuned_bcast_binomial, tuned_bcast_knomial, tuned_bcast_pipeline,
    tuned_bcast_scatter_allgather, tuned_bcast_scatter_ring;
coll_planner tuned_gather_binomial, tuned_scatter_binomial;
coll_planner tuned_bundles; /* gatherv and scatterv */
coll_planner tuned_allgather_bruck, tuned_allgather_ring;
coll_planner tuned_alltoall_pairwise, tuned_alltoall_bruck;
coll_planner tuned_neighbor;

/* These take the vector forms, and inter-teams, too. */
coll_planner tuned_gather_linear, tuned_scatter_linear, tuned_allgather_linear,
    tuned_alltoall_linear;

/* For any operation, and two members or more. */
coll_planner tuned_reduce_linear, tuned_reduce_binomial;
coll_planner tuned_allreduce_nonoverlapping, tuned_allreduce_doubling;
coll_planner tuned_reduce_scatter_nonoverlapping;
coll_planner tuned_scan_linear, tuned_scan_doubling; /* exscan too */

/* Only for operations that commute. */
coll_planner tuned_reduce_pipeline, tuned_reduce_rabenseifner;
coll_planner tuned_allreduce_ring, tuned_allreduce_rabenseifner;
coll_planner tuned_reduce_scatter_ring, tuned_reduce_scatter_halving;

/* Every call on an inter-team. */
coll_planner tuned_inter;

/* Steps that several algorithms use. */

void tuned_plan_bcast(struct coll_plan *plan, struct opal_buffer buffer, int root);

/* Reduces `count` items of the input to `output` at member 0. */
void tuned_plan_reduce(struct coll_plan *plan, const struct coll_reduction *reduction, size_t count,
                       void *output);

/* Gives each member its share of `all`, which member 0 holds. */
void tuned_plan_shares(struct coll_plan *plan, const struct coll_reduction *reduction,
                       const void *all);

/* Into how many pieces a pipeline cuts `bytes`. */
int tuned_segments(size_t bytes);

/* Items `from` up to `to` of an operand. */
static inline struct opal_buffer tuned_items(const struct coll_reduction *reduction,
                                             const void *base, size_t from, size_t to)
{
    return opal_buffer_of(coll_item(reduction, base, from), to - from, reduction->type);
}

static inline struct opal_buffer tuned_bytes(const void *base, size_t from, size_t to)
{
    return opal_buffer_of_bytes(opal_displace(base, (ptrdiff_t)from), to - from);
}

#endif
