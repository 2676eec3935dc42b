/* Learns through userfaultfd of every munmap, mremap, madvise and MAP_FIXED on watched memory,
 * whoever makes the call. One thread serves the process. Any thread.
 *
 * The caller of munmap blocks until its event is read, and may hold the allocator's lock meanwhile.
 * So nothing that holds rcache_watch_lock may allocate, free, log or call verbs. */
#ifndef MCA_RCACHE_WATCH_H
#define MCA_RCACHE_WATCH_H

#include <stdatomic.h>

#include "opal/list.h"
#include "opal/lock.h"

/* Held from before an event is read until every listener has heard of it. */
extern struct opal_mutex rcache_watch_lock;
/* Set for that time too. Whoever finds it clear has no need to wait for the lock. */
extern atomic_bool rcache_watch_is_reading;

struct rcache_range {
    uintptr_t start, end;
};

struct rcache_mapping {
    struct rcache_range range;
    bool is_break; /* it is the heap that brk moves the end of */
};

struct rcache_listener {
    struct opal_list link;
    void (*changed)(struct rcache_listener *listener, uintptr_t start, uintptr_t end);
};

/* False if the system forbids userfaultfd. The calls below are for those who have joined. */
bool rcache_watch_join(struct rcache_listener *listener);
void rcache_watch_leave(struct rcache_listener *listener);

/* False if a change to some of these pages could go unreported. They must be in use by the caller.
 * `watched` gets a range around them of which the same holds, until a change is reported there. */
bool rcache_watch_range(struct rcache_range range, struct rcache_mapping *watched);

/* An unmap is reported after the fact, when another thread may have mapped the address again. True
 * if every change so far will have been heard once rcache_watch_lock is taken. */
bool rcache_watch_is_current(void);

#endif
