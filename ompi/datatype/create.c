/* The life of a derived type. A constructor only lists its arguments; one body does the rest. */
#include "ompi/datatype/recipe.h"

#include <stdlib.h>

#include "opal/datatype/op.h"

/* In a _c call, all but PLAIN arguments decode as large counts. */
enum role { PLAIN, COUNTED, ADDRESS };

struct argument {
    const char *name; /* NULL after the last */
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
    struct argument arguments[OMPI_RECIPE_FIELDS + 1];
};

#define ANY INT64_MIN
#define ONE(role, name, least)                                   \
    {                                                            \
#name, role, ompi_counts(&(name)), 1, least, MPI_ERR_ARG \
    }
#define MANY(role, name, length, least)                            \
    {                                                              \
#name, role, ompi_counts(name), length, least, MPI_ERR_ARG \
    }
#define THE_COUNT                                                  \
    {                                                              \
        "count", COUNTED, ompi_counts(&count), 1, 0, MPI_ERR_COUNT \
    }
#define THE_NDIMS                                               \
    {                                                           \
        "ndims", PLAIN, ompi_counts(&ndims), 1, 0, MPI_ERR_DIMS \
    }
#define IS_LARGE(value) (sizeof(value) == sizeof(MPI_Count))
#define DERIVE(combiner, is_large, ...) \
    create(&(struct call){MPI_COMBINER_##combiner, is_large, &oldtype, 1, {__VA_ARGS__}}, newtype)

/* An array's length is an earlier argument, and so has been checked by the time that it is used. */
static int check(const struct call *call, size_t *value_count)
{
    for (const struct argument *argument = call->arguments; argument->name; argument++) {
        OMPI_REQUIRE(argument->values.values || !argument->length, MPI_ERR_ARG, "%s is NULL",
                     argument->name);
        for (MPI_Count i = 0; i < argument->length; i++) {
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
        for (size_t i = 0; i < (size_t)argument->length; i++)
            *value++ = ompi_count_at(argument->values, i);
    }
    for (MPI_Count i = 0; i < call->type_count; i++) {
        MPI_Datatype oldtype = call->types[i];
        OMPI_RESOLVE_DATATYPE(part, oldtype);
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
    return ompi_attributes_copy(ompi_datatype_holder(original), ompi_datatype_holder(type));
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
static int commit(const MPI_Datatype *datatype)
{
    OMPI_REQUIRE_POINTER(datatype);
    OMPI_RESOLVE_DATATYPE(type, *datatype);
    if (!type->is_committed)
        type->is_committed = true;
    return MPI_SUCCESS;
}

int ompi_datatype_strip(struct ompi_datatype *type)
{
    OMPI_TRY(ompi_attributes_clear(ompi_datatype_holder(type)));
    free(type->name);
    type->name = NULL;
    return MPI_SUCCESS;
}

static int free_type(MPI_Datatype *datatype)
{
    OMPI_REQUIRE_POINTER(datatype);
    OMPI_RESOLVE_DATATYPE(type, *datatype);
    OMPI_REQUIRE(!type->layout.is_predefined, MPI_ERR_TYPE,
                 "datatype is predefined, and cannot be freed");
    OMPI_REQUIRE(type->user_references, MPI_ERR_TYPE, "datatype was freed already");
    if (type->user_references == 1)
        OMPI_TRY(ompi_attributes_clear(ompi_datatype_holder(type)));
    type->user_references--;
    opal_datatype_release(&type->layout);
    *datatype = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}

OMPI_CALL(Type_commit, (MPI_Datatype * datatype), NULL, commit(datatype));
OMPI_CALL(Type_free, (MPI_Datatype * datatype), NULL, free_type(datatype));
OMPI_CALL(Type_dup, (MPI_Datatype oldtype, MPI_Datatype *newtype), NULL, DERIVE(DUP, false, {0}));

#define OLD_AND_NEW MPI_Datatype oldtype, MPI_Datatype *newtype

#define CONTIGUOUS(Count, Disp) (Count count, OLD_AND_NEW)
OMPI_CALL_C(Type_contiguous, CONTIGUOUS, NULL, DERIVE(CONTIGUOUS, IS_LARGE(count), THE_COUNT));

#define VECTOR(Count, Disp) (Count count, Count blocklength, Count stride, OLD_AND_NEW)
OMPI_CALL_C(Type_vector, VECTOR, NULL,
            DERIVE(VECTOR, IS_LARGE(count), THE_COUNT, ONE(COUNTED, blocklength, 0),
                   ONE(COUNTED, stride, ANY)));

#define HVECTOR(Count, Disp) (Count count, Count blocklength, MPI_Aint stride, OLD_AND_NEW)
OMPI_CALL_C(Type_create_hvector, HVECTOR, NULL,
            DERIVE(HVECTOR, IS_LARGE(count), THE_COUNT, ONE(COUNTED, blocklength, 0),
                   ONE(ADDRESS, stride, ANY)));

#define THE_LENGTHS MANY(COUNTED, array_of_blocklengths, count, 0)
#define THE_DISPLACEMENTS(role) MANY(role, array_of_displacements, count, ANY)

#define INDEXED(Count, Disp)                                                                 \
    (Count count, const Count array_of_blocklengths[], const Count array_of_displacements[], \
     OLD_AND_NEW)
OMPI_CALL_C(Type_indexed, INDEXED, NULL,
            DERIVE(INDEXED, IS_LARGE(count), THE_COUNT, THE_LENGTHS, THE_DISPLACEMENTS(COUNTED)));

#define HINDEXED(Count, Disp)                                                                   \
    (Count count, const Count array_of_blocklengths[], const MPI_Aint array_of_displacements[], \
     OLD_AND_NEW)
OMPI_CALL_C(Type_create_hindexed, HINDEXED, NULL,
            DERIVE(HINDEXED, IS_LARGE(count), THE_COUNT, THE_LENGTHS, THE_DISPLACEMENTS(ADDRESS)));

#define INDEXED_BLOCK(Count, Disp) \
    (Count count, Count blocklength, const Count array_of_displacements[], OLD_AND_NEW)
OMPI_CALL_C(Type_create_indexed_block, INDEXED_BLOCK, NULL,
            DERIVE(INDEXED_BLOCK, IS_LARGE(count), THE_COUNT, ONE(COUNTED, blocklength, 0),
                   THE_DISPLACEMENTS(COUNTED)));

#define HINDEXED_BLOCK(Count, Disp) \
    (Count count, Count blocklength, const MPI_Aint array_of_displacements[], OLD_AND_NEW)
OMPI_CALL_C(Type_create_hindexed_block, HINDEXED_BLOCK, NULL,
            DERIVE(HINDEXED_BLOCK, IS_LARGE(count), THE_COUNT, ONE(COUNTED, blocklength, 0),
                   THE_DISPLACEMENTS(ADDRESS)));

#define STRUCT(Count, Disp)                                                                     \
    (Count count, const Count array_of_blocklengths[], const MPI_Aint array_of_displacements[], \
     const MPI_Datatype array_of_types[], MPI_Datatype *newtype)
OMPI_CALL_C(Type_create_struct, STRUCT, NULL,
            create(&(struct call){MPI_COMBINER_STRUCT,
                                  IS_LARGE(count),
                                  array_of_types,
                                  count,
                                  {THE_COUNT, THE_LENGTHS, THE_DISPLACEMENTS(ADDRESS)}},
                   newtype));

#define SUBARRAY(Count, Disp)                                                  \
    (int ndims, const Count array_of_sizes[], const Count array_of_subsizes[], \
     const Count array_of_starts[], int order, OLD_AND_NEW)
OMPI_CALL_C(Type_create_subarray, SUBARRAY, NULL,
            DERIVE(SUBARRAY, IS_LARGE(*array_of_sizes), THE_NDIMS,
                   MANY(COUNTED, array_of_sizes, ndims, 0),
                   MANY(COUNTED, array_of_subsizes, ndims, 0),
                   MANY(COUNTED, array_of_starts, ndims, 0), ONE(PLAIN, order, ANY)));

#define DARRAY(Count, Disp)                                                                       \
    (int size, int rank, int ndims, const Count array_of_gsizes[], const int array_of_distribs[], \
     const int array_of_dargs[], const int array_of_psizes[], int order, OLD_AND_NEW)
OMPI_CALL_C(Type_create_darray, DARRAY, NULL,
            DERIVE(DARRAY, IS_LARGE(*array_of_gsizes), ONE(PLAIN, size, 1), ONE(PLAIN, rank, ANY),
                   THE_NDIMS, MANY(COUNTED, array_of_gsizes, ndims, 0),
                   MANY(PLAIN, array_of_distribs, ndims, ANY),
                   MANY(PLAIN, array_of_dargs, ndims, ANY), MANY(PLAIN, array_of_psizes, ndims, 1),
                   ONE(PLAIN, order, ANY)));

#define RESIZE(is_large) DERIVE(RESIZED, is_large, ONE(ADDRESS, lb, ANY), ONE(ADDRESS, extent, ANY))
OMPI_CALL(Type_create_resized,
          (MPI_Datatype oldtype, MPI_Aint lb, MPI_Aint extent, MPI_Datatype *newtype), NULL,
          RESIZE(false));
OMPI_CALL(Type_create_resized_c,
          (MPI_Datatype oldtype, MPI_Count lb, MPI_Count extent, MPI_Datatype *newtype), NULL,
          RESIZE(true));
