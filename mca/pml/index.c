#include "mca/pml/index.h"

#include <stdlib.h>

static size_t bucket_count(const struct pml_index *index)
{
    return (size_t)1 << (32 - index->shift);
}

void pml_index_init(struct pml_index *index)
{
    index->buckets = index->first_buckets;
    index->shift = 32 - PML_INDEX_FIRST_BITS;
}

void pml_index_destroy(struct pml_index *index)
{
    if (index->buckets != index->first_buckets)
        free(index->buckets);
}

static void insert(struct pml_index *index, struct pml_index_entry *entry)
{
    struct pml_index_entry **bucket = pml_index_bucket(index, entry->world, entry->rank);
    entry->chain = *bucket;
    *bucket = entry;
}

/* Without memory the chains just get longer. */
static void grow(struct pml_index *index)
{
    struct pml_index_entry **old = index->buckets;
    const size_t old_count = bucket_count(index);
    struct pml_index_entry **larger = calloc(2 * old_count, sizeof(struct pml_index_entry *));
    if (!larger)
        return;
    index->buckets = larger;
    index->shift--;
    for (size_t i = 0; i < old_count; i++) {
        for (struct pml_index_entry *entry; (entry = old[i]);) {
            old[i] = entry->chain;
            insert(index, entry);
        }
    }
    if (old != index->first_buckets)
        free(old);
}

void pml_index_add(struct pml_index *index, struct pml_index_entry *entry, struct opal_name id)
{
    if (2 * ++index->count > bucket_count(index))
        grow(index);
    *entry = (struct pml_index_entry){.world = id.world, .rank = id.rank};
    insert(index, entry);
}

void pml_index_remove(struct pml_index *index, const struct pml_index_entry *entry)
{
    struct pml_index_entry **place = pml_index_bucket(index, entry->world, entry->rank);
    while (*place != entry)
        place = &(*place)->chain;
    *place = entry->chain;
    index->count--;
}
