/* What weft_info --check does when two hosts run it as one job: each connects from every port of
 * its own to the other, and tries other settings for a port that fails. */
#ifndef MCA_BTL_OPENIB_PROVE_H
#define MCA_BTL_OPENIB_PROVE_H

#include <stdio.h>

#include "mca/btl/openib/ports.h"

/* Does nothing outside a job. It changes the settings meanwhile, so no module may be open. */
void openib_prove(const struct openib_survey *survey, FILE *out);

#endif
