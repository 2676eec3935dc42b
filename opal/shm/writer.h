/* Writing long data into shared memory that another core has read before, and will read again.
 *
 * Between cores that share a cache, ordinary stores are quickest. Between others, each line has to
 * be taken from the reader and then fetched back, and streaming stores, which go to memory, can be
 * seven times as fast. A hypervisor moves cores unseen, so the writer keeps timing how long a line
 * takes to come from the reader, and streams if memory is about as near. */
#ifndef OPAL_SHM_WRITER_H
#define OPAL_SHM_WRITER_H

#include <stdatomic.h>

#include "opal/base.h"

enum { OPAL_STREAM_MIN = 1024 };

/* In shared memory. The reader sets it after each long read. */
struct opal_read_stamp {
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint32_t value;
};

/* `value` differs from the last. */
static inline void opal_stamp_read(struct opal_read_stamp *stamp, uint32_t value)
{
    atomic_store_explicit(&stamp->value, value, memory_order_relaxed);
}

/* Ready when zeroed; `streams` may start as a guess. The caller does the locking. */
struct opal_writer {
    size_t until_look; /* bytes */
    uint32_t seen;     /* the stamp at the last look */
    uint8_t dissent;   /* looks in a row that spoke for the other kind of store */
    bool streams;
};

OPAL_API void opal_writer_look(struct opal_writer *writer, const struct opal_read_stamp *stamp);

/* Before each write: whether it should go through opal_stream. */
OPAL_INLINE bool opal_should_stream(struct opal_writer *writer, const struct opal_read_stamp *stamp,
                                    size_t length)
{
    if (length < OPAL_STREAM_MIN)
        return false;
    if (writer->until_look < length)
        opal_writer_look(writer, stamp);
    else
        writer->until_look -= length;
    return writer->streams;
}

/* As memcpy. `to` is the start of a cache line. A release store publishes the bytes. */
OPAL_API void opal_stream(void *to, const void *from, size_t length);

/* Of the caller's core; the same for cores that share their last cache and their NUMA node. */
OPAL_API uint32_t opal_cache_domain(void);

#endif
