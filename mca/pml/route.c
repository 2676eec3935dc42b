/* Sends, receives and probes by team and rank: the calls that MPI and the collectives make. */
#include "mca/pml/fault/fault.h"
#include "mca/pml/receive.h"
#include "mca/pml/send.h"
#include "mca/pml/wait.h"

static uint64_t word_of(int source, int tag)
{
    return (uint64_t)(uint32_t)source << 32 | (uint32_t)tag;
}

static uint64_t mask_of(const struct pml_route *from)
{
    if (opal_likely(from->rank != PML_ANY_SOURCE && from->tag != PML_ANY_TAG))
        return PML_EXACT;
    return word_of(from->rank == PML_ANY_SOURCE ? 0 : -1, from->tag == PML_ANY_TAG ? 0 : -1);
}

/* Word by word: a wider load of what the caller has just stored would wait for every earlier store,
 * among them a send's, which takes as long as a message does. */
OPAL_INLINE void set_buffer(struct pml_request *request, const volatile struct opal_buffer *buffer)
{
    request->buffer = (struct opal_buffer){buffer->base, buffer->bytes, buffer->type};
}

static struct pml_queue *queue_of(const struct pml_route *route)
{
    return &route->team->queues->channels[route->channel];
}

/* On an impaired team. False if the request may go ahead. */
OPAL_COLD static bool refuse(struct pml_request *request, const struct pml_route *route)
{
    const weft_status error = pml_route_error(route);
    if (error == WEFT_OK)
        return false;
    request->word = word_of(route->rank, route->tag);
    request->received = 0;
    pml_begin(request);
    pml_finish(route->team->worker, request, error);
    return true;
}

/* As pml_send_direct. */
OPAL_INLINE weft_status send_direct(const struct pml_route *to, const struct opal_buffer *buffer)
{
    const struct pml_team *team = to->team;
    struct pml_peer *peer =
        pml_peer_find(pml_engine_of(team->worker), pml_group_member(team->targets, to->rank));
    if (opal_unlikely(!peer || team->error != WEFT_OK))
        return WEFT_BUSY;
    return pml_send_direct(peer, team->context + to->channel, word_of(team->rank, to->tag), buffer);
}

OPAL_NOINLINE static void continue_send(struct pml_request *request, const struct pml_route *to,
                                        const struct opal_buffer *buffer, enum pml_send_mode mode,
                                        weft_status direct)
{
    const struct pml_team *team = to->team;
    if (opal_unlikely(team->is_impaired) && refuse(request, to))
        return;
    request->context = team->context + to->channel;
    request->word = word_of(team->rank, to->tag);
    request->buffer = *buffer;
    request->is_synchronous = mode == PML_SYNCHRONOUS;
    pml_send_continue(request, pml_peer_of_target(team, to->rank), direct);
}

void pml_isend(struct pml_request *request, const struct pml_route *to,
               const struct opal_buffer *buffer, enum pml_send_mode mode)
{
    if (opal_unlikely(mode != PML_STANDARD)) {
        continue_send(request, to, buffer, mode, WEFT_BUSY);
        return;
    }
    const weft_status direct = send_direct(to, buffer);
    if (opal_unlikely(direct != WEFT_OK)) {
        continue_send(request, to, buffer, PML_STANDARD, direct);
        return;
    }
    request->is_done = false;
    pml_report(pml_engine_of(to->team->worker), request, WEFT_OK);
}

OPAL_NOINLINE static weft_status send_and_wait(const struct pml_route *to,
                                               const struct opal_buffer *buffer,
                                               enum pml_send_mode mode, weft_status direct)
{
    struct pml_request request;
    request.callback = NULL;
    continue_send(&request, to, buffer, mode, direct);
    return pml_wait(to->team->worker, &request);
}

weft_status pml_send(const struct pml_route *to, const struct opal_buffer *buffer,
                     enum pml_send_mode mode)
{
    if (opal_unlikely(mode != PML_STANDARD))
        return send_and_wait(to, buffer, mode, WEFT_BUSY);
    const weft_status direct = send_direct(to, buffer);
    return opal_likely(direct == WEFT_OK) ? WEFT_OK
                                          : send_and_wait(to, buffer, PML_STANDARD, direct);
}

OPAL_INLINE void post(struct pml_request *request, const struct pml_route *from,
                      const struct opal_buffer *buffer, bool may_be_pending)
{
    struct pml_queue *queue = queue_of(from);
    request->context = queue->context;
    request->word = word_of(from->rank, from->tag);
    request->mask = mask_of(from);
    if (opal_unlikely(from->rank == PML_ANY_SOURCE))
        request->may_be_pending = may_be_pending;
    set_buffer(request, buffer);
    pml_post(pml_engine_of(from->team->worker), queue, request, PML_POSTED);
}

/* What has arrived can be had even if its sender has died since. */
OPAL_COLD static void start_on_impaired_team(struct pml_request *request,
                                             const struct pml_route *from,
                                             const struct opal_buffer *buffer, bool may_be_pending)
{
    const bool is_open = pml_context_error(from->team, from->channel) == WEFT_OK;
    if (is_open && pml_probe(from, NULL, NULL)) {
        post(request, from, buffer, may_be_pending);
    } else if (is_open && may_be_pending && from->rank == PML_ANY_SOURCE && !request->callback) {
        post(request, from, buffer, true);
        request->status = PML_ERR_RANK_FAILED_PENDING;
        request->is_done = pml_route_error(from) != WEFT_OK;
    } else if (!refuse(request, from)) {
        post(request, from, buffer, may_be_pending);
    }
}

OPAL_INLINE void start_receive(struct pml_request *request, const struct pml_route *from,
                               const struct opal_buffer *buffer, bool may_be_pending)
{
    if (opal_unlikely(from->team->is_impaired))
        start_on_impaired_team(request, from, buffer, may_be_pending);
    else
        post(request, from, buffer, may_be_pending);
}

void pml_irecv(struct pml_request *request, const struct pml_route *from,
               const struct opal_buffer *buffer)
{
    struct pml_worker *worker = from->team->worker;
    start_receive(request, from, buffer, true);
    if (worker->reach == MCA_REACH_NETWORK)
        pml_stand_in_note_receive(pml_engine_of(worker), queue_of(from), buffer->bytes);
}

weft_status pml_recv(const struct pml_route *from, const struct opal_buffer *buffer,
                     struct pml_result *result)
{
    struct pml_request request;
    request.callback = NULL;
    struct pml_engine *engine = pml_engine_of(from->team->worker);
    start_receive(&request, from, buffer, false);
    const weft_status status = pml_await(engine, &request);
    if (result)
        *result = (struct pml_result){request.word, request.received};
    return status;
}

bool pml_probe(const struct pml_route *from, struct pml_result *result,
               struct pml_message **claimed)
{
    struct pml_message *message =
        pml_match_message(queue_of(from), word_of(from->rank, from->tag), mask_of(from));
    if (!message)
        return false;
    if (result)
        *result = (struct pml_result){message->word, message->length};
    if (claimed) {
        pml_match_drop(message);
        *claimed = message;
    }
    return true;
}

void pml_imrecv(struct pml_worker *worker, struct pml_request *request, struct pml_message *message,
                const struct opal_buffer *buffer)
{
    request->buffer = *buffer;
    pml_take_message(pml_engine_of(worker), request, message);
}
