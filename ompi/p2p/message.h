/* The checked arguments of a point-to-point call. Everything here needs the lock. */
#ifndef OMPI_P2P_MESSAGE_H
#define OMPI_P2P_MESSAGE_H

#include "ompi/comm/comm.h"
#include "ompi/core/request.h"
#include "ompi/datatype/datatype.h"

_Static_assert((int)MPI_ANY_SOURCE == PML_ANY_SOURCE && (int)MPI_ANY_TAG == PML_ANY_TAG,
               "wildcards go to the engine as they are");

/* What the user gave, in the standard's order. */
struct ompi_arguments {
    const void *buf;
    MPI_Count count;
    MPI_Datatype datatype;
    int rank, tag;
    MPI_Comm comm;
};

enum ompi_direction { OMPI_SEND, OMPI_RECEIVE };

/* Afterwards route->rank can still be MPI_PROC_NULL. */
OPAL_INLINE int ompi_route_check(int rank, int tag, const struct ompi_comm *comm,
                                 enum ompi_direction direction, struct pml_route *route)
{
    const bool is_receive = direction == OMPI_RECEIVE;
    if (opal_unlikely((unsigned)rank >= (unsigned)comm->peers))
        OMPI_REQUIRE(rank == MPI_PROC_NULL || (is_receive && rank == MPI_ANY_SOURCE), MPI_ERR_RANK,
                     "%s is %d, but the communicator has ranks 0 to %d",
                     is_receive ? "source" : "dest", rank, comm->peers - 1);
    if (opal_unlikely(tag < 0) && !(is_receive && tag == MPI_ANY_TAG))
        OMPI_REQUIRE_NATURAL(tag, MPI_ERR_TAG);
    *route = (struct pml_route){comm->team, PML_CHANNEL_USER, rank, tag};
    return MPI_SUCCESS;
}

struct ompi_message {
    struct pml_route route;
    struct opal_buffer buffer;
    struct ompi_comm *comm;
};

OPAL_INLINE int ompi_message_check(struct ompi_arguments given, enum ompi_direction direction,
                                   struct ompi_message *message)
{
    MPI_Comm comm = given.comm;
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &object));
    message->comm = object;
    OMPI_TRY(ompi_buffer_check(given.buf, given.count, given.datatype, &message->buffer));
    return ompi_route_check(given.rank, given.tag, object, direction, &message->route);
}

/* What a receive from MPI_PROC_NULL matches. */
#define OMPI_NO_SENDER ((uint64_t)(uint32_t)MPI_PROC_NULL << 32 | (uint32_t)MPI_ANY_TAG)

OPAL_INLINE void ompi_complete_at_once(struct pml_request *request)
{
    request->is_done = true;
    request->status = WEFT_OK;
    request->received = 0;
    request->word = OMPI_NO_SENDER;
}

/* As pml_isend and pml_irecv, for a request without a callback; MPI_PROC_NULL is done at once. */
OPAL_INLINE void ompi_start_send(struct pml_request *request, const struct ompi_message *message,
                                 enum pml_send_mode mode)
{
    if (opal_unlikely(message->route.rank == MPI_PROC_NULL))
        ompi_complete_at_once(request);
    else
        pml_isend(request, &message->route, &message->buffer, mode);
}

OPAL_INLINE void ompi_start_receive(struct pml_request *request, const struct ompi_message *message)
{
    if (opal_unlikely(message->route.rank == MPI_PROC_NULL))
        ompi_complete_at_once(request);
    else
        pml_irecv(request, &message->route, &message->buffer);
}

/* Calls back now, if the request is done, or else when it is. */
static inline void ompi_when_done(struct pml_request *request, pml_callback *callback)
{
    if (request->is_done)
        callback(request);
    else
        request->callback = callback;
}

/* Even a blocking call holds its type, as another thread may free it meanwhile. */
OPAL_INLINE const struct opal_datatype *ompi_hold_type(const struct opal_buffer *buffer)
{
    opal_datatype_retain(buffer->type);
    return buffer->type;
}

#endif
