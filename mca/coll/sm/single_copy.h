/* Long calls, in which members may read each other's buffers instead of posts.
 *
 * Each member first offers its buffer. If all are in the shared heap, they are mapped. Otherwise
 * the kernel can copy from them, and one member chooses between that and posts by what both have
 * cost lately. A reduction combines its operands in the same order either way.
 *
 * Nobody writes to another's buffer. A member that leaves with an error may reuse its own while
 * others still read it, so a call succeeds only once all have confirmed that they stayed to the
 * end. If a copy fails, posts do the rest of the call, and all later calls. */
#ifndef MCA_COLL_SM_SINGLE_COPY_H
#define MCA_COLL_SM_SINGLE_COPY_H

#include "mca/coll/sm/calls.h"

enum { SM_COPIED_PER_TURN = 1 << 20 };

/* Calls whose costs are kept apart. */
enum sm_traffic {
    SM_ALLGATHERS,
    SM_ALLTOALLS,
    SM_ALLREDUCES, /* the first of the reductions */
    SM_REDUCES,
    SM_SCATTERED_SUMS,
    SM_TRAFFICS
};

struct sm_long_call {
    struct opal_buffer source; /* what the others may read */
    bool is_plain;             /* all of this member's buffers lie in one piece */
    size_t bytes;              /* the same on all members */
    enum sm_traffic traffic;
    int timer; /* the member that chooses: one that stays to the end of the call */
    /* This one either leaves `has_failed` to be reported, or does so itself and moves the phase on.
     */
    sm_algorithm *by_copies;
    sm_algorithm *by_posts; /* from the cursor's offset on */
};

OPAL_INLINE bool sm_is_long(const struct sm_team *team, size_t bytes)
{
    return opal_unlikely(bytes >= team->tuning.single_copy_min) && team->block;
}

weft_status sm_run_long(struct sm_team *team, const struct coll_args *args, struct sm_cursor *at,
                        const struct sm_long_call *call);

/* For a call with one source, which tells the others itself: whether they can map this buffer. */
bool sm_offer_mapped(struct sm_team *team, struct opal_buffer source);

/* So many bytes of a member's offered buffer: where they are mapped, or else a copy in `room`. NULL
 * if they cannot be had. */
const char *sm_peek(struct sm_team *team, int member, size_t offset, size_t length, char *room);

extern _Atomic uint64_t sm_mapped_bytes, sm_kernel_bytes;

void sm_copier_destroy(struct sm_team *team);

#endif
