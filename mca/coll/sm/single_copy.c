#include "mca/coll/sm/single_copy.h"

#include <float.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "opal/clock.h"
#include "opal/shm/huge.h"
#include "opal/shm/views.h"

enum {
    SIZE_CLASSES = 8, /* each for twice the size of the one before */
    /* A way finds the caches as the other has left them, and can take so many calls to recover. */
    WARMING_CALLS = 6,
    LAP_CALLS_MAX = 32,
    /* A job's first calls are seldom typical, so a choice is soon put to the test again. */
    FIRST_TRIAL_GAP = 8,
    TRIALS_TO_SETTLE = 4,
    TRIAL_GAP_MIN = 64,
    TRIAL_GAP_PER_LOSS = 384, /* so trials of a slower way add about 1% */
    /* Huge pages gain a collective less than a message: the kernel copies only the others' parts,
     * and posts, which gain nothing, are often as quick. */
    HUGE_DISCOUNT = 4
};

/* What calls of one kind and size cost, by posts and by the kernel. */
struct sm_cost {
    float ns_per_byte[2]; /* 0 until known */
    uint16_t calls;       /* since the way changed */
    uint8_t trials;       /* since the preference changed, up to TRIALS_TO_SETTLE */
    bool prefers_kernel, is_on_trial;
};

struct costs {
    struct sm_cost of[SIZE_CLASSES][2]; /* the last index: on huge pages */
};

/* Its parts are NULL until needed. */
struct sm_copier {
    bool has_failed;
    struct sm_cost *timed; /* that of the present call, if this member times it */
    uint64_t began;
    struct costs *costs[SM_TRAFFICS];
    struct opal_views *views[]; /* by member */
};

/* The post of the first step. */
struct offer {
    bool is_mapped, suits_kernel, is_huge;
    bool chooses_kernel[2];
    uint64_t time; /* by opal_now_ns */
};

_Atomic uint64_t sm_mapped_bytes, sm_kernel_bytes;

static struct sm_copier *copier_of(struct sm_team *team)
{
    const size_t bytes = sizeof *team->copier + (size_t)team->size * sizeof(void *);
    if (!team->copier)
        team->copier = memset(sm_allocate(team->size, bytes), 0, bytes);
    return team->copier;
}

void sm_copier_destroy(struct sm_team *team)
{
    for (int member = 0; team->copier && member < team->size; member++) {
        if (team->copier->views[member])
            opal_views_clear(team->copier->views[member]);
        free(team->copier->views[member]);
    }
    for (int traffic = 0; team->copier && traffic < SM_TRAFFICS; traffic++)
        free(team->copier->costs[traffic]);
    free(team->copier);
}

/* Reading */

static const char *find_view(struct sm_team *team, int member, const struct sm_source *source,
                             size_t offset, size_t length)
{
    struct opal_views **views = &copier_of(team)->views[member];
    if (source->extent.length == 0 || (!*views && !(*views = calloc(1, sizeof **views))))
        return NULL;
    return opal_views_find(*views, (pid_t)source->pid, &source->extent, source->address + offset,
                           length);
}

static bool copy_by_kernel(const struct sm_source *source, size_t offset, size_t length, char *to)
{
    uint64_t probe = ~source->probe;
    const struct iovec here[] = {{&probe, sizeof probe}, {to, length}};
    const struct iovec there[] = {
        {opal_displace(NULL, (ptrdiff_t)source->probe_address), sizeof probe},
        {opal_displace(NULL, (ptrdiff_t)(source->address + offset)), length}};
    return process_vm_readv((pid_t)source->pid, here, 2, there, 2, 0) ==
               (ssize_t)(sizeof probe + length) &&
           probe == source->probe;
}

static void count(_Atomic uint64_t *counter, size_t bytes)
{
    atomic_fetch_add_explicit(counter, bytes, memory_order_relaxed);
}

const char *sm_peek(struct sm_team *team, int member, size_t offset, size_t length, char *room)
{
    const struct sm_source source = team->block->members[member].source;
    if (offset > source.length || length > source.length - offset)
        return NULL;
    const char *mapped = find_view(team, member, &source, offset, length);
    if (mapped) {
        count(&sm_mapped_bytes, length);
        return mapped;
    }
    if (!room || !team->module.team->worker->allows_single_copy ||
        !copy_by_kernel(&source, offset, length, room))
        return NULL;
    count(&sm_kernel_bytes, length);
    return room;
}

/* Choosing. Every now and then the slower way gets a trial, since costs change with the placement
 * of ranks and pages, and with what the program does to its buffers. */

static unsigned gap_of(const struct sm_cost *cost, size_t bytes)
{
    const float other = cost->ns_per_byte[!cost->prefers_kernel];
    /* Posts go first, for a whole lap of the ring, in which their readers take page faults. */
    if (other == 0)
        return WARMING_CALLS + (unsigned)opal_min(SM_WIDE_RING_SIZE / bytes, LAP_CALLS_MAX);
    const float loss = other / cost->ns_per_byte[cost->prefers_kernel] - 1;
    const float gap = TRIAL_GAP_MIN + loss * TRIAL_GAP_PER_LOSS;
    const unsigned most = (unsigned)FIRST_TRIAL_GAP << 2 * cost->trials;
    return gap < (float)most ? (unsigned)gap : most;
}

static bool chooses_kernel(const struct sm_cost *cost)
{
    return cost->prefers_kernel != cost->is_on_trial;
}

static void note_cost(struct sm_cost *cost, uint64_t ns, size_t bytes)
{
    const float ns_per_byte = (float)(ns + 1) / (float)bytes;
    float *known = &cost->ns_per_byte[chooses_kernel(cost)];
    const bool is_first = *known == 0 || (cost->is_on_trial && cost->calls == 0);
    const bool may_be_cold = ++cost->calls < WARMING_CALLS;
    const bool improves = is_first || ns_per_byte < *known * 0.95F;
    /* A call can be held up for any time, so a cost rises only slowly. */
    const float most = is_first ? FLT_MAX : may_be_cold ? *known : *known * 1.1F;
    *known = ns_per_byte < most ? ns_per_byte : most;
    if (cost->is_on_trial && may_be_cold && improves)
        return;
    const float other = cost->ns_per_byte[!cost->prefers_kernel];
    if (other > 0 && other < cost->ns_per_byte[cost->prefers_kernel]) {
        cost->prefers_kernel = !cost->prefers_kernel;
        cost->is_on_trial = false;
        cost->calls = cost->trials = 0;
    } else if (cost->is_on_trial || cost->calls >= gap_of(cost, bytes)) {
        cost->trials += cost->is_on_trial && cost->trials < TRIALS_TO_SETTLE;
        cost->is_on_trial = !cost->is_on_trial;
        cost->calls = 0;
    }
}

static struct sm_cost *costs_of(struct sm_team *team, const struct sm_long_call *call)
{
    const size_t doublings =
        (size_t)(63 - __builtin_clzll(call->bytes / team->tuning.single_copy_min));
    struct costs **costs = &copier_of(team)->costs[call->traffic];
    if (!*costs)
        *costs = memset(sm_allocate(team->size, sizeof **costs), 0, sizeof **costs);
    return (*costs)->of[opal_min(doublings, SIZE_CLASSES - 1)];
}

/* Offering */

/* Gives whether the buffer is in the heap. */
static bool describe_source(struct sm_team *team, struct opal_buffer buffer)
{
    /* In private memory, since any process of the host might have the pool at the same address. */
    static uint64_t probe, pid;
    while (!probe) {
        opal_random(&probe, sizeof probe);
        pid = (uint64_t)getpid();
    }
    struct sm_source source = {(uintptr_t)buffer.base, buffer.bytes, .pid = pid, .probe = probe,
                               .probe_address = (uintptr_t)&probe};
    const bool is_mapped =
        buffer.bytes == 0 || opal_heap_describe(buffer.base, buffer.bytes, &source.extent);
    /* The next post publishes it. Those who read the last one have confirmed since. */
    team->own->source = source;
    return is_mapped;
}

bool sm_offer_mapped(struct sm_team *team, struct opal_buffer source)
{
    return !source.type && !copier_of(team)->has_failed && team->error == WEFT_OK &&
           describe_source(team, source);
}

static bool post_offer(struct sm_team *team, const struct sm_long_call *call, uint64_t step)
{
    const struct sm_draft draft = sm_begin(team, step, sizeof(struct offer));
    if (!draft.data)
        return false;
    const struct sm_cost *costs = costs_of(team, call);
    struct offer offer = {
        .chooses_kernel = {chooses_kernel(&costs[false]), chooses_kernel(&costs[true])}};
    if (call->is_plain && !team->copier->has_failed && team->error == WEFT_OK) {
        offer.is_mapped = describe_source(team, call->source);
        offer.suits_kernel = team->module.team->worker->allows_single_copy &&
                             (call->traffic < SM_ALLREDUCES || team->tuning.reduces_by_kernel);
        offer.is_huge =
            offer.is_mapped ||
            (offer.suits_kernel &&
             opal_huge_note_lesser_use(call->source.base, call->source.bytes, HUGE_DISCOUNT));
    }
    offer.time = opal_now_ns();
    memcpy(draft.data, &offer, sizeof offer);
    sm_publish(team, &draft, call->bytes, (struct sm_readers){.member = SM_EVERYBODY});
    return true;
}

static weft_status agree_on_way(struct sm_team *team, struct sm_cursor *at,
                                const struct sm_long_call *call)
{
    const uint64_t step = team->step + 1;
    if (at->posted < step && !post_offer(team, call, step))
        return WEFT_IN_PROGRESS;
    at->posted = step;
    if (team->is_polled && !sm_has_posts(team, step, &at->seen))
        return WEFT_IN_PROGRESS;
    struct offer all = {true, true, true, .time = 0};
    bool agree = true;
    for (int member = 0; member < team->size; member++) {
        const struct sm_post post = sm_read(team, member, step);
        struct offer offer = {0};
        if (post.total == call->bytes)
            memcpy(&offer, post.data, sizeof offer);
        agree &= post.total == call->bytes;
        all.is_mapped &= offer.is_mapped;
        all.suits_kernel &= offer.suits_kernel;
        all.is_huge &= offer.is_huge;
        all.time = offer.time > all.time ? offer.time : all.time;
        if (member == call->timer)
            memcpy(all.chooses_kernel, offer.chooses_kernel, sizeof all.chooses_kernel);
    }
    sm_all_have_entered(team, step);
    const bool has_choice = !all.is_mapped && all.suits_kernel;
    at->phase =
        all.is_mapped || (has_choice && all.chooses_kernel[all.is_huge]) ? SM_COPYING : SM_POSTING;
    if (has_choice && team->rank == call->timer) {
        team->copier->timed = &costs_of(team, call)[all.is_huge];
        /* On a crowded host, others can be far into the call before we learn that it has begun. */
        const uint64_t now = opal_now_ns();
        team->copier->began = all.time < now ? all.time : now;
    }
    const weft_status status = sm_finish(team, step);
    return status == WEFT_OK && !agree ? WEFT_ERR_TRUNCATED : status;
}

/* A barrier, which also tells all whether a copy has failed. */
static weft_status report(struct sm_team *team, struct sm_cursor *at)
{
    const uint64_t step = team->step + 1;
    if (at->posted < step) {
        const struct sm_draft draft = sm_begin(team, step, 0);
        if (!draft.data)
            return WEFT_IN_PROGRESS;
        sm_publish(team, &draft, at->has_failed, (struct sm_readers){.member = SM_EVERYBODY});
        at->posted = step;
    }
    if (team->is_polled && !sm_has_posts(team, step, &at->seen))
        return WEFT_IN_PROGRESS;
    for (int member = 0; member < team->size; member++)
        at->needs_posts |= sm_read(team, member, step).total != 0;
    sm_all_have_entered(team, step);
    return sm_finish(team, step);
}

weft_status sm_run_long(struct sm_team *team, const struct coll_args *args, struct sm_cursor *at,
                        const struct sm_long_call *call)
{
    weft_status status = WEFT_OK;
    if (at->phase == SM_OFFERING && (status = agree_on_way(team, at, call)) != WEFT_OK)
        return status;
    if (at->phase == SM_COPYING && (status = call->by_copies(team, args, at)) != WEFT_OK)
        return status;
    if (at->phase == SM_COPYING)
        at->phase = SM_REPORTING;
    for (; at->phase == SM_REPORTING || at->phase == SM_CONFIRMING; at->phase++) {
        if ((status = report(team, at)) != WEFT_OK)
            return status;
        at->offset = at->resumes_at;
        if (at->phase == SM_CONFIRMING && !at->needs_posts)
            break;
    }
    struct sm_copier *copier = copier_of(team);
    copier->has_failed |= at->needs_posts;
    if (at->phase == SM_POSTING && (status = call->by_posts(team, args, at)) == WEFT_IN_PROGRESS)
        return status;
    if (status == WEFT_OK && copier->timed && !at->needs_posts)
        note_cost(copier->timed, opal_now_ns() - copier->began, call->bytes);
    copier->timed = NULL;
    return status;
}
