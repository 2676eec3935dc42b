/* From a recipe to a layout. */
#include "ompi/datatype/recipe.h"

#include "ompi/core/abi.h"

static int error_of(weft_status status)
{
    OMPI_REQUIRE(status != WEFT_ERR_LIMIT, MPI_ERR_ARG,
                 "the size or the bounds of the type exceed 2^63 bytes");
    return ompi_error_of(status);
}

static int scale(MPI_Count count, MPI_Count unit, MPI_Count *product)
{
    return error_of(__builtin_mul_overflow(count, unit, product) ? WEFT_ERR_LIMIT : WEFT_OK);
}

/* `count` blocks of `length` items; `first` and `stride` are in units of `unit` bytes. */
struct blocks {
    MPI_Count first, count, length, stride, unit;
};

static int append_blocks(struct opal_datatype *layout, const struct opal_datatype *item,
                         struct blocks blocks)
{
    MPI_Count offset, stride;
    if (blocks.count == 0 || blocks.length == 0)
        return MPI_SUCCESS;
    OMPI_TRY(scale(blocks.first, blocks.unit, &offset));
    if (blocks.count == 1)
        return error_of(
            opal_datatype_append(layout, item, offset, (size_t)blocks.length, item->extent));
    OMPI_TRY(scale(blocks.stride, blocks.unit, &stride));
    struct opal_datatype *block = opal_datatype_create();
    if (!block)
        return ompi_no_memory();
    weft_status status = opal_datatype_append(block, item, 0, (size_t)blocks.length, item->extent);
    opal_datatype_commit(block);
    if (status == WEFT_OK)
        status = opal_datatype_append(layout, block, offset, (size_t)blocks.count, stride);
    opal_datatype_release(block);
    return error_of(status);
}

/* The indexed types and the struct. */
static int build_list(const struct ompi_recipe *recipe, struct opal_datatype *layout)
{
    const int combiner = recipe->combiner;
    const bool is_struct = combiner == MPI_COMBINER_STRUCT;
    const bool is_uniform =
        combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    const bool is_scaled =
        combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK;
    const MPI_Count count = recipe->values[0], *lengths = recipe->values + 1;
    const MPI_Count *displacements = lengths + (is_uniform ? 1 : count);
    /* A struct goes in stretches of one type. */
    for (MPI_Count first = 0, end; first < count; first = end) {
        const struct ompi_datatype *item = recipe->types[is_struct ? first : 0];
        for (end = is_struct ? first + 1 : count; end < count && recipe->types[end] == item;)
            end++;
        const struct opal_blocks blocks = {.count = (size_t)(end - first),
                                           .starts = displacements + first,
                                           .lengths = is_uniform ? NULL : lengths + first,
                                           .unit = is_scaled ? item->layout.extent : 1,
                                           .length = (size_t)lengths[0]};
        OMPI_TRY(error_of(opal_datatype_append_blocks(layout, &item->layout, &blocks)));
    }
    return is_struct ? error_of(opal_datatype_pad(layout)) : MPI_SUCCESS;
}

/* What an array type takes from one dimension of `size` items: blocks that start at `first` and
 * every `period` after it, the last perhaps cut short. */
struct dimension {
    MPI_Count size, first, length, period;
};

static int build_dimension(struct opal_datatype *layout, const struct opal_datatype *item,
                           struct dimension taken)
{
    MPI_Count extent;
    OMPI_TRY(scale(taken.size, item->extent, &extent));
    if (taken.first < taken.size) {
        const MPI_Count left = taken.size - taken.first, rest = left % taken.period;
        const MPI_Count whole = left / taken.period + (rest >= taken.length);
        OMPI_TRY(append_blocks(
            layout, item,
            (struct blocks){taken.first, whole, taken.length, taken.period, item->extent}));
        if (rest < taken.length)
            OMPI_TRY(append_blocks(layout, item,
                                   (struct blocks){taken.size - rest, 1, rest, 0, item->extent}));
    }
    return error_of(opal_datatype_resize(layout, 0, extent));
}

static int subarray_dimension(const MPI_Count *values, MPI_Count i, struct dimension *taken)
{
    const MPI_Count ndims = values[0], size = values[1 + i];
    const MPI_Count subsize = values[1 + ndims + i], start = values[1 + 2 * ndims + i];
    OMPI_REQUIRE(subsize <= size && start <= size - subsize, MPI_ERR_ARG,
                 "in dimension %lld, start %lld and subsize %lld do not fit in size %lld",
                 (long long)i, (long long)start, (long long)subsize, (long long)size);
    *taken = (struct dimension){size, start, subsize, size};
    return MPI_SUCCESS;
}

static MPI_Count product_up_to(MPI_Count a, MPI_Count b, MPI_Count limit)
{
    MPI_Count product;
    return __builtin_mul_overflow(a, b, &product) || product > limit ? limit : product;
}

static int check_grid(const MPI_Count *values)
{
    const MPI_Count size = values[0], rank = values[1], ndims = values[2];
    MPI_Count processes = 1;
    OMPI_REQUIRE_BELOW(rank, size, MPI_ERR_RANK);
    for (MPI_Count i = 0; i < ndims; i++)
        processes = product_up_to(processes, values[3 + 3 * ndims + i], INT64_MAX);
    OMPI_REQUIRE(processes == size, MPI_ERR_ARG,
                 "size is %lld, but array_of_psizes makes %lld processes", (long long)size,
                 (long long)processes);
    return MPI_SUCCESS;
}

/* Every distribution is a cyclic one with some length of block. */
static int darray_dimension(const MPI_Count *values, MPI_Count i, struct dimension *taken)
{
    const MPI_Count ndims = values[2], *psizes = values + 3 + 3 * ndims;
    const MPI_Count size = values[3 + i], distribution = values[3 + ndims + i];
    const MPI_Count even_share = size / psizes[i] + (size % psizes[i] != 0);
    MPI_Count length = values[3 + 2 * ndims + i], place = values[1];
    OMPI_REQUIRE(distribution == MPI_DISTRIBUTE_NONE || distribution == MPI_DISTRIBUTE_BLOCK ||
                     distribution == MPI_DISTRIBUTE_CYCLIC,
                 MPI_ERR_ARG, "array_of_distribs[%lld] is no distribution", (long long)i);
    OMPI_REQUIRE(distribution != MPI_DISTRIBUTE_NONE || psizes[i] == 1, MPI_ERR_ARG,
                 "array_of_psizes[%lld] must be 1 with MPI_DISTRIBUTE_NONE", (long long)i);
    if (distribution == MPI_DISTRIBUTE_NONE || length == ompi_abi.default_darg)
        length = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : even_share;
    else
        OMPI_REQUIRE(length > 0 && (distribution == MPI_DISTRIBUTE_CYCLIC || length >= even_share),
                     MPI_ERR_ARG, "array_of_dargs[%lld] is %lld, which is too small", (long long)i,
                     (long long)length);
    for (MPI_Count later = ndims - 1; later > i; later--)
        place /= psizes[later];
    *taken = (struct dimension){size, product_up_to(place % psizes[i], length, size), length,
                                product_up_to(psizes[i], length, INT64_MAX)};
    return MPI_SUCCESS;
}

static int build_array(const struct ompi_recipe *recipe, struct opal_datatype *layout)
{
    const bool is_darray = recipe->combiner == MPI_COMBINER_DARRAY;
    const MPI_Count *values = recipe->values, ndims = values[is_darray ? 2 : 0];
    const MPI_Count order = values[is_darray ? 3 + 4 * ndims : 1 + 3 * ndims];
    OMPI_REQUIRE(ndims > 0, MPI_ERR_DIMS, "ndims is 0; it must be positive");
    OMPI_REQUIRE(order == MPI_ORDER_C || order == MPI_ORDER_FORTRAN, MPI_ERR_ARG,
                 "order is %lld; it must be MPI_ORDER_C or MPI_ORDER_FORTRAN", (long long)order);
    if (is_darray)
        OMPI_TRY(check_grid(values));
    const struct opal_datatype *item = &recipe->types[0]->layout;
    int error = MPI_SUCCESS;
    opal_datatype_retain(item);
    for (MPI_Count done = 0; done < ndims && !error; done++) {
        const MPI_Count i = order == MPI_ORDER_C ? ndims - 1 - done : done;
        struct opal_datatype *outer = opal_datatype_create();
        struct dimension taken;
        error = !outer      ? ompi_no_memory()
                : is_darray ? darray_dimension(values, i, &taken)
                            : subarray_dimension(values, i, &taken);
        if (!error) {
            error = build_dimension(outer, item, taken);
            opal_datatype_commit(outer);
        }
        opal_datatype_release(item);
        item = outer;
    }
    if (!error)
        error = error_of(opal_datatype_append(layout, item, 0, 1, 0));
    opal_datatype_release(item);
    return error;
}

static int build_regular(const struct ompi_recipe *recipe, struct opal_datatype *layout)
{
    const MPI_Count *values = recipe->values;
    const struct opal_datatype *item = &recipe->types[0]->layout;
    struct blocks blocks = {.count = 1, .length = 1};
    if (recipe->combiner == MPI_COMBINER_CONTIGUOUS)
        blocks.length = values[0];
    else if (recipe->combiner == MPI_COMBINER_VECTOR)
        blocks = (struct blocks){0, values[0], values[1], values[2], item->extent};
    else if (recipe->combiner == MPI_COMBINER_HVECTOR)
        blocks = (struct blocks){0, values[0], values[1], values[2], 1};
    OMPI_TRY(append_blocks(layout, item, blocks));
    if (recipe->combiner == MPI_COMBINER_RESIZED)
        return error_of(opal_datatype_resize(layout, values[0], values[1]));
    return MPI_SUCCESS;
}

int ompi_recipe_build(const struct ompi_recipe *recipe, struct opal_datatype *layout)
{
    switch (recipe->combiner) {
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_STRUCT:
        return build_list(recipe, layout);
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY:
        return build_array(recipe, layout);
    default:
        return build_regular(recipe, layout);
    }
}
