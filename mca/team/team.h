/* The making of teams. Each has one reference, which coll_team_release gives back.
 *
 * A constructor is collective over the members of its first argument, unless it says otherwise, and
 * gives NULL to those who are left out. It takes O(log N) messages and O(1) memory, unless it says
 * otherwise, and makes no shared memory: that comes with use. The rules of coll.h hold. */
#ifndef MCA_TEAM_TEAM_H
#define MCA_TEAM_TEAM_H

#include "mca/coll/coll.h"

/* Local: for a context that every member already has, such as PML_CONTEXT_WORLD. */
OPAL_API weft_status team_create_predefined(struct pml_worker *worker, struct pml_group *group,
                                            uint32_t context, struct pml_team **team);

/* These four take inter-teams too. */
OPAL_API weft_status team_dup(struct pml_team *parent, struct pml_team **team);

/* If it returns WEFT_OK, `done` completes as with coll_start, and `*team` is set just before. */
OPAL_API weft_status team_idup(struct pml_team *parent, struct pml_team **team,
                               struct pml_request *done);

/* A negative colour stays out. It allgathers the colours and keys. */
OPAL_API weft_status team_split(struct pml_team *parent, int color, int key,
                                struct pml_team **team);

/* As MPI_Comm_create: `group` is NULL or part of the parent's, and the groups given are equal or
 * disjoint. On an inter-team this is a split. */
OPAL_API weft_status team_subset(struct pml_team *parent, struct pml_group *group,
                                 struct pml_team **team);

/* Collective over `group` alone, which is part of the parent's. */
OPAL_API weft_status team_create_tagged(struct pml_team *parent, struct pml_group *group, int tag,
                                        struct pml_team **team);

/* Collective over `group`; it needs no parent. */
OPAL_API weft_status team_create_named(struct pml_worker *worker, struct pml_group *group,
                                       const char *name, struct pml_team **team);

/* Collective over both sides, which send each other their lists of members, and their addresses
 * unless all are of one world. `bridge`,
 * `remote_leader` (a rank there) and `tag` count only at the leader. WEFT_ERR_INVALID, on all, if
 * the sides share a member. */
OPAL_API weft_status team_create_inter(struct pml_team *local, int leader,
                                       const struct pml_team *bridge, int remote_leader, int tag,
                                       struct pml_team **team);

/* The same without a bridge. The leaders have each other's addresses, and give the same `name`. */
OPAL_API weft_status team_create_inter_with(struct pml_team *local, int leader,
                                            struct opal_name remote_leader, const char *name,
                                            struct pml_team **team);

/* The same from groups. `remote_leader` counts only at the leader. */
OPAL_API weft_status team_create_inter_named(struct pml_worker *worker, struct pml_group *group,
                                             int leader, struct opal_name remote_leader,
                                             const char *name, struct pml_team **team);

/* It lists the members for a moment. */
OPAL_API weft_status team_merge(struct pml_team *inter, bool high, struct pml_team **team);

/* These two are collective over the living members, of both sides, and work on a team that has
 * failed. If they return WEFT_OK, `done` completes as with coll_start.
 *
 * `*flag` becomes the AND of the members' flags, or on an inter-team of the remote ones. It is set
 * also if `done` has PML_ERR_RANK_FAILED, which all get if one of them has not acknowledged a
 * member's failure. */
OPAL_API weft_status team_agree_on_flag(struct pml_team *team, int *flag, struct pml_request *done);

/* Leaves out all of whose failure any member knew. It fails only if that leaves a side empty. */
OPAL_API weft_status team_shrink(struct pml_team *parent, struct pml_team **team,
                                 struct pml_request *done);

/* Collective, on an intra-team: sets `team->layout`, unless it is known. A table takes an
 * allgather. */
OPAL_API weft_status team_find_layout(struct pml_team *team);

/* The same as steps of a schedule, which set `*layout` if it is NULL. The caller frees that. */
OPAL_API void team_plan_layout(struct coll_plan *plan, struct pml_layout **layout);

/* This host's members, as a team that serves one whose layout is known. */
OPAL_API weft_status team_of_host(struct pml_team *team, struct pml_team **host);

#endif
