#include "opal/shm/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opal/fd.h"
#include "opal/lock.h"

enum {
    BUFFERS_MAX = 4096, /* each is a mapping, of which Linux gives a process 65,530 */
    /* Freed buffers are kept for reuse, since new pages cost far more than malloc's old ones. */
    IDLE_BYTES_MAX = 32 << 20,
    IDLE_BUFFERS_MAX = 16
};

struct buffer {
    char *base;
    size_t length;
    off_t offset;
    enum { LIVE, IDLE, INHERITED /* a child's copy, which is private */ } state;
    void *copy; /* during a fork, for the child; may be NULL */
    struct opal_list link;
};

/* Guards all that follows, and is held across a fork. */
static struct opal_mutex lock = OPAL_MUTEX_INIT;
static int fd = -1;
static struct stat file;
static off_t file_size;
static void *by_address; /* a tree of all buffers */
static size_t buffer_count, idle_count, idle_bytes;
static struct opal_list live = {&live, &live}, idle = {&idle, &idle}; /* the latest comes last */
static struct opal_list listeners = {&listeners, &listeners};

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static struct buffer *buffer_at(struct opal_list *link)
{
    return opal_container_of(link, struct buffer, link);
}

/* Buffers that overlap are equal. */
static int compare(const void *first, const void *second)
{
    const struct buffer *a = first, *b = second;
    return ((uintptr_t)a->base >= (uintptr_t)b->base + b->length) -
           ((uintptr_t)b->base >= (uintptr_t)a->base + a->length);
}

static struct buffer *find(const void *address)
{
    struct buffer **found =
        tfind(&(struct buffer){.base = (char *)address, .length = 1}, &by_address, compare);
    return found ? *found : NULL;
}

static void *map_private(size_t length)
{
    void *pages = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static bool map_file(const struct buffer *buffer, int sharing)
{
    return mmap(buffer->base, buffer->length, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, fd,
                buffer->offset) != MAP_FAILED;
}

static void forget(struct buffer *buffer)
{
    opal_list_remove(&buffer->link);
    tdelete(buffer, &by_address, compare);
    buffer_count--;
    free(buffer);
}

/* Forks. A child that is made without these handlers, as by _Fork, gets no buffers at all. */

/* Only the pages that have been touched. They come from the file, since the program may have made
 * some of its own unreadable. */
static void *copy_for_child(const struct buffer *buffer)
{
    char *copy = map_private(buffer->length);
    const off_t end = buffer->offset + (off_t)buffer->length;
    for (off_t at = buffer->offset; copy && (at = lseek(fd, at, SEEK_DATA)) >= 0 && at < end;) {
        const off_t hole = lseek(fd, at, SEEK_HOLE), stop = hole > at && hole < end ? hole : end;
        const ssize_t copied = pread(fd, copy + (at - buffer->offset), (size_t)(stop - at), at);
        if (copied <= 0) {
            munmap(copy, buffer->length);
            return NULL;
        }
        at += copied;
    }
    return copy;
}

/* The child inherits the mapping, so that nothing else can take its addresses meanwhile. */
static void before_fork(void)
{
    opal_lock(&lock);
    opal_list_for_each (link, &live) {
        struct buffer *buffer = buffer_at(link);
        buffer->copy = copy_for_child(buffer);
        madvise(buffer->base, buffer->length, MADV_DOFORK);
    }
}

static void after_fork_in_parent(void)
{
    const int cause = errno;
    opal_list_for_each (link, &live) {
        const struct buffer *buffer = buffer_at(link);
        madvise(buffer->base, buffer->length, MADV_DONTFORK);
        if (buffer->copy)
            munmap(buffer->copy, buffer->length);
    }
    opal_unlock(&lock);
    errno = cause;
}

/* Without memory for a copy, the child still sees the parent's later writes to the pages that it
 * has not written itself. */
static void after_fork_in_child(void)
{
    for (struct opal_list *link; (link = opal_list_pop(&live));) {
        struct buffer *buffer = buffer_at(link);
        buffer->state = INHERITED;
        if ((!buffer->copy || mremap(buffer->copy, buffer->length, buffer->length,
                                     MREMAP_MAYMOVE | MREMAP_FIXED, buffer->base) == MAP_FAILED) &&
            !map_file(buffer, MAP_PRIVATE))
            mprotect(buffer->base, buffer->length, PROT_READ);
    }
    opal_list_for_each (link, &idle)
        forget(buffer_at(link));
    idle_count = idle_bytes = 0;
    opal_list_init(&listeners);
    if (fd >= 0)
        close(fd);
    fd = -1;
    opal_unlock(&lock);
}

static bool has_fork_handlers;

/* Handlers that are registered earlier run between ours, where the copy misses their writes and a
 * child still has its parent's pages. So ours must come before the program's. */
__attribute__((constructor)) static void watch_forks(void)
{
    has_fork_handlers = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

/* Allocating */

/* It is opened outside the lock: a fork takes that of opal/fd.h and ours in either order. */
static int open_file(void)
{
    const int made = memfd_create("weft-heap", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (made < 0 || fcntl(made, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0)
        return made < 0 ? made : opal_fd_move_up(made);
    close(made);
    return -1;
}

static bool has_file(void)
{
    if (fd >= 0 || !has_fork_handlers)
        return fd >= 0;
    opal_unlock(&lock);
    const int made = open_file();
    opal_lock(&lock);
    if (made >= 0 && fd < 0 && fstat(made, &file) == 0) {
        fd = made;
        file_size = 0;
    } else if (made >= 0) {
        close(made);
    }
    return fd >= 0;
}

static bool grow_file(size_t length)
{
    /* Growing a file past this limit raises SIGXFSZ, also one in memory. */
    struct rlimit limit;
    off_t size;
    if (__builtin_add_overflow(file_size, length, &size) || getrlimit(RLIMIT_FSIZE, &limit) != 0 ||
        limit.rlim_cur < (rlim_t)size || ftruncate(fd, size) != 0)
        return false;
    file_size = size;
    return true;
}

/* Private pages hold the addresses at first. The kernel refuses those if they could never be
 * backed, which it does not check for a file's. */
static char *reserve(size_t length, size_t alignment)
{
    const size_t slack = alignment - page_size();
    char *pages = map_private(length + slack);
    if (!pages)
        return NULL;
    const size_t before = opal_align_up((uintptr_t)pages, alignment) - (uintptr_t)pages;
    if (before > 0)
        munmap(pages, before);
    if (before < slack)
        munmap(pages + before + length, slack - before);
    return pages + before;
}

static struct buffer *create(size_t length, size_t alignment)
{
    struct buffer *buffer =
        has_file() && buffer_count < BUFFERS_MAX ? malloc(sizeof *buffer) : NULL;
    if (!buffer)
        return NULL;
    *buffer =
        (struct buffer){.base = reserve(length, alignment), .length = length, .offset = file_size};
    if (buffer->base && grow_file(length) && map_file(buffer, MAP_SHARED) &&
        madvise(buffer->base, length, MADV_DONTFORK) == 0 &&
        tsearch(buffer, &by_address, compare)) {
        buffer_count++;
        return buffer;
    }
    if (buffer->base)
        munmap(buffer->base, length);
    free(buffer);
    return NULL;
}

static void end_idleness(struct buffer *buffer)
{
    opal_list_remove(&buffer->link);
    idle_count--;
    idle_bytes -= buffer->length;
}

static struct buffer *reuse(size_t length, size_t alignment)
{
    for (struct opal_list *link = idle.prev; link != &idle; link = link->prev) {
        struct buffer *buffer = buffer_at(link);
        if (buffer->length >= length && buffer->length / 2 < length &&
            (uintptr_t)buffer->base % alignment == 0) {
            end_idleness(buffer);
            return buffer;
        }
    }
    return NULL;
}

void *opal_heap_allocate(size_t size, size_t alignment)
{
    if (size > PTRDIFF_MAX / 2 || alignment > PTRDIFF_MAX / 2)
        return NULL;
    const size_t length = opal_align_up(opal_max(size, 1), page_size());
    alignment = opal_max(alignment, page_size());
    opal_lock(&lock);
    struct buffer *buffer = reuse(length, alignment);
    if (!buffer)
        buffer = create(length, alignment);
    if (buffer) {
        buffer->state = LIVE;
        opal_list_append(&live, &buffer->link);
    }
    void *base = buffer ? buffer->base : NULL;
    opal_unlock(&lock);
    return base;
}

/* Freeing */

static void destroy(struct buffer *buffer)
{
    opal_list_for_each (link, &listeners) {
        struct opal_heap_listener *listener =
            opal_container_of(link, struct opal_heap_listener, link);
        listener->released(listener, (uintptr_t)buffer->base,
                           (uintptr_t)buffer->base + buffer->length);
    }
    munmap(buffer->base, buffer->length);
    if (buffer->state != INHERITED)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, buffer->offset,
                  (off_t)buffer->length);
    forget(buffer);
}

static void keep_idle(struct buffer *buffer)
{
    buffer->state = IDLE;
    opal_list_remove(&buffer->link);
    opal_list_append(&idle, &buffer->link);
    idle_count++;
    idle_bytes += buffer->length;
    while (idle_count > IDLE_BUFFERS_MAX || idle_bytes > IDLE_BYTES_MAX) {
        struct buffer *oldest = buffer_at(opal_list_pop(&idle));
        end_idleness(oldest);
        destroy(oldest);
    }
}

weft_status opal_heap_free(void *base)
{
    weft_status status = WEFT_OK;
    opal_lock(&lock);
    struct buffer *buffer = find(base);
    if (!buffer)
        status = WEFT_ERR_NOT_FOUND;
    else if (buffer->base != base || buffer->state == IDLE)
        status = WEFT_ERR_INVALID;
    else if (buffer->state == LIVE && buffer->length <= IDLE_BYTES_MAX)
        keep_idle(buffer);
    else
        destroy(buffer);
    opal_unlock(&lock);
    return status;
}

/* Sharing */

bool opal_heap_describe(const void *base, size_t length, struct opal_heap_extent *extent)
{
    opal_lock(&lock);
    const struct buffer *buffer = find(base);
    const size_t into = buffer ? (size_t)((const char *)base - buffer->base) : 0;
    const bool is_held = buffer && buffer->state == LIVE && length <= buffer->length - into;
    if (is_held)
        *extent = (struct opal_heap_extent){(uint32_t)file.st_dev, (uint32_t)fd,
                                            file.st_ino,           (uint64_t)buffer->offset,
                                            buffer->length,        (uintptr_t)buffer->base};
    opal_unlock(&lock);
    return is_held;
}

bool opal_heap_locate(const void *base, size_t length, struct opal_heap_place *place)
{
    struct opal_heap_extent extent;
    if (!opal_heap_describe(base, length, &extent))
        return false;
    *place = (struct opal_heap_place){extent.device, extent.inode,
                                      extent.offset + ((uintptr_t)base - extent.base), getpid(),
                                      (int32_t)extent.fd};
    return true;
}

static bool holds(const struct stat *found, const struct opal_heap_place *place, size_t length)
{
    return found->st_dev == place->device && found->st_ino == place->inode &&
           place->offset <= (uint64_t)found->st_size &&
           length <= (uint64_t)found->st_size - place->offset;
}

/* The PID may be another namespace's, and so name a stranger. Merely opening one of its devices
 * could have an effect, hence the first look. */
static int open_place(const struct opal_heap_place *place, size_t length)
{
    char path[64];
    struct stat found;
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)place->pid, (int)place->fd);
    if (stat(path, &found) != 0 || !holds(&found, place, length))
        return -1;
    const int opened = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (opened < 0 || (fstat(opened, &found) == 0 && holds(&found, place, length)))
        return opened;
    close(opened);
    return -1;
}

bool opal_heap_map(const struct opal_heap_place *place, size_t length, struct opal_heap_view *view)
{
    const int opened = open_place(place, length);
    if (opened < 0)
        return false;
    const size_t into_page = place->offset % page_size();
    char *pages = mmap(NULL, into_page + length, PROT_READ | PROT_WRITE, MAP_SHARED, opened,
                       (off_t)(place->offset - into_page));
    close(opened);
    if (pages == MAP_FAILED)
        return false;
    madvise(pages, into_page + length, MADV_DONTFORK);
    *view = (struct opal_heap_view){pages + into_page, length};
    return true;
}

void opal_heap_unmap(struct opal_heap_view *view)
{
    const size_t into_page = (uintptr_t)view->base % page_size();
    if (view->base)
        munmap(view->base - into_page, into_page + view->length);
    view->base = NULL;
}

void opal_heap_listen(struct opal_heap_listener *listener)
{
    opal_lock(&lock);
    opal_list_append(&listeners, &listener->link);
    opal_unlock(&lock);
}

void opal_heap_stop_listening(struct opal_heap_listener *listener)
{
    opal_lock(&lock);
    opal_list_remove(&listener->link);
    opal_unlock(&lock);
}
