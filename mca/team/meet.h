/* What the two sides of a new inter-team tell each other, through their leaders. */
#ifndef MCA_TEAM_MEET_H
#define MCA_TEAM_MEET_H

#include "mca/team/team.h"

/* `leaders` is the team of the two. */
weft_status team_swap(struct pml_team *leaders, const void *ours, size_t our_length, void *theirs,
                      size_t their_length);

/* Collective over both sides, whose members are of several worlds: each member gets the addresses
 * of the other side. `leaders` counts only at the leader. WEFT_ERR_INVALID, on all, if the sides
 * share a member. The caller holds the worlds of `remote`. */
weft_status team_meet(struct pml_team *local, int leader, struct pml_team *leaders,
                      const struct pml_group *remote);

#endif
