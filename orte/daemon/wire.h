/* What mpirun and its daemons say to each other. Both are of one release, which orted checks
 * before it reads anything. These functions do no I/O. */
#ifndef ORTE_DAEMON_WIRE_H
#define ORTE_DAEMON_WIRE_H

#include "mca/oob/oob.h"
#include "opal/name.h"
#include "orte/daemon/bytes.h"
#include "orte/plan.h"

/* Every message starts with a host: the sender, or on the way down the addressee. */
enum orte_tag {
    /* Down the tree, from mpirun. */
    ORTE_HOSTS,   /* orte_encode_hosts; the first message, and again when hosts are added */
    ORTE_JOB,     /* a job, and orte_encode_plan */
    ORTE_END,     /* the first signal to end ranks with, and their job or ORTE_EVERY_JOB */
    ORTE_SIGNAL,  /* a signal to pass on; SIGSTOP and SIGCONT suspend and resume the jobs */
    ORTE_INPUT,   /* bytes of standard input, for the first job; none at its end */
    ORTE_CREDIT,  /* how many bytes of output have been dealt with */
    ORTE_INQUIRE, /* an enum orte_inquiry: what are the ranks waiting for? */
    ORTE_RELEASE, /* a fence is complete: its members, and everyone's data */
    ORTE_REPLY,   /* the number of an ORTE_REQUEST, and the answer */
    ORTE_FORGET,  /* a spawned job, which has ended everywhere */
    /* The same, only where faults are tolerated. */
    ORTE_NEWS,  /* lines of opal/job/news.h */
    ORTE_EXPEL, /* a process to end, one that it cannot reach, an orte_mercy, a reason */
    ORTE_PASS,  /* a job whose living ranks have all come to its fence */
    ORTE_TAKEN, /* see replay.h: the last number that mpirun has had from this host */
    /* Up the tree, to mpirun. */
    ORTE_OUTPUT,      /* a process, its descriptor, and bytes; none at the stream's end */
    ORTE_INPUT_TAKEN, /* whether a rank here still reads */
    ORTE_FAILURE,     /* a job or ORTE_EVERY_JOB, an exit status, whether it ends, a message */
    ORTE_NOTICE,      /* a topic, and a line to print once for it; every line, if the topic is "" */
    ORTE_FENCING,     /* a job, and the most fences that one of its ranks here has come to */
    ORTE_ABSENT,      /* a process that has exited, and how many fences it came to */
    ORTE_STATE,       /* a process, and its answer to the inquiry */
    ORTE_TRAFFIC,     /* a process, and lines that say what it sent */
    ORTE_ABI,         /* a process, and the name of its ABI */
    ORTE_REQUEST,     /* a number for the answer, a process, and the words of opal_job_request */
    ORTE_LOST, /* a host that will not be heard from again, nor will those below it unless the tree
                  heals; and why */
    ORTE_DONE, /* a job whose ranks here have all ended, and whose output has been sent */
    ORTE_FINDING, /* a process, an enum opal_finding, and its body */
    /* The same, only where faults are tolerated. */
    ORTE_GONE,     /* a process, its exit status or 0 if it has left MPI in good order, a message */
    ORTE_FINISHED, /* a process that has exited, and not died */
    ORTE_SPARED,   /* the processes and the reason of an ORTE_EXPEL, whose first was spared */
    ORTE_ARRIVED,  /* a job whose living ranks here have all come to its fence */
    ORTE_RECEIVED, /* the last number that this host has had from mpirun */
    /* Over one link. */
    ORTE_BEAT,
    ORTE_HEAL,        /* to a child: all hosts that are lost, with their count */
    ORTE_FENCE,       /* to the parent: a fence's members, and the data of our subtree */
    ORTE_ASK,         /* a number for the answer, and the process whose data is wanted */
    ORTE_ASK_EXITED,  /* the same, for whether the process has exited */
    ORTE_ASK_STOPPED, /* and for whether it is stopped */
    ORTE_ANSWER,      /* that number, a PMIx status, and the data */
    ORTE_TAGS
};

enum orte_mercy { ORTE_SPARE_NOT, ORTE_SPARE_IF_STOPPED, ORTE_SPARE_IF_ALIVE };

#define ORTE_EVERY_HOST UINT32_MAX
#define ORTE_EVERY_RANK UINT32_MAX

/* mpirun numbers its jobs upwards from the first. */
enum { ORTE_EVERY_JOB = 0, ORTE_FIRST_JOB = 1 };

struct orte_process {
    uint32_t job, rank;
};

static inline bool orte_process_equal(struct orte_process a, struct orte_process b)
{
    return a.job == b.job && a.rank == b.rank;
}

void orte_put_process(struct orte_bytes *bytes, struct orte_process process);
struct orte_process orte_take_process(struct orte_reader *reader);

enum {
    ORTE_CHUNK = 64 * 1024,              /* the most input or output in one message */
    ORTE_OUTPUT_WINDOW = 4 * ORTE_CHUNK, /* what a host may send before it gets credit */
    ORTE_BRIEFING_MAX = 64 * 1024 * 1024
};

/* What all daemons of an mpirun must agree on. It holds secrets, so it travels only on the launch
 * agent's standard input. */
struct orte_terms {
    struct opal_key key;
    char nspace[48]; /* the start of each job's PMIx namespace */
    uint64_t world;  /* in the daemons' names */
    double heartbeat_timeout;
    double grace;
    uint32_t radix;
    uint32_t abort_on_non_zero_status;
    uint32_t tolerates_faults;
    uint32_t unused;
};

/* What orted reads from its standard input, after a 32-bit length. */
struct orte_briefing {
    struct orte_terms terms;
    const char *binding;
    char **settings;
    uint32_t first_host;
    char **hosts; /* the names of that host and the next ones, if one agent starts several */
};

void orte_encode_briefing(struct orte_bytes *bytes, const struct orte_briefing *briefing);
/* The result points into the reader's bytes. Its lists are allocated, even if the reader ends up
 * damaged. */
void orte_decode_briefing(struct orte_reader *reader, struct orte_briefing *briefing);

/* orted's answer: one line of standard output, among whatever a login script prints. */
struct orte_hello {
    uint32_t host;
    struct orte_shape shape;
    char contact[OOB_CONTACT_MAX];
};

void orte_encode_hello(struct orte_bytes *bytes, const struct orte_hello *hello);
bool orte_decode_hello(const char *line, size_t length, struct orte_hello *hello);

/* The hosts that have a daemon. All jobs number them alike. Both lists end with NULL. */
struct orte_hosts {
    uint32_t count;
    char **names, **contacts;
};

/* Both decoders are like that of the briefing. Unless the reader is damaged, every index in the
 * result is in range. */
void orte_encode_hosts(struct orte_bytes *bytes, const struct orte_hosts *hosts);
void orte_decode_hosts(struct orte_reader *reader, struct orte_hosts *hosts);

/* The parts that daemons use. Of a host, that is its `rank_count`. */
void orte_encode_plan(struct orte_bytes *bytes, const struct orte_plan *plan);
void orte_decode_plan(struct orte_reader *reader, uint32_t host_count, struct orte_plan *plan);
void orte_free_plan(struct orte_plan *plan);

#endif
