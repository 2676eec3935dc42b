#include "ompi/bindings/translate/dialect.h"

/* Sentinels */

void *ompi_f_buffer(const void *address)
{
    if (OMPI_X_IS_SENTINEL(address, bottom))
        return MPI_BOTTOM;
    return ompi_f_is_in_place(address) ? ompi_x_f_address(ompi_x_facts.constants.in_place)
                                       : (void *)address;
}

void *ompi_f_memory(const void *address)
{
    return OMPI_X_IS_SENTINEL(address, buffer_automatic)
               ? ompi_x_f_address(ompi_x_facts.constants.buffer_automatic)
               : ompi_f_buffer(address);
}

void ompi_f_give_buffer(void **buffer_addr, void *address)
{
    const bool is_automatic = (intptr_t)address == ompi_x_facts.constants.buffer_automatic;
    *buffer_addr = is_automatic ? (void *)ompi_x_sentinels[1].buffer_automatic : address;
}

void *ompi_f_status(const MPI_Status *status)
{
    return OMPI_X_IS_SENTINEL(status, status_ignore) || OMPI_X_IS_SENTINEL(status, statuses_ignore)
               ? ompi_x_f_address(ompi_x_facts.constants.status_ignore)
               : (void *)status;
}

int *ompi_f_weights(const MPI_Fint *weights)
{
    if (OMPI_X_IS_SENTINEL(weights, unweighted))
        return ompi_x_f_address(ompi_x_facts.constants.unweighted);
    return OMPI_X_IS_SENTINEL(weights, weights_empty)
               ? ompi_x_f_address(ompi_x_facts.constants.weights_empty)
               : (int *)weights;
}

int *ompi_f_errcodes(MPI_Fint *codes)
{
    return OMPI_X_IS_SENTINEL(codes, errcodes_ignore) ? MPI_ERRCODES_IGNORE : codes;
}

/* Handles */

/* What a result starts as; it is no handle. */
enum { UNWRITTEN = -1 };

void *ompi_x_f_load(enum ompi_kind kind, const MPI_Fint numbers[], MPI_Count count, void *room,
                    bool is_result)
{
    if (ompi_x_is_int(kind))
        return (void *)numbers;
    ompi_x_handle *handles = room;
    for (MPI_Count i = 0; handles && i < count; i++)
        handles[i] = is_result ? UNWRITTEN : ompi_x_f2c(kind, numbers[i]);
    return handles;
}

/* Writes only a change, since programs pass constants such as MPI_REQUEST_NULL. */
void ompi_x_f_store(enum ompi_kind kind, MPI_Fint numbers[], MPI_Count count, const void *loaded)
{
    const ompi_x_handle *handles = loaded;
    for (MPI_Count i = 0; !ompi_x_is_int(kind) && handles && i < count; i++)
        if (handles[i] != UNWRITTEN && handles[i] != ompi_x_f2c(kind, numbers[i]))
            numbers[i] = ompi_x_c2f(kind, handles[i]);
}

MPI_Request ompi_x_f_request(const void *loaded)
{
    const int number = ompi_x_c2f(OMPI_REQUEST, ompi_x_get(OMPI_REQUEST, loaded, 0));
    return ompi_x_from_fortran(OMPI_REQUEST, number);
}

/* Descriptors */

const CFI_cdesc_t *ompi_x_f_describe(const struct ompi_x_gfortran_array *array,
                                     CFI_cdesc_t *described)
{
    described->base_addr = array->base;
    described->elem_len = array->element_size;
    described->rank = (unsigned char)array->rank;
    for (int i = 0; i < described->rank; i++)
        described->dim[i] = (CFI_dim_t){array->dims[i].upper - array->dims[i].lower + 1,
                                        array->dims[i].stride * array->span};
    return described;
}
