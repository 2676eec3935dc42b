/* What libmpi_abi exports for the binding of another language. Such a binding calls the C entry
 * points, so that profilers see its calls; here is what it cannot say or learn through them.
 * Any thread may call these, without the lock. */
#ifndef OMPI_BINDINGS_C_FOREIGN_H
#define OMPI_BINDINGS_C_FOREIGN_H

#include "ompi/api/arguments.h"
#include "ompi/core/stage.h"
#include "opal/datatype/datatype.h"

/* Has this thread's next entry point that gets `argument` give its body `converted`, one of the
 * structs of arguments.h, in place of C's reading of it. `position` counts the call's parameters
 * that have such a struct. */
OPAL_API void ompi_foreign_offer(int position, const void *argument, const void *converted,
                                 size_t size);

/* After the call, since a profiler need not have passed it on. */
OPAL_API void ompi_foreign_withdraw(void);

/* Fails as the entry point `call` would: invokes the handler of `subject`, and gives `code`. */
OPAL_API int ompi_foreign_raise(const char *call, const void *subject, int code,
                                const char *argument, const char *complaint);

/* The next two raise no error for a bad handle, which is left to the call that the program made. */

/* NULL unless the type is committed. */
OPAL_API const struct opal_datatype *ompi_foreign_layout(MPI_Datatype datatype);

/* What the sizes of the API table need to know; all zero for a bad handle. */
struct ompi_comm_shape {
    int rank, size, peers, indegree, outdegree;
    bool is_inter;
};
OPAL_API struct ompi_comm_shape ompi_foreign_shape(MPI_Comm comm);

/* For an argument that only the root reads. */
static inline bool ompi_foreign_is_root(int root, MPI_Comm comm)
{
    const struct ompi_comm_shape shape = ompi_foreign_shape(comm);
    return shape.size > 0 && root == (shape.is_inter ? MPI_ROOT : shape.rank);
}

/* Hands `stage` to a request that was just made. */
OPAL_API void ompi_foreign_stage_request(MPI_Request request, struct ompi_stage *stage);

/* The same for a split collective that has just begun. */
OPAL_API void ompi_foreign_stage_file(MPI_File fh, struct ompi_stage *stage);

/* MPI_Win_flush_local in any kind of epoch, after an access to `rank` that succeeded. */
OPAL_API int ompi_foreign_flush(const char *call, int rank, MPI_Win win);

#endif
