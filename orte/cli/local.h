/* Which names mean the host that mpirun runs on. Never asks DNS, which can take for ever.
 * For mpirun's main thread. */
#ifndef ORTE_CLI_LOCAL_H
#define ORTE_CLI_LOCAL_H

#include "mca/ras/ras.h"

/* One flag for each of `hosts`, in the arena. */
bool *orte_find_local_hosts(const struct ras_hosts *hosts);

#endif
