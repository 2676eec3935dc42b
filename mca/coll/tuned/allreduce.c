/* Reductions in which all members work at once: on a hypercube, or round a ring. Each item of a
 * result is either computed once, or everywhere from the same operands in the same order. */
#include "mca/coll/tuned/algorithms.h"

/* One member's state while the steps are written. */
struct work {
    struct coll_plan *plan;
    struct coll_reduction reduction; /* without `counts`, which a loop could outlast */
    size_t count;
    const void *partial; /* the input at first, then `sum` */
    void *sum;           /* what has been combined so far */
    void *spare;         /* for an operand that arrives */

    /* The hypercube has a member at each corner, and a power of two of them. To get down to that
     * number, the first 2 * `pairs` members form pairs, of which the odd partner acts for both. */
    int corners, pairs;
    int corner; /* this member's, or -1 if its partner acts for it */

    /* The operand is cut into `part_count` nearly equal parts. If that is 0, it is cut into the
     * members' shares, which start at `bounds` unless they are equal. */
    int part_count;
    size_t *bounds;
    bool joins_pairs; /* a part is a corner's: its own share, after that of any partner */
};

/* With `is_in_output`, the sums are built where the result goes. */
static bool begin(struct work *work, struct coll_plan *plan, const struct coll_args *args,
                  bool is_in_output)
{
    const struct coll_reduction *reduction = &args->reduction;
    const int rank = plan->rank, size = plan->size;
    const bool is_scatter = args->kind != COLL_REDUCE && args->kind != COLL_ALLREDUCE;
    *work =
        (struct work){.plan = plan,
                      .reduction = *reduction,
                      .count = is_scatter ? coll_total_count(reduction, size) : reduction->count,
                      .partial = reduction->input,
                      .sum = reduction->output,
                      .corners = 1};
    work->reduction.counts = NULL;
    while (work->corners <= size / 2)
        work->corners *= 2;
    work->pairs = size - work->corners;
    if (rank >= 2 * work->pairs)
        work->corner = rank - work->pairs;
    else
        work->corner = rank % 2 ? rank / 2 : -1;
    return coll_plan_operand(plan, work->count, &work->spare) &&
           (is_in_output || coll_plan_operand(plan, work->count, &work->sum));
}

static bool cut_into_shares(struct work *work, const size_t *counts)
{
    const int size = work->plan->size;
    if (!counts)
        return true;
    work->bounds = coll_plan_scratch(work->plan, ((size_t)size + 1) * sizeof *work->bounds);
    if (!work->bounds)
        return false;
    work->bounds[0] = 0;
    for (int i = 0; i < size; i++)
        work->bounds[i + 1] = work->bounds[i] + counts[i];
    return true;
}

static size_t start_of_share(const struct work *work, int member)
{
    return work->bounds ? work->bounds[member] : (size_t)member * work->reduction.count;
}

static size_t start_of(const struct work *work, int part)
{
    if (work->part_count > 0)
        return coll_cut(work->count, work->part_count, part);
    const int partners = part < work->pairs ? part : work->pairs;
    return start_of_share(work, work->joins_pairs ? part + partners : part);
}

static struct opal_buffer parts(const struct work *work, const void *base, int first, int count)
{
    return tuned_items(&work->reduction, base, start_of(work, first),
                       start_of(work, first + count));
}

static struct opal_buffer everything(const struct work *work, const void *base)
{
    return tuned_items(&work->reduction, base, 0, work->count);
}

/* Receives the peer's items `from` up to `to`, and combines them with those of `own` into `sum`. */
static void receive_and_combine(const struct work *work, const void *own, size_t from, size_t to,
                                int peer)
{
    const struct coll_reduction *reduction = &work->reduction;
    void *sum = coll_item(reduction, work->sum, from);
    const void *mine = coll_item(reduction, own, from);
    const bool is_right = peer > work->plan->rank;
    const bool can_land_in_sum = own != work->sum && (is_right || !opal_op_is_user(reduction->op));
    void *theirs = can_land_in_sum ? sum : work->spare;
    coll_plan_recv(work->plan, tuned_items(reduction, theirs, 0, to - from), peer);
    coll_plan_wait(work->plan);
    coll_plan_combine(work->plan, sum, is_right ? mine : theirs, is_right ? theirs : mine,
                      to - from);
}

static int rank_at(const struct work *work, int corner)
{
    return corner < work->pairs ? 2 * corner + 1 : corner + work->pairs;
}

static bool has_partner(const struct work *work)
{
    return work->plan->rank < 2 * work->pairs;
}

/* Members that are not on the hypercube hand their operand to the next one. */
static void fold(struct work *work)
{
    const int rank = work->plan->rank;
    if (work->corner < 0) {
        coll_plan_send(work->plan, everything(work, work->partial), rank + 1);
        coll_plan_wait(work->plan);
    } else if (has_partner(work)) {
        receive_and_combine(work, work->partial, 0, work->count, rank - 1);
        work->partial = work->sum;
    }
}

/* They get the result back from it. */
static void unfold(const struct work *work)
{
    const int rank = work->plan->rank;
    if (work->corner < 0)
        coll_plan_recv(work->plan, everything(work, work->sum), rank + 1);
    else if (has_partner(work))
        coll_plan_send(work->plan, everything(work, work->sum), rank - 1);
}

void tuned_allreduce_doubling(struct coll_plan *plan, const struct coll_args *args)
{
    struct work work;
    if (!begin(&work, plan, args, true))
        return;
    fold(&work);
    for (int bit = 1; work.corner >= 0 && bit < work.corners; bit *= 2) {
        const int peer = rank_at(&work, work.corner ^ bit);
        coll_plan_send(plan, everything(&work, work.partial), peer);
        receive_and_combine(&work, work.partial, 0, work.count, peer);
        work.partial = work.sum;
    }
    unfold(&work);
}

/* Leaves corner i with part i of the result. */
static void reduce_scatter_on_hypercube(struct work *work)
{
    fold(work);
    for (int bit = work->corners / 2; work->corner >= 0 && bit > 0; bit /= 2) {
        const int kept = work->corner & -bit, peer = rank_at(work, work->corner ^ bit);
        coll_plan_send(work->plan, parts(work, work->partial, kept ^ bit, bit), peer);
        receive_and_combine(work, work->partial, start_of(work, kept), start_of(work, kept + bit),
                            peer);
        work->partial = work->sum;
    }
}

void tuned_allreduce_rabenseifner(struct coll_plan *plan, const struct coll_args *args)
{
    struct work work;
    if (!begin(&work, plan, args, true))
        return;
    work.part_count = work.corners;
    reduce_scatter_on_hypercube(&work);
    for (int bit = 1; work.corner >= 0 && bit < work.corners; bit *= 2) {
        const int held = work.corner & -bit, peer = rank_at(&work, work.corner ^ bit);
        coll_plan_send(plan, parts(&work, work.sum, held, bit), peer);
        coll_plan_recv(plan, parts(&work, work.sum, held ^ bit, bit), peer);
        coll_plan_wait(plan);
    }
    unfold(&work);
}

void tuned_reduce_rabenseifner(struct coll_plan *plan, const struct coll_args *args)
{
    const int root = args->root;
    struct work work;
    if (!begin(&work, plan, args, plan->rank == root))
        return;
    work.part_count = work.corners;
    reduce_scatter_on_hypercube(&work);
    /* The parts gather along a binomial tree, at the corner that acts for the root. */
    const int last = root < 2 * work.pairs ? root / 2 : root - work.pairs;
    for (int bit = 1; work.corner >= 0 && bit < work.corners; bit *= 2) {
        const int held = work.corner & -bit, peer = rank_at(&work, work.corner ^ bit);
        if ((work.corner ^ last) & bit) {
            coll_plan_wait(plan);
            coll_plan_send(plan, parts(&work, work.sum, held, bit), peer);
            return;
        }
        coll_plan_recv(plan, parts(&work, work.sum, held ^ bit, bit), peer);
    }
    coll_plan_wait(plan);
    if (rank_at(&work, last) != root && (work.corner == last || plan->rank == root))
        unfold(&work);
}

/* Of `sum`. */
static struct opal_buffer share_of(const struct work *work, int member)
{
    return tuned_items(&work->reduction, work->sum, start_of_share(work, member),
                       start_of_share(work, member + 1));
}

static struct opal_buffer own_result(const struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_reduction *reduction = &args->reduction;
    return tuned_items(reduction, reduction->output, 0, coll_share(reduction, plan->rank));
}

void tuned_reduce_scatter_halving(struct coll_plan *plan, const struct coll_args *args)
{
    const int rank = plan->rank;
    struct work work;
    if (!begin(&work, plan, args, false) || !cut_into_shares(&work, args->reduction.counts))
        return;
    work.joins_pairs = true;
    reduce_scatter_on_hypercube(&work);
    if (work.corner < 0) {
        coll_plan_recv(plan, own_result(plan, args), rank + 1);
        return;
    }
    if (has_partner(&work))
        coll_plan_send(plan, share_of(&work, rank - 1), rank - 1);
    coll_plan_copy(plan, own_result(plan, args), share_of(&work, rank));
}

/* After size - 1 rounds, member i has part i of the result. In as many more, the parts go round. */
static void pass_part(struct coll_plan *plan, const struct coll_args *args, const void *state,
                      size_t round)
{
    (void)args;
    const struct work *work = state;
    const int rank = plan->rank, size = plan->size;
    const int next = coll_wrap(rank + 1, size), previous = coll_wrap(rank - 1, size);
    const int out = coll_wrap(previous - (int)(round % (size_t)size), size);
    const int in = coll_wrap(out - 1, size);
    const void *input = work->reduction.input;
    coll_plan_send(plan, parts(work, round == 0 ? input : work->sum, out, 1), next);
    if (round < (size_t)size - 1)
        receive_and_combine(work, input, start_of(work, in), start_of(work, in + 1), previous);
    else
        coll_plan_recv(plan, parts(work, work->sum, in, 1), previous);
}

void tuned_allreduce_ring(struct coll_plan *plan, const struct coll_args *args)
{
    struct work work;
    if (!begin(&work, plan, args, true))
        return;
    work.part_count = plan->size;
    coll_plan_loop(plan, args, 2 * ((size_t)plan->size - 1), pass_part, &work, sizeof work);
}

void tuned_reduce_scatter_ring(struct coll_plan *plan, const struct coll_args *args)
{
    struct work work;
    if (!begin(&work, plan, args, false) || !cut_into_shares(&work, args->reduction.counts))
        return;
    coll_plan_loop(plan, args, (size_t)plan->size - 1, pass_part, &work, sizeof work);
    coll_plan_copy(plan, own_result(plan, args), share_of(&work, plan->rank));
}
