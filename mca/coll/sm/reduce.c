/* Barriers and reductions among few members, and the choice of the others. */
#include "mca/coll/sm/operands.h"
#include "mca/coll/sm/single_copy.h"

OPAL_INLINE bool post_input(struct sm_team *team, const struct sm_operands *operands, uint64_t step,
                            size_t offset, size_t piece, int reader, bool polls)
{
    const size_t length = sm_clip(operands->bytes, offset, piece);
    const struct sm_draft draft = sm_begin(team, step, length);
    if (polls && !draft.data)
        return false;
    if (length > 0)
        sm_fill_operands(team, operands, draft.data, operands->input + offset, length);
    sm_publish(team, &draft, operands->bytes, (struct sm_readers){.member = reader});
    return true;
}

/* Everybody posts and everybody combines: one hand-over, and the least traffic between two. */
OPAL_INLINE weft_status allreduce_flat(struct sm_team *team, struct sm_operands *operands,
                                       struct sm_cursor *at, bool polls)
{
    const size_t piece = sm_piece_size(team, operands->bytes, 1);
    if (!polls || at->posted <= team->step) {
        if (!post_input(team, operands, team->step + 1, at->offset, piece, SM_EVERYBODY, polls))
            return WEFT_IN_PROGRESS;
        at->posted = team->step + 1;
    }
    weft_status status;
    do {
        const uint64_t step = team->step + 1;
        if (polls && sm_turn_is_over(team))
            return WEFT_IN_PROGRESS;
        if (at->offset + piece < operands->bytes && (!polls || at->posted == step)) {
            if (!post_input(team, operands, step + 1, at->offset + piece, piece, SM_EVERYBODY,
                            polls))
                return WEFT_IN_PROGRESS;
            at->posted = step + 1;
        }
        if (polls && !sm_has_posts(team, step, &at->seen))
            return WEFT_IN_PROGRESS;
        const char *own = opal_displace(operands->input, (ptrdiff_t)at->offset);
        /* In place, the input may be overwritten before its turn comes. */
        if (team->rank >= 2 && operands->input == operands->output)
            own = sm_read_operand(team, operands, team->rank, step, 0, own);
        sm_combine_posts(team, operands, step, 0,
                         opal_displace(operands->output, (ptrdiff_t)at->offset), own,
                         sm_clip(operands->bytes, at->offset, piece), 0);
        if (at->offset == 0)
            sm_all_have_entered(team, step);
        status = sm_end_step(team, operands, step);
        at->offset += piece;
    } while (at->offset < operands->bytes && status == WEFT_OK);
    return status;
}

OPAL_INLINE weft_status reduce_flat(struct sm_team *team, struct sm_operands *operands, int root,
                                    struct sm_cursor *at, bool polls)
{
    const size_t piece = sm_piece_size(team, operands->bytes, 1);
    weft_status status;
    do {
        const uint64_t step = team->step + 1;
        if (polls &&
            (sm_turn_is_over(team) || (team->rank == root && !sm_has_posts(team, step, &at->seen))))
            return WEFT_IN_PROGRESS;
        if (team->rank == root)
            sm_combine_posts(team, operands, step, root,
                             opal_displace(operands->output, (ptrdiff_t)at->offset),
                             opal_displace(operands->input, (ptrdiff_t)at->offset),
                             sm_clip(operands->bytes, at->offset, piece), 0);
        else if (!post_input(team, operands, step, at->offset, piece, root, polls))
            return WEFT_IN_PROGRESS;
        status = sm_end_step(team, operands, step);
        at->offset += piece;
    } while (at->offset < operands->bytes && status == WEFT_OK);
    return status;
}

OPAL_INLINE weft_status barrier(struct sm_team *team, const struct coll_args *args,
                                struct sm_cursor *at, bool polls)
{
    (void)args;
    if (opal_unlikely(team->tree))
        return sm_reduce_on_tree(team, &(struct sm_operands){.agree = true}, SM_EVERYBODY,
                                 SM_CURSOR(at, polls));
    const uint64_t step = team->step + 1;
    if (!polls || at->posted < step) {
        const struct sm_draft draft = sm_begin(team, step, 0);
        if (polls && !draft.data)
            return WEFT_IN_PROGRESS;
        sm_publish(team, &draft, 0, (struct sm_readers){.member = SM_EVERYBODY});
        at->posted = step;
    }
    if (polls && !sm_has_posts(team, step, &at->seen))
        return WEFT_IN_PROGRESS;
    for (int distance = 1; !polls && distance < team->size; distance++)
        sm_read(team, sm_after(team, team->rank, distance), step);
    sm_all_have_entered(team, step);
    return sm_finish(team, step);
}

static weft_status reduce_long_by_posts(struct sm_team *team, const struct coll_args *args,
                                        struct sm_cursor *at)
{
    struct sm_operands operands;
    sm_describe(&operands, &args->reduction);
    const int root = sm_root_of(args);
    /* Only slices can finish what single copies have begun. */
    if (at->needs_posts || sm_goes_in_slices(team, root, operands.bytes))
        return sm_reduce_in_slices(team, args, at);
    return root == SM_EVERYBODY ? allreduce_flat(team, &operands, at, team->is_polled)
                                : reduce_flat(team, &operands, root, at, team->is_polled);
}

static weft_status reduce_otherwise(struct sm_team *team, const struct coll_args *args,
                                    struct sm_cursor *at)
{
    struct sm_operands operands;
    sm_describe(&operands, &args->reduction);
    const int root = sm_root_of(args);
    if (team->tree && !sm_goes_in_slices(team, root, operands.bytes))
        return sm_reduce_on_tree(team, &operands, root, at);
    if (!sm_is_long(team, operands.bytes))
        return sm_reduce_in_slices(team, args, at);
    const struct sm_long_call call = {.source =
                                          opal_buffer_of_bytes(operands.input, operands.bytes),
                                      .is_plain = operands.type->is_dense,
                                      .bytes = operands.bytes,
                                      .traffic = root == SM_EVERYBODY ? SM_ALLREDUCES : SM_REDUCES,
                                      .timer = root == SM_EVERYBODY ? 0 : root,
                                      .by_copies = sm_reduce_by_copies,
                                      .by_posts = reduce_long_by_posts};
    return sm_run_long(team, args, at, &call);
}

OPAL_INLINE weft_status reduce_to(struct sm_team *team, const struct coll_args *args,
                                  bool is_for_all, struct sm_cursor *at, bool polls)
{
    struct sm_operands operands;
    if (!sm_describe(&operands, &args->reduction))
        return coll_run_planned(&team->module, args); /* a polled team gets no such call */
    if (opal_unlikely(team->tree) || sm_is_long(team, operands.bytes) ||
        sm_goes_in_slices(team, is_for_all ? SM_EVERYBODY : args->root, operands.bytes))
        return reduce_otherwise(team, args, SM_CURSOR(at, polls));
    return is_for_all ? allreduce_flat(team, &operands, at, polls)
                      : reduce_flat(team, &operands, args->root, at, polls);
}

OPAL_INLINE weft_status allreduce(struct sm_team *team, const struct coll_args *args,
                                  struct sm_cursor *at, bool polls)
{
    return reduce_to(team, args, true, at, polls);
}

OPAL_INLINE weft_status reduce(struct sm_team *team, const struct coll_args *args,
                               struct sm_cursor *at, bool polls)
{
    return reduce_to(team, args, false, at, polls);
}

SM_DEFINE(barrier)
SM_DEFINE(allreduce)
SM_DEFINE(reduce)
