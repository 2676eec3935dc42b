/* Generalized requests: work that the program does itself. */
#include "ompi/core/request.h"

struct generalized {
    struct ompi_request request;
    struct ompi_query_callback query;
    struct ompi_free_callback free;
    struct ompi_cancel_callback cancel;
    void *state;
};

/* Takes the lock again after a callback, and passes on its error. */
static int after_callback(const char *callback, int error)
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
    const int error =
        after_callback("query_fn", work->query.function(work->query.context, work->state, &filled));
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
    return after_callback("free_fn", work->free.function(work->free.context, work->state));
}

static int cancel(struct ompi_request *request)
{
    const struct generalized work = *(struct generalized *)request;
    ompi_leave();
    return after_callback("cancel_fn", work.cancel.function(work.cancel.context, work.state,
                                                            work.request.engine.is_done));
}

static const struct ompi_request_ops ops = {.query = query, .release = release, .cancel = cancel};

int ompi_grequest_start(struct ompi_query_callback query_fn, struct ompi_free_callback free_fn,
                        struct ompi_cancel_callback cancel_fn, void *extra_state,
                        MPI_Request *request)
{
    OMPI_REQUIRE_INITIALIZED();
    OMPI_REQUIRE(query_fn.function && free_fn.function && cancel_fn.function, MPI_ERR_ARG,
                 "query_fn, free_fn or cancel_fn is NULL");
    OMPI_REQUIRE_POINTER(request);
    struct generalized *work = ompi_request_create(sizeof *work, &ops, NULL);
    if (!work)
        return MPI_ERR_NO_MEM;
    *work = (struct generalized){work->request, query_fn, free_fn, cancel_fn, extra_state};
    *request = work->request.handle;
    return MPI_SUCCESS;
}

int ompi_grequest_complete(MPI_Request request)
{
    struct ompi_request *freed =
        ompi_table_find(&ompi_request_handles, OMPI_FREED_REQUEST, request);
    if (freed && freed->ops == &ops) /* nobody else will hear of an error */
        return ompi_request_destroy(freed);
    struct ompi_request *object;
    OMPI_TRY(ompi_request_resolve(request, &object));
    OMPI_REQUIRE(object->ops == &ops && !object->engine.is_done, MPI_ERR_REQUEST,
                 "request is not a generalized request in progress");
    ompi_request_complete(object, WEFT_OK);
    return MPI_SUCCESS;
}
