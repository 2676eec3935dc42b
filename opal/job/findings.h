/* What a rank finds out about itself and tells Weft's mpirun: that it seems stuck, what it has
 * leaked, and where its time went. Both are of one release. Any thread. */
#ifndef OPAL_JOB_FINDINGS_H
#define OPAL_JOB_FINDINGS_H

#include "opal/name.h"

enum opal_finding {
    OPAL_FINDING_IDLE,    /* no body: it has waited for long, and nothing has happened */
    OPAL_FINDING_STALL,   /* struct opal_stall, before the answer to an inquiry */
    OPAL_FINDING_REMARK,  /* text: a line of detail, a headline, and further lines */
    OPAL_FINDING_PROFILE, /* struct opal_profile, its sites, its events and its strings */
    OPAL_FINDING_TRAFFIC, /* an array of struct opal_job_traffic */
    /* These two come from a rank's daemon. */
    OPAL_FINDING_STACK, /* text: the frames that an inquiry has asked for */
    OPAL_FINDING_PIDS,  /* for each of the host's ranks of a job: its number, PID and program */
    OPAL_FINDINGS
};

/* Set when the process joins its job, and constant once MPI has started. */
struct opal_mpirun_wishes {
    bool listens; /* the launcher is Weft's mpirun */
    bool profile, trace;
};
OPAL_API extern struct opal_mpirun_wishes opal_mpirun_wishes;

/* Does not wait. False if there is no such mpirun, or no memory. */
OPAL_API bool opal_job_tell(enum opal_finding kind, const void *body, size_t length);

enum { OPAL_STALL_PEERS = 8, OPAL_STALL_WORLDS = 16, OPAL_CALL_NAME_MAX = 48 };

/* A rank in which nothing can happen, unless another process acts. */
struct opal_stall {
    uint64_t stamp;      /* differs if anything has happened since an earlier answer */
    uint64_t collective; /* tells apart the communicators of collective calls; or 0 */
    uint32_t is_in_fence, peer_count, world_count, unused;
    struct opal_name peers[OPAL_STALL_PEERS]; /* some of those that it waits for */
    uint64_t worlds[OPAL_STALL_WORLDS];       /* all others that it is connected to */
    char call[OPAL_CALL_NAME_MAX];
};

/* Bin i of the sizes holds those that take i bits. */
enum { OPAL_SIZE_BINS = 65, OPAL_CPU_WORDS = 16 };

struct opal_profile {
    uint64_t began_ns; /* by the wall clock */
    uint64_t length_ns, inside_ns;
    uint64_t unexpected, longest_queue;
    uint64_t sizes[OPAL_SIZE_BINS];
    uint64_t cpus[OPAL_CPU_WORDS]; /* that it may run on */
    uint32_t site_count, event_count;
    uint32_t has_adapter, unused; /* an RDMA device of its host has an active port */
};

/* The calls of one name, from one place, on the communicators of one name. */
struct opal_profile_site {
    uint64_t count, bytes, ns;
    uint64_t offset;                   /* of the return address in `file` */
    uint32_t call, file, comm, unused; /* offsets among the strings */
};

enum { OPAL_MIXED_SITES = UINT16_MAX };

/* One call, or several short ones that followed each other. */
struct opal_profile_event {
    uint64_t start, end; /* nanoseconds since `began_ns` */
    uint64_t bytes, count;
    int32_t peer;  /* negative if there is none */
    uint16_t site; /* an index, or OPAL_MIXED_SITES */
    uint16_t thread;
};

#endif
