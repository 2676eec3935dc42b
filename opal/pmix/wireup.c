/* Publishing an address, around what PMIx gets wrong when ranks leave and join again. */
#include <poll.h>

#include "opal/lock.h"
#include "opal/pmix/client.h"

enum { PAUSE_MS = 2 };

/* Says that the rank has published an address, in this program or in an earlier one. */
static const char joined_key[] = "weft.joined";

static struct opal_mutex lock = OPAL_MUTEX_INIT;

static pmix_status_t look_for(uint32_t rank, const char *key)
{
    const pmix_proc_t proc = opal_client_proc(rank);
    pmix_value_t *value = NULL;
    const pmix_status_t status =
        PMIx_Get(&proc, key, opal_client_at_once, opal_count_of(opal_client_at_once), &value);
    if (value)
        PMIX_VALUE_RELEASE(value);
    return status;
}

static bool has_published(const char *key)
{
    return look_for(opal_this_job.self.rank, key) == PMIX_SUCCESS;
}

/* A PMIx server miscounts its open fences whenever a client disconnects, even one that has
 * finalized and will be back. A rank that has published under `key` will not disconnect before the
 * fence. */
static weft_status await_local_ranks(const char *key)
{
    const struct opal_job *job = &opal_this_job;
    pmix_status_t status = PMIX_SUCCESS;
    atomic_fetch_add(&opal_client_pollers, 1);
    for (uint32_t i = 0; i < job->local_size && status == PMIX_SUCCESS; i++)
        while ((status = look_for(job->local_ranks[i], key)) == PMIX_ERR_NOT_FOUND)
            poll(NULL, 0, PAUSE_MS);
    atomic_fetch_sub(&opal_client_pollers, 1);
    return opal_client_status(status);
}

/* Open MPI's launchers answer PMIx_Finalize from a second thread. If the client then disconnects
 * quickly, PMIx takes it for dead, and every later fence hangs. */
static weft_status refuse_to_rejoin(void)
{
    opal_log("this rank has left its job and cannot join it again, because this launcher's fences "
             "may then hang. Use Weft's mpirun or srun, or launch each program on its own. "
             "Sessions can start at any time.");
    return WEFT_ERR_UNSUPPORTED;
}

weft_status opal_client_wireup_publish(enum opal_wireup_kind kind, char key[OPAL_WIREUP_KEY_SIZE],
                                       const void *address, size_t length)
{
    static bool has_joined, is_rejoining, has_fenced;
    opal_lock(&lock);
    if (!has_joined)
        is_rejoining = has_published(joined_key);
    opal_wireup_choose_key(kind, key, has_joined || is_rejoining ? has_published : NULL);
    has_joined = true;
    const bool others_may_disconnect = is_rejoining || has_fenced;
    const bool has_left = is_rejoining || opal_client.was_connected;
    has_fenced |= kind != OPAL_WIREUP_SESSION;
    opal_unlock(&lock);

    /* Weft's mpirun counts the ranks of a fence itself. */
    const bool needs_pmix_fence = kind != OPAL_WIREUP_SESSION && !opal_client.own_launcher;
    if (needs_pmix_fence && has_left && !opal_client_is_under_slurm())
        return refuse_to_rejoin();
    /* Committed with the address. */
    PMIx_Put(PMIX_GLOBAL, joined_key, &(pmix_value_t){PMIX_BOOL, .data.flag = true});
    const weft_status status = opal_client_publish(key, address, length);
    return status == WEFT_OK && needs_pmix_fence && others_may_disconnect ? await_local_ranks(key)
                                                                          : status;
}
