#include "opal/proc.h"

#include <stdlib.h>

enum { FIRST_BUCKETS = 16 };

weft_status opal_proc_table_init(struct opal_proc_table *table)
{
    table->buckets = calloc(FIRST_BUCKETS, sizeof(struct opal_proc *));
    if (!table->buckets)
        return WEFT_ERR_NO_MEMORY;
    table->bucket_count = FIRST_BUCKETS;
    opal_mutex_init(&table->lock);
    opal_list_init(&table->all);
    return WEFT_OK;
}

static void free_proc(struct opal_proc *proc)
{
    opal_mutex_destroy(&proc->lock);
    free(proc);
}

void opal_proc_table_destroy(struct opal_proc_table *table)
{
    opal_list_for_each (link, &table->all)
        free_proc(opal_container_of(link, struct opal_proc, all));
    free(table->buckets);
    opal_mutex_destroy(&table->lock);
}

static struct opal_proc **slot_of(const struct opal_proc_table *table, struct opal_name name)
{
    struct opal_proc **slot = &table->buckets[opal_name_hash(name) & (table->bucket_count - 1)];
    while (*slot && !opal_name_equal((*slot)->name, name))
        slot = &(*slot)->chain;
    return slot;
}

/* Without memory the chains just get longer. */
static void grow(struct opal_proc_table *table)
{
    struct opal_proc **buckets = calloc(table->bucket_count * 2, sizeof(struct opal_proc *));
    if (!buckets)
        return;
    free(table->buckets);
    table->buckets = buckets;
    table->bucket_count *= 2;
    opal_list_for_each (link, &table->all) {
        struct opal_proc *proc = opal_container_of(link, struct opal_proc, all);
        proc->chain = NULL;
        *slot_of(table, proc->name) = proc;
    }
}

static struct opal_proc *make_locked(struct opal_proc_table *table, struct opal_name name)
{
    struct opal_proc *proc = calloc(1, table->proc_size);
    if (!proc)
        return NULL;
    proc->name = name;
    opal_mutex_init(&proc->lock);
    table->build(table, proc);
    if (table->count >= table->bucket_count)
        grow(table);
    *slot_of(table, name) = proc;
    opal_list_append(&table->all, &proc->all);
    table->count++;
    return proc;
}

weft_status opal_proc_get(struct opal_proc_table *table, struct opal_name name,
                          struct opal_proc **proc)
{
    opal_lock(&table->lock);
    struct opal_proc *found = *slot_of(table, name);
    if (!found)
        found = make_locked(table, name);
    opal_unlock(&table->lock);
    if (!found)
        return WEFT_ERR_NO_MEMORY;
    *proc = found;
    return WEFT_OK;
}

struct opal_proc *opal_proc_find(struct opal_proc_table *table, struct opal_name name)
{
    opal_lock(&table->lock);
    struct opal_proc *found = *slot_of(table, name);
    opal_unlock(&table->lock);
    return found;
}

void opal_proc_rename(struct opal_proc_table *table, struct opal_proc *proc, struct opal_name name)
{
    opal_lock(&table->lock);
    *slot_of(table, proc->name) = proc->chain;
    proc->name = name;
    proc->chain = NULL;
    *slot_of(table, name) = proc;
    opal_unlock(&table->lock);
}

void opal_proc_remove(struct opal_proc_table *table, struct opal_proc *proc)
{
    opal_lock(&table->lock);
    *slot_of(table, proc->name) = proc->chain;
    opal_list_remove(&proc->all);
    table->count--;
    opal_unlock(&table->lock);
    free_proc(proc);
}
