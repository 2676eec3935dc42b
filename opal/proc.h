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
    _Atomic(void *) endpoint; /* the newest; published with a release store */
    atomic_bool is_banned;    /* it gets no further endpoint */
    struct opal_list all;     /* this and the next belong to the table */
    struct opal_proc *chain;
};

struct opal_proc_table {
    size_t proc_size;
    /* Fills the owner's part of a zeroed proc before anyone else can see it. */
    void (*build)(struct opal_proc_table *table, struct opal_proc *proc);

    struct opal_mutex lock; /* guards the rest */
    struct opal_list all;
    size_t count;
    struct opal_proc **buckets;
    size_t bucket_count;
};

/* The caller has set `proc_size` and `build`, and zeroed the rest. */
OPAL_API weft_status opal_proc_table_init(struct opal_proc_table *table)
    OPAL_RENAMED(proc_table_init);

/* Frees every proc. No other thread may use the table any more. */
OPAL_API void opal_proc_table_destroy(struct opal_proc_table *table);

/* Finds or makes the proc, whatever its world. */
OPAL_API weft_status opal_proc_get(struct opal_proc_table *table, struct opal_name name,
                                   struct opal_proc **proc);

/* NULL if nobody has made it. */
OPAL_API struct opal_proc *opal_proc_find(struct opal_proc_table *table, struct opal_name name);

/* For a proc without an endpoint, which no other thread holds. No proc has the new name. */
void opal_proc_rename(struct opal_proc_table *table, struct opal_proc *proc, struct opal_name name);

/* Frees a proc. The caller makes sure that no other thread holds the pointer. */
OPAL_API void opal_proc_remove(struct opal_proc_table *table, struct opal_proc *proc);

#endif
