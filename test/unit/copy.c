/* Long copies, at the distances where they go in pieces and at those around them. */
#include <setjmp.h>
#include <stdarg.h>

#include "opal/base.h"

#include <cmocka.h>

enum { PAGE = 4096, AREA = 16 * PAGE, SOURCE = 6 * PAGE + 5 };

static void only_long_copies_just_ahead_of_their_source_would_crawl(void **unused)
{
    (void)unused;
    opal_crawling = OPAL_CRAWLS;
    for (uintptr_t ahead = 0; ahead < PAGE; ahead++) {
        const bool crawls = ahead >= 1 && ahead <= 31;
        assert_int_equal(opal_copy_would_crawl(SOURCE + PAGE + ahead, SOURCE, PAGE), crawls);
        assert_int_equal(opal_copy_would_crawl(SOURCE - PAGE + ahead, SOURCE, PAGE), crawls);
    }
    assert_false(opal_copy_would_crawl(16, 0, OPAL_VECTOR_COPY_MAX));
    opal_crawling = OPAL_NEVER_CRAWLS;
    assert_false(opal_copy_would_crawl(16, 0, PAGE));
}

static void the_first_copy_that_could_crawl_finds_out(void **unused)
{
    (void)unused;
    opal_crawling = OPAL_CRAWLING_UNKNOWN;
    assert_false(opal_copy_would_crawl(0, 0, PAGE));
    assert_int_equal(opal_crawling, OPAL_CRAWLING_UNKNOWN);
    const bool crawls = opal_copy_would_crawl(16, 0, PAGE);
    assert_int_equal(opal_crawling, crawls ? OPAL_CRAWLS : OPAL_NEVER_CRAWLS);
}

static void expect_what_memmove_gives(size_t target, size_t length)
{
    static uint8_t moved[AREA], expected[AREA];
    for (size_t i = 0; i < AREA; i++)
        moved[i] = expected[i] = (uint8_t)(i % 251);
    opal_move(moved + target, moved + SOURCE, length);
    memmove(expected + target, expected + SOURCE, length);
    assert_memory_equal(moved, expected, AREA);
}

static void a_move_is_exact_whichever_way_it_overlaps(void **unused)
{
    (void)unused;
    opal_crawling = OPAL_CRAWLS;
    const size_t lengths[] = {0, 2048, 2049, 4096, 4113, 8192, 12345};
    const size_t aheads[] = {0, 1, 16, 31, 32};
    for (size_t page = SOURCE - 4 * PAGE; page <= SOURCE + 4 * PAGE; page += PAGE)
        for (size_t i = 0; i < opal_count_of(aheads); i++)
            for (size_t j = 0; j < opal_count_of(lengths); j++)
                expect_what_memmove_gives(page + aheads[i], lengths[j]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_long_copies_just_ahead_of_their_source_would_crawl),
        cmocka_unit_test(the_first_copy_that_could_crawl_finds_out),
        cmocka_unit_test(a_move_is_exact_whichever_way_it_overlaps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
