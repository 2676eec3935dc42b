/* Describing a section by a datatype. */
#include "ompi/bindings/fortran/section.h"

/* Whether a run holds a whole number of items, and none reaches into a gap. */
static bool fits_runs(const struct opal_datatype *layout, const struct ompi_f_section *section)
{
    return layout->extent > 0 && section->run % (size_t)layout->extent == 0 &&
           layout->true_lb >= 0 && layout->true_lb + layout->true_extent <= layout->extent;
}

/* Some items of one type. */
struct part {
    MPI_Count count;
    MPI_Datatype type;
};

static void free_type(void *variable)
{
    MPI_Datatype *type = variable;
    if (*type && *type != MPI_DATATYPE_NULL)
        PMPI_Type_free(type);
}

/* A variable for a type that lasts until ompi_f_end; NULL after a failure. */
static MPI_Datatype *temporary_type(struct ompi_f_call *call)
{
    MPI_Datatype *type = ompi_f_allocate(call, 1, sizeof(MPI_Datatype));
    if (type)
        ompi_f_on_end(call, free_type);
    return type;
}

/* NULL after a failure. */
static MPI_Datatype *repeat(struct ompi_f_call *call, size_t times, ptrdiff_t stride,
                            struct part part)
{
    MPI_Datatype *made = temporary_type(call);
    if (made && !PMPI_Type_create_hvector_c((MPI_Count)times, part.count, stride, part.type, made))
        return made;
    return NULL;
}

/* The type of the section's first `count` items, which are more than the `run` has. They are some
 * whole slices of the last dimension, then some of the one before, and at last part of a run. */
static MPI_Datatype *build(struct ompi_f_call *call, const struct ompi_f_section *section,
                           struct part run, size_t count)
{
    struct part slices[CFI_MAX_RANK] = {run};
    size_t items[CFI_MAX_RANK] = {(size_t)run.count};
    int top = 0;
    for (; top + 1 < section->rank && items[top] * section->dims[top].extent <= count; top++) {
        const MPI_Datatype *slice =
            repeat(call, section->dims[top].extent, section->dims[top].stride, slices[top]);
        if (!slice)
            return NULL;
        slices[top + 1] = (struct part){1, *slice};
        items[top + 1] = items[top] * section->dims[top].extent;
    }

    MPI_Count lengths[CFI_MAX_RANK + 1], offsets[CFI_MAX_RANK + 1] = {0};
    MPI_Datatype types[CFI_MAX_RANK + 1];
    int used = 0;
    for (int i = top; i >= 0; i--) {
        const size_t times = count / items[i];
        if (times == 0)
            continue;
        MPI_Datatype *made = repeat(call, times, section->dims[i].stride, slices[i]);
        count %= items[i];
        if (!made || (used == 0 && count == 0))
            return made;
        lengths[used] = 1;
        types[used] = *made;
        offsets[used + 1] = offsets[used] + (MPI_Count)times * section->dims[i].stride;
        used++;
    }
    lengths[used] = (MPI_Count)count;
    types[used] = run.type;
    MPI_Datatype *whole = temporary_type(call);
    if (whole && !PMPI_Type_create_struct_c(used + 1, lengths, offsets, types, whole))
        return whole;
    return NULL;
}

struct ompi_f_data ompi_f_retype(struct ompi_f_call *call, const CFI_cdesc_t *array,
                                 const struct ompi_f_blocks *block)
{
    struct ompi_f_data data = {array->base_addr, block->count, block->type};
    const struct opal_datatype *layout = ompi_foreign_layout(block->type);
    if (!layout || block->number == 0 || block->count <= 0)
        return data;
    const struct ompi_f_section section = ompi_f_section_of(array);
    const size_t count = (size_t)block->count;
    if (!fits_runs(layout, &section) || count > section.bytes / (size_t)layout->extent) {
        data.address = ompi_f_stage(call, array, block);
        return data;
    }
    const struct part run = {(MPI_Count)section.run / layout->extent, block->type};
    if (block->count <= run.count)
        return data;
    MPI_Datatype *type = build(call, &section, run, count);
    if (type && !PMPI_Type_commit(type))
        return (struct ompi_f_data){data.address, 1, *type};
    ompi_f_no_memory(call);
    return data;
}

/* The two procedures that only Fortran has. They are here because they take a descriptor. */

OPAL_API void MPI_Sizeof_f08ts(const CFI_cdesc_t *x, MPI_Fint *size, MPI_Fint *ierror);
void MPI_Sizeof_f08ts(const CFI_cdesc_t *x, MPI_Fint *size, MPI_Fint *ierror)
{
    *size = (MPI_Fint)x->elem_len;
    ompi_f_return(ierror, MPI_SUCCESS);
}
OMPI_F_ALIAS(PMPI_Sizeof_f08ts, MPI_Sizeof_f08ts);

/* It works by being a call that the compiler cannot see into. */
OPAL_API void MPI_F_sync_reg_f08ts(const CFI_cdesc_t *buf);
void MPI_F_sync_reg_f08ts(const CFI_cdesc_t *buf)
{
    (void)buf;
}
OMPI_F_ALIAS(PMPI_F_sync_reg_f08ts, MPI_F_sync_reg_f08ts);
OMPI_F_ALIAS(mpi_f_sync_reg_, MPI_F_sync_reg_f08ts);
OMPI_F_ALIAS(pmpi_f_sync_reg_, MPI_F_sync_reg_f08ts);
