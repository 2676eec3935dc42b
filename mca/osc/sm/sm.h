/* Windows that lie wholly in one shared segment. No call needs the target's help. The segment holds
 * the header, each member's state, its guard, its row of posts, and then the members' parts. Needs
 * the worker's lock. */
#ifndef MCA_OSC_SM_SM_H
#define MCA_OSC_SM_SM_H

#include "mca/osc/shared.h"
#include "opal/shm/bell.h"

struct sm_header {
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint64_t arrivals; /* at all fences so far */
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint32_t sleepers;
};

struct sm_member {
    _Alignas(OPAL_FALSE_SHARING) struct osc_rwlock lock;
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint64_t completions;
};

struct sm_window {
    struct osc_window base;
    struct opal_segment segment;
    struct sm_header *header;
    struct sm_member *members;
    struct osc_guards guards;
    _Atomic uint64_t *posts; /* in the origin's row, the bit of each target that has posted */
    uint64_t arrivals, collected;
    struct osc_part parts[];
};

enum { SM_WORD_BITS = 64 };

/* The length of a row of posts. */
static inline size_t sm_row_words(int members)
{
    return opal_align_up((size_t)members, (size_t)OPAL_FALSE_SHARING * 8) / SM_WORD_BITS;
}

static inline struct sm_window *sm_window_of(struct osc_window *base)
{
    return opal_container_of(base, struct sm_window, base);
}

/* After a change to the segment that another member may be waiting for. */
static inline void sm_notify(struct sm_window *window)
{
    pml_notify_shared(window->base.team, &window->header->sleepers);
}

/* sync.c */

weft_status sm_fence(struct osc_window *base);
weft_status sm_post(struct osc_window *base, const struct osc_group *origins);
weft_status sm_start(struct osc_window *base, const struct osc_group *targets);
weft_status sm_complete(struct osc_window *base, const struct osc_group *targets);
weft_status sm_collect(struct osc_window *base, int origins, bool waits);

/* lock.c */

weft_status sm_lock(struct osc_window *base, int rank, enum osc_lock kind);
weft_status sm_unlock(struct osc_window *base, int rank, enum osc_lock kind);

#endif
