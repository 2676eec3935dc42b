/* A user's program, valid as C and as C++. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int rank, sum, length;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Get_library_version(library, &length);
    if (rank == 0)
        printf("sum %d on %s\n", sum, library);
    return MPI_Finalize();
}
