/* Registering the program's own memory, and opening it to peers. Engine. */
#ifndef MCA_BTL_OPENIB_MEMORY_H
#define MCA_BTL_OPENIB_MEMORY_H

#include "mca/btl/openib/module.h"
#include "mca/rcache/rcache.h"

struct btl_region {
    struct rcache_region head;
    struct ibv_mr *mrs[OPENIB_RAILS_MAX]; /* NULL on a rail that was not in use at the time */
};

/* Makes the module's cache. */
weft_status openib_memory_open(struct openib_module *module);

/* For the local side of a transfer; `rights` are ibv_access_flags. */
weft_status openib_register(struct openib_module *module, void *memory, size_t length,
                            unsigned rights, struct btl_region **region);

/* The operations of the same names in btl.h. The second also ends openib_register. */
weft_status openib_expose(struct btl_module *base, void *memory, size_t length, unsigned access,
                          struct btl_key *key, struct btl_region **region);
void openib_withdraw(struct btl_module *base, struct btl_region *region);

/* The part of an exposed buffer's key that holds on one of its owner's rails. */
uint32_t openib_rkey(const struct btl_key *key, unsigned rail);

#endif
