/* The engine's own way from a process id to its peer. The proc table needs its lock, because the
 * service thread adds to it; this needs none, and grows with the peers that are in use. */
#ifndef MCA_PML_INDEX_H
#define MCA_PML_INDEX_H

#include "opal/name.h"

struct pml_index_entry {
    uint64_t world;
    uint32_t rank;
    struct pml_index_entry *chain;
};

enum { PML_INDEX_FIRST_BITS = 4 };

struct pml_index {
    struct pml_index_entry **buckets;
    unsigned shift; /* 32 less the bits of a bucket's number */
    size_t count;
    struct pml_index_entry *first_buckets[1 << PML_INDEX_FIRST_BITS];
};

/* `index` is zeroed. */
void pml_index_init(struct pml_index *index);
void pml_index_destroy(struct pml_index *index);

void pml_index_add(struct pml_index *index, struct pml_index_entry *entry, struct opal_name id);
void pml_index_remove(struct pml_index *index, const struct pml_index_entry *entry);

/* Multiplying spreads the partners of a tree, whose ranks differ by powers of two. */
OPAL_INLINE struct pml_index_entry **pml_index_bucket(const struct pml_index *index, uint64_t world,
                                                      uint32_t rank)
{
    return &index->buckets[((uint32_t)world + rank) * 0x9e3779b1U >> index->shift];
}

OPAL_INLINE struct pml_index_entry *pml_index_find(const struct pml_index *index,
                                                   struct opal_name id)
{
    struct pml_index_entry *entry = *pml_index_bucket(index, id.world, id.rank);
    while (opal_likely(entry) && opal_unlikely(entry->rank != id.rank || entry->world != id.world))
        entry = entry->chain;
    return entry;
}

#endif
