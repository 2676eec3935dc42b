/* This process as a rank of a job, under any launcher. Without one the job has one rank.
 * Any thread. Callbacks come on another thread, or before the call returns, and only enqueue. */
#ifndef OPAL_JOB_JOB_H
#define OPAL_JOB_JOB_H

#include <stdatomic.h>

#include "opal/log.h"
#include "opal/name.h"

struct opal_job {
    struct opal_name self;
    uint32_t size;
    uint32_t universe_size;
    uint32_t app_number;
    uint32_t local_size;         /* ranks of this world on this host, this one included */
    const uint32_t *local_ranks; /* ascending */
    bool crowded;                /* this host's ranks outnumber the CPUs that they may use */
    bool is_spawned;             /* by Weft's mpirun, for MPI_Comm_spawn */
    bool tolerates_faults;       /* the ranks outlive each other; see news.h */
};

struct opal_job_settings {
    /* Run as a job of one under any launcher without PMIx. */
    bool ignore_foreign_launcher;
};

/* Counted. `*job` is constant until the last leave. Waits for no other rank. Sets the log's
 * prefix. Logs its errors. Neither is for the service thread. */
OPAL_API weft_status opal_job_join(const struct opal_job_settings *settings,
                                   const struct opal_job **job);
OPAL_API void opal_job_leave(void);

/* While set, this thread's leaves are ignored. For a start whose failure ends the process: it can
 * then abort the job, and the launcher reports the first failure rather than every rank its own. */
OPAL_API void opal_job_stay(bool stays);

/* One of those that have joined starts or ends a pause. While all pause, Weft's mpirun lets the
 * process exit without leaving. End the pause before a leave. Not for the service thread. */
OPAL_API void opal_job_pause(bool pauses);

/* Whether it is on this host, by the launcher's word; false in another world. */
OPAL_API bool opal_is_local(struct opal_name process);

/* Whether so many ranks outnumber the CPUs that this job may use on this host. */
bool opal_guess_crowding(uint32_t ranks);

/* For messages; "an unknown host" if the launcher does not say. Not from a callback. */
OPAL_API void opal_host_of(struct opal_name process, char *host, size_t size);

/* Puts and commits a copy of `data`. */
OPAL_API weft_status opal_job_publish(const char *key, const void *data, size_t length);

/* Calls back exactly once, within `timeout` seconds, unless the last leave comes first. `data`
 * lasts only for the call. */
typedef void opal_job_fetched(void *context, weft_status status, const void *data, size_t length);
OPAL_API void opal_job_fetch(struct opal_name process, const char *key, double timeout,
                             opal_job_fetched *fetched, void *context);

/* The same for a key that no fence vouches for. It waits without a limit until the process has
 * published it. WEFT_ERR_NOT_FOUND says that the process has exited instead, which only Weft's
 * mpirun tells, and WEFT_ERR_CANCELED that `*gives_up` has been set. */
OPAL_API void opal_job_await(struct opal_name process, const char *key, const atomic_bool *gives_up,
                             opal_job_fetched *fetched, void *context);

/* A barrier over the job that calls back exactly once. `collect` also spreads published data. */
typedef void opal_job_fenced(void *context, weft_status status);
OPAL_API void opal_job_fence(bool collect, opal_job_fenced *fenced, void *context);

/* Has the launcher print `message` (it may be NULL) and end the job with `exit_status`. */
OPAL_API _Noreturn void opal_job_abort(int exit_status, const char *message);

/* The same, because `peer` can no longer be reached. Its death is the likely cause, so the
 * launcher gets a moment to report that instead. */
OPAL_API _Noreturn void opal_job_abort_for_peer(struct opal_name peer, const char *message);

/* Tells Weft's mpirun, for --report-transports, what this rank sent and which ABI it uses.
 * Otherwise they do nothing. */
struct opal_job_traffic {
    uint64_t world;
    uint32_t rank;
    char transport[20];
    uint64_t bytes;
};
OPAL_API void opal_job_report_traffic(const struct opal_job_traffic *peers, size_t count);
OPAL_API void opal_job_report_abi(const char *name);

/* Weft's mpirun asks what each rank waits for, at --timeout or on a signal. `asked` (NULL for none)
 * only takes note; whoever waits then answers with a few lines of text, within a second. */
OPAL_API void opal_job_on_inquiry(void (*asked)(void));
OPAL_API void opal_job_answer_inquiry(const char *text);

#endif
