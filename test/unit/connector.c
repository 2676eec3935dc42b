/* The connector on real sockets, among peers that are slow, gone or not what they claim. */
#include <event2/event.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include "opal/clock.h"
#include "opal/net/acceptor.h"
#include "opal/net/contact.h"
#include "test/unit/socket_faults.h"

#include <cmocka.h>

struct node {
    struct opal_connector_config config;
    struct opal_connector *connector;
    struct opal_sockaddr address;
    _Atomic uint32_t listener_flags;
    bool is_stopped;
    unsigned links, failures;
    struct opal_name peer; /* this and the rest are from the last callback */
    uint32_t flags;
    int fd;
    struct opal_reason reason;
};

static struct node nodes[2];
static struct node *const client = &nodes[0];
static struct node *const server = &nodes[1];
static size_t descriptors_before;
static int held[1100];
static size_t held_count;

/* Closed when the test ends. */
static int hold(int fd)
{
    assert_true(fd >= 0 && held_count < opal_count_of(held));
    held[held_count++] = fd;
    return fd;
}

static void established(void *context, struct opal_name peer, uint32_t flags, int fd)
{
    struct node *node = context;
    node->links++;
    node->peer = peer;
    node->flags = flags;
    node->fd = hold(fd);
}

static void failed(void *context, struct opal_name peer, weft_status status, const char *reason)
{
    struct node *node = context;
    node->failures++;
    node->peer = peer;
    assert_int_equal(opal_fail(&node->reason, status, "%s", reason), WEFT_ERR_UNREACHABLE);
}

/* On loopback, or in the abstract namespace; the kernel chooses the port or name. */
static int bind_any(sa_family_t family, struct opal_sockaddr *address)
{
    const struct sockaddr_in local = {family, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    const int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_int_equal(
        bind(fd, (const struct sockaddr *)&local, family == AF_UNIX ? sizeof family : sizeof local),
        0);
    address->length = sizeof address->storage;
    assert_int_equal(getsockname(fd, (struct sockaddr *)&address->storage, &address->length), 0);
    return fd;
}

static int listen_any(sa_family_t family, int backlog, struct opal_sockaddr *address)
{
    const int fd = bind_any(family, address);
    assert_int_equal(listen(fd, backlog), 0);
    return fd;
}

static int call(const struct opal_sockaddr *address)
{
    const int fd = hold(socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK, 0));
    assert_true(connect(fd, (const struct sockaddr *)&address->storage, address->length) == 0 ||
                errno == EINPROGRESS);
    return fd;
}

/* The kernel drops connection requests to a full backlog, as a firewall would. */
static struct opal_sockaddr black_hole(void)
{
    struct opal_sockaddr address;
    hold(listen_any(AF_INET, 0, &address));
    call(&address);
    return address;
}

static void start(double timeout, double patience, sa_family_t family, int backlog)
{
    for (uint32_t i = 0; i < 2; i++) {
        struct node *node = &nodes[i];
        *node = (struct node){.config = {event_base_new(),
                                         {1, i, 0},
                                         {{(uint8_t)i}},
                                         timeout,
                                         patience,
                                         &node->listener_flags,
                                         node,
                                         established,
                                         failed,
                                         NULL}};
        assert_int_equal(opal_connector_create(&node->config, &node->connector), WEFT_OK);
        assert_int_equal(
            opal_connector_listen(node->connector, listen_any(family, backlog, &node->address)),
            WEFT_OK);
    }
}

static void start_usual(void)
{
    start(60, 0, AF_INET, SOMAXCONN);
}

static int finish(void **unused)
{
    (void)unused;
    for (size_t i = 0; i < 2 && nodes[i].connector; i++) {
        opal_connector_destroy(nodes[i].connector);
        event_base_free(nodes[i].config.base);
        nodes[i].connector = NULL;
    }
    while (held_count > 0)
        close(held[--held_count]);
    return count_descriptors() != descriptors_before;
}

static void turn(void)
{
    for (size_t i = 0; i < 2; i++)
        if (!nodes[i].is_stopped)
            event_base_loop(nodes[i].config.base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

#define RUN_UNTIL(condition)                                                         \
    for (const uint64_t end_ = opal_now_ns() + 30000000000U; !(condition); turn()) { \
        assert_true(opal_now_ns() < end_);                                           \
        usleep(100);                                                                 \
    }

static void run_for(double seconds)
{
    const uint64_t end = opal_now_ns() + (uint64_t)(seconds * 1e9);
    RUN_UNTIL(opal_now_ns() > end);
}

static void dial_at(const struct opal_sockaddr *addresses, size_t count)
{
    assert_int_equal(opal_connector_dial(client->connector, server->config.self,
                                         &server->config.key, 0, addresses, count),
                     WEFT_OK);
}

static void expect_link(void)
{
    RUN_UNTIL(client->failures || (client->links && server->links));
    assert_string_equal(client->reason.text, "");
    assert_int_equal(client->links + server->links, 2);
    char byte = 'x';
    assert_int_equal(opal_socket_send(client->fd, &byte, 1), 1);
    byte = 0;
    RUN_UNTIL(opal_socket_receive(server->fd, &byte, 1) != 0);
    assert_int_equal(byte, 'x');
}

static void expect_failure(const char *words)
{
    RUN_UNTIL(client->failures);
    assert_int_equal(client->failures, 1);
    assert_int_equal(client->links + server->links, 0);
    if (!strstr(client->reason.text, words))
        fail_msg("the reason is \"%s\"", client->reason.text);
}

/* Playing one end by hand */

static void say(int fd, struct handshake_message *message, enum handshake_type type)
{
    handshake_seal(message, type, &server->config.key);
    RUN_UNTIL(opal_socket_send(fd, message, sizeof *message) != 0);
}

/* HANDSHAKE_NOTHING if the socket ends instead. */
static unsigned read_message(int fd, struct handshake_message *message)
{
    ssize_t count;
    RUN_UNTIL((count = opal_socket_receive(fd, message, sizeof *message)) != 0);
    return count > 0 ? message->type : HANDSHAKE_NOTHING;
}

static struct handshake_message hello_from(uint32_t rank)
{
    return (struct handshake_message){.dialler = {1, rank, 0}, .listener = server->config.self};
}

static int answer(int listener)
{
    int fd;
    RUN_UNTIL((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0);
    return hold(fd);
}

/* The tests */

static void each_link_number_gets_a_socket_and_both_sides_flags(void **unused)
{
    (void)unused;
    start(60, 0, AF_UNIX, SOMAXCONN);
    for (uint32_t link = 1; link <= 3; link++) {
        const struct opal_name name = {1, 1, link};
        server->listener_flags = (link - 1) << 8;
        for (int twice = 0; twice < 2; twice++)
            assert_int_equal(opal_connector_dial(client->connector, name, &server->config.key,
                                                 10 + link, &server->address, 1),
                             WEFT_OK);
        RUN_UNTIL(client->links == link && server->links == link);
        assert_true(opal_name_equal(client->peer, name));
        assert_true(opal_name_equal(server->peer, (struct opal_name){1, 0, link}));
        assert_int_equal(client->flags, 10 + link + server->listener_flags);
        assert_int_equal(server->flags, client->flags);
    }
}

static void bad_addresses_do_not_hide_a_good_one(void **unused)
{
    (void)unused;
    start_usual();
    struct opal_sockaddr addresses[] = {black_hole(), client->address, {0},
                                        {0},          server->address, server->address};
    hold(bind_any(AF_INET, &addresses[2]));
    hold(listen_any(AF_INET, SOMAXCONN, &addresses[3]));
    dial_at(addresses, opal_count_of(addresses));
    expect_link();
}

static void a_failure_names_each_address(void **unused)
{
    (void)unused;
    start(0.3, 0, AF_INET, SOMAXCONN);
    struct opal_sockaddr addresses[] = {black_hole(), {0}};
    hold(bind_any(AF_INET, &addresses[1]));
    dial_at(addresses, 2);
    struct opal_reason expected;
    opal_fail(&expected, WEFT_OK, "%s: no answer (a firewall?); %s: Connection refused",
              opal_sockaddr_text(&addresses[0]).text, opal_sockaddr_text(&addresses[1]).text);
    expect_failure(expected.text);
}

static void a_dead_peer_fails_without_waiting_for_the_timeout(void **unused)
{
    (void)unused;
    start_usual();
    struct opal_sockaddr address;
    hold(bind_any(AF_UNIX, &address));
    dial_at(&address, 1);
    assert_int_equal(client->failures, 0);
    expect_failure("refused");
}

static void a_dialler_without_the_key_is_turned_away(void **unused)
{
    (void)unused;
    start_usual();
    server->config.key.bytes[9]++;
    dial_at(&server->address, 1);
    expect_failure("another process answered");
}

static void a_listener_without_the_key_gets_no_proof(void **unused)
{
    (void)unused;
    start_usual();
    struct opal_sockaddr address;
    struct handshake_message message;
    const int listener = hold(listen_any(AF_INET, SOMAXCONN, &address));
    dial_at(&address, 1);
    const int fd = answer(listener);
    assert_int_equal(read_message(fd, &message), HANDSHAKE_HELLO);
    server->config.key.bytes[9]++;
    say(fd, &message, HANDSHAKE_CHALLENGE);
    assert_int_equal(read_message(fd, &message), HANDSHAKE_NOTHING);
    expect_failure("another process answered");
}

static void a_nack_that_nothing_follows_is_dialled_again(void **unused)
{
    (void)unused;
    start_usual();
    struct opal_sockaddr addresses[] = {{0}, black_hole()};
    const int listener = hold(listen_any(AF_INET, SOMAXCONN, addresses));
    dial_at(addresses, 2);
    const enum handshake_type verdicts[] = {HANDSHAKE_NOTHING, HANDSHAKE_NACK, HANDSHAKE_ACCEPT};
    for (size_t i = 0; i < opal_count_of(verdicts); i++) {
        struct handshake_message message;
        const int fd = answer(listener);
        assert_int_equal(read_message(fd, &message), HANDSHAKE_HELLO);
        say(fd, &message, HANDSHAKE_CHALLENGE);
        assert_int_equal(read_message(fd, &message), HANDSHAKE_IDENT);
        if (verdicts[i] != HANDSHAKE_NOTHING)
            say(fd, &message, verdicts[i]);
        shutdown(fd, SHUT_WR);
    }
    RUN_UNTIL(client->links || client->failures);
    assert_int_equal(client->failures, 0);
}

static void a_second_socket_is_refused_until_the_first_is_forgotten(void **unused)
{
    (void)unused;
    start(0.3, 0, AF_INET, SOMAXCONN);
    dial_at(&server->address, 1);
    expect_link();
    client->links = server->links = 0;
    opal_connector_forget(client->connector, server->config.self);
    dial_at(&server->address, 1);
    expect_failure("127.0.0.1 port");

    client->failures = 0;
    client->reason.text[0] = '\0';
    opal_connector_forget(server->connector, client->config.self);
    dial_at(&server->address, 1);
    expect_link();
}

static void a_forgotten_dial_leaves_no_trace(void **unused)
{
    (void)unused;
    start_usual();
    const size_t descriptors = count_descriptors();
    dial_at(&server->address, 1);
    turn();
    opal_connector_forget(client->connector, server->config.self);
    RUN_UNTIL(count_descriptors() == descriptors);
    assert_int_equal(client->links + client->failures + server->links, 0);
}

static void a_stopped_listener_outlasts_the_timeout(void **unused)
{
    (void)unused;
    for (int full = 0; full <= 1; full++) {
        start(0.1, 0, full ? AF_UNIX : AF_INET, 0);
        if (full)
            call(&server->address);
        server->is_stopped = true;
        dial_at(&server->address, 1);
        run_for(0.3);
        server->is_stopped = false;
        expect_link();
        assert_int_equal(finish(NULL), 0);
    }
}

static void but_not_the_patience(void **unused)
{
    (void)unused;
    start(0.1, 0.1, AF_INET, SOMAXCONN);
    server->is_stopped = true;
    dial_at(&server->address, 1);
    expect_failure("the process does not answer");
}

static void a_stopped_dialler_starts_over(void **unused)
{
    (void)unused;
    start(0.2, 0, AF_INET, SOMAXCONN);
    const size_t descriptors = count_descriptors();
    dial_at(&server->address, 1);
    client->is_stopped = true;
    RUN_UNTIL(count_descriptors() == descriptors + 2);
    RUN_UNTIL(count_descriptors() == descriptors + 1);
    client->is_stopped = false;
    expect_link();
}

static void a_replayed_handshake_gets_nowhere(void **unused)
{
    (void)unused;
    start_usual();
    struct handshake_message message = hello_from(9);
    int fd = call(&server->address);
    say(fd, &message, HANDSHAKE_HELLO);
    assert_int_equal(read_message(fd, &message), HANDSHAKE_CHALLENGE);
    say(fd, &message, HANDSHAKE_IDENT);
    struct handshake_message recorded = message;
    assert_int_equal(read_message(fd, &message), HANDSHAKE_ACCEPT);
    opal_connector_forget(server->connector, recorded.dialler);

    message = hello_from(9);
    fd = call(&server->address);
    say(fd, &message, HANDSHAKE_HELLO);
    assert_int_equal(read_message(fd, &message), HANDSHAKE_CHALLENGE);
    say(fd, &recorded, HANDSHAKE_IDENT);
    assert_int_equal(read_message(fd, &message), HANDSHAKE_STRANGER);
    assert_int_equal(server->links, 1);
}

static void garbage_costs_only_its_own_socket(void **unused)
{
    (void)unused;
    start_usual();
    dial_at(&server->address, 1);
    for (unsigned type = HANDSHAKE_CHALLENGE; type <= HANDSHAKE_STRANGER; type++) {
        struct handshake_message message = hello_from(0);
        const int fd = call(&server->address);
        say(fd, &message, type);
        assert_int_equal(read_message(fd, &message), HANDSHAKE_NOTHING);
    }
    uint8_t ones[4096];
    memset(ones, 0xff, sizeof ones);
    for (size_t length = 1; length <= sizeof ones; length *= 4) {
        struct handshake_message message;
        const int fd = call(&server->address);
        RUN_UNTIL(opal_socket_send(fd, ones, length) != 0);
        shutdown(fd, SHUT_WR);
        assert_int_equal(read_message(fd, &message), HANDSHAKE_NOTHING);
    }
    expect_link();
}

static void a_thousand_idle_strangers_lock_nobody_out(void **unused)
{
    (void)unused;
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    start_usual();
    struct handshake_message message = hello_from(9);
    const int slow = call(&server->address);
    say(slow, &message, HANDSHAKE_HELLO);
    assert_int_equal(read_message(slow, &message), HANDSHAKE_CHALLENGE);

    const size_t descriptors = count_descriptors();
    for (int i = 0; i < 1000; i++) {
        call(&server->address);
        if (i == 500)
            dial_at(&server->address, 1);
        if (i % 10 == 9)
            turn();
    }
    expect_link();
    assert_in_range(count_descriptors() - descriptors, 1000, 1000 + ACCEPTOR_SILENT_MAX + 2);
    say(slow, &message, HANDSHAKE_IDENT);
    assert_int_equal(read_message(slow, &message), HANDSHAKE_ACCEPT);
}

static void nor_do_replayed_hellos(void **unused)
{
    (void)unused;
    start_usual();
    const size_t descriptors = count_descriptors();
    enum { REPLAYS = ACCEPTOR_CHALLENGED_MAX + 50 };
    for (int i = 0; i < REPLAYS; i++) {
        struct handshake_message message = hello_from(0);
        say(call(&server->address), &message, HANDSHAKE_HELLO);
        turn();
    }
    dial_at(&server->address, 1);
    expect_link();
    assert_in_range(count_descriptors() - descriptors, REPLAYS,
                    REPLAYS + ACCEPTOR_CHALLENGED_MAX + 2);
}

static void strangers_give_up_the_last_descriptors(void **unused)
{
    (void)unused;
    start_usual();
    const size_t descriptors = count_descriptors();
    for (int i = 0; i < 10; i++)
        call(&server->address);
    RUN_UNTIL(count_descriptors() == descriptors + 20);
    dial_at(&server->address, 1);

    struct rlimit usual;
    const int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, usual.rlim_max}), 0);
    expect_link();
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
}

#define TEST(name) cmocka_unit_test_teardown(name, finish)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_link_number_gets_a_socket_and_both_sides_flags),
        TEST(bad_addresses_do_not_hide_a_good_one),
        TEST(a_failure_names_each_address),
        TEST(a_dead_peer_fails_without_waiting_for_the_timeout),
        TEST(a_dialler_without_the_key_is_turned_away),
        TEST(a_listener_without_the_key_gets_no_proof),
        TEST(a_nack_that_nothing_follows_is_dialled_again),
        TEST(a_second_socket_is_refused_until_the_first_is_forgotten),
        TEST(a_forgotten_dial_leaves_no_trace),
        TEST(a_stopped_listener_outlasts_the_timeout),
        TEST(but_not_the_patience),
        TEST(a_stopped_dialler_starts_over),
        TEST(a_replayed_handshake_gets_nowhere),
        TEST(garbage_costs_only_its_own_socket),
        TEST(a_thousand_idle_strangers_lock_nobody_out),
        TEST(nor_do_replayed_hellos),
        TEST(strangers_give_up_the_last_descriptors),
    };
    opal_digest("", 0); /* libsodium may keep a descriptor */
    descriptors_before = count_descriptors();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
