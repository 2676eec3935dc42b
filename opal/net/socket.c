#include "opal/net/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44 /* Linux 6.15; older kernels refuse it */
#endif

enum { PROBES_PER_TIMEOUT = 5, PROBE_INTERVAL_MAX = 120, PROBES_MAX = 127 };

static ssize_t outcome(ssize_t count)
{
    if (count >= 0)
        return count;
    return errno == EAGAIN ? 0 : -errno;
}

ssize_t opal_socket_send(int fd, const void *bytes, size_t length)
{
    return outcome(TEMP_FAILURE_RETRY(send(fd, bytes, length, MSG_NOSIGNAL)));
}

ssize_t opal_socket_send_parts(int fd, const struct iovec *parts, size_t count)
{
    const struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
    return outcome(TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL)));
}

ssize_t opal_socket_receive(int fd, void *bytes, size_t length)
{
    const ssize_t count = TEMP_FAILURE_RETRY(recv(fd, bytes, length, 0));
    return count == 0 ? -EPIPE : outcome(count);
}

const char *opal_socket_error_text(int error)
{
    switch (error) {
    case EPIPE:
        return "closed by the other end";
    case EMFILE:
        return "too many open files here (raise ulimit -n and ulimit -Hn)";
    default:
        return strerror(error);
    }
}

/* Each option only tunes, so a socket that refuses one still works. */
static void set_option(int fd, int level, int option, int value)
{
    (void)setsockopt(fd, level, option, &value, sizeof value);
}

void opal_socket_no_delay(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

void opal_socket_keep_alive(int fd, double timeout)
{
    const double wanted = timeout > 0 ? timeout / PROBES_PER_TIMEOUT : PROBE_INTERVAL_MAX;
    const int interval = wanted < 1                    ? 1
                         : wanted > PROBE_INTERVAL_MAX ? PROBE_INTERVAL_MAX
                                                       : (int)wanted;
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, interval);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, PROBES_MAX);
    /* Keepalive rests while a window is full, and the probes that replace it back off. */
    set_option(fd, IPPROTO_TCP, TCP_RTO_MAX_MS, interval * 1000);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, timeout > 0);
}

bool opal_socket_is_silent(int fd, double timeout)
{
    struct tcp_info info;
    socklen_t length = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0)
        return false;
    const size_t quiet_ms = opal_min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv);
    /* The latest try may still be under way, so it takes two. */
    const bool unanswered = info.tcpi_probes >= 2 ||
                            (info.tcpi_retransmits >= 2 && info.tcpi_last_data_sent < quiet_ms);
    return unanswered && (double)quiet_ms >= 0.7 * timeout * 1000;
}

struct opal_sockaddr_text opal_sockaddr_text(const struct opal_sockaddr *address)
{
    struct opal_sockaddr_text result = {"the local socket"};
    char host[INET6_ADDRSTRLEN + 4];
    char port[sizeof "65535"];
    if (address->storage.ss_family == AF_UNIX)
        return result;
    if (getnameinfo((const struct sockaddr *)&address->storage, address->length, host, sizeof host,
                    port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return (struct opal_sockaddr_text){"an unknown address"};
    /* A listener for both families sees IPv4 peers behind this prefix. */
    static const char mapped[] = "::ffff:";
    const size_t skip = strncmp(host, mapped, strlen(mapped)) == 0 ? strlen(mapped) : 0;
    snprintf(result.text, sizeof result.text, "%s port %s", host + skip, port);
    return result;
}

struct opal_sockaddr_text opal_socket_peer_text(int fd)
{
    struct opal_sockaddr address = {.length = sizeof address.storage};
    if (getpeername(fd, (struct sockaddr *)&address.storage, &address.length) != 0)
        address.length = 0;
    return opal_sockaddr_text(&address);
}
