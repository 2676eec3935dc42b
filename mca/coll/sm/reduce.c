/* Barriers and reductions. Operands are combined straight out of the posts. The order depends only
 * on the team's size and the call's, never on who arrives first. */
#include <string.h>

#include "mca/coll/sm/team.h"

/* A reduction in bytes. The extent of a predefined type is a power of two, up to a line. */
struct operands {
    opal_kernel *kernel;
    const struct opal_datatype *type;
    const char *input;
    char *output;
    size_t bytes;
    unsigned item_bits;
    bool agree; /* so far, all posts were of the same length as this member's */
};

/* False for an operation or a type of the user's, which schedules handle. */
OPAL_INLINE bool describe(struct operands *operands, const struct coll_reduction *reduction)
{
    const size_t extent = (size_t)reduction->type->extent;
    *operands = (struct operands){.kernel = opal_op_kernel(reduction->op, reduction->type),
                                  .type = reduction->type,
                                  .input = reduction->input,
                                  .output = reduction->output,
                                  .bytes = reduction->count * extent,
                                  .agree = true};
    if (opal_unlikely(!operands->kernel))
        return false;
    operands->item_bits = (unsigned)__builtin_ctzl(extent);
    return true;
}

/* Ends a step. An error ends the call. */
OPAL_INLINE weft_status finish(struct sm_team *team, const struct operands *operands, uint64_t step)
{
    const weft_status status = sm_finish(team, step);
    return status != WEFT_OK || opal_likely(operands->agree) ? status : WEFT_ERR_TRUNCATED;
}

OPAL_INLINE void combine(const struct operands *operands, void *out, const void *left,
                         const void *right, size_t length)
{
    operands->kernel(left, right, out, length >> operands->item_bits);
}

static OPAL_COLD void copy_pairs(const struct opal_datatype *type, void *to, const void *from,
                                 size_t length)
{
    const struct opal_buffer target = opal_buffer_of(to, length / (size_t)type->extent, type);
    const struct opal_buffer source = opal_buffer_of(from, length / (size_t)type->extent, type);
    opal_buffer_copy(&target, &source);
}

/* The padding of a pair is not ours to touch. */
OPAL_INLINE void copy(const struct operands *operands, void *to, const void *from, size_t length)
{
    if (opal_likely(operands->type->is_dense))
        opal_copy(to, from, length);
    else
        copy_pairs(operands->type, to, from, length);
}

/* Gives `stand_in` for the post of a member that disagrees, as that may be shorter. */
OPAL_INLINE const char *read_operand(struct sm_team *team, struct operands *operands, int member,
                                     uint64_t step, size_t offset, const char *stand_in)
{
    const struct sm_post post = sm_read(team, member, step);
    if (opal_likely(post.total == operands->bytes))
        return post.data + offset;
    operands->agree = false;
    return stand_in;
}

OPAL_INLINE const char *post_input(struct sm_team *team, const struct operands *operands,
                                   uint64_t step, size_t offset, size_t piece, int reader)
{
    const size_t length = sm_clip(operands->bytes, offset, piece);
    const struct sm_draft draft = sm_begin(team, step, length);
    if (length > 0)
        copy(operands, draft.data, operands->input + offset, length);
    sm_publish(team, &draft, operands->bytes, (struct sm_readers){reader, 0});
    return draft.data;
}

/* Everybody posts and everybody combines: one hand-over, and the least traffic between two. */
static weft_status allreduce_flat(struct sm_team *team, struct operands *operands)
{
    const size_t piece = sm_piece_size(team, operands->bytes, 1);
    const uint64_t first = team->step + 1;
    const char *next_post = post_input(team, operands, first, 0, piece, SM_EVERYBODY);
    uint64_t step = first;
    size_t offset = 0;
    weft_status status;
    do {
        const size_t length = sm_clip(operands->bytes, offset, piece);
        char *out = opal_displace(operands->output, (ptrdiff_t)offset);
        /* In place, the input may be overwritten before its turn comes. */
        const char *own =
            team->rank < 2 ? opal_displace(operands->input, (ptrdiff_t)offset) : next_post;
        if (offset + piece < operands->bytes)
            next_post = post_input(team, operands, step + 1, offset + piece, piece, SM_EVERYBODY);
        const char *sum = team->rank == 0 ? own : read_operand(team, operands, 0, step, 0, own);
        for (int member = 1; member < team->size; member++) {
            combine(operands, out, sum,
                    member == team->rank ? own : read_operand(team, operands, member, step, 0, own),
                    length);
            sum = out;
        }
        if (step == first)
            sm_all_have_entered(team, first);
        status = finish(team, operands, step++);
        offset += piece;
    } while (offset < operands->bytes && status == WEFT_OK);
    return status;
}

/* Combines `own` with what each of the others has posted at `offset`, plus `stride` times this
 * member's place among those it posted for. */
OPAL_INLINE void combine_others(struct sm_team *team, struct operands *operands, uint64_t step,
                                char *out, const char *own, size_t length, size_t stride)
{
    for (int distance = 1; distance < team->size; distance++) {
        const int member = sm_after(team, team->rank, distance);
        const size_t offset = stride * sm_place_in_post(team, member);
        combine(operands, out, own, read_operand(team, operands, member, step, offset, own),
                length);
        own = out;
    }
}

static weft_status reduce_flat(struct sm_team *team, struct operands *operands, int root)
{
    const size_t piece = sm_piece_size(team, operands->bytes, 1);
    size_t offset = 0;
    weft_status status;
    do {
        const uint64_t step = team->step + 1;
        if (team->rank == root)
            combine_others(team, operands, step, opal_displace(operands->output, (ptrdiff_t)offset),
                           opal_displace(operands->input, (ptrdiff_t)offset),
                           sm_clip(operands->bytes, offset, piece), 0);
        else
            post_input(team, operands, step, offset, piece, root);
        status = finish(team, operands, step);
        offset += piece;
    } while (offset < operands->bytes && status == WEFT_OK);
    return status;
}

/* For many members and little data. Each posts the sum of its subtree, which is a range of ranks
 * and so tends to share a cache; member 0's post is the result. */
static weft_status reduce_on_tree(struct sm_team *team, struct operands *operands, int root)
{
    const uint64_t step = team->step + 1;
    const size_t bytes = operands->bytes;
    const int rank = team->rank, radix = team->tuning.radix;
    const struct sm_draft draft = sm_begin(team, step, bytes);
    const char *sum = operands->input;
    int span = 1;
    for (; span < team->size && rank % (span * radix) == 0; span *= radix) {
        for (int child = rank + span; child < rank + span * radix && child < team->size;
             child += span) {
            const char *theirs = read_operand(team, operands, child, step, 0, sum);
            if (bytes > 0)
                combine(operands, draft.data, sum, theirs, bytes);
            sum = draft.data;
        }
    }
    if (sum != draft.data && bytes > 0)
        copy(operands, draft.data, sum, bytes);
    const struct sm_readers readers = {rank == 0 ? root : rank - rank % (span * radix), 0};
    /* No member has the length SIZE_MAX, so a disagreement reaches whoever wants the result. */
    if (team->error == WEFT_OK)
        sm_publish(team, &draft, operands->agree ? bytes : SIZE_MAX, readers);
    if (root == SM_EVERYBODY || root == rank) {
        const char *result = read_operand(team, operands, 0, step, 0, draft.data);
        if (bytes > 0)
            copy(operands, operands->output, result, bytes);
        sm_all_have_entered(team, step);
    }
    return finish(team, operands, step);
}

/* Where in the operands the slice lies that `member` combines in `round`. */
struct slice {
    size_t offset, length;
};

static struct slice slice_of(const struct sm_team *team, const struct operands *operands,
                             size_t width, size_t round, int member)
{
    const size_t offset = (round * (size_t)team->size + (size_t)member) * width;
    return (struct slice){offset, sm_clip(operands->bytes, offset, width)};
}

static void collect_slices(struct sm_team *team, struct operands *operands, uint64_t step,
                           size_t width, size_t round)
{
    for (int distance = 1; distance < team->size; distance++) {
        const int member = sm_after(team, team->rank, distance);
        const struct slice slice = slice_of(team, operands, width, round, member);
        const char *result =
            read_operand(team, operands, member, step, (size_t)(team->size - 1) * width, NULL);
        if (result && slice.length > 0)
            copy(operands, operands->output + slice.offset, result, slice.length);
    }
}

/* Each member combines one slice of every round, so all cores share the work. Its post in step k
 * has its operands for the others' slices of round k, and then its result of round k - 1. */
static weft_status reduce_in_slices(struct sm_team *team, struct operands *operands, int root)
{
    const size_t members = (size_t)team->size;
    const size_t share = opal_align_up((operands->bytes + members - 1) / members, OPAL_CACHE_LINE);
    const size_t width = opal_min(share, sm_piece_size(team, share, members));
    const size_t rounds = (share + width - 1) / width;
    const bool wants_result = root == SM_EVERYBODY || root == team->rank;
    const uint64_t first = team->step + 1;
    for (size_t round = 0; round <= rounds && operands->agree; round++) {
        const struct sm_draft draft = sm_begin(team, first + round, members * width);
        char *place = draft.data;
        for (int distance = 1; distance < team->size; distance++, place += width) {
            const struct slice slice =
                slice_of(team, operands, width, round, sm_after(team, team->rank, distance));
            if (slice.length > 0)
                copy(operands, place, operands->input + slice.offset, slice.length);
        }
        const struct sm_readers readers = {round < rounds ? SM_EVERYBODY : root, width};
        if (round == 0) {
            sm_publish(team, &draft, operands->bytes, readers);
            continue;
        }
        const struct slice own = slice_of(team, operands, width, round - 1, team->rank);
        combine_others(team, operands, draft.step - 1, place,
                       opal_displace(operands->input, (ptrdiff_t)own.offset), own.length, width);
        if (opal_unlikely(team->error != WEFT_OK))
            break; /* the others must not take what we have for a result */
        sm_publish(team, &draft, operands->bytes, readers);
        if (wants_result && own.length > 0)
            copy(operands, operands->output + own.offset, place, own.length);
        if (wants_result && round > 1)
            collect_slices(team, operands, draft.step - 1, width, round - 2);
        if (sm_finish(team, draft.step - 1) != WEFT_OK)
            break;
    }
    if (wants_result && operands->agree)
        collect_slices(team, operands, first + rounds, width, rounds - 1);
    return finish(team, operands, first + rounds);
}

OPAL_INLINE bool is_flat(const struct sm_team *team)
{
    return team->size <= team->tuning.radix;
}

weft_status sm_barrier(struct coll_module *module, const struct coll_args *args)
{
    (void)args;
    struct sm_team *team = sm_team_of(module);
    if (!is_flat(team))
        return reduce_on_tree(team, &(struct operands){.agree = true}, SM_EVERYBODY);
    const uint64_t step = team->step + 1;
    const struct sm_draft draft = sm_begin(team, step, 0);
    sm_publish(team, &draft, 0, (struct sm_readers){SM_EVERYBODY, 0});
    for (int distance = 1; distance < team->size; distance++)
        sm_read(team, sm_after(team, team->rank, distance), step);
    sm_all_have_entered(team, step);
    return sm_finish(team, step);
}

weft_status sm_allreduce(struct coll_module *module, const struct coll_args *args)
{
    struct sm_team *team = sm_team_of(module);
    struct operands operands;
    if (!describe(&operands, &args->reduction))
        return coll_run_planned(module, args);
    if (operands.bytes >= team->tuning.slice_min)
        return reduce_in_slices(team, &operands, SM_EVERYBODY);
    return is_flat(team) ? allreduce_flat(team, &operands)
                         : reduce_on_tree(team, &operands, SM_EVERYBODY);
}

weft_status sm_reduce(struct coll_module *module, const struct coll_args *args)
{
    enum { FLAT_FACTOR = 8 }; /* a lone root reads for long before slices make up for their wait */
    struct sm_team *team = sm_team_of(module);
    struct operands operands;
    if (!describe(&operands, &args->reduction))
        return coll_run_planned(module, args);
    const size_t slice_min = team->tuning.slice_min;
    if (is_flat(team) && (team->size == 2 || operands.bytes / FLAT_FACTOR < slice_min))
        return reduce_flat(team, &operands, args->root);
    return operands.bytes < slice_min ? reduce_on_tree(team, &operands, args->root)
                                      : reduce_in_slices(team, &operands, args->root);
}

/* Posts the piece at `offset` of each other member's share, `width` apart. */
static void post_shares(struct sm_team *team, const struct operands *operands,
                        const struct coll_reduction *reduction, size_t offset, size_t width)
{
    const struct sm_draft draft =
        sm_begin(team, team->step + 1 + (offset > 0), (size_t)(team->size - 1) * width);
    size_t start = 0;
    for (int member = 0; member < team->size; member++) {
        const size_t share = coll_share(reduction, member) << operands->item_bits;
        const size_t length = member == team->rank ? 0 : sm_clip(share, offset, width);
        const int place = member - team->rank - 1 + (member > team->rank ? 0 : team->size);
        if (length > 0)
            copy(operands, draft.data + (size_t)place * width, operands->input + start + offset,
                 length);
        start += share;
    }
    sm_publish(team, &draft, operands->bytes, (struct sm_readers){SM_EVERYBODY, width});
}

/* Moves to `to` the operands that lie `distance` bytes above it. */
static void move_down(const struct operands *operands, char *to, size_t distance, size_t length)
{
    if (operands->type->is_dense) {
        opal_move(to, to + distance, length);
        return;
    }
    for (size_t done = 0; done < length; done += distance)
        copy(operands, to + done, to + done + distance, opal_min(distance, length - done));
}

weft_status sm_reduce_scatter(struct coll_module *module, const struct coll_args *args)
{
    struct sm_team *team = sm_team_of(module);
    const struct coll_reduction *reduction = &args->reduction;
    struct operands operands;
    if (!describe(&operands, reduction))
        return coll_run_planned(module, args);
    size_t start = 0, longest = 0;
    for (int member = 0; member < team->size; member++) {
        const size_t share = coll_share(reduction, member) << operands.item_bits;
        start += member < team->rank ? share : 0;
        longest = opal_max(longest, share);
    }
    operands.bytes = longest;
    const size_t own = coll_share(reduction, team->rank) << operands.item_bits;
    const size_t width = opal_min(longest, sm_piece_size(team, longest, (size_t)team->size - 1));
    post_shares(team, &operands, reduction, 0, width);
    size_t offset = 0;
    weft_status status;
    do {
        if (offset + width < longest)
            post_shares(team, &operands, reduction, offset + width, width);
        const size_t length = sm_clip(own, offset, width);
        char *out = opal_displace(operands.output, (ptrdiff_t)offset);
        const char *mine = opal_displace(operands.input, (ptrdiff_t)(start + offset));
        /* A kernel's operands may be the same, but must not overlap in part. */
        if (args->in_place && start > 0 && start < length) {
            move_down(&operands, out, start, length);
            mine = out;
        }
        combine_others(team, &operands, team->step + 1, out, mine, length, width);
        status = finish(team, &operands, team->step + 1);
        offset += width;
    } while (offset < longest && status == WEFT_OK);
    return status;
}
