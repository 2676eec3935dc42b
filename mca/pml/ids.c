#include "mca/pml/ids.h"

#include <assert.h>
#include <stdlib.h>

#include "opal/name.h"

static bool grow(struct pml_ids *ids)
{
    const uint32_t capacity = ids->capacity ? ids->capacity * 2 : 16;
    struct pml_id_slot *slots =
        capacity > ids->capacity ? realloc(ids->slots, capacity * sizeof *slots) : NULL;
    if (!slots)
        return false;
    /* A random start keeps the ids of different tables apart. */
    uint32_t generation;
    opal_random(&generation, sizeof generation);
    for (uint32_t i = ids->capacity; i < capacity; i++)
        slots[i] = (struct pml_id_slot){NULL, generation, i + 1};
    ids->slots = slots;
    ids->capacity = capacity;
    return true;
}

uint64_t pml_id_assign(struct pml_ids *ids, void *object)
{
    if (ids->first_free == ids->capacity && !grow(ids))
        return 0;
    const uint32_t index = ids->first_free;
    struct pml_id_slot *slot = &ids->slots[index];
    ids->first_free = slot->next_free;
    slot->object = object;
    return (uint64_t)slot->generation << 32 | (index + 1);
}

void pml_id_release(struct pml_ids *ids, uint64_t id)
{
    assert(pml_id_find(ids, id));
    const uint32_t index = (uint32_t)id - 1;
    ids->slots[index] =
        (struct pml_id_slot){NULL, ids->slots[index].generation + 1, ids->first_free};
    ids->first_free = index;
}

void pml_ids_destroy(struct pml_ids *ids)
{
    free(ids->slots);
}
