/* A correct program, for valgrind: all its data arrives in memory that it has never written. */
#include "test/mpi/seeded.h"

enum { LONG = 1 << 20 };

static void expect_ones(int *values, int count)
{
    for (int i = 0; i < count; i++)
        CHECK(values[i] == 1);
    free(values);
}

static int *room(int count, bool is_filled)
{
    int *values = malloc((size_t)count * sizeof *values);
    CHECK(values != NULL);
    for (int i = 0; is_filled && i < count; i++)
        values[i] = 1;
    return values;
}

static void messages(void)
{
    for (int count = 1; count <= LONG; count *= 32) {
        int *values = room(count, me == 0);
        if (me == 0)
            MPI_Send(values, count, MPI_INT, 1, 0, WORLD);
        else
            MPI_Recv(values, count, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        expect_ones(values, count);
    }
}

/* What is sent may have bytes that nobody has set, as a struct's padding. */
static void collectives(void)
{
    for (int round = 0; round < 20; round++) {
        const int count = round % 8 == 7 ? LONG / 8 : 1 << round % 8 * 2;
        int *values = room(count, me == round % 2), *ones = room(count, true);
        int *results = room(count, false), *unset = room(count, false);
        MPI_Bcast(unset, count, MPI_INT, 1 - round % 2, WORLD);
        MPI_Bcast(values, count, MPI_INT, round % 2, WORLD);
        MPI_Allreduce(ones, results, count, MPI_INT, MPI_MAX, WORLD);
        expect_ones(values, count);
        expect_ones(results, count);
        free(ones);
        free(unset);
    }
}

/* The ranks swap their places in the memory that one communicator leaves to the next. */
static void communicators(void)
{
    for (int round = 0; round < 4; round++) {
        MPI_Comm comm;
        MPI_Comm_split(WORLD, 0, round % 2 ? -me : me, &comm);
        for (int call = 0; call < 80; call++) {
            int *values = room(1, round % 2 && rank_in(comm) == 0);
            MPI_Bcast(values, 1, MPI_INT, 0, comm);
            expect_ones(values, round % 2);
        }
        MPI_Comm_free(&comm);
        MPI_Barrier(WORLD);
    }
}

static void windows(void)
{
    enum { COUNT = LONG / 16 };
    MPI_Win window;
    int *exposed = room(COUNT, false), *ones = room(COUNT, true), *fetched = room(COUNT, false);
    MPI_Win_create(exposed, COUNT * sizeof(int), 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(ones, COUNT, MPI_INT, 1 - me, 0, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Get(fetched, COUNT, MPI_INT, 1 - me, 0, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    expect_ones(exposed, COUNT);
    expect_ones(fetched, COUNT);
    free(ones);
}

/* NOLINTBEGIN(clang-analyzer-*) */
static void faulty(void)
{
    int *values = room(4, false);
    MPI_Sendrecv(&me, 1, MPI_INT, me, 0, values, 4, MPI_INT, me, 0, WORLD, MPI_STATUS_IGNORE);
    if (values[1] == 12345) /* unset */
        puts("by chance");
}
/* NOLINTEND(clang-analyzer-*) */

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"messages", messages}, {"collectives", collectives}, {"communicators", communicators},
        {"windows", windows},   {"faulty", faulty},           {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
