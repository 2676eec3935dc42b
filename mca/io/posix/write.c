/* Writing. No gap is ever read and written back, so writers need no locks.
 *
 * A system call for each short piece would be slow. On a local file system such pieces are stored
 * into a mapping of the page cache instead. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mca/io/posix/pieces.h"
#include "mca/io/posix/posix.h"

enum { MAPPED_PIECES_MIN = 16 };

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

struct stores {
    struct posix_cursor cursor;
    size_t pieces;
    void *origin; /* where the file's offset 0 would be */
    const char *from;
};

static void store_pieces(void *argument)
{
    struct stores *stores = argument;
    while (stores->pieces > 0) {
        struct opal_run run = posix_rest(&stores->cursor);
        run.count = opal_min(run.count, stores->pieces);
        opal_run_unpack(&run, stores->origin, stores->from);
        stores->from += run.length * run.count;
        stores->pieces -= run.count;
        posix_skip(&stores->cursor, run.count);
    }
}

/* A mapping cannot make the file longer, and ftruncate could undo another's growth. So the list's
 * last byte is written ahead of the others. Returns the offset behind it, or 0. */
static int64_t extend(const struct posix_file *file, const struct io_pieces *pieces)
{
    size_t bytes = 0;
    for (size_t i = 0; i < pieces->run_count; i++)
        bytes += pieces->runs[i].length * pieces->runs[i].count;
    const struct opal_run *last = &pieces->runs[pieces->run_count - 1];
    const int64_t end =
        last->offset + (int64_t)(last->count - 1) * last->stride + (int64_t)last->length;
    return write_bytes(file->fd, pieces->bytes + bytes - 1, 1, end - 1, &(size_t){0}) ? 0 : end;
}

/* Moves the cursor if it succeeds. Otherwise plain writes do the group again and find the cause. */
static bool write_mapped(struct posix_file *file, struct posix_cursor *cursor,
                         const struct posix_group *group, const char *from, int64_t least_size)
{
    const int64_t start = group->start - group->start % getpagesize();
    const int64_t end = group->start + (int64_t)group->length;
    if (end > least_size)
        return false;
    if (start >= file->old_size)
        file->storage.ops->expect(&file->storage, start, end);
    const size_t length = (size_t)(end - start);
    void *map = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, start);
    if (map == MAP_FAILED)
        return false;
    struct stores stores = {*cursor, group->pieces, opal_displace(map, -start), from};
    const bool is_done = posix_guard(store_pieces, &stores);
    munmap(map, length);
    if (is_done)
        *cursor = stores.cursor;
    return is_done;
}

int posix_write(struct io_storage *storage, const struct io_pieces *pieces, size_t *moved)
{
    struct posix_file *file = posix_of(storage);
    struct posix_cursor cursor = posix_cursor_of(pieces);
    size_t done = 0;
    int64_t least_size = -1; /* not known yet */
    int error = 0;
    while (!error && cursor.run < cursor.end) {
        const bool is_new = posix_rest(&cursor).offset >= file->old_size;
        const struct posix_group group =
            posix_find_group(cursor, is_new ? &new_limits : &old_limits);
        const bool maps = file->can_map && group.pieces >= MAPPED_PIECES_MIN;
        if (maps && least_size < 0)
            least_size = extend(file, pieces);
        if (maps && write_mapped(file, &cursor, &group, pieces->bytes + done, least_size)) {
            done += group.bytes;
            continue;
        }
        for (size_t i = 0; !error && i < opal_max(group.pieces, 1); i++) {
            const struct opal_run run = posix_rest(&cursor);
            error = write_bytes(file->fd, pieces->bytes + done, run.length, run.offset, &done);
            posix_skip(&cursor, 1);
        }
    }
    posix_note_change(file);
    *moved += done;
    return error;
}
