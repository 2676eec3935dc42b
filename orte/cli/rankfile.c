#include "orte/cli/rankfile.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "orte/map/arena.h"
#include "orte/map/policy.h"

#define BLANKS " \t\v\f"

static void remove_blanks(char *text)
{
    char *out = text;
    for (; *text; text++)
        if (!strchr(BLANKS, *text))
            *out++ = *text;
    *out = '\0';
}

static weft_status read_cpus(char *text, struct orte_rank_line *line, struct opal_reason *reason)
{
    const char *key = mca_text_trim(strsep(&text, "="));
    if (!text || (strcasecmp(key, "slot") != 0 && strcasecmp(key, "slots") != 0))
        return opal_fail(reason, WEFT_ERR_INVALID, "expected slot=CORES, not \"%.100s\"", key);
    /* Without its blank, "1 2" would be core 12. */
    for (const char *at = text; *(at += strcspn(at, "0123456789"));) {
        at += strspn(at, "0123456789");
        if (strspn(at + strspn(at, BLANKS), "0123456789") > 0)
            return opal_fail(reason, WEFT_ERR_INVALID, "separate the cores with commas");
    }
    remove_blanks(text);
    line->cpus = orte_text("%s", text);
    return orte_check_cpu_list(text, reason);
}

static weft_status read_line(void *context, char *text, unsigned number, struct opal_reason *reason)
{
    struct orte_rankfile *rankfile = context;
    text[strcspn(text, "#")] = '\0';
    char *comment = strstr(text, "//");
    if (comment)
        *comment = '\0';
    if (!*mca_text_trim(text))
        return WEFT_OK;
    struct orte_rank_line line = {.number = number};
    char *rank = strsep(&text, "=");
    if (!text || strncasecmp(rank, "rank", 4) != 0 ||
        !mca_text_to_count(mca_text_trim(rank + 4), ORTE_RANKS_MAX - 1, &line.rank) ||
        !*mca_text_trim(text))
        return opal_fail(reason, WEFT_ERR_INVALID, "expected rank N=HOST slot=CORES");
    text = mca_text_trim(text);
    line.host = orte_text("%s", strsep(&text, BLANKS));
    const weft_status status = text ? read_cpus(text, &line, reason) : WEFT_OK;
    rankfile->lines = orte_grow(rankfile->lines, rankfile->count, sizeof line);
    rankfile->lines[rankfile->count++] = line;
    return status;
}

static int compare_lines(const void *a, const void *b)
{
    const struct orte_rank_line *left = a, *right = b;
    if (left->rank != right->rank)
        return left->rank < right->rank ? -1 : 1;
    return left->number < right->number ? -1 : 1;
}

weft_status orte_parse_rankfile(const struct mca_text *text, struct orte_rankfile *rankfile,
                                struct opal_reason *reason)
{
    *rankfile = (struct orte_rankfile){0};
    const weft_status status = mca_text_each_line(text, read_line, rankfile, reason);
    if (status != WEFT_OK)
        return status;
    if (rankfile->count == 0)
        return opal_fail(reason, WEFT_ERR_INVALID, "%s places no rank", text->name);
    qsort(rankfile->lines, rankfile->count, sizeof *rankfile->lines, compare_lines);
    for (uint32_t rank = 0; rank < rankfile->count; rank++) {
        const struct orte_rank_line *line = &rankfile->lines[rank];
        if (line->rank < rank)
            return opal_fail(reason, WEFT_ERR_INVALID, "%s:%u: rank %u was placed on line %u",
                             text->name, line->number, line->rank, line[-1].number);
        if (line->rank > rank)
            return opal_fail(reason, WEFT_ERR_INVALID,
                             "%s:%u: rank %u is placed, but rank %u is not", text->name,
                             line->number, line->rank, rank);
    }
    return WEFT_OK;
}
