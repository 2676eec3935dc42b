/* From a command line to a plan.
 * For mpirun's main thread. */
#ifndef ORTE_CLI_PLANNER_H
#define ORTE_CLI_PLANNER_H

#include "orte/cli/cmdline.h"
#include "orte/plan.h"

/* Also prints the map if that was asked for, now or when the ranks are placed. The plan is in the
 * arena, and needs the command line for as long. Parameters may turn on flags in the command line.
 * Returns NULL after logging an error. */
struct orte_plan *orte_make_plan(struct orte_cmdline *cmdline);

#endif
