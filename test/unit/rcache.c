/* The registration cache, on this machine's userfaultfd, with an owner that only keeps count. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "mca/rcache/rcache.h"
#include "opal/shm/heap.h"

enum { UNIT = 64 * 1024, UNITS = 8, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

struct region {
    struct rcache_region head;
    unsigned serial;
};

static struct rcache *cache;
static char *memory;
static unsigned pins, unpins;
static size_t pinned, device_limit;
static atomic_bool alarm_is_set;

static atomic_uint ioctls, opened_files;

int __real_ioctl(int fd, unsigned long request, void *argument);
int __wrap_ioctl(int fd, unsigned long request, void *argument);
int __wrap_ioctl(int fd, unsigned long request, void *argument)
{
    ioctls++;
    return __real_ioctl(fd, request, argument);
}

FILE *__real_fopen(const char *name, const char *mode);
FILE *__wrap_fopen(const char *name, const char *mode);
FILE *__wrap_fopen(const char *name, const char *mode)
{
    opened_files++;
    return __real_fopen(name, mode);
}

static weft_status pin(void *context, struct rcache_region *head)
{
    (void)context;
    if (pinned + head->length > device_limit)
        return WEFT_ERR_LIMIT;
    pinned += head->length;
    opal_container_of(head, struct region, head)->serial = ++pins;
    return WEFT_OK;
}

static void unpin(void *context, struct rcache_region *head)
{
    (void)context;
    pinned -= head->length;
    unpins++;
}

static char *map(void *place, size_t length, int flags)
{
    char *mapped = mmap(place, length, PROT_READ | PROT_WRITE, flags, -1, 0);
    assert_true(mapped != MAP_FAILED);
    return mapped;
}

static void start(size_t idle_limit, size_t pin_limit)
{
    if (!rcache_is_available()) {
        print_message("this system forbids userfaultfd\n");
        skip();
    }
    const struct rcache_config config = {
        sizeof(struct region), idle_limit, pin_limit, NULL, pin, unpin, &alarm_is_set};
    pins = unpins = 0;
    device_limit = SIZE_MAX;
    alarm_is_set = false;
    assert_int_equal(rcache_create(&config, &cache), WEFT_OK);
    memory = map(NULL, UNITS * UNIT, PRIVATE);
}

static int finish(void **state)
{
    (void)state;
    if (!cache)
        return 0;
    rcache_destroy(cache);
    cache = NULL;
    munmap(memory, UNITS * UNIT);
    return pins != unpins || pinned != 0;
}

static struct rcache_region *hold(char *base, size_t length, unsigned access)
{
    struct rcache_region *region;
    assert_int_equal(rcache_acquire(cache, base, length, access, &region), WEFT_OK);
    assert_true(region->base <= base && base + length <= region->base + region->length);
    return region;
}

/* Returns which registration served. */
static unsigned use(char *base, size_t length)
{
    struct rcache_region *region = hold(base, length, 0);
    const unsigned serial = opal_container_of(region, struct region, head)->serial;
    rcache_release(cache, region);
    return serial;
}

static void a_buffer_and_its_parts_are_pinned_once(void **state)
{
    (void)state;
    start(SIZE_MAX, SIZE_MAX);
    assert_int_equal(use(memory + 1, 2 * UNIT - 1), 1);
    assert_int_equal(use(memory + 1, 2 * UNIT - 1), 1);
    assert_int_equal(use(memory + UNIT, 8), 1);
    assert_int_equal(use(memory + UNIT, UNIT + 1), 2);
    assert_int_equal(use(memory, 4 * UNIT), 3);
    assert_int_equal(pinned, 4 * UNIT);
    rcache_release(cache, hold(memory, UNIT, 1));
    assert_int_equal(pins, 4);
}

static void every_way_of_losing_pages_is_seen(void **state)
{
    (void)state;
    start(SIZE_MAX, SIZE_MAX);
    assert_int_equal(use(memory, 2 * UNIT), 1);
    const unsigned neighbour = use(memory + 4 * UNIT, UNIT);
    /* This waits for the watcher. While that starts, a sanitizer could map into a hole. */
    map(memory, UNIT, PRIVATE | MAP_FIXED);
    assert_int_equal(use(memory, 2 * UNIT), 3);
    assert_int_equal(syscall(SYS_munmap, memory + UNIT, UNIT), 0);
    map(memory + UNIT, UNIT, PRIVATE | MAP_FIXED_NOREPLACE);
    assert_int_equal(use(memory, 2 * UNIT), 4);
    assert_int_equal(madvise(memory, UNIT, MADV_DONTNEED), 0);
    assert_int_equal(use(memory, 2 * UNIT), 5);
    assert_int_equal(madvise(memory, UNIT, MADV_FREE), 0);
    assert_int_equal(use(memory, 2 * UNIT), 6);
    assert_true(mremap(memory, UNIT, UNIT, MREMAP_MAYMOVE | MREMAP_FIXED, memory + 7 * UNIT) !=
                MAP_FAILED);
    map(memory, UNIT, PRIVATE | MAP_FIXED_NOREPLACE);
    assert_int_equal(use(memory, 2 * UNIT), 7);
    assert_int_equal(use(memory + 4 * UNIT, UNIT), neighbour);
    assert_int_equal(pinned, 3 * UNIT);
}

static void watched_memory_works_as_before(void **state)
{
    (void)state;
    start(SIZE_MAX, SIZE_MAX);
    use(memory + UNIT, UNIT);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(madvise(memory + UNIT, UNIT, MADV_DONTNEED), 0);
    assert_int_equal(write(ends[1], "x", 1), 1);
    assert_int_equal(read(ends[0], memory + UNIT, 1), 1);
    close(ends[0]);
    close(ends[1]);
    char *grown = mremap(memory, UNITS * UNIT, 2 * UNITS * UNIT, MREMAP_MAYMOVE);
    assert_true(grown != MAP_FAILED && grown[UNIT] == 'x');
    munmap(grown + UNITS * UNIT, UNITS * UNIT);
    memory = grown;
}

static void a_stale_region_stays_pinned_while_it_is_used(void **state)
{
    (void)state;
    start(SIZE_MAX, SIZE_MAX);
    use(memory, 2 * UNIT);
    struct rcache_region *region = hold(memory, UNIT, 0);
    map(memory + UNIT, UNIT, PRIVATE | MAP_FIXED);
    assert_int_equal(use(memory, UNIT), 2);
    assert_true(alarm_is_set);
    assert_int_equal(unpins, 0);
    rcache_release(cache, region);
    assert_int_equal(unpins, 1);
}

static void reaping_unpins_memory_that_has_gone(void **state)
{
    (void)state;
    start(SIZE_MAX, SIZE_MAX);
    use(memory, UNIT);
    map(memory, UNIT, PRIVATE | MAP_FIXED);
    while (!alarm_is_set)
        sched_yield();
    rcache_reap(cache);
    assert_int_equal(pinned, 0);
}

static void what_cannot_be_watched_is_not_kept(void **state)
{
    (void)state;
    start(SIZE_MAX, SIZE_MAX);
    map(memory + UNIT, UNIT, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED);
    use(memory + UNIT, UNIT);
    use(memory, 2 * UNIT);
    use((char *)"in a file", 8);
    assert_int_equal(pinned, 0);
}

static void the_shared_heap_is_kept_until_its_pages_go(void **state)
{
    (void)state;
    start(SIZE_MAX, SIZE_MAX);
    char *buffer = opal_heap_allocate(1024 * UNIT, 1);
    assert_int_equal(use(buffer + 1, 2 * UNIT), 1);
    assert_int_equal(use(buffer + UNIT, UNIT), 1);
    assert_int_equal(opal_heap_free(buffer), WEFT_OK);
    assert_true(alarm_is_set);
    rcache_reap(cache);
    assert_int_equal(pinned, 0);
}

static void a_limit_of_zero_keeps_nothing(void **state)
{
    (void)state;
    start(0, SIZE_MAX);
    assert_int_not_equal(use(memory, UNIT), use(memory, UNIT));
    assert_int_equal(pinned, 0);
}

static void evicts_the_least_recently_used(void)
{
    const unsigned first = use(memory, UNIT);
    const unsigned second = use(memory + 2 * UNIT, UNIT);
    assert_int_equal(use(memory, UNIT), first);
    use(memory + 4 * UNIT, UNIT);
    assert_int_equal(pinned, 2 * UNIT);
    assert_int_equal(use(memory, UNIT), first);
    assert_int_not_equal(use(memory + 2 * UNIT, UNIT), second);
}

static void the_idle_limit_evicts(void **state)
{
    (void)state;
    start(2 * UNIT, SIZE_MAX);
    evicts_the_least_recently_used();
}

static void a_refusal_of_the_device_evicts(void **state)
{
    (void)state;
    start(SIZE_MAX, SIZE_MAX);
    device_limit = 2 * UNIT;
    evicts_the_least_recently_used();
}

static void the_pin_limit_evicts_only_idle_regions(void **state)
{
    (void)state;
    start(SIZE_MAX, 2 * UNIT);
    evicts_the_least_recently_used();
    struct rcache_region *busy = hold(memory, 2 * UNIT, 0);
    struct rcache_region *refused;
    assert_int_equal(rcache_acquire(cache, memory + 4 * UNIT, 1, 0, &refused), WEFT_ERR_LIMIT);
    rcache_release(cache, busy);
    use(memory + 4 * UNIT, 1);
}

static void the_index_has_no_limit(void **state)
{
    (void)state;
    enum { MANY = 20000, PAGE = 4096 };
    start(SIZE_MAX, SIZE_MAX);
    const size_t stride = (size_t)getpagesize();
    char *pages = map(NULL, MANY * stride, PRIVATE);
    for (unsigned turn = 0; turn < 2 * MANY; turn++)
        rcache_release(cache, hold(pages + turn % MANY * stride, PAGE, turn % MANY % 3));
    assert_int_equal(pins, MANY);
    assert_int_equal(unpins, 0);
    assert_int_equal(munmap(pages + 10 * stride, 100 * stride), 0);
    rcache_reap(cache);
    assert_int_equal(unpins, 100);

    /* More changes than the cache can list while its owner is away. */
    for (size_t page = 1000; page < 2000; page++)
        assert_int_equal(munmap(pages + page * stride, stride), 0);
    rcache_reap(cache);
    assert_int_equal(unpins, 1100);
    munmap(pages, MANY * stride);
}

static unsigned calls_to_use(char *base, size_t length)
{
    const unsigned before = ioctls;
    use(base, length);
    return ioctls - before;
}

static void a_hit_on_sure_pages_makes_no_system_call(void **state)
{
    (void)state;
    start(SIZE_MAX, SIZE_MAX);
    char *shared = opal_heap_allocate(UNIT, 1);
    char *below_break = sbrk(UNIT);
    use(shared, UNIT);
    use(below_break, UNIT);
    use(memory, 2 * UNIT);
    assert_int_equal(calls_to_use(shared, UNIT), 0);
    assert_int_equal(calls_to_use(below_break, UNIT), 0);
    assert_int_equal(calls_to_use(memory, UNIT), 1);

    struct rcache_region *first = hold(memory, UNIT, 0);
    assert_int_equal(calls_to_use(memory, UNIT), 0);
    struct rcache_region *second = hold(memory + UNIT, UNIT, 0);
    rcache_release(cache, first);
    assert_int_equal(calls_to_use(memory, UNIT), 1);
    rcache_release(cache, second);
    assert_int_equal(pins, 3);
    assert_int_equal(opal_heap_free(shared), WEFT_OK);
}

static void a_miss_in_a_known_mapping_reads_no_file(void **state)
{
    (void)state;
    start(SIZE_MAX, SIZE_MAX);
    use(memory, UNIT);
    const unsigned before = opened_files;
    const unsigned serial = use(memory + 4 * UNIT, UNIT);
    assert_int_equal(opened_files, before);
    assert_int_equal(use(memory + 4 * UNIT, UNIT), serial);
    map(memory + 4 * UNIT, UNIT, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED);
    assert_int_not_equal(use(memory + 4 * UNIT, UNIT), use(memory + 4 * UNIT, UNIT));
}

static void a_child_can_unmap_without_the_reader(void **state)
{
    (void)state;
    start(SIZE_MAX, SIZE_MAX);
    use(memory, UNIT);
    const pid_t child = fork();
    if (child == 0)
        _exit(munmap(memory, UNIT));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(use(memory, UNIT), 1);
}

enum { ROUNDS = 300 };
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

/* The threads keep getting the addresses that the others are still unmapping. */
static void *map_use_and_unmap(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        char *buffer = map(NULL, UNIT, PRIVATE);
        pthread_mutex_lock(&cache_lock);
        use(buffer, UNIT);
        pthread_mutex_unlock(&cache_lock);
        munmap(buffer, UNIT);
    }
    return unused;
}

static char *first_break;

/* As an allocator does, they hold a lock while they move the break. */
static void *grow_use_and_shrink(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&cache_lock);
        use(sbrk(UNIT), UNIT);
        assert_int_equal(brk(first_break), 0);
        pthread_mutex_unlock(&cache_lock);
    }
    return unused;
}

static void race(void *(*racer)(void *))
{
    start(SIZE_MAX, SIZE_MAX);
    pthread_t threads[4];
    pthread_mutex_lock(&cache_lock);
    for (size_t i = 0; i < opal_count_of(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, racer, NULL), 0);
    /* Until they are through, this thread allocates nothing, and theirs have other arenas. */
    sbrk((intptr_t)(UNIT - (uintptr_t)sbrk(0) % UNIT));
    first_break = sbrk(0);
    pthread_mutex_unlock(&cache_lock);
    for (size_t i = 0; i < opal_count_of(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(pins, opal_count_of(threads) * ROUNDS);
}

static void an_address_that_another_thread_gave_up_is_no_hit(void **state)
{
    (void)state;
    race(map_use_and_unmap);
}

static void nor_is_one_below_the_break(void **state)
{
    (void)state;
    race(grow_use_and_shrink);
}

#define TEST(name) cmocka_unit_test_teardown(name, finish)

static void an_exact_region_is_neither_widened_nor_kept(void **state)
{
    (void)state;
    start(SIZE_MAX, SIZE_MAX);
    struct rcache_region *cached, *exact;
    assert_int_equal(rcache_acquire(cache, memory, UNIT, 0, &cached), WEFT_OK);
    assert_int_equal(rcache_acquire_exact(cache, memory + 1, 10, 0, &exact), WEFT_OK);
    assert_true(exact != cached && exact->base == memory + 1 && exact->length == 10);
    rcache_release(cache, cached);
    rcache_release(cache, exact);
    assert_int_equal(pinned, UNIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(a_buffer_and_its_parts_are_pinned_once),
                                       TEST(every_way_of_losing_pages_is_seen),
                                       TEST(watched_memory_works_as_before),
                                       TEST(a_stale_region_stays_pinned_while_it_is_used),
                                       TEST(reaping_unpins_memory_that_has_gone),
                                       TEST(what_cannot_be_watched_is_not_kept),
                                       TEST(the_shared_heap_is_kept_until_its_pages_go),
                                       TEST(a_limit_of_zero_keeps_nothing),
                                       TEST(the_idle_limit_evicts),
                                       TEST(an_exact_region_is_neither_widened_nor_kept),
                                       TEST(a_refusal_of_the_device_evicts),
                                       TEST(the_pin_limit_evicts_only_idle_regions),
                                       TEST(the_index_has_no_limit),
                                       TEST(a_hit_on_sure_pages_makes_no_system_call),
                                       TEST(a_miss_in_a_known_mapping_reads_no_file),
                                       TEST(nor_is_one_below_the_break),
                                       TEST(a_child_can_unmap_without_the_reader),
                                       TEST(an_address_that_another_thread_gave_up_is_no_hit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
