/* Handles and wire ids: an index and a generation, so that a stale or foreign one finds nothing.
 * No id is 0. The caller does the locking. */
#ifndef MCA_PML_IDS_H
#define MCA_PML_IDS_H

#include "opal/base.h"

struct pml_id_slot {
    void *object;
    uint32_t generation;
    uint32_t next_free;
};

/* Ready when zeroed. */
struct pml_ids {
    struct pml_id_slot *slots;
    uint32_t capacity, first_free;
};

/* 0 without memory. */
uint64_t pml_id_assign(struct pml_ids *ids, void *object);

/* `id` is live. */
void pml_id_release(struct pml_ids *ids, uint64_t id);

void pml_ids_destroy(struct pml_ids *ids);

static inline void *pml_id_find(const struct pml_ids *ids, uint64_t id)
{
    const uint32_t index = (uint32_t)id - 1;
    if (index >= ids->capacity || ids->slots[index].generation != (uint32_t)(id >> 32))
        return NULL;
    return ids->slots[index].object;
}

#endif
