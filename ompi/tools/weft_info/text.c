/* The two formats of ompi_info. */
#include <string.h>

#include "config.h"
#include "mca/base/help.h"
#include "ompi/tools/weft_info/info.h"

enum { LABEL_WIDTH = 24, TEXT_WIDTH = 54 };

static void print_pretty_param(const struct info_param *param)
{
    const struct mca_param *row = param->info.param;
    char label[128];
    snprintf(label, sizeof label, "MCA %s %s", param->framework, param->component);
    printf("%*s: parameter \"%s\" (current value: \"%s\", data source: %s, level: %d, type: %s",
           LABEL_WIDTH, label, row->name, param->value, param->source, row->level, param->type);
    printf("%s%s)\n", row->aliases ? ", synonyms: " : "", row->aliases ? row->aliases : "");
    mca_print_wrapped(row->help ? row->help : "", LABEL_WIDTH + 2, TEXT_WIDTH, stdout);
    if (*param->range)
        printf("%*s  Valid values: %s\n", LABEL_WIDTH, "", param->range);
    if (row->type != MCA_ENUM)
        return;
    printf("%*s  Valid values:", LABEL_WIDTH, "");
    for (int i = 0; row->choices[i]; i++)
        printf("%s %d:\"%s\"", i ? "," : "", i, row->choices[i]);
    putchar('\n');
}

void info_print_pretty(const struct info_report *report)
{
    for (size_t i = 0; i < report->fact_count; i++)
        printf("%*s: %s\n", LABEL_WIDTH, report->facts[i].label, report->facts[i].value);
    struct mca_component_info info;
    for (size_t i = 0; report->lists_components && info_next_component(&i, &info);) {
        char label[64];
        snprintf(label, sizeof label, "MCA %s", info.framework);
        if (info.component)
            printf("%*s: %s (MCA v%d.0.0, API v%d.0.0, Component v%s)\n", LABEL_WIDTH, label,
                   info.name, MCA_INTERFACE_VERSION, MCA_INTERFACE_VERSION, PACKAGE_VERSION);
        else
            printf("%*s: %s: %s\n", LABEL_WIDTH, "Not loaded", info.path, info.failure);
    }
    struct info_param param;
    for (size_t i = 0; info_next_param(&report->choice, &i, &param);)
        print_pretty_param(&param);
}

/* Ends a line, which nothing in the value may do early. */
static void print_value(const char *value, bool quote_colons)
{
    const char *quote = quote_colons && strchr(value, ':') ? "\"" : "";
    fputs(quote, stdout);
    for (; *value; value++)
        if (*value == '\n')
            fputs("\\n", stdout);
        else
            putchar(*value);
    puts(quote);
}

static void print_field(const struct info_param *param, const char *field, const char *value)
{
    printf("mca:%s:%s:param:%s:%s:", param->framework, param->component, param->info.param->name,
           field);
    print_value(value, !strcmp(field, "value"));
}

static void print_parsable_param(const struct info_param *param)
{
    const struct mca_param *row = param->info.param;
    char text[256];
    print_field(param, "value", param->value);
    print_field(param, "source", param->source);
    print_field(param, "status", "read-only");
    snprintf(text, sizeof text, "%d", row->level);
    print_field(param, "level", text);
    print_field(param, "help", row->help ? row->help : "");
    for (int i = 0; row->type == MCA_ENUM && row->choices[i]; i++) {
        snprintf(text, sizeof text, "enumerator:value:%d", i);
        print_field(param, text, row->choices[i]);
    }
    print_field(param, "deprecated", "no");
    print_field(param, "type", param->type);
    print_field(param, "default", row->default_text ? row->default_text : "");
    if (*param->range)
        print_field(param, "range", param->range);
    snprintf(text, sizeof text, "%s", row->aliases ? row->aliases : "");
    for (char *rest = text, *alias; (alias = strsep(&rest, ", "));)
        if (*alias)
            print_field(param, "synonym:name", alias);
}

void info_print_parsable(const struct info_report *report)
{
    for (size_t i = 0; i < report->fact_count; i++) {
        printf("%s:", report->facts[i].key);
        print_value(report->facts[i].value, true);
    }
    struct mca_component_info info;
    for (size_t i = 0; report->lists_components && info_next_component(&i, &info);) {
        if (!info.component) {
            printf("mca:%s:%s:failure:", info.framework, info.name);
            print_value(info.failure, true);
            continue;
        }
        printf("mca:%s:%s:version:\"mca:%d.0.0\"\n", info.framework, info.name,
               MCA_INTERFACE_VERSION);
        printf("mca:%s:%s:version:\"api:%d.0.0\"\n", info.framework, info.name,
               MCA_INTERFACE_VERSION);
        printf("mca:%s:%s:version:\"component:%s\"\n", info.framework, info.name, PACKAGE_VERSION);
    }
    struct info_param param;
    for (size_t i = 0; info_next_param(&report->choice, &i, &param);)
        print_parsable_param(&param);
}
