/* Typed memory as the engine sees it: a stream of packed bytes that can be entered at any offset.
 * Any thread; a committed type is constant. */
#ifndef OPAL_DATATYPE_BUFFER_H
#define OPAL_DATATYPE_BUFFER_H

#include "opal/base.h"

struct opal_datatype;

/* Made by opal_buffer_of (datatype.h) or opal_buffer_of_bytes. It holds no reference to the type.
 */
struct opal_buffer {
    void *base;
    size_t bytes;                     /* when packed */
    const struct opal_datatype *type; /* NULL if the bytes lie in one piece at `base` */
};

static inline struct opal_buffer opal_buffer_of_bytes(const void *base, size_t bytes)
{
    return (struct opal_buffer){(void *)base, bytes, NULL};
}

/* Both move the packed bytes from `offset` up to `offset + length`, which lie within the buffer. */
OPAL_API void opal_buffer_pack(const struct opal_buffer *from, size_t offset, void *to,
                               size_t length);
OPAL_API void opal_buffer_unpack(const struct opal_buffer *to, size_t offset, const void *from,
                                 size_t length);

/* Copies as many packed bytes as both hold, and needs no heap. */
OPAL_API void opal_buffer_copy(const struct opal_buffer *to, const struct opal_buffer *from);

#endif
