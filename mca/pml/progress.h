/* One pass of progress, and getting ready to sleep. */
#ifndef MCA_PML_PROGRESS_H
#define MCA_PML_PROGRESS_H

#include "mca/pml/engine.h"

/* Count a module's attached endpoints; it is polled only while it has some. */
void pml_transport_attach(struct pml_engine *engine, const struct btl_module *module);
void pml_transport_detach(struct pml_engine *engine, const struct btl_module *module);

/* One pass over the sources, the notices and the deferred actions. Runs no callbacks. */
unsigned pml_poll(struct pml_engine *engine);

/* Only the sources with `is_unrung`, which leaves the BTLs armed. */
unsigned pml_poll_unrung(struct pml_engine *engine);

/* The next passes leave out no transport, however quiet it has been. */
void pml_poll_all_next(struct pml_engine *engine);

/* Whether a pass has more to do than to poll the BTLs. */
static inline bool pml_has_other_work(const struct pml_engine *engine)
{
    return atomic_load_explicit(&engine->owner.has_notices, memory_order_relaxed) ||
           !opal_list_is_empty(&engine->deferred) || !opal_list_is_empty(&engine->ready);
}

/* Runs the oldest due callback; false if there is none. */
static inline bool pml_run_callback(struct pml_engine *engine)
{
    struct opal_list *link = opal_list_pop(&engine->ready);
    if (!link)
        return false;
    struct pml_request *request = opal_container_of(link, struct pml_request, link);
    request->is_done = true;
    request->callback(request);
    return true;
}

/* Prepares for a sleep on `epoll_fd`; false if there turned out to be work. */
bool pml_arm(struct pml_engine *engine);
void pml_disarm(struct pml_engine *engine);

#endif
