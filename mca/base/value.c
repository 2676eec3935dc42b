#include "mca/base/value.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static int index_of(const char *const *words, const char *text)
{
    for (int i = 0; words[i]; i++)
        if (!strcasecmp(words[i], text))
            return i;
    return -1;
}

static bool to_integer(const char *text, int64_t *value)
{
    static const char *const units[] = {"",    "b", "b",  "k",   "kb", "kib", "m",   "mb",
                                        "mib", "g", "gb", "gib", "t",  "tb",  "tib", NULL};
    const char *digits = text + (*text == '-' || *text == '+');
    if (!isdigit((unsigned char)*digits))
        return false;
    char *end = NULL;
    errno = 0;
    const int64_t number = strtoll(text, &end, strncasecmp(digits, "0x", 2) ? 10 : 16);
    const int unit = index_of(units, end + strspn(end, " "));
    return errno == 0 && unit >= 0 &&
           !__builtin_mul_overflow(number, (int64_t)1 << (unit / 3 * 10), value);
}

static bool to_seconds(const char *text, double *value)
{
    static const char *const units[] = {"", "s", "ms", "us", "m", "h", NULL};
    static const double lengths[] = {1, 1, 1e-3, 1e-6, 60, 3600};
    /* The program's own locale may have a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return false;
    char *end = NULL;
    const double number = strtod_l(text, &end, plain);
    freelocale(plain);
    const int unit = index_of(units, end + strspn(end, " "));
    if (end == text || end != text + strspn(text, "0123456789.") || unit < 0)
        return false;
    *value = number * lengths[unit];
    return true;
}

/* 0 or 1, or -1 if it is no such word. */
static int truth_of(const char *text)
{
    static const char *const words[] = {"false",   "true", "no", "yes", "off", "on", "disabled",
                                        "enabled", "f",    "t",  "n",   "y",   NULL};
    return index_of(words, text) % 2;
}

static weft_status parse_bool(const char *text, bool *value, struct opal_reason *reason)
{
    int64_t number = truth_of(text);
    if (number < 0 && !to_integer(text, &number))
        return opal_fail(reason, WEFT_ERR_INVALID, "expected true or false (or 1 or 0)");
    *value = number != 0;
    return WEFT_OK;
}

static weft_status parse_choice(const struct mca_param *param, const char *text,
                                struct opal_reason *reason)
{
    int count = 0;
    while (param->choices[count])
        count++;
    int64_t index = index_of(param->choices, text);
    if (index >= 0 || (to_integer(text, &index) && index >= 0 && index < count)) {
        *(int *)param->value = (int)index;
        return WEFT_OK;
    }
    struct opal_reason list = {""};
    for (int i = 0; i < count; i++)
        opal_fail(&list, WEFT_OK, "%s%s%s", list.text, i ? ", " : "", param->choices[i]);
    return opal_fail(reason, WEFT_ERR_INVALID, "expected one of %s", list.text);
}

/* The number that `text` stands for if it is one of the parameter's words; otherwise `text`. */
static const char *spell_out(const struct mca_param *param, const char *text)
{
    const size_t length = strlen(text);
    for (const char *const *word = param->choices; word && *word; word++)
        if (!strncasecmp(*word, text, length) && (*word)[length] == '=')
            return *word + length + 1;
    return text;
}

static weft_status parse_number(const struct mca_param *param, const char *text,
                                struct opal_reason *reason)
{
    const int64_t largest = param->type == MCA_SIZE ? (int64_t)(SIZE_MAX >> 1) : INT_MAX;
    const bool has_max = param->max != 0 || param->min < 0;
    const int64_t min = param->min, max = has_max && param->max < largest ? param->max : largest;
    int64_t number = 0;
    double seconds = 0;
    const char *kind;
    /* Open MPI's switches with three positions: on, off and auto. */
    if (param->type == MCA_INT && min == -1 && max == 1 &&
        (truth_of(text) >= 0 || !strcasecmp(text, "auto"))) {
        *(int *)param->value = truth_of(text);
        return WEFT_OK;
    }
    if (param->type == MCA_SECONDS) {
        kind = "a number of seconds";
        if (to_seconds(text, &seconds) && seconds >= (double)min && seconds <= (double)max) {
            *(double *)param->value = seconds;
            return WEFT_OK;
        }
    } else {
        kind = param->type == MCA_SIZE ? "a size, such as 4096 or 64k," : "a whole number";
        if (to_integer(text, &number) && number >= min && number <= max) {
            if (param->type == MCA_SIZE)
                *(size_t *)param->value = (size_t)number;
            else
                *(int *)param->value = (int)number;
            return WEFT_OK;
        }
    }
    return opal_fail(reason, WEFT_ERR_INVALID, "expected %s from %" PRId64 " to %" PRId64, kind,
                     min, max);
}

weft_status mca_value_parse(const struct mca_param *param, const char *text,
                            struct opal_reason *reason)
{
    const weft_status status = param->check ? param->check(text, reason) : WEFT_OK;
    if (status != WEFT_OK)
        return status;
    switch (param->type) {
    case MCA_BOOL:
        return parse_bool(text, param->value, reason);
    case MCA_ENUM:
        return parse_choice(param, text, reason);
    case MCA_STRING:
        *(const char **)param->value = text;
        return WEFT_OK;
    default:
        return parse_number(param, spell_out(param, text), reason);
    }
}

bool mca_value_asks_nothing(const char *text, const char *harmless)
{
    int64_t number;
    if (harmless)
        return !*text || fnmatch(harmless, text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
    return !*text || !strcasecmp(text, "none") || truth_of(text) == 0 ||
           (to_integer(text, &number) && number == 0);
}

static void format_seconds(double seconds, char buffer[MCA_NUMBER_TEXT_MAX])
{
    const uint64_t micros = (uint64_t)(seconds * 1e6 + 0.5);
    int length = snprintf(buffer, MCA_NUMBER_TEXT_MAX, "%" PRIu64 ".%06" PRIu64, micros / 1000000,
                          micros % 1000000);
    while (buffer[length - 1] == '0')
        length--;
    buffer[length - (buffer[length - 1] == '.')] = '\0';
}

const char *mca_value_text(const struct mca_param *param, char buffer[MCA_NUMBER_TEXT_MAX])
{
    switch (param->type) {
    case MCA_BOOL:
        return *(const bool *)param->value ? "true" : "false";
    case MCA_ENUM:
        return param->choices[*(const int *)param->value];
    case MCA_STRING:
        return *(const char *const *)param->value;
    case MCA_INT:
        snprintf(buffer, MCA_NUMBER_TEXT_MAX, "%d", *(const int *)param->value);
        break;
    case MCA_SIZE:
        snprintf(buffer, MCA_NUMBER_TEXT_MAX, "%zu", *(const size_t *)param->value);
        break;
    case MCA_SECONDS:
        format_seconds(*(const double *)param->value, buffer);
        break;
    }
    return buffer;
}
