/* The entries of an eager RDMA ring, and how a reader knows that one has landed. Pure; any thread.
 *
 * Verbs lets the bytes of a write land in any order. The reader keeps free units zeroed, so each
 * byte of an entry is either still zero or final. An entry's `check` is the complement of the sum
 * of its other bytes. A byte that is missing can only lower that sum or the check, so the
 * two add up to all ones exactly when nothing is missing. This is a Berger code: unlike a checksum,
 * it is never right by chance. */
#ifndef MCA_BTL_OPENIB_RING_ENTRY_H
#define MCA_BTL_OPENIB_RING_ENTRY_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "mca/btl/openib/frame.h"

enum {
    OPENIB_UNIT = 64,
    OPENIB_RING_UNITS = 256,
    /* Summing a longer entry would cost more than the completion that it spares. */
    OPENIB_ENTRY_UNITS = 8,
    OPENIB_UNIT_BODY_MAX = OPENIB_UNIT - sizeof(struct openib_header),
    OPENIB_ENTRY_BODY_MAX = OPENIB_ENTRY_UNITS * OPENIB_UNIT - sizeof(struct openib_header)
};

static inline uint32_t openib_entry_units(size_t body)
{
    return (uint32_t)((sizeof(struct openib_header) + body + OPENIB_UNIT - 1) / OPENIB_UNIT);
}

/* Positions count units and never wrap to the ring's size. The last entry of a lap may hang over
 * the ring's end, and the next starts at the beginning all the same. */
static inline struct openib_header *openib_entry_at(char *ring, uint32_t position)
{
    return (void *)(ring + (size_t)(position % OPENIB_RING_UNITS) * OPENIB_UNIT);
}

static inline uint32_t openib_position_after(uint32_t position, uint32_t units)
{
    if (units == 1)
        return position + 1;
    const uint32_t left = OPENIB_RING_UNITS - position % OPENIB_RING_UNITS;
    return position + (units < left ? units : left);
}

static inline uint32_t openib_plain_check(const struct openib_header *entry, uint32_t units)
{
    uint32_t sum = 0;
    for (size_t i = sizeof entry->check; i < (size_t)units * OPENIB_UNIT; i++)
        sum += ((const uint8_t *)entry)[i];
    return ~sum;
}

/* The same, in a third of the instructions that the compiler finds. */
OPAL_INLINE uint32_t openib_entry_check(const struct openib_header *entry, uint32_t units)
{
#ifdef __SSE2__
    const __m128i *parts = (const __m128i *)(const void *)entry, zero = _mm_setzero_si128();
    __m128i sums = _mm_sad_epu8(_mm_srli_si128(parts[0], sizeof entry->check), zero);
#pragma GCC unroll 4
    for (size_t i = 1; i < (size_t)units * OPENIB_UNIT / sizeof *parts; i++)
        sums = _mm_add_epi32(sums, _mm_sad_epu8(parts[i], zero));
    return ~(uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_shuffle_epi32(sums, 2)));
#else
    return openib_plain_check(entry, units);
#endif
}

/* The adapter may be writing, so read the entry, its length too, only after one of the next two has
 * said true. An entry whose further units are all zero passes for one unit too. */
OPAL_INLINE bool openib_units_have_landed(const struct openib_header *entry, uint32_t units)
{
    const uint32_t check = *(const volatile uint32_t *)&entry->check;
    const bool is_whole = check != 0 && openib_entry_check(entry, units) == check;
    atomic_thread_fence(memory_order_acquire);
    return is_whole;
}

static inline bool openib_entry_has_landed(const struct openib_header *entry)
{
    const uint32_t head = *(const volatile uint32_t *)&entry->envelope.head;
    const uint32_t units = openib_entry_units(head & BTL_LENGTH_MAX);
    return units <= OPENIB_ENTRY_UNITS && openib_units_have_landed(entry, units);
}

OPAL_INLINE void openib_entry_clear(struct openib_header *entry, uint32_t units)
{
    memset(entry, 0, (size_t)units * OPENIB_UNIT);
}

#endif
