/* Reductions and scans that pass whole operands along a tree or a chain. */
#include "mca/coll/tuned/tree.h"

static struct opal_buffer whole(const struct coll_reduction *reduction, const void *base)
{
    return opal_buffer_of(base, reduction->count, reduction->type);
}

/* A node's sum, which grows by one child's at a time. */
struct node {
    struct tree tree;
    void *sum, *spare;
};

static void add_child(struct coll_plan *plan, const struct coll_reduction *reduction,
                      const struct node *node, int child)
{
    const void *partial = child == node->tree.self + 1 ? reduction->input : node->sum;
    void *arriving = partial == node->sum ? node->spare : node->sum;
    coll_plan_recv(plan, whole(reduction, arriving), tree_rank(&node->tree, child));
    coll_plan_wait(plan);
    coll_plan_combine(plan, node->sum, partial, arriving, reduction->count);
}

static void add_next_member(struct coll_plan *plan, const struct coll_args *args, const void *node,
                            size_t round)
{
    add_child(plan, &args->reduction, node, (int)round + 1);
}

static void reduce_on_tree(struct coll_plan *plan, const struct coll_args *args, bool is_flat)
{
    const struct coll_reduction *reduction = &args->reduction;
    /* Only a tree that starts at rank 0 keeps the operands in order. */
    const struct tree tree =
        tree_of(plan, reduction->op->commutes ? args->root : 0, is_flat ? plan->size : 2);
    const bool is_root = plan->rank == args->root;
    const int end = tree_end(&tree, tree.self);
    const void *partial = reduction->input;
    if (end > tree.self + 1) {
        struct node node = {tree, reduction->output, NULL};
        if (!coll_plan_operand(plan, reduction->count, &node.spare) ||
            (!is_root && !coll_plan_operand(plan, reduction->count, &node.sum)))
            return;
        if (is_flat)
            coll_plan_loop(plan, args, (size_t)end - 1, add_next_member, &node, sizeof node);
        for (int child = tree.self + 1; !is_flat && child < end; child = tree_end(&tree, child))
            add_child(plan, reduction, &node, child);
        partial = node.sum;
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
    reduce_on_tree(plan, args, true);
}

void tuned_reduce_binomial(struct coll_plan *plan, const struct coll_args *args)
{
    reduce_on_tree(plan, args, false);
}

/* Passes on the sum of one segment while the next arrives. */
static void pass_segment(struct coll_plan *plan, const struct coll_args *args, const void *state,
                         size_t round)
{
    const struct coll_reduction *reduction = &args->reduction;
    const struct node *node = state;
    const struct tree *chain = &node->tree;
    const int segments = tuned_segments(reduction->count * reduction->type->size), i = (int)round;
    const bool is_last = chain->self == chain->size - 1;
    const size_t from = coll_cut(reduction->count, segments, i);
    if (i > 0 && chain->self != 0)
        coll_plan_send(plan,
                       tuned_items(reduction, is_last ? reduction->input : node->sum,
                                   coll_cut(reduction->count, segments, i - 1), from),
                       tree_rank(chain, chain->self - 1));
    if (i == segments || is_last)
        return;
    const size_t to = coll_cut(reduction->count, segments, i + 1);
    coll_plan_recv(plan, tuned_items(reduction, node->spare, from, to),
                   tree_rank(chain, chain->self + 1));
    coll_plan_wait(plan);
    coll_plan_combine(plan, coll_item(reduction, node->sum, from),
                      coll_item(reduction, reduction->input, from),
                      coll_item(reduction, node->spare, from), to - from);
}

void tuned_reduce_pipeline(struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_reduction *reduction = &args->reduction;
    struct node node = {tree_of(plan, args->root, 2), reduction->output, reduction->output};
    const bool is_root = node.tree.self == 0, is_last = node.tree.self == plan->size - 1;
    if (!is_last && (!is_root || args->in_place) &&
        !coll_plan_operand(plan, reduction->count, &node.spare))
        return;
    if (!is_root)
        node.sum = node.spare;
    coll_plan_loop(plan, args, (size_t)tuned_segments(reduction->count * reduction->type->size) + 1,
                   pass_segment, &node, sizeof node);
}

void tuned_plan_reduce(struct coll_plan *plan, const struct coll_reduction *reduction, size_t count,
                       void *output)
{
    struct coll_args args = {.kind = COLL_REDUCE, .reduction = *reduction};
    args.in_place = plan->rank == 0 && reduction->input == output;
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

void tuned_plan_shares(struct coll_plan *plan, const struct coll_reduction *reduction,
                       const void *all)
{
    struct coll_args args = {.kind = COLL_SCATTERV,
                             .recv.first = tuned_items(reduction, reduction->output, 0,
                                                       coll_share(reduction, plan->rank))};
    if (plan->rank != 0 || coll_plan_shares(plan, reduction, all, plan->size, &args.send))
        tuned_scatter_linear(plan, &args);
}

void tuned_reduce_scatter_nonoverlapping(struct coll_plan *plan, const struct coll_args *args)
{
    const size_t total = coll_total_count(&args->reduction, plan->size);
    void *all = NULL;
    if (plan->rank == 0 && !coll_plan_operand(plan, total, &all))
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
    const int rank = plan->rank;
    *scan = (struct scan){.partial = reduction->input};
    if (!coll_plan_operand(plan, reduction->count, &scan->spare))
        return false;
    if (args->kind == COLL_SCAN) {
        if (rank == 0)
            coll_plan_copy(plan, whole(reduction, reduction->output),
                           whole(reduction, reduction->input));
        return true;
    }
    if (rank + 1 < plan->size)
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
    if (peer < plan->size)
        coll_plan_send(plan, whole(reduction, scan->partial), peer);
}

void tuned_scan_linear(struct coll_plan *plan, const struct coll_args *args)
{
    struct scan scan;
    if (!begin_scan(plan, args, &scan))
        return;
    scan_from(plan, &args->reduction, &scan, plan->rank - 1);
    scan_to(plan, &args->reduction, &scan, plan->rank + 1);
}

void tuned_scan_doubling(struct coll_plan *plan, const struct coll_args *args)
{
    struct scan scan;
    if (!begin_scan(plan, args, &scan))
        return;
    for (int distance = 1; distance < plan->size; distance *= 2) {
        scan_to(plan, &args->reduction, &scan, plan->rank + distance);
        scan_from(plan, &args->reduction, &scan, plan->rank - distance);
    }
}
