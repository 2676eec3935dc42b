/* One policy from all the options and parameters that bear on mapping and binding.
 * For mpirun's main thread. */
#ifndef ORTE_CLI_PLACEMENT_H
#define ORTE_CLI_PLACEMENT_H

#include "orte/cli/cmdline.h"
#include "orte/map/mapper.h"

/* Sets the mapping's policy, and its needs apart from the allowed hosts, in the arena. */
weft_status orte_choose_placement(const struct orte_cmdline *cmdline, struct orte_mapping *mapping,
                                  struct opal_reason *reason);

#endif
