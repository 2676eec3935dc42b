/* What unmatched messages may cost a server. Each endpoint of the client counts as one sender. */
#include <malloc.h>

#include "mca/pml/peer.h"
#include "test/native/harness.h"
#include "test/native/process.h"

enum {
    SHARE = 1 << 20,
    TOTAL = 8 << 20,
    ENVELOPE_LIMIT = 400,
    SENDERS = 16, /* whose first windows make half of the total */
    PIECE = 8000, /* eager on every BTL */
    COST = PIECE + PML_CREDIT_OVERHEAD,
    FIRST_PIECES = PML_FIRST_WINDOW / COST,
    SHARE_PIECES = SHARE / COST,
    STRAY = 7
};

static struct side *client, *server;
static uint8_t *piece;
static size_t sent; /* sends that have completed */

static int start_case(void **state)
{
    (void)state;
    client = side_create();
    server = side_create();
    piece = piece ? piece : patterned(PIECE, STRAY);
    sent = 0;
    return 0;
}

static void count_sent(void)
{
    for (; client->count > 0; sent++)
        assert_int_equal(next(client, WEFT_SENT).status, WEFT_OK);
}

static void await_sent(size_t count)
{
    for (; sent < count; sent++)
        assert_int_equal(next(client, WEFT_SENT).status, WEFT_OK);
}

static void send_pieces(weft_endpoint endpoint, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const weft_status status =
            weft_send(client->worker, endpoint, STRAY, piece, PIECE, NULL, NULL);
        assert_true(status == WEFT_OK || status == WEFT_IN_PROGRESS);
        sent += status == WEFT_OK;
    }
}

/* An empty message overtakes no envelope, so afterwards the server has seen all earlier ones. */
static void pass_marker(weft_endpoint endpoint)
{
    static char marker;
    assert_int_equal(weft_recv(server->worker, 0, ALL, NULL, 0, NULL, NULL), WEFT_IN_PROGRESS);
    const weft_status status = weft_send(client->worker, endpoint, 0, NULL, 0, &marker, NULL);
    assert_int_equal(next(server, WEFT_RECEIVED).status, WEFT_OK);
    while (status == WEFT_IN_PROGRESS && next(client, WEFT_SENT).context != &marker)
        sent++;
    count_sent();
}

/* Returns how many of the pieces the server took in without a receive. */
static size_t flood(weft_endpoint endpoint, size_t count)
{
    const size_t before = sent;
    send_pieces(endpoint, count);
    pass_marker(endpoint);
    return sent - before;
}

static void receive_pieces(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        receive(server, STRAY, PIECE);
        count_sent();
    }
}

static size_t heap_in_use(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void a_first_burst_needs_no_help(void **state)
{
    (void)state;
    server->is_stalled = true;
    const weft_endpoint endpoint = dial(client, server, WEFT_ERRORS_PEER);
    for (size_t i = 0; i < 16; i++)
        send_small(client, endpoint, STRAY, SMALL);
    server->is_stalled = false;
    next(server, WEFT_ACCEPTED);
    for (size_t i = 0; i < 16; i++)
        receive(server, STRAY, SMALL);
}

static void a_lone_sender_gets_its_whole_share(void **state)
{
    (void)state;
    const struct link link = join(client, server, WEFT_ERRORS_PEER);
    assert_int_equal(flood(link.dialled, 2 * SHARE_PIECES), SHARE_PIECES);
    receive_pieces(2 * SHARE_PIECES);
    await_sent(2 * SHARE_PIECES);
}

static void the_total_holds_and_nothing_is_lost_or_stalled(void **state)
{
    (void)state;
    struct link links[SENDERS];
    for (size_t i = 0; i < SENDERS; i++)
        links[i] = join(client, server, WEFT_ERRORS_PEER);
    /* A transport may make its own buffers at the first use. */
    assert_true(flood(links[0].dialled, SHARE_PIECES) >= FIRST_PIECES);
    const size_t before = heap_in_use() - sent * COST;
    for (size_t i = 1; i < SENDERS; i++)
        assert_true(flood(links[i].dialled, SHARE_PIECES) >= FIRST_PIECES);
    assert_in_range(sent * COST, TOTAL / 2, TOTAL);
    assert_true(heap_in_use() < before + TOTAL + TOTAL / 4); /* with the client's open sends */

    struct side *other = side_create();
    const struct link link = join(other, server, WEFT_ERRORS_PEER);
    for (size_t i = 0; i < 4 * FIRST_PIECES; i++) {
        uint8_t *bytes = patterned(PIECE, 1);
        const weft_status status =
            weft_send(other->worker, link.dialled, 1, bytes, PIECE, NULL, NULL);
        receive(server, 1, PIECE);
        assert_int_equal(status == WEFT_IN_PROGRESS ? next(other, WEFT_SENT).status : status,
                         WEFT_OK);
        release(bytes, PIECE);
    }
    receive_pieces(SENDERS * SHARE_PIECES);
    await_sent(SENDERS * SHARE_PIECES);
}

/* Returns how many pieces a client can leave behind before it goes. */
static size_t visit(void)
{
    const struct link link = join(client, server, WEFT_ERRORS_PEER);
    const size_t count = flood(link.dialled, FIRST_PIECES);
    weft_close(client->worker, link.dialled, WEFT_CLOSE_FORCE, NULL);
    for (size_t i = count; i < FIRST_PIECES; i++)
        assert_int_equal(next(client, WEFT_SENT).status, WEFT_ERR_CANCELED);
    next(server, WEFT_FAILED);
    weft_close(server->worker, link.accepted, WEFT_CLOSE_FORCE, NULL);
    return count;
}

static void it_also_holds_for_clients_that_come_and_go(void **state)
{
    (void)state;
    size_t left = 0, discarded;
    for (size_t i = 0; i < 3 * SENDERS; i++)
        left += visit();
    assert_in_range(left * COST, TOTAL - PML_FIRST_WINDOW, TOTAL);
    assert_int_equal(visit(), 0);
    assert_int_equal(weft_discard(server->worker, 0, &discarded), WEFT_OK);
    assert_int_equal(discarded, left);

    server->is_stalled = true;
    send_small(client, dial(client, server, WEFT_ERRORS_PEER), STRAY, SMALL);
}

static void idle_senders_give_their_credit_back(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * SENDERS; i++) {
        const size_t total = sent + SHARE_PIECES;
        const weft_endpoint endpoint = join(client, server, WEFT_ERRORS_PEER).dialled;
        assert_true(flood(endpoint, SHARE_PIECES) > FIRST_PIECES);
        receive_pieces(SHARE_PIECES);
        await_sent(total);
    }
}

static void a_refused_sender_gets_credit_when_there_is_some_again(void **state)
{
    (void)state;
    struct link links[SENDERS];
    for (size_t i = 0; i < SENDERS; i++) {
        links[i] = join(client, server, WEFT_ERRORS_PEER);
        flood(links[i].dialled, SHARE_PIECES);
    }
    struct side *other = side_create();
    const weft_endpoint late = join(other, server, WEFT_ERRORS_PEER).dialled;
    client->is_stalled = true;
    struct side *const first = client;
    client = other;
    assert_true(flood(late, FIRST_PIECES) < FIRST_PIECES);

    side_destroy(first);
    for (size_t i = 0; i < SENDERS; i++)
        next(server, WEFT_FAILED);
    flood(late, 1);
    assert_int_equal(flood(late, 1), 0); /* their messages still count */
    assert_int_equal(weft_discard(server->worker, 0, NULL), WEFT_OK);
    flood(late, 1);
    settle();
    assert_int_equal(flood(late, FIRST_PIECES), FIRST_PIECES);
}

static void a_send_that_waits_for_credit_can_be_canceled(void **state)
{
    (void)state;
    const struct link link = join(client, server, WEFT_ERRORS_PEER);
    assert_int_equal(flood(link.dialled, FIRST_PIECES), FIRST_PIECES);
    server->is_stalled = true;
    weft_request request;
    assert_int_equal(weft_send(client->worker, link.dialled, 1, piece, PIECE, NULL, &request),
                     WEFT_IN_PROGRESS);
    assert_int_equal(weft_cancel(client->worker, request), WEFT_OK);
    assert_int_equal(next(client, WEFT_SENT).status, WEFT_ERR_CANCELED);
    send_small(client, link.dialled, 2, SMALL);

    send_pieces(link.dialled, 1);
    assert_int_equal(weft_close(client->worker, link.dialled, WEFT_CLOSE_FLUSH, NULL),
                     WEFT_IN_PROGRESS);
    expect_nothing(client);
    server->is_stalled = false;
    await_sent(FIRST_PIECES + 1);
    assert_int_equal(next(client, WEFT_CLOSED).status, WEFT_OK);
    next(server, WEFT_PEER_CLOSED);
    receive(server, 2, SMALL);
}

static void expect_failure(weft_endpoint endpoint, weft_status status, const char *words)
{
    const weft_completion failed = next(server, WEFT_FAILED);
    assert_true(failed.peer == endpoint && failed.status == status);
    weft_endpoint_info info;
    assert_int_equal(weft_endpoint_query(server->worker, endpoint, &info), WEFT_OK);
    assert_non_null(strstr(info.reason, words));
}

/* The way in for tests that stand for a faulty client. A worker starts with its engine. */
static struct pml_peer *peer_behind(weft_endpoint dialled)
{
    return pml_id_find(&((const struct pml_engine *)client->worker)->peer_ids, dialled);
}

static void send_frame(weft_endpoint dialled, enum pml_frame frame)
{
    const struct pml_peer *peer = peer_behind(dialled);
    const weft_status status =
        peer->send(peer->endpoint, pml_envelope(frame, 0, PML_CONTEXT_NO_TEAM, STRAY), "");
    assert_true(status == WEFT_OK || status == WEFT_IN_PROGRESS);
}

static void an_overdraft_fails_only_that_endpoint(void **state)
{
    (void)state;
    struct side *other = side_create();
    const struct link sound = join(other, server, WEFT_ERRORS_PEER);
    const struct link link = join(client, server, WEFT_ERRORS_PEER);
    peer_behind(link.dialled)->credit.available = TOTAL;
    send_pieces(link.dialled, FIRST_PIECES + 1);
    expect_failure(link.accepted, WEFT_ERR_PROTOCOL, "eager credit");
    side_destroy(client);
    for (size_t i = 0; i < FIRST_PIECES; i++)
        receive(server, STRAY, PIECE);
    synchronise(other, sound.dialled, server);
}

static void so_do_too_many_envelopes(void **state)
{
    (void)state;
    const struct link link = join(client, server, WEFT_ERRORS_PEER);
    uint8_t *large = pages(LARGE);
    for (size_t i = 0; i < ENVELOPE_LIMIT; i++)
        weft_send(client->worker, link.dialled, STRAY, large, LARGE, NULL, NULL);
    pass_marker(link.dialled);
    weft_send(client->worker, link.dialled, STRAY, large, LARGE, NULL, NULL);
    expect_failure(link.accepted, WEFT_ERR_LIMIT, "pml_ob1_envelope_limit");
    side_destroy(client);
}

static void and_a_close_that_is_not_the_end(void **state)
{
    static const struct {
        enum pml_frame first, second;
        const char *words;
    } faults[] = {{PML_CLOSE, PML_EAGER, "after its close"},
                  {PML_CLOSE, PML_CREDIT_REQUEST, "after it had closed"},
                  {PML_OFFER, PML_CLOSE, "before the end"}};
    (void)state;
    for (size_t i = 0; i < opal_count_of(faults); i++) {
        const struct link link = join(client, server, WEFT_ERRORS_PEER);
        send_frame(link.dialled, faults[i].first);
        send_frame(link.dialled, faults[i].second);
        if (faults[i].first == PML_CLOSE)
            next(server, WEFT_PEER_CLOSED);
        expect_failure(link.accepted, WEFT_ERR_PROTOCOL, faults[i].words);
        next(client, WEFT_FAILED);
    }
}

static size_t discard(weft_endpoint endpoint)
{
    size_t count;
    assert_int_equal(weft_discard(server->worker, endpoint, &count), WEFT_OK);
    return count;
}

static void only_a_gone_peers_messages_are_discarded(void **state)
{
    enum { LIVE, CLOSED, FAILED, STALE, LINKS };
    (void)state;
    struct link links[LINKS];
    for (size_t i = 0; i < LINKS; i++) {
        links[i] = join(client, server, WEFT_ERRORS_PEER);
        assert_int_equal(flood(links[i].dialled, 10 + i), 10 + i);
    }
    size_t count = 99;
    assert_int_equal(weft_discard(NULL, 0, &count), WEFT_ERR_INVALID);
    assert_int_equal(weft_discard(server->worker, links[LIVE].accepted, &count), WEFT_ERR_INVALID);
    assert_true(count == 99 && discard(0) == 0);

    weft_close(client->worker, links[CLOSED].dialled, WEFT_CLOSE_FLUSH, NULL);
    next(client, WEFT_CLOSED);
    next(server, WEFT_PEER_CLOSED);
    weft_close(client->worker, links[FAILED].dialled, WEFT_CLOSE_FORCE, NULL);
    next(server, WEFT_FAILED);
    weft_close(server->worker, links[STALE].accepted, WEFT_CLOSE_FORCE, NULL);
    next(client, WEFT_FAILED);

    const size_t before = heap_in_use();
    assert_int_equal(discard(links[STALE].accepted), 10 + STALE);
    assert_int_equal(discard(links[STALE].accepted), 0);
    assert_int_equal(discard(links[CLOSED].accepted), 10 + CLOSED);
    assert_int_equal(discard(0), 10 + FAILED);
    assert_true(before == 0 || heap_in_use() + 30 * PIECE < before); /* 0 under a sanitizer */
    for (size_t i = 0; i < 10 + LIVE; i++)
        assert_int_equal(receive(server, STRAY, PIECE).peer, links[LIVE].accepted);
    weft_recv(server->worker, 0, 0, piece, PIECE, NULL, NULL);
    expect_nothing(server);
}

static void set_parameter(const char *variable, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    setenv(variable, text, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_case, end_case)

int run_credit_tests(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_first_burst_needs_no_help),
        TEST(a_lone_sender_gets_its_whole_share),
        TEST(the_total_holds_and_nothing_is_lost_or_stalled),
        TEST(it_also_holds_for_clients_that_come_and_go),
        TEST(idle_senders_give_their_credit_back),
        TEST(a_refused_sender_gets_credit_when_there_is_some_again),
        TEST(a_send_that_waits_for_credit_can_be_canceled),
        TEST(an_overdraft_fails_only_that_endpoint),
        TEST(so_do_too_many_envelopes),
        TEST(and_a_close_that_is_not_the_end),
        TEST(only_a_gone_peers_messages_are_discarded),
    };
    set_parameter("WEFT_MCA_pml_ob1_eager_credit", SHARE);
    set_parameter("WEFT_MCA_pml_ob1_eager_credit_total", TOTAL);
    set_parameter("WEFT_MCA_pml_ob1_envelope_limit", ENVELOPE_LIMIT);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
