/* Requests of every kind. A kind puts struct ompi_request first in a struct of its own, and gives a
 * table of operations. Everything here needs the lock. */
#ifndef OMPI_CORE_REQUEST_H
#define OMPI_CORE_REQUEST_H

#include "ompi/core/object.h"

struct ompi_request;

/* Each is optional. */
struct ompi_request_ops {
    /* Makes the kind persistent. The request is active and not done when this is called. */
    int (*start)(struct ompi_request *request);
    /* Without it, MPI_Cancel is an error. */
    int (*cancel)(struct ompi_request *request);
    /* Fills `status`, unless that is NULL, and gives the error of a request that is done. It can be
     * called repeatedly. Without it the status is empty, and the error is `engine.status`. */
    int (*query)(struct ompi_request *request, MPI_Status *status);
    /* Releases what the kind holds, but not the request's memory. Must not wait. */
    int (*release)(struct ompi_request *request);
    bool is_collective; /* so it cannot be freed while it is active */
};

struct ompi_request {
    /* Holds `is_done` and `status`. Either hand it to the engine, and leave its callback alone; or
     * call ompi_request_complete when the work is done. */
    struct pml_request engine;
    const struct ompi_request_ops *ops;
    struct ompi_object *subject; /* retained; whose handler gets the errors. May be NULL. */
    MPI_Request handle;
    bool is_active;
    bool is_pooled;
};

/* A zeroed request of `size` bytes, with a handle; active unless the kind is persistent. Without
 * memory: NULL, with the reason kept for MPI_ERR_NO_MEM. */
void *ompi_request_create(size_t size, const struct ompi_request_ops *ops,
                          struct ompi_object *subject);

/* Once per start; from a callback of the engine, or from the call that starts it. This frees a
 * request that the user has given up. */
void ompi_request_complete(struct ompi_request *request, weft_status status);

/* Frees a request that is not in progress, through `release`, whose result it gives. */
int ompi_request_destroy(struct ompi_request *request);

/* The one shared request that is always done, for an operation that succeeded at once. */
#define OMPI_REQUEST_DONE ((MPI_Request)ompi_handle_from_int(OMPI_HANDLE_LIMIT))

#endif
