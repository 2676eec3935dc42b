/* Which provider and device a module takes. Any thread. */
#ifndef MCA_BTL_OFI_PROVIDER_H
#define MCA_BTL_OFI_PROVIDER_H

#include "mca/btl/ofi/library.h"
#include "opal/net/interfaces.h"

struct ofi_provider {
    struct fi_info *info;
    uint32_t capabilities; /* of enum btl_capabilities */
    bool has_multi_receive;
    /* It runs over the kernel's IP, on whichever interface a peer's control connection takes. */
    bool follows_control;
    struct opal_interfaces interfaces; /* for control connections */
};

/* Loads libfabric only if a provider is named or has a device here; otherwise WEFT_ERR_NOT_FOUND.
 * `provider` is zeroed, and is freed also after a failure. `owner` may be NULL. */
weft_status ofi_provider_choose(const struct btl_owner *owner, struct ofi_provider *provider,
                                struct opal_reason *reason);
void ofi_provider_free(struct ofi_provider *provider);

static inline const char *ofi_provider_name(const struct ofi_provider *provider)
{
    return provider->info->fabric_attr->prov_name;
}

/* "efa on rdmap0s6-rdm, with multi-receive buffers, reads" and so on. */
struct opal_reason ofi_provider_text(const struct ofi_provider *provider);

void ofi_diagnose(FILE *out);

#endif
