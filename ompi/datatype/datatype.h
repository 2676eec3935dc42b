/* From an MPI_Datatype to the layout beneath it. Any thread; no lock. Checks return an error class
 * and leave raising it to the caller. */
#ifndef OMPI_DATATYPE_DATATYPE_H
#define OMPI_DATATYPE_DATATYPE_H

#include "mpi.h"
#include "opal/datatype/datatype.h"

enum {
    OMPI_DATATYPE_FIRST = 0x200, /* the ABI's range of predefined handles */
    OMPI_DATATYPE_SLOTS = 0x100,
    OMPI_DATATYPE_LOWEST_POINTER = 0x1000,
    OMPI_DATATYPE_MAGIC = 0x54595045
};

struct ompi_recipe;

/* A derived type's handle is its address, and the count of references is the layout's. */
struct ompi_datatype {
    uint32_t magic; /* while a handle names it */
    bool is_committed;
    uint8_t external_size; /* of a predefined type, in external32 */
    uint16_t ops;          /* bit k: reductions of opal_op_kind k accept it */
    struct opal_datatype layout;
    const struct ompi_datatype *element; /* the predefined type of all its parts, if they agree */
    const char *standard_name;           /* of a predefined type */
    struct ompi_recipe *recipe;          /* how a derived type was made */
};

extern struct ompi_datatype ompi_datatypes[OMPI_DATATYPE_SLOTS]
    __attribute__((visibility("hidden")));

/* NULL if the handle names no type. The type may be uncommitted. */
static inline struct ompi_datatype *ompi_datatype_find(MPI_Datatype handle)
{
    uintptr_t slot = (uintptr_t)handle - OMPI_DATATYPE_FIRST;
    struct ompi_datatype *type = (struct ompi_datatype *)handle;
    if (opal_likely(slot < OMPI_DATATYPE_SLOTS))
        type = &ompi_datatypes[slot];
    else if ((uintptr_t)handle < OMPI_DATATYPE_LOWEST_POINTER)
        return NULL;
    return opal_likely(type->magic == OMPI_DATATYPE_MAGIC) ? type : NULL;
}

/* For a layout that came from a handle. */
static inline const struct ompi_datatype *ompi_datatype_of(const struct opal_datatype *layout)
{
    return opal_container_of(layout, const struct ompi_datatype, layout);
}

/* Checks a count and a type that is to carry data: MPI_ERR_COUNT or MPI_ERR_TYPE. */
static inline int ompi_datatype_check(MPI_Count count, MPI_Datatype handle,
                                      const struct opal_datatype **layout)
{
    const struct ompi_datatype *type = ompi_datatype_find(handle);
    MPI_Count bytes;
    if (opal_unlikely(count < 0))
        return MPI_ERR_COUNT;
    if (opal_unlikely(!type || !type->is_committed))
        return MPI_ERR_TYPE;
    if (opal_unlikely(__builtin_mul_overflow(count, (MPI_Count)type->layout.size, &bytes)))
        return MPI_ERR_COUNT;
    *layout = &type->layout;
    return MPI_SUCCESS;
}

/* A null address is MPI_BOTTOM only with a type that holds absolute addresses. */
static inline bool ompi_address_is_valid(const void *base, MPI_Count count,
                                         const struct opal_datatype *layout)
{
    if (opal_likely((uintptr_t)base > (uintptr_t)MPI_IN_PLACE))
        return true;
    return count == 0 || layout->size == 0 || (!base && layout->true_lb != 0);
}

/* Also MPI_ERR_BUFFER, which MPI_IN_PLACE gets too. To use the buffer after the call returns, keep
 * buffer->type with opal_datatype_retain. */
static inline int ompi_buffer_check(const void *base, MPI_Count count, MPI_Datatype handle,
                                    struct opal_buffer *buffer)
{
    const struct opal_datatype *layout;
    int error = ompi_datatype_check(count, handle, &layout);
    if (opal_unlikely(error))
        return error;
    if (opal_unlikely(!ompi_address_is_valid(base, count, layout)))
        return MPI_ERR_BUFFER;
    *buffer = opal_buffer_of(base, (size_t)count, layout);
    return MPI_SUCCESS;
}

/* For statuses: the basic elements in so many packed bytes, or MPI_UNDEFINED if the last one is
 * cut; and the packed bytes of so many elements, or -1 if that overflows. */
MPI_Count ompi_datatype_elements_in(const struct ompi_datatype *type, size_t bytes);
MPI_Count ompi_datatype_bytes_of(const struct ompi_datatype *type, MPI_Count elements);

#endif
