/* What the files of coll/base share. The rules of coll.h hold. */
#ifndef MCA_COLL_BASE_BASE_H
#define MCA_COLL_BASE_BASE_H

#include "mca/coll/coll.h"

/* Teams */

struct coll_base_team {
    struct coll_team head;
    struct coll_module planned; /* runs the calls until a component attaches, or if none does */
    size_t references;
    unsigned calls;    /* blocking ones, until components have been asked */
    uint32_t sequence; /* counts the other calls */
};

static inline struct coll_base_team *coll_base_of(const struct pml_team *team)
{
    return opal_container_of(team->coll, struct coll_base_team, head);
}

/* Gives a new team its first module. */
void coll_base_select(struct pml_team *team);

/* What each member tells the others when a team is made. */
struct coll_member {
    uint32_t job_rank;
    uint32_t context;       /* in its own group */
    uint32_t inter_context; /* towards the remote group */
    int32_t color, key;
};

/* One group of a team that is being made. */
struct coll_side {
    struct coll_member *members;
    int size;
    struct pml_group *group; /* if the members are known to be this group; otherwise NULL */
};

struct coll_member coll_base_enrol(const struct pml_team *parent, bool for_inter);

/* Local. `remote` is NULL but for an inter-team. */
weft_status coll_base_assemble(struct pml_worker *worker, const struct coll_member *self,
                               const struct coll_side *own, const struct coll_side *remote,
                               struct pml_team **team);

/* A team's members as they described themselves: the own group, then any remote one. */
struct coll_census {
    struct coll_member self;
    struct coll_side own, remote;
    struct coll_member members[];
};

/* Collective. The caller frees `*result`. */
weft_status coll_base_census(struct pml_team *team, const struct coll_member *self,
                             struct coll_census **result);

/* Schedules */

enum coll_step_kind { STEP_SEND, STEP_RECV, STEP_WAIT, STEP_COPY, STEP_COMBINE };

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
    };
};

struct coll_transfer {
    struct pml_request request;
    struct coll_schedule *schedule;
};

struct coll_scratch;

struct coll_schedule {
    struct coll_plan plan;
    struct pml_team *team;
    int tag;
    const struct opal_datatype *type;
    const struct opal_op *op;

    struct coll_step *steps;
    size_t step_count, step_capacity;
    size_t width, widest; /* transfers since the last wait, and the most between any two */
    struct coll_transfer *transfers;
    size_t transfer_capacity;
    struct coll_scratch *scratch, **unused_scratch;

    /* While it runs without blocking. */
    size_t next, unfinished;
    weft_status status;
    struct pml_request *done;
};

/* Blocking calls end in order, so they can all share a tag. */
enum { COLL_BLOCKING_TAG = 0 };

int coll_base_next_tag(struct pml_team *team, enum coll_use use);

/* An empty schedule, or NULL. */
struct coll_schedule *coll_base_begin(struct pml_team *team, int tag);

/* Appends a call on `team`, which is the schedule's or the local part of that. */
void coll_base_append(struct coll_schedule *schedule, struct pml_team *team,
                      const struct coll_args *args);

/* Makes it ready to run, or frees it. */
weft_status coll_base_seal(struct coll_schedule *schedule);

/* Runs it to the end and frees it. */
weft_status coll_base_execute(struct coll_schedule *schedule);

/* Ends a request that the engine never saw. Only from a callback, if `done` has one. */
void coll_base_complete(struct pml_worker *worker, struct pml_request *done, weft_status status);

void coll_base_free_spares(void);

struct coll_args coll_base_allgather_args(const void *mine, void *all, size_t length);

#endif
