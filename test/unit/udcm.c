/* udcm's rules: two machines over a network that drops, doubles and reorders their datagrams. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <infiniband/verbs.h>

#include "mca/btl/openib/cookies.h"
#include "mca/btl/openib/udcm_protocol.h"

enum { RESEND_LIMIT = 25, FLIGHT_MAX = 128, PLAIN_RUN = 14 };
enum { ONCE = UDCM_DO_CREATE | UDCM_DO_START | UDCM_DO_UP | UDCM_DO_FAIL };

/* OVERTAKEN waits for the next datagram; LATE until the ends have nothing left to do. */
enum fate { ARRIVES, DROPPED, DOUBLED, OVERTAKEN, LATE, FATES };
enum opening { ONE_DIALS, BOTH_DIAL, SECOND_DIALS_LATE, OPENINGS };

struct datagram {
    int to;
    enum udcm_kind kind;
};

struct network {
    struct udcm_machine ends[2];
    unsigned done[2];
    enum fate fates[FLIGHT_MAX];
    struct datagram flight[FLIGHT_MAX], late[FLIGHT_MAX];
    size_t sent, first, last, late_count;
    bool last_gives_way;
};

static void transmit(struct network *network, struct datagram datagram)
{
    assert_true(network->last + 2 < FLIGHT_MAX);
    const enum fate fate = network->fates[network->sent++];
    if (fate == LATE)
        network->late[network->late_count++] = datagram;
    if (fate == LATE || fate == DROPPED)
        return;
    size_t place = network->last++;
    if (network->last_gives_way && place > network->first) {
        network->flight[place] = network->flight[place - 1];
        place--;
    }
    network->flight[place] = datagram;
    network->last_gives_way = fate == OVERTAKEN;
    if (fate == DOUBLED)
        network->flight[network->last++] = datagram;
}

static void step(struct network *network, int end, unsigned event)
{
    /* udcm.c deals with these two outside the machine. */
    if (event == UDCM_PROBE)
        transmit(network, (struct datagram){!end, UDCM_PROBE_REPLY});
    if (event == UDCM_PROBE_REPLY)
        event = UDCM_ON_ROUTE;
    const unsigned actions = udcm_step(&network->ends[end], event);
    assert_int_equal(actions & network->done[end] & ONCE, 0);
    network->done[end] |= actions;
    if (actions & UDCM_DO_UP) /* it may send at once */
        assert_true(network->done[0] & network->done[1] & UDCM_DO_START);
    for (unsigned kind = 0; kind < UDCM_KINDS; kind++)
        if (actions & udcm_send(kind))
            transmit(network, (struct datagram){!end, kind});
}

static void deliver_next(struct network *network)
{
    const struct datagram datagram = network->flight[network->first++];
    step(network, datagram.to, datagram.kind);
}

static void settle(struct network *network)
{
    for (;;) {
        while (network->first < network->last)
            deliver_next(network);
        if (!udcm_needs_timer(&network->ends[0]) && !udcm_needs_timer(&network->ends[1]))
            return;
        step(network, 0, UDCM_ON_TIMER);
        step(network, 1, UDCM_ON_TIMER);
    }
}

static void connect_ends(struct network *network, enum opening opening)
{
    network->ends[0].resend_limit = network->ends[1].resend_limit = RESEND_LIMIT;
    step(network, 0, UDCM_ON_DIAL);
    for (int i = 0; i < 3 && opening == SECOND_DIALS_LATE && network->first < network->last; i++)
        deliver_next(network);
    if (opening == BOTH_DIAL || opening == SECOND_DIALS_LATE)
        step(network, 1, UDCM_ON_DIAL);
    settle(network);
    for (size_t i = 0; i < network->late_count; i++) {
        step(network, network->late[i].to, network->late[i].kind);
        settle(network);
    }
    for (int end = 0; end < 2; end++) {
        assert_int_equal(network->ends[end].state, UDCM_CONNECTED);
        assert_int_equal(network->done[end] & ONCE, ONCE & ~UDCM_DO_FAIL);
    }
}

static void each_side_sends_four_datagrams_after_the_probes(void **state)
{
    (void)state;
    for (enum opening opening = 0; opening < OPENINGS; opening++) {
        struct network network = {0};
        connect_ends(&network, opening);
        assert_int_equal(network.sent, opening == BOTH_DIAL ? 12 : 10);
    }
}

/* With one fate being ARRIVES, or two, this covers each datagram alone and each pair as well. */
static void any_three_datagrams_may_go_astray(void **state)
{
    (void)state;
    enum { CHOICES = PLAIN_RUN * FATES };
    for (enum opening opening = 0; opening < OPENINGS; opening++)
        for (int a = 0; a < CHOICES; a++)
            for (int b = a; b < CHOICES; b++)
                for (int c = b; c < CHOICES; c++) {
                    struct network network = {0};
                    network.fates[a / FATES] = a % FATES;
                    network.fates[b / FATES] = b % FATES;
                    network.fates[c / FATES] = c % FATES;
                    connect_ends(&network, opening);
                }
}

/* One end is stopped after some datagrams, for longer than the other waits. Of what reaches it
 * meanwhile, only the beginning fits into its queue. */
static void stop_one_end(enum opening opening, int stopped, size_t steps, size_t queue_room)
{
    struct network network = {.ends = {{.resend_limit = 3}, {.resend_limit = 3}}};
    step(&network, 0, UDCM_ON_DIAL);
    if (opening == BOTH_DIAL)
        step(&network, 1, UDCM_ON_DIAL);
    while (network.first < opal_min(steps, network.last))
        deliver_next(&network);
    while (network.first < network.last || udcm_needs_timer(&network.ends[!stopped])) {
        if (network.first == network.last)
            step(&network, !stopped, UDCM_ON_TIMER);
        else if (network.flight[network.first].to == stopped)
            network.late[network.late_count++] = network.flight[network.first++];
        else
            deliver_next(&network);
    }
    for (size_t i = 0; i < opal_min(network.late_count, queue_room); i++)
        step(&network, stopped, network.late[i].kind);
    settle(&network);
    assert_int_equal(network.done[0] & UDCM_DO_UP, network.done[1] & UDCM_DO_UP);
    assert_false((network.done[0] & UDCM_DO_UP) &&
                 ((network.done[0] | network.done[1]) & UDCM_DO_FAIL));
}

static void after_a_stop_both_ends_are_up_or_neither(void **state)
{
    (void)state;
    for (enum opening opening = ONE_DIALS; opening <= BOTH_DIAL; opening++)
        for (size_t steps = 0; steps < PLAIN_RUN; steps++)
            for (size_t queue_room = 0; queue_room < 2 * PLAIN_RUN; queue_room++) {
                stop_one_end(opening, 0, steps, queue_room);
                stop_one_end(opening, 1, steps, queue_room);
            }
}

static struct udcm_machine after(const unsigned *events, size_t count)
{
    struct udcm_machine machine = {.resend_limit = RESEND_LIMIT};
    for (size_t i = 0; i < count; i++)
        udcm_step(&machine, events[i]);
    return machine;
}

#define AFTER(...) \
    after((const unsigned[]){__VA_ARGS__}, opal_count_of(((const unsigned[]){__VA_ARGS__})))

static void complete_may_come_before_connect(void **state)
{
    (void)state;
    struct udcm_machine machine = AFTER(UDCM_ON_DIAL, UDCM_ON_ROUTE);
    assert_int_equal(udcm_step(&machine, UDCM_COMPLETE), 0);
    assert_true(udcm_step(&machine, UDCM_CONNECT) & udcm_send(UDCM_ACK_COMPLETE));
    assert_int_equal(udcm_step(&machine, UDCM_ACK_COMPLETE), UDCM_DO_UP);
}

static void repeats_are_answered_and_change_nothing(void **state)
{
    (void)state;
    struct udcm_machine machine =
        AFTER(UDCM_CONNECT, UDCM_COMPLETE, UDCM_ACK_CONNECT, UDCM_ACK_COMPLETE);
    assert_int_equal(udcm_step(&machine, UDCM_CONNECT),
                     udcm_send(UDCM_ACK_CONNECT) | udcm_send(UDCM_ALREADY));
    assert_int_equal(udcm_step(&machine, UDCM_COMPLETE), udcm_send(UDCM_ACK_COMPLETE));
    static const unsigned ignored[] = {UDCM_ALREADY,  UDCM_ACK_CONNECT, UDCM_ACK_COMPLETE,
                                       UDCM_ON_ROUTE, UDCM_ON_YIELD,    UDCM_ON_DIAL,
                                       UDCM_ON_TIMER};
    for (size_t i = 0; i < opal_count_of(ignored); i++)
        assert_int_equal(udcm_step(&machine, ignored[i]), 0);
    assert_int_equal(machine.state, UDCM_CONNECTED);
    assert_false(udcm_needs_timer(&machine));
}

static void complete_is_repeated_until_it_is_acknowledged(void **state)
{
    (void)state;
    struct udcm_machine machine = AFTER(UDCM_CONNECT, UDCM_ACK_CONNECT, UDCM_COMPLETE);
    for (int tick = 0; tick < RESEND_LIMIT; tick++)
        assert_int_equal(udcm_step(&machine, UDCM_ON_TIMER), udcm_send(UDCM_COMPLETE));
    assert_int_equal(udcm_step(&machine, UDCM_ON_TIMER), UDCM_DO_UP);
}

static void a_side_that_yields_offers_anew(void **state)
{
    (void)state;
    struct udcm_machine machine = AFTER(UDCM_ON_DIAL, UDCM_ON_ROUTE, UDCM_ON_YIELD);
    assert_int_equal(udcm_step(&machine, UDCM_CONNECT) & ONCE, UDCM_DO_CREATE | UDCM_DO_START);
}

static void silence_fails_once_after_the_last_repeat(void **state)
{
    (void)state;
    struct udcm_machine machines[] = {AFTER(UDCM_ON_DIAL), AFTER(UDCM_ON_DIAL, UDCM_ON_ROUTE),
                                      AFTER(UDCM_ON_DIAL, UDCM_ON_ROUTE, UDCM_ACK_CONNECT)};
    const unsigned repeated[] = {udcm_send(UDCM_PROBE), udcm_send(UDCM_CONNECT),
                                 udcm_send(UDCM_CONNECT)};
    for (size_t i = 0; i < opal_count_of(machines); i++) {
        for (int tick = 0; tick < RESEND_LIMIT; tick++)
            assert_int_equal(udcm_step(&machines[i], UDCM_ON_TIMER), repeated[i]);
        assert_int_equal(udcm_step(&machines[i], UDCM_ON_TIMER),
                         UDCM_DO_FAIL | (i > 0 ? udcm_send(UDCM_REJECT) : 0));
        assert_int_equal(udcm_step(&machines[i], UDCM_ON_TIMER), 0);
    }
}

static void a_busy_peer_is_waited_for_while_it_acknowledges(void **state)
{
    (void)state;
    struct udcm_machine machine = AFTER(UDCM_ON_DIAL, UDCM_ON_ROUTE);
    for (int tick = 0; tick < 10 * RESEND_LIMIT; tick++) {
        assert_int_equal(udcm_step(&machine, UDCM_ON_TIMER), udcm_send(UDCM_CONNECT));
        udcm_step(&machine, UDCM_ACK_CONNECT);
    }
}

static void a_reject_fails_the_endpoint_for_good(void **state)
{
    (void)state;
    struct udcm_machine machine = AFTER(UDCM_ON_DIAL);
    assert_int_equal(udcm_step(&machine, UDCM_REJECT), UDCM_DO_FAIL);
    assert_int_equal(udcm_step(&machine, UDCM_REJECT), 0);
    assert_int_equal(udcm_step(&machine, UDCM_CONNECT), udcm_send(UDCM_REJECT));
}

static const struct udcm_datagram request = {.kind = UDCM_CONNECT,
                                             .is_dialling = 1,
                                             .from = {1, 0, 0},
                                             .to = {1, 1, 0},
                                             .epoch = 5,
                                             .terms = {.id = 1, .queues = {{4096, 8}}},
                                             .route = {.count = 1},
                                             .address = {.version = OPENIB_WIRE_VERSION,
                                                         .port_count = 1,
                                                         .queue_count = 1,
                                                         .ports = {{.mtu = IBV_MTU_1024}}}};

static void every_bit_is_under_the_seal(void **state)
{
    (void)state;
    const struct opal_key key = {{1}};
    struct udcm_datagram datagram = request;
    udcm_seal(&datagram, &key);
    assert_true(udcm_is_sealed(&datagram, &key));
    assert_false(udcm_is_sealed(&datagram, &(struct opal_key){{2}}));
    for (size_t bit = 0; bit < 8 * sizeof datagram; bit++) {
        struct udcm_datagram altered = datagram;
        ((uint8_t *)&altered)[bit / 8] ^= 1U << bit % 8;
        assert_false(udcm_is_sealed(&altered, &key));
    }
}

static void malformed_and_misdirected_datagrams_are_refused(void **state)
{
    (void)state;
    struct udcm_datagram parsed;
    assert_true(udcm_parse(&request, sizeof request, request.to, &parsed));
    assert_false(udcm_parse(&request, sizeof request - 1, request.to, &parsed));
    assert_false(udcm_parse(&request, sizeof request, request.from, &parsed));
    struct udcm_datagram bad[] = {request, request, request, request, request,
                                  request, request, request, request};
    bad[0].kind = UDCM_KINDS;
    bad[1].kind = UDCM_COMPLETE; /* with no echo */
    bad[2].generation = 1;       /* with no echo */
    bad[3].address.port_count = OPENIB_RAILS_MAX + 1;
    bad[4].epoch = 0;
    bad[5].from.link = 1;
    bad[6].route.count = OPENIB_RAILS_MAX + 1;
    bad[7].route.theirs[0] = OPENIB_RAILS_MAX;
    bad[8].via = 1;
    for (size_t i = 0; i < opal_count_of(bad); i++)
        assert_false(udcm_parse(&bad[i], sizeof request, request.to, &parsed));
    assert_true(udcm_has_valid_terms(&request, 1));
    assert_false(udcm_has_valid_terms(&request, 2));
}

static void datagrams_of_an_earlier_connection_are_stale(void **state)
{
    (void)state;
    const struct udcm_datagram datagram = {.epoch = 5, .echo = 7};
    assert_true(udcm_is_current(&datagram, 7, 0));
    assert_true(udcm_is_current(&datagram, 7, 5));
    assert_false(udcm_is_current(&datagram, 9, 5));
    assert_false(udcm_is_current(&datagram, 7, 3));
}

static void a_cookie_is_good_once(void **state)
{
    (void)state;
    static struct openib_cookies cookies = {.last = UINT32_MAX - 1};
    const uint32_t old = openib_cookie_issue(&cookies);
    const uint32_t wrapped = openib_cookie_issue(&cookies);
    assert_false(openib_cookie_spend(&cookies, 0));
    assert_false(openib_cookie_spend(&cookies, wrapped + 1));
    assert_true(openib_cookie_spend(&cookies, wrapped));
    assert_false(openib_cookie_spend(&cookies, wrapped));
    for (int i = 0; i < OPENIB_COOKIES_KEPT; i++)
        openib_cookie_issue(&cookies);
    assert_false(openib_cookie_spend(&cookies, old));
    assert_false(openib_cookie_spend(&cookies, wrapped));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_side_sends_four_datagrams_after_the_probes),
        cmocka_unit_test(any_three_datagrams_may_go_astray),
        cmocka_unit_test(after_a_stop_both_ends_are_up_or_neither),
        cmocka_unit_test(a_side_that_yields_offers_anew),
        cmocka_unit_test(complete_may_come_before_connect),
        cmocka_unit_test(repeats_are_answered_and_change_nothing),
        cmocka_unit_test(complete_is_repeated_until_it_is_acknowledged),
        cmocka_unit_test(silence_fails_once_after_the_last_repeat),
        cmocka_unit_test(a_busy_peer_is_waited_for_while_it_acknowledges),
        cmocka_unit_test(a_reject_fails_the_endpoint_for_good),
        cmocka_unit_test(every_bit_is_under_the_seal),
        cmocka_unit_test(malformed_and_misdirected_datagrams_are_refused),
        cmocka_unit_test(datagrams_of_an_earlier_connection_are_stale),
        cmocka_unit_test(a_cookie_is_good_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
