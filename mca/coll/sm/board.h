/* A team's shared block, on which members post data for the others to read.
 *
 * All members count the same steps, from 1. In a step a member posts once or not at all, reads any
 * of the others' posts, and then says that it is done. Each cache line has one writer. A post stays
 * until its room is needed again, and only then does its writer look who is done; so no call ends
 * with a barrier, and a root can run ahead of its readers. */
#ifndef MCA_COLL_SM_BOARD_H
#define MCA_COLL_SM_BOARD_H

#include "mca/coll/coll.h"
#include "opal/shm/segment.h"

enum {
    SM_SLOTS = 32,
    BOARD_INLINE_MAX = 48,
    SM_RING_SIZE = 2 << 20,
    SM_POST_MAX = 128 << 10,
    SM_MEMBERS_MAX = SM_POST_MAX / OPAL_CACHE_LINE,
    SM_LINE_BITS = 16,
    SM_INLINE = (1 << SM_LINE_BITS) - 1
};

/* Flag, header and a small payload in one line. */
struct board_slot {
    _Alignas(OPAL_CACHE_LINE) _Atomic uint64_t step;
    uint64_t
        header; /* the length of the writer's whole block; then a line of its ring, or SM_INLINE */
    char payload[BOARD_INLINE_MAX];
};

struct sm_box {
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint64_t done; /* has read all it will up to this step */
    _Alignas(OPAL_FALSE_SHARING) struct board_slot slots[SM_SLOTS];
};

struct sm_shared {
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint32_t sleepers;
    struct sm_box boxes[]; /* and after them a ring for each member */
};

/* Member 0's, so that all choose alike. */
struct board_settings {
    bool crowded;
    int radix;
    size_t chunk_size, slice_min, direct_min;
};

/* A post that takes room in the ring. Positions count on through the laps. */
struct sm_lease {
    uint64_t step, start;
};

struct sm_board {
    struct coll_module module;
    struct sm_shared *shared;
    char *rings;
    int rank, size;
    uint64_t step;     /* the last one of earlier calls */
    uint64_t consumed; /* all the others are known to be done with this one */
    struct board_settings settings;

    uint64_t head;
    bool is_populated; /* the own ring */
    size_t oldest_lease, next_lease;
    struct sm_lease leases[SM_SLOTS];
    struct opal_segment segment;
};

static inline struct sm_board *sm_board_of(struct coll_module *module)
{
    return opal_container_of(module, struct sm_board, module);
}

/* Collective. NULL, on all members, if any of them cannot have the block. */
struct sm_board *sm_board_create(struct pml_team *team, const struct board_settings *settings);

/* Until `member` has raised its `word` to `value`. */
void sm_wait(struct sm_board *board, int member, const _Atomic uint64_t *word, uint64_t value);
void sm_wait_consumed(struct sm_board *board, uint64_t step);

/* Returns an offset in the own ring. */
size_t sm_lease(struct sm_board *board, uint64_t step, size_t bytes);

OPAL_INLINE struct board_slot *sm_slot_of(const struct sm_board *board, int member, uint64_t step)
{
    return &board->shared->boxes[member].slots[step % SM_SLOTS];
}

OPAL_INLINE char *sm_ring_of(const struct sm_board *board, int member)
{
    return board->rings + (size_t)member * SM_RING_SIZE;
}

/* A post that is being written. */
struct sm_draft {
    uint64_t step, line;
    char *data;
};

/* Waits for room for up to SM_POST_MAX bytes. */
OPAL_INLINE struct sm_draft sm_begin(struct sm_board *board, uint64_t step, size_t bytes)
{
    if (opal_unlikely(step > board->consumed + SM_SLOTS))
        sm_wait_consumed(board, step - SM_SLOTS);
    if (bytes <= BOARD_INLINE_MAX)
        return (struct sm_draft){step, SM_INLINE, sm_slot_of(board, board->rank, step)->payload};
    const size_t offset = sm_lease(board, step, bytes);
    return (struct sm_draft){step, offset / OPAL_CACHE_LINE,
                             sm_ring_of(board, board->rank) + offset};
}

OPAL_INLINE void board_publish(struct sm_board *board, const struct sm_draft *draft, size_t total)
{
    struct board_slot *slot = sm_slot_of(board, board->rank, draft->step);
    slot->header = (uint64_t)total << SM_LINE_BITS | draft->line;
    /* Pairs with the acquire loads in sm_read and sm_wait. */
    atomic_store_explicit(&slot->step, draft->step, memory_order_release);
    pml_notify_shared(board->module.team, &board->shared->sleepers);
}

struct sm_post {
    const char *data;
    size_t total;
};

/* Waits for the member's post, which lasts until sm_finish of that step. */
OPAL_INLINE struct sm_post sm_read(struct sm_board *board, int member, uint64_t step)
{
    const struct board_slot *slot = sm_slot_of(board, member, step);
    if (atomic_load_explicit(&slot->step, memory_order_acquire) < step)
        sm_wait(board, member, &slot->step, step);
    const size_t line = slot->header & SM_INLINE;
    return (struct sm_post){line == SM_INLINE ? slot->payload
                                              : sm_ring_of(board, member) + line * OPAL_CACHE_LINE,
                            slot->header >> SM_LINE_BITS};
}

/* Also for steps in which this member reads nothing. */
OPAL_INLINE void sm_finish(struct sm_board *board, uint64_t step)
{
    /* Pairs with the acquire loads in sm_wait_consumed and sm_wait. */
    atomic_store_explicit(&board->shared->boxes[board->rank].done, step, memory_order_release);
    board->step = step;
    pml_notify_shared(board->module.team, &board->shared->sleepers);
}

/* After seeing that every member has entered the call that begins with step `first`. This spares a
 * writer from ever asking, as long as the calls are of that sort. */
OPAL_INLINE void sm_all_have_entered(struct sm_board *board, uint64_t first)
{
    board->consumed = first - 1;
}

/* How much of a block of `total` bytes goes into one step, if a post has `parts` such pieces. */
OPAL_INLINE size_t sm_piece_size(const struct sm_board *board, size_t total, size_t parts)
{
    enum { PIECE_MIN = 4096, PIECES_WANTED = 4 };
    if (opal_likely(total * parts <= PIECE_MIN))
        return PIECE_MIN;
    /* Readers start early on a small piece, unless they need the writer's CPU to do so. */
    size_t piece = board->settings.chunk_size;
    if (!board->settings.crowded)
        piece = opal_min(piece, opal_max(PIECE_MIN, total / PIECES_WANTED));
    return opal_min(piece, SM_POST_MAX / parts) & -(size_t)OPAL_CACHE_LINE;
}

/* How much of the piece at `offset` lies within `total`. */
OPAL_INLINE size_t sm_clip(size_t total, size_t offset, size_t piece)
{
    return offset < total ? opal_min(piece, total - offset) : 0;
}

/* For a distance below the size. */
OPAL_INLINE int sm_after(const struct sm_board *board, int member, int distance)
{
    return member + distance - (member + distance >= board->size ? board->size : 0);
}

/* A post with a piece for each of the others starts with that for the member after its writer. */
OPAL_INLINE size_t sm_place_in_post(const struct sm_board *board, int writer)
{
    const int place = board->rank - writer - 1 + (board->rank > writer ? 0 : board->size);
    return (size_t)place;
}

coll_function sm_bcast, sm_gather, sm_scatter, sm_allgather, sm_allgatherv, sm_alltoall;
coll_function sm_barrier, sm_reduce, sm_allreduce, sm_reduce_scatter;

#endif
