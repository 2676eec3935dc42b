/* The job's hosts, from the scheduler, hostfiles, --host and the rankfile.
 * For mpirun's main thread. */
#ifndef ORTE_CLI_HOSTS_H
#define ORTE_CLI_HOSTS_H

#include "orte/cli/request.h"
#include "orte/map/mapper.h"

/* Sets the plan's hosts, and the mapping's capacities, offers and listed ranks, in the arena. The
 * mapping already has its policy and a demand for each section. Logs its errors. */
weft_status orte_gather_hosts(const struct orte_request *request, struct orte_mapping *mapping,
                              struct orte_plan *plan);

#endif
