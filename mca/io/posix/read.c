/* Reading. Short pieces that lie close together are sieved out of one read. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "mca/io/posix/posix.h"

struct sieve_limits {
    size_t gap, piece; /* beyond either, a read of its own costs less than the copies */
    size_t span;
};

static const struct sieve_limits local_limits = {2 << 10, 2 << 10, 128 << 10};
static const struct sieve_limits remote_limits = {256 << 10, 1 << 20, 4 << 20};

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

/* Pieces that follow each other in the list, and the bytes of the file that hold them. */
struct group {
    int64_t start;
    size_t length, pieces;
};

static struct group find_group(struct posix_cursor cursor, const struct sieve_limits *limits)
{
    struct group group = {.start = posix_rest(&cursor).offset};
    while (cursor.run < cursor.end) {
        const struct opal_run run = posix_rest(&cursor);
        const size_t at = (size_t)(run.offset - group.start), stride = (size_t)run.stride;
        if (run.length > limits->piece || at > group.length + limits->gap ||
            at + run.length > limits->span)
            break;
        size_t count = 1;
        if (stride > 0 && stride <= run.length + limits->gap)
            count = opal_min(run.count, (limits->span - at - run.length) / stride + 1);
        group.length = opal_max(group.length, at + (count - 1) * stride + run.length);
        group.pieces += count;
        posix_skip(&cursor, count);
    }
    return group;
}

/* Copies the group's pieces out of the `got` bytes in `sieve`. False if some are not there. */
static bool sift(struct posix_cursor *cursor, struct group group, const char *sieve, size_t got,
                 char **to)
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
    const struct sieve_limits *limits = storage->is_local ? &local_limits : &remote_limits;
    const int fd = posix_of(storage)->fd;
    struct posix_cursor cursor = posix_cursor_of(pieces);
    char *sieve = NULL, *to = pieces->bytes;
    int error = 0;
    for (bool has_all = true; has_all && !error && cursor.run < cursor.end;) {
        const struct group group = find_group(cursor, limits);
        size_t got;
        if (group.pieces > 1 && (sieve || (sieve = malloc(limits->span)))) {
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
