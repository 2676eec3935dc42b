/* Workers for the tests of weft.h. One thread drives them all, so a test stalls a worker simply by
 * not polling it. The BTL comes from the parameter btl. */
#ifndef TEST_NATIVE_HARNESS_H
#define TEST_NATIVE_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>

#include "weft.h"

enum { SMALL = 100, LARGE = 1 << 20, SEEN_MAX = 512, SIDES_MAX = 4 };

#define ALL UINT64_MAX
#define CONTEXT(n) ((void *)(uintptr_t)(n))

struct side {
    weft_worker *worker;
    bool is_stalled;
    weft_completion seen[SEEN_MAX]; /* not yet claimed, oldest first */
    size_t count;
};

/* The two ends of a connection. */
struct link {
    weft_endpoint dialled, accepted;
};

/* A process with a worker, which has connected to a side and waits to be killed. */
struct victim {
    pid_t pid;
    weft_endpoint endpoint;
};

struct side *side_create(void);
struct side *side_create_with(unsigned flags);
void side_destroy(struct side *side);

/* A teardown: fails if a completion was left unclaimed or a descriptor leaked. */
int end_case(void **state);

weft_endpoint dial(struct side *from, struct side *to, weft_error_mode mode);
struct link join(struct side *from, struct side *to, weft_error_mode mode);

/* Polls every side that is not stalled, once. */
void pump(void);

/* Polls for long enough that whatever could happen has. */
void settle(void);

/* Polls until the side has a completion, and claims the oldest, which must be of this kind. */
weft_completion next(struct side *side, weft_completion_kind kind);

/* The same for the oldest of this kind, wherever it stands. */
weft_completion await(struct side *side, weft_completion_kind kind);

void expect_nothing(struct side *side);

/* Mapped pages, so that any touch after release() faults. */
uint8_t *pages(size_t length);
void release(void *buffer, size_t length);
uint8_t *patterned(size_t length, uint64_t tag);
void check_pattern(const void *buffer, size_t length, uint64_t tag);

/* Sends a short patterned message and waits until it has left. */
void send_small(struct side *from, weft_endpoint endpoint, uint64_t tag, size_t length);

/* Starts a patterned send of LARGE bytes, whose context is its tag. */
uint8_t *send_large(struct side *from, weft_endpoint endpoint, uint64_t tag);

/* Receives and checks one patterned message. */
weft_completion receive(struct side *side, uint64_t tag, size_t length);

/* Returns when everything sent on the endpoint so far has reached `to`'s matching. */
void synchronise(struct side *from, weft_endpoint endpoint, struct side *to);

/* With `offer` it has also sent a LARGE message of that tag, and stalled before the bytes. */
struct victim victim_start(struct side *to, uint64_t offer);
void victim_kill(struct victim victim);
int victim_main(uint64_t offer);
int forker_main(void);
int accessor_main(bool puts);

int run_access_tests(void);
int run_list_tests(void);
int run_listen_tests(void);
int run_api_tests(void);
int run_close_tests(void);
int run_credit_tests(void);
int run_multi_tests(void);
int run_stranger_tests(void);
int run_liveness_tests(void);

#endif
