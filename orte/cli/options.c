#include "orte/cli/options.h"
#include "mca/base/help.h"

#include <string.h>

#define HEADING(title)                               \
    {                                                \
        .help = (title), .kind = ORTE_OPTION_HEADING \
    }
#define JOB(kind_, member) \
    .kind = ORTE_OPTION_##kind_, .offset = offsetof(struct orte_cmdline, member)
#define APP(kind_, member)                            \
    .kind = ORTE_OPTION_##kind_, .per_program = true, \
    .offset = offsetof(struct orte_program_args, member)
#define IGNORED .kind = ORTE_OPTION_IGNORED
#define NOTICE .kind = ORTE_OPTION_NOTICE

/* Reasons that several options share. */
#define NO_DEBUGGER "--debug-rank runs a rank under gdb, and the others wait for it."
#define NO_RECOVERY "No rank is restarted. With --with-ft ulfm the others outlive it."
#define NO_PROGRESS "To follow a launch, use --mca plm_base_verbose 5."
#define NO_SERVER "mpirun talks to no server or tool, and jobs connect without one."
#define NO_CHILD_REPORTS "A spawned job's failure counts in mpirun's exit status."
#define NO_XML "Output is passed on as it is, not as XML."
#define NO_TOPOLOGY "hwloc's lstopo shows a host's topology."

static const struct orte_option displays[] = {
    {"map map-devel", "", "", JOB(FLAG, display_map)},
    {"bind bindings", "", "", JOB(FLAG, report_bindings)},
    {"allocation alloc", "", "", JOB(FLAG, display_allocation)},
    {"topo cpus", "[=HOSTS]", NO_TOPOLOGY, NOTICE},
    {"parseable parsable", "", "Weft's reports have one form.", NOTICE},
    {0}};

static const struct orte_option outputs[] = {
    {"tag tag-detailed tag-fullname rank", "", "", JOB(FLAG, tag_output)},
    {"timestamp", "", "", JOB(FLAG, timestamp_output)},
    {"merge-stderr-to-stdout merge", "", "", JOB(FLAG, merge_stderr)},
    {"dir directory", "DIR", "", JOB(TEXT, output_directory)},
    {"file filename", "FILE", "", JOB(TEXT, output_file)},
    {"nocopy", "", "", JOB(FLAG, files_only)},
    {"copy raw", "", "", IGNORED},
    {"xml", "", NO_XML, NOTICE},
    {0}};

static const struct orte_option runtime_options[] = {
    {"timeout", "SECONDS", "", JOB(TEXT, timeout)},
    {"donotlaunch", "[=BOOL]", "", JOB(FLAG, dry_run)},
    {"fwd-environment", "[=BOOL]", "", JOB(FLAG, forward_environment)},
    {"error-nonzero-status", "[=BOOL]", "", .kind = ORTE_OPTION_PARAMETER,
     .parameter = "orte_abort_on_non_zero_status", .implied = "true"},
    {"aggregate-help report-state-on-timeout spawn-timeout", "[=VALUE]", "", IGNORED},
    {"report-child-jobs-separately", "[=BOOL]", NO_CHILD_REPORTS, NOTICE},
    {"autorestart continuous max-restarts notifyerrors recoverable", "[=VALUE]", NO_RECOVERY,
     NOTICE},
    {"output-proctable", "[=FILE]", "", JOB(TEXT, proctable_file), .implied = "-"},
    {"stop-in-app stop-in-init stop-on-exec", "[=VALUE]", NO_DEBUGGER, NOTICE},
    {"exec-agent default-exec-agent", "[=COMMAND]", "Put the command before the program.", NOTICE},
    {"get-stack-traces", "[=BOOL]", "", JOB(FLAG, get_stack_traces)},
    {"show-progress", "[=BOOL]", NO_PROGRESS, NOTICE},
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
    {"env set-env", "NAME VALUE",
     "Give a variable to the ranks of this program alone. NAME=VALUE means the same.",
     APP(VARIABLE, own_exports)},
    {"envlist", "NAME,...", "Give these of mpirun's variables to the ranks of this program alone.",
     APP(NAMES, own_exports)},
    {"unset-env", "NAME", "Keep a variable from the ranks of this program.", APP(LIST, unset)},
    {"wdir wd", "DIR", "Start the ranks in DIR, not in mpirun's directory.", APP(TEXT, wdir)},
    {"path", "DIRS", "Look for the program in DIRS before PATH.", APP(TEXT, path)},

    HEADING("Parameters and environment"),
    {"mca gmca omca gomca prtemca", "NAME VALUE", "Set a parameter. weft_info --all lists them.",
     JOB(LIST, parameters)},
    {"pmixmca gpmixmca", "NAME VALUE", "Set a parameter of the PMIx library.",
     JOB(LIST, pmix_parameters)},
    {"tune am amca", "FILE,...",
     "Read parameters and -x lines from these files; the first is strongest.",
     JOB(LIST, tune_files)},
    {"genv", "NAME VALUE", "Give a variable to every rank. NAME=VALUE means the same.",
     JOB(VARIABLE, exports)},
    {"genvlist", "NAME,...", "Give these of mpirun's variables to every rank.",
     JOB(NAMES, listed_exports)},
    {"forward-environment fwd-environment genvall", "[=BOOL]",
     "Give ranks on other hosts mpirun's whole environment.", JOB(FLAG, forward_environment)},
    {"app", "FILE", "Read the programs and their options from FILE, one on each line.",
     JOB(TEXT, appfile)},
    {"default-hostfile", "FILE", "Use FILE if no hosts are named and there is no allocation.",
     .kind = ORTE_OPTION_PARAMETER, .parameter = "orte_default_hostfile"},
    {"prefix", "DIR", "Where Weft is installed on the other hosts, if not where it is here.",
     JOB(TEXT, prefix)},

    HEADING("Mapping and binding"),
    {"map-by mapby", "POLICY",
     "slot, node, seq, rankfile:file=FILE, an OBJECT, or ppr:N:OBJECT. An OBJECT is socket (or "
     "package), numa, l3cache, l2cache, l1cache, core or hwthread. Suffixes: :PE=N, :SPAN, "
     ":NOLOCAL, :HWTCPUS, :OVERSUBSCRIBE, :PE-LIST=CORES.",
     JOB(TEXT, map_by)},
    {"rank-by rankby", "POLICY", "Number the ranks by slot, node, fill, span, or an OBJECT.",
     JOB(TEXT, rank_by)},
    {"bind-to bindto", "POLICY",
     "none or an OBJECT, with :overload-allowed to let ranks share CPUs. By default each rank gets "
     "an equal share of its host's cores, or the OBJECT that it was mapped to. cpu-list binds "
     "each rank to all of --cpu-list, and cpu-list:ordered to the next core in it.",
     JOB(TEXT, bind_to)},
    {"oversubscribe", "", "Allow more ranks than slots.", JOB(FLAG, oversubscribe)},
    {"nooversubscribe", "", "Never allow that, not even on this host alone.",
     JOB(FLAG, no_oversubscribe)},
    {"use-hwthread-cpus", "", "Count hardware threads as CPUs, not cores.",
     JOB(FLAG, use_hwthreads)},
    {"cpu-set cpu-list", "CORES", "Use only these cores of each host, such as 0-3,8.",
     JOB(TEXT, cpu_list)},
    {"rankfile rf", "FILE", "Take each rank's host and cores from FILE.", JOB(TEXT, rankfile)},
    {"ppr", "N:OBJECT", "As --map-by ppr:N:OBJECT.", JOB(TEXT, pattern)},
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
    {"prepend-rank l", "", "Start each line with [RANK] and a blank.", JOB(FLAG, prepend_rank)},
    {"timestamp-output", "", "Start each line with the time.", JOB(FLAG, timestamp_output)},
    {"merge-stderr-to-stdout", "", "Send the ranks' standard error to standard output.",
     JOB(FLAG, merge_stderr)},
    {"output-filename output-directory", "DIR", "Also write DIR/1/rank.N/stdout and stderr.",
     JOB(TEXT, output_directory)},
    {"output", "WHAT,...",
     "Any of tag, timestamp, merge, dir=DIR (as above), file=FILE (FILE.N.out and FILE.N.err) and "
     "nocopy (to the files only).",
     .kind = ORTE_OPTION_KEYWORDS, .keywords = outputs},
    {"timeout", "SECONDS",
     "End the job after this long, with status 110. The default is MPIEXEC_TIMEOUT, or none.",
     JOB(TEXT, timeout)},
    {"initial-errhandler", "fatal|abort|return",
     "The error handler of the predefined communicators, and of calls before MPI_Init.",
     .kind = ORTE_OPTION_PARAMETER, .parameter = "mpi_initial_errhandler"},
    {"with-ft", "ulfm|no",
     "With ulfm, the job goes on when ranks die or other hosts are lost, and MPI calls that needed "
     "them give errors.",
     .kind = ORTE_OPTION_PARAMETER, .parameter = "mpi_ft_enable"},
    {"disable-auto-cleanup", "", "As --with-ft ulfm.", .kind = ORTE_OPTION_PARAMETER,
     .parameter = "mpi_ft_enable", .implied = "ulfm"},
    {"runtime-options rtos", "WHAT,...",
     "Any of timeout=SECONDS, donotlaunch, fwd-environment and error-nonzero-status=BOOL.",
     .kind = ORTE_OPTION_KEYWORDS, .keywords = runtime_options},

    HEADING("Debugging and profiling"),
    {"check", "",
     "End the job at collectives or type signatures that do not match, and list leaked handles.",
     .kind = ORTE_OPTION_PARAMETER, .parameter = "mpi_check", .implied = "true"},
    {"get-stack-traces", "",
     "Add the ranks' stacks to the report at --timeout, at SIGQUIT and of a deadlock.",
     JOB(FLAG, get_stack_traces)},
    {"abort-on-deadlock", "", "End the job once a deadlock has been reported, with status 35.",
     .kind = ORTE_OPTION_PARAMETER, .parameter = "orte_abort_on_deadlock", .implied = "true"},
    {"debug-rank", "RANK", "Run that rank under gdb, which gets standard input and Ctrl-C.",
     JOB(COUNT, debug_rank)},
    {"debugger", "COMMAND", "What --debug-rank puts before the program, in place of gdb -q --args.",
     JOB(TEXT, debugger)},
    {"output-proctable", "[=FILE]",
     "List each rank's PID, host and program as the job starts, on standard error or in FILE.",
     JOB(TEXT, proctable_file), .implied = "-"},
    {"profile", "[=FILE]",
     "After the job, show where its time went. FILE.html also gets a page of that, and FILE.json "
     "the figures; give the option twice for both.",
     JOB(LIST, profiles), .implied = "-"},
    {"trace", "FILE", "Write a timeline of the MPI calls to FILE, for Perfetto.",
     JOB(TEXT, trace_file)},

    HEADING("Reports"),
    {"dry-run do-not-launch", "", "Show the map and start nothing.", JOB(FLAG, dry_run)},
    {"display-map display-devel-map display-diffable-map", "",
     "Show each rank's host before the job starts.", JOB(FLAG, display_map)},
    {"display-allocation display-devel-allocation", "", "Show the hosts and their slots.",
     JOB(FLAG, display_allocation)},
    {"report-bindings", "", "Show each rank's CPUs.", JOB(FLAG, report_bindings)},
    {"display", "WHAT,...", "Any of map, allocation and bind, as above.",
     .kind = ORTE_OPTION_KEYWORDS, .keywords = displays},
    {"report-transports display-comm display-comm-finalize", "",
     "After the job, show the ranks' ABI, and which transport carried what between them.",
     JOB(FLAG, report_transports)},
    {"report-pid", "FILE",
     "Write mpirun's process id to FILE; - is standard output, + standard error.",
     JOB(TEXT, pid_file)},
    {"q quiet", "", "Leave out mpirun's notices.", JOB(FLAG, quiet)},
    {"V version", "", "Show the version.", JOB(FLAG, version)},
    {"h help", "", "Show this help.", JOB(FLAG, help)},

    HEADING("Accepted, since the job runs the same without them"),
    {"report-state-on-timeout", "", "--timeout always shows what ranks wait for.", IGNORED},
    {"allow-run-as-root", "", "Root may always run a job.", IGNORED},
    {"disable-recovery", "", "It is off unless --with-ft turns it on.", IGNORED},
    {"leave-session-attached no-aggregate-help verbose v", "", "Every distinct message is shown.",
     IGNORED},
    {"parsable parseable p", "", "--version and --help have one form.", IGNORED},
    {"do-not-resolve hetero-nodes novm use-regexp", "", "Weft needs no hints about hosts.",
     IGNORED},
    {"enable-instant-on-support fwd-mpirun-port", "", "Ranks connect at first use.", IGNORED},
    {"noprefix no-app-prefix", "", "The daemon is always started by its full path.", IGNORED},
    {"app-pmix-prefix personality", "VALUE", "Weft has one PMIx and one kind of job.", IGNORED},
    {"tmpdir", "DIR", "A job has no session directory.", IGNORED},
    {"spawn-timeout", "SECONDS", "Starting a daemon has a deadline of its own.", IGNORED},

    HEADING("Without effect, with a notice"),
    {"report-child-jobs-separately", "", NO_CHILD_REPORTS, NOTICE},
    {"debug tv stop-in-app stop-in-init stop-on-exec", "", NO_DEBUGGER, NOTICE},
    {"xterm", "VALUE", NO_DEBUGGER, NOTICE},
    {"d debug-devel debug-daemons debug-daemons-file show-progress", "", NO_PROGRESS, NOTICE},
    {"continuous enable-recovery", "", NO_RECOVERY, NOTICE},
    {"max-restarts", "VALUE", NO_RECOVERY, NOTICE},
    {"dvm hnp ompi-server report-events report-uri", "URI", NO_SERVER, NOTICE},
    {"preload-binary s", "", "The program must be on every host.", NOTICE},
    {"preload-files", "FILE,...", "The files must be on every host.", NOTICE},
    {"launch-agent", "COMMAND", "--prefix says where the daemon is.", NOTICE,
     .harmless = "@(orted|prted)"},
    {"max-vm-size", "N", "--host chooses among the hosts.", NOTICE},
    {"cartofile cf", "FILE", "Each host reads its own topology.", NOTICE},
    {"display-topo", "[=HOSTS]", NO_TOPOLOGY, NOTICE},
    {"set-cwd-to-session-dir", "", "A job has no session directory; use --wdir.", NOTICE},
    {"index-argv-by-rank", "", "A rank finds its number in OMPI_COMM_WORLD_RANK.", NOTICE},
    {"append-env prepend-env", "NAME VALUE", "Give the whole value with -x.", NOTICE},
    {"forward-signals", "SIGNALS", "mpirun passes on USR1, USR2, TSTP and CONT.", NOTICE},
    {"stream-buffering", "N", "A rank's standard output is buffered by line; stdbuf changes that.",
     NOTICE, .harmless = "@(-1|1)"},
    {"xml", "", NO_XML, NOTICE},
    {"xml-file", "FILE", NO_XML, NOTICE},
    {"gpu-support memory-alloc-kinds", "VALUE", "Buffers must be in host memory.", NOTICE,
     .harmless = "@(0|false|mpi|system|mpi,system|system,mpi)"},
    {"pset", "NAME", "The process sets are mpi://WORLD and mpi://SELF.", NOTICE},
    {"soft", "", "A job gets all of its ranks or none.", NOTICE},
    {"arch file", "VALUE", "Open MPI gives it no meaning either.", NOTICE},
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
