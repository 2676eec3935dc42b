/* Output. A call writes all that the socket takes, because the program may compute for a long time
 * before its next one. Staged are only the rest of a frame that met a full socket, and the later
 * frames of a burst: of a long one, or where the program has been waiting right after its bursts.
 */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "mca/btl/tcp/tcp.h"
#include "opal/clock.h"

enum {
    JOIN_MAX = 2048, /* up to here, a copy is cheaper than a gathering write */
    UNPADDED_MAX = 32 * 1024,
    BURST_MIN = 8, /* frames that leave one by one, while the program's habits are unknown */
    HABIT_BURST_MIN =
        4,            /* in a shorter one, the stand-in's timer costs what a shared write saves */
    HABIT_PASSES = 8, /* that have to come promptly after their bursts */
    PROMPT_NS = 25 * 1000,
    COLLECTED_MAX = 32 * 1024,
    /* More than the kernels at both ends buffer, so it stops only a stream whose reader keeps up,
     * and which would otherwise shut out every other peer. */
    STREAM_BYTES_PER_CALL = 16 << 20
};

static struct btl_envelope ack_now(void)
{
    return (struct btl_envelope){.head = btl_head(TCP_KIND_ACK_NOW, 0)};
}

static size_t staged(const struct tcp_endpoint *endpoint)
{
    return endpoint->out.end - endpoint->out.start;
}

static void schedule_push(struct tcp_endpoint *endpoint)
{
    if (!endpoint->error)
        tcp_schedule(endpoint, &tcp_module_of(endpoint->base.module)->sending, &endpoint->sending);
}

static weft_status promise_writable(struct tcp_endpoint *endpoint, weft_status status)
{
    /* The promised call must not wait for ACKs. An open flush asks for them again afterwards. */
    endpoint->awaits_acks = false;
    schedule_push(endpoint);
    return status;
}

static bool has_written_in_this_pass(const struct tcp_endpoint *endpoint)
{
    return endpoint->written_in_pass == tcp_module_of(endpoint->base.module)->pass;
}

/* Returns the bytes that a write of `wanted` took. */
static size_t note_write(struct tcp_endpoint *endpoint, ssize_t result, size_t wanted)
{
    endpoint->written_in_pass = tcp_module_of(endpoint->base.module)->pass;
    if (opal_unlikely(result < 0)) {
        tcp_stop_writing(endpoint, (int)-result);
        return 0;
    }
    if (opal_unlikely(endpoint->is_blocked != ((size_t)result < wanted)))
        tcp_set_blocked(endpoint, !endpoint->is_blocked);
    return (size_t)result;
}

/* Writes the stage and then `head` and `body`, from byte `skip` of those two on, in one call.
 * Returns how many of their bytes were taken. */
static size_t write_through(struct tcp_endpoint *endpoint, struct iovec head, struct iovec body,
                            size_t skip)
{
    struct tcp_stage *out = &endpoint->out;
    const size_t waiting = staged(endpoint);
    const size_t head_skip = opal_min(skip, head.iov_len);
    struct iovec parts[3];
    size_t count = 0;
    if (waiting > 0)
        parts[count++] = (struct iovec){out->bytes + out->start, waiting};
    if (head_skip < head.iov_len)
        parts[count++] = (struct iovec){(char *)head.iov_base + skip, head.iov_len - skip};
    if (body.iov_len > 0)
        parts[count++] = (struct iovec){(char *)body.iov_base + (skip - head_skip),
                                        body.iov_len - (skip - head_skip)};

    const size_t taken = note_write(endpoint, opal_socket_send_parts(endpoint->fd, parts, count),
                                    waiting + head.iov_len + body.iov_len - skip);
    if (taken < waiting) {
        out->start += taken;
        return 0;
    }
    tcp_stage_return(endpoint, out);
    return taken - waiting;
}

static void write_stage(struct tcp_endpoint *endpoint)
{
    write_through(endpoint, (struct iovec){0}, (struct iovec){0}, 0);
}

/* Stages a frame from byte `skip` on. */
static weft_status stage(struct tcp_endpoint *endpoint, struct btl_envelope envelope,
                         const char *body, size_t skip)
{
    struct tcp_stage *out = &endpoint->out;
    if (!tcp_stage_borrow(endpoint, out))
        return WEFT_ERR_NO_MEMORY;
    const size_t head_skip = opal_min(skip, sizeof envelope);
    const size_t body_left = btl_length(envelope) - (skip - head_skip);
    memcpy(out->bytes + out->end, (const char *)&envelope + head_skip, sizeof envelope - head_skip);
    out->end += sizeof envelope - head_skip;
    if (body_left > 0)
        opal_move(out->bytes + out->end, body + (skip - head_skip), body_left);
    out->end += body_left;
    return promise_writable(endpoint, WEFT_IN_PROGRESS);
}

/* The first write after a quiet spell usually lands at the start of a kernel page. If that would
 * put the body where copying is slow (see opal_copy_would_crawl), empty frames in front shift it.
 * Each costs the receiver a system call, so short bodies are not padded. */
static void pad_before(struct tcp_endpoint *endpoint, size_t head_size, const void *body,
                       size_t length)
{
    if (length <= UNPADDED_MAX || has_written_in_this_pass(endpoint) || endpoint->is_blocked ||
        staged(endpoint) > 0)
        return;
    while (opal_copy_would_crawl(head_size + staged(endpoint), (uintptr_t)body, length))
        if (stage(endpoint, ack_now(), "", 0) < 0)
            return;
}

/* Returns the bytes written. */
static size_t write_stream(struct tcp_endpoint *endpoint, struct btl_transfer *stream)
{
    struct tcp_stream_header header = {.outer.head = btl_head(TCP_KIND_STREAM, TCP_STREAM_BODY),
                                       .inner = stream->envelope,
                                       .length = stream->length};
    if (stream->started == 0)
        pad_before(endpoint, sizeof header, stream->local, stream->length);
    const size_t reach = opal_min(stream->length, stream->started + STREAM_BYTES_PER_CALL);
    const size_t taken = write_through(endpoint, (struct iovec){&header, sizeof header},
                                       (struct iovec){stream->local, reach}, stream->started);
    stream->started += taken;
    if (stream->started == sizeof header + stream->length) {
        opal_list_remove(&stream->link);
        opal_list_append(&endpoint->written_streams, &stream->link);
    }
    return taken;
}

static bool has_output(const struct tcp_endpoint *endpoint)
{
    return staged(endpoint) > 0 || !opal_list_is_empty(&endpoint->streams);
}

/* Writes what earlier calls had to leave, without calling up. True if any byte left. */
static bool write_output(struct tcp_endpoint *endpoint)
{
    const size_t waiting = staged(endpoint);
    size_t streamed = 0;
    if (waiting > 0 && opal_list_is_empty(&endpoint->streams))
        write_stage(endpoint);
    while (!opal_list_is_empty(&endpoint->streams) && streamed < STREAM_BYTES_PER_CALL) {
        streamed += write_stream(
            endpoint, opal_container_of(endpoint->streams.next, struct btl_transfer, link));
        if (endpoint->is_blocked || endpoint->error)
            break;
    }
    return streamed > 0 || staged(endpoint) != waiting;
}

/* A socket that was full at the last call may have room by now. */
static bool try_to_clear_output(struct tcp_endpoint *endpoint)
{
    if (opal_unlikely(has_output(endpoint)) && !endpoint->error)
        write_output(endpoint);
    return !endpoint->error && !has_output(endpoint);
}

void tcp_note_end_of_burst(struct tcp_module *module)
{
    const bool is_prompt =
        !module->base.owner->is_standing_in && opal_now_ns() < module->burst_ns + PROMPT_NS;
    module->prompt_passes = is_prompt ? opal_min(module->prompt_passes + 1, HABIT_PASSES) : 0;
    module->burst_ns = 0;
}

/* Counts a frame, and gives how many of its burst are to leave one by one. */
static size_t count_in_burst(struct tcp_endpoint *endpoint)
{
    struct tcp_module *module = tcp_module_of(endpoint->base.module);
    if (!has_written_in_this_pass(endpoint)) {
        if (endpoint->burst > 0)
            endpoint->had_long_burst = endpoint->burst + 1 >= HABIT_BURST_MIN;
        endpoint->burst = 0;
        return BURST_MIN;
    }
    if (++endpoint->burst < BURST_MIN || endpoint->burst % BURST_MIN == 0)
        module->burst_ns = opal_now_ns();
    return endpoint->had_long_burst && module->prompt_passes == HABIT_PASSES ? 1 : BURST_MIN;
}

/* Whether a frame should wait for the next pass, to share a write with those that follow. */
static bool is_worth_collecting(struct tcp_endpoint *endpoint, size_t size)
{
    const size_t single_frames = count_in_burst(endpoint);
    return endpoint->burst >= single_frames && size <= JOIN_MAX &&
           endpoint->out.end + size <= COLLECTED_MAX && endpoint->base.module->owner->poll_soon &&
           !endpoint->is_blocked && !endpoint->error && opal_list_is_empty(&endpoint->streams);
}

weft_status tcp_send(struct btl_endpoint *base, struct btl_envelope envelope, const void *body)
{
    struct tcp_endpoint *endpoint = tcp_endpoint_of(base);
    const size_t length = btl_length(envelope);
    const size_t size = sizeof envelope + length;
    if (is_worth_collecting(endpoint, size) && btl_kind(envelope) != TCP_KIND_ACK_NOW) {
        endpoint->asked_for_ack = false;
        base->module->owner->poll_soon(base->module->owner);
        return stage(endpoint, envelope, body, 0);
    }
    if (opal_unlikely(!try_to_clear_output(endpoint)))
        return promise_writable(endpoint, WEFT_BUSY);
    endpoint->asked_for_ack = btl_kind(envelope) == TCP_KIND_ACK_NOW;

    size_t taken;
    if (size <= JOIN_MAX) {
        char joined[JOIN_MAX];
        memcpy(joined, &envelope, sizeof envelope);
        if (length > 0)
            memcpy(joined + sizeof envelope, body, length);
        taken = note_write(endpoint, opal_socket_send(endpoint->fd, joined, size), size);
    } else {
        pad_before(endpoint, sizeof envelope, body, length);
        taken = write_through(endpoint, (struct iovec){&envelope, sizeof envelope},
                              (struct iovec){(void *)body, length}, 0);
    }
    if (opal_likely(taken == size))
        return WEFT_OK;
    if (staged(endpoint) > 0 || endpoint->error)
        return promise_writable(endpoint, WEFT_BUSY);
    const weft_status status = stage(endpoint, envelope, body, taken);
    if (status < 0) /* nothing may follow half a frame */
        tcp_stop_writing(endpoint, ENOMEM);
    return status;
}

weft_status tcp_reserve(struct btl_endpoint *base, size_t length, void **body)
{
    (void)length; /* any frame fits the stage */
    struct tcp_endpoint *endpoint = tcp_endpoint_of(base);
    struct tcp_stage *out = &endpoint->out;
    if (!try_to_clear_output(endpoint))
        return promise_writable(endpoint, WEFT_BUSY);
    if (!tcp_stage_borrow(endpoint, out))
        return WEFT_ERR_NO_MEMORY;
    *body = out->bytes + sizeof(struct btl_envelope);
    return WEFT_OK;
}

weft_status tcp_commit(struct btl_endpoint *base, struct btl_envelope envelope)
{
    struct tcp_endpoint *endpoint = tcp_endpoint_of(base);
    struct tcp_stage *out = &endpoint->out;
    memcpy(out->bytes, &envelope, sizeof envelope);
    out->end = sizeof envelope + btl_length(envelope);
    endpoint->asked_for_ack = false;
    write_stage(endpoint);
    return staged(endpoint) == 0 ? WEFT_OK : promise_writable(endpoint, WEFT_IN_PROGRESS);
}

void tcp_transfer(struct btl_endpoint *base, struct btl_transfer *transfer)
{
    struct tcp_endpoint *endpoint = tcp_endpoint_of(base);
    transfer->started = 0;
    endpoint->asked_for_ack = false;
    opal_list_append(&endpoint->streams, &transfer->link);
    promise_writable(endpoint, WEFT_IN_PROGRESS);
}

/* A final TCP_KIND_ACK_NOW frame does not count: the peer may close before it acknowledges that. */
static bool is_acknowledged(const struct tcp_endpoint *endpoint)
{
    const int excused = endpoint->asked_for_ack ? (int)sizeof(struct btl_envelope) : 0;
    int unacknowledged = 0;
    return ioctl(endpoint->fd, SIOCOUTQ, &unacknowledged) != 0 || unacknowledged <= excused;
}

/* Input that meets a closed socket resets the connection, and the kernel then throws away what the
 * peer has not acknowledged. So bytes are safe only with the peer's kernel. */
weft_status tcp_flush(struct btl_endpoint *base)
{
    struct tcp_endpoint *endpoint = tcp_endpoint_of(base);
    try_to_clear_output(endpoint);
    if (!has_output(endpoint)) {
        if (is_acknowledged(endpoint))
            return WEFT_OK;
        /* Unless asked, the peer's kernel may sit on its ACK for 40 ms. */
        if (!endpoint->asked_for_ack)
            tcp_send(base, ack_now(), "");
        endpoint->awaits_acks = true;
    }
    schedule_push(endpoint);
    return WEFT_BUSY;
}

/* The last byte of an empty frame is the urgent one; see nudge.c. Segments that leave from now on
 * announce it, so the stand-in may come and go before the frames arrive. Behind bytes that have yet
 * to leave, a nudge therefore does not count, and the next waits until they are acknowledged. */
bool tcp_nudge(struct btl_endpoint *base)
{
    struct tcp_endpoint *endpoint = tcp_endpoint_of(base);
    if (endpoint->error || has_output(endpoint) || endpoint->awaits_acks)
        return false;
    int unsent = 0;
    ioctl(endpoint->fd, SIOCOUTQNSD, &unsent);
    const struct btl_envelope empty = ack_now();
    const ssize_t taken = send(endpoint->fd, &empty, sizeof empty, MSG_OOB | MSG_NOSIGNAL);
    if (unsent > 0) {
        endpoint->awaits_acks = true;
        schedule_push(endpoint);
    }
    if (taken <= 0)
        return false;
    endpoint->asked_for_ack = true;
    if ((size_t)taken < sizeof empty && stage(endpoint, empty, "", (size_t)taken) < 0)
        tcp_stop_writing(endpoint, ENOMEM);
    return unsent == 0;
}

unsigned tcp_push(struct tcp_endpoint *endpoint)
{
    bool has_worked = write_output(endpoint);
    for (struct opal_list *link; (link = opal_list_pop(&endpoint->written_streams));) {
        struct btl_transfer *stream = opal_container_of(link, struct btl_transfer, link);
        stream->done(stream, WEFT_OK);
        has_worked = true;
    }
    if (endpoint->error)
        return 1;
    if (has_output(endpoint) || (endpoint->awaits_acks && !is_acknowledged(endpoint)))
        return has_worked;
    endpoint->awaits_acks = false;
    opal_list_remove(&endpoint->sending);
    endpoint->base.module->owner->up.writable(&endpoint->base);
    return 1;
}
