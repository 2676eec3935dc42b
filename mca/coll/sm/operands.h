/* What the reductions share. Operands are combined straight out of posts or buffers. The order
 * depends only on the team's size and the call's, never on who arrives first or where it runs. */
#ifndef MCA_COLL_SM_OPERANDS_H
#define MCA_COLL_SM_OPERANDS_H

#include "mca/coll/sm/calls.h"

/* A reduction in bytes. The extent of a predefined type is a power of two, up to a line. */
struct sm_operands {
    opal_kernel *kernel;
    const struct opal_datatype *type;
    const char *input;
    char *output;
    size_t bytes;
    unsigned item_bits;
    bool agree; /* so far, all posts were of the same length as this member's */
};

/* False for an operation or a type of the user's, which schedules handle. */
OPAL_INLINE bool sm_describe(struct sm_operands *operands, const struct coll_reduction *reduction)
{
    const size_t extent = (size_t)reduction->type->extent;
    *operands = (struct sm_operands){.kernel = opal_op_kernel(reduction->op, reduction->type),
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
OPAL_INLINE weft_status sm_end_step(struct sm_team *team, const struct sm_operands *operands,
                                    uint64_t step)
{
    const weft_status status = sm_finish(team, step);
    return status != WEFT_OK || opal_likely(operands->agree) ? status : WEFT_ERR_TRUNCATED;
}

OPAL_INLINE void sm_combine(const struct sm_operands *operands, void *out, const void *left,
                            const void *right, size_t length)
{
    operands->kernel(left, right, out, length >> operands->item_bits);
}

static inline void sm_copy_pairs(const struct opal_datatype *type, void *to, const void *from,
                                 size_t length)
{
    const struct opal_buffer target = opal_buffer_of(to, length / (size_t)type->extent, type);
    const struct opal_buffer source = opal_buffer_of(from, length / (size_t)type->extent, type);
    opal_buffer_copy(&target, &source);
}

/* The padding of a pair is not ours to touch. */
OPAL_INLINE void sm_copy_operands(const struct sm_operands *operands, void *to, const void *from,
                                  size_t length)
{
    if (opal_likely(operands->type->is_dense))
        opal_copy(to, from, length);
    else
        sm_copy_pairs(operands->type, to, from, length);
}

/* Into the latest draft. */
OPAL_INLINE void sm_fill_operands(const struct sm_team *team, const struct sm_operands *operands,
                                  char *to, const char *from, size_t length)
{
    if (sm_streams(team, length) && operands->type->is_dense)
        sm_fill(team, to, opal_buffer_of_bytes(from, length), 0, length);
    else
        sm_copy_operands(operands, to, from, length);
}

/* Gives `fallback` for the post of a member that disagrees, as that may be shorter. */
OPAL_INLINE const char *sm_read_operand(struct sm_team *team, struct sm_operands *operands,
                                        int member, uint64_t step, size_t offset,
                                        const char *fallback)
{
    const struct sm_post post = sm_read(team, member, step);
    if (opal_likely(post.total == operands->bytes))
        return post.data + offset;
    operands->agree = false;
    return fallback;
}

/* Combines `own` with what each of the others has posted at `stride` times this member's place
 * among those it posted for. The order starts with member `first`, and goes round. */
OPAL_INLINE void sm_combine_posts(struct sm_team *team, struct sm_operands *operands, uint64_t step,
                                  int first, char *out, const char *own, size_t length,
                                  size_t stride)
{
    const char *sum = NULL;
    for (int distance = 0; distance < team->size; distance++) {
        const int member = sm_after(team, first, distance);
        const char *operand = member == team->rank
                                  ? own
                                  : sm_read_operand(team, operands, member, step,
                                                    stride * sm_place_in_post(team, member), own);
        if (distance > 0)
            sm_combine(operands, out, sum, operand, length);
        sum = distance > 0 ? out : operand;
    }
}

/* In these, `root` is SM_EVERYBODY for an allreduce. */

/* tree.c: for many members and little data. */
weft_status sm_reduce_on_tree(struct sm_team *team, struct sm_operands *operands, int root,
                              struct sm_cursor *at);

/* slices.c: each member combines one share, so all cores share the work. */
sm_algorithm sm_reduce_in_slices;

/* The same, straight from the members' buffers. */
sm_algorithm sm_reduce_by_copies;

OPAL_INLINE bool sm_goes_in_slices(const struct sm_team *team, int root, size_t bytes)
{
    enum { FLAT_FACTOR = 8 }; /* a lone root reads for long before slices make up for their wait */
    if (root == SM_EVERYBODY || team->tree)
        return bytes >= team->tuning.slice_min;
    return team->size > 2 && bytes / FLAT_FACTOR >= team->tuning.slice_min;
}

OPAL_INLINE int sm_root_of(const struct coll_args *args)
{
    return args->kind == COLL_REDUCE ? args->root : SM_EVERYBODY;
}

#endif
