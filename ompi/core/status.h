/* What Weft keeps in the private part of an MPI_Status. Any thread may use this. */
#ifndef OMPI_CORE_STATUS_H
#define OMPI_CORE_STATUS_H

#include <string.h>

#include "ompi/core/call.h"

enum { OMPI_STATUS_BYTES = 0, OMPI_STATUS_CANCELLED = 2 };

/* A start for a status that shows which parts a body has written: MPI_ERROR, and all the rest. */
enum { OMPI_UNWRITTEN = INT_MIN + 1 };
#define OMPI_STATUS_UNWRITTEN                  \
    ((MPI_Status){.MPI_ERROR = OMPI_UNWRITTEN, \
                  .MPI_internal[OMPI_STATUS_CANCELLED] = OMPI_UNWRITTEN})

static inline size_t ompi_status_bytes(const MPI_Status *status)
{
    size_t bytes;
    memcpy(&bytes, &status->MPI_internal[OMPI_STATUS_BYTES], sizeof bytes);
    return bytes;
}

static inline void ompi_status_set_bytes(MPI_Status *status, size_t bytes)
{
    memcpy(&status->MPI_internal[OMPI_STATUS_BYTES], &bytes, sizeof bytes);
}

/* Leaves MPI_ERROR alone, as the standard asks. `status` may be MPI_STATUS_IGNORE. */
OPAL_INLINE void ompi_status_set(MPI_Status *status, int source, int tag, size_t bytes)
{
    if (!status)
        return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    ompi_status_set_bytes(status, bytes);
    status->MPI_internal[OMPI_STATUS_CANCELLED] = false;
}

OPAL_INLINE void ompi_status_set_empty(MPI_Status *status)
{
    ompi_status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
}

#endif
