/* The arguments that reach a body in another shape than they have in mpi.h, so that one body serves
 * every form of its call, every language and every ABI. Each binding makes them of its own. */
#ifndef OMPI_API_ARGUMENTS_H
#define OMPI_API_ARGUMENTS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define WEFT_MPI1_COMPAT
#include "mpi-ext.h"
#include "mpi.h"

/* Counts behind a pointer, which are ints in one form of a call and have 64 bits in the other. */
struct ompi_counts {
    void *values;
    bool is_wide;
};

_Static_assert(sizeof(MPI_Aint) == sizeof(MPI_Count), "addresses have 64 bits");

static inline struct ompi_counts ompi_narrow_counts(const int *values)
{
    return (struct ompi_counts){(void *)values, false};
}

static inline struct ompi_counts ompi_wide_counts(const MPI_Count *values)
{
    return (struct ompi_counts){(void *)values, true};
}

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

/* What the non-blocking and the persistent form of a collective have beyond the blocking one. */
struct ompi_form {
    MPI_Request *request;
    bool is_persistent;
    MPI_Info info; /* of a persistent one */
};

#define OMPI_BLOCKING ((const struct ompi_form *)NULL)

/* Attributes. What a program reads depends on the language that wrote the value, and on its own. */

enum ompi_language {
    OMPI_C,             /* the value is a pointer */
    OMPI_FORTRAN,       /* an integer of an address's size */
    OMPI_LEGACY_FORTRAN /* a default integer, as in MPI_ATTR_PUT */
};

struct ompi_attribute_value {
    enum ompi_language language;
    union {
        void *pointer;
        MPI_Aint address;
        int integer;
    };
};

static inline MPI_Aint ompi_attribute_in_fortran(const struct ompi_attribute_value *value)
{
    if (value->language == OMPI_C)
        return (MPI_Aint)value->pointer;
    return value->language == OMPI_FORTRAN ? value->address : value->integer;
}

/* `variable` has the type that values have in that language. */
struct ompi_attribute_result {
    enum ompi_language language;
    void *variable;
};

/* Callbacks. `function` is the binding's and gets `context`, which is usually the program's own
 * function; it converts the arguments and the result. It is NULL if the program gave none, and is
 * called without the lock. Handles are those of the standard ABI. */

struct ompi_reduce_callback {
    void (*function)(void *context, void *in, void *inout, MPI_Count count, MPI_Datatype datatype);
    void *context;
    MPI_Count count_max; /* that one call can take */
};

struct ompi_error_callback {
    void (*function)(void *context, void *handle, int code);
    void *context;
};

/* The attribute that is being copied or deleted. */
struct ompi_attribute_event {
    void *handle; /* of the object that has it */
    int keyval;
    void *extra_state;
    struct ompi_attribute_value *value;
};

struct ompi_copy_callback {
    int (*function)(void *context, const struct ompi_attribute_event *event,
                    struct ompi_attribute_value *copy, int *keep);
    void *context;
};

struct ompi_delete_callback {
    int (*function)(void *context, const struct ompi_attribute_event *event);
    void *context;
};

struct ompi_query_callback {
    int (*function)(void *context, void *extra_state, MPI_Status *status);
    void *context;
};

struct ompi_free_callback {
    int (*function)(void *context, void *extra_state);
    void *context;
};

struct ompi_cancel_callback {
    int (*function)(void *context, void *extra_state, bool is_complete);
    void *context;
};

/* `count` and `position` are in basic elements. MPI_CONVERSION_FN_NULL gives no `function`. */
struct ompi_conversion_callback {
    int (*function)(void *context, void *userbuf, MPI_Datatype datatype, MPI_Count count,
                    void *filebuf, MPI_Offset position, void *extra_state);
    void *context;
    MPI_Count count_max; /* that one call can take */
};

struct ompi_extent_callback {
    int (*function)(void *context, MPI_Datatype datatype, MPI_Aint *extent, void *extra_state);
    void *context;
};

#endif
