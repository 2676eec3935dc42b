/* Callbacks that are written in C for the standard ABI. The context is the program's function. */
#include "ompi/bindings/c/convert.h"

#include "ompi/core/attribute.h"

/* Reductions */

static void reduce(void *context, void *in, void *inout, MPI_Count count, MPI_Datatype datatype)
{
    ((MPI_User_function *)context)(in, inout, &(int){(int)count}, &datatype);
}

struct ompi_reduce_callback ompi_c_user_function(MPI_User_function *function)
{
    return (struct ompi_reduce_callback){function ? reduce : NULL, function, INT_MAX};
}

static void reduce_large(void *context, void *in, void *inout, MPI_Count count,
                         MPI_Datatype datatype)
{
    ((MPI_User_function_c *)context)(in, inout, &count, &datatype);
}

struct ompi_reduce_callback ompi_c_user_function_large(MPI_User_function_c *function)
{
    return (struct ompi_reduce_callback){function ? reduce_large : NULL, function, INT64_MAX};
}

/* Error handlers */

static void on_comm_error(void *context, void *handle, int code)
{
    ((MPI_Comm_errhandler_function *)context)(&(MPI_Comm){handle}, &code);
}

struct ompi_error_callback ompi_c_comm_errhandler(MPI_Comm_errhandler_function *function)
{
    return (struct ompi_error_callback){function ? on_comm_error : NULL, function};
}

static void on_file_error(void *context, void *handle, int code)
{
    ((MPI_File_errhandler_function *)context)(&(MPI_File){handle}, &code);
}

struct ompi_error_callback ompi_c_file_errhandler(MPI_File_errhandler_function *function)
{
    return (struct ompi_error_callback){function ? on_file_error : NULL, function};
}

static void on_session_error(void *context, void *handle, int code)
{
    ((MPI_Session_errhandler_function *)context)(&(MPI_Session){handle}, &code);
}

struct ompi_error_callback ompi_c_session_errhandler(MPI_Session_errhandler_function *function)
{
    return (struct ompi_error_callback){function ? on_session_error : NULL, function};
}

static void on_win_error(void *context, void *handle, int code)
{
    ((MPI_Win_errhandler_function *)context)(&(MPI_Win){handle}, &code);
}

struct ompi_error_callback ompi_c_win_errhandler(MPI_Win_errhandler_function *function)
{
    return (struct ompi_error_callback){function ? on_win_error : NULL, function};
}

/* Attributes */

static int copy_comm_attribute(void *context, const struct ompi_attribute_event *event,
                               struct ompi_attribute_value *copy, int *keep)
{
    *copy = ompi_c_attribute(ompi_attribute_in_c(event->value));
    return ((MPI_Comm_copy_attr_function *)context)(
        event->handle, event->keyval, event->extra_state, copy->pointer, &copy->pointer, keep);
}

struct ompi_copy_callback ompi_c_comm_copy(MPI_Comm_copy_attr_function *function)
{
    if (function == MPI_COMM_DUP_FN)
        return (struct ompi_copy_callback){ompi_attribute_duplicate, NULL};
    return (struct ompi_copy_callback){function ? copy_comm_attribute : NULL, function};
}

static int copy_type_attribute(void *context, const struct ompi_attribute_event *event,
                               struct ompi_attribute_value *copy, int *keep)
{
    *copy = ompi_c_attribute(ompi_attribute_in_c(event->value));
    return ((MPI_Type_copy_attr_function *)context)(
        event->handle, event->keyval, event->extra_state, copy->pointer, &copy->pointer, keep);
}

struct ompi_copy_callback ompi_c_type_copy(MPI_Type_copy_attr_function *function)
{
    if (function == MPI_TYPE_DUP_FN)
        return (struct ompi_copy_callback){ompi_attribute_duplicate, NULL};
    return (struct ompi_copy_callback){function ? copy_type_attribute : NULL, function};
}

struct ompi_copy_callback ompi_c_legacy_copy(MPI_Copy_function *function)
{
    return ompi_c_comm_copy(function);
}

/* No call duplicates a window. */
struct ompi_copy_callback ompi_c_win_copy(MPI_Win_copy_attr_function *function)
{
    (void)function;
    return (struct ompi_copy_callback){NULL, NULL};
}

static int delete_comm_attribute(void *context, const struct ompi_attribute_event *event)
{
    return ((MPI_Comm_delete_attr_function *)context)(
        event->handle, event->keyval, ompi_attribute_in_c(event->value), event->extra_state);
}

struct ompi_delete_callback ompi_c_comm_delete(MPI_Comm_delete_attr_function *function)
{
    return (struct ompi_delete_callback){function ? delete_comm_attribute : NULL, function};
}

static int delete_type_attribute(void *context, const struct ompi_attribute_event *event)
{
    return ((MPI_Type_delete_attr_function *)context)(
        event->handle, event->keyval, ompi_attribute_in_c(event->value), event->extra_state);
}

struct ompi_delete_callback ompi_c_type_delete(MPI_Type_delete_attr_function *function)
{
    return (struct ompi_delete_callback){function ? delete_type_attribute : NULL, function};
}

static int delete_win_attribute(void *context, const struct ompi_attribute_event *event)
{
    return ((MPI_Win_delete_attr_function *)context)(
        event->handle, event->keyval, ompi_attribute_in_c(event->value), event->extra_state);
}

struct ompi_delete_callback ompi_c_win_delete(MPI_Win_delete_attr_function *function)
{
    return (struct ompi_delete_callback){function ? delete_win_attribute : NULL, function};
}

struct ompi_delete_callback ompi_c_legacy_delete(MPI_Delete_function *function)
{
    return ompi_c_comm_delete(function);
}

/* Generalized requests */

static int query_request(void *context, void *extra_state, MPI_Status *status)
{
    return ((MPI_Grequest_query_function *)context)(extra_state, status);
}

struct ompi_query_callback ompi_c_request_query(MPI_Grequest_query_function *function)
{
    return (struct ompi_query_callback){function ? query_request : NULL, function};
}

static int free_request(void *context, void *extra_state)
{
    return ((MPI_Grequest_free_function *)context)(extra_state);
}

struct ompi_free_callback ompi_c_request_free(MPI_Grequest_free_function *function)
{
    return (struct ompi_free_callback){function ? free_request : NULL, function};
}

static int cancel_request(void *context, void *extra_state, bool is_complete)
{
    return ((MPI_Grequest_cancel_function *)context)(extra_state, is_complete);
}

struct ompi_cancel_callback ompi_c_request_cancel(MPI_Grequest_cancel_function *function)
{
    return (struct ompi_cancel_callback){function ? cancel_request : NULL, function};
}

/* Data representations */

static int convert(void *context, void *userbuf, MPI_Datatype datatype, MPI_Count count,
                   void *filebuf, MPI_Offset position, void *extra_state)
{
    return ((MPI_Datarep_conversion_function *)context)(userbuf, datatype, (int)count, filebuf,
                                                        position, extra_state);
}

struct ompi_conversion_callback ompi_c_datarep_conversion(MPI_Datarep_conversion_function *function)
{
    return (struct ompi_conversion_callback){function ? convert : NULL, function, INT_MAX};
}

static int convert_large(void *context, void *userbuf, MPI_Datatype datatype, MPI_Count count,
                         void *filebuf, MPI_Offset position, void *extra_state)
{
    return ((MPI_Datarep_conversion_function_c *)context)(userbuf, datatype, count, filebuf,
                                                          position, extra_state);
}

struct ompi_conversion_callback
ompi_c_datarep_conversion_large(MPI_Datarep_conversion_function_c *function)
{
    return (struct ompi_conversion_callback){function ? convert_large : NULL, function, INT64_MAX};
}

static int measure(void *context, MPI_Datatype datatype, MPI_Aint *extent, void *extra_state)
{
    return ((MPI_Datarep_extent_function *)context)(datatype, extent, extra_state);
}

struct ompi_extent_callback ompi_c_datarep_extent(MPI_Datarep_extent_function *function)
{
    return (struct ompi_extent_callback){function ? measure : NULL, function};
}
