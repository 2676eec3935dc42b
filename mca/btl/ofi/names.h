/* The peers' names in the provider's address vector.
 *
 * Providers number the messages between two names, and start from zero when a name is inserted.
 * So a name outlasts its endpoint, in case the peer comes back, until many others have come and
 * gone. Two sides that meet tell each other whether they are still *in step*. Unless both are, both
 * start afresh. */
#ifndef MCA_BTL_OFI_NAMES_H
#define MCA_BTL_OFI_NAMES_H

#include "mca/btl/ofi/module.h"

struct ofi_name {
    uint8_t bytes[OFI_NAME_MAX];         /* padded with zeros */
    fi_addr_t address;                   /* FI_ADDR_NOTAVAIL while it is not in the vector */
    const struct ofi_port *in_step_with; /* the port over which it last came up, or NULL */
    unsigned holders;                    /* endpoints, and messages that have outlived theirs */
    struct opal_list idle;               /* on the module's list, if there are none */
};

/* Holds the greeting's name for the endpoint. False without memory. */
bool ofi_hold_name(struct ofi_endpoint *endpoint, const struct ofi_greeting *greeting);

/* Inserts it, or removes and inserts it. False if the provider refuses. */
bool ofi_renew_name(struct ofi_module *module, struct ofi_name *name);

/* Harmless for NULL. */
void ofi_release_name(struct ofi_module *module, struct ofi_name *name);

#endif
