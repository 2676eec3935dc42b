/* The object behind an MPI_Group is the engine's group; each handle holds one reference. */
#ifndef OMPI_COMM_GROUP_H
#define OMPI_COMM_GROUP_H

#include "ompi/core/handle.h"

/* Declares `variable`, or returns MPI_ERR_GROUP. */
#define OMPI_RESOLVE_GROUP(variable, handle) \
    OMPI_RESOLVE(struct pml_group, variable, OMPI_GROUP, handle, MPI_ERR_GROUP)

/* Gives the user a handle, which retains `group`. */
int ompi_group_publish(struct pml_group *group, MPI_Group *handle);

/* For each member of `from`, its rank in `to` or MPI_UNDEFINED. The caller frees the array, which
 * is NULL only without memory. */
int *ompi_group_translate(const struct pml_group *from, const struct pml_group *to);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int ompi_group_compare(const struct pml_group *a, const struct pml_group *b, int *result);

#endif
