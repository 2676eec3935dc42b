/* Passes a segment to other processes of the host, as a descriptor over an abstract socket. That
 * works across every kind of namespace but the network's, and needs no access to /proc.
 *
 * The giver sends a ticket to the takers by other means. Each sends the ticket's request to the
 * giver's socket, and gets back its reply with the descriptor. Both are secrets, so a stranger can
 * neither get the segment nor pass off one of its own. No call blocks. Any thread, on a handover of
 * its own. */
#ifndef OPAL_SHM_HANDOVER_H
#define OPAL_SHM_HANDOVER_H

#include <sys/socket.h>
#include <sys/un.h>

#include "opal/name.h"
#include "opal/shm/segment.h"

struct opal_ticket {
    uint64_t socket_name;
    uint64_t size; /* of the segment */
    struct opal_mac request, reply;
};

struct opal_handover {
    int socket; /* -1 if there is none */
    struct opal_ticket ticket;
    bool has_asked;           /* the taker's */
    struct sockaddr_un taker; /* the giver's: who is still owed a reply, */
    socklen_t taker_length;   /* unless this is 0 */
};

/* The giver's side. `open` fills in the ticket, and returns 0 or an errno. Then call `serve` until
 * every taker is known to be through. */
OPAL_API int opal_handover_open(struct opal_handover *handover, const struct opal_segment *segment);
OPAL_API void opal_handover_serve(struct opal_handover *handover,
                                  const struct opal_segment *segment);

/* The taker's side. Both return 0 or an errno; call `take` for as long as it gives EAGAIN. */
OPAL_API int opal_handover_connect(struct opal_handover *handover,
                                   const struct opal_ticket *ticket);
OPAL_API int opal_handover_take(struct opal_handover *handover, struct opal_segment *segment);

/* After `open` or `connect`, whatever their result. */
OPAL_API void opal_handover_close(struct opal_handover *handover);

#endif
