/* Short sends when eager credit is scarce. Run with a total of 256 KiB, on 4 ranks: each sender
 * then starts with 32 KiB, and may borrow at most as much again. */
#include "test/mpi/seeded.h"

enum { TOTAL = 256 * 1024, INTS = 250, FLOOD = 1000 };

static void send_numbered(int number, int to, MPI_Request *request, int *values)
{
    values[0] = values[INTS - 1] = number;
    if (request)
        MPI_Isend(values, INTS, MPI_INT, to, 0, WORLD, request);
    else
        MPI_Send(values, INTS, MPI_INT, to, 0, WORLD);
}

static void receive_numbered(int count, int from)
{
    for (int i = 0; i < count; i++) {
        int values[INTS];
        MPI_Recv(values, INTS, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(values[0] == i && values[INTS - 1] == i);
    }
}

/* Both sides run out of credit inside MPI_Send, and each has to give the other more. */
static void head_to_head(void)
{
    enum { BEYOND_FIRST_WINDOW = 45 };
    int values[INTS] = {0};
    for (int i = 0; i < BEYOND_FIRST_WINDOW; i++)
        send_numbered(i, me ^ 1, NULL, values);
    receive_numbered(BEYOND_FIRST_WINDOW, me ^ 1);
}

/* Rank 0 wants everyone's last message first. */
static void bounded(void)
{
    static int values[FLOOD][INTS];
    static MPI_Request requests[FLOOD];
    int indices[FLOOD];
    int buffered = 0;
    for (int from = 1; me == 0 && from < ranks; from++)
        MPI_Recv(NULL, 0, MPI_INT, from, 1, WORLD, MPI_STATUS_IGNORE);
    if (me != 0) {
        for (int i = 0; i < FLOOD; i++)
            send_numbered(i, 0, &requests[i], values[i]);
        MPI_Ssend(NULL, 0, MPI_INT, 0, 1, WORLD);
        MPI_Testsome(FLOOD, requests, &buffered, indices, MPI_STATUSES_IGNORE);
        CHECK(buffered >= 20);
    }
    CHECK(sum_over(WORLD, buffered) * sizeof values[0] <= TOTAL);
    for (int from = 1; me == 0 && from < ranks; from++)
        receive_numbered(FLOOD, from);
    if (me != 0)
        MPI_Waitall(FLOOD, requests, MPI_STATUSES_IGNORE);
}

static void all_flood_all(void)
{
    int(*values)[INTS] = allocate((size_t)ranks * FLOOD * sizeof *values);
    MPI_Request *requests = allocate((size_t)ranks * FLOOD * sizeof *requests);
    for (int i = 0; i < ranks * FLOOD; i++)
        send_numbered(i / ranks, i % ranks, &requests[i], values[i]);
    for (int from = 0; from < ranks; from++)
        receive_numbered(FLOOD, (me + from) % ranks);
    MPI_Waitall(ranks * FLOOD, requests, MPI_STATUSES_IGNORE);
    free(requests);
    free(values);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"head_to_head", head_to_head},
                                             {"bounded", bounded},
                                             {"all_flood_all", all_flood_all},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
