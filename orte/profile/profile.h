/* The ranks' profiles and traces, as mpirun gathers and shows them. For the daemon's loop. */
#ifndef ORTE_PROFILE_PROFILE_H
#define ORTE_PROFILE_PROFILE_H

#include "orte/head/findings.h"

orte_finding_handler orte_profile_add, orte_profile_add_traffic;

/* Once all jobs have ended: prints the summary and writes the files, as far as the plan asks. */
void orte_profile_finish(void);

#endif
