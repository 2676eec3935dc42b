#include "mca/btl/openib/memory.h"

#include <string.h>
#include <unistd.h>

#include "mca/btl/openib/fork.h"

/* A region's `access` in the cache is its ibv_access_flags and, above them, a bit for each rail and
 * one for a key that must never open another region. */
enum {
    RAILS_SHIFT = 8,
    RIGHTS_MASK = (1 << RAILS_SHIFT) - 1,
    UNIQUE_KEY = 1 << (RAILS_SHIFT + OPENIB_RAILS_MAX),
    SHIFT_BITS = 24,
    SIW_VENDOR = 0x626d74
};

static void unpin(void *context, struct rcache_region *head)
{
    (void)context;
    struct btl_region *region = opal_container_of(head, struct btl_region, head);
    for (unsigned i = 0; i < OPENIB_RAILS_MAX; i++) {
        if (region->mrs[i])
            ibv_dereg_mr(region->mrs[i]);
        region->mrs[i] = NULL;
    }
}

/* siw accepts another address for a region, and then goes by the real one. */
static bool can_shift(const struct openib_module *module)
{
    return module->rails[0].port.limits.vendor_id != SIW_VENDOR;
}

static weft_status pin(void *context, struct rcache_region *head)
{
    const struct openib_module *module = context;
    struct btl_region *region = opal_container_of(head, struct btl_region, head);
    unsigned rights = head->access & RIGHTS_MASK;
    if (!(rights & IBV_ACCESS_REMOTE_ATOMIC))
        rights |= openib_relaxed_ordering();
    /* An adapter soon uses an rkey again, but a stale one then comes with the wrong address. */
    if ((head->access & UNIQUE_KEY) && can_shift(module)) {
        opal_random(&region->shift, sizeof region->shift);
        region->shift = region->shift >> (64 - SHIFT_BITS) << 32;
    }
    for (unsigned i = 0; i < module->rail_count; i++) {
        if (!(head->access >> RAILS_SHIFT & 1U << i))
            continue;
        region->mrs[i] = ibv_reg_mr_iova2(module->rails[i].pd, head->base, head->length,
                                          (uintptr_t)head->base + region->shift, rights);
        if (!region->mrs[i]) {
            const bool is_full = errno == ENOMEM || errno == EAGAIN;
            unpin(context, head);
            return is_full ? WEFT_ERR_LIMIT : WEFT_ERR_UNSUPPORTED;
        }
    }
    openib_count(&openib_counters.registrations);
    return WEFT_OK;
}

weft_status openib_memory_open(struct openib_module *module)
{
    const struct btl_owner *owner = module->base.owner;
    module->registers_user_memory = openib_may_register_user_memory();
    const size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    const size_t share = memory / 4 / opal_max(owner->local_size, 1);
    const bool caches = module->registers_user_memory && openib_settings.leave_pinned != 0;
    const size_t limit = openib_settings.cache_limit ? openib_settings.cache_limit : share;
    /* Each rail's registration is charged, and half is kept for buffers and for later QPs. */
    const struct rcache_config config = {.region_size = sizeof(struct btl_region),
                                         .idle_limit = caches ? limit : 0,
                                         .pin_limit = module->memlock / 2 / module->rail_count,
                                         .context = module,
                                         .pin = pin,
                                         .unpin = unpin,
                                         .alarm = &module->attention};
    module->read_threshold = openib_settings.read_threshold;
    if (module->read_threshold == 0)
        module->read_threshold =
            (size_t)(caches && owner->trusts_peers && rcache_is_available() ? 16 : 256) * 1024;
    return rcache_create(&config, &module->cache);
}

static weft_status acquire(struct openib_module *module, void *memory, size_t length,
                           unsigned rights, unsigned rails, bool is_window,
                           struct btl_region **region)
{
    if (!module->registers_user_memory)
        return WEFT_ERR_UNSUPPORTED;
    /* A remote key works for as long as its registration lasts, on all the bytes that it covers.
     * Even ranks of one program may still be writing when a failed window is freed. */
    const bool must_end = (rights & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)) &&
                          (is_window || !module->base.owner->trusts_peers);
    for (unsigned i = 0; i < module->rail_count; i++)
        if (atomic_load_explicit(&module->rails[i].is_dead, memory_order_relaxed))
            rails &= ~(1U << i);
    const unsigned access = rails << RAILS_SHIFT | rights | (must_end ? UNIQUE_KEY : 0);
    struct rcache_region *head;
    const weft_status status =
        must_end ? rcache_acquire_exact(module->cache, memory, length, access, &head)
                 : rcache_acquire(module->cache, memory, length, access, &head);
    if (status == WEFT_OK)
        *region = opal_container_of(head, struct btl_region, head);
    return status;
}

weft_status openib_register(const struct openib_rail *rail, void *memory, size_t length,
                            unsigned rights, struct btl_region **region)
{
    struct openib_module *module = rail->module;
    const weft_status status =
        acquire(module, memory, length, rights, module->rails_in_use, false, region);
    if (status != WEFT_OK || (*region)->mrs[openib_rail_index(rail)])
        return status;
    openib_withdraw(&module->base, *region); /* the device has just died */
    return WEFT_ERR_UNSUPPORTED;
}

weft_status openib_expose(struct btl_module *base, void *memory, size_t length, unsigned access,
                          struct btl_key *key, struct btl_region **region)
{
    struct openib_module *module = openib_module_of(base);
    /* Every write is followed by a read; see transfer.c. */
    unsigned rights = IBV_ACCESS_REMOTE_READ;
    if (access & BTL_ACCESS_WRITE)
        rights |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
    /* Only the key of an MPI message is sure not to reach a peer that connects later. */
    const unsigned rails = (access & BTL_ACCESS_WRITE) || !base->owner->trusts_peers
                               ? (1U << module->rail_count) - 1
                               : module->rails_in_use;
    if (access & BTL_ACCESS_ATOMIC) {
        if (!module->has_atomics)
            return WEFT_ERR_UNSUPPORTED;
        rights |= IBV_ACCESS_REMOTE_ATOMIC;
    }
    const weft_status status =
        acquire(module, memory, length, rights, rails, access & BTL_ACCESS_WRITE, region);
    if (status != WEFT_OK)
        return status;
    struct openib_key made = {.shift = (uint32_t)((*region)->shift >> 32)};
    for (unsigned i = 0; i < module->rail_count; i++) {
        made.rails |= (unsigned)((*region)->mrs[i] != NULL) << i;
        made.rkeys[i] = (*region)->mrs[i] ? (*region)->mrs[i]->rkey : 0;
    }
    *key = (struct btl_key){{0}};
    memcpy(key, &made, sizeof made);
    return WEFT_OK;
}

void openib_withdraw(struct btl_module *base, struct btl_region *region)
{
    rcache_release(openib_module_of(base)->cache, &region->head);
}
