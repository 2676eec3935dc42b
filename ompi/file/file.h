/* An MPI file: a view, a pointer and hints, over the file of mca/io. Needs the lock. */
#ifndef OMPI_FILE_FILE_H
#define OMPI_FILE_FILE_H

#include "mca/io/io.h"
#include "ompi/core/info.h"
#include "ompi/core/request.h"
#include "ompi/file/datarep.h"

struct ompi_view {
    MPI_Offset disp;
    struct ompi_datatype *etype, *filetype; /* retained */
    const struct ompi_datarep *datarep;
    const struct opal_datatype *layout; /* of `filetype` in that representation; retained */
    size_t unit;                        /* the bytes of an etype there */
    struct io_view stream;
};

struct ompi_file {
    struct ompi_object object;
    struct io_file *io;  /* NULL unless it is open */
    MPI_Session session; /* of its communicator */
    int amode;
    struct ompi_view view;
    MPI_Offset pointer;         /* this rank's own, in etypes */
    struct ompi_request *split; /* the split collective that has begun, or NULL */
    struct ompi_info hints;     /* those that Weft knows, as they were given */
    char name[];
};

/* Gives MPI_FILE_NULL its error handler. */
int ompi_files_open(void);

/* Gives `error`, which goes to that handler. */
int ompi_blame_no_file(int error);

int ompi_file_resolve(MPI_File handle, struct ompi_file **file);
int ompi_file_require_seekable(const struct ompi_file *file);

/* The error class of a fault. `verb` says what could not be done to the file. */
int ompi_file_error(const char *name, const char *verb, struct io_fault fault);

/* For a collective call, after this rank's checks, which gave `error`. Fails on all ranks if they
 * did on any, or if `value` differs between them. */
int ompi_file_agree(struct ompi_file *file, const char *verb, int error, int64_t value);

/* access.c: waits for a split collective that the program has not ended. */
void ompi_file_drop_split(struct ompi_file *file);

/* hints.c */

/* Adds the hints of `info` to the file's own. A value that makes no sense is ignored. */
int ompi_file_take_hints(struct ompi_file *file, MPI_Info info);
int ompi_file_take_default_hints(struct ompi_file *file);
struct io_hints ompi_file_io_hints(const struct ompi_file *file);
mode_t ompi_file_permissions(const struct ompi_file *file);

/* view.c */

struct ompi_view ompi_view_of_bytes(void);
void ompi_view_release(struct ompi_view *view);

/* Where an access of `length` bytes starts in the view's stream. `offset` counts etypes. */
int ompi_view_locate(const struct ompi_view *view, MPI_Offset offset, size_t length,
                     size_t *position);

#endif
