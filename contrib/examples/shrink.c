/* A job that goes on with fewer ranks. It integrates pi in slices, and a rank dies on the way.
 *
 *     mpicc shrink.c -o shrink && mpirun --with-ft ulfm -n 4 ./shrink
 */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>

enum { SLICES = 10, POINTS_PER_SLICE = 100000 };

static int integrate(MPI_Comm comm, int slice, double *area)
{
    const double width = 1.0 / (SLICES * POINTS_PER_SLICE);
    double own = 0;
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int point = rank; point < POINTS_PER_SLICE; point += size) {
        const double x = (slice * POINTS_PER_SLICE + point + 0.5) * width;
        own += 4 * width / (1 + x * x);
    }
    return MPI_Allreduce(&own, area, 1, MPI_DOUBLE, MPI_SUM, comm);
}

int main(int argc, char **argv)
{
    MPI_Comm comm;
    int first_rank, rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &first_rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPIX_Comm_shrink(MPI_COMM_WORLD, &comm); /* a duplicate that cannot fail */

    double pi = 0;
    for (int slice = 0; slice < SLICES;) {
        if (first_rank == 1 && slice == 4)
            raise(SIGKILL);

        double area;
        int is_good = integrate(comm, slice, &area) == MPI_SUCCESS;
        if (!is_good)
            MPIX_Comm_revoke(comm); /* so that nobody waits for this rank */

        /* A collective can succeed on some ranks only. An agreement cannot. */
        if (MPIX_Comm_agree(comm, &is_good) == MPI_SUCCESS && is_good) {
            pi += area;
            slice++;
        } else {
            MPI_Comm survivors;
            MPIX_Comm_shrink(comm, &survivors);
            MPI_Comm_free(&comm);
            comm = survivors;
        }
    }

    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    if (rank == 0)
        printf("pi is %.9f, with %d ranks left\n", pi, size);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
