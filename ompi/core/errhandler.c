/* Error handlers, the objects that have them, and the way from a failure to a handler. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mca/base/globals.h"
#include "ompi/comm/group.h"
#include "ompi/core/error.h"
#include "opal/stack/stack.h"

enum reaction { UNDECIDED, END_JOB, RETURN_CODE, CALL_FUNCTION };

/* What an error leads to; a plain value, so that it outlives its handler. */
struct response {
    enum reaction reaction;
    enum ompi_kind kind;
    struct ompi_error_callback callback;
};

struct ompi_errhandler {
    struct response response;
    MPI_Errhandler handle;
    atomic_int references;      /* the user's and those of objects; unused if predefined */
    atomic_int user_references; /* so that freeing too often cannot take an object's */
};

/* MPI_ERRORS_ARE_FATAL is here twice: the first marks an object whose handler was never set. */
static struct ompi_errhandler predefined[] = {
    {.response.reaction = END_JOB, .handle = MPI_ERRORS_ARE_FATAL},
    {.response.reaction = END_JOB, .handle = MPI_ERRORS_ARE_FATAL},
    {.response.reaction = END_JOB, .handle = MPI_ERRORS_ABORT},
    {.response.reaction = RETURN_CODE, .handle = MPI_ERRORS_RETURN},
};
static struct ompi_errhandler *const initial = &predefined[0];

/* What is known about the error that this thread's call is about to return. */
static _Thread_local struct failure {
    char reason[OPAL_REASON_MAX];
    struct response response;
    void *subject;
    int code_in_status;
    bool is_on_file;
    bool is_invoked; /* by the program, which may be passing on an earlier error */
} failure;

static struct ompi_errhandler *find(MPI_Errhandler handle)
{
    for (size_t i = 1; i < opal_count_of(predefined); i++)
        if (predefined[i].handle == handle)
            return &predefined[i];
    return ompi_handle_find(OMPI_ERRHANDLER, handle);
}

static bool is_counted(const struct ompi_errhandler *handler)
{
    return handler->response.reaction == CALL_FUNCTION;
}

static struct ompi_errhandler *retain(struct ompi_errhandler *handler)
{
    if (is_counted(handler))
        atomic_fetch_add(&handler->references, 1);
    return handler;
}

static void release(struct ompi_errhandler *handler)
{
    if (is_counted(handler) && atomic_fetch_sub(&handler->references, 1) == 1) {
        ompi_handle_destroy(handler->handle);
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): no predefined handler is counted */
        free(handler);
    }
}

/* What the launch has asked for. A call can fail before any has read the parameters. */
static struct ompi_errhandler *launch_handler(void)
{
    const int choice = mca_init() == WEFT_OK ? mca_globals.initial_errhandler % MCA_ERRHANDLERS : 0;
    return choice == MCA_ERRORS_ARE_FATAL ? initial : &predefined[1 + choice];
}

/* Objects */

int ompi_object_init(struct ompi_object *object, enum ompi_kind kind, void *predefined_handle,
                     void (*destroy)(struct ompi_object *object))
{
    *object = (struct ompi_object){
        .kind = kind, .references = 1, .errhandler = initial, .destroy = destroy};
    if (kind == OMPI_COMM && predefined_handle)
        object->errhandler = launch_handler();
    if (!predefined_handle)
        object->handle = ompi_handle_create(kind, object);
    else if (ompi_handle_define(kind, predefined_handle, object))
        object->handle = predefined_handle;
    return object->handle ? MPI_SUCCESS : ompi_no_memory();
}

void ompi_object_close(struct ompi_object *object)
{
    ompi_handle_destroy(object->handle);
    ompi_object_release(object);
}

void ompi_object_destroy(struct ompi_object *object)
{
    release(object->errhandler);
    object->destroy(object);
}

int ompi_errhandler_check(MPI_Errhandler errhandler, enum ompi_kind kind)
{
    const struct ompi_errhandler *handler = find(errhandler);
    if (!handler)
        return ompi_explain_handle(OMPI_ERRHANDLER, errhandler, "errhandler"), MPI_ERR_ERRHANDLER;
    OMPI_REQUIRE(!is_counted(handler) || handler->response.kind == kind, MPI_ERR_ERRHANDLER,
                 "errhandler was made for another kind of object");
    return MPI_SUCCESS;
}

static void replace(struct ompi_object *object, struct ompi_errhandler *handler)
{
    struct ompi_errhandler *old = object->errhandler;
    object->errhandler = retain(handler);
    release(old);
}

int ompi_errhandler_set(struct ompi_object *object, MPI_Errhandler errhandler)
{
    OMPI_TRY(ompi_errhandler_check(errhandler, object->kind));
    replace(object, find(errhandler));
    return MPI_SUCCESS;
}

void ompi_errhandler_inherit(struct ompi_object *object, const struct ompi_object *parent)
{
    replace(object, parent->errhandler);
}

/* Raising */

void ompi_explain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.reason, sizeof failure.reason, format, arguments);
    va_end(arguments);
}

const char *ompi_reason(void)
{
    return failure.reason;
}

int ompi_fail_status(weft_status status)
{
    switch ((int)status) {
    case PML_ERR_RANK_FAILED:
        return ompi_fail(MPIX_ERR_PROC_FAILED, "a rank that this call depends on has died");
    case PML_ERR_RANK_FAILED_PENDING:
        return ompi_fail(MPIX_ERR_PROC_FAILED_PENDING,
                         "a rank has died, which MPIX_Comm_ack_failed has not acknowledged");
    case PML_ERR_REVOKED:
        return ompi_fail(MPIX_ERR_REVOKED, "a rank has called MPIX_Comm_revoke");
    case WEFT_ERR_TRUNCATED:
        return ompi_fail(MPI_ERR_TRUNCATE, "the message is longer than the receive buffer");
    case WEFT_ERR_NO_MEMORY:
        return ompi_no_memory();
    case WEFT_ERR_INVALID:
        return ompi_fail(MPI_ERR_ARG, "%s", weft_status_text(status));
    case WEFT_ERR_UNSUPPORTED:
        return ompi_fail(MPI_ERR_UNSUPPORTED_OPERATION, "%s", weft_status_text(status));
    case WEFT_ERR_PEER_FAILED:
        return ompi_fail(MPI_ERR_PROC_ABORTED, "%s", weft_status_text(status));
    default:
        return ompi_fail(MPI_ERR_OTHER, "%s", weft_status_text(status));
    }
}

int ompi_fail_in_status(int code)
{
    failure.code_in_status = code;
    return MPI_ERR_IN_STATUS;
}

void ompi_blame(const struct ompi_object *object)
{
    if (!object || failure.response.reaction != UNDECIDED)
        return;
    failure.response = object->errhandler->response;
    failure.subject = object->handle;
    failure.is_on_file = object->kind == OMPI_FILE;
}

int ompi_blame_errhandler(MPI_Errhandler errhandler, enum ompi_kind kind, int error)
{
    if (error && ompi_errhandler_check(errhandler, kind) == MPI_SUCCESS) {
        failure.response = find(errhandler)->response;
        failure.subject = kind == OMPI_COMM ? (void *)MPI_COMM_NULL : (void *)MPI_SESSION_NULL;
    }
    return error;
}

static const struct ompi_object *object_for(const void *subject)
{
    static const enum ompi_kind kinds[] = {OMPI_COMM, OMPI_WIN, OMPI_SESSION, OMPI_FILE};
    const struct ompi_group *group = ompi_handle_find(OMPI_GROUP, subject);
    if (group)
        subject = group->session;
    for (size_t i = 0; i < opal_count_of(kinds); i++) {
        const struct ompi_object *object = ompi_object_find(kinds[i], subject);
        if (object)
            return object;
    }
    /* Before MPI 4.0 such errors went to MPI_COMM_WORLD, and programs still count on that. */
    const struct ompi_object *self = ompi_handle_find(OMPI_COMM, MPI_COMM_SELF);
    return self && self->errhandler != initial ? self : ompi_handle_find(OMPI_COMM, MPI_COMM_WORLD);
}

void ompi_end_job(int code, const char *message)
{
    opal_job_abort(code == 0 && !ompi_engine.worker ? 1 : code, message);
}

static _Noreturn void end_job(const char *call, const char *reason, int code)
{
    char text[MPI_MAX_ERROR_STRING], rank[32] = "", message[OPAL_MESSAGE_MAX];
    if (!ompi_error_text(code, text) || !*text)
        snprintf(text, sizeof text, "error code %d", code);
    if (ompi_engine.worker)
        snprintf(rank, sizeof rank, " on rank %u", ompi_engine.worker->job->self.rank);
    snprintf(message, sizeof message, "%s failed%s: %s (%s)", call, rank,
             *reason ? reason : "an error was raised", text);
    if (mca_globals.abort_print_stack)
        opal_stack_show(call);
    ompi_end_job(code, message);
}

int ompi_raise(const char *call, const void *subject, int code)
{
    ompi_enter();
    ompi_blame(object_for(subject));
    ompi_leave();
    if (failure.response.reaction == UNDECIDED)
        failure.response = launch_handler()->response;

    /* A handler may call MPI, and fail in turn. */
    const struct failure raised = failure;
    memset(&failure, 0, sizeof failure);
    const int cause = raised.code_in_status ? raised.code_in_status : code;
    if (!raised.is_invoked && raised.is_on_file && *raised.reason)
        ompi_error_remember(cause, raised.reason);
    else if (!raised.is_invoked)
        ompi_error_outdate(cause, raised.reason);
    if (raised.response.reaction == CALL_FUNCTION)
        raised.response.callback.function(raised.response.callback.context, raised.subject, cause);
    else if (raised.response.reaction != RETURN_CODE)
        end_job(call, raised.reason, cause);
    return code;
}

/* The calls */

static int create(enum ompi_kind kind, struct ompi_error_callback callback,
                  MPI_Errhandler *errhandler)
{
    OMPI_REQUIRE(callback.function, MPI_ERR_ARG, "the handler's function is NULL");
    OMPI_REQUIRE_POINTER(errhandler);
    void *handle;
    struct ompi_errhandler *handler =
        ompi_handle_allocate(OMPI_ERRHANDLER, sizeof *handler, &handle);
    if (!handler)
        return ompi_no_memory();
    *handler = (struct ompi_errhandler){{CALL_FUNCTION, kind, callback}, handle, 1, 1};
    *errhandler = handle;
    return MPI_SUCCESS;
}

int ompi_errhandler_free(MPI_Errhandler *errhandler)
{
    OMPI_REQUIRE_POINTER(errhandler);
    struct ompi_errhandler *handler = find(*errhandler);
    if (!handler)
        return ompi_explain_handle(OMPI_ERRHANDLER, *errhandler, "errhandler"), MPI_ERR_ERRHANDLER;
    if (is_counted(handler)) {
        OMPI_REQUIRE(atomic_load(&handler->user_references) > 0, MPI_ERR_ERRHANDLER,
                     "errhandler was already freed");
        atomic_fetch_sub(&handler->user_references, 1);
    }
    release(handler);
    *errhandler = MPI_ERRHANDLER_NULL;
    return MPI_SUCCESS;
}

static int resolve(enum ompi_kind kind, const void *handle, struct ompi_object **object)
{
    static const struct {
        const char *argument;
        int error;
    } kinds[] = {[OMPI_COMM] = {"comm", MPI_ERR_COMM},
                 [OMPI_FILE] = {"file", MPI_ERR_FILE},
                 [OMPI_SESSION] = {"session", MPI_ERR_SESSION},
                 [OMPI_WIN] = {"win", MPI_ERR_WIN}};
    *object = ompi_object_find(kind, handle);
    if (*object)
        return MPI_SUCCESS;
    ompi_explain_handle(kind, handle, kinds[kind].argument);
    if (kinds[kind].error == MPI_SUCCESS)
        __builtin_unreachable();
    return kinds[kind].error;
}

static int set(enum ompi_kind kind, const void *handle, MPI_Errhandler errhandler)
{
    struct ompi_object *object;
    OMPI_TRY(resolve(kind, handle, &object));
    return ompi_errhandler_set(object, errhandler);
}

static int get(enum ompi_kind kind, const void *handle, MPI_Errhandler *errhandler)
{
    struct ompi_object *object;
    OMPI_TRY(resolve(kind, handle, &object));
    OMPI_REQUIRE_POINTER(errhandler);
    if (is_counted(object->errhandler))
        atomic_fetch_add(&object->errhandler->user_references, 1);
    *errhandler = retain(object->errhandler)->handle;
    return MPI_SUCCESS;
}

static int call(const char *name, enum ompi_kind kind, const void *handle, int errorcode)
{
    struct ompi_object *object;
    OMPI_TRY(resolve(kind, handle, &object));
    ompi_explain("the program invoked the error handler");
    failure.is_invoked = true;
    ompi_raise(name, handle, errorcode);
    return MPI_SUCCESS;
}

int ompi_comm_create_errhandler(struct ompi_error_callback comm_errhandler_fn,
                                MPI_Errhandler *errhandler)
{
    return create(OMPI_COMM, comm_errhandler_fn, errhandler);
}

int ompi_comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler)
{
    return set(OMPI_COMM, comm, errhandler);
}

int ompi_comm_get_errhandler(MPI_Comm comm, MPI_Errhandler *errhandler)
{
    return get(OMPI_COMM, comm, errhandler);
}

int ompi_comm_call_errhandler(MPI_Comm comm, int errorcode)
{
    return call("MPI_Comm_call_errhandler", OMPI_COMM, comm, errorcode);
}

int ompi_file_create_errhandler(struct ompi_error_callback file_errhandler_fn,
                                MPI_Errhandler *errhandler)
{
    return create(OMPI_FILE, file_errhandler_fn, errhandler);
}

int ompi_file_set_errhandler(MPI_File file, MPI_Errhandler errhandler)
{
    return set(OMPI_FILE, file, errhandler);
}

int ompi_file_get_errhandler(MPI_File file, MPI_Errhandler *errhandler)
{
    return get(OMPI_FILE, file, errhandler);
}

int ompi_file_call_errhandler(MPI_File fh, int errorcode)
{
    return call("MPI_File_call_errhandler", OMPI_FILE, fh, errorcode);
}

int ompi_session_create_errhandler(struct ompi_error_callback session_errhandler_fn,
                                   MPI_Errhandler *errhandler)
{
    return create(OMPI_SESSION, session_errhandler_fn, errhandler);
}

int ompi_session_set_errhandler(MPI_Session session, MPI_Errhandler errhandler)
{
    return set(OMPI_SESSION, session, errhandler);
}

int ompi_session_get_errhandler(MPI_Session session, MPI_Errhandler *errhandler)
{
    return get(OMPI_SESSION, session, errhandler);
}

int ompi_session_call_errhandler(MPI_Session session, int errorcode)
{
    return call("MPI_Session_call_errhandler", OMPI_SESSION, session, errorcode);
}

int ompi_win_create_errhandler(struct ompi_error_callback win_errhandler_fn,
                               MPI_Errhandler *errhandler)
{
    return create(OMPI_WIN, win_errhandler_fn, errhandler);
}

int ompi_win_set_errhandler(MPI_Win win, MPI_Errhandler errhandler)
{
    return set(OMPI_WIN, win, errhandler);
}

int ompi_win_get_errhandler(MPI_Win win, MPI_Errhandler *errhandler)
{
    return get(OMPI_WIN, win, errhandler);
}

int ompi_win_call_errhandler(MPI_Win win, int errorcode)
{
    return call("MPI_Win_call_errhandler", OMPI_WIN, win, errorcode);
}
