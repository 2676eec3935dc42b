/* The wait, test and get-status families. They differ in how many requests they ask for, and in
 * their manner. */
#include "mca/pml/fault/fault.h"
#include "ompi/core/abi.h"
#include "ompi/core/error.h"
#include "ompi/core/request.h"

enum manner {
    WAIT, /* blocks, and retires what is done */
    TEST, /* progresses once, and retires what is done */
    PEEK  /* progresses once, and leaves the requests as they are */
};

/* A pass of progress costs about as much as one short call, or more if it is a system call. */
enum { CALLS_PER_PROGRESS = 64 };

int ompi_calls_until_progress = CALLS_PER_PROGRESS;

void ompi_progress_now(void)
{
    ompi_calls_until_progress = CALLS_PER_PROGRESS;
    if (ompi_engine.worker)
        pml_progress_or_yield(ompi_engine.worker);
}

struct batch {
    int count;
    MPI_Request *handles;                   /* not written with PEEK */
    const struct ompi_array_format *format; /* also of an array of statuses */
};

static struct batch batch_of(int count, const MPI_Request handles[])
{
    return (struct batch){count, (MPI_Request *)handles, ompi_abi.arrays};
}

OPAL_INLINE MPI_Request handle_at(const struct batch *batch, int index)
{
    return ompi_request_at(batch->format, batch->handles, index);
}

/* NULL for a null, inactive or invalid request. */
OPAL_INLINE struct ompi_request *find_active(MPI_Request handle)
{
    struct ompi_request *request = ompi_table_find(&ompi_request_handles, OMPI_REQUEST, handle);
    return request && request->is_active ? request : NULL;
}

OPAL_INLINE int check_handle(MPI_Request request)
{
    struct ompi_request *object;
    return request == MPI_REQUEST_NULL ? MPI_SUCCESS : ompi_request_resolve(request, &object);
}

/* Every call on an array of requests starts here. */
OPAL_INLINE int begin_batch(struct batch batch)
{
    const int count = batch.count;
    ompi_progress_now_and_then();
    OMPI_REQUIRE_NATURAL(count, MPI_ERR_COUNT);
    OMPI_REQUIRE(batch.handles || count == 0, MPI_ERR_ARG, "the pointer to the requests is NULL");
    return MPI_SUCCESS;
}

static int check_batch(struct batch batch)
{
    OMPI_TRY(begin_batch(batch));
    for (int i = 0; i < batch.count; i++)
        OMPI_TRY(check_handle(handle_at(&batch, i)));
    return MPI_SUCCESS;
}

OPAL_INLINE void report_nothing(MPI_Status *status)
{
    ompi_status_set_empty(status);
    if (status)
        status->MPI_ERROR = MPI_SUCCESS;
}

static int finish_any_kind(struct ompi_request *request, MPI_Request *handle, MPI_Status *status,
                           enum manner manner)
{
    if (opal_unlikely(pml_is_pending(&request->engine)))
        return ompi_request_blame(request, ompi_error_of(request->engine.status));
    int error;
    if (request->ops->query) {
        error = request->ops->query(request, status);
    } else {
        ompi_status_set_empty(status);
        error = ompi_error_of(request->engine.status);
    }
    ompi_request_blame(request, error);
    ompi_request_copy_out(request, OMPI_ALL_PARTITIONS);
    if (manner == PEEK)
        return error;
    if (request->ops->start) {
        request->is_active = false;
        return error;
    }
    *handle = MPI_REQUEST_NULL;
    const int release_error = ompi_request_destroy(request);
    return error ? error : release_error;
}

/* Reports on a request that is done. */
OPAL_INLINE int finish(struct ompi_request *request, MPI_Request *handle, MPI_Status *status,
                       enum manner manner)
{
    if (opal_unlikely(manner == PEEK || !request->is_pooled || request->engine.status != WEFT_OK))
        return finish_any_kind(request, handle, status, manner);
    if (status && request->ops == &ompi_receive_ops)
        ompi_receive_outcome(WEFT_OK, request->engine.word, request->engine.received, status);
    else
        ompi_status_set_empty(status);
    ompi_transfer_destroy(request);
    *handle = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}

/* Only with WAIT may the request still be in progress. */
OPAL_INLINE int complete(MPI_Request *handle, MPI_Status *status, enum manner manner)
{
    if (*handle == OMPI_REQUEST_DONE && manner != PEEK) {
        ompi_status_set_empty(status);
        *handle = MPI_REQUEST_NULL;
        return MPI_SUCCESS;
    }
    struct ompi_request *request = find_active(*handle);
    if (opal_unlikely(!request)) {
        report_nothing(status);
        return check_handle(*handle);
    }
    if (manner == WAIT && !request->engine.is_done)
        pml_wait(ompi_engine.worker, &request->engine);
    return finish(request, handle, status, manner);
}

/* A receive with that error is not complete. */
OPAL_INLINE int unless_pending(int error, int *flag)
{
    if (opal_unlikely(error == MPIX_ERR_PROC_FAILED_PENDING))
        *flag = false;
    return error;
}

OPAL_INLINE bool is_in_progress(MPI_Request handle)
{
    const struct ompi_request *request =
        ompi_table_find(&ompi_request_handles, OMPI_REQUEST, handle);
    return request && ompi_request_is_in_progress(request);
}

/* Waits until `is_met` holds or, for a test, makes one pass. Gives whether it holds. */
OPAL_INLINE bool progress_towards(pml_condition *is_met, struct batch *batch, enum manner manner)
{
    if (is_met(batch))
        return true;
    if (manner == WAIT) {
        pml_wait_until(ompi_engine.worker, is_met, batch);
        return true;
    }
    pml_progress_or_yield(ompi_engine.worker);
    return is_met(batch);
}

/* Completes one of the batch. */
OPAL_INLINE int complete_at(struct batch batch, int index, MPI_Status *status, enum manner manner)
{
    if (opal_likely(!batch.format))
        return complete(&batch.handles[index], status, manner);
    MPI_Request handle = handle_at(&batch, index);
    const int error = complete(&handle, status, manner);
    if (handle == MPI_REQUEST_NULL && manner != PEEK)
        ompi_request_clear_at(batch.format, batch.handles, index);
    return error;
}

/* The same, with the status at `place` of an array. */
OPAL_INLINE int complete_into(struct batch batch, int index, MPI_Status statuses[], int place,
                              enum manner manner)
{
    if (opal_likely(!batch.format))
        return complete_at(batch, index, statuses ? &statuses[place] : NULL, manner);
    MPI_Status status = OMPI_STATUS_UNWRITTEN;
    const int error = complete_at(batch, index, statuses ? &status : NULL, manner);
    if (statuses)
        batch.format->give_status(statuses, place, &status);
    return error;
}

static void set_error_at(struct batch batch, MPI_Status statuses[], int place, int error)
{
    MPI_Status status = OMPI_STATUS_UNWRITTEN;
    status.MPI_ERROR = error;
    if (statuses && batch.format)
        batch.format->give_status(statuses, place, &status);
    else if (statuses)
        statuses[place].MPI_ERROR = error;
}

/* All */

static bool are_all_done(void *argument)
{
    const struct batch *batch = argument;
    for (int i = 0; i < batch->count; i++)
        if (is_in_progress(handle_at(batch, i)))
            return false;
    return true;
}

/* Request `failed` gave `error`. What follows it is not waited for, as it may never end. */
OPAL_COLD static int fail_all(struct batch batch, MPI_Status statuses[], int failed, int error,
                              enum manner manner)
{
    for (int i = 0; i < batch.count; i++) {
        int code = i == failed ? error : MPI_SUCCESS;
        if (i > failed)
            code = is_in_progress(handle_at(&batch, i))
                       ? MPI_ERR_PENDING
                       : complete_into(batch, i, statuses, i, manner);
        set_error_at(batch, statuses, i, code);
    }
    return ompi_fail_in_status(error);
}

OPAL_INLINE int complete_all(struct batch batch, MPI_Status statuses[], enum manner manner)
{
    for (int i = 0; i < batch.count; i++) {
        const int error = complete_into(batch, i, statuses, i, manner);
        if (opal_unlikely(error))
            return error == MPI_ERR_REQUEST ? error : fail_all(batch, statuses, i, error, manner);
    }
    return MPI_SUCCESS;
}

int ompi_waitall(int count, MPI_Request array_of_requests[], MPI_Status *array_of_statuses)
{
    const struct batch batch = batch_of(count, array_of_requests);
    OMPI_TRY(begin_batch(batch));
    /* A loop of its own, so that the standard ABI's tests no format. */
    if (opal_likely(!batch.format))
        return complete_all((struct batch){count, array_of_requests, NULL}, array_of_statuses,
                            WAIT);
    return complete_all(batch, array_of_statuses, WAIT);
}

static int test_all(struct batch batch, int *flag, MPI_Status statuses[], enum manner manner)
{
    OMPI_TRY(check_batch(batch));
    OMPI_REQUIRE_POINTER(flag);
    *flag = progress_towards(are_all_done, &batch, manner);
    const int error = *flag ? complete_all(batch, statuses, manner) : MPI_SUCCESS;
    for (int i = 0; opal_unlikely(error) && i < batch.count; i++) {
        const struct ompi_request *request = find_active(handle_at(&batch, i));
        *flag &= !request || !pml_is_pending(&request->engine);
    }
    return error;
}

int ompi_testall(int count, MPI_Request array_of_requests[], int *flag,
                 MPI_Status *array_of_statuses)
{
    return test_all(batch_of(count, array_of_requests), flag, array_of_statuses, TEST);
}

int ompi_request_get_status_all(int count, const MPI_Request array_of_requests[], int *flag,
                                MPI_Status *array_of_statuses)
{
    return test_all(batch_of(count, array_of_requests), flag, array_of_statuses, PEEK);
}

/* One */

int ompi_wait(MPI_Request *request, MPI_Status *status)
{
    OMPI_REQUIRE_POINTER(request);
    ompi_progress_now_and_then();
    return complete(request, status, WAIT);
}

OPAL_INLINE int test_one(MPI_Request *request, int *flag, MPI_Status *status, enum manner manner)
{
    OMPI_REQUIRE_POINTER(request);
    ompi_progress_now_and_then();
    OMPI_REQUIRE_POINTER(flag);
    *flag = progress_towards(are_all_done, &(struct batch){1, request, NULL}, manner);
    return *flag ? unless_pending(complete(request, status, manner), flag) : MPI_SUCCESS;
}

int ompi_test(MPI_Request *request, int *flag, MPI_Status *status)
{
    return test_one(request, flag, status, TEST);
}

int ompi_request_get_status(MPI_Request request, int *flag, MPI_Status *status)
{
    return test_one(&request, flag, status, PEEK);
}

/* Any and some */

/* Also true if none is active, as there is nothing to wait for then. */
static bool is_any_done(void *argument)
{
    const struct batch *batch = argument;
    bool is_any_active = false;
    for (int i = 0; i < batch->count; i++) {
        const struct ompi_request *request = find_active(handle_at(batch, i));
        if (request && request->engine.is_done)
            return true;
        is_any_active |= request != NULL;
    }
    return !is_any_active;
}

/* Checks the handles, and finds the first request that is done; MPI_UNDEFINED if none is active,
 * and `count` if none is done yet. */
OPAL_INLINE int find_done_in(struct batch batch, int *first)
{
    const struct ompi_slots *slots = ompi_table_slots(&ompi_request_handles);
    int done = batch.count;
    bool is_any_active = false;
    for (int i = batch.count; i-- > 0;) {
        MPI_Request handle = handle_at(&batch, i);
        if (handle == MPI_REQUEST_NULL)
            continue;
        const struct ompi_request *request = ompi_slots_find(slots, OMPI_REQUEST, handle);
        if (opal_unlikely(!request))
            return check_handle(handle);
        is_any_active |= request->is_active;
        if (opal_unlikely(request->engine.is_done) && request->is_active)
            done = i;
    }
    *first = is_any_active ? done : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

/* A loop for each format, so that none tests it for each request. */
OPAL_INLINE int find_done(struct batch batch, int *first)
{
    if (opal_likely(!batch.format))
        return find_done_in((struct batch){batch.count, batch.handles, NULL}, first);
    const struct ompi_array_format narrow = {true, batch.format->request_null, NULL, NULL},
                                   wide = {false, batch.format->request_null, NULL, NULL};
    return batch.format->is_narrow
               ? find_done_in((struct batch){batch.count, batch.handles, &narrow}, first)
               : find_done_in((struct batch){batch.count, batch.handles, &wide}, first);
}

/* As find_done, after what progress_towards does. Programs poll arrays between short steps of work,
 * so a test reads its array only once unless something has happened. */
OPAL_INLINE int progress_towards_any(struct batch *batch, int *first, enum manner manner)
{
    for (bool has_progressed = false;; has_progressed = true) {
        OMPI_TRY(find_done(*batch, first));
        if (*first != batch->count || has_progressed)
            return MPI_SUCCESS;
        if (manner == WAIT)
            pml_wait_until(ompi_engine.worker, is_any_done, batch);
        else if (pml_progress_or_yield(ompi_engine.worker) == 0)
            return MPI_SUCCESS;
    }
}

OPAL_INLINE int complete_any(struct batch batch, int *index, int *flag, MPI_Status *status,
                             enum manner manner)
{
    OMPI_TRY(begin_batch(batch));
    OMPI_REQUIRE_POINTER(index);
    OMPI_REQUIRE_POINTER(flag);
    *index = MPI_UNDEFINED;
    int first = MPI_UNDEFINED;
    OMPI_TRY(progress_towards_any(&batch, &first, manner));
    *flag = first != batch.count;
    if (!*flag)
        return MPI_SUCCESS;
    if (first != MPI_UNDEFINED) {
        *index = first;
        return unless_pending(complete_at(batch, first, status, manner), flag);
    }
    report_nothing(status);
    return MPI_SUCCESS;
}

int ompi_waitany(int count, MPI_Request array_of_requests[], int *index, MPI_Status *status)
{
    return complete_any(batch_of(count, array_of_requests), index, &(int){0}, status, WAIT);
}

int ompi_testany(int count, MPI_Request array_of_requests[], int *index, int *flag,
                 MPI_Status *status)
{
    return complete_any(batch_of(count, array_of_requests), index, flag, status, TEST);
}

int ompi_request_get_status_any(int count, const MPI_Request array_of_requests[], int *index,
                                int *flag, MPI_Status *status)
{
    return complete_any(batch_of(count, array_of_requests), index, flag, status, PEEK);
}

static int complete_some(struct batch batch, int *outcount, int indices[], MPI_Status statuses[],
                         enum manner manner)
{
    OMPI_TRY(begin_batch(batch));
    OMPI_REQUIRE_POINTER(outcount);
    OMPI_REQUIRE_ARRAY(indices, batch.count);
    *outcount = 0;
    int first = MPI_UNDEFINED;
    OMPI_TRY(progress_towards_any(&batch, &first, manner));
    if (first == batch.count)
        return MPI_SUCCESS;
    int done = 0, first_error = MPI_SUCCESS;
    for (int i = 0; i < batch.count; i++) {
        const struct ompi_request *request = find_active(handle_at(&batch, i));
        if (!request || !request->engine.is_done)
            continue;
        const int error = complete_into(batch, i, statuses, done, manner);
        if (error && !first_error) {
            first_error = error;
            for (int earlier = 0; earlier < done; earlier++)
                set_error_at(batch, statuses, earlier, MPI_SUCCESS);
        }
        if (first_error)
            set_error_at(batch, statuses, done, error);
        indices[done++] = i;
    }
    *outcount = done ? done : MPI_UNDEFINED;
    return first_error ? ompi_fail_in_status(first_error) : MPI_SUCCESS;
}

int ompi_waitsome(int incount, MPI_Request array_of_requests[], int *outcount,
                  int array_of_indices[], MPI_Status *array_of_statuses)
{
    return complete_some(batch_of(incount, array_of_requests), outcount, array_of_indices,
                         array_of_statuses, WAIT);
}

int ompi_testsome(int incount, MPI_Request array_of_requests[], int *outcount,
                  int array_of_indices[], MPI_Status *array_of_statuses)
{
    return complete_some(batch_of(incount, array_of_requests), outcount, array_of_indices,
                         array_of_statuses, TEST);
}

int ompi_request_get_status_some(int incount, const MPI_Request array_of_requests[], int *outcount,
                                 int array_of_indices[], MPI_Status *array_of_statuses)
{
    return complete_some(batch_of(incount, array_of_requests), outcount, array_of_indices,
                         array_of_statuses, PEEK);
}
