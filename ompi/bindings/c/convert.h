/* What the generated entry points of the standard ABI need beside the bodies: the locks, and for
 * each kind that has a `body` type in ompi/api/kinds.api a function ompi_c_KIND that makes one. */
#ifndef OMPI_BINDINGS_C_CONVERT_H
#define OMPI_BINDINGS_C_CONVERT_H

#include "ompi/core/error.h"
#include "ompi/core/info.h"
#include "ompi/mpi_t/mpi_t.h"

/* Replaces `*converted` if another language's binding has offered its own; see foreign.h. */
void ompi_c_take_offer(int position, const void *argument, void *converted, size_t size);

static inline struct ompi_attribute_value ompi_c_attribute(void *value)
{
    return (struct ompi_attribute_value){OMPI_C, .pointer = value};
}

static inline struct ompi_attribute_result ompi_c_attribute_result(void *variable)
{
    return (struct ompi_attribute_result){OMPI_C, variable};
}

struct ompi_reduce_callback ompi_c_user_function(MPI_User_function *function);
struct ompi_reduce_callback ompi_c_user_function_large(MPI_User_function_c *function);

struct ompi_error_callback ompi_c_comm_errhandler(MPI_Comm_errhandler_function *function);
struct ompi_error_callback ompi_c_file_errhandler(MPI_File_errhandler_function *function);
struct ompi_error_callback ompi_c_session_errhandler(MPI_Session_errhandler_function *function);
struct ompi_error_callback ompi_c_win_errhandler(MPI_Win_errhandler_function *function);

struct ompi_copy_callback ompi_c_comm_copy(MPI_Comm_copy_attr_function *function);
struct ompi_copy_callback ompi_c_legacy_copy(MPI_Copy_function *function);
struct ompi_copy_callback ompi_c_type_copy(MPI_Type_copy_attr_function *function);
struct ompi_copy_callback ompi_c_win_copy(MPI_Win_copy_attr_function *function);
struct ompi_delete_callback ompi_c_comm_delete(MPI_Comm_delete_attr_function *function);
struct ompi_delete_callback ompi_c_legacy_delete(MPI_Delete_function *function);
struct ompi_delete_callback ompi_c_type_delete(MPI_Type_delete_attr_function *function);
struct ompi_delete_callback ompi_c_win_delete(MPI_Win_delete_attr_function *function);

struct ompi_query_callback ompi_c_request_query(MPI_Grequest_query_function *function);
struct ompi_free_callback ompi_c_request_free(MPI_Grequest_free_function *function);
struct ompi_cancel_callback ompi_c_request_cancel(MPI_Grequest_cancel_function *function);

struct ompi_conversion_callback
ompi_c_datarep_conversion(MPI_Datarep_conversion_function *function);
struct ompi_conversion_callback
ompi_c_datarep_conversion_large(MPI_Datarep_conversion_function_c *function);
struct ompi_extent_callback ompi_c_datarep_extent(MPI_Datarep_extent_function *function);

#endif
