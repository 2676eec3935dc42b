/* The calls for dynamic processes, which Weft does not have. They are exported so that programs
 * load, and they raise MPI_ERR_UNSUPPORTED_OPERATION. */
#include "ompi/core/call.h"

int ompi_refuse_process(const char *call)
{
    (void)call;
    return ompi_fail(MPI_ERR_UNSUPPORTED_OPERATION, "Weft has no dynamic processes");
}
