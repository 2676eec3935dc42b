/* Reading and writing statuses. */
#include "ompi/core/status.h"

#include "ompi/datatype/datatype.h"

static int get_count(const MPI_Status *status, MPI_Datatype datatype, struct ompi_counts count)
{
    OMPI_REQUIRE_POINTER(status);
    OMPI_RESOLVE_DATATYPE(type, datatype);
    OMPI_REQUIRE(count.values, MPI_ERR_ARG, "count is NULL");
    const size_t bytes = ompi_status_bytes(status), size = type->layout.size;
    if (size == 0)
        ompi_count_store(count, 0, bytes ? MPI_UNDEFINED : 0);
    else
        ompi_count_store(count, 0, bytes % size ? MPI_UNDEFINED : (MPI_Count)(bytes / size));
    return MPI_SUCCESS;
}

static int get_elements(const MPI_Status *status, MPI_Datatype datatype, struct ompi_counts count)
{
    OMPI_REQUIRE_POINTER(status);
    OMPI_RESOLVE_DATATYPE(type, datatype);
    OMPI_REQUIRE(count.values, MPI_ERR_ARG, "count is NULL");
    ompi_count_store(count, 0, ompi_datatype_elements_in(type, ompi_status_bytes(status)));
    return MPI_SUCCESS;
}

static int set_elements(MPI_Status *status, MPI_Datatype datatype, MPI_Count count)
{
    OMPI_REQUIRE_POINTER(status);
    OMPI_RESOLVE_DATATYPE(type, datatype);
    OMPI_REQUIRE_NATURAL(count, MPI_ERR_COUNT);
    const MPI_Count bytes = ompi_datatype_bytes_of(type, count);
    OMPI_REQUIRE(bytes >= 0, MPI_ERR_COUNT, "count is %lld, which is too large", (long long)count);
    ompi_status_set_bytes(status, (size_t)bytes);
    return MPI_SUCCESS;
}

#define GET(Count, Disp) (const MPI_Status *status, MPI_Datatype datatype, Count(*count))
#define SET(Count, Disp) (MPI_Status * status, MPI_Datatype datatype, Count count)

OMPI_PURE_CALL_C(Get_count, GET, NULL, get_count(status, datatype, ompi_counts(count)));
OMPI_PURE_CALL_C(Get_elements, GET, NULL, get_elements(status, datatype, ompi_counts(count)));
OMPI_UNLOCKED_CALL(Get_elements_x, GET(MPI_Count, ), NULL,
                   get_elements(status, datatype, ompi_counts(count)));
OMPI_PURE_CALL_C(Status_set_elements, SET, NULL, set_elements(status, datatype, count));
OMPI_UNLOCKED_CALL(Status_set_elements_x, SET(MPI_Count, ), NULL,
                   set_elements(status, datatype, count));

static int copy_field(int *to, const int *from)
{
    OMPI_REQUIRE(to && from, MPI_ERR_ARG, "status, or the pointer for the result, is NULL");
    *to = *from;
    return MPI_SUCCESS;
}

#define FIELD_CALLS(getter, setter, field)                                   \
    OMPI_UNLOCKED_CALL(getter, (const MPI_Status *status, int *value), NULL, \
                       copy_field(value, status ? &status->field : NULL));   \
    OMPI_UNLOCKED_CALL(setter, (MPI_Status * status, int value), NULL,       \
                       copy_field(status ? &status->field : NULL, &value))

FIELD_CALLS(Status_get_source, Status_set_source, MPI_SOURCE);
FIELD_CALLS(Status_get_tag, Status_set_tag, MPI_TAG);
FIELD_CALLS(Status_get_error, Status_set_error, MPI_ERROR);
FIELD_CALLS(Test_cancelled, Status_set_cancelled, MPI_internal[OMPI_STATUS_CANCELLED]);
