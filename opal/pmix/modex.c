/* Publishing and fetching the ranks' data. */
#include <event2/event.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/clock.h"
#include "opal/lock.h"
#include "opal/pmix/client.h"
#include "opal/pmix/directives.h"
#include "opal/service.h"

/* A deadline is counted in ticks, so that the time for which we are stopped costs one. */
enum { TICKS_PER_TIMEOUT = 10 };

/* The pause before a key is asked for again doubles between these. */
static const double first_pause_seconds = 0.0005, longest_pause_seconds = 0.064;

/* Lives until PMIx answers, which may be after the deadline, or never. */
struct fetch {
    struct opal_list link;
    pmix_proc_t proc;
    pmix_key_t key;
    struct event *timer;
    atomic_bool answered;
    opal_job_fetched *fetched;
    void *context;

    unsigned ticks; /* of opal_job_fetch; the rest is of opal_job_await */
    const atomic_bool *gives_up;
    bool is_local, has_exited;
    double pause;
};

atomic_uint opal_client_pollers;

const pmix_info_t opal_client_at_once[2] = {
    {.key = PMIX_IMMEDIATE, .value = {PMIX_BOOL, .data.flag = true}},
    {.key = PMIX_DATA_SCOPE, .value = {PMIX_SCOPE, .data.scope = PMIX_GLOBAL}}};

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static struct opal_list fetches = {&fetches, &fetches};

weft_status opal_client_status(pmix_status_t status)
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

weft_status opal_client_publish(const char *key, const void *data, size_t length)
{
    if (strlen(key) > PMIX_MAX_KEYLEN)
        return WEFT_ERR_INVALID;
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)data, length}};
    const pmix_status_t status = PMIx_Put(PMIX_GLOBAL, key, &value);
    return opal_client_status(status == PMIX_SUCCESS ? PMIx_Commit() : status);
}

static void answer(struct fetch *fetch, weft_status status, const void *data, size_t length)
{
    if (!atomic_exchange_explicit(&fetch->answered, true, memory_order_relaxed))
        fetch->fetched(fetch->context, status, data, length);
}

static void free_fetch(struct fetch *fetch)
{
    opal_lock(&lock);
    opal_list_remove(&fetch->link);
    opal_unlock(&lock);
    event_free(fetch->timer); /* waits for its callback, should that be running */
    free(fetch);
}

/* The value is left alone: some releases of PMIx free it after this call, though not all do. */
static void finish(pmix_status_t status, pmix_value_t *value, void *argument)
{
    struct fetch *fetch = argument;
    if (status != PMIX_SUCCESS)
        answer(fetch, opal_client_status(status), NULL, 0);
    else if (!value || value->type != PMIX_BYTE_OBJECT)
        answer(fetch, WEFT_ERR_PROTOCOL, NULL, 0);
    else
        answer(fetch, WEFT_OK, value->data.bo.bytes, value->data.bo.size);
    free_fetch(fetch);
}

/* NULL if the caller has had its answer. */
static struct fetch *open_fetch(struct opal_name process, const char *key, short timer_flags,
                                event_callback_fn on_timer, opal_job_fetched *fetched,
                                void *context)
{
    if (strlen(key) > PMIX_MAX_KEYLEN) {
        fetched(context, WEFT_ERR_INVALID, NULL, 0);
        return NULL;
    }
    struct fetch *fetch = malloc(sizeof *fetch);
    struct event *timer =
        fetch ? event_new(opal_service_base(), -1, timer_flags, on_timer, fetch) : NULL;
    if (!timer) {
        free(fetch);
        fetched(context, WEFT_ERR_NO_MEMORY, NULL, 0);
        return NULL;
    }
    *fetch =
        (struct fetch){.proc = opal_client_proc_in(opal_world_find(process.world), process.rank),
                       .timer = timer,
                       .fetched = fetched,
                       .context = context};
    snprintf(fetch->key, sizeof fetch->key, "%s", key);
    opal_lock(&lock);
    opal_list_append(&fetches, &fetch->link);
    opal_unlock(&lock);
    return fetch;
}

static void on_tick(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct fetch *fetch = argument;
    if (++fetch->ticks == TICKS_PER_TIMEOUT)
        answer(fetch, WEFT_ERR_TIMEOUT, NULL, 0);
}

static void on_value(pmix_status_t status, pmix_value_t *value, void *argument)
{
    struct fetch *fetch = argument;
    /* PMIx merges the open requests for a rank, whatever their keys. So this may be the answer to
     * another thread, which looks for a key that is not there yet. */
    if (status == PMIX_ERR_NOT_FOUND && atomic_load(&opal_client_pollers) > 0 &&
        !atomic_load_explicit(&fetch->answered, memory_order_relaxed) &&
        PMIx_Get_nb(&fetch->proc, fetch->key, NULL, 0, on_value, fetch) == PMIX_SUCCESS)
        return;
    finish(status, value, fetch);
}

void opal_client_fetch(struct opal_name process, const char *key, double timeout,
                       opal_job_fetched *fetched, void *context)
{
    struct fetch *fetch = open_fetch(process, key, EV_PERSIST, on_tick, fetched, context);
    if (!fetch)
        return;
    const struct timeval span = opal_timeval(timeout / TICKS_PER_TIMEOUT);
    pmix_status_t status = PMIX_ERR_NOMEM;
    if (event_add(fetch->timer, &span) == 0)
        status = PMIx_Get_nb(&fetch->proc, fetch->key, NULL, 0, on_value, fetch);
    if (status != PMIX_SUCCESS)
        finish(status, NULL, fetch);
}

static void on_awaited_value(pmix_status_t status, pmix_value_t *value, void *argument)
{
    struct fetch *fetch = argument;
    const bool is_missing = status == PMIX_ERR_NOT_FOUND || status == PMIX_ERR_TIMEOUT;
    if (is_missing && atomic_load(fetch->gives_up)) {
        answer(fetch, WEFT_ERR_CANCELED, NULL, 0);
    } else if (is_missing && !fetch->has_exited) {
        const struct timeval span = opal_timeval(fetch->pause);
        fetch->pause =
            fetch->pause * 2 < longest_pause_seconds ? fetch->pause * 2 : longest_pause_seconds;
        if (event_add(fetch->timer, &span) == 0)
            return;
        status = PMIX_ERR_NOMEM;
    }
    atomic_fetch_sub(&opal_client_pollers, 1);
    finish(status, value, fetch);
}

/* A server drops a request that waits for one of its own ranks when that rank disconnects. */
static void poll_key(struct fetch *fetch)
{
    const pmix_status_t status = PMIx_Get_nb(
        &fetch->proc, fetch->key, fetch->is_local ? opal_client_at_once : NULL,
        fetch->is_local ? opal_count_of(opal_client_at_once) : 0, on_awaited_value, fetch);
    if (status != PMIX_SUCCESS)
        on_awaited_value(status, NULL, fetch);
}

/* It may have published just before it exited, so one more look follows in any case. */
static void on_exit_status(pmix_status_t status, void *argument)
{
    struct fetch *fetch = argument;
    fetch->has_exited = status == PMIX_SUCCESS;
    poll_key(fetch);
}

static void on_pause_over(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct fetch *fetch = argument;
    /* A rank of another host that has exited without a word takes a second to answer. */
    if (opal_client.own_launcher && (fetch->pause >= longest_pause_seconds || !fetch->is_local))
        opal_client_ask(OPAL_PMIX_HAS_EXITED, &fetch->proc, sizeof fetch->proc, on_exit_status,
                        fetch);
    else
        poll_key(fetch);
}

void opal_client_await(struct opal_name process, const char *key, const atomic_bool *gives_up,
                       opal_job_fetched *fetched, void *context)
{
    struct fetch *fetch = open_fetch(process, key, 0, on_pause_over, fetched, context);
    if (!fetch)
        return;
    fetch->gives_up = gives_up;
    fetch->is_local = opal_is_local(process);
    fetch->pause = first_pause_seconds;
    atomic_fetch_add(&opal_client_pollers, 1);
    poll_key(fetch);
}

/* Those of opal_job_await ask for themselves whether the process has exited. */
void opal_client_fail_fetches(struct opal_name process)
{
    opal_lock(&lock);
    opal_list_for_each (link, &fetches) {
        struct fetch *fetch = opal_container_of(link, struct fetch, link);
        if (process.world == opal_this_job.self.world && fetch->proc.rank == process.rank &&
            (event_get_events(fetch->timer) & EV_PERSIST))
            answer(fetch, WEFT_ERR_PEER_FAILED, NULL, 0);
    }
    opal_unlock(&lock);
}

void opal_client_forget_fetches(void)
{
    opal_list_for_each (link, &fetches)
        free_fetch(opal_container_of(link, struct fetch, link));
}
