/* coll/sm: the collectives of a team on one host, straight in shared memory. */
#include "mca/base/mca.h"
#include "mca/coll/sm/queue.h"
#include "mca/coll/sm/single_copy.h"

enum { KIB = 1024, RADIX = 16 };

static struct sm_tuning chosen;

static const struct mca_param params[] = {
    {"coll_sm_radix", MCA_INT, 6, &chosen.radix, "0",
     .help = "Up to this many ranks all watch each other in barriers and short reductions, and "
             "more form a tree of this radix. 0 means 16, or no tree on a crowded host",
     .max = SM_MEMBERS_MAX},
    {"coll_sm_chunk_size", MCA_SIZE, 6, &chosen.chunk_size, "0",
     .help = "The largest piece of a block that is passed on at a time. 0 means 64k, or 128k on a "
             "crowded host",
     .max = SM_POST_MAX},
    {"coll_sm_slice_min", MCA_SIZE, 6, &chosen.slice_min, "0",
     .help = "From this size on, each rank combines one slice of an allreduce. 0 chooses by the "
             "number of ranks"},
    {"coll_sm_direct_min", MCA_SIZE, 6, &chosen.direct_min, "0",
     .help =
         "Blocks of this size or more go as messages in a scatter, and in a broadcast between two "
         "ranks, so that both ends can copy. 0 means 256k"},
    {"coll_sm_single_copy_min", MCA_SIZE, 6, &chosen.single_copy_min, "64k",
     .help =
         "From this size on, ranks copy and reduce straight from each other's buffers, if those "
         "are from MPI_Alloc_mem or the kernel's copy is seen to be quicker",
     .min = 1, .max = INT64_MAX},
    {0}};

static struct sm_tuning tuning_for(const struct pml_team *team)
{
    struct sm_tuning tuning = chosen;
    /* With every hand-over a context switch, fewer of them count for more than less traffic. */
    tuning.crowded = team->worker->job->crowded;
    tuning.reduces_by_kernel = !tuning.crowded || mca_param_is_set("coll_sm_single_copy_min");
    if (tuning.radix == 0)
        tuning.radix = tuning.crowded ? SM_MEMBERS_MAX : RADIX;
    tuning.radix = tuning.radix < 2 ? 2 : tuning.radix;
    if (tuning.chunk_size == 0)
        tuning.chunk_size = tuning.crowded ? SM_POST_MAX : 64 * KIB;
    tuning.chunk_size = opal_max(tuning.chunk_size, OPAL_CACHE_LINE);
    if (tuning.slice_min == 0 && team->size == 2)
        tuning.slice_min = SIZE_MAX;
    else if (tuning.slice_min == 0)
        tuning.slice_min = opal_max(KIB, (tuning.crowded ? 64 : 16) * KIB / (size_t)team->size);
    if (tuning.direct_min == 0)
        tuning.direct_min = (size_t)256 * KIB;
    /* A tree takes its operands in one post. */
    if (team->size > tuning.radix)
        tuning.slice_min = opal_min(tuning.slice_min, SM_POST_MAX);
    return tuning;
}

static bool can_serve(const struct pml_team *members)
{
    return members->size <= SM_MEMBERS_MAX && pml_team_shares_memory(members);
}

static void destroy(struct coll_module *module)
{
    sm_team_destroy(sm_team_of(module));
}

static struct sm_team *create_team(struct pml_team *members)
{
    const struct sm_tuning tuning = tuning_for(members);
    struct coll_plan *plan = coll_plan_begin(members, COLL_BLOCKING);
    if (!plan) {
        coll_abort_for_memory(members->size);
        return NULL;
    }
    struct sm_setup setup;
    sm_plan_setup(plan, &setup, &tuning);
    const weft_status status = coll_plan_execute(plan);
    sm_end_setup(&setup);
    if (status == WEFT_ERR_NO_MEMORY)
        coll_abort_for_memory(members->size);
    if (status == WEFT_OK && setup.is_usable)
        return setup.team;
    sm_team_destroy(setup.team);
    return NULL;
}

static coll_function *const functions[COLL_KINDS] = {
    [COLL_BARRIER] = sm_barrier,
    [COLL_BCAST] = sm_bcast,
    [COLL_GATHER] = sm_gather,
    [COLL_GATHERV] = sm_exchange,
    [COLL_SCATTER] = sm_scatter,
    [COLL_SCATTERV] = sm_exchange,
    [COLL_ALLGATHER] = sm_allgather,
    [COLL_ALLGATHERV] = sm_allgatherv,
    [COLL_ALLTOALL] = sm_alltoall,
    [COLL_ALLTOALLV] = sm_exchange,
    [COLL_NEIGHBOR] = sm_exchange,
    [COLL_REDUCE] = sm_reduce,
    [COLL_ALLREDUCE] = sm_allreduce,
    [COLL_REDUCE_SCATTER] = sm_reduce_scatter,
    [COLL_REDUCE_SCATTER_BLOCK] = sm_reduce_scatter,
};

static weft_status run_tallied(struct coll_module *module, const struct coll_args *args)
{
    sm_tally(sm_team_of(module), args);
    return functions[args->kind](module, args);
}

static struct coll_module *attach(struct pml_team *members)
{
    struct sm_team *team = can_serve(members) ? create_team(members) : NULL;
    if (!team)
        return NULL;
    team->module.destroy = destroy;
    /* With messages only, schedules do better. The reductions stay, for the sake of their bits. */
    for (int kind = team->block ? 0 : COLL_REDUCE; kind < COLL_KINDS; kind++)
        team->module.run[kind] = functions[kind] && pml_tallies() ? run_tallied : functions[kind];
    return &team->module;
}

static struct coll_scheduler *make_scheduler(struct coll_plan *setup,
                                             const struct coll_args *persistent)
{
    if (!can_serve(setup->team))
        return NULL;
    const struct sm_tuning tuning = tuning_for(setup->team);
    return sm_queue_create(setup, persistent, &tuning);
}

static const struct coll_ops ops = {
    .close = sm_rings_close, .attach = attach, .make_scheduler = make_scheduler};

static const struct mca_counter counters[] = {
    {"coll_sm_mapped_bytes", &sm_mapped_bytes,
     "Bytes that collectives read from other ranks' mapped buffers"},
    {"coll_sm_kernel_bytes", &sm_kernel_bytes,
     "Bytes that the kernel copied for collectives from other ranks' buffers"},
    {0}};

MCA_DECLARE_REACH(MCA_REACH_HOST);
MCA_COMPONENT(coll, sm, .priority = 50, .params = params, .counters = counters, .ops = &ops);
