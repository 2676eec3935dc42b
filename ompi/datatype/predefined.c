/* The named types, and the calls that pick one. Fortran's sizes are those of gfortran. */
#include "ompi/datatype/recipe.h"

#include <float.h>
#include <stdlib.h>

#include "ompi/datatype/nonstandard.h"
#include "opal/datatype/op.h"

enum {
    ARITHMETIC = 1 << OPAL_SUM | 1 << OPAL_PROD,
    REAL = ARITHMETIC | 1 << OPAL_MIN | 1 << OPAL_MAX,
    BITWISE = 1 << OPAL_BAND | 1 << OPAL_BOR | 1 << OPAL_BXOR,
    LOGICAL = 1 << OPAL_LAND | 1 << OPAL_LOR | 1 << OPAL_LXOR,
    LOCATION = 1 << OPAL_MINLOC | 1 << OPAL_MAXLOC
};

/* Handles are pointers, and so cannot index an initialiser: hence `value`. The last number in a row
 * is the size in external32. */
#define ROW(value, name, ops_, external, ...)                                                 \
    [(value)-OMPI_DATATYPE_FIRST] = {.is_committed = true,                                    \
                                     .ops = (ops_),                                           \
                                     .handle = MPI_##name,                                    \
                                     .element = &ompi_datatypes[(value)-OMPI_DATATYPE_FIRST], \
                                     .external_size = (external),                             \
                                     .standard_name = "MPI_" #name,                           \
                                     __VA_ARGS__}
#define SCALAR(value, name, primitive, ctype, ops, external) \
    ROW(value, name, ops, external, .elements = 1,           \
        .layout = OPAL_DATATYPE_SCALAR(OPAL_##primitive, ctype))
#define INTEGER(value, name, ctype, external)                           \
    ROW(value, name, REAL | BITWISE | LOGICAL, external, .elements = 1, \
        .layout = OPAL_DATATYPE_SCALAR(                                 \
            ((ctype)-1 < 1 ? OPAL_INT8 : OPAL_UINT8) + WIDTH(sizeof(ctype)), ctype))
#define WIDTH(size) (((size) > 1) + ((size) > 2) + ((size) > 4) + ((size) > 8))
#define PAIR(value, name, primitive, tag, first, second, external)               \
    ROW(value, name, LOCATION, external, .elements = 2, .pair = {first, second}, \
        .layout = OPAL_DATATYPE_PAIR(OPAL_##primitive, struct tag))

struct ompi_datatype ompi_datatypes[OMPI_DATATYPE_SLOTS] = {
    INTEGER(0x201, AINT, MPI_Aint, 8),
    INTEGER(0x202, COUNT, MPI_Count, 8),
    INTEGER(0x203, OFFSET, MPI_Offset, 8),
    ROW(0x204, LB, 0, 0, .layout = OPAL_DATATYPE_MARKER(.has_lb_marker = true)),
    ROW(0x205, UB, 0, 0, .layout = OPAL_DATATYPE_MARKER(.has_ub_marker = true)),
    SCALAR(0x207, PACKED, BYTE, char, 0, 1),
    INTEGER(0x208, SHORT, short, 2),
    INTEGER(0x209, INT, int, 4),
    INTEGER(0x20a, LONG, long, 4),
    INTEGER(0x20b, LONG_LONG, long long, 8),
    INTEGER(0x20c, UNSIGNED_SHORT, unsigned short, 2),
    INTEGER(0x20d, UNSIGNED, unsigned, 4),
    INTEGER(0x20e, UNSIGNED_LONG, unsigned long, 4),
    INTEGER(0x20f, UNSIGNED_LONG_LONG, unsigned long long, 8),
    SCALAR(0x210, FLOAT, FLOAT, float, REAL, 4),
    SCALAR(0x212, C_COMPLEX, COMPLEX_FLOAT, float _Complex, ARITHMETIC, 8),
    SCALAR(0x213, CXX_FLOAT_COMPLEX, COMPLEX_FLOAT, float _Complex, ARITHMETIC, 8),
    SCALAR(0x214, DOUBLE, DOUBLE, double, REAL, 8),
    SCALAR(0x216, C_DOUBLE_COMPLEX, COMPLEX_DOUBLE, double _Complex, ARITHMETIC, 16),
    SCALAR(0x217, CXX_DOUBLE_COMPLEX, COMPLEX_DOUBLE, double _Complex, ARITHMETIC, 16),
    SCALAR(0x218, LOGICAL, INT32, int32_t, LOGICAL, 4),
    INTEGER(0x219, INTEGER, int32_t, 4),
    SCALAR(0x21a, REAL, FLOAT, float, REAL, 4),
    SCALAR(0x21b, COMPLEX, COMPLEX_FLOAT, float _Complex, ARITHMETIC, 8),
    SCALAR(0x21c, DOUBLE_PRECISION, DOUBLE, double, REAL, 8),
    SCALAR(0x21d, DOUBLE_COMPLEX, COMPLEX_DOUBLE, double _Complex, ARITHMETIC, 16),
    INTEGER(0x21e, CHARACTER, char, 1),
    SCALAR(0x220, LONG_DOUBLE, LONG_DOUBLE, long double, REAL, 16),
    SCALAR(0x224, C_LONG_DOUBLE_COMPLEX, COMPLEX_LONG_DOUBLE, long double _Complex, ARITHMETIC, 32),
    SCALAR(0x225, CXX_LONG_DOUBLE_COMPLEX, COMPLEX_LONG_DOUBLE, long double _Complex, ARITHMETIC,
           32),
    PAIR(0x228, FLOAT_INT, FLOAT_INT, opal_float_int, MPI_FLOAT, MPI_INT, 8),
    PAIR(0x229, DOUBLE_INT, DOUBLE_INT, opal_double_int, MPI_DOUBLE, MPI_INT, 12),
    PAIR(0x22a, LONG_INT, INT64_INT, opal_int64_int, MPI_LONG, MPI_INT, 8),
    PAIR(0x22b, 2INT, INT32_INT, opal_int32_int, MPI_INT, MPI_INT, 8),
    PAIR(0x22c, SHORT_INT, INT16_INT, opal_int16_int, MPI_SHORT, MPI_INT, 6),
    PAIR(0x22d, LONG_DOUBLE_INT, LONG_DOUBLE_INT, opal_long_double_int, MPI_LONG_DOUBLE, MPI_INT,
         20),
    PAIR(0x230, 2REAL, FLOAT_FLOAT, opal_float_float, MPI_REAL, MPI_REAL, 8),
    PAIR(0x231, 2DOUBLE_PRECISION, DOUBLE_DOUBLE, opal_double_double, MPI_DOUBLE_PRECISION,
         MPI_DOUBLE_PRECISION, 16),
    PAIR(0x232, 2INTEGER, INT32_INT, opal_int32_int, MPI_INTEGER, MPI_INTEGER, 8),
    SCALAR(0x238, C_BOOL, UINT8, bool, LOGICAL, 1),
    SCALAR(0x239, CXX_BOOL, UINT8, bool, LOGICAL, 1),
    SCALAR(0x23c, WCHAR, UINT32, wchar_t, 0, 2),
    INTEGER(0x240, INT8_T, int8_t, 1),
    INTEGER(0x241, UINT8_T, uint8_t, 1),
    INTEGER(0x243, CHAR, char, 1),
    INTEGER(0x244, SIGNED_CHAR, signed char, 1),
    INTEGER(0x245, UNSIGNED_CHAR, unsigned char, 1),
    SCALAR(0x247, BYTE, BYTE, char, BITWISE, 1),
    INTEGER(0x248, INT16_T, int16_t, 2),
    INTEGER(0x249, UINT16_T, uint16_t, 2),
    INTEGER(0x250, INT32_T, int32_t, 4),
    INTEGER(0x251, UINT32_T, uint32_t, 4),
    INTEGER(0x258, INT64_T, int64_t, 8),
    INTEGER(0x259, UINT64_T, uint64_t, 8),
    SCALAR(0x2c0, LOGICAL1, INT8, int8_t, LOGICAL, 1),
    INTEGER(0x2c1, INTEGER1, int8_t, 1),
    SCALAR(0x2c8, LOGICAL2, INT16, int16_t, LOGICAL, 2),
    INTEGER(0x2c9, INTEGER2, int16_t, 2),
    SCALAR(0x2ca, REAL2, HALF, opal_half, OPAL_HAVE_HALF ? REAL : 0, 2),
    SCALAR(0x2d0, LOGICAL4, INT32, int32_t, LOGICAL, 4),
    INTEGER(0x2d1, INTEGER4, int32_t, 4),
    SCALAR(0x2d2, REAL4, FLOAT, float, REAL, 4),
    SCALAR(0x2d3, COMPLEX4, COMPLEX_HALF, struct opal_complex_half, OPAL_HAVE_HALF ? ARITHMETIC : 0,
           4),
    SCALAR(0x2d8, LOGICAL8, INT64, int64_t, LOGICAL, 8),
    INTEGER(0x2d9, INTEGER8, int64_t, 8),
    SCALAR(0x2da, REAL8, DOUBLE, double, REAL, 8),
    SCALAR(0x2db, COMPLEX8, COMPLEX_FLOAT, float _Complex, ARITHMETIC, 8),
    SCALAR(0x2e0, LOGICAL16, INT128, opal_int128, LOGICAL, 16),
    INTEGER(0x2e1, INTEGER16, opal_int128, 16),
    SCALAR(0x2e2, REAL16, QUAD, opal_quad, REAL, 16),
    SCALAR(0x2e3, COMPLEX16, COMPLEX_DOUBLE, double _Complex, ARITHMETIC, 16),
    SCALAR(0x2eb, COMPLEX32, COMPLEX_QUAD, struct opal_complex_quad, ARITHMETIC, 32),
    SCALAR(0x2f0, SHORT_FLOAT, HALF, opal_half, OPAL_HAVE_HALF ? REAL : 0, 2),
    SCALAR(0x2f1, C_SHORT_FLOAT_COMPLEX, COMPLEX_HALF, struct opal_complex_half,
           OPAL_HAVE_HALF ? ARITHMETIC : 0, 4),
    SCALAR(0x2f2, CXX_SHORT_FLOAT_COMPLEX, COMPLEX_HALF, struct opal_complex_half,
           OPAL_HAVE_HALF ? ARITHMETIC : 0, 4),
    ROW(0x2f3, 2COMPLEX, 0, 16, .elements = 2, .pair = {MPI_COMPLEX, MPI_COMPLEX},
        .layout = OPAL_DATATYPE_SCALAR(OPAL_COMPLEX_FLOAT, float _Complex[2])),
    ROW(0x2f4, 2DOUBLE_COMPLEX, 0, 32, .elements = 2,
        .pair = {MPI_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX},
        .layout = OPAL_DATATYPE_SCALAR(OPAL_COMPLEX_DOUBLE, double _Complex[2])),
};

int ompi_type_match_size(int typeclass, int size, MPI_Datatype *datatype)
{
    enum { SIZES = 5 };
    static const struct {
        int typeclass;
        MPI_Datatype types[SIZES];
    } classes[] = {
        {MPI_TYPECLASS_INTEGER,
         {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16}},
        {MPI_TYPECLASS_REAL, {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16}},
        {MPI_TYPECLASS_COMPLEX, {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32}},
    };
    OMPI_REQUIRE_POINTER(datatype);
    for (size_t i = 0; i < opal_count_of(classes); i++)
        for (size_t k = 0; k < SIZES && classes[i].typeclass == typeclass; k++) {
            const struct ompi_datatype *type = ompi_datatype_find(classes[i].types[k]);
            if (type && type->layout.size == (size_t)size) {
                *datatype = type->handle;
                return MPI_SUCCESS;
            }
        }
    return ompi_fail(MPI_ERR_ARG, "no type has typeclass %d and size %d", typeclass, size);
}

int ompi_type_get_value_index(MPI_Datatype value_type, MPI_Datatype index_type,
                              MPI_Datatype *pair_type)
{
    struct ompi_datatype *value;
    OMPI_TRY(ompi_datatype_resolve(value_type, "value_type", &value));
    struct ompi_datatype *index;
    OMPI_TRY(ompi_datatype_resolve(index_type, "index_type", &index));
    OMPI_REQUIRE_POINTER(pair_type);
    *pair_type = MPI_DATATYPE_NULL;
    for (size_t i = 0; i < OMPI_DATATYPE_SLOTS; i++)
        if (ompi_datatypes[i].ops == LOCATION && ompi_datatypes[i].pair[0] == value_type &&
            ompi_datatypes[i].pair[1] == index_type)
            *pair_type = ompi_datatypes[i].handle;
    return MPI_SUCCESS;
}

/* Fortran's kinds, by the decimal precision and range that they hold. */
struct kind {
    int precision, range;
    MPI_Datatype type, complex_type;
};

static const struct kind integer_kinds[] = {
    {0, 2, MPI_INTEGER1, NULL},  {0, 4, MPI_INTEGER2, NULL},   {0, 9, MPI_INTEGER4, NULL},
    {0, 18, MPI_INTEGER8, NULL}, {0, 38, MPI_INTEGER16, NULL}, {0}};

static const struct kind real_kinds[] = {
    {FLT_DIG, -FLT_MIN_10_EXP, MPI_REAL4, MPI_COMPLEX8},
    {DBL_DIG, -DBL_MIN_10_EXP, MPI_REAL8, MPI_COMPLEX16},
    {LDBL_DIG, -LDBL_MIN_10_EXP, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX},
    {33, 4931, MPI_REAL16, MPI_COMPLEX32},
    {0}};

/* These are predefined, so they last for the process; equal arguments give the same handle. */
static struct f90_type {
    struct f90_type *next;
    struct ompi_datatype type;
    struct ompi_recipe recipe;
    MPI_Count arguments[2];
} * f90_types;

static int add_f90(int combiner, int p, int r, const struct ompi_datatype *model,
                   MPI_Datatype *newtype)
{
    struct f90_type *made = malloc(sizeof *made);
    MPI_Datatype handle = made ? ompi_handle_create(OMPI_DATATYPE, &made->type) : NULL;
    if (!handle) {
        free(made);
        return ompi_no_memory();
    }
    const bool is_integer = combiner == MPI_COMBINER_F90_INTEGER;
    *made = (struct f90_type){f90_types,
                              *model,
                              {.combiner = combiner,
                               .fields = {{OMPI_FIELD_INT, is_integer ? 1 : 2}},
                               .values = made->arguments + is_integer},
                              {p, r}};
    made->type.handle = handle;
    made->type.recipe = &made->recipe;
    made->type.standard_name = made->type.name = NULL;
    made->type.attributes = (struct ompi_attributes){NULL};
    f90_types = made;
    *newtype = handle;
    return MPI_SUCCESS;
}

static int create_f90(int combiner, int p, int r, MPI_Datatype *newtype)
{
    OMPI_REQUIRE_POINTER(newtype);
    OMPI_REQUIRE(p != MPI_UNDEFINED || r != MPI_UNDEFINED, MPI_ERR_ARG,
                 "neither a precision nor a range is given");
    for (const struct f90_type *known = f90_types; known; known = known->next)
        if (known->recipe.combiner == combiner && known->arguments[0] == p &&
            known->arguments[1] == r) {
            *newtype = known->type.handle;
            return MPI_SUCCESS;
        }
    const struct kind *kind = combiner == MPI_COMBINER_F90_INTEGER ? integer_kinds : real_kinds;
    while (kind->type && (p > kind->precision || r > kind->range))
        kind++;
    const struct ompi_datatype *model =
        ompi_datatype_find(combiner == MPI_COMBINER_F90_COMPLEX ? kind->complex_type : kind->type);
    OMPI_REQUIRE(model, MPI_ERR_ARG, "no type has so much precision or range");
    return add_f90(combiner, p, r, model, newtype);
}

int ompi_type_create_f90_integer(int r, MPI_Datatype *newtype)
{
    return create_f90(MPI_COMBINER_F90_INTEGER, MPI_UNDEFINED, r, newtype);
}

int ompi_type_create_f90_real(int p, int r, MPI_Datatype *newtype)
{
    return create_f90(MPI_COMBINER_F90_REAL, p, r, newtype);
}

int ompi_type_create_f90_complex(int p, int r, MPI_Datatype *newtype)
{
    return create_f90(MPI_COMBINER_F90_COMPLEX, p, r, newtype);
}

int ompi_datatype_finalize(void)
{
    for (size_t i = 0; i < OMPI_DATATYPE_SLOTS; i++)
        if (ompi_datatypes[i].is_committed)
            OMPI_TRY(ompi_datatype_strip(&ompi_datatypes[i]));
    for (struct f90_type *known = f90_types; known; known = known->next)
        OMPI_TRY(ompi_datatype_strip(&known->type));
    return MPI_SUCCESS;
}
