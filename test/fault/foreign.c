/* Built with the mpi.h of MPICH or Open MPI 4, which lack some or all of these declarations. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>

#ifdef OPEN_MPI
enum { PROC_FAILED = 75, PROC_FAILED_PENDING, REVOKED };
#else
enum { PROC_FAILED = 101, PROC_FAILED_PENDING, REVOKED };
#endif

/* Their libraries lack them too. */
int MPIX_Comm_revoke(MPI_Comm comm) __attribute__((weak));
int MPIX_Comm_agree(MPI_Comm comm, int *flag) __attribute__((weak));
int MPIX_Comm_ishrink(MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request) __attribute__((weak));
int MPIX_Comm_get_failed(MPI_Comm comm, MPI_Group *group) __attribute__((weak));

static void expect(int value, int expected)
{
    if (value == expected)
        return;
    fprintf(stderr, "got %d in place of %d\n", value, expected);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(void)
{
    MPI_Comm smaller;
    MPI_Request wildcard, request;
    MPI_Group failed;
    int rank, number = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        raise(SIGKILL);
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &wildcard);
    expect(MPI_Wait(&wildcard, MPI_STATUS_IGNORE), PROC_FAILED_PENDING);
    expect(MPIX_Comm_agree(MPI_COMM_WORLD, &number), PROC_FAILED);
    MPIX_Comm_get_failed(MPI_COMM_WORLD, &failed);
    MPI_Group_size(failed, &number);
    expect(number, 1);
    MPIX_Comm_revoke(MPI_COMM_WORLD);
    MPI_Error_class(MPI_Wait(&wildcard, MPI_STATUS_IGNORE), &number);
    expect(number, REVOKED);
    MPIX_Comm_ishrink(MPI_COMM_WORLD, &smaller, &request);
    expect(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Allreduce(&rank, &number, 1, MPI_INT, MPI_SUM, smaller);
    expect(number, 2);
    MPI_Finalize();
    return puts("ok") < 0;
}
