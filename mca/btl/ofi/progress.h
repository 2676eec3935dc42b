/* The completion queue, and the engine's pass over a module. */
#ifndef MCA_BTL_OFI_PROGRESS_H
#define MCA_BTL_OFI_PROGRESS_H

#include "mca/btl/ofi/module.h"

/* The operations of the same names in btl.h. */
unsigned ofi_progress(struct btl_module *base);
bool ofi_arm(struct btl_module *base);

/* Takes in what has completed, within a bound, and calls nothing up. Not from an upcall. */
void ofi_drain(struct ofi_module *module);

/* Whether `wait_fd`, which the module must have, will tell of the provider's next work. */
bool ofi_may_sleep(struct ofi_module *module);

#endif
