/* What the observed bodies call. Everything here needs the lock, and takes arguments that have not
 * been checked: a mistake in them is left for the body to report. */
#ifndef OMPI_OBSERVE_HOOKS_H
#define OMPI_OBSERVE_HOOKS_H

#include "ompi/core/abi.h"
#include "ompi/observe/observing.h"
#include "ompi/p2p/message.h"

/* One call. */
struct ompi_observation {
    const char *call;
    const void *caller;
    struct ompi_comm *comm; /* NULL if it has none; another thread may free it during the body */
    uint64_t began, bytes;
    int peer;
    uint16_t label;  /* stands for the communicator's name */
    bool is_message; /* it sends `bytes` to other ranks */
};

/* observe.c */

void ompi_observe_begin(struct ompi_observation *seen, const char *call, const void *caller,
                        MPI_Comm comm);

/* May drop the lock for a while. */
void ompi_observe_end(struct ompi_observation *seen, int outcome);

static inline uint64_t ompi_bytes_of(MPI_Count count, MPI_Datatype datatype)
{
    const struct ompi_datatype *type = ompi_datatype_find(datatype);
    return type && count > 0 ? (uint64_t)count * type->layout.size : 0;
}

/* After a one-sided access has begun. */
void ompi_see_access(const struct ompi_observation *seen, MPI_Win win);

/* The bytes of a persistent request count each time that it is started. */
void ompi_see_persistent(struct ompi_observation *seen, MPI_Request request);
void ompi_see_starts(struct ompi_observation *seen, int count, const MPI_Request requests[],
                     const struct ompi_array_format *format);

/* collective.c */

/* Who sends to whom. A reduction has the pattern of the call that would collect its operands. */
enum ompi_pattern {
    OMPI_NO_DATA,
    OMPI_BROADCAST,
    OMPI_GATHER,
    OMPI_SCATTER,
    OMPI_ALLGATHER,
    OMPI_ALLTOALL,
    OMPI_SHARES, /* of a reduce-scatter */
    OMPI_NEIGHBOR_ALLGATHER,
    OMPI_NEIGHBOR_ALLTOALL
};

/* One count and type for all blocks of a buffer, or one for each. */
struct ompi_blocks {
    MPI_Count count;
    struct ompi_counts counts;
    MPI_Datatype type;
    const MPI_Datatype *types;
    bool is_varying, is_in_place;
};

struct ompi_flows {
    enum ompi_pattern pattern;
    int root;
    MPI_Op op; /* NULL unless it reduces */
    struct ompi_blocks send, recv;
};

/* With --check, a blocking call waits here for all members, and so may drop the lock. */
void ompi_see_collective(struct ompi_observation *seen, const struct ompi_flows *flows,
                         const struct ompi_form *form);

/* messages.c: compares type signatures. Of a receive, the tag and the communicator are not read. */

void ompi_check_send(const struct ompi_arguments *given);
void ompi_check_receive(const char *call, const struct ompi_arguments *given);
void ompi_check_persistent(const char *call, MPI_Request request, enum ompi_direction direction,
                           const struct ompi_arguments *given);
void ompi_check_access(const char *call, MPI_Count count, MPI_Datatype datatype,
                       MPI_Count target_count, MPI_Datatype target_datatype);

#endif
