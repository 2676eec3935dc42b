/* The messages of a stream that have overtaken an earlier one. Pure. */
#ifndef MCA_BTL_OFI_EARLY_H
#define MCA_BTL_OFI_EARLY_H

#include "mca/btl/ofi/wire.h"

/* A message that could not be delivered from its buffer. */
struct ofi_copy {
    struct opal_list link;
    uint32_t offset, length;
    char bytes[];
};

static inline struct ofi_copy *ofi_copy_at(struct opal_list *link)
{
    return opal_container_of(link, struct ofi_copy, link);
}

/* The link behind which a message belongs in `early`, which is sorted by offset. NULL if any of its
 * bytes have come before, so that the list holds no more than the window allows. */
static inline struct opal_list *ofi_place_of(struct opal_list *early, uint32_t received,
                                             uint32_t offset, uint32_t length)
{
    struct opal_list *before = early->prev;
    while (before != early && !ofi_has_reached(offset, ofi_copy_at(before)->offset))
        before = before->prev;
    const uint32_t gap_start =
        before == early ? received : ofi_copy_at(before)->offset + ofi_copy_at(before)->length;
    const bool fits = ofi_has_reached(offset, gap_start) &&
                      (before->next == early ||
                       ofi_has_reached(ofi_copy_at(before->next)->offset, offset + length));
    return fits ? before : NULL;
}

#endif
