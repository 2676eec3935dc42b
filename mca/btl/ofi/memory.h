/* Memory as the provider wants it registered: our own buffers, and the program's. */
#ifndef MCA_BTL_OFI_MEMORY_H
#define MCA_BTL_OFI_MEMORY_H

#include "mca/btl/ofi/module.h"
#include "mca/rcache/rcache.h"

struct btl_region {
    struct rcache_region head;
    struct opal_list link;
    struct fid_mr *mr; /* NULL after ofi_memory_deregister */
};

/* What a struct btl_key holds. */
struct ofi_key {
    uint64_t key;
    uint64_t origin; /* the address that the provider calls 0 */
};

weft_status ofi_memory_open(struct ofi_module *module);

/* Ends every registration, also of regions that are in use. Harmless to repeat. */
void ofi_memory_deregister(struct ofi_module *module);

/* The ports must be closed. */
void ofi_memory_free(struct ofi_module *module);

static inline bool ofi_registers_local_memory(const struct ofi_module *module)
{
    return module->provider.info->domain_attr->mr_mode & FI_MR_LOCAL;
}

/* Room for any local use, which lasts as long as the module. NULL if there is none. */
void *ofi_allocate(struct ofi_module *module, size_t size, void **descriptor);

/* NULL without memory. */
struct ofi_slot *ofi_take_slot(struct ofi_endpoint *endpoint);
void ofi_return_slot(struct ofi_module *module, struct ofi_slot *slot);

/* For the local side of a transfer; `access` is FI_READ or FI_WRITE. NULL if that is refused. */
struct btl_region *ofi_register(struct ofi_module *module, void *base, size_t length,
                                unsigned access);

/* The operations of the same names in btl.h. */
weft_status ofi_expose(struct btl_module *base, void *memory, size_t length, unsigned access,
                       struct btl_key *key, struct btl_region **region);
void ofi_withdraw(struct btl_module *base, struct btl_region *region);

#endif
