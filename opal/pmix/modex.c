/* Publishing and fetching the ranks' data, and the fence. */
#include <event2/event.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/clock.h"
#include "opal/lock.h"
#include "opal/pmix/client.h"
#include "opal/service.h"

/* What a job of one has published. */
struct entry {
    struct opal_list link;
    pmix_key_t key;
    size_t length;
    char data[];
};

/* A deadline is counted in ticks, so that the time for which we are stopped costs one. */
enum { TICKS_PER_TIMEOUT = 10 };

/* Lives until PMIx answers, which may be after the deadline, or never. */
struct fetch {
    struct opal_list link;
    pmix_proc_t proc;
    pmix_key_t key;
    struct event *tick;
    unsigned ticks;
    atomic_bool answered;
    opal_job_fetched *fetched;
    void *context;
};

struct fence {
    pmix_info_t collect;
    weft_status status;
    opal_job_fenced *fenced;
    void *context;
};

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static struct opal_list entries = {&entries, &entries};
static struct opal_list fetches = {&fetches, &fetches};
static atomic_uint open_fences;

static weft_status translate(pmix_status_t status)
{
    switch (status) {
    case PMIX_SUCCESS:
    case PMIX_OPERATION_SUCCEEDED:
        return WEFT_OK;
    case PMIX_ERR_NOMEM:
        return WEFT_ERR_NO_MEMORY;
    case PMIX_ERR_NOT_FOUND:
        return WEFT_ERR_NOT_FOUND;
    case PMIX_ERR_TIMEOUT:
        return WEFT_ERR_TIMEOUT;
    case PMIX_ERR_UNREACH:
    case PMIX_ERR_LOST_CONNECTION:
        return WEFT_ERR_UNREACHABLE;
    default:
        return WEFT_ERR_PEER_FAILED;
    }
}

static weft_status publish_alone(const char *key, const void *data, size_t length)
{
    struct entry *entry = malloc(sizeof *entry + length);
    if (!entry)
        return WEFT_ERR_NO_MEMORY;
    snprintf(entry->key, sizeof entry->key, "%s", key);
    entry->length = length;
    if (length > 0)
        memcpy(entry->data, data, length);
    opal_lock(&lock);
    opal_list_prepend(&entries, &entry->link);
    opal_unlock(&lock);
    return WEFT_OK;
}

static void fetch_alone(const char *key, opal_job_fetched *fetched, void *context)
{
    const struct entry *found = NULL;
    opal_lock(&lock);
    opal_list_for_each (link, &entries) {
        const struct entry *entry = opal_container_of(link, struct entry, link);
        if (!found && strcmp(entry->key, key) == 0)
            found = entry;
    }
    opal_unlock(&lock);
    if (found)
        fetched(context, WEFT_OK, found->data, found->length);
    else
        fetched(context, WEFT_ERR_NOT_FOUND, NULL, 0);
}

weft_status opal_job_publish(const char *key, const void *data, size_t length)
{
    if (strlen(key) > PMIX_MAX_KEYLEN)
        return WEFT_ERR_INVALID;
    if (!opal_client.connected)
        return publish_alone(key, data, length);
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)data, length}};
    const pmix_status_t status = PMIx_Put(PMIX_GLOBAL, key, &value);
    return translate(status == PMIX_SUCCESS ? PMIx_Commit() : status);
}

static void answer(struct fetch *fetch, weft_status status, const void *data, size_t length)
{
    if (!atomic_exchange_explicit(&fetch->answered, true, memory_order_relaxed))
        fetch->fetched(fetch->context, status, data, length);
}

static void on_tick(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct fetch *fetch = argument;
    if (++fetch->ticks == TICKS_PER_TIMEOUT)
        answer(fetch, WEFT_ERR_TIMEOUT, NULL, 0);
}

static void free_fetch(struct fetch *fetch)
{
    opal_lock(&lock);
    opal_list_remove(&fetch->link);
    opal_unlock(&lock);
    event_free(fetch->tick); /* waits for on_tick, should that be running */
    free(fetch);
}

/* The value is left alone: some releases of PMIx free it after this call, though not all do. */
static void on_value(pmix_status_t status, pmix_value_t *value, void *argument)
{
    struct fetch *fetch = argument;
    /* PMIx merges the open requests for a rank, whatever their keys. So this may be the answer to
     * another thread, which looks for the card of a later meeting. */
    if (status == PMIX_ERR_NOT_FOUND && opal_client_awaits_host() &&
        !atomic_load_explicit(&fetch->answered, memory_order_relaxed) &&
        PMIx_Get_nb(&fetch->proc, fetch->key, NULL, 0, on_value, fetch) == PMIX_SUCCESS)
        return;
    if (status != PMIX_SUCCESS)
        answer(fetch, translate(status), NULL, 0);
    else if (!value || value->type != PMIX_BYTE_OBJECT)
        answer(fetch, WEFT_ERR_PROTOCOL, NULL, 0);
    else
        answer(fetch, WEFT_OK, value->data.bo.bytes, value->data.bo.size);
    free_fetch(fetch);
}

void opal_job_fetch(uint32_t rank, const char *key, double timeout, opal_job_fetched *fetched,
                    void *context)
{
    if (rank >= opal_client.job.size || strlen(key) > PMIX_MAX_KEYLEN) {
        fetched(context, WEFT_ERR_INVALID, NULL, 0);
        return;
    }
    if (!opal_client.connected) {
        fetch_alone(key, fetched, context);
        return;
    }
    struct fetch *fetch = malloc(sizeof *fetch);
    struct event *tick =
        fetch ? event_new(opal_service_base(), -1, EV_PERSIST, on_tick, fetch) : NULL;
    if (!tick) {
        free(fetch);
        fetched(context, WEFT_ERR_NO_MEMORY, NULL, 0);
        return;
    }
    *fetch = (struct fetch){
        .proc = opal_client_proc(rank), .tick = tick, .fetched = fetched, .context = context};
    snprintf(fetch->key, sizeof fetch->key, "%s", key);
    opal_lock(&lock);
    opal_list_append(&fetches, &fetch->link);
    opal_unlock(&lock);

    const struct timeval span = opal_timeval(timeout / TICKS_PER_TIMEOUT);
    const pmix_status_t status = event_add(tick, &span) == 0 ? PMIx_Get_nb(&fetch->proc, fetch->key,
                                                                           NULL, 0, on_value, fetch)
                                                             : PMIX_ERR_NOMEM;
    if (status != PMIX_SUCCESS)
        on_value(status, NULL, fetch);
}

static void end_fence(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct fence *fence = argument;
    atomic_fetch_sub_explicit(&open_fences, 1, memory_order_relaxed);
    fence->fenced(fence->context, fence->status);
    free(fence);
}

static void on_fence(pmix_status_t status, void *argument)
{
    struct fence *fence = argument;
    fence->status = translate(status);
    const struct timeval grace = {.tv_sec = OPAL_CLIENT_PEER_GRACE};
    if (fence->status != WEFT_ERR_PEER_FAILED ||
        event_base_once(opal_service_base(), -1, EV_TIMEOUT, end_fence, fence, &grace) != 0)
        end_fence(-1, 0, fence);
}

/* Slurm has one algorithm for fences with data and one for those without. In release 22.05 the
 * second lets each host of a small job go on alone, so that a rank would finalize under its peers.
 */
static bool fences_need_data(void)
{
    static const char slurm[] = "slurm.";
    return strncmp(opal_client.self.nspace, slurm, strlen(slurm)) == 0;
}

void opal_job_fence(bool collect, opal_job_fenced *fenced, void *context)
{
    if (opal_client.job.size == 1) {
        fenced(context, WEFT_OK);
        return;
    }
    struct fence *fence = malloc(sizeof *fence);
    if (!fence) {
        fenced(context, WEFT_ERR_NO_MEMORY);
        return;
    }
    collect = collect || fences_need_data();
    *fence = (struct fence){
        .collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = collect}},
        .fenced = fenced,
        .context = context};
    atomic_fetch_add_explicit(&open_fences, 1, memory_order_relaxed);
    const pmix_status_t status = PMIx_Fence_nb(NULL, 0, &fence->collect, 1, on_fence, fence);
    if (status != PMIX_SUCCESS)
        on_fence(status, fence);
}

bool opal_client_is_in_fence(void)
{
    return atomic_load_explicit(&open_fences, memory_order_relaxed) > 0;
}

void opal_client_forget_data(void)
{
    opal_list_for_each (link, &fetches)
        free_fetch(opal_container_of(link, struct fetch, link));
    opal_list_for_each (link, &entries)
        free(opal_container_of(link, struct entry, link));
    opal_list_init(&entries);
}
