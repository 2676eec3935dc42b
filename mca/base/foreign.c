#include "mca/base/foreign.h"

#include <fnmatch.h>
#include <string.h>

#include "opal/base.h"

enum { NAME_LENGTH_MAX = 127 };

#define LIBRARY .kind = MCA_FOREIGN_LIBRARY
#define LAUNCHER .kind = MCA_FOREIGN_LAUNCHER
#define ORTE "@(orte|prte)_"
#define OUR_BTLS "btl_@(ofi|openib|self|sm|tcp|vader)_"
#define THEIR_COMPONENTS                                                                          \
    "openib|self|sm|tcp|vader|ofi|uct|usnic|smcuda|adapt|han|inter|tuned|hcoll|ucc|rdma|ucx|ob1|" \
    "v|ompio|"                                                                                    \
    "rsh|ssh|slurm|tm|pbs|lsf|gridengine"

#define OWN_LOGGING "Weft logs by framework, as with btl_base_verbose and plm_base_verbose"
#define NO_RECOVERY "no rank is restarted; with --with-ft ulfm the others outlive it"
#define OWN_DETECTOR "the daemons detect failures, within orte_heartbeat_timeout"
#define NO_DEVICES "buffers must be in host memory"
#define OWN_COLLECTIVES "Weft runs its own collectives; coll_tuned_* chooses among their algorithms"

/* Parameters that can ask for something which the user would then miss. */
static const struct mca_foreign noticed[] = {
    /* Not every name that ends so: btl_bsae_verbose is a misspelling. */
    {"@(!(@(btl|coll|io|oob|osc|plm|pml|ras)_*)|*_@(" THEIR_COMPONENTS ")?(_*))_verbose", LIBRARY,
     OWN_LOGGING, "@(-1|0|false|none|error|stderr)"},
    {ORTE "?(progress_thread_)debug", LAUNCHER, OWN_LOGGING, "@(-1|0|false)"},
    {"@(pml|coll|osc)_monitoring_*", LIBRARY, "mpirun --profile=FILE.json saves the figures", NULL},
    {"@(mpi_spc_*|ompi_timing|rcache_grdma_print_stats|btl_usnic_stats)", LIBRARY,
     "Weft keeps no such statistics", NULL},
    {"@(ompi_display_comm|hook_comm_method_display)", LIBRARY,
     "mpirun --report-transports shows the transports", NULL},
    {"mpi_ft_reliable_bcast", LIBRARY, OWN_DETECTOR, "1"},
    {"mpi_ft_detector_@(period|timeout)", LIBRARY, OWN_DETECTOR, "@(3|10)?(.0|.000000)"},
    {"mpi_ft_!(enable)", LIBRARY, OWN_DETECTOR, NULL},
    {"@(vprotocol|crs|crcp|pml_v_vprotocol|pml?(_base)_wrapper)", LIBRARY,
     "Weft logs no messages and takes no checkpoints", "^*"},
    {"@(opal|prte)_stacktrace_output", LIBRARY, "stacks go to standard error", "stderr"},
    {"@(mpi|opal)_abort_delay", LIBRARY, "an abort ends the job at once", NULL},
    {"mpi_show_mpi_alloc_mem_leaks", LIBRARY, "Weft lists only leaked handles", NULL},
    {"mpi_show_mca_params_file", LIBRARY, "mpi_show_mca_params prints on standard error", NULL},
    {"@(mpi_cuda_support|opal_cuda_support|btl_openib_want_cuda_gdr)", LIBRARY, NO_DEVICES, NULL},
    {"accelerator", LIBRARY, NO_DEVICES, "@(^*|null)"},
    {"mtl", LIBRARY, "Weft's transports are the btl components", "^*"},
    {"hwloc_@(base|default)_mem_alloc_policy", LIBRARY,
     "Weft binds CPUs, not memory; put numactl before the program", NULL},
    {"@(opal|prte)_set_max_sys_limits", LIBRARY, "set the limits with ulimit", NULL},
    {"@(ess_base|ompi)_stream_buffering", LIBRARY, "put stdbuf before the program",
     "@(-1|default)"},
    {"mca_base_@(override_param_file|param_file_path?(_force))", LIBRARY,
     "WEFT_SYSCONFDIR and mca_base_param_files say where the files are", NULL},
    {"mca_?(base_)component_disable_dlopen", LIBRARY, "Weft's components are shared objects", NULL},
    {"mca_base_abort_on_load_error", LIBRARY, "a component that is asked for by name must load",
     NULL},
    {"btl_base_@(include|exclude)", LIBRARY, "the parameter btl chooses the transports", NULL},
    {"opal_leave_pinned", LIBRARY, "use mpi_leave_pinned", "@(-1|auto)"},
    {"btl_tcp_links", LIBRARY, "two ranks share one connection", "1"},
    {"btl_tcp_progress_thread", LIBRARY, "mpi_async_progress gives progress on every transport",
     NULL},
    {"btl_tcp_port_@(min|range)_v6", LIBRARY, "the _v4 parameters set the ports of IPv6 too",
     "@(1024|64511)"},
    {"btl_openib_@(ipaddr|cpc)_exclude", LIBRARY, "name those to use in the _include parameter",
     NULL},
    {"btl_openib_@(enable_apm_*|max_hw_msg_size)", LIBRARY, "btl openib has no such feature", NULL},
    {"btl_openib_device_type", LIBRARY, "btl_openib_if_include chooses the devices", "all"},
    {"coll_@(hcoll|ucc|fca)_enable", LIBRARY, OWN_COLLECTIVES, NULL},
    {"coll_@(libnbc_*|han_use_*)_algorithm", LIBRARY, OWN_COLLECTIVES, "@(0|ignore|default)"},
    {"coll_han_@(*dynamic*rules*)", LIBRARY, OWN_COLLECTIVES, NULL},
    {"coll_sync_barrier_*", LIBRARY, "Weft adds no barriers between collectives", NULL},
    {"coll_tuned_*_algorithm_segmentsize", LIBRARY,
     "coll_tuned_segment_size serves every collective", NULL},

    {"mca_base_@(envar|param)_file_prefix", LAUNCHER, "use --tune", NULL},
    {"@(rmaps_base_by@(core|node|slot)|rmaps_base_cpus_per_@(proc|rank))", LAUNCHER,
     "use --map-by or rmaps_base_mapping_policy", NULL},
    {"rmaps_@(base|ppr)_@(pernode|n_pernode|n_persocket|pattern)", LAUNCHER,
     "use --map-by ppr:N:OBJECT or rmaps_base_mapping_policy", NULL},
    {"hwloc_base_bind_to_@(core|socket)", LAUNCHER, "use --bind-to or hwloc_base_binding_policy",
     NULL},
    {"@(rmaps_dist_device|rmaps_resilient_fault_grp_file)", LAUNCHER,
     "Weft has no such mapper; a rankfile can place each rank", NULL},
    {"rmaps_rank_file_physical", LAUNCHER, "a rankfile's cores have their logical numbers", NULL},
    {"@(*_topo_file|rmaps_base_topology|ras_simulator_@(num_nodes|topo*)|ras_testrm_hostfile)",
     LAUNCHER, "try a made-up machine with --dry-run and HWLOC_XMLFILE", NULL},
    {"ras_base_multiplier", LAUNCHER, "each host gets one daemon", "1"},
    {"rmaps_base_display_topo_with_map", LAUNCHER, "hwloc's lstopo shows a topology", NULL},
    {"display", LAUNCHER, "use --display", NULL},
    {"@(rtos|runtime_options)", LAUNCHER, "use --runtime-options", NULL},
    {ORTE "@(default_dash_host|max_vm_size|soft_locations)", LAUNCHER,
     "--host and orte_default_hostfile choose the hosts", "@(-1|0|false)"},
    {"@(prte_set_default_slots_override|ras_pbs_smp|ras_slurm_@(enable_*|use_entire_allocation))",
     LAUNCHER, "the hosts and slots are those that the scheduler gave", NULL},
    {ORTE "strip_prefix", LAUNCHER, "hosts keep their names as written", NULL},
    {ORTE "@(enable_recovery|max_restarts)", LAUNCHER, NO_RECOVERY, NULL},
    {"state_base_@(recoverable|max_restarts|continuous|notify_errors|autorestart)", LAUNCHER,
     NO_RECOVERY, NULL},
    {ORTE "allowed_exit_without_sync", LAUNCHER, "a rank that has called MPI_Init must finalize",
     NULL},
    {"@(orte_fork_agent|odls_base_exec_agent)", LAUNCHER, "put the command before the program",
     NULL},
    {ORTE "launch_agent", LAUNCHER, "--prefix says where the daemon is", "@(orted|prted)"},
    {"plm_@(rsh|ssh)_@(chdir|pass_libpath)", LAUNCHER, "use --wdir and -x LD_LIBRARY_PATH", NULL},
    {"plm_@(rsh|ssh)_delay", LAUNCHER, "plm_rsh_num_concurrent paces the logins", NULL},
    {"@(orte_daemon_cores|prte_daemon_cores|p@(rte|mix)_progress_thread_cpus)", LAUNCHER,
     "the daemons are not bound", NULL},
    {"ess_@(base|hnp)_forward_signals", LAUNCHER, "mpirun passes on USR1, USR2, TSTP and CONT",
     "all"},
    {"odls_base_signal_direct_children_only", LAUNCHER, "signals reach a rank's children too",
     NULL},
    {"@(orte_xml_@(file|output)|iof_xml_output|orte_xterm)", LAUNCHER,
     "output is passed on as it is", NULL},
    {ORTE "@(debug_daemons?(_file)|report_launch_progress|show_resolved_nodenames|daemon_spin)",
     LAUNCHER, "plm_base_verbose follows a launch", NULL},
    {"@(state_base_show_launch_progress|ras_gridengine_show_jobid)", LAUNCHER,
     "plm_base_verbose follows a launch", NULL},
    {ORTE "@(output_debugger_proctable|debugger_*|in_parallel_debugger)", LAUNCHER,
     "--output-proctable lists the ranks, and debuggers read the MPIR table", NULL},
    {"@(orte_@(server|report_events)|ess_singleton_server)", LAUNCHER,
     "mpirun talks to no other server or tool", NULL},
};

/* The rest tune or choose among parts that Weft does without, or are set by Open MPI's mpirun for
 * its own use. Whole frameworks and components come first, then single parameters of the others.
 * A wildcard inside a component of ours would hide misspellings, so those are few and narrow. */
static const char *const quiet[] = {
    "@(accelerator|allocator|backtrace|bml|compress|crcp|crs|dl|errmgr|ess|event|fbtl|fcoll)?(_*)",
    "@(filem|fs|gds|grpcomm|hook|if|iof|memheap|memory|mpool|mtl|op|part|patcher)?(_*)",
    "@(psec|pstat|ptl|reachable|regx|rml|rtc|schizo|scoll|sharedfp|shmem|smsc|spml)?(_*)",
    "@(sshmem|state|atomic|threads|timer|topo|vprotocol|common|oshmem|opal)?(_*)",
    "@(memchecker|memcpy|rte|snapc|sstore|prtebacktrace|prtedl|prtereachable)?(_*)",
    "pmix?(_@(!(base_*)|base_@(async_modex|exchange_timeout|ldpath)))",
    "routed?(_*_priority)",
    "ompi_!(mca_*)",
    "@(hwloc|odls|rcache|rmaps|prefixes|cpu_type|initial_wdir|num_procs)",
    "btl_@(uct|usnic|smcuda|ugni|portals4)_*",
    "pml_@(ucx|cm|yalla|v)_*",
    "coll_@(hcoll|ucc|fca|ml|adapt|basic|cuda|accelerator|ftagree|inter|libnbc|self|sync)_*",
    "osc_@(ucx|pt2pt)_*",
    "io_@(ompio|romio*|base_freelist)_*",
    "@(ras_simulator|rcache_grdma|rmaps_mindist|rmaps_resilient)_*",
    "@(odls|rcache|rmaps|plm|ras)_*_priority",
    "@(coll_@(han|sm|tuned)|osc_@(rdma|sm)|pml_ob1)_priority",
    OUR_BTLS "@(priority|bandwidth|latency|exclusivity|*flags)",
    OUR_BTLS "@(?(rndv_)eager_limit|max_send_size|*rdma_pipeline_*)",
    OUR_BTLS "@(free_list_@(inc|max|num)|@(get|put)_@(alignment|limit))",
    OUR_BTLS "@(accelerator|cuda)_*",
    "btl_base_@(warn_component_unused|warn_peer_error|thread_multiple_override)",
    "btl_@(sm|vader)_@(backing_directory|fbox_*|max_inline_send|memcpy_limit|segment_size)",
    "btl_tcp_@(endpoint_cache|use_nagle|warn_all_unfound_interfaces)",
    "btl_ofi_@(disable_@(hmem|inject|sep)|mode|num_@(contexts_per_module|cq_read)|progress_*|rd_"
    "num)",
    "btl_openib_@(allow_*|warn_*|abort_not_enough_reg_mem|btls_per_lid|have_fork_support)",
    "btl_openib_@(cq_size|max_btls|psn|rcache|reg_mru_len)",
    "btl_openib_@(device_param_files|eager_rdma_@(num|poll_ratio)|enable_srq_resize|rroce_enable)",
    "btl_openib_connect_@(udcm_recv_count|*_priority|rdmacm_*)",
    "btl_openib_@(ib_@(min_rnr_timer|rnr_retry|max_rdma_dst_ops|qp_ous_rd_atom)|ignore_locality)",
    "btl_openib_@(max_@(inline_data|lmc)|use_message_coalescing)",
    "btl_openib_@(buffer_alignment|*cq_poll_*|mpool_hints|poll_cq_batch|use_async_event_thread)",
    "coll_han_@(use_simple_*|*_module|*_segsize|reproducible|max_dynamic_errors)",
    "coll_sm_@(comm_*|control_size|fragment_size|tree_degree|info_num_procs|shared_mem_used_data)",
    "coll_tuned_*_algorithm_@(count|tree_fanout|chain_fanout|max_requests)",
    "coll_tuned_@(*_knomial_radix|init_*_fanout|*_@(small|intermediate|large)_msg|*_min_procs)",
    "hwloc_@(base|default)_mem_bind_failure_action",
    "mca_base_@(component_track_load_errors|suppress_override_warning|env_list_internal)",
    "mpi_@(add_procs_cutoff|common_cuda_*|built_with_*|compat_mpi3|dynamics_enabled)",
    "mpi_@(leave_pinned_pipeline|oversubscribe|param_check|warn_on_fork|pmix_connect_timeout)",
    "mpi_@(no_free_handles|event_tick_rate|@(have|use)_sparse_group_storage)",
    "odls_@(base_@(cutoff|max_threads|num_threads)|default_maxfd)",
    "oob_tcp_@(keepalive_*|listen_mode|max_recon_attempts|peer_*|rcvbuf|sndbuf|retry_delay)",
    ORTE "@(app_num|bound_at_launch|ess_*|@(hnp|parent|local_daemon)_uri|launch|num_nodes)",
    ORTE "@(precondition_transports|*session_dir?(s)|?(local_|remote_)tmpdir_base)",
    ORTE "@(base_help_aggregate|keep_fqdn_hostnames|leave_session_attached|base_user_debugger)",
    ORTE "@(assume_same_shell|hetero_nodes|node_regex|retain_aliases|silence_shared_fs)",
    ORTE "@(fwd_mpirun_port|hostname_@(cutoff|alias_index)|no_vm|report_silent_errors)",
    ORTE
    "@(@(coll|mgmt)_transports|cpu_@(model|type)|daemon_fail?(_delay)|do_not_@(barrier|resolve))",
    ORTE "@(enable_instant_on_support|map_stddiag_to_std@(err|out)|report_child_jobs_separately)",
    ORTE "@(stat_history_size|timeout_for_stack_trace|signal|net_private_ipv4|bind_progress_*)",
    "osc_@(rdma|sm)_@(backing_directory|acc_*|btls|mtls|buffer_size|locking_mode|max_attach)",
    "osc_rdma_@(no_locks|network_max_amo|minimum_memory_alignment)",
    "plm_@(rsh|ssh)_@(no_tree_spawn|assume_same_shell|pass_environ_mca_params)",
    "plm_@(rsh|ssh)_@(daemonize_@(qrsh|llspawn)|disable_llspawn)",
    "pml_ob1_@(free_list_*|*_pipeline_depth|max_@(rdma_per_request|send_per_range)|use_all_rdma)",
    "pml_@(ob1_@(unexpected_limit|allocator|accelerator_*)|base_@(check_pml|bsend_allocator))",
    "@(plm_slurm_warning|plm_base_node_regex_threshold|rmaps_@(base|default)_inherit)",
    "ras_@(base_launch_orted_on_hn|slurm_@(config_file|dyn_allocate_timeout))",
};

static bool fits(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

const struct mca_foreign *mca_foreign_find(const char *name)
{
    static const struct mca_foreign alias = {
        "@(mpi_leave_pinned|@(mtl|opal_common)_ofi_provider_@(in|ex)clude)",
        .kind = MCA_FOREIGN_ALIAS};
    static const struct mca_foreign without_effect = {"*", LIBRARY};
    /* Some patterns take quadratic time, and a line can have 64 KiB. */
    if (strlen(name) > NAME_LENGTH_MAX)
        return NULL;
    if (fits(alias.names, name))
        return &alias;
    for (size_t i = 0; i < opal_count_of(noticed); i++)
        if (fits(noticed[i].names, name))
            return &noticed[i];
    for (size_t i = 0; i < opal_count_of(quiet); i++)
        if (fits(quiet[i], name))
            return &without_effect;
    return NULL;
}
