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
/* Likewise, and without a grace period. */
void orte_head_kill_all(void);
/* For a failure that some jobs survive. */
void orte_head_note_status(int exit_status);
bool orte_head_is_ending(void);
/* Every job has ended. */
void orte_head_leave(void);
/* Call it when an agent has ended or output has been written. */
void orte_head_check_exit(void);

/* jobs.c: the list of jobs. */

/* Who waits for an answer. The owner's host is ORTE_EVERY_HOST. */
struct orte_requester {
    uint32_t host, number;
    struct orte_process process;
};

/* Of a spawned job. The texts are NULL once the parents have had their answer. */
struct orte_birth {
    struct orte_requester requester;
    uint64_t parent_world;
    char *port, *counts;
};

struct orte_head_job {
    struct opal_list link;
    uint32_t id;
    uint32_t rank_count;
    struct orte_rank *ranks;
    uint64_t world;  /* as its ranks call it */
    uint32_t parent; /* the job that spawned it, until they disconnect; or 0 */
    struct orte_birth birth;
    bool is_ending; /* although mpirun is not */
    bool *host_is_done;
    uint32_t host_count, hosts_done;
    uint32_t most_fences;   /* that any rank has come to */
    uint32_t absent_rank;   /* of those that have exited, the one that came to the fewest */
    uint32_t absent_fences; /* UINT32_MAX until one has */

    struct orte_survival *survival; /* faults.c's; NULL unless they are tolerated */
    struct orte_source *sources;    /* output.c's */
    struct orte_bytes *traffic;     /* reports.c's, like the next; for each rank */
    char **abis;
    struct orte_rank_state *states; /* inquiry.c's, while it asks */
    uint32_t *pids; /* debugger.c's; NULL until a host has told, and 0 unless the rank runs */
};

/* Oldest first. */
extern struct opal_list orte_head_jobs;

static inline struct orte_head_job *orte_head_job_of(struct opal_list *link)
{
    return opal_container_of(link, struct orte_head_job, link);
}

static inline bool orte_head_job_runs(const struct orte_head_job *job)
{
    return !job->is_ending && job->hosts_done < job->host_count;
}

/* One without ranks. */
struct orte_head_job *orte_head_add_job(uint32_t host_count);
/* Sends the job to every daemon. */
struct orte_head_job *orte_head_launch_job(const struct orte_plan *plan,
                                           struct orte_process parent);
bool orte_jobs_are_done(void);
void orte_jobs_note_done(struct orte_head_job *job, uint32_t host);
/* Only that job, and without a word. */
void orte_jobs_end(struct orte_head_job *job);
/* Between a job's number and the world that its ranks call it. Both work for one that has ended;
 * the second gives 0 for a world that is none of ours. */
uint64_t orte_head_world_of(uint32_t id);
uint32_t orte_head_job_with_world(uint64_t world);
/* Ends the job, and those that are connected to it. */
void orte_jobs_fail(struct orte_head_job *job, int exit_status, const char *message);
/* Unless they have had their answer. `failure` is NULL for success. */
void orte_jobs_answer_parent(struct orte_head_job *job, const char *failure);
/* These give NULL for a job that has ended. If there never was one, the reader is damaged too. */
struct orte_head_job *orte_head_find_job(uint32_t id);
struct orte_head_job *orte_head_take_job(struct orte_reader *message);
struct orte_head_job *orte_head_take_process(struct orte_reader *message, uint32_t *rank);
orte_handler orte_jobs_on_fencing, orte_jobs_on_absent, orte_jobs_on_done, orte_jobs_on_lost;

/* hosts.c: the hosts that have a daemon. */

void orte_hosts_open(const char *own_name);
/* Starts daemons on all of these or on none, and stores their shapes. It then calls `done`, from
 * the loop, unless mpirun is ending: with NULL, or with the failure, which is "" if it has been
 * logged. The hosts last until then, and their names for good. One call at a time. */
void orte_hosts_add(struct orte_host *added, uint32_t count, void (*done)(const char *failure));

/* agents.c: the commands that start the other daemons. */

/* The same for hosts with the numbers from `first` on. It stores their contacts too. */
void orte_agents_start(struct orte_host *added, uint32_t first, uint32_t count,
                       char **added_contacts, void (*done)(const char *failure));
void orte_agents_reaped(pid_t process, int wait_status);
/* Closes their input, which ends a daemon that has no job yet. Kills those still logging in. */
void orte_agents_dismiss(void);
bool orte_agents_are_gone(void);

/* output.c: the ranks' output, with lines kept whole, and mpirun's own messages among it. */

void orte_output_open(void);
void orte_output_add_job(struct orte_head_job *job);
/* False while some of its output is held back. */
bool orte_output_remove_job(struct orte_head_job *job);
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
void orte_input_lose_host(uint32_t host);

/* reports.c and inquiry.c: what ranks have to say to the user. */

orte_handler orte_reports_on_notice, orte_reports_on_state, orte_reports_on_traffic,
    orte_reports_on_abi, orte_reports_on_finding;
/* Prints what each rank is waiting for, and then calls `done` if given. Without stacks, that takes
 * about a second. */
void orte_reports_inquire(void (*done)(void));
void orte_reports_print_traffic(void);

#endif
