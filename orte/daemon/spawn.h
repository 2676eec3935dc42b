/* A rank's PMIx_Spawn, on its way to mpirun and back. */
#ifndef ORTE_DAEMON_SPAWN_H
#define ORTE_DAEMON_SPAWN_H

#include <pmix_server.h>

#include "orte/daemon/daemon.h"

/* The upcall, on PMIx's thread. */
pmix_status_t orte_spawn_request(const pmix_proc_t *requester, const pmix_info_t info[],
                                 size_t info_count, const pmix_app_t apps[], size_t app_count,
                                 pmix_spawn_cbfunc_t done, void *context);

orte_handler orte_spawn_on_answer;

#endif
