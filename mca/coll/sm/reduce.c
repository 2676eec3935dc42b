/* Barriers and reductions. Operands are combined straight out of the posts. The order depends only
 * on the team's size and the call's, never on who arrives first. */
#include <string.h>

#include "mca/coll/sm/board.h"

enum { EVERYBODY = -1 };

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

OPAL_INLINE weft_status outcome(const struct operands *operands)
{
    return operands->agree ? WEFT_OK : WEFT_ERR_TRUNCATED;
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
        opal_move(to, from, length);
    else
        copy_pairs(operands->type, to, from, length);
}

/* Gives `stand_in` for the post of a member that disagrees, as that may be shorter. */
OPAL_INLINE const char *read_operand(struct sm_board *board, struct operands *operands, int member,
                                     uint64_t step, size_t offset, const char *stand_in)
{
    const struct sm_post post = sm_read(board, member, step);
    if (opal_likely(post.total == operands->bytes))
        return post.data + offset;
    operands->agree = false;
    return stand_in;
}

OPAL_INLINE const char *post_input(struct sm_board *board, const struct operands *operands,
                                   uint64_t step, size_t offset, size_t piece)
{
    const size_t length = sm_clip(operands->bytes, offset, piece);
    const struct sm_draft draft = sm_begin(board, step, length);
    if (length > 0)
        copy(operands, draft.data, operands->input + offset, length);
    board_publish(board, &draft, operands->bytes);
    return draft.data;
}

/* Everybody posts and everybody combines: one hand-over, and the least traffic between two. */
static weft_status allreduce_flat(struct sm_board *board, struct operands *operands)
{
    const size_t piece = sm_piece_size(board, operands->bytes, 1);
    const uint64_t first = board->step + 1;
    const char *next_post = post_input(board, operands, first, 0, piece);
    uint64_t step = first;
    size_t offset = 0;
    do {
        const size_t length = sm_clip(operands->bytes, offset, piece);
        char *out = opal_displace(operands->output, (ptrdiff_t)offset);
        /* In place, the input may be overwritten before its turn comes. */
        const char *own =
            board->rank < 2 ? opal_displace(operands->input, (ptrdiff_t)offset) : next_post;
        if (offset + piece < operands->bytes)
            next_post = post_input(board, operands, step + 1, offset + piece, piece);
        const char *sum = board->rank == 0 ? own : read_operand(board, operands, 0, step, 0, own);
        for (int member = 1; member < board->size; member++) {
            combine(operands, out, sum,
                    member == board->rank ? own
                                          : read_operand(board, operands, member, step, 0, own),
                    length);
            sum = out;
        }
        if (step == first)
            sm_all_have_entered(board, first);
        sm_finish(board, step++);
        offset += piece;
    } while (offset < operands->bytes && operands->agree);
    return outcome(operands);
}

/* Combines `own` with what each of the others has posted at `offset`, plus `stride` times this
 * member's place among those it posted for. */
OPAL_INLINE void combine_others(struct sm_board *board, struct operands *operands, uint64_t step,
                                char *out, const char *own, size_t length, size_t stride)
{
    for (int distance = 1; distance < board->size; distance++) {
        const int member = sm_after(board, board->rank, distance);
        const size_t offset = stride * sm_place_in_post(board, member);
        combine(operands, out, own, read_operand(board, operands, member, step, offset, own),
                length);
        own = out;
    }
}

static weft_status reduce_flat(struct sm_board *board, struct operands *operands, int root)
{
    const size_t piece = sm_piece_size(board, operands->bytes, 1);
    size_t offset = 0;
    do {
        const uint64_t step = board->step + 1;
        if (board->rank == root)
            combine_others(board, operands, step,
                           opal_displace(operands->output, (ptrdiff_t)offset),
                           opal_displace(operands->input, (ptrdiff_t)offset),
                           sm_clip(operands->bytes, offset, piece), 0);
        else
            post_input(board, operands, step, offset, piece);
        sm_finish(board, step);
        offset += piece;
    } while (offset < operands->bytes && operands->agree);
    return outcome(operands);
}

/* For many members and little data. Each posts the sum of its subtree, which is a range of ranks
 * and so tends to share a cache; member 0's post is the result. */
static weft_status reduce_on_tree(struct sm_board *board, struct operands *operands, int root)
{
    const uint64_t step = board->step + 1;
    const size_t bytes = operands->bytes;
    const int rank = board->rank, radix = board->settings.radix;
    const struct sm_draft draft = sm_begin(board, step, bytes);
    const char *sum = operands->input;
    for (int span = 1; span < board->size && rank % (span * radix) == 0; span *= radix) {
        for (int child = rank + span; child < rank + span * radix && child < board->size;
             child += span) {
            const char *theirs = read_operand(board, operands, child, step, 0, sum);
            if (bytes > 0)
                combine(operands, draft.data, sum, theirs, bytes);
            sum = draft.data;
        }
    }
    if (sum != draft.data && bytes > 0)
        copy(operands, draft.data, sum, bytes);
    /* No member has this length, so the disagreement reaches whoever wants the result. */
    board_publish(board, &draft, operands->agree ? bytes : SIZE_MAX);
    if (root == EVERYBODY || root == rank) {
        const char *result = read_operand(board, operands, 0, step, 0, draft.data);
        if (bytes > 0)
            copy(operands, operands->output, result, bytes);
        sm_all_have_entered(board, step);
    }
    sm_finish(board, step);
    return outcome(operands);
}

/* Where in the operands the slice lies that `member` combines in `round`. */
struct slice {
    size_t offset, length;
};

static struct slice slice_of(const struct sm_board *board, const struct operands *operands,
                             size_t width, size_t round, int member)
{
    const size_t offset = (round * (size_t)board->size + (size_t)member) * width;
    return (struct slice){offset, sm_clip(operands->bytes, offset, width)};
}

static void collect_slices(struct sm_board *board, struct operands *operands, uint64_t step,
                           size_t width, size_t round)
{
    for (int distance = 1; distance < board->size; distance++) {
        const int member = sm_after(board, board->rank, distance);
        const struct slice slice = slice_of(board, operands, width, round, member);
        const char *result =
            read_operand(board, operands, member, step, (size_t)(board->size - 1) * width, NULL);
        if (result && slice.length > 0)
            copy(operands, operands->output + slice.offset, result, slice.length);
    }
}

/* Each member combines one slice of every round, so all cores share the work. Its post in step k
 * has its operands for the others' slices of round k, and then its result of round k - 1. */
static weft_status reduce_in_slices(struct sm_board *board, struct operands *operands, int root)
{
    const size_t members = (size_t)board->size;
    const size_t share = opal_align_up((operands->bytes + members - 1) / members, OPAL_CACHE_LINE);
    const size_t width = opal_min(share, sm_piece_size(board, share, members));
    const size_t rounds = (share + width - 1) / width;
    const bool wants_result = root == EVERYBODY || root == board->rank;
    const uint64_t first = board->step + 1;
    for (size_t round = 0; round <= rounds && operands->agree; round++) {
        const struct sm_draft draft = sm_begin(board, first + round, members * width);
        char *place = draft.data;
        for (int distance = 1; distance < board->size; distance++, place += width) {
            const struct slice slice =
                slice_of(board, operands, width, round, sm_after(board, board->rank, distance));
            if (slice.length > 0)
                copy(operands, place, operands->input + slice.offset, slice.length);
        }
        if (round == 0) {
            board_publish(board, &draft, operands->bytes);
            continue;
        }
        const struct slice own = slice_of(board, operands, width, round - 1, board->rank);
        combine_others(board, operands, draft.step - 1, place,
                       opal_displace(operands->input, (ptrdiff_t)own.offset), own.length, width);
        board_publish(board, &draft, operands->bytes);
        if (wants_result && own.length > 0)
            copy(operands, operands->output + own.offset, place, own.length);
        if (wants_result && round > 1)
            collect_slices(board, operands, draft.step - 1, width, round - 2);
        sm_finish(board, draft.step - 1);
    }
    if (wants_result && operands->agree)
        collect_slices(board, operands, first + rounds, width, rounds - 1);
    sm_finish(board, first + rounds);
    return outcome(operands);
}

OPAL_INLINE bool is_flat(const struct sm_board *board)
{
    return board->size <= board->settings.radix;
}

weft_status sm_barrier(struct coll_module *module, const struct coll_args *args)
{
    (void)args;
    struct sm_board *board = sm_board_of(module);
    if (!is_flat(board))
        return reduce_on_tree(board, &(struct operands){.agree = true}, EVERYBODY);
    const uint64_t step = board->step + 1;
    const struct sm_draft draft = sm_begin(board, step, 0);
    board_publish(board, &draft, 0);
    for (int distance = 1; distance < board->size; distance++)
        sm_read(board, sm_after(board, board->rank, distance), step);
    sm_all_have_entered(board, step);
    sm_finish(board, step);
    return WEFT_OK;
}

weft_status sm_allreduce(struct coll_module *module, const struct coll_args *args)
{
    struct sm_board *board = sm_board_of(module);
    struct operands operands;
    if (!describe(&operands, &args->reduction))
        return coll_run_planned(module, args);
    if (operands.bytes >= board->settings.slice_min)
        return reduce_in_slices(board, &operands, EVERYBODY);
    return is_flat(board) ? allreduce_flat(board, &operands)
                          : reduce_on_tree(board, &operands, EVERYBODY);
}

weft_status sm_reduce(struct coll_module *module, const struct coll_args *args)
{
    enum { FLAT_FACTOR = 8 }; /* a lone root reads for long before slices make up for their wait */
    struct sm_board *board = sm_board_of(module);
    struct operands operands;
    if (!describe(&operands, &args->reduction))
        return coll_run_planned(module, args);
    const size_t slice_min = board->settings.slice_min;
    if (is_flat(board) && (board->size == 2 || operands.bytes / FLAT_FACTOR < slice_min))
        return reduce_flat(board, &operands, args->root);
    return operands.bytes < slice_min ? reduce_on_tree(board, &operands, args->root)
                                      : reduce_in_slices(board, &operands, args->root);
}

/* Posts the piece at `offset` of each other member's share, `width` apart. */
static void post_shares(struct sm_board *board, const struct operands *operands,
                        const struct coll_reduction *reduction, size_t offset, size_t width)
{
    const struct sm_draft draft =
        sm_begin(board, board->step + 1 + (offset > 0), (size_t)(board->size - 1) * width);
    size_t start = 0;
    for (int member = 0; member < board->size; member++) {
        const size_t share = coll_share(reduction, member) << operands->item_bits;
        const size_t length = member == board->rank ? 0 : sm_clip(share, offset, width);
        const int place = member - board->rank - 1 + (member > board->rank ? 0 : board->size);
        if (length > 0)
            copy(operands, draft.data + (size_t)place * width, operands->input + start + offset,
                 length);
        start += share;
    }
    board_publish(board, &draft, operands->bytes);
}

/* Moves to `to` the operands that lie `distance` bytes above it. */
static void move_down(const struct operands *operands, char *to, size_t distance, size_t length)
{
    const size_t most = operands->type->is_dense ? length : distance;
    for (size_t done = 0; done < length; done += most)
        copy(operands, to + done, to + done + distance, opal_min(most, length - done));
}

weft_status sm_reduce_scatter(struct coll_module *module, const struct coll_args *args)
{
    struct sm_board *board = sm_board_of(module);
    const struct coll_reduction *reduction = &args->reduction;
    struct operands operands;
    if (!describe(&operands, reduction))
        return coll_run_planned(module, args);
    size_t start = 0, longest = 0;
    for (int member = 0; member < board->size; member++) {
        const size_t share = coll_share(reduction, member) << operands.item_bits;
        start += member < board->rank ? share : 0;
        longest = opal_max(longest, share);
    }
    operands.bytes = longest;
    const size_t own = coll_share(reduction, board->rank) << operands.item_bits;
    const size_t width = opal_min(longest, sm_piece_size(board, longest, (size_t)board->size - 1));
    post_shares(board, &operands, reduction, 0, width);
    size_t offset = 0;
    do {
        if (offset + width < longest)
            post_shares(board, &operands, reduction, offset + width, width);
        const size_t length = sm_clip(own, offset, width);
        char *out = opal_displace(operands.output, (ptrdiff_t)offset);
        const char *mine = opal_displace(operands.input, (ptrdiff_t)(start + offset));
        /* A kernel's operands may be the same, but must not overlap in part. */
        if (args->in_place && start > 0 && start < length) {
            move_down(&operands, out, start, length);
            mine = out;
        }
        combine_others(board, &operands, board->step + 1, out, mine, length, width);
        sm_finish(board, board->step + 1);
        offset += width;
    } while (offset < longest && operands.agree);
    return outcome(&operands);
}
