/* Wire-up: how the workers of a job learn each other's addresses. */
#ifndef MCA_PML_WIREUP_H
#define MCA_PML_WIREUP_H

#include "opal/job/wireup.h"

struct pml_engine;

struct pml_wireup {
    char key[OPAL_WIREUP_KEY_SIZE]; /* under which the peers publish their addresses */
    bool is_fenced;                 /* and all of this world have done so */
};

/* Publishes the worker's address, and fences. Without the lock. Logs its errors. */
weft_status pml_wire_up(struct pml_engine *engine);

/* The same without the fence, for MPI's sessions. The caller gives the result to the engine. */
weft_status pml_wire_up_locally(const struct pml_engine *engine, struct pml_wireup *wireup);

/* A barrier over the job that keeps progressing, and calls `meanwhile`, if given, after each pass.
 * Needs the lock. */
weft_status pml_engine_fence(struct pml_engine *engine, bool collect,
                             void (*meanwhile)(struct pml_engine *engine));

/* Asks the launcher for the address of a rank of our own world. Needs the lock. */
void pml_wireup_fetch(const struct pml_engine *engine, struct opal_name peer,
                      opal_job_fetched *fetched, void *context);

#endif
