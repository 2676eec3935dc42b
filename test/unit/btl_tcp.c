/* btl/tcp on loopback, under a small stand-in for the engine that checks every byte. */
#include <linux/filter.h>
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "mca/btl/base/base.h"
#include "mca/btl/tcp/tcp.h"
#include "opal/clock.h"
#include "opal/service.h"
#include "test/unit/socket_faults.h"

#include <cmocka.h>

extern const struct mca_component mca_btl_tcp_component;

enum { LINKS_MAX = 6, STREAM_MAX = 9 << 20, PADDED_LENGTH = 33000, KIND = 5 };

/* One end of a link. Message i holds the pattern from byte i % 256 on. */
struct end {
    struct btl_endpoint *endpoint;
    bool is_attached, awaits_writable, pauses;
    weft_status failure;
    uint64_t sent, received;
    unsigned streams;
    struct btl_transfer landing;
};

static struct worker {
    struct btl_owner owner;
    struct btl_module *module;
    struct end ends[LINKS_MAX];
} workers[2];

static struct end *const near = workers[0].ends;
static struct end *const far = workers[1].ends;
static const struct btl_ops *ops;
static _Alignas(4096) uint8_t pattern[STREAM_MAX + 256];
static size_t descriptors_before;

static struct end *end_of(const struct btl_endpoint *endpoint)
{
    struct worker *worker = opal_container_of(endpoint->module->owner, struct worker, owner);
    return &worker->ends[endpoint->proc->name.link - 1];
}

static bool deliver(struct btl_endpoint *endpoint, struct btl_envelope envelope, const void *body)
{
    struct end *end = end_of(endpoint);
    assert_int_equal(end->failure, WEFT_OK);
    assert_int_equal(btl_kind(envelope), KIND);
    assert_int_equal(envelope.word, end->received++);
    assert_true(memcmp(body, pattern + envelope.word % 256, btl_length(envelope)) == 0);
    return !end->pauses || next_random(2);
}

static void landed(struct btl_transfer *transfer, weft_status status)
{
    struct end *end = opal_container_of(transfer, struct end, landing);
    if (status == WEFT_OK)
        assert_true(memcmp(transfer->local, pattern + end->received++ % 256, transfer->length) ==
                    0);
    free(transfer->local);
    transfer->local = NULL;
}

static struct btl_transfer *landing(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                                    uint64_t length)
{
    struct end *end = end_of(endpoint);
    assert_int_equal(envelope.word, end->received);
    assert_null(end->landing.local);
    end->landing = (struct btl_transfer){.local = malloc(length), .length = length, .done = landed};
    return &end->landing;
}

static void writable(struct btl_endpoint *endpoint)
{
    end_of(endpoint)->awaits_writable = false;
}

static void closed(struct btl_endpoint *endpoint)
{
    struct end *end = end_of(endpoint);
    assert_int_equal(end->streams, 0);
    assert_null(end->landing.local);
    end->is_attached = false;
}

static void take_notices(struct worker *worker)
{
    for (struct btl_notice notice; btl_take_notice(&worker->owner, &notice);) {
        struct end *end = end_of(notice.endpoint);
        end->failure = notice.failure;
        if (notice.is_up && !end->endpoint) {
            end->endpoint = notice.endpoint;
            end->is_attached = true;
            ops->attach(end->endpoint);
        }
    }
}

static unsigned turn(int side)
{
    take_notices(&workers[side]);
    return ops->progress(workers[side].module);
}

#define REPEAT_UNTIL(condition, step)                                                    \
    for (const uint64_t end_ = opal_now_ns() + 60000000000U; !(condition); (void)(step)) \
    assert_true(opal_now_ns() < end_)
#define RUN_UNTIL(condition) REPEAT_UNTIL(condition, turn(0) + turn(1) || usleep(50))

static void build_proc(struct opal_proc_table *table, struct opal_proc *proc)
{
    (void)table, (void)proc;
}

static void start(uint32_t links, uint32_t flags)
{
    for (size_t i = 0; i < 2; i++) {
        struct worker *worker = &workers[i];
        *worker = (struct worker){
            .owner = {.self = {1 + i, 0, 0},
                      .trusts_peers = true,
                      .job_size = 1,
                      .connect_timeout = 60,
                      .peer_timeout = 2,
                      .up = {deliver, landing, writable, closed, NULL},
                      .procs = {.proc_size = sizeof(struct opal_proc), .build = build_proc}}};
        opal_random(&worker->owner.key, sizeof worker->owner.key);
        assert_int_equal(btl_owner_init(&worker->owner), WEFT_OK);
        assert_int_equal(
            btl_module_open(&worker->owner, &mca_btl_tcp_component, &worker->module, NULL),
            WEFT_OK);
    }
    const struct btl_module *other = workers[1].module;
    for (uint32_t i = 0; i < links; i++) {
        struct btl_endpoint *endpoint;
        assert_int_equal(
            btl_endpoint_get(workers[0].module, (struct opal_name){2, 0, i + 1}, flags, &endpoint),
            WEFT_OK);
        assert_int_equal(
            ops->connect(endpoint, &other->owner->key, other->address, other->address_length),
            WEFT_OK);
        RUN_UNTIL(near[i].is_attached && far[i].is_attached);
    }
}

static int finish(void **unused)
{
    (void)unused;
    socket_faults.longest = 0;
    for (size_t i = 0; i < 2; i++) {
        for (struct end *end = workers[i].ends; end < workers[i].ends + LINKS_MAX; end++)
            if (end->is_attached)
                ops->disconnect(end->endpoint);
        btl_module_close(workers[i].module);
        btl_owner_destroy(&workers[i].owner);
    }
    return count_descriptors() != descriptors_before;
}

static weft_status send_frame(struct end *end, size_t length, bool in_place)
{
    const struct btl_envelope envelope = {btl_head(KIND, length), 0, end->sent};
    const uint8_t *body = pattern + end->sent % 256;
    void *room = NULL;
    weft_status status = in_place ? ops->reserve(end->endpoint, length, &room)
                                  : end->endpoint->send(end->endpoint, envelope, body);
    if (room) {
        memcpy(room, body, length);
        status = ops->commit(end->endpoint, envelope);
        assert_int_not_equal(status, WEFT_BUSY);
    }
    assert_true(status >= 0);
    end->sent += status != WEFT_BUSY;
    end->awaits_writable |= status != WEFT_OK;
    return status;
}

static void streamed(struct btl_transfer *transfer, weft_status status)
{
    struct end *end = transfer->state;
    assert_true(status == WEFT_OK || end->failure != WEFT_OK || status == WEFT_ERR_CANCELED);
    end->streams--;
    free(transfer);
}

static void send_stream(struct end *end, size_t length)
{
    struct btl_transfer *transfer = malloc(sizeof *transfer);
    assert_non_null(transfer);
    *transfer = (struct btl_transfer){.kind = BTL_STREAM,
                                      .local = pattern + end->sent % 256,
                                      .length = length,
                                      .envelope = {btl_head(KIND, 0), 0, end->sent},
                                      .done = streamed,
                                      .state = end};
    end->sent++;
    end->streams++;
    ops->transfer(end->endpoint, transfer);
}

/* Until the peer's window and our own buffer are full. */
static void fill(struct end *end)
{
    for (int refusals = 0; refusals < 3; turn(end >= far && end < far + LINKS_MAX))
        refusals = send_frame(end, TCP_BODY_MAX, false) == WEFT_BUSY ? refusals + 1 : 0;
}

static bool is_settled(size_t link)
{
    return near[link].sent == far[link].received && far[link].sent == near[link].received &&
           !near[link].awaits_writable && !far[link].awaits_writable &&
           near[link].streams + far[link].streams == 0;
}

static void exchange_at_random(uint32_t links, int steps, unsigned size_bits)
{
    start(links, 0);
    for (int step = 0; step < steps; step++) {
        struct end *end = &workers[next_random(2)].ends[next_random(links)];
        const size_t length = next_random(((size_t)1 << next_random(size_bits + 1)) + 1);
        const size_t choice = next_random(20);
        end->pauses = step % 1000 < 500;
        if (choice < 12)
            send_frame(end, length, choice < 4);
        else if (choice == 12 && end->streams < 3)
            send_stream(end, 1 + 4 * length);
        else if (step % 2000 < 1500)
            turn((int)next_random(2));
    }
    for (uint32_t link = 0; link < links; link++)
        RUN_UNTIL(is_settled(link));
}

static void frames_and_streams_keep_their_order(void **unused)
{
    (void)unused;
    exchange_at_random(1, 20000, 17);
    send_stream(near, STREAM_MAX);
    RUN_UNTIL(is_settled(0));
}

static void also_among_many_peers(void **unused)
{
    (void)unused;
    exchange_at_random(LINKS_MAX, 20000, 17);
}

static void also_through_short_and_interrupted_calls(void **unused)
{
    (void)unused;
    socket_faults.longest = 50;
    exchange_at_random(1, 10000, 7);
}

static void a_small_message_takes_one_write_and_one_read(void **unused)
{
    (void)unused;
    start(1, 0);
    socket_faults = (struct socket_faults){0};
    assert_int_equal(send_frame(near, 8, false), WEFT_OK);
    assert_int_equal(poll(&(struct pollfd){workers[1].module->wait_fd, POLLIN, 0}, 1, 60000), 1);
    turn(1);
    assert_int_equal(far->received, 1);
    assert_int_equal(socket_faults.writes, 1);
    assert_int_equal(socket_faults.reads, 1);
}

static size_t unread_at(const struct end *end)
{
    int count;
    assert_int_equal(ioctl(tcp_endpoint_of(end->endpoint)->fd, FIONREAD, &count), 0);
    return (size_t)count;
}

static void a_burst_arrives_without_the_senders_progress(void **unused)
{
    (void)unused;
    start(1, 0);
    for (int i = 0; i < 64; i++)
        assert_int_equal(send_frame(near, 8, i % 2), WEFT_OK);
    REPEAT_UNTIL(far->received == 64, turn(1));
}

static int polls_promised;

static void promise_poll(struct btl_owner *owner)
{
    (void)owner;
    polls_promised++;
}

static void with_a_stand_in_the_rest_of_a_burst_waits_for_the_next_pass(void **unused)
{
    (void)unused;
    start(1, 0);
    workers[0].module->owner->poll_soon = promise_poll;
    for (int i = 0; i < 64; i++)
        assert_int_equal(send_frame(near, 8, false), i < 8 ? WEFT_OK : WEFT_IN_PROGRESS);
    assert_int_equal(polls_promised, 56);
    REPEAT_UNTIL(far->received == 8, turn(1));
    turn(0);
    REPEAT_UNTIL(far->received == 64, turn(1));
    /* More than the stage holds. */
    for (int i = 0; i < 64; i++)
        assert_int_not_equal(send_frame(near, 1000, false), WEFT_BUSY);
    RUN_UNTIL(far->received == near->sent);
}

/* Gives how many frames left at once. The pass that follows is as late as `delay_ns` says. */
static int send_burst(int frames, int64_t delay_ns)
{
    int written = 0;
    for (int i = 0; i < frames; i++)
        written += send_frame(near, 8, false) == WEFT_OK;
    if (frames > 1)
        tcp_module_of(workers[0].module)->burst_ns = opal_now_ns() - (uint64_t)delay_ns;
    RUN_UNTIL(far->received == near->sent);
    turn(0);
    return written;
}

static void short_bursts_are_collected_only_while_the_program_waits_after_them(void **unused)
{
    (void)unused;
    const int64_t at_once = -10 * INT64_C(1000000000), late = 1000000;
    start(1, 0);
    workers[0].module->owner->poll_soon = promise_poll;
    for (int i = 0; i < 8; i++)
        assert_int_equal(send_burst(6, at_once), 6);
    assert_int_equal(send_burst(6, at_once), 1);
    assert_int_equal(send_burst(1, at_once), 1);
    assert_int_equal(send_burst(2, at_once), 1);
    assert_int_equal(send_burst(6, at_once), 6);
    assert_int_equal(send_burst(6, late), 1);
    assert_int_equal(send_burst(6, at_once), 6);
}

static void a_send_writes_what_a_full_socket_had_left(void **unused)
{
    (void)unused;
    start(1, 0);
    for (int in_place = 0; in_place < 2; in_place++) {
        fill(near);
        send_stream(near, STREAM_MAX);
        REPEAT_UNTIL(send_frame(near, 8, in_place) == WEFT_OK, turn(1));
        REPEAT_UNTIL(far->received == near->sent, turn(1));
        assert_int_equal(near->streams, 1); /* a send never calls up */
        RUN_UNTIL(is_settled(0));
    }
}

static void a_written_stream_ends_though_the_next_is_blocked(void **unused)
{
    (void)unused;
    start(LINKS_MAX, 0);
    send_stream(near, 1);
    for (int i = 0; i < 8; i++)
        send_stream(near, STREAM_MAX);
    REPEAT_UNTIL(tcp_endpoint_of(near->endpoint)->is_blocked, send_frame(near, 8, false));
    assert_false(ops->arm(workers[0].module));
    turn(0);
    assert_true(near->streams < 9);
}

/* Message i starts i bytes into a page, so each distance from its place in the write has a turn. */
static void expect_padding(bool streams)
{
    const size_t head = streams ? sizeof(struct tcp_stream_header) : sizeof(struct btl_envelope);
    start(1, 0);
    for (size_t i = 0; i < 64; i++) {
        if (streams)
            send_stream(near, PADDED_LENGTH);
        else
            send_frame(near, PADDED_LENGTH, false);
        const size_t padding = i >= head || head - i >= 32 ? 0 : head - i >= 16 ? 16 : 32;
        REPEAT_UNTIL(unread_at(far) >= head + padding + PADDED_LENGTH, turn(0) || usleep(50));
        assert_int_equal(unread_at(far), head + padding + PADDED_LENGTH);
        RUN_UNTIL(is_settled(0));
    }
    assert_int_equal((uintptr_t)tcp_module_of(workers[1].module)->spares[0] % 4096, 0);
}

static void a_long_frame_is_padded_where_the_kernels_copy_would_crawl(void **unused)
{
    (void)unused;
    expect_padding(false);
}

static void and_so_is_a_stream(void **unused)
{
    (void)unused;
    expect_padding(true);
}

static void a_write_may_end_within_the_padding(void **unused)
{
    (void)unused;
    start(1, 0);
    socket_faults.longest = 20;
    unsigned refusals = 0;
    for (int i = 0; i < 8; i++) {
        refusals += send_frame(near, PADDED_LENGTH, false) == WEFT_BUSY;
        RUN_UNTIL(is_settled(0));
        send_frame(near, 8, false);
        RUN_UNTIL(is_settled(0));
    }
    assert_true(refusals > 0);
    while (near->sent < 24) {
        send_stream(near, PADDED_LENGTH);
        RUN_UNTIL(is_settled(0));
    }
}

/* Sleeps as the engine would; the poll fails if nothing would have woken it. */
static void turn_or_sleep(void)
{
    if (turn(0) == 0 && ops->arm(workers[0].module) && turn(0) == 0)
        assert_int_equal(poll(&(struct pollfd){workers[0].module->wait_fd, POLLIN, 0}, 1, 30000),
                         1);
}

static void a_sleeper_wakes_for_room_and_for_the_last_ack(void **unused)
{
    (void)unused;
    start(1, 0);
    fill(near);
    assert_int_equal(ops->flush(near->endpoint), WEFT_BUSY);
    assert_true(ops->arm(workers[0].module));
    while (near->awaits_writable) {
        while (turn(1) > 0)
            continue;
        turn_or_sleep();
        near->awaits_writable = near->awaits_writable || ops->flush(near->endpoint) == WEFT_BUSY;
    }
    RUN_UNTIL(is_settled(0));
}

static void what_was_flushed_survives_a_reset(void **unused)
{
    (void)unused;
    start(1, 0);
    fill(near);
    REPEAT_UNTIL(ops->flush(near->endpoint) == WEFT_OK, turn(1) + turn(0));
    ops->disconnect(near->endpoint);
    btl_proc_destroy(&workers[0].owner, near->endpoint->proc);
    REPEAT_UNTIL(far->failure, send_frame(far, 8, false) + turn(1));
    assert_int_equal(far->failure, WEFT_ERR_PEER_FAILED);
    assert_int_equal(far->received, near->sent);
}

static void a_disconnect_in_mid_stream_ends_both_transfers(void **unused)
{
    (void)unused;
    start(1, 0);
    send_stream(near, STREAM_MAX);
    send_stream(near, 1);
    RUN_UNTIL(far->landing.local);
    ops->disconnect(near->endpoint);
    assert_false(near->is_attached);
    RUN_UNTIL(far->failure);
    ops->disconnect(far->endpoint);
    assert_false(far->is_attached);
    assert_int_equal(far->received, 0);
}

static void impossible_frames_end_their_link(void **unused)
{
    (void)unused;
    const struct btl_envelope stream = {.head = btl_head(TCP_KIND_STREAM, TCP_STREAM_BODY)};
    const struct tcp_stream_header lies[LINKS_MAX] = {
        {.outer.head = btl_head(KIND, TCP_BODY_MAX + 1)},
        {.outer.head = btl_head(0, 0)},
        {.outer.head = btl_head(0xff, 0)},
        {.outer.head = btl_head(TCP_KIND_STREAM, 8)},
        {stream, {.head = btl_head(KIND, 0)}, 0},
        {stream, {.head = btl_head(TCP_KIND_STREAM, 0)}, 1}};
    start(LINKS_MAX, 0);
    for (size_t i = 0; i < LINKS_MAX; i++) {
        assert_int_equal(far[i].failure, WEFT_OK);
        opal_socket_send(tcp_endpoint_of(near[i].endpoint)->fd, &lies[i], sizeof lies[i]);
        RUN_UNTIL(far[i].failure);
        assert_int_equal(far[i].failure, WEFT_ERR_PROTOCOL);
    }
}

/* The socket drops every packet, as if its host had lost power. */
static void deafen(const struct end *end)
{
    struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    const struct sock_fprog program = {1, &drop};
    const int fd = tcp_endpoint_of(end->endpoint)->fd;
    if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0)
        return;
    assert_int_equal(errno, EPERM);
    print_message("this kernel lets only root filter a TCP socket\n");
    skip();
}

static void stop_watching(void *end)
{
    struct tcp_endpoint *endpoint = tcp_endpoint_of(((struct end *)end)->endpoint);
    endpoint->timeout = 1e6;
    opal_socket_keep_alive(endpoint->fd, 0);
}

static void a_silent_host_is_dead_but_a_stopped_process_is_not(void **unused)
{
    (void)unused;
    enum { DEAD_IDLE, DEAD_SENDING, DEAD_FULL, ALIVE_IDLE, ALIVE_FULL, LINKS };
    start(LINKS, BTL_PEER_MODE);
    fill(&near[DEAD_FULL]);
    fill(&near[ALIVE_FULL]);
    for (size_t link = DEAD_IDLE; link <= DEAD_FULL; link++) {
        opal_service_call(stop_watching, &far[link]);
        deafen(&far[link]);
    }
    send_frame(&near[DEAD_SENDING], 8, false);
    const uint64_t end = opal_now_ns() + 4000000000U;
    REPEAT_UNTIL(near[DEAD_IDLE].failure && near[DEAD_SENDING].failure && near[DEAD_FULL].failure &&
                     opal_now_ns() > end,
                 turn(0) || usleep(10000));
    for (size_t link = DEAD_IDLE; link <= DEAD_FULL; link++)
        assert_non_null(strstr(near[link].endpoint->failure_reason, "has stopped answering"));
    for (size_t link = ALIVE_IDLE; link <= ALIVE_FULL; link++) {
        assert_int_equal(near[link].failure, WEFT_OK);
        send_frame(&far[link], 8, false);
        RUN_UNTIL(is_settled(link));
    }
}

#define TEST(name) cmocka_unit_test_teardown(name, finish)

int main(void)
{
    opal_crawling = OPAL_CRAWLS; /* so that frames are padded on any machine */
    const struct CMUnitTest tests[] = {
        TEST(frames_and_streams_keep_their_order),
        TEST(also_among_many_peers),
        TEST(also_through_short_and_interrupted_calls),
        TEST(a_small_message_takes_one_write_and_one_read),
        TEST(a_burst_arrives_without_the_senders_progress),
        TEST(with_a_stand_in_the_rest_of_a_burst_waits_for_the_next_pass),
        TEST(short_bursts_are_collected_only_while_the_program_waits_after_them),
        TEST(a_send_writes_what_a_full_socket_had_left),
        TEST(a_written_stream_ends_though_the_next_is_blocked),
        TEST(a_long_frame_is_padded_where_the_kernels_copy_would_crawl),
        TEST(and_so_is_a_stream),
        TEST(a_write_may_end_within_the_padding),
        TEST(a_sleeper_wakes_for_room_and_for_the_last_ack),
        TEST(what_was_flushed_survives_a_reset),
        TEST(a_disconnect_in_mid_stream_ends_both_transfers),
        TEST(impossible_frames_end_their_link),
        TEST(a_silent_host_is_dead_but_a_stopped_process_is_not),
    };
    setenv("WEFT_MCA_btl_tcp_if_include", "127.0.0.1", 1);
    if (mca_init() != WEFT_OK || mca_params_register(mca_btl_tcp_component.params) != WEFT_OK ||
        opal_service_retain() != WEFT_OK)
        return 1;
    opal_random(pattern, sizeof pattern);
    ops = mca_btl_tcp_component.ops;
    descriptors_before = count_descriptors();
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    opal_service_release();
    return failures;
}
