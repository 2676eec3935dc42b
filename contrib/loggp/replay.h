/* Replays the library's own schedules for every rank of an imagined job, under the LogGP model. */
#ifndef CONTRIB_LOGGP_REPLAY_H
#define CONTRIB_LOGGP_REPLAY_H

#include "mca/coll/coll.h"

/* Times are in nanoseconds. */
struct link {
    double latency;           /* L */
    double overhead;          /* o: a CPU's time to send a message, or to receive one */
    double overhead_per_byte; /* the same for each byte, where the CPU copies */
    double gap, gap_per_byte; /* g and G: of a host's adapter, in each direction */
    double eager_limit;       /* a longer message waits for its receive, and for a round trip */
};

struct machine {
    struct link network, host;
    double copy_per_byte, combine_per_byte;
    int ranks_per_host;
    int cpus; /* that all ranks share; 0 gives each its own */
};

struct replay {
    int ranks;
    enum coll_kind kind;   /* the root is rank 0 */
    size_t bytes;          /* as rules count them */
    coll_planner *planner; /* NULL for coll/han */
    bool is_exact;         /* otherwise a few rounds stand for a loop that all ranks go through */
    double limit;          /* it gives up after this time */
};

struct result {
    double time;            /* until the last rank is through; infinite beyond the limit */
    double messages, bytes; /* between hosts */
};

/* Ends the program if the schedules do not fit together. */
struct result replay(const struct machine *machine, const struct replay *call);

#endif
