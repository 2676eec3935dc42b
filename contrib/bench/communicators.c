/* What communicators and windows cost, with any MPI library: making one, and having others around.
 * It needs two ranks or more, and prints microseconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { TRIALS = 9, BACKLOG = 2000, WINDOWS = 1000 };

static int rank, size;

static void dup_reduce_free(void)
{
    MPI_Comm copy;
    double value = 1, sum;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Allreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, copy);
    MPI_Comm_free(&copy);
    if (sum != size)
        MPI_Abort(MPI_COMM_WORLD, 1);
}

static void wildcard_round_trip(void)
{
    double value = 1;
    if (rank == 0)
        MPI_Send(&value, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(&value, 1, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(const char *name, void (*step)(void), int steps)
{
    double times[TRIALS];
    for (int trial = 0; trial < TRIALS; trial++) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        for (int i = 0; i < steps; i++)
            step();
        times[trial] = (MPI_Wtime() - start) / steps * 1e6;
    }
    qsort(times, TRIALS, sizeof *times, compare);
    if (rank == 0)
        printf("%-40s %10.3f\n", name, times[TRIALS / 2]);
    fflush(stdout);
}

static void beside_backlog(void)
{
    static MPI_Request sends[BACKLOG];
    MPI_Comm other;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    for (int tag = 0; tag < BACKLOG; tag++)
        MPI_Isend(NULL, 0, MPI_BYTE, 1 - rank, tag, other, &sends[tag]);
    MPI_Probe(1 - rank, BACKLOG - 1, other, MPI_STATUS_IGNORE);
    measure("  beside 2,000 unmatched messages", wildcard_round_trip, 10000);
    for (int tag = 0; tag < BACKLOG; tag++) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1 - rank, tag, other, MPI_STATUS_IGNORE);
    }
    for (int tag = 0; tag < BACKLOG; tag++)
        MPI_Wait(&sends[tag], MPI_STATUS_IGNORE);
    MPI_Comm_free(&other);
}

static void beside_windows(void)
{
    static MPI_Win windows[WINDOWS];
    static char memory[64];
    for (int i = 0; i < WINDOWS; i++)
        MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &windows[i]);
    measure("  beside 1,000 idle windows", wildcard_round_trip, 10000);
    for (int i = 0; i < WINDOWS; i++)
        MPI_Win_free(&windows[i]);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    measure("dup, allreduce, free", dup_reduce_free, 2000 / size / size);
    if (size == 2) {
        measure("wildcard round trip", wildcard_round_trip, 10000);
        beside_backlog();
        beside_windows();
    }
    MPI_Finalize();
    return 0;
}
