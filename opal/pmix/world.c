/* The worlds that this process knows, and where their ranks are. */
#include <stdio.h>
#include <stdlib.h>

#include "opal/lock.h"
#include "opal/pmix/client.h"

/* Newest first. Readers take no lock: a world is whole when it is added, and constant after. */
static _Atomic(struct opal_client_world *) worlds;
static struct opal_mutex adding_lock = OPAL_MUTEX_INIT;

const struct opal_client_world *opal_client_find_world(uint64_t id)
{
    /* Pairs with the store in add. */
    const struct opal_client_world *world = atomic_load_explicit(&worlds, memory_order_acquire);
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

static bool has_local(const struct opal_client_world *world, uint32_t rank)
{
    return world->local_size > 0 &&
           bsearch(&rank, world->local_ranks, world->local_size, sizeof rank, compare_ranks);
}

static weft_status add_local(struct opal_client_world *world, uint32_t rank)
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

/* `list` is like "0,1,5". */
static weft_status parse_local_ranks(struct opal_client_world *world, const char *list)
{
    while (*list) {
        char *end;
        const unsigned long rank = strtoul(list, &end, 10);
        if (end == list || rank >= world->size || (*end && *end != ','))
            return WEFT_ERR_PROTOCOL;
        if (add_local(world, (uint32_t)rank) != WEFT_OK)
            return WEFT_ERR_NO_MEMORY;
        list = *end ? end + 1 : end;
    }
    if (world->local_size > 0)
        qsort(world->local_ranks, world->local_size, sizeof(uint32_t), compare_ranks);
    return WEFT_OK;
}

/* The slow way, which asks about every rank. */
static weft_status search_local_ranks(struct opal_client_world *world)
{
    const uint32_t node = opal_client_lookup_number(opal_client.self, PMIX_NODEID, UINT32_MAX);
    if (node == UINT32_MAX || opal_client.self.rank >= world->size)
        return WEFT_ERR_PROTOCOL;
    weft_status status = WEFT_OK;
    world->local_size = 0;
    for (uint32_t rank = 0; rank < world->size && status == WEFT_OK; rank++)
        if (opal_client_lookup_number(opal_client_proc(rank), PMIX_NODEID, UINT32_MAX) == node)
            status = add_local(world, rank);
    return status;
}

static weft_status describe(struct opal_client_world *world)
{
    const pmix_proc_t all = opal_client_proc_in(world, PMIX_RANK_WILDCARD);
    const bool is_own = strcmp(world->nspace, opal_client.self.nspace) == 0;
    world->size = opal_client_lookup_number(all, PMIX_JOB_SIZE, 0);
    if (world->size == 0)
        return WEFT_ERR_NOT_FOUND;
    pmix_value_t *list = opal_client_lookup(all, PMIX_LOCAL_PEERS, PMIX_STRING);
    if (!list)
        return is_own ? WEFT_ERR_NOT_FOUND : WEFT_OK;
    const weft_status status = parse_local_ranks(world, list->data.string);
    PMIX_VALUE_RELEASE(list);
    /* Under Open MPI 4's launcher, PMIx 5 can answer with another host's list. */
    if (is_own && status != WEFT_ERR_NO_MEMORY &&
        (status != WEFT_OK || !has_local(world, opal_client.self.rank)))
        return search_local_ranks(world);
    return status;
}

static void free_world(struct opal_client_world *world)
{
    free(world->local_ranks);
    free(world);
}

static weft_status add(const char *nspace, uint64_t id)
{
    struct opal_client_world *world = calloc(1, sizeof *world);
    if (!world)
        return WEFT_ERR_NO_MEMORY;
    world->id = id;
    snprintf(world->nspace, sizeof world->nspace, "%s", nspace);
    const weft_status status = describe(world);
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
    if (!opal_client.connected)
        return WEFT_ERR_UNSUPPORTED;
    if (!*nspace || strlen(nspace) > PMIX_MAX_NSLEN)
        return WEFT_ERR_INVALID;
    const uint64_t id = opal_digest(nspace, strlen(nspace));
    opal_lock(&adding_lock);
    const weft_status status = opal_client_find_world(id) ? WEFT_OK : add(nspace, id);
    opal_unlock(&adding_lock);
    if (status == WEFT_OK) {
        *world = id;
        *size = opal_client_find_world(id)->size;
    }
    return status;
}

void opal_client_forget_worlds(void)
{
    for (struct opal_client_world *world = atomic_exchange(&worlds, NULL), *next; world;
         world = next) {
        next = world->next;
        free_world(world);
    }
}

bool opal_is_local(struct opal_name process)
{
    const struct opal_client_world *world = opal_client_find_world(process.world);
    return world ? has_local(world, process.rank)
                 : opal_name_compare(process, opal_client.job.self) == 0;
}

void opal_host_of(struct opal_name process, char *host, size_t size)
{
    if (opal_is_local(process)) {
        snprintf(host, size, "%s", opal_hostname());
        return;
    }
    const struct opal_client_world *world = opal_client_find_world(process.world);
    snprintf(host, size, "an unknown host");
    if (!world || process.rank >= world->size)
        return;
    const pmix_proc_t proc = opal_client_proc_in(world, process.rank);
    if (opal_client.own_launcher && world->id != opal_client.job.self.world) {
        opal_client_ask_host(&proc, host, size);
        return;
    }
    pmix_value_t *name = opal_client_lookup(proc, PMIX_HOSTNAME, PMIX_STRING);
    if (name) {
        snprintf(host, size, "%s", name->data.string);
        PMIX_VALUE_RELEASE(name);
    }
}
