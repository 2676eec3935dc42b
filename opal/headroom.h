#ifndef OPAL_HEADROOM_H
#define OPAL_HEADROOM_H

#include "opal/log.h"

/* Whether a few descriptors and some address space are left. libevent exits, and PMIx crashes, when
 * they find none while starting, so ask before either. Any thread. */
OPAL_API weft_status opal_check_headroom(struct opal_reason *reason);

#endif
