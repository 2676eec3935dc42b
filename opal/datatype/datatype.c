/* Building a type. Parts are flattened as they are appended: adjacent bytes merge, regular pieces
 * become one strided step, many short blocks one step with a list of places, and only a repeat of
 * something irregular stays a nested loop. So a type never takes more memory than a constant times
 * the arguments that made it. */
#include "opal/datatype/datatype.h"

#include <stdlib.h>

enum {
    COPIED_STEPS_MAX = 8, /* a part with more is referred to */
    /* Blocks become a list of places if there are this many, with so few items in the mean. */
    LISTED_BLOCKS_MIN = 8,
    LISTED_ITEMS_MAX = 8,
    LONG_RUN_BYTES = 64 /* but adjacent bytes of this mean length are better copied as one */
};

#define SCALAR(primitive, ctype) [primitive] = OPAL_DATATYPE_SCALAR(primitive, ctype)
#define PAIR(primitive, pair) [primitive] = OPAL_DATATYPE_PAIR(primitive, struct pair)

const struct opal_datatype opal_primitives[OPAL_PRIMITIVES] = {
    SCALAR(OPAL_INT8, int8_t),
    SCALAR(OPAL_INT16, int16_t),
    SCALAR(OPAL_INT32, int32_t),
    SCALAR(OPAL_INT64, int64_t),
    SCALAR(OPAL_INT128, opal_int128),
    SCALAR(OPAL_UINT8, uint8_t),
    SCALAR(OPAL_UINT16, uint16_t),
    SCALAR(OPAL_UINT32, uint32_t),
    SCALAR(OPAL_UINT64, uint64_t),
    SCALAR(OPAL_HALF, opal_half),
    SCALAR(OPAL_FLOAT, float),
    SCALAR(OPAL_DOUBLE, double),
    SCALAR(OPAL_LONG_DOUBLE, long double),
    SCALAR(OPAL_QUAD, opal_quad),
    SCALAR(OPAL_COMPLEX_HALF, struct opal_complex_half),
    SCALAR(OPAL_COMPLEX_FLOAT, float _Complex),
    SCALAR(OPAL_COMPLEX_DOUBLE, double _Complex),
    SCALAR(OPAL_COMPLEX_LONG_DOUBLE, long double _Complex),
    SCALAR(OPAL_COMPLEX_QUAD, struct opal_complex_quad),
    PAIR(OPAL_INT16_INT, opal_int16_int),
    PAIR(OPAL_INT32_INT, opal_int32_int),
    PAIR(OPAL_INT64_INT, opal_int64_int),
    PAIR(OPAL_FLOAT_INT, opal_float_int),
    PAIR(OPAL_DOUBLE_INT, opal_double_int),
    PAIR(OPAL_LONG_DOUBLE_INT, opal_long_double_int),
    PAIR(OPAL_FLOAT_FLOAT, opal_float_float),
    PAIR(OPAL_DOUBLE_DOUBLE, opal_double_double),
};

void opal_datatype_init(struct opal_datatype *type, void (*destroy)(struct opal_datatype *type))
{
    *type = (struct opal_datatype){
        .primitive = OPAL_BYTE, .alignment = 1, .references = 1, .destroy = destroy};
}

static void free_type(struct opal_datatype *type)
{
    free(type);
}

struct opal_datatype *opal_datatype_create(void)
{
    struct opal_datatype *type = malloc(sizeof *type);
    if (type)
        opal_datatype_init(type, free_type);
    return type;
}

void opal_datatype_release_derived(const struct opal_datatype *type)
{
    struct opal_datatype *counted = (struct opal_datatype *)type;
    if (atomic_fetch_sub_explicit(&counted->references, 1, memory_order_acq_rel) != 1)
        return;
    for (size_t i = 0; type->depth > 0 && i < type->step_count; i++) {
        opal_datatype_release(type->steps[i].inner);
        free(type->steps[i].places);
    }
    free(type->steps);
    type->destroy(counted);
}

/* Bounds are worked out in 128 bits, where nothing here can overflow. */
struct bounds {
    opal_int128 low, high;
};

static bool fits(opal_int128 value)
{
    return value >= PTRDIFF_MIN && value <= PTRDIFF_MAX;
}

/* Sets the bounds to `added`, or with `merge` widens them. False if they overflow. */
static bool set_bounds(ptrdiff_t *lb, ptrdiff_t *extent, struct bounds added, bool merge)
{
    opal_int128 ub = (opal_int128)*lb + *extent;
    if (merge && *lb < added.low)
        added.low = *lb;
    if (merge && ub > added.high)
        added.high = ub;
    if (!fits(added.low) || !fits(added.high) || !fits(added.high - added.low))
        return false;
    *lb = (ptrdiff_t)added.low;
    *extent = (ptrdiff_t)(added.high - added.low);
    return true;
}

static struct bounds repeat_bounds(const struct opal_run *repeat, ptrdiff_t lb, ptrdiff_t extent)
{
    opal_int128 reach = (opal_int128)(repeat->count - 1) * repeat->stride;
    opal_int128 low = (opal_int128)repeat->offset + lb;
    return (struct bounds){low + (reach < 0 ? reach : 0), low + extent + (reach > 0 ? reach : 0)};
}

static bool has_bounds(const struct opal_datatype *type)
{
    return type->size > 0 || type->has_lb_marker || type->has_ub_marker;
}

/* Whether a type keeps its own bound. As MPI requires, a marker overrules data. */
static bool keeps_bound(bool has_marker, bool part_has_marker, bool is_wider)
{
    return has_marker == part_has_marker ? is_wider : has_marker;
}

static bool add_bounds(struct opal_datatype *type, const struct opal_datatype *part,
                       const struct opal_run *repeat)
{
    if (!has_bounds(part))
        return true;
    struct bounds bounds = repeat_bounds(repeat, part->lb, part->extent);
    const opal_int128 ub = (opal_int128)type->lb + type->extent;
    if (has_bounds(type)) {
        if (keeps_bound(type->has_lb_marker, part->has_lb_marker, type->lb < bounds.low))
            bounds.low = type->lb;
        if (keeps_bound(type->has_ub_marker, part->has_ub_marker, ub > bounds.high))
            bounds.high = ub;
    }
    if (!set_bounds(&type->lb, &type->extent, bounds, false))
        return false;
    type->has_lb_marker |= part->has_lb_marker;
    type->has_ub_marker |= part->has_ub_marker;
    return part->size == 0 ||
           set_bounds(&type->true_lb, &type->true_extent,
                      repeat_bounds(repeat, part->true_lb, part->true_extent), type->size > 0);
}

static ptrdiff_t wrapping_sum(ptrdiff_t a, ptrdiff_t b)
{
    return (ptrdiff_t)((size_t)a + (size_t)b);
}

/* Makes `into` cover `step` too, if that continues its bytes or its stride. */
static bool merge_step(struct opal_step *into, const struct opal_step *step)
{
    struct opal_run *last = &into->run;
    const struct opal_run *next = &step->run;
    opal_int128 distance = (opal_int128)next->offset - last->offset;
    if (into->inner != step->inner || into->places || step->places || !fits(distance))
        return false;
    if (!step->inner && last->count == 1 && next->count == 1 &&
        distance == (ptrdiff_t)last->length) {
        last->length += next->length;
        return true;
    }
    ptrdiff_t stride = last->count == 1 ? (ptrdiff_t)distance : last->stride;
    if (last->length != next->length || distance != (opal_int128)last->count * stride ||
        (next->count > 1 && next->stride != stride))
        return false;
    last->stride = stride;
    last->count += next->count;
    return true;
}

/* On success the type owns the step's places. */
static weft_status append_step(struct opal_datatype *type, struct opal_step step)
{
    if (!step.inner && !step.places && step.run.stride == (ptrdiff_t)step.run.length)
        step.run = (struct opal_run){step.run.offset, 0, step.run.length * step.run.count, 1};
    step.start = type->size;
    type->size += step.run.length * step.run.count;
    if (type->step_count && merge_step(&type->steps[type->step_count - 1], &step))
        return WEFT_OK;
    if (step.inner && step.inner->depth >= OPAL_DATATYPE_DEPTH_MAX)
        return WEFT_ERR_LIMIT;
    if (type->step_count == type->step_capacity) {
        size_t capacity = opal_max(1, 2 * type->step_capacity);
        struct opal_step *steps = realloc(type->steps, capacity * sizeof *steps);
        if (!steps)
            return WEFT_ERR_NO_MEMORY;
        type->steps = steps;
        type->step_capacity = capacity;
    }
    if (step.inner && step.inner->depth >= type->depth)
        type->depth = step.inner->depth + 1;
    if (step.places && type->depth == 0)
        type->depth = 1;
    opal_datatype_retain(step.inner);
    type->steps[type->step_count++] = step;
    return WEFT_OK;
}

static bool has_places(const struct opal_datatype *type)
{
    for (size_t i = 0; type->depth > 0 && i < type->step_count; i++)
        if (type->steps[i].places)
            return true;
    return false;
}

/* Copies the part's steps where that needs no loop; otherwise adds one step that refers to it. */
static weft_status add_steps(struct opal_datatype *type, const struct opal_datatype *part,
                             struct opal_run repeat)
{
    if (part->is_contiguous) {
        repeat.offset = wrapping_sum(repeat.offset, part->true_lb);
        return append_step(type, (struct opal_step){.run = repeat});
    }
    const struct opal_run *first = &part->steps[0].run;
    bool continues =
        part->step_count == 1 && (opal_int128)first->count * first->stride == repeat.stride;
    if ((!continues && (repeat.count > 1 || part->step_count > COPIED_STEPS_MAX)) ||
        has_places(part))
        return append_step(type, (struct opal_step){.run = repeat, .inner = part});
    weft_status status = WEFT_OK;
    for (size_t i = 0; i < part->step_count && status == WEFT_OK; i++) {
        struct opal_step step = part->steps[i];
        step.run.offset = wrapping_sum(step.run.offset, repeat.offset);
        step.run.count *= repeat.count;
        status = append_step(type, step);
    }
    return status;
}

/* All of an append but the steps, for `items` whose first and last are those of `repeat`. */
static bool admit(struct opal_datatype *type, const struct opal_datatype *part,
                  const struct opal_run *repeat, size_t items)
{
    if (items > PTRDIFF_MAX || !fits((opal_int128)items * part->size + type->size) ||
        !add_bounds(type, part, repeat))
        return false;
    if (part->size == 0)
        return true;
    bool is_alike = type->size == 0 || type->primitive == part->primitive;
    type->primitive = is_alike ? part->primitive : OPAL_MIXED;
    if (part->alignment > type->alignment)
        type->alignment = part->alignment;
    return true;
}

weft_status opal_datatype_append(struct opal_datatype *type, const struct opal_datatype *part,
                                 ptrdiff_t offset, size_t count, ptrdiff_t stride)
{
    const struct opal_run repeat = {offset, stride, part->size, count};
    if (count == 0)
        return WEFT_OK;
    if (!admit(type, part, &repeat, count))
        return WEFT_ERR_LIMIT;
    return part->size == 0 ? WEFT_OK : add_steps(type, part, repeat);
}

OPAL_INLINE size_t length_of(const struct opal_blocks *blocks, size_t index)
{
    return blocks->lengths ? (size_t)blocks->lengths[index] : blocks->length;
}

/* What one pass over the blocks finds. */
struct survey {
    size_t items;
    size_t gaps;               /* blocks that do not start where the one before ends */
    ptrdiff_t lowest, highest; /* of the items' offsets */
};

/* False if an offset overflows. */
static bool survey_blocks(const struct opal_blocks *blocks, ptrdiff_t extent, struct survey *result)
{
    struct survey survey = {.lowest = PTRDIFF_MAX, .highest = PTRDIFF_MIN};
    ptrdiff_t next = 0;
    for (size_t i = 0; i < blocks->count; i++) {
        const size_t length = length_of(blocks, i);
        ptrdiff_t first, last;
        if (length == 0)
            continue;
        if (__builtin_mul_overflow(blocks->starts[i], blocks->unit, &first) ||
            __builtin_mul_overflow((ptrdiff_t)length - 1, extent, &last) ||
            __builtin_add_overflow(first, last, &last) ||
            __builtin_add_overflow(survey.items, length, &survey.items))
            return false;
        survey.gaps += first != next;
        next = wrapping_sum(last, extent);
        const ptrdiff_t low = extent < 0 ? last : first, high = extent < 0 ? first : last;
        survey.lowest = low < survey.lowest ? low : survey.lowest;
        survey.highest = high > survey.highest ? high : survey.highest;
    }
    *result = survey;
    return true;
}

static bool are_evenly_spaced(const ptrdiff_t *places, size_t count)
{
    for (size_t i = 2; i < count; i++)
        if (places[i] - places[i - 1] != places[1] - places[0])
            return false;
    return true;
}

/* Adds one step whose pieces are `group` items each, which divides every block's length. */
static weft_status list_blocks(struct opal_datatype *type, const struct opal_datatype *part,
                               const struct opal_blocks *blocks, size_t pieces, size_t group)
{
    ptrdiff_t *places = reallocarray(NULL, pieces, sizeof *places);
    if (!places)
        return WEFT_ERR_NO_MEMORY;
    const struct opal_blocks list = *blocks; /* a copy, which the stores cannot change */
    const ptrdiff_t extent = part->extent;
    for (size_t i = 0, piece = 0; piece < pieces; i++)
        for (size_t item = 0, length = length_of(&list, i); item < length; item += group)
            places[piece++] = list.starts[i] * list.unit + (ptrdiff_t)item * extent;
    struct opal_step step = {.run = {0, 0, group * part->size, pieces}, .places = places};
    if (are_evenly_spaced(places, pieces)) {
        step.run.offset = places[0];
        step.run.stride = places[1] - places[0];
        free(places);
        return add_steps(type, part, step.run);
    }
    if (part->is_contiguous)
        step.run.offset = part->true_lb;
    else
        step.inner = part;
    const weft_status status = append_step(type, step);
    if (status != WEFT_OK)
        free(places);
    return status;
}

static bool have_one_length(const struct opal_blocks *blocks)
{
    for (size_t i = 1; blocks->lengths && i < blocks->count; i++)
        if (blocks->lengths[i] != blocks->lengths[0])
            return false;
    return true;
}

weft_status opal_datatype_append_blocks(struct opal_datatype *type,
                                        const struct opal_datatype *part,
                                        const struct opal_blocks *blocks)
{
    struct survey survey;
    if (!survey_blocks(blocks, part->extent, &survey))
        return WEFT_ERR_LIMIT;
    if (survey.items == 0 || !has_bounds(part))
        return WEFT_OK;
    struct opal_run ends = {survey.lowest, 0, part->size, 2};
    if (__builtin_sub_overflow(survey.highest, survey.lowest, &ends.stride) ||
        !admit(type, part, &ends, survey.items))
        return WEFT_ERR_LIMIT;
    if (part->size == 0)
        return WEFT_OK;
    if (survey.gaps >= LISTED_BLOCKS_MIN) {
        if (part->is_dense && have_one_length(blocks) && survey.gaps >= blocks->count / 4)
            return list_blocks(type, part, blocks, blocks->count, length_of(blocks, 0));
        if (survey.items / LISTED_ITEMS_MAX <= survey.gaps &&
            (!part->is_dense || survey.items * part->size / LONG_RUN_BYTES < survey.gaps))
            return list_blocks(type, part, blocks, survey.items, 1);
    }
    weft_status status = WEFT_OK;
    for (size_t i = 0; i < blocks->count && status == WEFT_OK; i++)
        if (length_of(blocks, i) > 0)
            status = add_steps(type, part,
                               (struct opal_run){blocks->starts[i] * blocks->unit, part->extent,
                                                 part->size, length_of(blocks, i)});
    return status;
}

struct opal_run opal_step_next_run(const struct opal_step *step, size_t *piece, size_t end)
{
    const size_t first = *piece;
    struct opal_run run = step->run;
    if (!step->places) {
        run.offset = wrapping_sum(run.offset, (ptrdiff_t)first * run.stride);
        run.count = end - first;
        *piece = end;
        return run;
    }
    const ptrdiff_t *places = step->places;
    const ptrdiff_t adjacent = step->inner ? step->inner->extent : (ptrdiff_t)run.length;
    size_t next = first + 1;
    run.offset = wrapping_sum(run.offset, places[first]);
    run.stride = next < end ? places[next] - places[first] : 0;
    /* A piece that starts a block of adjacent ones is left to that block. */
    while (
        next < end && places[next] - places[next - 1] == run.stride &&
        (run.stride == adjacent || next + 1 == end || places[next + 1] - places[next] != adjacent))
        next++;
    run.count = next - first;
    if (!step->inner && run.stride == adjacent)
        run = (struct opal_run){run.offset, 0, run.length * run.count, 1};
    *piece = next;
    return run;
}

weft_status opal_datatype_resize(struct opal_datatype *type, ptrdiff_t lb, ptrdiff_t extent)
{
    type->has_lb_marker = type->has_ub_marker = true;
    struct bounds bounds = {lb, (opal_int128)lb + extent};
    return set_bounds(&type->lb, &type->extent, bounds, false) ? WEFT_OK : WEFT_ERR_LIMIT;
}

weft_status opal_datatype_pad(struct opal_datatype *type)
{
    if (type->has_ub_marker)
        return WEFT_OK;
    opal_int128 padded = opal_align_up((size_t)type->extent, type->alignment);
    struct bounds bounds = {type->lb, type->lb + padded};
    return set_bounds(&type->lb, &type->extent, bounds, false) ? WEFT_OK : WEFT_ERR_LIMIT;
}

void opal_datatype_commit(struct opal_datatype *type)
{
    type->is_contiguous = type->step_count == 0 || (type->step_count == 1 && !type->steps->inner &&
                                                    type->steps->run.count == 1);
    type->is_dense =
        type->is_contiguous && (type->size == 0 || type->extent == (ptrdiff_t)type->size);
}
