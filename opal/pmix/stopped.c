#include "opal/job/stopped.h"

#include <stdlib.h>

#include "opal/pmix/client.h"
#include "opal/pmix/directives.h"

struct opal_stop_query {
    _Atomic enum opal_stop_answer answer;
    atomic_bool has_one_user; /* of the two, the asker and PMIx; the last frees it */
};

void opal_stop_query_end(struct opal_stop_query *query)
{
    if (query && atomic_exchange_explicit(&query->has_one_user, true, memory_order_acq_rel))
        free(query);
}

static void on_answer(pmix_status_t status, void *argument)
{
    struct opal_stop_query *query = argument;
    atomic_store_explicit(&query->answer,
                          status == PMIX_SUCCESS ? OPAL_IS_STOPPED : OPAL_IS_NOT_STOPPED,
                          memory_order_relaxed);
    opal_stop_query_end(query);
}

struct opal_stop_query *opal_stop_query_begin(struct opal_name process)
{
    if (!opal_client.own_launcher || process.world != opal_this_job.self.world)
        return NULL;
    struct opal_stop_query *query = calloc(1, sizeof *query);
    const pmix_proc_t proc = opal_client_proc(process.rank);
    if (query)
        opal_client_ask(OPAL_PMIX_IS_STOPPED, &proc, sizeof proc, on_answer, query);
    return query;
}

enum opal_stop_answer opal_stop_query_answer(const struct opal_stop_query *query)
{
    return atomic_load_explicit(&query->answer, memory_order_relaxed);
}
