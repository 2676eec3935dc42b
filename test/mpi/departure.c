/* A message leaves in the call that sends it, if its transport has room. Two ranks that share a
 * working directory; a rank that waits for a file stands for one that computes. */
#include "test/mpi/seeded.h"

#include <unistd.h>

enum { PATIENCE_MS = 30000, BURST = 5 };

static void tell(const char *name)
{
    FILE *file = fopen(name, "w");
    CHECK(file && fclose(file) == 0);
}

static bool was_told(const char *name)
{
    return unlink(name) == 0;
}

static void compute_until_told(const char *name)
{
    for (int ms = 0; !was_told(name); ms++) {
        CHECK(ms < PATIENCE_MS);
        usleep(1000);
    }
}

static int receive_int(int tag)
{
    int value;
    MPI_Recv(&value, 1, MPI_INT, !me, tag, WORLD, MPI_STATUS_IGNORE);
    return value;
}

static void bursts(void)
{
    enum { ISEND, WAIT_FOR_FIRST, TEST_ANY, BSEND, SSEND, WAYS };
    static const int values[BURST] = {0, 1, 2, 3, 4};
    static char room[10000];
    MPI_Buffer_attach(room, sizeof room);
    for (int way = 0; way < WAYS; way++) {
        sum_over(WORLD, 0);
        MPI_Sendrecv_replace(&(int){0}, 1, MPI_INT, !me, 9, !me, 9, WORLD, MPI_STATUS_IGNORE);
        if (me == 1) {
            for (int i = 0; i < BURST; i++)
                MPI_Probe(0, i, WORLD, MPI_STATUS_IGNORE);
            tell("arrived");
            for (int i = 0; i < BURST; i++)
                CHECK(receive_int(i) == i);
            continue;
        }
        MPI_Request requests[BURST];
        for (int i = 0; i < BURST; i++) {
            requests[i] = MPI_REQUEST_NULL;
            if (way == BSEND)
                MPI_Bsend(&values[i], 1, MPI_INT, 1, i, WORLD);
            else
                (way == SSEND ? MPI_Issend : MPI_Isend)(&values[i], 1, MPI_INT, 1, i, WORLD,
                                                        &requests[i]);
        }
        if (way == WAIT_FOR_FIRST)
            MPI_Wait(requests, MPI_STATUS_IGNORE);
        if (way == TEST_ANY)
            MPI_Testany(BURST, requests, &(int){0}, &(int){0}, MPI_STATUS_IGNORE);
        compute_until_told("arrived");
        MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Buffer_detach(&(void *){0}, &(int){0});
}

/* Posting a receive answers an offer that is already there. */
static void answers(void)
{
    MPI_Request requests[BURST];
    for (int i = 0; i < BURST && me == 0; i++)
        MPI_Issend(NULL, 0, MPI_INT, 1, i, WORLD, &requests[i]);
    if (me == 1) {
        MPI_Probe(0, BURST - 1, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < BURST; i++)
            MPI_Irecv(NULL, 0, MPI_INT, 0, i, WORLD, &requests[i]);
        compute_until_told("answered");
    }
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
    if (me == 0)
        tell("answered");
}

/* Sends `count` blocks with tag 0, and then only ever starts further sends, with tag 1, until the
 * receiver has all the blocks. */
static void send_without_progress(int count)
{
    enum { BLOCK = 2000 };
    static char block[BLOCK];
    MPI_Request *requests = allocate((size_t)(count + PATIENCE_MS) * sizeof *requests);
    int started = 0;
    if (me == 0) {
        for (; started < count; started++)
            MPI_Isend(block, BLOCK, MPI_CHAR, 1, 0, WORLD, &requests[started]);
        tell("started");
        for (; !was_told("arrived"); started++) {
            CHECK(started < count + PATIENCE_MS);
            MPI_Isend(NULL, 0, MPI_CHAR, 1, 1, WORLD, &requests[started]);
            usleep(1000);
        }
        MPI_Send(&started, 1, MPI_INT, 1, 2, WORLD);
        MPI_Waitall(started, requests, MPI_STATUSES_IGNORE);
    } else {
        compute_until_told("started");
        for (int i = 0; i < count; i++)
            MPI_Recv(block, BLOCK, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
        tell("arrived");
        for (int i = receive_int(2); i > count; i--)
            MPI_Recv(NULL, 0, MPI_CHAR, 0, 1, WORLD, MPI_STATUS_IGNORE);
    }
    free(requests);
}

/* The first case of a run: the connection comes up between two sends. */
static void first(void)
{
    send_without_progress(1);
}

/* More than a ring or a small socket holds. */
static void backlog(void)
{
    send_without_progress(400);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"first", first}, {"bursts", bursts}, {"answers", answers}, {"backlog", backlog}, {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
