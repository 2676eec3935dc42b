/* A weft.h server sends long messages to its client, and asks strict.so at each step how many of
 * its bytes the adapter would let a peer read. */
#include <string.h>

#include "test/native/process.h"

/* Neither end of the message is on a page boundary. */
enum { LENGTH = 300 * 1000, OFFSET = 100, TAG = 1 };

static weft_worker *server, *client;

static weft_completion await(weft_worker *worker, weft_completion_kind kind)
{
    for (;;) {
        weft_completion done;
        size_t count;
        REQUIRE(weft_progress(worker == server ? client : server) == WEFT_OK);
        REQUIRE(weft_poll(worker, &done, 1, &count) == WEFT_OK);
        if (count > 0 && done.kind == kind)
            return done;
        usleep(100);
    }
}

static void report(const char *moment)
{
    fprintf(stderr, "%s: ", moment);
    REQUIRE(access("strict:exposed", F_OK) == 0);
}

static weft_request offer(weft_endpoint endpoint, const char *message)
{
    weft_request request;
    REQUIRE(weft_send(server, endpoint, TAG, message, LENGTH, NULL, &request) == WEFT_IN_PROGRESS);
    report("during a send");
    return request;
}

int main(void)
{
    static char incoming[LENGTH];
    char *message = malloc(OFFSET + LENGTH);
    REQUIRE(message);
    memset(message, 'm', OFFSET + LENGTH);
    const void *address;
    size_t length;
    weft_endpoint to_server;
    REQUIRE(weft_worker_create(0, &server) == WEFT_OK && weft_worker_create(0, &client) == WEFT_OK);
    REQUIRE(weft_worker_address(server, &address, &length) == WEFT_OK);
    REQUIRE(weft_connect(client, address, length, WEFT_ERRORS_PEER, NULL, &to_server) == WEFT_OK);
    REQUIRE(weft_flush(client, to_server, NULL) == WEFT_IN_PROGRESS);
    const weft_endpoint to_client = await(server, WEFT_ACCEPTED).peer;

    offer(to_client, message + OFFSET);
    REQUIRE(weft_recv(client, TAG, UINT64_MAX, incoming, LENGTH, NULL, NULL) == WEFT_IN_PROGRESS);
    REQUIRE(await(server, WEFT_SENT).status == WEFT_OK);
    report("after its end");
    REQUIRE(await(client, WEFT_RECEIVED).status == WEFT_OK);
    REQUIRE(memcmp(incoming, message + OFFSET, LENGTH) == 0);

    REQUIRE(weft_cancel(server, offer(to_client, message + OFFSET)) >= WEFT_OK);
    REQUIRE(await(server, WEFT_SENT).status == WEFT_ERR_CANCELED);
    report("after a cancel");

    offer(to_client, message + OFFSET);
    REQUIRE(weft_close(server, to_client, WEFT_CLOSE_FORCE, NULL) == WEFT_OK);
    REQUIRE(await(server, WEFT_SENT).status == WEFT_ERR_CANCELED);
    report("after a close");

    weft_worker_destroy(client);
    weft_worker_destroy(server);
    free(message);
    return 0;
}
