/* Huge pages for the buffers of long transfers. The kernel copies between processes twice as fast
 * from those, since it pins one page instead of 512. Any thread.
 *
 * The program sees no change. Only memory is collapsed of which every page is resident, anonymous
 * and this process's alone, so it takes no more room than before, and a fork copies it as ever. */
#ifndef OPAL_SHM_HUGE_H
#define OPAL_SHM_HUGE_H

#include "opal/base.h"

enum { OPAL_HUGE_PAGE = 2 << 20 };

OPAL_API extern bool opal_huge_is_wanted; /* the parameter */

/* Counts a transfer of these bytes, and collapses the pages that have carried enough to pay for it.
 * Gives a hint: whether most of the bytes have been made huge pages. */
OPAL_API bool opal_huge_note_use(const void *base, size_t length);

/* The same for a use that gains only 1 / `discount` as much from huge pages. */
OPAL_API bool opal_huge_note_lesser_use(const void *base, size_t length, size_t discount);

#endif
