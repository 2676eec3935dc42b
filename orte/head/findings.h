/* What mpirun makes of the findings of ranks and daemons. For the daemon's loop. */
#ifndef ORTE_HEAD_FINDINGS_H
#define ORTE_HEAD_FINDINGS_H

#include "opal/job/findings.h"
#include "orte/head/head.h"

/* Gets the body of one kind of finding, and marks it as damaged if it is. */
typedef void orte_finding_handler(struct orte_head_job *job, uint32_t rank,
                                  struct orte_reader *body);

/* remarks.c: stacks and leaks. Ranks that say the same are printed together. */

orte_finding_handler orte_remarks_add;
void orte_remarks_print(void);

/* As "rank 3" or "ranks 0-3,7 of job 2". The ranks ascend, and a long list is cut short. */
void orte_print_ranks(struct orte_bytes *text, uint32_t job, const uint32_t *ranks, size_t count);

/* inquiry.c */

/* What is known of a rank while an inquiry runs. Each member is NULL until it has come. */
struct orte_rank_state {
    char *text, *stack;
    struct opal_stall *stall;
};

orte_finding_handler orte_inquiry_add_stall, orte_inquiry_add_stack;

/* Asks the ranks, and prints nothing unless `examine` calls orte_reports_inquire. While that runs,
 * the jobs that were asked have their `states`. False if another inquiry is under way. */
bool orte_inquire_quietly(void (*examine)(void));

/* deadlock.c */

orte_finding_handler orte_deadlock_note_idle;

/* debugger.c: the ranks' PIDs, and the MPIR table. */

orte_finding_handler orte_debugger_add_pids;

/* Whether a debugger has started mpirun, and so may stop it for long. */
bool orte_debugger_is_attached(void);

#endif
