/* Barriers and broadcasts. */
#include "mca/coll/tuned/tree.h"

enum { KNOMIAL_RADIX = 4, SEGMENTS_MAX = 512 };

static const struct opal_buffer nothing;

size_t tuned_segment_size;

int tuned_segments(size_t bytes)
{
    return (int)opal_min(SEGMENTS_MAX, opal_max(1, bytes / tuned_segment_size));
}

static void send_down_tree(struct coll_plan *plan, const struct tree *tree,
                           struct opal_buffer buffer)
{
    if (tree->self != 0) {
        coll_plan_recv(plan, buffer, tree_parent_rank(tree));
        coll_plan_wait(plan);
    }
    /* The last child has the deepest subtree, and so gets the data first. */
    for (int child = tree_end(tree, tree->self); child > tree->self + 1;) {
        child = tree_child_before(tree, child);
        coll_plan_send(plan, buffer, tree_rank(tree, child));
    }
}

static void barrier_on_tree(struct coll_plan *plan, int radix)
{
    const struct tree tree = tree_of(plan->team, 0, radix);
    const int end = tree_end(&tree, tree.self);
    for (int child = tree.self + 1; child < end; child = tree_end(&tree, child))
        coll_plan_recv(plan, nothing, child);
    coll_plan_wait(plan);
    if (tree.self != 0)
        coll_plan_send(plan, nothing, tree_parent_rank(&tree));
    send_down_tree(plan, &tree, nothing);
}

void tuned_barrier_linear(struct coll_plan *plan, const struct coll_args *args)
{
    (void)args;
    barrier_on_tree(plan, plan->team->size);
}

void tuned_barrier_tree(struct coll_plan *plan, const struct coll_args *args)
{
    (void)args;
    barrier_on_tree(plan, KNOMIAL_RADIX);
}

void tuned_barrier_bruck(struct coll_plan *plan, const struct coll_args *args)
{
    (void)args;
    const int rank = plan->team->rank, size = plan->team->size;
    for (int distance = 1; distance < size; distance *= 2) {
        coll_plan_send(plan, nothing, tuned_wrap(rank + distance, size));
        coll_plan_recv(plan, nothing, tuned_wrap(rank - distance, size));
        coll_plan_wait(plan);
    }
}

static void bcast_on_tree(struct coll_plan *plan, const struct coll_args *args, int radix)
{
    const struct tree tree = tree_of(plan->team, args->root, radix);
    send_down_tree(plan, &tree, args->recv.first);
}

void tuned_bcast_linear(struct coll_plan *plan, const struct coll_args *args)
{
    bcast_on_tree(plan, args, plan->team->size);
}

void tuned_bcast_binomial(struct coll_plan *plan, const struct coll_args *args)
{
    bcast_on_tree(plan, args, 2);
}

void tuned_bcast_knomial(struct coll_plan *plan, const struct coll_args *args)
{
    bcast_on_tree(plan, args, KNOMIAL_RADIX);
}

typedef void byte_bcast(struct coll_plan *plan, const struct tree *tree, void *data, size_t bytes);

/* Members may describe the data by different types, so only its packed bytes can be cut up. */
static void bcast_packed(struct coll_plan *plan, const struct coll_args *args, byte_bcast *bcast)
{
    const struct tree tree = tree_of(plan->team, args->root, 2);
    const struct opal_buffer buffer = args->recv.first;
    struct opal_buffer packed = buffer;
    if (buffer.type) {
        packed = opal_buffer_of_bytes(coll_plan_scratch(plan, buffer.bytes), buffer.bytes);
        if (!packed.base)
            return;
    }
    if (tree.self == 0)
        coll_plan_copy(plan, packed, buffer);
    bcast(plan, &tree, packed.base, packed.bytes);
    coll_plan_wait(plan);
    if (tree.self != 0)
        coll_plan_copy(plan, buffer, packed);
}

static struct opal_buffer pieces(void *data, size_t bytes, int count, int from, int to)
{
    return tuned_bytes(data, coll_cut(bytes, count, from), coll_cut(bytes, count, to));
}

static void pipeline_bytes(struct coll_plan *plan, const struct tree *tree, void *data,
                           size_t bytes)
{
    const int count = tuned_segments(bytes);
    for (int i = 0; i < count; i++) {
        const struct opal_buffer segment = pieces(data, bytes, count, i, i + 1);
        if (tree->self != 0) {
            coll_plan_recv(plan, segment, tree_rank(tree, tree->self - 1));
            coll_plan_wait(plan);
        }
        if (tree->self + 1 < tree->size)
            coll_plan_send(plan, segment, tree_rank(tree, tree->self + 1));
    }
}

void tuned_bcast_pipeline(struct coll_plan *plan, const struct coll_args *args)
{
    bcast_packed(plan, args, pipeline_bytes);
}

static bool is_below(const struct tree *tree, int node, int ancestor)
{
    return node >= ancestor && node < tree_end(tree, ancestor);
}

/* Piece i goes down the tree to node i, and then round a ring to those who did not see it pass. */
static void scatter_allgather_bytes(struct coll_plan *plan, const struct tree *tree, void *data,
                                    size_t bytes)
{
    const int self = tree->self, size = tree->size;
    if (self != 0) {
        coll_plan_recv(plan, pieces(data, bytes, size, self, tree_end(tree, self)),
                       tree_parent_rank(tree));
        coll_plan_wait(plan);
    }
    for (int end = tree_end(tree, self); end > self + 1;) {
        const int child = tree_child_before(tree, end);
        coll_plan_send(plan, pieces(data, bytes, size, child, end), tree_rank(tree, child));
        end = child;
    }
    const int next = tuned_wrap(self + 1, size);
    for (int step = 0; step < size - 1; step++) {
        const int out = tuned_wrap(self - step, size), in = tuned_wrap(out - 1, size);
        if (!is_below(tree, out, next))
            coll_plan_send(plan, pieces(data, bytes, size, out, out + 1), tree_rank(tree, next));
        if (!is_below(tree, in, self))
            coll_plan_recv(plan, pieces(data, bytes, size, in, in + 1), tree_rank(tree, self - 1));
        coll_plan_wait(plan);
    }
}

void tuned_bcast_scatter_allgather(struct coll_plan *plan, const struct coll_args *args)
{
    bcast_packed(plan, args, scatter_allgather_bytes);
}

void tuned_plan_bcast(struct coll_plan *plan, struct opal_buffer buffer, int root)
{
    coll_plan_wait(plan);
    tuned_plan(plan, &(struct coll_args){.kind = COLL_BCAST, .root = root, .recv.first = buffer});
}
