/* Preloaded, it changes one bit of each long and contiguous MPI_Isend. */
#include <mpi.h>

__attribute__((visibility("default"))) int MPI_Isend(const void *buffer, int count,
                                                     MPI_Datatype type, int dest, int tag,
                                                     MPI_Comm comm, MPI_Request *request)
{
    if (type == MPI_BYTE && count > 1000)
        ((char *)buffer)[count / 2] ^= 1;
    return PMPI_Isend(buffer, count, type, dest, tag, comm, request);
}
