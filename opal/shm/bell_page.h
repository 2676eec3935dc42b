/* What a bell's owner shares with those who ring it. */
#ifndef OPAL_SHM_BELL_PAGE_H
#define OPAL_SHM_BELL_PAGE_H

#include "opal/shm/bell.h"

/* A sender publishes work and then loads `state`; a sleeper sets it and then looks for work. For
 * one to see the other, each needs a full barrier between its two steps. With membarrier the
 * sleeper makes the sender's barrier too, provided that the sender's process has registered. */
struct opal_bell_page {
    _Atomic uint32_t state;
    uint32_t sender_fences;
    uint64_t id; /* random; it tells apart the workers of a rank, which have one name */
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint32_t waiting;
    _Atomic uint64_t polled_at;
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint64_t knocks;
};

static inline struct opal_bell_page *opal_bell_page_of(const struct opal_bell *bell)
{
    return bell->segment.base;
}

#endif
