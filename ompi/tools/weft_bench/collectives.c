/* The collectives. A size is that of one block: what one rank gives to, or gets from, one other. */
#include "ompi/tools/weft_bench/bench.h"

enum trait {
    SENDS_EACH = 1,    /* the send buffer has a block for each rank */
    RECEIVES_EACH = 2, /* the receive buffer has a block from each rank */
    ONLY_ROOT_GETS = 4,
    ROOT_KEEPS = 8, /* the root's receive buffer is not written */
    UNEVEN = 16,    /* takes arrays of counts */
    PREFIX = 32,    /* reduces over the ranks up to its own */
};

static bool has(const struct trial *trial, enum trait trait)
{
    return trial->benchmark->traits & trait;
}

static int blocks(const struct trial *trial, enum trait each)
{
    return has(trial, each) ? trial->ranks : 1;
}

/* In elements, the block that goes from one rank to another. */
static int length(const struct trial *trial, int from, int to)
{
    const int whole = trial->size / trial->benchmark->element;
    if (!has(trial, UNEVEN) || !trial->validating)
        return whole;
    const int key = (has(trial, RECEIVES_EACH) ? from : 0) + (has(trial, SENDS_EACH) ? to : 0);
    return whole - key % 3 * (whole / 2);
}

static int *send_counts(const struct trial *trial)
{
    return trial->integers;
}

static int *receive_counts(const struct trial *trial)
{
    return trial->integers + trial->ranks;
}

static int *offsets(const struct trial *trial)
{
    return trial->integers + 2 * (size_t)trial->ranks;
}

static void set_up(struct trial *trial)
{
    const size_t size = (size_t)trial->size, ranks = (size_t)trial->ranks;
    trial_allocate(trial, size * (size_t)blocks(trial, SENDS_EACH),
                   size * (size_t)blocks(trial, RECEIVES_EACH));
    trial->integers = allocate(3 * ranks * sizeof(int));
    trial->types = allocate(ranks * sizeof(MPI_Datatype));
    for (int r = 0; r < trial->ranks && trial->size; r++) {
        send_counts(trial)[r] = length(trial, trial->rank, r);
        receive_counts(trial)[r] = length(trial, r, trial->rank);
        offsets(trial)[r] = r * trial->size;
    }
    for (int r = 0; r < trial->ranks; r++)
        trial->types[r] = MPI_BYTE;
}

static bool gets_nothing(const struct trial *trial)
{
    return has(trial, trial->rank == trial->root ? ROOT_KEEPS : ONLY_ROOT_GETS);
}

static void moving_fill(struct trial *trial)
{
    for (int b = 0; b < blocks(trial, SENDS_EACH); b++)
        pattern_fill((char *)trial->send + offsets(trial)[b], (size_t)trial->size,
                     pattern_seed(trial, trial->rank, b));
}

static void moving_verify(const struct trial *trial)
{
    if (gets_nothing(trial))
        return;
    for (int b = 0; b < blocks(trial, RECEIVES_EACH); b++) {
        const int source = has(trial, RECEIVES_EACH) ? b : trial->root;
        const size_t bytes = (size_t)receive_counts(trial)[source];
        const char *block = (char *)trial->receive + offsets(trial)[b];
        pattern_verify(trial, block, bytes,
                       pattern_seed(trial, source, has(trial, SENDS_EACH) ? trial->rank : 0));
        untouched_verify(trial, block + bytes, (size_t)trial->size - bytes);
    }
}

/* Rank r gives r + 1 times a small whole number, so sums are exact in any order. */
static double term(const struct trial *trial, size_t index)
{
    return 1 + pattern_at(pattern_seed(trial, 0, 0), index);
}

static void summing_fill(struct trial *trial)
{
    double *values = trial->send;
    for (size_t i = 0; i < trial->send_bytes / sizeof(double); i++)
        values[i] = (trial->rank + 1) * term(trial, i);
}

static void summing_verify(const struct trial *trial)
{
    if (gets_nothing(trial))
        return;
    size_t first = 0;
    for (int r = 0; r < trial->rank && has(trial, SENDS_EACH); r++)
        first += (size_t)send_counts(trial)[r];
    const double givers = has(trial, PREFIX) ? trial->rank + 1 : trial->ranks;
    const double *sums = trial->receive;
    for (size_t i = 0; i < (size_t)send_counts(trial)[trial->rank]; i++)
        if (sums[i] != givers * (givers + 1) / 2 * term(trial, first + i))
            trial_fail(trial, "wrong sum", i);
}

static int doubles(const struct trial *trial)
{
    return trial->size / (int)sizeof(double);
}

static void barrier(struct trial *t)
{
    (void)t;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void bcast(struct trial *t)
{
    MPI_Bcast(t->rank == t->root ? t->send : t->receive, t->size, MPI_BYTE, t->root,
              MPI_COMM_WORLD);
}

static void gather(struct trial *t)
{
    MPI_Gather(t->send, t->size, MPI_BYTE, t->receive, t->size, MPI_BYTE, t->root, MPI_COMM_WORLD);
}

static void gatherv(struct trial *t)
{
    MPI_Gatherv(t->send, send_counts(t)[0], MPI_BYTE, t->receive, receive_counts(t), offsets(t),
                MPI_BYTE, t->root, MPI_COMM_WORLD);
}

static void scatter(struct trial *t)
{
    MPI_Scatter(t->send, t->size, MPI_BYTE, t->receive, t->size, MPI_BYTE, t->root, MPI_COMM_WORLD);
}

static void scatterv(struct trial *t)
{
    MPI_Scatterv(t->send, send_counts(t), offsets(t), MPI_BYTE, t->receive, receive_counts(t)[0],
                 MPI_BYTE, t->root, MPI_COMM_WORLD);
}

static void allgather(struct trial *t)
{
    MPI_Allgather(t->send, t->size, MPI_BYTE, t->receive, t->size, MPI_BYTE, MPI_COMM_WORLD);
}

static void allgatherv(struct trial *t)
{
    MPI_Allgatherv(t->send, send_counts(t)[0], MPI_BYTE, t->receive, receive_counts(t), offsets(t),
                   MPI_BYTE, MPI_COMM_WORLD);
}

static void alltoall(struct trial *t)
{
    MPI_Alltoall(t->send, t->size, MPI_BYTE, t->receive, t->size, MPI_BYTE, MPI_COMM_WORLD);
}

static void alltoallv(struct trial *t)
{
    MPI_Alltoallv(t->send, send_counts(t), offsets(t), MPI_BYTE, t->receive, receive_counts(t),
                  offsets(t), MPI_BYTE, MPI_COMM_WORLD);
}

static void alltoallw(struct trial *t)
{
    MPI_Alltoallw(t->send, send_counts(t), offsets(t), t->types, t->receive, receive_counts(t),
                  offsets(t), t->types, MPI_COMM_WORLD);
}

static void reduce(struct trial *t)
{
    MPI_Reduce(t->send, t->receive, doubles(t), MPI_DOUBLE, MPI_SUM, t->root, MPI_COMM_WORLD);
}

static void allreduce(struct trial *t)
{
    MPI_Allreduce(t->send, t->receive, doubles(t), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void iallreduce(struct trial *t)
{
    MPI_Request request;
    MPI_Iallreduce(t->send, t->receive, doubles(t), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void reduce_scatter(struct trial *t)
{
    MPI_Reduce_scatter(t->send, t->receive, send_counts(t), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void reduce_scatter_block(struct trial *t)
{
    MPI_Reduce_scatter_block(t->send, t->receive, doubles(t), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void scan(struct trial *t)
{
    MPI_Scan(t->send, t->receive, doubles(t), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

#define COLLECTIVE(call, kind, element_, traits_)                                      \
    {                                                                                  \
        .name = #call, .group = "collectives", .element = element_, .traits = traits_, \
        .timed_singly = true, .set_up = set_up, .fill = kind##_fill, .step = call,     \
        .verify = kind##_verify                                                        \
    }
#define MOVING(call, traits) COLLECTIVE(call, moving, 1, traits)
#define SUMMING(call, traits) COLLECTIVE(call, summing, sizeof(double), traits)

const struct benchmark collective_benchmarks[] = {
    COLLECTIVE(barrier, moving, 0, 0),
    MOVING(bcast, ROOT_KEEPS),
    MOVING(gather, RECEIVES_EACH | ONLY_ROOT_GETS),
    MOVING(gatherv, RECEIVES_EACH | ONLY_ROOT_GETS | UNEVEN),
    MOVING(scatter, SENDS_EACH),
    MOVING(scatterv, SENDS_EACH | UNEVEN),
    MOVING(allgather, RECEIVES_EACH),
    MOVING(allgatherv, RECEIVES_EACH | UNEVEN),
    MOVING(alltoall, SENDS_EACH | RECEIVES_EACH),
    MOVING(alltoallv, SENDS_EACH | RECEIVES_EACH | UNEVEN),
    MOVING(alltoallw, SENDS_EACH | RECEIVES_EACH | UNEVEN),
    SUMMING(reduce, ONLY_ROOT_GETS),
    SUMMING(allreduce, 0),
    SUMMING(iallreduce, 0),
    SUMMING(reduce_scatter, SENDS_EACH | UNEVEN),
    SUMMING(reduce_scatter_block, SENDS_EACH),
    SUMMING(scan, PREFIX),
    {0},
};
