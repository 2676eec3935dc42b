/* What MPICH's own libmpichcxx imports beside the calls, so that it runs on this library. */
#include "ompi/bindings/translate/callback.h"
#include "ompi/op/op.h"

/* Has the program's function called with C++'s objects. All operations give the same one. */
typedef void intercept_function(void *in, void *inout, int count, int datatype, void *function);
static _Atomic(intercept_function *) intercept;

static void reduce(void *context, void *in, void *inout, MPI_Count count, MPI_Datatype datatype)
{
    intercept(in, inout, (int)count, (int)ompi_x_give(datatype), context);
}

OPAL_API void MPII_Op_set_cxx(int op, intercept_function *function);
void MPII_Op_set_cxx(int op, intercept_function *function)
{
    intercept = function;
    ompi_op_callback(ompi_x_take(OMPI_OP, op))->function = reduce;
}

static void refuse(void)
{
    ompi_x_refuse_cxx_callback();
}
OMPI_X_ALIAS(MPII_Errhandler_set_cxx, refuse);
OMPI_X_ALIAS(MPII_Keyval_set_proxy, refuse);
