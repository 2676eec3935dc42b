/* mpirun's options for debugging and profiling. */
#ifndef ORTE_CLI_TOOLS_H
#define ORTE_CLI_TOOLS_H

#include "orte/cli/cmdline.h"
#include "orte/plan.h"

/* After the plan has its `stdin_rank`. A file that could not be written is refused now, before the
 * job has run for nothing. */
weft_status orte_plan_tools(const struct orte_cmdline *cmdline, struct orte_plan *plan,
                            struct opal_reason *reason);

#endif
