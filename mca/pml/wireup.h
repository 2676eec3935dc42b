/* Wire-up: how the workers of a job learn each other's addresses. */
#ifndef MCA_PML_WIREUP_H
#define MCA_PML_WIREUP_H

#include "opal/pmix/meeting.h"

struct pml_engine;

struct pml_wireup {
    char key[OPAL_MEETING_KEY_SIZE]; /* under which the peers publish their addresses */
};

/* Publishes the worker's address and fences. Without the lock. Logs its errors. */
weft_status pml_wire_up(struct pml_engine *engine);

/* A barrier over the job that keeps progressing; needs the lock. */
weft_status pml_engine_fence(struct pml_engine *engine, bool collect);

/* Asks the launcher for a peer's address, as opal_job_fetch does. Needs the lock. */
void pml_wireup_fetch(const struct pml_engine *engine, struct opal_name peer,
                      opal_job_fetched *fetched, void *context);

#endif
