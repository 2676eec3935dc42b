/* Reduction operations. Constant apart from their count of references; any thread. */
#ifndef OPAL_DATATYPE_OP_H
#define OPAL_DATATYPE_OP_H

#include "opal/datatype/datatype.h"

enum opal_op_kind {
    OPAL_SUM,
    OPAL_PROD,
    OPAL_MIN,
    OPAL_MAX,
    OPAL_BAND,
    OPAL_BOR,
    OPAL_BXOR,
    OPAL_LAND,
    OPAL_LOR,
    OPAL_LXOR,
    OPAL_MINLOC,
    OPAL_MAXLOC,
    OPAL_REPLACE, /* gives the left operand */
    OPAL_NO_OP,   /* gives the right one */
    OPAL_USER_OP
};

struct opal_op {
    enum opal_op_kind kind;
    bool commutes;

    /* Only for OPAL_USER_OP. `apply` is as opal_op_reduce, and gets the caller's very `type`. */
    void (*apply)(const struct opal_op *op, const void *in, void *inout, size_t count,
                  const struct opal_datatype *type);
    void (*destroy)(struct opal_op *op);
    atomic_size_t references;
};

OPAL_API extern const struct opal_op opal_ops[OPAL_USER_OP];

static inline const struct opal_op *opal_op_of(enum opal_op_kind kind)
{
    return &opal_ops[kind];
}

/* Such an operation runs the user's code, so drop the engine's lock around it. */
static inline bool opal_op_is_user(const struct opal_op *op)
{
    return op->kind == OPAL_USER_OP;
}

/* Both accept NULL. */
static inline void opal_op_retain(const struct opal_op *op)
{
    if (op && opal_op_is_user(op))
        atomic_fetch_add_explicit(&((struct opal_op *)op)->references, 1, memory_order_relaxed);
}

static inline void opal_op_release(const struct opal_op *op)
{
    struct opal_op *counted = (struct opal_op *)op;
    if (op && opal_op_is_user(op) &&
        atomic_fetch_sub_explicit(&counted->references, 1, memory_order_acq_rel) == 1)
        op->destroy(counted);
}

/* Whether the calls below accept this pair. A predefined operation needs all elements alike. */
OPAL_API bool opal_op_supports(const struct opal_op *op, const struct opal_datatype *type);

/* out = left op right, on `count` items laid out as `type` says; gaps are left alone. `out` may be
 * `right`, and `left` too unless the operation is the user's. Predefined operations need no
 * alignment, and give the same bits however the items are split over calls. In the minimum and
 * the maximum, with a location or without, a NaN wins and -0 is below +0; their results do not
 * depend on the order of the operands. */
OPAL_API void opal_op_reduce3(const struct opal_op *op, const void *left, const void *right,
                              void *out, size_t count, const struct opal_datatype *type);

/* inout = in op inout, which is the order of MPI_Reduce_local. */
static inline void opal_op_reduce(const struct opal_op *op, const void *in, void *inout,
                                  size_t count, const struct opal_datatype *type)
{
    opal_op_reduce3(op, in, inout, inout, count, type);
}

/* What opal_op_reduce3 would run, for callers that look it up once. NULL unless both the operation
 * and the type are predefined. */
typedef void opal_kernel(const void *left, const void *right, void *out, size_t count);
OPAL_API opal_kernel *opal_op_kernel(const struct opal_op *op, const struct opal_datatype *type);

/* As opal_op_reduce3 for a predefined operation, on `bytes` of whole packed elements. */
OPAL_API void opal_op_reduce_packed(enum opal_op_kind kind, enum opal_primitive primitive,
                                    const void *left, const void *right, void *out, size_t bytes);

#endif
