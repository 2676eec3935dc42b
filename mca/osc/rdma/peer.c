/* Peers, and the frames that go to them. */
#include "mca/osc/rdma/rdma.h"

#include <string.h>

#include "opal/log.h"

void rdma_give_up(weft_status status)
{
    struct opal_reason reason;
    opal_fail(&reason, status, "one-sided communication on %s cannot go on: %s", opal_hostname(),
              weft_status_text(status));
    opal_job_abort(EXIT_FAILURE, reason.text);
}

struct rdma_peer *rdma_peer(struct rdma_window *window, int rank)
{
    if (opal_likely(window->peers[rank]))
        return window->peers[rank];
    struct rdma_peer *peer = rdma_require(malloc(sizeof *peer));
    *peer = (struct rdma_peer){.window = window, .next = window->first_peer, .rank = rank};
    opal_list_init(&peer->fetches);
    opal_list_init(&peer->waiting);
    window->first_peer = window->peers[rank] = peer;
    return peer;
}

static void frame_sent(struct pml_request *request)
{
    struct rdma_frame *frame = opal_container_of(request, struct rdma_frame, request);
    struct rdma_peer *peer = frame->peer;
    if (request->status != WEFT_OK)
        rdma_give_up(request->status);
    peer->burden -= sizeof *frame;
    tally_drop(&peer->unsent);
    opal_pool_put(&peer->window->frames, frame);
}

void rdma_send(struct rdma_peer *peer)
{
    struct rdma_frame *frame = peer->frame;
    if (!frame)
        return;
    const struct pml_route route = rdma_route(peer, TAG_FRAME);
    const struct opal_buffer bytes = opal_buffer_of_bytes(frame->bytes, frame->used);
    peer->frame = NULL;
    peer->unsent.count++;
    peer->burden += sizeof *frame;
    frame->request.callback = frame_sent;
    pml_isend(&frame->request, &route, &bytes, PML_STANDARD);
}

char *rdma_write(struct rdma_peer *peer, const struct record *record)
{
    const size_t size = sizeof *record + record_payload_bytes(record);
    if (peer->frame && peer->frame->used + size > FRAME_BYTES)
        rdma_send(peer);
    if (!peer->frame) {
        peer->frame = rdma_require(opal_pool_get(&peer->window->frames));
        peer->frame->peer = peer;
        peer->frame->used = 0;
    }
    char *place = peer->frame->bytes + peer->frame->used;
    peer->frame->used += size;
    memcpy(place, record, sizeof *record);
    return place + sizeof *record;
}

struct watch {
    const struct tally *tally;
    size_t zeros;
};

static bool has_been_zero(void *argument)
{
    const struct watch *watch = argument;
    return watch->tally->zeros != watch->zeros;
}

void rdma_await(struct rdma_window *window, const struct tally *tally)
{
    if (tally->count)
        pml_wait_until(window->worker, has_been_zero, &(struct watch){tally, tally->zeros});
}
