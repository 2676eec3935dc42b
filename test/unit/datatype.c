/* Layouts against a list of every byte's offset, and reductions against plain C. */
#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "opal/datatype/kernels.h"

#include <cmocka.h>

enum { BYTES_MAX = 6000, ROUNDS = 1500, ITEMS_MAX = 9 };

static uint64_t seed = 1;

static size_t below(size_t limit)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(seed >> 33) % limit;
}

static unsigned char *random_bytes(size_t count)
{
    unsigned char *bytes = malloc(count + 1);
    if (!bytes)
        abort();
    for (size_t i = 0; i < count; i++)
        bytes[i] = (unsigned char)below(256);
    return bytes;
}

struct model {
    const struct opal_datatype *type;
    size_t size;
    ptrdiff_t offsets[BYTES_MAX];
};

static void pick_primitive(struct model *model)
{
    model->type = opal_datatype_of(below(OPAL_PRIMITIVES));
    model->size = model->type->size;
    for (size_t i = 0; i < model->size; i++)
        model->offsets[i] =
            (ptrdiff_t)i + (model->type->primitive == OPAL_INT16_INT && i >= 2 ? 2 : 0);
}

/* Many blocks, in a shuffled order or not, of one length or of several. Returns where they end. */
static ptrdiff_t add_blocks(struct opal_datatype *type, struct model *model,
                            const struct model *part, ptrdiff_t end)
{
    enum { BLOCKS_MAX = 40 };
    int64_t starts[BLOCKS_MAX], lengths[BLOCKS_MAX];
    const ptrdiff_t extent = part->type->extent, pitch = labs(extent);
    const size_t longest = 1 + below(below(3) ? 3 : 30), gaps = 1 + below(3);
    const bool is_uniform = below(2), is_shuffled = below(2);
    size_t count = 0;
    for (size_t size = model->size, wanted = below(BLOCKS_MAX); count < wanted; count++) {
        lengths[count] = (int64_t)(is_uniform ? longest : below(longest + 1));
        if ((size += (size_t)lengths[count] * part->size) > BYTES_MAX)
            break;
        starts[count] = end - part->type->true_lb + (extent < 0 ? pitch * (lengths[count] - 1) : 0);
        end += pitch * lengths[count] + 4 * (ptrdiff_t)(gaps == 2 ? 1 : below(gaps));
        const size_t other = is_shuffled ? below(count + 1) : count;
        const int64_t start = starts[other], length = lengths[other];
        starts[other] = starts[count];
        lengths[other] = lengths[count];
        starts[count] = start;
        lengths[count] = length;
    }
    const struct opal_blocks blocks = {count, starts, is_uniform && below(2) ? NULL : lengths, 1,
                                       longest};
    assert_int_equal(opal_datatype_append_blocks(type, part->type, &blocks), WEFT_OK);
    for (size_t block = 0; block < count; block++)
        for (size_t i = 0; i < (size_t)lengths[block] * part->size; i++)
            model->offsets[model->size++] = starts[block] + (ptrdiff_t)(i / part->size) * extent +
                                            part->offsets[i % part->size];
    return end;
}

/* Parts never overlap, though they may come in either order, and they often touch. */
static void pick_type(struct model *model, int depth)
{
    if (depth == 0 || below(6) == 0) {
        pick_primitive(model);
        return;
    }
    struct opal_datatype *type = opal_datatype_create();
    struct model part;
    ptrdiff_t end = -(ptrdiff_t)below(50);
    model->size = 0;
    pick_type(&part, depth - 1);
    for (size_t parts = 1 + below(below(3) ? 3 : 14); parts; parts--) {
        const size_t count = opal_min(below(3) ? below(3) : below(80),
                                      (BYTES_MAX - model->size) / opal_max(part.size, 1));
        const ptrdiff_t pitch = part.type->true_extent + (below(2) ? 0 : (ptrdiff_t)below(9));
        const ptrdiff_t stride = below(4) ? pitch : -pitch;
        const ptrdiff_t first =
            end - part.type->true_lb + (stride < 0 ? pitch * ((ptrdiff_t)count - 1) : 0);
        assert_int_equal(opal_datatype_append(type, part.type, first, count, stride), WEFT_OK);
        for (size_t i = 0; i < count * part.size; i++)
            model->offsets[model->size++] =
                first + (ptrdiff_t)(i / part.size) * stride + part.offsets[i % part.size];
        end += pitch * (ptrdiff_t)count + (below(2) ? 0 : 8);
        if (below(4) == 0)
            end = add_blocks(type, model, &part, end);
        if (below(3) == 0) {
            opal_datatype_release(part.type);
            pick_type(&part, depth - 1);
        }
    }
    opal_datatype_release(part.type);
    const ptrdiff_t extent = type->true_extent + (ptrdiff_t)below(2) * 4;
    assert_int_equal(opal_datatype_resize(type, 0, below(4) ? extent : -extent), WEFT_OK);
    opal_datatype_commit(type);
    model->type = type;
}

static ptrdiff_t offset_of(const struct model *model, size_t packed)
{
    return (ptrdiff_t)(packed / model->size) * model->type->extent +
           model->offsets[packed % model->size];
}

struct trail {
    const struct model *model;
    size_t packed;
    ptrdiff_t shift;
};

static bool follow(void *argument, const struct opal_run *run)
{
    struct trail *trail = argument;
    for (size_t i = 0; i < run->count * run->length; i++)
        if (trail->shift + run->offset + (ptrdiff_t)(i / run->length) * run->stride +
                (ptrdiff_t)(i % run->length) !=
            offset_of(trail->model, trail->packed++))
            return false;
    return true;
}

static void check_slice(const struct model *model, size_t items, bool is_whole)
{
    ptrdiff_t lowest;
    const size_t span = opal_datatype_span(model->type, items, &lowest),
                 bytes = items * model->size;
    const size_t offset = is_whole ? 0 : below(bytes),
                 length = is_whole ? bytes : below(bytes - offset + 1);
    unsigned char *memory = random_bytes(span), *packed = random_bytes(length),
                  *copy = calloc(1, span + 1), *expected = calloc(1, span + 1);
    char *base = opal_displace(memory, -lowest);
    const struct opal_buffer from = opal_buffer_of(base, items, model->type);
    const struct opal_buffer to = opal_buffer_of(opal_displace(copy, -lowest), items, model->type);
    size_t wrong = 0;
    opal_buffer_pack(&from, offset, packed, length);
    for (size_t i = 0; i < length; i++) {
        const ptrdiff_t at = offset_of(model, offset + i) - lowest;
        wrong += packed[i] != memory[at];
        expected[at] = memory[at];
    }
    assert_int_equal(wrong, 0);
    if (is_whole)
        opal_buffer_copy(&to, &from);
    else
        opal_buffer_unpack(&to, offset, packed, length);
    assert_int_equal(memcmp(copy, expected, span), 0);
    struct trail trail = {model, offset, (char *)from.base - base};
    assert_true(opal_buffer_walk(&from, offset, length, follow, &trail));
    assert_int_equal(trail.packed, offset + length);
    free(memory);
    free(packed);
    free(copy);
    free(expected);
}

static void random_types_move_the_right_bytes(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct model model;
        pick_type(&model, 1 + round % 4);
        assert_int_equal(model.type->size, model.size);
        for (int slice = 0; slice < 3 && model.size; slice++)
            check_slice(&model, 1 + below(model.size < 100 ? 150 : ITEMS_MAX), slice == 0);
        opal_datatype_release(model.type);
    }
}

static struct opal_datatype *repeat(const struct opal_datatype *part, size_t count,
                                    ptrdiff_t stride)
{
    struct opal_datatype *type = opal_datatype_create();
    assert_int_equal(opal_datatype_append(type, part, 0, count, stride), WEFT_OK);
    opal_datatype_commit(type);
    opal_datatype_release(part);
    return type;
}

static bool note_offset(void *offset, const struct opal_run *run)
{
    *(ptrdiff_t *)offset = run->offset;
    return true;
}

static void nested_repeats_stay_small_and_can_be_entered_anywhere(void **state)
{
    (void)state;
    const ptrdiff_t n = 10000;
    struct opal_datatype *cube =
        repeat(repeat(repeat(opal_datatype_of(OPAL_INT32), n, 8), n, 16 * n), n, 32 * n * n);
    const struct opal_buffer buffer = opal_buffer_of(NULL, 1, cube);
    ptrdiff_t offset = 0;
    assert_int_equal(cube->size, 4 * n * n * n);
    assert_int_equal(cube->step_count, 1);
    assert_int_equal(cube->depth, 2);
    opal_buffer_walk(&buffer, 4 * (9876 * n * n + 543 * n + 21) + 3, 1, note_offset, &offset);
    assert_int_equal(offset, 32 * n * n * 9876 + 16 * n * 543 + 168 + 3);
    opal_datatype_release(cube);
}

static void regular_parts_merge(void **state)
{
    (void)state;
    struct opal_datatype *dense = repeat(repeat(opal_datatype_of(OPAL_DOUBLE), 5, 8), 7, 40);
    struct opal_datatype *list = opal_datatype_create();
    assert_true(dense->is_dense);
    for (ptrdiff_t i = 0; i < 1000; i++)
        assert_int_equal(opal_datatype_append(list, dense, 300 * i, 1, 0), WEFT_OK);
    assert_int_equal(list->step_count, 1);
    opal_datatype_release(dense);
    opal_datatype_release(list);
}

static void scattered_items_make_one_step(void **state)
{
    (void)state;
    enum { COUNT = 1000 };
    int64_t starts[COUNT];
    for (int64_t i = 0; i < COUNT; i++)
        starts[i] = 5 - i * i;
    const struct opal_datatype *pair = opal_datatype_of(OPAL_INT16_INT);
    struct opal_blocks blocks = {COUNT, starts, NULL, 2 * pair->extent, 2};
    struct opal_datatype *list = opal_datatype_create();
    assert_int_equal(opal_datatype_append_blocks(list, pair, &blocks), WEFT_OK);
    assert_int_equal(list->step_count, 1);
    assert_int_equal(list->lb, starts[COUNT - 1] * blocks.unit);
    assert_int_equal(list->lb + list->extent, 6 * blocks.unit);
    starts[COUNT / 2] = INT64_MAX / 8;
    assert_int_equal(opal_datatype_append_blocks(list, pair, &blocks), WEFT_ERR_LIMIT);
    opal_datatype_release(list);
}

static void limits_are_errors(void **state)
{
    (void)state;
    const struct opal_datatype *byte = opal_datatype_of(OPAL_BYTE), *inner = byte;
    struct opal_datatype *type = opal_datatype_create();
    assert_int_equal(
        opal_datatype_append(type, opal_datatype_of(OPAL_INT64), 0, PTRDIFF_MAX / 4, 0),
        WEFT_ERR_LIMIT);
    assert_int_equal(opal_datatype_append(type, byte, 0, 3, PTRDIFF_MAX / 2 + 1), WEFT_ERR_LIMIT);
    assert_int_equal(opal_datatype_resize(type, 1, PTRDIFF_MAX), WEFT_ERR_LIMIT);
    opal_datatype_release(type);
    for (weft_status status = WEFT_OK; status == WEFT_OK; inner = type) {
        type = opal_datatype_create();
        for (ptrdiff_t length = 1; length < 10; length++)
            assert_int_equal(opal_datatype_append(type, byte, 20 * length, length, 1), WEFT_OK);
        status = opal_datatype_append(type, inner, 200, 1, 0);
        assert_int_equal(status, inner->depth < OPAL_DATATYPE_DEPTH_MAX ? WEFT_OK : WEFT_ERR_LIMIT);
        opal_datatype_commit(type);
        opal_datatype_release(inner);
    }
    opal_datatype_release(type);
}

/* Reductions. Operands are small whole numbers, on which every type is exact. */

enum { ELEMENTS = 131 };

static int expected_of(enum opal_op_kind kind, int a, int b)
{
    const int results[] = {
        [OPAL_SUM] = a + b,         [OPAL_PROD] = a * b,  [OPAL_MIN] = a < b ? a : b,
        [OPAL_MAX] = a < b ? b : a, [OPAL_BAND] = a & b,  [OPAL_BOR] = a | b,
        [OPAL_BXOR] = a ^ b,        [OPAL_LAND] = a && b, [OPAL_LOR] = a || b,
        [OPAL_LXOR] = !a != !b};
    return results[kind];
}

static void put_number(enum opal_primitive primitive, unsigned char *at, int number)
{
#define CASE(name, type)                                 \
    case name:                                           \
        memcpy(at, &(type){(type)number}, sizeof(type)); \
        return
    switch (primitive) {
        CASE(OPAL_INT8, int8_t);
        CASE(OPAL_INT16, int16_t);
        CASE(OPAL_INT32, int32_t);
        CASE(OPAL_INT64, int64_t);
        CASE(OPAL_INT128, opal_int128);
        CASE(OPAL_HALF, opal_half);
        CASE(OPAL_FLOAT, float);
        CASE(OPAL_DOUBLE, double);
        CASE(OPAL_LONG_DOUBLE, long double);
        CASE(OPAL_QUAD, opal_quad);
    default:
        put_number(primitive - OPAL_UINT8 + OPAL_INT8, at, number);
    }
}

/* A long double has padding, and a product may be minus zero. */
static bool holds_number(enum opal_primitive primitive, const unsigned char *at, int number)
{
    unsigned char expected[sizeof(opal_int128)];
#define FLOATING(name, type) \
    if (primitive == (name)) \
    return *(type *)memcpy(&(type){0}, at, sizeof(type)) == (type)number
    FLOATING(OPAL_HALF, opal_half);
    FLOATING(OPAL_FLOAT, float);
    FLOATING(OPAL_DOUBLE, double);
    FLOATING(OPAL_LONG_DOUBLE, long double);
    FLOATING(OPAL_QUAD, opal_quad);
    put_number(primitive, expected, number);
    return memcmp(expected, at, opal_datatype_of(primitive)->size) == 0;
}

static void check_kernel(opal_kernel *kernel, enum opal_op_kind kind, enum opal_primitive primitive,
                         size_t count)
{
    const bool is_complex = primitive >= OPAL_COMPLEX_HALF;
    const enum opal_primitive scalar =
        is_complex ? primitive - OPAL_COMPLEX_HALF + OPAL_HALF : primitive;
    const size_t size = opal_datatype_of(scalar)->size, scalars = is_complex ? 2 * count : count;
    /* As unsigned, the negative operands are the large ones. */
    const int bias =
        scalar >= OPAL_UINT8 && scalar <= OPAL_UINT64 && (kind == OPAL_MIN || kind == OPAL_MAX)
            ? 0xff
            : -1;
    static unsigned char storage[3][2 * ELEMENTS * 16 + 17];
    unsigned char *left = storage[0] + 1, *right = storage[1] + 1, *out = storage[below(3)] + 1;
    int a[2 * ELEMENTS + 1], b[2 * ELEMENTS + 1];
    for (size_t i = 0; i < scalars; i++) {
        put_number(scalar, left + i * size, a[i] = (int)below(15) - 7);
        put_number(scalar, right + i * size, b[i] = (int)below(15) - 7);
    }
    put_number(scalar, out + scalars * size, 99);
    kernel(left, right, out, count);
    for (size_t i = 0; i < scalars; i++) {
        int expected = expected_of(kind, a[i], b[i]);
        if (bias > 0)
            expected = expected_of(kind, a[i] & bias, b[i] & bias) == (a[i] & bias) ? a[i] : b[i];
        if (is_complex && kind == OPAL_PROD)
            expected =
                i % 2 ? a[i - 1] * b[i] + a[i] * b[i - 1] : a[i] * b[i] - a[i + 1] * b[i + 1];
        if (!holds_number(scalar, out + i * size, expected))
            fail_msg("operation %d on primitive %d: element %zu of %zu", kind, primitive, i, count);
    }
    assert_true(holds_number(scalar, out + scalars * size, 99));
}

static void every_kernel_agrees_with_c(void **state)
{
    (void)state;
    const struct opal_kernels *const sets[] = {&opal_baseline_kernels, opal_best_kernels()};
    size_t checked = 0;
    for (size_t set = 0; set < 2; set++)
        for (enum opal_primitive primitive = 0; primitive <= OPAL_COMPLEX_QUAD; primitive++)
            for (enum opal_op_kind kind = 0; kind < OPAL_MINLOC; kind++) {
                opal_kernel *kernel = sets[set]->of[primitive][kind];
                checked += kernel != NULL;
                for (size_t count = 0; kernel && count <= ELEMENTS; count += 1 + count / 8)
                    check_kernel(kernel, kind, primitive, count);
            }
    assert_int_equal(checked, 2 * (9 * 10 + (4 + OPAL_HAVE_HALF) * (4 + 2)));
}

/* In rising order, and then NaNs that differ in sign and payload. */
enum { NUMBERS = 6, SPECIALS = 9 };

static void put_special(enum opal_primitive primitive, unsigned char *at, size_t which)
{
    const double specials[SPECIALS] = {
        -INFINITY, -1.5, -0.0, 0.0, 3, INFINITY, NAN, -NAN, __builtin_nan("0x5000000000000")};
    const size_t size = opal_datatype_of(primitive)->size;
    memset(at, 0, size);
#define SPECIAL(name, type)                    \
    if (primitive == (name))                   \
    memcpy(at, &(type){(type)specials[which]}, \
           (name) == OPAL_LONG_DOUBLE && LDBL_MANT_DIG == 64 ? 10 : size)
    SPECIAL(OPAL_HALF, opal_half);
    SPECIAL(OPAL_FLOAT, float);
    SPECIAL(OPAL_DOUBLE, double);
    SPECIAL(OPAL_LONG_DOUBLE, long double);
    SPECIAL(OPAL_QUAD, opal_quad);
}

static bool holds_nan(enum opal_primitive primitive, const unsigned char *at)
{
#define IS_NAN(name, type)   \
    if (primitive == (name)) \
    return isnan((double)*(type *)memcpy(&(type){0}, at, sizeof(type)))
    IS_NAN(OPAL_HALF, opal_half);
    IS_NAN(OPAL_FLOAT, float);
    IS_NAN(OPAL_DOUBLE, double);
    IS_NAN(OPAL_LONG_DOUBLE, long double);
    IS_NAN(OPAL_QUAD, opal_quad);
    return false;
}

/* `nan` is the NaN that the type's kernels have given so far; it starts as zeros. */
static void check_extreme(enum opal_primitive primitive, const unsigned char *at, bool is_max,
                          size_t a, size_t b, unsigned char *nan)
{
    unsigned char number[16];
    const size_t size = opal_datatype_of(primitive)->size;
    if (a < NUMBERS && b < NUMBERS) {
        put_special(primitive, number, is_max ? opal_max(a, b) : opal_min(a, b));
        assert_memory_equal(at, number, size);
        return;
    }
    assert_true(holds_nan(primitive, at));
    if (!holds_nan(primitive, nan))
        memcpy(nan, at, size);
    assert_memory_equal(at, nan, size);
}

/* Every pair comes at every place, in vectors and after them. */
static void check_extremes(opal_kernel *kernel, enum opal_primitive primitive, bool is_max,
                           unsigned char *nan)
{
    enum { LONGEST = 19 };
    const size_t size = opal_datatype_of(primitive)->size;
    unsigned char left[LONGEST * 16 + 1], right[LONGEST * 16 + 1];
    for (size_t count = 1; count <= LONGEST; count++)
        for (size_t first = 0; first < (size_t)SPECIALS * SPECIALS; first++) {
            for (size_t i = 0; i < count; i++) {
                put_special(primitive, left + 1 + i * size, (first + i) / SPECIALS % SPECIALS);
                put_special(primitive, right + 1 + i * size, (first + i) % SPECIALS);
            }
            kernel(left + 1, right + 1, right + 1, count);
            for (size_t i = 0; i < count; i++)
                check_extreme(primitive, right + 1 + i * size, is_max,
                              (first + i) / SPECIALS % SPECIALS, (first + i) % SPECIALS, nan);
        }
}

static void a_nan_wins_and_zeros_have_an_order(void **state)
{
    (void)state;
    const struct opal_kernels *const sets[] = {&opal_baseline_kernels, opal_best_kernels()};
    for (enum opal_primitive primitive = OPAL_FLOAT - OPAL_HAVE_HALF; primitive <= OPAL_QUAD;
         primitive++) {
        unsigned char nan[16] = {0};
        for (size_t i = 0; i < 4; i++)
            check_extremes(sets[i / 2]->of[primitive][i % 2 ? OPAL_MAX : OPAL_MIN], primitive,
                           i % 2, nan);
    }
}

/* Specials that tie have the same grade, and a higher grade wins. */
static int grade_of(size_t which, bool is_max)
{
    static const int values[NUMBERS] = {-2, -1, 0, 0, 1, 2};
    return which >= NUMBERS ? 3 : is_max ? values[which] : -values[which];
}

static void check_locations(enum opal_primitive pair, enum opal_primitive value,
                            enum opal_primitive index, bool is_max)
{
    const size_t index_at = opal_datatype_of(value)->size;
    unsigned char nan[16] = {0}, left[32], right[32];
    for (size_t i = 0; i < (size_t)SPECIALS * SPECIALS * 3; i++) {
        const size_t a = i / 3 / SPECIALS, b = i / 3 % SPECIALS;
        const int here = 4 + (int)(i % 3), there = 5;
        put_special(value, left, a);
        put_number(index, left + index_at, here);
        put_special(value, right, b);
        put_number(index, right + index_at, there);
        opal_op_reduce(opal_op_of(is_max ? OPAL_MAXLOC : OPAL_MINLOC), left, right, 1,
                       opal_datatype_of(pair));
        check_extreme(value, right, is_max, a, b, nan);
        const int lead = grade_of(a, is_max) - grade_of(b, is_max);
        assert_true(holds_number(index, right + index_at,
                                 lead > 0 || (lead == 0 && here < there) ? here : there));
    }
}

static void the_first_nan_is_the_location(void **state)
{
    (void)state;
    for (int is_max = 0; is_max < 2; is_max++) {
        check_locations(OPAL_FLOAT_INT, OPAL_FLOAT, OPAL_INT32, is_max);
        check_locations(OPAL_DOUBLE_INT, OPAL_DOUBLE, OPAL_INT32, is_max);
        check_locations(OPAL_LONG_DOUBLE_INT, OPAL_LONG_DOUBLE, OPAL_INT32, is_max);
        check_locations(OPAL_FLOAT_FLOAT, OPAL_FLOAT, OPAL_FLOAT, is_max);
        check_locations(OPAL_DOUBLE_DOUBLE, OPAL_DOUBLE, OPAL_DOUBLE, is_max);
    }
}

static void locations_take_the_lower_index_and_spare_the_padding(void **state)
{
    (void)state;
    const struct opal_datatype *pair = opal_datatype_of(OPAL_INT16_INT);
    struct opal_datatype *alternate = repeat(pair, 2, 16);
    const struct opal_int16_int in[3] = {{5, 1}, {3, 9}, {-4, 7}};
    struct opal_int16_int inout[3];
    memset(inout, 0x55, sizeof inout);
    for (int i = 0; i < 3; i++) {
        inout[i].value = 5;
        inout[i].index = 2;
    }
    opal_op_reduce(opal_op_of(OPAL_MINLOC), in, inout, 1, alternate);
    assert_true(inout[0].index == 1 && inout[1].index == 2 && inout[2].index == 7 &&
                inout[2].value == -4);
    inout[0].index = 0;
    opal_op_reduce(opal_op_of(OPAL_MAXLOC), in, inout, 3, pair);
    assert_true(inout[0].index == 0 && inout[1].index == 2 && inout[1].value == 5);
    for (int i = 0; i < 3; i++)
        assert_int_equal(((unsigned char *)&inout[i])[2], 0x55);
    opal_datatype_release(alternate);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_types_move_the_right_bytes),
        cmocka_unit_test(nested_repeats_stay_small_and_can_be_entered_anywhere),
        cmocka_unit_test(regular_parts_merge),
        cmocka_unit_test(scattered_items_make_one_step),
        cmocka_unit_test(limits_are_errors),
        cmocka_unit_test(every_kernel_agrees_with_c),
        cmocka_unit_test(a_nan_wins_and_zeros_have_an_order),
        cmocka_unit_test(the_first_nan_is_the_location),
        cmocka_unit_test(locations_take_the_lower_index_and_spare_the_padding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
