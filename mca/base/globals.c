#include "mca/base/globals.h"

#include <fnmatch.h>

#include "mca/base/private.h"
#include "opal/stack/stack.h"

struct mca_globals mca_globals;

static weft_status check_delimiter(const char *text, struct opal_reason *reason)
{
    return strlen(text) == 1 ? WEFT_OK
                             : opal_fail(reason, WEFT_ERR_INVALID, "expected one character");
}

static weft_status check_sources(const char *text, struct opal_reason *reason)
{
    /* fnmatch recurses for each word, hence the limit on the length. */
    if (strlen(text) < 64 && fnmatch("*(@(all|api|default|env?(iro?(nment))|file|0|1)?(,))", text,
                                     FNM_EXTMATCH | FNM_CASEFOLD) == 0)
        return WEFT_OK;
    return opal_fail(reason, WEFT_ERR_INVALID,
                     "expected all, default, file or enviro, with commas");
}

static weft_status check_signals(const char *text, struct opal_reason *reason)
{
    return opal_stack_parse_signals(text, &(uint32_t){0}, reason);
}

static const char *const fault_tolerances[] = {"no",  "false", "off", "0", "ulfm", "mpi",
                                               "yes", "true",  "on",  "1", NULL};

const char *const mca_errhandler_names[] = {"mpi_errors_are_fatal",
                                            "mpi_errors_abort",
                                            "mpi_errors_return",
                                            "fatal",
                                            "abort",
                                            "return",
                                            NULL};

const struct mca_param mca_global_params[] = {
    /* The loader and the registry. */
    {"mca_base_component_path", MCA_STRING, 7, &mca_globals.component_path, "",
     "Directories, separated by colons, to search for components before Weft's own",
     .aliases = "mca_component_path"},
    {"mca_base_component_show_load_errors", MCA_STRING, 7, &mca_globals.show_load_errors, "true",
     "Say why a component's file is skipped, unless this is false, 0 or none",
     .aliases = "mca_component_show_load_errors"},
    {"mca_base_param_files", MCA_STRING, 4, &mca_globals.param_files, "",
     "Files, separated by commas and strongest first, to read in place of the user's and the "
     "site's; none reads neither",
     .aliases = "mca_param_files"},
    {"mca_base_warn_unknown_params", MCA_BOOL, 4, &mca_globals.warn_unknown_params, "true",
     .help = "Warn of settings that name no parameter, or one of Open MPI's that Weft cannot obey"},

    /* mpirun's front end. */
    {"mca_base_env_list", MCA_STRING, 3, &mca_globals.env_list, "",
     .help = "Variables to give every rank, as with -x: A;B=1"},
    {"mca_base_env_list_delimiter", MCA_STRING, 3, &mca_globals.env_list_delimiter, ";",
     .help = "The character that separates the entries of mca_base_env_list",
     .check = check_delimiter},
    {"orte_forward_environment", MCA_BOOL, 3, &mca_globals.forward_environment, "false",
     "Give ranks on other hosts the whole of mpirun's environment",
     .aliases = "prte_fwd_environment"},
    {"rmaps_base_mapping_policy", MCA_STRING, 2, &mca_globals.mapping_policy, "",
     "The default for --map-by",
     .aliases = "rmaps_default_mapping_policy,rmaps_base_schedule_policy,mapby,map_by"},
    {"rmaps_base_ranking_policy", MCA_STRING, 2, &mca_globals.ranking_policy, "",
     "The default for --rank-by", .aliases = "rmaps_default_ranking_policy,rankby,rank_by"},
    {"hwloc_base_binding_policy", MCA_STRING, 2, &mca_globals.binding_policy, "",
     "The default for --bind-to", .aliases = "hwloc_default_binding_policy,bindto,bind_to"},
    {"hwloc_base_cpu_list", MCA_STRING, 3, &mca_globals.cpu_list, "", "The default for --cpu-set",
     .aliases = "hwloc_base_cpu_set,hwloc_base_slot_list,hwloc_default_cpu_list"},
    {"orte_rankfile", MCA_STRING, 3, &mca_globals.rankfile, "", "The default for --rankfile",
     .aliases = "rmaps_rank_file_path"},
    {"orte_set_default_slots", MCA_STRING, 3, &mca_globals.default_slots, "cores",
     .help = "The slots of a host that declares none: a number, or one for each of its cores, "
             "hwthreads, numas or sockets"},
    {"rmaps_base_no_schedule_local", MCA_BOOL, 3, &mca_globals.no_local, "false",
     .help = "As --nolocal"},
    {"hwloc_base_use_hwthreads_as_cpus", MCA_BOOL, 3, &mca_globals.use_hwthreads, "false",
     .help = "As --use-hwthread-cpus"},
    {"rmaps_base_oversubscribe", MCA_BOOL, 1, &mca_globals.oversubscribe, "false",
     .help = "As --oversubscribe"},
    {"rmaps_base_no_oversubscribe", MCA_BOOL, 3, &mca_globals.no_oversubscribe, "false",
     .help = "As --nooversubscribe"},
    {"hwloc_base_report_bindings", MCA_BOOL, 3, &mca_globals.report_bindings, "false",
     .help = "As --report-bindings"},
    {"orte_tag_output", MCA_BOOL, 3, &mca_globals.tag_output, "false", "As --tag-output",
     .aliases = "iof_tag_output"},
    {"orte_timestamp_output", MCA_BOOL, 3, &mca_globals.timestamp_output, "false",
     "As --timestamp-output", .aliases = "iof_timestamp_output"},
    {"iof_base_redirect_app_stderr_to_stdout", MCA_BOOL, 3, &mca_globals.merge_stderr, "false",
     .help = "As --merge-stderr-to-stdout"},
    {"rmaps_base_display_map", MCA_BOOL, 3, &mca_globals.display_map, "false", "As --display-map",
     .aliases = "rmaps_base_display_devel_map,rmaps_base_display_diffable_map"},
    {"ras_base_display_alloc", MCA_BOOL, 3, &mca_globals.display_allocation, "false",
     "As --display-allocation",
     .aliases = "ras_base_display_devel_alloc,orte_display_alloc,orte_display_devel_alloc"},
    {"orte_do_not_launch", MCA_BOOL, 3, &mca_globals.dry_run, "false", .help = "As --dry-run"},
    {"orte_execute_quiet", MCA_BOOL, 3, &mca_globals.quiet, "false", .help = "As --quiet"},

    /* The daemons. */
    {"orte_heartbeat_timeout", MCA_SECONDS, 3, &mca_globals.heartbeat_timeout, "10",
     .help = "A host that has been silent for this long is lost; 0 turns heartbeats off"},
    {"odls_base_sigkill_timeout", MCA_SECONDS, 3, &mca_globals.grace, "1",
     .help = "The time that ranks get after each signal when a job is ended, before SIGKILL"},
    {"routed_radix", MCA_INT, 6, &mca_globals.radix, "32",
     "How many daemons hang below each in the routing tree", .min = 1, .max = 65536,
     .aliases = "rml_base_radix"},
    {"orte_abort_on_non_zero_status", MCA_BOOL, 3, &mca_globals.abort_on_non_zero_status, "true",
     "End the job when a rank exits with an error, even if no other rank waits for it",
     .aliases = "state_base_error_non_zero_exit"},
    {"mpi_ft_enable", MCA_ENUM, 2, &mca_globals.fault_tolerance, "no",
     .help = "As --with-ft: the job outlives its ranks, and hosts other than mpirun's",
     .choices = fault_tolerances},
    {"mpi_initial_errhandler", MCA_ENUM, 3, &mca_globals.initial_errhandler, "mpi_errors_are_fatal",
     .help = "As --initial-errhandler", .choices = mca_errhandler_names},
    {"mpi_replace_libraries", MCA_BOOL, 2, &mca_globals.replace_libraries, "true",
     .help = "Have mpirun run programs that were built for Open MPI, MPICH or Intel MPI on Weft"},

    /* The MPI library. */
    {"mpi_name_folder", MCA_STRING, 3, &mca_globals.name_folder, "",
     .help = "Where a user's jobs find each other's published names; by default ~/.weft/names. "
             "Only that user may have access to it."},
    {"mpi_port_timeout", MCA_SECONDS, 3, &mca_globals.port_timeout, "600",
     .help = "Seconds for which MPI_Comm_connect waits to be accepted; 0 for no limit."},
    {"mpi_show_mca_params", MCA_STRING, 3, &mca_globals.show_mca_params, "",
     .help = "Have rank 0 list the parameters from these sources: all, default, file, enviro",
     .check = check_sources},
    {"mpi_alloc_mem_shared_min", MCA_SIZE, 4, &mca_globals.alloc_mem_shared_min, "64k",
     .help = "From this size on, the host's other ranks can map a buffer from MPI_Alloc_mem; 0 "
             "keeps all buffers private"},

    /* Debugging and profiling. */
    {"opal_signal", MCA_STRING, 3, &mca_globals.stack_signals, "4,6,7,8,11",
     .help = "The signals on which a rank shows its stack, unless the program catches them; with "
             "none, Weft installs no handler",
     .check = check_signals},
    {"mpi_abort_print_stack", MCA_BOOL, 3, &mca_globals.abort_print_stack, "true",
     "Show the stack at a fatal MPI error; if this is set, also at MPI_Abort",
     .aliases = "opal_abort_print_stack"},
    {"orte_deadlock_timeout", MCA_SECONDS, 3, &mca_globals.deadlock_timeout, "30",
     .help = "Report a deadlock once every rank has waited this long in vain; 0 never does"},
    {"orte_abort_on_deadlock", MCA_BOOL, 3, &mca_globals.abort_on_deadlock, "false",
     .help = "As --abort-on-deadlock"},
    {"mpi_check", MCA_BOOL, 3, &mca_globals.check, "false",
     .help = "As --check. All ranks need the same value"},
    {"mpi_show_handle_leaks", MCA_BOOL, 3, &mca_globals.show_handle_leaks, "false",
     .help = "List the requests and handles that are left at the end, as --check does"},
    {"pml_monitoring_enable", MCA_INT, 3, &mca_globals.monitoring, "0",
     .help = "Any value but 0 is as --profile"},
    {"mpi_trace_events", MCA_INT, 4, &mca_globals.trace_events, "1000000",
     "The events that --trace keeps of a job. Each rank gets its share, and at least 256",
     .min = 256, .max = 10000000},
    {0}};
