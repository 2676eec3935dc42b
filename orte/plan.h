/* A job, as mpirun's front end hands it to the launcher. The front end owns all of it, and it lasts
 * until orte_launch returns. Lists of strings are never NULL, and end with NULL. */
#ifndef ORTE_PLAN_H
#define ORTE_PLAN_H

#include "opal/log.h"

/* What mpirun exits with when no rank has decided it. */
enum { ORTE_EXIT_FAILURE = 1, ORTE_EXIT_TIMEOUT = 110, ORTE_EXIT_NOT_FOUND = 127 };
enum { ORTE_EXIT_DEADLOCK = 35 }; /* EDEADLK, as 110 is ETIMEDOUT */

/* The objects that ranks are mapped and bound to, largest first. */
enum orte_level {
    ORTE_PACKAGE,
    ORTE_NUMA,
    ORTE_L3CACHE,
    ORTE_L2CACHE,
    ORTE_L1CACHE,
    ORTE_CORE,
    ORTE_HWTHREAD,
    ORTE_LEVELS
};

/* How many of each a host lets this job use: at least 1, or all 0 while that is unknown. */
struct orte_shape {
    uint32_t count[ORTE_LEVELS];
};

struct orte_host {
    const char *name;  /* as the user wrote it, without brackets; never starts with '-' */
    const char *login; /* NULL for the agent's default */
    uint16_t port;     /* 0 for the agent's default */
    uint32_t part;     /* as in struct ras_host; not sent to the daemons */
    struct orte_shape shape;
    uint32_t slots;      /* set with the ranks */
    uint32_t rank_count; /* likewise; it may be 0 */
};

struct orte_app {
    char **argv;      /* argv[0] as typed: each host looks for it in `path`, PATH, then `wdir` */
    char **env;       /* "NAME=value" for every host, or "NAME" to remove one; a later one wins */
    const char *wdir; /* absolute */
    bool wdir_given;  /* if not, a host that lacks `wdir` uses the home directory */
    const char *path; /* --path: directories separated by colons, or NULL */
    uint32_t first_rank, rank_count; /* set with the ranks */
};

struct orte_rank {
    uint32_t host;    /* an index into `hosts` */
    uint32_t app;     /* an index into `apps` */
    const char *cpus; /* a rankfile's "slot=" text for orte_bind, or NULL */
};

enum { ORTE_STDIN_NONE = -1, ORTE_STDIN_ALL = -2 };

struct orte_output {
    bool tag;              /* "[1,RANK]<stdout>:" before each line */
    bool rank;             /* "[RANK] " before each line, and after any other prefix */
    bool timestamp;        /* the time before each line */
    bool merge_stderr;     /* the ranks' standard error goes to standard output */
    const char *directory; /* absolute, or NULL: D/1/rank.N/stdout and stderr */
    const char *file;      /* absolute, or NULL: F.N.out and F.N.err */
    bool files_only;       /* no copy on mpirun's own output */
};

struct orte_mapping;

struct orte_plan {
    struct orte_host *hosts; /* hosts[0] is always mpirun's own, with or without ranks */
    uint32_t host_count;
    uint32_t idle_count; /* further hosts, behind those, which only spawned jobs will use */
    struct orte_app *apps;
    uint32_t app_count;

    /* NULL if the map depends on the shape of other hosts. The launcher then starts every host's
     * daemon, stores the shape that each reports, and calls `place`, which sets the ranks or logs
     * why it cannot. If the ranks are there from the start, every host but the first has some. */
    struct orte_rank *ranks;
    uint32_t rank_count;
    uint32_t universe_size; /* set with the ranks */
    weft_status (*place)(struct orte_plan *plan);
    const struct orte_mapping *mapping; /* which spawned jobs start from */

    const char *binding;      /* opaque text for orte_machine_open on each host */
    const char *head_binding; /* the same for mpirun's host; not sent to the daemons */

    /* "NAME=value": the parameters that mpirun resolved. They go into the environment of every
     * daemon before its mca_init, and of every rank, under the app's `env`. */
    char **settings;
    /* Remote ranks get these as well, under `settings`: mpirun's OMPI_* and WEFT_* variables, or
     * its whole environment if the user asked for that. */
    char **forwarded;

    const char *prefix; /* where Weft is installed on the other hosts; never NULL */
    struct orte_output output;
    int64_t stdin_rank; /* a rank of the job, or ORTE_STDIN_* */
    double timeout;     /* in seconds; 0 for none */
    bool report_bindings;
    bool report_transports;
    bool quiet;     /* leave out mpirun's own notices */
    bool has_owner; /* there is no job but those that mpirun's parent will spawn */

    /* Debugging and profiling. Daemons learn of the files only whether there is a trace. */
    char **debugger; /* NULL, or what goes before the program of `debug_rank` in the first job */
    uint32_t debug_rank;
    bool get_stack_traces, profile;
    const char *proctable_file, *html_file, *json_file, *trace_file; /* each may be NULL */
};

/* Runs the job and returns mpirun's exit status. mca_init has been called, no thread started. */
int orte_launch(struct orte_plan *launched);

#endif
