/* The short ways of sends and receives, for MPI's entry points to inline. That spares
 * each a call, and passing its arguments through memory. The rules of pml.h hold. */
#ifndef MCA_PML_DIRECT_H
#define MCA_PML_DIRECT_H

#include "mca/pml/receive.h"
#include "mca/pml/send.h"
#include "mca/pml/wait.h"

static inline uint64_t pml_word_of(int source, int tag)
{
    return (uint64_t)(uint32_t)source << 32 | (uint32_t)tag;
}

static inline uint64_t pml_mask_of(const struct pml_route *from)
{
    if (opal_likely(from->rank != PML_ANY_SOURCE && from->tag != PML_ANY_TAG))
        return PML_EXACT;
    return pml_word_of(from->rank == PML_ANY_SOURCE ? 0 : -1, from->tag == PML_ANY_TAG ? 0 : -1);
}

static inline struct pml_queue *pml_queue_of(const struct pml_route *route)
{
    return &route->team->queues->channels[route->channel];
}

/* WEFT_OK means sent. Give any other answer to one of the next two, as `direct`. */
OPAL_INLINE weft_status pml_try_send(const struct pml_route *to, const struct opal_buffer *buffer,
                                     enum pml_send_mode mode)
{
    if (opal_unlikely(mode != PML_STANDARD))
        return WEFT_BUSY;
    const struct pml_team *team = to->team;
    struct pml_peer *peer =
        pml_peer_find(pml_engine_of(team->worker), pml_group_member(team->targets, to->rank));
    if (opal_unlikely(!peer || team->error != WEFT_OK))
        return WEFT_BUSY;
    return pml_send_direct(peer, team->context + to->channel, pml_word_of(team->rank, to->tag),
                           buffer);
}

/* The rest of pml_isend, and of pml_send. */
OPAL_API void pml_isend_rest(struct pml_request *request, const struct pml_route *to,
                             const struct opal_buffer *buffer, enum pml_send_mode mode,
                             weft_status direct);
OPAL_API weft_status pml_send_rest(const struct pml_route *to, const struct opal_buffer *buffer,
                                   enum pml_send_mode mode, weft_status direct);

OPAL_INLINE void pml_post_from(struct pml_request *request, const struct pml_route *from,
                               struct opal_buffer buffer, bool may_be_pending)
{
    struct pml_queue *queue = pml_queue_of(from);
    request->context = queue->context;
    request->word = pml_word_of(from->rank, from->tag);
    request->mask = pml_mask_of(from);
    if (opal_unlikely(from->rank == PML_ANY_SOURCE))
        request->may_be_pending = may_be_pending;
    request->buffer = buffer;
    pml_post(pml_engine_of(from->team->worker), queue, request, PML_POSTED);
}

/* It takes copies, so that the caller's can stay in registers. */
OPAL_API OPAL_COLD void pml_post_on_impaired_team(struct pml_request *request,
                                                  struct pml_route from, struct opal_buffer buffer,
                                                  bool may_be_pending);

OPAL_INLINE void pml_start_receive(struct pml_request *request, const struct pml_route *from,
                                   struct opal_buffer buffer, bool may_be_pending)
{
    if (opal_unlikely(from->team->is_impaired))
        pml_post_on_impaired_team(request, *from, buffer, may_be_pending);
    else
        pml_post_from(request, from, buffer, may_be_pending);
}

/* As pml_irecv, and pml_recv. */
OPAL_INLINE void pml_irecv_inline(struct pml_request *request, const struct pml_route *from,
                                  struct opal_buffer buffer)
{
    struct pml_worker *worker = from->team->worker;
    pml_start_receive(request, from, buffer, true);
    if (worker->reach == MCA_REACH_NETWORK)
        pml_stand_in_note_receive(pml_engine_of(worker), pml_queue_of(from), buffer.bytes);
}

OPAL_INLINE weft_status pml_recv_inline(const struct pml_route *from, struct opal_buffer buffer,
                                        struct pml_result *result)
{
    struct pml_request request;
    request.callback = NULL;
    struct pml_engine *engine = pml_engine_of(from->team->worker);
    pml_start_receive(&request, from, buffer, false);
    const weft_status status = pml_await(engine, &request);
    if (result)
        *result = (struct pml_result){request.word, request.received};
    return status;
}

#endif
