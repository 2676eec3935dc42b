/* The collectives that move a block for each member: gather, scatter, allgather and alltoall. */
#include "mca/coll/tuned/tree.h"

enum {
    BATCH_MAX = 32,          /* peers with transfers in flight at once */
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
static int own_peer(const struct pml_team *team)
{
    return pml_team_is_inter(team) ? -1 : team->rank;
}

static bool is_root(const struct pml_team *team, const struct coll_args *args)
{
    return args->root == (pml_team_is_inter(team) ? COLL_IS_ROOT : team->rank);
}

void tuned_gather_linear(struct coll_plan *plan, const struct coll_args *args)
{
    if (!is_root(plan->team, args)) {
        send_block(plan, args, args->send.first, args->root);
        return;
    }
    const int self = own_peer(plan->team);
    for (int peer = 0; peer < plan->team->targets->size; peer++)
        if (peer != self)
            recv_block(plan, args, coll_block(&args->recv, peer), peer);
    if (self >= 0)
        coll_plan_copy(plan, coll_block(&args->recv, self), args->send.first);
}

void tuned_scatter_linear(struct coll_plan *plan, const struct coll_args *args)
{
    if (!is_root(plan->team, args)) {
        recv_block(plan, args, args->recv.first, args->root);
        return;
    }
    const int self = own_peer(plan->team);
    for (int peer = 0; peer < plan->team->targets->size; peer++)
        if (peer != self)
            send_block(plan, args, coll_block(&args->send, peer), peer);
    if (self >= 0)
        coll_plan_copy(plan, args->recv.first, coll_block(&args->send, self));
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
    const struct tree tree = tree_of(plan->team, args->root, 2);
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
    coll_plan_copy(plan, self == 0 ? coll_block(&args->recv, args->root) : row_part(&row, 0, 1),
                   args->send.first);
    coll_plan_wait(plan);
    if (self != 0)
        coll_plan_send(plan, row_part(&row, 0, end - self), tree_parent_rank(&tree));
    for (int node = 1; self == 0 && node < end; node++)
        coll_plan_copy(plan, coll_block(&args->recv, tree_rank(&tree, node)),
                       row_part(&row, node, node + 1));
}

void tuned_scatter_binomial(struct coll_plan *plan, const struct coll_args *args)
{
    const struct tree tree = tree_of(plan->team, args->root, 2);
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
    for (int node = 1; self == 0 && node < end; node++)
        coll_plan_copy(plan, row_part(&row, node, node + 1),
                       coll_block(&args->send, tree_rank(&tree, node)));
    if (self != 0)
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

/* Sends to everybody and receives from everybody, `batch` peers at a time. Each member starts with
 * a different peer, so that no one is flooded. */
static void exchange_directly(struct coll_plan *plan, const struct coll_args *args,
                              const struct coll_data *send, int batch)
{
    const int peers = plan->team->targets->size, self = own_peer(plan->team);
    const int start = plan->team->rank % peers;
    int distance = self < 0 ? 0 : 1;
    bool needs_own_copy = self >= 0;
    do {
        for (int open = 0; open < batch && distance < peers; open++, distance++) {
            const int to = tuned_wrap(start + distance, peers);
            const int from = tuned_wrap(start - distance, peers);
            send_block(plan, args, coll_block(send, to), to);
            recv_block(plan, args, coll_block(&args->recv, from), from);
        }
        if (needs_own_copy)
            coll_plan_copy(plan, coll_block(&args->recv, self), coll_block(send, self));
        needs_own_copy = false;
        coll_plan_wait(plan);
    } while (distance < peers);
}

/* The two groups of an inter-team may differ in size. A send and its receive could then fall into
 * different batches and deadlock, so all peers make one batch. */
static int largest_batch(const struct pml_team *team)
{
    return pml_team_is_inter(team) ? team->targets->size : BATCH_MAX;
}

void tuned_allgather_linear(struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_data same_to_all = {.first = args->send.first};
    exchange_directly(plan, args, &same_to_all, largest_batch(plan->team));
}

void tuned_allgather_ring(struct coll_plan *plan, const struct coll_args *args)
{
    const int rank = plan->team->rank, size = plan->team->size;
    if (size == 1)
        coll_plan_copy(plan, coll_block(&args->recv, rank), args->send.first);
    for (int step = 0; step < size - 1; step++) {
        const int out = tuned_wrap(rank - step, size);
        send_block(plan, args, step == 0 ? args->send.first : coll_block(&args->recv, out),
                   tuned_wrap(rank + 1, size));
        recv_block(plan, args, coll_block(&args->recv, tuned_wrap(out - 1, size)),
                   tuned_wrap(rank - 1, size));
        if (step == 0)
            coll_plan_copy(plan, coll_block(&args->recv, rank), args->send.first);
        coll_plan_wait(plan);
    }
}

size_t tuned_bytes_of_blocks(const struct coll_data *data, int size, int first, int count)
{
    if (!data->blocks)
        return (size_t)count * data->first.bytes;
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += data->blocks[tuned_wrap(first + i, size)].bytes;
    return bytes;
}

/* Each member collects the blocks that follow its own, doubling their number in every round. */
void tuned_allgather_bruck(struct coll_plan *plan, const struct coll_args *args)
{
    const int rank = plan->team->rank, size = plan->team->size;
    const struct coll_data *recv = &args->recv;
    void *packed = coll_plan_scratch(plan, tuned_bytes_of_blocks(recv, size, 0, size));
    if (!packed)
        return;
    size_t filled = coll_block(recv, rank).bytes;
    coll_plan_copy(plan, tuned_bytes(packed, 0, filled), args->send.first);
    for (int held = 1; held < size; held *= 2) {
        const int count = held < size - held ? held : size - held;
        const int from = tuned_wrap(rank + held, size);
        const size_t arriving = tuned_bytes_of_blocks(recv, size, from, count);
        coll_plan_send(plan, tuned_bytes(packed, 0, tuned_bytes_of_blocks(recv, size, rank, count)),
                       tuned_wrap(rank - held, size));
        coll_plan_recv(plan, tuned_bytes(packed, filled, filled + arriving), from);
        coll_plan_wait(plan);
        filled += arriving;
    }
    size_t offset = 0;
    for (int i = 0; i < size; i++) {
        const struct opal_buffer block = coll_block(recv, tuned_wrap(rank + i, size));
        coll_plan_copy(plan, block, tuned_bytes(packed, offset, offset + block.bytes));
        offset += block.bytes;
    }
}

/* In step s, members whose ranks add up to s swap their blocks. */
static void swap_in_place(struct coll_plan *plan, const struct coll_args *args, int batch)
{
    const int rank = plan->team->rank, size = plan->team->size;
    size_t largest = 1;
    for (int peer = 0; peer < size; peer++)
        largest = opal_max(largest, coll_block(&args->recv, peer).bytes);
    batch = (int)opal_min((size_t)batch, opal_max(1, SWAP_BYTES_MAX / largest));
    const struct row row = row_create(plan, batch, largest);
    for (int step = 0, open = 0; row.base && step < size; step++) {
        const int peer = tuned_wrap(step - rank, size);
        if (peer == rank)
            continue;
        const struct opal_buffer block = coll_block(&args->recv, peer);
        const struct opal_buffer saved =
            opal_buffer_of_bytes(row_part(&row, open, open + 1).base, block.bytes);
        coll_plan_copy(plan, saved, block);
        send_block(plan, args, saved, peer);
        recv_block(plan, args, block, peer);
        if (++open == batch) {
            coll_plan_wait(plan);
            open = 0;
        }
    }
}

static void alltoall_in_batches(struct coll_plan *plan, const struct coll_args *args, int batch)
{
    if (args->in_place)
        swap_in_place(plan, args, batch);
    else
        exchange_directly(plan, args, &args->send, batch);
}

void tuned_alltoall_linear(struct coll_plan *plan, const struct coll_args *args)
{
    alltoall_in_batches(plan, args, largest_batch(plan->team));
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
    const int size = plan->team->size;
    int count = 0;
    for (int first = distance; first < size; first += 2 * distance) {
        const int run = distance < size - first ? distance : size - first;
        const struct opal_buffer blocks = row_part(all, first, first + run);
        const struct opal_buffer packed = row_part(message, count, count + run);
        coll_plan_copy(plan, packs ? packed : blocks, packs ? blocks : packed);
        count += run;
    }
    return row_part(message, 0, count);
}

/* Block i has i ranks to travel, and makes one hop for each bit of i. */
void tuned_alltoall_bruck(struct coll_plan *plan, const struct coll_args *args)
{
    const int rank = plan->team->rank, size = plan->team->size;
    const size_t block = args->recv.first.bytes;
    const struct row all = row_create(plan, size, block);
    const struct row out = row_create(plan, size / 2, block);
    const struct row in = row_create(plan, size / 2, block);
    if (plan->status != WEFT_OK)
        return;
    for (int i = 0; i < size; i++)
        coll_plan_copy(plan, row_part(&all, i, i + 1),
                       coll_block(&args->send, tuned_wrap(rank + i, size)));
    for (int distance = 1; distance < size; distance *= 2) {
        const struct opal_buffer message = move_blocks(plan, &all, &out, distance, true);
        coll_plan_send(plan, message, tuned_wrap(rank + distance, size));
        coll_plan_recv(plan, opal_buffer_of_bytes(in.base, message.bytes),
                       tuned_wrap(rank - distance, size));
        coll_plan_wait(plan);
        move_blocks(plan, &all, &in, distance, false);
    }
    for (int i = 0; i < size; i++)
        coll_plan_copy(plan, coll_block(&args->recv, tuned_wrap(rank - i, size)),
                       row_part(&all, i, i + 1));
}

/* Messages between two members match in order. On a grid both neighbours in a dimension can be one
 * member, whose first message then comes from its lower side, and so belongs on our upper one. */
void tuned_neighbor(struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_neighbors *neighbors = args->neighbors;
    for (int i = 0; i < neighbors->source_count; i++) {
        const int index = neighbors->is_grid ? i ^ 1 : i;
        if (neighbors->sources[index] >= 0)
            coll_plan_recv(plan, coll_block(&args->recv, index), neighbors->sources[index]);
    }
    for (int i = 0; i < neighbors->destination_count; i++)
        if (neighbors->destinations[i] >= 0)
            coll_plan_send(plan, coll_block(&args->send, i), neighbors->destinations[i]);
}
