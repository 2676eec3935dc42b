/* What btl/ofi sends: messages on the fabric, and a greeting and notes on the control connection.
 *
 * The messages to a peer form one stream, and an offset counts its bytes, headers included, modulo
 * 2^32. No order is asked of the provider. */
#ifndef MCA_BTL_OFI_WIRE_H
#define MCA_BTL_OFI_WIRE_H

#include "mca/btl/btl.h"

enum {
    OFI_WIRE_VERSION = 2,
    OFI_WINDOW = 1 << 20, /* bytes of frames that may be sent, and not yet consumed */
    OFI_MESSAGE_MIN = 512,
    OFI_MESSAGE_MAX = OFI_WINDOW / 4,
    OFI_NAME_MAX = 112
};

/* Any number of frames follow, without gaps. */
struct ofi_header {
    uint64_t token; /* from the receiver's greeting */
    uint32_t offset;
    uint32_t consumed; /* how much of the opposite stream the sender's engine has taken */
};
_Static_assert(sizeof(struct ofi_header) == 16, "wire format");

/* Each side's first bytes after the handshake. */
struct ofi_greeting {
    uint64_t token; /* secret: its low bits are an index, and the others random */
    uint32_t message_size;
    uint16_t capabilities;
    uint16_t name_length;
    uint8_t name[OFI_NAME_MAX]; /* from fi_getname */
};
_Static_assert(sizeof(struct ofi_greeting) == 128, "wire format");

/* Many providers move nothing unless they are called, so most notes ask for such calls. */
enum ofi_note_type {
    OFI_ASK = 1, /* receive up to `offset`, and answer when that is done or takes too long */
    OFI_ANSWER,  /* all before `offset` has been received */
    OFI_NUDGE,   /* receive up to `offset`, and bring the stand-in in */
    OFI_SERVE,   /* our reads, writes or atomics are under way */
    OFI_SERVED,  /* they no longer are */
    OFI_IN_STEP  /* the first note, and only that: `offset` is 1 if we are, and else 0 */
};

struct ofi_note {
    uint32_t type, offset;
};

/* A module's address is this and then its control listener's contact, as text. */
struct ofi_address {
    uint64_t network; /* a digest of all in which two sides must agree */
};

static inline bool ofi_has_reached(uint32_t offset, uint32_t goal)
{
    return offset - goal < UINT32_C(1) << 31;
}

static inline bool ofi_greeting_is_sound(const struct ofi_greeting *greeting)
{
    return greeting->message_size >= OFI_MESSAGE_MIN && greeting->name_length > 0 &&
           greeting->name_length <= OFI_NAME_MAX;
}

/* The size of the first frame among `available` bytes; 0 if it is not whole, or not the engine's.
 */
static inline size_t ofi_parse_frame(const char *bytes, size_t available,
                                     struct btl_envelope *envelope)
{
    if (available < sizeof *envelope)
        return 0;
    memcpy(envelope, bytes, sizeof *envelope);
    const size_t size = sizeof *envelope + btl_length(*envelope);
    const unsigned kind = btl_kind(*envelope);
    return kind > 0 && kind < BTL_KIND_PRIVATE && size <= available ? size : 0;
}

#endif
