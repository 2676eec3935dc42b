/* The shared heap. A process can map its own buffers just as another's. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "opal/shm/views.h"

enum { SHORT = 1 << 16, LONG = 64 << 20 /* too long to be kept for reuse */ };

static char *allocate(size_t size)
{
    char *buffer = opal_heap_allocate(size, 1);
    assert_non_null(buffer);
    return buffer;
}

static struct opal_heap_place place_of(const char *base)
{
    struct opal_heap_place place;
    assert_true(opal_heap_locate(base, 1, &place));
    return place;
}

static size_t bytes_in_use(struct opal_heap_place place)
{
    struct stat file;
    assert_int_equal(fstat(place.fd, &file), 0);
    return (size_t)file.st_blocks * 512;
}

static void await_success(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void a_view_shows_the_buffer(void **state)
{
    (void)state;
    char *buffer = allocate(SHORT);
    struct opal_heap_place place = place_of(buffer + 5000), wrong = place;
    struct opal_heap_view view;
    assert_true(opal_heap_map(&place, SHORT - 5000, &view));
    view.base[SHORT - 5001] = 7;
    assert_int_equal(buffer[SHORT - 1], 7);
    opal_heap_unmap(&view);
    wrong.inode++;
    assert_false(opal_heap_map(&wrong, 1, &view));
    assert_false(opal_heap_map(&place, (size_t)1 << 40, &view));
    assert_false(opal_heap_locate(buffer + 1, SHORT, &place));
    assert_false(opal_heap_locate(&place, 1, &place));
    assert_int_equal(opal_heap_free(&place), WEFT_ERR_NOT_FOUND);
    assert_int_equal(opal_heap_free(buffer), WEFT_OK);
    assert_false(opal_heap_locate(buffer, 1, &place));
}

static void a_stale_view_keeps_no_memory_and_shows_no_later_buffer(void **state)
{
    (void)state;
    char *buffer = allocate(LONG);
    const struct opal_heap_place place = place_of(buffer);
    const size_t before = bytes_in_use(place);
    struct opal_heap_view view;
    assert_true(opal_heap_map(&place, LONG, &view));
    memset(view.base, 1, SHORT);
    assert_true(bytes_in_use(place) >= before + SHORT);
    assert_int_equal(opal_heap_free(buffer), WEFT_OK);
    assert_true(bytes_in_use(place) <= before);
    buffer = allocate(LONG);
    assert_true(place_of(buffer).offset >= place.offset + LONG);
    opal_heap_unmap(&view);
    opal_heap_free(buffer);
}

static void few_freed_buffers_are_kept(void **state)
{
    (void)state;
    char *buffers[100];
    for (size_t i = 0; i < opal_count_of(buffers); i++)
        buffers[i] = memset(allocate(SHORT), 1, SHORT);
    const struct opal_heap_place last = place_of(buffers[99]);
    for (size_t i = 0; i < opal_count_of(buffers); i++)
        assert_int_equal(opal_heap_free(buffers[i]), WEFT_OK);
    assert_in_range(bytes_in_use(last), SHORT, 16 * SHORT);
    char *again = allocate(SHORT - 1);
    assert_int_equal(place_of(again).offset, last.offset);
    opal_heap_free(again);
}

static void a_child_has_a_copy_that_it_can_free(void **state)
{
    (void)state;
    char *buffer = allocate(LONG);
    buffer[0] = buffer[LONG - 1] = 1;
    const size_t before = bytes_in_use(place_of(buffer));
    const pid_t child = fork();
    if (child == 0) {
        const bool is_copy = buffer[0] == 1 && buffer[LONG / 2] == 0 && buffer[LONG - 1] == 1 &&
                             !opal_heap_locate(buffer, 1, &(struct opal_heap_place){0});
        buffer[0] = 2;
        char *own = opal_heap_allocate(SHORT, 1);
        _exit(!(is_copy && opal_heap_free(buffer) == WEFT_OK && own && memset(own, 2, SHORT)));
    }
    await_success(child);
    assert_true(buffer[0] == 1 && buffer[LONG - 1] == 1);
    assert_int_equal(bytes_in_use(place_of(buffer)), before);
    opal_heap_free(buffer);
}

static char *marked; /* by the program's own fork handlers */

static void mark_before_fork(void)
{
    if (marked)
        marked[0] = 1;
}

static void mark_in_child(void)
{
    if (marked)
        marked[1] = 1;
}

static void fork_handlers_write_as_to_private_memory(void **state)
{
    (void)state;
    char *buffer = marked = allocate(LONG);
    const pid_t child = fork();
    if (child == 0)
        _exit(!buffer[0] || !buffer[1]);
    marked = NULL;
    await_success(child);
    assert_true(buffer[0] && !buffer[1]);
    opal_heap_free(buffer);
}

static void a_fork_copies_a_guard_page_too(void **state)
{
    (void)state;
    char *buffer = allocate(LONG);
    buffer[0] = 1;
    assert_int_equal(mprotect(buffer, 1, PROT_NONE), 0);
    const pid_t child = fork();
    if (child == 0)
        _exit(mprotect(buffer, 1, PROT_READ) != 0 || buffer[0] != 1);
    await_success(child);
    opal_heap_free(buffer);
}

static void a_child_without_room_for_a_copy_still_writes_only_its_own(void **state)
{
    (void)state;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip(); /* they need address space themselves */
#endif
    char *buffer = allocate(LONG);
    struct rlimit before;
    buffer[0] = 1;
    assert_int_equal(getrlimit(RLIMIT_AS, &before), 0);
    char text[64] = "";
    FILE *statm = fopen("/proc/self/statm", "r");
    assert_true(statm && fgets(text, sizeof text, statm) && fclose(statm) == 0);
    const rlim_t used = strtoul(text, NULL, 10) * (rlim_t)getpagesize();
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){used + LONG / 2, before.rlim_max}), 0);
    const pid_t child = fork();
    if (child == 0)
        _exit(++buffer[0] != 2);
    assert_int_equal(setrlimit(RLIMIT_AS, &before), 0);
    await_success(child);
    assert_int_equal(buffer[0], 1);
    opal_heap_free(buffer);
}

static void a_child_that_ran_no_handlers_has_no_buffer(void **state)
{
    (void)state;
    char *buffer = allocate(SHORT);
    for (int round = 0; round < 2; round++) {
        const pid_t bare = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (bare == 0)
            syscall(SYS_exit, syscall(SYS_msync, buffer, SHORT, MS_ASYNC) == 0);
        await_success(bare);
        const pid_t child = fork();
        if (child == 0)
            _exit(0);
        await_success(child);
    }
    opal_heap_free(buffer);
}

static void a_limit_on_files_is_a_refusal_and_no_signal(void **state)
{
    (void)state;
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){SHORT, before.rlim_max}), 0);
    void *buffer = opal_heap_allocate(LONG, 1);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    assert_null(buffer);
}

static void views_are_kept_for_whole_buffers_and_the_oldest_goes(void **state)
{
    (void)state;
    struct opal_views views = {0};
    struct opal_heap_extent extents[OPAL_VIEWS + 1];
    char *buffers[OPAL_VIEWS + 1], *seen[OPAL_VIEWS + 1];
    for (int i = 0; i <= OPAL_VIEWS; i++) {
        buffers[i] = allocate(SHORT);
        buffers[i][9] = (char)i;
        assert_true(opal_heap_describe(buffers[i] + 9, 1, &extents[i]));
        seen[i] = opal_views_find(&views, getpid(), &extents[i], (uintptr_t)buffers[i] + 9, 1);
        assert_int_equal(*seen[i], i);
        assert_ptr_equal(opal_views_find(&views, getpid(), extents, extents->base, SHORT),
                         *seen - 9);
    }
    assert_int_equal(*opal_views_find(&views, getpid(), &extents[1], extents[1].base + 9, 1), 1);
    assert_null(opal_views_find(&views, getpid(), extents, extents->base + 1, SHORT));
    assert_null(opal_views_find(&views, getpid(), extents, extents->base - 1, 1));
    extents->inode++;
    assert_null(opal_views_find(&views, getpid(), extents, extents->base, 1));
    opal_views_clear(&views);
    assert_int_not_equal(msync(*seen - 9, 1, MS_ASYNC), 0);
    for (int i = 0; i <= OPAL_VIEWS; i++)
        opal_heap_free(buffers[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_view_shows_the_buffer),
        cmocka_unit_test(a_stale_view_keeps_no_memory_and_shows_no_later_buffer),
        cmocka_unit_test(few_freed_buffers_are_kept),
        cmocka_unit_test(a_child_has_a_copy_that_it_can_free),
        cmocka_unit_test(fork_handlers_write_as_to_private_memory),
        cmocka_unit_test(a_fork_copies_a_guard_page_too),
        cmocka_unit_test(a_child_without_room_for_a_copy_still_writes_only_its_own),
        cmocka_unit_test(a_child_that_ran_no_handlers_has_no_buffer),
        cmocka_unit_test(views_are_kept_for_whole_buffers_and_the_oldest_goes),
        cmocka_unit_test(a_limit_on_files_is_a_refusal_and_no_signal),
    };
    pthread_atfork(mark_before_fork, NULL, mark_in_child); /* before any use of the heap */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
