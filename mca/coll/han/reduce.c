/* The reductions. Operands are combined within each host first. */
#include "mca/coll/han/han.h"

enum { SHARE_MIN = 16 << 10 }; /* for each member of a host, before all of them use the network */

static struct coll_args call_of(enum coll_kind kind, int root, struct coll_reduction reduction,
                                bool has_result)
{
    return (struct coll_args){.kind = kind,
                              .root = root,
                              .in_place = has_result && reduction.input == reduction.output,
                              .reduction = reduction};
}

static void reduce_on_host(const struct han *han, struct coll_plan *plan,
                           struct coll_reduction reduction, int root)
{
    const struct coll_args args =
        call_of(COLL_REDUCE, root, reduction, han_own_place(han, plan).index == root);
    han_on_host(han, plan, &args);
}

static size_t items_per_segment(const struct coll_reduction *reduction)
{
    return opal_max(1, han_segment_size / opal_max(1, reduction->type->size));
}

static size_t rounds_for(size_t count, size_t most)
{
    return count / most + (count % most != 0);
}

static struct coll_reduction part_of(const struct coll_reduction *whole, size_t first, size_t most)
{
    struct coll_reduction part = *whole;
    part.input = coll_item(whole, whole->input, first);
    part.output = coll_item(whole, whole->output, first);
    part.count = opal_min(most, whole->count - first);
    return part;
}

static struct coll_reduction segment_of(const struct coll_args *args, size_t round)
{
    const size_t most = items_per_segment(&args->reduction);
    return part_of(&args->reduction, round * most, most);
}

static void loop_over_segments(const struct han *han, struct coll_plan *plan,
                               const struct coll_args *args, coll_round_writer *write)
{
    coll_plan_loop(plan, args,
                   rounds_for(args->reduction.count, items_per_segment(&args->reduction)), write,
                   han, sizeof *han);
}

static bool can_regroup(const struct han *han, const struct coll_reduction *reduction)
{
    return han->layout->is_in_order || reduction->op->commutes;
}

static void reduce_segment(struct coll_plan *plan, const struct coll_args *args, const void *state,
                           size_t round)
{
    const struct han *han = state;
    const int leader = han_leader_index(han, plan, args->root);
    const bool is_root = plan->team->rank == args->root;
    struct coll_reduction part = segment_of(args, round);
    if (!is_root && han_own_place(han, plan).index == leader &&
        !coll_plan_operand(plan, part.count, &part.output))
        return;
    reduce_on_host(han, plan, part, leader);
    part.input = part.output;
    if (coll_plan_across(plan, han->layout, 0, args->root)) {
        const struct coll_args across = call_of(COLL_REDUCE, plan->level.root_host, part, is_root);
        coll_plan_on_level(plan, &across);
    }
}

bool han_reduce(const struct han *han, struct coll_plan *plan, const struct coll_args *args)
{
    if (!can_regroup(han, &args->reduction))
        return false;
    loop_over_segments(han, plan, args, reduce_segment);
    return true;
}

static void allreduce_across(const struct han *han, struct coll_plan *plan,
                             struct coll_reduction part, int index)
{
    const struct coll_args args = call_of(COLL_ALLREDUCE, 0, part, true);
    if (coll_plan_across(plan, han->layout, index, -1))
        coll_plan_on_level(plan, &args);
}

static void allreduce_by_leaders(struct coll_plan *plan, const struct coll_args *args,
                                 const void *han, size_t round)
{
    struct coll_reduction part = segment_of(args, round);
    reduce_on_host(han, plan, part, 0);
    part.input = part.output;
    allreduce_across(han, plan, part, 0);
    han_bcast_on_host(han, plan, opal_buffer_of(part.output, part.count, part.type), 0);
}

/* Every member takes one share of its host's sum across the network. The count divides evenly. */
static void allreduce_by_all(struct coll_plan *plan, const struct coll_args *args,
                             const void *state, size_t round)
{
    const struct han *han = state;
    const int index = han_own_place(han, plan).index;
    const size_t members = (size_t)coll_host_size(han->layout, 0);
    const size_t most = items_per_segment(&args->reduction) * members;
    struct coll_reduction part = part_of(&args->reduction, round * most, most);
    struct coll_args shares = {.kind = COLL_ALLGATHER, .in_place = true};
    part.count /= members;
    coll_plan_shares(plan, &part, part.output, (int)members, &shares.recv);
    shares.send.first = coll_block(&shares.recv, index);
    void *share = part.output = coll_item(&part, part.output, part.count * (size_t)index);
    if (args->in_place && !coll_plan_operand(plan, part.count, &part.output))
        return;
    han_on_host(han, plan,
                &(struct coll_args){.kind = COLL_REDUCE_SCATTER_BLOCK, .reduction = part});
    part.input = part.output;
    part.output = share;
    allreduce_across(han, plan, part, index);
    han_on_host(han, plan, &shares);
}

bool han_allreduce(const struct han *han, struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_reduction *whole = &args->reduction;
    const size_t members = (size_t)coll_host_size(han->layout, 0);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no host is empty */
    const size_t share = whole->count / members;
    if (!can_regroup(han, whole))
        return false;
    struct coll_args left = *args;
    if (han->layout->is_even && share * whole->type->size >= SHARE_MIN) {
        left.reduction.count = share * members;
        coll_plan_loop(plan, &left, rounds_for(share, items_per_segment(whole)), allreduce_by_all,
                       han, sizeof *han);
        left.reduction = part_of(whole, share * members, members);
    }
    loop_over_segments(han, plan, &left, allreduce_by_leaders);
    return true;
}

/* The shares of the members from `first` on. */
static struct coll_reduction shares_from(const struct coll_reduction *whole, int first)
{
    struct coll_reduction shares = *whole;
    shares.counts = whole->counts ? whole->counts + first : NULL;
    return shares;
}

/* Leaves a leader with its host's shares at the start of `sum`, which holds all of that host's. */
static void scatter_across(const struct han *han, struct coll_plan *plan,
                           const struct coll_reduction *whole, void *sum)
{
    const struct pml_layout *layout = han->layout;
    struct coll_reduction hosts = {sum, sum, .type = whole->type, .op = whole->op};
    if (!whole->counts && layout->is_even) {
        hosts.count = whole->count * (size_t)coll_host_size(layout, 0);
    } else {
        size_t *counts = coll_plan_scratch(plan, (size_t)layout->host_count * sizeof *counts);
        if (!counts)
            return;
        for (int host = 0; host < layout->host_count; host++) {
            const struct coll_reduction shares = shares_from(whole, pml_layout_start(layout, host));
            counts[host] = coll_total_count(&shares, coll_host_size(layout, host));
        }
        hosts.counts = counts;
    }
    const struct coll_args args =
        call_of(hosts.counts ? COLL_REDUCE_SCATTER : COLL_REDUCE_SCATTER_BLOCK, 0, hosts, true);
    coll_plan_on_level(plan, &args);
}

bool han_reduce_scatter(const struct han *han, struct coll_plan *plan, const struct coll_args *args)
{
    const struct pml_layout *layout = han->layout;
    const struct coll_reduction *whole = &args->reduction;
    const struct pml_place own = han_own_place(han, plan);
    if (!layout->is_in_order)
        return false;
    struct coll_reduction all = {whole->input, NULL, coll_total_count(whole, layout->size),
                                 .type = whole->type, .op = whole->op};
    struct coll_args shares = {
        .kind = whole->counts ? COLL_SCATTERV : COLL_SCATTER,
        .recv.first = opal_buffer_of(whole->output, coll_share(whole, plan->rank), whole->type)};
    const struct coll_reduction ours = shares_from(whole, pml_layout_start(layout, own.host));
    if (own.index == 0 && (!coll_plan_operand(plan, all.count, &all.output) ||
                           !coll_plan_shares(plan, &ours, all.output,
                                             coll_host_size(layout, own.host), &shares.send)))
        return true;
    reduce_on_host(han, plan, all, 0);
    if (coll_plan_across(plan, layout, 0, -1))
        scatter_across(han, plan, whole, all.output);
    han_on_host(han, plan, &shares);
    return true;
}
