/* What Weft's launcher and library tell each other through PMIx, beyond its standard keys. It is
 * used only when both are of the same release. */
#ifndef OPAL_PMIX_DIRECTIVES_H
#define OPAL_PMIX_DIRECTIVES_H

#include <pmix_common.h>

/* Job information. */
#define OPAL_PMIX_RELEASE "weft.release" /* string: the launcher's version */
#define OPAL_PMIX_FLAGS "weft.flags"     /* uint32: these bits, for the rank's host */
enum {
    OPAL_PMIX_CROWDED = 1,
    OPAL_PMIX_WANTS_TRAFFIC = 2,
    OPAL_PMIX_SPAWNED = 4,
    OPAL_PMIX_TOLERATES_FAULTS = 8
};
enum { OPAL_PMIX_WANTS_PROFILE = 256, OPAL_PMIX_WANTS_TRACE = 512 };

/* Directives of PMIx_Job_control, each a byte object. These are for mpirun to print. */
#define OPAL_PMIX_NOTICE "weft.notice"   /* a topic, a zero byte, then a line */
#define OPAL_PMIX_TRAFFIC "weft.traffic" /* an array of struct opal_job_traffic */
#define OPAL_PMIX_ABI "weft.abi"         /* text: the name of the program's ABI */
#define OPAL_PMIX_STATE "weft.state"     /* text: the answer to an inquiry */
#define OPAL_PMIX_FINDING "weft.finding" /* uint32: an enum opal_finding; then its body */

/* uint32: whether the rank may exit without PMIx_Finalize. A client says 0 before it publishes
 * anything, which also tells the launcher that it fences with the next directive. That first
 * time its PID follows. */
#define OPAL_PMIX_IDLE "weft.idle"

/* Answered when every rank of the job has asked. PMIx's own fence miscounts the ranks once one has
 * disconnected, as it does between two programs of a script. */
#define OPAL_PMIX_FENCE "weft.fence"

/* pmix_proc_t: answered with PMIX_SUCCESS if that process has exited, or is stopped. */
#define OPAL_PMIX_HAS_EXITED "weft.exited"
#define OPAL_PMIX_IS_STOPPED "weft.stopped"

/* The words of opal_job_request: answered with a string under the same key. */
#define OPAL_PMIX_REQUEST "weft.request"
/* One of these bytes: answered like a request, with lines of opal/job/news.h as soon as there are
 * any. The first answer starts with all who have died or left; stopping denies the open request. */
#define OPAL_PMIX_NEWS "weft.news"
enum { OPAL_PMIX_NEWS_FIRST, OPAL_PMIX_NEWS_NEXT, OPAL_PMIX_NEWS_STOP };

enum {
    /* The event that asks a rank what it is waiting for. */
    OPAL_PMIX_INQUIRY = PMIX_EXTERNAL_ERR_BASE - 87,
    /* The fence is complete, but no PMIx_Fence of this job would be. */
    OPAL_PMIX_CANNOT_COLLECT = PMIX_EXTERNAL_ERR_BASE - 88
};

#endif
