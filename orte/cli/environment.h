/* From the command line to the registry, and from both to the ranks' environment.
 * For mpirun's main thread. */
#ifndef ORTE_CLI_ENVIRONMENT_H
#define ORTE_CLI_ENVIRONMENT_H

#include "orte/cli/request.h"
#include "orte/plan.h"

/* Hands the request's parameters to the registry, starts it and audits it. Logs its errors. */
weft_status orte_load_parameters(const struct orte_request *request);

/* Sets the plan's `settings` and `forwarded`, and each app's `env`, in the arena. */
weft_status orte_plan_environment(const struct orte_request *request, struct orte_plan *plan,
                                  struct opal_reason *reason);

#endif
