/* The lazy table of a worker's peers. A first send, add_procs and an inbound request all come
 * through opal_proc_get, from any thread; its lock is real at every thread level. A proc is
 * published only when whole, and an untouched peer costs no allocation. */
#ifndef OPAL_PROC_H
#define OPAL_PROC_H

#include <stdatomic.h>

#include "opal/list.h"
#include "opal/lock.h"
#include "opal/name.h"

/* The head of a larger struct that the table's owner defines. */
struct opal_proc {
    struct opal_name name;
    struct opal_mutex lock;   /* guards the making of `endpoint` */
    _Atomic(void *) endpoint; /* published once, with a release store */
    struct opal_list all;     /* this and the next belong to the table */
    struct opal_proc *chain;
};

enum { OPAL_PROC_PAGE = 256 };

struct opal_proc_page {
    _Atomic(struct opal_proc *) procs[OPAL_PROC_PAGE];
};

struct opal_proc_table {
    uint64_t job;
    uint32_t job_size;
    _Atomic(struct opal_proc_page *) *pages; /* the job's ranks on link 0; read without the lock */
    size_t proc_size;
    /* Fills the owner's part of a zeroed proc before anyone else can see it. */
    void (*build)(struct opal_proc_table *table, struct opal_proc *proc);

    struct opal_mutex lock; /* guards the rest, and every change to `pages` */
    struct opal_list all;
    size_t count;
    struct opal_proc **others; /* every other name, hashed */
    size_t other_buckets;
};

/* The caller has set `job`, `job_size`, `proc_size` and `build`, and zeroed the rest. */
OPAL_API weft_status opal_proc_table_init(struct opal_proc_table *table);

/* Frees every proc. No other thread may use the table any more. */
OPAL_API void opal_proc_table_destroy(struct opal_proc_table *table);

/* Finds or makes the proc. WEFT_ERR_INVALID for a rank beyond the job. */
OPAL_API weft_status opal_proc_get(struct opal_proc_table *table, struct opal_name name,
                                   struct opal_proc **proc);

/* NULL if nobody has made it. */
OPAL_API struct opal_proc *opal_proc_find(struct opal_proc_table *table, struct opal_name name);

/* Frees a proc that is not a rank of the job on link 0; those last as long as the table. The
 * caller makes sure that no other thread holds the pointer. */
OPAL_API void opal_proc_remove(struct opal_proc_table *table, struct opal_proc *proc);

OPAL_API size_t opal_proc_count(struct opal_proc_table *table);

/* The lock-free lookup of a rank of the job; NULL if nobody has made it. */
static inline struct opal_proc *opal_proc_of_rank(const struct opal_proc_table *table,
                                                  uint32_t rank)
{
    /* Both loads pair with the release stores in opal_proc_get. */
    struct opal_proc_page *page =
        atomic_load_explicit(&table->pages[rank / OPAL_PROC_PAGE], memory_order_acquire);
    if (opal_unlikely(!page))
        return NULL;
    return atomic_load_explicit(&page->procs[rank % OPAL_PROC_PAGE], memory_order_acquire);
}

#endif
