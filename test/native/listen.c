/* Workers at a fixed host and port. */
#include <arpa/inet.h>
#include <string.h>

#include "test/native/harness.h"
#include "test/native/process.h"

static const char HOST[] = "127.0.0.1", SECRET[] = "sixteen or more bytes";
static unsigned port;

/* A socket at a port of the kernel's choice, which becomes `port`. */
static int bind_any_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    port = ntohs(address.sin_port);
    return fd;
}

static int start_case(void **state)
{
    (void)state;
    close(bind_any_port());
    return 0;
}

static struct side *start_server(void)
{
    struct side *server = side_create();
    assert_int_equal(weft_worker_listen(server->worker, HOST, port, SECRET, sizeof SECRET),
                     WEFT_OK);
    return server;
}

static weft_endpoint call(struct side *client, const char *host, const char *secret)
{
    weft_endpoint endpoint;
    assert_int_equal(weft_connect_host(client->worker, host, port, secret, strlen(secret) + 1,
                                       WEFT_ERRORS_PEER, NULL, &endpoint),
                     WEFT_OK);
    return endpoint;
}

static weft_endpoint talk(struct side *client, struct side *server, const char *host)
{
    const weft_endpoint endpoint = call(client, host, SECRET);
    send_small(client, endpoint, 1, SMALL);
    const weft_endpoint accepted = await(server, WEFT_ACCEPTED).peer;
    receive(server, 1, SMALL);
    synchronise(server, accepted, client);
    weft_endpoint_info info;
    weft_endpoint_query(server->worker, accepted, &info);
    assert_true(info.mode == WEFT_ERRORS_PEER && strstr(getenv("WEFT_MCA_btl"), info.transport));
    return endpoint;
}

static void expect_unreachable(struct side *client, weft_endpoint endpoint, const char *why)
{
    weft_endpoint_info info;
    assert_int_equal(weft_flush(client->worker, endpoint, NULL), WEFT_IN_PROGRESS);
    assert_int_equal(await(client, WEFT_FLUSHED).status, WEFT_ERR_UNREACHABLE);
    assert_int_equal(await(client, WEFT_FAILED).status, WEFT_ERR_UNREACHABLE);
    weft_endpoint_query(client->worker, endpoint, &info);
    if (!strstr(info.reason, HOST) || !strstr(info.reason, why))
        fail_msg("the reason is: %s", info.reason);
    assert_int_equal(weft_close(client->worker, endpoint, WEFT_CLOSE_FORCE, NULL), WEFT_OK);
}

static void a_client_finds_a_restarted_server(void **state)
{
    (void)state;
    struct side *client = side_create();
    for (int start = 0; start < 3; start++) {
        struct side *server = start_server();
        const weft_endpoint endpoint = talk(client, server, start ? HOST : "localhost");
        side_destroy(server);
        assert_int_equal(next(client, WEFT_FAILED).peer, endpoint);
        assert_int_equal(weft_close(client->worker, endpoint, WEFT_CLOSE_FORCE, NULL), WEFT_OK);
        expect_unreachable(client, call(client, HOST, SECRET), "refused");
    }
}

static void servers_with_one_secret_call_each_other(void **state)
{
    struct side *first = start_server();
    const unsigned first_port = port;
    start_case(state);
    struct side *second = start_server();
    talk(first, second, HOST);
    talk(first, second, HOST);
    port = first_port;
    talk(second, first, HOST);
    synchronise(first, call(first, HOST, SECRET), first);
    join(second, first, WEFT_ERRORS_NONE);
}

static void another_secret_is_turned_away(void **state)
{
    (void)state;
    struct side *server = start_server(), *client = side_create();
    expect_unreachable(client, call(client, HOST, "sixteen or more bites"), "secret");
    expect_nothing(server);
    talk(client, server, HOST);
}

/* The socket takes the calls, and never answers. */
static void a_lookup_ends_with_its_endpoint_or_worker(void **state)
{
    (void)state;
    const int silent = bind_any_port();
    REQUIRE(listen(silent, 8) == 0);
    struct side *client = side_create();
    const weft_endpoint closed = call(client, HOST, SECRET);
    call(client, HOST, SECRET);
    weft_flush(client->worker, closed, NULL);
    weft_flush(client->worker, call(client, HOST, SECRET), NULL);
    expect_nothing(client);
    assert_int_equal(weft_close(client->worker, closed, WEFT_CLOSE_FORCE, NULL), WEFT_OK);
    assert_int_equal(next(client, WEFT_FLUSHED).status, WEFT_ERR_CANCELED);
    side_destroy(client);
    close(silent);
}

static void a_stand_in_connects_for_a_client_that_computes(void **state)
{
    (void)state;
    struct side *server = start_server(), *client = side_create_with(WEFT_WORKER_PROGRESS);
    client->is_stalled = true;
    weft_send(client->worker, call(client, HOST, SECRET), 1, NULL, 0, NULL, NULL);
    next(server, WEFT_ACCEPTED);
    receive(server, 1, 0);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    weft_worker *worker = start_server()->worker;
    weft_endpoint endpoint;
    assert_int_equal(weft_worker_listen(worker, HOST, port, SECRET, sizeof SECRET),
                     WEFT_ERR_SYSTEM);
    assert_int_equal(weft_worker_listen(worker, HOST, 0, SECRET, sizeof SECRET), WEFT_ERR_INVALID);
    assert_int_equal(weft_worker_listen(worker, NULL, port, SECRET, sizeof SECRET),
                     WEFT_ERR_INVALID);
    assert_int_equal(weft_worker_listen(worker, HOST, port, SECRET, WEFT_SECRET_MIN - 1),
                     WEFT_ERR_INVALID);
    assert_int_equal(weft_connect_host(worker, HOST, 65536, SECRET, sizeof SECRET, WEFT_ERRORS_PEER,
                                       NULL, &endpoint),
                     WEFT_ERR_INVALID);
    assert_int_equal(weft_connect_host(worker, "", port, SECRET, sizeof SECRET, WEFT_ERRORS_PEER,
                                       NULL, &endpoint),
                     WEFT_ERR_NOT_FOUND);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, start_case, end_case)

int run_listen_tests(void)
{
    static const struct CMUnitTest tests[] = {
        CASE(a_client_finds_a_restarted_server),
        CASE(servers_with_one_secret_call_each_other),
        CASE(another_secret_is_turned_away),
        CASE(a_lookup_ends_with_its_endpoint_or_worker),
        CASE(a_stand_in_connects_for_a_client_that_computes),
        CASE(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
