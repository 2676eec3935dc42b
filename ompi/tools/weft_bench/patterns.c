/* What applications do, and microbenchmarks leave out. The ranks form a ring: each sends to the
 * next and receives from the one before. */
#include "ompi/tools/weft_bench/bench.h"

#include <string.h>
#include <time.h>

enum { BACKLOG = 2000, UNEVEN_STEPS = 5, WORK_STEPS = 12000, POLLED_MESSAGES = 8 };

static int next(const struct trial *trial)
{
    return rank_at(trial, 1);
}

static int previous(const struct trial *trial)
{
    return rank_at(trial, -1);
}

static void block_set_up(struct trial *trial)
{
    trial_allocate(trial, (size_t)trial->size, (size_t)trial->size);
}

static void block_verify(const struct trial *trial)
{
    pattern_verify(trial, trial->receive, trial->receive_bytes,
                   pattern_seed(trial, previous(trial), 0));
}

static void pass_on(const struct trial *trial, int source, int tag)
{
    MPI_Sendrecv(trial->send, trial->size, MPI_BYTE, next(trial), 0, trial->receive, trial->size,
                 MPI_BYTE, source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* The receive buffer is the next step's input, so each byte is read and written where it is used.
 */
static void update_step(struct trial *trial)
{
    pass_on(trial, previous(trial), 0);
    memcpy(trial->send, trial->receive, trial->send_bytes);
}

static void backlog_set_up(struct trial *trial)
{
    block_set_up(trial);
    MPI_Comm_dup(MPI_COMM_WORLD, &trial->comms[0]);
    for (int tag = 0; tag < BACKLOG; tag++) {
        MPI_Request request;
        MPI_Isend(NULL, 0, MPI_BYTE, next(trial), tag, trial->comms[0], &request);
        MPI_Request_free(&request);
    } /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Request_free */
    MPI_Probe(previous(trial), BACKLOG - 1, trial->comms[0], MPI_STATUS_IGNORE);
}

static void backlog_step(struct trial *trial)
{
    pass_on(trial, MPI_ANY_SOURCE, MPI_ANY_TAG);
}

static void backlog_tear_down(struct trial *trial)
{
    for (int tag = 0; tag < BACKLOG; tag++)
        MPI_Recv(NULL, 0, MPI_BYTE, previous(trial), tag, trial->comms[0], MPI_STATUS_IGNORE);
    MPI_Barrier(trial->comms[0]);
}

/* The receiver learns the length from the message. */
static void probe_step(struct trial *trial)
{
    MPI_Request request;
    MPI_Status status;
    int length;
    MPI_Isend(trial->send, trial->size, MPI_BYTE, next(trial), 0, MPI_COMM_WORLD, &request);
    MPI_Probe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &length);
    MPI_Recv(trial->receive, length, MPI_BYTE, status.MPI_SOURCE, 0, MPI_COMM_WORLD, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void poll_set_up(struct trial *trial)
{
    trial_allocate(trial, POLLED_MESSAGES * (size_t)trial->size,
                   POLLED_MESSAGES * (size_t)trial->size);
}

static void poll_step(struct trial *trial)
{
    MPI_Request requests[2 * POLLED_MESSAGES];
    for (int i = 0; i < POLLED_MESSAGES; i++) {
        const size_t at = (size_t)i * (size_t)trial->size;
        MPI_Irecv((char *)trial->receive + at, trial->size, MPI_BYTE, MPI_ANY_SOURCE, i,
                  MPI_COMM_WORLD, &requests[i]);
        MPI_Isend((char *)trial->send + at, trial->size, MPI_BYTE, next(trial), i, MPI_COMM_WORLD,
                  &requests[POLLED_MESSAGES + i]);
    }
    for (int is_done = 0, index = 0; !is_done || index != MPI_UNDEFINED;)
        MPI_Testany(2 * POLLED_MESSAGES, requests, &index, &is_done, MPI_STATUS_IGNORE);
} /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Testany */

static void fence_set_up(struct trial *trial)
{
    block_set_up(trial);
    MPI_Win_create(trial->receive, trial->size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &trial->window);
}

static void fence_step(struct trial *trial)
{
    MPI_Win_fence(MPI_MODE_NOPRECEDE, trial->window);
    MPI_Put(trial->send, trial->size, MPI_BYTE, next(trial), 0, trial->size, MPI_BYTE,
            trial->window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, trial->window);
}

/* Blocks have from none to all of the size's bytes, and lie the size apart. */
static int uneven_length(const struct trial *trial, int from, int to)
{
    return trial->size / (UNEVEN_STEPS - 1) * ((3 * from + 2 * to + 1) % UNEVEN_STEPS);
}

static void uneven_set_up(struct trial *trial)
{
    const size_t ranks = (size_t)trial->ranks;
    trial_allocate(trial, ranks * (size_t)trial->size, ranks * (size_t)trial->size);
    trial->integers = allocate(3 * ranks * sizeof(int));
    for (int other = 0; other < trial->ranks; other++) {
        trial->integers[other] = other * trial->size;
        trial->integers[ranks + (size_t)other] = uneven_length(trial, trial->rank, other);
        trial->integers[2 * ranks + (size_t)other] = uneven_length(trial, other, trial->rank);
    }
}

static void uneven_step(struct trial *trial)
{
    const int *places = trial->integers, *sent = places + trial->ranks;
    MPI_Alltoallv(trial->send, sent, places, MPI_BYTE, trial->receive, sent + trial->ranks, places,
                  MPI_BYTE, MPI_COMM_WORLD);
}

static void uneven_verify(const struct trial *trial)
{
    for (int other = 0; other < trial->ranks; other++) {
        const char *block = (char *)trial->receive + trial->integers[other];
        const size_t length = (size_t)uneven_length(trial, other, trial->rank);
        pattern_verify(trial, block, length,
                       pattern_seed(trial, other, 0) + (unsigned)trial->integers[trial->rank]);
        untouched_verify(trial, block + length, (size_t)trial->size - length);
    }
}

static void sum_set_up(struct trial *trial)
{
    trial_allocate(trial, sizeof(double), sizeof(double));
}

static void sum_fill(struct trial *trial)
{
    *(double *)trial->send = trial->round + (unsigned)trial->rank;
}

static void sum_verify(const struct trial *trial)
{
    if (*(double *)trial->receive != trial->ranks * (trial->round + (trial->ranks - 1) / 2.0))
        trial_fail(trial, "wrong sum", 0);
}

static void dup_step(struct trial *trial)
{
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Allreduce(trial->send, trial->receive, 1, MPI_DOUBLE, MPI_SUM, copy);
    MPI_Comm_free(&copy);
}

/* Some 20 us, counted in steps and not by the clock, which also runs while others have the CPU. */
static void work_step(struct trial *trial)
{
    static volatile double kept = 1;
    double value = kept;
    for (int i = 0; i < WORK_STEPS; i++)
        value = value * 0.5 + 1;
    kept = value;
    MPI_Allreduce(trial->send, trial->receive, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* Every rank talks to every other, and then all but the first two sleep. */
static void idle_peers_set_up(struct trial *trial)
{
    block_set_up(trial);
    for (int distance = 1; distance < trial->ranks; distance++)
        MPI_Sendrecv(trial->send, trial->size, MPI_BYTE, rank_at(trial, distance), 0,
                     trial->receive, trial->size, MPI_BYTE, rank_at(trial, -distance), 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_split(MPI_COMM_WORLD, trial->rank < 2 ? 0 : MPI_UNDEFINED, 0, &trial->comms[0]);
}

static void idle_peers_step(struct trial *trial)
{
    MPI_Sendrecv(trial->send, trial->size, MPI_BYTE, 1 - trial->rank, 0, trial->receive,
                 trial->size, MPI_BYTE, 1 - trial->rank, 0, trial->comm, MPI_STATUS_IGNORE);
}

static void idle_peers_verify(const struct trial *trial)
{
    pattern_verify(trial, trial->receive, trial->receive_bytes,
                   pattern_seed(trial, 1 - trial->rank, 0));
}

static double idle_peers_measure(struct trial *trial)
{
    /* Longer among many ranks, or their waking alone would keep the CPUs busy. */
    const long nap_ms = trial->validating ? 1 : 100 * (1 + trial->ranks / 64);
    const struct timespec nap = {nap_ms / 1000, nap_ms % 1000 * 1000000};
    double figure = 0;
    if (trial->rank < 2) {
        nanosleep(&nap, NULL);
        trial->comm = trial->comms[0];
        figure = trial_repeat(trial);
    }
    MPI_Request end;
    MPI_Ibarrier(MPI_COMM_WORLD, &end);
    for (int is_over = trial->rank < 2; !is_over; MPI_Test(&end, &is_over, MPI_STATUS_IGNORE))
        nanosleep(&nap, NULL);
    MPI_Wait(&end, MPI_STATUS_IGNORE);
    return figure;
}

#define PATTERN(name_, set_up_, fill_, verify_)                                            \
    .name = #name_, .group = "patterns", .set_up = set_up_##_set_up, .fill = fill_##_fill, \
    .step = name_##_step, .verify = verify_##_verify

const struct benchmark pattern_benchmarks[] = {
    {PATTERN(update, block, trial, block), .element = 1, .sizes = "256k"},
    {PATTERN(backlog, backlog, trial, block), .element = 1, .sizes = "8",
     .tear_down = backlog_tear_down},
    {PATTERN(probe, block, trial, block), .element = 1, .sizes = "4k"},
    {PATTERN(poll, poll, trial, block), .element = 1, .sizes = "256"},
    {PATTERN(fence, fence, trial, block), .element = 1, .sizes = "1k"},
    {PATTERN(uneven, uneven, trial, uneven), .element = 1, .sizes = "256", .has_blocks = true},
    {PATTERN(dup, sum, sum, sum)},
    {PATTERN(work, sum, sum, sum)},
    {PATTERN(idle_peers, idle_peers, trial, idle_peers), .element = 1, .sizes = "8",
     .in_pairs = true, .measure = idle_peers_measure},
    {0},
};
