/* Windows that lie wholly in one shared segment. No call needs the target's help. The segment holds
 * the header, each member's state, each member's row of posts, and then the members' parts. */
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "mca/base/mca.h"
#include "mca/osc/osc.h"
#include "opal/shm/bell.h"

enum { CALLS_PER_PASS = 32, SPINS_BEFORE_YIELD = 200, WORD_BITS = 64 };

struct header {
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint64_t arrivals; /* at all fences so far */
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint32_t sleepers;
};

/* The lock serves tickets in order, so that an origin that polls cannot starve one that writes. */
struct member {
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint64_t tickets;
    _Atomic uint64_t admitted; /* a shared ticket's turn: all before it are in, or gone */
    _Atomic uint64_t released; /* an exclusive one's: all before it are gone */
    _Alignas(OPAL_FALSE_SHARING) atomic_bool is_accumulating;
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint64_t completions;
};

struct window {
    struct osc_window base;
    struct opal_segment segment;
    struct header *header;
    struct member *members;
    _Atomic uint64_t *posts; /* in the origin's row, the bit of each target that has posted */
    uint64_t arrivals, collected;
    unsigned calls;
};

static struct window *window_of(struct osc_window *base)
{
    return opal_container_of(base, struct window, base);
}

struct threshold {
    _Atomic uint64_t *counter;
    uint64_t least;
};

/* This acquire pairs with the release in `advance`. */
static bool is_reached(void *argument)
{
    const struct threshold *threshold = argument;
    return atomic_load_explicit(threshold->counter, memory_order_acquire) >= threshold->least;
}

static void wait_on(struct window *window, int rank, pml_condition *is_met, void *argument)
{
    const struct pml_route awaited = {window->base.team, PML_CHANNEL_WINDOW, rank, 0};
    pml_wait_on(&awaited, is_met, argument, &window->header->sleepers);
}

static void await(struct window *window, _Atomic uint64_t *counter, uint64_t least)
{
    struct threshold threshold = {counter, least};
    if (!is_reached(&threshold))
        wait_on(window, PML_ANY_SOURCE, is_reached, &threshold);
}

static void advance(_Atomic uint64_t *counter)
{
    atomic_fetch_add_explicit(counter, 1, memory_order_release);
}

static void notify(struct window *window)
{
    pml_notify_shared(window->base.team, &window->header->sleepers);
}

/* A loop that polls a window may wait for a rank that in turn waits for this one's messages. */
static void progress_sometimes(struct window *window)
{
    if (opal_unlikely(++window->calls % CALLS_PER_PASS == 0))
        pml_progress_or_yield(window->base.team->worker);
}

/* One lock for each target makes accumulates of every type and length atomic against each other.
 * Its holder never waits, so there is no need to progress. */
static weft_status access_target(struct osc_window *base, const struct osc_access *access)
{
    atomic_bool *is_held = &window_of(base)->members[access->rank].is_accumulating;
    while (atomic_exchange_explicit(is_held, true, memory_order_acquire))
        for (unsigned spins = 0; atomic_load_explicit(is_held, memory_order_relaxed); spins++) {
            if (spins < SPINS_BEFORE_YIELD)
                opal_cpu_relax();
            else
                sched_yield();
        }
    osc_apply(access);
    atomic_store_explicit(is_held, false, memory_order_release);
    return WEFT_OK;
}

static weft_status fence(struct osc_window *base)
{
    struct window *window = window_of(base);
    window->arrivals += (uint64_t)base->team->size;
    advance(&window->header->arrivals);
    if (is_reached(&(struct threshold){&window->header->arrivals, window->arrivals}))
        notify(window);
    else
        await(window, &window->header->arrivals, window->arrivals);
    return WEFT_OK;
}

static size_t row_words(int members)
{
    return opal_align_up((size_t)members, (size_t)OPAL_FALSE_SHARING * 8) / WORD_BITS;
}

struct post {
    _Atomic uint64_t *word;
    uint64_t bit;
};

static struct post post_of(const struct window *window, int origin, int target)
{
    const size_t row = (size_t)origin * row_words(window->base.team->size);
    return (struct post){&window->posts[row + target / WORD_BITS], UINT64_C(1)
                                                                       << target % WORD_BITS};
}

static weft_status post(struct osc_window *base, const struct osc_group *origins)
{
    for (int i = 0; i < origins->size; i++) {
        const struct post flag = post_of(window_of(base), origins->ranks[i], base->team->rank);
        atomic_fetch_or_explicit(flag.word, flag.bit, memory_order_release);
    }
    notify(window_of(base));
    return WEFT_OK;
}

static bool is_posted(void *argument)
{
    const struct post *flag = argument;
    return atomic_load_explicit(flag->word, memory_order_acquire) & flag->bit;
}

static weft_status start(struct osc_window *base, const struct osc_group *targets)
{
    struct window *window = window_of(base);
    for (int i = 0; i < targets->size; i++) {
        struct post flag = post_of(window, base->team->rank, targets->ranks[i]);
        if (!is_posted(&flag))
            wait_on(window, targets->ranks[i], is_posted, &flag);
        atomic_fetch_and_explicit(flag.word, ~flag.bit, memory_order_relaxed);
    }
    return WEFT_OK;
}

static weft_status complete(struct osc_window *base, const struct osc_group *targets)
{
    for (int i = 0; i < targets->size; i++)
        advance(&window_of(base)->members[targets->ranks[i]].completions);
    notify(window_of(base));
    return WEFT_OK;
}

static bool collect(struct osc_window *base, int origins, bool waits)
{
    struct window *window = window_of(base);
    struct threshold all = {&window->members[base->team->rank].completions,
                            window->collected + (uint64_t)origins};
    if (waits) {
        await(window, all.counter, all.least);
    } else if (!is_reached(&all)) {
        pml_progress_or_yield(base->team->worker);
        return false;
    }
    window->collected = all.least;
    return true;
}

static void lock_member(struct window *window, struct member *member, enum osc_lock kind)
{
    const uint64_t ticket = atomic_fetch_add_explicit(&member->tickets, 1, memory_order_relaxed);
    await(window, kind == OSC_LOCK_SHARED ? &member->admitted : &member->released, ticket);
    if (kind == OSC_LOCK_SHARED) {
        advance(&member->admitted);
        notify(window);
    }
}

static weft_status lock(struct osc_window *base, int rank, enum osc_lock kind)
{
    const int last = rank == OSC_ALL_RANKS ? base->team->size - 1 : rank;
    for (int i = rank == OSC_ALL_RANKS ? 0 : rank; i <= last; i++)
        lock_member(window_of(base), &window_of(base)->members[i], kind);
    return WEFT_OK;
}

static weft_status unlock(struct osc_window *base, int rank, enum osc_lock kind)
{
    struct window *window = window_of(base);
    const int last = rank == OSC_ALL_RANKS ? base->team->size - 1 : rank;
    for (int i = rank == OSC_ALL_RANKS ? 0 : rank; i <= last; i++) {
        if (kind == OSC_LOCK_EXCLUSIVE)
            advance(&window->members[i].admitted);
        /* Sequentially consistent, as the epoch's stores must be visible when this returns. */
        atomic_fetch_add_explicit(&window->members[i].released, 1, memory_order_seq_cst);
    }
    notify(window);
    progress_sometimes(window);
    return WEFT_OK;
}

static void sync_memory(struct osc_window *base)
{
    opal_full_fence();
    progress_sometimes(window_of(base));
}

static weft_status flush(struct osc_window *base, int rank, bool is_local)
{
    (void)rank;
    (void)is_local;
    sync_memory(base);
    return WEFT_OK;
}

/* Gives the segment's size, or 0 if that overflows. With a `segment` it also sets the addresses. */
static size_t lay_out(struct window *window, char *segment)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), members = (size_t)window->base.team->size;
    struct osc_target *targets = window->base.targets;
    const size_t posts = sizeof(struct header) + members * sizeof(struct member);
    size_t end = opal_align_up(posts + members * row_words((int)members) * sizeof(uint64_t), page);
    bool has_gaps = true;
    for (size_t i = 0; i < members; i++)
        has_gaps &= window->base.flavor == OSC_ALLOCATE || targets[i].allows_gaps;
    for (size_t i = 0; i < members; i++) {
        if (segment) {
            targets[i].base = has_gaps && targets[i].size == 0 ? NULL : segment + end;
            targets[i].is_mapped = true;
        }
        if (end > PTRDIFF_MAX || targets[i].size > PTRDIFF_MAX - end)
            return 0;
        end = opal_align_up(end + targets[i].size, has_gaps ? page : 1);
    }
    if (segment) {
        window->header = (void *)segment;
        window->members = (void *)(window->header + 1);
        window->posts = (void *)(segment + posts);
    }
    return end;
}

static weft_status create(const struct osc_window *draft, struct osc_window **made)
{
    if ((draft->flavor != OSC_ALLOCATE && draft->flavor != OSC_SHARED) ||
        (draft->team->size > 1 && !pml_team_shares_memory(draft->team)))
        return WEFT_ERR_UNSUPPORTED;
    struct window fresh = {.base = *draft};
    const size_t size = lay_out(&fresh, NULL);
    if (size == 0)
        return WEFT_ERR_NO_MEMORY;
    /* A member without memory still takes part, so that the others hear of it. */
    struct window *window = malloc(sizeof *window);
    const weft_status status = coll_share_segment(draft->team, &fresh.segment, window ? size : 0);
    if (status != WEFT_OK || !window) {
        opal_segment_destroy(&fresh.segment);
        free(window);
        return status;
    }
    *window = fresh;
    lay_out(window, window->segment.base);
    coll_team_retain(draft->team);
    *made = &window->base;
    return WEFT_OK;
}

static weft_status destroy(struct osc_window *base)
{
    fence(base);
    opal_segment_destroy(&window_of(base)->segment);
    coll_team_release(base->team);
    free(window_of(base));
    return WEFT_OK;
}

static const struct osc_ops ops = {
    .create = create,
    .destroy = destroy,
    .access = access_target,
    .fence = fence,
    .post = post,
    .start = start,
    .complete = complete,
    .collect = collect,
    .lock = lock,
    .unlock = unlock,
    .flush = flush,
    .sync = sync_memory,
};

MCA_COMPONENT(osc, sm, .priority = 100, .ops = &ops);
