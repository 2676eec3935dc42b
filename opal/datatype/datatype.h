/* Datatypes: where the bytes of one item lie, and how far apart items are.
 *
 * One thread builds a type and commits it. From then on it is constant, apart from its count of
 * references, and any thread may use it. */
#ifndef OPAL_DATATYPE_DATATYPE_H
#define OPAL_DATATYPE_DATATYPE_H

#include <stdatomic.h>

#include "opal/datatype/buffer.h"
#include "opal/datatype/primitive.h"

/* Packing recurses once for each loop that flattening had to keep. */
enum { OPAL_DATATYPE_DEPTH_MAX = 1024 };

/* `count` pieces of `length` packed bytes, `stride` apart. */
struct opal_run {
    ptrdiff_t offset, stride;
    size_t length, count;
};

/* An item is a list of these, in packed order. */
struct opal_step {
    struct opal_run run;
    size_t start;                      /* the packed bytes of all earlier steps */
    const struct opal_datatype *inner; /* what each piece is; NULL for adjacent bytes */
    ptrdiff_t *places; /* NULL, or in place of the stride each piece's distance from the offset */
};

/* The pieces of a step from `*piece` on, as far as they make one run. Moves `*piece` past them. */
OPAL_API struct opal_run opal_step_next_run(const struct opal_step *step, size_t *piece,
                                            size_t end);

struct opal_datatype {
    size_t size;                       /* packed bytes of one item */
    ptrdiff_t true_lb, true_extent;    /* the bytes that one item touches */
    ptrdiff_t lb, extent;              /* items are `extent` apart, which can be negative */
    bool is_contiguous;                /* one item is `size` bytes in order, from `true_lb` */
    bool is_dense;                     /* and so is any number of items */
    bool is_predefined;                /* static, and so not counted */
    bool has_lb_marker, has_ub_marker; /* that bound is set, as by a resize, and not the data's */
    enum opal_primitive primitive;     /* of all its elements, or OPAL_MIXED */
    unsigned alignment;
    unsigned depth; /* 0 if no step has an inner type or places */
    size_t step_count, step_capacity;
    struct opal_step *steps;
    atomic_size_t references;
    void (*destroy)(struct opal_datatype *type); /* frees the storage */
};

/* Initialisers of predefined types: a marker of a bound, one C scalar, and one of primitive.h's
 * pairs. */
#define OPAL_DATATYPE_MARKER(marker)                                                           \
    {                                                                                          \
        .is_contiguous = true, .is_dense = true, .is_predefined = true, .alignment = 1, marker \
    }
#define OPAL_DATATYPE_SCALAR(primitive_, ctype)                                                    \
    {                                                                                              \
        .size = sizeof(ctype), .true_extent = sizeof(ctype), .extent = sizeof(ctype),              \
        .is_contiguous = true, .is_dense = true, .is_predefined = true, .primitive = (primitive_), \
        .alignment = _Alignof(ctype)                                                               \
    }
#define OPAL_PAIR_SIZEOF(pair, member) sizeof(((pair *)NULL)->member)
#define OPAL_PAIR_SIZE(pair) (OPAL_PAIR_SIZEOF(pair, value) + OPAL_PAIR_SIZEOF(pair, index))
#define OPAL_PAIR_END(pair) (offsetof(pair, index) + OPAL_PAIR_SIZEOF(pair, index))
#define OPAL_DATATYPE_PAIR(primitive_, pair)                                                      \
    {                                                                                             \
        .size = OPAL_PAIR_SIZE(pair), .true_extent = OPAL_PAIR_END(pair), .extent = sizeof(pair), \
        .is_contiguous = OPAL_PAIR_SIZE(pair) == OPAL_PAIR_END(pair),                             \
        .is_dense = OPAL_PAIR_SIZE(pair) == sizeof(pair), .is_predefined = true,                  \
        .primitive = (primitive_), .alignment = _Alignof(pair), .step_count = 2,                  \
        .steps = (struct opal_step[])                                                             \
        {                                                                                         \
            {.run = {0, 0, OPAL_PAIR_SIZEOF(pair, value), 1}},                                    \
            {                                                                                     \
                .run = {offsetof(pair, index), 0, OPAL_PAIR_SIZEOF(pair, index), 1},              \
                .start = OPAL_PAIR_SIZEOF(pair, value)                                            \
            }                                                                                     \
        }                                                                                         \
    }

OPAL_API extern const struct opal_datatype opal_primitives[OPAL_PRIMITIVES];

static inline const struct opal_datatype *opal_datatype_of(enum opal_primitive primitive)
{
    return &opal_primitives[primitive];
}

/* Building. After a failure the type can only be released. */

/* Makes an empty type with one reference, in the caller's storage or (or NULL) on the heap. */
OPAL_API void opal_datatype_init(struct opal_datatype *type,
                                 void (*destroy)(struct opal_datatype *type))
    OPAL_RENAMED(datatype_init);
OPAL_API struct opal_datatype *opal_datatype_create(void) OPAL_RENAMED(datatype_create);

/* Appends `count` items of the committed type `part`, `stride` apart from `offset`, and retains it
 * if need be. WEFT_ERR_LIMIT if a size or a bound overflows, or loops nest too deeply. */
OPAL_API weft_status opal_datatype_append(struct opal_datatype *type,
                                          const struct opal_datatype *part, ptrdiff_t offset,
                                          size_t count, ptrdiff_t stride);

/* Block i starts `starts[i]` units from the type's origin, and has `lengths[i]` items. Without
 * `lengths`, each has `length`. No length is negative. */
struct opal_blocks {
    size_t count;
    const int64_t *starts, *lengths;
    ptrdiff_t unit;
    size_t length;
};

/* The same as appending each block, with the part's extent for a stride. */
OPAL_API weft_status opal_datatype_append_blocks(struct opal_datatype *type,
                                                 const struct opal_datatype *part,
                                                 const struct opal_blocks *blocks);

/* Either may follow the last append. Padding rounds the extent up as C does for a struct. */
OPAL_API weft_status opal_datatype_resize(struct opal_datatype *type, ptrdiff_t lb,
                                          ptrdiff_t extent) OPAL_RENAMED(datatype_resize);
OPAL_API weft_status opal_datatype_pad(struct opal_datatype *type);

OPAL_API void opal_datatype_commit(struct opal_datatype *type) OPAL_RENAMED(datatype_commit);

/* Counting. Both accept NULL, so they can be given the type of any opal_buffer. */

OPAL_API void opal_datatype_release_derived(const struct opal_datatype *type);

static inline void opal_datatype_retain(const struct opal_datatype *type)
{
    if (type && !type->is_predefined)
        atomic_fetch_add_explicit(&((struct opal_datatype *)type)->references, 1,
                                  memory_order_relaxed);
}

static inline void opal_datatype_release(const struct opal_datatype *type)
{
    if (type && !type->is_predefined)
        opal_datatype_release_derived(type);
}

/* Using */

/* Address arithmetic that also holds for a null base with absolute offsets. */
static inline void *opal_displace(const void *base, ptrdiff_t offset)
{
    return (void *)((uintptr_t)base + (uintptr_t)offset); /* NOLINT(performance-no-int-to-ptr) */
}

static inline struct opal_buffer opal_buffer_of(const void *base, size_t count,
                                                const struct opal_datatype *type)
{
    if (opal_likely(type->is_dense) || count == 0 || (count == 1 && type->is_contiguous))
        return opal_buffer_of_bytes(opal_displace(base, type->true_lb), count * type->size);
    return (struct opal_buffer){(void *)base, count * type->size, type};
}

/* The bytes that `count` items touch start at base + *lowest; returns how many they are. So
 * scratch memory for them is that long, and its base is opal_displace(memory, -*lowest). */
static inline size_t opal_datatype_span(const struct opal_datatype *type, size_t count,
                                        ptrdiff_t *lowest)
{
    *lowest = 0;
    if (count == 0 || type->size == 0)
        return 0;
    size_t reach = (count - 1) * (size_t)(type->extent < 0 ? -type->extent : type->extent);
    *lowest = (ptrdiff_t)((size_t)type->true_lb - (type->extent < 0 ? reach : 0));
    return (size_t)type->true_extent + reach;
}

/* Gets runs of adjacent bytes in packed order, with offsets from the buffer's base. Returns false
 * to end the walk. */
typedef bool opal_run_visitor(void *argument, const struct opal_run *run);

/* Visits the packed bytes from `offset` up to `offset + length`; false if the visitor ended it. */
OPAL_API bool opal_buffer_walk(const struct opal_buffer *buffer, size_t offset, size_t length,
                               opal_run_visitor *visit, void *argument);

/* Moves one such run out of, or into, the memory at `base`. */
OPAL_API void opal_run_pack(const struct opal_run *run, const void *base, void *to);
OPAL_API void opal_run_unpack(const struct opal_run *run, void *base, const void *from);

#endif
