#include "mca/oob/tcp/link.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "mca/oob/tcp/wire.h"

enum { READ_BYTES = 60 * 1024, WRITE_PARTS = 64 };

/* Returns the socket, for the caller to close, or -1. */
static int release(struct link *link)
{
    if (link->readable)
        event_free(link->readable);
    if (link->writable)
        event_free(link->writable);
    if (link->input)
        evbuffer_free(link->input);
    if (link->output)
        evbuffer_free(link->output);
    link->readable = link->writable = NULL;
    link->input = link->output = NULL;
    const bool was_up = link->state == LINK_UP;
    if (was_up)
        link->channel->links_up--;
    link->state = LINK_LOST;
    return was_up ? link->fd : -1;
}

struct link *link_create(struct channel *channel, struct opal_name name)
{
    struct link *link = malloc(sizeof *link);
    if (!link)
        return NULL;
    *link = (struct link){
        .name = name, .channel = channel, .input = evbuffer_new(), .output = evbuffer_new()};
    if (link->input && link->output)
        return link;
    link_free(link);
    return NULL;
}

void link_free(void *link)
{
    const int fd = release(link);
    if (fd >= 0)
        close(fd);
    free(link);
}

void link_lose(struct link *link, weft_status status, const char *format, ...)
{
    char reason[OPAL_MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);

    const struct channel *channel = link->channel;
    const int fd = release(link);
    opal_trace(channel->verbosity, 5, "oob/tcp: lost daemon %u: %s", link->name.rank, reason);
    channel->config.lost(channel->config.context, link->name, status, reason);
    /* Closed last, so that the owner reports a local cause before the peer reports the close. */
    if (fd >= 0)
        close(fd);
}

/* Delivers the whole messages; WEFT_IN_PROGRESS when only part of one is left. */
static weft_status deliver(struct link *link)
{
    const struct oob_config *config = &link->channel->config;
    for (;;) {
        uint8_t start[sizeof(struct oob_tcp_header)] = {0};
        struct oob_tcp_header header;
        evbuffer_copyout(link->input, start, sizeof start);
        const weft_status status = oob_tcp_parse(start, evbuffer_get_length(link->input), &header);
        if (status != WEFT_OK)
            return status;
        const size_t size = sizeof header + header.length;
        const uint8_t *message = evbuffer_pullup(link->input, (ev_ssize_t)size);
        if (!message)
            return WEFT_ERR_NO_MEMORY;
        config->deliver(config->context, link->name, header.tag, message + sizeof header,
                        header.length);
        evbuffer_drain(link->input, size);
    }
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct link *link = argument;
    uint8_t bytes[READ_BYTES];
    const ssize_t count = opal_socket_receive(fd, bytes, sizeof bytes);
    if (count < 0) {
        link_lose(link, WEFT_ERR_PEER_FAILED, "the connection with %s ended: %s",
                  link->address.text,
                  opal_socket_error_text(link->write_error ? link->write_error : (int)-count));
        return;
    }
    const weft_status status =
        evbuffer_add(link->input, bytes, (size_t)count) == 0 ? deliver(link) : WEFT_ERR_NO_MEMORY;
    if (status != WEFT_IN_PROGRESS)
        link_lose(link, status, "cannot take a message from %s: %s", link->address.text,
                  weft_status_text(status));
}

/* The reader reports the loss, after it has delivered what the peer had sent. */
static void break_off(struct link *link, int error)
{
    link->write_error = error;
    event_del(link->writable);
    shutdown(link->fd, SHUT_RDWR);
}

static void on_writable(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct link *link = argument;
    if (link_queued(link) > 0) {
        struct iovec parts[WRITE_PARTS];
        const size_t count = (size_t)evbuffer_peek(link->output, -1, NULL, parts, WRITE_PARTS);
        const ssize_t sent = opal_socket_send_parts(fd, parts, opal_min(count, WRITE_PARTS));
        if (sent < 0) {
            break_off(link, (int)-sent);
            return;
        }
        evbuffer_drain(link->output, (size_t)sent);
        if (link_queued(link) > 0)
            return;
    }
    event_del(link->writable);
    if (link->is_hanging_up)
        shutdown(fd, SHUT_WR);
}

static void start_writing(struct link *link)
{
    if (link->state == LINK_UP && !link->write_error && event_add(link->writable, NULL) != 0)
        break_off(link, ENOMEM);
}

void link_start(struct link *link, int fd)
{
    struct channel *channel = link->channel;
    link->state = LINK_UP;
    link->fd = fd;
    link->address = opal_socket_peer_text(fd);
    channel->links_up++;
    opal_socket_no_delay(fd);
    opal_socket_keep_alive(fd, 0); /* the daemons' heartbeats have a deadline of their own */
    link->readable = event_new(channel->config.base, fd, EV_READ | EV_PERSIST, on_readable, link);
    link->writable = event_new(channel->config.base, fd, EV_WRITE | EV_PERSIST, on_writable, link);
    if (!link->readable || !link->writable || event_add(link->readable, NULL) != 0) {
        link_lose(link, WEFT_ERR_NO_MEMORY, "no memory for the connection with %s",
                  link->address.text);
        return;
    }
    opal_trace(channel->verbosity, 5, "oob/tcp: link with daemon %u at %s", link->name.rank,
               link->address.text);
    start_writing(link);
}

weft_status link_send(struct link *link, uint32_t tag, const void *body, size_t length)
{
    if (link->state == LINK_LOST || link->is_hanging_up)
        return WEFT_ERR_NOT_CONNECTED;
    const struct oob_tcp_header header = {tag, (uint32_t)length};
    /* One reservation, so that a header is never queued without its body. */
    struct iovec room;
    if (evbuffer_reserve_space(link->output, (ev_ssize_t)(sizeof header + length), &room, 1) != 1)
        return WEFT_ERR_NO_MEMORY;
    memcpy(room.iov_base, &header, sizeof header);
    if (length > 0)
        memcpy((char *)room.iov_base + sizeof header, body, length);
    room.iov_len = sizeof header + length;
    evbuffer_commit_space(link->output, &room, 1);
    start_writing(link);
    return WEFT_OK;
}

void link_hang_up(struct link *link)
{
    link->is_hanging_up = true;
    start_writing(link);
}

size_t link_queued(const struct link *link)
{
    return link->output ? evbuffer_get_length(link->output) : 0;
}
