/* Eager credit at a receiver with more senders than a test could start. The test plays the senders,
 * and hands their frames straight to the receiver's accounts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "mca/pml/progress.h"
#include "mca/pml/send.h"

#include <cmocka.h>

enum { SHARE = 4 << 20, TOTAL = 256 << 20, LENGTH = 1000, COST = LENGTH + PML_CREDIT_OVERHEAD };

struct sender {
    struct pml_peer peer; /* the receiver's record of it */
    size_t available, kept;
    bool may_request, is_reclaimed;
};

static struct pml_engine engine;
static struct sender *senders;
static size_t sender_count, all_kept;

/* `endpoint` is the sender. */
static weft_status take_frame(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                              const void *body)
{
    (void)body;
    struct sender *sender = (struct sender *)(void *)endpoint;
    if (btl_kind(envelope) == PML_CREDIT_RECLAIM) {
        sender->is_reclaimed = true;
    } else {
        sender->available += envelope.word;
        sender->may_request = btl_kind(envelope) == PML_CREDIT;
    }
    return WEFT_OK;
}

static void start(uint32_t job_size, size_t count)
{
    pml_settings.eager_credit = SHARE;
    engine = (struct pml_engine){.owner.job_size = job_size, .is_mpi = true};
    pml_credit_start(&engine);
    senders = calloc(count, sizeof *senders);
    assert_non_null(senders);
    sender_count = count;
    all_kept = 0;
    for (struct sender *sender = senders; sender < senders + count; sender++) {
        pml_peer_build(&engine.owner.procs, &sender->peer.proc);
        sender->peer.endpoint = (struct btl_endpoint *)(void *)sender;
        sender->peer.send = take_frame;
        sender->peer.direct_below = 1;
        sender->available = sender->peer.credit.available;
        sender->may_request = sender->peer.credit.may_request;
    }
}

static int finish(void **state)
{
    (void)state;
    for (size_t i = 0; i < sender_count; i++)
        pml_credit_end(&senders[i].peer);
    free(senders);
    return engine.credit_pool.lent != 0 || engine.credit_pool.orphaned != all_kept ||
           !opal_list_is_empty(&engine.credit_pool.borrowers);
}

/* Sends until one has to go as an offer, and returns the bytes that the receiver then keeps. */
static size_t flood(struct sender *sender, size_t most)
{
    for (size_t i = 0; i < most; i++) {
        while (sender->available < COST && sender->may_request)
            pml_credit_on_frame(&sender->peer, PML_CREDIT_REQUEST, 0);
        if (sender->available < COST) {
            pml_credit_on_offer(&sender->peer);
            break;
        }
        sender->available -= COST;
        sender->kept += COST;
        all_kept += COST;
        assert_true(pml_credit_keep(&sender->peer.credit, LENGTH));
    }
    return sender->kept;
}

static void match(struct sender *sender, size_t most)
{
    for (size_t i = 0; i < most && sender->kept > 0; i++) {
        sender->kept -= COST;
        all_kept -= COST;
        pml_credit_unkeep(&engine, &sender->peer.credit, LENGTH);
    }
}

static void answer_reclaim(struct sender *sender)
{
    const size_t first = sender->peer.credit.first_window;
    if (sender->is_reclaimed && sender->available > first) {
        const size_t amount = sender->available - first;
        sender->available = first;
        sender->may_request = true;
        pml_credit_on_frame(&sender->peer, PML_CREDIT_RELEASE, amount);
    }
    sender->is_reclaimed = false;
}

static void a_small_job_starts_with_whole_shares(void **state)
{
    (void)state;
    start(32, 32);
    for (size_t i = 0; i < sender_count; i++) {
        assert_true(senders[i].available == SHARE && !senders[i].may_request);
        assert_in_range(flood(&senders[i], SIZE_MAX), SHARE - COST, SHARE);
    }
}

static void the_total_holds_up_to_16384_ranks(void **state)
{
    (void)state;
    start(16384, 16384);
    for (size_t i = 0; i < sender_count; i++)
        flood(&senders[i], SIZE_MAX);
    assert_in_range(all_kept, TOTAL - TOTAL / 8, TOTAL);
}

static void beyond_that_a_connected_peer_adds_its_first_window(void **state)
{
    (void)state;
    start(1000000, getenv("WEFT_TEST_FULL") ? 1000000 : 50000);
    for (size_t i = 0; i < sender_count; i++)
        assert_true(flood(&senders[i], SIZE_MAX) > PML_FIRST_WINDOW_MIN - COST);
    assert_true(all_kept <= TOTAL / 2 + sender_count * PML_FIRST_WINDOW_MIN);
}

static void idle_senders_do_not_starve_a_busy_one(void **state)
{
    enum { STOPPED = 16 }; /* they never answer */
    (void)state;
    start(1000000, 500);
    for (size_t i = 0; i < sender_count; i++) {
        assert_in_range(flood(&senders[i], SIZE_MAX), SHARE - COST, SHARE);
        match(&senders[i], SIZE_MAX);
        for (size_t idle = STOPPED; idle < i; idle++)
            answer_reclaim(&senders[idle]);
    }
}

static void a_shortage_is_not_remembered(void **state)
{
    (void)state;
    start(1000000, 100);
    for (size_t i = 0; i < sender_count; i++)
        flood(&senders[i], SIZE_MAX);
    struct sender *last = &senders[sender_count - 1];
    assert_true(last->kept < SHARE / 4 && !last->may_request);
    match(last, SIZE_MAX);
    for (struct sender *other = senders; other < last; other++) {
        match(other, SIZE_MAX);
        pml_credit_end(&other->peer);
    }
    assert_in_range(flood(last, SIZE_MAX), SHARE - COST, SHARE);
}

static void releasing_spent_credit_gains_nothing(void **state)
{
    (void)state;
    start(1000000, 1);
    const size_t kept = flood(senders, SIZE_MAX);
    pml_credit_on_frame(&senders->peer, PML_CREDIT_RELEASE, UINT64_MAX);
    assert_int_equal(engine.credit_pool.lent, kept - PML_FIRST_WINDOW_MIN);
}

static weft_status refuse_frame(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                                const void *body)
{
    (void)endpoint, (void)envelope, (void)body;
    return WEFT_BUSY;
}

static void ignore_event(struct pml_peer *peer, enum pml_peer_event event)
{
    (void)peer, (void)event;
}

static void a_client_that_reads_no_answers_fails(void **state)
{
    enum { LIMIT = 100 };
    static const struct pml_front_end front_end = {.on_event = ignore_event};
    (void)state;
    start(1000000, 1);
    pml_settings.envelope_limit = LIMIT;
    engine.is_mpi = false;
    engine.front_end = &front_end;
    opal_list_init(&engine.ready);
    opal_list_init(&engine.deferred);
    struct pml_peer *peer = &senders->peer;
    peer->send = refuse_frame;
    for (int i = 0; i <= LIMIT; i++) {
        assert_int_equal(peer->failure, WEFT_OK);
        pml_credit_on_frame(peer, PML_CREDIT_REQUEST, 0);
    }
    assert_int_equal(peer->failure, WEFT_ERR_LIMIT);
    free(peer->failure_reason);
    int freed = 0;
    while (pml_run_callback(&engine))
        freed++;
    assert_int_equal(freed, LIMIT);
}

static size_t below(size_t bound)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(seed >> 33) % bound;
}

static void the_accounts_balance_in_any_order(void **state)
{
    (void)state;
    start(1000000, 200);
    for (int step = 0; step < 30000; step++) {
        struct sender *sender = &senders[below(sender_count)];
        const size_t choice = below(3);
        if (choice == 0)
            flood(sender, below((size_t)1 << below(13)));
        else if (choice == 1)
            match(sender, below((size_t)1 << below(13)));
        else
            answer_reclaim(sender);
        const struct pml_credit *credit = &sender->peer.credit;
        assert_int_equal(credit->window, sender->available + sender->kept + credit->owed);
        assert_true(credit->window <= SHARE && engine.credit_pool.lent <= TOTAL / 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_small_job_starts_with_whole_shares, finish),
        cmocka_unit_test_teardown(the_total_holds_up_to_16384_ranks, finish),
        cmocka_unit_test_teardown(beyond_that_a_connected_peer_adds_its_first_window, finish),
        cmocka_unit_test_teardown(idle_senders_do_not_starve_a_busy_one, finish),
        cmocka_unit_test_teardown(a_shortage_is_not_remembered, finish),
        cmocka_unit_test_teardown(releasing_spent_credit_gains_nothing, finish),
        cmocka_unit_test_teardown(a_client_that_reads_no_answers_fails, finish),
        cmocka_unit_test_teardown(the_accounts_balance_in_any_order, finish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
