/* The host's pool. Its segment holds a header with two bitmaps, the blocks, and then the regions.
 * Allocation takes no lock, so a process that stops or dies holds up no other. */
#include "mca/coll/pool.h"

#include <errno.h>
#include <stdlib.h>

#include "mca/coll/base/share.h"
#include "mca/pml/fault/fault.h"
#include "opal/fd.h"

enum {
    GRANULE = OPAL_FALSE_SHARING,
    SHARE_SIZE = COLL_POOL_BLOCK_BYTES + COLL_POOL_REGION_SIZE,
    WORD_BITS = 64,
    MEMBER_BITS = 20 /* a vote has a member below a pool's id */
};

struct header {
    uint64_t id; /* random, above 0; of two pools the higher one wins */
    _Alignas(GRANULE) _Atomic uint64_t bitmaps[]; /* a bit for each granule, then for each region */
};

/* In the granule before a block. The last bytes of its last one say which members have let go. */
struct prefix {
    _Atomic uint32_t holders;
    size_t granules;
};

struct bitmap {
    _Atomic uint64_t *words;
    size_t bits;
};

struct coll_pool {
    struct coll_pool *next;
    struct opal_segment segment;
    uint64_t id;
    struct bitmap granules, regions;
    size_t uses; /* our blocks and regions, and allocations that are under way */
};

static struct coll_pool *pools; /* by falling id */

/* Bitmaps */

/* The bits of the word at `at` that lie from there up to `end`. */
static uint64_t mask_of(size_t at, size_t end)
{
    const size_t count = opal_min(end - at, WORD_BITS - at % WORD_BITS);
    return UINT64_MAX >> (WORD_BITS - count) << at % WORD_BITS;
}

static size_t next_word(size_t at)
{
    return (at / WORD_BITS + 1) * WORD_BITS;
}

/* The release pairs with the acquire in set_bits. */
static void clear_bits(struct bitmap map, size_t start, size_t end)
{
    for (size_t at = start; at < end; at = next_word(at))
        atomic_fetch_and_explicit(&map.words[at / WORD_BITS], ~mask_of(at, end),
                                  memory_order_release);
}

/* All or none: false if another process got to one of them first. */
static bool set_bits(struct bitmap map, size_t start, size_t end)
{
    for (size_t at = start; at < end; at = next_word(at)) {
        const uint64_t mask = mask_of(at, end);
        const uint64_t before =
            atomic_fetch_or_explicit(&map.words[at / WORD_BITS], mask, memory_order_acquire);
        if (before & mask) {
            atomic_fetch_and_explicit(&map.words[at / WORD_BITS], ~(mask & ~before),
                                      memory_order_relaxed);
            clear_bits(map, start, at);
            return false;
        }
    }
    return true;
}

/* Sets the first run of `count` clear bits, so that the pages in use stay few. Returns where it
 * starts, or `map.bits`. */
static size_t claim(struct bitmap map, size_t count)
{
    for (size_t start = 0, at = 0; start + count <= map.bits;) {
        if (at >= start + count) {
            if (set_bits(map, start, start + count))
                return start;
            at = start;
        }
        const uint64_t word =
            atomic_load_explicit(&map.words[at / WORD_BITS], memory_order_relaxed);
        const uint64_t taken = word == UINT64_MAX ? word : word & mask_of(at, start + count);
        if (taken)
            start = next_word(at) - (size_t)__builtin_clzll(taken);
        at = taken ? start : opal_min(next_word(at), start + count);
    }
    return map.bits;
}

/* Mappings */

static struct coll_pool *find(uint64_t id)
{
    struct coll_pool *pool = pools;
    while (pool && pool->id != id)
        pool = pool->next;
    return pool;
}

/* Takes over the segment. It keeps the descriptor, to pass the pool on. */
static struct coll_pool *adopt(struct opal_segment *segment)
{
    struct header *header = segment->base;
    struct coll_pool *pool = find(header->id); /* another thread's team may have brought it */
    if (pool || !(pool = malloc(sizeof *pool))) {
        opal_segment_destroy(segment);
        return pool;
    }
    const size_t shares = segment->size / SHARE_SIZE;
    const size_t granules = shares * (COLL_POOL_BLOCK_BYTES / GRANULE);
    struct coll_pool **place = &pools;
    while (*place && (*place)->id > header->id)
        place = &(*place)->next;
    *pool = (struct coll_pool){.next = *place,
                               .segment = *segment,
                               .id = header->id,
                               .granules = {header->bitmaps, granules},
                               .regions = {header->bitmaps + granules / WORD_BITS, shares}};
    pool->segment.fd = opal_fd_move_up(segment->fd);
    *place = pool;
    return pool;
}

static struct coll_pool *create(const struct pml_team *team)
{
    const size_t shares = opal_max(team->worker->job->local_size, (size_t)team->size);
    struct opal_segment segment;
    if (opal_segment_create(&segment, shares * SHARE_SIZE) != WEFT_OK) {
        coll_base_warn_of_sharing(errno);
        return NULL;
    }
    struct header *header = segment.base;
    opal_random(&header->id, sizeof header->id);
    header->id = header->id >> MEMBER_BITS | 1;
    struct coll_pool *pool = adopt(&segment);
    if (pool) {
        const char *end = (const char *)(pool->regions.words + shares / WORD_BITS + 1);
        claim(pool->granules, (size_t)(end - coll_pool_base(pool)) / GRANULE + 1);
    }
    return pool;
}

static struct coll_pool *begin_use(struct coll_pool *pool)
{
    if (pool)
        pool->uses++;
    return pool;
}

/* Every spawned job may bring a pool, so those that have lost a vote go once they are unused. */
static void end_use(struct coll_pool *used)
{
    if (!used || --used->uses > 0)
        return;
    for (struct coll_pool **place = &pools->next; *place;) {
        struct coll_pool *pool = *place;
        if (pool->uses > 0) {
            place = &pool->next;
            continue;
        }
        *place = pool->next;
        opal_segment_destroy(&pool->segment);
        free(pool);
    }
}

void coll_base_close_pools(void)
{
    while (pools) {
        struct coll_pool *pool = pools;
        pools = pool->next;
        opal_segment_destroy(&pool->segment);
        free(pool);
    }
}

char *coll_pool_base(const struct coll_pool *pool)
{
    return pool->segment.base;
}

/* Regions */

static char *first_region(const struct coll_pool *pool)
{
    return coll_pool_base(pool) + pool->granules.bits * GRANULE;
}

char *coll_pool_take_region(struct coll_pool *pool)
{
    const size_t index = claim(pool->regions, 1);
    if (index == pool->regions.bits)
        return NULL;
    return first_region(begin_use(pool)) + index * COLL_POOL_REGION_SIZE;
}

void coll_pool_return_region(struct coll_pool *pool, const char *region)
{
    const size_t index = (size_t)(region - first_region(pool)) / COLL_POOL_REGION_SIZE;
    clear_bits(pool->regions, index, index + 1);
    end_use(pool);
}

/* Blocks */

static struct prefix *prefix_at(const struct coll_pool *pool, size_t offset)
{
    return (void *)(coll_pool_base(pool) + offset - GRANULE);
}

/* Returns the block's offset, or 0 if the pool is full. */
static size_t reserve(struct coll_pool *pool, int holders, const struct coll_pool_request *request)
{
    const size_t size = opal_align_up(request->size + (size_t)holders, GRANULE);
    const size_t granules = 1 + size / GRANULE;
    const struct bitmap allowed = {pool->granules.words, pool->granules.bits >> request->is_spare};
    const size_t first = claim(allowed, granules);
    if (first == allowed.bits)
        return 0;
    const size_t offset = (first + 1) * GRANULE;
    struct prefix *prefix = prefix_at(pool, offset);
    atomic_store_explicit(&prefix->holders, (uint32_t)holders, memory_order_relaxed);
    prefix->granules = granules;
    memset(coll_pool_base(pool) + offset, 0, size);
    opal_copy(coll_pool_base(pool) + offset, request->initial, request->initial_size);
    return offset;
}

static void let_go(struct coll_pool *pool, size_t offset, int holders)
{
    struct prefix *prefix = prefix_at(pool, offset);
    const size_t first = offset / GRANULE - 1;
    if (atomic_fetch_sub_explicit(&prefix->holders, (uint32_t)holders, memory_order_acq_rel) ==
        (uint32_t)holders)
        clear_bits(pool->granules, first, first + prefix->granules);
}

/* The words of a vote. After the allreduce, each is the largest of all members'. */
enum {
    ID_AND_MEMBER, /* the best pool, and a member that has it */
    INVERSE_ID,    /* and so the worst */
    OFFSET         /* from member 0 */
};

struct coll_spreading {
    struct coll_sharing sharing;
    struct opal_segment segment;
};

static void switch_to(struct coll_pool_request *request, struct coll_pool *pool)
{
    struct coll_pool *earlier = request->tried;
    request->tried = begin_use(pool);
    end_use(earlier);
}

/* Takes in the pool that has arrived, if one has. */
static void end_spreading(struct coll_pool_request *request)
{
    struct coll_spreading *spreading = request->spreading;
    if (!spreading)
        return;
    coll_base_end_sharing(&spreading->sharing);
    if (!request->tried && spreading->segment.base)
        switch_to(request, adopt(&spreading->segment));
    free(spreading);
    request->spreading = NULL;
}

static coll_later_writer count_votes;

/* Allocates from the pool that is being tried, which may be NULL. */
static void vote(struct coll_plan *plan, struct coll_pool_request *request)
{
    struct coll_pool *pool = request->tried;
    const uint64_t id = pool ? pool->id : 0;
    request->reserved = pool && plan->rank == 0 ? reserve(pool, plan->size, request) : 0;
    request->vote[ID_AND_MEMBER] = id ? id << MEMBER_BITS | (uint64_t)plan->rank : 0;
    request->vote[INVERSE_ID] = ~id;
    request->vote[OFFSET] = request->reserved;
    coll_plan_run(plan, plan->team,
                  &(struct coll_args){.kind = COLL_ALLREDUCE,
                                      .in_place = true,
                                      .reduction = {.input = request->vote,
                                                    .output = request->vote,
                                                    .count = opal_count_of(request->vote),
                                                    .type = opal_datatype_of(OPAL_UINT64),
                                                    .op = opal_op_of(OPAL_MAX)}});
    coll_plan_later(plan, count_votes, request);
}

static void vote_again(struct coll_plan *plan, void *state)
{
    struct coll_pool_request *request = state;
    const bool has_succeeded = request->spreading->sharing.has_succeeded;
    end_spreading(request);
    if (has_succeeded)
        vote(plan, request);
}

/* Gives all members the pool that won the vote, or else one that member 0 makes. */
static void spread(struct coll_plan *plan, struct coll_pool_request *request)
{
    const uint64_t id = request->vote[ID_AND_MEMBER] >> MEMBER_BITS;
    const int giver = (int)(request->vote[ID_AND_MEMBER] % (1 << MEMBER_BITS));
    struct coll_pool *pool = find(id);
    if (id == 0 && plan->rank == giver)
        pool = pools ? pools : create(plan->team); /* another team may have one by now */
    switch_to(request, pool);
    request->has_spread = true;
    struct coll_spreading *spreading = request->spreading = malloc(sizeof *spreading);
    if (!spreading) {
        plan->status = WEFT_ERR_NO_MEMORY;
        return;
    }
    *spreading = (struct coll_spreading){
        .sharing = {.segment = &spreading->segment, .giver = giver, .size = COLL_ANY_SIZE},
        .segment = pool ? pool->segment : (struct opal_segment){0}};
    coll_base_plan_sharing(plan, &spreading->sharing);
    coll_plan_later(plan, vote_again, request);
}

static void count_votes(struct coll_plan *plan, void *state)
{
    struct coll_pool_request *request = state;
    struct coll_pool *pool = request->tried;
    const uint64_t *vote = request->vote;
    /* After a failure other members may be using the block, so it stays reserved. */
    if (plan->outcome != WEFT_OK)
        return;
    if (pool && vote[ID_AND_MEMBER] >> MEMBER_BITS == ~vote[INVERSE_ID]) {
        request->status = vote[OFFSET] ? WEFT_OK : WEFT_ERR_LIMIT;
        if (vote[OFFSET])
            request->block = (struct coll_pool_block){
                begin_use(pool), coll_pool_base(pool) + vote[OFFSET], plan->rank};
        return;
    }
    if (pool && request->reserved)
        let_go(pool, request->reserved, plan->size);
    if (!request->has_spread)
        spread(plan, request);
}

static void try_best_pool(struct coll_plan *plan, void *request)
{
    switch_to(request, pools);
    vote(plan, request);
}

void coll_plan_pool_request(struct coll_plan *plan, struct coll_pool_request *request)
{
    request->status = WEFT_ERR_UNSUPPORTED;
    if (plan->use == COLL_PERSISTENT) /* it may never be started */
        coll_plan_later(plan, try_best_pool, request);
    else
        try_best_pool(plan, request);
}

void coll_pool_end_request(struct coll_pool_request *request)
{
    end_spreading(request);
    switch_to(request, NULL);
}

weft_status coll_pool_allocate(struct pml_team *team, size_t size, const void *initial,
                               size_t initial_size, struct coll_pool_block *block)
{
    struct coll_pool_request request = {
        .size = size, .initial = initial, .initial_size = initial_size};
    struct coll_plan *plan = coll_plan_begin(team, COLL_BLOCKING);
    weft_status status = WEFT_ERR_NO_MEMORY;
    if (plan) {
        coll_plan_pool_request(plan, &request);
        status = coll_plan_execute(plan);
        coll_pool_end_request(&request);
    }
    if (status == WEFT_ERR_NO_MEMORY)
        coll_abort_for_memory(team->size);
    if (status != WEFT_OK)
        coll_pool_release(&request.block);
    *block = request.block;
    return status == WEFT_OK ? request.status : status;
}

/* The caller holds the block, so it is still the team's. */
static void let_go_once(const struct coll_pool_block *block, int member)
{
    const size_t offset = (size_t)((char *)block->base - coll_pool_base(block->pool));
    struct prefix *prefix = prefix_at(block->pool, offset);
    atomic_bool *end = (void *)((char *)prefix + prefix->granules * GRANULE);
    if (!atomic_exchange_explicit(end - 1 - member, true, memory_order_relaxed))
        let_go(block->pool, offset, 1);
}

void coll_pool_release_for_the_dead(const struct coll_pool_block *block,
                                    const struct pml_team *team)
{
    for (int member = 0; block->base && team->is_impaired && member < team->size; member++)
        if (pml_has_died(team->worker, pml_group_member(team->group, member)))
            let_go_once(block, member);
}

void coll_pool_release(struct coll_pool_block *block)
{
    if (!block->base)
        return;
    let_go_once(block, block->member);
    end_use(block->pool);
    block->base = NULL;
}
