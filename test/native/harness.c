#include "test/native/harness.h"

#include <string.h>
#include <sys/wait.h>

#include "test/native/process.h"

enum { PATIENCE = 60, SYNC_TAG = 0x7fffffff };

static struct side sides[SIDES_MAX];

struct side *side_create(void)
{
    return side_create_with(0);
}

struct side *side_create_with(unsigned flags)
{
    struct side *side = sides;
    while (side->worker)
        REQUIRE(++side < sides + SIDES_MAX);
    side->count = 0;
    side->is_stalled = false;
    assert_int_equal(weft_worker_create(flags, &side->worker), WEFT_OK);
    return side;
}

void side_destroy(struct side *side)
{
    weft_worker_destroy(side->worker);
    side->worker = NULL;
    side->count = 0;
}

int end_case(void **state)
{
    /* The first case leaves what libraries keep for the process. */
    static size_t descriptors;
    (void)state;
    size_t unclaimed = 0;
    for (struct side *side = sides; side < sides + SIDES_MAX; side++) {
        for (size_t i = 0; i < side->count; i++, unclaimed++)
            print_error("unclaimed: kind %d, status %d\n", side->seen[i].kind,
                        side->seen[i].status);
        side_destroy(side);
    }
    if (!descriptors)
        descriptors = open_descriptors();
    return unclaimed > 0 || open_descriptors() > descriptors;
}

void pump(void)
{
    for (struct side *side = sides; side < sides + SIDES_MAX; side++) {
        size_t count = 0;
        if (!side->worker || side->is_stalled)
            continue;
        assert_int_equal(
            weft_poll(side->worker, side->seen + side->count, SEEN_MAX - side->count, &count),
            WEFT_OK);
        side->count += count;
    }
}

static void pump_gently(unsigned pass)
{
    pump();
    if (pass % 64 == 63)
        usleep(100);
}

void settle(void)
{
    for (unsigned pass = 0; pass < 64 * 60; pass++)
        pump_gently(pass);
}

/* With any context, if `context` is NULL. */
static weft_completion claim(struct side *side, weft_completion_kind kind, bool is_next,
                             const void *context)
{
    const double deadline = seconds_now() + PATIENCE;
    for (unsigned pass = 0; seconds_now() < deadline; pass++) {
        for (size_t i = 0; i < side->count; i++) {
            const weft_completion found = side->seen[i];
            if (is_next)
                assert_int_equal(found.kind, kind);
            if (found.kind != kind || (context && found.context != context))
                continue;
            memmove(side->seen + i, side->seen + i + 1, (--side->count - i) * sizeof found);
            return found;
        }
        pump_gently(pass);
    }
    fail_msg("no completion of kind %d", kind);
    abort();
}

weft_completion next(struct side *side, weft_completion_kind kind)
{
    return claim(side, kind, true, NULL);
}

weft_completion await(struct side *side, weft_completion_kind kind)
{
    return claim(side, kind, false, NULL);
}

void expect_nothing(struct side *side)
{
    settle();
    if (side->count > 0)
        fail_msg("unexpected: kind %d, status %d", side->seen[0].kind, side->seen[0].status);
}

weft_endpoint dial(struct side *from, struct side *to, weft_error_mode mode)
{
    const void *address;
    size_t length;
    weft_endpoint endpoint;
    assert_int_equal(weft_worker_address(to->worker, &address, &length), WEFT_OK);
    assert_int_equal(weft_connect(from->worker, address, length, mode, NULL, &endpoint), WEFT_OK);
    return endpoint;
}

struct link join(struct side *from, struct side *to, weft_error_mode mode)
{
    const weft_endpoint dialled = dial(from, to, mode);
    assert_int_equal(weft_flush(from->worker, dialled, NULL), WEFT_IN_PROGRESS);
    assert_int_equal(await(from, WEFT_FLUSHED).status, WEFT_OK);
    weft_endpoint_info info;
    assert_int_equal(weft_endpoint_query(from->worker, dialled, &info), WEFT_OK);
    const char *btls = getenv("WEFT_MCA_btl");
    assert_true(*info.transport && (!btls || strstr(btls, info.transport)));
    return (struct link){dialled, await(to, WEFT_ACCEPTED).peer};
}

uint8_t *pages(size_t length)
{
    void *buffer =
        mmap(NULL, length + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(buffer != MAP_FAILED);
    return buffer;
}

void release(void *buffer, size_t length)
{
    /* The addresses stay taken, so that nothing else can come to lie there. */
    REQUIRE(mmap(buffer, length + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
            buffer);
}

uint8_t *patterned(size_t length, uint64_t tag)
{
    uint8_t *buffer = pages(length);
    for (size_t i = 0; i < length; i++)
        buffer[i] = pattern_at(i, tag);
    return buffer;
}

void check_pattern(const void *buffer, size_t length, uint64_t tag)
{
    for (size_t i = 0; i < length; i++)
        if (((const uint8_t *)buffer)[i] != pattern_at(i, tag))
            fail_msg("byte %zu of the message with tag %llu is wrong", i, (unsigned long long)tag);
}

void send_small(struct side *from, weft_endpoint endpoint, uint64_t tag, size_t length)
{
    uint8_t *buffer = patterned(length, tag);
    const weft_status status = weft_send(from->worker, endpoint, tag, buffer, length, buffer, NULL);
    if (status == WEFT_IN_PROGRESS) {
        const weft_completion sent = claim(from, WEFT_SENT, false, buffer);
        assert_true(sent.status == WEFT_OK && sent.tag == tag);
    } else {
        assert_int_equal(status, WEFT_OK);
    }
    release(buffer, length);
}

uint8_t *send_large(struct side *from, weft_endpoint endpoint, uint64_t tag)
{
    uint8_t *buffer = patterned(LARGE, tag);
    assert_int_equal(weft_send(from->worker, endpoint, tag, buffer, LARGE, CONTEXT(tag), NULL),
                     WEFT_IN_PROGRESS);
    return buffer;
}

weft_completion receive(struct side *side, uint64_t tag, size_t length)
{
    uint8_t *buffer = pages(length);
    assert_int_equal(weft_recv(side->worker, tag, ALL, buffer, length, buffer, NULL),
                     WEFT_IN_PROGRESS);
    const weft_completion done = await(side, WEFT_RECEIVED);
    assert_int_equal(done.status, WEFT_OK);
    assert_true(done.context == buffer && done.buffer == buffer && done.tag == tag);
    assert_true(done.length == length && done.flags == WEFT_RELEASED);
    check_pattern(buffer, length, tag);
    release(buffer, length);
    return done;
}

void synchronise(struct side *from, weft_endpoint endpoint, struct side *to)
{
    send_small(from, endpoint, SYNC_TAG, 1);
    receive(to, SYNC_TAG, 1);
}

struct victim victim_start(struct side *to, uint64_t offer)
{
    const pid_t pid = start_role(to->worker, "victim", offer);
    const weft_endpoint endpoint = await(to, WEFT_ACCEPTED).peer;
    receive(to, SYNC_TAG, 1);
    int status;
    assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
    assert_true(WIFSTOPPED(status));
    return (struct victim){pid, endpoint};
}

void victim_kill(struct victim victim)
{
    kill(victim.pid, SIGKILL);
    assert_int_equal(waitpid(victim.pid, NULL, 0), victim.pid);
}

int victim_main(uint64_t offer)
{
    struct side *side = side_create();
    const weft_endpoint endpoint = connect_to_parent(side->worker, WEFT_ERRORS_PEER);
    if (offer)
        send_large(side, endpoint, offer);
    send_small(side, endpoint, SYNC_TAG, 1);
    for (;;)
        raise(SIGSTOP);
}
