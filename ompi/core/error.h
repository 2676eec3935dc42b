/* Error codes and handlers, as the rest of the core needs them. Any thread, at any time. */
#ifndef OMPI_CORE_ERROR_H
#define OMPI_CORE_ERROR_H

#include "ompi/core/object.h"

/* MPI_Error_string; false if `code` is unknown. */
bool ompi_error_text(int code, char text[MPI_MAX_ERROR_STRING]);

/* The value of the attribute MPI_LASTUSEDCODE. */
int *ompi_last_used_code(void);

/* Gives MPI_ERR_IN_STATUS, and has the handler see `code`. */
OPAL_COLD int ompi_fail_in_status(int code);

/* Like ompi_blame, for a call that is given a handler for the object that it fails to make.
 * Gives NULL, so that it can stand as the subject in the call's definition. */
OPAL_COLD void *ompi_blame_errhandler(MPI_Errhandler errhandler, enum ompi_kind kind);

/* Ends the job. */
_Noreturn void ompi_abort(int code, const char *message);

#endif
