/* Which bytes of a window have been supplied: a bit for each grain, a power of two bytes that no
 * piece splits. Several processes may mark one map at once. */
#ifndef MCA_IO_BASE_COVERAGE_H
#define MCA_IO_BASE_COVERAGE_H

#include "opal/datatype/datatype.h"

/* One process's access to a map. Marks for one word are collected, to save atomic operations. */
struct io_coverage {
    _Atomic uint64_t *words;
    unsigned grain_shift;
    size_t index;
    uint64_t collected;
};

/* The bytes that the map needs at the finest grain. */
static inline size_t io_coverage_size(size_t window)
{
    return window / 8;
}

/* The run ascends. The marks are in the map after the next flush. */
void io_coverage_mark(struct io_coverage *coverage, const struct opal_run *run);
void io_coverage_flush(struct io_coverage *coverage);

/* The first byte from `from` up to `end` that is marked, or that is not; otherwise `end`. */
size_t io_coverage_find(const struct io_coverage *coverage, bool is_marked, size_t from,
                        size_t end);

/* Removes all marks, which lie before `end`. */
void io_coverage_clear(struct io_coverage *coverage, size_t end);

#endif
