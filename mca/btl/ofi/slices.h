/* When a multi-receive buffer may be posted again. Pure.
 *
 * Never before the completion that releases it, which is a flag on a message or an entry of its
 * own. Some providers release a buffer once its last slice is cut, while an earlier one is still
 * being filled. Slices are adjacent, so such a buffer has a hole, and waits until that closes. */
#ifndef MCA_BTL_OFI_SLICES_H
#define MCA_BTL_OFI_SLICES_H

#include "opal/base.h"

enum ofi_buffer_state {
    OFI_BUFFER_POSTED,
    OFI_BUFFER_DOUBTFUL, /* released, with bytes that no completion has accounted for */
    OFI_BUFFER_FREE
};

/* No message is shorter, so each covers a multiple of this. Padding up to it covers none. */
enum { OFI_SLICE_GRID = 16 };

/* Zeroed when the buffer is posted. */
struct ofi_slices {
    enum ofi_buffer_state state;
    size_t bytes, end; /* of the slices that have completed: their sum, and the highest */
    size_t grid_bytes; /* the same sum, with each slice's bounds rounded up to the grid */
    bool has_failure;
};

struct ofi_slice {
    size_t offset, length; /* both 0 if the completion brings no message */
    bool releases, has_failed;
};

/* A provider retires a buffer when a slice ends beyond `retires_after`. */
static inline enum ofi_buffer_state ofi_slices_step(struct ofi_slices *slices,
                                                    struct ofi_slice slice, size_t retires_after)
{
    slices->bytes += slice.length;
    slices->grid_bytes += opal_align_up(slice.offset + slice.length, OFI_SLICE_GRID) -
                          opal_align_up(slice.offset, OFI_SLICE_GRID);
    slices->has_failure |= slice.has_failed;
    slices->end = opal_max(slices->end, slice.offset + slice.length);
    if (slice.releases || slices->state == OFI_BUFFER_DOUBTFUL)
        slices->state = slices->bytes == slices->end && slices->end > retires_after
                            ? OFI_BUFFER_FREE
                            : OFI_BUFFER_DOUBTFUL;
    return slices->state;
}

/* Of a buffer in doubt: whether padding or a failure accounts for its holes, which then never
 * close.
 */
static inline bool ofi_slices_are_explained(const struct ofi_slices *slices, size_t retires_after)
{
    const size_t end = opal_align_up(slices->end, OFI_SLICE_GRID);
    return slices->has_failure || (slices->grid_bytes == end && end > retires_after);
}

#endif
