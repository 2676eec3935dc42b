/* Finds a team's layout of hosts. A member knows only who shares its own host, so each checks its
 * host against the two formulas, and one allreduce tells whether a formula holds everywhere. */
#include <limits.h>
#include <stdlib.h>

#include "mca/pml/joined.h"
#include "mca/team/team.h"

/* The members on this host. */
struct neighbors {
    int count, first, last;
    int index; /* how many come before this member */
};

/* Each is reduced to its maximum, so a minimum is stored negated. */
struct evidence {
    int32_t breaks_blocks, largest_block, smallest_block; /* the last host's may be smaller */
    int32_t breaks_rounds, largest_stride, smallest_stride;
    int32_t largest_first,
        longest_tail; /* the members before a host's first, and from its last on */
};

static void add_neighbor(struct neighbors *neighbors, int member, int self)
{
    neighbors->count++;
    neighbors->index += member < self;
    neighbors->first = member < neighbors->first ? member : neighbors->first;
    neighbors->last = member > neighbors->last ? member : neighbors->last;
}

static struct neighbors find_neighbors(const struct pml_team *team)
{
    const struct opal_job *job = team->worker->job;
    struct neighbors neighbors = {.first = INT_MAX};
    if (!team->group->is_strided) {
        for (int member = 0; member < team->size; member++)
            if (pml_is_local(team->worker, pml_group_member(team->group, member)))
                add_neighbor(&neighbors, member, team->rank);
        return neighbors;
    }
    for (uint32_t i = 0; i < job->local_size; i++) {
        const struct opal_name id = {job->self.world, job->local_ranks[i], 0};
        const int member = pml_group_find(team->group, id);
        if (member >= 0)
            add_neighbor(&neighbors, member, team->rank);
    }
    return neighbors;
}

static struct evidence gather_evidence(const struct pml_team *team, const struct neighbors *host)
{
    const int length = host->last - host->first;
    struct evidence evidence = {.breaks_blocks = length != host->count - 1,
                                .largest_block = host->count,
                                .smallest_block =
                                    host->last == team->size - 1 ? -INT_MAX : -host->count,
                                .smallest_stride = -INT_MAX,
                                .largest_first = host->first,
                                .longest_tail = team->size - host->last};
    if (host->count > 1) {
        /* Each member checks its own place in its host's series. */
        const int stride = length / (host->count - 1);
        evidence.breaks_rounds = team->rank != host->first + host->index * stride;
        evidence.largest_stride = stride;
        evidence.smallest_stride = -stride;
    }
    return evidence;
}

/* The form is PML_LAYOUT_TABLE, and the rest yet to be filled in, if no formula holds. */
static struct pml_layout judge(const struct evidence *evidence, int size)
{
    const int block = evidence->largest_block, stride = evidence->largest_stride;
    struct pml_layout layout = {.references = 1, .form = PML_LAYOUT_TABLE, .size = size};
    if (!evidence->breaks_blocks && -evidence->smallest_block >= block) {
        layout.form = PML_LAYOUT_BLOCKS;
        layout.block = block;
        layout.host_count = (size - 1) / block + 1;
        layout.is_even = size % block == 0;
        layout.is_in_order = true;
    } else if (!evidence->breaks_rounds && -evidence->smallest_stride == stride &&
               evidence->largest_first < stride && evidence->longest_tail <= stride) {
        layout.form = PML_LAYOUT_ROUND_ROBIN;
        layout.host_count = stride;
        layout.is_even = size % stride == 0;
    }
    return layout;
}

static size_t table_bytes(size_t members)
{
    return members * sizeof(struct pml_place) + (2 * members + 1) * sizeof(int);
}

/* The table's room follows `layout`, and is zeroed. */
static weft_status fill_table(struct pml_team *team, const struct neighbors *host,
                              struct pml_layout *layout)
{
    struct pml_place *places = (struct pml_place *)(layout + 1);
    int *members = (int *)(places + team->size), *starts = members + team->size;
    /* A host goes by its first member, until that has given it a number. */
    const struct pml_place own = {host->first, host->index};
    const weft_status status = coll_allgather_bytes(team, &own, places, sizeof own);
    if (status != WEFT_OK)
        return status;
    int *sizes = starts + 1;
    layout->is_in_order = layout->is_even = true;
    for (int member = 0; member < team->size; member++) {
        struct pml_place *place = &places[member];
        place->host = place->index == 0 ? layout->host_count++ : places[place->host].host;
        sizes[place->host]++;
        layout->is_in_order &= place->host == layout->host_count - 1;
    }
    for (int i = 0; i < layout->host_count; i++)
        layout->is_even &= sizes[i] == sizes[0];
    for (int i = 0; i < layout->host_count; i++)
        starts[i + 1] += starts[i];
    for (int member = 0; member < team->size; member++)
        members[starts[places[member].host] + places[member].index] = member;
    layout->places = places;
    layout->members = members;
    layout->starts = starts;
    return WEFT_OK;
}

weft_status team_find_layout(struct pml_team *team)
{
    if (team->layout)
        return WEFT_OK;
    const struct neighbors host = find_neighbors(team);
    struct evidence evidence = gather_evidence(team, &host);
    weft_status status = coll_allreduce_in_place(team, &evidence, sizeof evidence / sizeof(int32_t),
                                                 OPAL_INT32, OPAL_MAX);
    if (status != WEFT_OK)
        return status;
    const struct pml_layout judged = judge(&evidence, team->size);
    const bool is_table = judged.form == PML_LAYOUT_TABLE;
    struct pml_layout *layout =
        calloc(1, sizeof *layout + (is_table ? table_bytes((size_t)team->size) : 0));
    if (!layout) {
        coll_abort_for_memory(team->size);
        return WEFT_ERR_NO_MEMORY;
    }
    *layout = judged;
    status = is_table ? fill_table(team, &host, layout) : WEFT_OK;
    if (status == WEFT_OK)
        team->layout = layout;
    else
        free(layout);
    return status;
}
