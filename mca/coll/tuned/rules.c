#include "mca/coll/tuned/rules.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "mca/base/help.h"
#include "mca/base/value.h"
#include "mca/coll/tuned/catalog.h"

#define HEADING "weft-coll-rules"

enum { KIB = 1 << 10, MIB = 1 << 20, FIELDS = 4 };

static const struct tuned_rule built_in[] = {
    {COLL_BARRIER, 0, 0, tuned_barrier_bruck},

    {COLL_BCAST, 0, 0, tuned_bcast_knomial},
    {COLL_BCAST, 0, 8 * KIB, tuned_bcast_binomial},
    {COLL_BCAST, 3, 256 * KIB, tuned_bcast_scatter_allgather},
    {COLL_BCAST, 64, 256 * KIB, tuned_bcast_binomial},
    {COLL_BCAST, 64, MIB, tuned_bcast_scatter_allgather},

    {COLL_GATHER, 0, 0, tuned_gather_linear},
    {COLL_GATHER, 16, 0, tuned_gather_binomial},
    {COLL_GATHER, 16, 4 * KIB, tuned_gather_linear},
    {COLL_GATHERV, 0, 0, tuned_gather_linear},

    {COLL_SCATTER, 0, 0, tuned_scatter_linear},
    {COLL_SCATTER, 16, 0, tuned_scatter_binomial},
    {COLL_SCATTER, 16, 4 * KIB, tuned_scatter_linear},
    {COLL_SCATTERV, 0, 0, tuned_scatter_linear},

    {COLL_ALLGATHER, 0, 0, tuned_allgather_linear},
    {COLL_ALLGATHER, 4, 0, tuned_allgather_bruck},
    {COLL_ALLGATHER, 4, 16 * KIB, tuned_allgather_ring},
    {COLL_ALLGATHERV, 0, 0, tuned_allgather_linear},
    {COLL_ALLGATHERV, 4, 0, tuned_allgather_bruck},
    {COLL_ALLGATHERV, 4, 16 * KIB, tuned_allgather_ring},

    {COLL_ALLTOALL, 0, 0, tuned_alltoall_linear},
    {COLL_ALLTOALL, 12, 0, tuned_alltoall_bruck},
    {COLL_ALLTOALL, 12, 512, tuned_alltoall_linear},
    {COLL_ALLTOALL, 12, 256 * KIB, tuned_alltoall_pairwise},
    {COLL_ALLTOALLV, 0, 0, tuned_alltoall_linear},

    {COLL_NEIGHBOR, 0, 0, tuned_neighbor},

    {COLL_REDUCE, 0, 0, tuned_reduce_binomial},
    {COLL_REDUCE, 4, 64 * KIB, tuned_reduce_rabenseifner},

    {COLL_ALLREDUCE, 0, 0, tuned_allreduce_doubling},
    {COLL_ALLREDUCE, 0, 128 * KIB, tuned_allreduce_rabenseifner},
    {COLL_ALLREDUCE, 3, 32 * KIB, tuned_allreduce_rabenseifner},
    {COLL_ALLREDUCE, 3, 512 * KIB, tuned_allreduce_ring},
    {COLL_ALLREDUCE, 16, 16 * KIB, tuned_allreduce_rabenseifner},
    {COLL_ALLREDUCE, 16, 8 * MIB, tuned_allreduce_ring},

    {COLL_REDUCE_SCATTER, 0, 0, tuned_reduce_scatter_halving},
    {COLL_REDUCE_SCATTER, 0, 512 * KIB, tuned_reduce_scatter_ring},
    {COLL_REDUCE_SCATTER_BLOCK, 0, 0, tuned_reduce_scatter_halving},
    {COLL_REDUCE_SCATTER_BLOCK, 0, 512 * KIB, tuned_reduce_scatter_ring},

    {COLL_SCAN, 0, 0, tuned_scan_doubling},
    {COLL_EXSCAN, 0, 0, tuned_scan_doubling},
};

const struct tuned_rules tuned_built_in_rules = {built_in, opal_count_of(built_in)};

static bool is_after(const struct tuned_rule *a, const struct tuned_rule *b)
{
    if (a->kind != b->kind)
        return a->kind > b->kind;
    return a->ranks != b->ranks ? a->ranks > b->ranks : a->bytes > b->bytes;
}

/* How many of the rules are not after `key`. */
static size_t place_of(const struct tuned_rule *rules, size_t count, const struct tuned_rule *key)
{
    size_t low = 0;
    while (low < count) {
        const size_t middle = low + (count - low) / 2;
        if (is_after(&rules[middle], key))
            count = middle;
        else
            low = middle + 1;
    }
    return low;
}

coll_planner *tuned_rules_find(const struct tuned_rules *rules, enum coll_kind kind, int ranks,
                               size_t bytes)
{
    const struct tuned_rule call = {kind, ranks, bytes, NULL};
    for (size_t i = place_of(rules->rules, rules->count, &call);
         i > 0 && rules->rules[i - 1].kind == kind; i--)
        if (rules->rules[i - 1].bytes <= bytes)
            return rules->rules[i - 1].planner;
    return NULL;
}

struct reader {
    bool has_heading;
    struct tuned_rule *rules;
    size_t count;
};

static weft_status read_heading(char *const *words, size_t count, struct opal_reason *reason)
{
    uint32_t version;
    if (count != 2 || strcasecmp(words[0], HEADING) != 0 ||
        !mca_text_to_count(words[1], UINT32_MAX, &version))
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "a rules file starts with \"" HEADING " %d\", and then has lines such as "
                         "\"allreduce 4 64k ring\"; Open MPI's lists of numbers are not read",
                         TUNED_RULES_VERSION);
    if (version != TUNED_RULES_VERSION)
        return opal_fail(reason, WEFT_ERR_UNSUPPORTED,
                         "the file has version %u, and this release reads version %d", version,
                         TUNED_RULES_VERSION);
    return WEFT_OK;
}

static weft_status read_kind(const char *word, enum coll_kind *kind, struct opal_reason *reason)
{
    struct mca_guess guess = {.typed = word};
    for (*kind = 0; *kind < COLL_KINDS; ++*kind) {
        const char *name = tuned_catalog[*kind].name;
        if (name && strcasecmp(word, name) == 0)
            return WEFT_OK;
        if (name)
            mca_guess_offer(&guess, name);
    }
    return opal_fail(reason, WEFT_ERR_INVALID,
                     "\"%s\" is not a collective with a choice of algorithms, such as %s", word,
                     guess.nearest ? guess.nearest : "allreduce");
}

static weft_status read_field(const struct mca_param *field, const char *word,
                              struct opal_reason *reason)
{
    struct opal_reason why;
    const weft_status status = mca_value_parse(field, word, &why);
    if (status == WEFT_OK)
        return WEFT_OK;
    return opal_fail(reason, status, "%s is \"%s\": %s", field->name, word, why.text);
}

static weft_status read_rule(char *const *words, struct tuned_rule *rule,
                             struct opal_reason *reason)
{
    weft_status status = read_kind(words[0], &rule->kind, reason);
    if (status != WEFT_OK)
        return status;
    const struct tuned_collective *collective = &tuned_catalog[rule->kind];
    int algorithm = 0;
    const struct mca_param fields[FIELDS - 1] = {
        {.name = "the number of ranks", .type = MCA_INT, .value = &rule->ranks},
        {.name = "the size", .type = MCA_SIZE, .value = &rule->bytes},
        {.name = "the algorithm",
         .type = MCA_ENUM,
         .value = &algorithm,
         .choices = collective->algorithms}};
    for (size_t i = 0; status == WEFT_OK && i < opal_count_of(fields); i++)
        status = read_field(&fields[i], words[i + 1], reason);
    rule->planner = collective->planners[algorithm];
    return status;
}

static weft_status insert(struct reader *reader, const struct tuned_rule *rule,
                          struct opal_reason *reason)
{
    const size_t place = place_of(reader->rules, reader->count, rule);
    if (place > 0 && !is_after(rule, &reader->rules[place - 1])) {
        reader->rules[place - 1] = *rule;
        return WEFT_OK;
    }
    if (reader->count == TUNED_RULES_MAX)
        return opal_fail(reason, WEFT_ERR_LIMIT, "a file can hold at most %d rules",
                         TUNED_RULES_MAX);
    memmove(&reader->rules[place + 1], &reader->rules[place],
            (reader->count++ - place) * sizeof *rule);
    reader->rules[place] = *rule;
    return WEFT_OK;
}

static weft_status read_line(void *context, char *line, unsigned number, struct opal_reason *reason)
{
    (void)number;
    struct reader *reader = context;
    char *words[FIELDS + 1], *rest = NULL;
    size_t count = 0;
    line[strcspn(line, "#")] = '\0';
    /* Commas, semicolons and quotes are what a spreadsheet adds. */
    static const char separators[] = " \t,;\"";
    for (char *word = strtok_r(line, separators, &rest); word && count < opal_count_of(words);
         word = strtok_r(NULL, separators, &rest))
        words[count++] = word;
    if (count == 0)
        return WEFT_OK;
    if (!reader->has_heading) {
        reader->has_heading = true;
        return read_heading(words, count, reason);
    }
    if (count != FIELDS)
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "a rule is four words: the collective, the least number of ranks, the "
                         "least size and the algorithm, as in \"allreduce 4 64k ring\"");
    struct tuned_rule rule = {0};
    const weft_status status = read_rule(words, &rule, reason);
    return status == WEFT_OK ? insert(reader, &rule, reason) : status;
}

weft_status tuned_rules_parse(const struct mca_text *text, struct tuned_rules *rules,
                              struct opal_reason *reason)
{
    struct reader reader = {.rules = calloc(TUNED_RULES_MAX, sizeof *reader.rules)};
    if (!reader.rules)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "%s: out of memory", text->name);
    weft_status status = mca_text_each_line(text, read_line, &reader, reason);
    if (status == WEFT_OK && !reader.has_heading)
        status = opal_fail(reason, WEFT_ERR_INVALID,
                           "%s is empty; a rules file starts with \"" HEADING " %d\"", text->name,
                           TUNED_RULES_VERSION);
    if (status == WEFT_OK)
        *rules = (struct tuned_rules){reader.rules, reader.count};
    else
        free(reader.rules);
    return status;
}

void tuned_rules_free(struct tuned_rules *rules)
{
    free((void *)rules->rules);
    *rules = (struct tuned_rules){0};
}
