/* Reductions in which all members work at once: on a hypercube, or round a ring. Each item of a
 * result is either computed once, or everywhere from the same operands in the same order. */
#include "mca/coll/tuned/algorithms.h"

/* One member's state while the steps are written. */
struct work {
    struct coll_plan *plan;
    const struct coll_reduction *reduction;
    size_t count;
    const void *partial; /* the input at first, then `sum` */
    void *sum;           /* what has been combined so far */
    void *spare;         /* for an operand that arrives */

    /* The hypercube has a member at each corner, and a power of two of them. To get down to that
     * number, the first 2 * `pairs` members form pairs, of which the odd partner acts for both. */
    int corners, pairs;
    int corner; /* this member's, or -1 if its partner acts for it */

    /* The operand is cut into `part_count` nearly equal parts, unless there are `bounds`: then part
     * i is the items from bounds[i] up to bounds[i + 1]. */
    int part_count;
    size_t *bounds;
};

/* With `is_in_output`, the sums are built where the result goes. */
static bool begin(struct work *work, struct coll_plan *plan, const struct coll_args *args,
                  bool is_in_output)
{
    const struct coll_reduction *reduction = &args->reduction;
    const int rank = plan->team->rank, size = plan->team->size;
    const bool is_scatter = args->kind != COLL_REDUCE && args->kind != COLL_ALLREDUCE;
    *work =
        (struct work){.plan = plan,
                      .reduction = reduction,
                      .count = is_scatter ? tuned_total_count(reduction, size) : reduction->count,
                      .partial = reduction->input,
                      .sum = reduction->output,
                      .corners = 1};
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

static bool cut_into_shares(struct work *work)
{
    const int size = work->plan->team->size;
    work->bounds = coll_plan_scratch(work->plan, ((size_t)size + 1) * sizeof *work->bounds);
    if (!work->bounds)
        return false;
    work->bounds[0] = 0;
    for (int i = 0; i < size; i++)
        work->bounds[i + 1] = work->bounds[i] + coll_share(work->reduction, i);
    return true;
}

static size_t start_of(const struct work *work, int part)
{
    return work->bounds ? work->bounds[part] : coll_cut(work->count, work->part_count, part);
}

static struct opal_buffer parts(const struct work *work, const void *base, int first, int count)
{
    return tuned_items(work->reduction, base, start_of(work, first), start_of(work, first + count));
}

static struct opal_buffer everything(const struct work *work, const void *base)
{
    return tuned_items(work->reduction, base, 0, work->count);
}

/* Receives the peer's items `from` up to `to`, and combines them with those of `own` into `sum`. */
static void receive_and_combine(const struct work *work, const void *own, size_t from, size_t to,
                                int peer)
{
    const struct coll_reduction *reduction = work->reduction;
    void *sum = coll_item(reduction, work->sum, from);
    const void *mine = coll_item(reduction, own, from);
    const bool is_right = peer > work->plan->team->rank;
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
    return work->plan->team->rank < 2 * work->pairs;
}

/* Members that are not on the hypercube hand their operand to the next one. */
static void fold(struct work *work)
{
    const int rank = work->plan->team->rank;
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
    const int rank = work->plan->team->rank;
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
    const bool is_root = plan->team->rank == args->root;
    struct work work;
    if (!begin(&work, plan, args, is_root))
        return;
    work.part_count = work.corners;
    reduce_scatter_on_hypercube(&work);
    if (!is_root && work.corner >= 0)
        coll_plan_send(plan, parts(&work, work.sum, work.corner, 1), args->root);
    for (int corner = 0; is_root && corner < work.corners; corner++)
        if (corner != work.corner)
            coll_plan_recv(plan, parts(&work, work.sum, corner, 1), rank_at(&work, corner));
}

static struct opal_buffer own_share(const struct work *work)
{
    const struct coll_reduction *reduction = work->reduction;
    return tuned_items(reduction, reduction->output, 0,
                       coll_share(reduction, work->plan->team->rank));
}

void tuned_reduce_scatter_halving(struct coll_plan *plan, const struct coll_args *args)
{
    const int rank = plan->team->rank;
    struct work work;
    if (!begin(&work, plan, args, false) || !cut_into_shares(&work))
        return;
    /* A corner's part is its own share, after that of any partner. */
    for (int corner = 0; corner < work.corners; corner++)
        work.bounds[corner + 1] = work.bounds[rank_at(&work, corner) + 1];
    reduce_scatter_on_hypercube(&work);
    if (work.corner < 0) {
        coll_plan_recv(plan, own_share(&work), rank + 1);
        return;
    }
    const size_t end = work.bounds[work.corner + 1];
    const size_t start = end - coll_share(work.reduction, rank);
    if (has_partner(&work))
        coll_plan_send(plan, tuned_items(work.reduction, work.sum, work.bounds[work.corner], start),
                       rank - 1);
    coll_plan_copy(plan, own_share(&work), tuned_items(work.reduction, work.sum, start, end));
}

/* Leaves member i with part i of the result. */
static void reduce_scatter_on_ring(const struct work *work)
{
    const int rank = work->plan->team->rank, size = work->plan->team->size;
    const void *input = work->reduction->input;
    for (int step = 1; step < size; step++) {
        const int out = tuned_wrap(rank - step, size), in = tuned_wrap(out - 1, size);
        coll_plan_send(work->plan, parts(work, step == 1 ? input : work->sum, out, 1),
                       tuned_wrap(rank + 1, size));
        receive_and_combine(work, input, start_of(work, in), start_of(work, in + 1),
                            tuned_wrap(rank - 1, size));
    }
}

void tuned_allreduce_ring(struct coll_plan *plan, const struct coll_args *args)
{
    const int rank = plan->team->rank, size = plan->team->size;
    struct work work;
    if (!begin(&work, plan, args, true))
        return;
    struct opal_buffer *blocks = coll_plan_scratch(plan, (size_t)size * sizeof *blocks);
    if (!blocks)
        return;
    work.part_count = size;
    reduce_scatter_on_ring(&work);
    for (int i = 0; i < size; i++)
        blocks[i] = parts(&work, work.sum, i, 1);
    tuned_allgather_ring(plan, &(struct coll_args){.kind = COLL_ALLGATHERV,
                                                   .in_place = true,
                                                   .send.first = blocks[rank],
                                                   .recv.blocks = blocks});
}

void tuned_reduce_scatter_ring(struct coll_plan *plan, const struct coll_args *args)
{
    struct work work;
    if (!begin(&work, plan, args, false) || !cut_into_shares(&work))
        return;
    reduce_scatter_on_ring(&work);
    coll_plan_copy(plan, own_share(&work), parts(&work, work.sum, plan->team->rank, 1));
}
