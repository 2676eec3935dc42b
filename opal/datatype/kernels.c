/* The loops of the predefined operations. Those that vectorise are compiled for every instruction
 * set. */
#include "opal/datatype/kernels.h"

#include <math.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

/* Types and attributes are macro arguments here. NOLINTBEGIN(bugprone-macro-parentheses) */

#define UNALIGNED __attribute__((aligned(1), may_alias))
#define TARGET_baseline
#define TARGET_avx2 __attribute__((target("avx2")))

/* The minimum and maximum of floating-point numbers, as IEEE 754-2019 has them: a NaN wins, and -0
 * is below +0. Every NaN gives the same one. So both are commutative and associative to the bit,
 * whatever order an algorithm combines its operands in. */
#define EXTREMES(name, type)                                                            \
    OPAL_INLINE type minimum_##name(type a, type b)                                     \
    {                                                                                   \
        return a < b ? a : b < a ? b : a != b ? (type)NAN : signbit((double)a) ? a : b; \
    }                                                                                   \
    OPAL_INLINE type maximum_##name(type a, type b)                                     \
    {                                                                                   \
        return a > b ? a : b > a ? b : a != b ? (type)NAN : signbit((double)a) ? b : a; \
    }

/* The same without branches. The two choices differ only for zeros, whose signs `merge` settles,
 * and for a NaN, which turns every bit on. */
#define BRANCHLESS_EXTREME(name, type, bits, beats, merge)                 \
    OPAL_INLINE type name(type a, type b)                                  \
    {                                                                      \
        union {                                                            \
            type value;                                                    \
            bits word;                                                     \
        } one = {a beats b ? a : b}, other = {b beats a ? b : a};          \
        one.word = (one.word merge other.word) | -(bits)isunordered(a, b); \
        return one.value;                                                  \
    }
#define BRANCHLESS_EXTREMES(type, bits)                  \
    BRANCHLESS_EXTREME(minimum_##type, type, bits, <, |) \
    BRANCHLESS_EXTREME(maximum_##type, type, bits, >, &)

/* `out` is either apart from an operand or equal to it, so iterations are independent. */
#define KERNEL(name, target, type, hint, expression)                                      \
    target static void name(const void *left, const void *right, void *out, size_t count) \
    {                                                                                     \
        typedef type element UNALIGNED;                                                   \
        hint for (size_t i = 0; i < count; i++)                                           \
        {                                                                                 \
            const type a = ((const element *)left)[i], b = ((const element *)right)[i];   \
            ((element *)out)[i] = (type)(expression);                                     \
        }                                                                                 \
    }
#define VECTOR(op, name, isa, type, expression) \
    KERNEL(op##_##name##_##isa, TARGET_##isa, type, _Pragma("omp simd"), expression)
#define SCALAR(op, name, isa, type, expression) KERNEL(op##_##name##_##isa, , type, , expression)

#if defined(__x86_64__)
/* Compilers make nearly twice as many instructions of BRANCHLESS_EXTREME. */
#define X86(isa, type, operation) X86_##isa##_##type(operation)
#define X86_baseline_float(operation) _mm_##operation##_ps
#define X86_baseline_double(operation) _mm_##operation##_pd
#define X86_avx2_float(operation) _mm256_##operation##_ps
#define X86_avx2_double(operation) _mm256_##operation##_pd
#define UNORDERED_baseline(type, a, b) X86(baseline, type, cmpunord)(a, b)
#define UNORDERED_avx2(type, a, b) X86(avx2, type, cmp)(a, b, _CMP_UNORD_Q)
#define VECTOR_EXTREME(op, merge, isa, type)                                                     \
    TARGET_##isa static void op##_##type##_##isa(const void *left, const void *right, void *out, \
                                                 size_t count)                                   \
    {                                                                                            \
        typedef type element UNALIGNED;                                                          \
        typedef __typeof__(X86(isa, type, setzero)()) vector UNALIGNED;                          \
        const size_t whole = count - count % (sizeof(vector) / sizeof(type));                    \
        for (size_t i = 0; i < whole; i += sizeof(vector) / sizeof(type)) {                      \
            const vector a = *(const vector *)((const element *)left + i);                       \
            const vector b = *(const vector *)((const element *)right + i);                      \
            const vector either =                                                                \
                X86(isa, type, merge)(X86(isa, type, op)(a, b), X86(isa, type, op)(b, a));       \
            *(vector *)((element *)out + i) =                                                    \
                X86(isa, type, or)(either, UNORDERED_##isa(type, a, b));                         \
        }                                                                                        \
        for (size_t i = whole; i < count; i++)                                                   \
            ((element *)out)[i] =                                                                \
                op##imum_##type(((const element *)left)[i], ((const element *)right)[i]);        \
    }
#else
#define VECTOR_EXTREME(op, merge, isa, type) VECTOR(op, type, isa, type, op##imum_##type(a, b))
#endif

/* clang-format off */
#define ORDERED(make, name, isa, type) \
    make(min, name, isa, type, a < b ? a : b) \
    make(max, name, isa, type, a > b ? a : b)

/* Signed integers share these: the bits are the same, and unsigned arithmetic may wrap. */
#define UNSIGNED(make, name, isa, type)              \
    make(sum, name, isa, type, a + b)                \
    make(prod, name, isa, type, 1U * a * b)          \
    make(band, name, isa, type, a & b)               \
    make(bor, name, isa, type, a | b)                \
    make(bxor, name, isa, type, a ^ b)               \
    make(land, name, isa, type, (a != 0) & (b != 0)) \
    make(lor, name, isa, type, (a | b) != 0)         \
    make(lxor, name, isa, type, (a != 0) ^ (b != 0))

#define INTEGERS(bits, isa)                        \
    UNSIGNED(VECTOR, u##bits, isa, uint##bits##_t) \
    ORDERED(VECTOR, u##bits, isa, uint##bits##_t)  \
    ORDERED(VECTOR, i##bits, isa, int##bits##_t)

#define FLOATING(make, name, isa, type)                                                    \
    make(sum, name, isa, type, a + b)                                                      \
    make(prod, name, isa, type, a * b)                                                     \
    static void sum_complex_##name##_##isa(const void *left, const void *right, void *out, \
                                           size_t count)                                   \
    {                                                                                      \
        sum_##name##_##isa(left, right, out, 2 * count);                                   \
    }

#define VECTOR_FLOATING(type, isa)         \
    FLOATING(VECTOR, type, isa, type)      \
    VECTOR_EXTREME(min, or, isa, type)     \
    VECTOR_EXTREME(max, and, isa, type)

#define SCALAR_FLOATING(name, type)                          \
    FLOATING(SCALAR, name, baseline, type)                   \
    EXTREMES(name, type)                                     \
    SCALAR(min, name, baseline, type, minimum_##name(a, b))  \
    SCALAR(max, name, baseline, type, maximum_##name(a, b))
/* clang-format on */

#define COMPLEX_PRODUCT(name, type)                                                               \
    static void prod_complex_##name(const void *left, const void *right, void *out, size_t count) \
    {                                                                                             \
        typedef type part UNALIGNED;                                                              \
        for (size_t i = 0; i < 2 * count; i += 2) {                                               \
            const type a = ((const part *)left)[i], b = ((const part *)left)[i + 1];              \
            const type c = ((const part *)right)[i], d = ((const part *)right)[i + 1];            \
            ((part *)out)[i] = (type)(a * c - b * d);                                             \
            ((part *)out)[i + 1] = (type)(a * d + b * c);                                         \
        }                                                                                         \
    }

/* Members are written one by one, as the padding is not ours to touch. If neither value beats the
 * other, they are equal or one is a NaN. A NaN wins, and of two equals or two NaNs the lower index.
 */
#define LOCATE(name, pair, beats, extreme, lower, is_nan)                          \
    static void name(const void *left, const void *right, void *out, size_t count) \
    {                                                                              \
        typedef struct pair element __attribute__((aligned(1)));                   \
        const element *a = left, *b = right;                                       \
        for (element *result = out; count; count--, a++, b++, result++) {          \
            struct pair best;                                                      \
            if (a->value beats b->value)                                           \
                best = (struct pair){a->value, a->index};                          \
            else if (b->value beats a->value)                                      \
                best = (struct pair){b->value, b->index};                          \
            else                                                                   \
                best = (struct pair){extreme(a->value, b->value),                  \
                                     !is_nan(a->value) == !is_nan(b->value)        \
                                         ? lower(a->index, b->index)               \
                                     : is_nan(a->value) ? a->index                 \
                                                        : b->index};               \
            result->value = best.value;                                            \
            result->index = best.index;                                            \
        }                                                                          \
    }
#define EITHER(a, b) (a)
#define NEVER(value) false
#define LOWER(a, b) ((a) < (b) ? (a) : (b))
#define INTEGER_PAIR(name)                                      \
    LOCATE(minloc_##name, opal_##name, <, EITHER, LOWER, NEVER) \
    LOCATE(maxloc_##name, opal_##name, >, EITHER, LOWER, NEVER)
#define FLOATING_PAIR(name, value, lower)                                \
    LOCATE(minloc_##name, opal_##name, <, minimum_##value, lower, isnan) \
    LOCATE(maxloc_##name, opal_##name, >, maximum_##value, lower, isnan)

#define VECTOR_KERNELS(isa)     \
    INTEGERS(8, isa)            \
    INTEGERS(16, isa)           \
    INTEGERS(32, isa)           \
    INTEGERS(64, isa)           \
    VECTOR_FLOATING(float, isa) \
    VECTOR_FLOATING(double, isa)

/* NOLINTEND(bugprone-macro-parentheses) */

BRANCHLESS_EXTREMES(float, uint32_t)
BRANCHLESS_EXTREMES(double, uint64_t)
VECTOR_KERNELS(baseline)
UNSIGNED(SCALAR, u128, baseline, opal_uint128)
ORDERED(SCALAR, i128, baseline, opal_int128)
SCALAR_FLOATING(long_double, long double)
SCALAR_FLOATING(quad, opal_quad)
COMPLEX_PRODUCT(float, float)
COMPLEX_PRODUCT(double, double)
COMPLEX_PRODUCT(long_double, long double)
COMPLEX_PRODUCT(quad, opal_quad)
INTEGER_PAIR(int16_int)
INTEGER_PAIR(int32_int)
INTEGER_PAIR(int64_int)
FLOATING_PAIR(float_int, float, LOWER)
FLOATING_PAIR(double_int, double, LOWER)
FLOATING_PAIR(long_double_int, long_double, LOWER)
FLOATING_PAIR(float_float, float, minimum_float)
FLOATING_PAIR(double_double, double, minimum_double)

#define ORDERED_ROW(name, isa) [OPAL_MIN] = min_##name##_##isa, [OPAL_MAX] = max_##name##_##isa
#define INTEGER_ROW(primitive, sign, bits, isa)                                            \
    [primitive] = {[OPAL_SUM] = sum_u##bits##_##isa,   [OPAL_PROD] = prod_u##bits##_##isa, \
                   [OPAL_BAND] = band_u##bits##_##isa, [OPAL_BOR] = bor_u##bits##_##isa,   \
                   [OPAL_BXOR] = bxor_u##bits##_##isa, [OPAL_LAND] = land_u##bits##_##isa, \
                   [OPAL_LOR] = lor_u##bits##_##isa,   [OPAL_LXOR] = lxor_u##bits##_##isa, \
                   ORDERED_ROW(sign##bits, isa)},
#define INTEGER_ROWS(bits, isa) \
    INTEGER_ROW(OPAL_INT##bits, i, bits, isa) INTEGER_ROW(OPAL_UINT##bits, u, bits, isa)
#define FLOATING_ROWS(primitive, name, isa)                  \
    [OPAL_##primitive] = {[OPAL_SUM] = sum_##name##_##isa,   \
                          [OPAL_PROD] = prod_##name##_##isa, \
                          ORDERED_ROW(name, isa)},           \
    [OPAL_COMPLEX_##                                         \
        primitive] = {[OPAL_SUM] = sum_complex_##name##_##isa, [OPAL_PROD] = prod_complex_##name},
#define PAIR_ROW(primitive, name) \
    [primitive] = {[OPAL_MINLOC] = minloc_##name, [OPAL_MAXLOC] = maxloc_##name},

#if OPAL_HAVE_HALF
SCALAR_FLOATING(half, opal_half)
COMPLEX_PRODUCT(half, opal_half)
#define HALF_ROWS FLOATING_ROWS(HALF, half, baseline)
#else
#define HALF_ROWS
#endif

#define ROWS(isa)                                     \
    INTEGER_ROWS(8, isa)                              \
    INTEGER_ROWS(16, isa)                             \
    INTEGER_ROWS(32, isa)                             \
    INTEGER_ROWS(64, isa)                             \
    INTEGER_ROW(OPAL_INT128, i, 128, baseline)        \
    FLOATING_ROWS(FLOAT, float, isa)                  \
    FLOATING_ROWS(DOUBLE, double, isa)                \
    FLOATING_ROWS(LONG_DOUBLE, long_double, baseline) \
    FLOATING_ROWS(QUAD, quad, baseline)               \
    PAIR_ROW(OPAL_INT16_INT, int16_int)               \
    PAIR_ROW(OPAL_INT32_INT, int32_int)               \
    PAIR_ROW(OPAL_INT64_INT, int64_int)               \
    PAIR_ROW(OPAL_FLOAT_INT, float_int)               \
    PAIR_ROW(OPAL_DOUBLE_INT, double_int)             \
    PAIR_ROW(OPAL_LONG_DOUBLE_INT, long_double_int)   \
    PAIR_ROW(OPAL_FLOAT_FLOAT, float_float)           \
    PAIR_ROW(OPAL_DOUBLE_DOUBLE, double_double)       \
    HALF_ROWS

const struct opal_kernels opal_baseline_kernels = {{ROWS(baseline)}};

#if defined(__x86_64__)

VECTOR_KERNELS(avx2)
static const struct opal_kernels avx2_kernels = {{ROWS(avx2)}};

/* __builtin_cpu_supports would bring a constructor into the library. */
static bool has_avx2(void)
{
    enum { SAVES_XMM_AND_YMM = 6 };
    unsigned a, b, c, d;
    __cpuid(1, a, b, c, d);
    if (!(c & bit_OSXSAVE) || !(c & bit_AVX))
        return false;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & SAVES_XMM_AND_YMM) != SAVES_XMM_AND_YMM)
        return false;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}

const struct opal_kernels *opal_best_kernels(void)
{
    return has_avx2() ? &avx2_kernels : &opal_baseline_kernels;
}

#else

const struct opal_kernels *opal_best_kernels(void)
{
    return &opal_baseline_kernels;
}

#endif
