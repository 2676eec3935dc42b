/* Sends and receives: the hot path. Each body is inlined into its calls. A ready send is a standard
 * one. */
#include "ompi/p2p/message.h"

OPAL_INLINE int send_message(struct ompi_arguments given, enum pml_send_mode mode)
{
    struct ompi_message message;
    OMPI_TRY(ompi_message_check(given, OMPI_SEND, &message));
    if (opal_unlikely(given.rank == MPI_PROC_NULL)) {
        ompi_progress_now_and_then();
        return MPI_SUCCESS;
    }
    const struct opal_datatype *type = ompi_hold_type(&message.buffer);
    const weft_status status = pml_send(&message.route, &message.buffer, mode);
    opal_datatype_release(type);
    return ompi_error_of(status);
}

OPAL_INLINE int receive_message(struct ompi_arguments given, MPI_Status *status)
{
    struct ompi_message message;
    struct pml_result result;
    ompi_progress_now_and_then();
    OMPI_TRY(ompi_message_check(given, OMPI_RECEIVE, &message));
    if (opal_unlikely(given.rank == MPI_PROC_NULL))
        return ompi_receive_outcome(WEFT_OK, OMPI_NO_SENDER, 0, status);
    const struct opal_datatype *type = ompi_hold_type(&message.buffer);
    const weft_status outcome = pml_recv(&message.route, &message.buffer, &result);
    opal_datatype_release(type);
    return ompi_receive_outcome(outcome, result.word, result.bytes, status);
}

OPAL_INLINE int start_send(struct ompi_arguments given, enum pml_send_mode mode,
                           MPI_Request *request)
{
    struct ompi_message message;
    OMPI_TRY(ompi_message_check(given, OMPI_SEND, &message));
    OMPI_REQUIRE_POINTER(request);
    struct ompi_request *send = ompi_transfer_get();
    if (opal_unlikely(!send))
        return ompi_no_memory();
    ompi_start_send(&send->engine, &message, mode);
    if (opal_likely(send->engine.is_done && send->engine.status == WEFT_OK)) {
        opal_pool_put(&ompi_request_pool, send);
        *request = OMPI_REQUEST_DONE;
    } else {
        *request =
            ompi_transfer_publish(send, &ompi_send_ops, &message.comm->object, message.buffer.type);
    }
    return MPI_SUCCESS;
}

OPAL_INLINE int start_receive(struct ompi_arguments given, MPI_Request *request)
{
    struct ompi_message message;
    OMPI_TRY(ompi_message_check(given, OMPI_RECEIVE, &message));
    OMPI_REQUIRE_POINTER(request);
    struct ompi_request *receive = ompi_transfer_get();
    if (opal_unlikely(!receive))
        return ompi_no_memory();
    *request = ompi_transfer_publish(receive, &ompi_receive_ops, &message.comm->object,
                                     message.buffer.type);
    ompi_start_receive(&receive->engine, &message);
    return MPI_SUCCESS;
}

#define BLOCKING_RECEIVE(Count, Disp) (OMPI_RECEIVE_PARAMETERS(Count), MPI_Status * status)

OMPI_CALL_C(Send, OMPI_BLOCKING_SEND, comm, send_message(OMPI_GIVEN, PML_STANDARD));
OMPI_CALL_C(Rsend, OMPI_BLOCKING_SEND, comm, send_message(OMPI_GIVEN, PML_STANDARD));
OMPI_CALL_C(Ssend, OMPI_BLOCKING_SEND, comm, send_message(OMPI_GIVEN, PML_SYNCHRONOUS));
OMPI_CALL_C(Recv, BLOCKING_RECEIVE, comm, receive_message(OMPI_GIVEN, status));
OMPI_CALL_C(Isend, OMPI_SEND_REQUEST, comm, start_send(OMPI_GIVEN, PML_STANDARD, request));
OMPI_CALL_C(Irsend, OMPI_SEND_REQUEST, comm, start_send(OMPI_GIVEN, PML_STANDARD, request));
OMPI_CALL_C(Issend, OMPI_SEND_REQUEST, comm, start_send(OMPI_GIVEN, PML_SYNCHRONOUS, request));
OMPI_CALL_C(Irecv, OMPI_RECEIVE_REQUEST, comm, start_receive(OMPI_GIVEN, request));
