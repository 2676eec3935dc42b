#include "mca/btl/ofi/memory.h"

#include <stdlib.h>
#include <unistd.h>

#include "mca/btl/ofi/background.h"
#include "mca/btl/ofi/settings.h"

enum { SLOTS_PER_BLOCK = 16, KEY_TRIES = 8 };

_Static_assert(sizeof(struct ofi_key) <= BTL_KEY_MAX, "a key must fit");

struct block {
    struct opal_list link;
    struct fid_mr *mr;
    _Alignas(OPAL_CACHE_LINE) char bytes[];
};

static int mode_of(const struct ofi_module *module)
{
    return module->provider.info->domain_attr->mr_mode;
}

/* Random, since anybody who reaches the provider may try one. */
static uint64_t new_key(const struct ofi_module *module)
{
    uint64_t key = 0;
    const size_t size = module->provider.info->domain_attr->mr_key_size;
    if (!(mode_of(module) & FI_MR_PROV_KEY))
        opal_random(&key, size ? opal_min(size, sizeof key) : sizeof(uint32_t));
    return key == FI_KEY_NOTAVAIL ? 0 : key;
}

static int register_range(struct ofi_module *module, void *base, size_t length, uint64_t access,
                          struct fid_mr **mr)
{
    int error = -FI_ENOKEY; /* the key is in use */
    for (int try = 0; error == -FI_ENOKEY && try < KEY_TRIES; try++)
        error = fi_mr_reg(module->domain, base, length, access, 0, new_key(module), 0, mr, NULL);
    if (error || !(mode_of(module) & FI_MR_ENDPOINT))
        return error;
    const struct ofi_port *only = opal_container_of(module->ports.next, struct ofi_port, link);
    error = fi_mr_bind(*mr, &only->ep->fid, 0);
    if (!error)
        error = fi_mr_enable(*mr);
    if (error)
        fi_close(&(*mr)->fid);
    return error;
}

void *ofi_allocate(struct ofi_module *module, size_t size, void **descriptor)
{
    /* Whole pages, since older kernels keep registered ones from a forked child. */
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    struct block *block = aligned_alloc(page, opal_align_up(sizeof *block + size, page));
    if (!block)
        return NULL;
    block->mr = NULL;
    if (ofi_registers_local_memory(module) &&
        register_range(module, block->bytes, size, FI_SEND | FI_RECV | FI_READ | FI_WRITE,
                       &block->mr) != 0) {
        free(block);
        return NULL;
    }
    *descriptor = block->mr ? fi_mr_desc(block->mr) : NULL;
    opal_list_append(&module->blocks, &block->link);
    return block->bytes;
}

static OPAL_COLD bool add_slots(struct ofi_module *module)
{
    void *descriptor;
    const size_t stride = opal_align_up(module->message_size, OPAL_CACHE_LINE);
    char *bytes =
        ofi_allocate(module, SLOTS_PER_BLOCK * (stride + sizeof(struct ofi_slot)), &descriptor);
    if (!bytes)
        return false;
    struct ofi_slot *slots = (struct ofi_slot *)(void *)(bytes + SLOTS_PER_BLOCK * stride);
    for (size_t i = 0; i < SLOTS_PER_BLOCK; i++) {
        slots[i] = (struct ofi_slot){.bytes = bytes + i * stride, .descriptor = descriptor};
        opal_list_append(&module->free_slots, &slots[i].link);
    }
    return true;
}

struct ofi_slot *ofi_take_slot(struct ofi_endpoint *endpoint)
{
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    if (opal_list_is_empty(&module->free_slots) && !add_slots(module))
        return NULL;
    struct ofi_slot *slot =
        opal_container_of(opal_list_pop(&module->free_slots), struct ofi_slot, link);
    slot->endpoint = endpoint;
    return slot;
}

void ofi_return_slot(struct ofi_module *module, struct ofi_slot *slot)
{
    if (slot->region)
        rcache_release(module->cache, &slot->region->head);
    slot->region = NULL;
    slot->transfer = NULL;
    opal_list_remove(&slot->link);
    opal_list_prepend(&module->free_slots, &slot->link);
}

static weft_status pin(void *context, struct rcache_region *head)
{
    struct ofi_module *module = context;
    struct btl_region *region = opal_container_of(head, struct btl_region, head);
    const int error = register_range(module, head->base, head->length, head->access, &region->mr);
    if (!error)
        opal_list_append(&module->regions, &region->link);
    if (error == -FI_ENOMEM || error == -FI_ENOSPC)
        return WEFT_ERR_LIMIT;
    return error ? WEFT_ERR_UNSUPPORTED : WEFT_OK;
}

static void deregister(struct fid_mr **mr)
{
    if (*mr)
        fi_close(&(*mr)->fid);
    *mr = NULL;
}

static void unpin(void *module, struct rcache_region *head)
{
    (void)module;
    struct btl_region *region = opal_container_of(head, struct btl_region, head);
    opal_list_remove(&region->link);
    deregister(&region->mr);
}

/* A provider that pins nothing registers at almost no cost. */
static bool caches(const struct ofi_module *module)
{
    return ofi_settings.leave_pinned != 0 && (mode_of(module) & (FI_MR_ALLOCATED | FI_MR_LOCAL));
}

weft_status ofi_memory_open(struct ofi_module *module)
{
    const size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    const size_t share = memory / 4 / opal_max(module->base.owner->local_size, 1);
    const struct rcache_config config = {.region_size = sizeof(struct btl_region),
                                         .idle_limit = caches(module) ? share : 0,
                                         .pin_limit = SIZE_MAX,
                                         .context = module,
                                         .pin = pin,
                                         .unpin = unpin,
                                         .alarm = &module->has_stale_regions};
    return rcache_create(&config, &module->cache);
}

void ofi_memory_deregister(struct ofi_module *module)
{
    opal_list_for_each (link, &module->regions)
        deregister(&opal_container_of(link, struct btl_region, link)->mr);
    opal_list_for_each (link, &module->blocks)
        deregister(&opal_container_of(link, struct block, link)->mr);
}

void ofi_memory_free(struct ofi_module *module)
{
    ofi_memory_deregister(module);
    if (module->cache)
        rcache_destroy(module->cache);
    opal_list_for_each (link, &module->blocks)
        free(opal_container_of(link, struct block, link));
}

static weft_status acquire(struct ofi_module *module, void *base, size_t length, unsigned access,
                           struct btl_region **region)
{
    /* A remote key works for as long as its registration lasts, on all the bytes that it covers.
     * Even ranks of one program may still be writing when a failed window is freed. */
    const bool must_end = (access & FI_REMOTE_WRITE) ||
                          ((access & FI_REMOTE_READ) && !module->base.owner->trusts_peers);
    struct rcache_region *head;
    const weft_status status =
        must_end || !caches(module)
            ? rcache_acquire_exact(module->cache, base, length, access, &head)
            : rcache_acquire(module->cache, base, length, access, &head);
    if (status == WEFT_OK)
        *region = opal_container_of(head, struct btl_region, head);
    return status;
}

struct btl_region *ofi_register(struct ofi_module *module, void *base, size_t length,
                                unsigned access)
{
    struct btl_region *region = NULL;
    acquire(module, base, length, access, &region);
    return region;
}

weft_status ofi_expose(struct btl_module *base, void *memory, size_t length, unsigned access,
                       struct btl_key *key, struct btl_region **region)
{
    struct ofi_module *module = ofi_module_of(base);
    const uint32_t needed = BTL_CAN_READ | (access & BTL_ACCESS_WRITE ? BTL_ONE_SIDED : 0) |
                            (access & BTL_ACCESS_ATOMIC ? BTL_CAN_ATOMIC : 0);
    const unsigned rights = FI_REMOTE_READ | (access & BTL_ACCESS_WRITE ? FI_REMOTE_WRITE : 0);
    ofi_lock(module);
    const weft_status status = module->is_halted || (needed & ~module->provider.capabilities)
                                   ? WEFT_ERR_UNSUPPORTED
                                   : acquire(module, memory, length, rights, region);
    if (status == WEFT_OK) {
        const bool has_offsets = !(mode_of(module) & FI_MR_VIRT_ADDR);
        const struct ofi_key own = {fi_mr_key((*region)->mr),
                                    has_offsets ? (uintptr_t)(*region)->head.base : 0};
        *key = (struct btl_key){{0}};
        memcpy(key->bytes, &own, sizeof own);
    }
    ofi_unlock(module);
    return status;
}

void ofi_withdraw(struct btl_module *base, struct btl_region *region)
{
    struct ofi_module *module = ofi_module_of(base);
    ofi_lock(module);
    rcache_release(module->cache, &region->head);
    ofi_unlock(module);
}
