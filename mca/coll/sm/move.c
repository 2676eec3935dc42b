/* The collectives that move data. They are one pipeline: in each step the writers post the next
 * piece of their blocks, and the readers copy out an earlier one. */
#include <string.h>

#include "mca/coll/sm/single_copy.h"

/* One member's part in a call. */
struct pattern {
    const struct coll_data *send; /* NULL if it does not post */
    bool sends_to_each;           /* a block for each member, rather than one for all */
    int reader, root;             /* of its posts, as in struct sm_readers */
    bool relays;                  /* it posts what it reads */
    const struct coll_data *recv; /* NULL if it does not read */
    int source;                   /* the only writer, or SM_EVERYBODY with a block each */
    size_t longest;               /* of all the call's blocks */
};

OPAL_INLINE void unpack(struct opal_buffer to, size_t offset, const char *from, size_t length,
                        bool is_post)
{
    length = sm_clip(to.bytes, offset, length);
    if (opal_unlikely(length == 0))
        return;
    if (opal_likely(!to.type) && is_post)
        sm_take((char *)to.base + offset, from, length);
    else if (opal_likely(!to.type))
        opal_copy((char *)to.base + offset, from, length);
    else
        opal_buffer_unpack(&(struct opal_buffer){to.base, to.bytes, to.type}, offset, from, length);
}

OPAL_INLINE bool post_piece(struct sm_team *team, const struct pattern *pattern, uint64_t step,
                            size_t offset, size_t piece, bool polls)
{
    const struct coll_data *send = pattern->send;
    const size_t length = sm_clip(opal_min(send->first.bytes, pattern->longest), offset, piece);
    const int parts = pattern->sends_to_each ? team->size - 1 : 1;
    const struct sm_draft draft = sm_begin(team, step, (size_t)parts * length);
    if (polls && !draft.data)
        return false;
    for (int i = 0; i < parts; i++)
        sm_fill(team, draft.data + (size_t)i * length,
                pattern->sends_to_each ? coll_block(send, sm_after(team, team->rank, i + 1))
                                       : send->first,
                offset, length);
    sm_publish(
        team, &draft, send->first.bytes,
        (struct sm_readers){pattern->reader, pattern->root, pattern->sends_to_each ? length : 0});
    return true;
}

/* The own block goes piece by piece too: its source is in the cache, and there is time to fill
 * while the others' pieces arrive. */
OPAL_INLINE void keep_piece(struct opal_buffer to, struct opal_buffer from, size_t offset,
                            size_t piece)
{
    if (opal_likely(!from.type))
        unpack(to, offset, opal_displace(from.base, (ptrdiff_t)offset),
               sm_clip(from.bytes, offset, piece), false);
    else if (offset == 0)
        opal_buffer_copy(&(struct opal_buffer){to.base, to.bytes, to.type},
                         &(struct opal_buffer){from.base, from.bytes, from.type});
}

/* Returns false if a writer's block does not fit. */
OPAL_INLINE bool read_pieces(struct sm_team *team, const struct pattern *pattern, uint64_t step,
                             size_t offset, size_t piece)
{
    const bool is_from_all = pattern->source == SM_EVERYBODY;
    bool fits = true;
    for (int distance = 1; distance < (is_from_all ? team->size : 2); distance++) {
        const int writer = is_from_all ? sm_after(team, team->rank, distance) : pattern->source;
        const struct opal_buffer block =
            is_from_all ? coll_block(pattern->recv, writer) : pattern->recv->first;
        const struct sm_post post = sm_read(team, writer, step);
        const size_t length = sm_clip(post.total, offset, piece);
        const size_t place = pattern->sends_to_each ? sm_place_in_post(team, writer) : 0;
        /* With many writers the length is not one writer's to set, and the layout depends on it. */
        if (is_from_all && opal_unlikely(post.total != block.bytes) &&
            (post.total > block.bytes || pattern->longest > piece)) {
            fits = false;
            continue;
        }
        unpack(block, offset, post.data + place * length, length, true);
        fits &= post.total <= block.bytes;
    }
    return fits;
}

/* False if a polled team has to wait. */
OPAL_INLINE bool can_read(struct sm_team *team, const struct pattern *pattern, uint64_t step,
                          size_t piece, struct sm_cursor *at, bool polls)
{
    if (polls && !(pattern->source == SM_EVERYBODY ? sm_has_posts(team, step, &at->seen)
                                                   : sm_has_post(team, pattern->source, step)))
        return false;
    if (opal_likely(!pattern->relays))
        return true;
    const struct sm_post post = sm_read(team, pattern->source, step);
    return sm_relay(team, post.data, sm_clip(post.total, at->offset, piece), post.total, step,
                    pattern->root) ||
           !polls;
}

/* `own` is the call's arguments if this member has a block to copy to itself. */
OPAL_INLINE weft_status run(struct sm_team *team, const struct pattern *pattern,
                            const struct coll_args *own, struct sm_cursor *at, bool polls)
{
    const size_t piece =
        sm_piece_size(team, pattern->longest, pattern->sends_to_each ? (size_t)team->size - 1 : 1);
    struct opal_buffer to = {0}, from = {0};
    if (own && own->in_place)
        own = NULL;
    if (own) {
        to = pattern->source == SM_EVERYBODY ? coll_block(&own->recv, team->rank) : own->recv.first;
        from = pattern->sends_to_each ? coll_block(&own->send, team->rank) : own->send.first;
    }
    if (pattern->send && (!polls || at->posted <= team->step)) {
        if (!post_piece(team, pattern, team->step + 1, at->offset, piece, polls))
            return WEFT_IN_PROGRESS;
        at->posted = team->step + 1;
    }
    at->disagrees |= from.bytes > to.bytes;
    do {
        const uint64_t step = team->step + 1;
        if (polls && sm_turn_is_over(team))
            return WEFT_IN_PROGRESS;
        if (own && (!polls || at->kept < step))
            keep_piece(to, from, at->offset, piece);
        at->kept = step;
        /* One piece ahead, so that the others need not wait while this member reads. */
        if (pattern->send && at->offset + piece < pattern->longest &&
            (!polls || at->posted == step)) {
            if (!post_piece(team, pattern, step + 1, at->offset + piece, piece, polls))
                return WEFT_IN_PROGRESS;
            at->posted = step + 1;
        }
        if (pattern->recv && !can_read(team, pattern, step, piece, at, polls))
            return WEFT_IN_PROGRESS;
        if (pattern->recv)
            at->disagrees |= !read_pieces(team, pattern, step, at->offset, piece);
        if (pattern->recv && pattern->source == SM_EVERYBODY && at->offset == 0)
            sm_all_have_entered(team, step);
        const weft_status status = sm_finish(team, step);
        if (opal_unlikely(status != WEFT_OK))
            return status;
        at->offset += piece;
    } while (at->offset < pattern->longest && (!at->disagrees || pattern->source != SM_EVERYBODY));
    return at->disagrees ? WEFT_ERR_TRUNCATED : WEFT_OK;
}

/* Single copies */

/* Copies what a member offers from `start` on. False if a polled team's turn is over. */
static bool fetch_block(struct sm_team *team, int member, size_t start, struct opal_buffer block,
                        struct sm_cursor *at)
{
    while (at->offset < block.bytes && !at->has_failed) {
        const size_t length = sm_clip(block.bytes, at->offset, SM_COPIED_PER_TURN);
        char *room = block.type ? NULL : (char *)block.base + at->offset;
        const char *data = sm_peek(team, member, start + at->offset, length, room);
        at->has_failed = !data;
        if (data && data != room)
            unpack(block, at->offset, data, length, false);
        at->offset += length;
        if (team->is_polled && length == SM_COPIED_PER_TURN)
            return false;
    }
    at->offset = 0;
    return true;
}

/* Of an allgather or an alltoall. */
static weft_status fetch_blocks(struct sm_team *team, const struct coll_args *args,
                                struct sm_cursor *at)
{
    const bool sends_to_each = args->kind == COLL_ALLTOALL;
    const size_t start = sends_to_each ? (size_t)team->rank * args->recv.first.bytes : 0;
    for (; at->seen < team->size - 1; at->seen++) {
        const int member = sm_after(team, team->rank, at->seen + 1);
        if (!fetch_block(team, member, start, coll_block(&args->recv, member), at))
            return WEFT_IN_PROGRESS;
    }
    at->seen = 0;
    const struct opal_buffer to = coll_block(&args->recv, team->rank);
    const struct opal_buffer from = coll_block(&args->send, sends_to_each ? team->rank : 0);
    opal_buffer_copy(&to, &from);
    return WEFT_OK;
}

/* Calls with one writer, whose length holds. So the members stay in step even if they disagree. */

OPAL_INLINE weft_status spread_by_posts(struct sm_team *team, const struct coll_args *args,
                                        bool sends_to_each, size_t length, struct sm_cursor *at,
                                        bool polls)
{
    struct pattern pattern = {.sends_to_each = sends_to_each,
                              .reader = sends_to_each ? SM_EVERYBODY : SM_FOLLOWERS,
                              .root = args->root,
                              .source = args->root,
                              .longest = length};
    if (team->rank == args->root) {
        pattern.send = sends_to_each ? &args->send : &args->recv;
        return run(team, &pattern, sends_to_each ? args : NULL, at, polls);
    }
    pattern.recv = &args->recv;
    if (!sends_to_each) {
        pattern.source = sm_source_of(team, team->rank, args->root);
        pattern.relays = sm_relays(team, args->root);
    }
    return run(team, &pattern, NULL, at, polls);
}

static weft_status bcast_by_posts(struct sm_team *team, const struct coll_args *args,
                                  struct sm_cursor *at)
{
    return spread_by_posts(team, args, false, at->length, at, team->is_polled);
}

static weft_status bcast_by_copies(struct sm_team *team, const struct coll_args *args,
                                   struct sm_cursor *at)
{
    struct opal_buffer block = args->recv.first;
    at->disagrees = block.bytes < at->length;
    block.bytes = opal_min(block.bytes, at->length);
    return team->rank == args->root || fetch_block(team, args->root, 0, block, at)
               ? WEFT_OK
               : WEFT_IN_PROGRESS;
}

/* A long call's first post says only whether the root's buffer can be mapped. */
static weft_status pass_notice(struct sm_team *team, const struct coll_args *args,
                               struct sm_cursor *at)
{
    const uint64_t step = team->step + 1;
    const bool is_bcast = args->kind == COLL_BCAST;
    char is_mapped = false;
    if (team->rank == args->root) {
        const struct sm_draft draft = sm_begin(team, step, 1);
        if (!draft.data)
            return WEFT_IN_PROGRESS;
        is_mapped = *draft.data =
            (char)(!at->goes_as_messages && sm_offer_mapped(team, args->recv.first));
        sm_publish(team, &draft, at->length,
                   (struct sm_readers){is_bcast ? SM_FOLLOWERS : SM_EVERYBODY, .root = args->root});
    } else {
        is_mapped =
            *sm_read(team, is_bcast ? sm_source_of(team, team->rank, args->root) : args->root, step)
                 .data;
        if (is_bcast && sm_relays(team, args->root) &&
            !sm_relay(team, &is_mapped, 1, at->length, step, args->root))
            return WEFT_IN_PROGRESS;
    }
    at->phase = is_mapped ? SM_COPYING : SM_POSTING;
    return sm_finish(team, step);
}

static weft_status spread_long(struct sm_team *team, const struct coll_args *args, size_t length,
                               struct sm_cursor *at)
{
    at->length = length;
    at->goes_as_messages = sm_spreads_as_messages(team, args->kind == COLL_SCATTER, length);
    weft_status status = at->phase == SM_OFFERING ? pass_notice(team, args, at) : WEFT_OK;
    if (status != WEFT_OK)
        return status;
    if (at->goes_as_messages)
        return team->is_polled ? WEFT_OK : coll_run_planned(&team->module, args);
    status = sm_run_long(
        team, args, at,
        &(struct sm_long_call){.by_copies = bcast_by_copies, .by_posts = bcast_by_posts});
    return status == WEFT_OK && at->disagrees ? WEFT_ERR_TRUNCATED : status;
}

OPAL_INLINE weft_status spread(struct sm_team *team, const struct coll_args *args,
                               bool sends_to_each, struct sm_cursor *at, bool polls)
{
    if (team->rank == args->root) {
        at->length = sends_to_each ? args->send.first.bytes : args->recv.first.bytes;
    } else if (!at->knows_length) {
        const int source = sends_to_each ? args->root : sm_source_of(team, team->rank, args->root);
        if (polls && !sm_has_post(team, source, team->step + 1))
            return WEFT_IN_PROGRESS;
        at->length = sm_read(team, source, team->step + 1).total;
        at->knows_length = true;
    }
    if (sm_spreads_as_messages(team, sends_to_each, at->length) ||
        (!sends_to_each && sm_is_long(team, at->length) && team->size > 2))
        return spread_long(team, args, at->length, SM_CURSOR(at, polls));
    return spread_by_posts(team, args, sends_to_each, at->length, at, polls);
}

OPAL_INLINE weft_status bcast(struct sm_team *team, const struct coll_args *args,
                              struct sm_cursor *at, bool polls)
{
    return spread(team, args, false, at, polls);
}

OPAL_INLINE weft_status scatter(struct sm_team *team, const struct coll_args *args,
                                struct sm_cursor *at, bool polls)
{
    return spread(team, args, true, at, polls);
}

/* Calls with many writers */

OPAL_INLINE weft_status gather(struct sm_team *team, const struct coll_args *args,
                               struct sm_cursor *at, bool polls)
{
    const bool is_root = team->rank == args->root;
    struct pattern pattern = {.reader = args->root,
                              .source = SM_EVERYBODY,
                              .longest = is_root ? args->recv.first.bytes : args->send.first.bytes};
    if (is_root) {
        pattern.recv = &args->recv;
        return run(team, &pattern, args, at, polls);
    }
    pattern.send = &args->send;
    return run(team, &pattern, NULL, at, polls);
}

OPAL_INLINE weft_status swap_by_posts(struct sm_team *team, const struct coll_args *args,
                                      bool sends_to_each, size_t longest, struct sm_cursor *at,
                                      bool polls)
{
    const struct pattern pattern = {.send = &args->send,
                                    .sends_to_each = sends_to_each,
                                    .reader = SM_EVERYBODY,
                                    .recv = &args->recv,
                                    .source = SM_EVERYBODY,
                                    .longest = longest};
    return run(team, &pattern, args, at, polls);
}

static weft_status swap_long_by_posts(struct sm_team *team, const struct coll_args *args,
                                      struct sm_cursor *at)
{
    return swap_by_posts(team, args, args->kind == COLL_ALLTOALL, at->length, at, team->is_polled);
}

static weft_status swap_long(struct sm_team *team, const struct coll_args *args, size_t longest,
                             struct sm_cursor *at)
{
    const bool sends_to_each = args->kind == COLL_ALLTOALL;
    struct sm_long_call call = {.source = args->send.first,
                                .bytes = longest,
                                .traffic = sends_to_each ? SM_ALLTOALLS : SM_ALLGATHERS,
                                .by_copies = fetch_blocks,
                                .by_posts = swap_long_by_posts};
    call.is_plain =
        !call.source.type && call.source.bytes == coll_block(&args->recv, team->rank).bytes;
    for (int member = 0; member < (args->recv.blocks ? team->size : 1); member++)
        call.is_plain &= !coll_block(&args->recv, member).type;
    if (sends_to_each) {
        call.is_plain &= !args->in_place && args->send.stride == (ptrdiff_t)longest;
        call.source.bytes *= (size_t)team->size;
    }
    at->length = longest;
    return sm_run_long(team, args, at, &call);
}

OPAL_INLINE weft_status swap(struct sm_team *team, const struct coll_args *args, bool sends_to_each,
                             size_t longest, struct sm_cursor *at, bool polls)
{
    return sm_is_long(team, longest) ? swap_long(team, args, longest, SM_CURSOR(at, polls))
                                     : swap_by_posts(team, args, sends_to_each, longest, at, polls);
}

OPAL_INLINE weft_status allgather(struct sm_team *team, const struct coll_args *args,
                                  struct sm_cursor *at, bool polls)
{
    return swap(team, args, false, args->recv.first.bytes, at, polls);
}

OPAL_INLINE weft_status allgatherv(struct sm_team *team, const struct coll_args *args,
                                   struct sm_cursor *at, bool polls)
{
    size_t longest = at->length;
    for (int member = 0; !at->knows_length && member < team->size; member++)
        longest = opal_max(longest, coll_block(&args->recv, member).bytes);
    at->length = longest;
    at->knows_length = true;
    return swap(team, args, false, longest, at, polls);
}

OPAL_INLINE weft_status alltoall(struct sm_team *team, const struct coll_args *args,
                                 struct sm_cursor *at, bool polls)
{
    return swap(team, args, true, args->recv.first.bytes, at, polls);
}

SM_DEFINE(bcast)
SM_DEFINE(scatter)
SM_DEFINE(gather)
SM_DEFINE(allgather)
SM_DEFINE(allgatherv)
SM_DEFINE(alltoall)
