/* oob/tcp on loopback. Each end has its own event loop, and the test decides whose turn it is. The
 * linker puts `watched_step` around the transition function, to count crossings and add faults. */
#include <event2/event.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "mca/oob/tcp/wire.h"
#include "opal/clock.h"
#include "opal/net/tcp_connector.h"
#include "test/unit/handshake_variants.h"
#include "test/unit/socket_faults.h"

#include <cmocka.h>

extern const struct mca_component mca_oob_tcp_component;

static enum variant variant;
static struct counts {
    unsigned crossings, loser_told_first, winner_came_first;
} counts;

struct handshake_step real_step(enum handshake_state state, enum handshake_event event,
                                bool higher) __asm__("__real_handshake_step");
struct handshake_step watched_step(enum handshake_state state, enum handshake_event event,
                                   bool higher) __asm__("__wrap_handshake_step");

struct handshake_step watched_step(enum handshake_state state, enum handshake_event event,
                                   bool higher)
{
    if (state == HANDSHAKE_DIALLING || state == HANDSHAKE_CLAIMED) {
        counts.crossings += event == HANDSHAKE_ON_RIVAL;
        counts.winner_came_first += event == HANDSHAKE_ON_RIVAL && !higher;
        counts.loser_told_first += event == HANDSHAKE_ON_NACK || event == HANDSHAKE_ON_CLOSED;
    }
    return vary(variant, real_step(state, event, higher), event);
}

enum { LOW, HIGH, QUEUED = 100, BODY_MAX = 1 << 20 };

static struct event_base *bases[2];
static const struct oob_ops *ops;
static const struct opal_key key = {{42}};
static uint8_t pattern[BODY_MAX + 256];

struct end {
    struct opal_name name;
    struct oob *oob;
    struct end *peer;
    const char *peer_contact;
    size_t unit; /* message i has i % 8 units */
    uint32_t sent, received, losses;
    weft_status loss;
    struct opal_reason reason;
};

static const char *contact_of(void *end, struct opal_name peer)
{
    (void)peer;
    return ((struct end *)end)->peer_contact;
}

static void deliver(void *context, struct opal_name peer, uint32_t tag, const void *body,
                    size_t length)
{
    struct end *end = context;
    assert_true(opal_name_equal(peer, end->peer->name));
    assert_int_equal(end->losses, 0);
    assert_int_equal(tag, end->received++);
    assert_int_equal(length, tag % 8 * end->unit);
    assert_true(memcmp(body, pattern + tag % 256, length) == 0);
}

static void lost(void *context, struct opal_name peer, weft_status status, const char *reason)
{
    struct end *end = context;
    assert_true(opal_name_equal(peer, end->peer->name));
    end->losses++;
    end->loss = opal_fail(&end->reason, status, "%s", reason);
}

static void open_end(struct end *end, int side, uint32_t number)
{
    *end = (struct end){.name = {1, (uint32_t)side << 16 | number, 0}};
    const struct oob_config config = {bases[side], end->name,  key,     60,
                                      end,         contact_of, deliver, lost};
    assert_int_equal(ops->open(&config, &end->oob, NULL), WEFT_OK);
}

static void introduce(struct end *end, struct end *peer, size_t unit)
{
    *end = (struct end){end->name, end->oob, peer, peer->oob->contact, .unit = unit};
}

static void open_pair(struct end ends[2], size_t unit)
{
    open_end(&ends[LOW], LOW, 0);
    open_end(&ends[HIGH], HIGH, 0);
    introduce(&ends[LOW], &ends[HIGH], unit);
    introduce(&ends[HIGH], &ends[LOW], unit);
}

static void close_pair(struct end ends[2])
{
    ops->close(ends[LOW].oob);
    ops->close(ends[HIGH].oob);
}

static weft_status send_one(struct end *end)
{
    const uint32_t tag = end->sent++;
    return ops->send(end->oob, end->peer->name, tag, pattern + tag % 256, tag % 8 * end->unit);
}

static void send_many(struct end *end, unsigned count)
{
    while (count-- > 0)
        assert_int_equal(send_one(end), WEFT_OK);
}

static void turn(int side)
{
    event_base_loop(bases[side], EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

#define RUN_UNTIL(condition)                                                  \
    for (const uint64_t end_ = opal_now_ns() + 60000000000U; !(condition);) { \
        assert_true(opal_now_ns() < end_);                                    \
        turn((int)next_random(2));                                            \
    }

/* The second end dials before it can have heard the first one's IDENT. False if a queue is lost. */
static bool cross(struct end *low, struct end *high)
{
    struct end *ends[2] = {low, high};
    const int first = (int)next_random(2);
    const unsigned crossings = counts.crossings;
    introduce(low, high, 5);
    introduce(high, low, 5);
    send_many(ends[first], QUEUED);
    for (size_t head_start = next_random(4), i = 0; i < head_start; i++)
        turn(i % 2 ? !first : first);
    send_many(ends[!first], QUEUED);
    RUN_UNTIL((low->received == QUEUED && high->received == QUEUED) || low->losses || high->losses);
    assert_true(counts.crossings > crossings);
    if (low->losses || high->losses)
        return false;
    assert_int_equal(ops->link_count(low->oob), 1);
    assert_int_equal(ops->link_count(high->oob), 1);
    ops->hang_up(low->oob, high->name);
    RUN_UNTIL(low->losses && high->losses);
    assert_int_equal(low->received + high->received, 2 * QUEUED);
    return true;
}

/* Crosses each of `count` low ends with each of as many high ones, until a queue is lost. */
static unsigned cross_all(enum variant chosen, unsigned count)
{
    struct end(*ends)[2] = calloc(count, sizeof *ends);
    assert_non_null(ends);
    variant = chosen;
    counts = (struct counts){0};
    for (unsigned i = 0; i < 2 * count; i++)
        open_end(&ends[i / 2][i % 2], (int)(i % 2), i / 2);
    const size_t descriptors = count_descriptors();
    unsigned done = 0;
    while (done < count * count && cross(&ends[done / count][LOW], &ends[done % count][HIGH]))
        done++;
    if (done == count * count)
        RUN_UNTIL(count_descriptors() == descriptors);
    print_message("%u crossed without loss; the loser was told first in %u, and met the winner's "
                  "IDENT first in %u\n",
                  done, counts.loser_told_first, counts.winner_came_first);
    for (unsigned i = 0; i < count; i++)
        close_pair(ends[i]);
    free(ends);
    variant = AS_BUILT;
    return done;
}

static void ten_thousand_crossings_lose_nothing(void **unused)
{
    (void)unused;
    assert_int_equal(cross_all(AS_BUILT, 100), 10000);
    assert_true(counts.loser_told_first > 1000 && counts.winner_came_first > 1000);
}

static void nor_do_crossings_whose_nack_is_lost(void **unused)
{
    (void)unused;
    assert_int_equal(cross_all(NACK_LOST, 20), 400);
    assert_true(counts.loser_told_first > 40);
}

static void a_queue_is_lost_if_end_of_file_is_fatal(void **unused)
{
    (void)unused;
    assert_true(cross_all(EOF_IS_FATAL, 20) < 400);
}

static void short_and_interrupted_calls_resume_at_the_byte(void **unused)
{
    (void)unused;
    socket_faults.longest = 7;
    const unsigned done = cross_all(AS_BUILT, 3);
    socket_faults.longest = 0;
    assert_int_equal(done, 9);
}

static void a_full_socket_shows_in_the_queue_until_it_drains(void **unused)
{
    (void)unused;
    struct end ends[2];
    open_pair(ends, BODY_MAX / 8);
    send_many(&ends[LOW], 1);
    assert_int_equal(ops->queued(ends[LOW].oob, ends[HIGH].name), sizeof(struct oob_tcp_header));
    RUN_UNTIL(ends[HIGH].received == 1);
    send_many(&ends[LOW], QUEUED);
    ops->hang_up(ends[LOW].oob, ends[HIGH].name);
    assert_int_equal(ops->send(ends[LOW].oob, ends[HIGH].name, 0, NULL, 0), WEFT_ERR_NOT_CONNECTED);
    for (int i = 0; i < 100; i++)
        turn(LOW);
    assert_true(ops->queued(ends[LOW].oob, ends[HIGH].name) > 0);
    RUN_UNTIL(ends[LOW].losses);
    assert_int_equal(ends[HIGH].received, QUEUED + 1);
    close_pair(ends);
}

static void a_loss_is_reported_once_and_after_the_last_whole_message(void **unused)
{
    (void)unused;
    struct end ends[2];
    open_pair(ends, BODY_MAX / 8);
    send_many(&ends[LOW], 1);
    RUN_UNTIL(ends[HIGH].received == 1);
    ends[LOW].unit = ends[HIGH].unit = 10;
    send_many(&ends[LOW], 6);
    turn(LOW);
    assert_int_equal(ops->send(ends[LOW].oob, ends[HIGH].name, 7, pattern, BODY_MAX), WEFT_OK);
    socket_faults.longest = 100;
    turn(LOW);
    socket_faults.longest = 0;
    ops->close(ends[LOW].oob);

    send_many(&ends[HIGH], QUEUED);
    RUN_UNTIL(ends[HIGH].losses);
    assert_int_equal(ends[HIGH].received, 7);
    assert_int_equal(ends[HIGH].loss, WEFT_ERR_PEER_FAILED);
    assert_int_equal(send_one(&ends[HIGH]), WEFT_ERR_NOT_CONNECTED);
    turn(HIGH);
    assert_int_equal(ends[HIGH].losses, 1);
    assert_int_equal(ops->link_count(ends[HIGH].oob), 0);
    ops->close(ends[HIGH].oob);
}

static void sends_that_cannot_work_say_why(void **unused)
{
    (void)unused;
    struct end ends[2];
    open_pair(ends, 1);
    struct end *low = &ends[LOW];
    assert_int_equal(ops->send(low->oob, low->name, 0, NULL, 0), WEFT_ERR_INVALID);
    assert_int_equal(ops->send(low->oob, ends[HIGH].name, 0, pattern, OOB_MESSAGE_MAX + 1),
                     WEFT_ERR_LIMIT);
    low->peer_contact = NULL;
    assert_int_equal(send_one(low), WEFT_ERR_NOT_FOUND);
    low->peer_contact = "5000/127.0.0";
    assert_int_equal(send_one(low), WEFT_ERR_INVALID);

    low->peer_contact = low->oob->contact;
    send_many(low, QUEUED);
    RUN_UNTIL(low->losses);
    assert_int_equal(low->loss, WEFT_ERR_UNREACHABLE);
    assert_non_null(strstr(low->reason.text, "127.0.0.1 port"));
    assert_non_null(strstr(low->reason.text, "another process answered"));
    assert_int_equal(ops->queued(low->oob, ends[HIGH].name), 0);
    close_pair(ends);
}

static void send_oversized(void *context, struct opal_name peer, uint32_t flags, int fd)
{
    (void)peer, (void)flags;
    const struct oob_tcp_header header = {0, OOB_MESSAGE_MAX + 1};
    assert_int_equal(opal_socket_send(fd, &header, sizeof header), sizeof header);
    *(int *)context = fd;
}

static void an_oversized_length_ends_the_link_at_once(void **unused)
{
    (void)unused;
    struct end ends[2];
    open_pair(ends, 1);
    int fd = -1;
    struct opal_tcp_connector liar = {0};
    struct opal_contact contact;
    const struct opal_connector_config config = {.base = bases[LOW],
                                                 .self = ends[LOW].name,
                                                 .timeout = 60,
                                                 .context = &fd,
                                                 .established = send_oversized};
    const char *text = ends[HIGH].oob->contact;
    assert_true(opal_contact_parse(text, strlen(text), &contact));
    assert_int_equal(opal_connector_create(&config, &liar.connector), WEFT_OK);
    assert_int_equal(opal_tcp_connector_dial(&liar, ends[HIGH].name, &key, 0, &contact), WEFT_OK);
    RUN_UNTIL(ends[HIGH].losses);
    assert_int_equal(ends[HIGH].loss, WEFT_ERR_PROTOCOL);
    evutil_closesocket(fd);
    opal_tcp_connector_close(&liar);
    close_pair(ends);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_thousand_crossings_lose_nothing),
        cmocka_unit_test(nor_do_crossings_whose_nack_is_lost),
        cmocka_unit_test(a_queue_is_lost_if_end_of_file_is_fatal),
        cmocka_unit_test(short_and_interrupted_calls_resume_at_the_byte),
        cmocka_unit_test(a_full_socket_shows_in_the_queue_until_it_drains),
        cmocka_unit_test(a_loss_is_reported_once_and_after_the_last_whole_message),
        cmocka_unit_test(sends_that_cannot_work_say_why),
        cmocka_unit_test(an_oversized_length_ends_the_link_at_once),
    };
    setenv("WEFT_MCA_oob_tcp_if_include", "127.0.0.1", 1);
    if (mca_init() != WEFT_OK || mca_params_register(mca_oob_tcp_component.params) != WEFT_OK)
        return 1;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (uint8_t)next_random(256);
    ops = mca_oob_tcp_component.ops;
    bases[LOW] = event_base_new();
    bases[HIGH] = event_base_new();
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    event_base_free(bases[LOW]);
    event_base_free(bases[HIGH]);
    return failures;
}
