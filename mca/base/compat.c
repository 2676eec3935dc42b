#include "mca/base/compat.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

#define ONE_ENGINE "Weft has one engine, ob1, and uses that"

static const struct mca_stand_in stand_ins[] = {
    {"btl", "vader", "sm", NULL, true},
    {"plm", "rsh", "ssh", NULL, true},
    {"ras", "tm", "pbs", NULL, true},
    {"plm", "isolated", "", NULL, false},
    {"pml", "ucx", "ob1", ONE_ENGINE, false},
    {"pml", "cm", "ob1", ONE_ENGINE, false},
    {"pml", "yalla", "ob1", ONE_ENGINE, false},
    {"coll", "basic", "tuned", NULL, false},
    {"coll", "libnbc", "tuned", NULL, false},
    {"coll", "self", "tuned", NULL, false},
    {"coll", "inter", "tuned", NULL, false},
    {"osc", "pt2pt", "rdma", NULL, false},
    {"osc", "ucx", "*", "Weft uses its own one-sided components", false},
};

const struct mca_stand_in *mca_compat_stand_in(const char *framework, const char *name,
                                               size_t length)
{
    for (size_t i = 0; i < opal_count_of(stand_ins); i++)
        if (!strcmp(stand_ins[i].framework, framework) && strlen(stand_ins[i].theirs) == length &&
            !strncasecmp(stand_ins[i].theirs, name, length))
            return &stand_ins[i];
    return NULL;
}

const char *mca_compat_vital(const char *framework)
{
    if (!strcmp(framework, "coll"))
        return "tuned";
    return strcmp(framework, "pml") ? NULL : "ob1";
}

static bool same_but_for(const char *prefix, const char *name, const char *other_prefix,
                         const char *other, size_t other_length)
{
    const size_t skip = strlen(prefix), other_skip = strlen(other_prefix);
    return !strncmp(name, prefix, skip) && other_length >= other_skip &&
           !memcmp(other, other_prefix, other_skip) &&
           strlen(name + skip) == other_length - other_skip &&
           !memcmp(name + skip, other + other_skip, other_length - other_skip);
}

bool mca_compat_same_name(const char *name, const char *other, size_t other_length)
{
    static const char *const prefixes[][2] = {
        {"", ""}, {"btl_vader_", "btl_sm_"}, {"plm_rsh_", "plm_ssh_"}, {"prte_", "orte_"}};
    /* Nearly every pair ends here, since an alias keeps the end of the name. */
    if (!*name || other_length == 0 || name[strlen(name) - 1] != other[other_length - 1])
        return false;
    for (size_t i = 0; i < opal_count_of(prefixes); i++)
        if (same_but_for(prefixes[i][0], name, prefixes[i][1], other, other_length) ||
            same_but_for(prefixes[i][1], name, prefixes[i][0], other, other_length))
            return true;
    return false;
}

/* Whole frameworks and components that Weft does without, then single settings of the others.
 * A wildcard inside a component of ours would hide misspellings, so those are few and narrow. */
static const char *const foreign[] = {
    "@(accelerator|allocator|backtrace|bml|compress|crcp|crs|dl|errmgr|ess|event|fbtl|fcoll)?(_*)",
    "@(filem|fs|gds|grpcomm|hook|if|io|iof|memheap|memory|mpool|mtl|op|part|patcher)?(_*)",
    "@(psec|pstat|ptl|reachable|regx|rml|rtc|schizo|scoll|sharedfp|shmem|smsc|spml)?(_*)",
    "@(sshmem|state|atomic|threads|timer|topo|vprotocol|common|oshmem|opal)?(_*)",
    "@(memchecker|memcpy|rte|snapc|sstore)?(_*)",
    "pmix?(_@(!(base_*)|base_@(async_modex|exchange_timeout|ldpath|verbose)))",
    "routed?(_@(base_verbose|*_priority))",
    "ompi_!(mca_*)",
    "@(hwloc|odls|rcache|rmaps|prefixes|cpu_type|initial_wdir|num_procs)",
    "btl_@(uct|ofi|usnic|smcuda|ugni|portals4)_*",
    "pml_@(ucx|cm|yalla|monitoring|v)_*",
    "coll_@(hcoll|ucc|fca|ml|adapt|basic|cuda|accelerator|ftagree|inter|libnbc|self|sync)_*",
    "osc_@(ucx|pt2pt|monitoring)_*",
    "@(ras_gridengine|ras_simulator|ras_lsf|rcache_grdma|rmaps_mindist|rmaps_resilient)_*",
    "@(odls|rcache|rmaps)_*_@(priority|verbose)",
    "@(coll_@(han|sm|tuned)|osc_@(rdma|sm)|pml_ob1)_@(priority|verbose)",
    "@(plm_@(rsh|slurm|ssh|tm)|ras_@(pbs|slurm|tm))_@(priority|verbose)",
    "btl_@(openib|self|sm|tcp|vader)_@(priority|verbose|bandwidth|latency|exclusivity|*flags)",
    "btl_@(openib|self|sm|tcp|vader)_@(?(rndv_)eager_limit|max_send_size|*rdma_pipeline_*)",
    "btl_@(openib|self|sm|tcp|vader)_@(free_list_@(inc|max|num)|@(get|put)_@(alignment|limit))",
    "btl_@(openib|self|sm|tcp|vader)_@(accelerator|cuda)_*",
    "btl_base_warn_@(component_unused|peer_error)",
    "btl_@(sm|vader)_@(backing_directory|fbox_*|max_inline_send|memcpy_limit|segment_size)",
    "btl_tcp_@(endpoint_cache|links|progress_thread|use_nagle|warn_all_unfound_interfaces)",
    "btl_tcp_port_@(min|range)_v6",
    "btl_openib_@(allow_*|warn_*|want_cuda_gdr|abort_not_enough_reg_mem|btls_per_lid)",
    "btl_openib_@(cq_size|max_btls)",
    "btl_openib_@(device_@(param_files|type)|eager_rdma_*|enable_*|rroce_enable)",
    "btl_openib_connect_udcm_recv_count",
    "btl_openib_@(ib_@(min_rnr_timer|rnr_retry|max_rdma_dst_ops|qp_ous_rd_atom)|ignore_locality)",
    "btl_openib_@(max_@(eager_rdma|inline_data|lmc)|use_@(eager_rdma|message_coalescing))",
    "btl_openib_@(buffer_alignment|*cq_poll_*|mpool_hints|poll_cq_batch|use_async_event_thread)",
    "coll_han_@(use_*|*_module|*_segsize|reproducible)",
    "coll_sm_@(comm_*|control_size|fragment_size|tree_degree)",
    "coll_tuned_*_algorithm_@(segmentsize|tree_fanout|chain_fanout|max_requests)",
    "coll_tuned_@(*_knomial_radix|init_*_fanout|*_@(small|intermediate|large)_msg|*_min_procs)",
    "hwloc_base_@(mem_alloc_policy|mem_bind_failure_action|verbose)",
    "mca_base_@(component_track_load_errors|suppress_override_warning|verbose)",
    "mpi_@(abort_delay|abort_print_stack|add_procs_cutoff|cuda_support|common_cuda_*|ft_*|spc_*)",
    "mpi_@(leave_pinned?(_pipeline)|oversubscribe|param_check|warn_on_fork)",
    "mpi_@(no_free_handles|show_handle_leaks|show_mpi_alloc_mem_leaks|event_tick_rate)",
    "odls_base_@(cutoff|max_threads|num_threads)",
    "oob_tcp_@(keepalive_*|listen_mode|max_recon_attempts|peer_*|rcvbuf|sndbuf|retry_delay)",
    "@(orte|prte)_@(app_num|bound_at_launch|ess_*|hnp_uri|local_daemon_uri|launch|num_nodes)",
    "@(orte|prte)_@(precondition_transports|*session_dir?(s)|?(local_|remote_)tmpdir_base)",
    "@(orte|prte)_@(base_help_aggregate|keep_fqdn_hostnames|leave_session_attached|debug*)",
    "@(orte|prte)_@(assume_same_shell|hetero_nodes|node_regex|retain_aliases|silence_shared_fs)",
    "@(orte|prte)_@(execute_quiet|fwd_mpirun_port|hostname_cutoff|no_vm|report_silent_errors)",
    "osc_@(rdma|sm)_@(backing_directory|acc_*|btls|mtls|buffer_size|locking_mode|max_attach)",
    "plm_@(rsh|ssh)_@(no_tree_spawn|assume_same_shell|disable_*|force_rsh|pass_*|delay)",
    "pml_ob1_@(free_list_*|*_pipeline_depth|max_rdma_per_request|use_all_rdma|unexpected_limit)",
    "@(pml_base_check_pml|plm_slurm_warning|ras_base_launch_orted_on_hn|rmaps_base_inherit)",
};

bool mca_compat_is_foreign(const char *name)
{
    for (size_t i = 0; i < opal_count_of(foreign); i++)
        if (fnmatch(foreign[i], name, FNM_EXTMATCH) == 0)
            return true;
    return false;
}
