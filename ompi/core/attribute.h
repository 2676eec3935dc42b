/* Attributes of communicators, datatypes and windows. Everything here needs the lock, and drops it
 * around the user's callbacks. */
#ifndef OMPI_CORE_ATTRIBUTE_H
#define OMPI_CORE_ATTRIBUTE_H

#include "ompi/core/handle.h"

/* Empty when zeroed. */
struct ompi_attributes {
    struct ompi_attribute *newest;
};

/* Whose attributes they are. */
struct ompi_holder {
    enum ompi_kind kind;
    void *handle;
    struct ompi_attributes *attributes;
};

/* The bodies of MPI_*_set_attr, _get_attr and _delete_attr. The caller answers for the predefined
 * keys of its own kind before it calls the second. */
int ompi_attribute_set(struct ompi_holder holder, int keyval, void *attribute_val);
int ompi_attribute_get(struct ompi_holder holder, int keyval, void *attribute_val, int *flag);
int ompi_attribute_delete(struct ompi_holder holder, int keyval);

/* Runs the copy callbacks. After a failure `to` has no attributes. */
int ompi_attributes_copy(struct ompi_holder from, struct ompi_holder to);

/* Deletes them, newest first, while the handle is still valid. Stops at a callback that fails. */
int ompi_attributes_clear(struct ompi_holder holder);

#endif
