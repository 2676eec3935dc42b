/* mpirun's part in a job that tolerates faults. It alone declares ranks dead, and only those whose
 * daemon has seen them exit, or whose host is lost. For the daemon's loop. */
#ifndef ORTE_HEAD_FAULTS_H
#define ORTE_HEAD_FAULTS_H

#include "orte/head/head.h"

/* Before the job is sent. */
void orte_faults_add_job(struct orte_head_job *job);
/* It has ended on every host. */
void orte_faults_end_job(const struct orte_head_job *job);
void orte_faults_free_job(struct orte_head_job *job);

/* A new daemon learns of the earlier deaths. */
void orte_faults_add_host(uint32_t host);

bool orte_faults_is_dead(const struct orte_head_job *job, uint32_t rank);

/* That of the first death if nobody has survived, and otherwise 0. */
int orte_faults_exit_status(void);

orte_handler orte_faults_on_gone, orte_faults_on_finished, orte_faults_on_spared,
    orte_faults_on_arrived, orte_faults_on_lost;

/* The requests of opal/job/news.h. `subject` has their two numbers. */
void orte_faults_suspect(struct orte_process reporter, const char *subject, bool has_left,
                         const char *reason);
void orte_faults_revoke(const char *subject);

#endif
