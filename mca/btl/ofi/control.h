/* The control connection to a peer, from the dial to its hang-up. */
#ifndef MCA_BTL_OFI_CONTROL_H
#define MCA_BTL_OFI_CONTROL_H

#include "mca/btl/ofi/background.h"

/* Service thread, without the lock. Fills in the module's address. */
weft_status ofi_control_listen(struct ofi_module *module, struct opal_reason *reason);

/* The operations of the same names in btl.h. */
bool ofi_reaches(const struct btl_module *base, const void *address, size_t length);
weft_status ofi_connect(struct btl_endpoint *base, const struct opal_key *peer_key,
                        const void *address, size_t length);
bool ofi_nudge(struct btl_endpoint *base);

/* The socket has become usable, or readable. */
void ofi_control_read(struct ofi_endpoint *endpoint);

/* Acts on how far the two streams have got: comes up, answers, nudges and asks. */
void ofi_control_advance(struct ofi_endpoint *endpoint);

/* Acts on the time. */
enum ofi_need ofi_control_review(struct ofi_endpoint *endpoint, uint64_t now);

/* Has the peers of all transfers under way call their providers. */
void ofi_ask_for_service(struct ofi_module *module);

/* Harmless to repeat. The descriptor stays until the endpoint is destroyed. */
void ofi_control_hang_up(struct ofi_endpoint *endpoint);

#endif
