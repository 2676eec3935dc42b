/* One-sided access by frames, which works on every BTL. The origin sends request records, many to a
 * frame, and the target answers each in turn, so no record needs an id. The bytes of a put follow
 * its request, and those of a get its reply. What does not fit goes in frames of bytes alone, which
 * leave straight from the user's memory. No frame refers to memory once it has been sent or
 * delivered, which is what lets a withdrawal cut any access short. */
#ifndef MCA_PML_NATIVE_RECORDS_H
#define MCA_PML_NATIVE_RECORDS_H

#include "mca/pml/frame.h"
#include "mca/pml/peer.h"

/* The context of a PML_ACCESS frame. */
enum native_frame {
    NATIVE_REQUESTS,
    NATIVE_PUT_BYTES, /* further ones of the last request */
    NATIVE_REPLIES,
    NATIVE_GET_BYTES /* further ones for the oldest request that is not answered in full */
};

enum { NATIVE_WINDOW = 256 }; /* requests that may be unanswered */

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
