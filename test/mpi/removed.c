/* What MPI 3.0 removed. */
#define WEFT_MPI1_COMPAT
#include "test/mpi/seeded.h"

static bool has_bounds(MPI_Datatype type, MPI_Aint lb, MPI_Aint ub)
{
    MPI_Aint low, high, extent;
    MPI_Type_lb(type, &low);
    MPI_Type_ub(type, &high);
    MPI_Type_extent(type, &extent);
    return low == lb && high == ub && extent == ub - lb;
}

static MPI_Datatype pair_of(MPI_Datatype first, MPI_Aint at, MPI_Datatype second, MPI_Aint then)
{
    MPI_Datatype pair;
    MPI_Type_struct(2, (int[]){1, 1}, (MPI_Aint[]){at, then}, (MPI_Datatype[]){first, second},
                    &pair);
    return pair;
}

static void types(void)
{
    int numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8}, got[3];
    MPI_Aint first, last;
    MPI_Datatype type;
    MPI_Address(&numbers[0], &first);
    MPI_Address(&numbers[8], &last);
    CHECK(last - first == 32);
    MPI_Type_hvector(3, 2, 16, MPI_INT, &type);
    CHECK(has_bounds(type, 0, 40));
    MPI_Type_hindexed(2, (int[]){1, 2}, (MPI_Aint[]){4, 20}, MPI_INT, &type);
    CHECK(has_bounds(type, 4, 28));

    /* The standard's example. */
    MPI_Type_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-3, 0, 6},
                    (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &type);
    CHECK(has_bounds(type, -3, 6));
    MPI_Type_contiguous(2, type, &type);
    CHECK(has_bounds(type, -3, 15));

    /* A marker stays through later constructors, and sets only its own bound. */
    MPI_Datatype spaced = pair_of(MPI_INT, 0, MPI_UB, 12);
    CHECK(has_bounds(pair_of(spaced, 8, MPI_INT, 0), 0, 20));
    CHECK(has_bounds(pair_of(spaced, 8, MPI_INT, 40), 8, 20));
    CHECK(has_bounds(pair_of(pair_of(MPI_LB, 4, MPI_INT, 8), 0, MPI_INT, 0), 4, 12));

    MPI_Type_commit(&spaced);
    MPI_Sendrecv(numbers, 3, spaced, 0, 0, got, 3, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(got[0] == 0 && got[1] == 3 && got[2] == 6);
}

static int heard;

static void hear(MPI_Comm *comm, int *code, ...)
{
    CHECK(*comm == WORLD);
    heard = class_of(*code);
}

static void handlers(void)
{
    MPI_Errhandler made, got;
    MPI_Errhandler_create(hear, &made);
    MPI_Errhandler_set(WORLD, made);
    MPI_Errhandler_get(WORLD, &got);
    FAILS(MPI_ERR_RANK, MPI_Send(NULL, 0, MPI_INT, ranks, 0, WORLD));
    CHECK(got == made && heard == MPI_ERR_RANK);
    MPI_Errhandler_free(&made);
    MPI_Errhandler_free(&got);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"types", types}, {"handlers", handlers}, {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
