/* What the members of a window send each other. A frame is a series of records, each followed by
 * its payload. A member's frames are handled in order, and so its answers come in order too. */
#ifndef MCA_OSC_RDMA_RECORD_H
#define MCA_OSC_RDMA_RECORD_H

#include "mca/osc/shared.h"

enum record_kind {
    RECORD_UPDATE,       /* applies `op` with the payload; a put is OPAL_REPLACE */
    RECORD_FETCH,        /* the same, answered by the old values; a get is OPAL_NO_OP */
    RECORD_COMPARE_SWAP, /* the payload is the new value, then the expected one */
    RECORD_BULK_PUT,     /* the bytes follow as a message of their own; acknowledged */
    RECORD_BULK_GET,     /* answered by such a message */
    RECORD_VALUES,       /* `length` bytes that answer the oldest fetch; none if it was refused */
    RECORD_REFUSAL,      /* an access lay outside the window */
    RECORD_FLUSH,        /* acknowledged */
    RECORD_ACK,
    RECORD_LOCK,
    RECORD_REMINDER, /* a shared lock has not been granted yet; acknowledged */
    RECORD_GRANT,
    RECORD_UNLOCK, /* acknowledged */
    RECORD_POST,
    RECORD_COMPLETE,
    RECORD_DESCRIBE,    /* answered by the next kind, and acknowledged */
    RECORD_DESCRIPTION, /* the payload is a struct record_description */
    RECORD_LONG_FRAMES, /* the sender's later frames may exceed SHORT_FRAME_BYTES */
    RECORD_UNLOCKED,    /* the sender has given back a lock that it took itself, and others wait */
    RECORD_KINDS
};

/* An access names `count` pieces of `length` bytes, `stride` apart. The first starts `displacement`
 * units and `offset` bytes into the target's part, so the origin need not know where that lies. */
struct record {
    uint8_t kind, op, primitive, lock;
    uint16_t count;
    uint16_t is_atomic; /* not 0 unless the access is a put or a get */
    uint64_t length;
    int64_t displacement, offset, stride;
};

_Static_assert(sizeof(struct record) == 40, "a record has no padding");

/* What an origin needs to reach a member's part by adapter. */
struct record_description {
    uint64_t base, size, unit;
    uint64_t has_key;
    uint64_t words; /* the address of its struct rdma_words; 0 if its adapter does no atomics */
    struct pml_remote_key key, words_key;
};

/* Frames start out short, so that a window that is little used needs little memory. */
enum {
    SHORT_FRAME_BYTES = 512,
    FRAME_BYTES = 16000,
    PAYLOAD_MAX = FRAME_BYTES - sizeof(struct record)
};

_Static_assert(PAYLOAD_MAX <= UINT16_MAX, "a record can count the bytes of a payload");

/* Where `offset` bytes beyond `displacement` units lies in a part. False if that overflows. */
static inline bool record_distance(int64_t displacement, int64_t offset, size_t unit,
                                   ptrdiff_t *distance)
{
    return !__builtin_mul_overflow(displacement, unit, distance) &&
           !__builtin_add_overflow(*distance, offset, distance);
}

/* The same as an address. False unless the part holds `length` bytes there. */
static inline bool record_address(const struct record_description *part, int64_t displacement,
                                  int64_t offset, size_t length, uint64_t *address)
{
    ptrdiff_t distance;
    if (!record_distance(displacement, offset, part->unit, &distance) || distance < 0 ||
        (size_t)distance + length > part->size)
        return false;
    *address = part->base + (size_t)distance;
    return true;
}

/* Such an element has a hole in the middle. It travels in a record of its own. */
static inline bool record_primitive_is_split(enum opal_primitive primitive)
{
    return !opal_datatype_of(primitive)->is_contiguous;
}

size_t record_payload_bytes(const struct record *record);

/* Reads the first record of `bytes`. Gives its size with the payload, or 0 if it is impossible. */
size_t record_parse(const void *bytes, size_t length, struct record *record);

#endif
