/* An open-addressed hash table from ranks to pointers. Entries are never removed. */
#include "mca/osc/osc.h"

#include <stdlib.h>

enum { CAPACITY_MIN = 8 };

static bool grow(struct osc_rank_map *map)
{
    struct osc_rank_map larger = {
        .count = map->count, .capacity = (uint32_t)opal_max(CAPACITY_MIN, 2UL * map->capacity)};
    larger.slots = larger.capacity ? calloc(larger.capacity, sizeof *larger.slots) : NULL;
    if (!larger.slots)
        return false;
    for (uint32_t i = 0; i < map->capacity; i++)
        if (map->slots[i].is_used)
            *osc_rank_map_slot(&larger, map->slots[i].rank) = map->slots[i];
    free(map->slots);
    *map = larger;
    return true;
}

bool osc_rank_map_add(struct osc_rank_map *map, int rank, void *value)
{
    if (map->count >= map->capacity / 2 && !grow(map))
        return false;
    map->count++;
    *osc_rank_map_slot(map, rank) = (struct osc_rank_slot){rank, true, value};
    return true;
}
