/* Gathers and scatters along a binomial tree whose inner nodes do not know the blocks' lengths.
 *
 * A bundle goes as its length with its first bytes, and only a long one takes a second message. */
#include "mca/coll/blocks.h"

enum { HEAD_BYTES = 2040, CHILDREN_MAX = 31 };

struct head {
    uint64_t length;
    char bytes[HEAD_BYTES];
};

struct bundling {
    struct coll_args args;
    const struct pml_layout *layout;
    struct coll_level level; /* the call's, if there is no layout */
    int rank, size;          /* in the call */
    struct coll_rest *rest;

    char *bundle; /* the records that this member holds now */
    size_t length;

    /* The tree that is being climbed. Nodes are ranks counted from its root. */
    int root, node, child_count;
    struct head *heads;
};

static int rank_of(const struct coll_plan *plan, const struct bundling *bundling, int node)
{
    return coll_wrap(node + bundling->root, plan->size);
}

/* Child i is 2^i nodes further on. */
static void begin_tree(const struct coll_plan *plan, struct bundling *bundling)
{
    const int root = bundling->args.root;
    bundling->root = root;
    if (bundling->layout) {
        const struct pml_place place = pml_layout_place(bundling->layout, root);
        const bool is_here = place.host == plan->level.own.host;
        bundling->root = plan->level.is_across ? place.host : is_here ? place.index : 0;
    }
    const int node = bundling->node = coll_wrap(plan->rank - bundling->root, plan->size);
    int count = 0;
    while (count < CHILDREN_MAX && !(node >> count & 1) && (1 << count) < plan->size - node)
        count++;
    bundling->child_count = count;
}

static int parent_of(const struct coll_plan *plan, const struct bundling *bundling)
{
    return rank_of(plan, bundling, bundling->node & (bundling->node - 1));
}

static void send_bundle(struct coll_plan *plan, const char *bundle, size_t length, int peer)
{
    const size_t first = opal_min(length, HEAD_BYTES), bytes = offsetof(struct head, bytes) + first;
    char *head = coll_plan_scratch(plan, bytes);
    if (!head)
        return;
    memcpy(head, &(uint64_t){length}, sizeof(uint64_t));
    opal_copy(head + offsetof(struct head, bytes), bundle, first);
    coll_plan_send(plan, opal_buffer_of_bytes(head, bytes), peer);
    if (length > first)
        coll_plan_send(plan, opal_buffer_of_bytes(bundle + first, length - first), peer);
}

static void receive_head(struct coll_plan *plan, struct head *head, int peer)
{
    head->length = 0;
    coll_plan_recv(plan, opal_buffer_of_bytes(head, sizeof *head), peer);
}

static void receive_tail(struct coll_plan *plan, const struct head *head, char *bundle, int peer)
{
    const size_t first = opal_min(head->length, HEAD_BYTES);
    opal_copy(bundle, head->bytes, first);
    if (head->length > first)
        coll_plan_recv(plan, opal_buffer_of_bytes(bundle + first, head->length - first), peer);
}

static void return_to_call(struct coll_plan *plan, const struct bundling *bundling)
{
    plan->level = bundling->level;
    plan->rank = bundling->rank;
    plan->size = bundling->size;
}

/* A member other than the root has one edge, and so needs no table for its rest. */
static void finish_own_edge(struct coll_plan *plan, const struct bundling *bundling)
{
    const struct coll_args *args = &bundling->args;
    const char *at = bundling->bundle;
    struct coll_record record;
    if (args->kind <= COLL_GATHERV) {
        if (args->send.first.bytes > COLL_BUNDLED_MAX)
            coll_plan_send(plan, args->send.first, args->root);
    } else if (coll_record_read(at, at + bundling->length, bundling->size, &record)) {
        if (record.length > COLL_BUNDLED_MAX)
            coll_plan_recv(plan, args->recv.first, args->root);
        else
            coll_plan_copy(plan, args->recv.first,
                           opal_buffer_of_bytes(at + sizeof record, record.length));
    }
}

static void deliver(struct coll_plan *plan, void *state)
{
    struct bundling *bundling = state;
    const struct coll_args *args = &bundling->args;
    if (bundling->rank != args->root) {
        finish_own_edge(plan, bundling);
    } else if (args->kind <= COLL_GATHERV) {
        const char *at = bundling->bundle, *end = at + bundling->length;
        for (struct coll_record record; coll_record_read(at, end, bundling->size, &record);
             at += coll_record_size(record.length))
            coll_record_deliver(
                plan, at, (struct coll_edge){record.from, coll_block(&args->recv, record.from)},
                args, &bundling->rest);
        coll_plan_copy(plan, coll_block(&args->recv, args->root), args->send.first);
    } else {
        coll_plan_copy(plan, args->recv.first, coll_block(&args->send, args->root));
    }
    coll_plan_rest(plan, bundling->rest);
}

/* Up the tree */

static void pass_up(struct coll_plan *plan, void *state)
{
    const struct bundling *bundling = state;
    send_bundle(plan, bundling->bundle, bundling->length, parent_of(plan, bundling));
}

static void join_bundles(struct coll_plan *plan, void *state)
{
    struct bundling *bundling = state;
    size_t total = bundling->length;
    for (int i = 0; i < bundling->child_count; i++)
        if (__builtin_add_overflow(total, bundling->heads[i].length, &total))
            total = SIZE_MAX;
    char *joined = coll_plan_scratch(plan, total);
    if (!joined)
        return;
    opal_copy(joined, bundling->bundle, bundling->length);
    bundling->bundle = joined;
    for (int i = 0; i < bundling->child_count; i++) {
        receive_tail(plan, &bundling->heads[i], joined + bundling->length,
                     rank_of(plan, bundling, bundling->node + (1 << i)));
        bundling->length += bundling->heads[i].length;
    }
}

static void collect(struct coll_plan *plan, void *state)
{
    struct bundling *bundling = state;
    begin_tree(plan, bundling);
    if (bundling->child_count > 0) {
        bundling->heads =
            coll_plan_scratch(plan, (size_t)bundling->child_count * sizeof(struct head));
        for (int i = 0; bundling->heads && i < bundling->child_count; i++)
            receive_head(plan, &bundling->heads[i],
                         rank_of(plan, bundling, bundling->node + (1 << i)));
        coll_plan_later(plan, join_bundles, bundling);
    }
    if (bundling->node != 0)
        coll_plan_later(plan, pass_up, bundling);
}

/* Down the tree. The records are in the order of their nodes. */

static int node_of(const struct coll_plan *plan, const struct bundling *bundling, int member)
{
    if (bundling->layout) {
        const struct pml_place place = pml_layout_place(bundling->layout, member);
        member = plan->level.is_across ? place.host : place.index;
    }
    return coll_wrap(member - bundling->root, plan->size);
}

static void split_bundle(struct coll_plan *plan, void *state)
{
    struct bundling *bundling = state;
    const char *at = bundling->bundle, *end = at + bundling->length, *starts[CHILDREN_MAX];
    int i = 0;
    for (; i < bundling->child_count; i++) {
        for (struct coll_record record;
             coll_record_read(at, end, bundling->size, &record) &&
             node_of(plan, bundling, record.to) < bundling->node + (1 << i);)
            at += coll_record_size(record.length);
        starts[i] = at;
    }
    for (; i-- > 0; end = starts[i])
        send_bundle(plan, starts[i], (size_t)(end - starts[i]),
                    rank_of(plan, bundling, bundling->node + (1 << i)));
    bundling->length = (size_t)(end - bundling->bundle);
}

static void take_bundle(struct coll_plan *plan, void *state)
{
    struct bundling *bundling = state;
    bundling->length = bundling->heads->length;
    bundling->bundle = coll_plan_scratch(plan, bundling->length);
    if (bundling->bundle)
        receive_tail(plan, bundling->heads, bundling->bundle, parent_of(plan, bundling));
}

static void deal(struct coll_plan *plan, void *state)
{
    struct bundling *bundling = state;
    begin_tree(plan, bundling);
    if (bundling->node != 0 && (bundling->heads = coll_plan_scratch(plan, sizeof(struct head)))) {
        receive_head(plan, bundling->heads, parent_of(plan, bundling));
        coll_plan_later(plan, take_bundle, bundling);
    }
    coll_plan_later(plan, split_bundle, bundling);
}

/* The start */

static void add_record(struct coll_plan *plan, struct bundling *bundling, struct coll_edge edge)
{
    if (edge.peer < 0 || edge.peer == bundling->rank)
        return;
    bundling->length =
        (size_t)(coll_record_write(bundling->bundle + bundling->length, bundling->rank, edge) -
                 bundling->bundle);
    if (edge.block.bytes > COLL_BUNDLED_MAX && bundling->rank == bundling->args.root)
        coll_rest_add(plan, &bundling->rest, &bundling->args, true, edge);
}

static void write_records(struct coll_plan *plan, struct bundling *bundling)
{
    const struct coll_edges edges = coll_edges_of(&bundling->args, plan->rank, plan->size, true);
    const struct pml_layout *layout = bundling->layout;
    size_t room = 0;
    for (int i = 0; i < edges.count; i++)
        room += coll_record_size(coll_edge_at(&edges, i).block.bytes);
    bundling->length = 0;
    bundling->bundle = coll_plan_scratch(plan, room);
    if (!bundling->bundle)
        return;
    if (edges.count <= 1 || !layout) {
        for (int i = 0; i < edges.count; i++)
            add_record(plan, bundling, coll_edge_at(&edges, (plan->rank + i) % edges.count));
        return;
    }
    const struct pml_place root = pml_layout_place(layout, plan->rank);
    for (int node = 0; node < layout->host_count; node++) {
        const int host = coll_wrap(root.host + node, layout->host_count);
        const int members = coll_host_size(layout, host), first = node == 0 ? root.index : 0;
        for (int i = 0; i < members; i++) {
            const struct pml_place place = {host, coll_wrap(first + i, members)};
            add_record(plan, bundling, coll_edge_at(&edges, coll_member_at(layout, place)));
        }
    }
}

static void begin(struct coll_plan *plan, void *state)
{
    struct bundling *bundling = state;
    const struct pml_layout *layout = bundling->layout;
    const bool is_gather = bundling->args.kind <= COLL_GATHERV;
    coll_later_writer *climb = is_gather ? collect : deal;
    bundling->rest = NULL;
    write_records(plan, bundling);
    if (layout && is_gather) {
        coll_plan_on_host(plan, layout);
        coll_plan_later(plan, climb, bundling);
    }
    if (!layout || coll_plan_across(plan, layout, 0, bundling->args.root))
        coll_plan_later(plan, climb, bundling);
    if (layout && !is_gather) {
        coll_plan_on_host(plan, layout);
        coll_plan_later(plan, climb, bundling);
    }
    return_to_call(plan, bundling);
    coll_plan_later(plan, deliver, bundling);
}

void coll_plan_bundles(struct coll_plan *plan, const struct coll_args *args,
                       const struct pml_layout *layout)
{
    struct bundling *bundling = coll_plan_scratch(plan, sizeof *bundling);
    if (!bundling)
        return;
    *bundling = (struct bundling){.args = *args,
                                  .layout = layout,
                                  .level = plan->level,
                                  .rank = plan->rank,
                                  .size = plan->size};
    coll_plan_keep(plan, &bundling->args);
    coll_plan_later(plan, begin, bundling);
}
