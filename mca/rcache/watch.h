/* Learns through userfaultfd of every munmap, mremap, madvise and MAP_FIXED on watched memory,
 * whoever makes the call. One thread serves the process. Any thread.
 *
 * The caller of munmap blocks until its event is read, and may hold the allocator's lock meanwhile.
 * So nothing that holds rcache_watch_lock may allocate, free, log or call verbs. */
#ifndef MCA_RCACHE_WATCH_H
#define MCA_RCACHE_WATCH_H

#include "opal/list.h"
#include "opal/lock.h"

/* Held from before an event is read until every listener has heard of it. */
extern struct opal_mutex rcache_watch_lock;

struct rcache_listener {
    struct opal_list link;
    void (*changed)(struct rcache_listener *listener, uintptr_t start, uintptr_t end);
};

/* False if the system forbids userfaultfd. The calls below are for those who have joined. */
bool rcache_watch_join(struct rcache_listener *listener);
void rcache_watch_leave(struct rcache_listener *listener);

/* False if a change to some of these pages could go unreported. */
bool rcache_watch_range(uintptr_t start, uintptr_t end);

/* An unmap is reported after the fact, when another thread may have mapped the address again. True
 * if every change so far will have been heard once rcache_watch_lock is taken. */
bool rcache_watch_is_current(void);

#endif
