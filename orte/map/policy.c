#include "orte/map/policy.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "mca/base/text.h"

/* Where a word may be used. */
enum { MAP = 1, RANK = 2, BIND = 4, SLOTS = 8, ANY = MAP | RANK | BIND | SLOTS };

static const struct {
    const char *word;
    int by;
    int uses;
} words[] = {
    {"none", ORTE_BY_NONE, BIND},        {"slot", ORTE_BY_SLOT, MAP | RANK},
    {"node", ORTE_BY_NODE, MAP | RANK},  {"package", ORTE_PACKAGE, ANY},
    {"socket", ORTE_PACKAGE, ANY},       {"numa", ORTE_NUMA, ANY},
    {"l3cache", ORTE_L3CACHE, ANY},      {"l2cache", ORTE_L2CACHE, ANY},
    {"l1cache", ORTE_L1CACHE, ANY},      {"core", ORTE_CORE, ANY},
    {"hwthread", ORTE_HWTHREAD, ANY},    {"cpu-list", ORTE_BY_CPU_LIST, BIND},
    {"cpulist", ORTE_BY_CPU_LIST, BIND}, {"seq", ORTE_BY_SEQUENCE, MAP},
    {"rankfile", ORTE_BY_RANKFILE, MAP}, {"fill", ORTE_BY_FILL, RANK},
    {"span", ORTE_BY_SPAN, RANK},        {"board", ORTE_BY_SLOT, MAP | RANK},
    {"board", ORTE_BY_NONE, BIND},       {"dist", ORTE_NUMA, MAP},
};

const char *orte_policy_word(int by)
{
    for (size_t i = 0; i < opal_count_of(words); i++)
        if (words[i].by == by)
            return words[i].word;
    return "";
}

static bool find_word(const char *word, int use, int *by)
{
    for (size_t i = 0; i < opal_count_of(words); i++) {
        /* Open MPI takes plurals too. */
        const size_t length = strlen(words[i].word);
        if ((words[i].uses & use) && !strncasecmp(word, words[i].word, length) &&
            (!word[length] || !strcasecmp(word + length, "s"))) {
            *by = words[i].by;
            return true;
        }
    }
    return false;
}

/* Leaves `*by` alone if there is no word, as in ":oversubscribe". */
static weft_status take_word(char **text, int use, int *by, struct opal_reason *reason)
{
    const char *word = strsep(text, ":");
    if (!word || !*word || find_word(word, use, by))
        return WEFT_OK;
    struct opal_reason known = {""};
    for (size_t i = 0; i < opal_count_of(words); i++)
        if (words[i].uses & use)
            opal_fail(&known, WEFT_OK, "%s%s%s", known.text, *known.text ? ", " : "",
                      words[i].word);
    return opal_fail(reason, WEFT_ERR_INVALID, "\"%.100s\" is not one of %s%s", word, known.text,
                     use == MAP ? ", ppr:N:OBJECT" : "");
}

static char *after(char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static weft_status take_map_suffix(char **text, struct orte_policy *policy,
                                   struct opal_reason *reason)
{
    if (after(*text, "file=")) {
        policy->file = after(*text, "file=");
        *text = NULL;
        return WEFT_OK;
    }
    if (after(*text, "pe-list=")) {
        policy->cpu_list = strsep(text, ":") + strlen("pe-list=");
        return orte_check_cpu_list(policy->cpu_list, reason);
    }
    char *suffix = strsep(text, ":,");
    if (after(suffix, "pe=")) {
        if (!mca_text_to_count(after(suffix, "pe="), ORTE_CPUS_MAX, &policy->cpus_per_rank) ||
            policy->cpus_per_rank == 0)
            return opal_fail(reason, WEFT_ERR_INVALID, "PE= takes a number from 1 to %d",
                             ORTE_CPUS_MAX);
    } else if (!strcasecmp(suffix, "span")) {
        policy->map_span = true;
    } else if (!strcasecmp(suffix, "nolocal")) {
        policy->no_local = true;
    } else if (!strcasecmp(suffix, "hwtcpus") || !strcasecmp(suffix, "corecpus")) {
        policy->hwthreads = !strcasecmp(suffix, "hwtcpus");
    } else if (!strcasecmp(suffix, "oversubscribe")) {
        policy->oversubscription = ORTE_OVERSUBSCRIBE;
    } else if (!strcasecmp(suffix, "nooversubscribe")) {
        policy->oversubscription = ORTE_NO_OVERSUBSCRIBE;
    } else if (!strcasecmp(suffix, "ordered")) {
        policy->bind_to = policy->bind_to == ORTE_BY_DEFAULT ? ORTE_CORE : policy->bind_to;
        policy->ordered = true;
    } else if (after(suffix, "device=")) {
        policy->near_device = true;
    } else if (*suffix && strcasecmp(suffix, "inherit") != 0 &&
               strcasecmp(suffix, "noinherit") != 0) {
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "\"%.100s\" is not one of PE=N, SPAN, NOLOCAL, HWTCPUS, CORECPUS, "
                         "OVERSUBSCRIBE, NOOVERSUBSCRIBE, PE-LIST=CPUS, ORDERED, FILE=PATH",
                         suffix);
    }
    return WEFT_OK;
}

static weft_status take_pattern(char **text, struct orte_policy *policy, struct opal_reason *reason)
{
    strsep(text, ":");
    const bool has_count =
        mca_text_to_count(strsep(text, ":"), ORTE_RANKS_MAX, &policy->per_object);
    int by = ORTE_BY_DEFAULT;
    if (!has_count || policy->per_object == 0 || take_word(text, MAP, &by, NULL) != WEFT_OK ||
        (!orte_is_level(by) && by != ORTE_BY_NODE))
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "expected ppr:N:OBJECT, such as ppr:2:node or ppr:1:socket");
    policy->map_by = by;
    return WEFT_OK;
}

weft_status orte_parse_map_by(char *text, struct orte_policy *policy, struct opal_reason *reason)
{
    weft_status status = WEFT_OK;
    policy->near_device |= after(text, "dist") != NULL;
    if (after(text, "ppr:"))
        status = take_pattern(&text, policy, reason);
    else if (!after(text, "pe=") && !after(text, "pe-list="))
        status = take_word(&text, MAP, &policy->map_by, reason);
    while (status == WEFT_OK && text)
        status = take_map_suffix(&text, policy, reason);
    return status;
}

weft_status orte_parse_rank_by(char *text, struct orte_policy *policy, struct opal_reason *reason)
{
    const weft_status status = take_word(&text, RANK, &policy->rank_by, reason);
    if (status != WEFT_OK || !text)
        return status;
    if (!strcasecmp(text, "span"))
        policy->rank_span = true;
    else if (!strcasecmp(text, "fill"))
        policy->rank_by = ORTE_BY_FILL;
    else
        return opal_fail(reason, WEFT_ERR_INVALID, "\"%.100s\" is not SPAN or FILL", text);
    return WEFT_OK;
}

weft_status orte_parse_bind_to(char *text, struct orte_policy *policy, struct opal_reason *reason)
{
    const weft_status status = take_word(&text, BIND, &policy->bind_to, reason);
    for (const char *suffix; status == WEFT_OK && (suffix = strsep(&text, ":,"));) {
        if (!strcasecmp(suffix, "overload-allowed") || !strcasecmp(suffix, "overload"))
            policy->overload_allowed = true;
        else if (!strcasecmp(suffix, "no-overload"))
            policy->overload_allowed = false;
        else if (!strcasecmp(suffix, "ordered"))
            policy->ordered = true;
        /* Binding is always supported. */
        else if (strcasecmp(suffix, "if-supported") != 0)
            return opal_fail(
                reason, WEFT_ERR_INVALID,
                "\"%.100s\" is not overload-allowed, no-overload, ordered or if-supported", suffix);
    }
    return status;
}

char *orte_policy_format(const struct orte_policy *policy)
{
    char pattern[32] = "", width[32] = "";
    if (policy->per_object)
        snprintf(pattern, sizeof pattern, "ppr:%u:", policy->per_object);
    if (policy->cpus_per_rank)
        snprintf(width, sizeof width, ":PE=%u", policy->cpus_per_rank);
    char *line = NULL;
    const int length =
        asprintf(&line, "%s%s%s%s/%s/%s%s%s/%s", pattern, orte_policy_word(policy->map_by), width,
                 policy->hwthreads ? ":HWTCPUS" : "", orte_policy_word(policy->rank_by),
                 orte_policy_word(policy->bind_to), policy->overload_allowed ? ":overload" : "",
                 policy->ordered ? ":ordered" : "", policy->cpu_list ? policy->cpu_list : "");
    return length < 0 ? NULL : line;
}

weft_status orte_parse_policy(char *text, struct orte_policy *policy, struct opal_reason *reason)
{
    orte_policy_parser *const parsers[] = {orte_parse_map_by, orte_parse_rank_by,
                                           orte_parse_bind_to};
    weft_status status = WEFT_OK;
    for (size_t i = 0; status == WEFT_OK && text && i < opal_count_of(parsers); i++)
        status = parsers[i](strsep(&text, "/"), policy, reason);
    policy->cpu_list = text && *text ? text : NULL;
    return status;
}

weft_status orte_parse_default_slots(const char *text, struct orte_default_slots *slots,
                                     struct opal_reason *reason)
{
    *slots = (struct orte_default_slots){.by = ORTE_BY_SLOT, .count = 1};
    if (!strcasecmp(text, "none") ||
        (mca_text_to_count(text, ORTE_RANKS_MAX, &slots->count) && slots->count > 0))
        return WEFT_OK;
    slots->by = ORTE_BY_DEFAULT;
    if (*text && !find_word(text, SLOTS, &slots->by))
        return opal_fail(
            reason, WEFT_ERR_INVALID,
            "\"%.100s\" is not a number from 1 up, cores, hwthreads, numas, sockets or none", text);
    /* It is Open MPI's default, which --use-hwthread-cpus and PE=N go on to change. */
    if (slots->by == ORTE_CORE)
        slots->by = ORTE_BY_DEFAULT;
    return WEFT_OK;
}
