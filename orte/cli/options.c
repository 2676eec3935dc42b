#include "orte/cli/options.h"
#include "mca/base/help.h"

#include <string.h>

#define HEADING(title)                               \
    {                                                \
        .help = (title), .kind = ORTE_OPTION_HEADING \
    }
#define JOB(kind_, member) \
    .kind = ORTE_OPTION_##kind_, .offset = offsetof(struct orte_request, member)
#define APP(kind_, member) \
    .kind = ORTE_OPTION_##kind_, .in_section = true, .offset = offsetof(struct orte_section, member)

static const struct orte_option displays[] = {
    {"map map-devel", "", "", JOB(FLAG, display_map)},
    {"bind bindings", "", "", JOB(FLAG, report_bindings)},
    {"allocation alloc", "", "", JOB(FLAG, display_allocation)},
    {0}};

static const struct orte_option outputs[] = {
    {"tag tag-detailed tag-fullname rank", "", "", JOB(FLAG, tag_output)},
    {"timestamp", "", "", JOB(FLAG, timestamp_output)},
    {"merge-stderr-to-stdout merge", "", "", JOB(FLAG, merge_stderr)},
    {"dir directory", "DIR", "", JOB(TEXT, output_directory)},
    {"file filename", "FILE", "", JOB(TEXT, output_file)},
    {"nocopy", "", "", JOB(FLAG, files_only)},
    {"copy", "", "", .kind = ORTE_OPTION_IGNORED},
    {0}};

const struct orte_option orte_options[] = {
    HEADING("For each program"),
    {"n np c", "N", "Start N ranks. Without it, or with 0, start one on each slot.",
     APP(COUNT, rank_count)},
    {"N npernode ppn", "N", "Start N ranks on each host.", APP(COUNT, per_host)},
    {"pernode", "", "Start one rank on each host.", APP(TEXT, per_host), .implied = "1"},
    {"H host hosts", "HOST[:SLOTS],...",
     "Run on these hosts; each mention without a count is one slot. With a hostfile or a "
     "scheduler's allocation, choose among its hosts.",
     APP(LIST, host_lists)},
    {"hostfile machinefile f", "FILE", "Run on the hosts in FILE.", APP(LIST, hostfiles)},
    {"x", "NAME[=VALUE]",
     "Give a variable to the ranks of this program and of later ones, on every host. NAME* gives "
     "all that start so.",
     APP(LIST, exports)},
    {"env", "NAME VALUE", "As -x NAME=VALUE.", APP(VARIABLE, exports)},
    {"wdir wd", "DIR", "Start the ranks in DIR, not in mpirun's directory.", APP(TEXT, wdir)},
    {"path", "DIRS", "Look for the program in DIRS before PATH.", APP(TEXT, path)},

    HEADING("Parameters and environment"),
    {"mca gmca prtemca", "NAME VALUE", "Set a parameter. weft_info --all lists them.",
     JOB(LIST, parameters)},
    {"pmixmca gpmixmca", "NAME VALUE", "Set a parameter of the PMIx library.",
     JOB(LIST, pmix_parameters)},
    {"tune am", "FILE,...",
     "Read parameters and -x lines from these files; the first is strongest.",
     JOB(LIST, tune_files)},
    {"genv", "NAME VALUE", "Give a variable to every rank.", JOB(VARIABLE, exports)},
    {"forward-environment genvall", "", "Give ranks on other hosts mpirun's whole environment.",
     JOB(FLAG, forward_environment)},
    {"app", "FILE", "Read the programs and their options from FILE, one on each line.",
     JOB(TEXT, appfile)},
    {"default-hostfile", "FILE", "Use FILE if no hosts are named and there is no allocation.",
     JOB(TEXT, default_hostfile)},
    {"prefix", "DIR", "Where Weft is installed on the other hosts, if not where it is here.",
     JOB(TEXT, prefix)},

    HEADING("Mapping and binding"),
    {"map-by", "POLICY",
     "slot, node, seq, rankfile:file=FILE, an OBJECT, or ppr:N:OBJECT. An OBJECT is socket (or "
     "package), numa, l3cache, l2cache, l1cache, core or hwthread. Suffixes: :PE=N, :SPAN, "
     ":NOLOCAL, :HWTCPUS, :OVERSUBSCRIBE, :PE-LIST=CORES.",
     JOB(TEXT, map_by)},
    {"rank-by", "POLICY", "Number the ranks by slot, node, fill, span, or an OBJECT.",
     JOB(TEXT, rank_by)},
    {"bind-to", "POLICY",
     "none or an OBJECT, with :overload-allowed to let ranks share CPUs. By default each rank gets "
     "an equal share of its host's cores, or the OBJECT that it was mapped to.",
     JOB(TEXT, bind_to)},
    {"oversubscribe", "", "Allow more ranks than slots.", JOB(FLAG, oversubscribe)},
    {"nooversubscribe", "", "Never allow that, not even on this host alone.",
     JOB(FLAG, no_oversubscribe)},
    {"use-hwthread-cpus", "", "Count hardware threads as CPUs, not cores.",
     JOB(FLAG, use_hwthreads)},
    {"cpu-set cpu-list", "CORES", "Use only these cores of each host, such as 0-3,8.",
     JOB(TEXT, cpu_list)},
    {"rankfile rf", "FILE", "Take each rank's host and cores from FILE.", JOB(TEXT, rankfile)},
    {"npersocket", "N", "As --map-by ppr:N:socket.", JOB(COUNT, per_socket)},
    {"cpus-per-proc cpus-per-rank", "N", "As --map-by :PE=N.", JOB(COUNT, cpus_per_rank)},
    {"nolocal", "", "Start no rank on this host.", JOB(FLAG, no_local)},
    {"byslot", "", "As --map-by slot.", JOB(TEXT, map_by), .implied = "slot"},
    {"bynode", "", "As --map-by node.", JOB(TEXT, map_by), .implied = "node"},
    {"bycore", "", "As --map-by core.", JOB(TEXT, map_by), .implied = "core"},
    {"bysocket", "", "As --map-by socket.", JOB(TEXT, map_by), .implied = "socket"},
    {"bind-to-none", "", "As --bind-to none.", JOB(TEXT, bind_to), .implied = "none"},
    {"bind-to-core", "", "As --bind-to core.", JOB(TEXT, bind_to), .implied = "core"},
    {"bind-to-socket", "", "As --bind-to socket.", JOB(TEXT, bind_to), .implied = "socket"},

    HEADING("Input, output and time"),
    {"stdin", "RANK|all|none", "Who reads mpirun's standard input; rank 0 by default.",
     JOB(TEXT, stdin_target)},
    {"tag-output", "", "Start each line with [1,RANK]<stdout>: or <stderr>:.",
     JOB(FLAG, tag_output)},
    {"timestamp-output", "", "Start each line with the time.", JOB(FLAG, timestamp_output)},
    {"merge-stderr-to-stdout", "", "Send the ranks' standard error to standard output.",
     JOB(FLAG, merge_stderr)},
    {"output-filename", "DIR", "Also write DIR/1/rank.N/stdout and stderr.",
     JOB(TEXT, output_directory)},
    {"output", "WHAT,...",
     "Any of tag, timestamp, merge, dir=DIR (as above), file=FILE (FILE.N.out and FILE.N.err) and "
     "nocopy (to the files only).",
     .kind = ORTE_OPTION_KEYWORDS, .keywords = outputs},
    {"timeout", "SECONDS",
     "End the job after this long, with status 110. The default is MPIEXEC_TIMEOUT, or none.",
     JOB(TEXT, timeout)},

    HEADING("Reports"),
    {"dry-run do-not-launch", "", "Show the map and start nothing.", JOB(FLAG, dry_run)},
    {"display-map display-devel-map", "", "Show each rank's host before the job starts.",
     JOB(FLAG, display_map)},
    {"display-allocation", "", "Show the hosts and their slots.", JOB(FLAG, display_allocation)},
    {"report-bindings", "", "Show each rank's CPUs.", JOB(FLAG, report_bindings)},
    {"display", "WHAT,...", "Any of map, allocation and bind, as above.",
     .kind = ORTE_OPTION_KEYWORDS, .keywords = displays},
    {"report-transports", "", "After the job, show which transport carried what between the ranks.",
     JOB(FLAG, report_transports)},
    {"q quiet", "", "Leave out mpirun's notices.", JOB(FLAG, quiet)},
    {"V version", "", "Show the version.", JOB(FLAG, version)},
    {"h help", "", "Show this help.", JOB(FLAG, help)},
    {"report-state-on-timeout", "", "Without effect: --timeout always shows what ranks wait for.",
     .kind = ORTE_OPTION_IGNORED},
    {"allow-run-as-root noprefix leave-session-attached verbose v", "",
     "Accepted for the sake of existing scripts, and without effect.", .kind = ORTE_OPTION_IGNORED},
    {0}};

void orte_print_help(const char *program, FILE *out)
{
    fprintf(out,
            "Usage: %s [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]...\n"
            "Starts a parallel job. Every option takes one dash or two, and --option=value.\n",
            program);
    for (const struct orte_option *option = orte_options; option->help; option++) {
        if (option->kind == ORTE_OPTION_HEADING) {
            fprintf(out, "\n%s:\n", option->help);
            continue;
        }
        for (const char *name = option->names; *name; name += *name == ' ') {
            const size_t length = strcspn(name, " ");
            fprintf(out, "%s%s%.*s", name == option->names ? "  " : ", ", length > 2 ? "--" : "-",
                    (int)length, name);
            name += length;
        }
        fprintf(out, "%s%s\n", *option->arguments ? " " : "", option->arguments);
        mca_print_wrapped(option->help, 8, 72, out);
    }
}
