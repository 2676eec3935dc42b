#include "orte/daemon/client.h"

#include <stdlib.h>

#include "opal/pmix/launcher.h"
#include "orte/daemon/tree.h"

/* The ranks of this host that have come to the fence. */
struct arrivals {
    uint32_t count;
    struct orte_waiter waiters[];
};

static struct arrivals *arrivals;
/* A client has gone without finalizing, so PMIx counts one rank too few in every later fence. */
static bool pmix_miscounts;

static void report_fences(uint32_t fences)
{
    static uint32_t most;
    if (fences <= most)
        return;
    most = fences;
    struct orte_bytes message = orte_message();
    orte_put_number(&message, fences);
    orte_send_up(ORTE_FENCING, &message);
}

void orte_client_connect(struct orte_client *client)
{
    pmix_miscounts |= client->is_idle;
    /* A job of one has no peers, so each of its programs can start afresh. */
    client->connections =
        orte_plan()->rank_count > 1 ? client->connections - client->is_idle + 1 : 1;
    client->has_connected = true;
    client->is_idle = false;
}

void orte_client_finalize(struct orte_client *client)
{
    if (client->connections > 0)
        client->connections--;
    client->is_idle = false;
}

/* Another MPI library's fence is PMIx's, of which we hear nothing while a rank of this host is
 * missing. But that library publishes its address first. */
void orte_client_commit(struct orte_client *client)
{
    client->uses_pmix_fence = !client->is_weft;
    if (client->uses_pmix_fence)
        report_fences(1);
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

void orte_client_fence(struct orte_client *client, uint32_t rank, struct orte_waiter waiter)
{
    /* While the earlier program lived, this one would have become a job of one. */
    if (client->connections > 1) {
        orte_fail(ORTE_EXIT_FAILURE,
                  "a program of rank %u on %s ended without calling MPI_Finalize, so the next one "
                  "cannot join the job",
                  rank, orte_host_name(orte_daemon.host));
        return;
    }
    report_fences(++client->fences);
    const uint32_t local_count = orte_plan()->hosts[orte_daemon.host].rank_count;
    if (!arrivals)
        arrivals = orte_new(1, sizeof *arrivals + local_count * sizeof *arrivals->waiters);
    arrivals->waiters[arrivals->count++] = waiter;
    if (arrivals->count < local_count)
        return;
    orte_fence_whole_job((struct orte_waiter){release, arrivals}, "", pmix_miscounts);
    arrivals = NULL;
}

void orte_client_exit(const struct orte_client *client, uint32_t rank)
{
    static uint32_t fewest = UINT32_MAX;
    const uint32_t fences = (uint32_t)opal_max(client->fences, client->uses_pmix_fence);
    if (orte_client_is_in_job(client) || fences >= fewest)
        return;
    fewest = fences;
    struct orte_bytes message = orte_message();
    orte_put_number(&message, rank);
    orte_put_number(&message, fences);
    orte_send_up(ORTE_ABSENT, &message);
}
