/* One read brings in a batch of frames, which are delivered where they lie. A stream's bytes go
 * straight to their landing place. */
#include <netinet/tcp.h>

#include "mca/btl/tcp/tcp.h"

/* One stream is often followed by another, whose bytes should not pass through the stage. */
enum { READ_AHEAD_AFTER_STREAM = 1024 };

static void count_landed(struct tcp_endpoint *endpoint, size_t count)
{
    struct btl_transfer *landing = endpoint->landing;
    landing->finished += count;
    if (landing->finished < landing->length)
        return;
    endpoint->landing = NULL;
    endpoint->read_ahead = READ_AHEAD_AFTER_STREAM;
    landing->done(landing, WEFT_OK);
}

static bool begin_stream(struct tcp_endpoint *endpoint, const struct tcp_stream_header *header)
{
    struct tcp_stage *in = &endpoint->in;
    struct btl_transfer *landing =
        endpoint->base.module->owner->up.landing(&endpoint->base, header->inner, header->length);
    if (!landing)
        return false;
    landing->length = header->length;
    landing->finished = 0;
    endpoint->landing = landing;
    const size_t count = opal_min(in->end - in->start, landing->length);
    opal_move(landing->local, in->bytes + in->start, count);
    in->start += count;
    count_landed(endpoint, count);
    return true;
}

static void acknowledge_now(const struct tcp_endpoint *endpoint)
{
    const int on = 1;
    (void)setsockopt(endpoint->fd, IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
}

static void deliver_frames(struct tcp_endpoint *endpoint, bool *wants_more)
{
    struct tcp_module *module = tcp_module_of(endpoint->base.module);
    struct tcp_stage *in = &endpoint->in;
    while (in->start < in->end) {
        if (!*wants_more) {
            tcp_schedule(endpoint, &module->unparsed, &endpoint->unparsed);
            return;
        }
        struct tcp_stream_header header;
        size_t size;
        const char *frame = in->bytes + in->start;
        const weft_status status = tcp_parse(frame, in->end - in->start, &header, &size);
        if (status == WEFT_IN_PROGRESS) {
            endpoint->read_ahead = opal_max(TCP_READ_SIZE, size + sizeof header);
            return;
        }
        if (opal_unlikely(status != WEFT_OK)) {
            tcp_fail(endpoint, EPROTO);
            return;
        }
        in->start += size;
        if (opal_likely(btl_kind(header.outer) < BTL_KIND_PRIVATE)) {
            *wants_more = module->base.owner->up.deliver(&endpoint->base, header.outer,
                                                         frame + sizeof header.outer);
        } else if (btl_kind(header.outer) == TCP_KIND_ACK_NOW) {
            acknowledge_now(endpoint);
        } else if (!begin_stream(endpoint, &header)) {
            tcp_fail(endpoint, EPROTO);
            return;
        }
    }
    tcp_stage_return(endpoint, in);
}

static ssize_t read_stream(struct tcp_endpoint *endpoint)
{
    const struct btl_transfer *landing = endpoint->landing;
    const ssize_t count =
        opal_socket_receive(endpoint->fd, (char *)landing->local + landing->finished,
                            landing->length - landing->finished);
    if (count > 0)
        count_landed(endpoint, (size_t)count);
    return count;
}

/* At most part of one frame is staged, and `read_ahead` reaches beyond its end. */
static ssize_t read_frames(struct tcp_endpoint *endpoint, bool *wants_more)
{
    struct tcp_stage *in = &endpoint->in;
    if (opal_unlikely(!tcp_stage_borrow(endpoint, in)))
        return -ENOMEM;
    if (in->start > 0) {
        opal_move(in->bytes, in->bytes + in->start, in->end - in->start);
        in->end -= in->start;
        in->start = 0;
    }
    const ssize_t count =
        opal_socket_receive(endpoint->fd, in->bytes + in->end, endpoint->read_ahead - in->end);
    if (count > 0) {
        in->end += (size_t)count;
        endpoint->read_ahead = TCP_READ_SIZE;
        deliver_frames(endpoint, wants_more);
    } else if (in->end == 0) {
        tcp_stage_return(endpoint, in);
    }
    return count;
}

unsigned tcp_receive(struct tcp_endpoint *endpoint, bool *wants_more)
{
    if (!opal_list_is_empty(&endpoint->unparsed)) {
        opal_list_remove(&endpoint->unparsed);
        deliver_frames(endpoint, wants_more);
        return 1;
    }
    const ssize_t count =
        endpoint->landing ? read_stream(endpoint) : read_frames(endpoint, wants_more);
    if (opal_unlikely(count < 0)) {
        /* A peer that closes has often just acknowledged what a flush waits for. */
        if (endpoint->awaits_acks && !endpoint->error)
            tcp_push(endpoint);
        tcp_fail(endpoint, (int)-count);
    }
    return count != 0;
}
