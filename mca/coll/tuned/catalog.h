/* The names of the collectives and of their algorithms. Constant. */
#ifndef MCA_COLL_TUNED_CATALOG_H
#define MCA_COLL_TUNED_CATALOG_H

#include "mca/coll/tuned/algorithms.h"

/* The names and their numbers are Open MPI's, so that people's settings keep their meaning. Several
 * names can lead to one algorithm. */
struct tuned_collective {
    const char *name;
    const char *const *algorithms; /* "ignore" first, and NULL last */
    coll_planner *const *planners; /* one for each name */
};

/* A kind that has only one algorithm has no name. */
extern const struct tuned_collective tuned_catalog[COLL_KINDS];

/* X(kind, name) for those that have. */
#define TUNED_COLLECTIVES(X)                           \
    X(COLL_ALLGATHER, allgather)                       \
    X(COLL_ALLGATHERV, allgatherv)                     \
    X(COLL_ALLREDUCE, allreduce)                       \
    X(COLL_ALLTOALL, alltoall)                         \
    X(COLL_ALLTOALLV, alltoallv)                       \
    X(COLL_BARRIER, barrier)                           \
    X(COLL_BCAST, bcast)                               \
    X(COLL_EXSCAN, exscan)                             \
    X(COLL_GATHER, gather)                             \
    X(COLL_GATHERV, gatherv)                           \
    X(COLL_REDUCE, reduce)                             \
    X(COLL_REDUCE_SCATTER, reduce_scatter)             \
    X(COLL_REDUCE_SCATTER_BLOCK, reduce_scatter_block) \
    X(COLL_SCAN, scan)                                 \
    X(COLL_SCATTER, scatter)                           \
    X(COLL_SCATTERV, scatterv)

#define TUNED_DECLARE_NAMES(kind, name) extern const char *const tuned_##name##_names[];
TUNED_COLLECTIVES(TUNED_DECLARE_NAMES)

/* The planner itself if it keeps the operands of a reduction in order, or else one that does. */
coll_planner *tuned_in_order(coll_planner *planner);

#endif
