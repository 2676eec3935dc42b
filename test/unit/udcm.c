/* udcm's rules: two machines over a network that drops, doubles and reorders their datagrams. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <infiniband/verbs.h>

#include "mca/btl/openib/tickets.h"
#include "mca/btl/openib/udcm_protocol.h"

enum { RESEND_LIMIT = 25, FLIGHT_MAX = 128, PLAIN_RUN = 12 };
enum { ONCE = UDCM_DO_CREATE | UDCM_DO_START | UDCM_DO_UP | UDCM_DO_FAIL };

/* OVERTAKEN waits for the next datagram; LATE until the ends have nothing left to do. */
enum fate { ARRIVES, DROPPED, DOUBLED, OVERTAKEN, LATE, FATES };
enum opening { ONE_DIALS, BOTH_DIAL, SECOND_DIALS_LATE, WITH_TICKET, OPENINGS };

struct parcel {
    int to;
    enum udcm_kind kind;
};

struct network {
    struct udcm_machine ends[2];
    unsigned done[2];
    enum fate fates[FLIGHT_MAX];
    struct parcel flight[FLIGHT_MAX], late[FLIGHT_MAX];
    size_t sent, first, last, late_count;
    bool last_gives_way;
};

static void transmit(struct network *network, struct parcel parcel)
{
    assert_true(network->last + 2 < FLIGHT_MAX);
    const enum fate fate = network->fates[network->sent++];
    if (fate == LATE)
        network->late[network->late_count++] = parcel;
    if (fate == LATE || fate == DROPPED)
        return;
    size_t place = network->last++;
    if (network->last_gives_way && place > network->first) {
        network->flight[place] = network->flight[place - 1];
        place--;
    }
    network->flight[place] = parcel;
    network->last_gives_way = fate == OVERTAKEN;
    if (fate == DOUBLED)
        network->flight[network->last++] = parcel;
}

static void step(struct network *network, int end, unsigned event)
{
    /* udcm.c answers this before there is a machine. */
    if (event == UDCM_HELLO && network->ends[end].state == UDCM_IDLE)
        transmit(network, (struct parcel){!end, UDCM_TICKET});
    const unsigned actions = udcm_step(&network->ends[end], event);
    assert_int_equal(actions & network->done[end] & ONCE, 0);
    network->done[end] |= actions;
    if (actions & UDCM_DO_UP) /* it may send at once */
        assert_true(network->done[0] & network->done[1] & UDCM_DO_START);
    for (unsigned kind = 0; kind < UDCM_KINDS; kind++)
        if (actions & udcm_send(kind))
            transmit(network, (struct parcel){!end, kind});
}

static void deliver_next(struct network *network)
{
    const struct parcel parcel = network->flight[network->first++];
    step(network, parcel.to, parcel.kind);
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
    step(network, 0, opening == WITH_TICKET ? UDCM_ON_DIAL_FOR_TICKET : UDCM_ON_DIAL);
    if (opening == SECOND_DIALS_LATE && network->first < network->last)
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

static void each_side_sends_four_datagrams(void **state)
{
    (void)state;
    for (enum opening opening = 0; opening < OPENINGS; opening++) {
        struct network network = {0};
        connect_ends(&network, opening);
        assert_int_equal(network.sent, opening == WITH_TICKET ? 10 : 8);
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
    struct udcm_machine machine = AFTER(UDCM_ON_DIAL, UDCM_COMPLETE);
    assert_int_equal(udcm_step(&machine, UDCM_CONNECT) & ONCE, UDCM_DO_START | UDCM_DO_UP);
}

static void repeats_are_answered_and_change_nothing(void **state)
{
    (void)state;
    struct udcm_machine machine =
        AFTER(UDCM_CONNECT, UDCM_COMPLETE, UDCM_ACK_CONNECT, UDCM_ACK_COMPLETE);
    assert_int_equal(udcm_step(&machine, UDCM_CONNECT),
                     udcm_send(UDCM_ACK_CONNECT) | udcm_send(UDCM_ALREADY));
    assert_int_equal(udcm_step(&machine, UDCM_COMPLETE), udcm_send(UDCM_ACK_COMPLETE));
    static const unsigned ignored[] = {UDCM_ALREADY, UDCM_ACK_CONNECT, UDCM_ACK_COMPLETE,
                                       UDCM_TICKET,  UDCM_ON_DIAL,     UDCM_ON_TIMER};
    for (size_t i = 0; i < opal_count_of(ignored); i++)
        assert_int_equal(udcm_step(&machine, ignored[i]), 0);
    assert_int_equal(machine.state, UDCM_CONNECTED);
    assert_false(udcm_needs_timer(&machine));
}

static void a_connected_side_still_repeats_its_complete(void **state)
{
    (void)state;
    struct udcm_machine machine = AFTER(UDCM_CONNECT, UDCM_ACK_CONNECT, UDCM_COMPLETE);
    assert_int_equal(machine.state, UDCM_CONNECTED);
    assert_int_equal(udcm_step(&machine, UDCM_ON_TIMER), udcm_send(UDCM_COMPLETE));
}

static void silence_fails_once_after_the_last_repeat(void **state)
{
    (void)state;
    struct udcm_machine machines[] = {AFTER(UDCM_ON_DIAL), AFTER(UDCM_ON_DIAL, UDCM_ACK_CONNECT),
                                      AFTER(UDCM_ON_DIAL_FOR_TICKET)};
    const unsigned repeated[] = {udcm_send(UDCM_CONNECT), 0, udcm_send(UDCM_HELLO)};
    for (size_t i = 0; i < opal_count_of(machines); i++) {
        for (int tick = 0; tick < RESEND_LIMIT; tick++)
            assert_int_equal(udcm_step(&machines[i], UDCM_ON_TIMER), repeated[i]);
        assert_int_equal(udcm_step(&machines[i], UDCM_ON_TIMER), UDCM_DO_FAIL);
        assert_int_equal(udcm_step(&machines[i], UDCM_ON_TIMER), 0);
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

static const struct udcm_datagram request = {
    .kind = UDCM_CONNECT,
    .is_dialling = 1,
    .from = {1, 0, 0},
    .to = {1, 1, 0},
    .epoch = 5,
    .terms = {1, 4096, 8},
    .address = {.version = OPENIB_WIRE_VERSION, .port_count = 1, .ports = {{.mtu = IBV_MTU_1024}}}};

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
    struct udcm_datagram bad[] = {request, request, request, request, request, request};
    bad[0].kind = UDCM_KINDS;
    bad[1].kind = UDCM_COMPLETE; /* with no echo */
    bad[2].terms.window = 0;
    bad[3].address.port_count = OPENIB_RAILS_MAX + 1;
    bad[4].epoch = 0;
    bad[5].from.link = 1;
    for (size_t i = 0; i < opal_count_of(bad); i++)
        assert_false(udcm_parse(&bad[i], sizeof request, request.to, &parsed));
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

static void a_ticket_is_good_once(void **state)
{
    (void)state;
    static struct openib_tickets tickets = {.last = UINT32_MAX - 1};
    const uint32_t old = openib_ticket_issue(&tickets);
    const uint32_t wrapped = openib_ticket_issue(&tickets);
    assert_false(openib_ticket_spend(&tickets, 0));
    assert_false(openib_ticket_spend(&tickets, wrapped + 1));
    assert_true(openib_ticket_spend(&tickets, wrapped));
    assert_false(openib_ticket_spend(&tickets, wrapped));
    for (int i = 0; i < OPENIB_TICKETS_KEPT; i++)
        openib_ticket_issue(&tickets);
    assert_false(openib_ticket_spend(&tickets, old));
    assert_false(openib_ticket_spend(&tickets, wrapped));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_side_sends_four_datagrams),
        cmocka_unit_test(any_three_datagrams_may_go_astray),
        cmocka_unit_test(complete_may_come_before_connect),
        cmocka_unit_test(repeats_are_answered_and_change_nothing),
        cmocka_unit_test(a_connected_side_still_repeats_its_complete),
        cmocka_unit_test(silence_fails_once_after_the_last_repeat),
        cmocka_unit_test(a_reject_fails_the_endpoint_for_good),
        cmocka_unit_test(every_bit_is_under_the_seal),
        cmocka_unit_test(malformed_and_misdirected_datagrams_are_refused),
        cmocka_unit_test(datagrams_of_an_earlier_connection_are_stale),
        cmocka_unit_test(a_ticket_is_good_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
