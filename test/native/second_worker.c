/* Rank 0 fetches rank 1's address for one worker while another thread waits for rank 1 to make a
 * second. The launcher is stopped for a moment, so that both requests are open at once. */
#include <pthread.h>

#include "test/native/process.h"

enum { SETTLE_US = 200000 };

static void *make_worker(void *unused)
{
    (void)unused;
    weft_worker *worker;
    REQUIRE(weft_worker_create(WEFT_WORKER_JOB, &worker) == WEFT_OK);
    return worker;
}

static void await(weft_worker *worker, const void *context)
{
    weft_completion done;
    size_t count;
    do
        REQUIRE(weft_wait(worker, &done, 1, &count, 60) == WEFT_OK && count == 1);
    while (done.context != context);
    REQUIRE(done.status == WEFT_OK);
}

static weft_worker *send_while_making(weft_worker *first)
{
    static char word[] = "go";
    pthread_t maker;
    weft_endpoint peer;
    REQUIRE(pthread_create(&maker, NULL, make_worker, NULL) == 0);
    usleep(SETTLE_US);
    REQUIRE(kill(getppid(), SIGSTOP) == 0);
    usleep(SETTLE_US);
    const weft_status connected = weft_connect_rank(first, 1, WEFT_ERRORS_NONE, NULL, &peer);
    const weft_status sent =
        connected == WEFT_OK ? weft_send(first, peer, 0, word, sizeof word, NULL, NULL) : connected;
    usleep(SETTLE_US);
    REQUIRE(kill(getppid(), SIGCONT) == 0);
    REQUIRE(sent == WEFT_OK || sent == WEFT_IN_PROGRESS);
    REQUIRE(weft_flush(first, peer, word) == WEFT_IN_PROGRESS);
    await(first, word);
    void *second;
    REQUIRE(pthread_join(maker, &second) == 0);
    return second;
}

static weft_worker *receive_then_make(weft_worker *first)
{
    char word[3];
    REQUIRE(weft_recv(first, 0, 0, word, sizeof word, word, NULL) == WEFT_IN_PROGRESS);
    await(first, word);
    printf("heard %s\n", word);
    return make_worker(NULL);
}

int main(void)
{
    uint32_t rank, size;
    weft_worker *first = make_worker(NULL);
    REQUIRE(weft_worker_rank(first, &rank, &size) == WEFT_OK && size == 2);
    weft_worker_destroy(rank == 0 ? send_while_making(first) : receive_then_make(first));
    weft_worker_destroy(first);
    return 0;
}
