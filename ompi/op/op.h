/* From an MPI_Op to the operation beneath it. Any thread; no lock. */
#ifndef OMPI_OP_OP_H
#define OMPI_OP_OP_H

#include "ompi/datatype/datatype.h"
#include "opal/datatype/op.h"

enum { OMPI_OP_FIRST = 0x20, OMPI_OP_SLOTS = 0x20 }; /* the ABI's range of predefined handles */

extern OMPI_HIDDEN const struct opal_op *const ompi_ops[OMPI_OP_SLOTS];

/* NULL if the handle names no operation. */
static inline const struct opal_op *ompi_op_find(MPI_Op handle)
{
    uintptr_t slot = (uintptr_t)handle - OMPI_OP_FIRST;
    return opal_likely(slot < OMPI_OP_SLOTS) ? ompi_ops[slot] : ompi_handle_find(OMPI_OP, handle);
}

/* That of an operation which the program has just made, for a binding to change. */
struct ompi_reduce_callback *ompi_op_callback(MPI_Op op);

const char *ompi_op_name(const struct opal_op *op);

/* Says why `op` cannot be applied to `type`. */
OPAL_COLD void ompi_op_explain(MPI_Op op, const struct ompi_datatype *type);

/* MPI_ERR_OP unless a reduction may apply the operation to `layout`, which came from
 * ompi_datatype_check. To use it after the call returns, keep it with opal_op_retain. */
OPAL_INLINE int ompi_op_check(MPI_Op handle, const struct opal_datatype *layout,
                              const struct opal_op **op)
{
    const struct opal_op *found = ompi_op_find(handle);
    const struct ompi_datatype *type = ompi_datatype_of(layout);
    if (opal_unlikely(!found || !(type->ops >> found->kind & 1 || opal_op_is_user(found)))) {
        ompi_op_explain(handle, type);
        return MPI_ERR_OP;
    }
    *op = found;
    return MPI_SUCCESS;
}

#endif
