/* For contrib/bench/recovery. `recovery FILE` prints the milliseconds from a rank's death until
 * every survivor has finished an allreduce on the shrunken communicator; the victim leaves the time
 * in FILE. Without an argument nobody dies, and it prints the nanoseconds of an 8-byte message and
 * of an 8-byte allreduce. */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

enum { WARM_UP = 200, BATCHES = 20, CALLS = 10000 };

static int rank, size;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int allreduce(MPI_Comm comm)
{
    return MPI_Allreduce(&(double){1}, &(double){0}, 1, MPI_DOUBLE, MPI_SUM, comm);
}

static void recover(const char *path)
{
    MPI_Comm comm, survivors;
    double died, recovered;
    FILE *file = rank == 0 || rank == size / 2 ? fopen(path, "a+") : NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int call = 0; allreduce(comm) == MPI_SUCCESS; call++) {
        if (call == WARM_UP && rank == size / 2) {
            fwrite(&(double){now()}, sizeof died, 1, file);
            fflush(file);
            raise(SIGKILL);
        }
    }
    MPIX_Comm_revoke(comm);
    MPIX_Comm_shrink(comm, &survivors);
    allreduce(survivors);
    MPI_Reduce(&(double){now()}, &recovered, 1, MPI_DOUBLE, MPI_MAX, 0, survivors);
    if (rank == 0 && fread(&died, sizeof died, 1, file) == 1)
        printf("%.2f\n", (recovered - died) * 1e3);
    fflush(stdout);
}

static int half_round_trip(MPI_Comm comm)
{
    static int turn;
    double word = 0;
    return turn++ % 2 == rank ? MPI_Send(&word, 1, MPI_DOUBLE, !rank, 0, comm)
                              : MPI_Recv(&word, 1, MPI_DOUBLE, !rank, 0, comm, MPI_STATUS_IGNORE);
}

static double best_nanoseconds(int (*operation)(MPI_Comm comm))
{
    double best = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        const double start = now();
        for (int call = 0; call < CALLS; call++)
            operation(MPI_COMM_WORLD);
        const double each = (now() - start) / CALLS * 1e9;
        best = each < best ? each : best;
    }
    return best;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1) {
        recover(argv[1]);
    } else {
        const double latency = best_nanoseconds(half_round_trip);
        const double reduction = best_nanoseconds(allreduce);
        if (rank == 0)
            printf("%.1f %.1f\n", latency, reduction);
    }
    return MPI_Finalize();
}
