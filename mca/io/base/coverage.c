/* The messages of the exchange order these accesses, so all of them are relaxed. */
#include "mca/io/base/coverage.h"

enum { WORD_BITS = 64 };

void io_coverage_flush(struct io_coverage *coverage)
{
    if (coverage->collected)
        atomic_fetch_or_explicit(&coverage->words[coverage->index], coverage->collected,
                                 memory_order_relaxed);
    coverage->collected = 0;
}

/* Marks those grains from `from` up to `end` that `pattern` has in their word. */
OPAL_INLINE void mark(struct io_coverage *coverage, size_t from, size_t end, uint64_t pattern)
{
    const size_t last = (end - 1) / WORD_BITS;
    uint64_t bits = pattern & UINT64_MAX << from % WORD_BITS;
    for (size_t index = from / WORD_BITS; index <= last; index++, bits = pattern) {
        if (index == last)
            bits &= UINT64_MAX >> (WORD_BITS - 1 - (end - 1) % WORD_BITS);
        if (index != coverage->index)
            io_coverage_flush(coverage);
        coverage->index = index;
        coverage->collected |= bits;
    }
}

void io_coverage_mark(struct io_coverage *coverage, const struct opal_run *run)
{
    const unsigned shift = coverage->grain_shift;
    const size_t first = (size_t)run->offset >> shift, length = run->length >> shift;
    const size_t stride = (size_t)run->stride >> shift;
    if (run->count > 2 && length < stride && stride < WORD_BITS && WORD_BITS % stride == 0) {
        /* Every word looks the same. */
        const uint64_t starts = UINT64_MAX / ((UINT64_C(1) << stride) - 1);
        const uint64_t pattern = starts * ((UINT64_C(1) << length) - 1);
        const size_t turn = first % WORD_BITS;
        mark(coverage, first, first + (run->count - 1) * stride + length,
             pattern << turn | pattern >> (WORD_BITS - turn) % WORD_BITS);
        return;
    }
    for (size_t i = 0; i < run->count; i++)
        mark(coverage, first + i * stride, first + i * stride + length, UINT64_MAX);
}

size_t io_coverage_find(const struct io_coverage *coverage, bool is_marked, size_t from, size_t end)
{
    const unsigned shift = coverage->grain_shift;
    for (size_t grain = from >> shift; grain << shift < end;
         grain += WORD_BITS - grain % WORD_BITS) {
        const uint64_t word =
            atomic_load_explicit(&coverage->words[grain / WORD_BITS], memory_order_relaxed);
        const uint64_t found = (is_marked ? word : ~word) >> grain % WORD_BITS;
        if (found)
            return opal_min((grain + (size_t)__builtin_ctzll(found)) << shift, end);
    }
    return end;
}

void io_coverage_clear(struct io_coverage *coverage, size_t end)
{
    for (size_t index = 0; index * WORD_BITS << coverage->grain_shift < end; index++)
        atomic_store_explicit(&coverage->words[index], 0, memory_order_relaxed);
}
