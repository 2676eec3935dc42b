/* What Weft's launcher and library tell each other through PMIx, beyond its standard keys. It is
 * used only when both are of the same release. */
#ifndef OPAL_PMIX_LAUNCHER_H
#define OPAL_PMIX_LAUNCHER_H

#include <pmix_common.h>

/* Job information. */
#define OPAL_PMIX_RELEASE "weft.release" /* string: the launcher's version */
#define OPAL_PMIX_FLAGS "weft.flags"     /* uint32: these bits, for the rank's host */
enum { OPAL_PMIX_CROWDED = 1, OPAL_PMIX_WANTS_TRAFFIC = 2 };

/* Directives of PMIx_Job_control, each a byte object, for mpirun. */
#define OPAL_PMIX_NOTICE "weft.notice"   /* a topic, a zero byte, then a line */
#define OPAL_PMIX_TRAFFIC "weft.traffic" /* an array of struct opal_job_traffic */
#define OPAL_PMIX_STATE "weft.state"     /* text: the answer to an inquiry */
#define OPAL_PMIX_MEETING "weft.meeting" /* uint32: the rank comes to its second, third... */

/* The event that asks a rank what it is waiting for. */
enum { OPAL_PMIX_INQUIRY = PMIX_EXTERNAL_ERR_BASE - 87 };

#endif
