/* The variables that ranks get from mpirun. For its main thread. */
#ifndef ORTE_CLI_ENVIRONMENT_H
#define ORTE_CLI_ENVIRONMENT_H

#include "orte/cli/cmdline.h"
#include "orte/plan.h"

/* Sets the plan's `settings` and `forwarded`, and each app's `env`, in the arena. */
weft_status orte_plan_environment(const struct orte_cmdline *cmdline, struct orte_plan *plan,
                                  struct opal_reason *reason);

#endif
