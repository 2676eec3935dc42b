/* The report as one JSON object. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/weft_info/info.h"

/* Jansson's calls take a NULL, which means that memory ran out, and then fail. */
static void check(bool succeeded)
{
    if (!succeeded) {
        opal_log("out of memory");
        exit(EXIT_FAILURE);
    }
}

/* The length of the UTF-8 character at `text`, or 0 if Jansson finds none. */
static size_t character_length(const char *text)
{
    for (size_t length = 1; length <= strnlen(text, 4); length++) {
        json_auto_t *character = json_stringn(text, length);
        if (character)
            return length;
    }
    return 0;
}

/* Values and paths can hold any bytes, but JSON only UTF-8. Each other byte becomes U+FFFD. */
static json_t *make_string(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    char *valid = malloc(strlen(MCA_TEXT_REPLACEMENT) * strlen(text) + 1), *end = valid;
    check(valid);
    while (*text) {
        const size_t length = character_length(text);
        end = length ? mempcpy(end, text, length) : stpcpy(end, MCA_TEXT_REPLACEMENT);
        text += opal_max(length, 1);
    }
    string = json_stringn(valid, (size_t)(end - valid));
    free(valid);
    return string;
}

static void set(json_t *object, const char *key, json_t *value)
{
    check(json_object_set_new(object, key, value) == 0);
}

/* Leaves out a member whose text is NULL. */
static void set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        set(object, key, make_string(text));
}

static void append(json_t *array, json_t *value)
{
    check(json_array_append_new(array, value) == 0);
}

static json_t *describe_component(const struct mca_component_info *info)
{
    json_t *object = json_object();
    set_text(object, "framework", info->framework);
    set_text(object, "name", info->name);
    set_text(object, "path", info->path);
    set_text(object, "failure", info->failure);
    if (info->component)
        set(object, "priority", json_integer(info->component->priority));
    set(object, "allowed", json_boolean(mca_is_allowed(info->framework, info->name)));
    return object;
}

static json_t *describe_param(const struct info_param *param)
{
    const struct mca_param *row = param->info.param;
    json_t *object = json_object();
    set_text(object, "name", row->name);
    set_text(object, "framework", param->framework);
    set_text(object, "component", param->component);
    set_text(object, "type", param->type);
    /* The plain form of a number or a truth value is JSON already. */
    const bool is_text = row->type == MCA_STRING || row->type == MCA_ENUM;
    set(object, "value",
        is_text ? make_string(param->value) : json_loads(param->value, JSON_DECODE_ANY, NULL));
    set_text(object, "source", param->source);
    set_text(object, "default", row->default_text ? row->default_text : "");
    set(object, "level", json_integer(row->level));
    set_text(object, "range", *param->range ? param->range : NULL);
    set_text(object, "aliases", row->aliases);
    if (row->type == MCA_ENUM) {
        json_t *choices = json_array();
        for (const char *const *choice = row->choices; *choice; choice++)
            append(choices, make_string(*choice));
        set(object, "choices", choices);
    }
    set_text(object, "help", row->help);
    return object;
}

void info_print_json(const struct info_report *report)
{
    json_auto_t *top = json_object();
    for (size_t i = 0; i < report->fact_count; i++)
        set_text(top, report->facts[i].key, report->facts[i].value);

    json_t *components = json_array();
    struct mca_component_info info;
    for (size_t i = 0; report->lists_components && info_next_component(&i, &info);)
        append(components, describe_component(&info));
    set(top, "components", components);

    json_t *parameters = json_array();
    struct info_param param;
    for (size_t i = 0; info_next_param(&report->choice, &i, &param);)
        append(parameters, describe_param(&param));
    set(top, "parameters", parameters);

    /* The caller reports a failed write. 15 digits keep 0.05 from showing as 0.050000000000000003.
     */
    check(json_dumpf(top, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) == 0 || ferror(stdout));
    putchar('\n');
}
