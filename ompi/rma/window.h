/* An MPI window: the epochs that are open, over the window of mca/osc. Needs the lock. */
#ifndef OMPI_RMA_WINDOW_H
#define OMPI_RMA_WINDOW_H

#include "mca/osc/osc.h"
#include "ompi/core/attribute.h"
#include "ompi/core/info.h"
#include "ompi/core/object.h"

/* The access epoch. A fence opens one only if an access follows it. */
enum ompi_epoch {
    OMPI_EPOCH_NONE,
    OMPI_EPOCH_START,
    OMPI_EPOCH_LOCK,
    OMPI_EPOCH_FENCE, /* from here on, it covers all ranks */
    OMPI_EPOCH_LOCK_ALL
};

struct ompi_win {
    struct ompi_object object;
    struct osc_window *osc;
    MPI_Session session; /* of its communicator */
    int size;
    enum ompi_epoch epoch;
    bool has_accesses; /* since the last fence */
    int locked_ranks;
    /* What the epoch holds, of all ranks or of each one that it is open on (a `const enum osc_lock
     * *`). That is OSC_UNLOCKED if there is no lock, or the user vouched that none is needed. */
    enum osc_lock lock_of_all;
    struct osc_rank_map open_ranks;
    struct osc_group started;
    int exposed_to; /* the origins of the exposure epoch, or -1 outside one */

    struct ompi_attribute_value predefined[MPI_WIN_MODEL - MPI_WIN_BASE + 1]; /* by their keys */
    struct ompi_attributes attributes;
    struct ompi_info hints;
    char name[MPI_MAX_OBJECT_NAME];
};

OPAL_INLINE int ompi_win_resolve(MPI_Win handle, struct ompi_win **window)
{
    *window = ompi_handle_find(OMPI_WIN, handle);
    return ompi_handle_check(*window, OMPI_WIN, handle, "win", MPI_ERR_WIN);
}

/* MPI_ERR_RMA_SYNC if an access epoch is open. */
int ompi_win_check_idle(const struct ompi_win *window);

/* As ompi_error_of, for a call that completes accesses. */
OPAL_INLINE int ompi_win_error_of(weft_status status)
{
    OMPI_REQUIRE(status != WEFT_ERR_NOT_FOUND, MPI_ERR_RMA_RANGE,
                 "an earlier access lay outside the window's memory at its target");
    return ompi_error_of(status);
}

#endif
