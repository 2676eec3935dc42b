/* Standing in for a section with a contiguous copy. Only the bytes that the datatypes name are
 * copied, since other operations or the program may be using the rest. What is to be received is
 * copied in as well, since the operation may leave some of it as it is. */
#include <stdlib.h>

#include "ompi/bindings/fortran/section.h"

struct block {
    ptrdiff_t offset;
    size_t count;
    const struct opal_datatype *layout; /* retained; NULL for an empty block */
    bool is_due;                        /* to be copied out */
};

struct ompi_f_stage {
    struct ompi_stage base;
    struct ompi_f_stage *next; /* of the same call */
    struct ompi_f_section section;
    char *copy;
    bool is_written;
    int block_count;
    struct block blocks[];
};

/* Copying */

struct transfer {
    const struct ompi_f_stage *stage;
    ptrdiff_t origin; /* of the runs' offsets */
    bool is_inward;
};

/* Moves adjacent bytes of the copy, a row of the section at a time. */
static void move_bytes(const struct transfer *transfer, size_t offset, size_t length)
{
    const struct ompi_f_section *section = &transfer->stage->section;
    while (length > 0) {
        const size_t skipped = offset % section->run, row = section->dims[0].extent;
        size_t index = offset / section->run;
        struct opal_run run = {(ptrdiff_t)skipped, section->dims[0].stride,
                               opal_min(length, section->run - skipped), 1};
        if (run.length == section->run)
            run.count = opal_min(length / section->run, row - index % row);
        for (int i = 0; i < section->rank; index /= section->dims[i++].extent)
            run.offset += (ptrdiff_t)(index % section->dims[i].extent) * section->dims[i].stride;
        if (transfer->is_inward)
            opal_run_pack(&run, section->base, transfer->stage->copy + offset);
        else
            opal_run_unpack(&run, section->base, transfer->stage->copy + offset);
        offset += run.length * run.count;
        length -= run.length * run.count;
    }
}

static bool move_run(void *argument, const struct opal_run *run)
{
    const struct transfer *transfer = argument;
    for (size_t i = 0; i < run->count; i++)
        move_bytes(transfer, (size_t)(transfer->origin + run->offset + (ptrdiff_t)i * run->stride),
                   run->length);
    return true;
}

static void move_block(const struct ompi_f_stage *stage, const struct block *block, bool is_inward)
{
    const struct opal_buffer buffer =
        opal_buffer_of(opal_displace(NULL, block->offset), block->count, block->layout);
    opal_buffer_walk(&buffer, 0, buffer.bytes, move_run,
                     &(struct transfer){stage, (ptrdiff_t)buffer.base, is_inward});
}

/* The partitions of a partitioned operation are its blocks. */
static void move_blocks(struct ompi_f_stage *stage, int partition, bool is_inward)
{
    const bool is_all = partition == OMPI_ALL_PARTITIONS;
    for (int i = is_all ? 0 : partition; i < (is_all ? stage->block_count : partition + 1); i++) {
        struct block *block = &stage->blocks[i];
        if (block->layout && (is_inward || block->is_due))
            move_block(stage, block, is_inward);
        block->is_due = is_inward && stage->is_written;
    }
}

static void copy_in(struct ompi_stage *first, int partition)
{
    for (struct ompi_f_stage *stage = (struct ompi_f_stage *)first; stage; stage = stage->next)
        move_blocks(stage, partition, true);
}

static void copy_out(struct ompi_stage *first, int partition)
{
    for (struct ompi_f_stage *stage = (struct ompi_f_stage *)first; stage; stage = stage->next)
        move_blocks(stage, partition, false);
}

/* Beginning */

/* An array without elements has none, and nor has one of assumed size, whose extent is -1. Programs
 * pass unallocated arrays where they have no data; the bounds of those are rubbish. */
bool ompi_f_has_gaps(const CFI_cdesc_t *array)
{
    if (!array->base_addr)
        return false;
    ptrdiff_t dense = (ptrdiff_t)array->elem_len;
    bool has_gaps = false;
    for (int i = 0; i < array->rank; i++) {
        const CFI_dim_t *dim = &array->dim[i];
        if (dim->extent <= 0)
            return false;
        has_gaps |= dim->sm != dense && dim->extent > 1;
        dense *= dim->extent;
    }
    return has_gaps && dense > 0;
}

/* Merges dimensions where it can, so that the runs are long and the dimensions few. */
struct ompi_f_section ompi_f_section_of(const CFI_cdesc_t *array)
{
    struct ompi_f_section section = {array->base_addr, array->elem_len, .bytes = array->elem_len};
    for (int i = 0; i < array->rank; i++) {
        const size_t extent = (size_t)array->dim[i].extent;
        const ptrdiff_t stride = array->dim[i].sm;
        const int last = section.rank - 1;
        section.bytes *= extent;
        if (extent == 1)
            continue;
        if (last < 0 && stride == (ptrdiff_t)section.run) {
            section.run *= extent;
        } else if (last >= 0 &&
                   stride == section.dims[last].stride * (ptrdiff_t)section.dims[last].extent) {
            section.dims[last].extent *= extent;
        } else {
            section.dims[section.rank].extent = extent;
            section.dims[section.rank++].stride = stride;
        }
    }
    return section;
}

static void destroy(struct ompi_stage *first)
{
    for (struct ompi_f_stage *stage = (struct ompi_f_stage *)first, *next; stage; stage = next) {
        next = stage->next;
        for (int i = 0; i < stage->block_count; i++)
            opal_datatype_release(stage->blocks[i].layout);
        free(stage->copy);
        free(stage);
    }
}

/* Fills in one block, and raises `*end` to its end; false if it does not lie in the section. A bad
 * count or type gives an empty block, and is left for the C call to report. */
static bool place(struct ompi_f_stage *stage, const struct ompi_f_blocks *blocks, size_t index,
                  size_t *end)
{
    const MPI_Count count =
        blocks->counts.values ? ompi_count_at(blocks->counts, index) : blocks->count;
    const struct opal_datatype *layout =
        ompi_foreign_layout(blocks->types ? ompi_f_datatype(blocks->types[index]) : blocks->type);
    if (count <= 0 || !layout || layout->size == 0)
        return true;
    opal_int128 offset = blocks->displacements.values ? ompi_count_at(blocks->displacements, index)
                                                      : (opal_int128)count * (MPI_Count)index;
    offset *= blocks->types ? 1 : layout->extent;
    const opal_int128 reach = (opal_int128)(count - 1) * layout->extent,
                      first = offset + layout->true_lb,
                      last = first + (reach > 0 ? reach : 0) + layout->true_extent;
    if (first + (reach < 0 ? reach : 0) < 0 || last > (opal_int128)stage->section.bytes)
        return false;
    opal_datatype_retain(layout);
    stage->blocks[index] = (struct block){(ptrdiff_t)offset, (size_t)count, .layout = layout};
    *end = opal_max(*end, (size_t)last);
    return true;
}

void *ompi_f_stage(struct ompi_f_call *call, const CFI_cdesc_t *array,
                   const struct ompi_f_blocks *blocks)
{
    if (blocks->number <= 0)
        return array->base_addr;
    const size_t number = (size_t)blocks->number;
    struct ompi_f_stage *stage = calloc(1, sizeof *stage + number * sizeof stage->blocks[0]);
    if (!stage) {
        ompi_f_no_memory(call);
        return NULL;
    }
    *stage = (struct ompi_f_stage){{copy_in, copy_out, destroy},
                                   call->stage,
                                   ompi_f_section_of(array),
                                   .is_written = blocks->is_written,
                                   .block_count = blocks->number};
    call->stage = stage;
    size_t end = 1;
    for (size_t i = 0; i < number; i++)
        if (!place(stage, blocks, i, &end)) {
            ompi_f_fail(call, MPI_ERR_COUNT, blocks->name,
                        "is an array section that is too small for the data that the call names");
            return NULL;
        }
    stage->copy = malloc(end);
    if (stage->copy)
        move_blocks(stage, OMPI_ALL_PARTITIONS, true);
    else
        ompi_f_no_memory(call);
    return stage->copy;
}

MPI_Count ompi_f_sum(struct ompi_counts counts, MPI_Comm comm)
{
    MPI_Count sum = 0;
    for (int i = ompi_foreign_shape(comm).size; i-- > 0;)
        if (__builtin_add_overflow(sum, ompi_count_at(counts, (size_t)i), &sum))
            return -1;
    return sum;
}

MPI_Count ompi_f_own(struct ompi_counts counts, MPI_Comm comm)
{
    return ompi_count_at(counts, (size_t)ompi_foreign_shape(comm).rank);
}

/* Ending */

void ompi_f_unstage(struct ompi_f_call *call)
{
    copy_out(&call->stage->base, OMPI_ALL_PARTITIONS);
    destroy(&call->stage->base);
}

void ompi_f_unstage_with_request(struct ompi_f_call *call, int outcome, MPI_Request request)
{
    if (outcome == MPI_SUCCESS)
        ompi_foreign_stage_request(request, &call->stage->base);
    else
        ompi_f_unstage(call);
}

void ompi_f_unstage_with_file(struct ompi_f_call *call, int outcome, MPI_File fh)
{
    if (outcome == MPI_SUCCESS)
        ompi_foreign_stage_file(fh, &call->stage->base);
    else
        ompi_f_unstage(call);
}

/* An access may be completed by any of a dozen calls, so a staged one is completed at once. */
int ompi_f_unstage_access(struct ompi_f_call *call, int outcome, const char *name, int rank,
                          MPI_Win win)
{
    if (outcome == MPI_SUCCESS)
        outcome = ompi_f_give_error(ompi_foreign_flush(name, rank, win));
    ompi_f_unstage(call);
    return outcome;
}
