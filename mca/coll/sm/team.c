/* A team's start and end, and its waits. */
#include "mca/coll/sm/team.h"

#include <stdlib.h>

#include "mca/base/mca.h"
#include "mca/coll/blocks.h"
#include "mca/coll/sm/single_copy.h"
#include "mca/coll/sm/tree.h"
#include "mca/pml/fault/fault.h"
#include "opal/valgrind.h"

enum { SPINS = 256 }; /* some microseconds, in which the engine makes no progress */

_Static_assert(sizeof(struct sm_post_slot) == OPAL_CACHE_LINE, "a slot is one line");

void *sm_allocate(int members, size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory) {
        coll_abort_for_memory(members);
        abort(); /* not reached: a team has other members */
    }
    return memory;
}

void sm_team_release(struct sm_team *team)
{
    if (--team->references > 0)
        return;
    coll_pool_release(&(struct coll_pool_block){team->pool, team->block, team->rank});
    free(team);
}

/* Otherwise a ring with a post that the dead never read would serve no other team. */
static void finish_for_the_dead(const struct sm_team *team)
{
    const struct pml_team *members = team->module.team;
    struct pml_group *dead = members->is_impaired ? pml_team_failed(members, false) : NULL;
    for (int i = 0; dead && i < dead->size; i++) {
        const int member = pml_group_find(members->group, pml_group_member(dead, i));
        atomic_store_explicit(&team->block->members[member].done, UINT64_MAX, memory_order_relaxed);
    }
    pml_group_release(dead);
    coll_pool_release_for_the_dead(&(struct coll_pool_block){team->pool, team->block, team->rank},
                                   members);
}

/* Slower members may still read our posts. They hold the block, and our rings watch them. */
void sm_team_destroy(struct sm_team *team)
{
    sm_messages_drop(team, UINT64_MAX);
    if (team->block) {
        atomic_store_explicit(&team->own->done, UINT64_MAX, memory_order_release);
        finish_for_the_dead(team);
    }
    sm_tree_destroy(team->tree);
    sm_copier_destroy(team);
    pml_tally_end(&team->tally);
    sm_team_release(team);
}

static void make_tree(struct coll_plan *plan, void *state)
{
    struct sm_setup *setup = state;
    struct sm_team *team = setup->team;
    if (plan->outcome != WEFT_OK)
        return;
    if (team->size > team->tuning.radix) {
        team->tree = sm_tree_create(team->rank, team->size, team->tuning.radix, setup->localities);
        if (!team->tree) {
            plan->status = WEFT_ERR_NO_MEMORY;
            return;
        }
        team->leaders = team->tree->leaders;
        opal_trace(mca_verbosity("coll"), 5, "member %d of %d reports to %d, and hears from %d",
                   team->rank, team->size, team->tree->by_locality.parent,
                   sm_source_of(team, team->rank, 0));
    }
    setup->is_usable = true;
}

static void take_block(struct coll_plan *plan, void *state)
{
    struct sm_setup *setup = state;
    struct sm_team *team = setup->team;
    const weft_status status = setup->request.status;
    if (status != WEFT_OK) {
        opal_trace(team->rank == 0 ? mca_verbosity("coll") : 0, 1,
                   "a communicator of %d ranks uses messages, as %s", team->size,
                   status == WEFT_ERR_LIMIT ? "the host's pool is full" : "it has no pool");
        if (status != WEFT_ERR_LIMIT)
            return;
        coll_plan_run(plan, plan->team,
                      &(struct coll_args){
                          .kind = COLL_BCAST,
                          .recv.first = opal_buffer_of_bytes(&team->tuning, sizeof team->tuning)});
        coll_plan_later(plan, make_tree, setup);
        return;
    }
    team->block = setup->request.block.base;
    team->pool = setup->request.block.pool;
    setup->request.block.base = NULL;
    /* For an earlier team, we may have written where other members now do. */
    opal_mark_defined(team->block, setup->request.size);
    team->own = &team->block->members[team->rank];
    team->slots = SM_SLOTS;
    team->is_irregular = false;
    team->tuning = team->block->tuning;
    team->pool_base = coll_pool_base(team->pool);
    setup->is_usable = team->size <= team->tuning.radix;
    const size_t bytes = sizeof setup->locality;
    if (setup->is_usable ||
        !(setup->localities = coll_plan_scratch(plan, (size_t)team->size * bytes)))
        return;
    coll_plan_run(plan, plan->team,
                  &(struct coll_args){.kind = COLL_ALLGATHER,
                                      .send.first = opal_buffer_of_bytes(&setup->locality, bytes),
                                      .recv = coll_row(setup->localities, bytes)});
    coll_plan_later(plan, make_tree, setup);
}

void sm_plan_setup(struct coll_plan *plan, struct sm_setup *setup, const struct sm_tuning *tuning)
{
    struct sm_team *team = sm_allocate(plan->size, sizeof *team);
    *team = (struct sm_team){.module.team = plan->team,
                             .rank = plan->rank,
                             .size = plan->size,
                             .is_irregular = true,
                             .tuning = *tuning,
                             .tag = plan->use == COLL_ONCE ? COLL_SCHEDULER_TAG : plan->tag,
                             .spans_host = plan->size >= (int)plan->team->worker->job->local_size,
                             .is_polled = plan->use != COLL_BLOCKING,
                             .references = 1};
    opal_list_init(&team->messages);
    *setup = (struct sm_setup){
        .team = team,
        .request = {.size = sizeof(struct sm_block) + (size_t)team->size * sizeof(struct sm_member),
                    .initial = &team->tuning,
                    .initial_size = sizeof team->tuning,
                    .is_spare = team->is_polled},
        .locality = {-1, -1, -1}};
    if (team->size > tuning->radix)
        setup->locality = opal_topology_own_locality();
    coll_plan_pool_request(plan, &setup->request);
    coll_plan_later(plan, take_block, setup);
}

void sm_end_setup(struct sm_setup *setup)
{
    coll_pool_end_request(&setup->request);
    coll_pool_release(&setup->request.block);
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
    if (team->error != WEFT_OK)
        return false;
    if (team->is_polled) {
        team->awaited.is_met = is_met;
        team->awaited.argument = argument;
        team->awaited.member = member;
        return false;
    }
    const struct pml_route awaited = {team->module.team, PML_CHANNEL_COLL, member, 0};
    _Atomic uint32_t *sleepers = team->block ? &team->block->sleepers : NULL;
    return sm_check(team, pml_wait_on(&awaited, is_met, argument, sleepers));
}

static bool is_reached(void *argument)
{
    const struct sm_goal *goal = argument;
    return atomic_load_explicit(goal->word, memory_order_acquire) >= goal->value;
}

/* On a crowded host: whether all ranks on our CPU have got as far as `member` is to get. As a rule,
 * none of them could then use the CPU. */
static bool is_last_on_cpu(const struct sm_team *team, int member, struct sm_goal goal)
{
    if (!team->spans_host)
        return false;
    const int cpu = sm_note_cpu(team);
    for (int other = 0; other < team->size; other++) {
        const _Atomic uint64_t *word = opal_displace(
            (const void *)goal.word, (other - member) * (ptrdiff_t)sizeof(struct sm_member));
        if (sm_runs_on(team, other, cpu) &&
            atomic_load_explicit(word, memory_order_relaxed) < goal.value)
            return false;
    }
    return true;
}

bool sm_wait(struct sm_team *team, int member, const _Atomic uint64_t *word, uint64_t value)
{
    const struct sm_goal goal = {word, value};
    const bool may_spin =
        !team->is_polled && (!team->tuning.crowded || is_last_on_cpu(team, member, goal));
    for (int spins = may_spin ? SPINS : 0; spins > 0; spins--) {
        opal_cpu_relax();
        if (atomic_load_explicit(word, memory_order_acquire) >= value)
            return true;
    }
    team->awaited.goal = goal;
    return sm_wait_until(team, member, is_reached, &team->awaited.goal);
}

bool sm_has_post(struct sm_team *team, int member, uint64_t step)
{
    if (opal_unlikely(!team->block))
        return sm_message_fetch(team, member, step);
    const struct sm_post_slot *slot = &team->block->members[member].slots[step % SM_SLOTS];
    if (atomic_load_explicit(&slot->step, memory_order_acquire) < step)
        return sm_wait(team, member, &slot->step, step);
    return slot->header % (1 << SM_PLACE_BITS) != SM_IN_MESSAGE ||
           sm_message_fetch(team, member, step);
}

bool sm_has_posts(struct sm_team *team, uint64_t step, int *seen)
{
    for (; *seen < team->size - 1; ++*seen)
        if (!sm_has_post(team, sm_after(team, team->rank, *seen + 1), step))
            return false;
    *seen = 0;
    return true;
}

bool sm_relay(struct sm_team *team, const char *data, size_t bytes, size_t total, uint64_t to,
              int root)
{
    const struct sm_draft draft = sm_begin(team, to, bytes);
    if (!draft.data)
        return false;
    opal_copy(draft.data, data, bytes);
    sm_publish(team, &draft, total, (struct sm_readers){SM_FOLLOWERS, .root = root});
    return true;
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
    if (!team->is_polled)
        sm_messages_leave(team);
    sm_messages_drop(team, team->step);
    if (team->error != WEFT_OK)
        sm_messages_drop(team, UINT64_MAX);
    team->is_irregular = team->slots == 0 || !opal_list_is_empty(&team->messages);
    return team->error;
}
