/* A multi-receive buffer of btl/ofi, under every order of its completions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "mca/btl/ofi/slices.h"

enum { SLICES = 5, RETIRES_AFTER = 100 };

static const struct ofi_slice cut[SLICES] = {{0, 40, false, false},
                                             {40, 16, false, false},
                                             {56, 16, false, false},
                                             {72, 28, false, false},
                                             {100, 16, false, false}};

/* Feeds the events in their `number`-th order, and returns after how many the buffer was free. */
static size_t steps_until_free(const struct ofi_slice *events, size_t count, size_t number)
{
    struct ofi_slice left[SLICES + 1];
    struct ofi_slices slices = {.state = OFI_BUFFER_POSTED};
    memcpy(left, events, count * sizeof *events);
    for (size_t step = 1, rest = count; rest > 0; step++, number /= rest--) {
        if (ofi_slices_step(&slices, left[number % rest], RETIRES_AFTER) == OFI_BUFFER_FREE)
            return step;
        left[number % rest] = left[rest - 1];
    }
    return 0;
}

static void expect_in_every_order(const struct ofi_slice *events, size_t count, size_t steps)
{
    size_t orders = 1;
    for (size_t i = 2; i <= count; i++)
        orders *= i;
    for (size_t number = 0; number < orders; number++)
        assert_int_equal(steps_until_free(events, count, number), steps);
}

static void a_flag_on_any_message_waits_for_the_others(void **state)
{
    (void)state;
    for (size_t flagged = 0; flagged < SLICES; flagged++) {
        struct ofi_slice events[SLICES];
        memcpy(events, cut, sizeof cut);
        events[flagged].releases = true;
        expect_in_every_order(events, SLICES, SLICES);
    }
}

static void an_entry_of_its_own_waits_and_is_waited_for(void **state)
{
    (void)state;
    struct ofi_slice events[SLICES + 1] = {[SLICES] = {.releases = true}};
    memcpy(events, cut, sizeof cut);
    expect_in_every_order(events, SLICES + 1, SLICES + 1);
}

static void a_full_buffer_is_not_free_without_its_release(void **state)
{
    (void)state;
    expect_in_every_order(cut, SLICES, 0);
}

static void a_missing_slice_keeps_it_in_doubt(void **state)
{
    (void)state;
    for (size_t missing = 0; missing < SLICES; missing++) {
        struct ofi_slice events[SLICES];
        memcpy(events, cut, sizeof cut);
        events[missing] = (struct ofi_slice){.releases = true};
        expect_in_every_order(events, SLICES, 0);
    }
}

/* Slices of every length, cut at multiples of `alignment`; the one numbered `missing` is late. */
static bool is_explained(size_t first_length, size_t alignment, size_t missing, bool has_failed)
{
    struct ofi_slices slices = {.state = OFI_BUFFER_POSTED};
    for (size_t i = 0, at = 0; at <= RETIRES_AFTER; i++) {
        const struct ofi_slice slice = {.offset = at, .length = first_length + i};
        ofi_slices_step(&slices,
                        i == missing ? (struct ofi_slice){.has_failed = has_failed} : slice,
                        RETIRES_AFTER);
        at = opal_align_up(at + slice.length, alignment);
    }
    return ofi_slices_are_explained(&slices, RETIRES_AFTER);
}

static void padding_and_failures_are_told_from_a_late_message(void **state)
{
    (void)state;
    for (size_t length = OFI_SLICE_GRID; length < 2 * OFI_SLICE_GRID; length++)
        for (size_t alignment = 1; alignment <= OFI_SLICE_GRID; alignment *= 2) {
            assert_true(is_explained(length, alignment, SIZE_MAX, false));
            for (size_t missing = 0; missing < 3; missing++) {
                assert_false(is_explained(length, alignment, missing, false));
                assert_true(is_explained(length, alignment, missing, true));
            }
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flag_on_any_message_waits_for_the_others),
        cmocka_unit_test(an_entry_of_its_own_waits_and_is_waited_for),
        cmocka_unit_test(a_full_buffer_is_not_free_without_its_release),
        cmocka_unit_test(a_missing_slice_keeps_it_in_doubt),
        cmocka_unit_test(padding_and_failures_are_told_from_a_late_message)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
