/* Open MPI's names, where they are not ours. Constant tables; any thread. */
#ifndef MCA_BASE_COMPAT_H
#define MCA_BASE_COMPAT_H

#include "opal/base.h"

/* One of Open MPI's components, and what happens when the user asks for it. */
struct mca_substitute {
    const char *framework;
    const char *theirs;
    const char *ours;   /* does its work; "" for none, "*" for the usual choice */
    const char *notice; /* NULL if the user loses nothing */
    bool is_alias;      /* the same component by another name, so excluding it counts too */
};

/* `name` has `length` bytes. NULL if it is not one of them. */
const struct mca_substitute *mca_compat_substitute(const char *framework, const char *name,
                                                   size_t length);

/* The component that cannot be excluded, or NULL. A script that excludes it counts on others of
 * Open MPI's, such as coll basic or pml ucx, whose work it does here. */
const char *mca_compat_required(const char *framework);

/* Whether two parameters' names are the same, given the aliases of components. */
bool mca_compat_same_name(const char *name, const char *other, size_t other_length);

#endif
