/* Puts, gets, accumulates and atomics. */
#include "ompi/rma/window.h"

#include <string.h>

#include "ompi/core/request.h"
#include "ompi/op/op.h"

struct data {
    const void *address;
    MPI_Count count;
    MPI_Datatype datatype;
};

struct place {
    int rank;
    MPI_Aint disp;
    MPI_Count count;
    MPI_Datatype datatype;
};

/* What a call that gives no request passes for one, since the user's own may be NULL by mistake. */
static MPI_Request no_request;

struct attachment_check {
    const struct osc_window *window;
    const void *base;
};

static bool is_run_attached(void *argument, const struct opal_run *run)
{
    const struct attachment_check *check = argument;
    struct opal_run absolute = *run;
    absolute.offset = (ptrdiff_t)opal_displace(check->base, run->offset);
    return osc_window_holds(check->window, &absolute);
}

/* Other ranks check their own attachments, when the access arrives. */
static bool is_attached_here(const struct osc_window *window, struct opal_buffer target)
{
    return opal_buffer_walk(&target, 0, target.bytes, is_run_attached,
                            &(struct attachment_check){window, target.base});
}

OPAL_INLINE bool lies_within(const struct osc_part *part, opal_int128 offset, MPI_Count count,
                             const struct opal_datatype *layout)
{
    const opal_int128 reach = (opal_int128)(count - 1) * layout->extent,
                      first = offset + layout->true_lb;
    return first + (reach < 0 ? reach : 0) >= 0 &&
           first + (reach > 0 ? reach : 0) + layout->true_extent <= part->size;
}

/* Gives the target's buffer, which is empty if there is nothing to do. */
OPAL_INLINE int locate(struct ompi_win *window, struct place place,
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
    OMPI_REQUIRE(lies_within(part, offset, place.count, layout) || !part->unit,
                 place.disp < 0 ? MPI_ERR_DISP : MPI_ERR_RMA_RANGE,
                 "at target_disp %lld the data does not lie within the %zu bytes of rank %d",
                 (long long)place.disp, part->size, target_rank);
    *target = opal_buffer_of(part->is_mapped ? opal_displace(part->base, (ptrdiff_t)offset) : NULL,
                             (size_t)place.count, layout);
    OMPI_REQUIRE(osc->flavor != OSC_DYNAMIC || !part->is_mapped || is_attached_here(osc, *target),
                 MPI_ERR_RMA_RANGE, "the data does not lie in attached memory");
    window->has_accesses = true;
    return MPI_SUCCESS;
}

/* As in a message, the receiving side may have room for more. */
OPAL_INLINE int check_fit(size_t sent, size_t room)
{
    OMPI_REQUIRE(sent <= room, MPI_ERR_TRUNCATE,
                 "%zu bytes do not fit in the %zu that the receiving side describes", sent, room);
    return MPI_SUCCESS;
}

OPAL_INLINE int succeed(MPI_Request *request)
{
    if (request != &no_request)
        *request = OMPI_REQUEST_DONE;
    return MPI_SUCCESS;
}

static int submit(struct ompi_win *window, struct osc_access *access, MPI_Request *request)
{
    static const struct ompi_request_ops plain;
    struct osc_window *osc = window->osc;
    if (access->target.bytes == 0)
        return succeed(request);
    const bool is_mapped = osc_part_of(osc, access->rank)->is_mapped;
    if (request == &no_request || is_mapped) {
        OMPI_TRY(ompi_error_of(osc->ops->access(osc, access)));
        if (is_mapped && osc_access_reads(access))
            ompi_progress_now_and_then();
        return succeed(request);
    }
    struct ompi_request *made = ompi_request_create(sizeof *made, &plain, &window->object);
    if (!made)
        return MPI_ERR_NO_MEM;
    access->request = &made->engine;
    *request = made->handle;
    const weft_status status = osc->ops->access(osc, access);
    if (status != WEFT_IN_PROGRESS)
        ompi_request_complete(made, status);
    return MPI_SUCCESS;
}

OPAL_INLINE int move(enum osc_action action, struct data origin, struct place place, MPI_Win win,
                     MPI_Request *request)
{
    const bool is_put = action == OSC_PUT;
    const struct opal_datatype *layout;
    struct opal_buffer local, target;
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE_POINTER(request);
    OMPI_TRY(ompi_buffer_check(origin.address, origin.count, origin.datatype, &local));
    OMPI_TRY(ompi_datatype_check(place.count, place.datatype, &layout));
    OMPI_TRY(locate(window, place, layout, &target));
    if (opal_unlikely(place.rank == MPI_PROC_NULL))
        return succeed(request);
    OMPI_TRY(is_put ? check_fit(local.bytes, target.bytes) : check_fit(target.bytes, local.bytes));
    target.bytes = opal_min(target.bytes, local.bytes);
    const bool is_mapped = osc_part_of(window->osc, place.rank)->is_mapped;
    if (opal_likely(is_mapped && !local.type && !target.type && target.bytes)) {
        opal_move(is_put ? target.base : local.base, is_put ? local.base : target.base,
                  target.bytes);
        if (!is_put)
            ompi_progress_now_and_then();
        return succeed(request);
    }
    struct osc_access access = {.action = action,
                                .rank = place.rank,
                                .displacement = place.disp,
                                .target = target,
                                .op = is_put ? OPAL_REPLACE : OPAL_NO_OP,
                                .primitive = OPAL_BYTE};
    *(is_put ? &access.operand : &access.result) = local;
    if (!is_mapped)
        return submit(window, &access, request);
    osc_apply(&access);
    if (!is_put)
        ompi_progress_now_and_then();
    return succeed(request);
}

int ompi_put(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
             int target_rank, MPI_Aint target_disp, MPI_Count target_count,
             MPI_Datatype target_datatype, MPI_Win win)
{
    const struct data origin = {origin_addr, origin_count, origin_datatype};
    const struct place place = {target_rank, target_disp, target_count, target_datatype};
    return move(OSC_PUT, origin, place, win, &no_request);
}

int ompi_rput(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
              int target_rank, MPI_Aint target_disp, MPI_Count target_count,
              MPI_Datatype target_datatype, MPI_Win win, MPI_Request *request)
{
    const struct data origin = {origin_addr, origin_count, origin_datatype};
    const struct place place = {target_rank, target_disp, target_count, target_datatype};
    return move(OSC_PUT, origin, place, win, request);
}

int ompi_get(void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
             int target_rank, MPI_Aint target_disp, MPI_Count target_count,
             MPI_Datatype target_datatype, MPI_Win win)
{
    const struct data origin = {origin_addr, origin_count, origin_datatype};
    const struct place place = {target_rank, target_disp, target_count, target_datatype};
    return move(OSC_GET, origin, place, win, &no_request);
}

int ompi_rget(void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
              int target_rank, MPI_Aint target_disp, MPI_Count target_count,
              MPI_Datatype target_datatype, MPI_Win win, MPI_Request *request)
{
    const struct data origin = {origin_addr, origin_count, origin_datatype};
    const struct place place = {target_rank, target_disp, target_count, target_datatype};
    return move(OSC_GET, origin, place, win, request);
}

/* Every buffer of an accumulate is made of the same predefined type. Where values are only copied,
 * plain bytes may stand for them on either side. */
OPAL_INLINE int check_alike(struct data data, const struct ompi_datatype *target, bool is_copy,
                            struct opal_buffer *buffer)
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
static int accumulate(const struct data *origin, const struct data *result,
                      const struct place *place, MPI_Op op, MPI_Win win, MPI_Request *request)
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
    OMPI_TRY(locate(window, *place, layout, &access.target));
    if (place->rank == MPI_PROC_NULL)
        return succeed(request);
    OMPI_TRY(check_fit(access.operand.bytes, access.target.bytes));
    if (result)
        OMPI_TRY(check_fit(access.target.bytes, access.result.bytes));
    if (opal_unlikely(access.op != OPAL_NO_OP && access.operand.bytes < access.target.bytes)) {
        OMPI_REQUIRE(!result, MPI_ERR_COUNT, "the origin describes fewer elements than the target");
        access.target.bytes = access.operand.bytes;
    }
    return submit(window, &access, request);
}

int ompi_accumulate(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
                    int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                    MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    const struct data origin = {origin_addr, origin_count, origin_datatype};
    const struct place place = {target_rank, target_disp, target_count, target_datatype};
    return accumulate(&origin, NULL, &place, op, win, &no_request);
}

int ompi_raccumulate(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
                     int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                     MPI_Datatype target_datatype, MPI_Op op, MPI_Win win, MPI_Request *request)
{
    const struct data origin = {origin_addr, origin_count, origin_datatype};
    const struct place place = {target_rank, target_disp, target_count, target_datatype};
    return accumulate(&origin, NULL, &place, op, win, request);
}

int ompi_get_accumulate(const void *origin_addr, MPI_Count origin_count,
                        MPI_Datatype origin_datatype, void *result_addr, MPI_Count result_count,
                        MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
                        MPI_Count target_count, MPI_Datatype target_datatype, MPI_Op op,
                        MPI_Win win)
{
    const struct data origin = {origin_addr, origin_count, origin_datatype};
    const struct data result = {result_addr, result_count, result_datatype};
    const struct place place = {target_rank, target_disp, target_count, target_datatype};
    return accumulate(&origin, &result, &place, op, win, &no_request);
}

int ompi_rget_accumulate(const void *origin_addr, MPI_Count origin_count,
                         MPI_Datatype origin_datatype, void *result_addr, MPI_Count result_count,
                         MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
                         MPI_Count target_count, MPI_Datatype target_datatype, MPI_Op op,
                         MPI_Win win, MPI_Request *request)
{
    const struct data origin = {origin_addr, origin_count, origin_datatype};
    const struct data result = {result_addr, result_count, result_datatype};
    const struct place place = {target_rank, target_disp, target_count, target_datatype};
    return accumulate(&origin, &result, &place, op, win, request);
}

int ompi_fetch_and_op(const void *origin_addr, void *result_addr, MPI_Datatype datatype,
                      int target_rank, MPI_Aint target_disp, MPI_Op op, MPI_Win win)
{
    const struct data origin = {origin_addr, 1, datatype}, result = {result_addr, 1, datatype};
    const struct place place = {target_rank, target_disp, 1, datatype};
    return accumulate(&origin, &result, &place, op, win, &no_request);
}

int ompi_compare_and_swap(const void *origin_addr, const void *compare_addr, void *result_addr,
                          MPI_Datatype datatype, int target_rank, MPI_Aint target_disp, MPI_Win win)
{
    const struct place place = {target_rank, target_disp, 1, datatype};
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
    OMPI_TRY(locate(window, place, &type->layout, &access.target));
    return submit(window, &access, &no_request);
}
