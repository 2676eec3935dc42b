/* Reading and writing statuses. */
#include "ompi/core/status.h"

#include "ompi/datatype/datatype.h"

int ompi_get_count(const MPI_Status *status, MPI_Datatype datatype, struct ompi_counts count)
{
    OMPI_REQUIRE_POINTER(status);
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    OMPI_REQUIRE(count.values, MPI_ERR_ARG, "count is NULL");
    const size_t bytes = ompi_status_bytes(status), size = type->layout.size;
    if (size == 0)
        ompi_count_store(count, 0, bytes ? MPI_UNDEFINED : 0);
    else
        ompi_count_store(count, 0, bytes % size ? MPI_UNDEFINED : (MPI_Count)(bytes / size));
    return MPI_SUCCESS;
}

int ompi_get_elements(const MPI_Status *status, MPI_Datatype datatype, struct ompi_counts count)
{
    OMPI_REQUIRE_POINTER(status);
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    OMPI_REQUIRE(count.values, MPI_ERR_ARG, "count is NULL");
    ompi_count_store(count, 0, ompi_datatype_elements_in(type, ompi_status_bytes(status)));
    return MPI_SUCCESS;
}

int ompi_status_set_elements(MPI_Status *status, MPI_Datatype datatype, MPI_Count count)
{
    OMPI_REQUIRE_POINTER(status);
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    OMPI_REQUIRE_NATURAL(count, MPI_ERR_COUNT);
    const MPI_Count bytes = ompi_datatype_bytes_of(type, count);
    OMPI_REQUIRE(bytes >= 0, MPI_ERR_COUNT, "count is %lld, which is too large", (long long)count);
    ompi_status_set_bytes(status, (size_t)bytes);
    return MPI_SUCCESS;
}

int ompi_status_get_source(const MPI_Status *status, int *source)
{
    OMPI_REQUIRE_POINTER(status);
    OMPI_REQUIRE_POINTER(source);
    *source = status->MPI_SOURCE;
    return MPI_SUCCESS;
}

int ompi_status_set_source(MPI_Status *status, int source)
{
    OMPI_REQUIRE_POINTER(status);
    status->MPI_SOURCE = source;
    return MPI_SUCCESS;
}

int ompi_status_get_tag(const MPI_Status *status, int *tag)
{
    OMPI_REQUIRE_POINTER(status);
    OMPI_REQUIRE_POINTER(tag);
    *tag = status->MPI_TAG;
    return MPI_SUCCESS;
}

int ompi_status_set_tag(MPI_Status *status, int tag)
{
    OMPI_REQUIRE_POINTER(status);
    status->MPI_TAG = tag;
    return MPI_SUCCESS;
}

int ompi_status_get_error(const MPI_Status *status, int *error)
{
    OMPI_REQUIRE_POINTER(status);
    OMPI_REQUIRE_POINTER(error);
    *error = status->MPI_ERROR;
    return MPI_SUCCESS;
}

int ompi_status_set_error(MPI_Status *status, int error)
{
    OMPI_REQUIRE_POINTER(status);
    status->MPI_ERROR = error;
    return MPI_SUCCESS;
}

int ompi_test_cancelled(const MPI_Status *status, int *flag)
{
    OMPI_REQUIRE_POINTER(status);
    OMPI_REQUIRE_POINTER(flag);
    *flag = status->MPI_internal[OMPI_STATUS_CANCELLED];
    return MPI_SUCCESS;
}

int ompi_status_set_cancelled(MPI_Status *status, int flag)
{
    OMPI_REQUIRE_POINTER(status);
    status->MPI_internal[OMPI_STATUS_CANCELLED] = flag != 0;
    return MPI_SUCCESS;
}

_Static_assert(sizeof(MPI_Status) == MPI_F_STATUS_SIZE * sizeof(MPI_Fint),
               "a status has the same bytes in Fortran");

/* A sentinel is known by its address. Like the others, in ompi/bindings/fortran/convert.c, these
 * have a value so that the linker binds the program's common blocks to them. */
_Alignas(OPAL_CACHE_LINE) MPI_Status weft_status_ignore_ = {.MPI_SOURCE = MPI_UNDEFINED};
_Alignas(OPAL_CACHE_LINE) MPI_Status weft_statuses_ignore_ = {.MPI_SOURCE = MPI_UNDEFINED};

static bool is_ignored(const void *status)
{
    return !status || status == MPI_F08_STATUS_IGNORE || status == MPI_F08_STATUSES_IGNORE;
}

static int copy(const void *from, void *to)
{
    OMPI_REQUIRE(!is_ignored(from) && !is_ignored(to), MPI_ERR_ARG,
                 "a status is NULL or MPI_STATUS_IGNORE");
    memmove(to, from, sizeof(MPI_Status));
    return MPI_SUCCESS;
}

int ompi_status_copy(const MPI_Status *c_status, MPI_F08_status *f08_status)
{
    return copy(c_status, f08_status);
}

int ompi_status_c2f(const MPI_Status *c_status, MPI_Fint *f_status)
{
    return copy(c_status, f_status);
}

int ompi_status_f2c(const MPI_Fint *f_status, MPI_Status *c_status)
{
    return copy(f_status, c_status);
}
