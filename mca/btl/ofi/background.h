/* The module's lock, and the provider's progress while the engine is elsewhere.
 *
 * A control connection, the timer or the completion queue calls for a turn. The service thread
 * takes it if the lock is free. Otherwise it leaves a mark, and the engine takes the turn as it
 * unlocks. With nothing outstanding, there are no turns. */
#ifndef MCA_BTL_OFI_BACKGROUND_H
#define MCA_BTL_OFI_BACKGROUND_H

#include "mca/btl/ofi/module.h"

enum { OFI_LOCK_HELD = 1, OFI_LOCK_CALLED = 2 };

/* What an endpoint needs of the turns; each includes those before. */
enum ofi_need {
    OFI_NEEDS_NOTHING,
    OFI_NEEDS_CHECKS,  /* the provider may have to send something again, or hold it for lack of room
                        */
    OFI_NEEDS_SERVICE, /* somebody waits for calls of the provider, which the engine may be making
                        */
    OFI_NEEDS_NEWS     /* somebody waits for a message to arrive here */
};

/* Service thread. Close also after a failure, or without having opened. */
weft_status ofi_background_open(struct ofi_module *module, struct opal_reason *reason);
void ofi_background_close(struct ofi_module *module);

void ofi_wait_for_lock(struct ofi_module *module);
void ofi_take_missed_turns(struct ofi_module *module);

/* Engine. They nest, since an upcall may send. */
static inline void ofi_lock(struct ofi_module *module)
{
    if (module->depth++ == 0 &&
        opal_unlikely(atomic_fetch_or_explicit(&module->lock, OFI_LOCK_HELD, memory_order_acquire) &
                      OFI_LOCK_HELD))
        ofi_wait_for_lock(module);
}

static inline void ofi_unlock(struct ofi_module *module)
{
    if (--module->depth == 0 &&
        opal_unlikely(atomic_exchange_explicit(&module->lock, 0, memory_order_release) &
                      OFI_LOCK_CALLED))
        ofi_take_missed_turns(module);
}

/* Makes sure of a turn that is soon enough for this need. */
void ofi_plan_turn(struct ofi_module *module, enum ofi_need need);

/* Has turns look after the endpoint until it needs nothing. */
static inline void ofi_watch(struct ofi_endpoint *endpoint)
{
    if (opal_likely(!opal_list_is_empty(&endpoint->watched)))
        return;
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    opal_list_append(&module->watched, &endpoint->watched);
    ofi_plan_turn(module, OFI_NEEDS_CHECKS);
}

#endif
