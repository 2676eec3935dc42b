/* From positions to offsets and back. Nothing is flattened: the type is entered where needed. */
#include "mca/io/base/base.h"

/* The offsets from the first byte of some pieces to just behind the last. */
struct reach {
    ptrdiff_t start, end;
};

/* Adds one item of `type` to what is known of the view, and returns how many pieces it has. */
static size_t survey(const struct opal_datatype *type, struct io_view *view)
{
    if (type->is_contiguous) {
        view->boundaries |= (size_t)type->true_lb | type->size;
        return 1;
    }
    size_t pieces = 0, inner_pieces = 1;
    const struct opal_datatype *surveyed = NULL;
    ptrdiff_t start = PTRDIFF_MIN, end = PTRDIFF_MIN; /* of the last piece */
    for (size_t i = 0, next = 0; i < type->step_count;) {
        const struct opal_step *step = &type->steps[i];
        const struct opal_run taken = opal_step_next_run(step, &next, step->run.count);
        const struct opal_run *run = &taken;
        const struct opal_datatype *inner = step->inner;
        if (next == step->run.count) {
            i++;
            next = 0;
        }
        struct reach piece = {run->offset, run->offset + (ptrdiff_t)run->length};
        if (inner) {
            piece.start = run->offset + inner->true_lb;
            piece.end = piece.start + inner->true_extent;
            if (inner != surveyed)
                inner_pieces = survey(inner, view);
            surveyed = inner;
        }
        const ptrdiff_t stride = run->count > 1 ? run->stride : 0;
        if (piece.start < end || (run->count > 1 && stride < piece.end - piece.start))
            view->is_ascending = false;
        view->goes_back |= piece.start < start || stride < 0;
        start = piece.start + (ptrdiff_t)(run->count - 1) * stride;
        end = piece.end + (ptrdiff_t)(run->count - 1) * stride;
        view->boundaries |= (size_t)run->offset | (size_t)stride | run->length;
        pieces += run->count * (inner ? inner_pieces : 1);
    }
    return pieces;
}

struct io_view io_view_of(int64_t displacement, const struct opal_datatype *type)
{
    struct io_view view = {.displacement = displacement, .is_ascending = true};
    if (type->is_dense && type->size > 0) {
        view.displacement += type->true_lb;
        return view;
    }
    view.type = type;
    view.boundaries = (size_t)type->extent;
    view.pieces = survey(type, &view);
    return view;
}

bool io_view_holds(const struct io_view *view, size_t position, size_t length)
{
    const struct opal_datatype *type = view->type;
    if (length == 0)
        return true;
    opal_int128 end = (opal_int128)position + length;
    if (end > INT64_MAX || (type && type->size == 0))
        return false;
    if (type)
        end = (opal_int128)((position + length - 1) / type->size) * type->extent + type->true_lb +
              type->true_extent;
    return view->displacement + end <= INT64_MAX;
}

/* The stream as a buffer whose offsets count from the view's displacement. */
static struct opal_buffer stream_of(const struct io_view *view)
{
    return (struct opal_buffer){NULL, PTRDIFF_MAX, view->type};
}

static bool note_offset(void *offset, const struct opal_run *run)
{
    *(int64_t *)offset += run->offset;
    return false;
}

int64_t io_view_offset(const struct io_view *view, size_t position)
{
    const struct opal_buffer stream = stream_of(view);
    int64_t offset = view->displacement;
    opal_buffer_walk(&stream, position, 1, note_offset, &offset);
    return offset;
}

/* The first unit from `low` up to `high` that does not start before `offset`, or else `high`. */
static size_t bisect(const struct io_view *view, size_t unit, int64_t offset, size_t low,
                     size_t high)
{
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (io_view_offset(view, middle * unit) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t io_view_units_before(const struct io_view *view, size_t unit, int64_t offset)
{
    const struct opal_datatype *type = view->type;
    const int64_t first = view->displacement + (type ? type->true_lb : 0);
    if (offset <= first || unit == 0)
        return 0;
    const size_t distance = (size_t)(offset - first);
    if (!type)
        return (distance + unit - 1) / unit;
    /* No later item starts before the offset. */
    const size_t items = type->extent ? (distance - 1) / (size_t)type->extent + 1 : 1;
    const opal_uint128 bytes = (opal_uint128)items * type->size;
    return bisect(view, unit, offset, 0, (bytes < INT64_MAX ? (size_t)bytes : INT64_MAX) / unit);
}

struct listing {
    int64_t displacement;
    struct opal_run *runs;
    size_t count, bytes;
};

static bool list_run(void *argument, const struct opal_run *run)
{
    struct listing *listing = argument;
    struct opal_run next = *run;
    next.offset += listing->displacement;
    if (next.stride == (ptrdiff_t)next.length)
        next = (struct opal_run){next.offset, 0, next.length * next.count, 1};
    listing->bytes += next.length * next.count;
    struct opal_run *last = &listing->runs[opal_max(listing->count, 1) - 1];
    if (listing->count > 0 && last->count == 1 && next.count == 1 &&
        last->offset + (ptrdiff_t)last->length == next.offset)
        last->length += next.length;
    else
        listing->runs[listing->count++] = next;
    return listing->count < IO_RUNS_MAX;
}

size_t io_view_list(const struct io_view *view, size_t position, size_t length,
                    struct opal_run runs[IO_RUNS_MAX], size_t *run_count)
{
    const struct opal_buffer stream = stream_of(view);
    struct listing listing = {.displacement = view->displacement, .runs = runs};
    opal_buffer_walk(&stream, position, length, list_run, &listing);
    *run_count = listing.count;
    return listing.bytes;
}

bool io_access_ascends(const struct io_access *access)
{
    const struct opal_datatype *type = access->view.type;
    if (!type || access->memory.bytes == 0)
        return true;
    const bool is_in_one_item = access->position % type->size + access->memory.bytes <= type->size;
    return access->view.is_ascending && (is_in_one_item || type->extent >= type->true_extent);
}

struct io_span io_access_span(const struct io_access *access)
{
    const struct io_view *view = &access->view;
    const struct opal_datatype *type = view->type;
    const size_t bytes = access->memory.bytes, last = access->position + bytes - 1;
    if (bytes == 0)
        return (struct io_span){0};
    struct io_span span = {.bytes = bytes, .pieces = 1};
    if (io_access_ascends(access)) {
        span.start = io_view_offset(view, access->position);
        span.end = io_view_offset(view, last) + 1;
    } else {
        const int64_t first = view->displacement + type->true_lb;
        span.start = first + (int64_t)(access->position / type->size) * type->extent;
        span.end = first + (int64_t)(last / type->size) * type->extent + type->true_extent;
    }
    span.boundaries = (uint64_t)(span.start | span.end);
    if (type && (uint64_t)(span.end - span.start) != bytes) {
        span.pieces = opal_max(1, (size_t)((opal_uint128)bytes * view->pieces / type->size));
        span.boundaries |= view->boundaries | (uint64_t)view->displacement;
    }
    return span;
}

size_t io_access_bytes_before(const struct io_access *access, int64_t offset)
{
    const size_t position = access->position;
    return bisect(&access->view, 1, offset, position, position + access->memory.bytes) - position;
}
