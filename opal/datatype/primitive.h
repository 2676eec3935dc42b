/* The kinds of element that reductions tell apart. */
#ifndef OPAL_DATATYPE_PRIMITIVE_H
#define OPAL_DATATYPE_PRIMITIVE_H

#include <stdint.h>

enum opal_primitive {
    OPAL_INT8,
    OPAL_INT16,
    OPAL_INT32,
    OPAL_INT64,
    OPAL_INT128,
    OPAL_UINT8,
    OPAL_UINT16,
    OPAL_UINT32,
    OPAL_UINT64,
    OPAL_HALF,
    OPAL_FLOAT,
    OPAL_DOUBLE,
    OPAL_LONG_DOUBLE,
    OPAL_QUAD,
    OPAL_COMPLEX_HALF,
    OPAL_COMPLEX_FLOAT,
    OPAL_COMPLEX_DOUBLE,
    OPAL_COMPLEX_LONG_DOUBLE,
    OPAL_COMPLEX_QUAD,
    OPAL_INT16_INT,
    OPAL_INT32_INT,
    OPAL_INT64_INT,
    OPAL_FLOAT_INT,
    OPAL_DOUBLE_INT,
    OPAL_LONG_DOUBLE_INT,
    OPAL_FLOAT_FLOAT,
    OPAL_DOUBLE_DOUBLE,
    OPAL_PRIMITIVES,
    OPAL_MIXED = OPAL_PRIMITIVES,
    OPAL_BYTE = OPAL_UINT8
};

__extension__ typedef __int128 opal_int128;
__extension__ typedef unsigned __int128 opal_uint128;

/* IEEE binary16 and binary128. A compiler without the former can still move it. */
#ifdef __FLT16_MANT_DIG__
#define OPAL_HAVE_HALF 1
__extension__ typedef _Float16 opal_half;
#else
#define OPAL_HAVE_HALF 0
typedef uint16_t opal_half;
#endif
#ifdef __SIZEOF_FLOAT128__
__extension__ typedef __float128 opal_quad;
#else
typedef long double opal_quad;
#endif

#define OPAL_COMPLEX(name, part) \
    struct name {                \
        part real, imaginary;    \
    }
OPAL_COMPLEX(opal_complex_half, opal_half);
OPAL_COMPLEX(opal_complex_quad, opal_quad);

#define OPAL_PAIR(name, value_type, index_type) \
    struct name {                               \
        value_type value;                       \
        index_type index;                       \
    }
OPAL_PAIR(opal_int16_int, int16_t, int);
OPAL_PAIR(opal_int32_int, int32_t, int);
OPAL_PAIR(opal_int64_int, int64_t, int);
OPAL_PAIR(opal_float_int, float, int);
OPAL_PAIR(opal_double_int, double, int);
OPAL_PAIR(opal_long_double_int, long double, int);
OPAL_PAIR(opal_float_float, float, float);
OPAL_PAIR(opal_double_double, double, double);

#endif
