/* A one-way ring between two processes: one writer, one reader, no atomic read-modify-write.
 *
 * Each frame takes one slot, a cache line that holds the flag, the envelope and a short body. A
 * longer body goes to a cell, or to a place in the data area that both sides work out alike. So a
 * slot's first word is always an envelope, never old payload, and one bit of it tells this lap from
 * the last. */
#ifndef MCA_BTL_SM_RING_H
#define MCA_BTL_SM_RING_H

#include "mca/btl/btl.h"
#include "opal/shm/heap.h"
#include "opal/shm/writer.h"

enum {
    SM_INLINE_MAX = 48,
    SM_LAP = 1 << 23,
    SM_READ_AHEAD = 4,
    SM_WRITE_AHEAD = 8,
    SM_WRITE_AHEAD_MAX = 4096
};

enum { SM_CELL_BYTES = 16 * 1024, SM_CELLS_MAX = 32 }; /* see cells.h */

struct sm_slot {
    _Atomic uint64_t tag; /* context << 32 | head, with SM_LAP on even laps */
    uint64_t word;
    char body[SM_INLINE_MAX];
};
_Static_assert(sizeof(struct sm_slot) == OPAL_CACHE_LINE, "one line");

/* A single copy into the process that writes the ring. The other process, whose message it is, may
 * copy some of the chunks; see single_copy.c. */
struct sm_shared_read {
    _Atomic uint64_t unclaimed; /* first chunk << 32 | end */
    _Atomic uint32_t helped;    /* chunks that the sender has finished */
    _Atomic uint32_t has_failed;
    uint64_t from, to, length, chunk;
    struct opal_heap_extent target; /* of length 0 unless `to` lies in the shared heap */
};

struct sm_ring {
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint64_t consumed; /* bytes << 32 | slots */
    _Alignas(OPAL_FALSE_SHARING) struct sm_shared_read read;
    _Atomic uint32_t is_abandoned; /* the writer has taken back the buffers that it offered */
    struct opal_read_stamp stamp;
    /* While the reader does not poll this ring, the bit to knock with; see watch.c. */
    _Alignas(OPAL_FALSE_SHARING) _Atomic uint64_t knock;
    _Alignas(OPAL_FALSE_SHARING) struct sm_slot slots[];
};

/* Powers of two. */
struct sm_geometry {
    uint32_t slot_count, data_size;
    uint32_t wide_size;  /* a larger data area after the first, untouched until sm_widen; or 0 */
    uint32_t cell_count; /* any number */
};

/* One side's private view. The counters wrap. */
struct sm_cursor {
    struct sm_ring *ring;
    char *data;
    struct sm_geometry size;
    uint32_t slots, bytes; /* written, or read, so far */
    /* The writer may go this far without looking; the reader publishes when it gets here. */
    uint32_t slot_mark, byte_mark;
};

/* At the start of a page, like most long buffers: a copy is slower if its target lies a little
 * further into its page than its source, since loads are then mistaken for those of recent stores.
 */
static inline size_t sm_cells_offset(struct sm_geometry size)
{
    return opal_align_up(sizeof(struct sm_ring) + size.slot_count * sizeof(struct sm_slot), 4096);
}

static inline size_t sm_data_offset(struct sm_geometry size)
{
    return sm_cells_offset(size) + (size_t)size.cell_count * SM_CELL_BYTES;
}

static inline size_t sm_ring_bytes(struct sm_geometry size)
{
    return sm_data_offset(size) + size.data_size + size.wide_size;
}

/* A writer must find room once the reader has read everything. But the reader may not yet have
 * reported up to a quarter of the area, and wrapping round can skip up to a body's length. */
static inline size_t sm_body_max(struct sm_geometry size)
{
    return size.data_size / 4;
}

static inline struct sm_cursor sm_cursor_of(void *memory, struct sm_geometry size)
{
    return (struct sm_cursor){
        .ring = memory, .data = (char *)memory + sm_data_offset(size), .size = size};
}

/* Moves to the wide data area. Both sides call this after the same frame. The byte counters keep
 * their values, so unread bodies in the old area count against the new one, which is safe. */
static inline void sm_widen(struct sm_cursor *cursor)
{
    cursor->data += cursor->size.data_size;
    cursor->size.data_size = cursor->size.wide_size;
    cursor->size.wide_size = 0;
}

OPAL_INLINE struct sm_slot *sm_slot_at(const struct sm_cursor *cursor, uint32_t slots)
{
    return &cursor->ring->slots[slots & (cursor->size.slot_count - 1)];
}

OPAL_INLINE uint32_t sm_lap(const struct sm_cursor *cursor)
{
    return cursor->slots & cursor->size.slot_count ? 0 : SM_LAP;
}

/* A body is never split, so one that would pass the area's end starts on the next lap. */
OPAL_INLINE uint32_t sm_body_start(const struct sm_cursor *cursor, size_t length)
{
    const uint32_t to_end = cursor->size.data_size - (cursor->bytes & (cursor->size.data_size - 1));
    return length <= to_end ? cursor->bytes : cursor->bytes + to_end;
}

OPAL_INLINE uint32_t sm_body_end(const struct sm_cursor *cursor, size_t length)
{
    if (length <= SM_INLINE_MAX)
        return cursor->bytes;
    return sm_body_start(cursor, length) + (uint32_t)opal_align_up(length, OPAL_CACHE_LINE);
}

OPAL_INLINE char *sm_body(const struct sm_cursor *cursor, size_t length)
{
    if (length <= SM_INLINE_MAX)
        return sm_slot_at(cursor, cursor->slots)->body;
    return cursor->data + (sm_body_start(cursor, length) & (cursor->size.data_size - 1));
}

/* The writer's side. */

OPAL_INLINE bool sm_fits(const struct sm_cursor *out, size_t length)
{
    return out->slots != out->slot_mark &&
           (int32_t)(out->byte_mark - sm_body_end(out, length)) >= 0;
}

OPAL_INLINE bool sm_has_room(struct sm_cursor *out, size_t length)
{
    if (opal_likely(sm_fits(out, length)))
        return true;
    /* Pairs with the release in sm_consume. */
    const uint64_t consumed = atomic_load_explicit(&out->ring->consumed, memory_order_acquire);
    out->slot_mark = (uint32_t)consumed + out->size.slot_count;
    out->byte_mark = (uint32_t)(consumed >> 32) + out->size.data_size;
    return sm_fits(out, length);
}

/* The body is in place, and takes `length` bytes at sm_body. */
OPAL_INLINE void sm_publish(struct sm_cursor *out, struct btl_envelope envelope, size_t length)
{
    struct sm_slot *slot = sm_slot_at(out, out->slots);
    const uint64_t tag = (uint64_t)envelope.context << 32 | envelope.head | sm_lap(out);
    slot->word = envelope.word;
    atomic_store_explicit(&slot->tag, tag, memory_order_release);
    out->bytes = sm_body_end(out, length);
    out->slots++;
    /* Stores retire in order, so without this each frame of a burst would wait for its own miss. */
    opal_prefetch_to_write(sm_slot_at(out, out->slots + SM_WRITE_AHEAD));
}

/* The next body is probably like the last, and its lines are still in the reader's cache. */
OPAL_INLINE void sm_write_ahead(const struct sm_cursor *out, size_t length)
{
    if (length <= SM_INLINE_MAX || length > SM_WRITE_AHEAD_MAX)
        return;
    const char *body = sm_body(out, length);
    for (size_t at = 0; at < length; at += OPAL_CACHE_LINE)
        opal_prefetch_to_write(body + at);
}

/* The reader's side. */

/* The length in the envelope is unchecked. */
OPAL_INLINE bool sm_peek(const struct sm_cursor *in, struct btl_envelope *envelope)
{
    const struct sm_slot *slot = sm_slot_at(in, in->slots);
    const uint64_t tag = atomic_load_explicit(&slot->tag, memory_order_acquire); /* sm_publish */
    if ((tag & SM_LAP) != sm_lap(in))
        return false;
    *envelope = (struct btl_envelope){(uint32_t)tag & ~(uint32_t)SM_LAP, tag >> 32, slot->word};
    return true;
}

/* In a burst, this overlaps the cache misses. A slot that is not written yet is still in our cache
 * from the last lap, so asking for it costs the writer nothing. */
OPAL_INLINE void sm_read_ahead(const struct sm_cursor *in)
{
    __builtin_prefetch(sm_slot_at(in, in->slots + SM_READ_AHEAD));
}

/* Frees the frame's room. True if that was reported to the writer, who may need waking. */
OPAL_INLINE bool sm_consume(struct sm_cursor *in, size_t length)
{
    in->bytes = sm_body_end(in, length);
    in->slots++;
    if (opal_likely((int32_t)(in->slots - in->slot_mark) < 0 &&
                    (int32_t)(in->bytes - in->byte_mark) < 0))
        return false;
    atomic_store_explicit(&in->ring->consumed, (uint64_t)in->bytes << 32 | in->slots,
                          memory_order_release);
    in->slot_mark = in->slots + in->size.slot_count / 4;
    in->byte_mark = in->bytes + in->size.data_size / 4;
    return true;
}

#endif
