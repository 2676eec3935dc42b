/* coll/sm's state for one team, whose members post data for each other to read.
 *
 * All members count the same steps, from 1. In a step a member posts once or not at all, reads the
 * posts that are meant for it, and then says that it is done. Each cache line has one writer. A
 * post stays until its room is needed again, and only then does its writer look who is done; so no
 * call ends with a barrier, and a root can run ahead of its readers.
 *
 * A post is announced in a slot of the team's block in the host's pool. Its data is in the slot if
 * it is short, and otherwise in a ring that the writer lends to the team (ring.c). If the pool has
 * no room for the block, or the writer no ring to spare, the post goes as messages (message.c). The
 * algorithms cannot tell, so a reduction has the same bits either way.
 *
 * A communicator has one such team for its blocking calls. Its non-blocking calls, and each
 * persistent one, have another that is *polled* (queue.c): there a wait only notes what it would
 * wait for, and fails without an error. */
#ifndef MCA_COLL_SM_TEAM_H
#define MCA_COLL_SM_TEAM_H

#include <sched.h>

#include "mca/coll/pool.h"
#include "mca/pml/tally.h"
#include "opal/shm/heap.h"
#include "opal/shm/writer.h"
#include "opal/topology/topology.h"

enum {
    SM_SLOTS = 32,
    SM_INLINE_MAX = 48,
    SM_POST_MAX = 128 << 10,
    /* A process's first ring is larger than a core's own cache, since a line is written faster once
     * it has left its readers' caches. */
    SM_WIDE_RING_SIZE = 2 << 20,
    SM_MEMBERS_MAX = SM_POST_MAX / OPAL_CACHE_LINE,
    SM_EVERYBODY = -1,
    SM_FOLLOWERS = -2,
    SM_PLACE_BITS = 2
};

/* Where a post's data is. */
enum sm_place { SM_IN_SLOT, SM_IN_RING, SM_IN_MESSAGE };

/* Flag, header and a small payload in one line. */
struct sm_post_slot {
    _Alignas(OPAL_CACHE_LINE) _Atomic uint64_t step;
    uint64_t header; /* the post's `total` << SM_PLACE_BITS | its place */
    union {
        char payload[SM_INLINE_MAX];
        uint64_t offset; /* in the pool, of data in a ring */
    };
};

/* A buffer that the others copy from themselves (single_copy.c). */
struct sm_source {
    uint64_t address, length;
    struct opal_heap_extent extent; /* of length 0 outside the heap */
    /* The PID may be another namespace's, so a copy must also find `probe` at `probe_address`. */
    uint64_t pid, probe, probe_address;
};

struct sm_member {
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint64_t done; /* has read all it will up to this step */
    struct sm_source source;
    _Atomic int cpu;              /* where it last ran, on a crowded host */
    struct opal_read_stamp stamp; /* its latest step with a post in a ring */
    _Alignas(OPAL_FALSE_SHARING) struct sm_post_slot slots[SM_SLOTS];
};

/* Member 0's, so that all choose alike. */
struct sm_tuning {
    bool crowded;
    /* Ranks that share CPUs share caches, so posts cost little, and their times are too uneven for
     * a trial to tell. */
    bool reduces_by_kernel;
    int radix;
    size_t chunk_size, slice_min, direct_min, single_copy_min;
};

struct sm_block {
    struct sm_tuning tuning;
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint32_t sleepers;
    struct sm_member members[];
};

struct sm_post_ring;
struct sm_fetch;
struct sm_tree;
struct sm_copier;

struct sm_goal {
    const _Atomic uint64_t *word;
    uint64_t value;
};

/* What a polled team cannot go on without. */
struct sm_awaited {
    pml_condition *is_met; /* NULL if it can */
    void *argument;
    int member; /* or PML_ANY_SOURCE */
    struct sm_goal goal;
};

struct sm_team {
    struct coll_module module;
    struct sm_block *block; /* NULL if the pool was full */
    struct sm_member *own;
    int rank, size;
    uint64_t step;     /* the last that this member has finished */
    uint64_t consumed; /* all the others are known to be done with this one */
    uint64_t slots;    /* how far this member may post beyond that; 0 if it cannot use slots */
    bool is_irregular; /* there is no block, or there are messages, or an error */
    weft_status error; /* of a wait; the members are then out of step for good */
    struct sm_tuning tuning;

    struct coll_pool *pool;
    char *pool_base;
    struct sm_post_ring *ring; /* for the next long post, unless another team has taken it */
    struct opal_writer writer;
    bool streams; /* for the latest draft in a ring; see opal/shm/writer.h */
    struct opal_list messages;
    struct sm_fetch *fetch; /* the message that is being received, if any */
    int tag;

    struct sm_tree *tree;     /* NULL for few members */
    const uint16_t *leaders;  /* the tree's; NULL if all members read a root's posts themselves */
    struct sm_copier *copier; /* NULL before the first long call */

    bool spans_host; /* it has as many members as the host has ranks */
    bool is_polled;
    uint64_t last_step_of_turn;
    struct sm_awaited awaited;

    unsigned references; /* the communicator's, and one for each ring with posts of this team */
    struct pml_team_tally tally;
};

static inline struct sm_team *sm_team_of(struct coll_module *module)
{
    return opal_container_of(module, struct sm_team, module);
}

/* A post that is being written. */
struct sm_draft {
    uint64_t step;
    enum sm_place place;
    char *data; /* NULL if a polled team has no room yet */
};

/* Who reads a post. If `part` is not 0, the post starts with that many bytes for each of the other
 * members, in the order of sm_place_in_post, and only the rest is for all its readers. */
struct sm_readers {
    int member; /* or SM_EVERYBODY, or SM_FOLLOWERS for those whose sm_source_of is the writer */
    int root;
    size_t part;
};

struct sm_post {
    const char *data;
    size_t total; /* the length of the writer's whole buffer, of which the post may be a piece */
};

/* team.c */

/* Without memory it ends the job, whose other members would wait for ever. */
__attribute__((returns_nonnull)) void *sm_allocate(int members, size_t bytes);

struct sm_setup {
    struct sm_team *team;
    bool is_usable; /* once its steps have run; on no member if one of them cannot map the pool */
    struct coll_pool_request request;
    struct opal_locality locality, *localities;
};

/* Collective. Makes the team, and writes the steps that give it its block and its tree. Whether
 * they run or not, sm_end_setup must follow. */
void sm_plan_setup(struct coll_plan *plan, struct sm_setup *setup, const struct sm_tuning *tuning);
void sm_end_setup(struct sm_setup *setup);

void sm_team_destroy(struct sm_team *team);
void sm_team_release(struct sm_team *team);

/* Notes the first error, and returns whether there has been none. */
bool sm_check(struct sm_team *team, weft_status status);

/* The waits return false after an error. This one is until `member` raises its `word` to `value`.
 */
bool sm_wait(struct sm_team *team, int member, const _Atomic uint64_t *word, uint64_t value);
bool sm_wait_consumed(struct sm_team *team, uint64_t step);
bool sm_wait_until(struct sm_team *team, int member, pml_condition *is_met, void *argument);

/* For a polled team: whether sm_read would not have to wait. The second is for all the others, of
 * whom `*seen` have been found to have posted. */
bool sm_has_post(struct sm_team *team, int member, uint64_t step);
bool sm_has_posts(struct sm_team *team, uint64_t step, int *seen);

/* Posts again, in step `to`, so many bytes of a post. False as for a draft without data. */
bool sm_relay(struct sm_team *team, const char *data, size_t bytes, size_t total, uint64_t to,
              int root);

/* The slow half of sm_finish. */
OPAL_COLD weft_status sm_finish_irregular(struct sm_team *team);

/* ring.c */

struct sm_room {
    enum sm_place place;
    char *data;
};

/* The slow half of sm_begin. */
struct sm_room sm_find_room(struct sm_team *team, uint64_t step, size_t bytes);
/* The same, but a post that would have to go as messages gets no data. */
struct sm_room sm_find_shared_room(struct sm_team *team, uint64_t step, size_t bytes);
void sm_rings_close(void);

/* The slow half of sm_fill. */
void sm_stream(char *to, const struct opal_buffer *from, size_t offset, size_t length);

/* Private memory of SM_POST_MAX bytes, until the next wait; NULL if there is none. */
enum sm_workspace { SM_FOR_POSTS, SM_FOR_OPERANDS, SM_WORKSPACES };
char *sm_workspace(enum sm_workspace which);

/* message.c */

OPAL_COLD char *sm_message_begin(struct sm_team *team, uint64_t step, size_t bytes);
OPAL_COLD void sm_message_publish(struct sm_team *team, uint64_t step, size_t total,
                                  struct sm_readers readers);
OPAL_COLD struct sm_post sm_message_read(struct sm_team *team, int member, uint64_t step);

/* True once the post is here, or after an error. */
OPAL_COLD bool sm_message_fetch(struct sm_team *team, int member, uint64_t step);

/* A wait until the own posts of finished steps have left. */
bool sm_messages_leave(struct sm_team *team);

/* Drops the posts up to `step`, except own ones that are still leaving; or with UINT64_MAX, all. */
void sm_messages_drop(struct sm_team *team, uint64_t step);

/* Posting and reading. After an error they wait for nothing: drafts go nowhere and posts are empty,
 * until sm_finish returns the error. */

#define SM_NO_POST ((struct sm_post){"", 0})

/* Waits for room for up to SM_POST_MAX bytes. The data lasts until sm_finish of that step. */
OPAL_INLINE struct sm_draft sm_begin(struct sm_team *team, uint64_t step, size_t bytes)
{
    if (opal_likely(bytes <= SM_INLINE_MAX && step <= team->consumed + team->slots))
        return (struct sm_draft){step, SM_IN_SLOT, team->own->slots[step % SM_SLOTS].payload};
    const struct sm_room room = sm_find_room(team, step, bytes);
    return (struct sm_draft){step, room.place, room.data};
}

/* Tells the others where this member runs, and returns that. */
OPAL_INLINE int sm_note_cpu(const struct sm_team *team)
{
    const int cpu = sched_getcpu();
    if (atomic_load_explicit(&team->own->cpu, memory_order_relaxed) != cpu)
        atomic_store_explicit(&team->own->cpu, cpu, memory_order_relaxed);
    return cpu;
}

OPAL_INLINE bool sm_runs_on(const struct sm_team *team, int member, int cpu)
{
    return atomic_load_explicit(&team->block->members[member].cpu, memory_order_relaxed) == cpu;
}

OPAL_INLINE bool sm_streams(const struct sm_team *team, size_t length)
{
    return opal_unlikely(length >= OPAL_STREAM_MIN) && team->streams;
}

/* Packs part of a buffer into the latest draft. */
OPAL_INLINE void sm_fill(const struct sm_team *team, char *to, struct opal_buffer from,
                         size_t offset, size_t length)
{
    if (sm_streams(team, length))
        sm_stream(to, &(struct opal_buffer){from.base, from.bytes, from.type}, offset, length);
    else if (opal_likely(!from.type))
        opal_copy(to, opal_displace(from.base, (ptrdiff_t)offset), length);
    else
        opal_buffer_pack(&(struct opal_buffer){from.base, from.bytes, from.type}, offset, to,
                         length);
}

/* Copies from a post. Lines in another core's cache come sooner to a loop of vector loads than to a
 * short string instruction. */
OPAL_INLINE void sm_take(void *to, const char *from, size_t length)
{
    enum { LOOPED_MAX = 16 << 10 };
    if (opal_unlikely(length > OPAL_VECTOR_COPY_MAX) && length <= LOOPED_MAX)
        opal_move_in_pieces(to, from, length);
    else
        opal_copy(to, from, length);
}

OPAL_INLINE void sm_announce(struct sm_team *team, const struct sm_draft *draft, size_t total)
{
    struct sm_post_slot *slot = &team->own->slots[draft->step % SM_SLOTS];
    if (draft->place == SM_IN_RING)
        slot->offset = (uint64_t)(draft->data - team->pool_base);
    slot->header = (uint64_t)total << SM_PLACE_BITS | draft->place;
    /* Pairs with the acquire loads in sm_read and sm_wait. */
    atomic_store_explicit(&slot->step, draft->step, memory_order_release);
    pml_notify_shared(team->module.team, &team->block->sleepers);
}

OPAL_INLINE void sm_publish(struct sm_team *team, const struct sm_draft *draft, size_t total,
                            struct sm_readers readers)
{
    if (opal_unlikely(draft->place == SM_IN_MESSAGE))
        sm_message_publish(team, draft->step, total, readers);
    else
        sm_announce(team, draft, total);
}

/* Waits for the member's post, which lasts until sm_finish of that step. */
OPAL_INLINE struct sm_post sm_read(struct sm_team *team, int member, uint64_t step)
{
    if (opal_unlikely(!team->block))
        return sm_message_read(team, member, step);
    const struct sm_post_slot *slot = &team->block->members[member].slots[step % SM_SLOTS];
    if (atomic_load_explicit(&slot->step, memory_order_acquire) < step &&
        !sm_wait(team, member, &slot->step, step))
        return SM_NO_POST;
    const enum sm_place place = slot->header % (1 << SM_PLACE_BITS);
    const size_t total = slot->header >> SM_PLACE_BITS;
    if (opal_likely(place == SM_IN_SLOT))
        return (struct sm_post){slot->payload, total};
    if (opal_unlikely(place != SM_IN_RING))
        return sm_message_read(team, member, step);
    opal_stamp_read(&team->own->stamp, (uint32_t)step);
    return (struct sm_post){team->pool_base + slot->offset, total};
}

OPAL_INLINE void sm_announce_done(struct sm_team *team)
{
    /* Pairs with the acquire loads of `done` in team.c and ring.c. */
    atomic_store_explicit(&team->own->done, team->step, memory_order_release);
    pml_notify_shared(team->module.team, &team->block->sleepers);
}

/* Also for steps in which this member reads nothing. */
OPAL_INLINE weft_status sm_finish(struct sm_team *team, uint64_t step)
{
    team->step = step;
    if (opal_unlikely(team->is_irregular || team->module.team->error != WEFT_OK))
        return sm_finish_irregular(team);
    sm_announce_done(team);
    return WEFT_OK;
}

/* After seeing that every member has entered the call that begins with step `first`. This spares a
 * writer from ever asking, as long as the calls are of that sort. */
OPAL_INLINE void sm_all_have_entered(struct sm_team *team, uint64_t first)
{
    team->consumed = first - 1;
}

/* How much of a block of `total` bytes goes into one step, if a post has `parts` such pieces. */
OPAL_INLINE size_t sm_piece_size(const struct sm_team *team, size_t total, size_t parts)
{
    enum { PIECE_MIN = 4096, PIECES_WANTED = 4 };
    if (opal_likely(total * parts <= PIECE_MIN))
        return PIECE_MIN;
    /* Readers start early on a small piece, unless they need the writer's CPU to do so. */
    size_t piece = team->tuning.chunk_size;
    if (!team->tuning.crowded)
        piece = opal_min(piece, opal_max(PIECE_MIN, total / PIECES_WANTED));
    return opal_min(piece, SM_POST_MAX / parts) & -(size_t)OPAL_CACHE_LINE;
}

/* How much of the piece at `offset` lies within `total`. */
OPAL_INLINE size_t sm_clip(size_t total, size_t offset, size_t piece)
{
    return offset < total ? opal_min(piece, total - offset) : 0;
}

/* For a distance below the size. */
OPAL_INLINE int sm_after(const struct sm_team *team, int member, int distance)
{
    return member + distance - (member + distance >= team->size ? team->size : 0);
}

/* A post with a piece for each of the others starts with that for the member after its writer. */
OPAL_INLINE size_t sm_place_in_post(const struct sm_team *team, int writer)
{
    const int place = team->rank - writer - 1 + (team->rank > writer ? 0 : team->size);
    return (size_t)place;
}

/* Whose posts bring a member what a root has for all. They cross to another cache only once, to the
 * leader of those who share that. */
OPAL_INLINE int sm_source_of(const struct sm_team *team, int member, int root)
{
    const uint16_t *leaders = team->leaders;
    if (opal_likely(!leaders) || leaders[member] == leaders[root] || leaders[member] == member)
        return root;
    return leaders[member];
}

OPAL_INLINE bool sm_relays(const struct sm_team *team, int root)
{
    const uint16_t *leaders = team->leaders;
    return opal_unlikely(leaders) && leaders[team->rank] == team->rank &&
           leaders[root] != team->rank;
}

#endif
