#include "ompi/bindings/translate/value.h"

#include <stdlib.h>

#include "ompi/core/text.h"
#include "ompi/datatype/recipe.h"

/* Numbers */

/* What no call accepts, as a number and as a bit. */
enum { INVALID = INT_MIN, INVALID_BIT = 1 << 30 };

static const struct ompi_x_value *find(enum ompi_x_kind kind, int value, bool is_own)
{
    const struct ompi_x_values *values = &ompi_x_facts.values[kind];
    for (size_t i = 0; i < values->count; i++)
        if (value == (is_own ? values->rows[i].own : values->rows[i].standard))
            return &values->rows[i];
    return NULL;
}

static bool is_sum_of_bits(enum ompi_x_kind kind)
{
    return kind == OMPI_X_ASSERTION || kind == OMPI_X_ACCESS_MODE;
}

static int translate_bits(enum ompi_x_kind kind, int bits, bool is_own)
{
    int translated = 0;
    for (unsigned left = (unsigned)bits; left; left &= left - 1) {
        const struct ompi_x_value *row = find(kind, (int)(left & -left), is_own);
        translated |= !row ? INVALID_BIT : is_own ? row->standard : row->own;
    }
    return translated;
}

int ompi_x_take_named(enum ompi_x_kind kind, int own)
{
    if (kind == OMPI_X_ERROR_CODE)
        return ompi_x_take_error(own);
    if (is_sum_of_bits(kind))
        return translate_bits(kind, own, true);
    const struct ompi_x_value *row = find(kind, own, true);
    if (row)
        return row->standard;
    return find(kind, own, false) ? INVALID : own;
}

int ompi_x_give_named(enum ompi_x_kind kind, int standard)
{
    if (kind == OMPI_X_ERROR_CODE)
        return ompi_x_give_error(standard);
    if (is_sum_of_bits(kind))
        return translate_bits(kind, standard, false);
    const struct ompi_x_value *row = find(kind, standard, false);
    return row ? row->own : standard;
}

void ompi_x_store_value(enum ompi_x_kind kind, void *variable, int standard, int before)
{
    if (standard != before)
        *(int *)variable = ompi_x_give_named(kind, standard);
}

/* The codes that a program adds follow MPI_ERR_LASTCODE, in each ABI. Any other positive code that
 * Weft does not know is kept far below zero. */
enum { ADDED_CODES_MAX = 1 << 24 };

int ompi_x_take_error(int own)
{
    const struct ompi_x_value *row = find(OMPI_X_ERROR_CODE, own, true);
    if (row)
        return row->standard;
    const intptr_t added = own - ompi_x_facts.constants.err_lastcode;
    if (added > 0 && added <= ADDED_CODES_MAX)
        return MPI_ERR_LASTCODE + (int)added;
    return own > 0 && own < INT_MAX / 2 ? own + INT_MIN : own;
}

int ompi_x_give_error(int standard)
{
    const struct ompi_x_value *row = find(OMPI_X_ERROR_CODE, standard, false);
    if (row)
        return row->own;
    if (standard < 0)
        return standard < INT_MIN / 2 ? standard - INT_MIN : standard;
    const int added = standard - MPI_ERR_LASTCODE;
    if (added < 0) /* a class that the family lacks */
        return find(OMPI_X_ERROR_CODE, MPI_ERR_OTHER, false)->own;
    return added <= ADDED_CODES_MAX ? (int)ompi_x_facts.constants.err_lastcode + added : standard;
}

int ompi_x_raise(const char *call, const void *subject, int code)
{
    return ompi_x_give_error(ompi_raise(call, subject, code));
}

/* Addresses */

void ompi_x_give_buffer(void *variable)
{
    if (*(void **)variable == MPI_BUFFER_AUTOMATIC)
        memcpy(variable, &ompi_x_facts.constants.buffer_automatic, sizeof(void *));
}

MPI_Offset ompi_x_take_displacement(MPI_Offset own)
{
    if (own == ompi_x_facts.constants.displacement_current)
        return MPI_DISPLACEMENT_CURRENT;
    return own == MPI_DISPLACEMENT_CURRENT ? INVALID : own;
}

/* Statuses */

void ompi_x_give_status_at(void *own, int index, const MPI_Status *standard)
{
    int *fields = (int *)own + (ptrdiff_t)index * ompi_x_family.status_size;
    const int cancelled = standard->MPI_internal[OMPI_STATUS_CANCELLED];
    if (opal_unlikely(standard->MPI_ERROR != OMPI_UNWRITTEN))
        fields[ompi_x_family.error_index] = ompi_x_give_error(standard->MPI_ERROR);
    if (opal_unlikely(cancelled == OMPI_UNWRITTEN))
        return;
    fields[ompi_x_family.source_index] = ompi_x_give_value(OMPI_X_RANK, standard->MPI_SOURCE);
    fields[ompi_x_family.tag_index] = ompi_x_give_value(OMPI_X_TAG, standard->MPI_TAG);
    ompi_x_set_length(fields, ompi_status_bytes(standard), cancelled);
}

MPI_Status *ompi_x_unpack_status(const void *own, MPI_Status *room)
{
    if (!ompi_x_status_room(own, room) || OMPI_X_IS_SENTINEL(own, status_ignore) ||
        OMPI_X_IS_SENTINEL(own, statuses_ignore))
        return NULL;
    const int *fields = own;
    bool is_cancelled;
    ompi_status_set(room, fields[ompi_x_family.source_index], fields[ompi_x_family.tag_index],
                    ompi_x_get_length(fields, &is_cancelled));
    room->MPI_ERROR = fields[ompi_x_family.error_index];
    room->MPI_internal[OMPI_STATUS_CANCELLED] = is_cancelled;
    return room;
}

void ompi_x_pack_status(void *own, const MPI_Status *unpacked)
{
    if (!unpacked)
        return;
    int *fields = own;
    fields[ompi_x_family.source_index] = unpacked->MPI_SOURCE;
    fields[ompi_x_family.tag_index] = unpacked->MPI_TAG;
    fields[ompi_x_family.error_index] = unpacked->MPI_ERROR;
    ompi_x_set_length(fields, ompi_status_bytes(unpacked),
                      unpacked->MPI_internal[OMPI_STATUS_CANCELLED]);
}

void ompi_x_take_status(const void *own, MPI_Status *standard)
{
    ompi_x_unpack_status(own, standard);
    standard->MPI_SOURCE = ompi_x_take_value(OMPI_X_RANK, standard->MPI_SOURCE);
    standard->MPI_TAG = ompi_x_take_value(OMPI_X_TAG, standard->MPI_TAG);
    standard->MPI_ERROR = ompi_x_take_error(standard->MPI_ERROR);
}

/* Arrays */

/* A bad count is left for the body to report. */
static void *make_room(struct ompi_x_copy *copy, const void *own, MPI_Count count, size_t size)
{
    copy->count = own && count > 0 ? (size_t)count : 0;
    copy->items = own ? copy->few : NULL;
    if (copy->count > sizeof copy->few / size)
        copy->items = calloc(copy->count, size);
    copy->lacks_memory = own && !copy->items;
    if (copy->lacks_memory)
        copy->count = 0;
    return copy->items;
}

void ompi_x_release(struct ompi_x_copy *copy)
{
    if (copy->items != copy->few)
        free(copy->items);
}

void *ompi_x_take_handles(struct ompi_x_copy *copy, enum ompi_kind kind, const void *own,
                          MPI_Count count, bool is_result)
{
    void **handles = make_room(copy, own, count, sizeof *handles);
    for (size_t i = 0; i < copy->count; i++)
        handles[i] = is_result ? NULL : ompi_x_take(kind, ompi_x_get(kind, own, i));
    return handles;
}

void ompi_x_give_handles(const struct ompi_x_copy *copy, enum ompi_kind kind, void *own)
{
    void *const *handles = copy->items;
    for (size_t i = 0; i < copy->count; i++)
        if (handles[i])
            ompi_x_set(kind, own, i, ompi_x_give(handles[i]));
}

int *ompi_x_take_values(struct ompi_x_copy *copy, enum ompi_x_kind kind, const int own[],
                        MPI_Count count)
{
    int *values = make_room(copy, own, count, sizeof *values);
    for (size_t i = 0; i < copy->count; i++)
        values[i] = ompi_x_take_value(kind, own[i]);
    return values;
}

void ompi_x_give_ranks(int ranks[], MPI_Count count)
{
    for (MPI_Count i = 0; ranks && i < count; i++)
        if (ranks[i] == MPI_PROC_NULL)
            ranks[i] = ompi_x_give_named(OMPI_X_RANK, MPI_PROC_NULL);
}

MPI_Count ompi_x_sum(const int values[], MPI_Count count)
{
    MPI_Count sum = 0;
    for (MPI_Count i = 0; values && i < count; i++) {
        if (values[i] < 0)
            return 0;
        sum += values[i];
    }
    return sum;
}

/* Results that depend on another argument */

void ompi_x_give_text(char *own, intptr_t limit, const char *text, int *length)
{
    const int copied = ompi_copy_text(own, (size_t)limit, text);
    if (length)
        *length = copied;
}

/* The family's value for a predefined attribute, at an address that lasts; or NULL. */
static const int *translate_attribute(int keyval, int value)
{
    static atomic_int last_used_code;
    if (keyval == MPI_LASTUSEDCODE) {
        atomic_store_explicit(&last_used_code, ompi_x_give_error(value), memory_order_relaxed);
        return (const int *)&last_used_code;
    }
    const enum ompi_x_kind kind = keyval == MPI_WIN_CREATE_FLAVOR ? OMPI_X_WINDOW_FLAVOR
                                  : keyval == MPI_WIN_MODEL       ? OMPI_X_WINDOW_MODEL
                                                                  : OMPI_X_RANK;
    const struct ompi_x_value *row = find(kind, value, false);
    return row ? &row->own : NULL;
}

void ompi_x_give_attribute(int keyval, struct ompi_attribute_result result)
{
    if (keyval != MPI_HOST && keyval != MPI_IO && keyval != MPI_LASTUSEDCODE &&
        keyval != MPI_WIN_CREATE_FLAVOR && keyval != MPI_WIN_MODEL)
        return;
    const int **pointer = result.variable;
    MPI_Aint *address = result.variable;
    int *integer = result.variable;
    const int *own = translate_attribute(keyval, result.language == OMPI_C         ? **pointer
                                                 : result.language == OMPI_FORTRAN ? (int)*address
                                                                                   : *integer);
    if (own && result.language == OMPI_C)
        *pointer = own;
    else if (own && result.language == OMPI_FORTRAN)
        *address = *own;
    else if (own)
        *integer = *own;
}

/* Only the two array types have named arguments. The order is their last integer, and a darray's
 * distributions come before two more arrays of that length. */
void ompi_x_give_contents(MPI_Datatype datatype, int integers[])
{
    const struct ompi_recipe *recipe = ompi_datatype_find(datatype)->recipe;
    if (recipe->combiner != MPI_COMBINER_SUBARRAY && recipe->combiner != MPI_COMBINER_DARRAY)
        return;
    int *order = integers - 1;
    for (size_t i = 0; i < OMPI_RECIPE_FIELDS; i++)
        order += recipe->fields[i].class == OMPI_FIELD_INT ? recipe->fields[i].length : 0;
    *order = ompi_x_give_named(OMPI_X_ORDER, *order);
    const ptrdiff_t ndims = recipe->combiner == MPI_COMBINER_DARRAY ? integers[2] : 0;
    for (int *each = order - 3 * ndims; each < order - 2 * ndims; each++)
        *each = ompi_x_give_named(OMPI_X_DISTRIBUTION, *each);
}
