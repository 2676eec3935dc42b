/* The rules of coll/tuned: the built-in table, and files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "mca/coll/tuned/catalog.h"
#include "mca/coll/tuned/rules.h"

#define HEADING "weft-coll-rules 1\n"

static struct tuned_rules parse(const char *bytes, size_t length)
{
    struct tuned_rules rules;
    struct opal_reason reason = {""};
    const weft_status status =
        tuned_rules_parse(&(struct mca_text){"f", bytes, length}, &rules, &reason);
    assert_string_equal(reason.text, "");
    assert_int_equal(status, WEFT_OK);
    return rules;
}

static void refuses(const char *bytes, const char *why)
{
    struct tuned_rules rules = {0};
    struct opal_reason reason;
    assert_true(tuned_rules_parse(&(struct mca_text){"f", bytes, strlen(bytes)}, &rules, &reason) <
                WEFT_OK);
    assert_null(rules.rules);
    if (!strstr(reason.text, why))
        fail_msg("\"%s\" lacks \"%s\"", reason.text, why);
}

static void built_in_rules_are_sorted_and_whole(void **state)
{
    (void)state;
    const struct tuned_rules *rules = &tuned_built_in_rules;
    for (enum coll_kind kind = 0; kind < COLL_KINDS; kind++)
        assert_true(tuned_rules_find(rules, kind, 1, 0));
    for (size_t i = 0; i < rules->count; i++) {
        const struct tuned_rule *rule = &rules->rules[i];
        assert_true(tuned_rules_find(rules, rule->kind, rule->ranks, rule->bytes) == rule->planner);
    }
}

static void the_closest_rule_wins_in_any_order(void **state)
{
    (void)state;
    static const char text[] = HEADING "allreduce 8 1m ring\n"
                                       "allreduce 2 4k basic_linear\n"
                                       "bcast 0 0 chain\n"
                                       "allreduce 2 16 recursive_doubling\n"
                                       "allreduce 64 0 ignore\n"
                                       "allreduce 2 4096 rabenseifner\n";
    struct tuned_rules rules = parse(text, sizeof text - 1);
    assert_int_equal(rules.count, 5);
    assert_false(tuned_rules_find(&rules, COLL_ALLREDUCE, 1, 100));
    assert_false(tuned_rules_find(&rules, COLL_ALLREDUCE, 2, 15));
    assert_true(tuned_rules_find(&rules, COLL_ALLREDUCE, 2, 4095) == tuned_allreduce_doubling);
    assert_true(tuned_rules_find(&rules, COLL_ALLREDUCE, 9, 4096) == tuned_allreduce_rabenseifner);
    assert_true(tuned_rules_find(&rules, COLL_ALLREDUCE, 8, 1 << 20) == tuned_allreduce_ring);
    assert_false(tuned_rules_find(&rules, COLL_ALLREDUCE, 64, 1 << 20));
    assert_false(tuned_rules_find(&rules, COLL_REDUCE, 8, 1 << 20));
    tuned_rules_free(&rules);
}

static void holds_one_rule(const char *bytes, size_t length)
{
    struct tuned_rules rules = parse(bytes, length);
    assert_int_equal(rules.count, 1);
    assert_int_equal(rules.rules[0].ranks, 4);
    assert_int_equal(rules.rules[0].bytes, 65536);
    assert_true(rules.rules[0].planner == tuned_allreduce_ring);
    tuned_rules_free(&rules);
}

static void files_as_people_save_them(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "\xef\xbb\xbfweft-coll-rules 1\r\n\r\nallreduce 4 64k ring\r\n",
        "# mine\rweft-coll-rules 1\rallreduce 4 64k ring",
        "  WEFT-COLL-RULES\t1 # version\n\tAllreduce\t4   64K\tRing#fast\n\n",
        "weft-coll-rules 1\nallreduce\302\2404 65536 4\n",
        "weft-coll-rules;1;;\n\"allreduce\";4;\"64k\";\"ring\"\n;;;\n"};
    for (size_t i = 0; i < opal_count_of(texts); i++)
        holds_one_rule(texts[i], strlen(texts[i]));
    static const char plain[] = HEADING "allreduce 4 64k ring";
    char wide[2 * sizeof plain] = "\xff\xfe";
    for (size_t i = 0; plain[i]; i++)
        wide[2 + 2 * i] = plain[i];
    holds_one_rule(wide, sizeof wide);
}

static void errors_name_the_line_and_the_cure(void **state)
{
    (void)state;
    refuses("# nothing\n", "f is empty");
    refuses("allreduce 4 0 ring\n", "f:1: a rules file starts with \"weft-coll-rules 1\"");
    refuses("weft-coll-rules 2\n", "version 2");
    refuses(HEADING "\nallreduce 4 ring\n", "f:3: a rule is four words");
    refuses(HEADING "allreduce 4 64 k ring\n", "four words");
    refuses(HEADING "bcst 4 0 chain\n", "such as bcast");
    refuses(HEADING "allreduce -4 0 ring\n", "the number of ranks is \"-4\"");
    refuses(HEADING "allreduce 4 99999999999999999999 ring\n", "the size");
    refuses(HEADING "allreduce 4 0 chain\n", "rabenseifner");
    refuses(HEADING "allreduce 4 0 7\n", "the algorithm is \"7\"");
}

static coll_planner *chosen(const char *text, enum coll_kind kind, int ranks, size_t bytes)
{
    struct tuned_rules rules = parse(text, strlen(text));
    coll_planner *planner = tuned_rules_find(&rules, kind, ranks, bytes);
    tuned_rules_free(&rules);
    return planner;
}

static void open_mpi_files_choose_as_open_mpi_does(void **state)
{
    (void)state;
    static const char text[] = "3 # collectives\n"
                               "2 # allreduce\n2\n"
                               "4 # ranks\n2\n0 3 0 0\n0x1000 4 0 0\n"
                               "16\n2\n0 0 0 0\n65536 6 2 8192\n"
                               "10 gatherv has no choice\n1\n1\n1\n0 9 0 0\n"
                               "3 1 8 2 0 3 0 0 8192 2 0 0\n"
                               "7 1 1 1 0 1 0 0 # beyond the count\n";
    assert_true(chosen(text, COLL_ALLREDUCE, 2, 4095) == tuned_allreduce_doubling);
    assert_true(chosen(text, COLL_ALLREDUCE, 15, 4096) == tuned_allreduce_ring);
    assert_false(chosen(text, COLL_ALLREDUCE, 16, 65535));
    assert_true(chosen(text, COLL_ALLREDUCE, 16, 65536) == tuned_allreduce_rabenseifner);
    assert_true(chosen(text, COLL_ALLTOALL, 8, 1023) == tuned_alltoall_bruck);
    assert_true(chosen(text, COLL_ALLTOALL, 8, 1024) == tuned_alltoall_pairwise);
    assert_true(chosen(text, COLL_ALLTOALL, 8, SIZE_MAX / 4 + 1) == tuned_alltoall_pairwise);
    assert_false(chosen(text, COLL_GATHERV, 8, 0));
    assert_false(chosen(text, COLL_BCAST, 8, 0));

    static const char limits[] = "rule-file-version-2\n1\n3\n1\n2\n2\n0 4 0 0 20\n64 2 0 0\n";
    assert_true(chosen(limits, COLL_ALLTOALL, 2, 31) == tuned_alltoall_linear);
    assert_true(chosen(limits, COLL_ALLTOALL, 2, 32) == tuned_alltoall_pairwise);

    static const char unsorted[] = "1 7 3  8 1 0 1 0 0  16 2 0 3 0 0 100 6 0 0  4 1 0 7 0 0";
    assert_true(chosen(unsorted, COLL_BCAST, 15, 100) == tuned_bcast_linear);
    assert_true(chosen(unsorted, COLL_BCAST, 16, 100) == tuned_bcast_knomial);
    assert_false(chosen("2  7 1 1 1 0 1 0 0  7 1 1 0", COLL_BCAST, 2, 0));
    assert_true(chosen("1 0 1 1 1 0 7 0 0", COLL_ALLGATHER, 2, 0) == tuned_allgather_bruck);
    assert_false(chosen("0", COLL_BCAST, 2, 0));
}

static void open_mpi_files_with_mistakes(void **state)
{
    (void)state;
    refuses("1\n2\n1\n", "f ends before the communicator size");
    refuses("1\n22\n", "f:2: the collective's number is 22");
    refuses("1 2 1 4 1\n0 9 0 0\n", "f:2: the algorithm is \"9\"");
    refuses("1 2 1 4 1\n1.5 3 0 0\n", "f:2: the message size is \"1.5\"");
    refuses("1 2 1 -4\n", "the communicator size is \"-4\"");
}

static void there_is_a_limit(void **state)
{
    (void)state;
    static char text[32 * TUNED_RULES_MAX] = HEADING;
    size_t length = strlen(text);
    for (int i = 0; i < TUNED_RULES_MAX; i++)
        length += (size_t)snprintf(text + length, sizeof text - length, "scan 2 %d linear\n", i);
    struct tuned_rules rules = parse(text, length);
    assert_int_equal(rules.count, TUNED_RULES_MAX);
    tuned_rules_free(&rules);
    snprintf(text + length, sizeof text - length, "scan 3 0 linear\n");
    refuses(text, "at most 16384 rules");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(built_in_rules_are_sorted_and_whole),
                                       cmocka_unit_test(the_closest_rule_wins_in_any_order),
                                       cmocka_unit_test(files_as_people_save_them),
                                       cmocka_unit_test(errors_name_the_line_and_the_cure),
                                       cmocka_unit_test(open_mpi_files_choose_as_open_mpi_does),
                                       cmocka_unit_test(open_mpi_files_with_mistakes),
                                       cmocka_unit_test(there_is_a_limit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
