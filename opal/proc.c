#include "opal/proc.h"

#include <assert.h>
#include <stdlib.h>

enum { FIRST_BUCKETS = 16 };

static size_t page_count(const struct opal_proc_table *table)
{
    return table->job_size / OPAL_PROC_PAGE + 1;
}

weft_status opal_proc_table_init(struct opal_proc_table *table)
{
    table->pages = calloc(page_count(table), sizeof *table->pages);
    table->others = calloc(FIRST_BUCKETS, sizeof(struct opal_proc *));
    if (!table->pages || !table->others) {
        free(table->pages);
        free(table->others);
        return WEFT_ERR_NO_MEMORY;
    }
    table->other_buckets = FIRST_BUCKETS;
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
    for (size_t i = 0; i < page_count(table); i++)
        free(atomic_load_explicit(&table->pages[i], memory_order_relaxed));
    free(table->pages);
    free(table->others);
    opal_mutex_destroy(&table->lock);
}

static bool is_job_rank(const struct opal_proc_table *table, struct opal_name name)
{
    return name.world == table->job && name.link == 0;
}

static struct opal_proc **slot_of_other(const struct opal_proc_table *table, struct opal_name name)
{
    struct opal_proc **slot = &table->others[opal_name_hash(name) & (table->other_buckets - 1)];
    while (*slot && !opal_name_equal((*slot)->name, name))
        slot = &(*slot)->chain;
    return slot;
}

/* Without memory the chains just get longer. */
static void grow_others(struct opal_proc_table *table)
{
    struct opal_proc **buckets = calloc(table->other_buckets * 2, sizeof(struct opal_proc *));
    if (!buckets)
        return;
    free(table->others);
    table->others = buckets;
    table->other_buckets *= 2;
    opal_list_for_each (link, &table->all) {
        struct opal_proc *proc = opal_container_of(link, struct opal_proc, all);
        if (!is_job_rank(table, proc->name)) {
            proc->chain = NULL;
            *slot_of_other(table, proc->name) = proc;
        }
    }
}

static bool publish(struct opal_proc_table *table, struct opal_proc *proc)
{
    if (is_job_rank(table, proc->name)) {
        _Atomic(struct opal_proc_page *) *entry = &table->pages[proc->name.rank / OPAL_PROC_PAGE];
        struct opal_proc_page *page = atomic_load_explicit(entry, memory_order_relaxed);
        if (!page && !(page = calloc(1, sizeof *page)))
            return false;
        atomic_store_explicit(entry, page, memory_order_release);
        atomic_store_explicit(&page->procs[proc->name.rank % OPAL_PROC_PAGE], proc,
                              memory_order_release);
    } else {
        if (table->count >= table->other_buckets)
            grow_others(table);
        *slot_of_other(table, proc->name) = proc;
    }
    opal_list_append(&table->all, &proc->all);
    table->count++;
    return true;
}

static struct opal_proc *find_locked(const struct opal_proc_table *table, struct opal_name name)
{
    if (!is_job_rank(table, name))
        return *slot_of_other(table, name);
    return name.rank < table->job_size ? opal_proc_of_rank(table, name.rank) : NULL;
}

static struct opal_proc *make_locked(struct opal_proc_table *table, struct opal_name name)
{
    struct opal_proc *proc = calloc(1, table->proc_size);
    if (!proc)
        return NULL;
    proc->name = name;
    opal_mutex_init(&proc->lock);
    table->build(table, proc);
    if (publish(table, proc))
        return proc;
    free_proc(proc);
    return NULL;
}

weft_status opal_proc_get(struct opal_proc_table *table, struct opal_name name,
                          struct opal_proc **proc)
{
    if (is_job_rank(table, name) && name.rank >= table->job_size)
        return WEFT_ERR_INVALID;
    opal_lock(&table->lock);
    struct opal_proc *found = find_locked(table, name);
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
    struct opal_proc *found = find_locked(table, name);
    opal_unlock(&table->lock);
    return found;
}

void opal_proc_remove(struct opal_proc_table *table, struct opal_proc *proc)
{
    assert(!is_job_rank(table, proc->name));
    opal_lock(&table->lock);
    *slot_of_other(table, proc->name) = proc->chain;
    opal_list_remove(&proc->all);
    table->count--;
    opal_unlock(&table->lock);
    free_proc(proc);
}

size_t opal_proc_count(struct opal_proc_table *table)
{
    opal_lock(&table->lock);
    const size_t count = table->count;
    opal_unlock(&table->lock);
    return count;
}
