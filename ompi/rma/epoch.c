/* The calls that open and close epochs, and the order that they must come in. */
#include "ompi/rma/window.h"

#include <stdlib.h>

#include "ompi/comm/group.h"

#define REQUIRE_MODES(allowed)                          \
    OMPI_REQUIRE(!(modes & ~(allowed)), MPI_ERR_ASSERT, \
                 "assert is %d, which this call does not take", modes)

int ompi_win_check_idle(const struct ompi_win *window)
{
    static const char *const closers[] = {[OMPI_EPOCH_START] = "complete",
                                          [OMPI_EPOCH_LOCK] = "unlock",
                                          [OMPI_EPOCH_FENCE] = "fence",
                                          [OMPI_EPOCH_LOCK_ALL] = "unlock_all"};
    OMPI_REQUIRE(window->epoch == OMPI_EPOCH_NONE ||
                     (window->epoch == OMPI_EPOCH_FENCE && !window->has_accesses),
                 MPI_ERR_RMA_SYNC, "MPI_Win_%s has not ended the access epoch",
                 closers[window->epoch]);
    return MPI_SUCCESS;
}

static int fence(int modes, MPI_Win win)
{
    OMPI_RESOLVE_WIN(window, win);
    REQUIRE_MODES(MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE |
                  MPI_MODE_NOSUCCEED);
    if (window->epoch != OMPI_EPOCH_FENCE)
        OMPI_TRY(ompi_win_check_idle(window));
    window->epoch = modes & MPI_MODE_NOSUCCEED ? OMPI_EPOCH_NONE : OMPI_EPOCH_FENCE;
    window->has_accesses = false;
    return ompi_win_error_of(window->osc->ops->fence(window->osc));
}

/* The caller frees `ranks`. */
static int translate(const struct ompi_win *window, MPI_Group group, struct osc_group *translated)
{
    OMPI_RESOLVE_GROUP(members, group);
    int *ranks = ompi_group_translate(members, window->osc->team->group);
    if (!ranks)
        return ompi_no_memory();
    for (int i = 0; i < members->size; i++)
        if (ranks[i] == MPI_UNDEFINED) {
            free(ranks);
            return ompi_fail(MPI_ERR_GROUP, "member %d of group is not in the window", i);
        }
    *translated = (struct osc_group){members->size, ranks};
    return MPI_SUCCESS;
}

static int post(MPI_Group group, int modes, MPI_Win win)
{
    struct osc_group origins;
    OMPI_RESOLVE_WIN(window, win);
    REQUIRE_MODES(MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
    OMPI_REQUIRE(window->exposed_to < 0, MPI_ERR_RMA_SYNC,
                 "MPI_Win_wait has not ended the exposure epoch");
    OMPI_TRY(translate(window, group, &origins));
    window->exposed_to = origins.size;
    const weft_status status =
        modes & MPI_MODE_NOCHECK ? WEFT_OK : window->osc->ops->post(window->osc, &origins);
    free(origins.ranks);
    return ompi_error_of(status);
}

static void open_started(struct ompi_win *window, bool is_open)
{
    window->epoch = is_open ? OMPI_EPOCH_START : OMPI_EPOCH_NONE;
    for (int i = 0; i < window->started.size; i++)
        window->claims[window->started.ranks[i]].is_open = is_open;
}

static int start(MPI_Group group, int modes, MPI_Win win)
{
    OMPI_RESOLVE_WIN(window, win);
    REQUIRE_MODES(MPI_MODE_NOCHECK);
    OMPI_TRY(ompi_win_check_idle(window));
    OMPI_TRY(translate(window, group, &window->started));
    open_started(window, true);
    return modes ? MPI_SUCCESS
                 : ompi_error_of(window->osc->ops->start(window->osc, &window->started));
}

static int complete(MPI_Win win)
{
    OMPI_RESOLVE_WIN(window, win);
    OMPI_REQUIRE(window->epoch == OMPI_EPOCH_START, MPI_ERR_RMA_SYNC,
                 "MPI_Win_start has opened no epoch");
    const struct osc_group targets = window->started;
    open_started(window, false);
    const weft_status status = window->osc->ops->complete(window->osc, &targets);
    free(targets.ranks);
    return ompi_win_error_of(status);
}

static int collect(MPI_Win win, bool waits, int *flag)
{
    OMPI_RESOLVE_WIN(window, win);
    OMPI_REQUIRE_POINTER(flag);
    OMPI_REQUIRE(window->exposed_to >= 0, MPI_ERR_RMA_SYNC, "MPI_Win_post has opened no epoch");
    *flag = window->osc->ops->collect(window->osc, window->exposed_to, waits);
    if (*flag)
        window->exposed_to = -1;
    return MPI_SUCCESS;
}

static int claim(struct ompi_win *window, struct ompi_claim *claimed, int rank, enum osc_lock kind,
                 int modes)
{
    *claimed = (struct ompi_claim){true, modes ? OSC_UNLOCKED : kind};
    return modes ? MPI_SUCCESS : ompi_error_of(window->osc->ops->lock(window->osc, rank, kind));
}

static int give_up(struct ompi_win *window, struct ompi_claim *claimed, int rank)
{
    const enum osc_lock kind = claimed->lock;
    struct osc_window *osc = window->osc;
    *claimed = (struct ompi_claim){false, OSC_UNLOCKED};
    return ompi_win_error_of(kind ? osc->ops->unlock(osc, rank, kind)
                                  : osc->ops->flush(osc, rank, false));
}

static int lock(int lock_type, int rank, int modes, MPI_Win win)
{
    OMPI_RESOLVE_WIN(window, win);
    OMPI_REQUIRE(lock_type == MPI_LOCK_SHARED || lock_type == MPI_LOCK_EXCLUSIVE, MPI_ERR_LOCKTYPE,
                 "lock_type is %d; it must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE", lock_type);
    REQUIRE_MODES(MPI_MODE_NOCHECK);
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    OMPI_REQUIRE_BELOW(rank, window->size, MPI_ERR_RANK);
    if (window->epoch != OMPI_EPOCH_LOCK)
        OMPI_TRY(ompi_win_check_idle(window));
    OMPI_REQUIRE(!window->claims[rank].is_open, MPI_ERR_RMA_SYNC, "rank %d is locked already",
                 rank);
    window->epoch = OMPI_EPOCH_LOCK;
    window->locked_ranks++;
    return claim(window, &window->claims[rank], rank,
                 lock_type == MPI_LOCK_SHARED ? OSC_LOCK_SHARED : OSC_LOCK_EXCLUSIVE, modes);
}

static int unlock(int rank, MPI_Win win)
{
    OMPI_RESOLVE_WIN(window, win);
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    OMPI_REQUIRE_BELOW(rank, window->size, MPI_ERR_RANK);
    OMPI_REQUIRE(window->epoch == OMPI_EPOCH_LOCK && window->claims[rank].is_open, MPI_ERR_RMA_SYNC,
                 "MPI_Win_lock has not locked rank %d", rank);
    if (--window->locked_ranks == 0)
        window->epoch = OMPI_EPOCH_NONE;
    return give_up(window, &window->claims[rank], rank);
}

static int lock_all(int modes, MPI_Win win)
{
    OMPI_RESOLVE_WIN(window, win);
    REQUIRE_MODES(MPI_MODE_NOCHECK);
    OMPI_TRY(ompi_win_check_idle(window));
    window->epoch = OMPI_EPOCH_LOCK_ALL;
    return claim(window, &window->all, OSC_ALL_RANKS, OSC_LOCK_SHARED, modes);
}

static int unlock_all(MPI_Win win)
{
    OMPI_RESOLVE_WIN(window, win);
    OMPI_REQUIRE(window->all.is_open, MPI_ERR_RMA_SYNC, "MPI_Win_lock_all has opened no epoch");
    window->epoch = OMPI_EPOCH_NONE;
    return give_up(window, &window->all, OSC_ALL_RANKS);
}

OPAL_INLINE int flush(int rank, MPI_Win win, bool is_local)
{
    OMPI_RESOLVE_WIN(window, win);
    if (opal_unlikely(rank == MPI_PROC_NULL))
        return MPI_SUCCESS;
    OMPI_REQUIRE_BELOW(rank, window->size, MPI_ERR_RANK);
    OMPI_REQUIRE(window->all.is_open ||
                     (window->epoch == OMPI_EPOCH_LOCK && window->claims[rank].is_open),
                 MPI_ERR_RMA_SYNC, "rank %d is not locked", rank);
    return ompi_win_error_of(window->osc->ops->flush(window->osc, rank, is_local));
}

static int flush_all(MPI_Win win, bool is_local)
{
    OMPI_RESOLVE_WIN(window, win);
    OMPI_REQUIRE(window->all.is_open || window->epoch == OMPI_EPOCH_LOCK, MPI_ERR_RMA_SYNC,
                 "no rank is locked");
    return ompi_win_error_of(window->osc->ops->flush(window->osc, OSC_ALL_RANKS, is_local));
}

static int sync_window(MPI_Win win)
{
    OMPI_RESOLVE_WIN(window, win);
    window->osc->ops->sync(window->osc);
    return MPI_SUCCESS;
}

OMPI_CALL(Win_fence, (int assert, MPI_Win win), win, fence(assert, win));
OMPI_CALL(Win_post, (MPI_Group group, int assert, MPI_Win win), win, post(group, assert, win));
OMPI_CALL(Win_start, (MPI_Group group, int assert, MPI_Win win), win, start(group, assert, win));
OMPI_CALL(Win_complete, (MPI_Win win), win, complete(win));
OMPI_CALL(Win_wait, (MPI_Win win), win, collect(win, true, &(int){0}));
OMPI_CALL(Win_test, (MPI_Win win, int *flag), win, collect(win, false, flag));
OMPI_CALL(Win_lock, (int lock_type, int rank, int assert, MPI_Win win), win,
          lock(lock_type, rank, assert, win));
OMPI_CALL(Win_unlock, (int rank, MPI_Win win), win, unlock(rank, win));
OMPI_CALL(Win_lock_all, (int assert, MPI_Win win), win, lock_all(assert, win));
OMPI_CALL(Win_unlock_all, (MPI_Win win), win, unlock_all(win));
OMPI_CALL(Win_flush, (int rank, MPI_Win win), win, flush(rank, win, false));
OMPI_CALL(Win_flush_local, (int rank, MPI_Win win), win, flush(rank, win, true));
OMPI_CALL(Win_flush_all, (MPI_Win win), win, flush_all(win, false));
OMPI_CALL(Win_flush_local_all, (MPI_Win win), win, flush_all(win, true));
OMPI_CALL(Win_sync, (MPI_Win win), win, sync_window(win));
