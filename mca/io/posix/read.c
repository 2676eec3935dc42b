/* Reading. Short pieces that lie close together are sieved out of one read. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "mca/io/posix/pieces.h"
#include "mca/io/posix/posix.h"

/* With longer gaps or pieces, a read for each costs less than the copies. */
static const struct posix_limits local_limits = {2 << 10, 2 << 10, 128 << 10};
static const struct posix_limits remote_limits = {256 << 10, 1 << 20, 4 << 20};

/* Reads less only at the end of the file. */
static int read_bytes(int fd, char *to, size_t length, int64_t offset, size_t *got)
{
    for (*got = 0; *got < length;) {
        const ssize_t count = pread(fd, to + *got, length - *got, offset + (int64_t)*got);
        if (count == 0)
            break;
        if (count > 0)
            *got += (size_t)count;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

/* Copies the group's pieces out of the `got` bytes in `sieve`. False if some are not there. */
static bool sift(struct posix_cursor *cursor, struct posix_group group, const char *sieve,
                 size_t got, char **to)
{
    while (group.pieces > 0) {
        struct opal_run run = posix_rest(cursor);
        run.offset -= group.start;
        run.count = got == group.length ? opal_min(run.count, group.pieces) : 1;
        const size_t there = got - opal_min(got, (size_t)run.offset);
        const bool is_cut = there < run.length;
        if (is_cut)
            run.length = there;
        opal_run_pack(&run, sieve, *to);
        *to += run.length * run.count;
        if (is_cut)
            return false;
        group.pieces -= run.count;
        posix_skip(cursor, run.count);
    }
    return true;
}

int posix_read(struct io_storage *storage, const struct io_pieces *pieces, size_t *moved)
{
    const struct posix_limits *limits = storage->is_local ? &local_limits : &remote_limits;
    const int fd = posix_of(storage)->fd;
    struct posix_cursor cursor = posix_cursor_of(pieces);
    char *sieve = NULL, *to = pieces->bytes;
    int error = 0;
    for (bool has_all = true; has_all && !error && cursor.run < cursor.end;) {
        const struct posix_group group = posix_find_group(cursor, limits);
        size_t got;
        if (group.pieces > 1 && (sieve || (sieve = malloc(limits->length)))) {
            error = read_bytes(fd, sieve, group.length, group.start, &got);
            has_all = sift(&cursor, group, sieve, got, &to);
        } else {
            error = read_bytes(fd, to, cursor.run->length, group.start, &got);
            has_all = got == cursor.run->length;
            to += got;
            posix_skip(&cursor, 1);
        }
    }
    free(sieve);
    *moved += (size_t)(to - pieces->bytes);
    return error;
}
