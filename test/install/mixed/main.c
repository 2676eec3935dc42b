/* A user's program in two languages: C makes a communicator, and Fortran uses it. */
#include <mpi.h>
#include <stdio.h>

int sum_by_header(MPI_Fint comm);
int sum_by_module(MPI_Fint comm);
int sum_by_f08(MPI_Fint comm);

int main(int argc, char **argv)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int rank, length;
    MPI_Comm copy;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_rank(copy, &rank);
    const MPI_Fint comm = MPI_Comm_c2f(copy);
    const int by_header = sum_by_header(comm), by_module = sum_by_module(comm);
    const int by_f08 = sum_by_f08(comm);
    MPI_Get_library_version(library, &length);
    if (rank == 0)
        printf("sums %d %d %d on %s\n", by_header, by_module, by_f08, library);
    return MPI_Finalize();
}
