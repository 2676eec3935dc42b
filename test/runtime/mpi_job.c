/* A plain MPI program for the launcher's tests, which also builds with other MPI libraries.
 *
 *   mpi_job                  sums the ranks and prints the result
 *   mpi_job loop ROUNDS      does so again and again (0: for ever), after printing its process ids
 *   mpi_job exit STATUS      the last rank calls _exit, and the others wait for it
 *   mpi_job atexit STATUS    the last rank calls exit, and every rank finalizes from atexit
 *   mpi_job wait FILE        prints its process ids, and sleeps until the file exists
 *   mpi_job pairs FILE       likewise, and then each rank exchanges a message with every other
 *   mpi_job deadlock         rank 1 sleeps, and up to seven others wait for it in different calls
 *   mpi_job system COMMAND   rank 0 runs a shell command
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

static long sum_ranks(long round)
{
    const long own = rank + round;
    long sum = 0;
    MPI_Allreduce(&own, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (sum != (long)size * (size - 1) / 2 + round * size)
        MPI_Abort(MPI_COMM_WORLD, 99);
    return sum;
}

static void say_ready(void)
{
    printf("ready %d %d %d\n", rank, (int)getpid(), (int)getppid());
}

static void loop(long rounds)
{
    sum_ranks(0);
    say_ready();
    for (long round = 1; rounds == 0 || round <= rounds; round++) {
        sum_ranks(round);
        usleep(2000);
    }
}

/* Most pairs of ranks connect only now. */
static void exchange_with_everyone(void)
{
    for (int step = 1; step < size; step++) {
        const int source = (rank + size - step) % size;
        int heard = -1;
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, step, &heard, 1, MPI_INT, source,
                     step, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (heard != source)
            MPI_Abort(MPI_COMM_WORLD, 99);
    }
}

static void wait_for(const char *path)
{
    sum_ranks(0);
    say_ready();
    while (access(path, F_OK) != 0)
        usleep(50000);
}

static void *probe_for_ever(void *argument)
{
    for (int is_found = 0; !is_found; usleep(1000))
        MPI_Iprobe(MPI_ANY_SOURCE, 6, MPI_COMM_WORLD, &is_found, MPI_STATUS_IGNORE);
    return argument;
}

static void deadlock(void)
{
    int value = 0;
    MPI_Comm copy;
    MPI_Win window;
    MPI_Group world, sleeper;
    pthread_t prober;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &(int){1}, &sleeper);
    if (rank == 1)
        MPI_Send(&value, 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
    sum_ranks(0);
    say_ready();
    if (rank == 0)
        MPI_Recv(&value, 1, MPI_INT, 1, 42, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else if (rank == 2)
        MPI_Ssend(&value, 1, MPI_INT, 1, 9, copy);
    else if (rank == 3)
        MPI_Barrier(MPI_COMM_WORLD);
    else if (rank == 4)
        MPI_Finalize();
    else if (rank == 5 && pthread_create(&prober, NULL, probe_for_ever, NULL) == 0)
        MPI_Probe(1, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else if (rank == 6)
        MPI_Win_start(sleeper, 0, window);
    else if (rank == 7)
        probe_for_ever(NULL);
    for (;;)
        pause();
}

static void finalize(void)
{
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    if (strcmp(name, "deadlock") == 0)
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *word = argc > 2 ? argv[2] : "";
    const int number = (int)strtol(word, NULL, 10);
    const int own_status = rank == size - 1 ? number : 0;

    if (strcmp(name, "atexit") == 0)
        return atexit(finalize) == 0 ? own_status : 98;
    if (strcmp(name, "exit") == 0 && own_status != 0)
        _exit(own_status);
    if (strcmp(name, "loop") == 0)
        loop(number);
    if (strcmp(name, "wait") == 0 || strcmp(name, "pairs") == 0)
        wait_for(word);
    if (strcmp(name, "pairs") == 0)
        exchange_with_everyone();
    if (strcmp(name, "deadlock") == 0)
        deadlock();
    /* NOLINTNEXTLINE(cert-env33-c): running a command is what is being tested */
    if (strcmp(name, "system") == 0 && rank == 0 && system(word) != 0)
        MPI_Abort(MPI_COMM_WORLD, 97);
    printf("rank %d of %d: sum %ld\n", rank, size, sum_ranks(0));
    return MPI_Finalize();
}
