/* usage: mpirun -n 2 access TEST BYTES WINDOW ROUNDS
 * Times weft.h's one-sided calls on allocated regions, as ucx_perftest's test ucp_TEST does, and
 * prints the microseconds that one takes. TEST is put_lat, put_bw, get, add, fadd, swap or cswap.
 */
#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <weft.h>

enum test { PUT_LAT, PUT_BW, GET, ADD, FADD, SWAP, CSWAP, TESTS };

static weft_worker *worker;
static weft_endpoint peer;
static weft_key theirs;
static long open_operations;
static size_t length;
static char *local;
static bool sleeps; /* a target with nothing to serve, whose CPU may share the origin's core */

static void require(bool is_true, const char *what)
{
    if (!is_true) {
        fprintf(stderr, "access: cannot %s\n", what);
        exit(1);
    }
}

static double now(void)
{
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void poll_once(void)
{
    weft_completion done[32];
    size_t count = 0;
    weft_poll(worker, done, 32, &count);
    struct pollfd watched = {.events = POLLIN};
    if (sleeps && count == 0 && weft_worker_fd(worker, &watched.fd) == WEFT_OK &&
        weft_worker_arm(worker) == WEFT_OK)
        poll(&watched, 1, -1);
    for (size_t i = 0; i < count; i++) {
        if (done[i].kind == WEFT_ACCEPTED)
            peer = done[i].peer;
        else if (done[i].kind != WEFT_FAILED)
            open_operations--;
        require(done[i].status == WEFT_OK || open_operations == 0, "reach the peer");
    }
}

static void started(weft_status status, long window)
{
    require(status >= 0, "start an operation");
    for (open_operations += status == WEFT_IN_PROGRESS; open_operations >= window;)
        poll_once();
}

/* Each side puts when it sees the other's put in its own memory. */
static void bounce(bool starts, _Atomic uint64_t *own, long rounds)
{
    static uint64_t values[4], serial;
    for (long round = 0; round < rounds; round++) {
        uint64_t *value = &values[++serial % 4];
        *value = serial;
        if (starts)
            started(weft_put(worker, peer, &theirs, 0, value, sizeof *value, NULL), 3);
        while (atomic_load_explicit(own, memory_order_acquire) != serial)
            poll_once();
        if (!starts)
            started(weft_put(worker, peer, &theirs, 0, value, sizeof *value, NULL), 3);
    }
}

static void stream(enum test test, long window, long rounds)
{
    const weft_atomic_op op = test == SWAP    ? WEFT_ATOMIC_SWAP
                              : test == CSWAP ? WEFT_ATOMIC_COMPARE_SWAP
                                              : WEFT_ATOMIC_ADD;
    uint64_t *old = test == ADD ? NULL : (void *)local;
    for (long round = 0; round < rounds; round++)
        started(test == PUT_BW ? weft_put(worker, peer, &theirs, 0, local, length, NULL)
                : test == GET  ? weft_get(worker, peer, &theirs, 0, local, length, NULL)
                               : weft_atomic(worker, peer, &theirs, 0, op, 1, 0, old, NULL),
                window);
}

static void exchange_keys(bool is_first, const weft_key *own)
{
    if (is_first)
        started(weft_send(worker, peer, 0, own, sizeof *own, NULL, NULL), 1);
    started(weft_recv(worker, 0, 0, &theirs, sizeof theirs, NULL, NULL), 1);
    if (!is_first)
        started(weft_send(worker, peer, 0, own, sizeof *own, NULL, NULL), 1);
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"put_lat", "put_bw", "get", "add", "fadd", "swap", "cswap"};
    require(argc == 5, "run without TEST BYTES WINDOW ROUNDS");
    enum test test = 0;
    while (test < TESTS && strcmp(names[test], argv[1]) != 0)
        test++;
    length = strtoul(argv[2], NULL, 10);
    const long window = strtol(argv[3], NULL, 10), rounds = strtol(argv[4], NULL, 10);
    require(test < TESTS && length >= 8 && window > 0 && rounds > 0, "use those arguments");

    uint32_t rank, size;
    void *base;
    weft_region region;
    weft_key own;
    require(weft_worker_create(WEFT_WORKER_JOB, &worker) == WEFT_OK, "make a worker");
    require(weft_worker_rank(worker, &rank, &size) == WEFT_OK && size == 2, "run but as 2 ranks");
    local = aligned_alloc(4096, (length + 4095) / 4096 * 4096);
    require(local && weft_allocate(worker, length, 0, &base, &region, &own) == WEFT_OK, "allocate");
    memset(local, 1, length);
    if (rank == 0)
        require(weft_connect_rank(worker, 1, WEFT_ERRORS_PEER, NULL, &peer) == WEFT_OK, "connect");
    exchange_keys(rank == 0, &own);
    weft_endpoint_info info;
    weft_endpoint_query(worker, peer, &info);
    sleeps = rank == 1 && test != PUT_LAT && strcmp(info.transport, "sm") == 0;

    double seconds = 0;
    for (int lap = 0; lap < 2; lap++) { /* the first warms up */
        const double start = now();
        if (test == PUT_LAT)
            bounce(rank == 0, base, lap ? rounds : rounds / 10 + 1);
        else if (rank == 0)
            stream(test, window, lap ? rounds : rounds / 10 + 1);
        started(WEFT_OK, 1);
        seconds = now() - start;
    }
    if (rank == 0)
        printf("%.5f\n", seconds * 1e6 / (double)rounds / (test == PUT_LAT ? 2 : 1));
    exchange_keys(rank == 0, &own);
    started(weft_flush(worker, peer, NULL), 1);
    weft_worker_destroy(worker);
    return 0;
}
