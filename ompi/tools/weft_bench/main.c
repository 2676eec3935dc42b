/* The command line of weft_bench, and its output. */
#include "ompi/tools/weft_bench/bench.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SIZES = 64, MOST_CHOSEN = 128, LARGEST_SIZE = 1 << 30, USAGE_STATUS = 2 };

static const char usage[] =
    "usage: mpirun -n RANKS weft_bench [OPTION...] [BENCHMARK or GROUP...]\n"
    "\n"
    "Measures an MPI library and checks its results. The default is: pt2pt collectives.\n"
    "\n"
    "  --sizes LIST    bytes, such as 8,1k,4m; 1:4m is every doubling (default 8,1k,64k,1m)\n"
    "  --time MS       how long to measure each size (default 50)\n"
    "  --iterations N  a fixed number of steps instead\n"
    "  --rewrite       write the send buffer and read the receive buffer in every step\n"
    "  --memory KIND   buffers are blocks of their own (own), slices of larger ones (array), or\n"
    "                  come from MPI_Alloc_mem (alloc_mem)\n"
    "  --validate      time nothing: check a few steps at awkward sizes, with moving roots\n"
    "  --directory DIR where the io benchmarks put their file (default: the current one)\n"
    "  --csv           print comma-separated values\n";

static const struct benchmark *const tables[] = {pair_benchmarks,     collective_benchmarks,
                                                 pattern_benchmarks,  datatype_benchmarks,
                                                 job_benchmarks,      thread_benchmarks,
                                                 progress_benchmarks, window_benchmarks,
                                                 file_benchmarks,     NULL};
static const char *const unit_names[] = {[MICROSECONDS] = "us",
                                         [MILLISECONDS] = "ms",
                                         [MEGABYTES_PER_SECOND] = "MB/s",
                                         [MESSAGES_PER_SECOND] = "msg/s",
                                         [KIBIBYTES] = "KiB"};

struct plan {
    struct method method;
    const char *sizes;
    const struct benchmark *chosen[MOST_CHOSEN];
    int count;
    bool csv, help, threaded;
    char error[256];
};

/* Reads digits with an optional k, m or g. Returns -1 if there are none, or too many. */
static long parse_number(const char **text)
{
    if (!isdigit((unsigned char)**text))
        return -1;
    char *end;
    const long value = strtol(*text, &end, 10);
    static const char suffixes[] = "kmg";
    const char *suffix = *end ? strchr(suffixes, tolower((unsigned char)*end)) : NULL;
    const int shift = suffix ? 10 * (int)(suffix - suffixes + 1) : 0;
    *text = end + (suffix != NULL);
    return value <= LARGEST_SIZE >> shift ? value << shift : -1;
}

/* Returns how many sizes the list names, or 0 if it is malformed. */
static int parse_sizes(const char *text, int sizes[MOST_SIZES])
{
    for (int count = 0;; text++) {
        long size = parse_number(&text), last = size;
        if (*text == ':') {
            text++;
            last = parse_number(&text);
        }
        if (size < 0 || last < size)
            return 0;
        for (; size <= last; size = size ? 2 * size : 1) {
            if (count == MOST_SIZES)
                return 0;
            sizes[count++] = (int)size;
        }
        if (*text != ',')
            return *text ? 0 : count;
    }
}

static bool refuse(struct plan *plan, const char *text, const char *reason)
{
    snprintf(plan->error, sizeof plan->error, "'%.100s' %s", text, reason);
    return false;
}

static bool parse_positive(struct plan *plan, const char *text, int *value)
{
    const char *rest = text;
    *value = (int)parse_number(&rest);
    return (*value > 0 && !*rest) || refuse(plan, text, "is not a positive whole number");
}

static bool choose(struct plan *plan, const char *name)
{
    const int before = plan->count;
    for (const struct benchmark *const *table = tables; *table; table++)
        for (const struct benchmark *b = *table; b->name; b++) {
            if (strcmp(name, b->name) != 0 && strcmp(name, b->group) != 0 &&
                (strcmp(name, "all") != 0 || *table == file_benchmarks ||
                 strcmp(b->group, "dynamic") == 0))
                continue;
            if (plan->count == MOST_CHOSEN)
                return refuse(plan, name, "is one benchmark too many");
            plan->chosen[plan->count++] = b;
            plan->threaded |= b->threaded;
        }
    return plan->count > before || refuse(plan, name, "is not a benchmark");
}

static bool parse_memory(struct plan *plan, const char *text)
{
    static const char *const names[] = {
        [MEMORY_OWN] = "own", [MEMORY_ARRAY] = "array", [MEMORY_ALLOC_MEM] = "alloc_mem"};
    for (plan->method.memory = 0; plan->method.memory <= MEMORY_ALLOC_MEM; plan->method.memory++)
        if (strcmp(text, names[plan->method.memory]) == 0)
            return true;
    return refuse(plan, text, "is not own, array or alloc_mem");
}

static bool take_option(struct plan *plan, int option, const char *word)
{
    int sizes[MOST_SIZES], milliseconds;
    switch (option) {
    case 's':
        plan->sizes = optarg;
        return parse_sizes(optarg, sizes) ||
               refuse(plan, optarg, "is not a list of up to 64 sizes of at most 1g");
    case 't':
        if (!parse_positive(plan, optarg, &milliseconds))
            return false;
        plan->method.seconds = milliseconds / 1e3;
        return true;
    case 'i':
        return parse_positive(plan, optarg, &plan->method.iterations);
    case 'r':
        return plan->method.rewrite = true;
    case 'm':
        return parse_memory(plan, optarg);
    case 'v':
        return plan->method.validate = true;
    case 'd':
        plan->method.directory = optarg;
        return true;
    case 'c':
        return plan->csv = true;
    case 'h':
        return plan->help = true;
    default:
        return refuse(plan, word, option == ':' ? "needs a value" : "is not an option");
    }
}

static bool parse(struct plan *plan, int argc, char **argv)
{
    static const struct option options[] = {{"sizes", required_argument, NULL, 's'},
                                            {"time", required_argument, NULL, 't'},
                                            {"iterations", required_argument, NULL, 'i'},
                                            {"rewrite", no_argument, NULL, 'r'},
                                            {"memory", required_argument, NULL, 'm'},
                                            {"validate", no_argument, NULL, 'v'},
                                            {"directory", required_argument, NULL, 'd'},
                                            {"csv", no_argument, NULL, 'c'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    for (int option; (option = getopt_long_only(argc, argv, ":h", options, NULL)) != -1;)
        if (!take_option(plan, option, argv[optind - 1]))
            return false;
    if (optind == argc)
        return choose(plan, "pt2pt") && choose(plan, "collectives");
    for (int i = optind; i < argc; i++)
        if (!choose(plan, argv[i]))
            return false;
    return true;
}

static int sizes_for(const struct plan *plan, const struct benchmark *benchmark,
                     int sizes[MOST_SIZES])
{
    if (!benchmark->element)
        return parse_sizes("0", sizes);
    if (plan->sizes)
        return parse_sizes(plan->sizes, sizes);
    if (benchmark->sizes)
        return parse_sizes(benchmark->sizes, sizes);
    return parse_sizes(plan->method.validate ? "0,9,1001,20011,140009" : "8,1k,64k,1m", sizes);
}

/* What can be refused only once the job is known. */
static bool fits_job(struct plan *plan, int ranks, int thread_level)
{
    for (int i = 0; i < plan->count; i++) {
        const struct benchmark *benchmark = plan->chosen[i];
        if (benchmark->threaded && thread_level != MPI_THREAD_MULTIPLE)
            return refuse(plan, benchmark->name, "needs MPI_THREAD_MULTIPLE");
        int sizes[MOST_SIZES];
        for (int s = sizes_for(plan, benchmark, sizes); s-- > 0;)
            if (sizes[s] > INT_MAX / (benchmark->timed_singly || benchmark->has_blocks ? ranks : 1))
                return refuse(plan, benchmark->name, "needs size times ranks under 2g");
    }
    return true;
}

/* Only "other" has its members in several tables. */
static void print_groups(bool other)
{
    const char *group = "";
    for (const struct benchmark *const *table = tables; *table; table++)
        for (const struct benchmark *b = *table; b->name; b++) {
            if ((strcmp(b->group, "other") == 0) != other)
                continue;
            if (strcmp(group, b->group) != 0)
                printf("\n%s:", group = b->group);
            printf(" %s", b->name);
        }
}

static void print_help(void)
{
    fputs(usage, stdout);
    print_groups(false);
    print_groups(true);
    puts("\nall: every one of them but dynamic and io");
}

static void print_heading(const struct plan *plan, int ranks)
{
    if (plan->csv) {
        puts("benchmark,ranks,bytes,value,unit");
        return;
    }
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    printf("# %.*s, %d ranks\n", (int)strcspn(version, ",\n"), version, ranks);
    printf("%-22s %10s %14s\n", "# benchmark", "bytes", "result");
}

static void print_row(const struct plan *plan, const struct benchmark *benchmark, int ranks,
                      int size, double figure)
{
    const char *name = benchmark->name, *unit = unit_names[benchmark->unit];
    if (plan->method.validate && plan->csv)
        printf("%s,%d,%d,ok,\n", name, ranks, size);
    else if (plan->method.validate)
        printf("%-22s %10d %14s\n", name, size, "ok");
    else if (plan->csv)
        printf("%s,%d,%d,%.4f,%s\n", name, ranks, size, figure, unit);
    else
        printf("%-22s %10d %14.*f %s\n", name, size, figure < 1000 ? 3 : 0, figure, unit);
    fflush(stdout);
}

static void run_benchmark(const struct plan *plan, const struct benchmark *benchmark, int rank,
                          int ranks)
{
    if (benchmark->in_pairs && ranks < 2) {
        fprintf(stderr, "weft_bench: %s needs two ranks, and is left out\n", benchmark->name);
        return;
    }
    int sizes[MOST_SIZES];
    const int count = sizes_for(plan, benchmark, sizes);
    for (int i = 0; i < count; i++) {
        const int size = benchmark->element ? sizes[i] - sizes[i] % benchmark->element : 0;
        if (sizes[i] && !size)
            continue;
        const double figure = trial_run(benchmark, size, &plan->method);
        if (rank == 0)
            print_row(plan, benchmark, ranks, size, figure);
    }
}

static void run_plan(const struct plan *plan, int rank, int ranks)
{
    if (rank == 0)
        print_heading(plan, ranks);
    for (int i = 0; i < plan->count; i++)
        run_benchmark(plan, plan->chosen[i], rank, ranks);
    if (plan->csv)
        return;
    /* A rank that found wrong data never gets here. */
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        puts("all results are correct");
}

int main(int argc, char **argv)
{
    struct plan plan = {.method = {.seconds = 0.05, .directory = "."}};
    const bool parsed = parse(&plan, argc, argv);

    int thread_level, rank, ranks, status = 0;
    const double start = now();
    MPI_Init_thread(NULL, NULL, plan.threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &thread_level);
    init_seconds = now() - start;
    program_path = argv[0];
    if (serve_as_child())
        return MPI_Finalize();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    if (!parsed || !fits_job(&plan, ranks, thread_level)) {
        if (rank == 0)
            fprintf(stderr, "weft_bench: %s; try --help\n", plan.error);
        status = USAGE_STATUS;
    } else if (!plan.help) {
        run_plan(&plan, rank, ranks);
    } else if (rank == 0) {
        print_help();
    }
    MPI_Finalize();
    return status;
}
