/* The time of an 8-byte message from one rank to itself, for each of its two calls. Run it with and
 * without --profile or --trace: no other process disturbs the difference. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    enum { ROUNDS = 50, MESSAGES = 20000 };
    double value = 0, best = 1;
    MPI_Init(&argc, &argv);
    for (int round = 0; round < ROUNDS; round++) {
        const double start = MPI_Wtime();
        for (int i = 0; i < MESSAGES; i++) {
            MPI_Send(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF);
            MPI_Recv(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        }
        const double each = (MPI_Wtime() - start) / (2 * MESSAGES);
        best = each < best ? each : best;
    }
    printf("%.1f ns for a call\n", best * 1e9);
    return MPI_Finalize();
}
