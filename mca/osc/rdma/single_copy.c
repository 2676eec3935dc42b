#include "mca/osc/rdma/single_copy.h"

#include <stdlib.h>
#include <sys/uio.h>

enum {
    PIECES_PER_CALL = 256,
    BYTES_PER_CALL = 1 << 30, /* the kernel moves under 2 GiB */
    CHUNK_BYTES = 64 * 1024   /* of a packed copy */
};

/* Nothing here waits, so the worker's lock guards these. */
static char *old_values, *new_values;

typedef ssize_t copy_call(pid_t pid, const struct iovec *local, unsigned long local_count,
                          const struct iovec *remote, unsigned long remote_count,
                          unsigned long flags);

/* Pieces of the other process's memory, and the adjacent bytes here that they go from or to. */
struct batch {
    copy_call *call;
    int pid;
    const void *remote_base;
    struct iovec local;
    size_t moved, count;
    struct iovec remote[PIECES_PER_CALL];
};

static bool run_batch(struct batch *batch)
{
    const ssize_t moved = batch->call(batch->pid, &batch->local, 1, batch->remote, batch->count, 0);
    const size_t length = batch->local.iov_len;
    batch->moved += moved > 0 ? (size_t)moved : 0;
    batch->local = (struct iovec){(char *)batch->local.iov_base + length, 0};
    batch->count = 0;
    return moved == (ssize_t)length;
}

static bool add_run(void *argument, const struct opal_run *run)
{
    struct batch *batch = argument;
    for (size_t i = 0; i < run->count; i++) {
        char *piece = opal_displace(batch->remote_base, run->offset + (ptrdiff_t)i * run->stride);
        for (size_t done = 0, length; done < run->length; done += length) {
            if ((batch->count == PIECES_PER_CALL || batch->local.iov_len == BYTES_PER_CALL) &&
                !run_batch(batch))
                return false;
            length = opal_min(run->length - done, BYTES_PER_CALL - batch->local.iov_len);
            batch->remote[batch->count++] = (struct iovec){piece + done, length};
            batch->local.iov_len += length;
        }
    }
    return true;
}

/* Moves `length` packed bytes of `remote`, from `offset` on. Gives how many it could. */
static size_t copy(copy_call *call, int pid, const struct opal_buffer *remote, size_t offset,
                   const void *local, size_t length)
{
    struct batch batch; /* too large to zero for every access */
    batch.call = call;
    batch.pid = pid;
    batch.remote_base = remote->base;
    batch.local = (struct iovec){(void *)local, 0};
    batch.moved = batch.count = 0;
    if (opal_buffer_walk(remote, offset, length, add_run, &batch))
        run_batch(&batch);
    return batch.moved;
}

static struct opal_buffer bytes_at(uint64_t address, size_t length)
{
    return opal_buffer_of_bytes(opal_displace(NULL, (ptrdiff_t)address), length);
}

bool rdma_single_copy_read(int pid, uint64_t address, void *to, size_t length)
{
    const struct opal_buffer remote = bytes_at(address, length);
    return length == 0 || copy(process_vm_readv, pid, &remote, 0, to, length) == length;
}

bool rdma_single_copy_prepare(int pid, uint64_t address, uint64_t value)
{
    const struct opal_buffer remote = bytes_at(address, sizeof value);
    uint64_t found = ~value;
    if (!old_values && (old_values = malloc(2 * (size_t)CHUNK_BYTES)))
        new_values = old_values + CHUNK_BYTES;
    return old_values && pid > 0 && rdma_single_copy_read(pid, address, &found, sizeof found) &&
           found == value &&
           copy(process_vm_writev, pid, &remote, 0, &value, sizeof value) == sizeof value;
}

void rdma_single_copy_finish(void)
{
    free(old_values);
    old_values = new_values = NULL;
}

bool rdma_single_copy_move(int pid, const struct osc_access *access)
{
    const bool is_put = access->action == OSC_PUT;
    const struct opal_buffer *local = is_put ? &access->operand : &access->result;
    copy_call *call = is_put ? process_vm_writev : process_vm_readv;
    const size_t bytes = access->target.bytes;
    if (!local->type)
        return copy(call, pid, &access->target, 0, local->base, bytes) == bytes;
    for (size_t done = 0; done < bytes; done += CHUNK_BYTES) {
        const size_t length = opal_min(bytes - done, CHUNK_BYTES);
        if (is_put)
            opal_buffer_pack(local, done, new_values, length);
        if (copy(call, pid, &access->target, done, new_values, length) != length)
            return false;
        if (!is_put)
            opal_buffer_unpack(local, done, new_values, length);
    }
    return true;
}

/* Leaves what was there in `old_values`, if the access reads. `operand` is packed. */
static weft_status update_chunk(int pid, const struct osc_access *access, const char *operand,
                                size_t offset, size_t length)
{
    const bool replaces = access->op == OPAL_REPLACE;
    if ((osc_access_reads(access) || !replaces) &&
        copy(process_vm_readv, pid, &access->target, offset, old_values, length) != length)
        return WEFT_ERR_UNSUPPORTED;
    if (access->op == OPAL_NO_OP ||
        (access->action == OSC_COMPARE_SWAP && memcmp(old_values, access->expected, length) != 0))
        return WEFT_OK;
    if (!replaces)
        opal_op_reduce_packed(access->op, access->primitive, operand, old_values, new_values,
                              length);
    const size_t written = copy(process_vm_writev, pid, &access->target, offset,
                                replaces ? operand : new_values, length);
    return written == length ? WEFT_OK : written ? WEFT_ERR_NOT_FOUND : WEFT_ERR_UNSUPPORTED;
}

weft_status rdma_single_copy_accumulate(int pid, const struct osc_guards *guards, int member,
                                        const struct osc_access *access, size_t *done)
{
    const size_t chunk = CHUNK_BYTES - CHUNK_BYTES % opal_datatype_of(access->primitive)->size;
    while (*done < access->target.bytes) {
        const size_t length = opal_min(access->target.bytes - *done, chunk);
        const char *operand = opal_displace(access->operand.base, (ptrdiff_t)*done);
        if (access->operand.type) {
            opal_buffer_pack(&access->operand, *done, new_values, length);
            operand = new_values;
        }
        if (!osc_guard_lock(guards, member))
            return PML_ERR_RANK_FAILED;
        const weft_status status = update_chunk(pid, access, operand, *done, length);
        osc_guard_unlock(guards, member);
        if (status != WEFT_OK)
            return status;
        if (osc_access_reads(access))
            opal_buffer_unpack(&access->result, *done, old_values, length);
        *done += length;
    }
    return WEFT_OK;
}
