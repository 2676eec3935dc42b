#include "test/unit/socket_faults.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sys/socket.h>

#include "opal/base.h"

_Thread_local struct socket_faults socket_faults;

size_t next_random(size_t bound)
{
    static _Thread_local uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % bound;
}

size_t count_descriptors(void)
{
    size_t count = 0;
    DIR *directory = opendir("/proc/self/fd");
    if (!directory)
        return 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

/* How many bytes this call may move; 0 interrupts it. */
static size_t allowance(void)
{
    if (socket_faults.longest == 0)
        return SIZE_MAX;
    errno = EINTR;
    return next_random(8) == 0 ? 0 : 1 + next_random(socket_faults.longest);
}

ssize_t real_send(int fd, const void *bytes, size_t length, int flags) __asm__("__real_send");
ssize_t real_recv(int fd, void *bytes, size_t length, int flags) __asm__("__real_recv");
ssize_t real_sendmsg(int fd, const struct msghdr *message, int flags) __asm__("__real_sendmsg");
ssize_t wrap_send(int fd, const void *bytes, size_t length, int flags) __asm__("__wrap_send");
ssize_t wrap_recv(int fd, void *bytes, size_t length, int flags) __asm__("__wrap_recv");
ssize_t wrap_sendmsg(int fd, const struct msghdr *message, int flags) __asm__("__wrap_sendmsg");

ssize_t wrap_send(int fd, const void *bytes, size_t length, int flags)
{
    socket_faults.writes++;
    const size_t allowed = allowance();
    return allowed ? real_send(fd, bytes, opal_min(length, allowed), flags) : -1;
}

ssize_t wrap_recv(int fd, void *bytes, size_t length, int flags)
{
    socket_faults.reads++;
    const size_t allowed = allowance();
    return allowed ? real_recv(fd, bytes, opal_min(length, allowed), flags) : -1;
}

ssize_t wrap_sendmsg(int fd, const struct msghdr *message, int flags)
{
    socket_faults.writes++;
    size_t allowed = allowance();
    if (!allowed)
        return -1;
    struct iovec parts[IOV_MAX];
    struct msghdr shorter = *message;
    shorter.msg_iov = parts;
    for (size_t i = 0; i < message->msg_iovlen; i++) {
        parts[i] = message->msg_iov[i];
        parts[i].iov_len = opal_min(parts[i].iov_len, allowed);
        allowed -= parts[i].iov_len;
    }
    return real_sendmsg(fd, &shorter, flags);
}
