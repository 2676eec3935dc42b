/* The PMIx server that this host's ranks connect to. For the daemon's loop. */
#ifndef ORTE_DAEMON_SERVER_H
#define ORTE_DAEMON_SERVER_H

#include <pmix_server.h>

#include "orte/daemon/job.h"

/* Registers a job that has ranks here. The server starts with the first. */
weft_status orte_server_add_job(const struct orte_job *job, struct opal_reason *reason);
void orte_server_remove_job(const struct orte_job *job);
/* Removes the files that the ranks asked it to. Harmless if it has not started. */
void orte_server_close(void);

/* Adds what a rank needs to find the server. */
void orte_server_add_variables(struct orte_words *env, struct orte_process process);

/* Asks the ranks what they are waiting for; those that can, answer with ORTE_STATE. */
void orte_server_inquire(void);

/* From our names to PMIx's and back; a namespace that is not ours gives job 0. Any thread. */
pmix_proc_t orte_server_proc(struct orte_process process);
struct orte_process orte_server_process(const pmix_proc_t *proc);

/* For the files that make up the server. */
extern pmix_server_module_t orte_server_upcalls;

#endif
