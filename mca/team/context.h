/* The last step of every constructor: the members agree on a context that none of them uses.
 *
 * All derive the same candidate from the parent, make the team with it if they can, and vote in one
 * allreduce. Candidates are spread over 2^28 values, so the first nearly always wins, also while
 * other threads make teams, and a freed team's stray messages do not reach a successor. Whoever has
 * the result knows that every member is ready for the team's messages. */
#ifndef MCA_TEAM_CONTEXT_H
#define MCA_TEAM_CONTEXT_H

#include "mca/team/team.h"

/* What one member is to get. It holds no references. */
struct team_shape {
    struct pml_group *group;  /* NULL to stay out */
    struct pml_group *remote; /* NULL but for an inter-team */
    const struct pml_team
        *like;         /* a team of these same groups, whose layout is inherited; or NULL */
    bool lacks_memory; /* this member cannot go on, and so all fail */
};

static inline struct team_shape team_shape_of(const struct pml_team *team)
{
    return (struct team_shape){.group = team->group,
                               .remote = pml_team_is_inter(team) ? team->targets : NULL,
                               .like = team};
}

/* Local. An inter-team takes the next context too, for its own side. WEFT_BUSY if one is in use. */
weft_status team_assemble(struct pml_worker *worker, const struct team_shape *shape,
                          uint32_t context, struct pml_team **team);

/* The same on all members, and different for each `index`. */
uint32_t team_candidate(const struct pml_team *parent, uint32_t index);

/* Collective over `parent`. */
weft_status team_agree(struct pml_team *parent, const struct team_shape *shape,
                       struct pml_team **team);

/* The same on a team that exists only for this. Its context may be that of an earlier one, so the
 * candidate is drawn at random, which takes one more allreduce. */
weft_status team_agree_once(struct pml_team *parent, const struct team_shape *shape,
                            struct pml_team **team);

/* The context of such a team, from bytes that all its members know. No vote ever gives it. */
uint32_t team_bootstrap_context(const void *bytes, size_t length);

#endif
