/* Files that the kernel knows: local file systems, NFS, Lustre, GPFS and the like. */
#ifndef MCA_IO_POSIX_POSIX_H
#define MCA_IO_POSIX_POSIX_H

#include "mca/io/io.h"

struct posix_file {
    struct io_storage storage;
    int fd;
    bool is_nfs;
    atomic_bool can_map; /* for writing, without a change to neighbouring bytes */
    char *path;          /* absolute, since the program may change its directory */
};

static inline struct posix_file *posix_of(struct io_storage *storage)
{
    return opal_container_of(storage, struct posix_file, storage);
}

int posix_read(struct io_storage *storage, const struct io_pieces *pieces, size_t *moved);
int posix_write(struct io_storage *storage, const struct io_pieces *pieces, size_t *moved);

/* A place in a list of pieces. */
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

#endif
