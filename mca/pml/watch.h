/* A source of progress that only watches for another rank to act, as through shared memory. Unlike
 * other sources it is no sign that something is under way, so its rank can be part of a deadlock.
 */
#ifndef MCA_PML_WATCH_H
#define MCA_PML_WATCH_H

#include "mca/pml/pml.h"

struct pml_watch {
    struct pml_source source;               /* its owner sets only `progress` */
    bool (*arm)(struct pml_source *source); /* optional, and as a source's */
    struct pml_route awaited;               /* for the report of a stuck job; `team` may be NULL */
};

/* pml_source_stop ends it. Its source is unrung. */
OPAL_API void pml_watch_start(struct pml_worker *worker, struct pml_watch *watch);

/* For the engine. NULL for any other source. */
const struct pml_watch *pml_watch_of(const struct pml_source *source);

#endif
