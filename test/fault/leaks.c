/* `leaks NAME` runs one case of what the dead must not leave behind. Survivors print "ok". */
#include <malloc.h>
#include <mpi-ext.h>
#include <signal.h>
#include <unistd.h>

#include "test/mpi/seeded.h"

enum { COMMS = 700 };

static MPI_Comm comms[COMMS];

static void free_all(void)
{
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&comms[i]);
}

static void send_to(int rank, int value)
{
    CHECK(MPI_Send(&value, 1, MPI_INT, rank, 0, WORLD) == MPI_SUCCESS);
}

static int receive_from(int rank)
{
    int value;
    CHECK(MPI_Recv(&value, 1, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    return value;
}

/* Whatever has arrived is acted on, and what that sends has left. */
static void settle(void)
{
    for (int i = 0; i < 100; i++) {
        MPI_Iprobe(0, 1, MPI_COMM_SELF, &(int){0}, MPI_STATUS_IGNORE);
        usleep(1000);
    }
}

/* Of ten ranks, 1 to 4 are the children of 0 in an agreement, 5 to 8 those of 1, and 9 that of 2.
 * The closing decisions reach 9 but not 5, which is the root once 0 to 4 are dead. */
static void closing(void)
{
    int pids[10];
    MPI_Allgather(&(int){getpid()}, 1, MPI_INT, pids, 1, MPI_INT, WORLD);
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        MPIX_Comm_agree(comms[i], &(int){0});
    }
    for (int rank = 1; me == 0 && rank < ranks; rank++)
        receive_from(rank);
    if (me == 0) {
        settle();
        kill(pids[1], SIGSTOP);
        settle();
    }
    free_all();
    if (me != 0) {
        settle();
        send_to(0, 0);
    }
    const size_t before = mallinfo2().uordblks;
    if (me == 0) {
        send_to(2, 0);
        receive_from(9);
        for (int rank = 4; rank >= 0; rank--)
            kill(pids[rank], SIGKILL);
    }
    if (me == 2)
        send_to(9, receive_from(0));
    if (me == 9) {
        receive_from(2);
        settle();
        send_to(0, 0);
    }
    MPI_Comm survivors;
    CHECK(MPIX_Comm_shrink(WORLD, &survivors) == MPI_SUCCESS && size_of(survivors) == 5);
    /* An open series is some 400 bytes. A sanitizer's heap shows nothing here. */
    for (int tries = 0; me == 5 && before && mallinfo2().uordblks + 200 * COMMS > before; tries++) {
        CHECK(tries < 100);
        settle();
    }
    CHECK(MPI_Barrier(survivors) == MPI_SUCCESS);
}

static void use_blocks(MPI_Comm parent)
{
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm_dup(parent, &comms[i]);
        CHECK(sum_over(comms[i], 1) == size_of(parent));
    }
}

/* The pool has room for the blocks of either round, but not for both. */
static void pool(void)
{
    use_blocks(WORLD);
    MPIX_Comm_agree(WORLD, &(int){0});
    if (me == ranks - 1)
        raise(SIGKILL);
    MPI_Comm survivors;
    CHECK(MPIX_Comm_shrink(WORLD, &survivors) == MPI_SUCCESS);
    settle();
    free_all();
    MPI_Barrier(survivors);
    use_blocks(survivors);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"closing", closing}, {"pool", pool}, {0}};
    MPI_Init(NULL, NULL);
    me = rank_in(WORLD);
    ranks = size_of(WORLD);
    return_errors();
    case_named(cases, argc == 2 ? argv[1] : "")->run();
    CHECK(MPI_Finalize() == MPI_SUCCESS);
    return puts("ok") < 0;
}
