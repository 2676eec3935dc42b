/* A preloaded MPI layer that spoils the first byte of what some calls deliver. */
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
    const int status = PMPI_Bcast(buffer, count, datatype, root, comm);
    return datatype == MPI_CHAR ? status : spoil(buffer, count, status); /* a file's name */
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    return spoil(recvbuf, count, PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm));
}

int MPI_File_read_at_all(MPI_File fh, MPI_Offset offset, void *buf, int count,
                         MPI_Datatype datatype, MPI_Status *status)
{
    return spoil(buf, count, PMPI_File_read_at_all(fh, offset, buf, count, datatype, status));
}

int MPI_File_write_at_all(MPI_File fh, MPI_Offset offset, const void *buf, int count,
                          MPI_Datatype datatype, MPI_Status *status)
{
    spoil((void *)buf, count, MPI_SUCCESS);
    return PMPI_File_write_at_all(fh, offset, buf, count, datatype, status);
}
