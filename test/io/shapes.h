/* Random datatypes, each with a list of where its items lie that owes nothing to the library. */
#ifndef TEST_IO_SHAPES_H
#define TEST_IO_SHAPES_H

#include "test/mpi/seeded.h"

enum { MOST_BLOCKS = 6, MOST_COPIES = 256, MOST_ITEMS = 4096 };

/* Places and bounds are counted in items, which are all of one type. */
struct shape {
    MPI_Datatype type;
    long *places;
    long count, lower, extent;
};

static uint64_t random_state;

static inline uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

/* From 0 to limit - 1. All ranks draw the same series, so each knows what the others do. */
static inline int pick(long limit)
{
    return (int)(mix(random_state += 0x9e3779b97f4a7c15U) % (uint64_t)limit);
}

static inline bool one_in(int chances)
{
    return pick(chances) == 0;
}

/* Where an item lies when the shape is repeated without end. */
static inline long place_of(const struct shape *shape, long index)
{
    return index / shape->count * shape->extent + shape->places[index % shape->count];
}

static inline void shape_free(struct shape *shape)
{
    if (shape->type != MPI_DATATYPE_NULL)
        MPI_Type_free(&shape->type);
    free(shape->places);
}

static inline struct shape single_item(MPI_Datatype item)
{
    struct shape shape = {.places = allocate(sizeof(long)), .count = 1, .extent = 1};
    MPI_Type_dup(item, &shape.type);
    return shape;
}

/* Where a constructor puts the copies of the inner shape. */
struct copies {
    long starts[MOST_COPIES];
    int count;
    long extent; /* if the constructor sets one, with a lower bound of 0 */
};

static inline void add_block(struct copies *copies, long start, int length, long step)
{
    for (int i = 0; i < length; i++)
        copies->starts[copies->count++] = start + i * step;
}

static inline MPI_Datatype random_vector(const struct shape *inner, MPI_Aint item_bytes,
                                         bool ascending, struct copies *copies)
{
    MPI_Datatype type;
    const int count = 1 + pick(MOST_BLOCKS), length = 1 + pick(4);
    const int sign = !ascending && one_in(4) ? -1 : 1;
    long stride = sign * (length + pick(4)) * inner->extent;
    if (one_in(2)) {
        MPI_Type_vector(count, length, (int)(stride / inner->extent), inner->type, &type);
    } else {
        stride += sign * pick(3);
        MPI_Type_create_hvector(count, length, stride * item_bytes, inner->type, &type);
    }
    for (int i = 0; i < count; i++)
        add_block(copies, i * stride, length, inner->extent);
    return type;
}

static inline MPI_Datatype random_indexed(const struct shape *inner, MPI_Aint item_bytes,
                                          bool ascending, struct copies *copies)
{
    enum { INDEXED, HINDEXED, STRUCT, INDEXED_BLOCK, HINDEXED_BLOCK, KINDS };
    const int kind = pick(KINDS), count = 1 + pick(MOST_BLOCKS), common = 1 + pick(3);
    const bool backwards = !ascending && one_in(2);
    int lengths[MOST_BLOCKS], starts[MOST_BLOCKS], end = 0;
    MPI_Aint addresses[MOST_BLOCKS];
    MPI_Datatype types[MOST_BLOCKS], type;
    for (int i = 0; i < count; i++) {
        const int block = backwards ? count - 1 - i : i;
        lengths[block] = kind >= INDEXED_BLOCK || i == count / 2 ? common : pick(4);
        starts[block] = end + pick(3);
        end = starts[block] + lengths[block];
        addresses[block] = starts[block] * inner->extent * item_bytes;
        types[block] = inner->type;
    }
    for (int i = 0; i < count; i++)
        add_block(copies, starts[i] * inner->extent, lengths[i], inner->extent);
    if (kind == INDEXED)
        MPI_Type_indexed(count, lengths, starts, inner->type, &type);
    else if (kind == HINDEXED)
        MPI_Type_create_hindexed(count, lengths, addresses, inner->type, &type);
    else if (kind == STRUCT)
        MPI_Type_create_struct(count, lengths, addresses, types, &type);
    else if (kind == INDEXED_BLOCK)
        MPI_Type_create_indexed_block(count, common, starts, inner->type, &type);
    else
        MPI_Type_create_hindexed_block(count, common, addresses, inner->type, &type);
    return type;
}

static inline MPI_Datatype random_subarray(const struct shape *inner, struct copies *copies)
{
    int sizes[3], parts[3], starts[3];
    for (int d = 0; d < 3; d++) {
        sizes[d] = 1 + pick(5);
        parts[d] = 1 + pick(sizes[d]);
        starts[d] = pick(sizes[d] - parts[d] + 1);
    }
    const bool is_c = one_in(2);
    const int slow = is_c ? 0 : 2, fast = 2 - slow;
    for (long i = starts[slow]; i < starts[slow] + parts[slow]; i++)
        for (long j = starts[1]; j < starts[1] + parts[1]; j++)
            add_block(copies, ((i * sizes[1] + j) * sizes[fast] + starts[fast]) * inner->extent,
                      parts[fast], inner->extent);
    copies->extent = inner->extent * sizes[0] * sizes[1] * sizes[2];
    MPI_Datatype type;
    MPI_Type_create_subarray(3, sizes, parts, starts, is_c ? MPI_ORDER_C : MPI_ORDER_FORTRAN,
                             inner->type, &type);
    return type;
}

static inline MPI_Datatype random_darray(const struct shape *inner, struct copies *copies)
{
    const int owners = 1 + pick(3), owner = pick(owners), block = 1 + pick(3);
    const int size = owners * block + pick(12);
    for (int i = 0; i < size; i++)
        add_block(copies, i * inner->extent, i / block % owners == owner, 0);
    copies->extent = size * inner->extent;
    MPI_Datatype type;
    MPI_Type_create_darray(owners, owner, 1, &size, &(int){MPI_DISTRIBUTE_CYCLIC}, &block, &owners,
                           MPI_ORDER_C, inner->type, &type);
    return type;
}

/* Wraps a shape in one more constructor, and frees it. */
static inline struct shape wrap(struct shape inner, MPI_Aint item_bytes, bool ascending)
{
    struct copies copies = {0};
    struct shape outer = {0};
    switch (pick(8)) {
    case 0:
        add_block(&copies, 0, 1 + pick(5), inner.extent);
        MPI_Type_contiguous(copies.count, inner.type, &outer.type);
        break;
    case 1:
        add_block(&copies, 0, 1, 0);
        copies.extent = inner.extent + pick(one_in(8) ? 3000 : 4);
        MPI_Type_create_resized(inner.type, 0, copies.extent * item_bytes, &outer.type);
        break;
    case 2:
        outer.type = random_subarray(&inner, &copies);
        break;
    case 3:
        outer.type = random_darray(&inner, &copies);
        break;
    case 4:
    case 5:
        outer.type = random_vector(&inner, item_bytes, ascending, &copies);
        break;
    default:
        outer.type = random_indexed(&inner, item_bytes, ascending, &copies);
    }
    long least = copies.starts[0], most = least;
    outer.places = allocate((size_t)(copies.count * inner.count) * sizeof(long));
    for (int c = 0; c < copies.count; c++) {
        least = copies.starts[c] < least ? copies.starts[c] : least;
        most = copies.starts[c] > most ? copies.starts[c] : most;
        for (long i = 0; i < inner.count; i++)
            outer.places[outer.count++] = copies.starts[c] + inner.places[i];
    }
    outer.lower = copies.extent ? 0 : least + inner.lower;
    outer.extent = copies.extent ? copies.extent : most - least + inner.extent;
    shape_free(&inner);
    return outer;
}

/* No two items overlap, however often it is repeated. A view needs an ascending one. */
static inline struct shape random_shape(MPI_Datatype item, MPI_Aint item_bytes, bool ascending,
                                        long widest)
{
    for (;;) {
        struct shape shape = single_item(item);
        for (int depth = pick(4); depth > 0 && shape.count <= MOST_ITEMS; depth--)
            shape = wrap(shape, item_bytes, ascending);
        if (shape.extent <= widest) {
            MPI_Type_commit(&shape.type);
            return shape;
        }
        shape_free(&shape);
    }
}

/* Deals the runs of one tile among the ranks, at least one to each, and leaves some to nobody. */
static inline void deal_shapes(MPI_Datatype item, MPI_Aint item_bytes, struct shape shapes[])
{
    enum { MOST_RUNS = 64 };
    const int runs = ranks + pick(MOST_RUNS - ranks), longest = 1 + pick(8), turn = pick(ranks);
    const int takers = ranks + pick(2);
    int owners[MOST_RUNS], starts[MOST_RUNS + 1] = {0};
    for (int i = 0; i < runs; i++) {
        owners[i] = i < ranks ? (i + turn) % ranks : pick(takers);
        starts[i + 1] = starts[i] + 1 + pick(longest);
    }
    for (int rank = 0; rank < ranks; rank++) {
        struct shape *shape = &shapes[rank];
        *shape = (struct shape){.places = allocate((size_t)starts[runs] * sizeof(long)),
                                .extent = starts[runs]};
        int lengths[MOST_RUNS], firsts[MOST_RUNS], count = 0;
        for (int i = 0; i < runs; i++) {
            if (owners[i] != rank)
                continue;
            firsts[count] = starts[i];
            lengths[count++] = starts[i + 1] - starts[i];
            for (int place = starts[i]; place < starts[i + 1]; place++)
                shape->places[shape->count++] = place;
        }
        MPI_Datatype own;
        MPI_Type_indexed(count, lengths, firsts, item, &own);
        MPI_Type_create_resized(own, 0, shape->extent * item_bytes, &shape->type);
        MPI_Type_commit(&shape->type);
        MPI_Type_free(&own);
    }
}

#endif
