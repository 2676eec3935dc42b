/* Buffers in mpi_f08, which arrive as descriptors and may be sections with gaps.
 *
 * Counts, datatypes and displacements describe a section as if its elements were adjacent. Where a
 * buffer has a count and a type of its own, the call gets a derived type that includes the gaps.
 * Everywhere else, it works on a contiguous copy: a stage. */
#ifndef OMPI_BINDINGS_FORTRAN_SECTION_H
#define OMPI_BINDINGS_FORTRAN_SECTION_H

#include "ompi/bindings/fortran/convert.h"

/* True for scalars and whole arrays; false for some sections that have no gaps even so. */
OPAL_INLINE bool ompi_f_is_dense(const CFI_cdesc_t *array)
{
    ptrdiff_t dense = (ptrdiff_t)array->elem_len;
    for (const CFI_dim_t *dim = array->dim, *end = dim + array->rank; dim != end; dim++) {
        if (dim->sm != dense)
            return false;
        dense *= dim->extent;
    }
    return true;
}

bool ompi_f_has_gaps(const CFI_cdesc_t *array);

/* A section with gaps: runs of adjacent bytes, repeated along each dimension. */
struct ompi_f_section {
    char *base;
    size_t run, bytes;
    int rank;
    struct {
        size_t extent;
        ptrdiff_t stride;
    } dims[CFI_MAX_RANK];
};

struct ompi_f_section ompi_f_section_of(const CFI_cdesc_t *array);

/* A buffer as the API table describes it: `number` blocks. Without `displacements` they follow one
 * another; with `types`, the displacements are in bytes. */
struct ompi_f_blocks {
    const char *name;
    bool is_written;
    int number;
    MPI_Count count;
    struct ompi_counts counts, displacements;
    MPI_Datatype type;
    const MPI_Fint *types;
};

/* The arguments for C. */
struct ompi_f_data {
    void *address;
    MPI_Count count;
    MPI_Datatype type;
};

/* For one block, whose count and type may be replaced. It may need a stage even so. */
struct ompi_f_data ompi_f_retype(struct ompi_f_call *call, const CFI_cdesc_t *array,
                                 const struct ompi_f_blocks *block);

/* Adds a stage to the call, copies the blocks in, and gives its address. */
void *ompi_f_stage(struct ompi_f_call *call, const CFI_cdesc_t *array,
                   const struct ompi_f_blocks *blocks);

/* A call that has stages ends them in one of these ways, whatever its outcome. */
void ompi_f_unstage(struct ompi_f_call *call);
void ompi_f_unstage_with_request(struct ompi_f_call *call, int outcome, MPI_Request request);
void ompi_f_unstage_with_file(struct ompi_f_call *call, int outcome, MPI_File fh);
int ompi_f_unstage_access(struct ompi_f_call *call, int outcome, const char *name, int rank,
                          MPI_Win win);

/* The sizes of a reduction's buffers. */
MPI_Count ompi_f_sum(struct ompi_counts counts, MPI_Comm comm);
MPI_Count ompi_f_own(struct ompi_counts counts, MPI_Comm comm);

#endif
