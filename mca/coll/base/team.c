/* The collectives' part of a team, and the references that keep the team alive. */
#include <stdlib.h>

#include "mca/coll/base/base.h"

weft_status coll_team_adopt(struct pml_team *team)
{
    struct coll_base_team *base = calloc(1, sizeof *base);
    if (!base) {
        pml_team_destroy(team);
        return WEFT_ERR_NO_MEMORY;
    }
    base->references = 1;
    team->coll = &base->head;
    coll_base_select(team);
    return WEFT_OK;
}

struct pml_team *coll_team_retain(struct pml_team *team)
{
    coll_base_of(team)->references++;
    return team;
}

void coll_team_release(struct pml_team *team)
{
    while (team && --coll_base_of(team)->references == 0) {
        struct coll_base_team *base = coll_base_of(team);
        struct pml_team *local = base->head.local;
        if (base->head.module->destroy)
            base->head.module->destroy(base->head.module);
        if (base->scheduler)
            base->scheduler->destroy(base->scheduler);
        team->coll = NULL;
        pml_team_destroy(team);
        free(base);
        team = local;
    }
}
