/* Sends and receives: the hot path. These bodies are here so that every binding can inline them
 * into its entry points. A ready send is a standard one. */
#ifndef OMPI_P2P_TRANSFER_H
#define OMPI_P2P_TRANSFER_H

#include "mca/pml/direct.h"
#include "mca/pml/fault/fault.h"
#include "ompi/p2p/message.h"

OPAL_INLINE int ompi_send_in_mode(struct ompi_arguments given, enum pml_send_mode mode)
{
    struct ompi_message message;
    OMPI_TRY(ompi_message_check(given, OMPI_SEND, &message));
    if (opal_unlikely(given.rank == MPI_PROC_NULL)) {
        const weft_status error = pml_team_message_error(message.route.team);
        ompi_progress_now_and_then();
        return ompi_error_of(error);
    }
    const weft_status direct = pml_try_send(&message.route, &message.buffer, mode);
    if (opal_likely(direct == WEFT_OK))
        return MPI_SUCCESS;
    const struct ompi_message copy = message; /* so that only this way needs it in memory */
    const struct opal_datatype *type = ompi_hold_type(&copy.buffer);
    const weft_status status = pml_send_rest(&copy.route, &copy.buffer, mode, direct);
    opal_datatype_release(type);
    return ompi_error_of(status);
}

OPAL_INLINE int ompi_send(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest,
                          int tag, MPI_Comm comm)
{
    const struct ompi_arguments given = {buf, count, datatype, dest, tag, comm};
    return ompi_send_in_mode(given, PML_STANDARD);
}

OPAL_INLINE int ompi_ssend(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest,
                           int tag, MPI_Comm comm)
{
    const struct ompi_arguments given = {buf, count, datatype, dest, tag, comm};
    return ompi_send_in_mode(given, PML_SYNCHRONOUS);
}

OPAL_INLINE int ompi_recv(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                          MPI_Comm comm, MPI_Status *status)
{
    const struct ompi_arguments given = {buf, count, datatype, source, tag, comm};
    struct ompi_message message;
    struct pml_result result;
    OMPI_TRY(ompi_message_check(given, OMPI_RECEIVE, &message));
    if (opal_unlikely(given.rank == MPI_PROC_NULL)) {
        const weft_status error = pml_team_message_error(message.route.team);
        ompi_progress_now_and_then();
        return ompi_receive_outcome(error, OMPI_NO_SENDER, 0, status);
    }
    const struct opal_datatype *type = ompi_hold_type(&message.buffer);
    const weft_status outcome = pml_recv_inline(&message.route, message.buffer, &result);
    opal_datatype_release(type);
    /* Not before the receive, whose message would then be unexpected and cost a copy. */
    ompi_progress_now_and_then();
    return ompi_receive_outcome(outcome, result.word, result.bytes, status);
}

OPAL_INLINE int ompi_isend_in_mode(struct ompi_arguments given, enum pml_send_mode mode,
                                   MPI_Request *request)
{
    struct ompi_message message;
    OMPI_TRY(ompi_message_check(given, OMPI_SEND, &message));
    OMPI_REQUIRE_POINTER(request);
    struct ompi_request *send = ompi_transfer_get();
    if (opal_unlikely(!send))
        return ompi_no_memory();
    const bool has_peer = opal_likely(given.rank != MPI_PROC_NULL);
    const weft_status direct =
        has_peer ? pml_try_send(&message.route, &message.buffer, mode) : WEFT_OK;
    if (opal_unlikely(direct != WEFT_OK)) {
        const struct ompi_message copy = message; /* as for a blocking send */
        pml_isend_rest(&send->engine, &copy.route, &copy.buffer, mode, direct);
    }
    if (opal_likely(direct == WEFT_OK) ||
        (send->engine.is_done && send->engine.status == WEFT_OK)) {
        opal_pool_put(&ompi_request_pool, send);
        *request = OMPI_REQUEST_DONE;
    } else {
        *request =
            ompi_transfer_publish(send, &ompi_send_ops, &message.comm->object, message.buffer.type);
    }
    return MPI_SUCCESS;
}

OPAL_INLINE int ompi_isend(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest,
                           int tag, MPI_Comm comm, MPI_Request *request)
{
    const struct ompi_arguments given = {buf, count, datatype, dest, tag, comm};
    return ompi_isend_in_mode(given, PML_STANDARD, request);
}

OPAL_INLINE int ompi_issend(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest,
                            int tag, MPI_Comm comm, MPI_Request *request)
{
    const struct ompi_arguments given = {buf, count, datatype, dest, tag, comm};
    return ompi_isend_in_mode(given, PML_SYNCHRONOUS, request);
}

OPAL_INLINE int ompi_irecv(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                           MPI_Comm comm, MPI_Request *request)
{
    const struct ompi_arguments given = {buf, count, datatype, source, tag, comm};
    struct ompi_message message;
    OMPI_TRY(ompi_message_check(given, OMPI_RECEIVE, &message));
    OMPI_REQUIRE_POINTER(request);
    struct ompi_request *receive = ompi_transfer_get();
    if (opal_unlikely(!receive))
        return ompi_no_memory();
    *request = ompi_transfer_publish(receive, &ompi_receive_ops, &message.comm->object,
                                     message.buffer.type);
    if (opal_unlikely(source == MPI_PROC_NULL))
        ompi_complete_at_once(&receive->engine);
    else
        pml_irecv_inline(&receive->engine, &message.route, message.buffer);
    return MPI_SUCCESS;
}

#endif
