/* Benchmarks of what goes on while a rank computes. They compare two ranks' clocks, so their
 * figures hold on one host only. */
#include "ompi/tools/weft_bench/bench.h"

#include <stdlib.h>
#include <time.h>

enum { STRIDED = 1, FIRST = 2, BURST = 4 }; /* traits */
enum { SAMPLES = 15, BLOCK = 64, BURST_MESSAGES = 6 };

static const double computation = 3e-3, head_start = 20e-3, absence = 20e-3;

static void sleep_for(double seconds)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)(seconds * 1e9)}, NULL);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_us(struct trial *trial, double (*sample)(struct trial *trial))
{
    double seconds[SAMPLES];
    const int count = trial->validating || (trial->benchmark->traits & FIRST) ? 1 : SAMPLES;
    for (int i = 0; i < count; i++, trial->round++)
        seconds[i] = sample(trial);
    qsort(seconds, (size_t)count, sizeof *seconds, compare);
    return seconds[count / 2] * 1e6;
}

/* A strided message is every other block of its sender's buffer. */
static int block_of(const struct trial *trial)
{
    const bool is_strided = trial->benchmark->traits & STRIDED;
    return !is_strided ? trial->size : trial->size % BLOCK == 0 && trial->size > BLOCK ? BLOCK : 1;
}

static void message_set_up(struct trial *trial)
{
    const int block = block_of(trial);
    trial_allocate(trial, 2 * (size_t)trial->size, (size_t)trial->size);
    MPI_Type_vector(block ? trial->size / block : 0, block, 2 * block, MPI_BYTE,
                    &trial->derived[0]);
    MPI_Type_commit(&trial->derived[0]);
}

static int message_count(const struct trial *trial)
{
    return trial->benchmark->traits & BURST ? BURST_MESSAGES : 1;
}

static void send_and_compute(struct trial *trial, unsigned seed)
{
    const size_t block = (size_t)block_of(trial);
    const int count = message_count(trial);
    MPI_Request requests[BURST_MESSAGES];
    for (size_t i = 0; i < (size_t)trial->size; i++)
        ((unsigned char *)trial->send)[i + i / block * block] = pattern_at(seed, i);
    if (trial->benchmark->traits & FIRST)
        sleep_for(head_start);
    const double posted = now();
    for (int i = 0; i < count; i++)
        MPI_Isend(trial->send, 1, trial->derived[0], 0, 0, MPI_COMM_WORLD, &requests[i]);
    compute(computation);
    for (int i = 0; i < count; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    MPI_Send(&posted, 1, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD);
}

/* From rank 1's post to the end of rank 0's last receive. */
static double time_message(struct trial *trial)
{
    const unsigned seed = pattern_seed(trial, 1, 0);
    double posted;
    if (!(trial->benchmark->traits & FIRST))
        MPI_Barrier(MPI_COMM_WORLD);
    if (trial->rank == 1)
        send_and_compute(trial, seed);
    if (trial->rank != 0)
        return 0;
    for (int i = 0; i < message_count(trial); i++)
        MPI_Recv(trial->receive, trial->size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    const double received = now();
    MPI_Recv(&posted, 1, MPI_DOUBLE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    pattern_verify(trial, trial->receive, (size_t)trial->size, seed);
    return received - posted;
}

static double message_measure(struct trial *trial)
{
    return median_us(trial, time_message);
}

static void reduction_set_up(struct trial *trial)
{
    trial_allocate(trial, (size_t)trial->size, (size_t)trial->size);
}

/* What is left to do after the ranks have slept. */
static double time_reduction(struct trial *trial)
{
    const int count = trial->size / (int)sizeof(int);
    const unsigned seed = pattern_seed(trial, 0, 0);
    int *own = trial->send, *sums = trial->receive;
    MPI_Request request;
    for (int i = 0; i < count; i++)
        own[i] = pattern_at(seed, (size_t)i);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iallreduce(own, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    sleep_for(absence);
    const double start = now();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    const double seconds = now() - start;
    for (int i = 0; i < count; i++)
        if (sums[i] != own[i] * trial->ranks)
            trial_fail(trial, "wrong sum", (size_t)i);
    return seconds;
}

static double reduction_measure(struct trial *trial)
{
    return median_us(trial, time_reduction);
}

#define MESSAGE(name_, traits_)                                                               \
    {                                                                                         \
        .name = name_, .group = "progress", .element = 1, .sizes = "8,1m", .traits = traits_, \
        .in_pairs = true, .set_up = message_set_up, .measure = message_measure                \
    }

const struct benchmark progress_benchmarks[] = {
    MESSAGE("busy_first", FIRST),
    MESSAGE("busy_first_strided", FIRST | STRIDED),
    MESSAGE("busy_sender", 0),
    MESSAGE("busy_burst", BURST),
    MESSAGE("busy_strided", STRIDED),
    {.name = "iallreduce_asleep",
     .group = "progress",
     .element = sizeof(int),
     .sizes = "1m",
     .set_up = reduction_set_up,
     .measure = reduction_measure},
    {0},
};
