/* Making and freeing windows, and accumulating. */
#include "mca/osc/sm/sm.h"

#include <stdlib.h>
#include <unistd.h>

#include "mca/base/mca.h"

static weft_status access_target(struct osc_window *base, const struct osc_access *access)
{
    osc_accumulate(&sm_window_of(base)->guards, access->rank, access);
    return base->team->error;
}

static void sync_memory(struct osc_window *base)
{
    (void)base;
    opal_full_fence();
}

static weft_status flush(struct osc_window *base, int rank, bool is_local)
{
    (void)rank;
    (void)is_local;
    sync_memory(base);
    return base->team->error;
}

/* Gives the segment's size, or 0 if that overflows. With a `segment` it also sets the addresses. */
static size_t lay_out(struct sm_window *window, const struct osc_part_spec *specs, char *segment)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), members = (size_t)window->base.team->size;
    const size_t posts =
        sizeof(struct sm_header) + members * (sizeof(struct sm_member) + sizeof(struct osc_guard));
    size_t end =
        opal_align_up(posts + members * sm_row_words((int)members) * sizeof(uint64_t), page);
    bool has_gaps = true;
    for (size_t i = 0; i < members; i++)
        has_gaps &= window->base.flavor == OSC_ALLOCATE || specs[i].allows_gaps;
    for (size_t i = 0; i < members; i++) {
        const size_t size = specs[i].size;
        if (segment)
            window->parts[i] = (struct osc_part){has_gaps && size == 0 ? NULL : segment + end, size,
                                                 specs[i].unit, true};
        if (end > PTRDIFF_MAX || size > PTRDIFF_MAX - end)
            return 0;
        end = opal_align_up(end + size, has_gaps ? page : 1);
    }
    if (segment) {
        window->header = (void *)segment;
        window->members = (void *)(window->header + 1);
        window->guards = (struct osc_guards){(void *)(window->members + members), (int)members,
                                             window->base.team->rank, window->base.team};
        window->posts = (void *)(segment + posts);
        window->base.parts = window->parts;
        window->base.own = window->parts[window->base.team->rank];
    }
    return end;
}

static weft_status map_parts(struct sm_window *window, const struct osc_part_spec *own,
                             struct osc_part_spec *specs)
{
    struct pml_team *team = window->base.team;
    weft_status status = coll_allgather_bytes(team, own, specs, sizeof *own);
    if (status != WEFT_OK)
        return status;
    const size_t size = lay_out(window, specs, NULL);
    status = size ? coll_share_segment(team, &window->segment, size) : WEFT_ERR_NO_MEMORY;
    if (status == WEFT_OK)
        lay_out(window, specs, window->segment.base);
    return status;
}

static void free_window(struct sm_window *window)
{
    opal_segment_destroy(&window->segment);
    coll_team_release(window->base.team);
    free(window);
}

/* A user who keeps messages off shared memory means that for windows too, where there is a choice.
 */
static bool suits(const struct osc_window *draft)
{
    if (draft->flavor == OSC_SHARED)
        return draft->team->is_on_one_host;
    return draft->flavor == OSC_ALLOCATE &&
           (draft->team->size == 1 || pml_team_shares_memory(draft->team));
}

static weft_status create(const struct osc_window *draft, const struct osc_part_spec *spec,
                          struct osc_window **made)
{
    if (!suits(draft))
        return WEFT_ERR_UNSUPPORTED;
    const size_t members = (size_t)draft->team->size;
    struct sm_window *window = calloc(1, sizeof *window + members * sizeof *window->parts);
    struct osc_part_spec *specs = malloc(members * sizeof *specs);
    if (!window || !specs) {
        coll_abort_for_memory(draft->team->size);
        free(window);
        free(specs);
        return WEFT_ERR_NO_MEMORY;
    }
    window->base = *draft;
    coll_team_retain(draft->team);
    const weft_status status = map_parts(window, spec, specs);
    free(specs);
    if (status == WEFT_OK)
        *made = &window->base;
    else
        free_window(window);
    return status;
}

static weft_status destroy(struct osc_window *base)
{
    const weft_status status = sm_fence(base);
    free_window(sm_window_of(base));
    return status;
}

static const struct osc_ops ops = {
    .create = create,
    .destroy = destroy,
    .access = access_target,
    .fence = sm_fence,
    .post = sm_post,
    .start = sm_start,
    .complete = sm_complete,
    .collect = sm_collect,
    .lock = sm_lock,
    .unlock = sm_unlock,
    .flush = flush,
    .sync = sync_memory,
};

MCA_COMPONENT(osc, sm, .priority = 100, .ops = &ops);
