/* Making and freeing windows.
 *
 * One reduction tells the members whether their parts are alike. An origin needs to know no more to
 * start an access by message, and asks a target for its address and key along with the first one.
 * Only a small team gathers those at once, so that even a first access can do without the target.
 */
#include "mca/osc/rdma/rdma.h"

#include <unistd.h>

#include "mca/base/mca.h"
#include "mca/team/team.h"

static int gather_limit;
static size_t window_count;

static void free_window(struct rdma_window *window)
{
    while (window->first_peer) {
        struct rdma_peer *peer = window->first_peer;
        window->first_peer = peer->next;
        if (peer->frame)
            opal_list_remove(&peer->frame->request.link);
        free(peer->frame);
        free(peer);
    }
    if (window->region)
        pml_withdraw(window->region);
    coll_team_release(window->base.team);
    free(window->allocation);
    free(window->base.parts);
    free(window->gathered);
    free(window->peers.slots);
    free(window->long_inbox);
    free(window);
    if (--window_count == 0) {
        opal_pool_drain(&rdma_pools.short_frames);
        opal_pool_drain(&rdma_pools.long_frames);
        opal_pool_drain(&rdma_pools.pieces);
    }
}

/* Memory that cannot be exposed is served by message. */
static void describe_own_part(struct rdma_window *window)
{
    const struct osc_part *own = &window->base.own;
    const struct pml_team *team = window->base.team;
    struct record_description *description = &window->description;
    *description = (struct record_description){
        .base = (uintptr_t)own->base, .size = own->size, .unit = own->unit};
    if (own->size && window->base.flavor != OSC_DYNAMIC && team->size > 1 &&
        !pml_team_shares_memory(team))
        description->has_key = pml_expose(window->worker, own->base, own->size, &description->key,
                                          &window->region) == WEFT_OK;
}

/* Takes over `team`. */
static struct rdma_window *allocate_window(const struct osc_window *draft, struct pml_team *team)
{
    struct rdma_window *window = calloc(1, sizeof *window);
    if (!window) {
        coll_team_release(team);
        return NULL;
    }
    window_count++;
    rdma_pools.pieces.block_size = rdma_piece_size();
    window->base = *draft;
    window->base.team = team;
    window->worker = team->worker;
    opal_list_init(&window->lock_queue);
    if (draft->flavor == OSC_ALLOCATE || draft->flavor == OSC_SHARED) {
        if (posix_memalign(&window->allocation, (size_t)sysconf(_SC_PAGESIZE),
                           opal_max(draft->own.size, 1))) {
            free_window(window);
            return NULL;
        }
        window->base.own.base = window->allocation;
    }
    describe_own_part(window);
    return window;
}

/* Each field becomes the largest of all members'. So a complement gives the smallest value. */
struct survey {
    uint64_t lacks_memory, has_key;
    uint64_t size, size_complement, unit, unit_complement;
};

/* `window` is NULL on a member without memory. */
static weft_status take_survey(struct pml_team *team, const struct rdma_window *window,
                               struct survey *survey)
{
    const struct record_description *own = window ? &window->description : NULL;
    *survey =
        own ? (struct survey){false, own->has_key, own->size, ~own->size, own->unit, ~own->unit}
            : (struct survey){.lacks_memory = true};
    const weft_status status = coll_allreduce_in_place(
        team, survey, sizeof *survey / sizeof(uint64_t), OPAL_UINT64, OPAL_MAX);
    return status == WEFT_OK && survey->lacks_memory ? WEFT_ERR_NO_MEMORY : status;
}

static weft_status gather_parts(struct pml_team *team, struct rdma_window *window)
{
    window->gathered = malloc((size_t)team->size * sizeof *window->gathered);
    window->base.parts = malloc((size_t)team->size * sizeof *window->base.parts);
    if (!window->gathered || !window->base.parts) {
        coll_abort_for_memory(team->size);
        return WEFT_ERR_NO_MEMORY;
    }
    const weft_status status = coll_allgather_bytes(team, &window->description, window->gathered,
                                                    sizeof *window->gathered);
    for (int rank = 0; rank < team->size && status == WEFT_OK; rank++)
        window->base.parts[rank] = (struct osc_part){.size = window->gathered[rank].size,
                                                     .unit = window->gathered[rank].unit};
    window->base.parts[team->rank] = window->base.own;
    return status;
}

static weft_status learn_parts(struct pml_team *team, struct rdma_window *window,
                               const struct survey *survey)
{
    const bool are_alike =
        survey->size == ~survey->size_complement && survey->unit == ~survey->unit_complement;
    const bool gathers = (survey->has_key || !are_alike) && team->size <= gather_limit;
    if (are_alike)
        window->base.others = (struct osc_part){.size = survey->size, .unit = survey->unit};
    window->has_keys = survey->has_key;
    window->may_refuse = window->base.flavor == OSC_DYNAMIC || (!are_alike && !gathers);
    return gathers ? gather_parts(team, window) : WEFT_OK;
}

/* The collectives run on the parent, whose module is more likely to be set up already. */
static weft_status create(const struct osc_window *draft, const struct osc_part_spec *spec,
                          struct osc_window **made)
{
    (void)spec;
    if (draft->flavor == OSC_SHARED && draft->team->size > 1)
        return WEFT_ERR_UNSUPPORTED;
    struct pml_team *team;
    weft_status status = team_dup(draft->team, &team);
    if (status != WEFT_OK)
        return status;
    struct rdma_window *window = allocate_window(draft, team);
    struct survey survey;
    status = take_survey(draft->team, window, &survey);
    if (!window)
        return WEFT_ERR_NO_MEMORY;
    if (status == WEFT_OK)
        status = learn_parts(draft->team, window, &survey);
    if (status != WEFT_OK) {
        free_window(window);
        return status;
    }
    rdma_serve_frames(window);
    *made = &window->base;
    return WEFT_OK;
}

/* After the fence every record has been served, but our last answers may not have left. */
static weft_status destroy(struct osc_window *base)
{
    struct rdma_window *window = rdma_window_of(base);
    const weft_status status = rdma_fence(base);
    window->is_closing = true;
    pml_cancel(window->worker, &window->receive);
    rdma_drain(window);
    free_window(window);
    return status;
}

static const struct osc_ops ops = {
    .create = create,
    .destroy = destroy,
    .access = rdma_access,
    .fence = rdma_fence,
    .post = rdma_post,
    .start = rdma_start,
    .complete = rdma_complete,
    .collect = rdma_collect,
    .lock = rdma_lock,
    .unlock = rdma_unlock,
    .flush = rdma_flush,
    .sync = rdma_sync,
};

static const struct mca_param params[] = {
    {"osc_rdma_gather_limit", MCA_INT, 6, &gather_limit, "64",
     .help = "Windows of up to this many ranks exchange every rank's size and key when they are "
             "made. In larger ones a rank asks a target for them with its first access."},
    {0},
};

MCA_COMPONENT(osc, rdma, .priority = 10, .params = params, .ops = &ops);
