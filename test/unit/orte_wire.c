/* The messages between mpirun and its daemons: what is encoded comes back, and no damage to it
 * yields an index out of range or a read past the end. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "orte/daemon/wire.h"

static char *arguments[] = {"./a b", "", "it's\n$HOME", NULL};
static char *variables[] = {"A=1", NULL};
static char *nothing[] = {NULL};

static struct orte_bytes encoded_job(void)
{
    struct orte_app app = {.argv = arguments, .env = variables, .wdir = "/w", .wdir_given = true};
    struct orte_rank ranks[] = {{.host = 1, .cpus = "0:1"}, {.host = 0}, {.host = 1}};
    const struct orte_plan plan = {.apps = &app,
                                   .app_count = 1,
                                   .ranks = ranks,
                                   .rank_count = 3,
                                   .settings = nothing,
                                   .forwarded = variables,
                                   .prefix = "/p",
                                   .stdin_rank = ORTE_STDIN_ALL};
    struct orte_bytes bytes = {0};
    orte_encode_plan(&bytes, &plan);
    return bytes;
}

static void job_comes_back(void **state)
{
    (void)state;
    struct orte_bytes bytes = encoded_job();
    struct orte_reader reader = {.at = bytes.data, .left = bytes.length};
    struct orte_plan plan;
    orte_decode_plan(&reader, 2, &plan);
    assert_false(reader.damaged);
    assert_int_equal(plan.hosts[1].rank_count, 2);
    for (size_t i = 0; arguments[i]; i++)
        assert_string_equal(plan.apps->argv[i], arguments[i]);
    assert_null(plan.apps->path);
    assert_string_equal(plan.ranks[0].cpus, "0:1");
    assert_null(plan.ranks[1].cpus);
    assert_true(plan.stdin_rank == ORTE_STDIN_ALL);
    orte_free_plan(&plan);
    orte_bytes_free(&bytes);
}

/* From a copy of the exact size, so that a sanitizer sees any read beyond it. */
static bool decodes(const char *data, size_t length)
{
    char *copy = orte_new(length, 1);
    memcpy(copy, data, length);
    struct orte_reader reader = {.at = copy, .left = length};
    struct orte_plan plan;
    orte_decode_plan(&reader, 2, &plan);
    for (uint32_t i = 0; !reader.damaged && i < plan.rank_count; i++) {
        assert_true(plan.ranks[i].host < plan.host_count);
        assert_true(plan.ranks[i].app < plan.app_count);
        assert_non_null(plan.apps[plan.ranks[i].app].argv[0]);
    }
    assert_true(reader.damaged || plan.stdin_rank < plan.rank_count);
    orte_free_plan(&plan);
    free(copy);
    return !reader.damaged;
}

static void damaged_jobs_are_harmless(void **state)
{
    (void)state;
    struct orte_bytes bytes = encoded_job();
    for (size_t length = 0; length < bytes.length; length++)
        assert_false(decodes(bytes.data, length));
    for (size_t at = 0; at < bytes.length; at++) {
        const char original = bytes.data[at];
        for (int value = 0; value < 256; value++) {
            bytes.data[at] = (char)value;
            decodes(bytes.data, bytes.length);
        }
        bytes.data[at] = original;
    }
    assert_true(decodes(bytes.data, bytes.length));
    orte_bytes_free(&bytes);
}

static void each_host_needs_a_contact(void **state)
{
    (void)state;
    char *names[] = {"head", "fd00::1", NULL};
    char *contacts[] = {"c0", "c1", "c2", NULL};
    for (size_t skipped = 0; skipped < opal_count_of(contacts); skipped++) {
        struct orte_bytes bytes = {0};
        orte_encode_hosts(&bytes, &(struct orte_hosts){2, names, contacts + skipped});
        struct orte_reader reader = {.at = bytes.data, .left = bytes.length};
        struct orte_hosts hosts;
        orte_decode_hosts(&reader, &hosts);
        assert_int_equal(reader.damaged, skipped != 1);
        if (!reader.damaged) {
            assert_int_equal(hosts.count, 2);
            assert_string_equal(hosts.names[1], "fd00::1");
            assert_string_equal(hosts.contacts[1], "c2");
        }
        free(hosts.names);
        free(hosts.contacts);
        orte_bytes_free(&bytes);
    }
}

static void briefing_must_be_whole(void **state)
{
    (void)state;
    const struct orte_briefing sent = {{.radix = 2}, "core", variables, 3, arguments};
    struct orte_bytes bytes = {0};
    orte_encode_briefing(&bytes, &sent);
    for (size_t length = 0; length <= bytes.length; length++) {
        struct orte_reader reader = {.at = bytes.data, .left = length};
        struct orte_briefing got;
        orte_decode_briefing(&reader, &got);
        assert_int_equal(reader.damaged, length < bytes.length);
        if (!reader.damaged)
            assert_string_equal(got.settings[0], "A=1");
        free(got.settings);
        free(got.hosts);
    }
    orte_bytes_free(&bytes);
}

static void hello_is_told_from_noise(void **state)
{
    (void)state;
    static const char *const noise[] = {"",
                                        "Welcome to n1",
                                        "weft-orted-ready",
                                        "weft-orted-ready 1 1 1 1 1 1 1 1 ",
                                        "weft-orted-ready 1 1 1 1 1 1 1 0 c",
                                        "weft-orted-ready 4294967296 1 1 1 1 1 1 1 c"};
    struct orte_hello hello = {7, {{1, 1, 1, 2, 2, 2, 4}}, "tcp:1,10.0.0.1/24"};
    struct orte_bytes line = {0};
    orte_encode_hello(&line, &hello);
    for (size_t i = 0; i < opal_count_of(noise); i++)
        assert_false(orte_decode_hello(noise[i], strlen(noise[i]), &hello));
    assert_true(orte_decode_hello(line.data, line.length, &hello));
    assert_int_equal(hello.host, 7);
    assert_int_equal(hello.shape.count[ORTE_HWTHREAD], 4);
    assert_string_equal(hello.contact, "tcp:1,10.0.0.1/24");
    orte_bytes_free(&line);
}

static void ranges_are_joined(void **state)
{
    (void)state;
    struct orte_bytes text = {0};
    orte_print_ranges(&text, (const uint32_t[]){0, 1, 2, 5, 7, 8}, 6);
    assert_string_equal(text.data, "0-2,5,7-8");
    orte_bytes_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(job_comes_back),
                                       cmocka_unit_test(damaged_jobs_are_harmless),
                                       cmocka_unit_test(briefing_must_be_whole),
                                       cmocka_unit_test(hello_is_told_from_noise),
                                       cmocka_unit_test(each_host_needs_a_contact),
                                       cmocka_unit_test(ranges_are_joined)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
