/* Who a process is, and the secret that lets others talk to it. Any thread. */
#ifndef OPAL_NAME_H
#define OPAL_NAME_H

#include "opal/base.h"

/* On link 0, this is a process id. It goes on the wire as it is; Weft runs on little-endian hosts
 * only. */
struct opal_name {
    uint64_t world; /* one launch: a hash of its PMIx namespace, or random outside any job */
    uint32_t rank;
    /* Tells apart several connections between two workers; both ends use the same number. Ranks
     * and daemons share link 0, which either may dial. Any other link has one dialler. */
    uint32_t link;
};
_Static_assert(sizeof(struct opal_name) == 16, "wire format");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "wire formats are little-endian");

/* Orders workers, whatever the link: negative, zero or positive. */
static inline int opal_name_compare(struct opal_name a, struct opal_name b)
{
    if (a.world != b.world)
        return a.world < b.world ? -1 : 1;
    return (a.rank > b.rank) - (a.rank < b.rank);
}

static inline bool opal_name_equal(struct opal_name a, struct opal_name b)
{
    return a.world == b.world && a.rank == b.rank && a.link == b.link;
}

static inline uint64_t opal_name_hash(struct opal_name name)
{
    return ((name.world ^ ((uint64_t)name.link << 32 | name.rank)) * 0x9e3779b97f4a7c15U) >> 32;
}

enum { OPAL_KEY_BYTES = 32, OPAL_MAC_BYTES = 16 };

struct opal_key {
    uint8_t bytes[OPAL_KEY_BYTES];
};

struct opal_mac {
    uint8_t bytes[OPAL_MAC_BYTES];
};

/* Unpredictable bytes, for keys, nonces and names. */
OPAL_API void opal_random(void *bytes, size_t length) OPAL_RENAMED(random);

/* A one-way 64-bit digest, the same on every host. */
OPAL_API uint64_t opal_digest(const void *bytes, size_t length);

OPAL_API struct opal_mac opal_mac_of(const struct opal_key *key, const void *bytes, size_t length);

/* Compares in constant time. */
OPAL_API bool opal_mac_matches(const struct opal_mac *mac, const struct opal_key *key,
                               const void *bytes, size_t length);

#endif
