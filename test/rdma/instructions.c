/* Counts the user-space instructions and doorbells of 8-byte messages, with any MPI library. It
 * needs two ranks in `test/rig/guest --icount`, whose time-stamp counter counts instructions.
 *
 * Soft-RoCE's doorbell is a write(), in which the kernel's driver does its work, so those calls are
 * left out. The ranks take turns through a shared word, and call MPI only when what they wait for
 * has arrived, so no idle polling counts. Nor does a library's own thread, which cannot preempt
 * them. The median over many batches is free of interrupts. */
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WINDOW = 64, WARM_UP = 6, BATCHES = 15 };

static int rank;
static struct turns {
    atomic_int rank;
    atomic_bool are_over; /* one rank is through, and the other may be waiting inside MPI */
} * turns;
static __thread uint64_t left_out, doorbells;
static __thread bool is_counting, is_urgent;
static uint64_t began, counted, overhead;

static uint64_t now(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

__attribute__((visibility("default"))) ssize_t write(int fd, const void *buf, size_t n)
{
    const uint64_t start = now();
    const ssize_t result = syscall(SYS_write, fd, buf, n);
    doorbells++;
    left_out += now() - start;
    return result;
}

static void start(void)
{
    while (turns->rank != rank && !turns->are_over)
        syscall(SYS_sched_yield);
    left_out = 0;
    if (is_urgent)
        sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1});
    is_counting = true;
    began = now();
}

static void stop(int next)
{
    counted += now() - began - left_out - overhead;
    is_counting = false;
    turns->rank = next;
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
}

/* A library that cannot go on without its peer gives up the turn, if it is told to yield. */
__attribute__((visibility("default"))) int sched_yield(void)
{
    if (!is_counting)
        return (int)syscall(SYS_sched_yield);
    stop(!rank);
    start();
    return 0;
}

static void ping_pong(void)
{
    uint64_t word = 0;
    for (int i = 0; i < WINDOW; i++) {
        start();
        MPI_Recv(&word, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&word, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        stop(!rank);
    }
}

static int compare(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* As osu_bw, with the receives posted first. */
static void stream(void)
{
    static uint64_t words[WINDOW];
    MPI_Request requests[WINDOW];
    start();
    if (rank == 0)
        MPI_Recv(words, 8, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < WINDOW; i++)
        if (rank == 0)
            MPI_Isend(&words[i], 8, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(&words[i], 8, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &requests[i]);
    if (rank == 1) {
        MPI_Send(&began, 8, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        stop(!rank);
        start();
    }
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    stop(1);
}

/* Prints what one message costs its sender and its receiver together. */
static void measure(const char *name, void (*batch)(void), int messages)
{
    uint64_t counts[BATCHES], sums[2] = {0};
    for (int i = -WARM_UP; i < BATCHES; i++) {
        counted = 0;
        if (i == 0)
            doorbells = 0;
        is_urgent = i >= 0;
        batch();
        counts[i < 0 ? 0 : i] = counted;
    }
    is_urgent = false;
    turns->are_over = batch == stream;
    qsort(counts, BATCHES, sizeof *counts, compare);
    const uint64_t own[2] = {counts[BATCHES / 2], doorbells};
    if (batch == ping_pong && rank == 1)
        MPI_Recv(counts, 8, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Reduce(own, sums, 2, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%s: %.0f instructions and %.2f doorbells a message (rank 0: %.0f)\n", name,
               (double)sums[0] / messages, (double)sums[1] / messages / BATCHES,
               (double)own[0] / messages);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const int fd = open("/dev/shm/instructions", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, sizeof *turns) != 0 ||
        (turns = mmap(NULL, sizeof *turns, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) ==
            MAP_FAILED)
        MPI_Abort(MPI_COMM_WORLD, 1);
    /* What the counting itself costs. */
    struct turns *shared = turns, own = {rank, false};
    turns = &own;
    for (int i = 0; i < 2; i++) {
        counted = 0;
        start();
        stop(rank);
    }
    overhead = counted;
    turns = shared;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        unlink("/dev/shm/instructions");
        MPI_Send(&began, 8, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        turns->rank = 1;
    }
    measure("ping-pong", ping_pong, 2 * WINDOW);
    measure("stream", stream, WINDOW);
    MPI_Finalize();
    return 0;
}
