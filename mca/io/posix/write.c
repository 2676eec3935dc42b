/* Writing. No gap is ever read and written back, so writers need no locks.
 *
 * A system call for each short piece would be slow. On a local file system such pieces are stored
 * into a mapping of the page cache instead. The kernel makes that copy, so that a full disk, or a
 * file that somebody cuts short, gives an error where a store of ours would give SIGBUS. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "mca/io/posix/pieces.h"
#include "mca/io/posix/posix.h"

enum { MAPPED_PIECES_MIN = 16, PIECES_PER_COPY = 512 };

/* A page fault costs about as much as a write, but writers of one file can only take turns. A page
 * from before the file was opened may have to be read, which a write of all of it would avoid. */
static const struct posix_limits new_limits = {32 << 10, 8 << 10, 8 << 20};
static const struct posix_limits old_limits = {2 << 10, 2 << 10, 8 << 20};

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

/* The file's offset 0 would be at `origin`. */
static bool copy_pieces(struct posix_file *file, struct posix_cursor *cursor, size_t count,
                        void *origin, const char *from)
{
    const pid_t self = getpid();
    while (count > 0) {
        struct iovec targets[PIECES_PER_COPY], source = {(void *)from, 0};
        size_t listed = 0;
        for (; listed < PIECES_PER_COPY && count > 0; listed++, count--) {
            const struct opal_run run = posix_rest(cursor);
            targets[listed] = (struct iovec){opal_displace(origin, run.offset), run.length};
            source.iov_len += run.length;
            posix_skip(cursor, 1);
        }
        const ssize_t copied = process_vm_readv(self, targets, listed, &source, 1, 0);
        if (copied < 0 && errno != EFAULT) /* a container forbids the call */
            atomic_store_explicit(&file->can_map, false, memory_order_relaxed);
        if (copied != (ssize_t)source.iov_len)
            return false;
        from += copied;
    }
    return true;
}

/* Moves the cursor if it succeeds. Otherwise plain writes do the group again and find the cause. */
static bool write_mapped(struct posix_file *file, struct posix_cursor *cursor,
                         const struct posix_group *group, const char *from)
{
    if (group->pieces < MAPPED_PIECES_MIN ||
        !atomic_load_explicit(&file->can_map, memory_order_relaxed))
        return false;
    const int64_t start = group->start - group->start % getpagesize();
    const int64_t end = group->start + (int64_t)group->length;
    /* A mapping cannot make the file longer, and ftruncate could undo another's growth. */
    if (write_bytes(file->fd, from + group->highest, 1, end - 1, &(size_t){0}))
        return false;
    const size_t length = (size_t)(end - start);
    void *map = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, start);
    if (map == MAP_FAILED)
        return false;
    struct posix_cursor after = *cursor;
    const bool is_done = copy_pieces(file, &after, group->pieces, opal_displace(map, -start), from);
    munmap(map, length);
    if (is_done)
        *cursor = after;
    return is_done;
}

int posix_write(struct io_storage *storage, const struct io_pieces *pieces, size_t *moved)
{
    struct posix_file *file = posix_of(storage);
    struct posix_cursor cursor = posix_cursor_of(pieces);
    size_t done = 0;
    int error = 0;
    while (!error && cursor.run < cursor.end) {
        const bool is_new = posix_rest(&cursor).offset >= file->old_size;
        const struct posix_group group =
            posix_find_group(cursor, is_new ? &new_limits : &old_limits);
        if (write_mapped(file, &cursor, &group, pieces->bytes + done)) {
            done += group.bytes;
            continue;
        }
        for (size_t i = 0; !error && i < opal_max(group.pieces, 1); i++) {
            const struct opal_run run = posix_rest(&cursor);
            error = write_bytes(file->fd, pieces->bytes + done, run.length, run.offset, &done);
            posix_skip(&cursor, 1);
        }
    }
    *moved += done;
    return error;
}
