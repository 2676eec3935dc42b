/* MPI groups. They are constant, and need no lock. */
#ifndef OMPI_COMM_GROUP_H
#define OMPI_COMM_GROUP_H

#include "ompi/core/handle.h"

struct ompi_group {
    struct pml_group *members; /* retained */
    MPI_Session session;       /* that it derives from, or MPI_SESSION_NULL */
};

/* `name` is the argument's, for the error. */
static inline int ompi_group_resolve(MPI_Group handle, const char *name, struct pml_group **members)
{
    const struct ompi_group *group = ompi_handle_find(OMPI_GROUP, handle);
    OMPI_TRY(ompi_handle_check(group, OMPI_GROUP, handle, name, MPI_ERR_GROUP));
    *members = group->members;
    return MPI_SUCCESS;
}

/* MPI_SESSION_NULL for a group that derives from none. */
MPI_Session ompi_group_session(MPI_Group group);

/* Defines MPI_GROUP_EMPTY. */
int ompi_groups_open(void);

/* Gives the user a handle, which retains `group`. */
int ompi_group_publish(MPI_Session session, struct pml_group *group, MPI_Group *handle);

/* For each member of `from`, its rank in `to` or MPI_UNDEFINED. The caller frees the array, which
 * is NULL only without memory. */
int *ompi_group_translate(const struct pml_group *from, const struct pml_group *to);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int ompi_group_likeness(const struct pml_group *a, const struct pml_group *b);

int ompi_group_count_shared(const struct pml_group *a, const struct pml_group *b);

#endif
