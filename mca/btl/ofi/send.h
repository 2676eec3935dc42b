/* Frames on their way out. */
#ifndef MCA_BTL_OFI_SEND_H
#define MCA_BTL_OFI_SEND_H

#include "mca/btl/ofi/module.h"

/* The operations of the same names in btl.h. The lock is held from `reserve` to `commit`. */
btl_send_fn ofi_send;
weft_status ofi_reserve(struct btl_endpoint *base, size_t length, void **body);
weft_status ofi_commit(struct btl_endpoint *base, struct btl_envelope envelope);
weft_status ofi_flush(struct btl_endpoint *base);

/* Gives the provider the staged message, or else an empty one if that is owed. */
void ofi_post_messages(struct ofi_endpoint *endpoint);

bool ofi_has_become_writable(const struct ofi_endpoint *endpoint);

/* Lets go of those that are staged or with the provider. */
void ofi_drop_messages(struct ofi_endpoint *endpoint);

#endif
