/* The names that users have given to teams, for the report of a stuck job. */
#ifndef MCA_PML_TEAM_NAMES_H
#define MCA_PML_TEAM_NAMES_H

#include "opal/base.h"

/* Runs with the lock of MPI's worker. Gives "" if the team of that context has no name. */
typedef const char *pml_team_namer(uint32_t context);

/* Needs that lock too. */
OPAL_API void pml_name_teams(pml_team_namer *function);

#endif
