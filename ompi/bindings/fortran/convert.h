/* What the generated wrappers need to turn Fortran's arguments into C's, and back. */
#ifndef OMPI_BINDINGS_FORTRAN_CONVERT_H
#define OMPI_BINDINGS_FORTRAN_CONVERT_H

#include "ompi/bindings/c/foreign.h"

#ifdef OMPI_F_TRANSLATED
#include "ompi/bindings/translate/dialect.h"
#else
#include "ompi/bindings/fortran/dialect.h"
#endif

/* A further name for a procedure of the same file. */
#define OMPI_F_ALIAS(name, original) \
    OPAL_API extern __typeof__(original) name __attribute__((alias(#original)))

/* What one call's conversions hold, and the first of their failures. Starts zeroed. */
struct ompi_f_call {
    struct ompi_f_scratch *scratch;
    struct ompi_f_stage *stage;
    int error;
    const char *argument, *complaint;
};

OPAL_COLD void ompi_f_fail(struct ompi_f_call *call, int error, const char *argument,
                           const char *complaint);
OPAL_COLD void ompi_f_no_memory(struct ompi_f_call *call);

/* In place of the C call, after such a failure. */
OPAL_COLD int ompi_f_raise(const struct ompi_f_call *call, const char *name, const void *subject);

/* Zeroed memory that lasts until ompi_f_end; NULL after a failure. */
void *ompi_f_allocate(struct ompi_f_call *call, size_t count, size_t size);

/* Has ompi_f_end call `release` with the memory that the call was given last. */
void ompi_f_on_end(struct ompi_f_call *call, void (*release)(void *memory));

void ompi_f_release(struct ompi_f_call *call);

OPAL_INLINE void ompi_f_end(struct ompi_f_call *call)
{
    if (opal_unlikely(call->scratch))
        ompi_f_release(call);
}

/* mpi_f08 lets a program leave `ierror` out. */
OPAL_INLINE void ompi_f_return(MPI_Fint *ierror, int outcome)
{
    if (ierror)
        *ierror = outcome;
}

/* Arrays of handles */

enum { OMPI_F_FEW_HANDLES = 128 };

/* Room for `count` handles: `few`, if that is enough. */
OPAL_INLINE void *ompi_f_handle_room(struct ompi_f_call *call, MPI_Count count, void *few)
{
    return count <= OMPI_F_FEW_HANDLES ? few : ompi_f_allocate(call, (size_t)count, sizeof(void *));
}

/* Indices start at 1. */

OPAL_INLINE MPI_Fint ompi_f_index(int index)
{
    return index == MPI_UNDEFINED ? index : index + 1;
}

OPAL_INLINE void ompi_f_give_indices(MPI_Fint indices[], const MPI_Fint *count, int outcome)
{
    const bool has_indices =
        outcome == MPI_SUCCESS || ompi_f_take_error(outcome) == MPI_ERR_IN_STATUS;
    for (int i = 0; has_indices && i < *count; i++)
        indices[i]++;
}

/* Strings have a length and are padded with blanks. What these give lasts until ompi_f_end. */

/* Without the blanks at the end; and without those at either end. */
char *ompi_f_name(struct ompi_f_call *call, const char *text, size_t length);
char *ompi_f_string(struct ompi_f_call *call, const char *text, size_t length);

/* An array of `count` strings; and the arguments of one program and of `count`, which end at a
 * blank one. */
char **ompi_f_strings(struct ompi_f_call *call, const char *texts, size_t length, int count);
char **ompi_f_argv(struct ompi_f_call *call, const char *texts, size_t length);
char ***ompi_f_argvs(struct ompi_f_call *call, const char *texts, size_t length, int count);

void ompi_f_give_string(char *to, size_t length, const char *text);

/* A limit that the program gave for a string of this length, made safe. */
OPAL_INLINE int ompi_f_limit(MPI_Fint limit, size_t length)
{
    return limit > 0 && (size_t)limit > length ? (int)length : limit;
}

/* The same as C's text_size, which counts the NUL. 0 asks only for the length. */
OPAL_INLINE int ompi_f_text_size(MPI_Fint limit, size_t length)
{
    return limit > 0 ? ompi_f_limit(limit, length) + 1 : limit;
}

#endif
