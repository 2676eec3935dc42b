/* Reads, writes and atomics. */
#ifndef MCA_BTL_OFI_TRANSFER_H
#define MCA_BTL_OFI_TRANSFER_H

#include "mca/btl/ofi/module.h"

/* The operation of that name in btl.h. */
void ofi_transfer(struct btl_endpoint *base, struct btl_transfer *transfer);

void ofi_post_pieces(struct ofi_endpoint *endpoint);

/* Before the slot is returned. A transfer with a failed piece ends when its endpoint closes. */
void ofi_end_piece(struct ofi_slot *slot, bool has_succeeded);

/* For an endpoint whose port has been closed, so that no completion will come. */
void ofi_drop_pieces(struct ofi_endpoint *endpoint);

/* Engine. Both call `done`: for those that have succeeded, and for all. */
unsigned ofi_report_transfers(struct ofi_endpoint *endpoint);
void ofi_cancel_transfers(struct ofi_endpoint *endpoint, weft_status status);

#endif
