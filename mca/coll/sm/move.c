/* The collectives that move data. They are one pipeline: in each step the writers post the next
 * piece of their blocks, and the readers copy out an earlier one. */
#include <string.h>

#include "mca/coll/sm/team.h"

/* One member's part in a call. */
struct pattern {
    const struct coll_data *send; /* NULL if it does not post */
    bool sends_to_each;           /* a block for each member, rather than one for all */
    int reader;                   /* of its posts: a member, or SM_EVERYBODY */
    const struct coll_data *recv; /* NULL if it does not read */
    int source;                   /* the only writer, or SM_EVERYBODY with a block each */
    size_t longest;               /* of all the call's blocks */
};

OPAL_INLINE void pack(char *to, struct opal_buffer from, size_t offset, size_t length)
{
    if (opal_unlikely(length == 0))
        return;
    if (opal_likely(!from.type))
        opal_move(to, (const char *)from.base + offset, length);
    else
        opal_buffer_pack(&(struct opal_buffer){from.base, from.bytes, from.type}, offset, to,
                         length);
}

OPAL_INLINE void unpack(struct opal_buffer to, size_t offset, const char *from, size_t length)
{
    length = sm_clip(to.bytes, offset, length);
    if (opal_unlikely(length == 0))
        return;
    if (opal_likely(!to.type))
        opal_move((char *)to.base + offset, from, length);
    else
        opal_buffer_unpack(&(struct opal_buffer){to.base, to.bytes, to.type}, offset, from, length);
}

OPAL_INLINE void post_piece(struct sm_team *team, const struct pattern *pattern, uint64_t step,
                            size_t offset, size_t piece)
{
    const struct coll_data *send = pattern->send;
    const size_t length = sm_clip(opal_min(send->first.bytes, pattern->longest), offset, piece);
    const int parts = pattern->sends_to_each ? team->size - 1 : 1;
    const struct sm_draft draft = sm_begin(team, step, (size_t)parts * length);
    for (int i = 0; i < parts; i++)
        pack(draft.data + (size_t)i * length,
             pattern->sends_to_each ? coll_block(send, sm_after(team, team->rank, i + 1))
                                    : send->first,
             offset, length);
    sm_publish(team, &draft, send->first.bytes,
               (struct sm_readers){pattern->reader, pattern->sends_to_each ? length : 0});
}

/* The own block goes piece by piece too: its source is in the cache, and there is time to fill
 * while the others' pieces arrive. */
OPAL_INLINE void keep_piece(struct opal_buffer to, struct opal_buffer from, size_t offset,
                            size_t piece)
{
    if (opal_likely(!from.type))
        unpack(to, offset, opal_displace(from.base, (ptrdiff_t)offset),
               sm_clip(from.bytes, offset, piece));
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
        unpack(block, offset, post.data + place * length, length);
        fits &= post.total <= block.bytes;
    }
    return fits;
}

/* `own` is the call's arguments if this member has a block to copy to itself. */
OPAL_INLINE weft_status run(struct sm_team *team, const struct pattern *pattern,
                            const struct coll_args *own)
{
    const size_t piece =
        sm_piece_size(team, pattern->longest, pattern->sends_to_each ? (size_t)team->size - 1 : 1);
    const uint64_t first = team->step + 1;
    struct opal_buffer to = {0}, from = {0};
    if (own && own->in_place)
        own = NULL;
    if (own) {
        to = pattern->source == SM_EVERYBODY ? coll_block(&own->recv, team->rank) : own->recv.first;
        from = pattern->sends_to_each ? coll_block(&own->send, team->rank) : own->send.first;
    }
    if (pattern->send)
        post_piece(team, pattern, first, 0, piece);
    bool fits = from.bytes <= to.bytes;
    uint64_t step = first;
    size_t offset = 0;
    do {
        if (own)
            keep_piece(to, from, offset, piece);
        /* One piece ahead, so that the others need not wait while this member reads. */
        if (pattern->send && offset + piece < pattern->longest)
            post_piece(team, pattern, step + 1, offset + piece, piece);
        if (pattern->recv)
            fits &= read_pieces(team, pattern, step, offset, piece);
        if (pattern->recv && pattern->source == SM_EVERYBODY && step == first)
            sm_all_have_entered(team, first);
        const weft_status status = sm_finish(team, step++);
        if (opal_unlikely(status != WEFT_OK))
            return status;
        offset += piece;
    } while (offset < pattern->longest && (fits || pattern->source != SM_EVERYBODY));
    return fits ? WEFT_OK : WEFT_ERR_TRUNCATED;
}

/* Where each byte has one reader, the engine's single copy beats two through a ring. */
OPAL_INLINE bool goes_directly(const struct sm_team *team, size_t bytes)
{
    return bytes >= team->tuning.direct_min;
}

/* A call with one writer, whose length holds, so the members stay in step even if they disagree. */
OPAL_INLINE weft_status spread(struct sm_team *team, const struct coll_args *args,
                               const struct coll_data *send, bool sends_to_each)
{
    const bool is_root = team->rank == args->root;
    const uint64_t step = team->step + 1;
    const size_t longest = is_root ? send->first.bytes : sm_read(team, args->root, step).total;
    if (opal_unlikely(goes_directly(team, longest)) && (sends_to_each || team->size == 2)) {
        if (is_root) {
            const struct sm_draft notice = sm_begin(team, step, 0);
            sm_publish(team, &notice, longest, (struct sm_readers){SM_EVERYBODY, 0});
        }
        const weft_status status = sm_finish(team, step);
        return status == WEFT_OK ? coll_run_planned(&team->module, args) : status;
    }
    struct pattern pattern = {.sends_to_each = sends_to_each,
                              .reader = SM_EVERYBODY,
                              .source = args->root,
                              .longest = longest};
    if (is_root) {
        pattern.send = send;
        return run(team, &pattern, sends_to_each ? args : NULL);
    }
    pattern.recv = &args->recv;
    return run(team, &pattern, NULL);
}

weft_status sm_bcast(struct coll_module *module, const struct coll_args *args)
{
    return spread(sm_team_of(module), args, &args->recv, false);
}

weft_status sm_scatter(struct coll_module *module, const struct coll_args *args)
{
    return spread(sm_team_of(module), args, &args->send, true);
}

weft_status sm_gather(struct coll_module *module, const struct coll_args *args)
{
    struct sm_team *team = sm_team_of(module);
    const bool is_root = team->rank == args->root;
    struct pattern pattern = {.reader = args->root,
                              .source = SM_EVERYBODY,
                              .longest = is_root ? args->recv.first.bytes : args->send.first.bytes};
    if (is_root) {
        pattern.recv = &args->recv;
        return run(team, &pattern, args);
    }
    pattern.send = &args->send;
    return run(team, &pattern, NULL);
}

static weft_status allgather(struct coll_module *module, const struct coll_args *args,
                             size_t longest)
{
    struct sm_team *team = sm_team_of(module);
    if (team->size == 2 && goes_directly(team, longest))
        return coll_run_planned(module, args);
    const struct pattern pattern = {.send = &args->send,
                                    .reader = SM_EVERYBODY,
                                    .recv = &args->recv,
                                    .source = SM_EVERYBODY,
                                    .longest = longest};
    return run(team, &pattern, args);
}

weft_status sm_allgather(struct coll_module *module, const struct coll_args *args)
{
    return allgather(module, args, args->recv.first.bytes);
}

weft_status sm_allgatherv(struct coll_module *module, const struct coll_args *args)
{
    size_t longest = 0;
    for (int member = 0; member < module->team->size; member++)
        longest = opal_max(longest, coll_block(&args->recv, member).bytes);
    return allgather(module, args, longest);
}

weft_status sm_alltoall(struct coll_module *module, const struct coll_args *args)
{
    struct sm_team *team = sm_team_of(module);
    if (!args->in_place && goes_directly(team, args->recv.first.bytes))
        return coll_run_planned(module, args);
    const struct pattern pattern = {.send = &args->send,
                                    .sends_to_each = true,
                                    .reader = SM_EVERYBODY,
                                    .recv = &args->recv,
                                    .source = SM_EVERYBODY,
                                    .longest = args->recv.first.bytes};
    return run(team, &pattern, args);
}
