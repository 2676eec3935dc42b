/* For the profile: the bytes that reach other ranks of the host without a message, which no BTL
 * counts. Every call needs the lock of MPI's worker. */
#ifndef MCA_PML_TALLY_H
#define MCA_PML_TALLY_H

#include "mca/pml/pml.h"
#include "opal/job/findings.h"

enum pml_shortcut { PML_BY_COLLECTIVE, PML_BY_WINDOW };

/* Nothing else here is called unless this holds. */
static inline bool pml_tallies(void)
{
    return opal_unlikely(opal_mpirun_wishes.profile);
}

OPAL_API void pml_tally(const struct pml_team *team, int rank, enum pml_shortcut shortcut,
                        uint64_t bytes);

/* What a team's collectives have given every other member, so that counting takes constant time.
 * It starts zeroed. */
struct pml_team_tally {
    struct opal_list link;
    struct pml_group *group; /* retained; NULL until it has counted something */
    int rank;
    uint64_t bytes;
};

OPAL_API void pml_tally_each(struct pml_team_tally *tally, const struct pml_team *team,
                             uint64_t bytes);

/* Also for one that has counted nothing. */
OPAL_API void pml_tally_end(struct pml_team_tally *tally);

/* For the engine: tells mpirun all that has been counted, and forgets it. */
void pml_tally_report(void);

#endif
