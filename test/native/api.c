/* The everyday use of weft.h, bad input, strangers, and the noticing of dead peers. */
#include <poll.h>
#include <pthread.h>
#include <string.h>

#include "opal/name.h"
#include "test/native/harness.h"
#include "test/native/process.h"

static void every_length_arrives_both_ways(void **state)
{
    static const size_t lengths[] = {0, 1, 8, 48, 49, 4096, 8192, 8193, 65536, 65537, 300001};
    (void)state;
    struct side *a = side_create(), *b = side_create();
    for (weft_error_mode mode = WEFT_ERRORS_NONE; mode <= WEFT_ERRORS_PEER; mode++) {
        const struct link link = join(a, b, mode);
        for (size_t i = 0; i < 2 * opal_count_of(lengths); i++) {
            struct side *from = i % 2 ? b : a, *to = i % 2 ? a : b;
            const size_t length = lengths[i / 2];
            uint8_t *buffer = patterned(length, i);
            const weft_status status = weft_send(from->worker, i % 2 ? link.accepted : link.dialled,
                                                 i, buffer, length, NULL, NULL);
            assert_int_equal(receive(to, i, length).peer, i % 2 ? link.dialled : link.accepted);
            assert_int_equal(status == WEFT_IN_PROGRESS ? next(from, WEFT_SENT).status : status,
                             WEFT_OK);
            release(buffer, length);
        }
    }
}

static void an_endpoint_connects_at_its_first_send(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const weft_endpoint unused = dial(a, b, WEFT_ERRORS_NONE), used = dial(a, b, WEFT_ERRORS_NONE);
    expect_nothing(b);
    assert_int_equal(weft_close(a->worker, unused, WEFT_CLOSE_FLUSH, NULL), WEFT_OK);
    uint8_t byte;
    weft_recv(b->worker, 0, 0, &byte, 1, NULL, NULL);
    send_small(a, used, 1, 1);
    const weft_endpoint accepted = next(b, WEFT_ACCEPTED).peer;
    assert_int_equal(next(b, WEFT_RECEIVED).peer, accepted);
}

static void the_oldest_matching_receive_wins(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct link link = join(a, b, WEFT_ERRORS_NONE);
    weft_recv(b->worker, 0x20, 0xf0, NULL, 0, CONTEXT(0), NULL);
    weft_recv(b->worker, 0x11, ALL, NULL, 0, CONTEXT(1), NULL);
    weft_recv(b->worker, 0x10, 0xf0, NULL, 0, CONTEXT(2), NULL);
    weft_recv(b->worker, 0x11, ALL, NULL, 0, CONTEXT(3), NULL);
    for (uintptr_t i = 1; i <= 3; i++) {
        send_small(a, link.dialled, 0x11, 0);
        assert_ptr_equal(next(b, WEFT_RECEIVED).context, CONTEXT(i));
    }
}

static void sends_and_receives_can_be_canceled(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    const struct link link = join(a, b, WEFT_ERRORS_NONE);
    weft_request request;
    uint8_t *large = patterned(LARGE, 1);
    assert_int_equal(weft_send(a->worker, link.dialled, 1, large, LARGE, NULL, &request),
                     WEFT_IN_PROGRESS);
    assert_int_equal(weft_cancel(a->worker, request), WEFT_OK);
    assert_int_equal(next(a, WEFT_SENT).status, WEFT_ERR_CANCELED);
    assert_int_equal(weft_cancel(a->worker, request), WEFT_ERR_INVALID);

    weft_recv(b->worker, 1, ALL, large, LARGE, NULL, &request);
    expect_nothing(b);
    assert_int_equal(weft_cancel(b->worker, request), WEFT_OK);
    assert_int_equal(next(b, WEFT_RECEIVED).status, WEFT_ERR_CANCELED);
}

static void a_worker_can_talk_to_itself(void **state)
{
    (void)state;
    struct side *a = side_create();
    const weft_endpoint endpoint = dial(a, a, WEFT_ERRORS_PEER);
    send_small(a, endpoint, 1, SMALL);
    send_large(a, endpoint, 2);
    assert_int_equal(receive(a, 1, SMALL).peer, endpoint);
    receive(a, 2, LARGE);
    next(a, WEFT_SENT);
    assert_int_equal(weft_close(a->worker, endpoint, WEFT_CLOSE_FLUSH, NULL), WEFT_IN_PROGRESS);
    assert_int_equal(next(a, WEFT_CLOSED).status, WEFT_OK);
}

static weft_completion sleep_for_completion(weft_worker *worker)
{
    struct pollfd descriptor = {.events = POLLIN};
    weft_completion completion;
    REQUIRE(weft_worker_fd(worker, &descriptor.fd) == WEFT_OK);
    for (size_t count;;) {
        REQUIRE(weft_poll(worker, &completion, 1, &count) == WEFT_OK);
        if (count > 0)
            return completion;
        if (weft_worker_arm(worker) == WEFT_OK)
            REQUIRE(poll(&descriptor, 1, 60000) == 1);
    }
}

enum { ECHOES = 200 };

static void *echo_asleep(void *worker)
{
    const weft_endpoint peer = sleep_for_completion(worker).peer;
    for (int i = 0; i < ECHOES; i++) {
        weft_recv(worker, 1, ALL, NULL, 0, NULL, NULL);
        REQUIRE(sleep_for_completion(worker).kind == WEFT_RECEIVED);
        if (weft_send(worker, peer, 2, NULL, 0, NULL, NULL) == WEFT_IN_PROGRESS)
            REQUIRE(sleep_for_completion(worker).kind == WEFT_SENT);
    }
    return NULL;
}

static void check_descriptor(unsigned flags)
{
    struct side *a = side_create(), *b = side_create_with(flags);
    b->is_stalled = true;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, echo_asleep, b->worker), 0);
    const weft_endpoint endpoint = dial(a, b, WEFT_ERRORS_NONE);
    for (int i = 0; i < ECHOES; i++) {
        send_small(a, endpoint, 1, 0);
        receive(a, 2, 0);
    }
    pthread_join(thread, NULL);

    b->is_stalled = false;
    settle();
    struct pollfd descriptor = {.events = POLLIN};
    weft_worker_fd(b->worker, &descriptor.fd);
    int wakes = 0;
    while (weft_worker_arm(b->worker) != WEFT_OK || poll(&descriptor, 1, 20) != 0) {
        assert_true(++wakes < 10);
        pump();
    }
    weft_completion completion;
    size_t count;
    assert_int_equal(weft_wait(b->worker, &completion, 1, &count, 0.06), WEFT_ERR_TIMEOUT);
}

static void the_descriptor_wakes_a_sleeper_and_only_for_work(void **state)
{
    (void)state;
    check_descriptor(0);
    check_descriptor(WEFT_WORKER_PROGRESS);
}

static void a_worker_can_ask_for_progress_between_calls(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create_with(WEFT_WORKER_PROGRESS);
    b->is_stalled = true;
    assert_true(weft_worker_arm(b->worker) == WEFT_OK && weft_progress(b->worker) == WEFT_OK);
    uint8_t *sent = send_large(b, dial(b, a, WEFT_ERRORS_PEER), 1);
    const weft_endpoint back = await(a, WEFT_ACCEPTED).peer;
    receive(a, 1, LARGE);

    uint8_t *room = pages(LARGE);
    weft_recv(b->worker, 2, ALL, room, LARGE, NULL, NULL);
    uint8_t *answer = send_large(a, back, 2);
    assert_int_equal(next(a, WEFT_SENT).status, WEFT_OK);

    b->is_stalled = false;
    assert_int_equal(await(b, WEFT_SENT).status, WEFT_OK);
    assert_int_equal(await(b, WEFT_RECEIVED).length, LARGE);
    check_pattern(room, LARGE, 2);
    release(sent, LARGE);
    release(room, LARGE);
    release(answer, LARGE);
}

static void wrong_arguments_give_an_error(void **state)
{
    (void)state;
    struct side *a = side_create(), *b = side_create();
    weft_worker *w = a->worker, *unmade;
    weft_endpoint good = dial(a, b, WEFT_ERRORS_PEER), foreign = dial(b, a, WEFT_ERRORS_PEER);
    const void *address;
    size_t length, count;
    weft_completion done;
    weft_endpoint_info info;
    uint32_t rank;
    int fd;
    weft_worker_address(b->worker, &address, &length);
    const weft_status results[] = {
        weft_worker_create(0, NULL),
        weft_worker_create(64, &unmade),
        weft_worker_address(w, NULL, &count),
        weft_worker_rank(NULL, &rank, &rank),
        weft_worker_flush(NULL, NULL),
        weft_worker_fd(NULL, &fd),
        weft_worker_arm(NULL),
        weft_progress(NULL),
        weft_connect(w, NULL, length, WEFT_ERRORS_NONE, NULL, &good),
        weft_connect(w, address, length, (weft_error_mode)7, NULL, &good),
        weft_connect(w, address, length, WEFT_ERRORS_NONE, NULL, NULL),
        weft_endpoint_query(w, foreign, &info),
        weft_endpoint_set_context(w, 0, NULL),
        weft_flush(w, good + 1, NULL),
        weft_close(w, good, (weft_close_mode)7, NULL),
        weft_close(w, UINT64_MAX, WEFT_CLOSE_FLUSH, NULL),
        weft_send(w, good, 0, NULL, 1, NULL, NULL),
        weft_send(w, good, 0, "", SIZE_MAX, NULL, NULL),
        weft_send(w, good ^ UINT64_C(1) << 32, 0, "", 1, NULL, NULL),
        weft_recv(w, 0, 0, NULL, 1, NULL, NULL),
        weft_recv_multi(w, 0, 0, NULL, 0, 0, NULL, NULL),
        weft_cancel(w, good),
        weft_poll(w, &done, 0, &count),
        weft_wait(w, NULL, 1, &count, 0),
    };
    for (size_t i = 0; i < opal_count_of(results); i++)
        if (results[i] != WEFT_ERR_INVALID)
            fail_msg("call %zu gave %s", i, weft_status_text(results[i]));
    assert_int_equal(weft_worker_rank(w, &rank, &rank), WEFT_ERR_UNSUPPORTED);
    assert_int_equal(weft_connect_rank(w, 0, WEFT_ERRORS_NONE, NULL, &good), WEFT_ERR_UNSUPPORTED);
}

static void a_damaged_address_is_refused(void **state)
{
    (void)state;
    struct side *a = side_create();
    const void *address;
    size_t length;
    weft_endpoint endpoint;
    weft_worker_address(a->worker, &address, &length);
    uint8_t *copy = memcpy(pages(length + 1), address, length);
    for (size_t i = 0; i < length; i++) {
        assert_int_equal(weft_connect(a->worker, copy, i, WEFT_ERRORS_NONE, NULL, &endpoint),
                         WEFT_ERR_INVALID);
        copy[i] ^= 1 << i % 8;
        assert_int_equal(weft_connect(a->worker, copy, length, WEFT_ERRORS_NONE, NULL, &endpoint),
                         WEFT_ERR_INVALID);
        copy[i] ^= 1 << i % 8;
    }
    assert_int_equal(weft_connect(a->worker, copy, length + 1, WEFT_ERRORS_NONE, NULL, &endpoint),
                     WEFT_ERR_INVALID);
}

int run_api_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(every_length_arrives_both_ways, end_case),
        cmocka_unit_test_teardown(an_endpoint_connects_at_its_first_send, end_case),
        cmocka_unit_test_teardown(the_oldest_matching_receive_wins, end_case),
        cmocka_unit_test_teardown(sends_and_receives_can_be_canceled, end_case),
        cmocka_unit_test_teardown(a_worker_can_talk_to_itself, end_case),
        cmocka_unit_test_teardown(a_worker_can_ask_for_progress_between_calls, end_case),
        cmocka_unit_test_teardown(the_descriptor_wakes_a_sleeper_and_only_for_work, end_case),
        cmocka_unit_test_teardown(wrong_arguments_give_an_error, end_case),
        cmocka_unit_test_teardown(a_damaged_address_is_refused, end_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* It knows all that is public, the name and where the worker listens, but not the key. */
static void a_stranger_cannot_connect(void **state)
{
    enum { KEY_OFFSET = 24 };
    (void)state;
    struct side *stranger = side_create(), *server = side_create();
    const void *address;
    size_t length;
    weft_worker_address(server->worker, &address, &length);
    uint8_t *forged = memcpy(pages(length), address, length);
    opal_random(forged + KEY_OFFSET, OPAL_KEY_BYTES);
    const uint64_t digest = opal_digest(forged, length - sizeof digest);
    memcpy(forged + length - sizeof digest, &digest, sizeof digest);

    weft_endpoint endpoint;
    weft_recv(server->worker, 0, 0, NULL, 0, NULL, NULL);
    assert_int_equal(
        weft_connect(stranger->worker, forged, length, WEFT_ERRORS_PEER, NULL, &endpoint), WEFT_OK);
    assert_int_equal(weft_send(stranger->worker, endpoint, 0, NULL, 0, NULL, NULL),
                     WEFT_IN_PROGRESS);
    assert_true(await(stranger, WEFT_SENT).status < 0);
    next(stranger, WEFT_FAILED);
    expect_nothing(server);
}

int run_stranger_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_stranger_cannot_connect, end_case)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

static void expect_failure_while_asleep(struct side *side)
{
    const double since = seconds_now();
    assert_int_equal(sleep_for_completion(side->worker).kind, WEFT_FAILED);
    print_message("noticed after %.2f s\n", seconds_now() - since);
}

static void a_stopped_peer_is_alive_and_a_dead_one_is_noticed(void **state)
{
    (void)state;
    struct side *a = side_create();
    const struct victim victim = victim_start(a, 0);
    const char *timeout = getenv("WEFT_MCA_pml_ob1_peer_timeout");
    weft_completion completion;
    size_t count;
    assert_int_equal(
        weft_wait(a->worker, &completion, 1, &count, 1.5 * (timeout ? strtod(timeout, NULL) : 5)),
        WEFT_ERR_TIMEOUT);
    victim_kill(victim);
    expect_failure_while_asleep(a);
}

/* The script cuts the link, which sends no hang-up, when it sees the line, and then answers. */
static void a_cut_link_is_noticed(void **state)
{
    (void)state;
    struct side *idle = side_create(), *closing = side_create(), *beyond = side_create();
    join(idle, beyond, WEFT_ERRORS_PEER);
    const weft_endpoint endpoint = join(closing, beyond, WEFT_ERRORS_PEER).dialled;
    beyond->is_stalled = idle->is_stalled = true;
    print_message("ready for the cut\n");
    assert_int_equal(getchar(), '\n');

    /* The message seems to leave, but the close must not say that it is safe. */
    const weft_status sent = weft_send(closing->worker, endpoint, 1, "", 1, NULL, NULL);
    assert_int_equal(weft_close(closing->worker, endpoint, WEFT_CLOSE_FLUSH, NULL),
                     WEFT_IN_PROGRESS);
    expect_failure_while_asleep(idle);
    if (sent == WEFT_IN_PROGRESS)
        next(closing, WEFT_SENT);
    assert_int_equal(next(closing, WEFT_CLOSED).status, WEFT_ERR_PEER_FAILED);
}

int run_liveness_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_stopped_peer_is_alive_and_a_dead_one_is_noticed, end_case),
        cmocka_unit_test_teardown(a_cut_link_is_noticed, end_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
