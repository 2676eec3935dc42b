/* Multi-receive buffers. Each is made inaccessible the moment that it is released. */
#include "test/native/harness.h"
#include "test/native/process.h"

/* Takes tags 0 to 255, and so not those that the harness synchronises with. */
#define MASK (~(uint64_t)0xff)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CAN_FAIL_MALLOC 0
#elif defined(__has_feature)
#define CAN_FAIL_MALLOC (!__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer))
#else
#define CAN_FAIL_MALLOC 1
#endif

/* At 1 the next allocation of this thread fails. */
static _Thread_local unsigned failure_countdown;

#if CAN_FAIL_MALLOC
void *__libc_malloc(size_t size);

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    return failure_countdown && --failure_countdown == 0 ? NULL : __libc_malloc(size);
}
#endif

struct posted {
    struct side *side;
    uint8_t *buffer;
    size_t size;
    weft_request request;
};

struct setting {
    struct side *sender, *receiver;
    weft_endpoint endpoint;
};

static struct setting set_up(void)
{
    struct side *sender = side_create(), *receiver = side_create();
    return (struct setting){sender, receiver, join(sender, receiver, WEFT_ERRORS_PEER).dialled};
}

static struct posted post(struct side *side, size_t size, size_t minimum)
{
    struct posted posted = {side, pages(size), size, 0};
    assert_int_equal(weft_recv_multi(side->worker, 0, MASK, posted.buffer, size, minimum,
                                     posted.buffer, &posted.request),
                     WEFT_IN_PROGRESS);
    return posted;
}

static weft_completion expect_slice(const struct posted *posted, size_t offset, size_t length,
                                    weft_status status, unsigned flags)
{
    const weft_completion slice = await(posted->side, WEFT_RECEIVED);
    assert_ptr_equal(slice.context, posted->buffer);
    assert_int_equal(slice.status, status);
    assert_int_equal((uint8_t *)slice.buffer - posted->buffer, offset);
    assert_int_equal(slice.length, length);
    assert_int_equal(slice.flags, flags);
    if (status == WEFT_OK || status == WEFT_ERR_TRUNCATED)
        check_pattern(slice.buffer, length, slice.tag);
    if (flags & WEFT_RELEASED) {
        release(posted->buffer, posted->size);
        assert_int_equal(weft_cancel(posted->side->worker, posted->request), WEFT_ERR_INVALID);
    }
    return slice;
}

static void slices_are_adjacent_and_the_minimum_stays_posted(void **state)
{
    (void)state;
    const struct setting s = set_up();
    const struct posted first = post(s.receiver, 1000, 100), second = post(s.receiver, 50, 1);
    const size_t lengths[] = {333, 567, 1, 50};
    for (size_t i = 0; i < 4; i++)
        send_small(s.sender, s.endpoint, i, lengths[i]);
    expect_slice(&first, 0, 333, WEFT_OK, 0);
    expect_slice(&first, 333, 567, WEFT_OK, 0);
    expect_slice(&first, 900, 1, WEFT_OK, WEFT_RELEASED);
    assert_int_equal(expect_slice(&second, 0, 50, WEFT_OK, WEFT_RELEASED).tag, 3);
    expect_nothing(s.receiver);
}

static void the_flag_goes_on_the_slice_that_finishes_last(void **state)
{
    (void)state;
    const struct setting s = set_up();
    struct side *other = side_create();
    const struct link quick = join(other, s.receiver, WEFT_ERRORS_PEER);
    send_large(s.sender, s.endpoint, 1);
    synchronise(s.sender, s.endpoint, s.receiver);
    s.sender->is_stalled = true;
    send_small(other, quick.dialled, 2, SMALL);
    synchronise(other, quick.dialled, s.receiver);

    const struct posted posted = post(s.receiver, LARGE + SMALL, 1);
    assert_int_equal(expect_slice(&posted, LARGE, SMALL, WEFT_OK, 0).peer, quick.accepted);
    s.sender->is_stalled = false;
    expect_slice(&posted, 0, LARGE, WEFT_OK, WEFT_RELEASED);
    assert_int_equal(next(s.sender, WEFT_SENT).status, WEFT_OK);
    expect_nothing(s.receiver);
}

static void a_first_message_can_release(void **state)
{
    static const struct {
        size_t size, minimum;
    } buffers[] = {{SMALL, 1}, {SMALL + 9, 10}, {SMALL + 9, 5000}, {SMALL, 0}};
    (void)state;
    const struct setting s = set_up();
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) {
        const struct posted posted = post(s.receiver, buffers[i].size, buffers[i].minimum);
        send_small(s.sender, s.endpoint, i, SMALL);
        expect_slice(&posted, 0, SMALL, WEFT_OK, WEFT_RELEASED);
    }
    const struct posted posted = post(s.receiver, LARGE, 1);
    send_large(s.sender, s.endpoint, 9);
    expect_slice(&posted, 0, LARGE, WEFT_OK, WEFT_RELEASED);
    next(s.sender, WEFT_SENT);
}

static void an_empty_message_takes_no_space(void **state)
{
    (void)state;
    const struct setting s = set_up();
    const struct posted posted = post(s.receiver, SMALL, 0);
    send_small(s.sender, s.endpoint, 1, 0);
    send_small(s.sender, s.endpoint, 2, SMALL);
    expect_slice(&posted, 0, 0, WEFT_OK, 0);
    expect_slice(&posted, 0, SMALL, WEFT_OK, WEFT_RELEASED);
}

static void a_long_message_fills_the_rest_and_retires(void **state)
{
    (void)state;
    const struct setting s = set_up();
    const struct posted first = post(s.receiver, 150, 1), second = post(s.receiver, LARGE / 2, 1);
    const struct posted third = post(s.receiver, SMALL, 1);
    send_small(s.sender, s.endpoint, 1, SMALL);
    send_small(s.sender, s.endpoint, 2, SMALL);
    expect_slice(&first, 0, SMALL, WEFT_OK, 0);
    assert_int_equal(
        expect_slice(&first, SMALL, 50, WEFT_ERR_TRUNCATED, WEFT_RELEASED).message_length, SMALL);
    send_large(s.sender, s.endpoint, 3);
    assert_int_equal(
        expect_slice(&second, 0, LARGE / 2, WEFT_ERR_TRUNCATED, WEFT_RELEASED).message_length,
        LARGE);
    assert_int_equal(next(s.sender, WEFT_SENT).status, WEFT_OK);
    send_small(s.sender, s.endpoint, 4, SMALL);
    expect_slice(&third, 0, SMALL, WEFT_OK, WEFT_RELEASED);
}

static void a_dead_senders_slice_counts_down_too(void **state)
{
    (void)state;
    const struct setting s = set_up();
    for (size_t spare = 0; spare <= SMALL; spare += SMALL) {
        const struct victim victim = victim_start(s.receiver, 1);
        victim_kill(victim);
        const struct posted posted = post(s.receiver, LARGE + spare, 1);
        const weft_completion failed =
            expect_slice(&posted, 0, LARGE, WEFT_ERR_PEER_FAILED, spare ? 0 : WEFT_RELEASED);
        assert_true(failed.peer == victim.endpoint && failed.message_length == LARGE);
        next(s.receiver, WEFT_FAILED);
        if (spare) {
            send_small(s.sender, s.endpoint, 2, spare);
            expect_slice(&posted, LARGE, spare, WEFT_OK, WEFT_RELEASED);
        }
    }
}

static void canceling_an_unused_buffer_releases_it(void **state)
{
    (void)state;
    const struct setting s = set_up();
    const struct posted posted = post(s.receiver, SMALL, 1);
    assert_int_equal(weft_cancel(s.receiver->worker, posted.request), WEFT_OK);
    assert_int_equal(weft_cancel(s.receiver->worker, posted.request), WEFT_OK);
    expect_slice(&posted, 0, 0, WEFT_ERR_CANCELED, WEFT_RELEASED);
    send_small(s.sender, s.endpoint, 1, SMALL);
    expect_nothing(s.receiver);
}

static void a_cancel_leaves_the_flag_to_a_slice_in_flight(void **state)
{
    (void)state;
    const struct setting s = set_up();
    send_large(s.sender, s.endpoint, 1);
    synchronise(s.sender, s.endpoint, s.receiver);
    const struct posted posted = post(s.receiver, 2 * LARGE, 1);
    assert_int_equal(weft_cancel(s.receiver->worker, posted.request), WEFT_OK);
    expect_slice(&posted, LARGE, 0, WEFT_ERR_CANCELED, 0);
    expect_slice(&posted, 0, LARGE, WEFT_OK, WEFT_RELEASED);
    next(s.sender, WEFT_SENT);
}

static void posting_serves_the_waiting_messages_of_every_peer(void **state)
{
    (void)state;
    const struct setting s = set_up();
    struct side *other = side_create();
    const weft_endpoint second = join(other, s.receiver, WEFT_ERRORS_NONE).dialled;
    for (uint64_t tag = 0; tag < 3; tag++)
        send_small(s.sender, s.endpoint, tag, SMALL);
    synchronise(s.sender, s.endpoint, s.receiver);
    for (uint64_t tag = 3; tag < 6; tag++)
        send_small(other, second, tag, SMALL);
    synchronise(other, second, s.receiver);

    const struct posted posted = post(s.receiver, 5 * SMALL, 1);
    for (uint64_t tag = 0; tag < 5; tag++)
        assert_int_equal(
            expect_slice(&posted, tag * SMALL, SMALL, WEFT_OK, tag == 4 ? WEFT_RELEASED : 0).tag,
            tag);
    receive(s.receiver, 5, SMALL);
}

static void without_memory_the_buffer_retires_early(void **state)
{
    (void)state;
    if (!CAN_FAIL_MALLOC)
        skip();
    const struct setting s = set_up();
    send_small(s.sender, s.endpoint, 1, SMALL);
    send_small(s.sender, s.endpoint, 2, SMALL);
    synchronise(s.sender, s.endpoint, s.receiver);
    /* Receives that nothing matches use up the records that the worker has in store. */
    weft_request request;
    for (int i = 0; i < 8; i++)
        weft_recv(s.receiver->worker, 1000, ALL, NULL, 0, NULL, &request);

    failure_countdown = 2;
    const struct posted posted = post(s.receiver, 10 * SMALL, 1);
    assert_int_equal(failure_countdown, 0);
    expect_slice(&posted, 0, SMALL, WEFT_OK, WEFT_RELEASED);
    receive(s.receiver, 2, SMALL);
}

int run_multi_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(the_flag_goes_on_the_slice_that_finishes_last, end_case),
        cmocka_unit_test_teardown(slices_are_adjacent_and_the_minimum_stays_posted, end_case),
        cmocka_unit_test_teardown(a_first_message_can_release, end_case),
        cmocka_unit_test_teardown(an_empty_message_takes_no_space, end_case),
        cmocka_unit_test_teardown(a_long_message_fills_the_rest_and_retires, end_case),
        cmocka_unit_test_teardown(a_dead_senders_slice_counts_down_too, end_case),
        cmocka_unit_test_teardown(canceling_an_unused_buffer_releases_it, end_case),
        cmocka_unit_test_teardown(a_cancel_leaves_the_flag_to_a_slice_in_flight, end_case),
        cmocka_unit_test_teardown(posting_serves_the_waiting_messages_of_every_peer, end_case),
        cmocka_unit_test_teardown(without_memory_the_buffer_retires_early, end_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
