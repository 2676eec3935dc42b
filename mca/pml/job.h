/* The life of MPI's worker. Each call comes without the lock, never two at once, and logs its
 * errors. */
#ifndef MCA_PML_JOB_H
#define MCA_PML_JOB_H

#include "opal/base.h"

struct pml_worker;

/* Local: joins the job and opens the BTLs. One of the next two calls follows. A rank that cannot
 * be reached later on ends the job, unless it has said that it may exit. */
OPAL_API weft_status pml_worker_open(bool threads, struct pml_worker **worker);

/* Local: lets other ranks find a new worker, or ends a pause. */
OPAL_API weft_status pml_worker_begin_session(struct pml_worker *worker);

/* The same, but collective over the job. Sessions may be in use. */
OPAL_API weft_status pml_worker_begin_world(struct pml_worker *worker);

/* What follows the end of the world. */
enum pml_sequel {
    PML_SEQUEL_CLOSE, /* pml_worker_close */
    PML_SEQUEL_PAUSE, /* pml_worker_pause */
    PML_SEQUEL_SESSIONS
};

/* Collective over the job: flushes, and fences while it keeps progressing. Unless sessions go on,
 * every send is then complete, and so is each receive for which there is a message. */
OPAL_API weft_status pml_worker_end_world(struct pml_worker *worker, enum pml_sequel sequel);

/* Finishes every send, and waits for nothing else. From then until the next session or world, the
 * process may exit in any way without harm to the job. */
OPAL_API void pml_worker_pause(struct pml_worker *worker);

/* Local, after a failed beginning, the end of the world or a pause. */
OPAL_API void pml_worker_close(struct pml_worker *worker);

#endif
