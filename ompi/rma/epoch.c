/* The calls that open and close epochs, and the order that they must come in. */
#include "ompi/rma/window.h"

#include <stdlib.h>

#include "ompi/comm/group.h"

static int check_assertions(int assert, int allowed)
{
    OMPI_REQUIRE(!(assert & ~allowed), MPI_ERR_ASSERT,
                 "assert is %d, which this call does not take", assert);
    return MPI_SUCCESS;
}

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

int ompi_win_fence(int assert, MPI_Win win)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_TRY(check_assertions(assert, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT |
                                          MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED));
    if (window->epoch != OMPI_EPOCH_FENCE)
        OMPI_TRY(ompi_win_check_idle(window));
    window->epoch = assert &MPI_MODE_NOSUCCEED ? OMPI_EPOCH_NONE : OMPI_EPOCH_FENCE;
    window->has_accesses = false;
    ompi_progress_now_and_then();
    return ompi_win_error_of(window->osc->ops->fence(window->osc));
}

/* The caller frees `ranks`. */
static int translate(const struct ompi_win *window, MPI_Group group, struct osc_group *translated)
{
    struct pml_group *members;
    OMPI_TRY(ompi_group_resolve(group, "group", &members));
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

int ompi_win_post(MPI_Group group, int assert, MPI_Win win)
{
    struct osc_group origins;
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_TRY(check_assertions(assert, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT));
    OMPI_REQUIRE(window->exposed_to < 0, MPI_ERR_RMA_SYNC,
                 "MPI_Win_wait has not ended the exposure epoch");
    OMPI_TRY(translate(window, group, &origins));
    window->exposed_to = origins.size;
    const weft_status status =
        assert &MPI_MODE_NOCHECK ? WEFT_OK : window->osc->ops->post(window->osc, &origins);
    if (status != WEFT_OK)
        window->exposed_to = -1;
    free(origins.ranks);
    return ompi_error_of(status);
}

/* False without memory. */
static bool open_rank(struct ompi_win *window, int rank, enum osc_lock held)
{
    static enum osc_lock locks[] = {OSC_UNLOCKED, OSC_LOCK_SHARED, OSC_LOCK_EXCLUSIVE};
    return osc_rank_map_set(&window->open_ranks, rank, &locks[held]);
}

static void close_rank(struct ompi_win *window, int rank)
{
    if (osc_rank_map_get(&window->open_ranks, rank))
        osc_rank_map_set(&window->open_ranks, rank, NULL);
}

/* Gives the epoch's targets, whose `ranks` the caller frees. */
static struct osc_group close_started(struct ompi_win *window)
{
    window->epoch = OMPI_EPOCH_NONE;
    for (int i = 0; i < window->started.size; i++)
        close_rank(window, window->started.ranks[i]);
    return window->started;
}

int ompi_win_start(MPI_Group group, int assert, MPI_Win win)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_TRY(check_assertions(assert, MPI_MODE_NOCHECK));
    OMPI_TRY(ompi_win_check_idle(window));
    OMPI_TRY(translate(window, group, &window->started));
    window->epoch = OMPI_EPOCH_START;
    weft_status status = WEFT_OK;
    for (int i = 0; i < window->started.size && status == WEFT_OK; i++)
        if (!open_rank(window, window->started.ranks[i], OSC_UNLOCKED))
            status = WEFT_ERR_NO_MEMORY;
    if (status == WEFT_OK && !assert)
        status = window->osc->ops->start(window->osc, &window->started);
    if (status != WEFT_OK)
        free(close_started(window).ranks);
    return ompi_error_of(status);
}

int ompi_win_complete(MPI_Win win)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE(window->epoch == OMPI_EPOCH_START, MPI_ERR_RMA_SYNC,
                 "MPI_Win_start has opened no epoch");
    const struct osc_group targets = close_started(window);
    const weft_status status = window->osc->ops->complete(window->osc, &targets);
    free(targets.ranks);
    ompi_progress_now_and_then();
    return ompi_win_error_of(status);
}

static int collect(MPI_Win win, bool waits, int *flag)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE_POINTER(flag);
    OMPI_REQUIRE(window->exposed_to >= 0, MPI_ERR_RMA_SYNC, "MPI_Win_post has opened no epoch");
    const weft_status status = window->osc->ops->collect(window->osc, window->exposed_to, waits);
    *flag = status == WEFT_OK;
    if (status == WEFT_IN_PROGRESS)
        return MPI_SUCCESS;
    window->exposed_to = -1;
    ompi_progress_now_and_then();
    return ompi_error_of(status);
}

int ompi_win_wait(MPI_Win win)
{
    return collect(win, true, &(int){0});
}

int ompi_win_test(MPI_Win win, int *flag)
{
    return collect(win, false, flag);
}

/* Completes the accesses of a passive epoch that held `held` on `rank`. */
static int release(struct ompi_win *window, int rank, enum osc_lock held)
{
    struct osc_window *osc = window->osc;
    const weft_status status =
        held ? osc->ops->unlock(osc, rank, held) : osc->ops->flush(osc, rank, false);
    ompi_progress_now_and_then();
    return ompi_win_error_of(status);
}

static void close_locked(struct ompi_win *window, int rank)
{
    close_rank(window, rank);
    if (--window->locked_ranks == 0)
        window->epoch = OMPI_EPOCH_NONE;
}

/* What MPI_Win_lock holds on `rank`, or NULL. */
OPAL_INLINE const enum osc_lock *lock_on(const struct ompi_win *window, int rank)
{
    return window->epoch == OMPI_EPOCH_LOCK ? osc_rank_map_get(&window->open_ranks, rank) : NULL;
}

int ompi_win_lock(int lock_type, int rank, int assert, MPI_Win win)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE(lock_type == MPI_LOCK_SHARED || lock_type == MPI_LOCK_EXCLUSIVE, MPI_ERR_LOCKTYPE,
                 "lock_type is %d; it must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE", lock_type);
    OMPI_TRY(check_assertions(assert, MPI_MODE_NOCHECK));
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    OMPI_REQUIRE_BELOW(rank, window->size, MPI_ERR_RANK);
    if (window->epoch != OMPI_EPOCH_LOCK)
        OMPI_TRY(ompi_win_check_idle(window));
    OMPI_REQUIRE(!lock_on(window, rank), MPI_ERR_RMA_SYNC, "rank %d is locked already", rank);
    const enum osc_lock kind = lock_type == MPI_LOCK_SHARED ? OSC_LOCK_SHARED : OSC_LOCK_EXCLUSIVE;
    if (!open_rank(window, rank, assert ? OSC_UNLOCKED : kind))
        return ompi_no_memory();
    window->epoch = OMPI_EPOCH_LOCK;
    window->locked_ranks++;
    const weft_status status = assert ? WEFT_OK : window->osc->ops->lock(window->osc, rank, kind);
    if (status != WEFT_OK)
        close_locked(window, rank);
    return ompi_error_of(status);
}

int ompi_win_unlock(int rank, MPI_Win win)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    OMPI_REQUIRE_BELOW(rank, window->size, MPI_ERR_RANK);
    const enum osc_lock *held = lock_on(window, rank);
    OMPI_REQUIRE(held, MPI_ERR_RMA_SYNC, "MPI_Win_lock has not locked rank %d", rank);
    close_locked(window, rank);
    return release(window, rank, *held);
}

int ompi_win_lock_all(int assert, MPI_Win win)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_TRY(check_assertions(assert, MPI_MODE_NOCHECK));
    OMPI_TRY(ompi_win_check_idle(window));
    window->epoch = OMPI_EPOCH_LOCK_ALL;
    window->lock_of_all = assert ? OSC_UNLOCKED : OSC_LOCK_SHARED;
    const weft_status status =
        assert ? WEFT_OK : window->osc->ops->lock(window->osc, OSC_ALL_RANKS, OSC_LOCK_SHARED);
    if (status != WEFT_OK)
        window->epoch = OMPI_EPOCH_NONE;
    return ompi_error_of(status);
}

int ompi_win_unlock_all(MPI_Win win)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE(window->epoch == OMPI_EPOCH_LOCK_ALL, MPI_ERR_RMA_SYNC,
                 "MPI_Win_lock_all has opened no epoch");
    window->epoch = OMPI_EPOCH_NONE;
    return release(window, OSC_ALL_RANKS, window->lock_of_all);
}

static int flush_all(MPI_Win win, bool is_local)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE(window->epoch == OMPI_EPOCH_LOCK_ALL || window->epoch == OMPI_EPOCH_LOCK,
                 MPI_ERR_RMA_SYNC, "no rank is locked");
    ompi_progress_now_and_then();
    return ompi_win_error_of(window->osc->ops->flush(window->osc, OSC_ALL_RANKS, is_local));
}

int ompi_win_flush_all(MPI_Win win)
{
    return flush_all(win, false);
}

int ompi_win_flush_local_all(MPI_Win win)
{
    return flush_all(win, true);
}

int ompi_win_sync(MPI_Win win)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    ompi_progress_now_and_then();
    window->osc->ops->sync(window->osc);
    return MPI_SUCCESS;
}
