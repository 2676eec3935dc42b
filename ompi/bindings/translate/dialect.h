/* Fortran as a family has it, in place of ../fortran/dialect.h, which explains these. A family's
 * numbers and statuses are the same in both languages, so its entry points for C do the rest. */
#ifndef OMPI_BINDINGS_TRANSLATE_DIALECT_H
#define OMPI_BINDINGS_TRANSLATE_DIALECT_H

#include "ompi/bindings/translate/value.h"

/* Sentinels */

OPAL_INLINE void *ompi_x_f_address(intptr_t constant)
{
    return (void *)constant; /* NOLINT(performance-no-int-to-ptr) */
}

OPAL_INLINE bool ompi_f_is_in_place(const void *address)
{
    return OMPI_X_IS_SENTINEL(address, in_place);
}

OPAL_INLINE bool ompi_f_is_argv_null(const char *address)
{
    return OMPI_X_IS_SENTINEL(address, argv_null) || OMPI_X_IS_SENTINEL(address, argvs_null);
}

void *ompi_f_buffer(const void *address);
void *ompi_f_memory(const void *address);
void ompi_f_give_buffer(void **buffer_addr, void *address);
void *ompi_f_status(const MPI_Status *status);
int *ompi_f_weights(const MPI_Fint *weights);
int *ompi_f_errcodes(MPI_Fint *codes);

/* What passes between the program and Weft itself */

#define ompi_f_number ompi_x_to_fortran
#define ompi_f_datatype(number) ompi_x_from_fortran(OMPI_DATATYPE, number)
#define ompi_f_take_error ompi_x_take_error
#define ompi_f_give_error ompi_x_give_error
#define ompi_f_take_status ompi_x_take_status
#define ompi_f_give_status(own, standard) ompi_x_give_status_at(own, 0, standard)

/* mpi_f08 has the predefined callbacks in a module. */
#define OMPI_F_MODULE_CALLBACK(name, original) \
    OMPI_F_ALIAS(__mpi_f08_callbacks_MOD_##name, original)

/* Handles that an entry point gets by their address. `room` has space for `count`. */
void *ompi_x_f_load(enum ompi_kind kind, const MPI_Fint numbers[], MPI_Count count, void *room,
                    bool is_result);
void ompi_x_f_store(enum ompi_kind kind, MPI_Fint numbers[], MPI_Count count, const void *loaded);

/* Weft's handle for a request that such a call has made. */
MPI_Request ompi_x_f_request(const void *loaded);

/* What section.h reads of a descriptor. MPICH's mpi_f08 passes gfortran's own kind. */
enum { CFI_MAX_RANK = 15 };
typedef struct {
    ptrdiff_t extent, sm;
} CFI_dim_t;
typedef struct {
    void *base_addr;
    size_t elem_len;
    int rank;
    CFI_dim_t dim[CFI_MAX_RANK];
} CFI_cdesc_t;

struct ompi_x_gfortran_array {
    void *base;
    size_t offset, element_size;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span; /* the bytes of one step of a stride */
    struct {
        ptrdiff_t stride, lower, upper;
    } dims[];
};

/* Gives `described`. */
const CFI_cdesc_t *ompi_x_f_describe(const struct ompi_x_gfortran_array *array,
                                     CFI_cdesc_t *described);

#endif
