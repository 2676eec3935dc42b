/* Registering the program's own memory, and opening it to peers. Engine. */
#ifndef MCA_BTL_OPENIB_MEMORY_H
#define MCA_BTL_OPENIB_MEMORY_H

#include "mca/btl/openib/module.h"
#include "mca/rcache/rcache.h"

struct btl_region {
    struct rcache_region head;
    struct ibv_mr *mrs[OPENIB_RAILS_MAX]; /* NULL on a rail that was not in use at the time */
    uint64_t shift;                       /* added to an address, to give the adapter's */
};

/* What a btl_key holds. */
struct openib_key {
    uint32_t rails; /* the owner's on which it holds, a bit each */
    uint32_t shift; /* the upper half of the region's */
    uint32_t rkeys[OPENIB_RAILS_MAX];
};
_Static_assert(sizeof(struct openib_key) <= BTL_KEY_MAX, "the key must fit");

static inline struct openib_key openib_key_of(const struct btl_key *bytes)
{
    struct openib_key key;
    memcpy(&key, bytes, sizeof key);
    return key;
}

static inline bool openib_key_holds_on(const struct btl_key *key, unsigned rail)
{
    return openib_key_of(key).rails >> rail & 1;
}

static inline uint32_t openib_rkey(const struct btl_key *key, unsigned rail)
{
    return openib_key_of(key).rkeys[rail];
}

static inline uint64_t openib_remote_address(const struct btl_transfer *transfer)
{
    return transfer->remote_address + ((uint64_t)openib_key_of(&transfer->key).shift << 32);
}

/* Makes the module's cache. */
weft_status openib_memory_open(struct openib_module *module);

/* For the local side of a transfer, on this rail and others; `rights` are ibv_access_flags. */
weft_status openib_register(const struct openib_rail *rail, void *memory, size_t length,
                            unsigned rights, struct btl_region **region);

/* The operations of the same names in btl.h. The second also ends openib_register. */
weft_status openib_expose(struct btl_module *base, void *memory, size_t length, unsigned access,
                          struct btl_key *key, struct btl_region **region);
void openib_withdraw(struct btl_module *base, struct btl_region *region);

#endif
