/* coll/han: the collectives of a team that spans hosts, in two levels. So data crosses the network
 * once for each host, not once for each rank. Every form of a call is one schedule. A blocking one
 * leaves the steps within a host to the module of that host's team. */
#ifndef MCA_COLL_HAN_HAN_H
#define MCA_COLL_HAN_HAN_H

#include "mca/coll/blocks.h"

extern size_t han_segment_size;
extern int han_degree_min;

/* Constant, and it outlasts its schedules. */
struct han {
    struct coll_scheduler scheduler;
    const struct pml_layout *layout;
    struct pml_team *host; /* NULL but for blocking calls */
};

/* The `plan` of struct coll_scheduler. */
bool han_plan(struct coll_scheduler *scheduler, struct coll_plan *plan,
              const struct coll_args *args);

/* The same for some kinds of call. */
typedef bool han_planner(const struct han *han, struct coll_plan *plan,
                         const struct coll_args *args);
han_planner han_barrier, han_bcast, han_gather, han_scatter, han_allgather, han_alltoall;
han_planner han_reduce, han_allreduce, han_reduce_scatter;
han_planner han_route; /* the calls of coll_edges_of that have no root */

static inline struct pml_place han_own_place(const struct han *han, const struct coll_plan *plan)
{
    return pml_layout_place(han->layout, plan->team->rank);
}

/* Of this host's member that deals with the other hosts, in a call with that root. */
static inline int han_leader_index(const struct han *han, const struct coll_plan *plan, int root)
{
    const struct pml_place place = pml_layout_place(han->layout, root);
    return place.host == han_own_place(han, plan).host ? place.index : 0;
}

/* A call among this host's members. */
static inline void han_on_host(const struct han *han, struct coll_plan *plan,
                               const struct coll_args *args)
{
    if (han->host) {
        coll_plan_run(plan, han->host, args);
        return;
    }
    coll_plan_on_host(plan, han->layout);
    coll_plan_on_level(plan, args);
}

static inline struct coll_args han_bcast_of(struct opal_buffer buffer, int root)
{
    return (struct coll_args){.kind = COLL_BCAST, .root = root, .recv.first = buffer};
}

static inline void han_bcast_on_host(const struct han *han, struct coll_plan *plan,
                                     struct opal_buffer buffer, int root)
{
    const struct coll_args args = han_bcast_of(buffer, root);
    han_on_host(han, plan, &args);
}

#endif
