/* The PMIx server that this host's ranks connect to. For the daemon's loop. */
#ifndef ORTE_DAEMON_SERVER_H
#define ORTE_DAEMON_SERVER_H

#include <pmix_server.h>

#include "orte/daemon/daemon.h"

/* Starts it, and registers the job and this host's ranks. */
weft_status orte_server_open(struct opal_reason *reason);
/* Removes the files that the ranks asked it to. Harmless without an open. */
void orte_server_close(void);

/* Adds what `rank` needs to find the server. */
void orte_server_add_variables(struct orte_words *env, uint32_t rank);

/* Asks the ranks what they are waiting for; those that can, answer with ORTE_STATE. */
void orte_server_inquire(void);

pmix_proc_t orte_server_proc(pmix_rank_t rank);

/* For the files that make up the server. */
extern pmix_server_module_t orte_server_upcalls;

#endif
