/* The one way to define an MPI call, to check its arguments and to raise its errors.
 *
 * A call's body is an expression that gives an error code. It fails through ompi_fail, which keeps
 * the reason for this thread; the wrapper then invokes the error handler, outside the lock. */
#ifndef OMPI_CORE_CALL_H
#define OMPI_CORE_CALL_H

#include <limits.h>

#include "mca/pml/pml.h"
#include "mpi.h"

#define OMPI_HIDDEN __attribute__((visibility("hidden")))

/* Constant while MPI is initialised, by MPI_Init or by a session. */
struct ompi_engine {
    struct pml_worker *worker; /* NULL otherwise */
    const char **call;         /* never NULL: the worker's note of the call in progress */
    bool is_threaded;
};
extern OMPI_HIDDEN struct ompi_engine ompi_engine;

/* The engine's lock, which also guards MPI's objects. Leave it around a user's callback. */
OPAL_INLINE void ompi_enter(void)
{
    if (opal_unlikely(ompi_engine.is_threaded))
        pml_lock_acquire(&ompi_engine.worker->lock);
}

OPAL_INLINE void ompi_leave(void)
{
    if (opal_unlikely(ompi_engine.is_threaded))
        pml_lock_release(&ompi_engine.worker->lock);
}

OPAL_INLINE void ompi_enter_call(const char *name)
{
    ompi_enter();
    *ompi_engine.call = name;
}

/* For every call that a program can poll with, and that may find its work done at once: without
 * this, a loop of such calls would never serve the other ranks. It may drop the lock for a while,
 * so call it before looking up any handle. */
extern OMPI_HIDDEN int ompi_calls_until_progress;
OPAL_COLD void ompi_progress_now(void);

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

/* Invokes the handler of `subject`: the handle of a communicator, window or session. Anything else
 * stands for MPI_COMM_SELF. Gives `code`, if the handler returns. Without the lock. */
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

/* Defining */

/* Makes MPI_name a weak alias of PMPI_name, so that a profiler can replace it. */
#define OMPI_ALIAS(name) \
    extern __typeof__(PMPI_##name) MPI_##name __attribute__((weak, alias("PMPI_" #name)))

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define OMPI_DEFINE(name, parameters, subject, enter, body, leave)                             \
    int PMPI_##name parameters                                                                 \
    {                                                                                          \
        enter;                                                                                 \
        const int raised = (body);                                                             \
        leave;                                                                                 \
        return opal_likely(raised == MPI_SUCCESS) ? MPI_SUCCESS                                \
                                                  : ompi_raise("MPI_" #name, subject, raised); \
    }                                                                                          \
    OMPI_ALIAS(name)
/* NOLINTEND(bugprone-macro-parentheses) */

/* OMPI_CALL(Barrier, (MPI_Comm comm), comm, barrier(comm));
 * The body runs with the lock held. `subject` is evaluated only after a failure. */
#define OMPI_CALL(name, parameters, subject, body) \
    OMPI_DEFINE(name, parameters, subject, ompi_enter_call("MPI_" #name), body, ompi_leave())

/* For a body that reads only what is constant, or that does its own locking. */
#define OMPI_UNLOCKED_CALL(name, parameters, subject, body) \
    OMPI_DEFINE(name, parameters, subject, (void)0, body, (void)0)

/* Defines the int form and the _c form from one body:
 *     #define BCAST(Count, Disp) (void *buffer, Count count, ..., MPI_Comm comm)
 *     OMPI_CALL_C(Bcast, BCAST, comm, bcast(buffer, count, ..., comm));
 * Count and Disp are int in the first, and MPI_Count and MPI_Aint in the second. */
#define OMPI_CALL_C(name, PARAMETERS, subject, body)      \
    OMPI_CALL(name, PARAMETERS(int, int), subject, body); \
    OMPI_CALL(name##_c, PARAMETERS(MPI_Count, MPI_Aint), subject, body)

/* As OMPI_CALL_C, for a body that only computes on the user's memory and so needs no lock. */
#define OMPI_PURE_CALL_C(name, PARAMETERS, subject, body)          \
    OMPI_UNLOCKED_CALL(name, PARAMETERS(int, int), subject, body); \
    OMPI_UNLOCKED_CALL(name##_c, PARAMETERS(MPI_Count, MPI_Aint), subject, body)

/* Counts behind a pointer, of either width, so that one body serves both forms. */
struct ompi_counts {
    void *values;
    bool is_wide;
};

_Static_assert(sizeof(MPI_Aint) == sizeof(MPI_Count), "addresses have 64 bits");

#define ompi_counts(pointer) \
    ((struct ompi_counts){(void *)(pointer), sizeof *(pointer) == sizeof(MPI_Count)})

static inline MPI_Count ompi_count_at(struct ompi_counts counts, size_t index)
{
    return counts.is_wide ? ((const MPI_Count *)counts.values)[index]
                          : ((const int *)counts.values)[index];
}

/* Stores MPI_UNDEFINED where the value does not fit. */
static inline void ompi_count_store(struct ompi_counts counts, size_t index, MPI_Count value)
{
    if (counts.is_wide)
        ((MPI_Count *)counts.values)[index] = value;
    else
        ((int *)counts.values)[index] = value > INT_MAX ? MPI_UNDEFINED : (int)value;
}

/* Copies as much of `text` as fits in `size` bytes, terminated; gives the length copied. */
int ompi_copy_text(char *to, size_t size, const char *text);

/* Copies as much as fits in `*size` bytes, and sets `*size` to what all of it takes. */
int ompi_give_text(const char *text, int *size, char *buffer);

#endif
