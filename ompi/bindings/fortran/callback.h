/* Attribute values and callbacks in Fortran. For each kind that has a `body` type in the API table,
 * a function here offers the body Fortran's reading of the argument (see ompi_foreign_offer), and
 * gives what to pass to C. */
#ifndef OMPI_BINDINGS_FORTRAN_CALLBACK_H
#define OMPI_BINDINGS_FORTRAN_CALLBACK_H

#include "ompi/bindings/fortran/convert.h"

void *ompi_f_attribute(int position, const MPI_Aint *value);
void *ompi_f_attribute_result(int position, MPI_Aint *variable);
void *ompi_f_legacy_attribute(int position, const MPI_Fint *value);
void *ompi_f_legacy_attribute_result(int position, MPI_Fint *variable);

/* These serve several kinds each, since all handles are integers. */
void *ompi_f_errhandler(int position, void *function);
void *ompi_f_copy(int position, void *function);
void *ompi_f_delete(int position, void *function);

void *ompi_f_legacy_copy(int position, void *function);
void *ompi_f_legacy_delete(int position, void *function);
void *ompi_f_user_function(int position, void *function);
void *ompi_f_user_function_large(int position, void *function);
void *ompi_f_request_query(int position, void *function);
void *ompi_f_request_free(int position, void *function);
void *ompi_f_request_cancel(int position, void *function);
void *ompi_f_datarep_conversion(int position, void *function);
void *ompi_f_datarep_conversion_large(int position, void *function);
void *ompi_f_datarep_extent(int position, void *function);

/* The extra state of a key or a data representation is kept by value. */
OPAL_INLINE void *ompi_f_state(MPI_Aint value)
{
    return (void *)value; /* NOLINT(performance-no-int-to-ptr) */
}

#endif
