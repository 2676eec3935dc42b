/* The collectives that move a block for each member: gather, scatter, allgather and alltoall. */
#include "mca/coll/tuned/tree.h"

enum {
    BATCH_MAX = 32,          /* peers with transfers in flight at once */
    ROOT_BATCH = 64,         /* the same for a root, which only sends or only receives */
    SWAP_BYTES_MAX = 1 << 20 /* set aside at once by an alltoall in place */
};

/* The vector forms are often sparse, so their empty blocks are not sent. The other forms do send
 * them, which shows up a disagreement about the length. */
static bool is_skipped(const struct coll_args *args, struct opal_buffer block)
{
    const enum coll_kind kind = args->kind;
    return block.bytes == 0 && (kind == COLL_GATHERV || kind == COLL_SCATTERV ||
                                kind == COLL_ALLGATHERV || kind == COLL_ALLTOALLV);
}

static void send_block(struct coll_plan *plan, const struct coll_args *args,
                       struct opal_buffer block, int peer)
{
    if (!is_skipped(args, block))
        coll_plan_send(plan, block, peer);
}

static void recv_block(struct coll_plan *plan, const struct coll_args *args,
                       struct opal_buffer block, int peer)
{
    if (!is_skipped(args, block))
        coll_plan_recv(plan, block, peer);
}

/* This member among the peers, or -1 on an inter-team. */
static int own_peer(const struct coll_plan *plan)
{
    return pml_team_is_inter(plan->team) ? -1 : plan->rank;
}

static bool is_root(const struct coll_plan *plan, const struct coll_args *args)
{
    return args->root == (pml_team_is_inter(plan->team) ? COLL_IS_ROOT : plan->rank);
}

/* Of `count` things that go `batch` at a time, those of one round. */
struct batch {
    int first, end;
};

static size_t rounds_for(int count, int batch)
{
    return (size_t)(count - 1) / (size_t)batch + 1;
}

static struct batch batch_of(int count, int batch, size_t round)
{
    const int first = (int)round * batch;
    return (struct batch){first, count - first < batch ? count : first + batch};
}

static void serve_batch(struct coll_plan *plan, const struct coll_args *args, const void *state,
                        size_t round)
{
    (void)state;
    const bool is_gather = args->kind <= COLL_GATHERV;
    const int self = own_peer(plan);
    const struct batch batch = batch_of(coll_plan_peers(plan), ROOT_BATCH, round);
    for (int peer = batch.first; peer < batch.end; peer++)
        if (peer != self && is_gather)
            recv_block(plan, args, coll_block(&args->recv, peer), peer);
        else if (peer != self)
            send_block(plan, args, coll_block(&args->send, peer), peer);
    if (round == 0 && self >= 0)
        coll_plan_copy(plan, coll_block(&args->recv, is_gather ? self : 0),
                       coll_block(&args->send, is_gather ? 0 : self));
}

void tuned_gather_linear(struct coll_plan *plan, const struct coll_args *args)
{
    if (is_root(plan, args))
        coll_plan_loop(plan, args, rounds_for(coll_plan_peers(plan), ROOT_BATCH), serve_batch, NULL,
                       0);
    else
        send_block(plan, args, args->send.first, args->root);
}

void tuned_scatter_linear(struct coll_plan *plan, const struct coll_args *args)
{
    if (is_root(plan, args))
        coll_plan_loop(plan, args, rounds_for(coll_plan_peers(plan), ROOT_BATCH), serve_batch, NULL,
                       0);
    else
        recv_block(plan, args, args->recv.first, args->root);
}

void tuned_bundles(struct coll_plan *plan, const struct coll_args *args)
{
    coll_plan_bundles(plan, args, NULL);
}

/* An array of packed blocks of `block` bytes each, in scratch memory. */
struct row {
    void *base;
    size_t block;
};

static struct row row_create(struct coll_plan *plan, int blocks, size_t block)
{
    return (struct row){coll_plan_scratch(plan, (size_t)blocks * block), block};
}

static struct opal_buffer row_part(const struct row *row, int from, int to)
{
    return tuned_bytes(row->base, (size_t)from * row->block, (size_t)to * row->block);
}

void tuned_gather_binomial(struct coll_plan *plan, const struct coll_args *args)
{
    const struct tree tree = tree_of(plan, args->root, 2);
    const int self = tree.self, end = tree_end(&tree, self);
    if (self != 0 && end == self + 1) {
        coll_plan_send(plan, args->send.first, tree_parent_rank(&tree));
        return;
    }
    const struct row row =
        row_create(plan, end - self, self == 0 ? args->recv.first.bytes : args->send.first.bytes);
    if (!row.base)
        return;
    for (int child = self + 1; child < end; child = tree_end(&tree, child))
        coll_plan_recv(plan, row_part(&row, child - self, tree_end(&tree, child) - self),
                       tree_rank(&tree, child));
    coll_plan_copy(plan, row_part(&row, 0, 1), args->send.first);
    coll_plan_wait(plan);
    if (self != 0)
        coll_plan_send(plan, row_part(&row, 0, end - self), tree_parent_rank(&tree));
    else
        coll_plan_unpack(plan, &(struct coll_blocks){args->recv, end, .first = args->root},
                         row.base);
}

void tuned_scatter_binomial(struct coll_plan *plan, const struct coll_args *args)
{
    const struct tree tree = tree_of(plan, args->root, 2);
    const int self = tree.self;
    int end = tree_end(&tree, self);
    if (self != 0 && end == self + 1) {
        coll_plan_recv(plan, args->recv.first, tree_parent_rank(&tree));
        return;
    }
    const struct row row =
        row_create(plan, end - self, self == 0 ? args->send.first.bytes : args->recv.first.bytes);
    if (!row.base)
        return;
    if (self == 0)
        coll_plan_pack(plan, row.base, &(struct coll_blocks){args->send, end, .first = args->root});
    else
        coll_plan_recv(plan, row_part(&row, 0, end - self), tree_parent_rank(&tree));
    coll_plan_wait(plan);
    while (end > self + 1) {
        const int child = tree_child_before(&tree, end);
        coll_plan_send(plan, row_part(&row, child - self, end - self), tree_rank(&tree, child));
        end = child;
    }
    coll_plan_copy(plan, args->recv.first,
                   self == 0 ? coll_block(&args->send, args->root) : row_part(&row, 0, 1));
}

/* The two groups of an inter-team may differ in size. Members whose ranks add up to the same,
 * modulo the larger one, meet in the same batch. */
static int span_of(const struct coll_plan *plan)
{
    return plan->size > coll_plan_peers(plan) ? plan->size : coll_plan_peers(plan);
}

static void exchange_batch(struct coll_plan *plan, const struct coll_args *args, const void *size,
                           size_t round)
{
    const int peers = coll_plan_peers(plan), self = own_peer(plan), span = span_of(plan);
    const struct batch batch = batch_of(span - (self >= 0), *(const int *)size, round);
    for (int i = batch.first; i < batch.end; i++) {
        const int to = coll_wrap(self < 0 ? i - plan->rank : self + i + 1, span);
        const int from = self < 0 ? to : coll_wrap(self - i - 1, span);
        if (to >= peers)
            continue;
        send_block(plan, args, coll_block(&args->send, to), to);
        recv_block(plan, args, coll_block(&args->recv, from), from);
    }
    if (round == 0 && self >= 0)
        coll_plan_copy(plan, coll_block(&args->recv, self), coll_block(&args->send, self));
}

/* Sends to everybody and receives from everybody, `batch` peers at a time. Each member starts with
 * a different peer, so that no one is flooded. */
static void exchange_directly(struct coll_plan *plan, const struct coll_args *args, int batch)
{
    const int others = span_of(plan) - (own_peer(plan) >= 0);
    coll_plan_loop(plan, args, others > 0 ? rounds_for(others, batch) : 1, exchange_batch, &batch,
                   sizeof batch);
}

void tuned_allgather_linear(struct coll_plan *plan, const struct coll_args *args)
{
    struct coll_args same_to_all = *args;
    same_to_all.send = (struct coll_data){.first = args->send.first};
    exchange_directly(plan, &same_to_all, BATCH_MAX);
}

static void pass_block(struct coll_plan *plan, const struct coll_args *args, const void *state,
                       size_t round)
{
    (void)state;
    const int rank = plan->rank, size = plan->size, out = coll_wrap(rank - (int)round, size);
    send_block(plan, args, round == 0 ? args->send.first : coll_block(&args->recv, out),
               coll_wrap(rank + 1, size));
    recv_block(plan, args, coll_block(&args->recv, coll_wrap(out - 1, size)),
               coll_wrap(rank - 1, size));
    if (round == 0)
        coll_plan_copy(plan, coll_block(&args->recv, rank), args->send.first);
}

void tuned_allgather_ring(struct coll_plan *plan, const struct coll_args *args)
{
    if (plan->size == 1)
        coll_plan_copy(plan, coll_block(&args->recv, 0), args->send.first);
    coll_plan_loop(plan, args, (size_t)plan->size - 1, pass_block, NULL, 0);
}

/* Each member collects the blocks that follow its own, doubling their number in every round. */
void tuned_allgather_bruck(struct coll_plan *plan, const struct coll_args *args)
{
    const int rank = plan->rank, size = plan->size;
    const struct coll_data *recv = &args->recv;
    void *packed = coll_plan_scratch(plan, coll_bytes_of_blocks(recv, size, 0, size));
    if (!packed)
        return;
    size_t filled = coll_block(recv, rank).bytes;
    coll_plan_copy(plan, tuned_bytes(packed, 0, filled), args->send.first);
    for (int held = 1; held < size; held *= 2) {
        const int count = held < size - held ? held : size - held;
        const int from = coll_wrap(rank + held, size);
        const size_t arriving = coll_bytes_of_blocks(recv, size, from, count);
        coll_plan_send(plan, tuned_bytes(packed, 0, coll_bytes_of_blocks(recv, size, rank, count)),
                       coll_wrap(rank - held, size));
        coll_plan_recv(plan, tuned_bytes(packed, filled, filled + arriving), from);
        coll_plan_wait(plan);
        filled += arriving;
    }
    coll_plan_unpack(plan, &(struct coll_blocks){*recv, size, .first = rank}, packed);
}

struct swap {
    struct row saved;
    int batch;
};

/* In step s, members whose ranks add up to s swap their blocks. */
static void swap_batch(struct coll_plan *plan, const struct coll_args *args, const void *state,
                       size_t round)
{
    const struct swap *swap = state;
    const struct batch batch = batch_of(plan->size, swap->batch, round);
    for (int step = batch.first; step < batch.end; step++) {
        const int peer = coll_wrap(step - plan->rank, plan->size), place = step - batch.first;
        if (peer == plan->rank)
            continue;
        const struct opal_buffer block = coll_block(&args->recv, peer);
        const struct opal_buffer saved =
            opal_buffer_of_bytes(row_part(&swap->saved, place, place + 1).base, block.bytes);
        coll_plan_copy(plan, saved, block);
        send_block(plan, args, saved, peer);
        recv_block(plan, args, block, peer);
    }
}

static void swap_in_place(struct coll_plan *plan, const struct coll_args *args, int batch)
{
    size_t largest = 1;
    for (int peer = 0; peer < (args->recv.blocks ? plan->size : 1); peer++)
        largest = opal_max(largest, coll_block(&args->recv, peer).bytes);
    batch = (int)opal_min((size_t)batch, opal_max(1, SWAP_BYTES_MAX / largest));
    const struct swap swap = {row_create(plan, batch, largest), batch};
    if (swap.saved.base)
        coll_plan_loop(plan, args, rounds_for(plan->size, batch), swap_batch, &swap, sizeof swap);
}

static void alltoall_in_batches(struct coll_plan *plan, const struct coll_args *args, int batch)
{
    if (args->in_place)
        swap_in_place(plan, args, batch);
    else
        exchange_directly(plan, args, batch);
}

void tuned_alltoall_linear(struct coll_plan *plan, const struct coll_args *args)
{
    alltoall_in_batches(plan, args, BATCH_MAX);
}

void tuned_alltoall_pairwise(struct coll_plan *plan, const struct coll_args *args)
{
    alltoall_in_batches(plan, args, 1);
}

/* Packs the blocks whose index has the bit `distance` into `message`, or unpacks them from it.
 * Returns the part of `message` that they take. */
static struct opal_buffer move_blocks(struct coll_plan *plan, const struct row *all,
                                      const struct row *message, int distance, bool packs)
{
    const int runs = plan->size / (2 * distance), whole = runs * distance;
    const int rest = plan->size - 2 * whole - distance; /* in a last run that is cut short */
    const struct opal_buffer first = row_part(all, distance, 2 * distance);
    const struct coll_blocks blocks = {{first, 2 * (ptrdiff_t)first.bytes, NULL}, .count = runs};
    if (packs)
        coll_plan_pack(plan, message->base, &blocks);
    else
        coll_plan_unpack(plan, &blocks, message->base);
    if (rest <= 0)
        return row_part(message, 0, whole);
    const struct opal_buffer last = row_part(all, plan->size - rest, plan->size);
    const struct opal_buffer packed = row_part(message, whole, whole + rest);
    coll_plan_copy(plan, packs ? packed : last, packs ? last : packed);
    return row_part(message, 0, whole + rest);
}

/* Block i has i ranks to travel, and makes one hop for each bit of i. */
void tuned_alltoall_bruck(struct coll_plan *plan, const struct coll_args *args)
{
    const int rank = plan->rank, size = plan->size;
    const size_t block = args->recv.first.bytes;
    const struct row all = row_create(plan, size, block);
    const struct row out = row_create(plan, size / 2, block);
    const struct row in = row_create(plan, size / 2, block);
    if (plan->status != WEFT_OK)
        return;
    if (block > 0)
        coll_plan_pack(plan, all.base,
                       &(struct coll_blocks){args->send, size, .first = rank, .pitch = block});
    for (int distance = 1; distance < size; distance *= 2) {
        const struct opal_buffer message = move_blocks(plan, &all, &out, distance, true);
        coll_plan_send(plan, message, coll_wrap(rank + distance, size));
        coll_plan_recv(plan, opal_buffer_of_bytes(in.base, message.bytes),
                       coll_wrap(rank - distance, size));
        coll_plan_wait(plan);
        move_blocks(plan, &all, &in, distance, false);
    }
    /* Block i has come from the member i ranks before this one. */
    const struct coll_data backwards = {coll_block(&args->recv, size - 1), -args->recv.stride,
                                        NULL};
    coll_plan_unpack(plan, &(struct coll_blocks){backwards, size, .first = size - 1 - rank},
                     all.base);
}

void tuned_neighbor(struct coll_plan *plan, const struct coll_args *args)
{
    for (int is_out = false; is_out <= true; is_out++) {
        const struct coll_edges edges = coll_edges_of(args, plan->rank, plan->size, is_out);
        for (int i = 0; i < edges.count; i++) {
            const struct coll_edge edge = coll_edge_at(&edges, i);
            if (edge.peer >= 0)
                (is_out ? coll_plan_send : coll_plan_recv)(plan, edge.block, edge.peer);
        }
    }
}
