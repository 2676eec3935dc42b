/* PMIx has no hook for screening its callers. So the program defines listen and accept, and libpmix
 * binds to those in place of the C library's. */
#include "orte/daemon/screen.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "orte/daemon/child.h"
#include "orte/daemon/daemon.h"

enum {
    HELLO_MAX = 4096,
    SILENCE_SECONDS = 24 * 3600, /* the kernel cuts it down to its own limit */
    /* How long a caller that has sent nothing may hold up the listener. The kernel passes one on
     * only when its queue of them is full. */
    OVERFLOW_WAIT_MS = 100,
    REST_MS = 50
};

OPAL_API int orte_screen_listen(int fd, int backlog) __asm__("listen");
OPAL_API int orte_screen_accept(int listener, struct sockaddr *address,
                                socklen_t *length) __asm__("accept");

static bool is_started;

void orte_screen_start(void)
{
    is_started = true;
}

int orte_screen_listen(int fd, int backlog)
{
    /* Silent callers stay with the kernel, where they cost us neither time nor a descriptor. */
    const int seconds = SILENCE_SECONDS;
    if (is_started)
        (void)setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
    return (int)syscall(SYS_listen, fd, is_started ? INT_MAX : backlog);
}

/* A client's first message names its namespace, and leaves in one write. */
static bool knows_namespace(int fd)
{
    char hello[HELLO_MAX];
    const char *nspace = orte_daemon.terms.nspace;
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, OVERFLOW_WAIT_MS);
    const ssize_t length = recv(fd, hello, sizeof hello, MSG_PEEK | MSG_DONTWAIT);
    return length > 0 && memmem(hello, (size_t)length, nspace, strlen(nspace));
}

/* PMIx would stop listening, and leave the ranks waiting in MPI_Init. */
static void report_shortage(int error)
{
    static bool is_reported;
    if (!is_reported)
        orte_fail(ORTE_EXIT_FAILURE, "the PMIx server on %s cannot take a rank's connection: %s.%s",
                  orte_host_name(orte_daemon.host), strerror(error), orte_advice_on(error));
    is_reported = true;
    poll(NULL, 0, REST_MS);
}

int orte_screen_accept(int listener, struct sockaddr *address, socklen_t *length)
{
    /* A rank that is started later must not inherit an earlier one's connection. */
    const int fd = accept4(listener, address, length, SOCK_CLOEXEC);
    if (!is_started || (fd >= 0 && knows_namespace(fd)))
        return fd;
    if (fd >= 0)
        close(fd);
    else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
        report_shortage(errno);
    errno = EAGAIN;
    return -1;
}
