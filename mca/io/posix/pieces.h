/* Going through a list of pieces, a group of close ones at a time. */
#ifndef MCA_IO_POSIX_PIECES_H
#define MCA_IO_POSIX_PIECES_H

#include "mca/io/io.h"

struct posix_cursor {
    const struct opal_run *run, *end;
    size_t piece;
};

static inline struct posix_cursor posix_cursor_of(const struct io_pieces *pieces)
{
    return (struct posix_cursor){pieces->runs, pieces->runs + pieces->run_count, 0};
}

/* What is left of the run at the cursor. */
static inline struct opal_run posix_rest(const struct posix_cursor *cursor)
{
    struct opal_run rest = *cursor->run;
    rest.offset += (ptrdiff_t)cursor->piece * rest.stride;
    rest.count -= cursor->piece;
    return rest;
}

/* Within that run. */
static inline void posix_skip(struct posix_cursor *cursor, size_t pieces)
{
    cursor->piece += pieces;
    if (cursor->piece == cursor->run->count)
        *cursor = (struct posix_cursor){cursor->run + 1, cursor->end, 0};
}

/* Pieces that follow each other in the list, and the part of the file that holds them. */
struct posix_group {
    int64_t start;
    size_t length;
    size_t pieces, bytes;
};

struct posix_limits {
    size_t gap, piece, length;
};

/* It has no pieces if the first is too long. */
static inline struct posix_group posix_find_group(struct posix_cursor cursor,
                                                  const struct posix_limits *limits)
{
    struct posix_group group = {.start = posix_rest(&cursor).offset};
    while (cursor.run < cursor.end) {
        const struct opal_run run = posix_rest(&cursor);
        const size_t at = (size_t)(run.offset - group.start), stride = (size_t)run.stride;
        if (run.length > limits->piece || at > group.length + limits->gap ||
            at + run.length > limits->length)
            break;
        size_t count = 1;
        if (stride > 0 && stride <= run.length + limits->gap)
            count = opal_min(run.count, (limits->length - at - run.length) / stride + 1);
        const size_t end = at + (count - 1) * stride + run.length;
        group.pieces += count;
        group.bytes += count * run.length;
        group.length = opal_max(group.length, end);
        posix_skip(&cursor, count);
    }
    return group;
}

#endif
