/* Receive buffers, and the messages in them, which are put back in order here. */
#ifndef MCA_BTL_OFI_RECEIVE_H
#define MCA_BTL_OFI_RECEIVE_H

#include "mca/btl/ofi/module.h"

/* Posts all that the port lacks. 0 or a negative error of libfabric; either way, whatever is still
 * lacking sets `lacks_receives`. */
int ofi_post_receives(struct ofi_module *module, struct ofi_port *port);

/* A receive's completion. Unless `may_call_up`, the frames wait in a copy. False if the engine
 * wants later ones left for the next pass. */
bool ofi_take_receive(struct ofi_module *module, const struct fi_cq_data_entry *completion,
                      bool may_call_up);
void ofi_take_failed_receive(struct ofi_module *module, const struct fi_cq_err_entry *error);

/* Engine. Returns how many messages there were. */
unsigned ofi_deliver_kept(struct ofi_endpoint *endpoint);

void ofi_drop_copies(struct ofi_endpoint *endpoint);

#endif
