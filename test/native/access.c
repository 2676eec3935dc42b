/* Regions and one-sided access. Most cases run on memory of the test's, and again on allocated. */
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "mca/pml/native/key.h"
#include "test/native/harness.h"
#include "test/native/process.h"

enum { PAGE = 4096, HUGE = 32 << 20, OLD = 1, NEW = 2, KEY_TAG = 3, RESULT_TAG = 4 };

struct region {
    uint8_t *base;
    size_t length;
    weft_region handle;
    weft_key key;
};

static struct side *origin, *target;
static struct link ends;
static bool allocates;

static int start_case(void **state)
{
    allocates = *state != NULL;
    origin = side_create();
    target = side_create();
    ends = join(origin, target, WEFT_ERRORS_PEER);
    return 0;
}

static bool is_on(const struct side *side, weft_endpoint endpoint, const char *transport)
{
    weft_endpoint_info info;
    assert_int_equal(weft_endpoint_query(side->worker, endpoint, &info), WEFT_OK);
    return strcmp(info.transport, transport) == 0;
}

static struct region open_region(struct side *side, size_t length, unsigned flags)
{
    struct region region = {.length = length};
    void *base = allocates ? NULL : pages(length);
    assert_int_equal(
        allocates ? weft_allocate(side->worker, length, flags, &base, &region.handle, &region.key)
                  : weft_expose(side->worker, base, length, flags, &region.handle, &region.key),
        WEFT_OK);
    region.base = base;
    return region;
}

static void fill(uint8_t *bytes, size_t length, uint64_t tag)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = pattern_at(i, tag);
}

static void withdraw(const struct region *region)
{
    assert_int_equal(weft_withdraw(target->worker, region->handle, WEFT_KEEP_CONTENTS), WEFT_OK);
}

static void free_region(const struct region *region)
{
    if (allocates)
        assert_int_equal(weft_free(region->base, region->length), WEFT_OK);
    else
        release(region->base, region->length);
}

static void close_region(const struct region *region)
{
    withdraw(region);
    free_region(region);
}

static weft_status finish(weft_status started)
{
    return started == WEFT_IN_PROGRESS ? await(origin, WEFT_ACCESSED).status : started;
}

static weft_status put(const weft_key *key, uint64_t offset, const void *bytes, size_t length)
{
    return finish(weft_put(origin->worker, ends.dialled, key, offset, bytes, length, NULL));
}

static weft_status get(const weft_key *key, uint64_t offset, void *bytes, size_t length)
{
    return finish(weft_get(origin->worker, ends.dialled, key, offset, bytes, length, NULL));
}

static weft_status atomic(const weft_key *key, uint64_t offset, weft_atomic_op op, uint64_t operand,
                          uint64_t expected, uint64_t *old)
{
    return finish(
        weft_atomic(origin->worker, ends.dialled, key, offset, op, operand, expected, old, NULL));
}

static void expect_both_ways_to_work(void)
{
    synchronise(origin, ends.dialled, target);
    synchronise(target, ends.accepted, origin);
}

static void bytes_arrive_at_any_offset_and_length(void **state)
{
    (void)state;
    static const size_t lengths[] = {0,     1,      8,      47,        4097,         8193,
                                     16337, 130768, 130769, LARGE / 2, 4 * LARGE + 3};
    const struct region region = open_region(target, 4 * LARGE + 100, 0);
    for (size_t i = 0; i < opal_count_of(lengths); i++) {
        const size_t length = lengths[i], offset = 1 + 7 * i;
        uint8_t *out = patterned(length, i), *in = pages(length);
        region.base[offset - 1] = region.base[offset + length] = 0x5a;
        assert_int_equal(put(&region.key, offset, out, length), WEFT_OK);
        release(out, length);
        check_pattern(region.base + offset, length, i);
        assert_true(region.base[offset - 1] == 0x5a && region.base[offset + length] == 0x5a);
        assert_int_equal(get(&region.key, offset, in, length), WEFT_OK);
        check_pattern(in, length, i);
        assert_int_equal(in[length], 0);
        release(in, length);
    }
    close_region(&region);
}

static void each_atomic_gives_the_old_value(void **state)
{
    (void)state;
    static const struct {
        weft_atomic_op op;
        uint64_t operand, expected, after;
    } steps[] = {{WEFT_ATOMIC_ADD, UINT64_MAX, 0, UINT64_MAX},
                 {WEFT_ATOMIC_AND, 0xff0, 0, 0xff0},
                 {WEFT_ATOMIC_OR, 0x1f, 0, 0xfff},
                 {WEFT_ATOMIC_XOR, 0x1001, 0, 0x1ffe},
                 {WEFT_ATOMIC_SWAP, 7, 0, 7},
                 {WEFT_ATOMIC_COMPARE_SWAP, 9, 8, 7},
                 {WEFT_ATOMIC_COMPARE_SWAP, 9, 7, 9}};
    const struct region region = open_region(target, 16, 0);
    const uint64_t *words = (const void *)region.base;
    for (size_t i = 0; i < opal_count_of(steps); i++) {
        uint64_t old = 1;
        assert_int_equal(
            atomic(&region.key, 8, steps[i].op, steps[i].operand, steps[i].expected, &old),
            WEFT_OK);
        assert_true(old == (i ? steps[i - 1].after : 0) && words[1] == steps[i].after);
    }
    assert_int_equal(atomic(&region.key, 8, WEFT_ATOMIC_ADD, 1, 0, NULL), WEFT_OK);
    assert_int_equal(atomic(&region.key, 4, WEFT_ATOMIC_ADD, 1, 0, NULL), WEFT_ERR_INVALID);
    assert_int_equal(atomic(&region.key, 8, (weft_atomic_op)6, 1, 0, NULL), WEFT_ERR_INVALID);
    assert_true(words[0] == 0 && words[1] == 10);
    close_region(&region);
}

static void *count_beside_peers(void *words)
{
    for (_Atomic uint64_t *word = words; !atomic_load(&word[1]); atomic_fetch_add(&word[2], 1))
        atomic_fetch_add(word, 1);
    return NULL;
}

static void atomics_hold_against_the_owners(void **state)
{
    (void)state;
    enum { ADDS = 300 };
    const struct region region = open_region(target, 24, 0);
    _Atomic uint64_t *words = (void *)region.base;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, count_beside_peers, words), 0);
    while (!atomic_load(&words[2]))
        sched_yield();
    for (int i = 0; i < ADDS; i++)
        assert_int_equal(atomic(&region.key, 0, WEFT_ATOMIC_ADD, 1, 0, NULL), WEFT_OK);
    atomic_store(&words[1], 1);
    pthread_join(thread, NULL);
    assert_int_equal(words[0], words[2] + ADDS);
    close_region(&region);
}

/* More than a window of them, begun before there is a connection. */
static void a_flush_close_waits_for_open_accesses(void **state)
{
    (void)state;
    enum { COUNT = 450 };
    static uint64_t values[COUNT];
    const struct region region = open_region(target, sizeof values, 0);
    const weft_endpoint endpoint = dial(origin, target, WEFT_ERRORS_NONE);
    for (size_t i = 0; i < COUNT; i++) {
        values[i] = i + 1;
        assert_int_equal(
            weft_put(origin->worker, endpoint, &region.key, i * 8, &values[i], 8, CONTEXT(i + 1)),
            WEFT_IN_PROGRESS);
    }
    assert_int_equal(weft_close(origin->worker, endpoint, WEFT_CLOSE_FLUSH, NULL),
                     WEFT_IN_PROGRESS);
    for (size_t i = 0; i < COUNT; i++) {
        const weft_completion done = next(origin, WEFT_ACCESSED);
        assert_true(done.status == WEFT_OK && done.peer == endpoint && done.length == 8);
        assert_ptr_equal(done.context, CONTEXT(*(const uint64_t *)done.buffer));
    }
    assert_int_equal(next(origin, WEFT_CLOSED).status, WEFT_OK);
    assert_memory_equal(region.base, values, sizeof values);
    assert_int_equal(weft_put(origin->worker, endpoint, &region.key, 0, values, 8, NULL),
                     WEFT_ERR_NOT_CONNECTED);
    next(target, WEFT_ACCEPTED);
    next(target, WEFT_PEER_CLOSED);
    close_region(&region);
}

static void puts_of_mixed_lengths_share_frames(void **state)
{
    (void)state;
    enum { COUNT = 40, STEP = 9001, TOTAL = STEP * COUNT * COUNT / 2 };
    const struct region region = open_region(target, TOTAL, 0);
    uint8_t *bytes = patterned(TOTAL, NEW);
    size_t at = 0, open = 0;
    for (size_t i = 0; i < COUNT; i++) {
        const size_t length = i * 7 % COUNT * STEP;
        open += weft_put(origin->worker, ends.dialled, &region.key, at, bytes + at, length, NULL);
        at += length;
    }
    for (; open > 0; open--)
        assert_int_equal(next(origin, WEFT_ACCESSED).status, WEFT_OK);
    check_pattern(region.base, at, NEW);
    close_region(&region);
    release(bytes, TOTAL);
}

static void a_bad_range_or_right_fails_only_that_access(void **state)
{
    (void)state;
    uint8_t bytes[16] = {1};
    const struct region region = open_region(target, 64, 0);
    const struct region constant = open_region(target, 64, WEFT_READ_ONLY);
    const struct region foreign = open_region(origin, 64, 0);
    /* The second round finds the regions mapped, if they can be. */
    for (int round = 0; round < 2; round++) {
        assert_int_equal(put(&region.key, 49, bytes, 16), WEFT_ERR_DENIED);
        assert_int_equal(get(&region.key, 65, bytes, 0), WEFT_ERR_DENIED);
        assert_int_equal(get(&region.key, UINT64_MAX - 7, bytes, 16), WEFT_ERR_DENIED);
        assert_int_equal(atomic(&region.key, 64, WEFT_ATOMIC_ADD, 1, 0, NULL), WEFT_ERR_DENIED);
        assert_int_equal(put(&constant.key, 0, bytes, 1), WEFT_ERR_DENIED);
        assert_int_equal(atomic(&constant.key, 0, WEFT_ATOMIC_OR, 1, 0, NULL), WEFT_ERR_DENIED);
        assert_int_equal(put(&foreign.key, 0, bytes, 1), WEFT_ERR_DENIED);
        assert_int_equal(get(&region.key, 49, bytes + 1, 15), WEFT_OK);
        assert_int_equal(get(&constant.key, 0, bytes + 1, 15), WEFT_OK);
    }
    static const uint8_t zeros[64];
    assert_memory_equal(region.base, zeros, 64);
    assert_memory_equal(constant.base, zeros, 64);
    assert_memory_equal(foreign.base, zeros, 64);
    expect_both_ways_to_work();
    close_region(&region);
    close_region(&constant);
    assert_int_equal(weft_withdraw(origin->worker, foreign.handle, WEFT_DROP_CONTENTS), WEFT_OK);
    free_region(&foreign);
}

/* Two workers of one rank have one name. */
static void a_key_is_not_good_at_another_worker_of_its_rank(void **state)
{
    (void)state;
    struct side *other = side_create_with(WEFT_WORKER_JOB);
    target = side_create_with(WEFT_WORKER_JOB);
    const struct region region = open_region(target, 1, 0);
    ends = join(origin, other, WEFT_ERRORS_PEER);
    assert_int_equal(put(&region.key, 0, "x", 1), WEFT_ERR_DENIED);
    assert_int_equal(region.base[0], 0);
    ends = join(origin, target, WEFT_ERRORS_PEER);
    assert_int_equal(put(&region.key, 0, "x", 1), WEFT_OK);
    close_region(&region);
}

static void a_stale_key_fails_only_that_access(void **state)
{
    (void)state;
    uint8_t *bytes = patterned(LARGE, NEW);
    const struct region used = open_region(target, LARGE, 0),
                        unused = open_region(target, LARGE, 0);
    assert_int_equal(put(&used.key, 0, bytes, LARGE), WEFT_OK);
    withdraw(&used);
    withdraw(&unused);
    assert_int_equal(weft_withdraw(target->worker, used.handle, WEFT_KEEP_CONTENTS),
                     WEFT_ERR_INVALID);
    check_pattern(used.base, LARGE, NEW);
    fill(used.base, LARGE, OLD);
    /* These take the places of the two, in the table and in memory. */
    const struct region fresh = open_region(target, LARGE, 0);
    struct region again = used;
    assert_int_equal(weft_expose(target->worker, used.base, LARGE, 0, &again.handle, &again.key),
                     WEFT_OK);

    /* With good accesses and a message around them. */
    uint8_t *sent = send_large(origin, ends.dialled, OLD);
    const weft_key *keys[] = {&fresh.key, &used.key, &unused.key, &fresh.key};
    weft_status results[opal_count_of(keys)];
    size_t open = 0;
    for (size_t i = 0; i < opal_count_of(keys); i++) {
        results[i] = weft_put(origin->worker, ends.dialled, keys[i], 0, bytes, LARGE, &results[i]);
        open += results[i] == WEFT_IN_PROGRESS;
    }
    for (; open > 0; open--) {
        const weft_completion done = await(origin, WEFT_ACCESSED);
        *(weft_status *)done.context = done.status;
    }
    for (size_t i = 0; i < opal_count_of(keys); i++)
        assert_int_equal(results[i], keys[i] == &fresh.key ? WEFT_OK : WEFT_ERR_DENIED);
    receive(target, OLD, LARGE);
    assert_int_equal(await(origin, WEFT_SENT).status, WEFT_OK);

    assert_int_equal(get(&used.key, 0, bytes, LARGE), WEFT_ERR_DENIED);
    assert_int_equal(atomic(&used.key, 0, WEFT_ATOMIC_ADD, 1, 0, NULL), WEFT_ERR_DENIED);
    check_pattern(used.base, LARGE, OLD);
    check_pattern(fresh.base, LARGE, NEW);
    assert_int_equal(get(&again.key, 0, bytes, LARGE), WEFT_OK);
    check_pattern(bytes, LARGE, OLD);
    expect_both_ways_to_work();
    close_region(&again);
    close_region(&fresh);
    free_region(&unused);
    release(bytes, LARGE);
    release(sent, LARGE);
}

static void a_damaged_key_is_denied(void **state)
{
    (void)state;
    uint8_t byte = 0;
    const struct region region = open_region(target, 1, 0);
    assert_int_equal(get(&region.key, 0, &byte, 1), WEFT_OK);
    for (size_t bit = 0; bit < 8 * sizeof region.key; bit++) {
        weft_key key = region.key;
        key.bytes[bit / 8] ^= 1 << bit % 8;
        assert_int_equal(put(&key, 0, "x", 1), WEFT_ERR_DENIED);
    }
    assert_int_equal(put(&(weft_key){{0}}, 0, "", 0), WEFT_ERR_DENIED);
    assert_int_equal(region.base[0], 0);
    close_region(&region);
}

/* Its check is right, so it is for the target, or its adapter, to refuse. */
static void a_forged_key_gains_nothing(void **state)
{
    (void)state;
    static uint8_t zeros[3 * PAGE];
    uint8_t *memory = pages(sizeof zeros), byte;
    for (unsigned flags = 0; flags <= WEFT_READ_ONLY; flags++) {
        struct region region = {.base = memory + PAGE};
        if (allocates)
            region = open_region(target, 100, flags);
        else
            weft_expose(target->worker, region.base, 100, flags, &region.handle, &region.key);
        for (size_t at = 0; at < offsetof(struct native_key, check); at += 4) {
            struct native_key forged;
            memcpy(&forged, &region.key, sizeof forged);
            forged.length = PAGE;
            forged.flags = 0;
            ((uint8_t *)&forged)[at + 2] ^= 0x10;
            forged.check = native_key_check(&forged);
            const weft_key *key = (const weft_key *)&forged;
            assert_int_equal(put(key, flags ? 0 : 100, "x", 1), WEFT_ERR_DENIED);
            if (at == 0)
                assert_int_equal(get(key, 100, &byte, 1), WEFT_ERR_DENIED);
        }
        assert_memory_equal(region.base, zeros, PAGE);
        assert_int_equal(get(&region.key, 99, &byte, 1), WEFT_OK);
        withdraw(&region);
        if (allocates)
            free_region(&region);
    }
    assert_memory_equal(memory, zeros, sizeof zeros);
    expect_both_ways_to_work();
    release(memory, sizeof zeros);
}

/* A peer that stops in mid-access */

static uint8_t *trap;

static void stop_at_trap(int signal)
{
    (void)signal;
    raise(SIGSTOP);
    mprotect(trap, PAGE, PROT_READ | PROT_WRITE); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

/* Over sm its own copy may be all of the access, so it stops at a fault in the middle of that. */
int accessor_main(bool puts)
{
    weft_key key;
    origin = side_create();
    ends.dialled = connect_to_parent(origin->worker, WEFT_ERRORS_PEER);
    send_small(origin, ends.dialled, KEY_TAG, 1);
    weft_recv(origin->worker, KEY_TAG, ALL, &key, sizeof key, NULL, NULL);
    REQUIRE(next(origin, WEFT_RECEIVED).status == WEFT_OK);
    uint8_t *bytes = pages(HUGE);
    memset(bytes, puts ? NEW : 0, HUGE);
    if (is_on(origin, ends.dialled, "sm")) {
        signal(SIGSEGV, stop_at_trap);
        mprotect(trap = bytes + HUGE / 8, PAGE, PROT_NONE);
    }
    weft_status status = puts ? weft_put(origin->worker, ends.dialled, &key, 0, bytes, HUGE, NULL)
                              : weft_get(origin->worker, ends.dialled, &key, 0, bytes, HUGE, NULL);
    if (!trap && weft_progress(origin->worker) == WEFT_OK)
        raise(SIGSTOP);
    status = finish(status);
    /* An adapter can finish by itself, ahead of the withdrawal. */
    const bool has_adapter = !trap && !is_on(origin, ends.dialled, "tcp");
    REQUIRE(status == WEFT_ERR_DENIED || (has_adapter && status == WEFT_OK));
    REQUIRE(puts || !memchr(bytes, NEW, HUGE));
    send_small(origin, ends.dialled, RESULT_TAG, 1);
    for (;;)
        pause();
}

static void withdraw_from_stopped_peer(bool puts)
{
    const struct region region = open_region(target, HUGE, 0);
    memset(region.base, OLD, HUGE);
    const pid_t pid = start_role(target->worker, "accessor", puts);
    const weft_endpoint peer = await(target, WEFT_ACCEPTED).peer;
    receive(target, KEY_TAG, 1);
    if (weft_send(target->worker, peer, KEY_TAG, &region.key, sizeof region.key, NULL, NULL))
        next(target, WEFT_SENT);
    int status = 0;
    while (waitpid(pid, &status, WUNTRACED | WNOHANG) == 0) {
        if (!is_on(target, peer, "tcp")) /* a full socket stops it in mid-stream */
            pump();
        usleep(20);
    }
    assert_true(WIFSTOPPED(status));
    settle();

    withdraw(&region);
    if (is_on(target, peer, "sm") || is_on(target, peer, "tcp"))
        assert_true(!!memchr(region.base, NEW, HUGE) == puts && memchr(region.base, OLD, HUGE));
    assert_null(memchr(region.base, 0, HUGE));
    memset(region.base, puts ? OLD : NEW, HUGE);
    kill(pid, SIGCONT);
    receive(target, RESULT_TAG, 1);
    assert_null(memchr(region.base, puts ? NEW : OLD, HUGE));
    victim_kill((struct victim){pid, peer});
    assert_int_equal(weft_close(target->worker, peer, WEFT_CLOSE_FORCE, NULL), WEFT_OK);
    free_region(&region);
}

static void a_stopped_put_cannot_go_on(void **state)
{
    (void)state;
    withdraw_from_stopped_peer(true);
}

static void a_stopped_get_sees_nothing_new(void **state)
{
    (void)state;
    withdraw_from_stopped_peer(false);
}

/* The ends of endpoints and workers */

static void accesses_end_with_their_endpoint(void **state)
{
    (void)state;
    uint64_t old[2];
    const struct region region = open_region(target, 8, 0);
    const struct link second = join(origin, target, WEFT_ERRORS_PEER);
    target->is_stalled = true;
    assert_int_equal(weft_atomic(origin->worker, ends.dialled, &region.key, 0, WEFT_ATOMIC_ADD, 1,
                                 0, &old[0], NULL),
                     WEFT_IN_PROGRESS);
    assert_int_equal(weft_atomic(origin->worker, second.dialled, &region.key, 0, WEFT_ATOMIC_ADD, 1,
                                 0, &old[1], NULL),
                     WEFT_IN_PROGRESS);
    assert_int_equal(weft_close(origin->worker, ends.dialled, WEFT_CLOSE_FORCE, NULL), WEFT_OK);
    assert_int_equal(next(origin, WEFT_ACCESSED).status, WEFT_ERR_CANCELED);
    side_destroy(target);
    free_region(&region);
    const weft_status failure = await(origin, WEFT_FAILED).status;
    assert_true(failure < 0 && next(origin, WEFT_ACCESSED).status == failure);
    assert_int_equal(weft_get(origin->worker, second.dialled, &region.key, 0, old, 8, NULL),
                     failure);
}

static void a_long_put_ends_with_its_origin(void **state)
{
    (void)state;
    const struct region region = open_region(target, HUGE, 0);
    uint8_t *bytes = pages(HUGE);
    assert_int_equal(weft_put(origin->worker, ends.dialled, &region.key, 0, bytes, HUGE, NULL),
                     WEFT_IN_PROGRESS);
    pump();
    pump();
    side_destroy(origin);
    release(bytes, HUGE);
    next(target, WEFT_FAILED);
    close_region(&region);
    expect_nothing(target);
}

static void allocated_memory_outlasts_its_worker(void **state)
{
    (void)state;
    const struct region region = open_region(target, SMALL, 0);
    uint8_t *bytes = patterned(SMALL, NEW);
    assert_int_equal(put(&region.key, 0, bytes, SMALL), WEFT_OK);
    assert_int_equal(weft_free(region.base, SMALL), WEFT_ERR_INVALID);
    side_destroy(target);
    const weft_status late = put(&region.key, 0, "x", 1);
    assert_true(late < 0);
    await(origin, WEFT_FAILED);
    check_pattern(region.base, SMALL, NEW);
    free_region(&region);
    release(bytes, SMALL);
}

static size_t address_space_in_use(void)
{
    char text[128];
    FILE *file = fopen("/proc/self/statm", "re");
    assert_non_null(fgets(text, sizeof text, file));
    fclose(file);
    return strtoul(text, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static void a_withdrawal_without_memory_can_be_repeated(void **state)
{
    (void)state;
    if (!is_on(origin, ends.dialled, "sm"))
        skip();
    const struct region region = open_region(target, HUGE, 0);
    assert_int_equal(put(&region.key, 0, "x", 1), WEFT_OK);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_AS, &limit), 0);
    const struct rlimit tight = {address_space_in_use() + HUGE / 2, limit.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_AS, &tight), 0);
    const weft_status status = weft_withdraw(target->worker, region.handle, WEFT_KEEP_CONTENTS);
    assert_int_equal(setrlimit(RLIMIT_AS, &limit), 0);
    assert_int_equal(status, WEFT_ERR_NO_MEMORY);
    assert_int_equal(weft_free(region.base, HUGE), WEFT_ERR_INVALID);
    withdraw(&region);
    assert_int_equal(region.base[0], 'x');
    free_region(&region);
}

/* The owner has said that it will send no more messages, but it still answers. */
static void an_owner_that_has_closed_goes_on_serving(void **state)
{
    (void)state;
    const struct region region = open_region(target, LARGE, 0);
    uint8_t *out = patterned(LARGE, NEW), *in = pages(LARGE);
    assert_int_equal(weft_close(target->worker, ends.accepted, WEFT_CLOSE_FLUSH, NULL),
                     WEFT_IN_PROGRESS);
    next(target, WEFT_CLOSED);
    next(origin, WEFT_PEER_CLOSED);
    assert_int_equal(put(&region.key, 0, out, LARGE), WEFT_OK);
    assert_int_equal(get(&region.key, 0, in, LARGE), WEFT_OK);
    check_pattern(in, LARGE, NEW);
    close_region(&region);
    release(out, LARGE);
    release(in, LARGE);
}

static size_t mapped_files(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    size_t count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, "memfd:") != NULL;
    fclose(maps);
    return count;
}

static void regions_that_come_and_go_leave_nothing(void **state)
{
    (void)state;
    const size_t descriptors = open_descriptors(), mappings = mapped_files();
    for (int round = 0; round < 50; round++) {
        const struct region region = open_region(target, PAGE, 0);
        assert_int_equal(put(&region.key, 0, "x", 1), WEFT_OK);
        assert_int_equal(weft_withdraw(target->worker, region.handle, WEFT_DROP_CONTENTS), WEFT_OK);
        assert_int_equal(region.base[0], 0);
        free_region(&region);
    }
    assert_int_equal(open_descriptors(), descriptors);
    assert_in_range(mapped_files(), 0, mappings + 1);
}

/* Progress */

static void a_neighbour_needs_no_call_by_the_owner(void **state)
{
    (void)state;
    if (!is_on(origin, ends.dialled, "sm"))
        skip();
    uint64_t word = 5;
    const struct region region = open_region(target, 8, 0);
    target->is_stalled = true;
    assert_int_equal(put(&region.key, 0, &word, 8), WEFT_OK);
    assert_int_equal(weft_atomic(origin->worker, ends.dialled, &region.key, 0, WEFT_ATOMIC_ADD, 1,
                                 0, NULL, NULL),
                     WEFT_OK);
    assert_int_equal(weft_get(origin->worker, ends.dialled, &region.key, 0, &word, 8, NULL),
                     WEFT_OK);
    assert_int_equal(word, 6);
    close_region(&region);
}

static void a_stand_in_serves_for_an_owner_that_computes(void **state)
{
    (void)state;
    enum { FLOOD = 8 << 20 };
    target = side_create_with(WEFT_WORKER_PROGRESS);
    ends = join(origin, target, WEFT_ERRORS_PEER);
    const struct region region = open_region(target, FLOOD, 0);
    uint8_t *out = patterned(FLOOD, NEW), *in = pages(FLOOD);
    target->is_stalled = true;
    assert_int_equal(put(&region.key, 0, out, FLOOD), WEFT_OK);
    assert_int_equal(get(&region.key, 0, in, FLOOD), WEFT_OK);
    check_pattern(in, FLOOD, NEW);
    close_region(&region);
    assert_int_equal(atomic(&region.key, 0, WEFT_ATOMIC_ADD, 1, 0, NULL), WEFT_ERR_DENIED);
    release(out, FLOOD);
    release(in, FLOOD);
}

static void a_worker_reaches_its_own_region(void **state)
{
    (void)state;
    target = origin;
    ends.dialled = dial(origin, origin, WEFT_ERRORS_PEER);
    bytes_arrive_at_any_offset_and_length(NULL);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    weft_worker *worker = origin->worker;
    weft_region handle;
    weft_key key = {{0}};
    void *base;
    assert_int_equal(weft_expose(worker, NULL, 1, 0, &handle, &key), WEFT_ERR_INVALID);
    assert_int_equal(weft_expose(worker, &base, 1, 2, &handle, &key), WEFT_ERR_INVALID);
    assert_int_equal(weft_allocate(worker, 1, 0, &base, &handle, NULL), WEFT_ERR_INVALID);
    assert_int_equal(weft_allocate(worker, SIZE_MAX, 0, &base, &handle, &key), WEFT_ERR_INVALID);
    assert_int_equal(weft_allocate(worker, PTRDIFF_MAX, 0, &base, &handle, &key),
                     WEFT_ERR_NO_MEMORY);
    assert_int_equal(weft_withdraw(worker, 0, WEFT_KEEP_CONTENTS), WEFT_ERR_INVALID);
    assert_int_equal(weft_free(NULL, 1), WEFT_ERR_INVALID);
    assert_int_equal(weft_put(worker, 0, &key, 0, "", 0, NULL), WEFT_ERR_INVALID);
    assert_int_equal(weft_put(worker, ends.dialled, NULL, 0, "", 0, NULL), WEFT_ERR_INVALID);
    assert_int_equal(weft_get(worker, ends.dialled, &key, 0, NULL, 1, NULL), WEFT_ERR_INVALID);
}

#define ON_OWN(name)                            \
    {                                           \
#name, name, start_case, end_case, NULL \
    }
#define ON_ALLOCATED(name)                                         \
    {                                                              \
#name "_allocated", name, start_case, end_case, &allocates \
    }
#define ON_BOTH(name) ON_OWN(name), ON_ALLOCATED(name)

int run_access_tests(void)
{
    static const struct CMUnitTest tests[] = {
        ON_BOTH(bytes_arrive_at_any_offset_and_length),
        ON_BOTH(each_atomic_gives_the_old_value),
        ON_BOTH(atomics_hold_against_the_owners),
        ON_BOTH(a_flush_close_waits_for_open_accesses),
        ON_OWN(puts_of_mixed_lengths_share_frames),
        ON_BOTH(a_bad_range_or_right_fails_only_that_access),
        ON_BOTH(a_key_is_not_good_at_another_worker_of_its_rank),
        ON_BOTH(a_stale_key_fails_only_that_access),
        ON_BOTH(a_damaged_key_is_denied),
        ON_BOTH(a_forged_key_gains_nothing),
        ON_BOTH(a_stopped_put_cannot_go_on),
        ON_BOTH(a_stopped_get_sees_nothing_new),
        ON_OWN(accesses_end_with_their_endpoint),
        ON_OWN(a_long_put_ends_with_its_origin),
        ON_ALLOCATED(allocated_memory_outlasts_its_worker),
        ON_ALLOCATED(a_withdrawal_without_memory_can_be_repeated),
        ON_OWN(an_owner_that_has_closed_goes_on_serving),
        ON_ALLOCATED(regions_that_come_and_go_leave_nothing),
        ON_ALLOCATED(a_neighbour_needs_no_call_by_the_owner),
        ON_OWN(a_stand_in_serves_for_an_owner_that_computes),
        ON_ALLOCATED(a_worker_reaches_its_own_region),
        ON_OWN(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
