/* The hostfiles of Open MPI, MPICH and the schedulers. */
#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "mca/ras/ras.h"

#define BLANKS " \t\v\f"

static bool is_ipv6(const char *name)
{
    char address[INET6_ADDRSTRLEN];
    struct in6_addr binary;
    const size_t length = strcspn(name, "%");
    snprintf(address, sizeof address, "%.*s", (int)opal_min(length, sizeof address), name);
    return length < sizeof address && inet_pton(AF_INET6, address, &binary) == 1;
}

static weft_status set_slots(struct ras_mention *mention, const char *text,
                             struct opal_reason *reason)
{
    if (mention->has_slots || mention->every_core)
        return opal_fail(reason, WEFT_ERR_INVALID, "the slots of %.100s are given twice",
                         mention->name);
    mention->every_core = !strcmp(text, "*") || !strcasecmp(text, "auto");
    mention->has_slots = mca_text_to_count(text, RAS_SLOTS_MAX, &mention->slots);
    if (mention->has_slots || mention->every_core)
        return WEFT_OK;
    return opal_fail(reason, WEFT_ERR_INVALID,
                     "the slots of %.100s must be a number from 0 to %d, not \"%.100s\"",
                     mention->name, RAS_SLOTS_MAX, text);
}

weft_status ras_parse_mention(char *text, struct ras_mention *mention, struct opal_reason *reason)
{
    *mention = (struct ras_mention){0};
    char *at_sign = strrchr(text, '@');
    if (at_sign) {
        *at_sign = '\0';
        mention->login = text;
        text = at_sign + 1;
    }
    char *colon = strchr(text, ':');
    char *bracket = *text == '[' ? strchr(text, ']') : NULL;
    if (bracket && (!bracket[1] || bracket[1] == ':')) {
        *bracket = '\0';
        text++;
        colon = bracket[1] ? bracket + 1 : NULL;
    } else if (colon && strchr(colon + 1, ':')) {
        colon = NULL;
    }
    if (colon)
        *colon = '\0';
    mention->name = text;
    if (strchr(text, ':') && !is_ipv6(text))
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "\"%.100s\" is neither NAME:SLOTS, an IPv6 address nor [ADDRESS]:SLOTS",
                         text);
    return colon ? set_slots(mention, colon + 1, reason) : WEFT_OK;
}

static bool is_one_of(const char *key, const char *const *words)
{
    for (; *words; words++)
        if (!strcasecmp(key, *words))
            return true;
    return false;
}

static weft_status set_keyword(struct ras_mention *mention, char *key, const char *value,
                               struct opal_reason *reason)
{
    static const char *const slots[] = {"slots", "slot", "cpu", "cpus", "count", NULL};
    static const char *const limits[] = {"max_slots", "slots_max", "max_cpu", "cpu_max",
                                         "max_count", "count_max", NULL};
    static const char *const logins[] = {"username", "user_name", "user", NULL};
    for (char *dash = key; (dash = strchr(dash, '-'));)
        *dash = '_';
    if (is_one_of(key, slots))
        return set_slots(mention, value, reason);
    uint32_t port = 0;
    bool is_repeat, is_valid = true;
    if (is_one_of(key, limits)) {
        is_repeat = mention->max_slots;
        is_valid =
            mca_text_to_count(value, RAS_SLOTS_MAX, &mention->max_slots) && mention->max_slots;
    } else if (is_one_of(key, logins)) {
        is_repeat = mention->login && strcmp(mention->login, value) != 0;
        mention->login = value;
    } else if (!strcasecmp(key, "port")) {
        is_repeat = mention->port;
        is_valid = mca_text_to_count(value, UINT16_MAX, &port) && port;
        mention->port = (uint16_t)port;
    } else {
        return opal_fail(
            reason, WEFT_ERR_INVALID,
            "unknown keyword \"%.100s\"; there are slots, max_slots, username and port", key);
    }
    if (is_repeat)
        return opal_fail(reason, WEFT_ERR_INVALID, "%s is given twice", key);
    return is_valid ? WEFT_OK
                    : opal_fail(reason, WEFT_ERR_INVALID, "%s cannot be \"%.100s\"", key, value);
}

struct reader {
    struct ras_hosts *hosts;
    unsigned comment_start; /* the line on which an open block comment began, or 0 */
};

static bool joins_words(char character)
{
    return character == '=' || character == ':';
}

/* Drops the comments, and the blanks around '=' and ':'. One space is left between words. */
static void squeeze(struct reader *reader, char *line, unsigned number)
{
    char *out = line;
    bool had_blank = false;
    for (const char *in = line; *in; in++) {
        if (!strncmp(in, reader->comment_start ? "*/" : "/*", 2)) {
            reader->comment_start = reader->comment_start ? 0 : number;
            had_blank = true;
            in++;
        } else if (reader->comment_start || strchr(BLANKS, *in)) {
            had_blank = true;
        } else if (*in == '#' || !strncmp(in, "//", 2)) {
            break;
        } else {
            /* "fd00:: 4" is an address and a count. */
            const bool ends_address = out - line >= 2 && out[-1] == ':' && out[-2] == ':';
            if (had_blank && out > line && !joins_words(*in) &&
                (!joins_words(out[-1]) || ends_address))
                *out++ = ' ';
            had_blank = false;
            *out++ = *in;
        }
    }
    *out = '\0';
}

static weft_status read_word(struct ras_mention *mention, char *word, struct opal_reason *reason)
{
    char *equals = strchr(word, '=');
    if (equals) {
        *equals = '\0';
        return set_keyword(mention, word, equals + 1, reason);
    }
    if (isdigit((unsigned char)*word))
        return set_slots(mention, word, reason);
    return opal_fail(reason, WEFT_ERR_INVALID,
                     "unexpected \"%.100s\"; write one host on each line, as in n1 slots=4", word);
}

static weft_status read_line(void *context, char *line, unsigned number, struct opal_reason *reason)
{
    struct reader *reader = context;
    squeeze(reader, line, number);
    if (!*line)
        return WEFT_OK;
    struct ras_mention mention;
    weft_status status = ras_parse_mention(strsep(&line, " "), &mention, reason);
    for (char *word; status == WEFT_OK && (word = strsep(&line, " "));)
        status = read_word(&mention, word, reason);
    if (status != WEFT_OK)
        return status;
    if (mention.max_slots && !mention.has_slots && !mention.every_core) {
        mention.has_slots = true;
        mention.slots = mention.max_slots;
    }
    if (mention.max_slots && mention.slots > mention.max_slots)
        return opal_fail(reason, WEFT_ERR_INVALID, "slots=%u is more than max_slots=%u",
                         mention.slots, mention.max_slots);
    return ras_hosts_add(reader->hosts, &mention, reason);
}

weft_status ras_parse_hostfile(const struct mca_text *text, struct ras_hosts *hosts,
                               struct opal_reason *reason)
{
    const size_t before = hosts->mention_count;
    struct reader reader = {.hosts = hosts};
    const weft_status status = mca_text_each_line(text, read_line, &reader, reason);
    if (status != WEFT_OK)
        return status;
    if (reader.comment_start)
        return opal_fail(reason, WEFT_ERR_INVALID, "%s:%u: this comment is never closed",
                         text->name, reader.comment_start);
    if (hosts->mention_count == before)
        return opal_fail(reason, WEFT_ERR_INVALID, "%s names no host", text->name);
    return WEFT_OK;
}

weft_status ras_read_hostfile(const char *path, struct ras_hosts *hosts, struct opal_reason *reason)
{
    struct mca_text text;
    weft_status status = mca_text_load(path, &text, reason);
    if (status != WEFT_OK)
        return status;
    status = ras_parse_hostfile(&text, hosts, reason);
    mca_text_unload(&text);
    return status;
}

weft_status ras_read_slot_file(const char *path, struct ras_hosts *hosts,
                               struct opal_reason *reason)
{
    const weft_status status = ras_read_hostfile(path, hosts, reason);
    for (size_t i = 0; i < hosts->count; i++)
        hosts->hosts[i]->has_slots = true;
    return status;
}
