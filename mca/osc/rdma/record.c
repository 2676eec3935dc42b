#include "mca/osc/rdma/record.h"

#include <string.h>

size_t record_payload_bytes(const struct record *record)
{
    switch (record->kind) {
    case RECORD_UPDATE:
    case RECORD_FETCH:
        return record->op == OPAL_NO_OP ? 0 : record->length * record->count;
    case RECORD_COMPARE_SWAP:
        return 2 * record->length;
    case RECORD_VALUES:
        return record->length;
    case RECORD_DESCRIPTION:
        return sizeof(struct record_description);
    default:
        return 0;
    }
}

static bool is_sound_update(const struct record *record)
{
    if (record->op >= OPAL_USER_OP || record->primitive >= OPAL_PRIMITIVES || record->count == 0 ||
        record->length == 0 || record->length > PAYLOAD_MAX ||
        record->length * record->count > PAYLOAD_MAX)
        return false;
    const struct opal_datatype *element = opal_datatype_of(record->primitive);
    if (record_primitive_is_split(record->primitive) &&
        record->length * record->count != element->size)
        return false;
    return record->length % element->size == 0 && opal_op_supports(opal_op_of(record->op), element);
}

static bool is_sound(const struct record *record)
{
    switch (record->kind) {
    case RECORD_UPDATE:
    case RECORD_FETCH:
        return is_sound_update(record);
    case RECORD_COMPARE_SWAP:
        return is_sound_update(record) && record->op == OPAL_REPLACE && record->count == 1 &&
               record->length <= OSC_ELEMENT_MAX && record->primitive == OPAL_BYTE;
    case RECORD_BULK_PUT:
    case RECORD_BULK_GET:
        return record->count == 1 && record->length <= PTRDIFF_MAX;
    case RECORD_VALUES:
        return record->length <= PAYLOAD_MAX;
    case RECORD_LOCK:
    case RECORD_UNLOCK:
        return record->lock == OSC_LOCK_SHARED || record->lock == OSC_LOCK_EXCLUSIVE;
    default:
        return record->kind < RECORD_KINDS;
    }
}

size_t record_parse(const void *bytes, size_t length, struct record *record)
{
    if (length < sizeof *record)
        return 0;
    memcpy(record, bytes, sizeof *record);
    if (!is_sound(record))
        return 0;
    const size_t size = sizeof *record + record_payload_bytes(record);
    return size <= length ? size : 0;
}
