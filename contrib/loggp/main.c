/* Prints what the LogGP model gives for each algorithm of a collective. */
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "contrib/loggp/replay.h"
#include "mca/base/value.h"
#include "mca/coll/han/han.h"
#include "mca/coll/tuned/catalog.h"
#include "mca/coll/tuned/rules.h"

static const char usage[] =
    "usage: loggp [OPTION...] COLLECTIVE...\n"
    "\n"
    "Replays Weft's schedules under the LogGP model. The times are a model's, not measurements.\n"
    "The built-in choice comes first. An algorithm that takes over three times as long gets "
    "\"inf\".\n"
    "\n"
    "  --ranks N,...     default 1024\n"
    "  --sizes N,...     as in a rule file; default 8,1k,64k,1m. Calls on over 1 GiB are left out\n"
    "  --network NAME    fabric (the default), ethernet, or L,o,O,g,G,EAGER in ns and bytes\n"
    "  --per-host N      ranks on each host; above 1, coll/han is compared with coll/tuned\n"
    "  --cpus N          all ranks share so many, as on test hosts\n"
    "  --algorithm NAME  only this one, or \"built-in\"\n"
    "  --exact           replay every round of long loops, instead of two\n";

enum { KIB = 1 << 10, MIB = 1 << 20, LIST_MAX = 32, GIVE_UP_FACTOR = 3 };

/* RDMA at 100 Gb/s, and TCP at 25 Gb/s. */
static const struct link fabric = {1000, 300, 0, 50, 0.08, 16 * KIB};
static const struct link ethernet = {10000, 3000, 0.1, 500, 0.32, 64 * KIB};

struct list {
    size_t values[LIST_MAX], count;
};

struct options {
    struct machine machine;
    struct list ranks, sizes;
    const char *algorithm;
    bool is_exact;
};

static size_t parse_size(const char *text, size_t least, size_t most)
{
    size_t value = 0;
    struct opal_reason reason;
    if (mca_value_parse(&(struct mca_param){.name = "", .type = MCA_SIZE, .value = &value}, text,
                        &reason) != WEFT_OK ||
        value < least || value > most)
        errx(2, "\"%s\" is not a number from %zu to %zu", text, least, most);
    return value;
}

static struct list parse_list(char *text, size_t least, size_t most)
{
    struct list list = {.count = 0};
    for (const char *word; (word = strsep(&text, ","));) {
        if (list.count == LIST_MAX)
            errx(2, "a list can have up to %d numbers", LIST_MAX);
        list.values[list.count++] = parse_size(word, least, most);
    }
    return list;
}

static struct link parse_network(const char *text)
{
    if (strcmp(text, "fabric") == 0 || strcmp(text, "ethernet") == 0)
        return *text == 'f' ? fabric : ethernet;
    double numbers[6];
    const char *at = text;
    for (size_t i = 0; i < opal_count_of(numbers); i++) {
        char *end;
        numbers[i] = strtod(at, &end);
        if (end == at || !isfinite(numbers[i]) || numbers[i] < 0 ||
            *end != (i + 1 < opal_count_of(numbers) ? ',' : '\0'))
            errx(2, "--network takes fabric, ethernet or six numbers, not \"%s\"", text);
        at = end + 1;
    }
    return (struct link){numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5]};
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {{"ranks", required_argument, NULL, 'r'},
                                          {"sizes", required_argument, NULL, 's'},
                                          {"network", required_argument, NULL, 'n'},
                                          {"per-host", required_argument, NULL, 'p'},
                                          {"cpus", required_argument, NULL, 'c'},
                                          {"algorithm", required_argument, NULL, 'a'},
                                          {"exact", no_argument, NULL, 'e'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    struct options options = {.machine = {.network = fabric,
                                          .host = {100, 100, 0.03, 0, 0, 64 * KIB},
                                          .copy_per_byte = 0.05,
                                          .combine_per_byte = 0.08,
                                          .ranks_per_host = 1},
                              .ranks = {{1024}, 1},
                              .sizes = {{8, KIB, 64 * (size_t)KIB, MIB}, 4}};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 'r')
            options.ranks = parse_list(optarg, 2, MIB);
        else if (option == 's')
            options.sizes = parse_list(optarg, 0, INT_MAX);
        else if (option == 'n')
            options.machine.network = parse_network(optarg);
        else if (option == 'p')
            options.machine.ranks_per_host = (int)parse_size(optarg, 1, MIB);
        else if (option == 'c')
            options.machine.cpus = (int)parse_size(optarg, 1, KIB);
        else if (option == 'a')
            options.algorithm = optarg;
        else if (option == 'e')
            options.is_exact = true;
        else
            exit(fputs(usage, option == 'h' ? stdout : stderr) < 0 || option != 'h' ? 2 : 0);
    }
    if (optind == argc)
        errx(2, "name a collective; try --help");
    for (size_t i = 0; i < options.ranks.count; i++)
        if (options.ranks.values[i] % (size_t)options.machine.ranks_per_host != 0)
            errx(2, "%zu ranks do not fill their hosts", options.ranks.values[i]);
    return options;
}

/* The other forms with a count for each rank have the algorithms of their plain ones. */
static enum coll_kind kind_named(const char *name)
{
    for (enum coll_kind kind = 0; kind < COLL_KINDS; kind++)
        if (tuned_catalog[kind].name && strcmp(tuned_catalog[kind].name, name) == 0 &&
            kind != COLL_ALLGATHERV && kind != COLL_ALLTOALLV && kind != COLL_REDUCE_SCATTER)
            return kind;
    errx(2, "the model has no collective \"%s\"", name);
}

static double print_row(const struct options *options, struct replay call, coll_planner *planner,
                        const char *name)
{
    call.planner = planner;
    const struct result result = replay(&options->machine, &call);
    printf("%-20s %6d %9zu %-22s %11.1f", tuned_catalog[call.kind].name, call.ranks, call.bytes,
           name, result.time / 1000);
    printf(isinf(result.time) ? "\n" : " %11.0f %15.0f\n", result.messages, result.bytes);
    return result.time;
}

/* Several names can lead to one algorithm. */
static size_t first_name_of(const struct tuned_collective *collective, coll_planner *planner)
{
    size_t number = 1;
    while (collective->planners[number] != planner)
        number++;
    return number;
}

static void compare(const struct options *options, struct replay call)
{
    const struct tuned_collective *collective = &tuned_catalog[call.kind];
    coll_planner *chosen =
        tuned_rules_find(&tuned_built_in_rules, call.kind, call.ranks, call.bytes);
    const bool has_levels = options->machine.ranks_per_host > 1;
    if (options->algorithm && strcmp(options->algorithm, "built-in") != 0) {
        for (size_t i = 1; collective->algorithms[i]; i++)
            if (strcmp(collective->algorithms[i], options->algorithm) == 0) {
                print_row(options, call, collective->planners[i], options->algorithm);
                return;
            }
        errx(2, "%s has no algorithm \"%s\"", collective->name, options->algorithm);
    }
    if (has_levels)
        print_row(options, call, NULL, "han");
    if (has_levels && options->algorithm)
        return;
    call.limit =
        GIVE_UP_FACTOR *
        print_row(options, call, chosen, collective->algorithms[first_name_of(collective, chosen)]);
    for (size_t i = 1; !has_levels && !options->algorithm && collective->algorithms[i]; i++)
        if (collective->planners[i] != chosen &&
            first_name_of(collective, collective->planners[i]) == i)
            print_row(options, call, collective->planners[i], collective->algorithms[i]);
}

static bool is_sensible(const struct replay *call)
{
    const bool has_blocks = call->kind > COLL_BCAST && call->kind < COLL_REDUCE;
    if (call->kind == COLL_REDUCE_SCATTER_BLOCK &&
        call->bytes < sizeof(float) * (size_t)call->ranks)
        return false;
    return call->bytes * (has_blocks ? (size_t)call->ranks : 1) <= (size_t)KIB * MIB;
}

int main(int argc, char **argv)
{
    const struct options options = parse_options(argc, argv);
    tuned_segment_size = 128 * (size_t)KIB;
    han_segment_size = MIB;
    mallopt(M_TRIM_THRESHOLD, INT_MAX); /* each replay reuses the pages of the last */
    for (int word = optind; word < argc; word++)
        kind_named(argv[word]);
    printf("# %-18s %6s %9s %-22s %11s %11s %15s\n", "collective", "ranks", "size", "algorithm",
           "model us", "messages", "bytes");
    for (int word = optind; word < argc; word++) {
        const enum coll_kind kind = kind_named(argv[word]);
        for (size_t i = 0; i < options.ranks.count; i++)
            for (size_t j = 0; j < (kind == COLL_BARRIER ? 1 : options.sizes.count); j++) {
                const struct replay call = {(int)options.ranks.values[i], kind,
                                            kind == COLL_BARRIER ? 0 : options.sizes.values[j],
                                            .is_exact = options.is_exact, .limit = INFINITY};
                if (is_sensible(&call))
                    compare(&options, call);
            }
    }
    return fflush(stdout) == 0 ? 0 : 1;
}
