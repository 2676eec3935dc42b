/* Non-blocking stream sockets, without EINTR or SIGPIPE. Any thread. */
#ifndef OPAL_NET_SOCKET_H
#define OPAL_NET_SOCKET_H

#include <errno.h>
#include <sys/socket.h>

#include "opal/base.h"

/* AF_INET, AF_INET6 or AF_UNIX. */
struct opal_sockaddr {
    socklen_t length;
    struct sockaddr_storage storage;
};

/* These three return the bytes moved, 0 if the socket is not ready, or a negative errno. End of
 * file is -EPIPE. The length is above zero. */
OPAL_API ssize_t opal_socket_send(int fd, const void *bytes, size_t length);
OPAL_API ssize_t opal_socket_send_parts(int fd, const struct iovec *parts, size_t count);
OPAL_API ssize_t opal_socket_receive(int fd, void *bytes, size_t length);

/* Like strerror, in words that suit a connection. */
OPAL_API const char *opal_socket_error_text(int error);

/* Turns off Nagle's algorithm. */
OPAL_API void opal_socket_no_delay(int fd);

/* Has the kernel probe a TCP peer often enough for opal_socket_is_silent; 0 stops it. */
OPAL_API void opal_socket_keep_alive(int fd, double timeout);

/* True if the peer's kernel has left data or probes unanswered for most of `timeout`. That of a
 * stopped process still answers, also with its window full; TCP_USER_TIMEOUT would call it dead. */
OPAL_API bool opal_socket_is_silent(int fd, double timeout);

struct opal_sockaddr_text {
    char text[64];
};

/* "10.0.0.1 port 5000", for messages. */
OPAL_API struct opal_sockaddr_text opal_sockaddr_text(const struct opal_sockaddr *address);
OPAL_API struct opal_sockaddr_text opal_socket_peer_text(int fd);

#endif
