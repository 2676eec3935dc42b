/* The worlds that this process knows, and where their ranks are. */
#include <stdio.h>
#include <stdlib.h>

#include "opal/job/launcher.h"
#include "opal/lock.h"

/* Newest first. Readers take no lock: a world is whole when it is added, and constant after. */
static _Atomic(struct opal_world *) worlds;
static struct opal_mutex adding_lock = OPAL_MUTEX_INIT;

const struct opal_world *opal_world_find(uint64_t id)
{
    /* Pairs with the store in add. */
    const struct opal_world *world = atomic_load_explicit(&worlds, memory_order_acquire);
    while (world && world->id != id)
        world = world->next;
    return world;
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

static void free_world(struct opal_world *world)
{
    free(world->local_ranks);
    free(world);
}

static weft_status add(const char *nspace, uint64_t id)
{
    struct opal_world *world = calloc(1, sizeof *world);
    if (!world)
        return WEFT_ERR_NO_MEMORY;
    world->id = id;
    snprintf(world->name, sizeof world->name, "%s", nspace);
    const weft_status status = opal_launcher->describe_world(world);
    if (status != WEFT_OK) {
        free_world(world);
        return status;
    }
    world->next = atomic_load_explicit(&worlds, memory_order_relaxed);
    atomic_store_explicit(&worlds, world, memory_order_release);
    return WEFT_OK;
}

weft_status opal_world_add(const char *nspace, uint64_t *world, uint32_t *size)
{
    if (!*nspace || strlen(nspace) > OPAL_WORLD_NAME_MAX)
        return WEFT_ERR_INVALID;
    const uint64_t id = opal_digest(nspace, strlen(nspace));
    opal_lock(&adding_lock);
    const weft_status status = opal_world_find(id) ? WEFT_OK : add(nspace, id);
    opal_unlock(&adding_lock);
    if (status == WEFT_OK) {
        *world = id;
        *size = opal_world_find(id)->size;
    }
    return status;
}

weft_status opal_world_add_own(const char *name, uint32_t rank, struct opal_job *job)
{
    const weft_status status = opal_world_add(name, &job->self.world, &job->size);
    if (status != WEFT_OK)
        return status;
    const struct opal_world *world = opal_world_find(job->self.world);
    job->self.rank = rank;
    job->local_size = world->local_size;
    job->local_ranks = world->local_ranks;
    return WEFT_OK;
}

void opal_worlds_forget(void)
{
    for (struct opal_world *world = atomic_exchange(&worlds, NULL), *next; world; world = next) {
        next = world->next;
        free_world(world);
    }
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
