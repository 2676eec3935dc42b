/* Writing. No gap is ever read and written back, so writers need no locks.
 *
 * A system call for each short piece would be slow. On a local file system such pieces are stored
 * into a mapping of the page cache instead. The kernel makes that copy, so that a full disk, or a
 * file that somebody cuts short, gives an error where a store of ours would give SIGBUS. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "mca/io/posix/posix.h"

enum {
    BATCH_PIECES = 1024, /* the kernel's limit for one call */
    MAPPED_PIECES_MIN = 16,
    MAPPED_STRIDE_MAX = 2 << 10 /* on average; a page fault costs more than one write */
};

static int write_bytes(int fd, const char *from, size_t length, int64_t offset, size_t *moved)
{
    for (size_t done = 0; done < length;) {
        const ssize_t count = pwrite(fd, from + done, length - done, offset + (int64_t)done);
        if (count > 0) {
            done += (size_t)count;
            *moved += (size_t)count;
        } else if (count == 0 || errno != EINTR) {
            return count == 0 ? ENOSPC : errno;
        }
    }
    return 0;
}

/* Pieces in ascending order, whose addresses count from `start` until it is mapped. */
struct batch {
    struct iovec pieces[BATCH_PIECES];
    size_t count, bytes;
    int64_t start, end;
};

static void fill(struct batch *batch, struct posix_cursor *cursor)
{
    batch->count = batch->bytes = 0;
    batch->end = posix_rest(cursor).offset;
    batch->start = batch->end - batch->end % getpagesize();
    while (cursor->run < cursor->end && batch->count < BATCH_PIECES) {
        const struct opal_run run = posix_rest(cursor);
        if (run.offset < batch->end)
            return;
        const size_t count = run.stride < (ptrdiff_t)run.length
                                 ? 1
                                 : opal_min(run.count, BATCH_PIECES - batch->count);
        for (size_t i = 0; i < count; i++) {
            const int64_t offset = run.offset + (ptrdiff_t)i * run.stride;
            batch->pieces[batch->count++] =
                (struct iovec){opal_displace(NULL, offset - batch->start), run.length};
            batch->end = offset + (int64_t)run.length;
        }
        batch->bytes += count * run.length;
        posix_skip(cursor, count);
    }
}

static int64_t offset_of(const struct batch *batch, size_t piece)
{
    return batch->start + (int64_t)(uintptr_t)batch->pieces[piece].iov_base;
}

static void move_addresses(struct batch *batch, uintptr_t distance)
{
    for (size_t i = 0; i < batch->count; i++)
        batch->pieces[i].iov_base = opal_displace(batch->pieces[i].iov_base, (ptrdiff_t)distance);
}

/* After a failure, plain writes do the batch again and find the cause. */
static bool write_mapped(struct posix_file *file, struct batch *batch, const char *from)
{
    const size_t span = (size_t)(batch->end - batch->start);
    if (batch->count < MAPPED_PIECES_MIN || span / batch->count > MAPPED_STRIDE_MAX ||
        !atomic_load_explicit(&file->can_map, memory_order_relaxed))
        return false;
    /* A mapping cannot make the file longer, and ftruncate could undo another's growth. */
    if (write_bytes(file->fd, from + batch->bytes - 1, 1, batch->end - 1, &(size_t){0}))
        return false;
    char *map = mmap(NULL, span, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, batch->start);
    if (map == MAP_FAILED)
        return false;
    const struct iovec source = {(void *)from, batch->bytes};
    move_addresses(batch, (uintptr_t)map);
    const ssize_t copied = process_vm_readv(getpid(), batch->pieces, batch->count, &source, 1, 0);
    if (copied < 0 && errno != EFAULT) /* a container forbids the call */
        atomic_store_explicit(&file->can_map, false, memory_order_relaxed);
    munmap(map, span);
    if (copied == (ssize_t)batch->bytes)
        return true;
    move_addresses(batch, -(uintptr_t)map);
    return false;
}

int posix_write(struct io_storage *storage, const struct io_pieces *pieces, size_t *moved)
{
    struct posix_file *file = posix_of(storage);
    const char *from = pieces->bytes;
    struct batch batch;
    for (struct posix_cursor cursor = posix_cursor_of(pieces); cursor.run < cursor.end;) {
        fill(&batch, &cursor);
        if (write_mapped(file, &batch, from)) {
            from += batch.bytes;
            *moved += batch.bytes;
            continue;
        }
        for (size_t i = 0; i < batch.count; i++) {
            const size_t length = batch.pieces[i].iov_len;
            const int error = write_bytes(file->fd, from, length, offset_of(&batch, i), moved);
            if (error)
                return error;
            from += length;
        }
    }
    return 0;
}
