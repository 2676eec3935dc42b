/* The start and end of MPI's worker. */
#ifndef MCA_PML_JOB_H
#define MCA_PML_JOB_H

#include "opal/base.h"

struct pml_worker;

/* Collective over the job, without the lock: joins it, opens the BTLs, publishes their addresses
 * and fences. A rank that cannot be reached later on ends the job. Logs its errors. */
OPAL_API weft_status pml_worker_join(bool threads, struct pml_worker **worker);

/* Collective over the job, without the lock: flushes, fences while it keeps progressing, and only
 * then closes the transports. */
OPAL_API weft_status pml_worker_leave(struct pml_worker *worker);

#endif
