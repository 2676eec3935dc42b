/* What the bodies of MPI's calls and their entry points share: the lock, checks and errors.
 *
 * A body gives an error code. It fails through ompi_fail, which keeps the reason for this thread;
 * the entry point then invokes the error handler, outside the lock. */
#ifndef OMPI_CORE_CALL_H
#define OMPI_CORE_CALL_H

#include "mca/pml/pml.h"
#include "ompi/api/bodies.h"

#define OMPI_HIDDEN __attribute__((visibility("hidden")))

/* Constant while MPI is initialised, by MPI_Init or by a session. */
struct ompi_engine {
    struct pml_worker *worker; /* NULL otherwise */
    struct pml_lock *lock;     /* never NULL */
    bool is_threaded;
};
extern OMPI_HIDDEN struct ompi_engine ompi_engine;

/* The engine's lock, which also guards MPI's objects. Leave it around a user's callback. */
OPAL_INLINE void ompi_enter(void)
{
    pml_lock(ompi_engine.lock);
}

OPAL_INLINE void ompi_leave(void)
{
    pml_unlock(ompi_engine.lock);
}

OPAL_INLINE void ompi_enter_call(const char *name)
{
    struct pml_lock *lock = ompi_engine.lock;
    pml_lock(lock);
    lock->call = name;
}

/* For every call that a program can poll with, and that may find its work done at once: without
 * this, a loop of such calls would never serve the other ranks. It may drop the lock for a while,
 * during which another thread may free what the caller has not retained. */
extern OMPI_HIDDEN int ompi_calls_until_progress;
void ompi_progress_now(void);

OPAL_INLINE void ompi_progress_now_and_then(void)
{
    if (opal_unlikely(--ompi_calls_until_progress == 0))
        ompi_progress_now();
}

/* Failing */

OPAL_COLD void ompi_explain(const char *format, ...) OPAL_PRINTF(1, 2);

/* Gives `code`. The text names the argument: "count is -1; it must not be negative". */
#define ompi_fail(code, ...) (ompi_explain(__VA_ARGS__), (code))
#define ompi_no_memory() ompi_fail(MPI_ERR_NO_MEM, "out of memory")

/* The text that this thread gave last. */
const char *ompi_reason(void);

OPAL_COLD int ompi_fail_status(weft_status status);

/* The error class for a status of the layers below. */
OPAL_INLINE int ompi_error_of(weft_status status)
{
    if (opal_likely(status == WEFT_OK))
        return MPI_SUCCESS;
    const int error = ompi_fail_status(status);
    if (error == MPI_SUCCESS)
        __builtin_unreachable();
    return error;
}

/* Invokes the handler of `subject`: the handle of a communicator, window, file or session, or of a
 * session's group. Anything else stands for MPI_COMM_SELF. Gives `code`, if the handler returns.
 * Without the lock. */
OPAL_COLD int ompi_raise(const char *call, const void *subject, int code);

/* Checking. Each of these returns from the function around it. */

#define OMPI_TRY(expression)                     \
    do {                                         \
        const int tried = (expression);          \
        if (opal_unlikely(tried != MPI_SUCCESS)) \
            return tried;                        \
    } while (0)

#define OMPI_REQUIRE(condition, code, ...)       \
    do {                                         \
        if (opal_unlikely(!(condition)))         \
            return ompi_fail(code, __VA_ARGS__); \
    } while (0)

#define OMPI_REQUIRE_POINTER(argument) OMPI_REQUIRE(argument, MPI_ERR_ARG, "%s is NULL", #argument)

#define OMPI_REQUIRE_ARRAY(array, length) \
    OMPI_REQUIRE((array) || (length) == 0, MPI_ERR_ARG, "%s is NULL", #array)

#define OMPI_REQUIRE_NATURAL(argument, code)                                              \
    OMPI_REQUIRE((argument) >= 0, code, "%s is %lld; it must not be negative", #argument, \
                 (long long)(argument))

/* From 0 to limit - 1. */
#define OMPI_REQUIRE_BELOW(argument, limit, code)                                           \
    OMPI_REQUIRE((argument) >= 0 && (argument) < (limit), code,                             \
                 "%s is %lld; it must be from 0 to %lld", #argument, (long long)(argument), \
                 (long long)(limit)-1)

#define OMPI_REQUIRE_INITIALIZED() \
    OMPI_REQUIRE(ompi_engine.worker, MPI_ERR_OTHER, "MPI is not initialized, or is finalized")

#endif
