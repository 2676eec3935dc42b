/* usage: churn CLIENTS
 * Each client connects, sends and closes 50 times, and is then killed with a connection open and a
 * long message offered. The server's memory, mappings and descriptors must stay flat. */
#include <malloc.h>
#include <string.h>
#include <sys/wait.h>

#include "test/native/process.h"

enum { CYCLES = 50, WARM_UP = 4, LAST = 2, UNWANTED = 3, HEAP_SLACK = 32 * 1024 };

static weft_worker *worker;

static weft_completion next(void)
{
    weft_completion done;
    size_t count;
    REQUIRE(weft_wait(worker, &done, 1, &count, 60) == WEFT_OK);
    return done;
}

static int run_client(void)
{
    static char large[1 << 20];
    for (int i = 0; i < CYCLES; i++) {
        const weft_endpoint endpoint = connect_to_parent(worker, WEFT_ERRORS_PEER);
        REQUIRE(weft_send(worker, endpoint, 1, &i, sizeof i, NULL, NULL) == WEFT_IN_PROGRESS);
        REQUIRE(weft_close(worker, endpoint, WEFT_CLOSE_FLUSH, NULL) == WEFT_IN_PROGRESS);
        REQUIRE(next().status == WEFT_OK);
        REQUIRE(next().status == WEFT_OK);
    }
    const weft_endpoint endpoint = connect_to_parent(worker, WEFT_ERRORS_PEER);
    weft_send(worker, endpoint, UNWANTED, large, sizeof large, NULL, NULL);
    weft_send(worker, endpoint, LAST, NULL, 0, NULL, NULL);
    for (;;)
        next();
}

static void serve_one_client(void)
{
    const pid_t client = start_role(worker, "client", 0);
    int value, cycles = 0, open = 0;
    weft_request request;
    weft_recv(worker, LAST, UINT64_MAX, NULL, 0, NULL, NULL);
    weft_recv(worker, 1, UINT64_MAX, &value, sizeof value, NULL, &request);
    for (int killed = 0; !killed || open > 0 || cycles < CYCLES;) {
        const weft_completion done = next();
        open += (done.kind == WEFT_ACCEPTED) - (done.kind == WEFT_CLOSED);
        if (done.kind == WEFT_PEER_CLOSED || done.kind == WEFT_FAILED)
            open -= weft_close(worker, done.peer, WEFT_CLOSE_FLUSH, NULL) == WEFT_OK;
        if (done.kind == WEFT_RECEIVED && done.tag == LAST)
            killed = kill(client, SIGKILL) == 0;
        else if (done.kind == WEFT_RECEIVED && ++cycles < CYCLES)
            weft_recv(worker, 1, UINT64_MAX, &value, sizeof value, NULL, &request);
    }
    REQUIRE(waitpid(client, NULL, 0) == client);
    /* A connection drains a moment after its endpoint is closed. */
    while (weft_worker_flush(worker, NULL) == WEFT_IN_PROGRESS)
        REQUIRE(next().kind == WEFT_FLUSHED);
    weft_progress(worker);
}

struct footprint {
    size_t heap, mappings, descriptors;
};

static struct footprint measure(void)
{
    const struct mallinfo2 heap = mallinfo2();
    struct footprint footprint = {heap.uordblks + heap.hblkhd, 0, open_descriptors()};
    FILE *maps = fopen("/proc/self/maps", "re");
    REQUIRE(maps);
    for (int c; (c = fgetc(maps)) != EOF;)
        footprint.mappings += c == '\n';
    fclose(maps);
    return footprint;
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 2 && weft_worker_create(0, &worker) == WEFT_OK);
    if (strcmp(argv[1], "client") == 0)
        return run_client();
    const long clients = strtol(argv[1], NULL, 10);
    for (int i = 0; i < WARM_UP; i++)
        serve_one_client();
    const struct footprint before = measure();
    for (long i = 0; i < clients; i++)
        serve_one_client();
    const struct footprint after = measure();
    printf("%ld cycles, %ld clients killed: heap %zu -> %zu, mappings %zu -> %zu, descriptors %zu "
           "-> %zu\n",
           clients * CYCLES, clients, before.heap, after.heap, before.mappings, after.mappings,
           before.descriptors, after.descriptors);
    REQUIRE(after.heap <= before.heap + HEAP_SLACK && after.mappings <= before.mappings + 2 &&
            after.descriptors <= before.descriptors);
    weft_worker_destroy(worker);
    return 0;
}
