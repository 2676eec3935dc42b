/* Which memory becomes huge pages, as the kernel reports it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opal/shm/huge.h"
#include "opal/system.h"

#include <cmocka.h>

enum { HUGE = OPAL_HUGE_PAGE, HUGE_KIB = HUGE / 1024, USES = 100000, COLLAPSE = 25 };

static long kib(const char *field)
{
    char text[2048];
    opal_read_small_file(text, sizeof text, "/proc/self/smaps_rollup");
    const char *found = strstr(text, field);
    assert_non_null(found);
    return strtol(found + strlen(field), NULL, 10);
}

/* Small pages whatever the system's default, of which the first `written` bytes are 1. */
static char *make_range(int sharing, size_t written)
{
    char *pages = mmap(NULL, 2 * (size_t)HUGE, PROT_NONE, sharing | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(pages, MAP_FAILED);
    char *range = pages + -(uintptr_t)pages % HUGE;
    for (size_t at = 0; at < HUGE; at += HUGE / 2) {
        assert_int_equal(mprotect(range + at, HUGE / 2, PROT_READ | PROT_WRITE), 0);
        for (size_t i = at; i < at + HUGE / 2; i++)
            if (i < written)
                range[i] = 1;
            else
                (void)*(volatile char *)&range[i];
    }
    return range;
}

static bool use_often(const char *range)
{
    for (int i = 0; i < USES; i++)
        if (opal_huge_note_use(range + 100, HUGE / 2))
            return true;
    return false;
}

static void skip_unless_the_kernel_collapses(void)
{
    char text[64];
    opal_read_small_file(text, sizeof text, "/sys/kernel/mm/transparent_hugepage/enabled");
    const long before = kib("AnonHugePages:");
    /* An emulator accepts the advice, and ignores it. */
    if (strstr(text, "[never]") || madvise(make_range(MAP_PRIVATE, HUGE), HUGE, COLLAPSE) != 0 ||
        kib("AnonHugePages:") == before) {
        print_message("this system makes no huge pages on request\n");
        skip();
    }
}

static void a_much_used_buffer_becomes_huge_and_stays_private(void **unused)
{
    (void)unused;
    skip_unless_the_kernel_collapses();
    char *range = make_range(MAP_PRIVATE, HUGE);
    const long before = kib("AnonHugePages:");
    assert_false(opal_huge_note_use(range, HUGE));
    assert_int_equal(kib("AnonHugePages:"), before);
    assert_true(use_often(range));
    assert_int_equal(kib("AnonHugePages:"), before + HUGE_KIB);

    int status;
    const pid_t child = fork();
    if (child == 0)
        _exit(range[5]++ != 1);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(range[0] == 1 && memcmp(range, range + 1, HUGE - 1) == 0);
}

static void memory_that_would_grow_or_is_shared_stays_as_it_is(void **unused)
{
    (void)unused;
    skip_unless_the_kernel_collapses();
    const char *partly_written = make_range(MAP_PRIVATE, HUGE - 4096);
    const long before = kib("AnonHugePages:");
    assert_false(use_often(partly_written));
    assert_false(use_often(make_range(MAP_SHARED, HUGE)));
    assert_int_equal(kib("AnonHugePages:"), before);
}

static void the_program_and_the_user_can_refuse(void **unused)
{
    (void)unused;
    skip_unless_the_kernel_collapses();
    char *advised = make_range(MAP_PRIVATE, HUGE);
    madvise(advised, HUGE, MADV_NOHUGEPAGE);
    assert_false(use_often(advised));
    opal_huge_is_wanted = false;
    assert_false(use_often(make_range(MAP_PRIVATE, HUGE)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_much_used_buffer_becomes_huge_and_stays_private),
        cmocka_unit_test(memory_that_would_grow_or_is_shared_stays_as_it_is),
        cmocka_unit_test(the_program_and_the_user_can_refuse)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
