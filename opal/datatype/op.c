#include "opal/datatype/kernels.h"

#include <string.h>

enum { CHUNK_BYTES = 4096 };

#define OP(kind_) [kind_] = {.kind = (kind_), .commutes = (kind_) < OPAL_REPLACE}

const struct opal_op opal_ops[OPAL_USER_OP] = {
    OP(OPAL_SUM),    OP(OPAL_PROD),   OP(OPAL_MIN),     OP(OPAL_MAX),  OP(OPAL_BAND),
    OP(OPAL_BOR),    OP(OPAL_BXOR),   OP(OPAL_LAND),    OP(OPAL_LOR),  OP(OPAL_LXOR),
    OP(OPAL_MINLOC), OP(OPAL_MAXLOC), OP(OPAL_REPLACE), OP(OPAL_NO_OP)};

static inline opal_kernel *kernel_of(enum opal_op_kind kind, enum opal_primitive primitive)
{
    /* Threads that race here store the same constant. */
    static const struct opal_kernels *_Atomic chosen;
    const struct opal_kernels *kernels = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (opal_unlikely(!kernels)) {
        kernels = opal_best_kernels();
        atomic_store_explicit(&chosen, kernels, memory_order_relaxed);
    }
    return kernels->of[primitive][kind];
}

bool opal_op_supports(const struct opal_op *op, const struct opal_datatype *type)
{
    return op->kind >= OPAL_REPLACE || type->size == 0 ||
           (type->primitive != OPAL_MIXED && opal_baseline_kernels.of[type->primitive][op->kind]);
}

opal_kernel *opal_op_kernel(const struct opal_op *op, const struct opal_datatype *type)
{
    return op->kind < OPAL_REPLACE && type->is_predefined ? kernel_of(op->kind, type->primitive)
                                                          : NULL;
}

/* Pairs with padding have to be spread out for their kernel. */
OPAL_NOINLINE static void reduce_packed_pairs(opal_kernel *kernel, const struct opal_datatype *pair,
                                              const char *left, const char *right, char *out,
                                              size_t bytes)
{
    char first[CHUNK_BYTES], second[CHUNK_BYTES];
    const size_t most = CHUNK_BYTES / (size_t)pair->extent;
    const struct opal_buffer a = opal_buffer_of(first, most, pair);
    const struct opal_buffer b = opal_buffer_of(second, most, pair);
    for (size_t done = 0; done < bytes; done += a.bytes) {
        size_t length = opal_min(bytes - done, a.bytes);
        opal_buffer_unpack(&a, 0, left + done, length);
        opal_buffer_unpack(&b, 0, right + done, length);
        kernel(first, second, second, length / pair->size);
        opal_buffer_pack(&b, 0, out + done, length);
    }
}

void opal_op_reduce_packed(enum opal_op_kind kind, enum opal_primitive primitive, const void *left,
                           const void *right, void *out, size_t bytes)
{
    if (bytes == 0)
        return;
    if (kind >= OPAL_REPLACE) {
        const void *kept = kind == OPAL_REPLACE ? left : right;
        if (kept != out)
            opal_move(out, kept, bytes);
        return;
    }
    const struct opal_datatype *element = opal_datatype_of(primitive);
    if (element->is_dense) /* then its size is a power of two */
        kernel_of(kind, primitive)(left, right, out, bytes >> __builtin_ctzl(element->size));
    else
        reduce_packed_pairs(kernel_of(kind, primitive), element, left, right, out, bytes);
}

static void reduce_scattered(enum opal_op_kind kind, const struct opal_buffer *left,
                             const struct opal_buffer *right, const struct opal_buffer *out)
{
    char first[CHUNK_BYTES], second[CHUNK_BYTES];
    const enum opal_primitive primitive = out->type->primitive;
    const size_t chunk = CHUNK_BYTES - CHUNK_BYTES % opal_datatype_of(primitive)->size;
    for (size_t done = 0; done < out->bytes; done += chunk) {
        size_t length = opal_min(out->bytes - done, chunk);
        opal_buffer_pack(left, done, first, length);
        opal_buffer_pack(right, done, second, length);
        opal_op_reduce_packed(kind, primitive, first, second, second, length);
        opal_buffer_unpack(out, done, second, length);
    }
}

OPAL_NOINLINE static void reduce_generally(const struct opal_op *op, const void *left,
                                           const void *right, void *out, size_t count,
                                           const struct opal_datatype *type)
{
    const struct opal_buffer a = opal_buffer_of(left, count, type);
    const struct opal_buffer b = opal_buffer_of(right, count, type);
    const struct opal_buffer result = opal_buffer_of(out, count, type);
    if (op->kind >= OPAL_REPLACE) {
        opal_buffer_copy(&result, op->kind == OPAL_REPLACE ? &a : &b);
        if (opal_op_is_user(op) && count)
            op->apply(op, left, out, count, type);
    } else if (result.type) {
        reduce_scattered(op->kind, &a, &b, &result);
    } else {
        opal_op_reduce_packed(op->kind, type->primitive, a.base, b.base, result.base, result.bytes);
    }
}

void opal_op_reduce3(const struct opal_op *op, const void *left, const void *right, void *out,
                     size_t count, const struct opal_datatype *type)
{
    if (opal_likely(op->kind < OPAL_REPLACE && type->is_predefined))
        kernel_of(op->kind, type->primitive)(left, right, out, count);
    else
        reduce_generally(op, left, right, out, count, type);
}
