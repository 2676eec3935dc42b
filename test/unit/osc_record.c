/* What a target accepts of a frame, and which addresses it lets an access reach. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "mca/osc/rdma/record.h"

#include <cmocka.h>

static size_t parse(struct record record, size_t length)
{
    static char frame[FRAME_BYTES];
    memcpy(frame, &record, sizeof record);
    return record_parse(frame, length, &record);
}

static void impossible_records_are_refused(void **state)
{
    (void)state;
    const struct record sound = {RECORD_UPDATE, OPAL_SUM, OPAL_INT32, 0, 3, true, 8, 0, 4096, 16};
    const struct record unsound[] = {
        {.kind = RECORD_KINDS},
        {.kind = RECORD_LOCK, .lock = OSC_UNLOCKED},
        {.kind = RECORD_VALUES, .length = UINT64_MAX - 8},
        {.kind = RECORD_BULK_GET, .count = 0},
        {RECORD_UPDATE, OPAL_USER_OP, OPAL_INT32, .count = 1, .length = 4},
        {RECORD_UPDATE, OPAL_SUM, OPAL_MIXED, .count = 1, .length = 4},
        {RECORD_UPDATE, OPAL_BAND, OPAL_FLOAT, .count = 1, .length = 4},
        {RECORD_UPDATE, OPAL_SUM, OPAL_INT32, .count = 1, .length = 6},
        {RECORD_UPDATE, OPAL_SUM, OPAL_INT32, .count = 4, .length = UINT64_C(1) << 62},
        {RECORD_UPDATE, OPAL_MINLOC, OPAL_INT16_INT, .count = 2, .length = 6},
        {RECORD_FETCH, OPAL_NO_OP, OPAL_BYTE, .count = 2, .length = PAYLOAD_MAX},
        {RECORD_COMPARE_SWAP, OPAL_REPLACE, OPAL_BYTE, .count = 1, .length = OSC_ELEMENT_MAX + 1},
        {RECORD_COMPARE_SWAP, OPAL_REPLACE, OPAL_INT64_INT, .count = 1, .length = 24},
    };
    assert_int_equal(parse(sound, FRAME_BYTES), sizeof sound + 24);
    for (size_t length = 0; length < sizeof sound + 24; length++)
        assert_int_equal(parse(sound, length), 0);
    for (size_t i = 0; i < opal_count_of(unsound); i++)
        assert_int_equal(parse(unsound[i], FRAME_BYTES), 0);
}

static bool holds(const struct osc_window *window, ptrdiff_t address, size_t length, size_t count,
                  ptrdiff_t stride)
{
    return osc_window_holds(window, &(struct opal_run){address, stride, length, count});
}

static void only_attached_memory_is_held(void **state)
{
    (void)state;
    struct osc_window window = {.flavor = OSC_DYNAMIC, .own.size = PTRDIFF_MAX};
    assert_false(holds(&window, 100, 1, 1, 0));
    for (ptrdiff_t start = 2000; start >= 100; start -= 100)
        assert_int_equal(osc_window_attach(&window, opal_displace(NULL, start), 50), WEFT_OK);
    assert_int_equal(osc_window_attach(&window, opal_displace(NULL, 149), 2), WEFT_ERR_INVALID);
    assert_int_equal(osc_window_attach(&window, opal_displace(NULL, 150), 51), WEFT_ERR_INVALID);
    assert_true(holds(&window, 2000, 50, 20, -100));
    assert_false(holds(&window, 2000, 50, 21, -100));
    assert_false(holds(&window, 100, 150, 1, 0));
    assert_false(holds(&window, 100, 1, 3, PTRDIFF_MIN));
    assert_int_equal(osc_window_attach(&window, opal_displace(NULL, 150), 50), WEFT_OK);
    assert_true(holds(&window, 100, 150, 1, 0));
    assert_int_equal(osc_window_detach(&window, opal_displace(NULL, 201)), WEFT_ERR_NOT_FOUND);
    assert_int_equal(osc_window_detach(&window, opal_displace(NULL, 200)), WEFT_OK);
    assert_false(holds(&window, 100, 101, 1, 0));
    free(window.attached.all);
}

static void the_map_grows_with_use(void **state)
{
    (void)state;
    enum { RANKS = 1000, STRIDE = 1024 };
    static char values[RANKS];
    struct osc_rank_map map = {0};
    assert_null(osc_rank_map_get(&map, 0));
    for (int round = 0; round < 2; round++)
        for (int i = 0; i < RANKS; i++)
            assert_true(osc_rank_map_set(&map, i * STRIDE, round && i % 2 ? NULL : &values[i]));
    for (int i = 0; i < RANKS; i++) {
        assert_ptr_equal(osc_rank_map_get(&map, i * STRIDE), i % 2 ? NULL : &values[i]);
        assert_null(osc_rank_map_get(&map, i * STRIDE + 1));
    }
    assert_in_range(map.capacity, 2 * RANKS, 4 * RANKS);
    free(map.slots);
}

static void readers_and_a_writer_take_growing_turns(void **state)
{
    (void)state;
    uint64_t waited = 0;
    for (uint64_t round = 0, turn = OSC_TURN_MIN_NS; round < 40; round++) {
        assert_false(osc_reader_may_pass(waited) || osc_reader_may_pass(waited + turn - 1));
        assert_true(osc_reader_may_pass(waited + turn) &&
                    osc_reader_may_pass(waited + 2 * turn - 1));
        waited += 2 * turn;
        turn *= 2;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(impossible_records_are_refused),
        cmocka_unit_test(only_attached_memory_is_held),
        cmocka_unit_test(the_map_grows_with_use),
        cmocka_unit_test(readers_and_a_writer_take_growing_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
