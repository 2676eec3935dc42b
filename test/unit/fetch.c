/* The choice between reading a long message and asking for its frames, against a made-up clock. */
#include <setjmp.h>
#include <stdarg.h>

#include "mca/pml/fetch.h"

#include <cmocka.h>

enum { LENGTH = 128 << 10, FETCHES = 20000, US = 1000 };

static const struct pml_fetch_facts plain = {.length = LENGTH, .is_sender_waiting = true};
static struct pml_fetch_history histories[2];
static uint64_t now, pauses[PML_WAYS];

static int reset(void **unused)
{
    (void)unused;
    memset(histories, 0, sizeof histories);
    memset(pauses, 0, sizeof pauses);
    now = 123456789;
    return 0;
}

/* Gives the percentage of reads. */
static int run(const struct pml_fetch_facts *facts, uint64_t frames_ns, uint64_t read_ns, int count)
{
    int reads = 0;
    for (int i = 0; i < count; i++) {
        struct pml_fetch fetch;
        pml_fetch_begin(histories, &fetch, facts, now);
        now += fetch.way == PML_BY_READ ? read_ns : frames_ns;
        reads += fetch.way == PML_BY_READ;
        pml_fetch_end(histories, &fetch, facts->length, now);
        now += pauses[fetch.way];
    }
    return 100 * reads / count;
}

static void the_quicker_way_wins_and_the_other_is_still_tried(void **unused)
{
    (void)unused;
    assert_in_range(run(&plain, 10 * US, 15 * US, FETCHES), 1, 2);
    assert_in_range(run(&plain, 50 * US, 15 * US, FETCHES), 90, 99);
    assert_in_range(run(&plain, 10 * US, 15 * US, FETCHES), 1, 20);
    run(&plain, 50 * US, 15 * US, FETCHES);
    assert_in_range(run(&plain, 50 * US, 150 * US, 100), 0, 10);
}

static void each_size_and_kind_of_memory_has_its_own_winner(void **unused)
{
    (void)unused;
    struct pml_fetch_facts longer = plain, mapped = plain;
    longer.length = 64 * (size_t)LENGTH;
    mapped.source = mapped.target = BTL_MEMORY_MAPPED;
    assert_int_equal(run(&plain, 10 * US, 15 * US, 10), 0);
    assert_int_equal(run(&mapped, 10 * US, 5 * US, 10), 100);
    assert_in_range(run(&longer, 900 * US, 600 * US, 1000), 90, 99);
    assert_in_range(run(&plain, 10 * US, 15 * US, FETCHES), 1, 2);
}

static void a_way_loses_if_it_slows_the_program_down_afterwards(void **unused)
{
    (void)unused;
    pauses[PML_BY_FRAMES] = 5 * (uint64_t)US;
    pauses[PML_BY_READ] = 60 * (uint64_t)US;
    assert_in_range(run(&plain, 15 * US, 10 * US, FETCHES), 0, 2);
    /* Long pauses are the program's own. */
    pauses[PML_BY_FRAMES] = 200 * (uint64_t)US;
    pauses[PML_BY_READ] = 230 * (uint64_t)US;
    assert_in_range(run(&plain, 15 * US, 10 * US, FETCHES), 90, 99);
}

static void an_absent_sender_is_read_and_teaches_nothing(void **unused)
{
    (void)unused;
    struct pml_fetch_facts absent = plain;
    absent.is_sender_waiting = false;
    assert_int_equal(run(&absent, 10 * US, US, FETCHES), 100);
    assert_in_range(run(&plain, 10 * US, 15 * US, FETCHES), 1, 2);
}

/* Frames are quickest if both sides take them, and slowest for a side that takes them alone. */
static void the_sides_of_an_exchange_leave_a_bad_balance(void **unused)
{
    (void)unused;
    int reads = 0;
    for (int i = 0; i < 2 * FETCHES; i++) {
        const bool are_frames_slow = i < FETCHES;
        struct pml_fetch fetches[2];
        for (int side = 0; side < 2; side++)
            pml_fetch_begin(&histories[side], &fetches[side], &plain, now);
        for (int side = 0; side < 2; side++) {
            const bool is_held_up = are_frames_slow || fetches[!side].way == PML_BY_READ;
            const uint64_t us = fetches[side].way == PML_BY_READ ? 20 : is_held_up ? 30 : 10;
            reads += !are_frames_slow && fetches[side].way == PML_BY_READ;
            pml_fetch_end(&histories[side], &fetches[side], LENGTH, now + us * US);
        }
        now += 30 * (uint64_t)US;
    }
    assert_true(reads < 2 * FETCHES / 10);
}

static void a_burst_goes_one_way_and_its_queueing_does_not_count(void **unused)
{
    (void)unused;
    enum { BURST = 16, BURSTS = 2000 };
    int reads = 0;
    for (int burst = 0; burst < BURSTS; burst++) {
        struct pml_fetch fetches[BURST];
        for (int i = 0; i < BURST; i++, now += 100)
            pml_fetch_begin(histories, &fetches[i], &plain, now);
        for (int i = 0; i < BURST; i++) {
            assert_int_equal(fetches[i].way, fetches[0].way);
            now += fetches[i].way == PML_BY_READ ? 8 * US : 10 * US;
            pml_fetch_end(histories, &fetches[i], LENGTH, now);
        }
        reads += fetches[0].way == PML_BY_READ;
    }
    assert_true(reads > BURSTS * 9 / 10);
}

/* Its offers arrive while the sender still posts more, so all of them start out as reads. */
static void a_burst_turns_to_frames_and_teaches_their_cost(void **unused)
{
    (void)unused;
    enum { BURST = 16, BURSTS = 2000 };
    struct pml_fetch_facts posting = plain;
    posting.is_sender_waiting = false;
    int declined = 0;
    for (int burst = 0; burst < BURSTS; burst++) {
        struct pml_fetch fetches[BURST];
        for (int i = 0; i < BURST; i++, now += 100)
            pml_fetch_begin(histories, &fetches[i], &posting, now);
        declined += fetches[0].prefers_frames;
        for (int i = 0; i < BURST; i++) {
            assert_int_equal(fetches[i].way, PML_BY_READ);
            if (fetches[i].prefers_frames)
                pml_fetch_turn_to_frames(histories, &fetches[i]);
            now += 10 * (uint64_t)US;
            pml_fetch_end(histories, &fetches[i], LENGTH, now);
        }
    }
    assert_true(declined > BURSTS * 9 / 10);
    assert_int_equal(histories->in_flight[PML_BY_READ] | histories->in_flight[PML_BY_FRAMES], 0);
    assert_in_range(run(&plain, 10 * US, 15 * US, FETCHES), 1, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_quicker_way_wins_and_the_other_is_still_tried, reset),
        cmocka_unit_test_setup(each_size_and_kind_of_memory_has_its_own_winner, reset),
        cmocka_unit_test_setup(a_way_loses_if_it_slows_the_program_down_afterwards, reset),
        cmocka_unit_test_setup(an_absent_sender_is_read_and_teaches_nothing, reset),
        cmocka_unit_test_setup(the_sides_of_an_exchange_leave_a_bad_balance, reset),
        cmocka_unit_test_setup(a_burst_goes_one_way_and_its_queueing_does_not_count, reset),
        cmocka_unit_test_setup(a_burst_turns_to_frames_and_teaches_their_cost, reset)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
