/* Runs one benchmark at one size: checks it, times it, and checks it again. */
#include "ompi/tools/weft_bench/bench.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PAGE = 4096, LINE = 64, GUARD = 64, VALIDATION_ROUNDS = 3, MOST_ITERATIONS = 1 << 24 };

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void compute(double seconds)
{
    for (const double end = now() + seconds; now() < end;)
        continue;
}

void end_job(void)
{
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

void *allocate(size_t bytes)
{
    void *memory = aligned_alloc(PAGE, (bytes / PAGE + 1) * PAGE);
    if (!memory) {
        fprintf(stderr, "weft_bench: cannot allocate %zu bytes; try smaller --sizes\n", bytes);
        end_job();
    }
    return memset(memory, 0, bytes);
}

void trial_fail(const struct trial *trial, const char *what, size_t index)
{
    fprintf(stderr, "weft_bench: %s of %d bytes FAILED on rank %d of %d (root %d): %s at %zu\n",
            trial->benchmark->name, trial->size, trial->rank, trial->ranks, trial->root, what,
            index);
    end_job();
}

/* With MEMORY_ARRAY, this much of the same array lies on either side of a buffer. */
static size_t margin(const struct trial *trial)
{
    return trial->method->memory == MEMORY_ARRAY ? 3 << 20 : 0;
}

static void *allocate_buffer(const struct trial *trial, size_t bytes)
{
    if (trial->method->memory != MEMORY_ALLOC_MEM)
        return (char *)allocate(bytes + 2 * margin(trial)) + margin(trial);
    void *buffer;
    MPI_Alloc_mem((MPI_Aint)bytes + 1, MPI_INFO_NULL, &buffer);
    return memset(buffer, 0, bytes);
}

static void free_buffer(const struct trial *trial, void *buffer)
{
    if (buffer && trial->method->memory == MEMORY_ALLOC_MEM)
        MPI_Free_mem(buffer);
    else if (buffer)
        free((char *)buffer - margin(trial));
}

void trial_allocate(struct trial *trial, size_t send_bytes, size_t receive_bytes)
{
    trial->send = allocate_buffer(trial, send_bytes);
    trial->send_bytes = send_bytes;
    trial->receive = allocate_buffer(trial, receive_bytes + GUARD);
    trial->receive_bytes = receive_bytes;
}

unsigned pattern_seed(const struct trial *trial, int source, int block)
{
    return trial->round * 15485863U + (unsigned)source * 32452843U + (unsigned)block * 49979687U;
}

void pattern_fill(void *buffer, size_t bytes, unsigned seed)
{
    unsigned char *data = buffer;
    for (size_t i = 0; i < bytes; i++)
        data[i] = pattern_at(seed, i);
}

void trial_fill(struct trial *trial)
{
    pattern_fill(trial->send, trial->send_bytes, pattern_seed(trial, trial->rank, 0));
}

void pattern_verify(const struct trial *trial, const void *buffer, size_t bytes, unsigned seed)
{
    const unsigned char *data = buffer;
    for (size_t i = 0; i < bytes; i++)
        if (data[i] != pattern_at(seed, i))
            trial_fail(trial, "wrong byte", i);
}

void untouched_verify(const struct trial *trial, const void *buffer, size_t bytes)
{
    const unsigned char *data = buffer;
    for (size_t i = 0; i < bytes; i++)
        if (data[i] != UNTOUCHED)
            trial_fail(trial, "a write outside the message", i);
}

void trial_check_once(struct trial *trial)
{
    trial->round++;
    trial->root = trial->validating ? (int)(trial->round % (unsigned)trial->ranks) : 0;
    memset(trial->receive, UNTOUCHED, trial->receive_bytes + GUARD);
    trial->benchmark->fill(trial);
    trial->benchmark->step(trial);
    /* The send buffer is ours again: a library that still reads it now sends the wrong data. */
    memset(trial->send, 0, trial->send_bytes);
    trial->benchmark->verify(trial);
    untouched_verify(trial, (char *)trial->receive + trial->receive_bytes, GUARD);
}

/* Uses the buffers as an application would, so that neither stays in the other core's cache. */
static void rewrite(const struct trial *trial, int iteration)
{
    const volatile unsigned char *received = trial->receive;
    for (size_t i = 0; i < trial->receive_bytes; i += LINE)
        (void)received[i];
    memset(trial->send, 1 + iteration % 32, trial->send_bytes);
}

static double time_steps(struct trial *trial, int iterations, bool rewriting)
{
    const struct benchmark *benchmark = trial->benchmark;
    double seconds = 0;
    MPI_Barrier(trial->comm);
    double start = now();
    for (int i = 0; i < iterations; i++) {
        if (benchmark->timed_singly)
            start = now();
        if (rewriting)
            rewrite(trial, i);
        benchmark->step(trial);
        if (benchmark->timed_singly) {
            seconds += now() - start;
            MPI_Barrier(trial->comm);
        }
    }
    if (!benchmark->timed_singly)
        return now() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_SUM, trial->comm);
    return seconds / trial->ranks;
}

static double time_slowest_rank(struct trial *trial, int iterations, bool rewriting)
{
    const double start = now();
    time_steps(trial, iterations, rewriting);
    double seconds = now() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, trial->comm);
    return seconds;
}

/* Finds how many steps fill the time. These runs are also the warm-up. */
static int choose_iterations(struct trial *trial, const struct method *method)
{
    if (method->iterations) {
        time_steps(trial, method->iterations / 10 + 1, method->rewrite);
        return method->iterations;
    }
    for (int iterations = 2;; iterations *= 2) {
        double seconds = time_slowest_rank(trial, iterations, method->rewrite);
        /* A cost that comes once, such as that of connecting, must not cut the measurement short.
         */
        if (seconds > method->seconds / 8)
            seconds = time_slowest_rank(trial, iterations, method->rewrite);
        const double needed = iterations * method->seconds / seconds + 2;
        if (seconds > method->seconds / 8 || iterations >= MOST_ITERATIONS)
            return needed < INT_MAX ? (int)needed : INT_MAX;
    }
}

static double timed_figure(struct trial *trial, const struct method *method)
{
    trial_check_once(trial);
    const int iterations = choose_iterations(trial, method);
    const double each =
        time_steps(trial, iterations, method->rewrite) / iterations / trial->operations;
    trial_check_once(trial);

    const int pairs = trial->ranks / 2;
    switch (trial->benchmark->unit) {
    case MEGABYTES_PER_SECOND:
        return trial->size / each / 1e6;
    case MESSAGES_PER_SECOND:
        return pairs / each;
    default:
        return each * 1e6;
    }
}

double trial_repeat(struct trial *trial)
{
    const struct method *method = trial->method;
    if (!method->validate)
        return timed_figure(trial, method);
    for (int i = method->iterations ? method->iterations : VALIDATION_ROUNDS; i > 0; i--)
        trial_check_once(trial);
    return 0;
}

static void release(struct trial *trial)
{
    if (trial->benchmark->tear_down)
        trial->benchmark->tear_down(trial);
    MPI_Barrier(MPI_COMM_WORLD); /* no wildcard may meet the next benchmark's messages */
    if (trial->window != MPI_WIN_NULL)
        MPI_Win_free(&trial->window);
    for (size_t i = 0; i < sizeof trial->derived / sizeof(MPI_Datatype); i++)
        if (trial->derived[i] != MPI_DATATYPE_NULL)
            MPI_Type_free(&trial->derived[i]);
    for (size_t i = 0; i < sizeof trial->comms / sizeof(MPI_Comm); i++)
        if (trial->comms[i] != MPI_COMM_NULL)
            MPI_Comm_free(&trial->comms[i]);
    free(trial->types);
    free(trial->integers);
    free_buffer(trial, trial->receive);
    free_buffer(trial, trial->send);
}

double trial_run(const struct benchmark *benchmark, int size, const struct method *method)
{
    struct trial trial = {.benchmark = benchmark,
                          .method = method,
                          .size = size,
                          .operations = 1,
                          .validating = method->validate,
                          .derived = {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_DATATYPE_NULL},
                          .comms = {MPI_COMM_NULL, MPI_COMM_NULL},
                          .comm = MPI_COMM_WORLD,
                          .window = MPI_WIN_NULL};
    MPI_Comm_rank(MPI_COMM_WORLD, &trial.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &trial.ranks);
    if (benchmark->set_up)
        benchmark->set_up(&trial);

    const double figure = benchmark->measure ? benchmark->measure(&trial) : trial_repeat(&trial);
    release(&trial);
    return figure;
}
