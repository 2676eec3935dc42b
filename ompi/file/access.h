/* Reads and writes, in all their forms. Needs the lock. */
#ifndef OMPI_FILE_ACCESS_H
#define OMPI_FILE_ACCESS_H

#include "ompi/file/file.h"

enum ompi_positioning { OMPI_AT_OFFSET, OMPI_AT_OWN_POINTER, OMPI_AT_SHARED_POINTER };

/* What tells one call from another, apart from how it completes. */
struct ompi_access_kind {
    enum io_direction direction;
    enum ompi_positioning positioning;
    bool is_collective;
};

struct ompi_access_call {
    struct ompi_access_kind kind;
    MPI_File fh;
    MPI_Offset offset; /* for OMPI_AT_OFFSET */
    const void *buf;
    MPI_Count count;
    MPI_Datatype datatype;
};

int ompi_access_run(struct ompi_access_call call, MPI_Status *status);
int ompi_access_start(struct ompi_access_call call, MPI_Request *request);
int ompi_access_begin(struct ompi_access_call call);
int ompi_access_end(struct ompi_access_kind kind, MPI_File fh, MPI_Status *status);

#endif
