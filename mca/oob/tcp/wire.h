/* What daemons send each other after the handshake: a header, and then the body. */
#ifndef MCA_OOB_TCP_WIRE_H
#define MCA_OOB_TCP_WIRE_H

#include <string.h>

#include "mca/oob/oob.h"

struct oob_tcp_header {
    uint32_t tag;
    uint32_t length; /* of the body */
};
_Static_assert(sizeof(struct oob_tcp_header) == 8, "wire format");

/* Judges the first of `available` bytes, reading only its header. WEFT_IN_PROGRESS until the
 * message is whole. */
static inline weft_status oob_tcp_parse(const void *bytes, size_t available,
                                        struct oob_tcp_header *header)
{
    if (available < sizeof *header)
        return WEFT_IN_PROGRESS;
    memcpy(header, bytes, sizeof *header);
    if (header->length > OOB_MESSAGE_MAX)
        return WEFT_ERR_PROTOCOL;
    return available - sizeof *header < header->length ? WEFT_IN_PROGRESS : WEFT_OK;
}

#endif
