/* What can be asked of a type: sizes, elements, its recipe, its name and its attributes. */
#include "ompi/datatype/recipe.h"

#include <stdlib.h>

#include "ompi/core/object.h"
#include "ompi/core/text.h"

const struct ompi_datatype *ompi_datatype_stand_in(MPI_Count count, MPI_Datatype datatype)
{
    struct ompi_datatype *type;
    if (ompi_datatype_resolve(ompi_datatype_for(count, datatype), "datatype", &type))
        return NULL;
    if (type->is_committed)
        return type;
    ompi_explain("datatype is not committed; call MPI_Type_commit first");
    return NULL;
}

const struct ompi_datatype *ompi_datatype_part(const struct ompi_datatype *type, size_t index,
                                               size_t *count)
{
    const struct ompi_recipe *recipe = type->recipe;
    *count = 1;
    if (type->pair[0])
        return index < 2 ? ompi_datatype_find(type->pair[index]) : NULL;
    if (!recipe || index >= recipe->type_count)
        return NULL;
    const struct ompi_datatype *part = recipe->types[index];
    if (recipe->combiner == MPI_COMBINER_STRUCT)
        *count = (size_t)recipe->values[1 + index];
    else
        *count = part->layout.size ? type->layout.size / part->layout.size : 0;
    return part;
}

enum measure { BYTES, ELEMENTS };

static size_t measure_of(const struct ompi_datatype *type, enum measure measure)
{
    return measure == BYTES ? type->layout.size : type->elements;
}

/* Takes whole items, then whole parts of the next one, and then descends into the part after. */
static MPI_Count convert(const struct ompi_datatype *type, size_t amount, enum measure from,
                         enum measure to)
{
    opal_uint128 total = 0;
    if (type->layout.size == 0)
        return amount ? MPI_UNDEFINED : 0;
    for (;;) {
        total += (opal_uint128)(amount / measure_of(type, from)) * measure_of(type, to);
        amount %= measure_of(type, from);
        if (amount == 0)
            return total <= INT64_MAX ? (MPI_Count)total : MPI_UNDEFINED;
        const struct ompi_datatype *part;
        size_t count;
        for (size_t i = 0; (part = ompi_datatype_part(type, i, &count)) &&
                           count * measure_of(part, from) <= amount;
             i++) {
            amount -= count * measure_of(part, from);
            total += (opal_uint128)count * measure_of(part, to);
        }
        if (!part)
            return MPI_UNDEFINED;
        type = part;
    }
}

MPI_Count ompi_datatype_elements_in(const struct ompi_datatype *type, size_t bytes)
{
    return convert(type, bytes, BYTES, ELEMENTS);
}

MPI_Count ompi_datatype_bytes_of(const struct ompi_datatype *type, MPI_Count elements)
{
    const MPI_Count bytes = convert(type, (size_t)elements, ELEMENTS, BYTES);
    return type->layout.size == 0 ? 0 : bytes < 0 ? -1 : bytes;
}

int ompi_type_size(MPI_Datatype datatype, struct ompi_counts size)
{
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    OMPI_REQUIRE(size.values, MPI_ERR_ARG, "size is NULL");
    ompi_count_store(size, 0, (MPI_Count)type->layout.size);
    return MPI_SUCCESS;
}

int ompi_type_get_extent(MPI_Datatype datatype, MPI_Count *lb, MPI_Count *extent)
{
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    OMPI_REQUIRE_POINTER(lb);
    OMPI_REQUIRE_POINTER(extent);
    *lb = type->layout.lb;
    *extent = type->layout.extent;
    return MPI_SUCCESS;
}

int ompi_type_get_true_extent(MPI_Datatype datatype, MPI_Count *true_lb, MPI_Count *true_extent)
{
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    OMPI_REQUIRE_POINTER(true_lb);
    OMPI_REQUIRE_POINTER(true_extent);
    *true_lb = type->layout.true_lb;
    *true_extent = type->layout.true_extent;
    return MPI_SUCCESS;
}

/* Decoding. Each array has one entry for each class of field, and then one for the types. */

enum { TYPES = OMPI_FIELD_CLASSES, ARRAYS };

static int measure_recipe(const struct ompi_recipe *recipe, bool is_large, size_t lengths[ARRAYS])
{
    for (size_t i = 0; i < OMPI_RECIPE_FIELDS; i++)
        lengths[recipe->fields[i].class] += recipe->fields[i].length;
    lengths[TYPES] = recipe->type_count;
    OMPI_REQUIRE(is_large || !lengths[OMPI_FIELD_LARGE], MPI_ERR_TYPE,
                 "datatype was made with large counts; decode it with the _c form of this call");
    return MPI_SUCCESS;
}

int ompi_type_get_envelope(MPI_Datatype datatype, struct ompi_counts num_integers,
                           struct ompi_counts num_addresses, struct ompi_counts num_large_counts,
                           struct ompi_counts num_datatypes, int *combiner, bool is_large)
{
    int none;
    const struct ompi_counts numbers[ARRAYS] = {
        num_integers, num_addresses, is_large ? num_large_counts : ompi_narrow_counts(&none),
        num_datatypes};
    size_t lengths[ARRAYS] = {0};
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    OMPI_REQUIRE_POINTER(combiner);
    if (type->recipe)
        OMPI_TRY(measure_recipe(type->recipe, is_large, lengths));
    for (size_t i = 0; i < ARRAYS; i++) {
        OMPI_REQUIRE(numbers[i].values, MPI_ERR_ARG, "an output argument is NULL");
        ompi_count_store(numbers[i], 0, (MPI_Count)lengths[i]);
    }
    *combiner = type->recipe ? type->recipe->combiner : MPI_COMBINER_NAMED;
    return MPI_SUCCESS;
}

struct output {
    const char *name;
    void *array;
    MPI_Count room;
};

int ompi_type_get_contents(MPI_Datatype datatype, MPI_Count max_integers, MPI_Count max_addresses,
                           MPI_Count max_large_counts, MPI_Count max_datatypes,
                           int array_of_integers[], MPI_Aint array_of_addresses[],
                           MPI_Count array_of_large_counts[], MPI_Datatype array_of_datatypes[],
                           bool is_large)
{
    const struct output outputs[ARRAYS] = {
        {"array_of_integers", array_of_integers, max_integers},
        {"array_of_addresses", array_of_addresses, max_addresses},
        {"array_of_large_counts", array_of_large_counts, max_large_counts},
        {"array_of_datatypes", array_of_datatypes, max_datatypes},
    };
    size_t lengths[ARRAYS] = {0}, filled[ARRAYS] = {0};
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    const struct ompi_recipe *recipe = type->recipe;
    OMPI_REQUIRE(recipe, MPI_ERR_TYPE, "datatype is %s, which has no contents",
                 type->standard_name);
    OMPI_TRY(measure_recipe(recipe, is_large, lengths));
    for (size_t i = 0; i < ARRAYS; i++)
        OMPI_REQUIRE(!lengths[i] || (outputs[i].array && outputs[i].room >= (MPI_Count)lengths[i]),
                     MPI_ERR_ARG, "%s needs room for %zu entries", outputs[i].name, lengths[i]);
    const MPI_Count *value = recipe->values;
    for (size_t field = 0; field < OMPI_RECIPE_FIELDS; field++) {
        const enum ompi_field_class class = recipe->fields[field].class;
        const struct ompi_counts array = {outputs[class].array, class != OMPI_FIELD_INT};
        for (size_t i = 0; i < recipe->fields[field].length; i++)
            ompi_count_store(array, filled[class]++, *value++);
    }
    for (size_t i = 0; i < recipe->type_count; i++) {
        opal_datatype_retain(&recipe->types[i]->layout);
        recipe->types[i]->user_references++;
        array_of_datatypes[i] = recipe->types[i]->handle;
    }
    return MPI_SUCCESS;
}

/* Names and attributes */

int ompi_type_set_name(MPI_Datatype datatype, const char *type_name)
{
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    OMPI_REQUIRE_POINTER(type_name);
    if (!type->name)
        type->name = calloc(1, MPI_MAX_OBJECT_NAME);
    return type->name ? ompi_name_set(type->name, type_name) : ompi_no_memory();
}

int ompi_type_get_name(MPI_Datatype datatype, char *type_name, int *resultlen)
{
    if (datatype == MPI_DATATYPE_NULL)
        return ompi_name_get("MPI_DATATYPE_NULL", type_name, resultlen);
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    const char *name = type->name ? type->name : type->standard_name;
    return ompi_name_get(name ? name : "", type_name, resultlen);
}

int ompi_type_set_attr(MPI_Datatype datatype, int type_keyval,
                       struct ompi_attribute_value attribute_val)
{
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    return ompi_attribute_set(ompi_datatype_attributes(type), type_keyval, attribute_val);
}

int ompi_type_get_attr(MPI_Datatype datatype, int type_keyval,
                       struct ompi_attribute_result attribute_val, int *flag)
{
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    return ompi_attribute_get(ompi_datatype_attributes(type), type_keyval, attribute_val, flag);
}

int ompi_type_delete_attr(MPI_Datatype datatype, int type_keyval)
{
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(datatype, "datatype", &type));
    return ompi_attribute_delete(ompi_datatype_attributes(type), type_keyval);
}

/* Addresses */

int ompi_get_address(const void *location, MPI_Aint *address)
{
    OMPI_REQUIRE_POINTER(address);
    *address = (MPI_Aint)location;
    return MPI_SUCCESS;
}

MPI_Aint ompi_aint_add(MPI_Aint base, MPI_Aint disp)
{
    return (MPI_Aint)((uintptr_t)base + (uintptr_t)disp);
}

MPI_Aint ompi_aint_diff(MPI_Aint addr1, MPI_Aint addr2)
{
    return (MPI_Aint)((uintptr_t)addr1 - (uintptr_t)addr2);
}
