/* One-sided access by frames, which works on every BTL. The origin sends request records, many to a
 * frame, and the target answers each in turn, so no record needs an id. The bytes of a put follow
 * its request, and those of a get its reply, over as many frames as they take; a long put's go in
 * streams where the BTL has those. Only a stream that is landing refers to a region between passes,
 * so a withdrawal can cut any access short. */
#ifndef MCA_PML_NATIVE_RECORDS_H
#define MCA_PML_NATIVE_RECORDS_H

#include "mca/pml/frame.h"
#include "mca/pml/peer.h"

/* The context of a PML_ACCESS frame. */
enum native_frame {
    NATIVE_REQUESTS, /* it starts with what the last put still lacks */
    NATIVE_REPLIES,
    NATIVE_GET_BYTES /* further ones for the oldest request that is not answered in full */
};

enum {
    NATIVE_WINDOW = 256, /* requests that may be unanswered */
    NATIVE_STREAM_MAX = 4 << 20
};

struct native_request {
    uint64_t region, secret, offset;
    uint64_t operand; /* of a put or a get, its length */
    uint64_t expected;
    uint64_t verb;
};

struct native_reply {
    int32_t status;  /* WEFT_OK or WEFT_ERR_DENIED, which may also end a get that has begun */
    uint32_t length; /* of the bytes that follow */
};

_Static_assert(sizeof(struct native_request) == 48 && sizeof(struct native_reply) == 8,
               "wire format");

/* TCP's largest segments hold a little under 64 KiB, and a frame that just overflows them costs one
 * more. */
static inline size_t native_frame_limit(const struct pml_peer *peer)
{
    const size_t limit = peer->endpoint->frame_limit;
    return limit < 64 * 1024 ? limit : limit - limit / 512;
}

/* These three give false if the BTL has no room, or has failed. They never end the peer's life. */

static inline bool native_was_taken(struct pml_peer *peer, weft_status status)
{
    if (opal_unlikely(status < 0)) {
        btl_announce_failure(peer->endpoint, status, "%s could not send: %s", peer->transport,
                             weft_status_text(status));
        peer->cannot_send = true;
        peer->direct_below = 0;
    }
    return status == WEFT_OK || status == WEFT_IN_PROGRESS;
}

static inline bool native_send_bytes(struct pml_peer *peer, enum native_frame frame,
                                     const void *bytes, size_t length)
{
    return native_was_taken(
        peer, peer->send(peer->endpoint, pml_envelope(PML_ACCESS, length, frame, 0), bytes));
}

static inline bool native_reserve(struct pml_peer *peer, size_t length, void **body)
{
    return native_was_taken(peer,
                            peer->endpoint->module->ops->reserve(peer->endpoint, length, body));
}

static inline void native_commit(struct pml_peer *peer, enum native_frame frame, size_t length)
{
    native_was_taken(peer, peer->endpoint->module->ops->commit(
                               peer->endpoint, pml_envelope(PML_ACCESS, length, frame, 0)));
}

#endif
