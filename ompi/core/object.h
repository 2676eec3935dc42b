/* What communicators, windows and sessions share: a handle, a count of references and an error
 * handler. Everything here needs the lock. */
#ifndef OMPI_CORE_OBJECT_H
#define OMPI_CORE_OBJECT_H

#include "ompi/core/handle.h"

struct ompi_errhandler;

/* The first member of its owner. */
struct ompi_object {
    void *handle;
    enum ompi_kind kind;
    unsigned references; /* the user's, and one for each request */
    struct ompi_errhandler *errhandler;
    void (*destroy)(struct ompi_object *object); /* frees the owner; must not wait */
};

/* Starts with one reference and MPI_ERRORS_ARE_FATAL. The handle is NULL for a new handle. */
int ompi_object_init(struct ompi_object *object, enum ompi_kind kind, void *predefined_handle,
                     void (*destroy)(struct ompi_object *object));

/* NULL unless `handle` is a live one of that kind. A communicator may still lack its team. */
OPAL_INLINE struct ompi_object *ompi_object_find(enum ompi_kind kind, const void *handle)
{
    struct ompi_object *object = ompi_handle_find(kind, handle);
    if (opal_likely(object) || kind != OMPI_COMM)
        return object;
    object = ompi_handle_find(OMPI_PENDING_COMM, handle);
    /* Another thread may have completed the MPI_Comm_idup meanwhile. */
    return object ? object : ompi_handle_find(OMPI_COMM, handle);
}

/* For the user's free: ends the handle, and drops the reference that went with it. */
void ompi_object_close(struct ompi_object *object);

void ompi_object_destroy(struct ompi_object *object);

OPAL_INLINE void ompi_object_retain(struct ompi_object *object)
{
    object->references++;
}

OPAL_INLINE void ompi_object_release(struct ompi_object *object)
{
    if (opal_unlikely(--object->references == 0))
        ompi_object_destroy(object);
}

/* Sends the error that this call is about to return to the handler of `object`, in place of the
 * subject in the call's definition. The object may go away in between. */
OPAL_COLD void ompi_blame(const struct ompi_object *object);

/* Whether `errhandler` is one that an object of this kind can have. */
int ompi_errhandler_check(MPI_Errhandler errhandler, enum ompi_kind kind);
int ompi_errhandler_set(struct ompi_object *object, MPI_Errhandler errhandler);
void ompi_errhandler_inherit(struct ompi_object *object, const struct ompi_object *parent);

#endif
