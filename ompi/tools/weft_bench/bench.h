/* weft_bench uses nothing but MPI, so that the same source builds on any MPI library. */
#ifndef WEFT_BENCH_H
#define WEFT_BENCH_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

enum unit { MICROSECONDS, MILLISECONDS, MEGABYTES_PER_SECOND, MESSAGES_PER_SECOND, KIBIBYTES };

/* One benchmark at one size. The harness owns it, and frees the buffers and handles. */
struct trial {
    const struct benchmark *benchmark;
    const struct method *method;
    int rank, ranks;
    int size;        /* bytes in a message, or in a collective's block */
    int operations;  /* in one step, for the figure of one operation; 1 unless set_up says more */
    unsigned round;  /* changes the data from one checked step to the next */
    int root;        /* moves with the round when validating; otherwise 0 */
    bool validating; /* blocks of the v collectives then differ in length */
    void *send, *receive;
    size_t send_bytes, receive_bytes;
    int *integers; /* counts, displacements or neighbours */
    MPI_Datatype *types;
    MPI_Datatype derived[3];
    MPI_Comm comms[2];
    MPI_Comm comm; /* the ranks that run the steps: MPI_COMM_WORLD, unless `measure` says less */
    MPI_Win window;
    void *exposed; /* the window's memory */
};

/* All ranks call each function together. */
struct benchmark {
    const char *name;
    const char *group;
    enum unit unit;
    int element;       /* sizes are rounded down to a multiple of this; 0 if there is no size */
    const char *sizes; /* a default other than the common one */
    unsigned traits;   /* flags that only the benchmark's own functions read */
    bool in_pairs;     /* needs two ranks */
    bool timed_singly; /* each step is timed alone, after a barrier, and ranks' times averaged */
    bool has_blocks;   /* a buffer holds the size once for each rank, as it may if timed singly */
    bool threaded;
    void (*set_up)(struct trial *trial);
    void (*tear_down)(struct trial *trial);
    void (*fill)(struct trial *trial);
    void (*step)(struct trial *trial);
    void (*verify)(const struct trial *trial); /* the outcome of one fill and one step */
    double (*measure)(struct trial *trial);    /* in place of timing the steps */
};

/* Each table ends with an entry that has no name. */
extern const struct benchmark pair_benchmarks[], collective_benchmarks[], job_benchmarks[],
    pattern_benchmarks[], datatype_benchmarks[], thread_benchmarks[], progress_benchmarks[],
    window_benchmarks[], file_benchmarks[];

extern double init_seconds;
extern const char *program_path;

/* Whether this process is a child of the benchmark "spawn", and so has done its part. */
bool serve_as_child(void);

enum memory { MEMORY_OWN, MEMORY_ARRAY, MEMORY_ALLOC_MEM };

struct method {
    enum memory memory; /* of the send and receive buffers */
    int iterations;     /* 0: as many as fit in `seconds` */
    double seconds;
    bool rewrite;
    bool validate;
    const char *directory; /* for files */
};

/* Returns the figure on rank 0. Wrong data ends the job. */
double trial_run(const struct benchmark *benchmark, int size, const struct method *method);
void trial_allocate(struct trial *trial, size_t send_bytes, size_t receive_bytes);
double
trial_repeat(struct trial *trial);    /* times or validates the steps, as if without `measure` */
void trial_fill(struct trial *trial); /* the whole send buffer, as this rank's block 0 */
void trial_check_once(struct trial *trial);
_Noreturn void trial_fail(const struct trial *trial, const char *what, size_t index);
_Noreturn void end_job(void);
void *allocate(size_t bytes);
double now(void);
void compute(double seconds); /* keeps the CPU busy, outside MPI */

static inline int rank_at(const struct trial *trial, int distance)
{
    return (trial->rank + trial->ranks + distance) % trial->ranks;
}

/* Each rank of the lower half is paired with one of the upper. An odd one gets MPI_PROC_NULL. */
int partner(const struct trial *trial);
void round_trip(const struct trial *trial, void *receive, int tag);
void pair_verify(const struct trial *trial);

/* Test data, which depends on the round, on who made it and on the block that it is for. */
unsigned pattern_seed(const struct trial *trial, int source, int block);
void pattern_fill(void *buffer, size_t bytes, unsigned seed);
void pattern_verify(const struct trial *trial, const void *buffer, size_t bytes, unsigned seed);

/* What a receive buffer holds wherever nothing was to be written. */
enum { UNTOUCHED = 0xa5 };
void untouched_verify(const struct trial *trial, const void *buffer, size_t bytes);

static inline unsigned char pattern_at(unsigned seed, size_t index)
{
    return (unsigned char)(((unsigned)index + seed) * 2654435761U >> 24);
}

#endif
