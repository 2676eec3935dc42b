/* Slurm's compressed lists. Pure. */
#ifndef MCA_RAS_SLURM_NODELIST_H
#define MCA_RAS_SLURM_NODELIST_H

#include "mca/ras/ras.h"

/* Adds the hosts of `nodes`, such as "n[01-03,7],gpu5", with the slots of `counts`, such as
 * "4(x3),2,1". */
weft_status slurm_parse_nodes(const char *nodes, const char *counts, struct ras_hosts *hosts,
                              struct opal_reason *reason);

#endif
