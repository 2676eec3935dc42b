/* RDMA reads, writes and atomics. Engine. */
#ifndef MCA_BTL_OPENIB_TRANSFER_H
#define MCA_BTL_OPENIB_TRANSFER_H

#include "mca/btl/openib/endpoint.h"

/* btl.h's `transfer`. */
void openib_transfer(struct btl_endpoint *base, struct btl_transfer *transfer);

/* Goes on with the transfers as far as there is room. Calls up. */
void openib_resume_transfers(struct openib_endpoint *endpoint);

/* For the completion whose tag is `index`. Calls up. */
void openib_finish_pieces(struct openib_qp *qp, unsigned index);

/* The peer's adapter has refused the work request `number`, which belongs to that piece. */
void openib_refuse_piece(struct openib_qp *qp, unsigned index, uint32_t number);

/* For a connection that takes no more. True if it has none left; otherwise they are completing. */
bool openib_settle_pieces(struct openib_connection *connection);

/* The QPs are gone. Queues the transfers again from their first unfinished byte. */
void openib_reclaim_transfers(struct openib_connection *connection);

/* Once the endpoint has no connection. Calls up. */
void openib_cancel_transfers(struct openib_endpoint *endpoint, weft_status status);

#endif
