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

/* Schedules */

enum coll_step_kind { STEP_SEND, STEP_RECV, STEP_WAIT, STEP_COPY, STEP_COMBINE, STEP_CALL };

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
    };
};

/* A step that has begun: a send, a receive, or a call that has yet to finish. */
struct coll_transfer {
    struct pml_request request;
    struct coll_schedule *schedule;
    struct pml_source source; /* these two are a call's */
    const struct coll_step *step;
};

struct coll_scratch;

struct coll_schedule {
    struct coll_plan plan;
    struct pml_team *team;
    int tag;
    const struct opal_datatype *type;
    const struct opal_op *op;
    bool has_user_op;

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

static inline struct coll_schedule *coll_schedule_of(struct coll_plan *plan)
{
    return opal_container_of(plan, struct coll_schedule, plan);
}

/* Blocking calls end in order, so they can all share a tag. */
enum { COLL_BLOCKING_TAG = 0 };

int coll_base_next_tag(struct pml_team *team, enum coll_use use);

/* An empty schedule, or NULL. */
struct coll_schedule *coll_base_begin(struct pml_team *team, int tag);

/* Makes it ready to run, or frees it. */
weft_status coll_base_seal(struct coll_schedule *schedule);

/* Runs it to the end and frees it. */
weft_status coll_base_execute(struct coll_schedule *schedule);

void coll_base_free_spares(void);

#endif
