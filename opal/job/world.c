/* The job's world, and where its ranks are. */
#include <stdio.h>
#include <stdlib.h>

#include "opal/job/launcher.h"

static struct opal_world own_world;

const struct opal_world *opal_world_find(uint64_t id)
{
    return own_world.size > 0 && own_world.id == id ? &own_world : NULL;
}

static int compare_ranks(const void *a, const void *b)
{
    const uint32_t left = *(const uint32_t *)a;
    const uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

bool opal_world_has_local(const struct opal_world *world, uint32_t rank)
{
    return world->local_size > 0 &&
           bsearch(&rank, world->local_ranks, world->local_size, sizeof rank, compare_ranks);
}

weft_status opal_world_append_local(struct opal_world *world, uint32_t rank)
{
    const uint32_t count = world->local_size;
    if ((count & (count - 1)) == 0) {
        uint32_t *larger =
            reallocarray(world->local_ranks, count ? 2 * (size_t)count : 1, sizeof rank);
        if (!larger)
            return WEFT_ERR_NO_MEMORY;
        world->local_ranks = larger;
    }
    world->local_ranks[world->local_size++] = rank;
    return WEFT_OK;
}

void opal_world_sort_locals(struct opal_world *world)
{
    if (world->local_size > 0)
        qsort(world->local_ranks, world->local_size, sizeof(uint32_t), compare_ranks);
}

weft_status opal_world_learn(const char *name, uint32_t rank, struct opal_job *job)
{
    if (!*name || strlen(name) > OPAL_WORLD_NAME_MAX)
        return WEFT_ERR_INVALID;
    own_world.id = opal_digest(name, strlen(name));
    snprintf(own_world.name, sizeof own_world.name, "%s", name);
    const weft_status status = opal_launcher->describe_world(&own_world);
    if (status != WEFT_OK)
        return status;
    job->self = (struct opal_name){own_world.id, rank, 0};
    job->size = own_world.size;
    job->local_size = own_world.local_size;
    job->local_ranks = own_world.local_ranks;
    return WEFT_OK;
}

void opal_world_forget(void)
{
    free(own_world.local_ranks);
    own_world = (struct opal_world){0};
}

bool opal_is_local(struct opal_name process)
{
    const struct opal_world *world = opal_world_find(process.world);
    return world ? opal_world_has_local(world, process.rank)
                 : opal_name_compare(process, opal_this_job.self) == 0;
}

void opal_host_of(struct opal_name process, char *host, size_t size)
{
    if (opal_is_local(process)) {
        snprintf(host, size, "%s", opal_hostname());
        return;
    }
    const struct opal_world *world = opal_world_find(process.world);
    snprintf(host, size, "an unknown host");
    if (world && process.rank < world->size)
        opal_launcher->host_of(world, process.rank, host, size);
}
