/* Times 8-byte messages between two ranks of a job through weft.h: the one-way latency, and the
 * rate of a stream.
 *
 *     cc -O2 ping_pong.c $(pkg-config --cflags --libs weft) -o ping_pong
 *     mpirun -n 2 ./ping_pong none|peer ROUNDS
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <weft.h>

enum { WINDOW = 32 };

static weft_worker *worker;
static weft_endpoint peer;
static long open_sends, open_receives;
static uint64_t outgoing, incoming[WINDOW];

static void require(bool is_true, const char *what)
{
    if (!is_true) {
        fprintf(stderr, "ping_pong: cannot %s\n", what);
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
    weft_completion done[WINDOW];
    size_t count = 0;
    weft_poll(worker, done, WINDOW, &count);
    for (size_t i = 0; i < count; i++) {
        require(done[i].status == WEFT_OK || open_receives == 0, "reach the peer");
        open_sends -= done[i].kind == WEFT_SENT || done[i].kind == WEFT_CLOSED;
        open_receives -= done[i].kind == WEFT_RECEIVED;
        if (done[i].kind == WEFT_ACCEPTED)
            peer = done[i].peer;
    }
}

static void await(const long *open, long at_most)
{
    while (*open > at_most)
        poll_once();
}

static void send_one(void)
{
    const weft_status status = weft_send(worker, peer, 1, &outgoing, sizeof outgoing, NULL, NULL);
    require(status >= 0, "send");
    open_sends += status == WEFT_IN_PROGRESS;
}

static void post_one(long round)
{
    weft_recv(worker, 1, UINT64_MAX, &incoming[round % WINDOW], sizeof *incoming, NULL, NULL);
    open_receives++;
}

static double bounce(bool starts, long rounds)
{
    const double start = now();
    for (long round = 0; round < rounds; round++) {
        if (starts)
            send_one();
        post_one(round);
        await(&open_receives, 0);
        if (!starts)
            send_one();
    }
    return now() - start;
}

static double stream(bool sends, long messages)
{
    const double start = now();
    for (long i = 0; i < messages; i++) {
        await(sends ? &open_sends : &open_receives, WINDOW - 1);
        if (sends)
            send_one();
        else
            post_one(i);
    }
    await(&open_receives, 0);
    bounce(sends, 1);
    return now() - start;
}

int main(int argc, char **argv)
{
    uint32_t rank, size;
    const long rounds = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    require(rounds > 0, "run without a mode, none or peer, and a number of rounds");
    require(weft_worker_create(WEFT_WORKER_JOB, &worker) == WEFT_OK, "make a worker");
    require(weft_worker_rank(worker, &rank, &size) == WEFT_OK && size == 2, "run but as 2 ranks");
    const weft_error_mode mode = strcmp(argv[1], "peer") == 0 ? WEFT_ERRORS_PEER : WEFT_ERRORS_NONE;
    if (rank == 0)
        require(weft_connect_rank(worker, 1, mode, NULL, &peer) == WEFT_OK, "connect");

    bounce(rank == 0, rounds / 10 + 1);
    const double latency = bounce(rank == 0, rounds) / (double)rounds / 2;
    const double rate = (double)rounds * 10 / stream(rank == 0, rounds * 10);
    weft_endpoint_info info;
    if (rank == 0 && weft_endpoint_query(worker, peer, &info) == WEFT_OK)
        printf("%s: %.3f us, %.0f messages/s\n", info.transport, latency * 1e6, rate);
    open_sends += weft_close(worker, peer, WEFT_CLOSE_FLUSH, NULL) == WEFT_IN_PROGRESS;
    await(&open_sends, 0);
    weft_worker_destroy(worker);
    return 0;
}
