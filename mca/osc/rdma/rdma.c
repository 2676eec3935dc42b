/* Making and freeing windows.
 *
 * One reduction tells the members whether their parts are alike. An origin needs to know no more to
 * start an access by message, and asks a target for its address and key along with the first one.
 * Only a small team gathers those at once, so that even a first access can do without the target.
 */
#include "mca/osc/rdma/rdma.h"

#include <unistd.h>

#include "mca/base/mca.h"
#include "mca/osc/rdma/single_copy.h"
#include "mca/pml/fault/fault.h"
#include "mca/team/team.h"

struct rdma_settings rdma_settings;
static size_t window_count;

static void free_window(struct rdma_window *window)
{
    while (window->first_peer) {
        struct rdma_peer *peer = window->first_peer;
        window->first_peer = peer->next;
        if (peer->frame)
            opal_list_remove(&peer->frame->request.link);
        rdma_note_answer(peer); /* one that a failed team never got */
        opal_heap_unmap(&peer->view);
        free(peer->attached.all);
        free(peer->held);
        free(peer->frame);
        free(peer);
    }
    if (window->region)
        pml_withdraw(window->region);
    if (window->words_region)
        pml_withdraw(window->words_region);
    rdma_host_close(&window->host);
    coll_team_release(window->base.team);
    if (window->allocation && opal_heap_free(window->allocation) == WEFT_ERR_NOT_FOUND)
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
        rdma_single_copy_finish();
    }
}

/* Memory that cannot be exposed is served by message. */
static void expose(struct rdma_window *window)
{
    const struct osc_part *own = &window->base.own;
    struct record_description *description = &window->description;
    struct rdma_words *words = &rdma_own_member(&window->host)->words;
    if (rdma_settings.uses_adapter_atomics &&
        pml_expose(window->worker, words, sizeof *words, true, &description->words_key,
                   &window->words_region) == WEFT_OK)
        description->words = (uintptr_t)words;
    if (own->size && window->base.flavor != OSC_DYNAMIC)
        description->has_key = pml_expose(window->worker, own->base, own->size, description->words,
                                          &description->key, &window->region) == WEFT_OK;
}

static void describe_own_part(struct rdma_window *window)
{
    const struct osc_part *own = &window->base.own;
    const struct pml_team *team = window->base.team;
    struct record_description *description = &window->description;
    *description = (struct record_description){
        .base = (uintptr_t)own->base, .size = own->size, .unit = own->unit};
    if (team->size > 1 && !pml_team_shares_memory(team))
        expose(window);
    rdma_host_publish(&window->host, &window->base, description->words && description->has_key);
}

/* Where neighbours can map it, if there are any. */
static bool allocate_part(struct rdma_window *window)
{
    const size_t size = window->base.own.size, page = (size_t)sysconf(_SC_PAGESIZE);
    if (window->host.team && size > 0)
        window->allocation = opal_heap_allocate(size, page);
    if (!window->allocation && posix_memalign(&window->allocation, page, opal_max(size, 1)) != 0)
        return false;
    window->base.own.base = window->allocation;
    return true;
}

/* Takes over `team` and `host`. */
static struct rdma_window *allocate_window(const struct osc_window *draft, struct pml_team *team,
                                           struct rdma_host *host)
{
    struct rdma_window *window = host->members ? calloc(1, sizeof *window) : NULL;
    if (!window) {
        rdma_host_close(host);
        coll_team_release(team);
        return NULL;
    }
    window_count++;
    rdma_pools.pieces.block_size = rdma_piece_size();
    window->base = *draft;
    window->base.team = team;
    window->worker = team->worker;
    window->host = *host;
    opal_list_init(&window->lock_queue);
    if ((draft->flavor == OSC_ALLOCATE || draft->flavor == OSC_SHARED) && !allocate_part(window)) {
        free_window(window);
        return NULL;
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
    *survey = own ? (struct survey){false,     own->has_key || own->words,
                                    own->size, ~own->size,
                                    own->unit, ~own->unit}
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
    const bool gathers =
        (survey->has_key || !are_alike) && team->size <= rdma_settings.gather_limit;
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
    pml_team_make_fragile(team, draft->team);
    struct rdma_host host = {0};
    status = rdma_host_open(&host, draft->team, team);
    if (status != WEFT_OK && status != WEFT_ERR_NO_MEMORY) {
        rdma_host_close(&host);
        coll_team_release(team);
        return status;
    }
    struct rdma_window *window = allocate_window(draft, team, &host);
    struct survey survey;
    status = take_survey(draft->team, window, &survey);
    if (!window)
        return WEFT_ERR_NO_MEMORY;
    if (status == WEFT_OK)
        status = learn_parts(draft->team, window, &survey);
    if (status != WEFT_OK) {
        rdma_host_withdraw(&window->host);
        free_window(window);
        return status;
    }
    rdma_serve_frames(window);
    *made = &window->base;
    return WEFT_OK;
}

/* Has the next flush cover what the program's own calls never wait for. */
static void settle(struct rdma_window *window)
{
    rdma_await_departures(window, OSC_ALL_RANKS);
    for (struct rdma_peer *peer = window->first_peer; peer; peer = peer->next)
        peer->needs_flush |= peer->has_told_of_unlock;
}

/* After the fence every record has been served, but our last answers may not have left. */
static weft_status destroy(struct osc_window *base)
{
    struct rdma_window *window = rdma_window_of(base);
    settle(window);
    const weft_status status = rdma_fence(base);
    window->is_closing = true;
    pml_cancel(window->worker, &window->receive);
    rdma_drain(window);
    if (status != WEFT_OK)
        rdma_host_withdraw(&window->host);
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
    {"osc_rdma_gather_limit", MCA_INT, 6, &rdma_settings.gather_limit, "64",
     .help = "Windows of up to this many ranks exchange every rank's size and key when they are "
             "made. In larger ones a rank asks a target for them with its first access."},
    {"osc_rdma_adapter_atomics", MCA_BOOL, 5, &rdma_settings.uses_adapter_atomics, "true",
     .help = "Have an RDMA adapter do locks, fetch-and-op and compare-and-swap where it can. "
             "Messages take fewer round trips, but need a CPU at the target."},
    {0},
};

MCA_COMPONENT(osc, rdma, .priority = 10, .params = params, .ops = &ops);
