/* The jobs that a daemon serves: the one of mpirun's command line, and those that ranks have
 * spawned. A daemon knows every job that came after it, whether or not it has ranks of it. For the
 * daemon's loop.
 */
#ifndef ORTE_DAEMON_JOB_H
#define ORTE_DAEMON_JOB_H

#include "opal/list.h"
#include "orte/daemon/daemon.h"

/* The first lasts as long as the process, and any other until mpirun says that it has ended. */
struct orte_job {
    struct opal_list link;
    uint32_t id;
    struct orte_plan plan;
    struct orte_bytes bytes; /* which the plan points into */
    uint32_t local_count;    /* its ranks on this host */

    /* Each belongs to the file of that name. */
    struct orte_ranks *ranks;
    struct orte_streams *streams;
    struct orte_clients *clients;
};

/* Oldest first. */
extern struct opal_list orte_jobs;

static inline struct orte_job *orte_job_of(struct opal_list *link)
{
    return opal_container_of(link, struct orte_job, link);
}

/* NULL if it has not come yet, or has gone. */
struct orte_job *orte_job_find(uint32_t id);

static inline bool orte_job_is_here(const struct orte_job *job, uint32_t rank)
{
    return job->plan.ranks[rank].host == orte_daemon.host;
}

/* Starts this host's share. */
orte_handler orte_job_on_job;
orte_handler orte_job_on_forget;

/* For messages: "rank 3", or in a spawned job "rank 3 of job 2". Any thread. */
struct orte_label {
    char text[40];
};
struct orte_label orte_label(uint32_t job, uint32_t rank);

#endif
