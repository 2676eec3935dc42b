/* Sends and receives of lists, and probes. */
#include <string.h>
#include <sys/uio.h>

#include "test/native/harness.h"
#include "test/native/process.h"

enum { TAG = 5, PIECES = 7, GAP = 3 };

static struct side *sender, *receiver;
static struct link ends;

static int start_case(void **state)
{
    (void)state;
    sender = side_create();
    receiver = side_create();
    ends = join(sender, receiver, WEFT_ERRORS_PEER);
    return 0;
}

/* Uneven pieces, one of them empty, that lie backwards in `memory` with gaps between them. */
static void cut(uint8_t *memory, size_t length, size_t count, struct iovec *list)
{
    uint8_t *end = memory + length + count * GAP;
    for (size_t i = 0; i < count; i++) {
        const size_t piece = i + 1 == count ? length : i == 1 ? 0 : length / 3;
        end -= piece + GAP;
        list[i] = (struct iovec){piece ? end : NULL, piece};
        length -= piece;
    }
}

static void exchange(size_t length, size_t pieces_out, size_t pieces_in, bool is_expected)
{
    const size_t room = length + (size_t)PIECES * GAP;
    uint8_t *out = pages(room), *in = pages(room);
    struct iovec from[PIECES], to[PIECES], list[PIECES];
    cut(out, length, pieces_out, from);
    cut(in, length, pieces_in, to);
    size_t at = 0;
    for (size_t i = 0; i < pieces_out; i++)
        for (size_t j = 0; j < from[i].iov_len; j++)
            ((uint8_t *)from[i].iov_base)[j] = pattern_at(at++, TAG) | 1;

    weft_status sent = WEFT_OK;
    for (int step = 0; step < 2; step++) {
        if (step == is_expected) {
            sent = weft_sendv(sender->worker, ends.dialled, TAG, memcpy(list, from, sizeof list),
                              pieces_out, out, NULL);
            if (!is_expected)
                synchronise(sender, ends.dialled, receiver);
        } else {
            assert_int_equal(weft_recvv(receiver->worker, TAG, ALL, memcpy(list, to, sizeof list),
                                        pieces_in, in, NULL),
                             WEFT_IN_PROGRESS);
        }
        memset(list, 0xff, sizeof list);
    }
    const weft_completion done = next(receiver, WEFT_RECEIVED);
    assert_true(done.status == WEFT_OK && done.length == length && !done.buffer);
    assert_ptr_equal(done.context, in);
    if (sent != WEFT_OK) {
        const weft_completion left = next(sender, WEFT_SENT);
        assert_true(left.status == WEFT_OK && left.context == out && !left.buffer);
    }
    at = 0;
    for (size_t i = 0; i < pieces_in; i++)
        for (size_t j = 0; j < to[i].iov_len; j++)
            REQUIRE(((uint8_t *)to[i].iov_base)[j] == (pattern_at(at++, TAG) | 1));
    for (size_t i = 0; i < room; i++)
        at -= in[i] != 0;
    assert_int_equal(at, 0);
    release(out, room);
    release(in, room);
}

static void each_side_cuts_a_message_as_it_likes(void **state)
{
    (void)state;
    static const size_t lengths[] = {0, SMALL, 2049, 40000, LARGE};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        for (int is_expected = 0; is_expected < 2; is_expected++) {
            exchange(lengths[i], PIECES, 4, is_expected);
            exchange(lengths[i], 1, PIECES, is_expected);
            exchange(lengths[i], 3, 1, is_expected);
        }
    }
}

static void a_short_list_truncates_and_a_posted_one_can_be_canceled(void **state)
{
    (void)state;
    uint8_t bytes[12] = {0};
    const struct iovec list[] = {{bytes, 4}, {bytes + 6, 4}};
    weft_request request;
    weft_recvv(receiver->worker, TAG, ALL, list, 2, NULL, NULL);
    weft_recvv(receiver->worker, TAG, ALL, list, 2, NULL, &request);
    send_small(sender, ends.dialled, TAG, SMALL);
    const weft_completion done = next(receiver, WEFT_RECEIVED);
    assert_true(done.status == WEFT_ERR_TRUNCATED && done.length == 8);
    assert_true(done.message_length == SMALL && bytes[9] == pattern_at(7, TAG) && bytes[10] == 0);
    assert_int_equal(weft_cancel(receiver->worker, request), WEFT_OK);
    assert_int_equal(next(receiver, WEFT_RECEIVED).status, WEFT_ERR_CANCELED);
}

static void bad_lists_are_refused(void **state)
{
    (void)state;
    char byte;
    const struct iovec null = {NULL, 1}, endless[] = {{&byte, PTRDIFF_MAX}, {&byte, 1}};
    assert_int_equal(weft_sendv(sender->worker, ends.dialled, 0, NULL, 1, NULL, NULL),
                     WEFT_ERR_INVALID);
    assert_int_equal(weft_sendv(sender->worker, ends.dialled, 0, &null, 1, NULL, NULL),
                     WEFT_ERR_INVALID);
    assert_int_equal(weft_sendv(sender->worker, 0, 0, NULL, 0, NULL, NULL), WEFT_ERR_INVALID);
    assert_int_equal(weft_recvv(sender->worker, 0, 0, endless, 2, NULL, NULL), WEFT_ERR_INVALID);
}

/* Probes */

static weft_request probe(uint64_t tag, uint64_t mask)
{
    weft_request request;
    assert_int_equal(weft_probe(receiver->worker, tag, mask, CONTEXT(7), &request),
                     WEFT_IN_PROGRESS);
    return request;
}

static void expect_probed(uint64_t tag, size_t length)
{
    const weft_completion found = await(receiver, WEFT_PROBED);
    assert_true(found.status == WEFT_OK && found.context == CONTEXT(7) && found.peer != 0);
    assert_true(found.tag == tag && found.message_length == length);
}

static weft_status receive_probed(weft_request request, uint64_t tag, size_t length)
{
    uint8_t *bytes = pages(length);
    assert_int_equal(weft_recv_probed(receiver->worker, request, bytes, length, bytes),
                     WEFT_IN_PROGRESS);
    assert_int_equal(weft_recv_probed(receiver->worker, request, bytes, length, bytes),
                     WEFT_ERR_INVALID);
    const weft_completion done = await(receiver, WEFT_RECEIVED);
    assert_true(done.context == bytes && done.tag == tag && done.flags == WEFT_RELEASED);
    if (done.status == WEFT_OK)
        check_pattern(bytes, length, tag);
    release(bytes, length);
    return done.status;
}

static void a_probe_reserves_the_oldest_message(void **state)
{
    (void)state;
    const weft_request early = probe(0x10, 0xf0);
    assert_int_equal(weft_recv_probed(receiver->worker, early, NULL, 0, NULL), WEFT_ERR_INVALID);
    send_small(sender, ends.dialled, 0x20, 1);
    uint8_t *large = send_large(sender, ends.dialled, 0x11);
    send_small(sender, ends.dialled, 0x11, SMALL);
    send_small(sender, ends.dialled, 0x11, 3);
    expect_probed(0x11, LARGE);
    synchronise(sender, ends.dialled, receiver);
    const weft_request late = probe(0x11, ALL);
    expect_probed(0x11, SMALL);

    receive(receiver, 0x11, 3);
    receive(receiver, 0x20, 1);
    assert_int_equal(weft_cancel(receiver->worker, late), WEFT_OK);
    assert_int_equal(receive_probed(late, 0x11, SMALL), WEFT_OK);
    assert_int_equal(receive_probed(early, 0x11, LARGE), WEFT_OK);
    assert_int_equal(next(sender, WEFT_SENT).status, WEFT_OK);
    release(large, LARGE);
}

static void a_probe_can_be_canceled_and_its_message_dropped(void **state)
{
    (void)state;
    const weft_request canceled = probe(TAG, ALL), kept = probe(TAG, ALL);
    assert_int_equal(weft_cancel(receiver->worker, canceled), WEFT_OK);
    assert_int_equal(next(receiver, WEFT_PROBED).status, WEFT_ERR_CANCELED);
    assert_int_equal(weft_cancel(receiver->worker, canceled), WEFT_ERR_INVALID);
    uint8_t *large = send_large(sender, ends.dialled, TAG);
    expect_probed(TAG, LARGE);
    assert_int_equal(receive_probed(kept, TAG, 0), WEFT_ERR_TRUNCATED);
    assert_int_equal(next(sender, WEFT_SENT).status, WEFT_OK);
    release(large, LARGE);
    assert_int_equal(weft_probe(receiver->worker, 0, 0, NULL, NULL), WEFT_ERR_INVALID);
}

/* The last two probes are left for weft_worker_destroy. */
static void only_a_whole_probed_message_outlives_its_sender(void **state)
{
    (void)state;
    const weft_request offered = probe(1, ALL), whole = probe(2, ALL);
    probe(3, ALL);
    probe(4, ALL);
    uint8_t *large = send_large(sender, ends.dialled, 1);
    send_small(sender, ends.dialled, 2, SMALL);
    send_small(sender, ends.dialled, 3, SMALL);
    expect_probed(1, LARGE);
    expect_probed(2, SMALL);
    expect_probed(3, SMALL);
    side_destroy(sender);
    release(large, LARGE);
    const weft_status failure = await(receiver, WEFT_FAILED).status;
    assert_int_equal(weft_close(receiver->worker, ends.accepted, WEFT_CLOSE_FORCE, NULL), WEFT_OK);
    settle();
    assert_int_equal(receive_probed(offered, 1, LARGE), failure);
    assert_int_equal(receive_probed(whole, 2, SMALL), WEFT_OK);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, start_case, end_case)

int run_list_tests(void)
{
    static const struct CMUnitTest tests[] = {
        CASE(each_side_cuts_a_message_as_it_likes),
        CASE(a_short_list_truncates_and_a_posted_one_can_be_canceled),
        CASE(bad_lists_are_refused),
        CASE(a_probe_reserves_the_oldest_message),
        CASE(a_probe_can_be_canceled_and_its_message_dropped),
        CASE(only_a_whole_probed_message_outlives_its_sender),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
