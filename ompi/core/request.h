/* Requests of every kind. A kind puts struct ompi_request first in a struct of its own, and gives a
 * table of operations. Everything here needs the lock. */
#ifndef OMPI_CORE_REQUEST_H
#define OMPI_CORE_REQUEST_H

#include "ompi/core/object.h"
#include "ompi/core/stage.h"
#include "ompi/core/status.h"
#include "opal/datatype/datatype.h"
#include "opal/pool.h"

struct ompi_request;

/* What sets a kind of request apart. Each function may be NULL. */
struct ompi_request_ops {
    /* Only persistent kinds have this. The request is active and not done when it is called. */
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
    struct ompi_object *subject;      /* retained; whose handler gets the errors. May be NULL. */
    const struct opal_datatype *type; /* released with the request; may be NULL */
    struct ompi_stage *stage;         /* may be NULL; not set while `is_pooled` */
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

/* The same for any request: one that is in progress is freed when it is done. */
int ompi_request_abandon(struct ompi_request *request);

/* Has the request copy `stage` in at each later start and out at each completion, and destroy it.
 * No request stands for an operation that is done. */
void ompi_request_stage(struct ompi_request *request, struct ompi_stage *stage);

static inline void ompi_request_copy_in(const struct ompi_request *request, int partition)
{
    if (opal_unlikely(!request->is_pooled && request->stage))
        request->stage->copy_in(request->stage, partition);
}

static inline void ompi_request_copy_out(const struct ompi_request *request, int partition)
{
    if (opal_unlikely(!request->is_pooled && request->stage && request->is_active))
        request->stage->copy_out(request->stage, partition);
}

OPAL_INLINE bool ompi_request_is_in_progress(const struct ompi_request *request)
{
    return request->is_active && !request->engine.is_done;
}

/* Gives `error`, which goes to the handler of the request's subject. */
static inline int ompi_request_blame(const struct ompi_request *request, int error)
{
    if (opal_unlikely(error))
        ompi_blame(request->subject);
    return error;
}

/* The one shared request that is always done, for an operation that succeeded at once. */
#define OMPI_REQUEST_DONE ((MPI_Request)ompi_handle_from_int(OMPI_HANDLE_LIMIT))

int ompi_requests_open(void);
void ompi_requests_close(void);

OPAL_INLINE int ompi_request_resolve(MPI_Request handle, struct ompi_request **request)
{
    *request = ompi_table_find(&ompi_request_handles, OMPI_REQUEST, handle);
    return ompi_handle_check(*request, OMPI_REQUEST, handle, "request", MPI_ERR_REQUEST);
}

/* The operations of a request whose `engine` is one send or one receive. */
int ompi_transfer_cancel(struct ompi_request *request);
int ompi_send_query(struct ompi_request *request, MPI_Status *status);
int ompi_receive_query(struct ompi_request *request, MPI_Status *status);
extern OMPI_HIDDEN const struct ompi_request_ops ompi_send_ops, ompi_receive_ops;

OPAL_COLD int ompi_fail_receive(weft_status outcome, uint64_t word, size_t bytes);

/* Gives the error of a receive that ended so, and fills `status`. */
OPAL_INLINE int ompi_receive_outcome(weft_status outcome, uint64_t word, size_t bytes,
                                     MPI_Status *status)
{
    ompi_status_set(status, pml_source_of(word), pml_tag_of(word), bytes);
    return opal_likely(outcome == WEFT_OK) ? MPI_SUCCESS : ompi_fail_receive(outcome, word, bytes);
}

/* Sends and receives are the hot path, so their requests come from a pool, and get a handle only if
 * they are not done at once. */
extern OMPI_HIDDEN struct opal_pool ompi_request_pool;

/* Ready for the engine, with a handle set aside; NULL without memory. */
OPAL_INLINE struct ompi_request *ompi_transfer_get(void)
{
    if (opal_unlikely(!ompi_request_handles.first_unused) &&
        !ompi_table_extend(&ompi_request_handles))
        return NULL;
    struct ompi_request *request = opal_pool_get(&ompi_request_pool);
    if (opal_likely(request))
        request->engine.callback = NULL;
    return request;
}

OPAL_INLINE MPI_Request ompi_transfer_publish(struct ompi_request *request,
                                              const struct ompi_request_ops *ops,
                                              struct ompi_object *subject,
                                              const struct opal_datatype *type)
{
    request->ops = ops;
    request->subject = subject;
    request->type = type;
    request->is_active = request->is_pooled = true;
    ompi_object_retain(subject);
    opal_datatype_retain(type);
    request->handle = ompi_table_add(&ompi_request_handles, OMPI_REQUEST, request);
    return request->handle;
}

OPAL_INLINE void ompi_transfer_destroy(struct ompi_request *request)
{
    ompi_table_remove(&ompi_request_handles, request->handle);
    opal_datatype_release(request->type);
    ompi_object_release(request->subject);
    opal_pool_put(&ompi_request_pool, request);
}

#endif
