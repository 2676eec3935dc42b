/* What rdmacm puts in the private data of requests, replies and rejects. Pure; any thread. */
#ifndef MCA_BTL_OPENIB_RDMACM_PROTOCOL_H
#define MCA_BTL_OPENIB_RDMACM_PROTOCOL_H

#include <string.h>

#include "mca/btl/openib/address.h"
#include "opal/name.h"

enum rdmacm_kind {
    RDMACM_REQUEST,
    RDMACM_ACCEPT,
    RDMACM_PROBE,   /* asks only whether the pair of ports works */
    RDMACM_HEARD,   /* a reject: it does */
    RDMACM_BUSY,    /* a reject: ask again in a moment */
    RDMACM_COOKIE,  /* a reject: ask again with this */
    RDMACM_CROSSED, /* a reject: our own request is on its way */
    RDMACM_NO_PATH, /* a reject: try another pair of ports */
    RDMACM_REFUSED,
    RDMACM_KINDS
};

/* An answer repeats the request's name, nonce and QP. InfiniBand allows no more than 56 bytes. */
struct rdmacm_message {
    struct opal_name dialler;
    uint32_t nonce; /* the same for all QPs of an attempt, and one more in the next */
    uint32_t cookie;
    uint32_t generation;
    uint32_t id;                     /* of the sender's terms, as is the next */
    struct openib_queue_terms queue; /* if this QP carries frames */
    uint8_t kind : 4, queue_count : 4;
    uint8_t flags;
    uint8_t rail : 2; /* the sender's */
    uint8_t is_fenced : 1;
    uint8_t atomic_term : 5; /* in the last QP's */
    uint8_t qp : 4, qp_count : 4;
    struct opal_mac mac; /* under the listener's key */
};
_Static_assert(sizeof(struct rdmacm_message) == 56, "wire format");

/* What a request or a reply carries. The scratch byte goes only on iWARP, and needs no seal, since
 * a wrong one can do no more than break the connection. */
struct rdmacm_offer {
    struct rdmacm_message message;
    struct openib_scratch scratch;
};
_Static_assert(sizeof(struct rdmacm_offer) == 72, "wire format");

static inline void rdmacm_seal(struct rdmacm_message *message, const struct opal_key *key)
{
    message->mac = opal_mac_of(key, message, offsetof(struct rdmacm_message, mac));
}

/* The transport may pad it. */
static inline bool rdmacm_parse(const void *bytes, size_t length, const struct opal_key *key,
                                struct rdmacm_message *message)
{
    if (!bytes || length < sizeof *message)
        return false;
    memcpy(message, bytes, sizeof *message);
    return opal_mac_matches(&message->mac, key, message, offsetof(struct rdmacm_message, mac)) &&
           message->kind < RDMACM_KINDS && message->qp < message->qp_count &&
           message->queue_count > 0 && message->queue_count <= OPENIB_QUEUES_MAX &&
           (unsigned)(message->qp_count - message->queue_count) < OPENIB_RAILS_MAX &&
           (message->kind > RDMACM_ACCEPT ||
            (message->id != 0 &&
             (message->qp >= message->queue_count ||
              openib_queue_terms_are_valid(message->queue, message->qp, message->queue_count))));
}

#endif
