/* What the files of coll/base share. The rules of coll.h hold. */
#ifndef MCA_COLL_BASE_BASE_H
#define MCA_COLL_BASE_BASE_H

#include "mca/coll/blocks.h"

/* Teams */

struct coll_setup;

struct coll_base_team {
    struct coll_team head;
    struct coll_module planned; /* runs the calls until a component attaches, or if none does */
    size_t references;
    unsigned calls;    /* blocking ones, until components have been asked */
    uint32_t sequence; /* counts the other calls */

    /* The same for non-blocking calls. */
    unsigned starts;
    struct coll_scheduler *scheduler; /* may be NULL */
    struct coll_setup *setup;         /* the scheduler's, while that runs */
    size_t deferred;                  /* calls that have yet to be written */
};

/* Attaching costs at least one more collective, and many teams are made, used once or twice, and
 * freed. A reduction attaches at once, so that its first result has the same bits as later ones. */
enum { COLL_CALLS_BEFORE_ATTACH = 3 };

static inline struct coll_base_team *coll_base_of(const struct pml_team *team)
{
    return opal_container_of(team->coll, struct coll_base_team, head);
}

/* Gives a new team its first module. */
void coll_base_select(struct pml_team *team);

/* From the first component that has one for the team; see struct coll_ops. */
struct coll_scheduler *coll_base_make_scheduler(struct coll_plan *setup,
                                                const struct coll_args *persistent);

/* Writes a whole call: by the scheduler if there is one that takes it, or else by messages. */
void coll_base_write_call(struct coll_plan *plan, struct coll_scheduler *scheduler,
                          const struct coll_args *args);

/* Schedules */

enum coll_step_kind {
    STEP_SEND,
    STEP_RECV,
    STEP_WAIT,
    STEP_COPY,
    STEP_COMBINE,
    STEP_CALL,
    STEP_WORK,
    STEP_LOOP
};

struct coll_loop;

struct coll_step {
    enum coll_step_kind kind;
    union {
        struct {
            struct opal_buffer buffer;
            const struct pml_team *team;
            int peer;
        } transfer;
        struct {
            struct opal_buffer to, from;
        } copy;
        struct {
            void *out;
            const void *left, *right;
            size_t count;
        } combine;
        struct {
            coll_step_function *function;
            void *argument;
        } call;
        struct {
            coll_work_function *function;
            void *argument;
        } work;
        struct coll_loop *loop;
    };
};

/* A step that has begun: a send, a receive, or a call or work that has yet to finish. */
struct coll_transfer {
    struct pml_request request;
    struct coll_schedule *schedule;
    struct pml_source source; /* these two are a call's */
    const struct coll_step *step;
};

struct coll_scratch;

/* How far a schedule has been written. What a loop adds is taken back to such a mark. */
struct coll_mark {
    size_t steps, small_bytes;
    struct coll_scratch **unused_scratch;
};

/* Steps that are written while the schedule runs. */
struct coll_loop {
    struct pml_team *team;
    struct coll_level level;
    int rank, size;
    coll_later_writer *write_later; /* or else */
    coll_round_writer *write_round;
    const struct coll_args *args;
    void *state;
    size_t rounds;

    /* While it runs. */
    struct coll_loop *outer;
    size_t round, resumes_at;
    struct coll_mark mark;
};

enum { COLL_SMALL_SCRATCH = 1024 };

struct coll_schedule {
    struct coll_plan plan;
    struct pml_team *team;
    const struct opal_datatype *type;
    const struct opal_op *op;
    bool has_user_op;

    struct coll_step *steps;
    size_t step_capacity;
    size_t width, widest; /* transfers since the last wait, and the most between any two */
    struct coll_transfer *transfers;
    size_t transfer_capacity;
    struct coll_scratch *scratch;
    struct coll_mark written, sealed;

    /* A persistent call's own. If the first run sets it up, `rewritten` is the call for the others.
     */
    struct coll_scheduler *scheduler;
    const struct coll_args *rewritten;

    /* While it runs. */
    size_t next, unfinished;
    struct coll_loop *loop; /* the innermost, whose round's steps come last in `steps` */
    struct pml_request *done;

    _Alignas(max_align_t) char small_scratch[COLL_SMALL_SCRATCH];
};

static inline struct coll_schedule *coll_schedule_of(struct coll_plan *plan)
{
    return opal_container_of(plan, struct coll_schedule, plan);
}

/* A plan for this call; NULL without memory. */
struct coll_plan *coll_base_begin(struct pml_team *team, const struct coll_args *args,
                                  enum coll_use use);

/* Takes the type and the operation of the next steps from a reduction. */
static inline void coll_base_note_operation(struct coll_plan *plan, const struct coll_args *args)
{
    struct coll_schedule *schedule = coll_schedule_of(plan);
    if (args->kind < COLL_REDUCE)
        return;
    schedule->type = args->reduction.type;
    schedule->op = args->reduction.op;
    /* A member beside the root of an inter-team has none. */
    schedule->has_user_op = schedule->op && opal_op_is_user(schedule->op);
}

/* Makes room to run what has been written, and gives the status of that writing. */
weft_status coll_base_make_room(struct coll_schedule *schedule);

/* At a loop's step. Its first round is yet to be written. */
void coll_base_enter_loop(struct coll_schedule *schedule, struct coll_loop *loop);

/* When a round has ended: writes the innermost loop's next one, or leaves that loop. */
void coll_base_end_round(struct coll_schedule *schedule);

/* The step of coll_plan_pack and coll_plan_unpack, and its argument. */
coll_step_function coll_base_move_blocks;

struct coll_block_move {
    struct coll_blocks blocks;
    char *packed;
    bool packs;
};

void coll_base_free_spares(void);

#endif
