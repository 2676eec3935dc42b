/* Open MPI: the status, and what it exports beside the calls and the predefined handles. */
#include "ompi/bindings/translate/callback.h"

/* The length is a size_t, which in Fortran's array need not be aligned. */
enum { SOURCE, TAG, ERROR, CANCELLED, LENGTH, STATUS_SIZE = LENGTH + sizeof(size_t) / sizeof(int) };

/* OMPI_COMM_TYPE_HWTHREAD to OMPI_COMM_TYPE_NUMA. */
static const char *level_of_split(int split_type)
{
    static const char *const levels[] = {NULL,      "PU",      "Core",    "L1Cache",
                                         "L2Cache", "L3Cache", "Package", "NUMANode"};
    return (size_t)split_type < opal_count_of(levels) ? levels[split_type] : NULL;
}

static const MPI_Datatype unnamed_types[] = {MPI_LOGICAL16, MPI_INTEGER16, MPI_REAL2, MPI_COMPLEX4,
                                             NULL};

/* PETSc refuses to start if a description names Open MPI, but not the version that it knows. */
const struct ompi_x_family ompi_x_family = {.name = "Open MPI",
                                            .description = "ABI of Open MPI v4.0, v4.1 and v5.0",
                                            .status_size = STATUS_SIZE,
                                            .source_index = SOURCE,
                                            .tag_index = TAG,
                                            .error_index = ERROR,
                                            .unnamed_types = unnamed_types,
                                            .level_of_split = level_of_split};

void ompi_x_set_length(int status[], size_t bytes, bool is_cancelled)
{
    status[CANCELLED] = is_cancelled;
    memcpy(&status[LENGTH], &bytes, sizeof bytes);
}

size_t ompi_x_get_length(const int status[], bool *is_cancelled)
{
    size_t bytes;
    memcpy(&bytes, &status[LENGTH], sizeof bytes);
    *is_cancelled = status[CANCELLED];
    return bytes;
}

/* The predefined callbacks of attributes */

static int duplicate(ompi_x_handle old, int keyval, void *extra_state, void *value, void *copy,
                     int *keep)
{
    (void)old, (void)keyval, (void)extra_state;
    *(void **)copy = value;
    *keep = true;
    return MPI_SUCCESS;
}

static int copy_nothing(ompi_x_handle old, int keyval, void *extra_state, void *value, void *copy,
                        int *keep)
{
    (void)old, (void)keyval, (void)extra_state, (void)value, (void)copy;
    *keep = false;
    return MPI_SUCCESS;
}

static int delete_nothing(ompi_x_handle owner, int keyval, void *value, void *extra_state)
{
    (void)owner, (void)keyval, (void)value, (void)extra_state;
    return MPI_SUCCESS;
}

OPAL_API __attribute__((alias("duplicate"))) ompi_x_copy_function OMPI_C_MPI_DUP_FN,
    OMPI_C_MPI_COMM_DUP_FN, OMPI_C_MPI_TYPE_DUP_FN, OMPI_C_MPI_WIN_DUP_FN;
OPAL_API __attribute__((alias("copy_nothing"))) ompi_x_copy_function OMPI_C_MPI_NULL_COPY_FN,
    OMPI_C_MPI_COMM_NULL_COPY_FN, OMPI_C_MPI_TYPE_NULL_COPY_FN, OMPI_C_MPI_WIN_NULL_COPY_FN;
OPAL_API __attribute__((alias("delete_nothing"))) ompi_x_delete_function OMPI_C_MPI_NULL_DELETE_FN,
    OMPI_C_MPI_COMM_NULL_DELETE_FN, OMPI_C_MPI_TYPE_NULL_DELETE_FN, OMPI_C_MPI_WIN_NULL_DELETE_FN;

/* Fortran's common blocks, which all its interfaces share. A program's own take their place. */
OPAL_API _Alignas(16) int mpi_fortran_bottom_, mpi_fortran_in_place_, mpi_fortran_errcodes_ignore_,
    mpi_fortran_unweighted_, mpi_fortran_weights_empty_, mpi_fortran_status_ignore_[STATUS_SIZE],
    mpi_fortran_statuses_ignore_[STATUS_SIZE];
OPAL_API _Alignas(16) char mpi_fortran_argv_null_, mpi_fortran_argvs_null_;

/* Open MPI has no such constant, so this is an address that no program passes. */
static const char buffer_automatic;

#define SENTINELS                                                                                 \
    {                                                                                             \
        .bottom = &mpi_fortran_bottom_, .in_place = &mpi_fortran_in_place_,                       \
        .buffer_automatic = &buffer_automatic, .status_ignore = mpi_fortran_status_ignore_,       \
        .statuses_ignore = mpi_fortran_statuses_ignore_,                                          \
        .errcodes_ignore = &mpi_fortran_errcodes_ignore_, .unweighted = &mpi_fortran_unweighted_, \
        .weights_empty = &mpi_fortran_weights_empty_, .argv_null = &mpi_fortran_argv_null_,       \
        .argvs_null = &mpi_fortran_argvs_null_                                                    \
    }
const struct ompi_x_sentinels ompi_x_sentinels[2] = {SENTINELS, SENTINELS};

OMPI_X_VARIABLE(MPI_F_STATUS_IGNORE) = mpi_fortran_status_ignore_;
OMPI_X_VARIABLE(MPI_F_STATUSES_IGNORE) = mpi_fortran_statuses_ignore_;
OMPI_X_VARIABLE(MPI_F08_STATUS_IGNORE) = mpi_fortran_status_ignore_;
OMPI_X_VARIABLE(MPI_F08_STATUSES_IGNORE) = mpi_fortran_statuses_ignore_;
