/* The descriptors that the library holds for its peers. Any thread.
 *
 * A rank can have thousands of peers, but the numbers below the soft limit on open files belong to
 * the program, whose `select` takes none above 1,023. So all but the first few of ours are moved
 * above that, as far as the hard limit allows. The program's soft limit stays as it was. */
#ifndef OPAL_FD_H
#define OPAL_FD_H

#include <sys/socket.h>

#include "opal/base.h"

/* Moves a close-on-exec descriptor out of the program's way, if need be. Returns its number. */
OPAL_API int opal_fd_move_up(int fd);

/* Like socket and accept. The socket is non-blocking and has been moved up. A child loses it at
 * fork, so that it cannot hide its parent's death. Close it with `close`. */
OPAL_API int opal_fd_socket(int family, int type);
OPAL_API int opal_fd_accept(int listener);

/* Like socketpair, for a local stream. The first end is such a socket. */
int opal_fd_socket_pair(int ends[2]);

enum { OPAL_FDS_PER_MESSAGE = 4 };

/* A short message on a local socket, and the descriptors that travel with it. */
struct opal_fd_message {
    void *bytes;
    size_t length;
    int fds[OPAL_FDS_PER_MESSAGE];
    size_t fd_count;
};

/* Sends copies of the descriptors; `to` is NULL on a connected socket. Returns 0 or an errno. After
 * EAGAIN try again later: the socket is full, or this user has too many descriptors in flight. */
OPAL_API int opal_fd_send(int socket, const struct opal_fd_message *message,
                          const struct sockaddr *to, socklen_t to_length);

/* Takes a message of exactly `length` bytes and `fd_count` descriptors, which are then the
 * caller's. Returns 0 or an errno: EAGAIN if there is none yet, and EPIPE at the end of file. */
OPAL_API int opal_fd_receive(int socket, struct opal_fd_message *message);

#endif
