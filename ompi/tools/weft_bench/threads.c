/* Two threads of each rank call MPI at once. The figure is the time for each of a rank's messages.
 */
#include "ompi/tools/weft_bench/bench.h"

#include <pthread.h>

enum { THREADS = 2, ROUND_TRIPS = 500, EXCHANGES = 20000, BURSTS = 200, BURST = 16, CHECKED = 5 };

struct thread {
    const struct trial *trial;
    int index;
    void *receive;
    pthread_t handle;
};

/* Starting the threads must not count for much. */
static int repeats(const struct trial *trial, int when_timed)
{
    return trial->validating ? CHECKED : when_timed / (1 + trial->size / 1024) + 1;
}

static void *make_round_trips(void *argument)
{
    const struct thread *thread = argument;
    for (int i = repeats(thread->trial, ROUND_TRIPS); i > 0; i--)
        round_trip(thread->trial, thread->receive, thread->index);
    return NULL;
}

static void exchange(const struct thread *thread, int peer, int count)
{
    const struct trial *trial = thread->trial;
    MPI_Comm comm = trial->comms[thread->index];
    MPI_Request requests[2 * BURST];
    for (int i = 0; i < count; i++)
        MPI_Irecv((char *)thread->receive + (size_t)i * (size_t)trial->size, trial->size, MPI_BYTE,
                  peer, i, comm, &requests[i]);
    for (int i = 0; i < count; i++)
        MPI_Isend(trial->send, trial->size, MPI_BYTE, peer, i, comm, &requests[count + i]);
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not follow the count */
    MPI_Waitall(2 * count, requests, MPI_STATUSES_IGNORE);
}

static void *exchange_with_self(void *argument)
{
    const struct thread *thread = argument;
    for (int i = repeats(thread->trial, EXCHANGES); i > 0; i--)
        exchange(thread, thread->trial->rank, 1);
    return NULL;
}

static void *exchange_bursts(void *argument)
{
    const struct thread *thread = argument;
    for (int i = repeats(thread->trial, BURSTS); i > 0; i--)
        exchange(thread, partner(thread->trial), BURST);
    return NULL;
}

static void run_threads(struct trial *trial, void *(*work)(void *thread))
{
    struct thread threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        threads[i] = (struct thread){.trial = trial,
                                     .index = i,
                                     .receive = (char *)trial->receive +
                                                (size_t)i * (trial->receive_bytes / THREADS)};
        if (pthread_create(&threads[i].handle, NULL, work, &threads[i]))
            trial_fail(trial, "cannot start a thread", (size_t)i);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i].handle, NULL);
}

static void set_up(struct trial *trial, size_t buffers, int messages)
{
    trial_allocate(trial, (size_t)trial->size, (size_t)trial->size * buffers * THREADS);
    trial->operations = messages * THREADS;
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &trial->comms[i]);
}

static void latency_mt_set_up(struct trial *trial)
{
    set_up(trial, 1, 2 * repeats(trial, ROUND_TRIPS));
}

static void latency_mt_step(struct trial *trial)
{
    run_threads(trial, make_round_trips);
}

static void self_mt_set_up(struct trial *trial)
{
    set_up(trial, 1, repeats(trial, EXCHANGES));
}

static void self_mt_step(struct trial *trial)
{
    run_threads(trial, exchange_with_self);
}

static void self_verify(const struct trial *trial)
{
    for (size_t at = 0; at < trial->receive_bytes; at += (size_t)trial->size)
        pattern_verify(trial, (char *)trial->receive + at, (size_t)trial->size,
                       pattern_seed(trial, trial->rank, 0));
}

static void bursts_mt_set_up(struct trial *trial)
{
    set_up(trial, BURST, BURST * repeats(trial, BURSTS));
}

static void bursts_mt_step(struct trial *trial)
{
    run_threads(trial, exchange_bursts);
}

#define THREADED(name_, verify_)                                                                \
    .name = #name_, .group = "other", .element = 1, .threaded = true, .set_up = name_##_set_up, \
    .fill = trial_fill, .step = name_##_step, .verify = verify_

const struct benchmark thread_benchmarks[] = {
    {THREADED(latency_mt, pair_verify), .in_pairs = true},
    {THREADED(self_mt, self_verify), .sizes = "8"},
    {THREADED(bursts_mt, pair_verify), .sizes = "8", .in_pairs = true},
    {0},
};
