/* The way out: direct sends, and the queues of what cannot leave at once. */
#ifndef MCA_PML_SEND_H
#define MCA_PML_SEND_H

#include "mca/pml/request.h"

static inline void pml_add(_Atomic uint64_t *total, uint64_t amount)
{
    atomic_store_explicit(total, atomic_load_explicit(total, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

static inline void pml_count_message(struct pml_peer *peer, size_t bytes)
{
    struct btl_totals *totals = peer->totals;
    peer->bytes_sent += bytes;
    pml_add(&totals->messages, 1);
    pml_add(&totals->bytes, bytes);
}

/* The way without a request. WEFT_OK means sent; give any other answer to pml_send_continue. */
OPAL_INLINE weft_status pml_send_direct(struct pml_peer *peer, uint32_t context, uint64_t word,
                                        const struct opal_buffer *buffer)
{
    const size_t bytes = buffer->bytes;
    if (opal_unlikely(bytes >= peer->direct_below || buffer->type ||
                      pml_credit_cost(bytes) > peer->credit.available))
        return WEFT_BUSY;
    const weft_status status =
        peer->send_now(peer->endpoint, pml_envelope(PML_EAGER, bytes, context, word), buffer->base);
    if (opal_likely(status == WEFT_OK || status == WEFT_IN_PROGRESS)) {
        peer->credit.available -= pml_credit_cost(bytes);
        pml_count_message(peer, bytes);
    }
    return status;
}

/* The request has its callback, context, word, buffer and `is_synchronous`. */
void pml_send_continue(struct pml_request *send, struct pml_peer *peer, weft_status direct);

/* Sends `frame` for a bound request, now or in its turn. */
void pml_enqueue(struct pml_request *request, enum pml_frame frame);

/* A frame that has no body and belongs to no request. */
void pml_send_control(struct pml_peer *peer, enum pml_frame frame, uint64_t word);

/* Sends as much from the peer's queues as may leave now. */
void pml_send_queued(struct pml_peer *peer);

void pml_on_writable(struct btl_endpoint *endpoint);
void pml_on_accept(struct pml_peer *peer, uint64_t send_id, const struct pml_accept *accept);

#endif
