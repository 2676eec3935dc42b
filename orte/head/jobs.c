/* mpirun's list of jobs: launching each, and learning when all have ended. */
#include "orte/daemon/job.h"
#include "orte/daemon/tree.h"
#include "orte/head/head.h"

struct opal_list orte_head_jobs = {&orte_head_jobs, &orte_head_jobs};

struct orte_head_job *orte_head_launch_job(const struct orte_plan *plan, struct orte_process parent)
{
    static uint32_t last_id;
    struct orte_head_job *job = orte_new(1, sizeof *job);
    *job = (struct orte_head_job){.id = ++last_id,
                                  .rank_count = plan->rank_count,
                                  .ranks = plan->ranks,
                                  .host_is_done = orte_new(orte_daemon.hosts.count, sizeof(bool)),
                                  .absent_fences = UINT32_MAX};
    opal_list_append(&orte_head_jobs, &job->link);
    orte_output_add_job(job);
    struct orte_bytes message = orte_message_to(ORTE_EVERY_HOST);
    orte_put_number(&message, job->id);
    orte_put_process(&message, parent);
    orte_encode_plan(&message, plan);
    orte_send_down(ORTE_JOB, &message);
    return job;
}

struct orte_head_job *orte_head_take_job(struct orte_reader *message)
{
    const uint32_t id = orte_take_number(message);
    opal_list_for_each (link, &orte_head_jobs)
        if (orte_head_job_of(link)->id == id && !message->damaged)
            return orte_head_job_of(link);
    message->damaged = true;
    return NULL;
}

struct orte_head_job *orte_head_take_process(struct orte_reader *message, uint32_t *rank)
{
    struct orte_head_job *job = orte_head_take_job(message);
    *rank = job ? orte_take_below(message, job->rank_count) : 0;
    return message->damaged ? NULL : job;
}

/* The ranks in the next fence would wait for the absent one for ever. */
static void check_absence(const struct orte_head_job *job)
{
    if (job->most_fences > job->absent_fences)
        orte_head_fail(ORTE_EXIT_FAILURE, "%s on %s exited %s",
                       orte_label(job->id, job->absent_rank).text,
                       orte_host_name(job->ranks[job->absent_rank].host),
                       job->absent_fences == 0
                           ? "without calling MPI_Init, which other ranks have called"
                           : "after leaving the job (MPI_Finalize), which other ranks have joined "
                             "again");
}

void orte_jobs_on_fencing(uint32_t host, struct orte_reader *message)
{
    (void)host;
    struct orte_head_job *job = orte_head_take_job(message);
    const uint32_t fences = orte_take_number(message);
    if (message->damaged || fences <= job->most_fences)
        return;
    job->most_fences = fences;
    check_absence(job);
}

void orte_jobs_on_absent(uint32_t host, struct orte_reader *message)
{
    (void)host;
    uint32_t rank;
    struct orte_head_job *job = orte_head_take_process(message, &rank);
    const uint32_t fences = orte_take_number(message);
    if (message->damaged || fences >= job->absent_fences)
        return;
    job->absent_rank = rank;
    job->absent_fences = fences;
    check_absence(job);
}

bool orte_jobs_are_done(void)
{
    opal_list_for_each (link, &orte_head_jobs)
        if (orte_head_job_of(link)->hosts_done < orte_daemon.hosts.count)
            return false;
    return true;
}

static void note_done(struct orte_head_job *job, uint32_t host)
{
    if (job->host_is_done[host])
        return;
    job->host_is_done[host] = true;
    if (++job->hosts_done == orte_daemon.hosts.count && orte_jobs_are_done())
        orte_head_leave();
}

void orte_jobs_on_done(uint32_t host, struct orte_reader *message)
{
    struct orte_head_job *job = orte_head_take_job(message);
    if (job)
        note_done(job, host);
}

void orte_jobs_on_lost(uint32_t reporter, struct orte_reader *message)
{
    (void)reporter;
    const uint32_t lost = orte_take_below(message, orte_daemon.hosts.count);
    for (uint32_t host = lost; host < orte_daemon.hosts.count && !message->damaged; host++)
        if (orte_tree_branch(lost, host) != ORTE_EVERY_HOST)
            opal_list_for_each (link, &orte_head_jobs)
                note_done(orte_head_job_of(link), host);
}
