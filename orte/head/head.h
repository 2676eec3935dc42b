/* What only mpirun does, beside being its own host's daemon: it starts the others, owns the user's
 * terminal and decides how the job ends. All of it runs in the daemon's loop. */
#ifndef ORTE_HEAD_HEAD_H
#define ORTE_HEAD_HEAD_H

#include "opal/list.h"
#include "orte/daemon/daemon.h"

/* launch.c */

/* Of mpirun's command line. */
const struct orte_plan *orte_head_plan(void);
/* Ends every job. Only the first cause is printed, and it gives the exit status. */
void orte_head_fail(int exit_status, const char *format, ...) OPAL_PRINTF(2, 3);
/* Likewise, for when nobody is left to read a message. */
void orte_head_fail_silently(int exit_status);
bool orte_head_is_ending(void);
/* Every daemon has answered. */
void orte_head_start_job(void);
/* Every job has ended. */
void orte_head_leave(void);
/* Call it when an agent has ended or output has been written. */
void orte_head_check_exit(void);

/* jobs.c: the list of jobs. */

struct orte_head_job {
    struct opal_list link;
    uint32_t id;
    uint32_t rank_count;
    const struct orte_rank *ranks;
    bool *host_is_done;
    uint32_t hosts_done;
    uint32_t most_fences;   /* that any rank has come to */
    uint32_t absent_rank;   /* of those that have exited, the one that came to the fewest */
    uint32_t absent_fences; /* UINT32_MAX until one has */

    uint32_t requester_host, request, hosts_started; /* spawn.c's */
    struct orte_source *sources;                     /* output.c's */
    struct orte_bytes *traffic; /* reports.c's, like the next two; for each rank */
    char **abis;
    char **states;
};

/* Oldest first. */
extern struct opal_list orte_head_jobs;

static inline struct orte_head_job *orte_head_job_of(struct opal_list *link)
{
    return opal_container_of(link, struct orte_head_job, link);
}

/* Sends the job to every daemon. Of the plan, only `ranks` must last. */
struct orte_head_job *orte_head_launch_job(const struct orte_plan *plan,
                                           struct orte_process parent);
bool orte_jobs_are_done(void);
/* Both give NULL, and damage the reader, if there is no such job or rank. */
struct orte_head_job *orte_head_take_job(struct orte_reader *message);
struct orte_head_job *orte_head_take_process(struct orte_reader *message, uint32_t *rank);
orte_handler orte_jobs_on_fencing, orte_jobs_on_absent, orte_jobs_on_done, orte_jobs_on_lost;

/* spawn.c: the jobs that ranks ask for. */

orte_handler orte_spawn_on_request, orte_spawn_on_started;

/* agents.c: the commands that start the other daemons. */

/* Stores each answer in the plan's shapes, and in the contact of its host. */
void orte_agents_start(struct orte_plan *starting, char **host_contacts);
void orte_agents_reaped(pid_t process, int wait_status);
/* Closes their input, which ends a daemon that has no job yet. Kills those still logging in. */
void orte_agents_dismiss(void);
bool orte_agents_are_gone(void);

/* output.c: the ranks' output, with lines kept whole, and mpirun's own messages among it. */

void orte_output_open(void);
void orte_output_add_job(struct orte_head_job *job);
orte_handler orte_output_on_output;
/* Whole lines for standard error. */
void orte_output_say(const char *format, ...) OPAL_PRINTF(1, 2);
/* Stops waiting for the ends of lines. */
void orte_output_flush(void);
bool orte_output_is_written(void);
/* Drops from now on whatever a reader has no room for, so that the job can end. */
void orte_output_stop_waiting(void);

/* input.c: forwards standard input. */

void orte_input_start(void);
void orte_input_stop(void);
orte_handler orte_input_on_taken;

/* reports.c: what ranks have to say to the user. */

orte_handler orte_reports_on_notice, orte_reports_on_state, orte_reports_on_traffic,
    orte_reports_on_abi;
/* Prints what each rank is waiting for, within about a second, and then calls `done` if given. */
void orte_reports_inquire(void (*done)(void));
void orte_reports_print_traffic(void);

#endif
