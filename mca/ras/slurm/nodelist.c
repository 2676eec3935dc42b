#include "mca/ras/slurm/nodelist.h"

#include <string.h>

enum { DIGITS_MAX = 9, RANGES_MAX = 8 };

struct expansion {
    struct ras_hosts *hosts;
    struct opal_reason *reason;
    const char *counts; /* what is left of them */
    uint32_t slots, repeats_left;
    char name[RAS_NAME_MAX + 1];
};

static bool take_number(const char **text, uint32_t *number)
{
    const char *start = *text;
    return mca_text_take_count(text, UINT32_MAX, number) && *text - start <= DIGITS_MAX;
}

static bool take(const char **text, const char *expected)
{
    const bool is_there = !strncmp(*text, expected, strlen(expected));
    *text += is_there ? strlen(expected) : 0;
    return is_there;
}

static bool take_count(struct expansion *expansion)
{
    const char **text = &expansion->counts;
    expansion->repeats_left = 1;
    if (!take_number(text, &expansion->slots))
        return false;
    if (take(text, "(x") && (!take_number(text, &expansion->repeats_left) || !take(text, ")")))
        return false;
    return expansion->repeats_left > 0 && (!**text || take(text, ","));
}

static weft_status add_host(struct expansion *expansion)
{
    if (expansion->repeats_left == 0 && !take_count(expansion))
        return opal_fail(expansion->reason, WEFT_ERR_INVALID, "there is no valid count for %s",
                         expansion->name);
    if (expansion->hosts->mention_count + expansion->repeats_left > RAS_HOSTS_MAX)
        return opal_fail(expansion->reason, WEFT_ERR_LIMIT, "more than %d hosts", RAS_HOSTS_MAX);
    expansion->repeats_left--;
    const struct ras_mention mention = {
        .name = expansion->name, .has_slots = true, .slots = expansion->slots};
    return ras_hosts_add(expansion->hosts, &mention, expansion->reason);
}

/* One pair of brackets in a name, which counts like a wheel of an odometer. */
struct wheel {
    const char *start; /* just inside the brackets */
    const char *next;  /* after the present range */
    uint32_t value, last;
    int width;
};

static bool take_range(struct wheel *wheel)
{
    const char *start = wheel->next;
    if (!take_number(&wheel->next, &wheel->value))
        return false;
    wheel->width = (int)(wheel->next - start);
    wheel->last = wheel->value;
    if (take(&wheel->next, "-") && !take_number(&wheel->next, &wheel->last))
        return false;
    return wheel->last >= wheel->value && (*wheel->next == ',' || *wheel->next == ']');
}

/* Sets `*done` when every wheel has come round. */
static bool turn(struct wheel *wheels, size_t count, bool *done)
{
    while (count-- > 0) {
        struct wheel *wheel = &wheels[count];
        if (wheel->value++ < wheel->last)
            return true;
        if (take(&wheel->next, ","))
            return take_range(wheel);
        wheel->next = wheel->start;
        take_range(wheel);
    }
    *done = true;
    return true;
}

static bool spell(char *name, const char *pattern, const char *end, const struct wheel *wheel)
{
    size_t length = 0;
    for (; pattern < end && length + DIGITS_MAX < RAS_NAME_MAX; pattern++) {
        if (*pattern != '[') {
            name[length++] = *pattern;
            continue;
        }
        length +=
            (size_t)snprintf(name + length, DIGITS_MAX + 1, "%0*u", wheel->width, wheel->value);
        pattern += strcspn(pattern, "]");
        wheel++;
    }
    name[length] = '\0';
    return pattern >= end;
}

/* Expands the name at `*nodes`, and moves past it. */
static weft_status expand(struct expansion *expansion, const char **nodes)
{
    struct wheel wheels[RANGES_MAX] = {0};
    size_t count = 0;
    const char *start = *nodes, *end = start + strcspn(start, ",[");
    bool is_valid = true, done = false;
    while (is_valid && *end == '[') {
        is_valid = count < RANGES_MAX && strchr(end, ']');
        if (is_valid) {
            wheels[count] = (struct wheel){.start = end + 1, .next = end + 1};
            is_valid = take_range(&wheels[count++]);
            end += strcspn(end, "]");
            end += strcspn(end, ",[");
        }
    }
    while (is_valid && !done && spell(expansion->name, start, end, wheels)) {
        const weft_status status = add_host(expansion);
        if (status != WEFT_OK)
            return status;
        is_valid = turn(wheels, count, &done);
    }
    *nodes = end + (*end == ',');
    return done ? WEFT_OK
                : opal_fail(expansion->reason, WEFT_ERR_INVALID,
                            "cannot expand \"%.100s\": a name takes up to %d rising ranges in "
                            "brackets, with numbers of up to %d digits, in %d bytes",
                            start, RANGES_MAX, DIGITS_MAX, RAS_NAME_MAX);
}

weft_status slurm_parse_nodes(const char *nodes, const char *counts, struct ras_hosts *hosts,
                              struct opal_reason *reason)
{
    struct expansion expansion = {.hosts = hosts, .reason = reason, .counts = counts};
    weft_status status = WEFT_OK;
    while (status == WEFT_OK && *nodes)
        status = expand(&expansion, &nodes);
    if (status == WEFT_OK && (expansion.repeats_left || *expansion.counts))
        return opal_fail(reason, WEFT_ERR_INVALID, "there are more counts than hosts");
    return status;
}
