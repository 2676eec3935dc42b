/* A session. `thread_level` is constant; the rest needs the lock. */
#ifndef OMPI_CORE_SESSION_H
#define OMPI_CORE_SESSION_H

#include "ompi/core/object.h"

struct ompi_session {
    struct ompi_object object;
    int thread_level;
    struct ompi_send_buffer *send_buffer; /* NULL unless one is attached */
};

/* Waits for the requests that the program has freed in progress, on the communicators and windows
 * that derive from `session`. MPI_SESSION_NULL stands for the world model. Needs the lock. */
void ompi_finish_freed_requests(MPI_Session session);

/* The same for one communicator or window. */
void ompi_finish_freed_requests_of(const struct ompi_object *subject);

/* Declares `variable`, or returns MPI_ERR_SESSION. */
#define OMPI_RESOLVE_SESSION(variable, handle) \
    OMPI_RESOLVE(struct ompi_session, variable, OMPI_SESSION, handle, MPI_ERR_SESSION)

#endif
