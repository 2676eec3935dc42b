#include "opal/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int opal_write_all(int fd, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        const ssize_t written = write(fd, (const char *)data + done, length - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

size_t opal_read_small_file(char *text, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    const bool fits = vsnprintf(path, sizeof path, path_format, arguments) < (int)sizeof path;
    va_end(arguments);

    text[0] = '\0';
    const int fd = fits ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return 0;
    const ssize_t got = TEMP_FAILURE_RETRY(read(fd, text, size - 1));
    close(fd);
    const size_t length = got > 0 ? (size_t)got : 0;
    text[length] = '\0';
    return length;
}

pid_t opal_parent_of(pid_t process)
{
    char line[256];
    opal_read_small_file(line, sizeof line, "/proc/%d/stat", (int)process);
    /* "pid (command) S parent ..." */
    const char *command_end = strrchr(line, ')');
    if (!command_end || strlen(command_end) < sizeof ") S ")
        return 0;
    return (pid_t)strtol(command_end + strlen(") S "), NULL, 10);
}

sigset_t opal_block_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

void opal_restore_signals(const sigset_t *mask)
{
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

void opal_set_short_slice(bool is_short)
{
    enum { SHORTEST_SLICE_NS = 100 * 1000, USUAL_SLICE = 0 };
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0}; /* struct sched_attr, which the C library does not declare */
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = is_short ? SHORTEST_SLICE_NS : USUAL_SLICE;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}
