/* One pass of progress, and getting ready to sleep. */
#include "mca/pml/progress.h"
#include "mca/pml/connect.h"
#include "mca/pml/inquiry.h"

/* Beside a BTL that polls memory, one whose poll is a system call is visited on every
 * QUIET_STRIDE-th pass only, once it has been quiet for QUIET_AFTER passes. */
enum { QUIET_AFTER = 256, QUIET_STRIDE = 16 };

static unsigned poll_beside_memory(struct pml_transport *transport)
{
    if (!(transport->module->ops->properties & BTL_POLL_IS_SYSTEM_CALL))
        return transport->progress(transport->module);
    if (++transport->idle_passes > QUIET_AFTER && transport->idle_passes % QUIET_STRIDE != 0)
        return 0;
    const unsigned work = transport->progress(transport->module);
    if (work > 0)
        transport->idle_passes = 0;
    return work;
}

unsigned pml_poll(struct pml_engine *engine)
{
    unsigned work = 0;
    if (opal_likely(engine->polled_count == 1)) {
        work = engine->polled[0]->progress(engine->polled[0]->module);
    } else {
        for (size_t i = 0; i < engine->polled_count; i++) {
            struct pml_transport *transport = engine->polled[i];
            work += engine->polls_memory ? poll_beside_memory(transport)
                                         : transport->progress(transport->module);
        }
    }
    if (opal_unlikely(atomic_load_explicit(&engine->owner.has_notices, memory_order_relaxed))) {
        work += pml_take_notices(engine);
        pml_inquiry_answer(engine);
    }
    if (opal_unlikely(!opal_list_is_empty(&engine->deferred)))
        work += pml_run_deferred(engine);
    return work;
}

unsigned pml_progress(struct pml_worker *worker)
{
    /* Callbacks can make further ones due without end. */
    enum { CALLBACKS_PER_PASS = 256 };
    struct pml_engine *engine = pml_engine_of(worker);
    unsigned work = pml_poll(engine);
    for (unsigned i = 0; i < CALLBACKS_PER_PASS && pml_run_callback(engine); i++)
        work++;
    return work;
}

bool pml_arm(struct pml_engine *engine)
{
    bool is_idle = true;
    engine->is_armed = true;
    opal_bell_arm(&engine->owner.bell);
    for (size_t i = 0; i < engine->polled_count; i++) {
        struct btl_module *module = engine->polled[i]->module;
        engine->polled[i]->idle_passes = 0;
        if (module->ops->arm && !module->ops->arm(module))
            is_idle = false;
    }
    if (pml_poll(engine) == 0 && is_idle)
        return true;
    pml_disarm(engine);
    return false;
}

void pml_disarm(struct pml_engine *engine)
{
    engine->is_armed = false;
    opal_bell_disarm(&engine->owner.bell);
    for (size_t i = 0; i < engine->polled_count; i++)
        engine->polled[i]->idle_passes = 0;
}
