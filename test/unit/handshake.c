/* The handshake's rules, without a socket: its messages, and every order of its events. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "test/unit/handshake_variants.h"

#include <cmocka.h>

/* Messages */

static const struct opal_key key = {{1, 2, 3}};
static const struct opal_name dialler = {7, 1, 5};
static const struct opal_name listener = {7, 2, 5};

static struct handshake_message message_of(enum handshake_type type)
{
    struct handshake_message message = {.listener = {listener.world, listener.rank, 0}};
    if (type == HANDSHAKE_NOTHING)
        return message;
    message = (struct handshake_message){
        .flags = 1, .dialler = dialler, .listener = listener, .dialler_nonce = {9}};
    message.listener_nonce[0] = type > HANDSHAKE_HELLO;
    handshake_seal(&message, type, &key);
    return message;
}

static enum handshake_verdict judge(enum handshake_type last_type, struct handshake_message next,
                                    size_t length)
{
    const struct handshake_message before = message_of(last_type);
    struct handshake_message last = before;
    const enum handshake_verdict verdict = handshake_parse(&next, length, &key, &last);
    assert_memory_equal(&last, verdict == HANDSHAKE_VALID ? &next : &before, sizeof last);
    return verdict;
}

enum { WHOLE = sizeof(struct handshake_message) };

static void only_the_next_type_is_valid(void **unused)
{
    (void)unused;
    static const unsigned successors[HANDSHAKE_STRANGER + 1] = {
        [HANDSHAKE_NOTHING] = 1 << HANDSHAKE_HELLO,
        [HANDSHAKE_HELLO] = 1 << HANDSHAKE_CHALLENGE,
        [HANDSHAKE_CHALLENGE] = 1 << HANDSHAKE_IDENT,
        [HANDSHAKE_IDENT] = 1 << HANDSHAKE_ACCEPT | 1 << HANDSHAKE_NACK};
    for (unsigned last = 0; last <= HANDSHAKE_STRANGER; last++)
        for (unsigned next = 0; next <= HANDSHAKE_STRANGER + 1; next++)
            assert_int_equal(judge(last, message_of(next), WHOLE) == HANDSHAKE_VALID,
                             successors[last] >> next & 1);
}

static void no_bit_may_change_and_no_byte_be_missing(void **unused)
{
    (void)unused;
    for (unsigned last = HANDSHAKE_NOTHING; last <= HANDSHAKE_IDENT; last++) {
        for (size_t length = 0; length < WHOLE; length++)
            assert_int_equal(judge(last, message_of(last + 1), length), HANDSHAKE_INCOMPLETE);
        for (unsigned bit = 0; bit < 8 * WHOLE; bit++) {
            struct handshake_message next = message_of(last + 1);
            ((uint8_t *)&next)[bit / 8] ^= (uint8_t)(1 << bit % 8);
            assert_int_not_equal(judge(last, next, WHOLE), HANDSHAKE_VALID);
        }
    }
}

static void a_proof_holds_for_one_conversation(void **unused)
{
    (void)unused;
    struct handshake_message next = message_of(HANDSHAKE_CHALLENGE);
    next.dialler_nonce[1]++;
    handshake_seal(&next, HANDSHAKE_CHALLENGE, &key);
    assert_int_equal(judge(HANDSHAKE_HELLO, next, WHOLE), HANDSHAKE_OTHER_PROCESS);

    next = message_of(HANDSHAKE_IDENT);
    next.listener_nonce[1]++;
    handshake_seal(&next, HANDSHAKE_IDENT, &key);
    assert_int_equal(judge(HANDSHAKE_CHALLENGE, next, WHOLE), HANDSHAKE_OTHER_PROCESS);
}

static void a_hello_names_this_listener_and_one_link(void **unused)
{
    (void)unused;
    const struct opal_name wrong[][2] = {
        {dialler, {8, 2, 5}}, {dialler, {7, 3, 5}}, {dialler, {7, 2, 6}}, {listener, listener}};
    for (size_t i = 0; i < opal_count_of(wrong); i++) {
        struct handshake_message hello = {.dialler = wrong[i][0], .listener = wrong[i][1]};
        handshake_seal(&hello, HANDSHAKE_HELLO, &key);
        assert_int_equal(judge(HANDSHAKE_NOTHING, hello, WHOLE), HANDSHAKE_OTHER_PROCESS);
    }
    struct handshake_message hello = message_of(HANDSHAKE_HELLO);
    hello.version++;
    assert_int_equal(judge(HANDSHAKE_NOTHING, hello, 8), HANDSHAKE_OTHER_VERSION);
}

/* One machine, with events in any order, possible or not */

enum { HANDS_OVER = HANDSHAKE_DO_ADOPT | HANDSHAKE_DO_KEEP };

static void feed(enum handshake_state state, bool higher, bool owes_callback, bool has_socket,
                 int depth)
{
    for (unsigned event = 0; depth > 0 && event <= HANDSHAKE_ON_FORGET; event++) {
        const struct handshake_step step = handshake_step(state, event, higher);
        const bool forgets = event == HANDSHAKE_ON_FORGET;
        const bool fails = step.actions & HANDSHAKE_DO_FAIL;
        const bool hands_over = step.actions & HANDS_OVER;
        assert_false(has_socket && (hands_over || (step.actions & HANDSHAKE_DO_OPEN)));
        assert_int_equal(fails, owes_callback && event == HANDSHAKE_ON_DEADLINE);
        assert_int_equal(event == HANDSHAKE_ON_RIVAL, !!(step.actions & HANDSHAKE_DO_ADOPT) +
                                                          !!(step.actions & HANDSHAKE_DO_REFUSE));
        assert_int_equal(!(step.actions & HANDSHAKE_DO_NACK),
                         !(step.actions & HANDSHAKE_DO_REFUSE));
        if (event == HANDSHAKE_ON_DIAL && state != HANDSHAKE_IDLE)
            assert_int_equal(step.actions, 0);

        const bool has = (has_socket || hands_over) && !forgets;
        const bool owes =
            (owes_callback || event == HANDSHAKE_ON_DIAL) && !has && !fails && !forgets;
        assert_int_equal(step.next == HANDSHAKE_CONNECTED, has);
        assert_int_equal(step.next == HANDSHAKE_IDLE, !has && !owes);
        feed(step.next, higher, owes, has, depth - 1);
    }
}

static void a_dial_ends_in_one_callback_and_one_socket(void **unused)
{
    (void)unused;
    feed(HANDSHAKE_IDLE, false, false, false, 6);
    feed(HANDSHAKE_IDLE, true, false, false, 6);
}

/* Two machines and the sockets between them, in every order */

enum { SIDES = 2, DIALS = 4 };

/* What is on its way over a socket. */
enum flight { NOTHING, HELLO, IDENT, ACCEPT, NACK, END_OF_FILE };

struct world {
    struct side {
        enum handshake_state state;
        bool has_dialled, has_failed, pauses;
        int dials, link; /* a socket is 1 + side * DIALS + dial */
        enum flight flights[DIALS];
        bool is_open[DIALS];
    } sides[SIDES];
    int hang_ups, early_retries; /* how many more may happen */
};

struct tally {
    enum variant variant;
    unsigned long endings, bad_endings, nack_first, ident_first;
};

/* `dial` numbers the socket among those of whichever side dialled it. */
static void apply(struct world *world, struct tally *tally, int me, enum handshake_event event,
                  int dial)
{
    struct side *side = &world->sides[me];
    const struct handshake_step step =
        vary(tally->variant, handshake_step(side->state, event, me == 1), event);
    tally->nack_first += event == HANDSHAKE_ON_NACK;
    tally->ident_first += side->state == HANDSHAKE_CLAIMED && (step.actions & HANDSHAKE_DO_ADOPT);
    side->state = step.next;

    enum flight *answer = &world->sides[!me].flights[dial];
    if (step.actions & HANDSHAKE_DO_REFUSE)
        *answer = step.actions & HANDSHAKE_DO_NACK ? NACK : END_OF_FILE;
    if (step.actions & HANDSHAKE_DO_ADOPT)
        *answer = ACCEPT;
    if (step.actions & HANDS_OVER)
        side->link = 1 + (step.actions & HANDSHAKE_DO_KEEP ? me : !me) * DIALS + dial;
    if (step.actions & HANDSHAKE_DO_DROP)
        memset(side->is_open, 0, sizeof side->is_open);
    if (step.actions & HANDSHAKE_DO_OPEN) {
        assert_true(side->dials < DIALS);
        side->is_open[side->dials] = true;
        side->flights[side->dials++] = HELLO;
    }
    if (step.actions & HANDSHAKE_DO_CLAIM)
        side->flights[dial] = IDENT;
    side->pauses =
        step.next == HANDSHAKE_WAITING && (side->pauses || step.actions & HANDSHAKE_DO_PAUSE);
    side->has_failed |= !!(step.actions & HANDSHAKE_DO_FAIL);
}

static void explore(const struct world *world, struct tally *tally);

static bool explore_socket(const struct world *world, struct tally *tally, int me, int dial)
{
    static const enum handshake_event events[] = {[HELLO] = HANDSHAKE_ON_PROOF,
                                                  [IDENT] = HANDSHAKE_ON_RIVAL,
                                                  [ACCEPT] = HANDSHAKE_ON_ACCEPT,
                                                  [NACK] = HANDSHAKE_ON_NACK,
                                                  [END_OF_FILE] = HANDSHAKE_ON_CLOSED};
    const enum flight flight = world->sides[me].flights[dial];
    /* An IDENT still arrives after its sender has closed the socket. */
    if (flight == NOTHING || (flight != IDENT && !world->sides[me].is_open[dial]))
        return false;
    struct world next = *world;
    next.sides[me].flights[dial] = NOTHING;
    apply(&next, tally, flight == IDENT ? !me : me, events[flight], dial);
    explore(&next, tally);

    if (world->hang_ups > 0 && (flight == HELLO || flight == IDENT)) {
        next = *world;
        next.hang_ups--;
        next.sides[me].flights[dial] = END_OF_FILE;
        explore(&next, tally);
    }
    return true;
}

static void explore(const struct world *world, struct tally *tally)
{
    bool is_busy = false;
    for (int me = 0; me < SIDES; me++)
        for (int dial = 0; dial < world->sides[me].dials; dial++)
            is_busy |= explore_socket(world, tally, me, dial);

    bool is_over = !is_busy;
    for (int me = 0; me < SIDES; me++) {
        struct world next = *world;
        if (!world->sides[me].has_dialled) {
            next.sides[me].has_dialled = true;
            apply(&next, tally, me, HANDSHAKE_ON_DIAL, 0);
            explore(&next, tally);
        } else if (world->sides[me].pauses && (!is_busy || next.early_retries-- > 0)) {
            apply(&next, tally, me, HANDSHAKE_ON_RETRY, 0);
            explore(&next, tally);
            is_over = false;
        }
    }
    const struct side *low = &world->sides[0];
    const struct side *high = &world->sides[1];
    if (!is_over || (!low->has_dialled && !high->has_dialled))
        return;
    tally->endings++;
    tally->bad_endings += low->has_failed || high->has_failed || low->link == 0 ||
                          low->link != high->link || low->state != HANDSHAKE_CONNECTED ||
                          high->state != HANDSHAKE_CONNECTED;
}

static struct tally explore_all(enum variant variant, int hang_ups)
{
    struct tally tally = {.variant = variant};
    explore(&(struct world){.hang_ups = hang_ups, .early_retries = 1}, &tally);
    print_message("%lu orders, %lu ending badly\n", tally.endings, tally.bad_endings);
    return tally;
}

static void every_order_ends_with_one_socket(void **unused)
{
    (void)unused;
    const struct tally tally = explore_all(AS_BUILT, 2);
    assert_int_equal(tally.bad_endings, 0);
    assert_true(tally.nack_first > 0 && tally.ident_first > 0);
}

static void so_it_does_when_the_nack_is_lost(void **unused)
{
    (void)unused;
    const struct tally tally = explore_all(NACK_LOST, 2);
    assert_true(tally.endings > 0);
    assert_int_equal(tally.bad_endings, 0);
}

static void but_not_when_end_of_file_is_fatal(void **unused)
{
    (void)unused;
    assert_true(explore_all(EOF_IS_FATAL, 0).bad_endings > 0);
}

static void the_higher_name_wins(void **unused)
{
    (void)unused;
    for (unsigned state = HANDSHAKE_DIALLING; state <= HANDSHAKE_CLAIMED; state++) {
        assert_true(handshake_step(state, HANDSHAKE_ON_RIVAL, true).actions & HANDSHAKE_DO_NACK);
        assert_true(handshake_step(state, HANDSHAKE_ON_RIVAL, false).actions & HANDSHAKE_DO_ADOPT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_next_type_is_valid),
        cmocka_unit_test(no_bit_may_change_and_no_byte_be_missing),
        cmocka_unit_test(a_proof_holds_for_one_conversation),
        cmocka_unit_test(a_hello_names_this_listener_and_one_link),
        cmocka_unit_test(a_dial_ends_in_one_callback_and_one_socket),
        cmocka_unit_test(every_order_ends_with_one_socket),
        cmocka_unit_test(so_it_does_when_the_nack_is_lost),
        cmocka_unit_test(but_not_when_end_of_file_is_fatal),
        cmocka_unit_test(the_higher_name_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
