/* How endpoints close and fail. */
#include <string.h>

#include "test/native/harness.h"
#include "test/native/process.h"

static void expect_sent(struct side *side, uint8_t *buffer, weft_status status)
{
    const weft_completion sent = await(side, WEFT_SENT);
    assert_ptr_equal(sent.buffer, buffer);
    assert_int_equal(sent.status, status);
    release(buffer, sent.length);
}

static void flush_close(struct side *side, weft_endpoint endpoint)
{
    assert_int_equal(weft_close(side->worker, endpoint, WEFT_CLOSE_FLUSH, CONTEXT(9)),
                     WEFT_IN_PROGRESS);
}

static void force_close(struct side *side, weft_endpoint endpoint)
{
    assert_int_equal(weft_close(side->worker, endpoint, WEFT_CLOSE_FORCE, NULL), WEFT_OK);
}

static void expect_stale(struct side *side, weft_endpoint endpoint)
{
    weft_endpoint_info info;
    const double deadline = seconds_now() + 60;
    while (weft_endpoint_query(side->worker, endpoint, &info) == WEFT_ERR_NOT_CONNECTED &&
           seconds_now() < deadline)
        pump();
    assert_int_equal(weft_endpoint_query(side->worker, endpoint, &info), WEFT_ERR_INVALID);
}

static void flush_close_follows_earlier_operations(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    for (weft_error_mode mode = WEFT_ERRORS_NONE; mode <= WEFT_ERRORS_PEER; mode++) {
        const struct link link = join(a, b, mode);
        send_small(a, link.dialled, 1, SMALL);
        uint8_t *large = send_large(a, link.dialled, 2);
        flush_close(a, link.dialled);
        expect_nothing(a);

        receive(b, 2, LARGE);
        assert_int_equal(next(a, WEFT_SENT).status, WEFT_OK);
        release(large, LARGE);
        const weft_completion closed = next(a, WEFT_CLOSED);
        assert_true(closed.status == WEFT_OK && closed.context == CONTEXT(9));
        assert_int_equal(next(b, WEFT_PEER_CLOSED).peer, link.accepted);
        flush_close(b, link.accepted);
        assert_int_equal(next(b, WEFT_CLOSED).status, WEFT_OK);
        expect_stale(a, link.dialled);
        expect_stale(b, link.accepted);
        receive(b, 1, SMALL);
    }
}

/* Among them are lengths that wait for their receive and then leave in one go. */
static void a_flush_ends_after_a_send_of_any_length(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct link link = join(a, b, WEFT_ERRORS_PEER);
    for (size_t length = 1000; length < LARGE; length += length / 2) {
        uint8_t *buffer = patterned(length, length);
        const weft_status status =
            weft_send(a->worker, link.dialled, length, buffer, length, NULL, NULL);
        assert_int_equal(weft_flush(a->worker, link.dialled, NULL), WEFT_IN_PROGRESS);
        receive(b, length, length);
        assert_int_equal(status == WEFT_IN_PROGRESS ? next(a, WEFT_SENT).status : status, WEFT_OK);
        assert_int_equal(next(a, WEFT_FLUSHED).status, WEFT_OK);
        release(buffer, length);
    }
}

static void the_peer_keeps_sending_after_a_flush_close(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct link link = join(a, b, WEFT_ERRORS_PEER);
    flush_close(a, link.dialled);
    next(a, WEFT_CLOSED);
    next(b, WEFT_PEER_CLOSED);
    assert_int_equal(weft_close(a->worker, link.dialled, WEFT_CLOSE_FLUSH, NULL),
                     WEFT_ERR_NOT_CONNECTED);
    assert_int_equal(weft_close(a->worker, link.dialled, WEFT_CLOSE_FORCE, NULL),
                     WEFT_ERR_NOT_CONNECTED);
    assert_int_equal(weft_send(a->worker, link.dialled, 1, "", 1, NULL, NULL),
                     WEFT_ERR_NOT_CONNECTED);

    send_small(b, link.accepted, 1, SMALL);
    uint8_t *large = send_large(b, link.accepted, 2);
    receive(a, 1, SMALL);
    receive(a, 2, LARGE);
    expect_sent(b, large, WEFT_OK);
}

static void closes_may_cross(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct link link = join(a, b, WEFT_ERRORS_NONE);
    flush_close(a, link.dialled);
    flush_close(b, link.accepted);
    assert_int_equal(next(a, WEFT_CLOSED).status, WEFT_OK);
    assert_int_equal(next(b, WEFT_CLOSED).status, WEFT_OK);
    expect_stale(a, link.dialled);
    expect_stale(b, link.accepted);
}

static void force_needs_peer_mode(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct link link = join(a, b, WEFT_ERRORS_NONE);
    uint8_t *large = send_large(a, link.dialled, 2);
    assert_int_equal(weft_close(a->worker, link.dialled, WEFT_CLOSE_FORCE, NULL), WEFT_ERR_INVALID);
    assert_int_equal(weft_close(b->worker, link.accepted, WEFT_CLOSE_FORCE, NULL),
                     WEFT_ERR_INVALID);
    receive(b, 2, LARGE);
    expect_sent(a, large, WEFT_OK);
    send_small(b, link.accepted, 1, SMALL);
    receive(a, 1, SMALL);
}

static void force_never_waits_for_the_peer(void **state)
{
    (void)state;
    struct side *a = side_create();
    const struct victim stopped = victim_start(a, 0);
    uint8_t *large = send_large(a, stopped.endpoint, 2);
    force_close(a, stopped.endpoint);
    expect_sent(a, large, WEFT_ERR_CANCELED);
    expect_stale(a, stopped.endpoint);
    victim_kill(stopped);
    expect_nothing(a);
}

/* Sends to a stalled peer until `count` sends are open, which the last few are for want of room. */
static void congest(struct side *side, weft_endpoint endpoint, const uint8_t *bytes, size_t count)
{
    for (size_t open = 0; open < count;)
        open += weft_send(side->worker, endpoint, 1, bytes, 8192, CONTEXT(100 + open), NULL) ==
                WEFT_IN_PROGRESS;
}

static void queued_operations_end_first_and_each_once(void **state)
{
    enum { OPEN = 300 };
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct link link = join(a, b, WEFT_ERRORS_PEER);
    uint8_t *large = send_large(a, link.dialled, 2);
    synchronise(a, link.dialled, b);
    b->is_stalled = true;
    uint8_t *bytes = pages(8192);
    congest(a, link.dialled, bytes, OPEN);
    force_close(a, link.dialled);

    bool has_ended[OPEN] = {false};
    size_t large_ended_at = 0, left = 0;
    for (size_t i = 0; i <= OPEN; i++) {
        const weft_completion sent = next(a, WEFT_SENT);
        /* A transport may have refused one of the first for only a moment. */
        if (sent.status == WEFT_OK && sent.buffer != large && i == left && left < OPEN / 2)
            left++;
        else
            assert_int_equal(sent.status, WEFT_ERR_CANCELED);
        if (sent.buffer == large) {
            large_ended_at = i;
            continue;
        }
        assert_false(has_ended[(uintptr_t)sent.context - 100]);
        has_ended[(uintptr_t)sent.context - 100] = true;
    }
    assert_true(large_ended_at > left);
    expect_nothing(a);
}

static void a_returned_buffer_is_never_touched(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct link link = join(a, b, WEFT_ERRORS_PEER);
    uint8_t *large = send_large(a, link.dialled, 2);
    synchronise(a, link.dialled, b);
    uint8_t *buffer = pages(LARGE);
    assert_int_equal(weft_recv(b->worker, 2, ALL, buffer, LARGE, NULL, NULL), WEFT_IN_PROGRESS);
    force_close(b, link.accepted);
    a->is_stalled = true;
    assert_int_equal(next(b, WEFT_RECEIVED).status, WEFT_ERR_CANCELED);

    /* A device writes to pinned pages, where a fault would not show it. */
    memset(buffer, 0xee, LARGE);
    a->is_stalled = false;
    assert_int_equal(await(a, WEFT_FAILED).peer, link.dialled);
    expect_sent(a, large, WEFT_ERR_PEER_FAILED);
    settle();
    for (size_t i = 0; i < LARGE; i++)
        assert_int_equal(buffer[i], 0xee);
}

static void late_packets_find_nothing(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct link old = join(a, b, WEFT_ERRORS_PEER);
    uint8_t *large = send_large(a, old.dialled, 2);
    synchronise(a, old.dialled, b);
    b->is_stalled = true;
    force_close(a, old.dialled);
    expect_sent(a, large, WEFT_ERR_CANCELED);

    /* The new endpoint and its send take over the slots of the old ones' ids. */
    const weft_endpoint fresh = dial(a, b, WEFT_ERRORS_PEER);
    assert_int_not_equal(fresh, old.dialled);
    large = send_large(a, fresh, 3);
    uint8_t *buffer = pages(LARGE);
    assert_int_equal(weft_recv(b->worker, 2, ALL, buffer, LARGE, NULL, NULL), WEFT_IN_PROGRESS);
    const weft_status late = weft_send(b->worker, old.accepted, 4, "", 1, NULL, NULL);
    assert_int_equal(weft_recv(a->worker, 4, ALL, buffer, 1, NULL, NULL), WEFT_IN_PROGRESS);
    b->is_stalled = false;
    assert_int_equal(await(b, WEFT_RECEIVED).status, WEFT_ERR_PEER_FAILED);
    assert_int_equal(await(b, WEFT_FAILED).peer, old.accepted);
    if (late == WEFT_IN_PROGRESS)
        await(b, WEFT_SENT);
    await(b, WEFT_ACCEPTED);
    expect_nothing(a);
    receive(b, 3, LARGE);
    expect_sent(a, large, WEFT_OK);
}

static void a_failure_is_told_once_and_its_cause_stands(void **state)
{
    (void)state;
    struct side *a = side_create();
    const struct victim victim = victim_start(a, 0);
    assert_int_equal(weft_endpoint_set_context(a->worker, victim.endpoint, CONTEXT(7)), WEFT_OK);
    uint8_t *large = send_large(a, victim.endpoint, 2);
    victim_kill(victim);
    const weft_completion failed = await(a, WEFT_FAILED);
    assert_true(failed.peer == victim.endpoint && failed.context == CONTEXT(7));
    assert_int_equal(failed.status, WEFT_ERR_PEER_FAILED);

    weft_endpoint_info info;
    assert_int_equal(weft_endpoint_query(a->worker, victim.endpoint, &info), WEFT_OK);
    assert_true(info.status == failed.status && info.mode == WEFT_ERRORS_PEER && *info.reason);
    for (int i = 0; i < 2; i++)
        assert_int_equal(weft_send(a->worker, victim.endpoint, 1, "", 1, NULL, NULL),
                         failed.status);
    assert_int_equal(weft_flush(a->worker, victim.endpoint, NULL), WEFT_IN_PROGRESS);
    force_close(a, victim.endpoint);
    expect_sent(a, large, failed.status);
    assert_int_equal(next(a, WEFT_FLUSHED).status, failed.status);
    expect_nothing(a);
    expect_stale(a, victim.endpoint);
}

static void after_close_only_the_close_tells_of_a_failure(void **state)
{
    (void)state;
    struct side *a = side_create();
    const struct victim victim = victim_start(a, 0);
    victim_kill(victim);
    weft_endpoint_info info = {0};
    for (const double deadline = seconds_now() + 60; !info.status && seconds_now() < deadline;) {
        weft_progress(a->worker);
        assert_int_equal(weft_endpoint_query(a->worker, victim.endpoint, &info), WEFT_OK);
    }
    assert_int_equal(info.status, WEFT_ERR_PEER_FAILED);
    flush_close(a, victim.endpoint);
    assert_int_equal(next(a, WEFT_CLOSED).status, WEFT_ERR_PEER_FAILED);
    expect_nothing(a);
    expect_stale(a, victim.endpoint);
}

static void an_unseen_endpoint_is_just_destroyed(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    b->is_stalled = true;
    const weft_endpoint endpoint = dial(a, b, WEFT_ERRORS_PEER);
    weft_flush(a->worker, endpoint, NULL);
    assert_int_equal(next(a, WEFT_FLUSHED).status, WEFT_OK);
    force_close(a, endpoint);
    expect_stale(a, endpoint);

    /* A flush of the worker has something to wait for as long as the endpoint exists. */
    unsigned flushes = 0;
    const double deadline = seconds_now() + 60;
    for (int i = 0; i < 200; i++, usleep(100))
        weft_progress(b->worker);
    for (; weft_worker_flush(b->worker, NULL) == WEFT_IN_PROGRESS; flushes++) {
        assert_true(seconds_now() < deadline);
        for (int i = 0; i < 200; i++, usleep(1000))
            weft_progress(b->worker);
    }
    b->is_stalled = false;
    while (flushes-- > 0)
        next(b, WEFT_FLUSHED);
    expect_nothing(b);
}

static void a_failure_ends_a_flush_close(void **state)
{
    (void)state;
    struct side *a = side_create();
    const struct victim victim = victim_start(a, 0);
    uint8_t *large = send_large(a, victim.endpoint, 2);
    flush_close(a, victim.endpoint);
    victim_kill(victim);
    expect_sent(a, large, WEFT_ERR_PEER_FAILED);
    assert_int_equal(next(a, WEFT_CLOSED).status, WEFT_ERR_PEER_FAILED);
    expect_nothing(a);
}

static void a_force_close_cuts_a_flush_close_short(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct victim stopped = victim_start(a, 0);
    uint8_t *large = send_large(a, stopped.endpoint, 2);
    flush_close(a, stopped.endpoint);
    expect_nothing(a);
    assert_int_equal(weft_close(a->worker, stopped.endpoint, WEFT_CLOSE_FLUSH, NULL),
                     WEFT_ERR_NOT_CONNECTED);
    force_close(a, stopped.endpoint);
    expect_sent(a, large, WEFT_ERR_CANCELED);
    const weft_completion closed = next(a, WEFT_CLOSED);
    assert_true(closed.status == WEFT_ERR_CANCELED && closed.context == CONTEXT(9));
    expect_stale(a, stopped.endpoint);
    victim_kill(stopped);

    const struct link link = join(a, b, WEFT_ERRORS_NONE);
    large = send_large(a, link.dialled, 2);
    flush_close(a, link.dialled);
    assert_int_equal(weft_close(a->worker, link.dialled, WEFT_CLOSE_FORCE, NULL),
                     WEFT_ERR_NOT_CONNECTED);
    receive(b, 2, LARGE);
    expect_sent(a, large, WEFT_OK);
    assert_int_equal(next(a, WEFT_CLOSED).status, WEFT_OK);
    next(b, WEFT_PEER_CLOSED);
}

static void a_worker_flush_survives_a_force_close(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct link doomed = join(a, b, WEFT_ERRORS_PEER);
    const struct link sound = join(a, b, WEFT_ERRORS_PEER);
    uint8_t *lost = send_large(a, doomed.dialled, 2);
    uint8_t *kept = send_large(a, sound.dialled, 3);
    assert_int_equal(weft_worker_flush(a->worker, CONTEXT(5)), WEFT_IN_PROGRESS);
    receive(b, 3, LARGE);
    expect_sent(a, kept, WEFT_OK);
    expect_nothing(a);

    force_close(a, doomed.dialled);
    assert_ptr_equal(next(a, WEFT_SENT).buffer, lost);
    const weft_completion flushed = next(a, WEFT_FLUSHED);
    assert_true(flushed.status == WEFT_OK && flushed.context == CONTEXT(5));
    assert_int_equal(next(b, WEFT_FAILED).peer, doomed.accepted);
}

/* The teardown counts descriptors, and the sanitizer's run the memory. */
static void destroying_a_busy_worker_leaks_nothing(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct link first = join(a, b, WEFT_ERRORS_PEER);
    const struct link second = join(a, b, WEFT_ERRORS_PEER);
    uint8_t *buffers[] = {send_large(a, first.dialled, 2), send_large(a, second.dialled, 3),
                          send_large(a, dial(a, b, WEFT_ERRORS_NONE), 4), pages(LARGE)};
    weft_request request;
    weft_recv_multi(a->worker, 0, 0, buffers[3], LARGE, 1, NULL, &request);
    weft_worker_flush(a->worker, NULL);
    flush_close(a, second.dialled);
    force_close(a, first.dialled);
    side_destroy(a);
    for (size_t i = 0; i < 4; i++)
        release(buffers[i], LARGE);
    await(b, WEFT_FAILED);
    await(b, WEFT_FAILED);
    side_destroy(b);
}

static void only_matched_receives_end_with_their_peer(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct victim victim = victim_start(a, 2);
    uint8_t *waiting = pages(SMALL), *matched = pages(LARGE);
    weft_recv(a->worker, 1, ALL, waiting, SMALL, NULL, NULL);
    victim_kill(victim);
    weft_recv(a->worker, 2, ALL, matched, LARGE, NULL, NULL);
    const weft_completion ended = await(a, WEFT_RECEIVED);
    assert_true(ended.buffer == matched && ended.status == WEFT_ERR_PEER_FAILED);
    release(matched, LARGE);
    next(a, WEFT_FAILED);
    force_close(a, victim.endpoint);
    expect_nothing(a);

    send_small(b, join(b, a, WEFT_ERRORS_PEER).dialled, 1, SMALL);
    assert_ptr_equal(next(a, WEFT_RECEIVED).buffer, waiting);
    check_pattern(waiting, SMALL, 1);
}

static size_t receive_into(struct side *side, uint64_t tag, void *buffer, size_t length)
{
    assert_int_equal(weft_recv(side->worker, tag, ALL, buffer, length, NULL, NULL),
                     WEFT_IN_PROGRESS);
    const weft_completion done = await(side, WEFT_RECEIVED);
    assert_int_equal(done.status, WEFT_OK);
    return done.length;
}

/* Sends its address, and once it has been called there, the id of a child that outlives it. */
int forker_main(void)
{
    struct side *side = side_create();
    const weft_endpoint endpoint = connect_to_parent(side->worker, WEFT_ERRORS_PEER);
    const void *address;
    size_t length;
    weft_worker_address(side->worker, &address, &length);
    weft_send(side->worker, endpoint, 1, address, length, NULL, NULL);
    receive(side, 2, SMALL);
    const pid_t child = fork();
    if (child == 0) {
        sleep(300);
        _exit(0);
    }
    weft_send(side->worker, endpoint, 3, &child, sizeof child, NULL, NULL);
    for (;;)
        settle();
}

static pid_t orphan;

static int end_orphan(void **state)
{
    if (orphan > 0)
        kill(orphan, SIGKILL);
    return end_case(state);
}

static void a_forked_child_does_not_hide_its_parents_death(void **state)
{
    (void)state;
    struct side *a = side_create();
    const pid_t pid = start_role(a->worker, "forker", 0);
    const struct victim parent = {pid, await(a, WEFT_ACCEPTED).peer};
    char address[4096];
    const size_t length = receive_into(a, 1, address, sizeof address);
    weft_endpoint dialled;
    weft_connect(a->worker, address, length, WEFT_ERRORS_PEER, NULL, &dialled);
    send_small(a, dialled, 2, SMALL);
    receive_into(a, 3, &orphan, sizeof orphan);
    expect_nothing(a); /* the fork itself harms no connection */

    victim_kill(parent);
    const weft_endpoint first = next(a, WEFT_FAILED).peer;
    assert_int_equal(first + next(a, WEFT_FAILED).peer, parent.endpoint + dialled);
    weft_connect(a->worker, address, length, WEFT_ERRORS_PEER, NULL, &dialled);
    weft_flush(a->worker, dialled, NULL);
    assert_int_not_equal(await(a, WEFT_FLUSHED).status, WEFT_OK);
    next(a, WEFT_FAILED);
    assert_int_equal(kill(orphan, 0), 0);
}

int run_close_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(flush_close_follows_earlier_operations, end_case),
        cmocka_unit_test_teardown(a_flush_ends_after_a_send_of_any_length, end_case),
        cmocka_unit_test_teardown(the_peer_keeps_sending_after_a_flush_close, end_case),
        cmocka_unit_test_teardown(closes_may_cross, end_case),
        cmocka_unit_test_teardown(force_needs_peer_mode, end_case),
        cmocka_unit_test_teardown(force_never_waits_for_the_peer, end_case),
        cmocka_unit_test_teardown(queued_operations_end_first_and_each_once, end_case),
        cmocka_unit_test_teardown(a_returned_buffer_is_never_touched, end_case),
        cmocka_unit_test_teardown(late_packets_find_nothing, end_case),
        cmocka_unit_test_teardown(a_failure_is_told_once_and_its_cause_stands, end_case),
        cmocka_unit_test_teardown(after_close_only_the_close_tells_of_a_failure, end_case),
        cmocka_unit_test_teardown(an_unseen_endpoint_is_just_destroyed, end_case),
        cmocka_unit_test_teardown(a_failure_ends_a_flush_close, end_case),
        cmocka_unit_test_teardown(a_force_close_cuts_a_flush_close_short, end_case),
        cmocka_unit_test_teardown(a_worker_flush_survives_a_force_close, end_case),
        cmocka_unit_test_teardown(destroying_a_busy_worker_leaks_nothing, end_case),
        cmocka_unit_test_teardown(only_matched_receives_end_with_their_peer, end_case),
        cmocka_unit_test_teardown(a_forked_child_does_not_hide_its_parents_death, end_orphan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
