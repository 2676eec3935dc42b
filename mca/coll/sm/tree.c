#include "mca/coll/sm/tree.h"

#include <stdlib.h>

#include "mca/coll/sm/operands.h"

enum level { CACHE, NUMA, PACKAGE, HOST };
enum { NONE = -1, PARTIAL_SUMS_MAX = 4096 /* bytes in a post that has several */ };

/* Building */

struct builder {
    int size, radix;
    const struct opal_locality *localities;
    int *parents, *members;
    struct range {
        int start,
            span; /* a power of two that divides `start`; it may reach past the last member */
    } * stack;
};

static bool are_together(const struct builder *builder, int first, int second, enum level level)
{
    if (level == HOST)
        return true;
    const struct opal_locality *a = &builder->localities[first], *b = &builder->localities[second];
    return a->package == b->package && (level == PACKAGE || a->numa == b->numa) &&
           (level != CACHE || a->cache == b->cache);
}

/* Those without a parent who are together form a k-nomial tree, whose root is the first of them. */
static void join_level(const struct builder *builder, enum level level, uint16_t *leaders)
{
    int *group = builder->members;
    for (int leader = 0; leader < builder->size; leader++) {
        int count = 0;
        for (int member = leader; builder->parents[leader] == NONE && member < builder->size;
             member++)
            if (builder->parents[member] == NONE && are_together(builder, leader, member, level))
                group[count++] = member;
        for (int i = 0; i < count; i++) {
            int span = builder->radix;
            while (i > 0 && i % span == 0)
                span *= builder->radix;
            builder->parents[group[i]] = i > 0 ? group[i - i % span] : NONE;
            if (leaders)
                leaders[group[i]] = (uint16_t)leader;
        }
    }
}

/* The largest range at `start` whose members are all below the same child. */
static struct range range_at(const struct builder *builder, const int *below, int start)
{
    struct range range = {start, 1};
    for (; start % (2 * range.span) == 0 && range.span < builder->size; range.span *= 2)
        for (int member = start + range.span;
             member < start + 2 * range.span && member < builder->size; member++)
            if (below[member] != below[start])
                return range;
    return range;
}

/* Combines the last two ranges while they are halves of one, and gives how often. */
static uint8_t merge_ranges(const struct builder *builder, int *depth)
{
    for (uint8_t merges = 0;; merges++, --*depth) {
        struct range *last = &builder->stack[*depth - 1];
        /* A range without an upper half stands for the whole. */
        while (last->start % (2 * last->span) == 0 && last->start + last->span >= builder->size &&
               last->span < builder->size)
            last->span *= 2;
        if (*depth < 2 || last[-1].span != last->span ||
            last[-1].start != (last->start ^ last->span))
            return merges;
        last[-1].span *= 2;
    }
}

/* Counts a member's inputs and outputs, and lists the inputs if there is room for them. */
static void trace(const struct builder *builder, int rank, struct sm_fan_in *fan_in)
{
    int *below = builder->members; /* the child whose subtree a member is in */
    for (int member = 0; member < builder->size; member++) {
        const int parent = builder->parents[member];
        below[member] = member < rank                      ? NONE
                        : member == rank || parent == rank ? member
                                                           : below[parent];
    }
    fan_in->input_count = fan_in->output_count = fan_in->depth = 0;
    for (int start = rank; start < builder->size;) {
        if (below[start] == NONE) {
            start++;
            continue;
        }
        const struct range range = builder->stack[fan_in->output_count++] =
            range_at(builder, below, start);
        if (fan_in->output_count > fan_in->depth)
            fan_in->depth = fan_in->output_count;
        struct sm_input input = {(uint16_t)below[start], 0,
                                 merge_ranges(builder, &fan_in->output_count)};
        for (int i = 0; fan_in->inputs && i < fan_in->input_count; i++)
            input.index += fan_in->inputs[i].member == input.member;
        if (fan_in->inputs)
            fan_in->inputs[fan_in->input_count] = input;
        fan_in->input_count++;
        start += range.span;
    }
}

static bool build(const struct builder *builder, int rank, struct sm_fan_in *fan_in,
                  uint16_t *leaders)
{
    for (int member = 0; member < builder->size; member++)
        builder->parents[member] = NONE;
    for (enum level level = builder->localities ? CACHE : HOST; level <= HOST; level++)
        join_level(builder, level, level == CACHE ? leaders : NULL);
    fan_in->parent = builder->parents[rank];
    fan_in->widest = 1;
    for (int member = 1, last = 0; builder->localities && member < builder->size; member++) {
        if (builder->parents[member] == last)
            continue;
        trace(builder, last = builder->parents[member], fan_in);
        if (fan_in->output_count > fan_in->widest)
            fan_in->widest = fan_in->output_count;
    }
    trace(builder, rank, fan_in);
    fan_in->inputs = calloc((size_t)fan_in->input_count + 1, sizeof *fan_in->inputs);
    trace(builder, rank, fan_in);
    return fan_in->inputs != NULL;
}

/* Relaying pays if some members have a leader other than member 0. */
static bool has_followers(const uint16_t *leaders, int size)
{
    for (int member = 0; member < size; member++)
        if (leaders[member] != 0 && leaders[member] != member)
            return true;
    return false;
}

static bool fill(struct sm_tree *tree, struct builder *builder, int rank)
{
    tree->leaders = calloc((size_t)builder->size, sizeof *tree->leaders);
    if (!tree->leaders || !build(builder, rank, &tree->by_locality, tree->leaders))
        return false;
    if (!has_followers(tree->leaders, builder->size)) {
        free(tree->leaders);
        tree->leaders = NULL;
    }
    builder->localities = NULL;
    if (!build(builder, rank, &tree->by_rank, NULL))
        return false;
    tree->stack = calloc(opal_max((size_t)tree->by_locality.depth, (size_t)tree->by_rank.depth) + 1,
                         sizeof *tree->stack);
    return tree->stack != NULL;
}

struct sm_tree *sm_tree_create(int rank, int size, int radix,
                               const struct opal_locality *localities)
{
    /* With a power of two, the subtrees of members in a row are whole ranges. */
    struct builder builder = {size,
                              1 << (31 - __builtin_clz((unsigned)radix)),
                              localities,
                              calloc((size_t)size, sizeof(int)),
                              calloc((size_t)size, sizeof(int)),
                              calloc((size_t)size, sizeof(struct range))};
    struct sm_tree *tree = calloc(1, sizeof *tree);
    if (!tree || !builder.parents || !builder.members || !builder.stack ||
        !fill(tree, &builder, rank)) {
        sm_tree_destroy(tree);
        tree = NULL;
    }
    free(builder.parents);
    free(builder.members);
    free(builder.stack);
    return tree;
}

void sm_tree_destroy(struct sm_tree *tree)
{
    if (!tree)
        return;
    free(tree->by_locality.inputs);
    free(tree->by_rank.inputs);
    free(tree->leaders);
    free(tree->stack);
    free(tree->spare);
    free(tree);
}

/* Reducing */

static void make_spare_room(struct sm_team *team, size_t bytes)
{
    struct sm_tree *tree = team->tree;
    if (bytes <= tree->spare_bytes)
        return;
    free(tree->spare);
    tree->spare_bytes = bytes;
    tree->spare = sm_allocate(team->size, bytes);
}

/* Leaves the partial sums in `post`. */
static void combine_inputs(struct sm_team *team, struct sm_operands *operands,
                           const struct sm_fan_in *fan_in, uint64_t step, char *post)
{
    const size_t bytes = operands->bytes, outputs = (size_t)fan_in->output_count;
    const char **stack = team->tree->stack;
    size_t depth = 0;
    make_spare_room(team, ((size_t)fan_in->depth - outputs) * bytes);
    for (const struct sm_input *input = fan_in->inputs;
         input < fan_in->inputs + fan_in->input_count; input++) {
        stack[depth++] = input->member == team->rank
                             ? operands->input
                             : sm_read_operand(team, operands, input->member, step,
                                               input->index * bytes, operands->input);
        for (int merges = input->merges; merges > 0; merges--) {
            const size_t left = --depth - 1;
            if (bytes == 0)
                continue;
            char *sum =
                left < outputs ? post + left * bytes : team->tree->spare + (left - outputs) * bytes;
            sm_combine(operands, sum, stack[left], stack[depth], bytes);
            stack[left] = sum;
        }
    }
    for (size_t i = 0; bytes > 0 && i < outputs; i++)
        if (stack[i] != post + i * bytes)
            sm_copy_operands(operands, post + i * bytes, stack[i], bytes);
}

static bool post_sums(struct sm_team *team, struct sm_operands *operands, int root,
                      struct sm_cursor *at)
{
    const uint64_t step = team->step + 1;
    const struct sm_fan_in *fan_in = &team->tree->by_locality;
    if (fan_in->widest > 1 && (size_t)fan_in->widest * operands->bytes > PARTIAL_SUMS_MAX)
        fan_in = &team->tree->by_rank;
    for (; team->is_polled && at->seen < fan_in->input_count; at->seen++)
        if (fan_in->inputs[at->seen].member != team->rank &&
            !sm_has_post(team, fan_in->inputs[at->seen].member, step))
            return false;
    const struct sm_draft draft =
        sm_begin(team, step, (size_t)fan_in->output_count * operands->bytes);
    if (!draft.data)
        return false;
    combine_inputs(team, operands, fan_in, step, draft.data);
    const int reader = team->rank != 0        ? fan_in->parent
                       : root == SM_EVERYBODY ? SM_FOLLOWERS
                                              : root;
    /* No member has the length SIZE_MAX, so a disagreement reaches whoever wants the result. */
    if (team->error == WEFT_OK)
        sm_publish(team, &draft, operands->agree ? operands->bytes : SIZE_MAX,
                   (struct sm_readers){.member = reader});
    at->posted = step;
    at->disagrees = !operands->agree;
    return true;
}

/* Member 0's post is the result. Where there are leaders, they post it again in a second step. */
weft_status sm_reduce_on_tree(struct sm_team *team, struct sm_operands *operands, int root,
                              struct sm_cursor *at)
{
    const uint64_t step = team->step + 1;
    const bool is_for_all = root == SM_EVERYBODY;
    if (at->posted < step && !post_sums(team, operands, root, at))
        return WEFT_IN_PROGRESS;
    if (is_for_all || root == team->rank) {
        const int source = is_for_all ? sm_source_of(team, team->rank, 0) : 0;
        if (team->is_polled && !sm_has_post(team, source, step + (source != 0)))
            return WEFT_IN_PROGRESS;
        const struct sm_post result = sm_read(team, source, step + (source != 0));
        const size_t bytes = result.total == operands->bytes ? result.total : 0;
        if (is_for_all && sm_relays(team, 0) &&
            !sm_relay(team, result.data, bytes, bytes == result.total ? bytes : SIZE_MAX, step + 1,
                      0))
            return WEFT_IN_PROGRESS;
        if (bytes > 0)
            sm_copy_operands(operands, operands->output, result.data, bytes);
        at->disagrees |= result.total != operands->bytes;
        sm_all_have_entered(team, step);
    }
    operands->agree = !at->disagrees;
    return sm_end_step(team, operands, step + (is_for_all && team->leaders));
}
