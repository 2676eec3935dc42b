/* From an MPI_Datatype to the layout beneath it. What is here needs no lock. Checks give an error
 * class through ompi_fail. */
#ifndef OMPI_DATATYPE_DATATYPE_H
#define OMPI_DATATYPE_DATATYPE_H

#include "ompi/core/attribute.h"
#include "opal/datatype/datatype.h"

/* The ABI's range of predefined handles. */
enum { OMPI_DATATYPE_FIRST = 0x200, OMPI_DATATYPE_SLOTS = 0x100 };

struct ompi_recipe;

/* The layout counts the references. The handle lasts as long as the type, since a user's reduction
 * may be given it after MPI_Type_free. */
struct ompi_datatype {
    bool is_committed;
    uint16_t ops; /* bit k: reductions of opal_op_kind k accept it */
    struct opal_datatype layout;
    MPI_Datatype handle;
    const struct ompi_datatype *element; /* the predefined type of all its parts, if they agree */
    size_t elements, external_size;      /* of one item: basic elements, and bytes in external32 */
    MPI_Datatype pair[2];                /* the members of a predefined pair */
    struct ompi_recipe *recipe;          /* NULL for a named type */
    const char *standard_name;

    /* These need the lock. */
    size_t user_references;
    char *name; /* NULL until the user sets one */
    struct ompi_attributes attributes;
};

extern OMPI_HIDDEN struct ompi_datatype ompi_datatypes[OMPI_DATATYPE_SLOTS];

/* NULL if the handle names no type. The type may be uncommitted. */
OPAL_INLINE struct ompi_datatype *ompi_datatype_find(MPI_Datatype handle)
{
    uintptr_t slot = (uintptr_t)handle - OMPI_DATATYPE_FIRST;
    if (opal_likely(slot < OMPI_DATATYPE_SLOTS))
        return opal_likely(ompi_datatypes[slot].is_committed) ? &ompi_datatypes[slot] : NULL;
    return ompi_handle_find(OMPI_DATATYPE, handle);
}

/* `name` is the argument's, for the error. */
OPAL_INLINE int ompi_datatype_resolve(MPI_Datatype handle, const char *name,
                                      struct ompi_datatype **type)
{
    *type = ompi_datatype_find(handle);
    return ompi_handle_check(*type, OMPI_DATATYPE, handle, name, MPI_ERR_TYPE);
}

/* For a layout that came from a handle. */
static inline const struct ompi_datatype *ompi_datatype_of(const struct opal_datatype *layout)
{
    return opal_container_of(layout, const struct ompi_datatype, layout);
}

/* Programs written on MPICH name no type for no data. */
OPAL_INLINE MPI_Datatype ompi_datatype_for(MPI_Count count, MPI_Datatype datatype)
{
    return datatype == MPI_DATATYPE_NULL && count == 0 ? MPI_BYTE : datatype;
}

/* For a `datatype` that is no committed type: the one to use in its place, or NULL with the reason.
 */
const struct ompi_datatype *ompi_datatype_stand_in(MPI_Count count, MPI_Datatype datatype);

/* Checks a count and a type that is to carry data: MPI_ERR_COUNT or MPI_ERR_TYPE. */
OPAL_INLINE int ompi_datatype_check(MPI_Count count, MPI_Datatype datatype,
                                    const struct opal_datatype **layout)
{
    MPI_Count bytes;
    OMPI_REQUIRE_NATURAL(count, MPI_ERR_COUNT);
    const uintptr_t slot = (uintptr_t)datatype - OMPI_DATATYPE_FIRST;
    const struct ompi_datatype *type = opal_likely(slot < OMPI_DATATYPE_SLOTS)
                                           ? &ompi_datatypes[slot]
                                           : ompi_handle_find(OMPI_DATATYPE, datatype);
    if (opal_unlikely(!type || !type->is_committed)) {
        type = ompi_datatype_stand_in(count, datatype);
        if (!type)
            return MPI_ERR_TYPE;
    }
    OMPI_REQUIRE(!__builtin_mul_overflow(count, (MPI_Count)type->layout.size, &bytes),
                 MPI_ERR_COUNT, "count is %lld; that many items exceed 2^63 bytes",
                 (long long)count);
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
OPAL_INLINE int ompi_buffer_check(const void *base, MPI_Count count, MPI_Datatype handle,
                                  struct opal_buffer *buffer)
{
    const struct opal_datatype *layout;
    OMPI_TRY(ompi_datatype_check(count, handle, &layout));
    OMPI_REQUIRE(ompi_address_is_valid(base, count, layout), MPI_ERR_BUFFER, "the buffer is %s",
                 base ? "MPI_IN_PLACE, which is not allowed here" : "NULL");
    *buffer = opal_buffer_of(base, (size_t)count, layout);
    return MPI_SUCCESS;
}

/* For statuses: the basic elements in so many packed bytes, or MPI_UNDEFINED if the last one is
 * cut; and the packed bytes of so many elements, or -1 if that overflows. */
MPI_Count ompi_datatype_elements_in(const struct ompi_datatype *type, size_t bytes);
MPI_Count ompi_datatype_bytes_of(const struct ompi_datatype *type, MPI_Count elements);

/* Both convert the elements at `base` that make up the first `bytes` packed bytes. */
void ompi_external32_pack(const void *base, const struct ompi_datatype *type, size_t bytes,
                          void *external);
void ompi_external32_unpack(void *base, const struct ompi_datatype *type, size_t bytes,
                            const void *external);

/* For finalize, with the lock: drops the names and attributes of predefined types. */
int ompi_datatype_finalize(void);

#endif
