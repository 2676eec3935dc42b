/* Walking a type from any packed offset: a division for each loop and a binary search for each list
 * of steps, so no cursor has to be kept between calls. */
#include "opal/datatype/datatype.h"

#include <string.h>

enum {
    BOUNCE_BYTES = 8192,
    BATCH_ITEMS = 32, /* items that stay in the cache while they are moved field by field */
    BATCH_ITEM_BYTES_MAX = 256
};

/* One side of a move: pieces `stride` apart, or at `places`. */
struct side {
    char *base;
    ptrdiff_t stride;
    const ptrdiff_t *places;
};

OPAL_INLINE char *piece_of(struct side side, bool is_listed, size_t index)
{
    return opal_displace(side.base,
                         is_listed ? side.places[index] : (ptrdiff_t)(index * (size_t)side.stride));
}

/* The compiler turns each constant size into plain loads and stores. */
OPAL_INLINE void move_pieces(struct side target, bool lists_target, struct side source,
                             bool lists_source, size_t length, size_t count)
{
#define EACH_PIECE(hint, move)                                \
    hint for (size_t i = 0; i < count; i++)                   \
    {                                                         \
        char *to = piece_of(target, lists_target, i);         \
        const char *from = piece_of(source, lists_source, i); \
        move;                                                 \
    }
#define UNROLLED _Pragma("GCC unroll 4")
    if (length == 8) {
        EACH_PIECE(UNROLLED, memcpy(to, from, 8))
    } else if (length == 4) {
        EACH_PIECE(UNROLLED, memcpy(to, from, 4))
    } else if (length == 16) {
        EACH_PIECE(UNROLLED, memcpy(to, from, 16))
    } else if (length > 128) {
        EACH_PIECE(, opal_move(to, from, length))
    } else if (length > 64) {
        EACH_PIECE(, opal_copy_ends(to, from, length, 64))
    } else if (length > 32) {
        EACH_PIECE(, opal_copy_ends(to, from, length, 32))
    } else if (length > 16) {
        EACH_PIECE(UNROLLED, opal_copy_ends(to, from, length, 16))
    } else if (length > 8) {
        EACH_PIECE(, opal_copy_ends(to, from, length, 8))
    } else if (length > 4) {
        EACH_PIECE(, opal_copy_ends(to, from, length, 4))
    } else if (length > 1) {
        EACH_PIECE(, opal_copy_ends(to, from, length, 2))
    } else if (length == 1) {
        EACH_PIECE(, *to = *from)
    }
#undef UNROLLED
#undef EACH_PIECE
}

void opal_run_pack(const struct opal_run *run, const void *base, void *to)
{
    move_pieces((struct side){to, (ptrdiff_t)run->length, NULL}, false,
                (struct side){opal_displace(base, run->offset), run->stride, NULL}, false,
                run->length, run->count);
}

void opal_run_unpack(const struct opal_run *run, void *base, const void *from)
{
    move_pieces((struct side){opal_displace(base, run->offset), run->stride, NULL}, false,
                (struct side){(char *)from, (ptrdiff_t)run->length, NULL}, false, run->length,
                run->count);
}

/* What to do with each run, and how far `packed` has got. In the functions below, `origin` and `at`
 * are offsets in memory, while `skip` and `length` count packed bytes. Offsets are unsigned, so
 * that sums of extreme ones wrap instead of overflowing. */
struct walk {
    enum { PACK, UNPACK, VISIT } action;
    void *base;
    char *packed;
    opal_run_visitor *visit;
    void *argument;
};

OPAL_INLINE void move(const struct walk *walk, struct side memory, struct side packed,
                      size_t length, size_t count)
{
    if (memory.places && walk->action == PACK)
        move_pieces(packed, false, memory, true, length, count);
    else if (memory.places)
        move_pieces(memory, true, packed, false, length, count);
    else if (walk->action == PACK)
        move_pieces(packed, false, memory, false, length, count);
    else
        move_pieces(memory, false, packed, false, length, count);
}

OPAL_INLINE size_t place_of(const struct opal_step *step, size_t origin, size_t piece)
{
    return origin + (size_t)step->run.offset +
           (step->places ? (size_t)step->places[piece] : piece * (size_t)step->run.stride);
}

/* The step's pieces in memory, from `first` on. */
OPAL_INLINE struct side side_of(const struct walk *walk, const struct opal_step *step,
                                size_t origin, size_t first)
{
    if (step->places)
        return (struct side){
            opal_displace(walk->base, (ptrdiff_t)(origin + (size_t)step->run.offset)), 0,
            step->places + first};
    return (struct side){opal_displace(walk->base, (ptrdiff_t)place_of(step, origin, first)),
                         step->run.stride, NULL};
}

/* An array of small structures goes faster one field at a time than one item at a time. */
OPAL_NOINLINE static void move_by_field(struct walk *walk, const struct opal_step *items,
                                        size_t origin, size_t first, size_t count)
{
    const struct opal_datatype *type = items->inner;
    for (const size_t end = first + count; first < end; first += BATCH_ITEMS) {
        const size_t batch = opal_min(end - first, BATCH_ITEMS);
        for (size_t i = 0; i < type->step_count; i++) {
            const struct opal_step *field = &type->steps[i];
            for (size_t piece = 0; piece < field->run.count; piece++)
                move(walk, side_of(walk, items, place_of(field, origin, piece), first),
                     (struct side){walk->packed + field->start + piece * field->run.length,
                                   (ptrdiff_t)type->size, NULL},
                     field->run.length, batch);
        }
        walk->packed += batch * type->size;
    }
}

OPAL_NOINLINE static bool visit_pieces(const struct walk *walk, const struct opal_step *step,
                                       size_t origin, size_t first, size_t count)
{
    for (const size_t end = first + count; first < end;) {
        struct opal_run run = opal_step_next_run(step, &first, end);
        run.offset = (ptrdiff_t)(origin + (size_t)run.offset);
        if (!walk->visit(walk->argument, &run))
            return false;
    }
    return true;
}

static bool walk_item(struct walk *walk, const struct opal_datatype *type, size_t origin,
                      size_t skip, size_t length);

OPAL_INLINE bool walk_within_piece(struct walk *walk, const struct opal_step *step, size_t at,
                                   size_t skip, size_t length)
{
    if (step->inner)
        return walk_item(walk, step->inner, at, skip, length);
    if (walk->action == VISIT)
        return walk->visit(walk->argument,
                           &(struct opal_run){(ptrdiff_t)(at + skip), 0, length, 1});
    char *memory = opal_displace(walk->base, (ptrdiff_t)(at + skip));
    if (walk->action == PACK)
        opal_copy(walk->packed, memory, length);
    else
        opal_copy(memory, walk->packed, length);
    walk->packed += length;
    return true;
}

/* `count` whole pieces of the step, from `first` on. */
static bool walk_pieces(struct walk *walk, const struct opal_step *step, size_t origin,
                        size_t first, size_t count)
{
    const struct opal_datatype *inner = step->inner;
    const size_t length = step->run.length;
    if (!inner && walk->action == VISIT)
        return visit_pieces(walk, step, origin, first, count);
    if (!inner) {
        char *packed = walk->packed;
        walk->packed += length * count;
        move(walk, side_of(walk, step, origin, first),
             (struct side){packed, (ptrdiff_t)length, NULL}, length, count);
        return true;
    }
    if (walk->action != VISIT && count > 3 && !inner->depth && length <= BATCH_ITEM_BYTES_MAX) {
        move_by_field(walk, step, origin, first, count);
        return true;
    }
    for (size_t piece = first; piece < first + count; piece++)
        if (!walk_item(walk, inner, place_of(step, origin, piece), 0, length))
            return false;
    return true;
}

static bool walk_step(struct walk *walk, const struct opal_step *step, size_t origin, size_t skip,
                      size_t length)
{
    const size_t piece = step->run.length;
    size_t first = 0;
    if (skip) {
        first = skip / piece;
        skip %= piece;
    }
    if (skip) {
        size_t head = opal_min(length, piece - skip);
        if (!walk_within_piece(walk, step, place_of(step, origin, first++), skip, head))
            return false;
        length -= head;
    }
    size_t whole = length / piece, tail = length % piece;
    return (!whole || walk_pieces(walk, step, origin, first, whole)) &&
           (!tail || walk_within_piece(walk, step, place_of(step, origin, first + whole), 0, tail));
}

static const struct opal_step *step_at(const struct opal_datatype *type, size_t offset)
{
    size_t low = 0, high = type->step_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (type->steps[middle].start <= offset)
            low = middle;
        else
            high = middle;
    }
    return &type->steps[low];
}

static bool walk_item(struct walk *walk, const struct opal_datatype *type, size_t origin,
                      size_t skip, size_t length)
{
    const struct opal_step *step = skip ? step_at(type, skip) : type->steps;
    for (skip -= step->start; length; step++, skip = 0) {
        size_t bytes = step->run.length * step->run.count;
        size_t taken = opal_min(length, bytes - skip);
        if (step->run.count == 1
                ? !walk_within_piece(walk, step, origin + (size_t)step->run.offset, skip, taken)
            : taken == bytes ? !walk_pieces(walk, step, origin, 0, step->run.count)
                             : !walk_step(walk, step, origin, skip, taken))
            return false;
        length -= taken;
    }
    return true;
}

static bool walk_items(struct walk *walk, const struct opal_datatype *type, size_t offset,
                       size_t length)
{
    struct opal_step items = {.run = {0, type->extent, type->size, 0}, .inner = type};
    if (type->is_contiguous) {
        items.run.offset = type->true_lb;
        items.inner = NULL;
    }
    return walk_step(walk, &items, 0, offset, length);
}

void opal_buffer_pack(const struct opal_buffer *from, size_t offset, void *to, size_t length)
{
    if (length == 0)
        return;
    if (from->type)
        walk_items(&(struct walk){.action = PACK, .base = from->base, .packed = to}, from->type,
                   offset, length);
    else
        opal_move(to, (const char *)from->base + offset, length);
}

void opal_buffer_unpack(const struct opal_buffer *to, size_t offset, const void *from,
                        size_t length)
{
    if (length == 0)
        return;
    if (to->type)
        walk_items(&(struct walk){.action = UNPACK, .base = to->base, .packed = (char *)from},
                   to->type, offset, length);
    else
        opal_move((char *)to->base + offset, from, length);
}

bool opal_buffer_walk(const struct opal_buffer *buffer, size_t offset, size_t length,
                      opal_run_visitor *visit, void *argument)
{
    if (length == 0)
        return true;
    if (!buffer->type)
        return visit(argument, &(struct opal_run){(ptrdiff_t)offset, 0, length, 1});
    return walk_items(&(struct walk){.action = VISIT, .visit = visit, .argument = argument},
                      buffer->type, offset, length);
}

OPAL_NOINLINE static void copy_through_stack(const struct opal_buffer *to,
                                             const struct opal_buffer *from, size_t bytes)
{
    char bounce[BOUNCE_BYTES];
    for (size_t done = 0; done < bytes; done += sizeof bounce) {
        size_t length = opal_min(bytes - done, sizeof bounce);
        opal_buffer_pack(from, done, bounce, length);
        opal_buffer_unpack(to, done, bounce, length);
    }
}

void opal_buffer_copy(const struct opal_buffer *to, const struct opal_buffer *from)
{
    size_t bytes = opal_min(to->bytes, from->bytes);
    if (bytes == 0 || (to->base == from->base && to->type == from->type))
        return;
    if (!to->type && !from->type)
        opal_move(to->base, from->base, bytes);
    else if (!to->type)
        opal_buffer_pack(from, 0, to->base, bytes);
    else if (!from->type)
        opal_buffer_unpack(to, 0, from->base, bytes);
    else
        copy_through_stack(to, from, bytes);
}
