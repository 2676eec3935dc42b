/* Making and freeing windows. */
#include "mca/osc/rdma/rdma.h"

#include <unistd.h>

#include "mca/base/mca.h"

static void free_window(struct rdma_window *window)
{
    while (window->first_peer) {
        struct rdma_peer *peer = window->first_peer;
        window->first_peer = peer->next;
        free(peer);
    }
    if (window->region)
        pml_withdraw(window->region);
    coll_team_release(window->base.team);
    opal_pool_drain(&window->frames);
    opal_pool_drain(&window->parts);
    free(window->allocation);
    free(window->keys);
    free((void *)window->peers);
    free(window);
}

/* Takes over `team`. */
static struct rdma_window *allocate_window(const struct osc_window *draft, struct pml_team *team)
{
    struct rdma_window *window = calloc(1, sizeof *window);
    if (!window) {
        coll_team_release(team);
        return NULL;
    }
    struct osc_target *own = &draft->targets[team->rank];
    window->base = *draft;
    window->base.team = team;
    window->worker = team->worker;
    window->frames.block_size = sizeof(struct rdma_frame);
    window->parts.block_size = rdma_part_size();
    opal_list_init(&window->lock_queue);
    window->keys = calloc((size_t)team->size, sizeof *window->keys);
    window->peers = calloc((size_t)team->size, sizeof(struct rdma_peer *));
    const bool allocates = draft->flavor == OSC_ALLOCATE || draft->flavor == OSC_SHARED;
    if (!window->keys || !window->peers ||
        (allocates && posix_memalign(&window->allocation, (size_t)sysconf(_SC_PAGESIZE),
                                     opal_max(own->size, 1)))) {
        free_window(window);
        return NULL;
    }
    if (allocates)
        own->base = window->allocation;
    return window;
}

/* Memory that cannot be exposed is served by message. */
static weft_status exchange_addresses(struct rdma_window *window)
{
    struct pml_team *team = window->base.team;
    struct osc_target *own = &window->base.targets[team->rank];
    struct rdma_key *key = &window->keys[team->rank];
    weft_status status = WEFT_OK;
    if (window->allocation)
        status = coll_allgather_bytes(team, own, window->base.targets, sizeof *own);
    own->is_mapped = true;
    if (status != WEFT_OK || window->base.flavor == OSC_DYNAMIC || team->size == 1 ||
        pml_team_shares_memory(team))
        return status;
    key->is_valid = own->size && pml_expose(window->worker, own->base, own->size, &key->remote,
                                            &window->region) == WEFT_OK;
    return coll_allgather_bytes(team, key, window->keys, sizeof *key);
}

static weft_status create(const struct osc_window *draft, struct osc_window **made)
{
    struct pml_team *team;
    if (draft->flavor == OSC_SHARED && draft->team->size > 1)
        return WEFT_ERR_UNSUPPORTED;
    weft_status status = coll_team_dup(draft->team, &team);
    if (status != WEFT_OK)
        return status;
    struct rdma_window *window = allocate_window(draft, team);
    bool all_have_memory = window != NULL;
    status = coll_allreduce_and(draft->team, &all_have_memory);
    if (!window)
        return WEFT_ERR_NO_MEMORY;
    if (status == WEFT_OK)
        status = all_have_memory ? exchange_addresses(window) : WEFT_ERR_NO_MEMORY;
    if (status != WEFT_OK) {
        free_window(window);
        return status;
    }
    rdma_serve_frames(window);
    *made = &window->base;
    return WEFT_OK;
}

/* After the fence every record has been served, but our last answers may not have left. */
static weft_status destroy(struct osc_window *base)
{
    struct rdma_window *window = rdma_window_of(base);
    const weft_status status = rdma_fence(base);
    window->is_closing = true;
    pml_cancel(window->worker, &window->receive);
    rdma_await(window, &window->serving);
    for (struct rdma_peer *peer = window->first_peer; peer; peer = peer->next)
        rdma_await(window, &peer->unsent);
    free_window(window);
    return status;
}

static const struct osc_ops ops = {
    .create = create,
    .destroy = destroy,
    .access = rdma_access,
    .fence = rdma_fence,
    .post = rdma_post,
    .start = rdma_start,
    .complete = rdma_complete,
    .collect = rdma_collect,
    .lock = rdma_lock,
    .unlock = rdma_unlock,
    .flush = rdma_flush,
    .sync = rdma_sync,
};

MCA_COMPONENT(osc, rdma, .priority = 10, .ops = &ops);
