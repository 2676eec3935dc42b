#include "orte/cli/cmdline.h"

#include <string.h>
#include <strings.h>

#include "mca/base/help.h"
#include "mca/base/value.h"
#include "orte/cli/options.h"
#include "orte/map/policy.h"

struct parser {
    struct orte_cmdline *cmdline;
    struct opal_reason *reason;
    char **words; /* those not yet read */
};

static const struct orte_option *find(const struct orte_option *table, const char *name,
                                      int (*compare)(const char *, const char *, size_t))
{
    for (; table->help; table++)
        for (const char *at = table->names; at && *at; at += *at == ' ') {
            const size_t length = strcspn(at, " ");
            if (!compare(at, name, length) && !name[length])
                return table;
            at += length;
        }
    return NULL;
}

static weft_status refuse_unknown(const struct parser *parser, const char *typed, const char *name)
{
    struct mca_guess guess = {.typed = name};
    for (const struct orte_option *option = orte_options; option->help; option++) {
        char *names = orte_text("%s", option->names ? option->names : "");
        for (const char *each; (each = strsep(&names, " "));)
            if (strlen(each) > 1)
                mca_guess_offer(&guess, each);
    }
    if (guess.nearest)
        return opal_fail(parser->reason, WEFT_ERR_INVALID,
                         "unknown option %.100s. Did you mean --%s?", typed, guess.nearest);
    return opal_fail(parser->reason, WEFT_ERR_INVALID,
                     "unknown option %.100s; --help lists the options", typed);
}

static weft_status set_text(const struct parser *parser, const struct orte_option *option,
                            const char *typed, const char **text, const char *value)
{
    uint32_t count;
    if (option->kind == ORTE_OPTION_COUNT && !mca_text_to_count(value, ORTE_RANKS_MAX, &count))
        return opal_fail(parser->reason, WEFT_ERR_INVALID,
                         "%s takes a number up to %d, not \"%.100s\"", typed, ORTE_RANKS_MAX,
                         value);
    if (!*value)
        return opal_fail(parser->reason, WEFT_ERR_INVALID, "the value of %s is empty", typed);
    if (*text && strcmp(*text, value) != 0)
        return opal_fail(parser->reason, WEFT_ERR_INVALID,
                         "%s asks for \"%.100s\", but \"%.100s\" was asked for before; keep one",
                         typed, value, *text);
    *text = value;
    return WEFT_OK;
}

static weft_status set_flag(const struct parser *parser, const char *typed, bool *flag,
                            const char *value)
{
    const struct mca_param truth = {.type = MCA_BOOL, .value = flag};
    if (mca_value_parse(&truth, value ? value : "true", parser->reason) == WEFT_OK)
        return WEFT_OK;
    return opal_fail(parser->reason, WEFT_ERR_INVALID, "%s cannot take \"%.100s\": %s", typed,
                     value, parser->reason->text);
}

static bool is_variable_name(const char *text, size_t length)
{
    return length > 0 && *text != '-' && strcspn(text, "= \t") >= length;
}

static weft_status add_variable(const struct parser *parser, const char *typed,
                                struct orte_strings *list, const char *first, const char *second)
{
    if (!is_variable_name(first, strcspn(first, "=")))
        return opal_fail(parser->reason, WEFT_ERR_INVALID,
                         "%s needs NAME VALUE or NAME=VALUE, not \"%.100s\"", typed, first);
    orte_strings_add(list, orte_text("%s%s%s", first, second ? "=" : "", second ? second : ""));
    return WEFT_OK;
}

static weft_status add_names(const struct parser *parser, const char *typed,
                             struct orte_strings *list, const char *names)
{
    char *rest = orte_text("%s", names);
    for (char *name; (name = strsep(&rest, ", "));) {
        if (!*name)
            continue;
        if (!is_variable_name(name, strlen(name)))
            return opal_fail(parser->reason, WEFT_ERR_INVALID,
                             "%s needs names separated by commas, not \"%.100s\"", typed, names);
        orte_strings_add(list, name);
    }
    return WEFT_OK;
}

/* `first` and `second` are the arguments, as far as the option has any. */
static weft_status apply(const struct parser *parser, const struct orte_option *option,
                         const char *typed, char *first, char *second)
{
    struct orte_cmdline *cmdline = parser->cmdline;
    void *base =
        option->per_program ? (void *)&cmdline->programs[cmdline->program_count - 1] : cmdline;
    void *member = (char *)base + option->offset;
    switch (option->kind) {
    case ORTE_OPTION_FLAG:
        return set_flag(parser, typed, member, first);
    case ORTE_OPTION_TEXT:
    case ORTE_OPTION_COUNT:
        return set_text(parser, option, typed, (const char **)member,
                        first ? first : option->implied);
    case ORTE_OPTION_LIST:
        orte_strings_add(member, first ? first : orte_text("%s", option->implied));
        if (second)
            orte_strings_add(member, second);
        break;
    case ORTE_OPTION_VARIABLE:
        return add_variable(parser, typed, member, first ? first : "", second);
    case ORTE_OPTION_NAMES:
        return add_names(parser, typed, member, first ? first : "");
    case ORTE_OPTION_PARAMETER:
        orte_strings_add(&cmdline->parameters, orte_text("%s", option->parameter));
        orte_strings_add(&cmdline->parameters, orte_text("%s", first ? first : option->implied));
        break;
    case ORTE_OPTION_NOTICE:
        if (!first || !mca_value_asks_nothing(first, option->harmless))
            orte_strings_add(&cmdline->notices,
                             orte_text("%s has no effect. %s", typed, option->help));
        break;
    default:
        break;
    }
    return WEFT_OK;
}

/* Open MPI 5 puts a colon before its qualifiers, even after a path. Each becomes a comma. */
static void separate_qualifiers(char *list)
{
    static const char *const qualifiers[] = {"copy", "nocopy", "raw", "parsable", "parseable"};
    for (char *colon = list; (colon = strchr(colon, ':')); colon++)
        for (size_t i = 0; i < opal_count_of(qualifiers); i++) {
            const size_t length = strlen(qualifiers[i]);
            if (!strncasecmp(colon + 1, qualifiers[i], length) && strchr(":,", colon[1 + length]))
                *colon = ',';
        }
}

static weft_status apply_keywords(const struct parser *parser, const struct orte_option *option,
                                  const char *typed, const char *argument)
{
    char *list = orte_text("%s", argument);
    separate_qualifiers(list);
    weft_status status = WEFT_OK;
    for (char *value; status == WEFT_OK && (value = strsep(&list, ","));) {
        const char *name = strsep(&value, "=");
        const struct orte_option *keyword = find(option->keywords, name, strncasecmp);
        if (!keyword ||
            (!orte_value_is_optional(keyword) && (*keyword->arguments != '\0') != (value != NULL)))
            return opal_fail(parser->reason, WEFT_ERR_INVALID, "%s cannot take \"%.100s\". %s",
                             typed, name, option->help);
        status = apply(parser, keyword, orte_text("%s %s", typed, name), value, NULL);
    }
    return status;
}

/* Whether the next word belongs to an option that has `taken` arguments so far. */
static bool wants_argument(const struct orte_option *option, size_t taken, const char *first)
{
    if (taken == 0)
        return *option->arguments && !orte_value_is_optional(option);
    if (option->kind == ORTE_OPTION_VARIABLE && strchr(first, '='))
        return false;
    return taken == 1 && strchr(option->arguments, ' ');
}

static weft_status parse_option(struct parser *parser)
{
    char *value = orte_text("%s", *parser->words++);
    const char *typed = strsep(&value, "=");
    const char *name = typed + (typed[1] == '-' ? 2 : 1);
    const struct orte_option *option = find(orte_options, name, strncmp);
    if (!option)
        return refuse_unknown(parser, typed, name);
    if (value && !*option->arguments)
        return opal_fail(parser->reason, WEFT_ERR_INVALID, "%s takes no value", typed);
    char *arguments[2] = {value, NULL};
    for (size_t i = value != NULL; wants_argument(option, i, arguments[0]); i++) {
        if (!*parser->words)
            return opal_fail(parser->reason, WEFT_ERR_INVALID, "%s needs %s", typed,
                             option->arguments);
        arguments[i] = *parser->words++;
    }
    if (option->kind == ORTE_OPTION_KEYWORDS)
        return apply_keywords(parser, option, typed, arguments[0]);
    return apply(parser, option, typed, arguments[0], arguments[1]);
}

static weft_status parse_program(struct parser *parser)
{
    struct orte_cmdline *cmdline = parser->cmdline;
    if (cmdline->program_count == ORTE_PROGRAMS_MAX)
        return opal_fail(parser->reason, WEFT_ERR_LIMIT, "more than %d programs",
                         ORTE_PROGRAMS_MAX);
    cmdline->programs =
        orte_grow(cmdline->programs, cmdline->program_count, sizeof *cmdline->programs);
    struct orte_program_args *program = &cmdline->programs[cmdline->program_count++];
    while (*parser->words && **parser->words == '-' && strcmp(*parser->words, "--") != 0) {
        const weft_status status = parse_option(parser);
        if (status != WEFT_OK || cmdline->help || cmdline->version)
            return status;
    }
    const char *word = *parser->words;
    if (word && (!strncmp(word, "\xe2\x80\x93", 3) || !strncmp(word, "\xe2\x80\x94", 3)))
        return opal_fail(parser->reason, WEFT_ERR_INVALID,
                         "%.100s starts with a typographic dash; type it again with -", word);
    if (word && !strcmp(word, "--"))
        parser->words++;
    while (*parser->words && strcmp(*parser->words, ":") != 0)
        orte_strings_add(&program->argv, *parser->words++);
    return WEFT_OK;
}

static weft_status parse_programs(struct parser *parser, bool in_appfile)
{
    const struct orte_cmdline *cmdline = parser->cmdline;
    for (;; parser->words++) {
        const weft_status status = parse_program(parser);
        if (status != WEFT_OK || cmdline->help || cmdline->version)
            return status;
        const bool has_program = cmdline->programs[cmdline->program_count - 1].argv.count > 0;
        if (cmdline->appfile && !in_appfile)
            return has_program || *parser->words || cmdline->program_count > 1
                       ? opal_fail(parser->reason, WEFT_ERR_INVALID,
                                   "with --app the programs belong in the file")
                       : WEFT_OK;
        if (!has_program)
            return opal_fail(parser->reason, WEFT_ERR_INVALID, "no program to run%s",
                             in_appfile ? "" : "; --help shows how to name one");
        if (!*parser->words)
            return WEFT_OK;
    }
}

weft_status orte_parse_command_line(char **words, struct orte_cmdline *cmdline,
                                    struct opal_reason *reason)
{
    return parse_programs(&(struct parser){cmdline, reason, words}, false);
}

static weft_status read_app_line(void *context, char *line, unsigned number,
                                 struct opal_reason *reason)
{
    struct orte_cmdline *cmdline = context;
    const size_t first = cmdline->program_count;
    char *cursor = orte_text("%s", mca_text_uncomment(line));
    if (!*cursor || !strncmp(cursor, "// ", 3))
        return WEFT_OK;
    struct orte_strings words = {0};
    char *word = NULL;
    weft_status status;
    while ((status = mca_text_next_word(&cursor, &word, reason)) == WEFT_OK && word)
        orte_strings_add(&words, word);
    if (status == WEFT_OK)
        status = parse_programs(&(struct parser){cmdline, reason, orte_strings_list(&words)}, true);
    if (status == WEFT_OK && (cmdline->help || cmdline->version))
        return opal_fail(reason, WEFT_ERR_INVALID, "--help and --version do not belong here");
    for (size_t i = first; i < cmdline->program_count; i++)
        cmdline->programs[i].line = cmdline->programs[i].host_lists.count > 0 ? number : 0;
    return status;
}

weft_status orte_parse_appfile(const struct mca_text *text, struct orte_cmdline *cmdline,
                               struct opal_reason *reason)
{
    const struct orte_program_args common = cmdline->programs[0];
    cmdline->programs = NULL;
    cmdline->program_count = 0;
    orte_strings_add_all(&cmdline->exports, &common.exports);
    orte_strings_add_all(&cmdline->exports, &common.own_exports);
    const weft_status status = mca_text_each_line(text, read_app_line, cmdline, reason);
    if (status == WEFT_OK && cmdline->program_count == 0)
        return opal_fail(reason, WEFT_ERR_INVALID, "%s names no program", text->name);
    for (size_t i = 0, sharers = 0; i < cmdline->program_count; i++) {
        struct orte_program_args *program = &cmdline->programs[i];
        program->repeats_host_lists = program->host_lists.count == 0 && sharers++ > 0;
        program->host_lists = program->host_lists.count ? program->host_lists : common.host_lists;
        program->hostfiles = program->hostfiles.count ? program->hostfiles : common.hostfiles;
        program->rank_count = program->rank_count ? program->rank_count : common.rank_count;
        program->per_host = program->per_host ? program->per_host : common.per_host;
        program->unset = program->unset.count ? program->unset : common.unset;
        program->wdir = program->wdir ? program->wdir : common.wdir;
        program->path = program->path ? program->path : common.path;
    }
    return status;
}
