/* Files that the kernel knows: local file systems, NFS, Lustre, GPFS and the like. */
#ifndef MCA_IO_POSIX_POSIX_H
#define MCA_IO_POSIX_POSIX_H

#include "mca/io/io.h"

struct posix_file {
    struct io_storage storage;
    int fd;
    uint32_t system;         /* the kind of file system, as statfs names it */
    int64_t old_size;        /* when it was opened */
    bool can_map;            /* for writing, without a change to neighbouring bytes */
    atomic_bool is_unsynced; /* it has changed through this descriptor since the last sync */
    char *path;              /* absolute, since the program may change its directory */
};

static inline struct posix_file *posix_of(struct io_storage *storage)
{
    return opal_container_of(storage, struct posix_file, storage);
}

/* After the change, so that a sync which overlaps it does not count. */
static inline void posix_note_change(struct posix_file *file)
{
    atomic_store_explicit(&file->is_unsynced, true, memory_order_release);
}

int posix_read(struct io_storage *storage, const struct io_pieces *pieces, size_t *moved);
int posix_write(struct io_storage *storage, const struct io_pieces *pieces, size_t *moved);

/* False if `store` was cut off by a fault in a mapped file, so it must hold no lock or memory. */
bool posix_guard(void (*store)(void *argument), void *argument);

#endif
