/* What btl/tcp sends after the handshake: envelopes, each followed by its body, with no gaps. */
#ifndef MCA_BTL_TCP_WIRE_H
#define MCA_BTL_TCP_WIRE_H

#include <string.h>

#include "mca/btl/btl.h"

enum {
    TCP_BODY_MAX = 128 * 1024,
    TCP_KIND_STREAM = BTL_KIND_PRIVATE, /* a tcp_stream_header; the stream's bytes follow it */
    TCP_KIND_ACK_NOW /* no body; asks for our kernel's ACK, and serves as padding and as a nudge */
};

struct tcp_stream_header {
    struct btl_envelope outer, inner;
    uint64_t length;
};
_Static_assert(sizeof(struct tcp_stream_header) == 40, "wire format");

enum { TCP_STREAM_BODY = sizeof(struct tcp_stream_header) - sizeof(struct btl_envelope) };

static inline bool tcp_is_engine_kind(unsigned kind)
{
    return kind > 0 && kind < BTL_KIND_PRIVATE;
}

/* Judges the first frame among `available` bytes. `size` is what it takes to go on: with WEFT_OK
 * the whole frame, and with WEFT_IN_PROGRESS as much of it as is known. `header->outer` is its
 * envelope; the rest of `header` is set only for a stream. */
static inline weft_status tcp_parse(const void *bytes, size_t available,
                                    struct tcp_stream_header *header, size_t *size)
{
    *size = sizeof header->outer;
    if (available < *size)
        return WEFT_IN_PROGRESS;
    memcpy(&header->outer, bytes, sizeof header->outer);
    const unsigned kind = btl_kind(header->outer);
    const size_t length = btl_length(header->outer);
    if (tcp_is_engine_kind(kind)  ? length > TCP_BODY_MAX
        : kind == TCP_KIND_STREAM ? length != TCP_STREAM_BODY
                                  : kind != TCP_KIND_ACK_NOW || length != 0)
        return WEFT_ERR_PROTOCOL;
    *size += length;
    if (available < *size)
        return WEFT_IN_PROGRESS;
    if (opal_likely(kind != TCP_KIND_STREAM))
        return WEFT_OK;
    memcpy(header, bytes, sizeof *header);
    const bool is_sound = header->length > 0 && btl_length(header->inner) == 0 &&
                          tcp_is_engine_kind(btl_kind(header->inner));
    return is_sound ? WEFT_OK : WEFT_ERR_PROTOCOL;
}

#endif
