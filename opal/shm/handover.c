#include "opal/shm/handover.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "opal/fd.h"

/* Bounded, so that a stranger's flood cannot keep the giver from its other work. */
enum { REQUESTS_PER_PASS = 64 };

static socklen_t address_of(const struct opal_ticket *ticket, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    const int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                                "weft-segment-%016" PRIx64, ticket->socket_name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static bool is_same(const struct opal_mac *a, const struct opal_mac *b)
{
    return sodium_memcmp(a, b, sizeof *a) == 0;
}

int opal_handover_open(struct opal_handover *handover, const struct opal_segment *segment)
{
    *handover = (struct opal_handover){0};
    opal_random(&handover->ticket, sizeof handover->ticket);
    handover->ticket.size = segment->size;
    struct sockaddr_un address;
    const socklen_t length = address_of(&handover->ticket, &address);
    handover->socket = opal_fd_socket(AF_UNIX, SOCK_DGRAM);
    if (handover->socket < 0 || bind(handover->socket, (struct sockaddr *)&address, length) != 0)
        return errno;
    return 0;
}

/* False if the reply has to wait. A taker that cannot be sent the descriptor is told so by a reply
 * without one. */
static bool reply(struct opal_handover *handover, int fd)
{
    const struct sockaddr *taker = (struct sockaddr *)&handover->taker;
    struct opal_fd_message message = {&handover->ticket.reply, sizeof(struct opal_mac), {fd}, 1};
    int error = opal_fd_send(handover->socket, &message, taker, handover->taker_length);
    if (error != 0 && error != EAGAIN) {
        message.fd_count = 0;
        error = opal_fd_send(handover->socket, &message, taker, handover->taker_length);
    }
    return error != EAGAIN;
}

void opal_handover_serve(struct opal_handover *handover, const struct opal_segment *segment)
{
    for (int i = 0; i < REQUESTS_PER_PASS; i++) {
        if (handover->taker_length == 0) {
            struct opal_mac request;
            socklen_t length = sizeof handover->taker;
            const ssize_t count = recvfrom(handover->socket, &request, sizeof request, 0,
                                           (struct sockaddr *)&handover->taker, &length);
            if (count < 0)
                return;
            if (count != sizeof request || !is_same(&request, &handover->ticket.request))
                continue;
            handover->taker_length = length;
        }
        if (!reply(handover, segment->fd))
            return;
        handover->taker_length = 0;
    }
}

int opal_handover_connect(struct opal_handover *handover, const struct opal_ticket *ticket)
{
    *handover = (struct opal_handover){.ticket = *ticket};
    struct sockaddr_un address;
    const socklen_t length = address_of(ticket, &address);
    handover->socket = opal_fd_socket(AF_UNIX, SOCK_DGRAM);
    /* Binding to the family alone has the kernel choose the name that the reply goes to. */
    if (handover->socket < 0 ||
        connect(handover->socket, (struct sockaddr *)&address, length) != 0 ||
        bind(handover->socket, (struct sockaddr *)&address, sizeof address.sun_family) != 0)
        return errno;
    return 0;
}

int opal_handover_take(struct opal_handover *handover, struct opal_segment *segment)
{
    struct opal_ticket *ticket = &handover->ticket;
    struct opal_fd_message message = {&ticket->request, sizeof ticket->request, {0}, 0};
    int error = handover->has_asked ? 0 : opal_fd_send(handover->socket, &message, NULL, 0);
    if (error != 0)
        return error;
    handover->has_asked = true;

    struct opal_mac answer;
    message = (struct opal_fd_message){&answer, sizeof answer, {0}, 1};
    error = opal_fd_receive(handover->socket, &message);
    if (error != 0)
        return error;
    if (!is_same(&answer, &ticket->reply)) {
        close(message.fds[0]);
        return EPROTO;
    }
    return opal_segment_map(segment, message.fds[0], ticket->size) == WEFT_OK ? 0 : errno;
}

void opal_handover_close(struct opal_handover *handover)
{
    if (handover->socket >= 0)
        close(handover->socket);
    handover->socket = -1;
}
