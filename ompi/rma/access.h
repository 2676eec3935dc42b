/* Checking an access. The bodies of MPI_Put, MPI_Get and the flushes of one rank are here so that
 * every binding can inline them: on shared memory they are little more than a copy and a fence. */
#ifndef OMPI_RMA_ACCESS_H
#define OMPI_RMA_ACCESS_H

#include "ompi/core/request.h"
#include "ompi/datatype/datatype.h"
#include "ompi/rma/window.h"

/* A buffer at the origin, and one at the target, as the call describes them. */
struct ompi_rma_data {
    const void *address;
    MPI_Count count;
    MPI_Datatype datatype;
};

struct ompi_rma_place {
    int rank;
    MPI_Aint disp;
    MPI_Count count;
    MPI_Datatype datatype;
};

/* What a call that gives no request passes for one, since the user's own may be NULL by mistake. */
extern OMPI_HIDDEN MPI_Request ompi_rma_no_request;

/* For this rank's part. The component checks an access to another rank's attachments. */
bool ompi_rma_is_attached_here(const struct osc_window *window, struct opal_buffer target);

/* Hands a checked access to the window's component. */
int ompi_rma_submit(struct ompi_win *window, struct osc_access *access, MPI_Request *request);

OPAL_INLINE bool ompi_rma_lies_within(const struct osc_part *part, opal_int128 offset,
                                      MPI_Count count, const struct opal_datatype *layout)
{
    const opal_int128 reach = (opal_int128)(count - 1) * layout->extent,
                      first = offset + layout->true_lb;
    return first + (reach < 0 ? reach : 0) >= 0 &&
           first + (reach > 0 ? reach : 0) + layout->true_extent <= part->size;
}

/* Gives the target's buffer, which is empty if there is nothing to do. */
OPAL_INLINE int ompi_rma_locate(struct ompi_win *window, struct ompi_rma_place place,
                                const struct opal_datatype *layout, struct opal_buffer *target)
{
    const int target_rank = place.rank;
    *target = opal_buffer_of_bytes(NULL, 0);
    if (opal_unlikely(target_rank == MPI_PROC_NULL))
        return MPI_SUCCESS;
    OMPI_REQUIRE_BELOW(target_rank, window->size, MPI_ERR_RANK);
    OMPI_REQUIRE(window->epoch >= OMPI_EPOCH_FENCE ||
                     osc_rank_map_get(&window->open_ranks, target_rank),
                 MPI_ERR_RMA_SYNC, "no access epoch is open on rank %d", target_rank);
    if (opal_unlikely(place.count == 0 || layout->size == 0))
        return MPI_SUCCESS;
    const struct osc_window *osc = window->osc;
    const struct osc_part *part = osc_part_of(osc, target_rank);
    const opal_int128 offset = (opal_int128)place.disp * (MPI_Aint)part->unit;
    OMPI_REQUIRE(ompi_rma_lies_within(part, offset, place.count, layout) || !part->unit,
                 place.disp < 0 ? MPI_ERR_DISP : MPI_ERR_RMA_RANGE,
                 "at target_disp %lld the data does not lie within the %zu bytes of rank %d",
                 (long long)place.disp, part->size, target_rank);
    *target = opal_buffer_of(part->is_mapped ? opal_displace(part->base, (ptrdiff_t)offset) : NULL,
                             (size_t)place.count, layout);
    OMPI_REQUIRE(osc->flavor != OSC_DYNAMIC || !part->is_mapped ||
                     ompi_rma_is_attached_here(osc, *target),
                 MPI_ERR_RMA_RANGE, "the data does not lie in attached memory");
    window->has_accesses = true;
    return MPI_SUCCESS;
}

/* As in a message, the receiving side may have room for more. */
OPAL_INLINE int ompi_rma_check_fit(size_t sent, size_t room)
{
    OMPI_REQUIRE(sent <= room, MPI_ERR_TRUNCATE,
                 "%zu bytes do not fit in the %zu that the receiving side describes", sent, room);
    return MPI_SUCCESS;
}

OPAL_INLINE int ompi_rma_succeed(MPI_Request *request)
{
    if (request != &ompi_rma_no_request)
        *request = OMPI_REQUEST_DONE;
    return MPI_SUCCESS;
}

OPAL_INLINE int ompi_rma_move(enum osc_action action, struct ompi_rma_data origin,
                              struct ompi_rma_place place, MPI_Win win, MPI_Request *request)
{
    const bool is_put = action == OSC_PUT;
    const struct opal_datatype *layout;
    struct opal_buffer local, target;
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE_POINTER(request);
    OMPI_TRY(ompi_buffer_check(origin.address, origin.count, origin.datatype, &local));
    OMPI_TRY(ompi_datatype_check(place.count, place.datatype, &layout));
    OMPI_TRY(ompi_rma_locate(window, place, layout, &target));
    if (opal_unlikely(place.rank == MPI_PROC_NULL))
        return ompi_rma_succeed(request);
    OMPI_TRY(is_put ? ompi_rma_check_fit(local.bytes, target.bytes)
                    : ompi_rma_check_fit(target.bytes, local.bytes));
    target.bytes = opal_min(target.bytes, local.bytes);
    const bool is_mapped = osc_part_of(window->osc, place.rank)->is_mapped;
    if (opal_likely(is_mapped && !local.type && !target.type && target.bytes)) {
        opal_move(is_put ? target.base : local.base, is_put ? local.base : target.base,
                  target.bytes);
        if (!is_put)
            ompi_progress_now_and_then();
        return ompi_rma_succeed(request);
    }
    struct osc_access access = {.action = action,
                                .rank = place.rank,
                                .displacement = place.disp,
                                .target = target,
                                .op = is_put ? OPAL_REPLACE : OPAL_NO_OP,
                                .primitive = OPAL_BYTE};
    *(is_put ? &access.operand : &access.result) = local;
    if (!is_mapped)
        return ompi_rma_submit(window, &access, request);
    osc_apply(&access);
    if (!is_put)
        ompi_progress_now_and_then();
    return ompi_rma_succeed(request);
}

OPAL_INLINE int ompi_put(const void *origin_addr, MPI_Count origin_count,
                         MPI_Datatype origin_datatype, int target_rank, MPI_Aint target_disp,
                         MPI_Count target_count, MPI_Datatype target_datatype, MPI_Win win)
{
    const struct ompi_rma_data origin = {origin_addr, origin_count, origin_datatype};
    const struct ompi_rma_place place = {target_rank, target_disp, target_count, target_datatype};
    return ompi_rma_move(OSC_PUT, origin, place, win, &ompi_rma_no_request);
}

OPAL_INLINE int ompi_get(void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
                         int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                         MPI_Datatype target_datatype, MPI_Win win)
{
    const struct ompi_rma_data origin = {origin_addr, origin_count, origin_datatype};
    const struct ompi_rma_place place = {target_rank, target_disp, target_count, target_datatype};
    return ompi_rma_move(OSC_GET, origin, place, win, &ompi_rma_no_request);
}

OPAL_INLINE int ompi_rma_flush(int rank, MPI_Win win, bool is_local)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    if (opal_unlikely(rank == MPI_PROC_NULL))
        return MPI_SUCCESS;
    OMPI_REQUIRE_BELOW(rank, window->size, MPI_ERR_RANK);
    OMPI_REQUIRE(
        window->epoch == OMPI_EPOCH_LOCK_ALL ||
            (window->epoch == OMPI_EPOCH_LOCK && osc_rank_map_get(&window->open_ranks, rank)),
        MPI_ERR_RMA_SYNC, "rank %d is not locked", rank);
    ompi_progress_now_and_then();
    return ompi_win_error_of(window->osc->ops->flush(window->osc, rank, is_local));
}

OPAL_INLINE int ompi_win_flush(int rank, MPI_Win win)
{
    return ompi_rma_flush(rank, win, false);
}

OPAL_INLINE int ompi_win_flush_local(int rank, MPI_Win win)
{
    return ompi_rma_flush(rank, win, true);
}

#endif
