#include "opal/shm/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static weft_status close_and_fail(int fd, weft_status status)
{
    const int cause = errno;
    close(fd);
    errno = cause;
    return status;
}

weft_status opal_segment_create(struct opal_segment *segment, size_t size)
{
    /* Growing a file past this limit raises SIGXFSZ, also one in memory. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
        errno = EFBIG;
        return WEFT_ERR_SYSTEM;
    }
    const int fd = memfd_create("weft", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return WEFT_ERR_SYSTEM;
    if (ftruncate(fd, (off_t)size) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return close_and_fail(fd, WEFT_ERR_SYSTEM);
    return opal_segment_map(segment, fd, size);
}

weft_status opal_segment_map(struct opal_segment *segment, int fd, size_t size)
{
    /* A file that is short, or could shrink, would turn an access into SIGBUS. */
    struct stat file;
    const int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &file) != 0 ||
        (size_t)file.st_size != size) {
        errno = EINVAL;
        return close_and_fail(fd, WEFT_ERR_INVALID);
    }
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return close_and_fail(fd, WEFT_ERR_NO_MEMORY);
    *segment = (struct opal_segment){base, size, fd};
    return WEFT_OK;
}

void opal_segment_populate(void *part, size_t size)
{
#ifdef MADV_POPULATE_WRITE
    const size_t into_page = (uintptr_t)part % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)part - into_page, size + into_page, MADV_POPULATE_WRITE);
#else
    (void)part, (void)size;
#endif
}

void opal_segment_close_fd(struct opal_segment *segment)
{
    if (segment->base && segment->fd >= 0)
        close(segment->fd);
    segment->fd = -1;
}

void opal_segment_destroy(struct opal_segment *segment)
{
    opal_segment_close_fd(segment);
    if (segment->base)
        munmap(segment->base, segment->size);
    segment->base = NULL;
}
