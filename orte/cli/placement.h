/* One policy from all the options and parameters that bear on mapping and binding.
 * For mpirun's main thread. */
#ifndef ORTE_CLI_PLACEMENT_H
#define ORTE_CLI_PLACEMENT_H

#include "orte/cli/request.h"
#include "orte/map/mapper.h"

/* Sets the mapping's policy, and its demands apart from their offers, in the arena. */
weft_status orte_choose_placement(const struct orte_request *request, struct orte_mapping *mapping,
                                  struct opal_reason *reason);

#endif
