/* Polling the rings and rails, and doing what other threads have left for the engine. Engine. */
#ifndef MCA_BTL_OPENIB_PROGRESS_H
#define MCA_BTL_OPENIB_PROGRESS_H

#include "mca/btl/openib/module.h"

/* The operations of the same names in btl.h. */
unsigned openib_progress(struct btl_module *base);
bool openib_arm(struct btl_module *base);

/* Has the next completion of any kind raise an event. False if one may be waiting unseen. */
bool openib_arm_cqs(struct openib_module *module);

/* Each handles at least everything that has completed so far. Not from within a poll. */
void openib_drain_cq(struct openib_rail *rail, struct openib_cq *cq);
void openib_drain_all(struct openib_module *module);

#endif
