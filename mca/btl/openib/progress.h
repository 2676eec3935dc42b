/* Polling the rails, and doing what other threads have left for the engine. Engine. */
#ifndef MCA_BTL_OPENIB_PROGRESS_H
#define MCA_BTL_OPENIB_PROGRESS_H

#include "mca/btl/openib/module.h"

/* The operations of the same names in btl.h. */
unsigned openib_progress(struct btl_module *base);
bool openib_arm(struct btl_module *base);

/* Starts the timer that pings new iWARP peers, checks on peers in peer mode and bounds a drain. */
void openib_want_tick(struct openib_module *module);

#endif
