/* Fences, and post, start, complete and wait: counters and flags in the segment. */
#include "mca/osc/sm/sm.h"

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

/* `rank` is whom the report of a stuck job names, or PML_ANY_SOURCE. */
static weft_status wait_on(struct sm_window *window, int rank, pml_condition *is_met,
                           void *argument)
{
    const struct pml_route awaited = {window->base.team, PML_CHANNEL_WINDOW, rank, 0};
    return pml_wait_on(&awaited, is_met, argument, &window->header->sleepers);
}

/* Until the counter, which others advance with release order, is at least `least`. */
static weft_status await(struct sm_window *window, _Atomic uint64_t *counter, uint64_t least)
{
    struct threshold threshold = {counter, least};
    return is_reached(&threshold) ? WEFT_OK
                                  : wait_on(window, PML_ANY_SOURCE, is_reached, &threshold);
}

static void advance(_Atomic uint64_t *counter)
{
    atomic_fetch_add_explicit(counter, 1, memory_order_release);
}

weft_status sm_fence(struct osc_window *base)
{
    struct sm_window *window = sm_window_of(base);
    /* After a fence that failed, a further arrival would count for a member that never came. */
    if (opal_unlikely(base->team->error != WEFT_OK))
        return base->team->error;
    window->arrivals += (uint64_t)base->team->size;
    advance(&window->header->arrivals);
    if (!is_reached(&(struct threshold){&window->header->arrivals, window->arrivals}))
        return await(window, &window->header->arrivals, window->arrivals);
    sm_notify(window);
    return WEFT_OK;
}

struct post {
    _Atomic uint64_t *word;
    uint64_t bit;
};

static struct post post_of(const struct sm_window *window, int origin, int target)
{
    _Atomic uint64_t *row = &window->posts[(size_t)origin * sm_row_words(window->base.team->size)];
    return (struct post){&row[target / SM_WORD_BITS], UINT64_C(1) << target % SM_WORD_BITS};
}

weft_status sm_post(struct osc_window *base, const struct osc_group *origins)
{
    struct sm_window *window = sm_window_of(base);
    for (int i = 0; i < origins->size; i++) {
        const struct post flag = post_of(window, origins->ranks[i], base->team->rank);
        atomic_fetch_or_explicit(flag.word, flag.bit, memory_order_release);
    }
    sm_notify(window);
    return WEFT_OK;
}

static bool is_posted(void *argument)
{
    const struct post *flag = argument;
    return atomic_load_explicit(flag->word, memory_order_acquire) & flag->bit;
}

weft_status sm_start(struct osc_window *base, const struct osc_group *targets)
{
    struct sm_window *window = sm_window_of(base);
    for (int i = 0; i < targets->size; i++) {
        struct post flag = post_of(window, base->team->rank, targets->ranks[i]);
        const weft_status status =
            is_posted(&flag) ? WEFT_OK : wait_on(window, targets->ranks[i], is_posted, &flag);
        if (status != WEFT_OK)
            return status;
        atomic_fetch_and_explicit(flag.word, ~flag.bit, memory_order_relaxed);
    }
    return WEFT_OK;
}

weft_status sm_complete(struct osc_window *base, const struct osc_group *targets)
{
    struct sm_window *window = sm_window_of(base);
    for (int i = 0; i < targets->size; i++)
        advance(&window->members[targets->ranks[i]].completions);
    sm_notify(window);
    return base->team->error;
}

weft_status sm_collect(struct osc_window *base, int origins, bool waits)
{
    struct sm_window *window = sm_window_of(base);
    struct threshold all = {&window->members[base->team->rank].completions,
                            window->collected + (uint64_t)origins};
    if (!waits && !is_reached(&all)) {
        pml_progress_or_yield(base->team->worker);
        return base->team->error != WEFT_OK ? base->team->error : WEFT_IN_PROGRESS;
    }
    window->collected = all.least;
    return await(window, all.counter, all.least);
}
