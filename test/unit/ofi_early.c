/* Where btl/ofi puts a message that has overtaken another, and which ones it drops. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "mca/btl/ofi/early.h"

static const uint32_t received = UINT32_MAX - 150; /* the offsets wrap around */
static struct opal_list early;

/* `ahead` counts from what has been received. */
static bool keeps(int ahead, uint32_t length)
{
    const uint32_t offset = received + (uint32_t)ahead;
    struct opal_list *before = ofi_place_of(&early, received, offset, length);
    if (!before)
        return false;
    struct ofi_copy *copy = test_malloc(sizeof *copy);
    *copy = (struct ofi_copy){.offset = offset, .length = length};
    opal_list_prepend(before, &copy->link);
    return true;
}

static void expect_without_gaps(uint32_t bytes)
{
    uint32_t next = received;
    for (struct opal_list *link; (link = opal_list_pop(&early)); test_free(ofi_copy_at(link))) {
        assert_int_equal(ofi_copy_at(link)->offset, next);
        next += ofi_copy_at(link)->length;
    }
    assert_int_equal(next, received + bytes);
}

static void each_byte_is_kept_once_and_in_order(void **state)
{
    (void)state;
    opal_list_init(&early);
    assert_true(keeps(300, 100) && keeps(100, 100));
    assert_false(keeps(100, 100) || keeps(300, 100));
    assert_false(keeps(-100, 100) || keeps(-1, 50));
    assert_false(keeps(199, 50) || keeps(250, 51) || keeps(0, 500) || keeps(399, 16));
    assert_true(keeps(200, 100) && keeps(400, 16) && keeps(0, 100));
    expect_without_gaps(416);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_byte_is_kept_once_and_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
