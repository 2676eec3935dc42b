/* Reads a rule file, in Weft's format or in Open MPI's. */
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "mca/base/help.h"
#include "mca/base/value.h"
#include "mca/coll/tuned/catalog.h"
#include "mca/coll/tuned/rules.h"

#define HEADING "weft-coll-rules"
#define OPEN_MPI_HEADING "rule-file-version-"
/* Commas, semicolons and quotes are what a spreadsheet adds. */
#define SEPARATORS " \t,;\""

enum { FIELDS = 4 };

/* The numbers of an Open MPI file, in their order. Each count is followed by that many lists. */
enum number {
    COLLECTIVE_COUNT,
    COLLECTIVE,
    RANKS_COUNT,
    RANKS,
    SIZE_COUNT,
    SIZE,
    ALGORITHM,
    FAN_OUT,
    SEGMENT_SIZE,
    NO_MORE
};

static const char *const number_names[] = {"the number of collectives",
                                           "the collective's number",
                                           "the number of communicator sizes",
                                           "the communicator size",
                                           "the number of message sizes",
                                           "the message size",
                                           "the algorithm",
                                           "the fan-out",
                                           "the segment size"};

/* How far an Open MPI file has been read. */
struct position {
    enum number next;
    size_t collectives_left, ranks_left, sizes_left;
    bool is_first_ranks;
    size_t most_ranks;
    bool has_request_limits; /* in version 2, a rule's line may end with one more number */
    struct tuned_rule rule;  /* its kind is COLL_KINDS for a collective that has no choice here */
};

struct reader {
    enum { UNKNOWN_FORMAT, WEFT_FORMAT, OPEN_MPI_FORMAT } format;
    struct position at;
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
                         "\"allreduce 4 64k ring\"; or it is one of Open MPI's lists of numbers",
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

static weft_status read_algorithm(const char *word, struct tuned_rule *rule,
                                  struct opal_reason *reason)
{
    const struct tuned_collective *collective = &tuned_catalog[rule->kind];
    int algorithm = 0;
    const struct mca_param field = {.name = "the algorithm",
                                    .type = MCA_ENUM,
                                    .value = &algorithm,
                                    .choices = collective->algorithms};
    const weft_status status = read_field(&field, word, reason);
    rule->planner = collective->planners[algorithm];
    return status;
}

static weft_status read_rule(char *const *words, struct tuned_rule *rule,
                             struct opal_reason *reason)
{
    const struct mca_param numbers[] = {
        {.name = "the number of ranks", .type = MCA_INT, .value = &rule->ranks},
        {.name = "the size", .type = MCA_SIZE, .value = &rule->bytes}};
    weft_status status = read_kind(words[0], &rule->kind, reason);
    for (size_t i = 0; status == WEFT_OK && i < opal_count_of(numbers); i++)
        status = read_field(&numbers[i], words[i + 1], reason);
    return status == WEFT_OK ? read_algorithm(words[3], rule, reason) : status;
}

static weft_status insert(struct reader *reader, const struct tuned_rule *rule,
                          struct opal_reason *reason)
{
    const size_t place = tuned_rule_place(reader->rules, reader->count, rule);
    if (place > 0 && !tuned_rule_is_after(rule, &reader->rules[place - 1])) {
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

static weft_status read_weft_line(struct reader *reader, char *line, struct opal_reason *reason)
{
    char *words[FIELDS + 1], *rest = NULL;
    size_t count = 0;
    for (char *word = strtok_r(line, SEPARATORS, &rest); word && count < opal_count_of(words);
         word = strtok_r(NULL, SEPARATORS, &rest))
        words[count++] = word;
    if (reader->format == UNKNOWN_FORMAT) {
        reader->format = WEFT_FORMAT;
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

/* Drops the rules of `kind` for `ranks` or more, which a later list replaces. */
static void forget(struct reader *reader, enum coll_kind kind, int ranks)
{
    size_t end = tuned_rule_place(reader->rules, reader->count,
                                  &(struct tuned_rule){kind, INT_MAX, SIZE_MAX, NULL});
    size_t start = end;
    while (start > 0 && reader->rules[start - 1].kind == kind &&
           reader->rules[start - 1].ranks >= ranks)
        start--;
    memmove(&reader->rules[start], &reader->rules[end],
            (reader->count - end) * sizeof *reader->rules);
    reader->count -= end - start;
}

static weft_status begin_collective(struct reader *reader, size_t number,
                                    struct opal_reason *reason)
{
    enum { NUMBERS = 22 };
    /* After these come scatterv and the neighbourhood collectives. */
    static const enum coll_kind kinds[] = {COLL_ALLGATHER,
                                           COLL_ALLGATHERV,
                                           COLL_ALLREDUCE,
                                           COLL_ALLTOALL,
                                           COLL_ALLTOALLV,
                                           COLL_KINDS /* alltoallw */,
                                           COLL_BARRIER,
                                           COLL_BCAST,
                                           COLL_EXSCAN,
                                           COLL_GATHER,
                                           COLL_KINDS /* gatherv */,
                                           COLL_REDUCE,
                                           COLL_REDUCE_SCATTER,
                                           COLL_REDUCE_SCATTER_BLOCK,
                                           COLL_SCAN,
                                           COLL_SCATTER};
    if (number >= NUMBERS)
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "the collective's number is %zu: expected 0 to %d", number, NUMBERS - 1);
    reader->at.rule.kind = number < opal_count_of(kinds) ? kinds[number] : COLL_KINDS;
    reader->at.is_first_ranks = true;
    reader->at.most_ranks = 0;
    return WEFT_OK;
}

/* Open MPI takes the last list before the first one that is for more ranks, and the first list if
 * there is none. It never falls back on an earlier list, so each starts with a rule for size 0. */
static weft_status begin_ranks(struct reader *reader, size_t ranks, struct opal_reason *reason)
{
    struct position *at = &reader->at;
    at->most_ranks = opal_min(opal_max(at->most_ranks, ranks), INT_MAX);
    at->rule =
        (struct tuned_rule){at->rule.kind, at->is_first_ranks ? 0 : (int)at->most_ranks, 0, NULL};
    at->is_first_ranks = false;
    if (at->rule.kind == COLL_KINDS)
        return WEFT_OK;
    forget(reader, at->rule.kind, at->rule.ranks);
    return insert(reader, &at->rule, reason);
}

static weft_status take_algorithm(struct reader *reader, const char *word,
                                  struct opal_reason *reason)
{
    struct tuned_rule *rule = &reader->at.rule;
    if (rule->kind == COLL_KINDS)
        return WEFT_OK;
    const weft_status status = read_algorithm(word, rule, reason);
    return status == WEFT_OK ? insert(reader, rule, reason) : status;
}

/* The first number of the innermost list that has entries left. */
static enum number next_list(struct position *at)
{
    size_t *const left[] = {&at->sizes_left, &at->ranks_left, &at->collectives_left};
    static const enum number firsts[] = {SIZE, RANKS, COLLECTIVE};
    for (size_t i = 0; i < opal_count_of(left); i++)
        if (*left[i] > 0) {
            --*left[i];
            return firsts[i];
        }
    return NO_MORE;
}

static weft_status take_number(struct reader *reader, const char *word, struct opal_reason *reason)
{
    struct position *at = &reader->at;
    const enum number which = at->next++;
    size_t number = 0;
    const weft_status status = read_field(
        &(struct mca_param){.name = number_names[which], .type = MCA_SIZE, .value = &number}, word,
        reason);
    if (status != WEFT_OK)
        return status;
    switch (which) {
    case COLLECTIVE:
        return begin_collective(reader, number, reason);
    case RANKS:
        return begin_ranks(reader, number, reason);
    case SIZE:
        /* Sizes are searched in the same way as ranks. */
        at->rule.bytes = opal_max(at->rule.bytes, number);
        return WEFT_OK;
    case ALGORITHM:
        return take_algorithm(reader, word, reason);
    case FAN_OUT:
        return WEFT_OK;
    case COLLECTIVE_COUNT:
        at->collectives_left = number;
        break;
    case RANKS_COUNT:
        at->ranks_left = number;
        break;
    case SIZE_COUNT:
        at->sizes_left = number;
        break;
    default:
        break;
    }
    at->next = next_list(at);
    return WEFT_OK;
}

/* Like Open MPI, passes over words without a digit, and over whatever follows the last list. */
static weft_status read_open_mpi_line(struct reader *reader, char *line, struct opal_reason *reason)
{
    struct position *at = &reader->at;
    weft_status status = WEFT_OK;
    char *rest = NULL;
    bool may_be_limit = false;
    for (const char *word = strtok_r(line, SEPARATORS, &rest);
         status == WEFT_OK && word && at->next != NO_MORE;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        const bool is_number = !may_be_limit && strpbrk(word, "0123456789");
        may_be_limit = is_number && at->next == SEGMENT_SIZE && at->has_request_limits;
        if (is_number)
            status = take_number(reader, word, reason);
    }
    return status;
}

static weft_status read_line(void *context, char *line, unsigned number, struct opal_reason *reason)
{
    (void)number;
    struct reader *reader = context;
    line[strcspn(line, "#")] = '\0';
    line += strspn(line, SEPARATORS);
    if (!*line)
        return WEFT_OK;
    if (reader->format == UNKNOWN_FORMAT &&
        !strncasecmp(line, OPEN_MPI_HEADING, strlen(OPEN_MPI_HEADING))) {
        char *version = line + strlen(OPEN_MPI_HEADING);
        reader->format = OPEN_MPI_FORMAT;
        reader->at.has_request_limits = strtol(version, &line, 10) > 1;
    } else if (reader->format == UNKNOWN_FORMAT && isdigit((unsigned char)*line)) {
        reader->format = OPEN_MPI_FORMAT;
    }
    return reader->format == OPEN_MPI_FORMAT ? read_open_mpi_line(reader, line, reason)
                                             : read_weft_line(reader, line, reason);
}

weft_status tuned_rules_parse(const struct mca_text *text, struct tuned_rules *rules,
                              struct opal_reason *reason)
{
    struct reader reader = {.rules = calloc(TUNED_RULES_MAX, sizeof *reader.rules)};
    if (!reader.rules)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "%s: out of memory", text->name);
    weft_status status = mca_text_each_line(text, read_line, &reader, reason);
    if (status == WEFT_OK && reader.format == UNKNOWN_FORMAT)
        status = opal_fail(reason, WEFT_ERR_INVALID,
                           "%s is empty; a rules file starts with \"" HEADING " %d\"", text->name,
                           TUNED_RULES_VERSION);
    if (status == WEFT_OK && reader.format == OPEN_MPI_FORMAT && reader.at.next != NO_MORE)
        status = opal_fail(reason, WEFT_ERR_INVALID,
                           "%s ends before %s; check each count against the lists that follow it",
                           text->name, number_names[reader.at.next]);
    if (status == WEFT_OK)
        *rules = (struct tuned_rules){reader.rules, reader.count, reader.format == OPEN_MPI_FORMAT};
    else
        free(reader.rules);
    return status;
}

void tuned_rules_free(struct tuned_rules *rules)
{
    free((void *)rules->rules);
    *rules = (struct tuned_rules){0};
}
