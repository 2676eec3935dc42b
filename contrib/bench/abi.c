/* For contrib/bench/abi: prints the median latency of an 8-byte ping-pong, in nanoseconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 201, TRIPS = 500 };

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void)
{
    double message = 0, seconds[ROUNDS];
    MPI_Status status;
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++) {
        const double start = MPI_Wtime();
        for (int turn = rank; turn < rank + 2 * TRIPS; turn++) {
            if (turn % 2 == 0)
                MPI_Send(&message, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
            else
                MPI_Recv(&message, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &status);
        }
        seconds[round] = (MPI_Wtime() - start) / (2 * TRIPS);
    }
    qsort(seconds, ROUNDS, sizeof *seconds, compare);
    if (rank == 0)
        printf("%.1f\n", seconds[ROUNDS / 2] * 1e9);
    return MPI_Finalize();
}
