/* What rdmacm puts in the private data of requests, replies and rejects. Pure; any thread. */
#ifndef MCA_BTL_OPENIB_RDMACM_PROTOCOL_H
#define MCA_BTL_OPENIB_RDMACM_PROTOCOL_H

#include <string.h>

#include "mca/btl/openib/address.h"
#include "opal/name.h"

enum rdmacm_kind {
    RDMACM_REQUEST,
    RDMACM_ACCEPT,
    RDMACM_COOKIE,  /* a reject: ask again with this */
    RDMACM_CROSSED, /* a reject: our own request is on its way */
    RDMACM_REFUSED,
    RDMACM_KINDS
};

/* An answer repeats the request's name, nonce and QP. InfiniBand allows no more than 56 bytes. */
struct rdmacm_message {
    struct opal_name dialler;
    uint32_t nonce; /* the same for all QPs of an attempt, and one more in the next */
    uint32_t cookie;
    struct openib_terms terms;
    uint8_t kind;
    uint8_t flags;
    uint8_t rail; /* the sender's */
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
           message->kind < RDMACM_KINDS && message->rail < OPENIB_RAILS_MAX &&
           message->qp < message->qp_count && message->qp_count <= OPENIB_RAILS_MAX &&
           (message->kind > RDMACM_ACCEPT || openib_terms_are_valid(message->terms));
}

#endif
