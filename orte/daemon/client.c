#include "orte/daemon/client.h"

#include <stdlib.h>

#include "opal/pmix/directives.h"
#include "orte/daemon/exchange.h"
#include "orte/daemon/ranks.h"
#include "orte/daemon/server.h"
#include "orte/daemon/tree.h"

struct client {
    struct orte_job *job; /* these two are set at its first connection */
    uint32_t rank;
    uint32_t connections; /* not finalized; the programs of a script have one each */
    uint32_t fences;
    bool is_weft; /* it uses the directives of opal/pmix/directives.h */
    bool is_idle; /* its last session has ended, and it may exit without finalizing */
    bool uses_pmix_fence;
    bool waits_in_vain;
    pid_t process;
    bool is_dead;
    struct orte_waiter waiter; /* while in a fence of the living */
};

/* The ranks of this host that have come to a fence. */
struct arrivals {
    uint32_t count;
    struct orte_waiter waiters[];
};

struct orte_clients {
    struct arrivals *arrivals; /* NULL between fences */
    uint32_t most_fences;      /* that mpirun knows any rank to have come to */
    uint32_t fewest_fences;    /* the same for the ranks that have exited */
    /* A client has gone without finalizing, so PMIx counts one rank too few in every fence. */
    bool pmix_miscounts;
    uint32_t dead_count, waiting_count; /* for a fence of the living */
    struct client at[];
};

void orte_clients_start(struct orte_job *job)
{
    job->clients = orte_new(1, sizeof *job->clients + job->local_count * sizeof(struct client));
    job->clients->fewest_fences = UINT32_MAX;
}

bool orte_client_is_in_job(const struct orte_job *job, uint32_t local)
{
    const struct client *client = &job->clients->at[local];
    return client->connections > client->is_idle;
}

bool orte_client_has_connected(const struct orte_job *job, uint32_t local)
{
    return job->clients->at[local].job;
}

pid_t orte_client_pid(const struct orte_job *job, uint32_t local)
{
    return job->clients->at[local].process;
}

bool *orte_client_waits_in_vain(struct orte_job *job, uint32_t local)
{
    return &job->clients->at[local].waits_in_vain;
}

static void report_fences(const struct orte_job *job, uint32_t fences)
{
    if (fences <= job->clients->most_fences)
        return;
    job->clients->most_fences = fences;
    struct orte_bytes message = orte_message();
    orte_put_number(&message, job->id);
    orte_put_number(&message, fences);
    orte_send_up(ORTE_FENCING, &message);
}

/* PMIx admits only the ranks that we have registered. NULL if their job has gone since. */
static struct client *take_client(struct orte_reader *message)
{
    const struct orte_process process = orte_take_process(message);
    struct orte_job *job = orte_job_find(process.job);
    return job ? &job->clients->at[orte_rank_local_index(job, process.rank)] : NULL;
}

/* Another MPI library's fence is PMIx's, of which we hear nothing while a rank of this host is
 * missing. But that library publishes its address first. */
static void on_commit_posted(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    struct client *client = take_client(message);
    client->uses_pmix_fence = !client->is_weft;
    if (client->uses_pmix_fence)
        report_fences(client->job, 1);
}

/* On PMIx's thread. */
static void on_commit(pmix_status_t status, char *data, size_t length, void *argument)
{
    (void)status, (void)data, (void)length;
    struct orte_bytes process = {0};
    orte_put_process(&process,
                     (struct orte_process){ORTE_FIRST_JOB, (uint32_t)(uintptr_t)argument});
    orte_post(on_commit_posted, 0, &process);
}

void orte_client_on_connect(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    struct orte_reader again = *message;
    const struct orte_process process = orte_take_process(&again);
    struct client *client = take_client(message);
    if (!client)
        return;
    /* PMIx answers this when the rank first commits, and has no other way to tell of that. */
    if (!client->job && process.job == ORTE_FIRST_JOB) {
        const pmix_proc_t proc = orte_server_proc(process);
        PMIx_server_dmodex_request(&proc, on_commit, (void *)(uintptr_t)process.rank);
    }
    client->job = orte_job_find(process.job);
    client->rank = process.rank;
    client->job->clients->pmix_miscounts |= client->is_idle;
    /* A job of one has no peers, so each of its programs can start afresh. */
    client->connections =
        client->job->plan.rank_count > 1 ? client->connections - client->is_idle + 1 : 1;
    client->is_idle = false;
}

void orte_client_on_finalize(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    struct client *client = take_client(message);
    if (!client)
        return;
    if (client->connections > 0)
        client->connections--;
    client->is_idle = false;
}

void orte_client_on_idle(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    struct client *client = take_client(message);
    if (!client)
        return;
    client->is_weft = true;
    client->is_idle = orte_take_number(message) != 0;
    if (message->left > 0)
        client->process = (pid_t)orte_take_number(message);
}

/* Each host on which PMIx miscounts has added a byte to the data. */
static void release(pmix_status_t status, const char *data, size_t length, void *context,
                    pmix_release_cbfunc_t free_data, void *data_context)
{
    (void)data;
    struct arrivals *released = context;
    if (status == PMIX_SUCCESS && length > 0)
        status = OPAL_PMIX_CANNOT_COLLECT;
    for (uint32_t i = 0; i < released->count; i++)
        orte_waiter_answer(released->waiters[i], status, NULL, 0);
    free(released);
    free_data(data_context);
}

/* A fence of the living is counted by mpirun, which knows who they are, and carries no data. */
static void report_if_all_wait(const struct orte_job *job)
{
    const struct orte_clients *clients = job->clients;
    if (clients->waiting_count == 0 ||
        clients->waiting_count + clients->dead_count < job->local_count)
        return;
    struct orte_bytes message = orte_message();
    orte_put_number(&message, job->id);
    orte_send_up(ORTE_ARRIVED, &message);
}

static void end_wait(struct client *client, pmix_status_t status)
{
    if (!client->waiter.done)
        return;
    orte_waiter_answer(client->waiter, status, NULL, 0);
    client->waiter = (struct orte_waiter){0};
    client->job->clients->waiting_count--;
}

void orte_clients_on_pass(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const struct orte_job *job = orte_job_find(orte_take_number(message));
    for (uint32_t local = 0; job && local < job->local_count; local++)
        end_wait(&job->clients->at[local], OPAL_PMIX_CANNOT_COLLECT);
}

bool orte_client_die(struct orte_job *job, uint32_t local)
{
    struct client *client = &job->clients->at[local];
    if (client->uses_pmix_fence)
        return false;
    const bool was_waiting = client->waiter.done;
    end_wait(client, PMIX_ERR_UNREACH);
    client->is_dead = true;
    job->clients->dead_count++;
    if (!was_waiting)
        report_if_all_wait(job);
    return true;
}

void orte_clients_free(struct orte_job *job)
{
    if (job->clients->arrivals)
        release(PMIX_ERR_UNREACH, NULL, 0, job->clients->arrivals, free, NULL);
    free(job->clients);
}

void orte_client_on_fence(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    struct client *client = take_client(message);
    if (!client || client->is_dead) {
        orte_waiter_answer(orte_take_waiter(message), PMIX_ERR_UNREACH, NULL, 0);
        return;
    }
    const struct orte_job *job = client->job;
    struct orte_clients *clients = job->clients;
    /* While the earlier program lived, this one would have become a job of one. */
    if (client->connections > 1) {
        orte_fail(ORTE_EXIT_FAILURE,
                  "a program of %s on %s ended without calling MPI_Finalize, so the next one "
                  "cannot join the job",
                  orte_label(job->id, client->rank).text, orte_host_name(orte_daemon.host));
        return;
    }
    report_fences(job, ++client->fences);
    if (orte_daemon.terms.tolerates_faults) {
        client->waiter = orte_take_waiter(message);
        clients->waiting_count++;
        report_if_all_wait(job);
        return;
    }
    if (!clients->arrivals)
        clients->arrivals =
            orte_new(1, sizeof(struct arrivals) + job->local_count * sizeof(struct orte_waiter));
    struct arrivals *arrivals = clients->arrivals;
    arrivals->waiters[arrivals->count++] = orte_take_waiter(message);
    if (arrivals->count < job->local_count)
        return;
    clients->arrivals = NULL;
    orte_fence_whole_job(job->id, (struct orte_waiter){release, arrivals}, "",
                         clients->pmix_miscounts);
}

void orte_client_exit(struct orte_job *job, uint32_t local, uint32_t rank)
{
    const struct client *client = &job->clients->at[local];
    const uint32_t fences = (uint32_t)opal_max(client->fences, client->uses_pmix_fence);
    if (orte_client_is_in_job(job, local) || fences >= job->clients->fewest_fences)
        return;
    job->clients->fewest_fences = fences;
    struct orte_bytes message = orte_message();
    orte_put_process(&message, (struct orte_process){job->id, rank});
    orte_put_number(&message, fences);
    orte_send_up(ORTE_ABSENT, &message);
}
