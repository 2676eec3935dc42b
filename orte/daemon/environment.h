/* The environment and working directory of ranks. */
#ifndef ORTE_DAEMON_ENVIRONMENT_H
#define ORTE_DAEMON_ENVIRONMENT_H

#include "orte/daemon/wire.h"

/* Removes from our own environment what says that we are a rank of some job, so that an mpirun
 * started by a rank runs a job of its own. Before there are threads. */
void orte_drop_inherited_job(void);

/* Adds or replaces "NAME=value", which it takes over. A bare "NAME" removes the variable. */
void orte_env_set(struct orte_words *env, char *entry);
/* NULL if it is not set. */
const char *orte_env_get(const struct orte_words *env, const char *name);

/* An app, as it runs on this host. */
struct orte_program {
    char *path;
    const char *directory;
    struct orte_words env; /* common to its ranks */
    bool is_linked_with_weft;
};

/* On failure this returns mpirun's exit status and fills `reason`; otherwise 0. */
int orte_program_prepare(struct orte_program *program, const struct orte_plan *plan,
                         const struct orte_app *app, struct opal_reason *reason);

/* The whole environment of one rank. */
struct orte_words orte_program_env(const struct orte_program *program, struct orte_process process,
                                   uint32_t local_rank);

#endif
