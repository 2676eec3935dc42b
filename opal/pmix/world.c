/* Where a world's ranks are, as PMIx tells it. */
#include <stdio.h>
#include <stdlib.h>

#include "opal/pmix/client.h"

/* `list` is like "0,1,5". */
static weft_status parse_local_ranks(struct opal_world *world, const char *list)
{
    while (*list) {
        char *end;
        const unsigned long rank = strtoul(list, &end, 10);
        if (end == list || rank >= world->size || (*end && *end != ','))
            return WEFT_ERR_PROTOCOL;
        if (opal_world_append_local(world, (uint32_t)rank) != WEFT_OK)
            return WEFT_ERR_NO_MEMORY;
        list = *end ? end + 1 : end;
    }
    opal_world_sort_locals(world);
    return WEFT_OK;
}

/* The slow way, which asks about every rank. */
static weft_status search_local_ranks(struct opal_world *world)
{
    const uint32_t node = opal_client_lookup_number(opal_client.self, PMIX_NODEID, UINT32_MAX);
    if (node == UINT32_MAX || opal_client.self.rank >= world->size)
        return WEFT_ERR_PROTOCOL;
    weft_status status = WEFT_OK;
    world->local_size = 0;
    for (uint32_t rank = 0; rank < world->size && status == WEFT_OK; rank++)
        if (opal_client_lookup_number(opal_client_proc(rank), PMIX_NODEID, UINT32_MAX) == node)
            status = opal_world_append_local(world, rank);
    return status;
}

weft_status opal_client_describe_world(struct opal_world *world)
{
    const pmix_proc_t all = opal_client_proc_in(world, PMIX_RANK_WILDCARD);
    world->size = opal_client_lookup_number(all, PMIX_JOB_SIZE, 0);
    if (world->size == 0)
        return WEFT_ERR_NOT_FOUND;
    pmix_value_t *list = opal_client_lookup(all, PMIX_LOCAL_PEERS, PMIX_STRING);
    if (!list)
        return WEFT_ERR_NOT_FOUND;
    const weft_status status = parse_local_ranks(world, list->data.string);
    PMIX_VALUE_RELEASE(list);
    /* Under Open MPI 4's launcher, PMIx 5 can answer with another host's list. */
    if (status != WEFT_ERR_NO_MEMORY &&
        (status != WEFT_OK || !opal_world_has_local(world, opal_client.self.rank)))
        return search_local_ranks(world);
    return status;
}

void opal_client_host_of(const struct opal_world *world, uint32_t rank, char *host, size_t size)
{
    const pmix_proc_t proc = opal_client_proc_in(world, rank);
    pmix_value_t *name = opal_client_lookup(proc, PMIX_HOSTNAME, PMIX_STRING);
    if (name) {
        snprintf(host, size, "%s", name->data.string);
        PMIX_VALUE_RELEASE(name);
    }
}
