/* Handles, from a family's to Weft's ("take") and back ("give"). Any thread may use this.
 *
 * A predefined handle is looked up. Any other is Weft's own number made negative, which no address
 * is, and no constant of MPICH but five datatypes. So translating needs no memory and no lock. */
#ifndef OMPI_BINDINGS_TRANSLATE_HANDLE_H
#define OMPI_BINDINGS_TRANSLATE_HANDLE_H

#include "ompi/bindings/translate/family.h"

/* Inlining these into hundreds of entry points would take long, and gain little. */
#ifdef OMPI_X_COLD
#define OMPI_X_HELPER static __attribute__((noinline, unused))
#else
#define OMPI_X_HELPER OPAL_INLINE
#endif

enum { OMPI_X_SLOT_BITS = 9, OMPI_X_SLOTS = 1 << OMPI_X_SLOT_BITS };

/* The predefined handles, hashed. The key has the kind added, since two of MPICH's nulls are equal.
 * Filled before main; an empty slot has no `standard`. */
extern OMPI_HIDDEN struct ompi_x_slot {
    uintptr_t key;
    void *standard;
} ompi_x_slots[OMPI_X_SLOTS];

/* For each predefined handle of Weft: its place in ompi_x_facts.handles, plus 1; or 0. */
extern OMPI_HIDDEN uint8_t ompi_x_places[OMPI_HANDLE_PREDEFINED];

extern OMPI_HIDDEN ompi_x_handle ompi_x_world;

OPAL_INLINE size_t ompi_x_first_slot(uintptr_t key)
{
    return key * 0x9e3779b97f4a7c15U >> (64 - OMPI_X_SLOT_BITS);
}

/* For what the first slot does not hold. A value that is no handle stays none. */
void *ompi_x_search(enum ompi_kind kind, ompi_x_handle own);

OMPI_X_HELPER void *ompi_x_take(enum ompi_kind kind, ompi_x_handle own)
{
    if (ompi_x_family.has_int_handles)
        own = (int)own;
    /* As a branch, this lets the processor go on without waiting for the table. */
    if (kind == OMPI_COMM && own == ompi_x_world)
        return MPI_COMM_WORLD;
    const uintptr_t key = (uintptr_t)own + kind;
    const struct ompi_x_slot *slot = &ompi_x_slots[ompi_x_first_slot(key)];
    if (slot->key == key)
        return slot->standard;
    if (kind != OMPI_DATATYPE && own < 0)
        return ompi_handle_from_int((int)(own & INT_MAX));
    return ompi_x_search(kind, own);
}

OMPI_X_HELPER ompi_x_handle ompi_x_give(const void *standard)
{
    if (ompi_handle_is_predefined(standard) && ompi_x_places[(uintptr_t)standard])
        return (ompi_x_handle)ompi_x_facts.handles[ompi_x_places[(uintptr_t)standard] - 1].own;
    return ompi_handle_to_int(standard) | INT_MIN;
}

/* Handles in the program's variables */

OPAL_INLINE bool ompi_x_is_int(enum ompi_kind kind)
{
    return kind != OMPI_FILE && ompi_x_family.has_int_handles;
}

OPAL_INLINE ompi_x_handle ompi_x_get(enum ompi_kind kind, const void *array, size_t index)
{
    return ompi_x_is_int(kind) ? ((const int *)array)[index]
                               : ((const ompi_x_handle *)array)[index];
}

OPAL_INLINE void ompi_x_set(enum ompi_kind kind, void *array, size_t index, ompi_x_handle own)
{
    if (ompi_x_is_int(kind))
        ((int *)array)[index] = (int)own;
    else
        ((ompi_x_handle *)array)[index] = own;
}

/* NULL if there is no `variable`. */
OMPI_X_HELPER void *ompi_x_load(enum ompi_kind kind, const void *variable)
{
    return variable ? ompi_x_take(kind, ompi_x_get(kind, variable, 0)) : NULL;
}

/* Only if the body has changed what the variable held, or the NULL that a result starts as. */
OMPI_X_HELPER void ompi_x_store(enum ompi_kind kind, void *variable, const void *standard,
                                const void *before)
{
    if (standard != before)
        ompi_x_set(kind, variable, 0, ompi_x_give(standard));
}

/* Fortran's integers. What is no handle gives -1, and NULL. */
OPAL_API int ompi_x_c2f(enum ompi_kind kind, ompi_x_handle own);
OPAL_API ompi_x_handle ompi_x_f2c(enum ompi_kind kind, int number);

/* The same for a handle of Weft. */
OPAL_API int ompi_x_to_fortran(const void *standard);
OPAL_API void *ompi_x_from_fortran(enum ompi_kind kind, int number);

#endif
