#include "opal/pmix/meeting.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>

#include "opal/pmix/client.h"

enum { PAUSE_MS = 2 };

static atomic_uint waiters;

/* It never waits: the server drops a waiting request when that rank's connection closes. */
static pmix_status_t look_for(uint32_t rank, const char *key)
{
    static const pmix_info_t at_once = {.key = PMIX_IMMEDIATE,
                                        .value = {.type = PMIX_BOOL, .data.flag = true}};
    const pmix_proc_t proc = opal_client_proc(rank);
    pmix_value_t *value = NULL;
    const pmix_status_t status = PMIx_Get(&proc, key, &at_once, 1, &value);
    if (value)
        PMIX_VALUE_RELEASE(value);
    return status;
}

/* Clients cache what they have fetched, so no key is used twice, even by the programs that a
 * rank's script runs in turn. Returns the number of earlier meetings. */
static uint32_t choose_key(char key[OPAL_MEETING_KEY_SIZE])
{
    static atomic_uint meetings;
    uint32_t earlier;
    do {
        earlier = atomic_fetch_add(&meetings, 1);
        snprintf(key, OPAL_MEETING_KEY_SIZE, "weft.card.%u", earlier);
    } while (opal_client.own_launcher && look_for(opal_client.job.self.rank, key) == PMIX_SUCCESS);
    return earlier;
}

/* The server fails an open fence when a connection closes, even that of a rank that has finalized
 * and will be back. One that has published its card is past that. mpirun ends the job if one has
 * exited instead. */
static weft_status await_host(const char *key)
{
    const struct opal_job *job = &opal_client.job;
    pmix_status_t status = PMIX_SUCCESS;
    atomic_fetch_add(&waiters, 1);
    for (uint32_t i = 0; i < job->local_size && status == PMIX_SUCCESS; i++)
        while ((status = look_for(job->local_ranks[i], key)) == PMIX_ERR_NOT_FOUND)
            poll(NULL, 0, PAUSE_MS);
    atomic_fetch_sub(&waiters, 1);
    return status == PMIX_SUCCESS ? WEFT_OK : WEFT_ERR_UNREACHABLE;
}

weft_status opal_job_begin_meeting(char key[OPAL_MEETING_KEY_SIZE], const void *card, size_t length)
{
    const uint32_t earlier = choose_key(key);
    const weft_status status = opal_job_publish(key, card, length);
    if (status != WEFT_OK || !opal_client.own_launcher)
        return status;
    if (!opal_client_report_meeting(earlier + 1))
        return WEFT_ERR_NO_MEMORY;
    return earlier > 0 ? await_host(key) : WEFT_OK;
}

bool opal_client_awaits_host(void)
{
    return atomic_load(&waiters) > 0;
}
