/* Sets no error handler, and outlives a bad call before MPI_Init and the death of rank 1. */
#include <mpi-ext.h>
#include <signal.h>

#include "test/mpi/seeded.h"

int main(void)
{
    char name[MPI_MAX_INFO_VAL];
    int is_set;
    FAILS(MPI_ERR_ARG, MPI_Get_version(NULL, NULL));
    MPI_Init(NULL, NULL);
    MPI_Info_get_string(MPI_INFO_ENV, "mpi_initial_errhandler", &(int){sizeof name}, name, &is_set);
    CHECK(is_set && strcmp(name, "mpi_errors_return") == 0);
    if (rank_in(WORLD) == 1)
        raise(SIGKILL);
    FAILS(MPIX_ERR_PROC_FAILED, MPI_Barrier(WORLD));
    MPI_Finalize();
    return puts("ok") < 0;
}
