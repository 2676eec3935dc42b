/* MPI groups. They are constant, and need no lock. */
#ifndef OMPI_COMM_GROUP_H
#define OMPI_COMM_GROUP_H

#include "ompi/core/handle.h"

struct ompi_group {
    struct pml_group *members; /* retained */
    MPI_Session session;       /* that it derives from, or MPI_SESSION_NULL */
};

/* Declares `variable`, the engine's group, or returns MPI_ERR_GROUP. */
#define OMPI_RESOLVE_GROUP(variable, handle)                                                     \
    OMPI_RESOLVE(const struct ompi_group, variable##_object, OMPI_GROUP, handle, MPI_ERR_GROUP); \
    struct pml_group *const variable = variable##_object->members

/* Defines MPI_GROUP_EMPTY. */
int ompi_groups_open(void);

/* Gives the user a handle, which retains `group`. */
int ompi_group_publish(MPI_Session session, struct pml_group *group, MPI_Group *handle);

/* For each member of `from`, its rank in `to` or MPI_UNDEFINED. The caller frees the array, which
 * is NULL only without memory. */
int *ompi_group_translate(const struct pml_group *from, const struct pml_group *to);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int ompi_group_compare(const struct pml_group *a, const struct pml_group *b);

int ompi_group_count_shared(const struct pml_group *a, const struct pml_group *b);

#endif
