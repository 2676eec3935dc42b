/* How Fortran differs from C in the standard ABI: hardly, but for its sentinels. The libraries of
 * other ABIs compile this folder with ../translate/dialect.h in place of this file. */
#ifndef OMPI_BINDINGS_FORTRAN_DIALECT_H
#define OMPI_BINDINGS_FORTRAN_DIALECT_H

#include <string.h>

#include "config.h"
#include "ompi/bindings/c/foreign.h"

#include WEFT_FC_BINDING_HEADER

/* Sentinels. Each is a common block, and is known by its address. */

extern OPAL_API MPI_Fint weft_bottom_, weft_in_place_, weft_buffer_automatic_,
    weft_errcodes_ignore_, weft_unweighted_, weft_weights_empty_;
extern OPAL_API char weft_argv_null_, weft_argvs_null_;

OPAL_INLINE bool ompi_f_is_in_place(const void *address)
{
    return address == &weft_in_place_;
}

OPAL_INLINE bool ompi_f_is_argv_null(const char *address)
{
    return address == &weft_argv_null_ || address == &weft_argvs_null_;
}

OPAL_INLINE void *ompi_f_buffer(const void *address)
{
    if (opal_unlikely(address == &weft_bottom_))
        return MPI_BOTTOM;
    return ompi_f_is_in_place(address) ? MPI_IN_PLACE : (void *)address;
}

OPAL_INLINE void *ompi_f_memory(const void *address)
{
    return address == &weft_buffer_automatic_ ? MPI_BUFFER_AUTOMATIC : ompi_f_buffer(address);
}

/* For what a detach call gave. */
OPAL_INLINE void ompi_f_give_buffer(void **buffer_addr, void *address)
{
    *buffer_addr = address == MPI_BUFFER_AUTOMATIC ? &weft_buffer_automatic_ : address;
}

/* Programs mix the two up, which C forgives too. */
OPAL_INLINE MPI_Status *ompi_f_status(const MPI_Status *status)
{
    const bool is_ignored = status == MPI_F08_STATUS_IGNORE || status == MPI_F08_STATUSES_IGNORE;
    return is_ignored ? MPI_STATUS_IGNORE : (MPI_Status *)status;
}

OPAL_INLINE int *ompi_f_weights(const MPI_Fint *weights)
{
    if (weights == &weft_unweighted_)
        return MPI_UNWEIGHTED;
    return weights == &weft_weights_empty_ ? MPI_WEIGHTS_EMPTY : (int *)weights;
}

OPAL_INLINE int *ompi_f_errcodes(MPI_Fint *codes)
{
    return codes == &weft_errcodes_ignore_ ? MPI_ERRCODES_IGNORE : codes;
}

/* Handles have the same values in both languages. No handle is NULL. */

OPAL_INLINE void *ompi_f_handle(MPI_Fint handle)
{
    return (void *)(intptr_t)handle; /* NOLINT(performance-no-int-to-ptr) */
}

OPAL_INLINE MPI_Fint ompi_f_number(const void *handle)
{
    return (MPI_Fint)(intptr_t)handle;
}

/* For a result that started as NULL, and which a call that fails may leave so. */
OPAL_INLINE void ompi_f_give_handle(MPI_Fint *to, const void *handle)
{
    if (opal_likely(handle))
        *to = ompi_f_number(handle);
}

/* Writes only a change, since programs pass constants such as MPI_REQUEST_NULL. */
OPAL_INLINE void ompi_f_update_handle(MPI_Fint *to, const void *handle)
{
    if (*to != ompi_f_number(handle))
        *to = ompi_f_number(handle);
}

/* What passes between the program and Weft itself, and not through an entry point. */

#define ompi_f_datatype ompi_f_handle
#define ompi_f_take_error(code) (code)
#define ompi_f_give_error(code) (code)
#define ompi_f_take_status(own, standard) memcpy(standard, own, sizeof(MPI_Status))
#define ompi_f_give_status(own, standard) memcpy(own, standard, sizeof(MPI_Status))

/* A predefined callback's name in mpi_f08, if it has one of its own there. */
#define OMPI_F_MODULE_CALLBACK(name, original) extern __typeof__(original) original

#endif
