/* The life of a request, apart from waiting for it. */
#include "ompi/core/request.h"

#include "mca/pml/fault/fault.h"
#include "ompi/core/abi.h"

struct opal_pool ompi_request_pool = {.block_size = sizeof(struct ompi_request)};

static int cancel_nothing(struct ompi_request *request)
{
    (void)request;
    return MPI_SUCCESS;
}

static const struct ompi_request_ops done_ops = {.cancel = cancel_nothing};
static struct ompi_request always_done = {
    .engine.is_done = true, .ops = &done_ops, .is_active = true};

int ompi_requests_open(void)
{
    always_done.handle = OMPI_REQUEST_DONE;
    if (!ompi_table_define(&ompi_request_handles, OMPI_REQUEST, OMPI_REQUEST_DONE, &always_done))
        return ompi_no_memory();
    return MPI_SUCCESS;
}

void ompi_requests_close(void)
{
    opal_pool_drain(&ompi_request_pool);
}

void *ompi_request_create(size_t size, const struct ompi_request_ops *ops,
                          struct ompi_object *subject)
{
    /* glibc's calloc passes its cache of freed blocks by, and compilers turn a memset into that. */
    struct ompi_request *request = malloc(size);
    if (request) {
        explicit_bzero(request, size);
        request->handle = ompi_table_add(&ompi_request_handles, OMPI_REQUEST, request);
    }
    if (!request || !request->handle) {
        free(request);
        ompi_explain("out of memory");
        return NULL;
    }
    request->ops = ops;
    request->subject = subject;
    request->is_active = !ops->start;
    if (subject)
        ompi_object_retain(subject);
    return request;
}

int ompi_request_destroy(struct ompi_request *request)
{
    if (request == &always_done)
        return MPI_SUCCESS;
    if (request->is_pooled) {
        ompi_transfer_destroy(request);
        return MPI_SUCCESS;
    }
    const int error = request->ops->release ? request->ops->release(request) : MPI_SUCCESS;
    if (request->stage) {
        ompi_request_copy_out(request, OMPI_ALL_PARTITIONS);
        request->stage->destroy(request->stage);
    }
    ompi_table_remove(&ompi_request_handles, request->handle);
    opal_datatype_release(request->type);
    if (request->subject)
        ompi_object_release(request->subject);
    free(request);
    return error;
}

void ompi_request_stage(struct ompi_request *request, struct ompi_stage *stage)
{
    if (!request || request == &always_done) {
        stage->copy_out(stage, OMPI_ALL_PARTITIONS);
        stage->destroy(stage);
        return;
    }
    /* This keeps it off the short path. The pool's blocks come from malloc too. */
    request->is_pooled = false;
    request->stage = stage;
}

/* The callback of a request that the user freed while it was in progress. Other kinds than sends
 * and receives may call the user's functions as they are released. */
static void reap(struct pml_request *engine)
{
    struct ompi_request *request = opal_container_of(engine, struct ompi_request, engine);
    if (request->is_pooled || !pml_defer_to_program(ompi_engine.worker, engine))
        ompi_request_destroy(request);
}

int ompi_request_abandon(struct ompi_request *request)
{
    pml_resume_pending(&request->engine);
    if (!ompi_request_is_in_progress(request))
        return ompi_request_destroy(request);
    ompi_table_slot(&ompi_request_handles, request->handle)->kind = OMPI_FREED_REQUEST;
    request->engine.callback = reap;
    return MPI_SUCCESS;
}

void ompi_request_complete(struct ompi_request *request, weft_status status)
{
    request->engine.status = status;
    request->engine.is_done = true;
    if (request->engine.callback)
        reap(&request->engine);
    else if (ompi_engine.is_threaded)
        pml_wake_waiters(ompi_engine.worker);
}

/* Sends and receives */

int ompi_transfer_cancel(struct ompi_request *request)
{
    if (!request->engine.is_done || pml_is_pending(&request->engine))
        pml_cancel(ompi_engine.worker, &request->engine);
    return MPI_SUCCESS;
}

int ompi_send_query(struct ompi_request *request, MPI_Status *status)
{
    ompi_status_set_empty(status);
    if (request->engine.status != WEFT_ERR_CANCELED)
        return ompi_error_of(request->engine.status);
    if (status)
        status->MPI_internal[OMPI_STATUS_CANCELLED] = true;
    return MPI_SUCCESS;
}

int ompi_receive_query(struct ompi_request *request, MPI_Status *status)
{
    const struct pml_request *engine = &request->engine;
    if (engine->status == WEFT_ERR_CANCELED)
        return ompi_send_query(request, status);
    return ompi_receive_outcome(engine->status, engine->word, engine->received, status);
}

int ompi_fail_receive(weft_status outcome, uint64_t word, size_t bytes)
{
    if (outcome != WEFT_ERR_TRUNCATED)
        return ompi_fail_status(outcome);
    return ompi_fail(MPI_ERR_TRUNCATE,
                     "the message from rank %d with tag %d is longer than the %zu bytes that count "
                     "and datatype allow",
                     pml_source_of(word), pml_tag_of(word), bytes);
}

const struct ompi_request_ops ompi_send_ops = {.cancel = ompi_transfer_cancel,
                                               .query = ompi_send_query};
const struct ompi_request_ops ompi_receive_ops = {.cancel = ompi_transfer_cancel,
                                                  .query = ompi_receive_query};

/* The calls */

int ompi_request_free(MPI_Request *request)
{
    OMPI_REQUIRE_POINTER(request);
    struct ompi_request *object;
    OMPI_TRY(ompi_request_resolve(*request, &object));
    if (ompi_request_is_in_progress(object) && object->ops->is_collective)
        return ompi_request_blame(
            object, ompi_fail(MPI_ERR_REQUEST, "request is a collective in progress"));
    *request = MPI_REQUEST_NULL;
    return ompi_request_abandon(object);
}

int ompi_cancel(MPI_Request *request)
{
    OMPI_REQUIRE_POINTER(request);
    struct ompi_request *object;
    OMPI_TRY(ompi_request_resolve(*request, &object));
    if (!object->ops->cancel)
        return ompi_request_blame(
            object, ompi_fail(MPI_ERR_REQUEST, "this kind of request cannot be cancelled"));
    return object->is_active ? object->ops->cancel(object) : MPI_SUCCESS;
}

static int start(MPI_Request request)
{
    struct ompi_request *object;
    OMPI_TRY(ompi_request_resolve(request, &object));
    if (opal_unlikely(object->is_active))
        return ompi_request_blame(
            object, ompi_fail(MPI_ERR_REQUEST, "request is %s",
                              object->ops->start ? "already active" : "not persistent"));
    object->is_active = true;
    object->engine.is_done = false;
    ompi_request_copy_in(object, OMPI_ALL_PARTITIONS);
    const int error = object->ops->start(object);
    if (opal_unlikely(error))
        object->is_active = false;
    return ompi_request_blame(object, error);
}

int ompi_startall(int count, MPI_Request array_of_requests[])
{
    OMPI_REQUIRE_NATURAL(count, MPI_ERR_COUNT);
    OMPI_REQUIRE_ARRAY(array_of_requests, count);
    for (int i = 0; i < count; i++)
        OMPI_TRY(start(ompi_request_at(ompi_abi.arrays, array_of_requests, i)));
    return MPI_SUCCESS;
}

int ompi_start(MPI_Request *request)
{
    OMPI_REQUIRE_POINTER(request);
    return start(*request);
}
