/* RDMA reads and writes. Engine. */
#ifndef MCA_BTL_OPENIB_TRANSFER_H
#define MCA_BTL_OPENIB_TRANSFER_H

#include "mca/btl/openib/endpoint.h"

/* btl.h's `transfer`. */
void openib_transfer(struct btl_endpoint *base, struct btl_transfer *transfer);

/* Goes on with the transfers as far as there is room. */
void openib_resume_transfers(struct openib_endpoint *endpoint);

/* For the completion whose tag is `index`. Calls up. */
void openib_finish_pieces(struct openib_qp *qp, unsigned index);

/* Once the QPs are gone. Calls up. */
void openib_cancel_transfers(struct openib_endpoint *endpoint, weft_status status);

#endif
