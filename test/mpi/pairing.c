/* Partitioned requests that are freed unstarted, and who pairs with whom afterwards. Two ranks. */
#include "test/mpi/seeded.h"

enum { SENDER, RECEIVER, TAG = 7, SIDES_MAX = 3 };

static MPI_Comm comm;
static MPI_Request requests[SIDES_MAX];
static int values[SIDES_MAX];

static void init(int index)
{
    values[index] = me == SENDER ? index : -1;
    if (me == SENDER)
        MPI_Psend_init(&values[index], 1, 1, MPI_INT, RECEIVER, TAG, comm, MPI_INFO_NULL,
                       &requests[index]);
    else
        MPI_Precv_init(&values[index], 1, 1, MPI_INT, SENDER, TAG, comm, MPI_INFO_NULL,
                       &requests[index]);
}

static void start(int index)
{
    MPI_Start(&requests[index]);
    if (me == SENDER)
        MPI_Pready(0, requests[index]);
}

/* A step is a letter and the number of a request: i for init, s for start, f for free, and w for a
 * wait, followed by the number of the send that it must have got. With | both sides meet, after
 * which the receiver has seen all that the sender did. */
static void follow(const char *steps)
{
    for (; *steps; steps++) {
        const char action = *steps;
        const int index = action == '|' || action == ' ' ? 0 : *++steps - '0';
        if (action == 'i')
            init(index);
        if (action == 's')
            start(index);
        if (action == 'f')
            MPI_Request_free(&requests[index]);
        if (action == 'w') {
            MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
            CHECK(me == SENDER || values[index] == *++steps - '0');
        }
        for (int round = 0; action == '|' && round < 4; round++)
            MPI_Sendrecv_replace(NULL, 0, MPI_INT, !me, 0, !me, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void freed_unstarted(void)
{
    static const char *const stories[][2] = {
        /* The next receive gets the send, whenever that came. */
        {"| i0 s0 w0 f0", "i0 f0 i1 s1 | w10 f1"},
        {"i0 | s0 w0 f0", "i0 | f0 i1 s1 w10 f1"},
        {"i0 s0 | w0 f0", "i0 | f0 i1 s1 w10 f1"},
        {"i0 s0 | w0 f0", "i0 i1 s1 | f0 w10 f1"},
        {"i0 i1 s0 s1 | w0 w1 f0 f1", "i0 i1 | f0 i2 s2 s1 w10 w21 f1 f2"},
        /* Both sides give up their first, at any time. */
        {"| i0 f0 i1 s1 w1 f1", "i0 f0 i1 s1 | w11 f1"},
        {"i0 f0 i1 s1 | w1 f1", "| i0 f0 i1 s1 w11 f1"},
        {"i0 i1 s1 w1 | f0 f1", "i0 f0 i1 s1 w11 | f1"},
        {"i0 f0 i1 s1 w1 | f1", "i0 i1 s1 w11 | f0 f1"},
        /* The next send gets the receive. */
        {"i0 f0 i1 s1 w1 f1", "i0 s0 w01 f0"},
        /* Without a free, the order of the starts does not count. */
        {"i0 i1 s1 s0 w0 w1 f0 f1", "i0 i1 s0 s1 w00 w11 f0 f1"},
    };
    MPI_Comm_dup(WORLD, &comm);
    for (int round = 0; round < 2; round++)
        for (int i = 0; i < COUNT_OF(stories); i++) {
            follow(stories[i][me]);
            follow("|");
        }
    if (me == RECEIVER)
        follow("i0 f0");
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"freed_unstarted", freed_unstarted}, {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
