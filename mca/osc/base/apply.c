/* An access, carried out by load and store. */
#include "mca/osc/osc.h"

#include <string.h>

enum { CHUNK_BYTES = 4096 };

/* For buffers with gaps: a chunk at a time, through packed copies. */
OPAL_NOINLINE static void reduce_scattered(const struct osc_access *access)
{
    char operand[CHUNK_BYTES], value[CHUNK_BYTES];
    const size_t chunk = CHUNK_BYTES - CHUNK_BYTES % opal_datatype_of(access->primitive)->size;
    for (size_t done = 0; done < access->target.bytes; done += chunk) {
        const size_t length = opal_min(access->target.bytes - done, chunk);
        opal_buffer_pack(&access->operand, done, operand, length);
        opal_buffer_pack(&access->target, done, value, length);
        opal_op_reduce_packed(access->op, access->primitive, operand, value, value, length);
        opal_buffer_unpack(&access->target, done, value, length);
    }
}

/* Programs pass one variable as both the operand and the result, so the result is written last. */
static void apply_to_element(const struct osc_access *access)
{
    char old[OSC_ELEMENT_MAX];
    void *target = access->target.base;
    const size_t bytes = access->target.bytes;
    memcpy(old, target, bytes);
    if (access->action != OSC_COMPARE_SWAP || memcmp(old, access->expected, bytes) == 0)
        opal_op_reduce_packed(access->op, access->primitive, access->operand.base, target, target,
                              bytes);
    opal_buffer_unpack(&access->result, 0, old, bytes);
}

void osc_apply(const struct osc_access *access)
{
    const struct opal_buffer *target = &access->target;
    const bool is_contiguous = !target->type && !access->operand.type;
    if (target->bytes == 0)
        return;
    if (osc_access_reads(access)) {
        if (is_contiguous && target->bytes <= OSC_ELEMENT_MAX) {
            apply_to_element(access);
            return;
        }
        opal_buffer_copy(&access->result, target);
    }
    if (is_contiguous)
        opal_op_reduce_packed(access->op, access->primitive, access->operand.base, target->base,
                              target->base, target->bytes);
    else if (access->op == OPAL_REPLACE)
        opal_buffer_copy(target, &access->operand);
    else if (access->op != OPAL_NO_OP)
        reduce_scattered(access);
}
