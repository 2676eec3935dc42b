/* Opening a file, the rules of its file system, and everything but reads and writes. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "mca/base/mca.h"
#include "mca/io/posix/posix.h"

static const struct io_ops ops;

/* For a system call that gives 0 or -1. */
#define ERROR_OF(call) (TEMP_FAILURE_RETRY(call) < 0 ? errno : 0)

/* Programs written for ROMIO say "lustre:/scratch/x". Otherwise a colon is part of the name. */
static const char *without_prefix(const char *path)
{
    static const char *const prefixes[] = {"ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:"};
    for (size_t i = 0; i < opal_count_of(prefixes); i++) {
        const size_t length = strlen(prefixes[i]);
        if (!strncmp(path, prefixes[i], length) && path[length] == '/' && access(prefixes[i], F_OK))
            return path + length;
    }
    return path;
}

static char *absolute_path(const char *path)
{
    char *directory = *path == '/' ? NULL : getcwd(NULL, 0), *whole;
    if (asprintf(&whole, "%s%s%s", directory ? directory : "", directory ? "/" : "", path) < 0)
        whole = NULL;
    free(directory);
    return whole;
}

/* An NFS client remembers that a name was missing, until it asks about the folder again. */
static void refresh_folder(const char *path)
{
    char *copy = strdup(path);
    struct statx about;
    if (copy)
        statx(AT_FDCWD, dirname(copy), AT_STATX_FORCE_SYNC, STATX_MTIME, &about);
    free(copy);
}

static int open_path(const char *path, int flags, mode_t permissions)
{
    const int fd = (int)TEMP_FAILURE_RETRY(open(path, flags | O_CLOEXEC, permissions));
    if (fd >= 0 || errno != ENOENT)
        return fd;
    refresh_folder(path);
    return (int)TEMP_FAILURE_RETRY(open(path, flags | O_CLOEXEC, permissions));
}

/* Each of these keeps one copy of a page for all processes, and writes it back itself. */
static bool has_plain_page_cache(uint32_t system)
{
    static const uint32_t kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC};
    for (size_t i = 0; i < opal_count_of(kinds); i++)
        if (system == kinds[i])
            return true;
    return false;
}

/* An NFS client keeps pages that other hosts have changed while it has the file open for writing,
 * or if the time stamp has not moved. */
static void forget_pages(const struct posix_file *file)
{
    if (file->system == NFS_SUPER_MAGIC)
        posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
}

static int learn_rules(struct posix_file *file, int flags)
{
    struct statx about = {0};
    struct statfs system;
    if (statx(file->fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &about) ||
        TEMP_FAILURE_RETRY(fstatfs(file->fd, &system)))
        return errno;
    if (S_ISDIR(about.stx_mode))
        return EISDIR;
    const int opened = fcntl(file->fd, F_GETFL);
    file->system = S_ISREG(about.stx_mode) ? (uint32_t)system.f_type : 0;
    file->old_size = (int64_t)about.stx_size;
    const bool is_local = has_plain_page_cache(file->system);
    /* The disks of hosts that were set up alike use the same numbers. */
    const uint64_t birth = is_local ? about.stx_btime.tv_nsec : 0;
    file->storage = (struct io_storage){.ops = &ops,
                                        .identity = about.stx_ino ^ birth << 32,
                                        .block_size = about.stx_blksize,
                                        .is_local = is_local};
    atomic_init(&file->is_unsynced, flags & O_CREAT);
    file->can_map = is_local && (opened & O_ACCMODE) == O_RDWR;
    forget_pages(file);
    /* An NFS client widens a write to the whole of a cached page, over what other hosts have
     * written there. Past the cache it needs no lock, no mount option and no alignment. */
    if (file->system == NFS_SUPER_MAGIC && (flags & O_ACCMODE) != O_RDONLY)
        return ERROR_OF(fcntl(file->fd, F_SETFL, opened | O_DIRECT));
    return 0;
}

static int close_file(struct io_storage *storage)
{
    struct posix_file *file = posix_of(storage);
    const int error = file->fd >= 0 && close(file->fd) && errno != EINTR ? errno : 0;
    free(file->path);
    free(file);
    return error;
}

static int open_file(const char *path, int flags, mode_t permissions, struct io_storage **storage)
{
    struct posix_file *file = calloc(1, sizeof *file);
    if (!file)
        return ENOMEM;
    path = without_prefix(path);
    /* A mapping needs the right to read, which the file may not grant. */
    const bool only_writes = (flags & O_ACCMODE) == O_WRONLY;
    file->fd = open_path(path, only_writes ? (flags & ~O_ACCMODE) | O_RDWR : flags, permissions);
    if (file->fd < 0 && errno == EACCES && only_writes)
        file->fd = open_path(path, flags, permissions);
    int error = file->fd < 0 ? errno : learn_rules(file, flags);
    if (!error && !(file->path = absolute_path(path)))
        error = ENOMEM;
    if (error)
        close_file(&file->storage);
    else
        *storage = &file->storage;
    return error;
}

static int remove_path(const char *path)
{
    return ERROR_OF(unlink(without_prefix(path)));
}

static int unlink_file(struct io_storage *storage)
{
    return ERROR_OF(unlink(posix_of(storage)->path));
}

/* An NFS client would otherwise answer from its cache. */
static int get_size(struct io_storage *storage, int64_t *size)
{
    struct statx about = {0};
    const int error = ERROR_OF(statx(posix_of(storage)->fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC,
                                     STATX_SIZE | STATX_MTIME, &about));
    *size = (int64_t)about.stx_size;
    return error;
}

static int resize(struct io_storage *storage, int64_t size)
{
    const int error = ERROR_OF(ftruncate(posix_of(storage)->fd, size));
    posix_note_change(posix_of(storage));
    return error;
}

/* Where the file system cannot reserve, zeros are appended. posix_fallocate would also write into
 * the bytes that exist. */
static int reserve(struct io_storage *storage, int64_t size)
{
    enum { ZEROS = 1 << 20 };
    int error = size > 0 ? ERROR_OF(fallocate(posix_of(storage)->fd, 0, 0, size)) : 0;
    posix_note_change(posix_of(storage));
    if (error != EOPNOTSUPP)
        return error;
    int64_t end;
    char *zeros = calloc(1, ZEROS);
    for (error = zeros ? get_size(storage, &end) : ENOMEM; !error && end < size; end += ZEROS) {
        const struct opal_run run = {end, 0, opal_min((size_t)(size - end), ZEROS), 1};
        error = posix_write(storage, &(struct io_pieces){&run, 1, zeros}, &(size_t){0});
    }
    free(zeros);
    return error;
}

/* ext4 otherwise books each new block as it is written, which takes a third of the time. */
static void expect(struct io_storage *storage, int64_t start, int64_t end)
{
    enum { LENGTH_MIN = 1 << 20 };
    const struct posix_file *file = posix_of(storage);
    if (file->system == EXT4_SUPER_MAGIC && end - start >= LENGTH_MIN)
        fallocate(file->fd, FALLOC_FL_KEEP_SIZE, start, end - start);
}

/* Even with nothing to write, fdatasync waits for the disk, and programs sync twice in a row. */
static int sync_file(struct io_storage *storage)
{
    struct posix_file *file = posix_of(storage);
    const bool has_changed =
        atomic_exchange_explicit(&file->is_unsynced, false, memory_order_acquire);
    const int error = has_changed ? ERROR_OF(fdatasync(file->fd)) : 0;
    if (error)
        posix_note_change(file);
    forget_pages(file);
    if (!error && file->system == NFS_SUPER_MAGIC)
        return get_size(storage, &(int64_t){0});
    return error == EINVAL ? 0 : error; /* a device, such as /dev/null */
}

/* These locks belong to the descriptor, so closing another for the same file does not drop them. */
static int lock_range(struct io_storage *storage, enum io_lock lock, int64_t start, int64_t end)
{
    static const short types[] = {[IO_UNLOCKED] = F_UNLCK,
                                  [IO_LOCK_SHARED] = F_RDLCK,
                                  [IO_LOCK_EXCLUSIVE] = F_WRLCK,
                                  [IO_LOCK_IF_FREE] = F_WRLCK};
    const struct flock range = {
        .l_type = types[lock], .l_whence = SEEK_SET, .l_start = start, .l_len = end - start};
    const int command = lock == IO_LOCK_IF_FREE ? F_OFD_SETLK : F_OFD_SETLKW;
    const int error = ERROR_OF(fcntl(posix_of(storage)->fd, command, &range));
    return error == EACCES && lock == IO_LOCK_IF_FREE ? EAGAIN : error;
}

static const struct io_ops ops = {.open = open_file,
                                  .remove = remove_path,
                                  .close = close_file,
                                  .unlink = unlink_file,
                                  .read = posix_read,
                                  .write = posix_write,
                                  .expect = expect,
                                  .size = get_size,
                                  .resize = resize,
                                  .reserve = reserve,
                                  .sync = sync_file,
                                  .lock = lock_range};

MCA_COMPONENT(io, posix, .priority = 10, .ops = &ops);
