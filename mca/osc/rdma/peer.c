/* Peers, and the frames that go to them. */
#include "mca/osc/rdma/rdma.h"

#include <string.h>

#include "opal/log.h"

struct rdma_pools rdma_pools = {.short_frames.block_size =
                                    sizeof(struct rdma_frame) + SHORT_FRAME_BYTES,
                                .long_frames.block_size = sizeof(struct rdma_frame) + FRAME_BYTES};

void rdma_give_up(weft_status status)
{
    struct opal_reason reason;
    opal_fail(&reason, status, "one-sided communication on %s cannot go on: %s", opal_hostname(),
              weft_status_text(status));
    opal_job_abort(EXIT_FAILURE, reason.text);
}

struct rdma_peer *rdma_peer(struct rdma_window *window, int rank)
{
    struct rdma_peer *peer = osc_rank_map_get(&window->peers, rank);
    if (opal_likely(peer))
        return peer;
    peer = malloc(sizeof *peer);
    if (!peer || !osc_rank_map_set(&window->peers, rank, peer))
        rdma_give_up(WEFT_ERR_NO_MEMORY);
    *peer = (struct rdma_peer){.window = window, .next = window->first_peer, .rank = rank};
    peer->index = rdma_host_find(&window->host, window->base.team, rank);
    peer->member = peer->index < 0 ? NULL : &window->host.members[peer->index];
    opal_list_init(&peer->fetches);
    opal_list_init(&peer->waiting);
    window->first_peer = peer;
    return peer;
}

static struct opal_pool *pool_of(bool is_long)
{
    return is_long ? &rdma_pools.long_frames : &rdma_pools.short_frames;
}

static void frame_sent(struct pml_request *request)
{
    struct rdma_frame *frame = opal_container_of(request, struct rdma_frame, request);
    struct rdma_peer *peer = frame->peer;
    if (request->status != WEFT_OK && !rdma_has_failed(peer->window))
        rdma_give_up(request->status);
    peer->window->requests--;
    peer->backlog -= pool_of(frame->is_long)->block_size;
    gauge_drop(&peer->unsent);
    opal_pool_put(pool_of(frame->is_long), frame);
}

static bool awaits_answer(const struct rdma_peer *peer)
{
    return peer->unconfirmed.count > 0 || (peer->lock == LOCK_ASKED && peer->locks_by == BY_RECORD);
}

/* The engine wakes a peer's stand-in once for each question, so each frame asks anew. */
static void ask_anew(struct rdma_peer *peer)
{
    pml_question_begin(peer->window->base.team, peer->rank);
    if (peer->has_question)
        pml_question_end(peer->window->base.team, peer->rank);
    peer->has_question = true;
}

void rdma_note_answer(struct rdma_peer *peer)
{
    if (!peer->has_question || (awaits_answer(peer) && !peer->window->is_closing))
        return;
    peer->has_question = false;
    pml_question_end(peer->window->base.team, peer->rank);
}

void rdma_send(struct rdma_peer *peer)
{
    struct rdma_frame *frame = peer->frame;
    if (!frame)
        return;
    const struct pml_route route = rdma_route(peer, TAG_FRAME);
    const struct opal_buffer bytes = opal_buffer_of_bytes(frame->bytes, frame->used);
    opal_list_remove(&frame->request.link); /* see rdma_send_later */
    peer->frame = NULL;
    peer->unsent.count++;
    peer->window->requests++;
    peer->backlog += pool_of(frame->is_long)->block_size;
    frame->request.callback = frame_sent;
    pml_isend(&frame->request, &route, &bytes, PML_STANDARD);
    if (awaits_answer(peer))
        ask_anew(peer);
}

static void send_deferred(struct pml_request *request)
{
    rdma_send(opal_container_of(request, struct rdma_frame, request)->peer);
}

void rdma_send_later(struct rdma_peer *peer)
{
    struct rdma_frame *frame = peer->frame;
    if (!frame || !opal_list_is_empty(&frame->request.link))
        return;
    frame->request.callback = send_deferred;
    pml_defer(peer->window->worker, &frame->request);
}

/* The record fits in the peer's frame, if there is one. */
static char *append(struct rdma_peer *peer, const struct record *record, size_t size)
{
    if (!peer->frame) {
        peer->frame = rdma_require(opal_pool_get(pool_of(peer->sends_long_frames)));
        opal_list_init(&peer->frame->request.link);
        peer->frame->peer = peer;
        peer->frame->used = 0;
        peer->frame->is_long = peer->sends_long_frames;
    }
    char *place = peer->frame->bytes + peer->frame->used;
    peer->frame->used += size;
    memcpy(place, record, sizeof *record);
    return place + sizeof *record;
}

char *rdma_write(struct rdma_peer *peer, const struct record *record)
{
    const size_t size = sizeof *record + record_payload_bytes(record);
    const size_t end = (peer->frame ? peer->frame->used : 0) + size;
    if (peer->sends_long_frames) {
        if (end > FRAME_BYTES)
            rdma_send(peer);
    } else if (end > SHORT_FRAME_BYTES - sizeof *record) {
        append(peer, &(struct record){.kind = RECORD_LONG_FRAMES}, sizeof *record);
        rdma_send(peer);
        peer->sends_long_frames = true;
    }
    return append(peer, record, size);
}
