/* MCA parameters: from the command line to the registry, and from there to the job's other
 * processes. For mpirun's main thread. */
#ifndef ORTE_CLI_PARAMETERS_H
#define ORTE_CLI_PARAMETERS_H

#include "orte/cli/cmdline.h"
#include "orte/plan.h"

/* Hands the command line's parameters to the registry, starts it and audits it. Logs its errors. */
weft_status orte_load_parameters(const struct orte_cmdline *cmdline);

/* Sets the plan's `settings`, in the arena. */
weft_status orte_plan_settings(const struct orte_cmdline *cmdline, struct orte_plan *plan,
                               struct opal_reason *reason);

/* Whether "NAME=value" sets a parameter that --mca or the site's override file has set. If -x
 * passed it on, it would replace the variable that carries their value. */
bool orte_variable_is_overruled(const char *assignment);

#endif
