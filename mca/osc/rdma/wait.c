/* Waiting for peers, and what follows when the window's team fails meanwhile. */
#include "mca/osc/rdma/rdma.h"

static bool has_no_requests(void *argument)
{
    const struct rdma_window *window = argument;
    return window->requests == 0;
}

void rdma_drain(struct rdma_window *window)
{
    pml_wait_until(window->worker, has_no_requests, window);
}

/* The engine ends every request of a failed team, but lets those finish that are moving bytes. */
weft_status rdma_unwind(struct rdma_window *window, weft_status status)
{
    if (opal_unlikely(status != WEFT_OK) && rdma_has_failed(window))
        rdma_drain(window);
    return status;
}

static weft_status wait_on(struct rdma_peer *peer, pml_condition *is_met, void *argument)
{
    const struct pml_route awaited = rdma_route(peer, TAG_FRAME);
    return rdma_unwind(peer->window, pml_wait_on(&awaited, is_met, argument, NULL));
}

weft_status rdma_wait_on(struct rdma_peer *peer, pml_condition *is_met)
{
    return wait_on(peer, is_met, peer);
}

struct watch {
    const struct gauge *gauge;
    size_t zeros;
};

static bool has_been_zero(void *argument)
{
    const struct watch *watch = argument;
    return watch->gauge->zeros != watch->zeros;
}

weft_status rdma_await(struct rdma_peer *peer, const struct gauge *gauge)
{
    return gauge->count ? wait_on(peer, has_been_zero, &(struct watch){gauge, gauge->zeros})
                        : WEFT_OK;
}

weft_status rdma_await_transfers(struct rdma_peer *peer)
{
    if (!peer->has_unordered)
        return WEFT_OK;
    peer->has_unordered = false;
    rdma_send(peer);
    return rdma_await(peer, &peer->unconfirmed);
}

weft_status rdma_await_departures(struct rdma_window *window, int rank)
{
    weft_status status = WEFT_OK;
    for (struct rdma_peer *peer = rdma_first_peer(window, rank); peer && status == WEFT_OK;
         peer = rdma_next_peer(peer, rank))
        status = rdma_await(peer, &peer->departures);
    return status;
}
