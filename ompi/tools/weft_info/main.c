/* weft_info's command line. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "ompi/tools/weft_info/info.h"

static const struct {
    const char *name, *other_name, *arguments, *help;
    char key;
} options[] = {
    {"all", "a", "", "Show everything, with all parameters.", 'a'},
    {"param", "params", "FRAMEWORK COMPONENT", "Show these parameters; either word may be all.",
     'p'},
    {"level", "l", "N", "Only parameters up to level N, from 1 (every user) to 9.", 'l'},
    {"path", NULL, "NAME",
     "Show prefix, bindir, libdir, incdir, pkglibdir, sysconfdir, audit or all.", 'P'},
    {"config", "c", "", "Show how Weft was built.", 'c'},
    {"check", NULL, "", "Show what this host offers, what it lacks, and how to mend that.", 'k'},
    {"program", NULL, "FILE",
     "Show which ABI a program or library uses, and what it would lack on Weft.", 'f'},
    {"parsable", "parseable", "", "Print fields separated by colons.", 's'},
    {"json", NULL, "", "Print one JSON object.", 'j'},
    {"version", "V", "", "Show the version.", 'V'},
    {"help", "h", "", "Show this help.", 'h'},
};

struct query {
    struct info_choice choice;
    enum info_format format;
    const char *path, *program;
    bool all, config, check, version, help;
};

static void print_help(void)
{
    printf(
        "Usage: %s [OPTION...]\nShows Weft's components and parameters, and checks this host.\n\n"
        "Options:\n",
        program_invocation_short_name);
    for (size_t i = 0; i < opal_count_of(options); i++) {
        const char *other = options[i].other_name;
        printf("  --%s", options[i].name);
        if (other)
            printf(", %s%s", other[1] ? "--" : "-", other);
        printf("%s%s\n        %s\n", *options[i].arguments ? " " : "", options[i].arguments,
               options[i].help);
    }
}

static bool add_filter(struct info_choice *choice, const char *framework, const char *component)
{
    if (choice->filter_count == INFO_FILTERS_MAX) {
        opal_log("--param can be given %d times at most", INFO_FILTERS_MAX);
        return false;
    }
    choice->filters[choice->filter_count].framework = framework;
    choice->filters[choice->filter_count++].component = component;
    return true;
}

static bool take_option(int key, char **argv, struct query *query)
{
    uint32_t level = 0;
    switch (key) {
    case 'p':
        return add_filter(&query->choice, optarg,
                          argv[optind] && *argv[optind] != '-' ? argv[optind++] : "all");
    case 'l':
        if (!mca_text_to_count(optarg, 9, &level) || level == 0)
            opal_log("--level takes a number from 1 to 9, not \"%s\"", optarg);
        query->choice.level = (int)level;
        return level > 0;
    case 'P':
        query->path = optarg;
        return true;
    case 'f':
        query->program = optarg;
        return true;
    case 's':
    case 'j':
        query->format = key == 's' ? INFO_PARSABLE : INFO_JSON;
        return true;
    default:
        query->all |= key == 'a';
        query->config |= key == 'c';
        query->check |= key == 'k';
        query->version |= key == 'V';
        query->help |= key == 'h';
        return key != '?';
    }
}

static bool parse(int argc, char **argv, struct query *query)
{
    struct option table[2 * opal_count_of(options) + 1] = {0};
    for (size_t i = 0, count = 0; i < opal_count_of(options); i++) {
        const int argument = *options[i].arguments ? required_argument : no_argument;
        table[count++] = (struct option){options[i].name, argument, NULL, options[i].key};
        if (options[i].other_name)
            table[count++] = (struct option){options[i].other_name, argument, NULL, options[i].key};
    }
    for (int key; (key = getopt_long_only(argc, argv, "+", table, NULL)) != -1;)
        if (!take_option(key, argv, query))
            return false;
    if (optind < argc) {
        opal_log("unexpected \"%s\"; --help lists the options", argv[optind]);
        return false;
    }
    if ((query->check || query->program) && query->format != INFO_PRETTY) {
        opal_log("%s is for reading; it has no --parsable or --json form",
                 query->check ? "--check" : "--program");
        return false;
    }
    return !query->all || add_filter(&query->choice, "all", "all");
}

static bool report_on(const struct query *query)
{
    const bool is_whole = query->all || (!query->choice.filter_count && !query->path &&
                                         !query->config && !query->version);
    struct info_fact facts[INFO_FACTS_MAX];
    struct info_report report = {facts, 0, is_whole, query->choice};
    if (is_whole || query->version)
        report.fact_count += info_list_identity(facts);
    if (is_whole || query->config)
        report.fact_count += info_list_build(facts + report.fact_count);
    if (is_whole || query->path) {
        const size_t count =
            info_list_paths(query->path ? query->path : "all", facts + report.fact_count);
        report.fact_count += count;
        if (count == 0) {
            opal_log("there is no path \"%s\"; --path all lists them", query->path);
            return false;
        }
    }
    struct info_param first;
    if (query->choice.filter_count && !info_next_param(&query->choice, &(size_t){0}, &first))
        opal_log("no parameter fits; --all lists every one");
    if (query->format == INFO_JSON)
        info_print_json(&report);
    else if (query->format == INFO_PARSABLE)
        info_print_parsable(&report);
    else
        info_print_pretty(&report);
    return true;
}

int main(int argc, char **argv)
{
    opal_log_set_prefix("%s", program_invocation_short_name);
    struct query query = {.choice.level = 9};
    if (!parse(argc, argv, &query))
        return EXIT_FAILURE;
    bool is_sound = true;
    if (query.help) {
        print_help();
    } else if (query.version && query.format == INFO_PRETTY) {
        printf("%s (Weft) %s\n", program_invocation_short_name, PACKAGE_VERSION);
    } else if (query.program) {
        is_sound = info_program(query.program);
    } else {
        /* A bad setting is when this report is needed most, so it goes ahead. */
        is_sound = mca_load_all() == WEFT_OK && mca_audit() == WEFT_OK;
        is_sound &= query.check ? info_check() : report_on(&query);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        opal_log("cannot write to standard output");
        return EXIT_FAILURE;
    }
    return is_sound ? EXIT_SUCCESS : EXIT_FAILURE;
}
