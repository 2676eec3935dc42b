/* Finding a window's members on this host, and sharing a block with them. No other host takes part.
 */
#include "mca/osc/rdma/host.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mca/base/mca.h"
#include "mca/pml/fault/fault.h"
#include "mca/pml/joined.h"
#include "mca/team/team.h"

/* The members' guards follow. */
struct block {
    _Atomic uint32_t sleepers;
    struct rdma_member members[];
};

static size_t block_size(int members)
{
    return sizeof(struct block) +
           (size_t)members * (sizeof(struct rdma_member) + sizeof(struct osc_guard));
}

static void lay_out(struct rdma_host *host, struct block *block, int members, int own)
{
    host->sleepers = &block->sleepers;
    host->members = block->members;
    host->guards = (struct osc_guards){(void *)&block->members[members], members, own, NULL};
}

/* Gives how many there are, and lists them unless `names` is NULL. A strided group may be far
 * larger than the host, so then the search is among the host's ranks. */
static int list_neighbors(const struct pml_team *team, struct opal_name *names)
{
    const struct opal_job *job = team->worker->job;
    const bool is_strided = team->group->is_strided;
    int count = 0;
    for (int i = 0; i < (is_strided ? (int)job->local_size : team->size); i++) {
        const struct opal_name name =
            is_strided ? (struct opal_name){job->self.world, job->local_ranks[i], 0}
                       : pml_group_member(team->group, i);
        if (is_strided ? pml_group_find(team->group, name) < 0 : !pml_is_local(team->worker, name))
            continue;
        if (names)
            names[count] = name;
        count++;
    }
    return count;
}

/* Leaves `*neighbors` NULL if this member is alone here. */
static weft_status make_team(struct pml_team *team, struct pml_team **neighbors)
{
    const int count = list_neighbors(team, NULL);
    if (count < 2)
        return WEFT_OK;
    struct opal_name *names = malloc((size_t)count * sizeof *names);
    struct pml_group *group = names ? pml_group_create(names, list_neighbors(team, names)) : NULL;
    free(names);
    if (!group) {
        coll_abort_for_memory(count);
        return WEFT_ERR_NO_MEMORY;
    }
    const weft_status status = team_create_tagged(team, group, 0, neighbors);
    pml_group_release(group);
    return status;
}

/* Leaves the host without a team, if its members cannot share a block. */
static weft_status share_block(struct rdma_host *host, struct pml_team *parent,
                               struct pml_team *team)
{
    weft_status status = WEFT_OK;
    if (team->is_on_one_host)
        host->team = coll_team_retain(team);
    else
        status = make_team(team, &host->team);
    if (!host->team)
        return status;
    if (host->team != team)
        pml_team_serve(host->team, team);
    /* The parent's module of collectives is more likely to be set up already. */
    status = coll_pool_allocate(team->is_on_one_host ? parent : host->team,
                                block_size(host->team->size), NULL, 0, &host->block);
    if (status == WEFT_OK) {
        lay_out(host, host->block.base, host->team->size, host->team->rank);
        host->is_whole = team->is_on_one_host;
        host->guards.team = team;
        return WEFT_OK;
    }
    coll_team_release(host->team);
    host->team = NULL;
    if (status != WEFT_ERR_LIMIT && status != WEFT_ERR_UNSUPPORTED)
        return status;
    opal_trace(mca_verbosity("osc"), 1, "a window uses messages within this host, as %s",
               status == WEFT_ERR_LIMIT ? "the host's pool is full" : "it has no pool");
    return WEFT_OK;
}

/* A user who keeps messages off shared memory means that for windows too. */
weft_status rdma_host_open(struct rdma_host *host, struct pml_team *parent, struct pml_team *team)
{
    const weft_status status =
        team->size > 1 && team->worker->shares_memory ? share_block(host, parent, team) : WEFT_OK;
    if (status != WEFT_OK || host->team)
        return status;
    struct block *block = aligned_alloc(_Alignof(struct block), block_size(1));
    if (!block)
        return WEFT_ERR_NO_MEMORY;
    lay_out(host, memset(block, 0, block_size(1)), 1, 0);
    return WEFT_OK;
}

void rdma_host_close(struct rdma_host *host)
{
    if (host->team) {
        coll_pool_release_for_the_dead(&host->block, host->team);
        coll_pool_release(&host->block);
        coll_team_release(host->team);
    } else if (host->sleepers) {
        free(opal_container_of(host->sleepers, struct block, sleepers));
    }
}

void rdma_host_publish(const struct rdma_host *host, struct osc_window *window, bool has_gate)
{
    /* In private memory, since any process of the host might have the pool at the same address. */
    static uint64_t probe;
    struct rdma_member *own = rdma_own_member(host);
    own->part = window->own;
    own->has_gate = has_gate;
    if (!host->team)
        return;
    own->is_in_heap = window->flavor != OSC_DYNAMIC && window->own.size > 0 &&
                      opal_heap_locate(window->own.base, window->own.size, &own->place);
    while (!probe)
        opal_random(&probe, sizeof probe);
    own->pid = window->team->worker->allows_single_copy ? getpid() : 0;
    own->probe = probe;
    own->probe_address = (uintptr_t)&probe;
    window->published = &own->attached;
}

static bool has_died(const struct pml_team *team, int member)
{
    struct pml_group *dead = pml_team_failed(team, false);
    const bool is_dead = dead && pml_group_find(dead, pml_group_member(team->group, member)) >= 0;
    pml_group_release(dead);
    return is_dead;
}

void rdma_host_withdraw(const struct rdma_host *host)
{
    if (!host->team)
        return;
    atomic_store(&rdma_own_member(host)->is_withdrawn, true);
    syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
    for (int member = 0; member < host->team->size; member++) {
        while (atomic_load(&host->members[member].visits) > 0 && !has_died(host->team, member)) {
            pml_progress(host->team->worker);
            sched_yield();
        }
    }
}
