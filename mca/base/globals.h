/* The parameters that belong to no framework. mca_init sets them; they are constant afterwards.
 * To add one, add a member here and a row in globals.c. */
#ifndef MCA_BASE_GLOBALS_H
#define MCA_BASE_GLOBALS_H

#include "mca/base/mca.h"

/* The choices of mpi_ft_enable from this one on turn it on. */
enum { MCA_FT_FIRST_ON = 4 };

/* The choices of mpi_initial_errhandler. */
enum mca_errhandler { MCA_ERRORS_ARE_FATAL, MCA_ERRORS_ABORT, MCA_ERRORS_RETURN, MCA_ERRHANDLERS };
OPAL_API extern const char *const mca_errhandler_names[];

struct mca_globals {
    /* The loader and the registry. */
    const char *component_path;
    const char *show_load_errors;
    const char *param_files;
    bool warn_unknown_params;

    /* mpirun's front end. */
    const char *env_list;
    const char *env_list_delimiter;
    bool forward_environment;
    const char *mapping_policy;
    const char *ranking_policy;
    const char *binding_policy;
    const char *cpu_list;
    const char *rankfile;
    const char *default_slots;
    bool no_local;
    bool use_hwthreads;
    bool oversubscribe;
    bool no_oversubscribe;
    bool report_bindings;
    bool tag_output;
    bool timestamp_output;
    bool merge_stderr;
    bool display_map;
    bool display_allocation;
    bool dry_run;
    bool quiet;

    /* The daemons. */
    double heartbeat_timeout;
    double grace;
    int radix;
    bool abort_on_non_zero_status;
    bool replace_libraries;
    int fault_tolerance;

    /* The MPI library. */
    const char *show_mca_params;
    size_t alloc_mem_shared_min;
    const char *name_folder;
    double port_timeout;
    int initial_errhandler; /* enum mca_errhandler, or that plus MCA_ERRHANDLERS for a short name */

    /* Debugging and profiling. */
    const char *stack_signals;
    bool abort_print_stack;
    double deadlock_timeout;
    bool abort_on_deadlock;
    bool check;
    bool show_handle_leaks;
    int monitoring;
    int trace_events;
};

OPAL_API extern struct mca_globals mca_globals;

#endif
