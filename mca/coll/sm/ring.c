/* The rings that hold long posts. A process has a few, in its region of the pool, and lends each to
 * one team at a time. A ring changes teams only when all its posts have been read, so a slow reader
 * holds up no team but its own. */
#include <stdlib.h>

#include "mca/coll/sm/team.h"

enum {
    /* Three posts can be in use at once, and a fourth's room be lost where the ring wraps. */
    NARROW_SIZE = 4 * SM_POST_MAX,
    RINGS = 1 + (COLL_POOL_REGION_SIZE - SM_WIDE_RING_SIZE) / NARROW_SIZE,
    WINDOW_MIN = 64 << 10,
    POSTS_PER_WINDOW = 16,
    PAGE = 4096
};

/* A post's room. Positions count on through the laps. */
struct lease {
    uint64_t step, start;
};

struct sm_post_ring {
    char *base;
    size_t size;
    bool is_populated;
    struct sm_team *team; /* NULL, or whose posts it holds; that may have been freed since */
    uint64_t last_step;   /* of those posts */
    uint64_t head;
    size_t oldest_lease, next_lease;
    struct lease leases[SM_SLOTS];
};

struct region {
    struct region *next;
    struct coll_pool *pool;
    struct sm_post_ring rings[RINGS];
};

static struct region *regions; /* one for each pool that we have written long posts to */

static struct region *region_in(struct coll_pool *pool)
{
    for (struct region *region = regions; region; region = region->next)
        if (region->pool == pool)
            return region;
    struct region *region = calloc(1, sizeof *region);
    char *base = region ? coll_pool_take_region(pool) : NULL;
    if (!base) {
        free(region);
        return NULL;
    }
    for (int i = 0; i < RINGS; i++) {
        region->rings[i].base = base;
        region->rings[i].size = i == 0 ? SM_WIDE_RING_SIZE : NARROW_SIZE;
        base += region->rings[i].size;
    }
    region->pool = pool;
    region->next = regions;
    regions = region;
    return region;
}

/* Whether every member, this one included, is done with all posts in the ring. */
static bool is_idle(const struct sm_post_ring *ring)
{
    const struct sm_team *team = ring->team;
    for (int distance = 0; team && distance < team->size; distance++) {
        const struct sm_member *member =
            &team->block->members[sm_after(team, team->rank, distance)];
        if (atomic_load_explicit(&member->done, memory_order_acquire) < ring->last_step)
            return false;
    }
    return true;
}

static void take_back(struct sm_post_ring *ring)
{
    if (!ring->team)
        return;
    if (ring->team->ring == ring)
        ring->team->ring = NULL;
    sm_team_release(ring->team);
    ring->team = NULL;
    ring->oldest_lease = ring->next_lease;
}

/* Gives the team the first idle one of the first `count` rings, if there is one. */
OPAL_NOINLINE static void borrow(struct sm_team *team, int count)
{
    struct region *region = region_in(team->pool);
    for (int i = 0; region && i < count; i++) {
        struct sm_post_ring *ring = &region->rings[i];
        if (!is_idle(ring))
            continue;
        team->references++;
        take_back(ring);
        ring->team = team;
        team->ring = ring;
        return;
    }
}

/* `window` is how much of the ring the posts go round. */
static char *lease(struct sm_post_ring *ring, uint64_t step, size_t bytes, size_t window)
{
    struct sm_team *team = ring->team;
    const size_t mask = ring->size - 1;
    ring->last_step = step; /* so that no other thread takes the ring while we wait */
    /* Copies are quicker between the same places of two pages, and long buffers tend to start one.
     */
    uint64_t start = bytes >= PAGE ? opal_align_up(ring->head, PAGE) : ring->head;
    /* The previous post must stay: its readers may be waiting for this one before they go on. */
    const struct lease *previous = &ring->leases[(ring->next_lease - 1) % SM_SLOTS];
    if ((start & mask) + bytes > window && (previous->start & mask) >= bytes)
        start = opal_align_up(start, ring->size);
    for (; ring->oldest_lease != ring->next_lease; ring->oldest_lease++) {
        const struct lease *oldest = &ring->leases[ring->oldest_lease % SM_SLOTS];
        if (oldest->step <= team->consumed)
            continue;
        if (oldest->start + ring->size >= start + bytes)
            break;
        if (!sm_wait_consumed(team, oldest->step))
            return NULL;
    }
    ring->head = start + bytes;
    /* sm_find_shared_room has seen to it that fewer than SM_SLOTS posts are unread. */
    ring->leases[ring->next_lease++ % SM_SLOTS] = (struct lease){step, start};
    return ring->base + (start & mask);
}

/* A reader that is likely to be as far away as any, and on another CPU. */
static int far_reader(const struct sm_team *team)
{
    int reader = sm_after(team, team->rank, team->size / 2);
    if (!team->tuning.crowded)
        return reader;
    const int cpu = sm_note_cpu(team);
    for (int i = 1; i < team->size && sm_runs_on(team, reader, cpu); i++)
        reader = sm_after(team, reader, 1);
    return reader;
}

static void choose_stores(struct sm_team *team, size_t bytes)
{
    const int reader = team->writer.until_look < bytes ? far_reader(team) : 0;
    team->streams = opal_should_stream(&team->writer, &team->block->members[reader].stamp, bytes);
}

static char *workspaces[SM_WORKSPACES];

char *sm_workspace(enum sm_workspace which)
{
    if (!workspaces[which])
        workspaces[which] = aligned_alloc(PAGE, SM_POST_MAX);
    return workspaces[which];
}

void sm_stream(char *to, const struct opal_buffer *from, size_t offset, size_t length)
{
    const char *bytes = opal_displace(from->base, (ptrdiff_t)offset);
    if (from->type) {
        char *packed = sm_workspace(SM_FOR_POSTS);
        opal_buffer_pack(from, offset, packed ? packed : to, length);
        if (!(bytes = packed))
            return;
    }
    const size_t before_line = -(uintptr_t)to % OPAL_CACHE_LINE;
    opal_copy(to, bytes, before_line);
    opal_stream(to + before_line, bytes + before_line, length - before_line);
}

/* NULL if no ring is free, or if a wait fails. */
static char *room_in_ring(struct sm_team *team, uint64_t step, size_t bytes)
{
    /* Whole pairs of lines, so that a reader's prefetch does not take the next post's first. */
    bytes = opal_align_up(bytes, OPAL_FALSE_SHARING);
    const bool is_bulk = bytes >= PAGE && !team->tuning.crowded;
    if (opal_unlikely(!team->ring))
        borrow(team, RINGS);
    else if (opal_unlikely(is_bulk && team->ring->size != SM_WIDE_RING_SIZE))
        borrow(team, 1);
    struct sm_post_ring *ring = team->ring;
    if (opal_unlikely(!ring))
        return NULL;
    if (is_bulk && opal_unlikely(!ring->is_populated)) {
        ring->is_populated = true;
        opal_segment_populate(ring->base, ring->size);
    }
    /* Small posts leave most of the ring untouched. */
    const size_t small = opal_min(NARROW_SIZE, opal_max(WINDOW_MIN, POSTS_PER_WINDOW * bytes));
    return lease(ring, step, bytes, is_bulk ? ring->size : small);
}

struct sm_room sm_find_shared_room(struct sm_team *team, uint64_t step, size_t bytes)
{
    if (opal_likely(step <= team->consumed + team->slots) ||
        (team->slots > 0 && sm_wait_consumed(team, step - SM_SLOTS))) {
        if (bytes <= SM_INLINE_MAX)
            return (struct sm_room){SM_IN_SLOT, team->own->slots[step % SM_SLOTS].payload};
        char *data = room_in_ring(team, step, bytes);
        if (opal_likely(data)) {
            choose_stores(team, bytes);
            return (struct sm_room){SM_IN_RING, data};
        }
    }
    team->streams = false;
    return (struct sm_room){team->awaited.is_met ? SM_IN_RING : SM_IN_MESSAGE, NULL};
}

struct sm_room sm_find_room(struct sm_team *team, uint64_t step, size_t bytes)
{
    struct sm_room room = sm_find_shared_room(team, step, bytes);
    if (opal_unlikely(room.place == SM_IN_MESSAGE) &&
        (sm_messages_leave(team) || team->error != WEFT_OK))
        room.data = sm_message_begin(team, step, bytes);
    return room;
}

/* A region that a slower process still reads stays taken for as long as the pool lasts. */
void sm_rings_close(void)
{
    for (int i = 0; i < SM_WORKSPACES; i++) {
        free(workspaces[i]);
        workspaces[i] = NULL;
    }
    while (regions) {
        struct region *region = regions;
        regions = region->next;
        bool is_read = true;
        for (int i = 0; i < RINGS; i++) {
            is_read &= is_idle(&region->rings[i]);
            take_back(&region->rings[i]);
        }
        if (is_read)
            coll_pool_return_region(region->pool, region->rings[0].base);
        free(region);
    }
}
