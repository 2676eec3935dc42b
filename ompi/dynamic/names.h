#ifndef OMPI_DYNAMIC_NAMES_H
#define OMPI_DYNAMIC_NAMES_H

/* Gives a new mpirun the names that were published before it. Needs the lock, and may drop it. */
void ompi_names_tell_mpirun(void);

#endif
