/* Living with dead peers: who of a team has failed, revoking it, and agreeing on it. The rules of
 * pml.h hold. Nobody fails unless the job tolerates faults; all else works in any job.
 *
 * A member's death ends at once what names that member. The team's collectives and windows *break*,
 * which sets its error but spares the user's messages, when one of them needs the dead member. They
 * also break a moment after the death in any case, since they may wait for a member on which they
 * have broken. That moment lets a collective finish which the dead member had finished. */
#ifndef MCA_PML_FAULT_FAULT_H
#define MCA_PML_FAULT_FAULT_H

#include "mca/pml/pml.h"

/* What would end a wait for the route now. If that is a dead member in a channel that is not the
 * user's, the team breaks. */
OPAL_API weft_status pml_route_error(const struct pml_route *route);

/* The error that even the user's messages get. */
static inline weft_status pml_team_message_error(const struct pml_team *team)
{
    return team->spares_messages ? WEFT_OK : team->error;
}

/* `follower` fails if `team` does, but not if that only breaks. It may outlive `team`. */
OPAL_API void pml_team_follow(struct pml_team *follower, const struct pml_team *team);

/* For the team of a window or a file, which is a copy of `parent` and follows it. It has no
 * messages of the user's to spare. */
OPAL_API void pml_team_make_fragile(struct pml_team *team, const struct pml_team *parent);

/* For a loop that spins without progress: whether a member has died, in which case the team has
 * broken. Not inside a BTL. */
OPAL_API bool pml_team_check_for_deaths(struct pml_team *team);

/* Whether mpirun has declared it dead. One that has only left MPI may still run. */
bool pml_has_died(struct pml_worker *worker, struct opal_name id);

/* The members of both sides that are known to have failed, in the order of the news; or only the
 * acknowledged ones. NULL without memory. */
OPAL_API struct pml_group *pml_team_failed(const struct pml_team *team, bool only_acknowledged);

/* Acknowledges the first `count` of them, and returns how many are acknowledged by now. */
OPAL_API int pml_team_acknowledge(struct pml_team *team, int count);

/* While the team has a failure that is not acknowledged, a pml_irecv from any rank is *pending*:
 * it looks done, but stays posted, and a message or the acknowledgement makes it go on. Before it
 * is given a callback or freed, one of the next two must be called. */
static inline bool pml_is_pending(const struct pml_request *request)
{
    return request->is_done && request->status == PML_ERR_RANK_FAILED_PENDING;
}

/* It waits again, if it was pending. */
static inline void pml_resume_pending(struct pml_request *request)
{
    request->is_done &= !pml_is_pending(request);
}

/* It fails where it would be pending, now or later. */
OPAL_API void pml_forbid_pending(struct pml_worker *worker, struct pml_request *request);

/* Fails the team with PML_ERR_REVOKED, here at once, and soon on every living member. */
OPAL_API void pml_team_revoke(struct pml_team *team);

/* Agreement: all members that survive it get the same decision, whatever the team's error. */

struct pml_decision {
    uint32_t own_flags, remote_flags; /* the AND over each side; the same for an intra-team */
    bool has_unacknowledged;          /* a failure that some member had not acknowledged */
    /* A bit for each member that has failed, which includes all that gave no flags. The members of
     * the team's `group` and `targets` start at these bits. */
    const uint64_t *failed;
    int group_start, targets_start;
};

static inline bool pml_bit(const uint64_t *bits, int index)
{
    return bits[index / 64] >> index % 64 & 1;
}

/* The caller provides the storage, sets the functions and keeps the team until the end. Either
 * function may be called from inside pml_agree. */
struct pml_agreement {
    /* Its turn has come; gives the flags. `number` is the same on all members, and new each time.
     */
    uint32_t (*begin)(struct pml_agreement *agreement, uint32_t number);
    /* False has it begin again, ahead of any other. True is the end, and it may be freed by then.
     */
    bool (*decided)(struct pml_agreement *agreement, const struct pml_decision *decision);
    struct opal_list link; /* the engine's */
};

/* A team's agreements run one after the other, in the order of these calls. */
OPAL_API void pml_agree(struct pml_team *team, struct pml_agreement *agreement);

/* A team whose members are not known yet, which holds a context and keeps what arrives for it. It
 * is then given its members, or destroyed. WEFT_BUSY as for pml_team_create. */
OPAL_API weft_status pml_team_reserve(struct pml_worker *worker, uint32_t context,
                                      struct pml_team **team);
OPAL_API void pml_team_populate(struct pml_team *team, struct pml_group *group,
                                struct pml_group *remote);

#endif
