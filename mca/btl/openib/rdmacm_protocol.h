/* What rdmacm puts in the private data of requests, replies and rejects. Pure; any thread. */
#ifndef MCA_BTL_OPENIB_RDMACM_PROTOCOL_H
#define MCA_BTL_OPENIB_RDMACM_PROTOCOL_H

#include <string.h>

#include "mca/btl/openib/address.h"
#include "opal/name.h"

enum rdmacm_kind {
    RDMACM_REQUEST,
    RDMACM_ACCEPT,
    RDMACM_TICKET,  /* a reject: ask again with this */
    RDMACM_CROSSED, /* a reject: our own request is on its way */
    RDMACM_REFUSED,
    RDMACM_KINDS
};

/* An answer repeats the request's name, nonce and lane. InfiniBand allows no more than 56 bytes. */
struct rdmacm_note {
    struct opal_name dialler;
    uint32_t nonce; /* the same for all lanes of a connection */
    uint32_t ticket;
    struct openib_terms terms;
    uint8_t kind;
    uint8_t flags;
    uint8_t rail; /* the sender's */
    uint8_t lane : 4, lane_count : 4;
    struct opal_mac mac; /* under the listener's key */
};
_Static_assert(sizeof(struct rdmacm_note) == 56, "wire format");

/* What a request or a reply carries. The mark goes only on iWARP, and needs no seal, since a wrong
 * one can do no more than break the connection. */
struct rdmacm_offer {
    struct rdmacm_note note;
    struct openib_mark mark;
};
_Static_assert(sizeof(struct rdmacm_offer) == 72, "wire format");

static inline void rdmacm_seal(struct rdmacm_note *note, const struct opal_key *key)
{
    note->mac = opal_mac_of(key, note, offsetof(struct rdmacm_note, mac));
}

/* The transport may pad it. */
static inline bool rdmacm_parse(const void *bytes, size_t length, const struct opal_key *key,
                                struct rdmacm_note *note)
{
    if (!bytes || length < sizeof *note)
        return false;
    memcpy(note, bytes, sizeof *note);
    return opal_mac_matches(&note->mac, key, note, offsetof(struct rdmacm_note, mac)) &&
           note->kind < RDMACM_KINDS && note->rail < OPENIB_RAILS_MAX &&
           note->lane < note->lane_count && note->lane_count <= OPENIB_RAILS_MAX &&
           (note->kind > RDMACM_ACCEPT || openib_terms_are_valid(note->terms));
}

#endif
