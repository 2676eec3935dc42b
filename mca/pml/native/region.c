/* weft.h: exposing, allocating and withdrawing regions. */
#include "mca/pml/native/region.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "mca/pml/native/target.h"
#include "opal/fd.h"
#include "opal/shm/bell_page.h"

/* The pages of an allocated region */

/* At `place`, in one step, or with NULL anywhere. NULL without memory. */
static char *map_private(void *place, size_t size)
{
    void *pages = mmap(place, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static size_t mapped_size(size_t length)
{
    return native_header_size() + opal_align_up(length, native_header_size());
}

static struct native_header *header_of(void *base)
{
    return (void *)((char *)base - native_header_size());
}

/* Private pages come first, since the kernel refuses those if they could never be backed. They stay
 * if no file can be had, and peers then send records.
 *
 * Each region has a file of its own. In the shared heap's, what a late peer wrote after a
 * withdrawal would take up memory for as long as the owner lives. */
static bool make_pages(struct native_region *region)
{
    const size_t size = mapped_size(region->key.length);
    char *pages = map_private(NULL, size);
    if (!pages)
        return false;
    struct opal_segment segment = {0};
    struct stat file;
    if (opal_segment_create(&segment, size) == WEFT_OK && fstat(segment.fd, &file) == 0 &&
        madvise(segment.base, size, MADV_DONTFORK) == 0) {
        munmap(pages, size);
        pages = segment.base;
        region->key.device = file.st_dev;
        region->key.inode = file.st_ino;
        region->key.pid = getpid();
        region->key.fd = opal_fd_move_up(segment.fd);
    } else {
        opal_segment_destroy(&segment);
    }
    region->base = pages + native_header_size();
    return true;
}

/* Only those that have been touched. */
static void copy_pages(char *to, const char *from, int fd, off_t size)
{
    for (off_t at = 0, end; at < size; at = end) {
        const off_t data = lseek(fd, at, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            return;
        at = data < 0 ? at : data;
        end = lseek(fd, at, SEEK_HOLE);
        end = end > at ? end : size;
        memcpy(to + at, from + at, (size_t)(end - at));
    }
}

/* Without memory the header stays shut, and the withdrawal can be tried again. */
static bool leave_pages(const weft_worker *worker, const struct native_region *region,
                        weft_withdraw_mode mode)
{
    struct native_header *header = header_of(region->base);
    const size_t size = mapped_size(region->key.length);
    const int fd = region->key.fd;
    atomic_store(&header->is_open, false);
    const bool was_mapped = atomic_load(&header->was_mapped);
    /* Peers rely on this where they would for our bell; see opal_bell_fence. */
    if (was_mapped && !worker->engine.owner.bell.sender_fences)
        syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
    if (mode == WEFT_DROP_CONTENTS) {
        if (!map_private(header, size))
            return false;
    } else if (was_mapped) {
        char *copy = map_private(NULL, size);
        if (!copy)
            return false;
        copy_pages(copy, (const char *)header, fd, (off_t)size);
        if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, header) == MAP_FAILED) {
            munmap(copy, size);
            return false;
        }
    }
    if (was_mapped) /* a peer's mapping keeps the file, but need not keep its pages */
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)size);
    return true;
}

weft_status weft_free(void *base, size_t length)
{
    if (!base || (uintptr_t)base % native_header_size() != 0 || length > PTRDIFF_MAX ||
        atomic_load(&header_of(base)->is_exposed))
        return WEFT_ERR_INVALID;
    return munmap(header_of(base), mapped_size(length)) == 0 ? WEFT_OK : WEFT_ERR_SYSTEM;
}

/* Regions */

/* With the first BTL that can. Peers on any other send records. */
static void open_to_adapter(struct pml_engine *engine, struct native_region *region)
{
    struct native_key *key = &region->key;
    const unsigned access = BTL_ACCESS_READ | (key->flags & WEFT_READ_ONLY ? 0 : BTL_ACCESS_WRITE);
    for (size_t i = 0; i < engine->transport_count && key->length > 0 && !region->module; i++) {
        struct btl_module *module = engine->transports[i].module;
        if ((module->ops->properties & BTL_GUARDS_REGIONS) &&
            module->ops->expose(module, region->base, key->length, access, &key->adapter,
                                &region->registration) == WEFT_OK) {
            region->module = module;
            key->btl = native_btl_of(module);
        }
    }
}

static void close_to_adapter(struct native_region *region)
{
    if (region->module)
        region->module->ops->withdraw(region->module, region->registration);
    region->module = NULL;
}

static void forget(weft_worker *worker, struct native_region *region)
{
    /* A store would take a page again, where the contents were dropped. */
    if (region->is_allocated && region->base && atomic_load(&header_of(region->base)->is_exposed))
        atomic_store(&header_of(region->base)->is_exposed, false);
    if (region->key.pid)
        close(region->key.fd);
    pml_id_release(&worker->region_ids, region->key.region);
    pml_work_end(&worker->engine.worker);
    free(region);
}

static weft_status open_locked(weft_worker *worker, struct native_region *region)
{
    struct native_key *key = &region->key;
    key->region = pml_id_assign(&worker->region_ids, region);
    if (!key->region) {
        free(region);
        return WEFT_ERR_NO_MEMORY;
    }
    /* It keeps the stand-in on duty, as a put can fill the socket ahead of any nudge. */
    pml_work_begin(&worker->engine.worker);
    if (region->is_allocated && !make_pages(region)) {
        forget(worker, region);
        return WEFT_ERR_NO_MEMORY;
    }
    opal_random(&key->secret, sizeof key->secret);
    key->owner = native_owner_of(worker->engine.owner.self);
    key->address = (uintptr_t)region->base;
    open_to_adapter(&worker->engine, region);
    key->check = native_key_check(key);
    if (region->is_allocated) {
        struct native_header *header = header_of(region->base);
        header->key = *key;
        header->bell = opal_bell_page_of(&worker->engine.owner.bell)->id;
        atomic_store(&header->is_exposed, true);
        atomic_store(&header->is_open, true);
    }
    return WEFT_OK;
}

static weft_status open_region(weft_worker *worker, void **base, bool allocates, size_t length,
                               unsigned flags, weft_region *handle, weft_key *key)
{
    if (!worker || !base || !handle || !key || length > PTRDIFF_MAX ||
        (flags & ~(unsigned)WEFT_READ_ONLY))
        return WEFT_ERR_INVALID;
    struct native_region *region = malloc(sizeof *region);
    if (!region)
        return WEFT_ERR_NO_MEMORY;
    *region = (struct native_region){.base = allocates ? NULL : *base,
                                     .key = {.length = length, .flags = flags},
                                     .is_allocated = allocates};
    opal_list_init(&region->landings);
    pml_enter(&worker->engine.worker);
    const weft_status status = open_locked(worker, region);
    if (status == WEFT_OK) {
        *base = region->base;
        *handle = region->key.region;
        memcpy(key, &region->key, sizeof *key);
    }
    pml_leave(&worker->engine.worker);
    return status;
}

weft_status weft_expose(weft_worker *worker, void *base, size_t length, unsigned flags,
                        weft_region *region, weft_key *key)
{
    return native_is_buffer(base, length)
               ? open_region(worker, &base, false, length, flags, region, key)
               : WEFT_ERR_INVALID;
}

weft_status weft_allocate(weft_worker *worker, size_t length, unsigned flags, void **base,
                          weft_region *region, weft_key *key)
{
    return open_region(worker, base, true, length, flags, region, key);
}

static weft_status withdraw_locked(weft_worker *worker, struct native_region *region,
                                   weft_withdraw_mode mode)
{
    close_to_adapter(region);
    if (!native_divert_landings(region) ||
        (region->is_allocated && !leave_pages(worker, region, mode)))
        return WEFT_ERR_NO_MEMORY;
    forget(worker, region);
    return WEFT_OK;
}

weft_status weft_withdraw(weft_worker *worker, weft_region handle, weft_withdraw_mode mode)
{
    if (!worker || (mode != WEFT_KEEP_CONTENTS && mode != WEFT_DROP_CONTENTS))
        return WEFT_ERR_INVALID;
    pml_enter(&worker->engine.worker);
    struct native_region *region = pml_id_find(&worker->region_ids, handle);
    const weft_status status = region ? withdraw_locked(worker, region, mode) : WEFT_ERR_INVALID;
    pml_leave(&worker->engine.worker);
    return status;
}

void native_regions_destroy(weft_worker *worker)
{
    for (uint32_t i = 0; i < worker->region_ids.capacity; i++) {
        struct native_region *region = worker->region_ids.slots[i].object;
        if (region && withdraw_locked(worker, region, WEFT_KEEP_CONTENTS) != WEFT_OK) {
            opal_log(
                "out of memory: a peer that was stopped in mid-access may yet write to a region "
                "of the worker that is being destroyed");
            forget(worker, region);
        }
    }
    pml_ids_destroy(&worker->region_ids);
}
