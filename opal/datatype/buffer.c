/* Walking a type from any packed offset: a division for each loop and a binary search for each list
 * of steps, so no cursor has to be kept between calls. */
#include "opal/datatype/datatype.h"

#include <string.h>

enum {
    BOUNCE_BYTES = 8192,
    BATCH_ITEMS = 64, /* items that stay in the cache while they are moved field by field */
    BATCH_ITEM_BYTES_MAX = 256
};

/* The compiler turns each constant size into plain loads and stores. */
OPAL_INLINE void move_pieces(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                             size_t length, size_t count)
{
#define EACH_PIECE(move)                         \
    for (; count; count--) {                     \
        move;                                    \
        to = opal_displace(to, to_stride);       \
        from = opal_displace(from, from_stride); \
    }
    if (length == 8)
        EACH_PIECE(memcpy(to, from, 8))
    else if (length == 4)
        EACH_PIECE(memcpy(to, from, 4))
    else if (length == 16)
        EACH_PIECE(memcpy(to, from, 16))
    else if (length > 64)
        EACH_PIECE(opal_move(to, from, length))
    else if (length > 32)
        EACH_PIECE(opal_copy_ends(to, from, length, 32))
    else if (length > 16)
        EACH_PIECE(opal_copy_ends(to, from, length, 16))
    else if (length > 8)
        EACH_PIECE(opal_copy_ends(to, from, length, 8))
    else if (length > 4)
        EACH_PIECE(opal_copy_ends(to, from, length, 4))
    else if (length > 1)
        EACH_PIECE(opal_copy_ends(to, from, length, 2))
    else if (length == 1)
        EACH_PIECE(*to = *from)
#undef EACH_PIECE
}

void opal_run_pack(const struct opal_run *run, const void *base, void *to)
{
    move_pieces(to, (ptrdiff_t)run->length, opal_displace(base, run->offset), run->stride,
                run->length, run->count);
}

void opal_run_unpack(const struct opal_run *run, void *base, const void *from)
{
    move_pieces(opal_displace(base, run->offset), run->stride, from, (ptrdiff_t)run->length,
                run->length, run->count);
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

OPAL_INLINE void move(const struct walk *walk, const struct opal_run *run, char *packed,
                      size_t packed_stride)
{
    char *memory = opal_displace(walk->base, run->offset);
    if (walk->action == PACK)
        move_pieces(packed, (ptrdiff_t)packed_stride, memory, run->stride, run->length, run->count);
    else
        move_pieces(memory, run->stride, packed, (ptrdiff_t)packed_stride, run->length, run->count);
}

OPAL_INLINE bool handle_run(struct walk *walk, size_t offset, ptrdiff_t stride, size_t length,
                            size_t count)
{
    const struct opal_run run = {(ptrdiff_t)offset, stride, length, count};
    if (walk->action == VISIT) {
        /* A copy, so that `run` can stay in registers for the other actions. */
        const struct opal_run escaping = run;
        return walk->visit(walk->argument, &escaping);
    }
    move(walk, &run, walk->packed, length);
    walk->packed += length * count;
    return true;
}

/* An array of small structures goes faster one field at a time than one item at a time. */
static void move_by_field(struct walk *walk, const struct opal_datatype *type, size_t origin,
                          ptrdiff_t stride, size_t count)
{
    while (count) {
        size_t batch = opal_min(count, BATCH_ITEMS);
        for (size_t i = 0; i < type->step_count; i++) {
            const struct opal_run *field = &type->steps[i].run;
            for (size_t piece = 0; piece < field->count; piece++) {
                size_t at = origin + (size_t)field->offset + piece * (size_t)field->stride;
                const struct opal_run column = {(ptrdiff_t)at, stride, field->length, batch};
                move(walk, &column, walk->packed + type->steps[i].start + piece * field->length,
                     type->size);
            }
        }
        walk->packed += batch * type->size;
        origin += batch * (size_t)stride;
        count -= batch;
    }
}

static bool walk_item(struct walk *walk, const struct opal_datatype *type, size_t origin,
                      size_t skip, size_t length);

static bool walk_within_piece(struct walk *walk, const struct opal_step *step, size_t at,
                              size_t skip, size_t length)
{
    return step->inner ? walk_item(walk, step->inner, at, skip, length)
                       : handle_run(walk, at + skip, 0, length, 1);
}

OPAL_INLINE bool walk_pieces(struct walk *walk, const struct opal_step *step, size_t at,
                             size_t count)
{
    const struct opal_datatype *inner = step->inner;
    if (!inner)
        return handle_run(walk, at, step->run.stride, step->run.length, count);
    if (walk->action != VISIT && count > 3 && !inner->depth &&
        inner->size <= BATCH_ITEM_BYTES_MAX) {
        move_by_field(walk, inner, at, step->run.stride, count);
        return true;
    }
    for (size_t i = 0; i < count; i++)
        if (!walk_item(walk, inner, at + i * (size_t)step->run.stride, 0, inner->size))
            return false;
    return true;
}

static bool walk_step(struct walk *walk, const struct opal_step *step, size_t origin, size_t skip,
                      size_t length)
{
    const size_t piece = step->run.length, stride = (size_t)step->run.stride;
    size_t at = origin + (size_t)step->run.offset;
    if (skip) {
        at += skip / piece * stride;
        skip %= piece;
    }
    if (skip) {
        size_t head = opal_min(length, piece - skip);
        if (!walk_within_piece(walk, step, at, skip, head))
            return false;
        at += stride;
        length -= head;
    }
    size_t whole = length / piece, tail = length % piece;
    return (!whole || walk_pieces(walk, step, at, whole)) &&
           (!tail || walk_within_piece(walk, step, at + whole * stride, 0, tail));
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
        if (taken == bytes
                ? !walk_pieces(walk, step, origin + (size_t)step->run.offset, step->run.count)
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
