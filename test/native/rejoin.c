/* The ranks make a row of workers, and call each other on each. Destroying one is not collective:
 * rank 0 does so late, rank 1 only once it has the next, and the others at once. */
#include "test/native/process.h"

enum { WORKERS = 3, LATENESS_US = 200000 };

static void call_next_rank(weft_worker *worker, uint32_t rank, uint32_t size)
{
    weft_endpoint next;
    uint32_t heard = size;
    REQUIRE(weft_recv(worker, 0, 0, &heard, sizeof heard, &heard, NULL) == WEFT_IN_PROGRESS);
    REQUIRE(weft_connect_rank(worker, (rank + 1) % size, WEFT_ERRORS_NONE, NULL, &next) == WEFT_OK);
    weft_status status = weft_send(worker, next, 0, &rank, sizeof rank, NULL, NULL);
    REQUIRE(status == WEFT_OK || status == WEFT_IN_PROGRESS);
    status = weft_flush(worker, next, &heard);
    REQUIRE(status == WEFT_OK || status == WEFT_IN_PROGRESS);
    for (int open = status == WEFT_OK ? 1 : 2; open > 0;) {
        weft_completion done;
        size_t count;
        REQUIRE(weft_wait(worker, &done, 1, &count, 60) == WEFT_OK && count == 1);
        if (done.context == &heard) {
            REQUIRE(done.status == WEFT_OK);
            open--;
        }
    }
    REQUIRE(heard == (rank + size - 1) % size);
}

int main(void)
{
    weft_worker *kept = NULL;
    uint32_t rank, size;
    for (int i = 0; i < WORKERS; i++) {
        weft_worker *worker;
        REQUIRE(weft_worker_create(WEFT_WORKER_JOB, &worker) == WEFT_OK);
        weft_worker_destroy(kept);
        REQUIRE(weft_worker_rank(worker, &rank, &size) == WEFT_OK);
        call_next_rank(worker, rank, size);
        if (rank == 0)
            usleep(LATENESS_US);
        if (rank == 1)
            kept = worker;
        else
            weft_worker_destroy(worker);
    }
    weft_worker_destroy(kept);
    printf("rank %u was called on %d workers\n", rank, WORKERS);
    return 0;
}
