/* What Open MPI 4's own libmpi_cxx imports beside the calls, so that it runs on this library. Every
 * C++ program that includes that version's mpi.h needs it, even if it calls only C. */
#include "ompi/bindings/translate/callback.h"
#include "ompi/op/op.h"

/* Has the program's function called with C++'s objects. All operations are made with the same. */
typedef void intercept_function(void *in, void *inout, int *count, ompi_x_handle *datatype,
                                void *function);
static _Atomic(intercept_function *) intercept;

static void reduce(void *context, void *in, void *inout, MPI_Count count, MPI_Datatype datatype)
{
    intercept(in, inout, &(int){(int)count}, &(ompi_x_handle){ompi_x_give(datatype)}, context);
}

OPAL_API void ompi_op_set_cxx_callback(ompi_x_handle op, void *function);
void ompi_op_set_cxx_callback(ompi_x_handle op, void *function)
{
    struct ompi_reduce_callback *callback = ompi_op_callback(ompi_x_take(OMPI_OP, op));
    intercept = callback->context;
    callback->function = reduce;
    callback->context = function;
}

static void refuse(void)
{
    ompi_x_refuse_cxx_callback();
}
OMPI_X_ALIAS(ompi_attr_create_keyval, refuse);
OMPI_X_ALIAS(ompi_errhandler_create, refuse);
OMPI_X_ALIAS(ompi_errhandler_invoke, refuse);

/* MPI::Init writes to the first, which is no handle here. Only the refused paths use the others. */
OPAL_API _Alignas(32) char ompi_mpi_errors_throw_exceptions[1024], ompi_errcodes_intern[120],
    ompi_errcode_intern_lastused[4], ompi_registered_datareps[64];
