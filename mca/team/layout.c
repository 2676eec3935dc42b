/* Finds a team's layout of hosts. A member knows only who shares its own host, so each checks its
 * host against the two formulas, and one allreduce tells whether a formula holds everywhere. */
#include <limits.h>
#include <stdlib.h>

#include "mca/coll/blocks.h"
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

struct search {
    struct pml_layout **result;
    struct evidence evidence;
    struct pml_place own, *places; /* a host goes by its first member, until it has a number */
};

/* The table's room follows `layout`, and is zeroed. */
static void fill_table(struct pml_layout *layout, const struct pml_place *named)
{
    struct pml_place *places = (struct pml_place *)(layout + 1);
    int *members = (int *)(places + layout->size), *starts = members + layout->size;
    int *sizes = starts + 1;
    layout->is_in_order = layout->is_even = true;
    for (int member = 0; member < layout->size; member++) {
        struct pml_place *place = &places[member];
        *place = named[member];
        place->host = place->index == 0 ? layout->host_count++ : places[place->host].host;
        sizes[place->host]++;
        layout->is_in_order &= place->host == layout->host_count - 1;
    }
    for (int i = 0; i < layout->host_count; i++)
        layout->is_even &= sizes[i] == sizes[0];
    for (int i = 0; i < layout->host_count; i++)
        starts[i + 1] += starts[i];
    for (int member = 0; member < layout->size; member++)
        members[starts[places[member].host] + places[member].index] = member;
    layout->places = places;
    layout->members = members;
    layout->starts = starts;
}

static void conclude(struct coll_plan *plan, void *state)
{
    const struct search *search = state;
    /* A first reduction on the team may have found the layout meanwhile, for its own sake. */
    if (plan->outcome != WEFT_OK || *search->result)
        return;
    struct pml_layout *layout =
        calloc(1, sizeof *layout + (search->places ? table_bytes((size_t)plan->size) : 0));
    if (!layout) {
        plan->status = WEFT_ERR_NO_MEMORY;
        return;
    }
    *layout = judge(&search->evidence, plan->size);
    if (search->places)
        fill_table(layout, search->places);
    *search->result = layout;
}

static void weigh_evidence(struct coll_plan *plan, void *state)
{
    struct search *search = state;
    if (plan->outcome == WEFT_OK && !*search->result &&
        judge(&search->evidence, plan->size).form == PML_LAYOUT_TABLE &&
        (search->places = coll_plan_scratch(plan, (size_t)plan->size * sizeof search->own)))
        coll_plan_run(plan, plan->team,
                      &(struct coll_args){
                          .kind = COLL_ALLGATHER,
                          .send.first = opal_buffer_of_bytes(&search->own, sizeof search->own),
                          .recv = coll_row(search->places, sizeof search->own)});
    coll_plan_later(plan, conclude, search);
}

void team_plan_layout(struct coll_plan *plan, struct pml_layout **layout)
{
    struct search *search = coll_plan_scratch(plan, sizeof *search);
    if (!search)
        return;
    const struct neighbors host = find_neighbors(plan->team);
    *search = (struct search){.result = layout,
                              .evidence = gather_evidence(plan->team, &host),
                              .own = {host.first, host.index}};
    coll_plan_run(
        plan, plan->team,
        &(struct coll_args){.kind = COLL_ALLREDUCE,
                            .in_place = true,
                            .reduction = {.input = &search->evidence,
                                          .output = &search->evidence,
                                          .count = sizeof search->evidence / sizeof(int32_t),
                                          .type = opal_datatype_of(OPAL_INT32),
                                          .op = opal_op_of(OPAL_MAX)}});
    coll_plan_later(plan, weigh_evidence, search);
}

weft_status team_find_layout(struct pml_team *team)
{
    if (team->layout)
        return WEFT_OK;
    struct coll_plan *plan = coll_plan_begin(team, COLL_BLOCKING);
    if (plan)
        team_plan_layout(plan, &team->layout);
    const weft_status status = plan ? coll_plan_execute(plan) : WEFT_ERR_NO_MEMORY;
    if (status == WEFT_ERR_NO_MEMORY)
        coll_abort_for_memory(team->size);
    return status;
}
