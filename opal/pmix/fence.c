/* The fence over the job. */
#include <event2/event.h>
#include <stdlib.h>

#include "opal/pmix/client.h"
#include "opal/pmix/directives.h"
#include "opal/service.h"

struct fence {
    pmix_info_t collect;
    weft_status status;
    opal_job_fenced *fenced;
    void *context;
};

static atomic_uint open_fences;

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
    fence->status = opal_client_status(status);
    const struct timeval grace = {.tv_sec = OPAL_PEER_GRACE};
    if (fence->status != WEFT_ERR_PEER_FAILED ||
        event_base_once(opal_service_base(), -1, EV_TIMEOUT, end_fence, fence, &grace) != 0)
        end_fence(-1, 0, fence);
}

static void start_pmix_fence(struct fence *fence)
{
    const pmix_status_t status = PMIx_Fence_nb(NULL, 0, &fence->collect, 1, on_fence, fence);
    if (status != PMIX_SUCCESS)
        on_fence(status, fence);
}

static void on_launcher_fence(pmix_status_t status, void *argument)
{
    struct fence *fence = argument;
    if (status == PMIX_SUCCESS && fence->collect.value.data.flag)
        start_pmix_fence(fence);
    else
        on_fence(status == OPAL_PMIX_CANNOT_COLLECT ? PMIX_SUCCESS : status, fence);
}

void opal_client_fence(bool collect, opal_job_fenced *fenced, void *context)
{
    struct fence *fence = malloc(sizeof *fence);
    if (!fence) {
        fenced(context, WEFT_ERR_NO_MEMORY);
        return;
    }
    /* Slurm has one algorithm for fences with data and one for those without. In release 22.05 the
     * second lets each host of a small job go on alone, so a rank would finalize under its peers.
     */
    collect = collect || opal_client_is_under_slurm();
    *fence = (struct fence){
        .collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = collect}},
        .fenced = fenced,
        .context = context};
    atomic_fetch_add_explicit(&open_fences, 1, memory_order_relaxed);
    if (opal_client.own_launcher)
        opal_client_ask(OPAL_PMIX_FENCE, "", 1, on_launcher_fence, fence);
    else
        start_pmix_fence(fence);
}

bool opal_client_is_in_fence(void)
{
    return atomic_load_explicit(&open_fences, memory_order_relaxed) > 0;
}
