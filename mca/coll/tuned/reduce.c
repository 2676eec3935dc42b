/* Reductions and scans that pass whole operands along a tree or a chain. */
#include "mca/coll/tuned/tree.h"

static struct opal_buffer whole(const struct coll_reduction *reduction, const void *base)
{
    return opal_buffer_of(base, reduction->count, reduction->type);
}

static void reduce_on_tree(struct coll_plan *plan, const struct coll_args *args, int radix)
{
    const struct coll_reduction *reduction = &args->reduction;
    /* Only a tree that starts at rank 0 keeps the operands in order. */
    const struct tree tree = tree_of(plan->team, reduction->op->commutes ? args->root : 0, radix);
    const bool is_root = plan->team->rank == args->root;
    const int end = tree_end(&tree, tree.self);
    const void *partial = reduction->input;
    if (end > tree.self + 1) {
        void *sum = reduction->output, *spare;
        if (!coll_plan_operand(plan, reduction->count, &spare) ||
            (!is_root && !coll_plan_operand(plan, reduction->count, &sum)))
            return;
        for (int child = tree.self + 1; child < end; child = tree_end(&tree, child)) {
            void *arriving = partial == sum ? spare : sum;
            coll_plan_recv(plan, whole(reduction, arriving), tree_rank(&tree, child));
            coll_plan_wait(plan);
            coll_plan_combine(plan, sum, partial, arriving, reduction->count);
            partial = sum;
        }
    }
    if (tree.self != 0)
        coll_plan_send(plan, whole(reduction, partial), tree_parent_rank(&tree));
    else if (!is_root)
        coll_plan_send(plan, whole(reduction, partial), args->root);
    coll_plan_wait(plan);
    if (is_root && tree.self != 0)
        coll_plan_recv(plan, whole(reduction, reduction->output), tree.root);
}

void tuned_reduce_linear(struct coll_plan *plan, const struct coll_args *args)
{
    reduce_on_tree(plan, args, plan->team->size);
}

void tuned_reduce_binomial(struct coll_plan *plan, const struct coll_args *args)
{
    reduce_on_tree(plan, args, 2);
}

void tuned_reduce_pipeline(struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_reduction *reduction = &args->reduction;
    const struct tree chain = tree_of(plan->team, args->root, 2);
    const bool is_last = chain.self == chain.size - 1;
    void *arriving = reduction->output;
    if (!is_last && (chain.self != 0 || args->in_place) &&
        !coll_plan_operand(plan, reduction->count, &arriving))
        return;
    void *sum = chain.self == 0 ? reduction->output : arriving;
    const int segments = tuned_segments(reduction->count * reduction->type->size);
    for (int i = 0; i < segments; i++) {
        const size_t from = coll_cut(reduction->count, segments, i);
        const size_t to = coll_cut(reduction->count, segments, i + 1);
        if (!is_last) {
            coll_plan_recv(plan, tuned_items(reduction, arriving, from, to),
                           tree_rank(&chain, chain.self + 1));
            coll_plan_wait(plan);
            coll_plan_combine(plan, coll_item(reduction, sum, from),
                              coll_item(reduction, reduction->input, from),
                              coll_item(reduction, arriving, from), to - from);
        }
        if (chain.self != 0)
            coll_plan_send(plan, tuned_items(reduction, is_last ? reduction->input : sum, from, to),
                           tree_rank(&chain, chain.self - 1));
    }
}

void tuned_plan_reduce(struct coll_plan *plan, const struct coll_reduction *reduction, size_t count,
                       void *output)
{
    struct coll_args args = {.kind = COLL_REDUCE, .reduction = *reduction};
    args.in_place = plan->team->rank == 0 && reduction->input == output;
    args.reduction.output = output;
    args.reduction.count = count;
    args.reduction.counts = NULL;
    tuned_plan(plan, &args);
    coll_plan_wait(plan);
}

void tuned_allreduce_nonoverlapping(struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_reduction *reduction = &args->reduction;
    tuned_plan_reduce(plan, reduction, reduction->count, reduction->output);
    tuned_plan_bcast(plan, whole(reduction, reduction->output), 0);
}

size_t tuned_total_count(const struct coll_reduction *reduction, int members)
{
    size_t total = 0;
    for (int i = 0; i < members; i++)
        total += coll_share(reduction, i);
    return total;
}

void tuned_plan_shares(struct coll_plan *plan, const struct coll_reduction *reduction,
                       const void *all)
{
    const size_t own = coll_share(reduction, plan->team->rank);
    const struct opal_buffer output = tuned_items(reduction, reduction->output, 0, own);
    if (plan->team->rank != 0) {
        coll_plan_recv(plan, output, 0);
        return;
    }
    size_t from = own;
    for (int member = 1; member < plan->team->size; member++) {
        const size_t to = from + coll_share(reduction, member);
        coll_plan_send(plan, tuned_items(reduction, all, from, to), member);
        from = to;
    }
    coll_plan_copy(plan, output, tuned_items(reduction, all, 0, own));
}

void tuned_reduce_scatter_nonoverlapping(struct coll_plan *plan, const struct coll_args *args)
{
    const size_t total = tuned_total_count(&args->reduction, plan->team->size);
    void *all = NULL;
    if (plan->team->rank == 0 && !coll_plan_operand(plan, total, &all))
        return;
    tuned_plan_reduce(plan, &args->reduction, total, all);
    tuned_plan_shares(plan, &args->reduction, all);
}

/* A scan in progress, over the members from `first` on. */
struct scan {
    int first;
    const void *partial;
    void *spare;
};

/* An exclusive scan is an inclusive one of the inputs, moved one rank up. Returns false if this
 * member has nothing more to do. */
static bool begin_scan(struct coll_plan *plan, const struct coll_args *args, struct scan *scan)
{
    const struct coll_reduction *reduction = &args->reduction;
    const int rank = plan->team->rank;
    *scan = (struct scan){.partial = reduction->input};
    if (!coll_plan_operand(plan, reduction->count, &scan->spare))
        return false;
    if (args->kind == COLL_SCAN) {
        if (rank == 0)
            coll_plan_copy(plan, whole(reduction, reduction->output),
                           whole(reduction, reduction->input));
        return true;
    }
    if (rank + 1 < plan->team->size)
        coll_plan_send(plan, whole(reduction, reduction->input), rank + 1);
    if (rank == 0)
        return false;
    void *arriving = args->in_place ? scan->spare : reduction->output;
    coll_plan_recv(plan, whole(reduction, arriving), rank - 1);
    coll_plan_wait(plan);
    coll_plan_copy(plan, whole(reduction, reduction->output), whole(reduction, arriving));
    scan->first = 1;
    scan->partial = reduction->output;
    return true;
}

static void scan_from(struct coll_plan *plan, const struct coll_reduction *reduction,
                      struct scan *scan, int peer)
{
    if (peer < scan->first)
        return;
    coll_plan_recv(plan, whole(reduction, scan->spare), peer);
    coll_plan_wait(plan);
    coll_plan_combine(plan, reduction->output, scan->spare, scan->partial, reduction->count);
    scan->partial = reduction->output;
}

static void scan_to(struct coll_plan *plan, const struct coll_reduction *reduction,
                    const struct scan *scan, int peer)
{
    if (peer < plan->team->size)
        coll_plan_send(plan, whole(reduction, scan->partial), peer);
}

void tuned_scan_linear(struct coll_plan *plan, const struct coll_args *args)
{
    struct scan scan;
    if (!begin_scan(plan, args, &scan))
        return;
    scan_from(plan, &args->reduction, &scan, plan->team->rank - 1);
    scan_to(plan, &args->reduction, &scan, plan->team->rank + 1);
}

void tuned_scan_doubling(struct coll_plan *plan, const struct coll_args *args)
{
    struct scan scan;
    if (!begin_scan(plan, args, &scan))
        return;
    for (int distance = 1; distance < plan->team->size; distance *= 2) {
        scan_to(plan, &args->reduction, &scan, plan->team->rank + distance);
        scan_from(plan, &args->reduction, &scan, plan->team->rank - distance);
    }
}
