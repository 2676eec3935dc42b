/* What mpirun's command line and appfile say, before any of it is looked up. The parsers do no
 * I/O; their memory is the arena's. A text that was not given is NULL. Like all of
 * orte/cli, this is for one thread. */
#ifndef ORTE_CLI_CMDLINE_H
#define ORTE_CLI_CMDLINE_H

#include "mca/base/text.h"
#include "orte/map/arena.h"

/* Each program has its own lists of hosts and variables; the last two limit the sums of those. */
enum { ORTE_PROGRAMS_MAX = 1 << 14, ORTE_MENTIONS_MAX = 1 << 22, ORTE_EXPORTS_MAX = 1 << 20 };

/* One program, with the options that apply to it alone. */
struct orte_program_args {
    struct orte_strings argv;
    struct orte_strings exports;     /* as after -x, for later programs too */
    struct orte_strings own_exports; /* the same, for this program alone */
    struct orte_strings unset;       /* names of variables */
    struct orte_strings host_lists;
    struct orte_strings hostfiles;
    const char *rank_count, *per_host;
    const char *wdir, *path;
    unsigned line;           /* in the appfile, if `host_lists` come from there */
    bool repeats_host_lists; /* they are the command line's, which an earlier line has too */
};

struct orte_cmdline {
    struct orte_program_args *programs;
    size_t program_count;

    struct orte_strings parameters; /* a name, then its value */
    struct orte_strings pmix_parameters;
    struct orte_strings tune_files;
    struct orte_strings exports, listed_exports; /* of -genv, and of -genvlist */
    struct orte_strings notices;                 /* about options that have no effect */
    const char *appfile, *rankfile;

    const char *map_by, *rank_by, *bind_to;
    const char *pattern, *per_socket, *cpus_per_rank, *cpu_list;
    bool oversubscribe, no_oversubscribe, no_local, use_hwthreads;

    const char *stdin_target, *timeout, *prefix, *pid_file;
    const char *output_directory, *output_file;
    bool tag_output, prepend_rank, timestamp_output, merge_stderr, files_only;
    bool forward_environment;

    bool display_map, display_allocation, report_bindings, report_transports;
    bool dry_run, quiet, help, version;

    struct orte_strings profiles; /* files, or "-" for none */
    const char *trace_file, *proctable_file, *debug_rank, *debugger;
    bool get_stack_traces;
};

/* `words` ends with NULL and must outlast the command line, which starts as all zeros. */
weft_status orte_parse_command_line(char **words, struct orte_cmdline *cmdline,
                                    struct opal_reason *reason);

/* Replaces the command line's one entry in `programs`, which names none, by the file's. Its options
 * hold for each line that does not set its own. */
weft_status orte_parse_appfile(const struct mca_text *text, struct orte_cmdline *cmdline,
                               struct opal_reason *reason);

#endif
