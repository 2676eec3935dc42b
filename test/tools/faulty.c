/* A preloaded MPI layer that spoils the first byte of what three calls deliver. */
#include <mpi.h>

static int spoil(void *buffer, int count, int status)
{
    if (count > 0)
        *(unsigned char *)buffer ^= 1;
    return status;
}

int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    return spoil(buf, count, PMPI_Recv(buf, count, datatype, source, tag, comm, status));
}

int MPI_Bcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    return spoil(buffer, count, PMPI_Bcast(buffer, count, datatype, root, comm));
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    return spoil(recvbuf, count, PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm));
}
