/* The calls in which only the two ends of an edge know its length. They take one step whatever the
 * lengths are: a post has a table of its writer's edges, and the short blocks. The other blocks
 * follow as messages, and so do all if the post is empty. */
#include "mca/coll/sm/calls.h"

enum { POSTED_MAX = 16 << 10, AS_MESSAGE = UINT16_MAX, PREFETCHED_MAX = 1024 };

struct entry {
    uint32_t offset; /* in the post */
    uint16_t length; /* or AS_MESSAGE */
    uint16_t reader;
};

static OPAL_NOINLINE void add_to_rest(struct sm_team *team, const struct coll_args *args,
                                      struct sm_cursor *at, bool is_out, struct coll_edge edge)
{
    if (!at->plan && !(at->plan = coll_plan_begin(team->module.team, COLL_BLOCKING)))
        sm_check(team, WEFT_ERR_NO_MEMORY);
    else
        coll_rest_add(at->plan, &at->rest, args, is_out, edge);
}

/* Only a neighbourhood call can have several edges from a member to itself. */
OPAL_INLINE bool crosses(const struct sm_team *team, const struct coll_args *args,
                         struct coll_edge edge)
{
    return edge.peer >= 0 && (edge.peer != team->rank || args->kind == COLL_NEIGHBOR);
}

OPAL_INLINE bool fits(size_t used, struct coll_edge edge)
{
    return edge.block.bytes <= POSTED_MAX && used + edge.block.bytes <= SM_POST_MAX;
}

static bool post_edges(struct sm_team *team, const struct coll_args *args, struct sm_cursor *at,
                       uint64_t step)
{
    const struct coll_edges edges = coll_edges_of(args, team->rank, team->size, true);
    const size_t table = (size_t)edges.count * sizeof(struct entry);
    if (edges.count == 0 || (args->kind == COLL_GATHERV && args->root == team->rank))
        return true;
    size_t used = table;
    for (int i = 0; i < edges.count; i++) {
        const struct coll_edge edge = coll_edge_at(&edges, i);
        used += crosses(team, args, edge) && fits(used, edge) ? edge.block.bytes : 0;
    }
    const struct sm_room room = sm_find_shared_room(team, step, used <= SM_POST_MAX ? used : 0);
    if (!room.data && (room.place != SM_IN_MESSAGE || team->error != WEFT_OK))
        return team->error != WEFT_OK;
    struct entry *entries = used <= SM_POST_MAX ? (struct entry *)(void *)room.data : NULL;
    used = table;
    for (int i = 0; i < edges.count; i++) {
        const struct coll_edge edge = coll_edge_at(&edges, i);
        struct entry entry = {(uint32_t)used, 0, (uint16_t)edge.peer};
        if (crosses(team, args, edge) && entries && fits(used, edge)) {
            sm_fill(team, room.data + used, edge.block, 0, edge.block.bytes);
            entry.length = (uint16_t)edge.block.bytes;
            used += edge.block.bytes;
        } else if (crosses(team, args, edge)) {
            entry.length = AS_MESSAGE;
            add_to_rest(team, args, at, true, edge);
        }
        if (entries)
            entries[i] = entry;
    }
    sm_announce(team, &(struct sm_draft){step, entries ? room.place : SM_IN_SLOT, room.data},
                entries ? used : 0);
    return true;
}

void sm_tally_exchange(const struct sm_team *team, const struct coll_args *args)
{
    const struct coll_edges edges = coll_edges_of(args, team->rank, team->size, true);
    size_t used = (size_t)edges.count * sizeof(struct entry);
    for (int i = 0; i < edges.count && !(args->kind == COLL_ALLTOALLV && args->in_place); i++) {
        const struct coll_edge edge = coll_edge_at(&edges, i);
        if (!crosses(team, args, edge) || !fits(used, edge))
            continue;
        used += edge.block.bytes;
        pml_tally(team->module.team, edge.peer, PML_BY_COLLECTIVE, edge.block.bytes);
    }
}

static void keep_own_block(struct sm_team *team, const struct coll_args *args, struct sm_cursor *at)
{
    if (args->kind == COLL_NEIGHBOR || args->in_place ||
        (args->kind != COLL_ALLTOALLV && args->root != team->rank))
        return;
    const struct opal_buffer to =
        coll_block(&args->recv, args->kind == COLL_SCATTERV ? 0 : team->rank);
    const struct opal_buffer from =
        coll_block(&args->send, args->kind == COLL_GATHERV ? 0 : team->rank);
    at->disagrees |= from.bytes > to.bytes;
    if (from.bytes > POSTED_MAX) { /* while the other long blocks are under way */
        add_to_rest(team, args, at, false, (struct coll_edge){team->rank, to});
        add_to_rest(team, args, at, true, (struct coll_edge){team->rank, from});
    } else if (!to.type && !from.type) {
        opal_copy(to.base, from.base, opal_min(to.bytes, from.bytes));
    } else {
        opal_buffer_copy(&to, &from);
    }
}

/* The entry for the in-edge `number`, or NULL. The first block starts where the table ends. */
static const struct entry *find_entry(const struct sm_team *team, const struct coll_args *args,
                                      const struct coll_edges *edges, int number,
                                      struct sm_post post)
{
    const struct entry *entries = (const void *)post.data;
    const size_t count = opal_min(entries[0].offset, post.total) / sizeof *entries;
    size_t index = args->kind == COLL_GATHERV ? 0 : (size_t)team->rank;
    if (args->kind == COLL_NEIGHBOR) {
        int earlier = 0;
        for (int i = 0; i < number; i++)
            earlier += edges->peers[i ^ edges->flip] == edges->peers[number ^ edges->flip];
        for (index = 0; index < count && (entries[index].reader != team->rank || earlier-- > 0);)
            index++;
    }
    return index < count ? &entries[index] : NULL;
}

static void read_edge(struct sm_team *team, const struct coll_args *args, struct sm_cursor *at,
                      const struct coll_edges *edges, struct coll_edge edge)
{
    const struct sm_post post = sm_read(team, edge.peer, team->step + 1);
    struct entry entry = {.length = AS_MESSAGE};
    /* Or the block would be asked for only once its entry has come. */
    for (size_t line = OPAL_CACHE_LINE; line < post.total && post.total <= PREFETCHED_MAX;
         line += OPAL_CACHE_LINE)
        __builtin_prefetch(post.data + line);
    if (post.total > 0) {
        const struct entry *found = find_entry(team, args, edges, at->seen, post);
        at->disagrees |= !found;
        entry = found ? *found : (struct entry){0};
    }
    if (entry.length == AS_MESSAGE) {
        add_to_rest(team, args, at, false, edge);
        return;
    }
    at->disagrees |= entry.length > edge.block.bytes;
    const size_t length = opal_min(entry.length, edge.block.bytes);
    if (opal_likely(!edge.block.type))
        sm_take(edge.block.base, post.data + entry.offset, length);
    else
        opal_buffer_unpack(&edge.block, 0, post.data + entry.offset, length);
}

weft_status sm_poll_exchange(struct sm_team *team, const struct coll_args *args,
                             struct sm_cursor *at)
{
    const uint64_t step = team->step + 1;
    if (at->posted < step) {
        if (!post_edges(team, args, at, step))
            return WEFT_IN_PROGRESS;
        at->posted = step;
        keep_own_block(team, args, at);
    }
    const struct coll_edges edges = coll_edges_of(args, team->rank, team->size, false);
    for (; at->seen < edges.count; at->seen++) {
        const struct coll_edge edge = coll_edge_at(&edges, at->seen);
        if (!crosses(team, args, edge))
            continue;
        if (team->is_polled && !sm_has_post(team, edge.peer, step))
            return WEFT_IN_PROGRESS;
        read_edge(team, args, at, &edges, edge);
    }
    const weft_status status = sm_finish(team, step);
    return status == WEFT_OK && at->disagrees ? WEFT_ERR_TRUNCATED : status;
}

weft_status sm_exchange(struct coll_module *module, const struct coll_args *args)
{
    if (args->kind == COLL_ALLTOALLV && args->in_place)
        return coll_run_planned(module, args);
    struct sm_team *team = sm_team_of(module);
    struct sm_cursor at = {0};
    const weft_status status = sm_poll_exchange(team, args, &at);
    if (opal_likely(!at.plan))
        return status;
    if (team->error == WEFT_OK)
        coll_plan_rest(at.plan, at.rest);
    const weft_status of_rest = coll_plan_execute(at.plan);
    return status == WEFT_OK ? of_rest : status;
}
