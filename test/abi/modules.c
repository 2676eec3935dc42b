/* The other half of modules.f90, and a profiler. */
#include <mpi.h>
#include <stdio.h>

void duplicate_in_c(MPI_Fint *comm, MPI_Fint *datatype);
void duplicate_in_c(MPI_Fint *comm, MPI_Fint *datatype)
{
    MPI_Comm copy;
    MPI_Comm_dup(MPI_Comm_f2c(*comm), &copy);
    *comm = MPI_Comm_c2f(copy);
    *datatype =
        MPI_Type_c2f(MPI_Type_f2c(*datatype) == MPI_DOUBLE_PRECISION ? MPI_INTEGER : MPI_BYTE);
}

int MPI_Barrier(MPI_Comm comm)
{
    puts("C's profiler saw a barrier");
    return PMPI_Barrier(comm);
}
