/* Error codes and handlers, as the rest of the core needs them. Any thread, at any time. */
#ifndef OMPI_CORE_ERROR_H
#define OMPI_CORE_ERROR_H

#include "ompi/core/object.h"

/* MPI_Error_string; false if `code` is unknown. */
bool ompi_error_text(int code, char text[MPI_MAX_ERROR_STRING]);

/* Has MPI_Error_string add `reason` to the text of that class, on this thread and until the next
 * such call. It is for errors that programs commonly handle themselves, such as those of files. */
void ompi_error_remember(int class, const char *reason);

/* For any other error: an earlier one's reason must not pass for this one's. */
void ompi_error_outdate(int class, const char *reason);

/* The value of the attribute MPI_LASTUSEDCODE. */
struct ompi_attribute_value *ompi_last_used_code(void);

/* The lock of the classes and codes that the program adds. */
void ompi_error_codes_enter(void);
void ompi_error_codes_leave(void);

/* Gives MPI_ERR_IN_STATUS, and has the handler see `code`. */
OPAL_COLD int ompi_fail_in_status(int code);

/* Gives `error`, which goes to `errhandler`: for a call that is given a handler for the object
 * that it fails to make. */
int ompi_blame_errhandler(MPI_Errhandler errhandler, enum ompi_kind kind, int error);

/* Ends the job. */
_Noreturn void ompi_end_job(int code, const char *message);

#endif
