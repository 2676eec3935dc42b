/* A module's objects in libfabric. */
#ifndef MCA_BTL_OFI_FABRIC_H
#define MCA_BTL_OFI_FABRIC_H

#include "mca/btl/ofi/module.h"

/* The module has its provider. Close it also after a failure. */
weft_status ofi_fabric_open(struct ofi_module *module, struct opal_reason *reason);
void ofi_fabric_close(struct ofi_module *module);

/* The port for the peer of a control connection, which is opened if need be. */
weft_status ofi_port_for(struct ofi_module *module, int control_fd, struct ofi_port **port,
                         struct opal_reason *reason);

/* Ends all that the provider has under way, for good. */
void ofi_close_ports(struct ofi_module *module);

#endif
