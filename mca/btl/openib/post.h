/* Posting to send queues. Requests are added to the module's chain, which goes to the adapter with
 * one doorbell. Engine. */
#ifndef MCA_BTL_OPENIB_POST_H
#define MCA_BTL_OPENIB_POST_H

#include "mca/btl/openib/endpoint.h"

enum {
    OPENIB_BURST_MIN = 8,  /* so many sends in a row leave at once, as a halo exchange needs */
    OPENIB_DRAIN_TICKS = 2 /* a drain that takes longer is cut short by destroying the QPs */
};

void openib_chain_init(struct openib_chain *chain);

void openib_note_refusal(struct openib_qp *qp, int error);

/* The chain is not empty. If the QP refuses it, the connection breaks, and nothing is lost. */
OPAL_INLINE void openib_post_chain(struct openib_chain *chain)
{
    struct ibv_send_wr *last = &chain->requests[chain->count - 1];
    struct ibv_send_wr *refused;
    chain->count = 0;
    chain->run_end = NULL;
    last->next = NULL;
    const int error = ibv_post_send(chain->qp->handle, chain->requests, &refused);
    last->next = last + 1;
    if (opal_unlikely(error))
        openib_note_refusal(chain->qp, error);
}

/* Posts the chain, if there is one. */
void openib_post(struct openib_module *module);

/* Gives a request the next place in the send queue. */
OPAL_INLINE void openib_number(struct openib_qp *qp, struct ibv_send_wr *request, unsigned tag,
                               unsigned flags)
{
    const uint32_t number = ++qp->posted;
    /* Signalling at least every half queue means that a full one always has a completion due. */
    if ((flags & IBV_SEND_SIGNALED) || opal_unlikely(number - qp->signalled >= qp->depth / 2)) {
        flags |= IBV_SEND_SIGNALED;
        qp->signalled = number;
    }
    request->wr_id =
        qp->wr_id | tag << OPENIB_TAG_SHIFT | (number & OPENIB_NUMBER_MASK) << OPENIB_NUMBER_SHIFT;
    request->send_flags = flags;
}

/* The QP has room. The caller fills in the remote side, and sees to it that the chain is posted. */
OPAL_INLINE struct ibv_send_wr *openib_add(struct openib_module *module, struct openib_qp *qp,
                                           enum ibv_wr_opcode opcode, unsigned tag, unsigned flags,
                                           struct ibv_sge part)
{
    struct openib_chain *chain = &module->chain;
    if (opal_unlikely(chain->count > 0)) {
        chain->run_end = NULL;
        if (chain->qp != qp || chain->count == OPENIB_BATCH)
            openib_post(module);
    }
    struct ibv_send_wr *request = &chain->requests[chain->count];
    chain->parts[chain->count++] = part;
    chain->qp = qp;
    request->num_sge = 1;
    request->opcode = opcode;
    openib_number(qp, request, tag, flags);
    return request;
}

static inline unsigned openib_inline_flag(const struct openib_qp *qp, size_t length)
{
    return length <= qp->inline_limit ? IBV_SEND_INLINE : 0;
}

/* Ends a send or a put: posts the chain, or in a burst leaves it for further ones to join, and says
 * true. The stand-in then posts it if the program does not come back. */
OPAL_INLINE bool openib_post_or_collect(struct openib_module *module,
                                        struct openib_connection *connection)
{
    if (opal_likely(module->burst_target != connection)) {
        module->burst_target = connection;
        module->burst = 1;
    } else if (++module->burst > OPENIB_BURST_MIN &&
               (module->burst - OPENIB_BURST_MIN) % OPENIB_BATCH != 0 &&
               module->base.owner->poll_soon) {
        module->needs_resume = true;
        module->base.owner->poll_soon(module->base.owner);
        return true;
    }
    openib_post_chain(&module->chain);
    return false;
}

/* A marker moves no data, and completes once the peer's adapter holds all that went before it. */
void openib_post_marker(struct openib_qp *qp);

/* Whether the peer's adapter holds all the frames of the connection. If not, a completion follows.
 */
bool openib_confirm_frames(struct openib_connection *connection);

/* For the completion of anything but a receive. Calls up. */
void openib_complete(struct openib_qp *qp, const struct ibv_wc *completion);

/* For any completion with an error. */
void openib_report_error(struct openib_qp *qp, enum ibv_wc_status status);

#endif
