#include "mca/coll/sm/board.h"

#include <stdlib.h>

#include "mca/base/mca.h"

enum {
    PAGE = 4096,
    SPINS = 256, /* some microseconds, in which the engine makes no progress */
    WINDOW_MIN = 64 << 10,
    /* Three posts can be in use at once, and a fourth's room be lost where the ring wraps. */
    WINDOW_MAX = 4 * SM_POST_MAX,
    POSTS_PER_WINDOW = 16,
    BULK_POST_MIN = 4096
};

_Static_assert(sizeof(struct board_slot) == OPAL_CACHE_LINE, "a slot is one line");
_Static_assert(SM_RING_SIZE / OPAL_CACHE_LINE < SM_INLINE, "a header can name any line");

static void destroy(struct coll_module *module)
{
    struct sm_board *board = sm_board_of(module);
    opal_segment_destroy(&board->segment);
    free(board);
}

struct sm_board *sm_board_create(struct pml_team *team, const struct board_settings *settings)
{
    const size_t members = (size_t)team->size;
    const size_t rings_at =
        opal_align_up(sizeof(struct sm_shared) + members * sizeof(struct sm_box), PAGE);
    struct sm_board *board = calloc(1, sizeof *board);
    struct opal_segment segment = {0};
    struct board_settings agreed = *settings;
    const size_t size = board ? rings_at + members * SM_RING_SIZE : 0;
    if (coll_bcast_bytes(team, &agreed, sizeof agreed, 0) != WEFT_OK ||
        coll_share_segment(team, &segment, size) != WEFT_OK || !board) {
        opal_trace(team->rank == 0 ? mca_verbosity("coll") : 0, 1,
                   "a communicator of %d ranks cannot share a block of memory, and uses messages",
                   team->size);
        opal_segment_destroy(&segment);
        free(board);
        return NULL;
    }
    board->module.destroy = destroy;
    board->shared = segment.base;
    board->rings = (char *)segment.base + rings_at;
    board->rank = team->rank;
    board->size = team->size;
    board->settings = agreed;
    board->segment = segment;
    return board;
}

struct goal {
    const _Atomic uint64_t *word;
    uint64_t value;
};

static bool is_reached(void *argument)
{
    const struct goal *goal = argument;
    return atomic_load_explicit(goal->word, memory_order_acquire) >= goal->value;
}

void sm_wait(struct sm_board *board, int member, const _Atomic uint64_t *word, uint64_t value)
{
    for (int spins = board->settings.crowded ? 0 : SPINS; spins > 0; spins--) {
        opal_cpu_relax();
        if (atomic_load_explicit(word, memory_order_acquire) >= value)
            return;
    }
    const struct pml_route awaited = {board->module.team, PML_CHANNEL_COLL, member, 0};
    pml_wait_on(&awaited, is_reached, &(struct goal){word, value}, &board->shared->sleepers);
}

void sm_wait_consumed(struct sm_board *board, uint64_t step)
{
    uint64_t least = UINT64_MAX;
    for (int distance = 1; distance < board->size; distance++) {
        const int member = sm_after(board, board->rank, distance);
        const _Atomic uint64_t *word = &board->shared->boxes[member].done;
        uint64_t done = atomic_load_explicit(word, memory_order_acquire);
        if (done < step) {
            sm_wait(board, member, word, step);
            done = atomic_load_explicit(word, memory_order_acquire);
        }
        least = done < least ? done : least;
    }
    board->consumed = least;
}

/* How much of the ring posts of this size go round. Small ones leave most of it unpaid. Bulk ones
 * use all, since a line is written faster once it has left its readers' own caches. */
static size_t window_for(const struct sm_board *board, size_t bytes)
{
    if (bytes >= BULK_POST_MIN && !board->settings.crowded)
        return SM_RING_SIZE;
    return opal_min(WINDOW_MAX, opal_max(WINDOW_MIN, POSTS_PER_WINDOW * bytes));
}

size_t sm_lease(struct sm_board *board, uint64_t step, size_t bytes)
{
    /* Whole pairs of lines, so that a reader's prefetch does not take the next post's first. */
    bytes = opal_align_up(bytes, OPAL_FALSE_SHARING);
    const size_t window = window_for(board, bytes);
    if (opal_unlikely(!board->is_populated) && window == SM_RING_SIZE) {
        board->is_populated = true;
        opal_segment_populate(sm_ring_of(board, board->rank), SM_RING_SIZE);
    }
    uint64_t start = board->head;
    /* The previous post must stay: its readers may be waiting for this one before they go on. */
    const struct sm_lease *previous = &board->leases[(board->next_lease - 1) % SM_SLOTS];
    if (start % SM_RING_SIZE + bytes > window && previous->start % SM_RING_SIZE >= bytes)
        start = opal_align_up(start, SM_RING_SIZE);
    board->head = start + bytes;
    for (; board->oldest_lease != board->next_lease; board->oldest_lease++) {
        const struct sm_lease *oldest = &board->leases[board->oldest_lease % SM_SLOTS];
        if (oldest->step <= board->consumed)
            continue;
        if (oldest->start + SM_RING_SIZE >= board->head)
            break;
        sm_wait_consumed(board, oldest->step);
    }
    /* sm_begin has seen to it that fewer than SM_SLOTS posts are unread. */
    board->leases[board->next_lease++ % SM_SLOTS] = (struct sm_lease){step, start};
    return start % SM_RING_SIZE;
}
