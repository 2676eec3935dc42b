/* Cells: room for one body each, which goes over to the other side with its frame.
 *
 * Lines that a core has just read are far quicker for it to write than those that the other core
 * has. So an answer goes into the cell that the question came in. Cells are never sent back empty:
 * one-way traffic runs out of them, and takes the ring's data area. */
#ifndef MCA_BTL_SM_CELLS_H
#define MCA_BTL_SM_CELLS_H

#include "mca/btl/sm/ring.h"

enum {
    /* In a slot whose body is too long for it, the first byte names the cell: SM_NO_CELL, or else
     * twice its number plus one or two, for the writer's ring or the reader's. */
    SM_NO_CELL = 0,
    SM_MISSES_PER_COLD_USE = 16
};

struct sm_cell {
    char *bytes;
    uint32_t warm; /* how many of them this side read last */
    uint8_t name;  /* for the other side */
};

/* Those that this side has; the latest to arrive comes last. */
struct sm_cells {
    unsigned count, misses;
    struct sm_cell held[2 * SM_CELLS_MAX];
};

static inline char *sm_cell_at(const struct sm_cursor *cursor, unsigned number)
{
    return (char *)cursor->ring + sm_cells_offset(cursor->size) + (size_t)number * SM_CELL_BYTES;
}

static inline void sm_cells_start(struct sm_cells *cells, const struct sm_cursor *out)
{
    for (unsigned i = 0; i < out->size.cell_count; i++)
        cells->held[cells->count++] =
            (struct sm_cell){sm_cell_at(out, i), SM_CELL_BYTES, (uint8_t)(2 * i + 1)};
}

/* Lines beyond the warm ones may be in the other core's cache. Such a cell is still used now and
 * then, or short messages would spoil all cells for good. `bytes` is NULL if there is none. */
OPAL_INLINE struct sm_cell sm_cell_take(struct sm_cells *cells, size_t length)
{
    if (cells->count == 0 || length > SM_CELL_BYTES)
        return (struct sm_cell){0};
    unsigned at = cells->count - 1;
    while (at > 0 && cells->held[at].warm < length - length / 4)
        at--;
    const struct sm_cell cell = cells->held[at];
    if (cell.warm < length - length / 4 && ++cells->misses % SM_MISSES_PER_COLD_USE != 0)
        return (struct sm_cell){0};
    for (cells->count--; at < cells->count; at++)
        cells->held[at] = cells->held[at + 1];
    return cell;
}

/* The cell that a frame names. `bytes` is NULL if there can be no such cell. */
OPAL_INLINE struct sm_cell sm_cell_named(const struct sm_cells *cells, const struct sm_cursor *in,
                                         const struct sm_cursor *out, uint8_t name, size_t length)
{
    const unsigned number = (name - 1U) / 2;
    const bool is_writers = name % 2;
    const struct sm_cursor *home = is_writers ? in : out;
    if (opal_unlikely(number >= home->size.cell_count || length > SM_CELL_BYTES ||
                      cells->count == opal_count_of(cells->held)))
        return (struct sm_cell){0};
    return (struct sm_cell){sm_cell_at(home, number), (uint32_t)length,
                            (uint8_t)(is_writers ? name + 1 : name - 1)};
}

#endif
