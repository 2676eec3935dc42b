/* Signs that part of the program was built for another MPI library. */
#ifndef OMPI_CORE_FOREIGN_H
#define OMPI_CORE_FOREIGN_H

#include <stdbool.h>

/* The path of another MPI library in this process, or NULL. */
const char *ompi_foreign_library(void);

/* Whether this is a predefined or null handle of MPICH, Intel MPI, MVAPICH or Cray MPICH. */
bool ompi_is_mpich_constant(const void *handle);

/* Takes out of the environment what made this process load Weft in place of another library, so
 * that its children run as they would anywhere. */
void ompi_spare_children(void);

#endif
