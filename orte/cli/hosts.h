/* The job's hosts, from the scheduler, hostfiles, --host and the rankfile.
 * For mpirun's main thread. */
#ifndef ORTE_CLI_HOSTS_H
#define ORTE_CLI_HOSTS_H

#include "orte/cli/cmdline.h"
#include "orte/map/mapper.h"

/* Sets the plan's hosts, and the mapping's capacities, allowed hosts and listed ranks, in the
 * arena. The mapping already has its policy and the needs for each program. Logs its errors. */
weft_status orte_choose_hosts(const struct orte_cmdline *cmdline, struct orte_mapping *mapping,
                              struct orte_plan *plan);

#endif
