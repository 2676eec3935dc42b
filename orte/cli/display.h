/* The reports on a plan whose ranks are set.
 * For mpirun's main thread. */
#ifndef ORTE_CLI_DISPLAY_H
#define ORTE_CLI_DISPLAY_H

#include <stdio.h>

#include "orte/map/bind.h"

void orte_display_allocation(const struct orte_plan *plan, FILE *out);

/* `machine` is the first host's, whose ranks are shown with their CPUs. Fails if they cannot be
 * bound. */
weft_status orte_display_map(const struct orte_plan *plan, const struct orte_machine *machine,
                             FILE *out, struct opal_reason *reason);

#endif
