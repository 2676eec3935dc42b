/* The bodies for extensions.api. */
#include "ompi/bindings/translate/generated/calls.h"

int ompi_query_gpu(void)
{
    return false;
}

int ompi_gpu_query_support(int gpu_type, int *is_supported)
{
    (void)gpu_type;
    OMPI_REQUIRE_POINTER(is_supported);
    *is_supported = false;
    return MPI_SUCCESS;
}
