/* What the generated wrappers need to turn Fortran's arguments into C's, and back. */
#ifndef OMPI_BINDINGS_FORTRAN_CONVERT_H
#define OMPI_BINDINGS_FORTRAN_CONVERT_H

#include "ompi/bindings/c/foreign.h"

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

/* Zeroed memory, and a type, that last until ompi_f_end. NULL after a failure. */
void *ompi_f_allocate(struct ompi_f_call *call, size_t count, size_t size);
MPI_Datatype *ompi_f_temporary_type(struct ompi_f_call *call);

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

/* Sentinels. Each is a common block, and is known by its address. */

extern OPAL_API MPI_Fint weft_bottom_, weft_in_place_, weft_buffer_automatic_,
    weft_errcodes_ignore_, weft_unweighted_, weft_weights_empty_;
extern OPAL_API char weft_argv_null_, weft_argvs_null_;

OPAL_INLINE void *ompi_f_buffer(const void *address)
{
    if (opal_unlikely(address == &weft_bottom_))
        return MPI_BOTTOM;
    return address == &weft_in_place_ ? MPI_IN_PLACE : (void *)address;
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

enum { OMPI_F_FEW_HANDLES = 128 };

/* Room for `count` handles: `few`, if that is enough. */
OPAL_INLINE void *ompi_f_handle_room(struct ompi_f_call *call, MPI_Count count, void *few)
{
    return count <= OMPI_F_FEW_HANDLES ? few : ompi_f_allocate(call, (size_t)count, sizeof(void *));
}

/* For an argument that only the root reads. */
bool ompi_f_is_root(int root, MPI_Comm comm);

/* Indices start at 1. */

OPAL_INLINE MPI_Fint ompi_f_index(int index)
{
    return index == MPI_UNDEFINED ? index : index + 1;
}

OPAL_INLINE void ompi_f_give_indices(MPI_Fint indices[], const MPI_Fint *count, int outcome)
{
    for (int i = 0; (outcome == MPI_SUCCESS || outcome == MPI_ERR_IN_STATUS) && i < *count; i++)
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
