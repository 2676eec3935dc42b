/* To be preloaded: no write to a file ends before the file "go" exists. */
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static void await_go(void)
{
    while (access("go", F_OK) != 0)
        usleep(20000);
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    await_go();
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

ssize_t pwritev(int fd, const struct iovec *iovec, int count, off_t offset)
{
    await_go();
    return syscall(SYS_pwritev, fd, iovec, count, offset, 0);
}
