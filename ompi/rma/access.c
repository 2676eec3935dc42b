/* Accesses with a request or by message, accumulates and atomics. */
#include "ompi/rma/access.h"

#include <string.h>

#include "ompi/core/request.h"
#include "ompi/op/op.h"

MPI_Request ompi_rma_no_request;

bool ompi_rma_is_attached_here(const struct osc_window *window, struct opal_buffer target)
{
    return osc_part_holds_buffer(&window->own, &window->attached, &target);
}

int ompi_rma_submit(struct ompi_win *window, struct osc_access *access, MPI_Request *request)
{
    static const struct ompi_request_ops plain;
    struct osc_window *osc = window->osc;
    if (access->target.bytes == 0)
        return ompi_rma_succeed(request);
    access->epoch = window->epoch == OMPI_EPOCH_FENCE   ? OSC_FENCED
                    : window->epoch == OMPI_EPOCH_START ? OSC_STARTED
                                                        : OSC_PASSIVE;
    const bool is_mapped = osc_part_of(osc, access->rank)->is_mapped;
    if (request == &ompi_rma_no_request || is_mapped) {
        OMPI_TRY(ompi_error_of(osc->ops->access(osc, access)));
        if (osc_access_reads(access))
            ompi_progress_now_and_then();
        return ompi_rma_succeed(request);
    }
    struct ompi_request *made = ompi_request_create(sizeof *made, &plain, &window->object);
    if (!made)
        return MPI_ERR_NO_MEM;
    access->request = &made->engine;
    *request = made->handle;
    const weft_status status = osc->ops->access(osc, access);
    if (status != WEFT_IN_PROGRESS)
        ompi_request_complete(made, status);
    if (osc_access_reads(access))
        ompi_progress_now_and_then();
    return MPI_SUCCESS;
}

int ompi_rput(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
              int target_rank, MPI_Aint target_disp, MPI_Count target_count,
              MPI_Datatype target_datatype, MPI_Win win, MPI_Request *request)
{
    const struct ompi_rma_data origin = {origin_addr, origin_count, origin_datatype};
    const struct ompi_rma_place place = {target_rank, target_disp, target_count, target_datatype};
    return ompi_rma_move(OSC_PUT, origin, place, win, request);
}

int ompi_rget(void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
              int target_rank, MPI_Aint target_disp, MPI_Count target_count,
              MPI_Datatype target_datatype, MPI_Win win, MPI_Request *request)
{
    const struct ompi_rma_data origin = {origin_addr, origin_count, origin_datatype};
    const struct ompi_rma_place place = {target_rank, target_disp, target_count, target_datatype};
    return ompi_rma_move(OSC_GET, origin, place, win, request);
}

/* Every buffer of an accumulate is made of the same predefined type. Where values are only copied,
 * plain bytes may stand for them on either side. */
OPAL_INLINE int check_alike(struct ompi_rma_data data, const struct ompi_datatype *target,
                            bool is_copy, struct opal_buffer *buffer)
{
    data.datatype = ompi_datatype_for(data.count, data.datatype);
    OMPI_TRY(ompi_buffer_check(data.address, data.count, data.datatype, buffer));
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(data.datatype, "datatype", &type));
    const enum opal_primitive here = type->layout.primitive, there = target->layout.primitive;
    OMPI_REQUIRE(here == there || !buffer->bytes || !target->layout.size ||
                     (is_copy && (here == OPAL_BYTE || there == OPAL_BYTE)),
                 MPI_ERR_TYPE, "the datatypes are not made of the same predefined type");
    return MPI_SUCCESS;
}

/* Beyond the standard, other libraries take any operation on no data, and treat MPI_BYTE as
 * MPI_UNSIGNED_CHAR. */
static bool is_tolerated(const struct opal_op *op, const struct ompi_datatype *target,
                         MPI_Count count)
{
    return op->kind < OPAL_REPLACE && (count == 0 || target->layout.size == 0 ||
                                       (target->element && target->element->handle == MPI_BYTE &&
                                        opal_op_supports(op, &target->layout)));
}

OPAL_INLINE int check_op(MPI_Op op, const struct ompi_datatype *target, MPI_Count count,
                         struct osc_access *access)
{
    const struct opal_op *found = ompi_op_find(op);
    const bool is_mixed = target->layout.primitive == OPAL_MIXED;
    if (opal_unlikely(!found || !(target->ops >> found->kind & 1 || found->kind == OPAL_REPLACE ||
                                  (found->kind == OPAL_NO_OP && access->action == OSC_FETCH) ||
                                  is_tolerated(found, target, count)))) {
        OMPI_REQUIRE(!is_mixed, MPI_ERR_TYPE, "target_datatype mixes predefined types");
        ompi_op_explain(op, target);
        return MPI_ERR_OP;
    }
    access->op = found->kind;
    access->primitive = is_mixed ? OPAL_BYTE : target->layout.primitive;
    return MPI_SUCCESS;
}

/* `result` is NULL for a plain accumulate. */
static int accumulate(const struct ompi_rma_data *origin, const struct ompi_rma_data *result,
                      const struct ompi_rma_place *place, MPI_Op op, MPI_Win win,
                      MPI_Request *request)
{
    const struct opal_datatype *layout;
    struct osc_access access = {.action = result ? OSC_FETCH : OSC_ACCUMULATE,
                                .rank = place->rank,
                                .displacement = place->disp};
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE_POINTER(request);
    OMPI_TRY(ompi_datatype_check(place->count, place->datatype, &layout));
    OMPI_TRY(check_op(op, ompi_datatype_of(layout), place->count, &access));
    if (access.op != OPAL_NO_OP)
        OMPI_TRY(check_alike(*origin, ompi_datatype_of(layout), access.op == OPAL_REPLACE,
                             &access.operand));
    if (result)
        OMPI_TRY(check_alike(*result, ompi_datatype_of(layout), true, &access.result));
    OMPI_TRY(ompi_rma_locate(window, *place, layout, &access.target));
    if (place->rank == MPI_PROC_NULL)
        return ompi_rma_succeed(request);
    OMPI_TRY(ompi_rma_check_fit(access.operand.bytes, access.target.bytes));
    if (result)
        OMPI_TRY(ompi_rma_check_fit(access.target.bytes, access.result.bytes));
    if (opal_unlikely(access.op != OPAL_NO_OP && access.operand.bytes < access.target.bytes)) {
        OMPI_REQUIRE(!result, MPI_ERR_COUNT, "the origin describes fewer elements than the target");
        access.target.bytes = access.operand.bytes;
    }
    return ompi_rma_submit(window, &access, request);
}

int ompi_accumulate(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
                    int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                    MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    const struct ompi_rma_data origin = {origin_addr, origin_count, origin_datatype};
    const struct ompi_rma_place place = {target_rank, target_disp, target_count, target_datatype};
    return accumulate(&origin, NULL, &place, op, win, &ompi_rma_no_request);
}

int ompi_raccumulate(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
                     int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                     MPI_Datatype target_datatype, MPI_Op op, MPI_Win win, MPI_Request *request)
{
    const struct ompi_rma_data origin = {origin_addr, origin_count, origin_datatype};
    const struct ompi_rma_place place = {target_rank, target_disp, target_count, target_datatype};
    return accumulate(&origin, NULL, &place, op, win, request);
}

int ompi_get_accumulate(const void *origin_addr, MPI_Count origin_count,
                        MPI_Datatype origin_datatype, void *result_addr, MPI_Count result_count,
                        MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
                        MPI_Count target_count, MPI_Datatype target_datatype, MPI_Op op,
                        MPI_Win win)
{
    const struct ompi_rma_data origin = {origin_addr, origin_count, origin_datatype};
    const struct ompi_rma_data result = {result_addr, result_count, result_datatype};
    const struct ompi_rma_place place = {target_rank, target_disp, target_count, target_datatype};
    return accumulate(&origin, &result, &place, op, win, &ompi_rma_no_request);
}

int ompi_rget_accumulate(const void *origin_addr, MPI_Count origin_count,
                         MPI_Datatype origin_datatype, void *result_addr, MPI_Count result_count,
                         MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
                         MPI_Count target_count, MPI_Datatype target_datatype, MPI_Op op,
                         MPI_Win win, MPI_Request *request)
{
    const struct ompi_rma_data origin = {origin_addr, origin_count, origin_datatype};
    const struct ompi_rma_data result = {result_addr, result_count, result_datatype};
    const struct ompi_rma_place place = {target_rank, target_disp, target_count, target_datatype};
    return accumulate(&origin, &result, &place, op, win, request);
}

int ompi_fetch_and_op(const void *origin_addr, void *result_addr, MPI_Datatype datatype,
                      int target_rank, MPI_Aint target_disp, MPI_Op op, MPI_Win win)
{
    const struct ompi_rma_data origin = {origin_addr, 1, datatype},
                               result = {result_addr, 1, datatype};
    const struct ompi_rma_place place = {target_rank, target_disp, 1, datatype};
    return accumulate(&origin, &result, &place, op, win, &ompi_rma_no_request);
}

int ompi_compare_and_swap(const void *origin_addr, const void *compare_addr, void *result_addr,
                          MPI_Datatype datatype, int target_rank, MPI_Aint target_disp, MPI_Win win)
{
    const struct ompi_rma_place place = {target_rank, target_disp, 1, datatype};
    struct osc_access access = {.action = OSC_COMPARE_SWAP,
                                .rank = place.rank,
                                .displacement = place.disp,
                                .op = OPAL_REPLACE,
                                .primitive = OPAL_BYTE,
                                .expected = compare_addr};
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    OMPI_REQUIRE(type->layout.is_predefined && type->layout.primitive <= OPAL_UINT64, MPI_ERR_TYPE,
                 "datatype must be a predefined integer, logical or byte type");
    OMPI_REQUIRE(origin_addr && compare_addr && result_addr, MPI_ERR_BUFFER, "a buffer is NULL");
    access.operand = opal_buffer_of_bytes(origin_addr, type->layout.size);
    access.result = opal_buffer_of_bytes(result_addr, type->layout.size);
    OMPI_TRY(ompi_rma_locate(window, place, &type->layout, &access.target));
    return ompi_rma_submit(window, &access, &ompi_rma_no_request);
}
