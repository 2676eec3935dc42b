/* Collectives on a pml_team, and the contract of a coll component.
 *
 * Every call that takes a worker or a team needs the worker's lock. Those that wait may drop it for
 * a while, and a user's reduction runs without it. The members of a team make their collective
 * calls on it in the same order. Nothing here checks arguments. */
#ifndef MCA_COLL_COLL_H
#define MCA_COLL_COLL_H

#include "mca/pml/pml.h"
#include "opal/datatype/op.h"

/* Loads the components that the worker's reach needs: before the first team is made, and again
 * when that has grown. Logs its errors. */
OPAL_API weft_status coll_open(struct pml_worker *worker);

/* Frees what is kept between calls. */
OPAL_API void coll_close(void);

/* Readies a new team for collectives, with one reference; a failure destroys it. For the
 * constructors of mca/team/team.h. */
OPAL_API weft_status coll_team_adopt(struct pml_team *team);

/* Both are local. A schedule holds a reference, so a team may be released while it is in use. */
OPAL_API struct pml_team *coll_team_retain(struct pml_team *team);
OPAL_API void coll_team_release(struct pml_team *team);

/* One collective call */

enum coll_kind {
    COLL_BARRIER,
    COLL_BCAST, /* the data is `recv.first`, at the root too */
    COLL_GATHER,
    COLL_GATHERV,
    COLL_SCATTER,
    COLL_SCATTERV,
    COLL_ALLGATHER,
    COLL_ALLGATHERV,
    COLL_ALLTOALL,
    COLL_ALLTOALLV,
    COLL_NEIGHBOR, /* all the neighbourhood collectives */
    COLL_REDUCE,   /* from here on, `reduction` describes the data */
    COLL_ALLREDUCE,
    COLL_REDUCE_SCATTER,
    COLL_REDUCE_SCATTER_BLOCK,
    COLL_SCAN,
    COLL_EXSCAN,
    COLL_KINDS
};

/* What the root's own side of an inter-team gives as `root`. */
enum { COLL_IS_ROOT = -1, COLL_BESIDE_ROOT = -2 };

/* What is sent or received: one buffer, or a block for each peer. */
struct coll_data {
    struct opal_buffer first;         /* the one buffer, or peer 0's block */
    ptrdiff_t stride;                 /* from one block to the next */
    const struct opal_buffer *blocks; /* if not NULL, it replaces the two above */
};

static inline struct opal_buffer coll_block(const struct coll_data *data, int peer)
{
    if (data->blocks)
        return data->blocks[peer];
    struct opal_buffer block = data->first;
    block.base = opal_displace(block.base, peer * data->stride);
    return block;
}

/* Operands are combined in the order of their ranks, unless the operation commutes. */
struct coll_reduction {
    const void *input; /* in place, the same as `output` */
    void *output;
    size_t count;         /* for COLL_REDUCE_SCATTER_BLOCK, of each member's share */
    const size_t *counts; /* the shares of COLL_REDUCE_SCATTER; otherwise NULL */
    const struct opal_datatype *type;
    const struct opal_op *op;
};

static inline size_t coll_share(const struct coll_reduction *reduction, int member)
{
    return reduction->counts ? reduction->counts[member] : reduction->count;
}

/* The address of item `index` of an operand. */
static inline void *coll_item(const struct coll_reduction *reduction, const void *base,
                              size_t index)
{
    return opal_displace(base, (ptrdiff_t)index * reduction->type->extent);
}

/* Where part `index` starts when `count` things are cut into `parts` nearly equal parts. */
static inline size_t coll_cut(size_t count, int parts, int index)
{
    return count / (size_t)parts * (size_t)index + opal_min(count % (size_t)parts, (size_t)index);
}

/* A negative rank is skipped. */
struct coll_neighbors {
    int source_count, destination_count;
    const int *sources, *destinations;
    bool is_grid;    /* what is sent as block i arrives as block i ^ 1 */
    int mean_degree; /* the same on all members; it may be 0 on one host */
};

struct coll_args {
    enum coll_kind kind;
    int root;
    /* The own block is already where it belongs. The caller then sets `send` to that block of
     * `recv` for a gather or an allgather, and to all of `recv` for an alltoall; for a scatter it
     * sets `recv` to that block of `send`. */
    bool in_place;
    union {
        struct {
            struct coll_data send, recv;
            const struct coll_neighbors *neighbors;
        };
        struct coll_reduction reduction;
    };
};

/* What runs a team's blocking calls; a component embeds it in its own struct. */
struct coll_module;
typedef weft_status coll_function(struct coll_module *module, const struct coll_args *args);

struct coll_module {
    struct pml_team *team;
    coll_function *run[COLL_KINDS]; /* a component may leave entries NULL */
    void (*destroy)(struct coll_module *module);
};

/* The visible head of coll/base's part of a team. */
struct coll_team {
    struct coll_module *module;
    struct pml_team *local; /* of an inter-team: the own side, as a team of its own */
};

/* The blocking form. WEFT_ERR_TRUNCATED says that the members disagreed about a length. */
static inline weft_status coll_run(struct pml_team *team, const struct coll_args *args)
{
    struct coll_module *module = team->coll->module;
    return module->run[args->kind](module, args);
}

/* Shorthands for plain bytes. `mine` may be the own block of `all`. */
OPAL_API weft_status coll_barrier(struct pml_team *team);
OPAL_API weft_status coll_bcast_bytes(struct pml_team *team, void *bytes, size_t length, int root);
/* Unlike the others, this does not count as use, so it never makes shared memory. */
OPAL_API weft_status coll_bcast_by_messages(struct pml_team *team, void *bytes, size_t length,
                                            int root);
OPAL_API weft_status coll_allgather_bytes(struct pml_team *team, const void *mine, void *all,
                                          size_t length);

/* Leaves `*vote` true only if it was true on every member; on an inter-team, on every remote one.
 */
OPAL_API weft_status coll_allreduce_and(struct pml_team *team, bool *vote);
OPAL_API weft_status coll_allreduce_in_place(struct pml_team *team, void *values, size_t count,
                                             enum opal_primitive type, enum opal_op_kind op);

/* On a team of one host: maps one new segment of `size` bytes into all members, or gives
 * WEFT_ERR_UNSUPPORTED on all. A member that cannot go on takes part with a size of 0. `segment` is
 * zeroed, and the caller destroys it whatever the result. */
OPAL_API weft_status coll_share_segment(struct pml_team *team, struct opal_segment *segment,
                                        size_t size);

/* The non-blocking and persistent forms */

struct coll_schedule;

enum coll_use { COLL_ONCE, COLL_PERSISTENT, COLL_BLOCKING /* only for coll_plan_begin */ };

/* Waits for nobody, but counts as a collective call; with COLL_ONCE, start it before the team's
 * next. `args` and its arrays are not needed afterwards. The buffers, the types and the operation
 * are, for as long as the schedule runs. */
OPAL_API weft_status coll_prepare(struct pml_team *team, const struct coll_args *args,
                                  enum coll_use use, struct coll_schedule **schedule);

/* Completes `done` as the engine completes a request: the caller sets only its `callback`, and
 * without one it may be done on return. Then the schedule may be freed, or started again if it is
 * persistent. */
OPAL_API void coll_start(struct coll_schedule *schedule, struct pml_request *done);

OPAL_API void coll_free(struct coll_schedule *schedule);

/* For components */

/* A level of a team that spans hosts: this host's members, or one member of each host. */
struct coll_level {
    const struct pml_layout *layout; /* NULL for the whole team */
    bool is_across;
    struct pml_place own;
    int index;           /* across: of the members on their hosts, */
    int root, root_host; /* but on this host it is that member; -1 for no such host */
};

/* A schedule that is being written. Its steps run in order; sends and receives only begin, and
 * end at the next coll_plan_wait or at the end. A step that cannot be recorded fails the whole. */
struct coll_plan {
    struct pml_team *team; /* may be set to its `coll->local` */
    struct coll_level level;
    int rank, size; /* in the level, whose ranks the next steps name */
    enum coll_use use;
    int tag;             /* of its messages */
    weft_status status;  /* of the writing */
    weft_status outcome; /* the first error of the steps that have run */
};

/* The tag of blocking calls, which end in order, and one that is free for a team's scheduler. */
enum { COLL_BLOCKING_TAG, COLL_SCHEDULER_TAG };

static inline int coll_host_size(const struct pml_layout *layout, int host)
{
    return pml_layout_start(layout, host + 1) - pml_layout_start(layout, host);
}

static inline int coll_member_at(const struct pml_layout *layout, struct pml_place place)
{
    if (layout->form == PML_LAYOUT_BLOCKS)
        return place.host * layout->block + place.index;
    if (layout->form == PML_LAYOUT_ROUND_ROBIN)
        return place.index * layout->host_count + place.host;
    return layout->members[layout->starts[place.host] + place.index];
}

/* These three choose the level of the next steps. */

static inline void coll_plan_on_team(struct coll_plan *plan)
{
    plan->level.layout = NULL;
    plan->rank = plan->team->rank;
    plan->size = plan->team->size;
}

OPAL_API void coll_plan_on_host(struct coll_plan *plan, const struct pml_layout *layout);

/* The members at `index` of their hosts, but `root`, unless that is negative, for its own host.
 * Gives whether this member is one of them. */
OPAL_API bool coll_plan_across(struct coll_plan *plan, const struct pml_layout *layout, int index,
                               int root);

/* How many ranks the next steps can name. */
static inline int coll_plan_peers(const struct coll_plan *plan)
{
    return pml_team_is_inter(plan->team) ? plan->team->targets->size : plan->size;
}

OPAL_API void coll_plan_send(struct coll_plan *plan, struct opal_buffer buffer, int peer);
OPAL_API void coll_plan_recv(struct coll_plan *plan, struct opal_buffer buffer, int peer);
OPAL_API void coll_plan_wait(struct coll_plan *plan);

/* Does nothing if the two are the same. */
OPAL_API void coll_plan_copy(struct coll_plan *plan, struct opal_buffer to,
                             struct opal_buffer from);

/* out = left op right. If `out` is `left`, `right` may be overwritten. A schedule has one type and
 * one operation. */
OPAL_API void coll_plan_combine(struct coll_plan *plan, void *out, const void *left,
                                const void *right, size_t count);

/* A step that calls a function, with the lock held. WEFT_IN_PROGRESS asks to be called again, from
 * every pass of progress (see pml_alert); like a transfer, the step then ends at the next wait. */
typedef weft_status coll_step_function(void *argument);
OPAL_API void coll_plan_call(struct coll_plan *plan, coll_step_function *function, void *argument);

/* The same for work that nothing has to poll: after WEFT_IN_PROGRESS, `done` gets a pml_finish. */
typedef weft_status coll_work_function(void *argument, struct pml_request *done);
OPAL_API void coll_plan_work(struct coll_plan *plan, coll_work_function *function, void *argument);

/* A wait, and then steps that are written only when their turn has come, anew in each run. So they
 * can depend on what has arrived. They start on the present level, and end with a wait. */
typedef void coll_later_writer(struct coll_plan *plan, void *state);
OPAL_API void coll_plan_later(struct coll_plan *plan, coll_later_writer *write, void *state);

/* The same for each round of a loop, which so takes the memory of one round. It keeps copies of
 * `args` and `state`. A short loop is written at once. */
typedef void coll_round_writer(struct coll_plan *plan, const struct coll_args *args,
                               const void *state, size_t round);
OPAL_API void coll_plan_loop(struct coll_plan *plan, const struct coll_args *args, size_t rounds,
                             coll_round_writer *write, const void *state, size_t state_size);

/* Makes the arrays that `args` points to last as long as scratch memory does. */
OPAL_API void coll_plan_keep(struct coll_plan *plan, struct coll_args *args);

/* A whole collective call by messages, and a wait. `team` is the schedule's, or the own side of
 * that. */
OPAL_API void coll_plan_collective(struct coll_plan *plan, struct pml_team *team,
                                   const struct coll_args *args);

/* The same on the present level. */
OPAL_API void coll_plan_on_level(struct coll_plan *plan, const struct coll_args *args);

/* As coll_plan_collective, but a blocking schedule leaves the call to the team's module. Then
 * `team` may also be one that serves the schedule's. */
OPAL_API void coll_plan_run(struct coll_plan *plan, struct pml_team *team,
                            const struct coll_args *args);

/* A schedule of the caller's own, which counts as a collective call; NULL without memory. If
 * coll_plan_end fails, it has freed the plan. */
OPAL_API struct coll_plan *coll_plan_begin(struct pml_team *team, enum coll_use use);
OPAL_API weft_status coll_plan_end(struct coll_plan *plan, struct coll_schedule **schedule);

/* The end of a plan for COLL_BLOCKING: runs it, and frees it. */
OPAL_API weft_status coll_plan_execute(struct coll_plan *plan);

/* Memory that lasts as long as the schedule; if it is taken while that runs, for this run, or for
 * this round of a loop. On NULL, stop writing. */
OPAL_API void *coll_plan_scratch(struct coll_plan *plan, size_t bytes);

typedef void coll_planner(struct coll_plan *plan, const struct coll_args *args);

/* The blocking call as a schedule: what a module does with a call that it cannot do better. */
OPAL_API weft_status coll_run_planned(struct coll_module *module, const struct coll_args *args);

/* The same as coll_plan_scratch, for `count` items of the schedule's type. `*base` is what the
 * type's offsets count from. False on failure. */
OPAL_API bool coll_plan_operand(struct coll_plan *plan, size_t count, void **base);

/* What writes a team's non-blocking calls, or one persistent call; a component embeds it. */
struct coll_scheduler {
    /* False, on all members alike and with nothing written, for a call that it cannot do better. */
    bool (*plan)(struct coll_scheduler *scheduler, struct coll_plan *plan,
                 const struct coll_args *args);
    void (*destroy)(struct coll_scheduler *scheduler);
};

/* A blocking call, as the scheduler writes it. */
OPAL_API weft_status coll_run_scheduled(struct coll_scheduler *scheduler, struct pml_team *team,
                                        const struct coll_args *args);

/* A component's `ops`. Any may be NULL, but one of the selected components must plan. */
struct coll_ops {
    /* Logs its errors. */
    weft_status (*open)(void);
    void (*close)(void);

    /* Writes the schedule of any call, on any team. */
    coll_planner *plan;
    /* True if the user chose the planned algorithm, which then goes before any module. */
    bool (*is_forced)(enum coll_kind kind);

    /* Collective, on an intra-team of two or more that has shown some use; calls on the team are
     * planned meanwhile. Gives a module on all members, or NULL on all. */
    struct coll_module *(*attach)(struct pml_team *team);

    /* The same for the other forms, without waiting: the steps that it writes into `setup` run
     * before the scheduler is used. `persistent` is NULL, or the one call that it is wanted for. */
    struct coll_scheduler *(*make_scheduler)(struct coll_plan *setup,
                                             const struct coll_args *persistent);
};

/* For a member without the memory for one of the library's own exchanges. The others would wait for
 * it for ever, or take its next call for this one, so it ends the job if there are any. */
OPAL_API void coll_abort_for_memory(int member_count);

#endif
