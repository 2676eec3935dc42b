#include <errno.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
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
    {"path", NULL, "NAME", "Show prefix, bindir, libdir, incdir, pkglibdir, sysconfdir or all.",
     'P'},
    {"config", "c", "", "Show how Weft was built.", 'c'},
    {"check", NULL, "", "Show what this host offers, what it lacks, and how to mend that.", 'k'},
    {"parsable", "parseable", "", "Print fields separated by colons.", 's'},
    {"json", NULL, "", "Print one JSON object.", 'j'},
    {"version", "V", "", "Show the version.", 'V'},
    {"help", "h", "", "Show this help.", 'h'},
};

struct request {
    struct info_choice choice;
    enum info_format format;
    const char *path;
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

static bool take_option(int key, char **argv, struct request *request)
{
    uint32_t level = 0;
    switch (key) {
    case 'p':
        return add_filter(&request->choice, optarg,
                          argv[optind] && *argv[optind] != '-' ? argv[optind++] : "all");
    case 'l':
        if (!mca_text_to_count(optarg, 9, &level) || level == 0)
            opal_log("--level takes a number from 1 to 9, not \"%s\"", optarg);
        request->choice.level = (int)level;
        return level > 0;
    case 'P':
        request->path = optarg;
        return true;
    case 's':
    case 'j':
        request->format = key == 's' ? INFO_PARSABLE : INFO_JSON;
        return true;
    default:
        request->all |= key == 'a';
        request->config |= key == 'c';
        request->check |= key == 'k';
        request->version |= key == 'V';
        request->help |= key == 'h';
        return key != '?';
    }
}

static bool parse(int argc, char **argv, struct request *request)
{
    struct option table[2 * opal_count_of(options) + 1] = {0};
    for (size_t i = 0, count = 0; i < opal_count_of(options); i++) {
        const int argument = *options[i].arguments ? required_argument : no_argument;
        table[count++] = (struct option){options[i].name, argument, NULL, options[i].key};
        if (options[i].other_name)
            table[count++] = (struct option){options[i].other_name, argument, NULL, options[i].key};
    }
    for (int key; (key = getopt_long_only(argc, argv, "+", table, NULL)) != -1;)
        if (!take_option(key, argv, request))
            return false;
    if (optind < argc) {
        opal_log("unexpected \"%s\"; --help lists the options", argv[optind]);
        return false;
    }
    if (request->check && request->format != INFO_PRETTY) {
        opal_log("--check is for reading; it has no --parsable or --json form");
        return false;
    }
    return !request->all || add_filter(&request->choice, "all", "all");
}

enum { FACTS_MAX = 24 };

static size_t add_facts(struct info_fact *to, const struct info_fact *from, size_t count)
{
    memcpy(to, from, count * sizeof *from);
    return count;
}

/* From where this program is, since an installation can be moved. */
static size_t list_paths(const char *name, struct info_fact *facts)
{
    static char program[PATH_MAX], above[PATH_MAX], components[PATH_MAX], incdir[PATH_MAX + 16];
    if (readlink("/proc/self/exe", program, sizeof program - 1) <= 0)
        snprintf(program, sizeof program, "%s/weft_info", WEFT_BINDIR);
    const char *bindir = dirname(program);
    snprintf(above, sizeof above, "%s", bindir);
    const char *prefix = dirname(above);
    snprintf(components, sizeof components, "%s", mca_component_directory());
    const char *libdir = dirname(components);
    snprintf(incdir, sizeof incdir, "%s/include", prefix);
    const struct info_fact paths[] = {
        {"path:prefix", "Prefix", prefix},
        {"path:bindir", "Bindir", bindir},
        {"path:libdir", "Libdir", libdir},
        {"path:incdir", "Incdir", strcmp(bindir, WEFT_BINDIR) ? incdir : WEFT_INCLUDEDIR},
        {"path:pkglibdir", "Pkglibdir", mca_component_directory()},
        {"path:sysconfdir", "Sysconfdir", mca_site_directory()}};
    size_t count = 0;
    for (size_t i = 0; i < opal_count_of(paths); i++)
        if (!strcmp(name, "all") || !strcmp(name, paths[i].key + strlen("path:")))
            facts[count++] = paths[i];
    return count;
}

/* The keys and labels are the ones that scripts look for in ompi_info. */
static const struct info_fact identity[] = {
    {"package", "Package", PACKAGE_NAME},
    {"ompi:version:full", "Weft", PACKAGE_VERSION},
    {"compatibility", "Open MPI", "same command lines and parameter names"}};

static const struct info_fact build[] = {
    {"mpi-api:version:full", "MPI API", "5.0.0"},
    {"compiler:c:version", "C compiler version", __VERSION__},
    {"bindings:c", "C bindings", "yes"},
    {"bindings:mpif.h", "Fort mpif.h", "no"},
    {"option:threads", "Thread support", "posix (MPI_THREAD_MULTIPLE: yes)"},
    {"mca:mpi:base:param:mpi_built_with_cuda_support:value", "CUDA support", "false"}};

static bool report_on(const struct request *request)
{
    const bool is_whole = request->all || (!request->choice.filter_count && !request->path &&
                                           !request->config && !request->version);
    struct info_fact facts[FACTS_MAX];
    struct info_report report = {facts, 0, is_whole, request->choice};
    if (is_whole || request->version)
        report.fact_count += add_facts(facts, identity, opal_count_of(identity));
    if (is_whole || request->config)
        report.fact_count += add_facts(facts + report.fact_count, build, opal_count_of(build));
    if (is_whole || request->path) {
        const size_t count =
            list_paths(request->path ? request->path : "all", facts + report.fact_count);
        report.fact_count += count;
        if (count == 0) {
            opal_log("there is no path \"%s\"; --path all lists them", request->path);
            return false;
        }
    }
    struct info_param first;
    if (request->choice.filter_count && !info_next_param(&request->choice, &(size_t){0}, &first))
        opal_log("no parameter fits; --all lists every one");
    if (request->format == INFO_JSON)
        info_print_json(&report);
    else if (request->format == INFO_PARSABLE)
        info_print_parsable(&report);
    else
        info_print_pretty(&report);
    return true;
}

int main(int argc, char **argv)
{
    opal_log_set_speaker("%s", program_invocation_short_name);
    struct request request = {.choice.level = 9};
    if (!parse(argc, argv, &request))
        return EXIT_FAILURE;
    bool is_sound = true;
    if (request.help) {
        print_help();
    } else if (request.version && request.format == INFO_PRETTY) {
        printf("%s (Weft) %s\n", program_invocation_short_name, PACKAGE_VERSION);
    } else {
        /* A bad setting is when this report is needed most, so it goes ahead. */
        is_sound = mca_load_all() == WEFT_OK && mca_audit() == WEFT_OK;
        is_sound &= request.check ? info_check() : report_on(&request);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        opal_log("cannot write to standard output");
        return EXIT_FAILURE;
    }
    return is_sound ? EXIT_SUCCESS : EXIT_FAILURE;
}
