/* usage: visitors COUNT
 * A regular calls on a host, then COUNT visitors come and go, and then the regular calls again. By
 * then the host has forgotten the regular's name, which the regular has no way to know. */
#include "test/native/process.h"

static weft_worker *host;

static void call_from(weft_worker *guest)
{
    const void *address;
    size_t length;
    weft_endpoint endpoint;
    int sent = 7, received = 0;
    REQUIRE(weft_worker_address(host, &address, &length) == WEFT_OK);
    REQUIRE(weft_connect(guest, address, length, WEFT_ERRORS_PEER, NULL, &endpoint) == WEFT_OK);
    weft_recv(host, 1, UINT64_MAX, &received, sizeof received, NULL, NULL);
    weft_send(guest, endpoint, 1, &sent, sizeof sent, NULL, NULL);
    REQUIRE(weft_close(guest, endpoint, WEFT_CLOSE_FLUSH, NULL) == WEFT_IN_PROGRESS);
    const double deadline = seconds_now() + 30;
    for (int open = 2, turn = 0; open > 0; turn++) {
        weft_worker *worker = turn % 2 ? host : guest;
        weft_completion done;
        size_t count;
        REQUIRE(seconds_now() < deadline);
        if (weft_wait(worker, &done, 1, &count, 0.001) != WEFT_OK)
            continue;
        REQUIRE(done.status == WEFT_OK);
        open -= done.kind == WEFT_CLOSED;
        if (done.kind == WEFT_PEER_CLOSED)
            open -= weft_close(worker, done.peer, WEFT_CLOSE_FLUSH, NULL) == WEFT_OK;
    }
    REQUIRE(received == sent);
}

int main(int argc, char **argv)
{
    weft_worker *regular;
    REQUIRE(argc == 2 && weft_worker_create(0, &host) == WEFT_OK);
    REQUIRE(weft_worker_create(0, &regular) == WEFT_OK);
    call_from(regular);
    call_from(regular);
    for (long i = strtol(argv[1], NULL, 10); i > 0; i--) {
        weft_worker *visitor;
        REQUIRE(weft_worker_create(0, &visitor) == WEFT_OK);
        call_from(visitor);
        weft_worker_destroy(visitor);
    }
    call_from(regular);
    call_from(regular);
    weft_worker_destroy(regular);
    weft_worker_destroy(host);
    return 0;
}
