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
struct ompi_attribute_owner {
    enum ompi_kind kind;
    void *handle;
    struct ompi_attributes *attributes;
};

/* What MPI_*_set_attr, _get_attr and _delete_attr do. The caller answers for the predefined keys of
 * its own kind before it calls the second. */
int ompi_attribute_set(struct ompi_attribute_owner owner, int keyval,
                       struct ompi_attribute_value value);
int ompi_attribute_get(struct ompi_attribute_owner owner, int keyval,
                       struct ompi_attribute_result result, int *flag);
int ompi_attribute_delete(struct ompi_attribute_owner owner, int keyval);

/* Answers a get call with `value`, which is NULL if there is none and else must stay in place. */
int ompi_attribute_give(struct ompi_attribute_value *value, struct ompi_attribute_result result,
                        int *flag);

/* A value as C sees it: its own pointer, or the address of Fortran's integer. */
void *ompi_attribute_in_c(struct ompi_attribute_value *value);

/* The copy callback that MPI_COMM_DUP_FN and its kin stand for. The copy keeps the language. */
int ompi_attribute_duplicate(void *context, const struct ompi_attribute_event *event,
                             struct ompi_attribute_value *copy, int *keep);

/* Runs the copy callbacks. After a failure `to` has no attributes. */
int ompi_attributes_copy(struct ompi_attribute_owner from, struct ompi_attribute_owner to);

/* Deletes them, newest first, while the handle is still valid. Stops at a callback that fails. */
int ompi_attributes_clear(struct ompi_attribute_owner owner);

#endif
