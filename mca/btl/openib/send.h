/* Posting to send queues: frames, and whatever else waits for room there. Engine. */
#ifndef MCA_BTL_OPENIB_SEND_H
#define MCA_BTL_OPENIB_SEND_H

#include "mca/btl/openib/endpoint.h"

/* The operations of the same names in btl.h. */
btl_send_fn openib_send;
weft_status openib_reserve(struct btl_endpoint *base, size_t length, void **body);
weft_status openib_commit(struct btl_endpoint *base, struct btl_envelope envelope);
bool openib_nudge(struct btl_endpoint *base);
weft_status openib_flush(struct btl_endpoint *base);

/* False if the QP refused it, which breaks the endpoint. */
bool openib_post(struct openib_endpoint *endpoint, struct openib_qp *qp, struct ibv_send_wr *wr,
                 unsigned tag);

/* A marker moves no data, and completes once the peer's adapter holds all that went before it. */
bool openib_post_marker(struct openib_endpoint *endpoint, struct openib_qp *qp, unsigned tag);

/* Does whatever was waiting for room. Calls up. */
void openib_resume(struct openib_endpoint *endpoint);

/* Stops all sending; the failure is announced separately. */
void openib_break(struct openib_endpoint *endpoint);

#endif
