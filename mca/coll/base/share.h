/* Passing a segment to the members of a team on one host. The rules of coll.h hold. */
#ifndef MCA_COLL_BASE_SHARE_H
#define MCA_COLL_BASE_SHARE_H

#include "mca/coll/coll.h"

#define COLL_ANY_SIZE SIZE_MAX

/* Collective. Each member whose `segment` is still zeroed maps that of `giver`, which must be of
 * this `size`. WEFT_ERR_UNSUPPORTED, on all, if the giver has none or a member cannot map it. */
weft_status coll_base_hand_over(struct pml_team *team, int giver, struct opal_segment *segment,
                                size_t size);

/* Tells the user, once, of the errno that keeps ranks from sharing a segment. */
void coll_base_warn_of_sharing(int error);

/* Unmaps the host's pool, once the components have closed. */
void coll_base_close_pools(void);

#endif
