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

static inline int ompi_session_resolve(MPI_Session handle, struct ompi_session **session)
{
    *session = ompi_handle_find(OMPI_SESSION, handle);
    return ompi_handle_check(*session, OMPI_SESSION, handle, "session", MPI_ERR_SESSION);
}

#endif
