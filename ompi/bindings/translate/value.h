/* Numbers, statuses, arrays and texts, from a family's to Weft's ("take") and back ("give").
 * Any thread may use this. */
#ifndef OMPI_BINDINGS_TRANSLATE_VALUE_H
#define OMPI_BINDINGS_TRANSLATE_VALUE_H

#include "ompi/bindings/c/foreign.h"
#include "ompi/bindings/translate/handle.h"
#include "ompi/core/status.h"

/* Numbers of a kind that has `values` in the API table. One without a name stays as it is, unless
 * that would give it a meaning. */

OPAL_API int ompi_x_take_named(enum ompi_x_kind kind, int own);
int ompi_x_give_named(enum ompi_x_kind kind, int standard);

OMPI_X_HELPER int ompi_x_take_value(enum ompi_x_kind kind, int own)
{
    const bool is_plain = (kind == OMPI_X_RANK || kind == OMPI_X_TAG) && own >= 0;
    return opal_likely(is_plain) ? own : ompi_x_take_named(kind, own);
}

OMPI_X_HELPER int ompi_x_give_value(enum ompi_x_kind kind, int standard)
{
    const bool is_plain = (kind == OMPI_X_RANK || kind == OMPI_X_TAG) && standard >= 0;
    return opal_likely(is_plain) ? standard : ompi_x_give_named(kind, standard);
}

/* Only if the body has changed what the variable held, or the OMPI_UNWRITTEN of a result. */
void ompi_x_store_value(enum ompi_x_kind kind, void *variable, int standard, int before);

/* A code that a callback has made up comes back as it was. */
OPAL_API int ompi_x_take_error(int own);
OPAL_API int ompi_x_give_error(int standard);

/* ompi_raise, with the family's code as the result. */
OPAL_COLD int ompi_x_raise(const char *call, const void *subject, int code);

/* Addresses */

OMPI_X_HELPER void *ompi_x_swap(const void *address, intptr_t own, const void *standard)
{
    return (void *)((intptr_t)address == own ? standard : address);
}

/* For what a detach call gave. */
void ompi_x_give_buffer(void *variable);

MPI_Offset ompi_x_take_displacement(MPI_Offset own);

/* Statuses */

/* What a body is to write to: `room`, or nothing if the program ignores the status. */
OMPI_X_HELPER MPI_Status *ompi_x_status_room(const void *own, MPI_Status *room)
{
    return own && (intptr_t)own != ompi_x_facts.constants.status_ignore ? room : NULL;
}

/* Stores what the body has written of OMPI_STATUS_UNWRITTEN. */
OPAL_API void ompi_x_give_status_at(void *own, int index, const MPI_Status *standard);

OMPI_X_HELPER void ompi_x_give_status(void *own, const MPI_Status *standard)
{
    /* A poll in vain has written nothing. */
    if (!standard || (standard->MPI_ERROR == OMPI_UNWRITTEN &&
                      standard->MPI_internal[OMPI_STATUS_CANCELLED] == OMPI_UNWRITTEN))
        return;
    /* The usual status, of a message that has arrived, has nothing to translate. */
    if (opal_unlikely(standard->MPI_ERROR != OMPI_UNWRITTEN || standard->MPI_SOURCE < 0 ||
                      standard->MPI_TAG < 0 || standard->MPI_internal[OMPI_STATUS_CANCELLED])) {
        ompi_x_give_status_at(own, 0, standard);
        return;
    }
    int *fields = own;
    fields[ompi_x_family.source_index] = standard->MPI_SOURCE;
    fields[ompi_x_family.tag_index] = standard->MPI_TAG;
    ompi_x_set_length(fields, ompi_status_bytes(standard), false);
}

/* These two change only the layout, and leave the source, the tag and the error in the family's
 * values. The first gives NULL for an ignored status; the second does nothing for NULL. */
MPI_Status *ompi_x_unpack_status(const void *own, MPI_Status *room);
void ompi_x_pack_status(void *own, const MPI_Status *unpacked);

/* For a callback that fills a status: in the family's values and layout, and back. */
enum { OMPI_X_STATUS_MAX = sizeof(MPI_Status) / sizeof(int) };
OPAL_API void ompi_x_take_status(const void *own, MPI_Status *standard);

/* Arrays. A copy is NULL if the program's array is, or if there is no memory. */

struct ompi_x_copy {
    void *items;
    size_t count;
    bool lacks_memory;
    void *few[32];
};

/* With `is_result`, the copy starts as NULLs, and ompi_x_give_handles stores the others. */
void *ompi_x_take_handles(struct ompi_x_copy *copy, enum ompi_kind kind, const void *own,
                          MPI_Count count, bool is_result);
void ompi_x_give_handles(const struct ompi_x_copy *copy, enum ompi_kind kind, void *own);

int *ompi_x_take_values(struct ompi_x_copy *copy, enum ompi_x_kind kind, const int own[],
                        MPI_Count count);
void ompi_x_release(struct ompi_x_copy *copy);

/* In place. */
void ompi_x_give_ranks(int ranks[], MPI_Count count);

/* The sizes of the API table. */
MPI_Count ompi_x_sum(const int values[], MPI_Count count);

/* Results that depend on another argument */

/* Cuts `text` to the family's `limit`. `length` may be NULL. */
void ompi_x_give_text(char *own, intptr_t limit, const char *text, int *length);

/* For an attribute that was found. */
void ompi_x_give_attribute(int keyval, struct ompi_attribute_result result);

/* For the integers of MPI_Type_get_contents. */
void ompi_x_give_contents(MPI_Datatype datatype, int integers[]);

#endif
