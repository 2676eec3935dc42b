/* Sends, receives and probes by team and rank: the calls that MPI and the collectives make. */
#include "mca/pml/direct.h"
#include "mca/pml/fault/fault.h"

/* Word by word: a wider load of what the caller has just stored would wait for every earlier store,
 * among them a send's, which takes as long as a message does. */
OPAL_INLINE struct opal_buffer load_buffer(const volatile struct opal_buffer *buffer)
{
    return (struct opal_buffer){buffer->base, buffer->bytes, buffer->type};
}

/* On an impaired team. False if the request may go ahead. */
OPAL_COLD static bool refuse(struct pml_request *request, const struct pml_route *route)
{
    const weft_status error = pml_route_error(route);
    if (error == WEFT_OK)
        return false;
    request->word = pml_word_of(route->rank, route->tag);
    request->received = 0;
    pml_begin(request);
    pml_finish(route->team->worker, request, error);
    return true;
}

OPAL_NOINLINE void pml_isend_rest(struct pml_request *request, const struct pml_route *to,
                                  const struct opal_buffer *buffer, enum pml_send_mode mode,
                                  weft_status direct)
{
    const struct pml_team *team = to->team;
    if (opal_unlikely(team->is_impaired) && refuse(request, to))
        return;
    request->context = team->context + to->channel;
    request->word = pml_word_of(team->rank, to->tag);
    request->buffer = *buffer;
    request->is_synchronous = mode == PML_SYNCHRONOUS;
    pml_send_continue(request, pml_peer_of_target(team, to->rank), direct);
}

void pml_isend(struct pml_request *request, const struct pml_route *to,
               const struct opal_buffer *buffer, enum pml_send_mode mode)
{
    const weft_status direct = pml_try_send(to, buffer, mode);
    if (opal_unlikely(direct != WEFT_OK)) {
        pml_isend_rest(request, to, buffer, mode, direct);
        return;
    }
    request->is_done = false;
    pml_report(pml_engine_of(to->team->worker), request, WEFT_OK);
}

OPAL_NOINLINE weft_status pml_send_rest(const struct pml_route *to,
                                        const struct opal_buffer *buffer, enum pml_send_mode mode,
                                        weft_status direct)
{
    struct pml_request request;
    request.callback = NULL;
    pml_isend_rest(&request, to, buffer, mode, direct);
    return pml_wait(to->team->worker, &request);
}

weft_status pml_send(const struct pml_route *to, const struct opal_buffer *buffer,
                     enum pml_send_mode mode)
{
    const weft_status direct = pml_try_send(to, buffer, mode);
    return opal_likely(direct == WEFT_OK) ? WEFT_OK : pml_send_rest(to, buffer, mode, direct);
}

/* What has arrived can be had even if its sender has died since. */
void pml_post_on_impaired_team(struct pml_request *request, struct pml_route from,
                               struct opal_buffer buffer, bool may_be_pending)
{
    const bool is_open = pml_context_error(from.team, from.channel) == WEFT_OK;
    if (is_open && pml_probe(&from, NULL, NULL)) {
        pml_post_from(request, &from, buffer, may_be_pending);
    } else if (is_open && may_be_pending && from.rank == PML_ANY_SOURCE && !request->callback) {
        pml_post_from(request, &from, buffer, true);
        request->status = PML_ERR_RANK_FAILED_PENDING;
        request->is_done = pml_route_error(&from) != WEFT_OK;
    } else if (!refuse(request, &from)) {
        pml_post_from(request, &from, buffer, may_be_pending);
    }
}

void pml_irecv(struct pml_request *request, const struct pml_route *from,
               const struct opal_buffer *buffer)
{
    pml_irecv_inline(request, from, load_buffer(buffer));
}

weft_status pml_recv(const struct pml_route *from, const struct opal_buffer *buffer,
                     struct pml_result *result)
{
    return pml_recv_inline(from, load_buffer(buffer), result);
}

bool pml_probe(const struct pml_route *from, struct pml_result *result,
               struct pml_message **claimed)
{
    struct pml_message *message = pml_match_message(
        pml_queue_of(from), pml_word_of(from->rank, from->tag), pml_mask_of(from));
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
