/* What the bodies must know of the ABI that the program was built for. An entry point of another
 * ABI than the standard one translates its arguments; here is the little that it cannot. */
#ifndef OMPI_CORE_ABI_H
#define OMPI_CORE_ABI_H

#include "ompi/core/handle.h"

/* Another ABI's arrays of requests and of statuses. Bodies get them as they are, since a copy would
 * have to be allocated. */
struct ompi_array_format {
    bool is_narrow;        /* requests are ints, and not pointers */
    intptr_t request_null; /* any other request has Weft's handle in its low 31 bits */

    /* Stores what a body has written in a status that began as OMPI_STATUS_UNWRITTEN. */
    void (*give_status)(void *statuses, int index, const MPI_Status *status);

    /* For a body that fills an array of error codes, whose length only it knows. */
    int (*error_code)(int code);
};

/* Set before main, and constant from then on. */
struct ompi_abi {
    const char *name;        /* "standard", "MPICH" or "Open MPI" */
    const char *description; /* for MPI_Get_library_version */
    int version, subversion;
    int abi_version, abi_subversion;
    size_t max_info_key, max_info_val;

    /* MPI_DISTRIBUTE_DFLT_DARG. The standard ABI's value is a length of block in the others. */
    int default_darg;

    /* Fortran's optional types that its header has no name for, and then NULL. May be NULL. */
    const MPI_Datatype *unnamed_types;

    /* The level of the hardware for a split type that only this ABI has, or NULL. May be NULL. */
    const char *(*level_of_split)(int split_type);

    /* For MPI_T, whose arguments do not say what they are. NULL for the standard ABI. */
    MPI_Comm (*load_comm)(const void *variable);
    int (*give_safety)(int safety);

    const struct ompi_array_format *arrays; /* NULL for the standard ABI */
};
extern OMPI_HIDDEN struct ompi_abi ompi_abi;

OPAL_INLINE MPI_Request ompi_request_at(const struct ompi_array_format *format,
                                        const MPI_Request requests[], int index)
{
    if (opal_likely(!format))
        return requests[index];
    const intptr_t word =
        format->is_narrow ? ((const int *)requests)[index] : (intptr_t)requests[index];
    if (word == format->request_null)
        return MPI_REQUEST_NULL;
    return ompi_handle_from_int((int)(word & INT_MAX));
}

OPAL_INLINE void ompi_request_clear_at(const struct ompi_array_format *format,
                                       MPI_Request requests[], int index)
{
    if (opal_likely(!format))
        requests[index] = MPI_REQUEST_NULL;
    else if (format->is_narrow)
        ((int *)requests)[index] = (int)format->request_null;
    else /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        requests[index] = (MPI_Request)format->request_null;
}

#endif
