/* Single copy, from both ends. The receiver reads chunks from the front of a message, and the
 * sender, if it happens to be in the library, writes chunks from the back. Both claim them from one
 * counter, so an absent sender delays nothing. Each side maps the other's buffer if that lies in
 * the shared heap, and otherwise has the kernel copy. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "mca/btl/sm/sm.h"
#include "opal/shm/huge.h"
#include "opal/system.h"

enum { CHUNK_MIN = 32 * 1024, CHUNK_MAX = 512 * 1024, PAGE = 4096, ROOMY_RING = 128 * 1024 };
enum { READS_BEFORE_RING = 8, READ_BYTES_BEFORE_RING = 32 << 20 };

#define FIRST_CHUNK (UINT64_C(1) << 32)

struct key {
    uint8_t memory, unused[7];
    struct opal_heap_extent extent;
};
_Static_assert(sizeof(struct key) == sizeof(struct btl_key), "wire format");

void sm_describe(const void *base, size_t length, struct btl_key *key)
{
    struct key described = {0};
    if (opal_heap_describe(base, length, &described.extent))
        described.memory = BTL_MEMORY_MAPPED;
    else if (opal_huge_note_use(base, length))
        described.memory = BTL_MEMORY_HUGE;
    memcpy(key, &described, sizeof described);
}

void sm_cma_admit_relatives(pid_t rank)
{
    for (pid_t ours = getppid(); ours > 1; ours = opal_parent_of(ours)) {
        pid_t theirs = opal_parent_of(rank);
        while (theirs > 1 && theirs != ours)
            theirs = opal_parent_of(theirs);
        if (theirs == ours) {
            prctl(PR_SET_PTRACER, (unsigned long)ours, 0, 0, 0); /* fails without Yama */
            return;
        }
    }
}

typedef ssize_t copy_call(pid_t pid, const struct iovec *local, unsigned long local_count,
                          const struct iovec *remote, unsigned long remote_count,
                          unsigned long flags);

static bool copy(copy_call *call, pid_t pid, uint64_t local, uint64_t remote, size_t length)
{
    for (size_t done = 0; done < length;) {
        const struct iovec here = {(void *)(uintptr_t)(local + done), length - done};
        const struct iovec there = {(void *)(uintptr_t)(remote + done), length - done};
        const ssize_t moved = call(pid, &here, 1, &there, 1, 0);
        if (moved <= 0)
            return false;
        done += (size_t)moved;
    }
    return true;
}

bool sm_cma_probe(pid_t pid, uint64_t address, uint64_t expected)
{
    uint64_t found = ~expected;
    return pid > 0 && copy(process_vm_readv, pid, (uintptr_t)&found, address, sizeof found) &&
           found == expected;
}

/* Pinning pages can cost more than a second copy, if the sender has a core free to make that. */
bool sm_ring_can_rival(const struct sm_endpoint *endpoint)
{
    return !endpoint->base.module->owner->crowded && endpoint->in.size.data_size >= ROOMY_RING;
}

void sm_offer_ring(struct sm_endpoint *endpoint)
{
    if (endpoint->may_time_ring && (endpoint->base.capabilities & BTL_CAN_READ))
        endpoint->base.capabilities |= BTL_FRAMES_RIVAL_READS;
}

static char *map(struct sm_endpoint *endpoint, const struct opal_heap_extent *extent,
                 uint64_t address, size_t length)
{
    if (extent->length == 0)
        return NULL;
    if (!endpoint->views)
        endpoint->views = calloc(1, sizeof *endpoint->views);
    return endpoint->views
               ? opal_views_find(endpoint->views, endpoint->pid, extent, address, length)
               : NULL;
}

static bool read_chunk(struct sm_endpoint *endpoint, const struct btl_transfer *read, size_t offset,
                       size_t length)
{
    struct key key;
    memcpy(&key, &read->key, sizeof key);
    char *to = (char *)read->local + offset;
    const char *from = map(endpoint, &key.extent, read->remote_address + offset, length);
    if (from)
        opal_move(to, from, length);
    return from || copy(process_vm_readv, endpoint->pid, (uintptr_t)to,
                        read->remote_address + offset, length);
}

static bool write_chunk(struct sm_endpoint *endpoint, const struct sm_shared_read *shared,
                        size_t offset, size_t length)
{
    const struct opal_heap_extent target = shared->target;
    char *to = map(endpoint, &target, shared->to + offset, length);
    if (to)
        opal_move(to, (const char *)(uintptr_t)shared->from + offset, length);
    return to || copy(process_vm_writev, endpoint->pid, shared->from + offset, shared->to + offset,
                      length);
}

static bool claim(struct sm_shared_read *shared, bool from_front, uint32_t *chunk)
{
    uint64_t left = atomic_load(&shared->unclaimed);
    while (left >> 32 < (uint32_t)left) {
        if (atomic_compare_exchange_weak(&shared->unclaimed, &left,
                                         from_front ? left + FIRST_CHUNK : left - 1)) {
            *chunk = from_front ? (uint32_t)(left >> 32) : (uint32_t)left - 1;
            return true;
        }
    }
    return false;
}

void sm_cma_help(struct sm_endpoint *endpoint)
{
    /* A stand-in shares its CPU, and the receiver would have to wait for it in mid-chunk. */
    if (endpoint->base.module->owner->is_standing_in)
        return;
    /* The receiver cannot finish while we hold a chunk, so `shared` is stable after a claim. */
    struct sm_shared_read *shared = &endpoint->in.ring->read;
    uint32_t chunk;
    while ((endpoint->base.capabilities & BTL_CAN_READ) && claim(shared, false, &chunk)) {
        const uint64_t offset = chunk * shared->chunk;
        if (!write_chunk(endpoint, shared, offset,
                         opal_min(shared->chunk, shared->length - offset))) {
            atomic_store(&shared->has_failed, 1);
            endpoint->base.capabilities = 0;
        }
        atomic_fetch_add(&shared->helped, 1);
        opal_bell_notify(&endpoint->bell);
    }
}

static uint32_t chunk_count(const struct sm_shared_read *shared)
{
    return (uint32_t)((shared->length + shared->chunk - 1) / shared->chunk);
}

static void share(struct sm_endpoint *endpoint, const struct btl_transfer *read)
{
    struct sm_shared_read *shared = &endpoint->out.ring->read;
    shared->from = read->remote_address;
    shared->to = (uintptr_t)read->local;
    shared->length = read->length;
    if (!opal_heap_describe(read->local, read->length, &shared->target))
        shared->target.length = 0;
    shared->chunk =
        opal_min(opal_max(opal_align_up((read->length + 1) / 2, PAGE), CHUNK_MIN), CHUNK_MAX);
    atomic_store_explicit(&shared->helped, 0, memory_order_relaxed);
    atomic_store_explicit(&shared->has_failed, 0, memory_order_relaxed);
    atomic_store(&shared->unclaimed, chunk_count(shared));
    endpoint->is_sharing = true;
    /* On a crowded host a helper may lose its CPU in mid-chunk, and we would have to wait for it.
     */
    if (chunk_count(shared) > 1 && !endpoint->base.module->owner->crowded &&
        sm_has_room(&endpoint->out, 0))
        sm_send(&endpoint->base, (struct btl_envelope){.head = btl_head(SM_HELP, 0)}, NULL);
}

/* Claims what is left, so that the sender starts no more chunks. False while it still copies one.
 */
static bool stop_sharing(struct sm_endpoint *endpoint)
{
    struct sm_shared_read *shared = &endpoint->out.ring->read;
    for (uint32_t chunk; claim(shared, true, &chunk);)
        ;
    const uint32_t taken = chunk_count(shared) - (uint32_t)atomic_load(&shared->unclaimed);
    if (atomic_load(&shared->helped) != taken) {
        if (!atomic_load(&endpoint->has_hung_up))
            return false;
        atomic_store(&shared->has_failed, 1);
    }
    endpoint->is_sharing = false;
    return true;
}

static void finish_first(struct sm_endpoint *endpoint, weft_status status)
{
    struct btl_transfer *read =
        opal_container_of(opal_list_pop(&endpoint->reads), struct btl_transfer, link);
    read->done(read, status);
}

static bool is_kept_to_ring(const struct sm_endpoint *endpoint, const struct btl_transfer *read)
{
    return (read->prefers_frames || read->length <= sm_settings.double_copy_limit) &&
           sm_ring_can_rival(endpoint) &&
           atomic_load_explicit(endpoint->bell.waiting, memory_order_relaxed);
}

bool sm_cma_advance(struct sm_endpoint *endpoint)
{
    struct sm_shared_read *shared = &endpoint->out.ring->read;
    const struct btl_transfer *read =
        opal_container_of(endpoint->reads.next, struct btl_transfer, link);
    if (!endpoint->is_sharing) {
        if (is_kept_to_ring(endpoint, read)) {
            finish_first(endpoint, WEFT_ERR_UNSUPPORTED);
            return true;
        }
        endpoint->read_bytes += read->length;
        if (++endpoint->read_count >= READS_BEFORE_RING ||
            endpoint->read_bytes >= READ_BYTES_BEFORE_RING)
            sm_offer_ring(endpoint);
        share(endpoint, read);
    }
    uint32_t chunk;
    const bool has_claimed = !atomic_load(&shared->has_failed) && claim(shared, true, &chunk);
    if (has_claimed) {
        const uint64_t offset = chunk * shared->chunk;
        if (!read_chunk(endpoint, read, offset, opal_min(shared->chunk, read->length - offset)))
            atomic_store(&shared->has_failed, 1);
        const uint64_t left = atomic_load(&shared->unclaimed);
        if (left >> 32 < (uint32_t)left)
            return true;
    }
    if (!stop_sharing(endpoint))
        return has_claimed;
    /* The engine then asks for the whole message through the ring. */
    const bool has_failed =
        atomic_load(&shared->has_failed) || atomic_load(&endpoint->in.ring->is_abandoned);
    if (has_failed)
        endpoint->base.capabilities = 0;
    finish_first(endpoint, has_failed ? WEFT_ERR_UNSUPPORTED : WEFT_OK);
    return true;
}

bool sm_cma_cancel(struct sm_endpoint *endpoint)
{
    if (endpoint->is_sharing && !stop_sharing(endpoint))
        return false;
    while (!opal_list_is_empty(&endpoint->reads))
        finish_first(endpoint, WEFT_ERR_CANCELED);
    return true;
}
