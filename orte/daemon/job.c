#include "orte/daemon/job.h"

#include <stdio.h>
#include <stdlib.h>

#include "orte/daemon/client.h"
#include "orte/daemon/exchange.h"
#include "orte/daemon/ranks.h"
#include "orte/daemon/server.h"
#include "orte/daemon/streams.h"

struct opal_list orte_jobs = {&orte_jobs, &orte_jobs};

struct orte_job *orte_job_find(uint32_t id)
{
    opal_list_for_each (link, &orte_jobs)
        if (orte_job_of(link)->id == id)
            return orte_job_of(link);
    return NULL;
}

void orte_job_on_job(uint32_t host, struct orte_reader *message)
{
    (void)host;
    struct orte_job *job = orte_new(1, sizeof *job);
    job->id = orte_take_number(message);
    orte_put(&job->bytes, message->at, message->left);
    struct orte_reader reader = {.at = job->bytes.data, .left = job->bytes.length};
    orte_decode_plan(&reader, orte_daemon.hosts.count, &job->plan);
    if (message->damaged || reader.damaged || orte_job_find(job->id)) {
        /* Without the job we could not even say that our share of it has ended. */
        opal_log("the job's description is damaged");
        exit(ORTE_EXIT_FAILURE);
    }
    job->local_count = job->plan.hosts[orte_daemon.host].rank_count;
    opal_list_append(&orte_jobs, &job->link);
    orte_ranks_start(job);
    orte_modex_start(job);
}

void orte_job_on_forget(uint32_t host, struct orte_reader *message)
{
    (void)host;
    struct orte_job *job = orte_job_find(orte_take_number(message));
    if (!job)
        return;
    orte_fence_forget_job(job->id);
    orte_clients_free(job);
    orte_server_remove_job(job);
    orte_streams_free(job);
    orte_ranks_free(job);
    opal_list_remove(&job->link);
    orte_free_plan(&job->plan);
    orte_bytes_free(&job->bytes);
    free(job);
}

struct orte_label orte_label(uint32_t job, uint32_t rank)
{
    struct orte_label label;
    if (job == ORTE_FIRST_JOB)
        snprintf(label.text, sizeof label.text, "rank %u", rank);
    else
        snprintf(label.text, sizeof label.text, "rank %u of job %u", rank, job);
    return label;
}
