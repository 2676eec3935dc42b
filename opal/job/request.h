/* What a process asks of Weft's mpirun: to spawn a job, and to keep names. A rank of that mpirun
 * asks through PMIx. Any other process starts an mpirun of its own, which serves it alone and does
 * not outlive it. docs/wire-protocols.md lists the requests. Any thread but the service thread. */
#ifndef OPAL_JOB_REQUEST_H
#define OPAL_JOB_REQUEST_H

#include "opal/log.h"

/* The one argument of a process's own mpirun, whose standard input is a socket to that process. */
#define OPAL_SERVE_SPAWNS "--serve-spawns"

/* In front of each request and answer on that socket. */
struct opal_request_head {
    /* An answer has its request's. With 0, the job has failed: the text is the exit status. */
    uint32_t number;
    uint32_t length;
};

/* An answer's first byte; its text follows. */
enum { OPAL_GRANTED = '+', OPAL_DENIED = '-' };

/* Called exactly once, on another thread or before the request returns. */
typedef void opal_job_answered(void *context, bool is_granted, const char *text);

/* `words` each end with a zero byte. It is denied if there is no mpirun to ask. */
OPAL_API void opal_job_request(const char *words, size_t length, opal_job_answered *answered,
                               void *context);

OPAL_API bool opal_job_has_mpirun(void);

/* For a process that has none. Never two at once. */
OPAL_API weft_status opal_job_start_mpirun(struct opal_reason *reason);

#endif
