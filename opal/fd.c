#include "opal/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opal/lock.h"

/* Lower numbers stay, since the kernel takes milliseconds to enlarge a threaded process's table. */
enum { UNMOVED_MAX = 64 };

/* Held across a fork, so that a child inherits neither a raised limit nor an unlisted socket. */
static struct opal_mutex lock = OPAL_MUTEX_INIT;

/* The inode of the last socket that we made with each number. The number may since have been closed
 * and given to the program, but then the inode differs. */
static ino_t *inodes;
static size_t inode_count;

static ino_t inode_of_socket(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

static void before_fork(void)
{
    opal_lock(&lock);
}

static void after_fork_in_parent(void)
{
    opal_unlock(&lock);
}

static void after_fork_in_child(void)
{
    for (size_t fd = 0; fd < inode_count; fd++)
        if (inodes[fd] && inodes[fd] == inode_of_socket((int)fd))
            close((int)fd);
    opal_unlock(&lock);
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    opal_lock(&lock);
}

/* Raises the soft limit for one system call; descriptors above the limit stay usable afterwards. It
 * stops one short of the hard limit, to tell our value from one that the program sets meanwhile. */
static bool raise_limit(struct rlimit *before)
{
    return getrlimit(RLIMIT_NOFILE, before) == 0 && before->rlim_cur + 1 < before->rlim_max &&
           prlimit(0, RLIMIT_NOFILE, &(struct rlimit){before->rlim_max - 1, before->rlim_max},
                   before) == 0;
}

static void restore_limit(const struct rlimit *before)
{
    struct rlimit found;
    if (prlimit(0, RLIMIT_NOFILE, before, &found) == 0 && found.rlim_cur != before->rlim_max - 1)
        setrlimit(RLIMIT_NOFILE, &found);
}

static int move_up(int fd)
{
    struct rlimit limit;
    if (fd >= FD_SETSIZE || getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
        (size_t)fd < opal_min(UNMOVED_MAX, limit.rlim_cur / 2))
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, FD_SETSIZE);
    if (moved < 0 && raise_limit(&limit)) {
        moved = fcntl(fd, F_DUPFD_CLOEXEC, FD_SETSIZE);
        if (moved < 0)
            moved = fcntl(fd, F_DUPFD_CLOEXEC, (int)limit.rlim_cur);
        restore_limit(&limit);
    }
    if (moved < 0)
        return fd;
    close(fd);
    return moved;
}

int opal_fd_move_up(int fd)
{
    enter();
    const int moved = move_up(fd);
    opal_unlock(&lock);
    return moved;
}

/* Takes the result of socket or accept4, and gives it back moved and listed. */
static int keep_socket(int fd)
{
    if (fd < 0)
        return fd;
    fd = move_up(fd);
    if ((size_t)fd >= inode_count) {
        const size_t count = opal_max(UNMOVED_MAX, 2 * (size_t)fd);
        ino_t *larger = realloc(inodes, count * sizeof *larger);
        if (!larger) {
            close(fd);
            errno = ENOMEM;
            return -1;
        }
        memset(larger + inode_count, 0, (count - inode_count) * sizeof *larger);
        inodes = larger;
        inode_count = count;
    }
    inodes[fd] = inode_of_socket(fd);
    return fd;
}

int opal_fd_socket(int family, int type)
{
    enter();
    const int fd = keep_socket(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    opal_unlock(&lock);
    return fd;
}

int opal_fd_accept(int listener)
{
    enter();
    const int fd = keep_socket(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    opal_unlock(&lock);
    return fd;
}

int opal_fd_socket_pair(int ends[2])
{
    enter();
    int result = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends);
    if (result == 0 && (ends[0] = keep_socket(ends[0])) < 0) {
        close(ends[1]);
        result = -1;
    }
    opal_unlock(&lock);
    return result;
}

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(OPAL_FDS_PER_MESSAGE * sizeof(int))];
};

static int send_whole(int socket, const struct msghdr *header)
{
    const ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, header, MSG_NOSIGNAL));
    return sent < 0 ? errno : (size_t)sent == header->msg_iov->iov_len ? 0 : EPROTO;
}

int opal_fd_send(int socket, const struct opal_fd_message *message, const struct sockaddr *to,
                 socklen_t to_length)
{
    const size_t fd_bytes = message->fd_count * sizeof(int);
    union rights rights = {.space = {0}};
    rights.header.cmsg_len = CMSG_LEN(fd_bytes);
    rights.header.cmsg_level = SOL_SOCKET;
    rights.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&rights.header), message->fds, fd_bytes);
    const struct msghdr header = {.msg_name = (struct sockaddr *)to,
                                  .msg_namelen = to_length,
                                  .msg_iov = &(struct iovec){message->bytes, message->length},
                                  .msg_iovlen = 1,
                                  .msg_control = &rights,
                                  .msg_controllen = fd_bytes ? CMSG_SPACE(fd_bytes) : 0};
    int error = send_whole(socket, &header);
    if (error != ETOOMANYREFS)
        return error;
    /* The kernel holds the descriptors in flight of all the user's processes to our soft limit. */
    struct rlimit limit;
    enter();
    if (raise_limit(&limit)) {
        error = send_whole(socket, &header);
        restore_limit(&limit);
    }
    opal_unlock(&lock);
    return error == ETOOMANYREFS ? EAGAIN : error;
}

int opal_fd_receive(int socket, struct opal_fd_message *message)
{
    union rights rights;
    struct msghdr header = {.msg_iov = &(struct iovec){message->bytes, message->length},
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = sizeof rights};
    const ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
    if (length <= 0)
        return length < 0 ? errno : EPIPE;
    size_t count = 0;
    if (CMSG_FIRSTHDR(&header) && rights.header.cmsg_type == SCM_RIGHTS) {
        count =
            opal_min((rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int), OPAL_FDS_PER_MESSAGE);
        memcpy(message->fds, CMSG_DATA(&rights.header), count * sizeof(int));
    }
    if ((size_t)length == message->length && count == message->fd_count)
        return 0;
    for (size_t i = 0; i < count; i++)
        close(message->fds[i]);
    return header.msg_flags & MSG_CTRUNC ? EMFILE : EPROTO;
}
