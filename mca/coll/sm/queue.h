/* The non-blocking calls of a team, or one persistent call, on a polled team. */
#ifndef MCA_COLL_SM_QUEUE_H
#define MCA_COLL_SM_QUEUE_H

#include "mca/coll/sm/team.h"

/* As `make_scheduler` of struct coll_ops. */
struct coll_scheduler *sm_queue_create(struct coll_plan *setup, const struct coll_args *persistent,
                                       const struct sm_tuning *tuning);

#endif
