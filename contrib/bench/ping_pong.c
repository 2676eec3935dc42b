/* For contrib/bench/fortran: times C's loop and those of ping_pong.F90 for argv[1] rounds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { INTERFACES = 4, TRIPS = 500 };

typedef void loop(int rank, int trips);
loop through_mpif_h, through_mpi, through_mpi_f08;

static void through_c(int rank, int trips)
{
    static double x;
    for (int i = 0; i < trips; i++) {
        if (rank == 0)
            MPI_Send(&x, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(&x, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1)
            MPI_Send(&x, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    }
}

static int compare(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double values[], int count)
{
    qsort(values, (size_t)count, sizeof *values, compare);
    return values[count / 2];
}

int main(int argc, char **argv)
{
    static const char *const names[INTERFACES] = {"C", "mpif.h", "mpi", "mpi_f08"};
    loop *const loops[INTERFACES] = {through_c, through_mpif_h, through_mpi, through_mpi_f08};
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const int rounds = (int)strtol(argv[1], NULL, 10);
    double(*latency)[rounds] = calloc(INTERFACES, sizeof *latency);
    double(*difference)[rounds] = calloc(INTERFACES, sizeof *difference);
    if (!latency || !difference)
        abort();

    for (int round = 0; round < rounds; round++) {
        for (int turn = 0; turn < INTERFACES; turn++) {
            const int i = (round + turn) % INTERFACES;
            const double start = MPI_Wtime();
            loops[i](rank, TRIPS);
            latency[i][round] = (MPI_Wtime() - start) * 1e9 / (2 * TRIPS);
        }
        for (int i = 0; i < INTERFACES; i++)
            difference[i][round] = latency[i][round] - latency[0][round];
    }
    for (int i = 0; rank == 0 && i < INTERFACES; i++)
        printf("%-8s %7.1f ns %+6.1f ns\n", names[i], median(latency[i], rounds),
               median(difference[i], rounds));
    free(latency);
    free(difference);
    return MPI_Finalize();
}
