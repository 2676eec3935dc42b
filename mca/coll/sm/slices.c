/* Reductions in which each member combines one share of the operands, a piece in each round. */
#include "mca/coll/sm/operands.h"
#include "mca/coll/sm/single_copy.h"

/* A reduce or an allreduce, cut into equal shares of which the last ones may be short. */
struct slicing {
    struct sm_operands operands;
    int root;
    bool wants_result;
    int first; /* the member whose operand comes first in this member's share */
    size_t share, width;
};

/* Where in the operands a piece of a member's share lies. */
struct slice {
    size_t offset, length;
};

static struct slicing slicing_of(const struct sm_team *team, const struct coll_args *args,
                                 size_t parts)
{
    struct slicing slicing = {.root = sm_root_of(args), .first = team->rank};
    sm_describe(&slicing.operands, &args->reduction);
    const size_t members = (size_t)team->size, bytes = slicing.operands.bytes;
    slicing.wants_result = slicing.root == SM_EVERYBODY || slicing.root == team->rank;
    /* In place of a flat reduction, slices keep its order. */
    if (!sm_goes_in_slices(team, slicing.root, bytes))
        slicing.first = slicing.root == SM_EVERYBODY ? 0 : slicing.root;
    slicing.share = opal_align_up((bytes + members - 1) / members, OPAL_CACHE_LINE);
    slicing.width = opal_min(slicing.share, sm_piece_size(team, slicing.share, parts));
    return slicing;
}

static struct slice slice_of(const struct slicing *slicing, int member, size_t offset)
{
    const size_t start = (size_t)member * slicing->share + offset;
    return (struct slice){start, sm_clip(slicing->operands.bytes, start,
                                         sm_clip(slicing->share, offset, slicing->width))};
}

static void keep_result(const struct slicing *slicing, int member, size_t offset,
                        const char *result)
{
    const struct slice slice = slice_of(slicing, member, offset);
    if (result && slice.length > 0)
        sm_copy_operands(&slicing->operands, slicing->operands.output + slice.offset, result,
                         slice.length);
}

static void collect_results(struct sm_team *team, struct slicing *slicing, uint64_t step,
                            size_t offset)
{
    const size_t behind_operands = (size_t)(team->size - 1) * slicing->width;
    for (int distance = 1; distance < team->size; distance++) {
        const int member = sm_after(team, team->rank, distance);
        keep_result(slicing, member, offset,
                    sm_read_operand(team, &slicing->operands, member, step, behind_operands, NULL));
    }
}

/* Gives the end of what it has written. */
static char *post_operands(const struct sm_team *team, const struct slicing *slicing, size_t offset,
                           char *place)
{
    for (int distance = 1; distance < team->size; distance++, place += slicing->width) {
        const struct slice slice = slice_of(slicing, sm_after(team, team->rank, distance), offset);
        if (slice.length > 0)
            sm_fill_operands(team, &slicing->operands, place,
                             slicing->operands.input + slice.offset, slice.length);
    }
    return place;
}

/* Where to combine a result that is to be posted at `place`. No wait may come in between. */
static char *room_for_result(const struct sm_team *team, char *place, size_t length)
{
    char *workspace = sm_streams(team, length) ? sm_workspace(SM_FOR_POSTS) : NULL;
    return workspace ? workspace : place;
}

/* A member's post in round k has its operands for the others' pieces of that round, and then its
 * result of round k - 1. The cursor's offset stays where the first round starts. */
weft_status sm_reduce_in_slices(struct sm_team *team, const struct coll_args *args,
                                struct sm_cursor *at)
{
    struct slicing slicing = slicing_of(team, args, (size_t)team->size);
    struct sm_operands *operands = &slicing.operands;
    const size_t width = slicing.width, rounds = (slicing.share - at->offset + width - 1) / width;
    for (; at->round <= rounds; at->round++) {
        const uint64_t step = team->step + 1 + (at->round > 0); /* a round ends the step before */
        const size_t offset = at->offset + at->round * width;
        if (team->is_polled &&
            (sm_turn_is_over(team) || (at->round > 0 && !sm_has_posts(team, step - 1, &at->seen))))
            return WEFT_IN_PROGRESS;
        const struct sm_draft draft = sm_begin(team, step, (size_t)team->size * width);
        if (!draft.data)
            return WEFT_IN_PROGRESS;
        char *place = post_operands(team, &slicing, offset, draft.data);
        const struct sm_readers readers = {at->round < rounds ? SM_EVERYBODY : slicing.root,
                                           .part = width};
        if (at->round == 0) {
            sm_publish(team, &draft, operands->bytes, readers);
            continue;
        }
        const struct slice own = slice_of(&slicing, team->rank, offset - width);
        for (int distance = 1; team->streams && distance < team->size; distance++)
            sm_read(team, sm_after(team, team->rank, distance), step - 1);
        char *result = room_for_result(team, place, own.length);
        sm_combine_posts(team, operands, step - 1, slicing.first, result,
                         opal_displace(operands->input, (ptrdiff_t)own.offset), own.length, width);
        /* The others must not take what we have for a result. */
        if (opal_unlikely(team->error != WEFT_OK || !operands->agree))
            return sm_end_step(team, operands, step - 1);
        if (result != place)
            sm_fill_operands(team, operands, place, result, own.length);
        sm_publish(team, &draft, operands->bytes, readers);
        if (slicing.wants_result)
            keep_result(&slicing, team->rank, offset - width, result);
        if (slicing.wants_result && at->round > 1)
            collect_results(team, &slicing, step - 1, offset - 2 * width);
        const weft_status status = sm_finish(team, step - 1);
        if (status != WEFT_OK)
            return status;
    }
    const uint64_t last = team->step + 1;
    if (slicing.wants_result && team->is_polled && !sm_has_posts(team, last, &at->seen))
        return WEFT_IN_PROGRESS;
    if (slicing.wants_result)
        collect_results(team, &slicing, last, at->offset + (rounds - 1) * width);
    return sm_end_step(team, operands, last);
}

/* As sm_combine_posts, from the offered buffers. `out` is apart from the own one. */
static bool combine_buffers(struct sm_team *team, const struct sm_operands *operands, int first,
                            char *out, struct slice slice)
{
    const char *sum = NULL;
    for (int distance = 0; distance < team->size && slice.length > 0; distance++) {
        const int member = sm_after(team, first, distance);
        const char *operand = member == team->rank
                                  ? operands->input + slice.offset
                                  : sm_peek(team, member, slice.offset, slice.length,
                                            sum == out ? sm_workspace(SM_FOR_OPERANDS) : out);
        if (!operand)
            return false;
        if (sum)
            sm_combine(operands, out, sum, operand, slice.length);
        sum = sum ? out : operand;
    }
    return true;
}

/* Whether a member's own results go straight to its output, which cannot be undone in place. */
static bool writes_output(const struct slicing *slicing)
{
    return slicing->wants_result && slicing->operands.input != slicing->operands.output;
}

/* No member has the length SIZE_MAX, so that tells the others of a failure. */
static bool post_result(struct sm_team *team, const struct slicing *slicing, struct sm_cursor *at,
                        uint64_t step, size_t offset)
{
    const struct sm_operands *operands = &slicing->operands;
    const struct slice own = slice_of(slicing, team->rank, offset);
    const size_t posted = writes_output(slicing) && slicing->root == team->rank ? 0 : own.length;
    const struct sm_draft draft = sm_begin(team, step, posted);
    if (!draft.data)
        return false;
    char *result = writes_output(slicing) ? opal_displace(operands->output, (ptrdiff_t)own.offset)
                                          : room_for_result(team, draft.data, posted);
    at->has_failed = at->has_failed || at->needs_posts || team->error != WEFT_OK ||
                     !combine_buffers(team, operands, slicing->first, result, own);
    if (result != draft.data && !at->has_failed)
        sm_fill_operands(team, operands, draft.data, result, posted);
    sm_publish(team, &draft, at->has_failed ? SIZE_MAX : operands->bytes,
               (struct sm_readers){.member = SM_EVERYBODY});
    at->posted = step;
    return true;
}

/* Only the results go through posts. In place they replace operands, so none of a round is kept
 * unless all of that round are good. */
weft_status sm_reduce_by_copies(struct sm_team *team, const struct coll_args *args,
                                struct sm_cursor *at)
{
    const struct slicing slicing = slicing_of(team, args, 1);
    for (; at->offset < slicing.share; at->offset += slicing.width) {
        const uint64_t step = team->step + 1;
        const size_t next = at->offset + slicing.width;
        if (sm_turn_is_over(team) ||
            (at->posted < step && !post_result(team, &slicing, at, step, at->offset)) ||
            (at->posted == step && next < slicing.share &&
             !post_result(team, &slicing, at, step + 1, next)) ||
            (team->is_polled && !sm_has_posts(team, step, &at->seen)))
            return WEFT_IN_PROGRESS;
        if (!at->needs_posts)
            at->resumes_at = at->offset;
        for (int member = 0; member < team->size; member++)
            at->needs_posts |= sm_read(team, member, step).total != slicing.operands.bytes;
        for (int distance = writes_output(&slicing);
             slicing.wants_result && !at->needs_posts && distance < team->size; distance++) {
            const int member = sm_after(team, team->rank, distance);
            keep_result(&slicing, member, at->offset, sm_read(team, member, step).data);
        }
        const weft_status status = sm_finish(team, step);
        if (status != WEFT_OK)
            return status;
    }
    at->phase = SM_CONFIRMING;
    return WEFT_OK;
}

/* A reduce-scatter, whose shares are the caller's. Its operands' `bytes` is the longest. */
struct sharing {
    struct sm_operands operands;
    size_t start, length; /* of the own share */
    size_t total;
};

static bool describe_shares(const struct sm_team *team, const struct coll_reduction *reduction,
                            struct sharing *sharing)
{
    *sharing = (struct sharing){0};
    if (!sm_describe(&sharing->operands, reduction))
        return false;
    sharing->operands.bytes = 0;
    for (int member = 0; member < team->size; member++) {
        const size_t share = coll_share(reduction, member) << sharing->operands.item_bits;
        if (member == team->rank) {
            sharing->start = sharing->total;
            sharing->length = share;
        }
        sharing->total += share;
        sharing->operands.bytes = opal_max(sharing->operands.bytes, share);
    }
    return true;
}

/* Posts the piece at `offset` of each other member's share, `width` apart. */
static bool post_shares(struct sm_team *team, const struct sm_operands *operands,
                        const struct coll_reduction *reduction, struct sm_cursor *at, size_t width)
{
    const bool is_ahead = at->posted > team->step;
    const size_t offset = at->offset + (is_ahead ? width : 0);
    const struct sm_draft draft =
        sm_begin(team, team->step + 1 + is_ahead, (size_t)(team->size - 1) * width);
    if (!draft.data)
        return false;
    size_t start = 0;
    for (int member = 0; member < team->size; member++) {
        const size_t share = coll_share(reduction, member) << operands->item_bits;
        const size_t length = member == team->rank ? 0 : sm_clip(share, offset, width);
        const int place = member - team->rank - 1 + (member > team->rank ? 0 : team->size);
        if (length > 0)
            sm_fill_operands(team, operands, draft.data + (size_t)place * width,
                             operands->input + start + offset, length);
        start += share;
    }
    sm_publish(team, &draft, operands->bytes, (struct sm_readers){SM_EVERYBODY, .part = width});
    at->posted = draft.step;
    return true;
}

/* Moves to `to` the operands that lie `distance` bytes above it. */
static void move_down(const struct sm_operands *operands, char *to, size_t distance, size_t length)
{
    if (operands->type->is_dense) {
        opal_move(to, to + distance, length);
        return;
    }
    for (size_t done = 0; done < length; done += distance)
        sm_copy_operands(operands, to + done, to + done + distance,
                         opal_min(distance, length - done));
}

static weft_status scatter_shares(struct sm_team *team, const struct coll_args *args,
                                  struct sharing *sharing, struct sm_cursor *at)
{
    struct sm_operands *operands = &sharing->operands;
    const size_t longest = operands->bytes;
    const size_t width = opal_min(longest, sm_piece_size(team, longest, (size_t)team->size - 1));
    weft_status status;
    do {
        const uint64_t step = team->step + 1;
        if (sm_turn_is_over(team) ||
            (at->posted < step && !post_shares(team, operands, &args->reduction, at, width)) ||
            (at->posted == step && at->offset + width < longest &&
             !post_shares(team, operands, &args->reduction, at, width)) ||
            (team->is_polled && !sm_has_posts(team, step, &at->seen)))
            return WEFT_IN_PROGRESS;
        const size_t length = sm_clip(sharing->length, at->offset, width);
        char *out = opal_displace(operands->output, (ptrdiff_t)at->offset);
        const char *own = opal_displace(operands->input, (ptrdiff_t)(sharing->start + at->offset));
        /* A kernel's operands may be the same, but must not overlap in part. */
        if (args->in_place && sharing->start > 0 && sharing->start < length) {
            move_down(operands, out, sharing->start, length);
            own = out;
        }
        sm_combine_posts(team, operands, step, team->rank, out, own, length, width);
        status = sm_end_step(team, operands, step);
        at->offset += width;
    } while (at->offset < longest && status == WEFT_OK);
    return status;
}

static weft_status scatter_by_posts(struct sm_team *team, const struct coll_args *args,
                                    struct sm_cursor *at)
{
    struct sharing sharing;
    describe_shares(team, &args->reduction, &sharing);
    return scatter_shares(team, args, &sharing, at);
}

static weft_status scatter_by_copies(struct sm_team *team, const struct coll_args *args,
                                     struct sm_cursor *at)
{
    struct sharing sharing;
    describe_shares(team, &args->reduction, &sharing);
    for (size_t copied = 0; at->offset < sharing.length && !at->has_failed;
         at->offset += SM_POST_MAX) {
        if (team->is_polled && copied >= SM_COPIED_PER_TURN)
            return WEFT_IN_PROGRESS;
        const struct slice slice = {sharing.start + at->offset,
                                    sm_clip(sharing.length, at->offset, SM_POST_MAX)};
        at->has_failed = !combine_buffers(team, &sharing.operands, team->rank,
                                          sharing.operands.output + at->offset, slice);
        copied += slice.length * (size_t)team->size;
    }
    return WEFT_OK;
}

/* A polled team gets no call that is not described. */
weft_status sm_poll_reduce_scatter(struct sm_team *team, const struct coll_args *args,
                                   struct sm_cursor *at)
{
    struct sharing sharing;
    if (!describe_shares(team, &args->reduction, &sharing))
        return coll_run_planned(&team->module, args);
    if (!sm_is_long(team, sharing.operands.bytes))
        return scatter_shares(team, args, &sharing, at);
    const struct sm_long_call call = {
        .source = opal_buffer_of_bytes(sharing.operands.input, sharing.total),
        .is_plain = sharing.operands.type->is_dense && !args->in_place,
        .bytes = sharing.operands.bytes,
        .traffic = SM_SCATTERED_SUMS,
        .by_copies = scatter_by_copies,
        .by_posts = scatter_by_posts};
    return sm_run_long(team, args, at, &call);
}

weft_status sm_reduce_scatter(struct coll_module *module, const struct coll_args *args)
{
    return sm_poll_reduce_scatter(sm_team_of(module), args, &(struct sm_cursor){0});
}
