#include <string.h>

#include "ompi/tools/weft_info/info.h"

/* The length of the UTF-8 character at `text`, or 0 if there is none. */
static size_t character_length(const unsigned char *text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const size_t length = 1U + (*text >= 0xc0) + (*text >= 0xe0) + (*text >= 0xf0);
    if (length == 1)
        return *text < 0x80;
    uint32_t point = *text & 0xffU >> length;
    for (size_t i = 1; i < length; i++) {
        if (text[i] >> 6 != 2)
            return 0;
        point = point << 6 | (text[i] & 0x3fU);
    }
    return point >= smallest[length] && point <= 0x10ffff && point >> 11 != 0x1b ? length : 0;
}

static void print_string(const char *text)
{
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        const size_t length = character_length(at);
        if (length == 0 || *at < ' ')
            printf("\\u%04x", length ? *at : 0xfffdU);
        else
            printf("%s%.*s", *at == '"' || *at == '\\' ? "\\" : "", (int)length, (const char *)at);
        at += opal_max(length, 1);
    }
    putchar('"');
}

/* Leaves out a member whose value is NULL. */
static void print_member(const char *before, const char *key, const char *value)
{
    if (!value)
        return;
    printf("%s\"%s\": ", before, key);
    print_string(value);
}

static void print_component(const struct mca_component_info *info)
{
    print_member("{", "framework", info->framework);
    print_member(", ", "name", info->name);
    print_member(", ", "path", info->path);
    print_member(", ", "failure", info->failure);
    if (info->component)
        printf(", \"priority\": %d", info->component->priority);
    printf(", \"allowed\": %s}", mca_is_allowed(info->framework, info->name) ? "true" : "false");
}

static void print_param(const struct info_param *param)
{
    const struct mca_param *row = param->info.param;
    print_member("{", "name", row->name);
    print_member(", ", "framework", param->framework);
    print_member(", ", "component", param->component);
    print_member(", ", "type", param->type);
    if (row->type == MCA_STRING || row->type == MCA_ENUM)
        print_member(", ", "value", param->value);
    else
        printf(", \"value\": %s", param->value);
    print_member(", ", "source", param->source);
    print_member(", ", "default", row->default_text ? row->default_text : "");
    printf(", \"level\": %d", row->level);
    print_member(", ", "range", *param->range ? param->range : NULL);
    print_member(", ", "aliases", row->aliases);
    for (int i = 0; row->type == MCA_ENUM && row->choices[i]; i++) {
        fputs(i ? ", " : ", \"choices\": [", stdout);
        print_string(row->choices[i]);
        fputs(row->choices[i + 1] ? "" : "]", stdout);
    }
    print_member(", ", "help", row->help);
    putchar('}');
}

void info_print_json(const struct info_report *report)
{
    puts("{");
    for (size_t i = 0; i < report->fact_count; i++) {
        print_member("  ", report->facts[i].key, report->facts[i].value);
        puts(",");
    }
    fputs("  \"components\": [", stdout);
    struct mca_component_info info;
    for (size_t i = 0, shown = 0; report->lists_components && info_next_component(&i, &info);) {
        fputs(shown++ ? ",\n    " : "\n    ", stdout);
        print_component(&info);
    }
    fputs("\n  ],\n  \"parameters\": [", stdout);
    struct info_param param;
    for (size_t i = 0, shown = 0; info_next_param(&report->choice, &i, &param);) {
        fputs(shown++ ? ",\n    " : "\n    ", stdout);
        print_param(&param);
    }
    puts("\n  ]\n}");
}
