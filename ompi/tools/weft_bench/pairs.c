/* Benchmarks between two ranks. */
#include "ompi/tools/weft_bench/bench.h"

enum { MOST_IN_FLIGHT = 64, BYTES_IN_FLIGHT = 4 << 20 };

static bool leads(const struct trial *trial)
{
    return trial->rank < trial->ranks / 2;
}

int partner(const struct trial *trial)
{
    const int half = trial->ranks / 2;
    if (leads(trial))
        return trial->rank + half;
    return trial->rank < 2 * half ? trial->rank - half : MPI_PROC_NULL;
}

static void *receive_buffer(const struct trial *trial, int index)
{
    return (char *)trial->receive + (size_t)index * (size_t)trial->size;
}

void pair_verify(const struct trial *trial)
{
    if (partner(trial) == MPI_PROC_NULL)
        return;
    for (size_t at = 0; at < trial->receive_bytes; at += (size_t)trial->size)
        pattern_verify(trial, (char *)trial->receive + at, (size_t)trial->size,
                       pattern_seed(trial, partner(trial), 0));
}

void round_trip(const struct trial *trial, void *receive, int tag)
{
    const int peer = partner(trial);
    if (leads(trial))
        MPI_Send(trial->send, trial->size, MPI_BYTE, peer, tag, MPI_COMM_WORLD);
    MPI_Recv(receive, trial->size, MPI_BYTE, peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!leads(trial))
        MPI_Send(trial->send, trial->size, MPI_BYTE, peer, tag, MPI_COMM_WORLD);
}

static void latency_set_up(struct trial *trial)
{
    trial_allocate(trial, (size_t)trial->size, (size_t)trial->size);
    trial->operations = 2;
}

static void latency_step(struct trial *trial)
{
    round_trip(trial, trial->receive, 0);
}

/* Each message in flight has a receive buffer of its own, as MPI requires. */
static void stream_set_up(struct trial *trial)
{
    int in_flight = MOST_IN_FLIGHT;
    while (in_flight > 2 && (size_t)in_flight * (size_t)trial->size > BYTES_IN_FLIGHT)
        in_flight /= 2;
    trial->operations = in_flight;
    const size_t size = (size_t)trial->size;
    trial_allocate(trial, leads(trial) ? size : 0, leads(trial) ? 0 : size * (size_t)in_flight);
}

static void stream_step(struct trial *trial)
{
    MPI_Request requests[MOST_IN_FLIGHT];
    const int peer = partner(trial);
    if (leads(trial)) {
        for (int i = 0; i < trial->operations; i++)
            MPI_Isend(trial->send, trial->size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &requests[i]);
        MPI_Waitall(trial->operations, requests, MPI_STATUSES_IGNORE);
        MPI_Recv(NULL, 0, MPI_BYTE, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        for (int i = 0; i < trial->operations; i++)
            MPI_Irecv(receive_buffer(trial, i), trial->size, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                      &requests[i]);
        MPI_Waitall(trial->operations, requests, MPI_STATUSES_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, peer, 1, MPI_COMM_WORLD);
    }
}

/* Every second double, as in one component of an array of complex numbers. */
static void strided_set_up(struct trial *trial)
{
    trial_allocate(trial, 2 * (size_t)trial->size, 2 * (size_t)trial->size);
    MPI_Type_vector(trial->size / (int)sizeof(double), 1, 2, MPI_DOUBLE, &trial->derived[0]);
    MPI_Type_commit(&trial->derived[0]);
}

static void strided_step(struct trial *trial)
{
    MPI_Sendrecv(trial->send, 1, trial->derived[0], partner(trial), 0, trial->receive, 1,
                 trial->derived[0], partner(trial), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void strided_verify(const struct trial *trial)
{
    if (partner(trial) == MPI_PROC_NULL)
        return;
    const unsigned seed = pattern_seed(trial, partner(trial), 0);
    for (size_t at = 0; at < trial->receive_bytes; at += 2 * sizeof(double)) {
        const char *element = (char *)trial->receive + at;
        pattern_verify(trial, element, sizeof(double), seed + (unsigned)at);
        untouched_verify(trial, element + sizeof(double), sizeof(double));
    }
}

static void put_set_up(struct trial *trial)
{
    trial_allocate(trial, (size_t)trial->size, 0);
    MPI_Win_allocate(trial->size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &trial->exposed,
                     &trial->window);
    MPI_Win_lock_all(0, trial->window);
}

static void put_step(struct trial *trial)
{
    if (!leads(trial))
        return;
    MPI_Put(trial->send, trial->size, MPI_BYTE, partner(trial), 0, trial->size, MPI_BYTE,
            trial->window);
    MPI_Win_flush(partner(trial), trial->window);
}

static void put_tear_down(struct trial *trial)
{
    MPI_Win_unlock_all(trial->window);
}

static void put_verify(const struct trial *trial)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(trial->window);
    if (!leads(trial) && partner(trial) != MPI_PROC_NULL)
        pattern_verify(trial, trial->exposed, (size_t)trial->size,
                       pattern_seed(trial, partner(trial), 0));
    MPI_Barrier(MPI_COMM_WORLD);
}

#define PAIR(name_, group_, kind, verify_)                                                         \
    .name = name_, .group = group_, .in_pairs = true, .set_up = kind##_set_up, .fill = trial_fill, \
    .step = kind##_step, .verify = verify_

const struct benchmark pair_benchmarks[] = {
    {PAIR("latency", "pt2pt", latency, pair_verify), .element = 1},
    {PAIR("bandwidth", "pt2pt", stream, pair_verify), .element = 1, .unit = MEGABYTES_PER_SECOND},
    {PAIR("rate", "pt2pt", stream, pair_verify), .element = 1, .unit = MESSAGES_PER_SECOND,
     .sizes = "8"},
    {PAIR("strided", "pt2pt", strided, strided_verify), .element = sizeof(double)},
    {PAIR("put", "other", put, put_verify), .element = 1, .tear_down = put_tear_down},
    {0},
};
