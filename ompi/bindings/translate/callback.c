/* The context of each callback is the program's function. */
#include "ompi/bindings/translate/callback.h"

#include "ompi/core/attribute.h"

/* A variable that holds a handle, for a callback that gets its address. */
union variable {
    int number;
    ompi_x_handle pointer;
};

static union variable *fill(union variable *variable, enum ompi_kind kind, const void *standard)
{
    ompi_x_set(kind, variable, 0, ompi_x_give(standard));
    return variable;
}

/* Attributes */

static int copy_attribute(void *context, const struct ompi_attribute_event *event,
                          struct ompi_attribute_value *copy, int *keep)
{
    *copy = ompi_c_attribute(ompi_attribute_in_c(event->value));
    return ompi_x_take_error(
        ((ompi_x_copy_function *)context)(ompi_x_give(event->handle), event->keyval,
                                          event->extra_state, copy->pointer, &copy->pointer, keep));
}

struct ompi_copy_callback ompi_x_comm_copy(void *function)
{
    if (function == MPI_COMM_DUP_FN) /* from Fortran's wrapper */
        return (struct ompi_copy_callback){ompi_attribute_duplicate, NULL};
    return (struct ompi_copy_callback){function ? copy_attribute : NULL, function};
}

static int delete_attribute(void *context, const struct ompi_attribute_event *event)
{
    return ompi_x_take_error(
        ((ompi_x_delete_function *)context)(ompi_x_give(event->handle), event->keyval,
                                            ompi_attribute_in_c(event->value), event->extra_state));
}

struct ompi_delete_callback ompi_x_comm_delete(void *function)
{
    return (struct ompi_delete_callback){function ? delete_attribute : NULL, function};
}

/* Error handlers */

/* Both families pass more: a text or NULL, and then NULL. */
static void call_handler(void *function, enum ompi_kind kind, const void *handle, int code)
{
    ((void (*)(void *, int *, ...))function)(fill(&(union variable){0}, kind, handle),
                                             &(int){ompi_x_give_error(code)}, "", NULL);
}

static void on_error(void *context, void *handle, int code)
{
    call_handler(context, OMPI_COMM, handle, code);
}

struct ompi_error_callback ompi_x_comm_errhandler(void *function)
{
    return (struct ompi_error_callback){function ? on_error : NULL, function};
}

static void on_file_error(void *context, void *handle, int code)
{
    call_handler(context, OMPI_FILE, handle, code);
}

struct ompi_error_callback ompi_x_file_errhandler(void *function)
{
    return (struct ompi_error_callback){function ? on_file_error : NULL, function};
}

/* Reductions */

typedef void reduce_function(void *in, void *inout, void *count, void *datatype);

static void reduce(void *context, void *in, void *inout, MPI_Count count, MPI_Datatype datatype)
{
    ((reduce_function *)context)(in, inout, &(int){(int)count},
                                 fill(&(union variable){0}, OMPI_DATATYPE, datatype));
}

struct ompi_reduce_callback ompi_x_user_function(void *function)
{
    return (struct ompi_reduce_callback){function ? reduce : NULL, function, INT_MAX};
}

static void reduce_large(void *context, void *in, void *inout, MPI_Count count,
                         MPI_Datatype datatype)
{
    ((reduce_function *)context)(in, inout, &count,
                                 fill(&(union variable){0}, OMPI_DATATYPE, datatype));
}

struct ompi_reduce_callback ompi_x_user_function_large(void *function)
{
    return (struct ompi_reduce_callback){function ? reduce_large : NULL, function, INT64_MAX};
}

/* Generalized requests */

static int query_request(void *context, void *extra_state, MPI_Status *status)
{
    _Alignas(size_t) int own[OMPI_X_STATUS_MAX];
    ompi_x_give_status(own, status);
    const int error = ((int (*)(void *, void *))context)(extra_state, own);
    ompi_x_take_status(own, status);
    return ompi_x_take_error(error);
}

struct ompi_query_callback ompi_x_request_query(void *function)
{
    return (struct ompi_query_callback){function ? query_request : NULL, function};
}

static int free_request(void *context, void *extra_state)
{
    return ompi_x_take_error(((MPI_Grequest_free_function *)context)(extra_state));
}

struct ompi_free_callback ompi_x_request_free(void *function)
{
    return (struct ompi_free_callback){function ? free_request : NULL, function};
}

static int cancel_request(void *context, void *extra_state, bool is_complete)
{
    return ompi_x_take_error(((MPI_Grequest_cancel_function *)context)(extra_state, is_complete));
}

struct ompi_cancel_callback ompi_x_request_cancel(void *function)
{
    return (struct ompi_cancel_callback){function ? cancel_request : NULL, function};
}

/* Data representations */

static int convert(void *context, void *userbuf, MPI_Datatype datatype, MPI_Count count,
                   void *filebuf, MPI_Offset position, void *extra_state)
{
    int (*function)(void *, ompi_x_handle, int, void *, MPI_Offset, void *) = context;
    return ompi_x_take_error(
        function(userbuf, ompi_x_give(datatype), (int)count, filebuf, position, extra_state));
}

struct ompi_conversion_callback ompi_x_datarep_conversion(void *function)
{
    return (struct ompi_conversion_callback){function ? convert : NULL, function, INT_MAX};
}

static int convert_large(void *context, void *userbuf, MPI_Datatype datatype, MPI_Count count,
                         void *filebuf, MPI_Offset position, void *extra_state)
{
    int (*function)(void *, ompi_x_handle, MPI_Count, void *, MPI_Offset, void *) = context;
    return ompi_x_take_error(
        function(userbuf, ompi_x_give(datatype), count, filebuf, position, extra_state));
}

struct ompi_conversion_callback ompi_x_datarep_conversion_large(void *function)
{
    return (struct ompi_conversion_callback){function ? convert_large : NULL, function, INT64_MAX};
}

static int measure(void *context, MPI_Datatype datatype, MPI_Aint *extent, void *extra_state)
{
    int (*function)(ompi_x_handle, MPI_Aint *, void *) = context;
    return ompi_x_take_error(function(ompi_x_give(datatype), extent, extra_state));
}

struct ompi_extent_callback ompi_x_datarep_extent(void *function)
{
    return (struct ompi_extent_callback){function ? measure : NULL, function};
}

/* C++ */

void ompi_x_refuse_cxx_callback(void)
{
    ompi_end_job(
        MPI_ERR_UNSUPPORTED_OPERATION,
        "Weft has no error handlers or attribute keys for MPI's C++ bindings; use those of C, "
        "or run the program on its own library with --mca mpi_replace_libraries 0");
}
