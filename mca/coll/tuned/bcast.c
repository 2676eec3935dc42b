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

void tuned_barrier_linear(struct coll_plan *plan, const struct coll_args *args)
{
    (void)args;
    tuned_gather_linear(plan, &(struct coll_args){.kind = COLL_GATHER});
    tuned_scatter_linear(plan, &(struct coll_args){.kind = COLL_SCATTER});
}

void tuned_barrier_tree(struct coll_plan *plan, const struct coll_args *args)
{
    (void)args;
    const struct tree tree = tree_of(plan, 0, KNOMIAL_RADIX);
    const int end = tree_end(&tree, tree.self);
    for (int child = tree.self + 1; child < end; child = tree_end(&tree, child))
        coll_plan_recv(plan, nothing, child);
    coll_plan_wait(plan);
    if (tree.self != 0)
        coll_plan_send(plan, nothing, tree_parent_rank(&tree));
    send_down_tree(plan, &tree, nothing);
}

void tuned_barrier_bruck(struct coll_plan *plan, const struct coll_args *args)
{
    (void)args;
    const int rank = plan->rank, size = plan->size;
    for (int distance = 1; distance < size; distance *= 2) {
        coll_plan_send(plan, nothing, coll_wrap(rank + distance, size));
        coll_plan_recv(plan, nothing, coll_wrap(rank - distance, size));
        coll_plan_wait(plan);
    }
}

static void bcast_on_tree(struct coll_plan *plan, const struct coll_args *args, int radix)
{
    const struct tree tree = tree_of(plan, args->root, radix);
    send_down_tree(plan, &tree, args->recv.first);
}

void tuned_bcast_linear(struct coll_plan *plan, const struct coll_args *args)
{
    tuned_scatter_linear(plan, &(struct coll_args){.kind = COLL_SCATTER,
                                                   .root = args->root,
                                                   .send.first = args->recv.first,
                                                   .recv.first = args->recv.first});
}

void tuned_bcast_binomial(struct coll_plan *plan, const struct coll_args *args)
{
    bcast_on_tree(plan, args, 2);
}

void tuned_bcast_knomial(struct coll_plan *plan, const struct coll_args *args)
{
    bcast_on_tree(plan, args, KNOMIAL_RADIX);
}

/* The packed bytes of a broadcast, cut into `count` pieces. */
struct pieces {
    struct tree tree;
    void *data;
    size_t bytes;
    int count;
};

typedef void byte_bcast(struct coll_plan *plan, const struct coll_args *args,
                        const struct pieces *pieces);

/* Members may describe the data by different types, so only its packed bytes can be cut up. */
static void bcast_packed(struct coll_plan *plan, const struct coll_args *args, int count,
                         byte_bcast *bcast)
{
    const struct tree tree = tree_of(plan, args->root, 2);
    const struct opal_buffer buffer = args->recv.first;
    struct opal_buffer packed = buffer;
    if (buffer.type) {
        packed = opal_buffer_of_bytes(coll_plan_scratch(plan, buffer.bytes), buffer.bytes);
        if (!packed.base)
            return;
    }
    if (tree.self == 0)
        coll_plan_copy(plan, packed, buffer);
    bcast(plan, args, &(struct pieces){tree, packed.base, packed.bytes, count});
    coll_plan_wait(plan);
    if (tree.self != 0)
        coll_plan_copy(plan, buffer, packed);
}

static struct opal_buffer range_of(const struct pieces *pieces, int from, int to)
{
    return tuned_bytes(pieces->data, coll_cut(pieces->bytes, pieces->count, from),
                       coll_cut(pieces->bytes, pieces->count, to));
}

static void pass_segment(struct coll_plan *plan, const struct coll_args *args, const void *state,
                         size_t round)
{
    (void)args;
    const struct pieces *pieces = state;
    const struct tree *tree = &pieces->tree;
    const int arriving = (int)round;
    if (arriving > 0 && tree->self + 1 < tree->size)
        coll_plan_send(plan, range_of(pieces, arriving - 1, arriving),
                       tree_rank(tree, tree->self + 1));
    if (arriving < pieces->count && tree->self != 0)
        coll_plan_recv(plan, range_of(pieces, arriving, arriving + 1),
                       tree_rank(tree, tree->self - 1));
}

static void pipeline(struct coll_plan *plan, const struct coll_args *args,
                     const struct pieces *pieces)
{
    coll_plan_loop(plan, args, (size_t)pieces->count + 1, pass_segment, pieces, sizeof *pieces);
}

void tuned_bcast_pipeline(struct coll_plan *plan, const struct coll_args *args)
{
    bcast_packed(plan, args, tuned_segments(args->recv.first.bytes), pipeline);
}

/* Piece i goes down the tree to node i. */
static void scatter_pieces(struct coll_plan *plan, const struct pieces *pieces)
{
    const struct tree *tree = &pieces->tree;
    if (tree->self != 0) {
        coll_plan_recv(plan, range_of(pieces, tree->self, tree_end(tree, tree->self)),
                       tree_parent_rank(tree));
        coll_plan_wait(plan);
    }
    for (int end = tree_end(tree, tree->self); end > tree->self + 1;) {
        const int child = tree_child_before(tree, end);
        coll_plan_send(plan, range_of(pieces, child, end), tree_rank(tree, child));
        end = child;
    }
    coll_plan_wait(plan);
}

static bool is_below(const struct tree *tree, int node, int ancestor)
{
    return node >= ancestor && node < tree_end(tree, ancestor);
}

/* Round a ring, to those who did not see the piece pass. */
static void pass_piece(struct coll_plan *plan, const struct coll_args *args, const void *state,
                       size_t round)
{
    (void)args;
    const struct pieces *pieces = state;
    const struct tree *tree = &pieces->tree;
    const int next = coll_wrap(tree->self + 1, tree->size);
    const int out = coll_wrap(tree->self - (int)round, tree->size);
    const int in = coll_wrap(out - 1, tree->size);
    if (!is_below(tree, out, next))
        coll_plan_send(plan, range_of(pieces, out, out + 1), tree_rank(tree, next));
    if (!is_below(tree, in, tree->self))
        coll_plan_recv(plan, range_of(pieces, in, in + 1), tree_rank(tree, tree->self - 1));
}

static void scatter_and_ring(struct coll_plan *plan, const struct coll_args *args,
                             const struct pieces *pieces)
{
    scatter_pieces(plan, pieces);
    coll_plan_loop(plan, args, (size_t)pieces->count - 1, pass_piece, pieces, sizeof *pieces);
}

void tuned_bcast_scatter_ring(struct coll_plan *plan, const struct coll_args *args)
{
    bcast_packed(plan, args, plan->size, scatter_and_ring);
}

/* Sends or receives `count` pieces from `first` on, in two parts if they wrap round. */
static void move_pieces(struct coll_plan *plan, const struct pieces *pieces, int first, int count,
                        void (*move)(struct coll_plan *, struct opal_buffer, int), int node)
{
    const int wrapped = count - (pieces->count - first), peer = tree_rank(&pieces->tree, node);
    move(plan, range_of(pieces, first, wrapped > 0 ? pieces->count : first + count), peer);
    if (wrapped > 0)
        move(plan, range_of(pieces, 0, wrapped), peer);
}

/* Each node collects the pieces that follow its own, doubling their number in every round. */
static void scatter_and_double(struct coll_plan *plan, const struct coll_args *args,
                               const struct pieces *pieces)
{
    (void)args;
    const int self = pieces->tree.self, size = pieces->count;
    scatter_pieces(plan, pieces);
    for (int held = 1; held < size; held *= 2) {
        const int count = held < size - held ? held : size - held;
        const int to = coll_wrap(self - held, size), from = coll_wrap(self + held, size);
        if (to != 0)
            move_pieces(plan, pieces, self, count, coll_plan_send, to);
        if (self != 0)
            move_pieces(plan, pieces, from, count, coll_plan_recv, from);
        coll_plan_wait(plan);
    }
}

void tuned_bcast_scatter_allgather(struct coll_plan *plan, const struct coll_args *args)
{
    bcast_packed(plan, args, plan->size, scatter_and_double);
}

void tuned_plan_bcast(struct coll_plan *plan, struct opal_buffer buffer, int root)
{
    coll_plan_wait(plan);
    tuned_plan(plan, &(struct coll_args){.kind = COLL_BCAST, .root = root, .recv.first = buffer});
}
