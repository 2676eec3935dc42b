/* mpirun's list of jobs: launching each, ending those that a failure concerns, and learning when
 * they have ended. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "orte/daemon/job.h"
#include "orte/daemon/server.h"
#include "orte/daemon/tree.h"
#include "orte/head/dynamic.h"
#include "orte/head/faults.h"

struct opal_list orte_head_jobs = {&orte_head_jobs, &orte_head_jobs};
static uint32_t last_id;

struct orte_head_job *orte_head_add_job(uint32_t host_count)
{
    struct orte_head_job *job = orte_new(1, sizeof *job);
    *job = (struct orte_head_job){.id = ++last_id,
                                  .host_count = host_count,
                                  .host_is_done = orte_new(host_count, sizeof(bool)),
                                  .absent_fences = UINT32_MAX};
    opal_list_append(&orte_head_jobs, &job->link);
    return job;
}

uint64_t orte_head_world_of(uint32_t id)
{
    const pmix_proc_t proc = orte_server_proc((struct orte_process){id, 0});
    return opal_digest(proc.nspace, strlen(proc.nspace));
}

uint32_t orte_head_job_with_world(uint64_t world)
{
    uint32_t id = last_id;
    while (id > 0 && orte_head_world_of(id) != world)
        id--;
    return id;
}

struct orte_head_job *orte_head_launch_job(const struct orte_plan *plan, struct orte_process parent)
{
    struct orte_head_job *job = orte_head_add_job(plan->host_count);
    job->world = orte_head_world_of(job->id);
    job->parent = parent.job;
    job->rank_count = plan->rank_count;
    job->ranks = memcpy(orte_new(plan->rank_count, sizeof *job->ranks), plan->ranks,
                        plan->rank_count * sizeof *job->ranks);
    orte_output_add_job(job);
    if (orte_daemon.terms.tolerates_faults)
        orte_faults_add_job(job);
    struct orte_bytes message = orte_message_to(ORTE_EVERY_HOST);
    orte_put_number(&message, job->id);
    orte_encode_plan(&message, plan);
    orte_send_down(ORTE_JOB, &message);
    return job;
}

struct orte_head_job *orte_head_find_job(uint32_t id)
{
    opal_list_for_each (link, &orte_head_jobs)
        if (orte_head_job_of(link)->id == id)
            return orte_head_job_of(link);
    return NULL;
}

struct orte_head_job *orte_head_take_job(struct orte_reader *message)
{
    const uint32_t id = orte_take_below(message, (size_t)last_id + 1);
    return message->damaged ? NULL : orte_head_find_job(id);
}

struct orte_head_job *orte_head_take_process(struct orte_reader *message, uint32_t *rank)
{
    struct orte_head_job *job = orte_head_take_job(message);
    *rank = orte_take_below(message, job ? job->rank_count : UINT32_MAX);
    return message->damaged ? NULL : job;
}

/* Failures */

void orte_jobs_answer_parent(struct orte_head_job *job, const char *failure)
{
    struct orte_birth *birth = &job->birth;
    if (birth->port)
        orte_answer(birth->requester, !failure, failure ? failure : birth->counts);
    free(birth->port);
    free(birth->counts);
    birth->port = birth->counts = NULL;
}

static void tell_daemons(enum orte_tag tag, uint32_t job)
{
    struct orte_bytes message = orte_message_to(ORTE_EVERY_HOST);
    if (tag == ORTE_END)
        orte_put_number(&message, SIGTERM);
    orte_put_number(&message, job);
    orte_send_down(tag, &message);
}

void orte_jobs_end(struct orte_head_job *job)
{
    job->is_ending = true;
    orte_requests_forget_names(job->id);
    tell_daemons(ORTE_END, job->id);
}

/* Jobs with the same one stand and fall together. */
static uint32_t oldest_connected_ancestor(const struct orte_head_job *job)
{
    for (const struct orte_head_job *parent; (parent = orte_head_find_job(job->parent));)
        job = parent;
    return job->id;
}

void orte_jobs_fail(struct orte_head_job *job, int exit_status, const char *message)
{
    if (job->is_ending)
        return;
    /* Until the children have connected, it is their parents' call that fails. */
    if (job->birth.port) {
        orte_jobs_answer_parent(job, message);
        orte_jobs_end(job);
        return;
    }
    const uint32_t ancestor = oldest_connected_ancestor(job);
    const bool has_owner = orte_head_plan()->has_owner;
    bool has_survivors = has_owner;
    opal_list_for_each (link, &orte_head_jobs) {
        const struct orte_head_job *other = orte_head_job_of(link);
        has_survivors |= orte_head_job_runs(other) && oldest_connected_ancestor(other) != ancestor;
    }
    if (!has_survivors || orte_head_is_ending() || (has_owner && ancestor == ORTE_FIRST_JOB)) {
        orte_head_fail(exit_status, "%s", message);
        return;
    }
    orte_head_note_status(exit_status);
    orte_output_say("mpirun: %s. The jobs that have disconnected from it go on.\n", message);
    opal_list_for_each (link, &orte_head_jobs) {
        struct orte_head_job *other = orte_head_job_of(link);
        if (orte_head_job_runs(other) && oldest_connected_ancestor(other) == ancestor)
            orte_jobs_end(other);
    }
}

/* The ranks in the next fence would wait for the absent one for ever, as would the parents. */
static void check_absence(struct orte_head_job *job)
{
    const bool is_awaited = job->birth.port && job->absent_fences != UINT32_MAX;
    if (job->most_fences <= job->absent_fences && !is_awaited)
        return;
    char *text = orte_format("%s on %s exited %s", orte_label(job->id, job->absent_rank).text,
                             orte_host_name(job->ranks[job->absent_rank].host),
                             is_awaited ? "without calling MPI_Init"
                             : job->absent_fences == 0
                                 ? "without calling MPI_Init, which other ranks have called"
                                 : "after leaving the job (MPI_Finalize), which other ranks have "
                                   "joined again");
    orte_jobs_fail(job, ORTE_EXIT_FAILURE, text);
    free(text);
}

void orte_jobs_on_fencing(uint32_t host, struct orte_reader *message)
{
    (void)host;
    struct orte_head_job *job = orte_head_take_job(message);
    const uint32_t fences = orte_take_number(message);
    if (!job || message->damaged || fences <= job->most_fences)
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
    if (!job || message->damaged || fences >= job->absent_fences)
        return;
    job->absent_rank = rank;
    job->absent_fences = fences;
    check_absence(job);
}

/* Ends */

bool orte_jobs_are_done(void)
{
    opal_list_for_each (link, &orte_head_jobs)
        if (orte_head_job_of(link)->hosts_done < orte_head_job_of(link)->host_count)
            return false;
    return true;
}

/* A program may spawn without end. One of its jobs stays only while it has something to show. */
static void free_ended_jobs(void)
{
    opal_list_for_each (link, &orte_head_jobs) {
        struct orte_head_job *job = orte_head_job_of(link);
        if (job->id == ORTE_FIRST_JOB || job->hosts_done < job->host_count || job->traffic ||
            job->abis || job->states || !orte_output_remove_job(job))
            continue;
        opal_list_remove(link);
        orte_faults_free_job(job);
        free(job->host_is_done);
        free(job->pids);
        free(job->ranks);
        free(job);
    }
}

void orte_jobs_note_done(struct orte_head_job *job, uint32_t host)
{
    if (host >= job->host_count || job->host_is_done[host])
        return;
    job->host_is_done[host] = true;
    orte_spawn_try_again();
    if (++job->hosts_done < job->host_count)
        return;
    orte_faults_end_job(job);
    orte_jobs_answer_parent(job, "the children have ended without calling MPI_Init");
    orte_requests_forget_names(job->id);
    if (orte_jobs_are_done())
        orte_head_leave();
    else if (job->id != ORTE_FIRST_JOB)
        tell_daemons(ORTE_FORGET, job->id);
}

void orte_jobs_on_done(uint32_t host, struct orte_reader *message)
{
    struct orte_head_job *job = orte_head_take_job(message);
    if (job)
        orte_jobs_note_done(job, host);
    free_ended_jobs();
}

void orte_jobs_on_lost(uint32_t reporter, struct orte_reader *message)
{
    if (orte_daemon.terms.tolerates_faults) {
        orte_faults_on_lost(reporter, message);
        return;
    }
    const uint32_t lost = orte_take_below(message, orte_daemon.hosts.count);
    for (uint32_t host = lost; host < orte_daemon.hosts.count && !message->damaged; host++)
        if (orte_tree_branch(lost, host) != ORTE_EVERY_HOST)
            opal_list_for_each (link, &orte_head_jobs)
                orte_jobs_note_done(orte_head_job_of(link), host);
}
