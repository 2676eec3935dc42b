/* A team's start and end, and its waits. */
#include "mca/coll/sm/team.h"

#include <stdlib.h>

#include "mca/base/mca.h"

enum { SPINS = 256 }; /* some microseconds, in which the engine makes no progress */

_Static_assert(sizeof(struct sm_post_slot) == OPAL_CACHE_LINE, "a slot is one line");

void sm_team_release(struct sm_team *team)
{
    if (--team->references > 0)
        return;
    coll_pool_release(&(struct coll_pool_block){team->pool, team->block});
    free(team);
}

/* Slower members may still read our posts. They hold the block, and our rings watch them. */
static void destroy(struct coll_module *module)
{
    struct sm_team *team = sm_team_of(module);
    sm_messages_drop(team, UINT64_MAX, false);
    if (team->block)
        atomic_store_explicit(&team->own->done, UINT64_MAX, memory_order_release);
    sm_team_release(team);
}

struct sm_team *sm_team_create(struct pml_team *members, const struct sm_tuning *tuning)
{
    struct sm_team *team = malloc(sizeof *team);
    if (!team) {
        coll_abort_for_memory(members->size);
        return NULL;
    }
    *team = (struct sm_team){.module.destroy = destroy,
                             .rank = members->rank,
                             .size = members->size,
                             .tuning = *tuning,
                             .references = 1};
    opal_list_init(&team->messages);
    const size_t size = sizeof(struct sm_block) + (size_t)team->size * sizeof(struct sm_member);
    struct coll_pool_block block;
    weft_status status = coll_pool_allocate(members, size, tuning, sizeof *tuning, &block);
    if (status == WEFT_OK) {
        team->block = block.base;
        team->own = &team->block->members[team->rank];
        team->slots = SM_SLOTS;
        team->tuning = team->block->tuning;
        team->pool = block.pool;
        team->pool_base = coll_pool_base(block.pool);
        return team;
    }
    opal_trace(team->rank == 0 ? mca_verbosity("coll") : 0, 1,
               "a communicator of %d ranks uses messages, as %s", team->size,
               status == WEFT_ERR_LIMIT ? "the host's pool is full" : "it has no pool");
    team->is_irregular = true;
    if (status == WEFT_ERR_LIMIT &&
        coll_bcast_bytes(members, &team->tuning, sizeof team->tuning, 0) == WEFT_OK)
        return team;
    free(team);
    return NULL;
}

bool sm_check(struct sm_team *team, weft_status status)
{
    if (status != WEFT_OK && team->error == WEFT_OK) {
        team->error = status;
        team->slots = 0;
        team->is_irregular = true;
    }
    return team->error == WEFT_OK;
}

bool sm_wait_until(struct sm_team *team, int member, pml_condition *is_met, void *argument)
{
    const struct pml_route awaited = {team->module.team, PML_CHANNEL_COLL, member, 0};
    _Atomic uint32_t *sleepers = team->block ? &team->block->sleepers : NULL;
    return sm_check(team, pml_wait_on(&awaited, is_met, argument, sleepers));
}

struct goal {
    const _Atomic uint64_t *word;
    uint64_t value;
};

static bool is_reached(void *argument)
{
    const struct goal *goal = argument;
    return atomic_load_explicit(goal->word, memory_order_acquire) >= goal->value;
}

bool sm_wait(struct sm_team *team, int member, const _Atomic uint64_t *word, uint64_t value)
{
    for (int spins = team->tuning.crowded ? 0 : SPINS; spins > 0; spins--) {
        opal_cpu_relax();
        if (atomic_load_explicit(word, memory_order_acquire) >= value)
            return true;
    }
    return sm_wait_until(team, member, is_reached, &(struct goal){word, value});
}

bool sm_wait_consumed(struct sm_team *team, uint64_t step)
{
    uint64_t least = UINT64_MAX;
    for (int distance = 1; distance < team->size; distance++) {
        const int member = sm_after(team, team->rank, distance);
        const _Atomic uint64_t *word = &team->block->members[member].done;
        uint64_t done = atomic_load_explicit(word, memory_order_acquire);
        if (done < step) {
            if (!sm_wait(team, member, word, step))
                return false;
            done = atomic_load_explicit(word, memory_order_acquire);
        }
        least = done < least ? done : least;
    }
    /* A member that has freed the team is done with every step, also those still to come. */
    team->consumed = opal_min(least, team->step);
    return true;
}

weft_status sm_finish_irregular(struct sm_team *team)
{
    sm_check(team, team->module.team->error);
    if (team->block)
        sm_announce_done(team);
    sm_messages_drop(team, team->step, true);
    if (team->error != WEFT_OK)
        sm_messages_drop(team, UINT64_MAX, false);
    team->is_irregular = team->slots == 0 || !opal_list_is_empty(&team->messages);
    return team->error;
}
