/* Attribute values and callbacks in C. For each kind that has a `body` type in the API table, a
 * function ompi_x_KIND makes one. */
#ifndef OMPI_BINDINGS_TRANSLATE_CALLBACK_H
#define OMPI_BINDINGS_TRANSLATE_CALLBACK_H

#include "ompi/bindings/c/convert.h"
#include "ompi/bindings/translate/value.h"

#define ompi_x_attribute ompi_c_attribute
#define ompi_x_attribute_result ompi_c_attribute_result

/* How a family calls the callbacks of attributes, whichever kind of object has them. */
typedef int ompi_x_copy_function(ompi_x_handle old, int keyval, void *extra_state, void *value,
                                 void *copy, int *keep);
typedef int ompi_x_delete_function(ompi_x_handle owner, int keyval, void *value, void *extra_state);

struct ompi_copy_callback ompi_x_comm_copy(void *function);
#define ompi_x_legacy_copy ompi_x_comm_copy
#define ompi_x_type_copy ompi_x_comm_copy
#define ompi_x_win_copy ompi_x_comm_copy

struct ompi_delete_callback ompi_x_comm_delete(void *function);
#define ompi_x_legacy_delete ompi_x_comm_delete
#define ompi_x_type_delete ompi_x_comm_delete
#define ompi_x_win_delete ompi_x_comm_delete

struct ompi_error_callback ompi_x_file_errhandler(void *function);
struct ompi_error_callback ompi_x_comm_errhandler(void *function);
#define ompi_x_session_errhandler ompi_x_comm_errhandler
#define ompi_x_win_errhandler ompi_x_comm_errhandler

struct ompi_reduce_callback ompi_x_user_function(void *function);
struct ompi_reduce_callback ompi_x_user_function_large(void *function);

struct ompi_query_callback ompi_x_request_query(void *function);
struct ompi_free_callback ompi_x_request_free(void *function);
struct ompi_cancel_callback ompi_x_request_cancel(void *function);

struct ompi_conversion_callback ompi_x_datarep_conversion(void *function);
struct ompi_conversion_callback ompi_x_datarep_conversion_large(void *function);
struct ompi_extent_callback ompi_x_datarep_extent(void *function);

/* Ends the job. For a family's C++ library, which makes these callbacks in private ways. */
_Noreturn void ompi_x_refuse_cxx_callback(void);

#endif
