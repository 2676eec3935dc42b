/* Generalized requests: work that the program does itself. */
#include "ompi/core/request.h"

struct generalized {
    struct ompi_request request;
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *free;
    MPI_Grequest_cancel_function *cancel;
    void *state;
};

static int came_back(const char *callback, int error)
{
    ompi_enter();
    return error ? ompi_fail(error, "the request's %s failed", callback) : MPI_SUCCESS;
}

static int query(struct ompi_request *request, MPI_Status *status)
{
    const struct generalized *work = (struct generalized *)request;
    MPI_Status filled = {0};
    ompi_status_set_empty(&filled);
    ompi_leave();
    const int error = came_back("query_fn", work->query(work->state, &filled));
    if (status) {
        filled.MPI_ERROR = status->MPI_ERROR;
        *status = filled;
    }
    return error;
}

static int release(struct ompi_request *request)
{
    const struct generalized *work = (struct generalized *)request;
    ompi_leave();
    return came_back("free_fn", work->free(work->state));
}

static int cancel(struct ompi_request *request)
{
    const struct generalized work = *(struct generalized *)request;
    ompi_leave();
    return came_back("cancel_fn", work.cancel(work.state, work.request.engine.is_done));
}

static const struct ompi_request_ops ops = {.query = query, .release = release, .cancel = cancel};

static int start(MPI_Grequest_query_function *query_fn, MPI_Grequest_free_function *free_fn,
                 MPI_Grequest_cancel_function *cancel_fn, void *extra_state, MPI_Request *request)
{
    OMPI_REQUIRE_INITIALIZED();
    OMPI_REQUIRE_POINTER(query_fn);
    OMPI_REQUIRE_POINTER(free_fn);
    OMPI_REQUIRE_POINTER(cancel_fn);
    OMPI_REQUIRE_POINTER(request);
    struct generalized *work = ompi_request_create(sizeof *work, &ops, NULL);
    if (!work)
        return MPI_ERR_NO_MEM;
    *work = (struct generalized){work->request, query_fn, free_fn, cancel_fn, extra_state};
    *request = work->request.handle;
    return MPI_SUCCESS;
}

static int complete(MPI_Request request)
{
    struct ompi_request *freed =
        ompi_table_find(&ompi_request_handles, OMPI_FREED_REQUEST, request);
    if (freed && freed->ops == &ops) /* nobody else will hear of an error */
        return ompi_request_destroy(freed);
    OMPI_RESOLVE_REQUEST(object, request);
    OMPI_REQUIRE(object->ops == &ops && !object->engine.is_done, MPI_ERR_REQUEST,
                 "request is not a generalized request in progress");
    ompi_request_complete(object, WEFT_OK);
    return MPI_SUCCESS;
}

OMPI_CALL(Grequest_start,
          (MPI_Grequest_query_function * query_fn, MPI_Grequest_free_function *free_fn,
           MPI_Grequest_cancel_function *cancel_fn, void *extra_state, MPI_Request *request),
          NULL, start(query_fn, free_fn, cancel_fn, extra_state, request));
OMPI_CALL(Grequest_complete, (MPI_Request request), NULL, complete(request));
