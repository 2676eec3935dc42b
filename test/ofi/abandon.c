/* usage: abandon destroy|kill
 * A worker reads from a stopped peer, outside WEFT_ERRORS_PEER, and then gives the read up: the
 * worker is destroyed, or the peer is killed. Either way the buffer comes back, for good. */
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>

#include "test/native/process.h"

enum { LENGTH = 1 << 20, UNTOUCHED = 0xee };

static uint8_t buffer[LENGTH];

static weft_completion await(weft_worker *worker, weft_completion_kind kind)
{
    weft_completion completion;
    size_t count;
    do
        REQUIRE(weft_wait(worker, &completion, 1, &count, 60) == WEFT_OK);
    while (completion.kind != kind);
    return completion;
}

/* The answer shows that the offer before it has arrived. */
_Noreturn static void offer(weft_worker *worker)
{
    const weft_endpoint parent = connect_to_parent(worker, WEFT_ERRORS_NONE);
    weft_send(worker, parent, 1, buffer, LENGTH, NULL, NULL);
    weft_send(worker, parent, 2, NULL, 0, NULL, NULL);
    weft_recv(worker, 3, UINT64_MAX, NULL, 0, NULL, NULL);
    await(worker, WEFT_RECEIVED);
    (void)raise(SIGSTOP);
    await(worker, WEFT_FAILED);
    _exit(0);
}

int main(int argc, char **argv)
{
    weft_worker *worker;
    REQUIRE(argc > 1 && weft_worker_create(0, &worker) == WEFT_OK);
    if (strcmp(argv[1], "offer") == 0)
        offer(worker);

    const pid_t child = start_role(worker, "offer", 0);
    weft_recv(worker, 2, UINT64_MAX, NULL, 0, NULL, NULL);
    const weft_endpoint peer = await(worker, WEFT_RECEIVED).peer;
    static uint8_t exposed[LENGTH]; /* it stays registered, since nobody receives it */
    weft_send(worker, peer, 4, exposed, LENGTH, NULL, NULL);
    weft_send(worker, peer, 3, NULL, 0, NULL, NULL);
    while (waitpid(child, NULL, WUNTRACED | WNOHANG) == 0)
        usleep(1000);
    REQUIRE(weft_recv(worker, 1, UINT64_MAX, buffer, LENGTH, NULL, NULL) == WEFT_IN_PROGRESS);

    const bool kills = strcmp(argv[1], "kill") == 0;
    if (kills) {
        kill(child, SIGKILL);
        REQUIRE(await(worker, WEFT_RECEIVED).status == WEFT_ERR_PEER_FAILED);
    }
    weft_worker_destroy(worker);
    memset(buffer, UNTOUCHED, LENGTH);
    kill(child, SIGCONT);
    REQUIRE(waitpid(child, NULL, 0) == child);
    for (size_t i = 0; i < LENGTH; i++)
        REQUIRE(buffer[i] == UNTOUCHED);
    return 0;
}
