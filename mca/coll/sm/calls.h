/* coll/sm's algorithms. On a polled team, each returns WEFT_IN_PROGRESS where it would have to
 * wait, and is called again with the same arguments and cursor. */
#ifndef MCA_COLL_SM_CALLS_H
#define MCA_COLL_SM_CALLS_H

#include "mca/coll/blocks.h"
#include "mca/coll/sm/team.h"

/* Of a long call; see single_copy.h. */
enum sm_phase { SM_OFFERING, SM_COPYING, SM_REPORTING, SM_CONFIRMING, SM_POSTING };

/* How far a call has got. It starts zeroed, but for `plan`. If it were any larger, compilers would
 * clear it with a string instruction, which is slow to start. */
struct sm_cursor {
    size_t offset;         /* in a block or a share: of the piece that the next step reads */
    uint64_t posted, kept; /* the last steps whose post, and whose own piece, are done */
    size_t round;          /* of slices */
    int seen;              /* see sm_has_posts */
    bool disagrees;        /* about a length */

    bool knows_length; /* of a call whose root says it */
    size_t length;

    size_t resumes_at;
    enum sm_phase phase;
    bool has_failed;  /* a single copy of this member's */
    bool needs_posts; /* one of any member's, so posts must do all from `resumes_at` on */

    /* What is left for messages, after the last step: the whole call, or some edges. */
    bool goes_as_messages;
    struct coll_plan *plan; /* NULL in a blocking call, until it has a rest */
    struct coll_rest *rest;
};

typedef weft_status sm_algorithm(struct sm_team *team, const struct coll_args *args,
                                 struct sm_cursor *at);

/* Whether a polled team has done enough for one turn, so that other work gets its own. */
OPAL_INLINE bool sm_turn_is_over(const struct sm_team *team)
{
    return team->is_polled && team->step >= team->last_step_of_turn;
}

/* Of a broadcast or a scatter. Where each byte has one reader, the engine can copy it from both
 * ends. */
OPAL_INLINE bool sm_spreads_as_messages(const struct sm_team *team, bool sends_to_each,
                                        size_t length)
{
    return opal_unlikely(length >= team->tuning.direct_min) && (sends_to_each || team->size == 2);
}

/* Counts a call for the profile; the second, one of sm_exchange. */
void sm_tally(struct sm_team *team, const struct coll_args *args);
void sm_tally_exchange(const struct sm_team *team, const struct coll_args *args);

/* Short calls are compiled twice, with a constant for `polls`. The blocking form then keeps its
 * cursor in registers, as long as it hands other functions only a new one. */
#define SM_DEFINE(name)                                                             \
    weft_status sm_##name(struct coll_module *module, const struct coll_args *args) \
    {                                                                               \
        return name(sm_team_of(module), args, &(struct sm_cursor){0}, false);       \
    }                                                                               \
    weft_status sm_poll_##name(struct sm_team *team, const struct coll_args *args,  \
                               struct sm_cursor *at)                                \
    {                                                                               \
        return name(team, args, at, true);                                          \
    }
#define SM_CURSOR(at, polls) ((polls) ? (at) : &(struct sm_cursor){0})

coll_function sm_bcast, sm_gather, sm_scatter, sm_allgather, sm_allgatherv, sm_alltoall;
coll_function sm_barrier, sm_reduce, sm_allreduce, sm_reduce_scatter;
coll_function sm_exchange; /* the calls of coll_edges_of, but alltoall */

sm_algorithm sm_poll_bcast, sm_poll_gather, sm_poll_scatter, sm_poll_allgather, sm_poll_allgatherv,
    sm_poll_alltoall;
sm_algorithm sm_poll_barrier, sm_poll_reduce, sm_poll_allreduce, sm_poll_reduce_scatter;
sm_algorithm sm_poll_exchange; /* not in place */

#endif
