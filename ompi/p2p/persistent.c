/* Persistent sends and receives. */
#include "ompi/p2p/buffered.h"
#include "ompi/p2p/message.h"

struct persistent {
    struct ompi_request request;
    struct ompi_message message;
};

static const struct ompi_message *message_of(const struct ompi_request *request)
{
    return &((const struct persistent *)request)->message;
}

static int start_standard(struct ompi_request *request)
{
    ompi_start_send(&request->engine, message_of(request), PML_STANDARD);
    return MPI_SUCCESS;
}

static int start_synchronous(struct ompi_request *request)
{
    ompi_start_send(&request->engine, message_of(request), PML_SYNCHRONOUS);
    return MPI_SUCCESS;
}

static int start_buffered(struct ompi_request *request)
{
    ompi_complete_at_once(&request->engine);
    return ompi_send_buffered(message_of(request));
}

static int start_receive(struct ompi_request *request)
{
    ompi_start_receive(&request->engine, message_of(request));
    return MPI_SUCCESS;
}

static const struct ompi_request_ops
    standard = {.start = start_standard, .cancel = ompi_transfer_cancel, .query = ompi_send_query},
    synchronous = {.start = start_synchronous,
                   .cancel = ompi_transfer_cancel,
                   .query = ompi_send_query},
    buffered = {.start = start_buffered, .cancel = ompi_transfer_cancel, .query = ompi_send_query},
    receive = {.start = start_receive, .cancel = ompi_transfer_cancel, .query = ompi_receive_query};

static int prepare(struct ompi_arguments given, const struct ompi_request_ops *ops,
                   MPI_Request *request)
{
    struct ompi_message message;
    OMPI_TRY(ompi_message_check(given, ops == &receive ? OMPI_RECEIVE : OMPI_SEND, &message));
    OMPI_REQUIRE_POINTER(request);
    struct persistent *created = ompi_request_create(sizeof *created, ops, &message.comm->object);
    if (!created)
        return MPI_ERR_NO_MEM;
    created->message = message;
    created->request.type = ompi_hold_type(&message.buffer);
    *request = created->request.handle;
    return MPI_SUCCESS;
}

int ompi_send_init(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                   MPI_Comm comm, MPI_Request *request)
{
    const struct ompi_arguments given = {buf, count, datatype, dest, tag, comm};
    return prepare(given, &standard, request);
}

int ompi_ssend_init(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                    MPI_Comm comm, MPI_Request *request)
{
    const struct ompi_arguments given = {buf, count, datatype, dest, tag, comm};
    return prepare(given, &synchronous, request);
}

int ompi_bsend_init(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                    MPI_Comm comm, MPI_Request *request)
{
    const struct ompi_arguments given = {buf, count, datatype, dest, tag, comm};
    return prepare(given, &buffered, request);
}

int ompi_recv_init(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                   MPI_Comm comm, MPI_Request *request)
{
    const struct ompi_arguments given = {buf, count, datatype, source, tag, comm};
    return prepare(given, &receive, request);
}
