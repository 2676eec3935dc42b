/* MPICH and the libraries with its ABI: the status, and what they export beside the calls. */
#include "ompi/bindings/translate/callback.h"

/* The length has 63 bits; the last one of HIGH says that the operation was cancelled. */
enum { LOW, HIGH, SOURCE, TAG, ERROR, STATUS_SIZE };

const struct ompi_x_family ompi_x_family = {.name = "MPICH",
                                            .description = "ABI of MPICH",
                                            .has_int_handles = true,
                                            .profiles_fortran_in_c = true,
                                            .status_size = STATUS_SIZE,
                                            .source_index = SOURCE,
                                            .tag_index = TAG,
                                            .error_index = ERROR};

void ompi_x_set_length(int status[], size_t bytes, bool is_cancelled)
{
    status[LOW] = (int)bytes;
    status[HIGH] = (int)(bytes >> 32 << 1 | is_cancelled);
}

size_t ompi_x_get_length(const int status[], bool *is_cancelled)
{
    *is_cancelled = status[HIGH] & 1;
    return (size_t)((unsigned)status[HIGH] >> 1) << 32 | (unsigned)status[LOW];
}

/* MPI_COMM_DUP_FN and its kin. */
OPAL_API ompi_x_copy_function MPIR_Dup_fn;
int MPIR_Dup_fn(ompi_x_handle old, int keyval, void *extra_state, void *value, void *copy,
                int *keep)
{
    (void)old, (void)keyval, (void)extra_state;
    *(void **)copy = value;
    *keep = true;
    return MPI_SUCCESS;
}

/* These constants are variables here, and so can hold the standard ABI's values. */
OMPI_X_VARIABLE(MPI_UNWEIGHTED) = MPI_UNWEIGHTED;
OMPI_X_VARIABLE(MPI_WEIGHTS_EMPTY) = MPI_WEIGHTS_EMPTY;
OMPI_X_VARIABLE(MPI_T_PVAR_ALL_HANDLES) = MPI_T_PVAR_ALL_HANDLES;

/* The common blocks of mpif.h. A program's own take their place. */
OPAL_API _Alignas(16) struct {
    int bottom, in_place, status_ignore[STATUS_SIZE];
} mpipriv1_;
OPAL_API _Alignas(16) struct {
    int statuses_ignore[STATUS_SIZE], errcodes_ignore;
} mpipriv2_;
OPAL_API _Alignas(16) struct {
    char argvs_null, argv_null;
} mpiprivc_;
OPAL_API _Alignas(16) int mpifcmb5_, mpifcmb9_, mpifcmba_;

/* The variables of mpi_f08. */
OPAL_API int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE,
    MPIR_F08_MPI_STATUS_IGNORE_OBJ[STATUS_SIZE], MPIR_F08_MPI_STATUSES_IGNORE_OBJ[STATUS_SIZE];
#define IN_MODULE(name) f08_##name __asm__("__mpi_f08_link_constants_MOD_mpi_" #name)
OPAL_API int IN_MODULE(buffer_automatic), IN_MODULE(errcodes_ignore), IN_MODULE(unweighted),
    IN_MODULE(weights_empty);
OPAL_API char IN_MODULE(argv_null), IN_MODULE(argvs_null);

const struct ompi_x_sentinels ompi_x_sentinels[2] = {
    {.bottom = &mpipriv1_.bottom,
     .in_place = &mpipriv1_.in_place,
     .buffer_automatic = &mpifcmba_,
     .status_ignore = mpipriv1_.status_ignore,
     .statuses_ignore = mpipriv2_.statuses_ignore,
     .errcodes_ignore = &mpipriv2_.errcodes_ignore,
     .unweighted = &mpifcmb5_,
     .weights_empty = &mpifcmb9_,
     .argv_null = &mpiprivc_.argv_null,
     .argvs_null = &mpiprivc_.argvs_null},
    {.bottom = &MPIR_F08_MPI_BOTTOM,
     .in_place = &MPIR_F08_MPI_IN_PLACE,
     .buffer_automatic = &f08_buffer_automatic,
     .status_ignore = MPIR_F08_MPI_STATUS_IGNORE_OBJ,
     .statuses_ignore = MPIR_F08_MPI_STATUSES_IGNORE_OBJ,
     .errcodes_ignore = &f08_errcodes_ignore,
     .unweighted = &f08_unweighted,
     .weights_empty = &f08_weights_empty,
     .argv_null = &f08_argv_null,
     .argvs_null = &f08_argvs_null}};

OMPI_X_VARIABLE(MPI_F_STATUS_IGNORE) = mpipriv1_.status_ignore;
OMPI_X_VARIABLE(MPI_F_STATUSES_IGNORE) = mpipriv2_.statuses_ignore;
OMPI_X_VARIABLE(MPI_F08_STATUS_IGNORE) = MPIR_F08_MPI_STATUS_IGNORE_OBJ;
OMPI_X_VARIABLE(MPI_F08_STATUSES_IGNORE) = MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
