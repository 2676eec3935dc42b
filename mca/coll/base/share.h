/* Passing a segment to the members of a team on one host. The rules of coll.h hold. */
#ifndef MCA_COLL_BASE_SHARE_H
#define MCA_COLL_BASE_SHARE_H

#include "mca/coll/coll.h"
#include "mca/pml/watch.h"
#include "opal/shm/handover.h"

#define COLL_ANY_SIZE SIZE_MAX

struct coll_sharing {
    /* The caller's. A member whose `segment` is still zeroed maps that of `giver`, which must be of
     * this `size`. */
    struct opal_segment *segment;
    int giver;
    size_t size;
    bool has_succeeded; /* on all members; false if the giver has none, or one cannot map it */

    struct pml_team *team;
    struct opal_ticket ticket;
    struct opal_handover handover;
    struct pml_watch watch;
    struct pml_request *taken;
    int error;
    uint8_t has_failed;
};

/* Collective, and only for steps that run next. Whether they run or not, the sharing must be ended.
 */
void coll_base_plan_sharing(struct coll_plan *plan, struct coll_sharing *sharing);
void coll_base_end_sharing(struct coll_sharing *sharing);

/* Tells the user, once, of the errno that keeps ranks from sharing a segment. */
void coll_base_warn_of_sharing(int error);

/* Unmaps the host's pool, once the components have closed. */
void coll_base_close_pools(void);

#endif
