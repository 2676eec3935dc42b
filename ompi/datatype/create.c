/* The life of a derived type. A constructor only lists its arguments; create() does the rest. */
#include "ompi/datatype/recipe.h"

#include <stdlib.h>

#include "opal/datatype/op.h"

/* In a _c call, all but PLAIN arguments decode as large counts. */
enum role { PLAIN, COUNTED, ADDRESS };

struct argument {
    const char *name;
    enum role role;
    struct ompi_counts values;
    MPI_Count length, least;
    int error; /* for a value below `least` */
};

struct call {
    int combiner;
    bool is_large;
    const MPI_Datatype *types;
    MPI_Count type_count;
    const struct argument *arguments; /* at most OMPI_RECIPE_FIELDS, and then one of zeros */
};

/* As `least`, for an argument that may have any value. */
#define ANY INT64_MIN

/* These describe one argument of a constructor. */

static struct argument many(const char *name, enum role role, struct ompi_counts values,
                            MPI_Count length, MPI_Count least)
{
    return (struct argument){name, role, values, length, least, MPI_ERR_ARG};
}

static struct argument one(const char *name, enum role role, const MPI_Count *value,
                           MPI_Count least)
{
    return many(name, role, ompi_wide_counts(value), 1, least);
}

static struct argument one_int(const char *name, const int *value, MPI_Count least)
{
    return many(name, PLAIN, ompi_narrow_counts(value), 1, least);
}

static struct argument the_count(const MPI_Count *count)
{
    return (struct argument){"count", COUNTED, ompi_wide_counts(count), 1, 0, MPI_ERR_COUNT};
}

static struct argument the_ndims(const int *ndims)
{
    return (struct argument){"ndims", PLAIN, ompi_narrow_counts(ndims), 1, 0, MPI_ERR_DIMS};
}

/* An array's length is an earlier argument, and so has been checked by the time that it is used. */
static int check(const struct call *call, size_t *value_count)
{
    for (const struct argument *argument = call->arguments; argument->name; argument++) {
        OMPI_REQUIRE(argument->values.values || !argument->length, MPI_ERR_ARG, "%s is NULL",
                     argument->name);
        for (MPI_Count i = 0; argument->least != ANY && i < argument->length; i++) {
            const MPI_Count value = ompi_count_at(argument->values, (size_t)i);
            OMPI_REQUIRE(value >= argument->least, argument->error,
                         "%s holds %lld; the least allowed is %lld", argument->name,
                         (long long)value, (long long)argument->least);
        }
        *value_count += (size_t)argument->length;
    }
    OMPI_REQUIRE(call->types || !call->type_count, MPI_ERR_ARG, "array_of_types is NULL");
    return MPI_SUCCESS;
}

static void widen(MPI_Count *to, struct ompi_counts from, size_t count)
{
    if (from.is_wide) {
        opal_copy(to, from.values, count * sizeof *to);
        return;
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        to[i] = ((const int *)from.values)[i];
}

static int record(const struct call *call, struct ompi_recipe *recipe)
{
    MPI_Count *value = recipe->values;
    for (size_t field = 0; call->arguments[field].name; field++) {
        const struct argument *argument = &call->arguments[field];
        enum ompi_field_class class =
            argument->role == ADDRESS ? OMPI_FIELD_ADDRESS : OMPI_FIELD_INT;
        if (call->is_large && argument->role != PLAIN)
            class = OMPI_FIELD_LARGE;
        recipe->fields[field] = (struct ompi_field){class, (size_t)argument->length};
        widen(value, argument->values, (size_t)argument->length);
        value += argument->length;
    }
    for (MPI_Count i = 0; i < call->type_count; i++) {
        MPI_Datatype oldtype = call->types[i];
        struct ompi_datatype *part;
        OMPI_TRY(ompi_datatype_resolve(oldtype, "oldtype", &part));
        const unsigned depth = part->recipe ? part->recipe->depth + 1 : 1;
        OMPI_REQUIRE(depth <= OMPI_RECIPE_DEPTH_MAX, MPI_ERR_TYPE,
                     "constructors nest more than %d deep", OMPI_RECIPE_DEPTH_MAX);
        if (depth > recipe->depth)
            recipe->depth = depth;
        opal_datatype_retain(&part->layout);
        recipe->types[recipe->type_count++] = part;
    }
    return MPI_SUCCESS;
}

/* No sum here exceeds the size, and so none overflows. */
static void sum_up_parts(struct ompi_datatype *type)
{
    const struct ompi_datatype *part;
    size_t count;
    type->ops = (1 << OPAL_REPLACE) - 1;
    for (size_t i = 0; (part = ompi_datatype_part(type, i, &count)); i++) {
        if (count == 0 || part->layout.size == 0)
            continue;
        type->element =
            type->elements == 0 || type->element == part->element ? part->element : NULL;
        type->ops = type->element ? type->element->ops : 0;
        type->elements += count * part->elements;
        type->external_size += count * part->external_size;
    }
}

/* The recipe's values and types follow in the same allocation. */
struct derived {
    struct ompi_datatype type;
    struct ompi_recipe recipe;
    MPI_Count values[];
};

static void destroy(struct opal_datatype *layout)
{
    struct derived *derived = opal_container_of(layout, struct derived, type.layout);
    if (derived->type.handle)
        ompi_handle_destroy(derived->type.handle);
    for (size_t i = 0; i < derived->recipe.type_count; i++)
        opal_datatype_release(&derived->recipe.types[i]->layout);
    free(derived->type.name);
    free(derived);
}

static int fill(const struct call *call, struct ompi_datatype *type)
{
    OMPI_TRY(record(call, type->recipe));
    OMPI_TRY(ompi_recipe_build(type->recipe, &type->layout));
    opal_datatype_commit(&type->layout);
    sum_up_parts(type);
    type->handle = ompi_handle_create(OMPI_DATATYPE, type);
    if (!type->handle)
        return ompi_no_memory();
    if (call->combiner != MPI_COMBINER_DUP)
        return MPI_SUCCESS;
    struct ompi_datatype *original = type->recipe->types[0];
    type->is_committed = original->is_committed;
    return ompi_attributes_copy(ompi_datatype_attributes(original), ompi_datatype_attributes(type));
}

static int create(const struct call *call, MPI_Datatype *newtype)
{
    size_t value_count = 0;
    OMPI_TRY(check(call, &value_count));
    OMPI_REQUIRE_POINTER(newtype);
    struct derived *derived = malloc(sizeof *derived + value_count * sizeof(MPI_Count) +
                                     (size_t)call->type_count * sizeof(void *));
    if (!derived)
        return ompi_no_memory();
    derived->recipe = (struct ompi_recipe){.combiner = call->combiner,
                                           .values = derived->values,
                                           .types = (void *)(derived->values + value_count)};
    derived->type = (struct ompi_datatype){.recipe = &derived->recipe, .user_references = 1};
    opal_datatype_init(&derived->type.layout, destroy);
    const int error = fill(call, &derived->type);
    *newtype = error ? MPI_DATATYPE_NULL : derived->type.handle;
    if (error)
        opal_datatype_release_derived(&derived->type.layout);
    return error;
}

/* The layout is flattened as it is built, so only the permission is left to give. */
int ompi_type_commit(MPI_Datatype *datatype)
{
    OMPI_REQUIRE_POINTER(datatype);
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(*datatype, "datatype", &type));
    if (!type->is_committed)
        type->is_committed = true;
    return MPI_SUCCESS;
}

int ompi_datatype_strip(struct ompi_datatype *type)
{
    OMPI_TRY(ompi_attributes_clear(ompi_datatype_attributes(type)));
    free(type->name);
    type->name = NULL;
    return MPI_SUCCESS;
}

int ompi_type_free(MPI_Datatype *datatype)
{
    OMPI_REQUIRE_POINTER(datatype);
    struct ompi_datatype *type;
    OMPI_TRY(ompi_datatype_resolve(*datatype, "datatype", &type));
    OMPI_REQUIRE(!type->layout.is_predefined, MPI_ERR_TYPE,
                 "datatype is predefined, and cannot be freed");
    OMPI_REQUIRE(type->user_references, MPI_ERR_TYPE, "datatype was freed already");
    if (type->user_references == 1)
        OMPI_TRY(ompi_attributes_clear(ompi_datatype_attributes(type)));
    type->user_references--;
    opal_datatype_release(&type->layout);
    *datatype = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}

/* The constructors */

static int derive(int combiner, bool is_large, const struct argument arguments[],
                  MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return create(&(struct call){combiner, is_large, &oldtype, 1, arguments}, newtype);
}

int ompi_type_dup(MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return derive(MPI_COMBINER_DUP, false, &(struct argument){0}, oldtype, newtype);
}

int ompi_type_contiguous(MPI_Count count, MPI_Datatype oldtype, MPI_Datatype *newtype,
                         bool is_large)
{
    const struct argument arguments[] = {the_count(&count), {0}};
    return derive(MPI_COMBINER_CONTIGUOUS, is_large, arguments, oldtype, newtype);
}

int ompi_type_vector(MPI_Count count, MPI_Count blocklength, MPI_Count stride, MPI_Datatype oldtype,
                     MPI_Datatype *newtype, bool is_large)
{
    const struct argument arguments[] = {the_count(&count),
                                         one("blocklength", COUNTED, &blocklength, 0),
                                         one("stride", COUNTED, &stride, ANY),
                                         {0}};
    return derive(MPI_COMBINER_VECTOR, is_large, arguments, oldtype, newtype);
}

int ompi_type_create_hvector(MPI_Count count, MPI_Count blocklength, MPI_Count stride,
                             MPI_Datatype oldtype, MPI_Datatype *newtype, bool is_large)
{
    const struct argument arguments[] = {the_count(&count),
                                         one("blocklength", COUNTED, &blocklength, 0),
                                         one("stride", ADDRESS, &stride, ANY),
                                         {0}};
    return derive(MPI_COMBINER_HVECTOR, is_large, arguments, oldtype, newtype);
}

int ompi_type_indexed(MPI_Count count, struct ompi_counts array_of_blocklengths,
                      struct ompi_counts array_of_displacements, MPI_Datatype oldtype,
                      MPI_Datatype *newtype, bool is_large)
{
    const struct argument arguments[] = {
        the_count(&count),
        many("array_of_blocklengths", COUNTED, array_of_blocklengths, count, 0),
        many("array_of_displacements", COUNTED, array_of_displacements, count, ANY),
        {0}};
    return derive(MPI_COMBINER_INDEXED, is_large, arguments, oldtype, newtype);
}

int ompi_type_create_hindexed(MPI_Count count, struct ompi_counts array_of_blocklengths,
                              const MPI_Count array_of_displacements[], MPI_Datatype oldtype,
                              MPI_Datatype *newtype, bool is_large)
{
    const struct argument arguments[] = {
        the_count(&count),
        many("array_of_blocklengths", COUNTED, array_of_blocklengths, count, 0),
        many("array_of_displacements", ADDRESS, ompi_wide_counts(array_of_displacements), count,
             ANY),
        {0}};
    return derive(MPI_COMBINER_HINDEXED, is_large, arguments, oldtype, newtype);
}

int ompi_type_create_indexed_block(MPI_Count count, MPI_Count blocklength,
                                   struct ompi_counts array_of_displacements, MPI_Datatype oldtype,
                                   MPI_Datatype *newtype, bool is_large)
{
    const struct argument arguments[] = {
        the_count(&count),
        one("blocklength", COUNTED, &blocklength, 0),
        many("array_of_displacements", COUNTED, array_of_displacements, count, ANY),
        {0}};
    return derive(MPI_COMBINER_INDEXED_BLOCK, is_large, arguments, oldtype, newtype);
}

int ompi_type_create_hindexed_block(MPI_Count count, MPI_Count blocklength,
                                    const MPI_Count array_of_displacements[], MPI_Datatype oldtype,
                                    MPI_Datatype *newtype, bool is_large)
{
    const struct argument arguments[] = {the_count(&count),
                                         one("blocklength", COUNTED, &blocklength, 0),
                                         many("array_of_displacements", ADDRESS,
                                              ompi_wide_counts(array_of_displacements), count, ANY),
                                         {0}};
    return derive(MPI_COMBINER_HINDEXED_BLOCK, is_large, arguments, oldtype, newtype);
}

int ompi_type_create_struct(MPI_Count count, struct ompi_counts array_of_blocklengths,
                            const MPI_Count array_of_displacements[],
                            const MPI_Datatype array_of_types[], MPI_Datatype *newtype,
                            bool is_large)
{
    const struct argument arguments[] = {
        the_count(&count),
        many("array_of_blocklengths", COUNTED, array_of_blocklengths, count, 0),
        many("array_of_displacements", ADDRESS, ompi_wide_counts(array_of_displacements), count,
             ANY),
        {0}};
    return create(&(struct call){MPI_COMBINER_STRUCT, is_large, array_of_types, count, arguments},
                  newtype);
}

int ompi_type_create_subarray(int ndims, struct ompi_counts array_of_sizes,
                              struct ompi_counts array_of_subsizes,
                              struct ompi_counts array_of_starts, int order, MPI_Datatype oldtype,
                              MPI_Datatype *newtype, bool is_large)
{
    const struct argument arguments[] = {
        the_ndims(&ndims),
        many("array_of_sizes", COUNTED, array_of_sizes, ndims, 0),
        many("array_of_subsizes", COUNTED, array_of_subsizes, ndims, 0),
        many("array_of_starts", COUNTED, array_of_starts, ndims, 0),
        one_int("order", &order, ANY),
        {0}};
    return derive(MPI_COMBINER_SUBARRAY, is_large, arguments, oldtype, newtype);
}

int ompi_type_create_darray(int size, int rank, int ndims, struct ompi_counts array_of_gsizes,
                            const int array_of_distribs[], const int array_of_dargs[],
                            const int array_of_psizes[], int order, MPI_Datatype oldtype,
                            MPI_Datatype *newtype, bool is_large)
{
    const struct argument arguments[] = {
        one_int("size", &size, 1),
        one_int("rank", &rank, ANY),
        the_ndims(&ndims),
        many("array_of_gsizes", COUNTED, array_of_gsizes, ndims, 0),
        many("array_of_distribs", PLAIN, ompi_narrow_counts(array_of_distribs), ndims, ANY),
        many("array_of_dargs", PLAIN, ompi_narrow_counts(array_of_dargs), ndims, ANY),
        many("array_of_psizes", PLAIN, ompi_narrow_counts(array_of_psizes), ndims, 1),
        one_int("order", &order, ANY),
        {0}};
    return derive(MPI_COMBINER_DARRAY, is_large, arguments, oldtype, newtype);
}

int ompi_type_create_resized(MPI_Datatype oldtype, MPI_Count lb, MPI_Count extent,
                             MPI_Datatype *newtype, bool is_large)
{
    const struct argument arguments[] = {
        one("lb", ADDRESS, &lb, ANY), one("extent", ADDRESS, &extent, ANY), {0}};
    return derive(MPI_COMBINER_RESIZED, is_large, arguments, oldtype, newtype);
}
