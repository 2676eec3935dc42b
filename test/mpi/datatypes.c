/* MPI's datatypes against the standard's definition: a list of elements and their displacements. */
#include <limits.h>

#include "test/mpi/seeded.h"

enum { ELEMENTS_MAX = 4096, LIST_MAX = 4, ROUNDS = 3000 };

struct typemap {
    MPI_Datatype type;
    int count;
    struct {
        MPI_Aint at;
        int size;
    } elements[ELEMENTS_MAX];
    bool is_marked; /* `lb` and `ub` were set outright */
    MPI_Aint lb, ub;
};

static MPI_Aint extent_of(const struct typemap *map)
{
    return map->ub - map->lb;
}

static void add_items(struct typemap *map, const struct typemap *item, MPI_Aint at, int items)
{
    for (; items; items--, at += extent_of(item)) {
        const bool is_first = item->is_marked ? !map->is_marked : map->count == 0;
        if (item->is_marked || (item->count && !map->is_marked)) {
            map->lb = is_first || at + item->lb < map->lb ? at + item->lb : map->lb;
            map->ub = is_first || at + item->ub > map->ub ? at + item->ub : map->ub;
            map->is_marked = item->is_marked;
        }
        CHECK(map->count + item->count <= ELEMENTS_MAX);
        for (int i = 0; i < item->count; i++, map->count++) {
            map->elements[map->count] = item->elements[i];
            map->elements[map->count].at += at;
        }
    }
}

static void mark(struct typemap *map, MPI_Aint lb, MPI_Aint extent)
{
    map->is_marked = true;
    map->lb = lb;
    map->ub = lb + extent;
}

static void drop(struct typemap *map)
{
    int integers, addresses, types, combiner;
    MPI_Type_get_envelope(map->type, &integers, &addresses, &types, &combiner);
    if (combiner != MPI_COMBINER_NAMED)
        MPI_Type_free(&map->type);
    free(map);
}

static struct typemap *pick_type(int depth);

static void pick_struct(struct typemap *map, int depth)
{
    const int count = random_below(LIST_MAX);
    struct typemap *parts[LIST_MAX];
    int lengths[LIST_MAX], alignment = 1;
    MPI_Aint displacements[LIST_MAX];
    MPI_Datatype types[LIST_MAX];
    for (int i = 0; i < count; i++) {
        parts[i] = pick_type(depth - 1);
        types[i] = parts[i]->type;
        lengths[i] = random_below(3);
        displacements[i] = random_below(200) - 50;
        add_items(map, parts[i], displacements[i], lengths[i]);
    }
    MPI_Type_create_struct(count, lengths, displacements, types, &map->type);
    for (int i = 0; i < map->count; i++)
        alignment = map->elements[i].size > alignment ? map->elements[i].size : alignment;
    while (!map->is_marked && extent_of(map) % alignment)
        map->ub++;
    for (int i = 0; i < count; i++)
        drop(parts[i]);
}

static void pick_list(struct typemap *map, const struct typemap *old)
{
    const int form = random_below(6), count = random_below(LIST_MAX), stride = random_below(13) - 4;
    const bool is_in_bytes = form % 2, is_vector = form < 2, is_uniform = form < 4;
    int lengths[LIST_MAX] = {random_below(4)}, displacements[LIST_MAX];
    MPI_Aint bytes[LIST_MAX];
    for (int i = 0; i < count; i++) {
        lengths[i] = is_uniform ? lengths[0] : random_below(4);
        bytes[i] = displacements[i] = is_vector ? i * stride : random_below(40) - 10;
        add_items(map, old, bytes[i] * (is_in_bytes ? 1 : extent_of(old)), lengths[i]);
    }
    if (form == 0)
        MPI_Type_vector(count, lengths[0], stride, old->type, &map->type);
    else if (form == 1)
        MPI_Type_create_hvector(count, lengths[0], stride, old->type, &map->type);
    else if (form == 2)
        MPI_Type_create_indexed_block(count, lengths[0], displacements, old->type, &map->type);
    else if (form == 3)
        MPI_Type_create_hindexed_block(count, lengths[0], bytes, old->type, &map->type);
    else if (form == 4)
        MPI_Type_indexed(count, lengths, displacements, old->type, &map->type);
    else
        MPI_Type_create_hindexed(count, lengths, bytes, old->type, &map->type);
}

/* A subarray or a distributed array of two dimensions, by asking of each cell whether it belongs.
 */
static void pick_array(struct typemap *map, const struct typemap *old)
{
    const bool is_darray = random_below(2), is_c = random_below(2);
    int sizes[2], subsizes[2], starts[2], distributions[2], arguments[2], grid[2], blocks[2],
        places[2];
    for (int d = 0; d < 2; d++) {
        sizes[d] = 1 + random_below(d ? 7 : 2);
        starts[d] = random_below(sizes[d]);
        subsizes[d] = 1 + random_below(sizes[d] - starts[d]);
        distributions[d] = (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK,
                                   MPI_DISTRIBUTE_CYCLIC}[random_below(3)];
        grid[d] = distributions[d] == MPI_DISTRIBUTE_NONE ? 1 : 1 + random_below(3);
        places[d] = random_below(grid[d]);
        const int extra = random_below(3);
        blocks[d] =
            extra +
            (distributions[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[d] + grid[d] - 1) / grid[d]);
        arguments[d] = extra ? blocks[d] : MPI_DISTRIBUTE_DFLT_DARG;
    }
    for (int cell = 0; cell < sizes[0] * sizes[1]; cell++) {
        const int index[] = {is_c ? cell / sizes[1] : cell % sizes[0],
                             is_c ? cell % sizes[1] : cell / sizes[0]};
        bool belongs = true;
        for (int d = 0; d < 2; d++)
            belongs &= is_darray ? index[d] / blocks[d] % grid[d] == places[d]
                                 : index[d] >= starts[d] && index[d] < starts[d] + subsizes[d];
        add_items(map, old, cell * extent_of(old), belongs);
    }
    mark(map, 0, extent_of(old) * sizes[0] * sizes[1]);
    const int order = is_c ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    if (is_darray)
        MPI_Type_create_darray(grid[0] * grid[1], places[0] * grid[1] + places[1], 2, sizes,
                               distributions, arguments, grid, order, old->type, &map->type);
    else
        MPI_Type_create_subarray(2, sizes, subsizes, starts, order, old->type, &map->type);
}

static struct typemap *pick_type(int depth)
{
    const MPI_Datatype basics[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE};
    struct typemap *map = allocate(sizeof *map);
    const int form = random_below(9);
    if (depth == 0) {
        map->type = basics[form % 4];
        map->ub = map->elements[map->count++].size = 1 << form % 4;
        return map;
    }
    if (form < 2) {
        pick_struct(map, depth);
        return map;
    }
    struct typemap *old = pick_type(depth - 1);
    if (form < 5) {
        pick_list(map, old);
    } else if (form == 5) {
        pick_array(map, old);
    } else if (form == 6) {
        add_items(map, old, 0, 3);
        MPI_Type_contiguous(3, old->type, &map->type);
    } else if (form == 7) {
        add_items(map, old, 0, 1);
        MPI_Type_dup(old->type, &map->type);
    } else {
        add_items(map, old, 0, 1);
        mark(map, random_below(20) - 10, random_below(60) - 10);
        MPI_Type_create_resized(old->type, map->lb, extent_of(map), &map->type);
    }
    drop(old);
    return map;
}

/* Packs two items natively and in external32, which on these types only reverses each element. */
static void check_packing(const struct typemap *map, int size)
{
    enum { REACH = 1 << 22 };
    static unsigned char memory[2 * REACH], native[16 * ELEMENTS_MAX], external[16 * ELEMENTS_MAX];
    unsigned char *base = memory + REACH;
    const bool is_little_endian = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
    int position = 0, offset = 0;
    MPI_Aint external_position = 0;
    for (int i = 0; i < 2 * map->count; i++)
        for (int byte = 0; byte < 8; byte++)
            base[i / map->count * extent_of(map) + map->elements[i % map->count].at + byte] =
                (unsigned char)random_below(256);
    MPI_Pack(base, 2, map->type, native, sizeof native, &position, MPI_COMM_SELF);
    MPI_Pack_external("external32", base, 2, map->type, external, sizeof external,
                      &external_position);
    CHECK(position == 2 * size && external_position == position);
    for (int i = 0; i < 2 * map->count; i++) {
        const unsigned char *element =
            base + i / map->count * extent_of(map) + map->elements[i % map->count].at;
        const int length = map->elements[i % map->count].size;
        MPI_Status status;
        int elements;
        for (int byte = 0; byte < length; byte++, offset++)
            CHECK(native[offset] == element[byte] &&
                  external[offset] == element[is_little_endian ? length - 1 - byte : byte]);
        MPI_Status_set_elements(&status, map->type, i + 1);
        MPI_Get_count(&status, MPI_BYTE, &elements);
        CHECK(elements == offset);
        MPI_Get_elements(&status, map->type, &elements);
        CHECK(elements == i + 1);
    }
}

static void constructors(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct typemap *map = pick_type(1 + round % 3);
        MPI_Aint lb, extent, low = map->count ? INT_MAX : 0, high = map->count ? INT_MIN : 0;
        int size, expected_size = 0;
        for (int i = 0; i < map->count; i++) {
            const MPI_Aint at = map->elements[i].at, end = at + map->elements[i].size;
            expected_size += map->elements[i].size;
            low = at < low ? at : low;
            high = end > high ? end : high;
        }
        MPI_Type_commit(&map->type);
        MPI_Type_size(map->type, &size);
        CHECK(size == expected_size);
        MPI_Type_get_extent(map->type, &lb, &extent);
        CHECK(lb == map->lb && extent == extent_of(map));
        MPI_Type_get_true_extent(map->type, &lb, &extent);
        CHECK(lb == low && extent == high - low);
        check_packing(map, size);
        drop(map);
    }
}

static void decoding(void)
{
    const MPI_Count huge = (MPI_Count)1 << 33;
    MPI_Datatype inner, outer, types[1];
    MPI_Count lengths[4], counts[3], size;
    MPI_Aint addresses[2];
    int combiner, integers[3];
    MPI_Type_create_hindexed(2, (int[]){3, 4}, (MPI_Aint[]){40, -8}, MPI_SHORT, &inner);
    MPI_Type_create_subarray_c(1, &huge, (MPI_Count[]){huge - 5}, (MPI_Count[]){2}, MPI_ORDER_C,
                               inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_size_c(outer, &size);
    MPI_Type_size(outer, integers);
    CHECK(size == 14 * (huge - 5) && integers[0] == MPI_UNDEFINED);
    MPI_Type_get_envelope_c(outer, &lengths[0], &lengths[1], &lengths[2], &lengths[3], &combiner);
    CHECK(combiner == MPI_COMBINER_SUBARRAY &&
          !memcmp(lengths, (MPI_Count[]){2, 0, 3, 1}, sizeof lengths));
    MPI_Type_get_contents_c(outer, 2, 0, 3, 1, integers, NULL, counts, types);
    CHECK(integers[0] == 1 && integers[1] == MPI_ORDER_C && counts[1] == huge - 5 &&
          counts[2] == 2);
    MPI_Type_free(&outer);
    inner = types[0];
    MPI_Type_get_contents(inner, 3, 2, 1, integers, addresses, types);
    CHECK(integers[0] == 2 && integers[2] == 4 && addresses[1] == -8 && types[0] == MPI_SHORT);
    MPI_Type_free(&inner);
}

static void external32(void)
{
    struct sample {
        long whole;
        long double real;
        float parts[2];
    } in = {-2, 1.5L, {1, -2}}, out = {0};
    const unsigned char expected[28] = {0xff, 0xff, 0xff,        0xfe, 0x3f,
                                        0xff, 0x80, [20] = 0x3f, 0x80, [24] = 0xc0};
    unsigned char packed[sizeof expected];
    MPI_Datatype type;
    MPI_Aint position = 0, size;
    MPI_Type_create_struct(
        3, (int[]){1, 1, 1},
        (MPI_Aint[]){0, offsetof(struct sample, real), offsetof(struct sample, parts)},
        (MPI_Datatype[]){MPI_LONG, MPI_LONG_DOUBLE, MPI_C_FLOAT_COMPLEX}, &type);
    MPI_Type_commit(&type);
    MPI_Pack_external_size("external32", 1, type, &size);
    MPI_Pack_external("external32", &in, 1, type, packed, sizeof packed, &position);
    CHECK(size == sizeof expected && !memcmp(packed, expected, sizeof expected));
    MPI_Unpack_external("external32", packed, size, &(MPI_Aint){0}, &out, 1, type);
    CHECK(out.whole == -2 && out.real == 1.5L && out.parts[0] == 1 && out.parts[1] == -2);
    MPI_Type_free(&type);
}

static void fortran_types(void)
{
    MPI_Datatype type, again;
    double sum = 1;
    int arguments[2], size;
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &type);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &again);
    MPI_Type_get_contents(type, 2, 0, 0, arguments, NULL, NULL);
    MPI_Reduce_local(&(double){2}, &sum, 1, type, MPI_SUM);
    CHECK(type == again && arguments[0] == 7 && arguments[1] == MPI_UNDEFINED && sum == 3);
    MPI_Type_create_f90_integer(10, &type);
    MPI_Type_get_contents(type, 1, 0, 0, arguments, NULL, NULL);
    MPI_Type_size(type, &size);
    CHECK(arguments[0] == 10 && size == 8);
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type);
    CHECK(type == MPI_COMPLEX16);
    MPI_Type_get_value_index(MPI_SHORT, MPI_INT, &type);
    CHECK(type == MPI_SHORT_INT);
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
static void subtract(void *in, void *inout, MPI_Count *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_INT);
    for (MPI_Count i = 0; i < *count; i++)
        ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

static void operations(void)
{
    int values[3] = {1, 2, 3}, commutes;
    MPI_Datatype ends;
    MPI_Op op;
    MPI_Op_create_c(subtract, false, &op);
    MPI_Op_commutative(op, &commutes);
    MPI_Reduce_local((int[]){10, 20, 30}, values, 3, MPI_INT, op);
    CHECK(!commutes && values[0] == 9 && values[2] == 27);
    MPI_Op_free(&op);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Reduce_local((int[]){2, 2, 2}, values, 1, ends, MPI_PROD);
    CHECK(values[0] == 18 && values[1] == 18 && values[2] == 54);
    MPI_Type_free(&ends);
    /* Each predefined handle reaches the operation of its name. */
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_BAND,
                          MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    const int expected[][2] = {{18, 1}, {72, 0}, {6, 0}, {12, 1}, {4, 0},
                               {14, 1}, {10, 1}, {1, 0}, {1, 1},  {0, 1}};
    for (size_t i = 0; i < sizeof ops / sizeof(MPI_Op); i++) {
        int result[] = {12, 1};
        MPI_Reduce_local((int[]){6, 0}, result, 2, MPI_INT, ops[i]);
        CHECK(!memcmp(result, expected[i], sizeof result));
    }
}

static void errors(void)
{
    MPI_Datatype type = MPI_INT, stale;
    int one = 1, other = 0, position = 0;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_TYPE, MPI_Type_free(&type));
    FAILS(MPI_ERR_COUNT, MPI_Type_contiguous(-1, MPI_INT, &type));
    FAILS(MPI_ERR_TYPE, MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_contiguous_c(INT64_MAX / 2, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_indexed(1, (int[]){-1}, &one, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_indexed(1, &one, NULL, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_subarray(1, &one, &one, &one, MPI_ORDER_C, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_f90_real(99, 1, &type));
    FAILS(MPI_ERR_TRUNCATE, MPI_Pack(&one, 1, MPI_INT, &other, 3, &position, MPI_COMM_SELF));
    FAILS(MPI_ERR_UNSUPPORTED_DATAREP, MPI_Pack_external_size("xdr", 1, MPI_INT, &(MPI_Aint){0}));
    FAILS(MPI_ERR_OP, MPI_Reduce_local(&one, &other, 1, MPI_FLOAT, MPI_BAND));
    FAILS(MPI_ERR_OP, MPI_Reduce_local(&one, &other, 1, MPI_INT, MPI_REPLACE));
    CHECK(position == 0 && other == 0);
    CHECK(MPI_Type_contiguous(1, MPI_INT, &type) == MPI_SUCCESS);
    FAILS(MPI_ERR_TYPE, MPI_Pack(&one, 1, type, &other, 4, &position, MPI_COMM_SELF));
    stale = type;
    CHECK(MPI_Type_free(&type) == MPI_SUCCESS);
    FAILS(MPI_ERR_TYPE, MPI_Type_free(&stale));
}

/* At the limit a type works, and one level more is refused. Each level adds a word after a gap. */
static void nesting(void)
{
    enum { LIMIT = 512 };
    int words[2 * LIMIT + 1], packed[LIMIT + 1], position = 0;
    MPI_Datatype type = MPI_INT, outer;
    return_errors();
    for (int depth = 1; depth <= LIMIT; depth++, type = outer) {
        CHECK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 2 * depth * sizeof(int)},
                                     (MPI_Datatype[]){type, MPI_INT}, &outer) == MPI_SUCCESS);
        if (type != MPI_INT)
            MPI_Type_free(&type);
    }
    FAILS(MPI_ERR_TYPE, MPI_Type_dup(type, &outer));
    FAILS(MPI_ERR_TYPE, MPI_Type_contiguous(2, type, &outer));
    for (int i = 0; i < COUNT_OF(words); i++)
        words[i] = i;
    MPI_Type_commit(&type);
    CHECK(MPI_Pack(words, 1, type, packed, sizeof packed, &position, WORLD) == MPI_SUCCESS);
    for (int i = 0; i <= LIMIT; i++)
        CHECK(packed[i] == 2 * i);
    MPI_Type_free(&type);
}

/* 2^40 words with no regular pattern. The description must not grow with the data. */
static void doubling(void)
{
    enum { LEVELS = 40 };
    MPI_Datatype type = MPI_INT, outer;
    MPI_Aint lb, extent;
    MPI_Count bytes;
    for (int level = 1; level <= LEVELS; level++, type = outer) {
        MPI_Type_get_extent(type, &lb, &extent);
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, extent + 4 * level},
                               (MPI_Datatype[]){type, type}, &outer);
        if (type != MPI_INT)
            MPI_Type_free(&type);
    }
    MPI_Type_commit(&type);
    MPI_Type_size_c(type, &bytes);
    CHECK(bytes == (MPI_Count)sizeof(int) << LEVELS);
    MPI_Type_free(&type);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"constructors", constructors},
                                             {"decoding", decoding},
                                             {"external32", external32},
                                             {"fortran_types", fortran_types},
                                             {"operations", operations},
                                             {"errors", errors},
                                             {"nesting", nesting},
                                             {"doubling", doubling},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
