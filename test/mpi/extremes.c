/* NaNs and signed zeros in MPI_MIN, MPI_MAX and their forms with a location. */
#include <math.h>

#include "test/mpi/seeded.h"

enum { LONGEST = 20011 };

static const int counts[] = {1, 3, 4, 37, 1000, LONGEST};

struct pair {
    double value;
    int index;
};

/* Element i has one NaN, two different ones, zeros of both signs, or plain numbers. */
static double operand(int rank, int i)
{
    const int place = (rank + i / 4) % ranks;
    switch (i % 4) {
    case 0:
        return place == 1 % ranks ? NAN : 3.0 - rank;
    case 1:
        return place == 0 ? -NAN : place == ranks - 1 ? nan("5") : rank;
    case 2:
        return place % 2 ? 0.0 : -0.0;
    default:
        return place - 1.5;
    }
}

static struct pair expected(int i, int operands, bool is_max)
{
    struct pair best = {operand(0, i), 0};
    for (int rank = 1; rank < operands && !isnan(best.value); rank++) {
        const double value = operand(rank, i);
        if (isnan(value) || (is_max ? value > best.value : value < best.value))
            best = (struct pair){value, rank};
        else if (value == best.value && !signbit(value) == is_max)
            best.value = value;
    }
    return best;
}

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Every NaN that a rank is given has the same bits as every other rank's. */
static uint64_t nan_bits;

static void check_value(double value, double wanted)
{
    if (!nan_bits && isnan(value))
        nan_bits = bits_of(value);
    CHECK(isnan(wanted) ? isnan(value) && bits_of(value) == nan_bits
                        : bits_of(value) == bits_of(wanted));
}

static void check_values(const double *values, int count, int first, int operands, bool is_max)
{
    for (int i = 0; i < count; i++)
        check_value(values[i], expected(first + i, operands, is_max).value);
}

static void check_nans_alike(void)
{
    uint64_t first = nan_bits;
    MPI_Bcast(&first, 1, MPI_UINT64_T, 0, WORLD);
    CHECK(nan_bits != 0 && nan_bits == first);
}

static void reduce_values(int count, bool is_max)
{
    static double in[LONGEST], out[LONGEST];
    MPI_Op op = is_max ? MPI_MAX : MPI_MIN;
    MPI_Request request;
    for (int i = 0; i < count; i++)
        in[i] = operand(me, i);
    MPI_Allreduce(in, out, count, MPI_DOUBLE, op, WORLD);
    check_values(out, count, 0, ranks, is_max);
    memset(out, 0, sizeof out);
    MPI_Ireduce(in, out, count, MPI_DOUBLE, op, count % ranks, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_values(out, me == count % ranks ? count : 0, 0, ranks, is_max);
    MPI_Reduce_scatter_block(in, out, count / ranks, MPI_DOUBLE, op, WORLD);
    check_values(out, count / ranks, count / ranks * me, ranks, is_max);
    MPI_Scan(in, out, count, MPI_DOUBLE, op, WORLD);
    check_values(out, me ? count : 0, 0, me + 1, is_max);
}

static void reduce_pairs(int count, bool is_max)
{
    static struct pair pairs[LONGEST];
    for (int i = 0; i < count; i++)
        pairs[i] = (struct pair){operand(me, i), me};
    MPI_Allreduce(MPI_IN_PLACE, pairs, count, MPI_DOUBLE_INT, is_max ? MPI_MAXLOC : MPI_MINLOC,
                  WORLD);
    for (int i = 0; i < count; i++) {
        const struct pair wanted = expected(i, ranks, is_max);
        check_value(pairs[i].value, wanted.value);
        CHECK(pairs[i].index == wanted.index);
    }
}

static void reduce(void)
{
    for (int i = 0; i < 2 * COUNT_OF(counts); i++) {
        reduce_values(counts[i / 2], i % 2);
        reduce_pairs(counts[i / 2], i % 2);
    }
    check_nans_alike();
}

static void accumulate_in(MPI_Win win, double *part)
{
    static double in[LONGEST];
    for (int round = 0; round < 2 * COUNT_OF(counts); round++) {
        const int count = counts[round / 2], is_max = round % 2;
        for (int i = 0; i < count; i++)
            part[i] = in[i] = operand(me, i);
        MPI_Win_fence(0, win);
        for (int step = 1; step < ranks; step++)
            MPI_Accumulate(in, count, MPI_DOUBLE, (me + step) % ranks, 0, count, MPI_DOUBLE,
                           is_max ? MPI_MAX : MPI_MIN, win);
        MPI_Win_fence(0, win);
        check_values(part, count, 0, ranks, is_max);
    }
    MPI_Win_free(&win);
}

static void accumulate(void)
{
    static double created[LONGEST];
    double *allocated;
    MPI_Win win;
    MPI_Win_create(created, sizeof created, sizeof(double), MPI_INFO_NULL, WORLD, &win);
    accumulate_in(win, created);
    MPI_Win_allocate(sizeof created, sizeof(double), MPI_INFO_NULL, WORLD, &allocated, &win);
    accumulate_in(win, allocated);
    check_nans_alike();
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"reduce", reduce}, {"accumulate", accumulate}, {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
