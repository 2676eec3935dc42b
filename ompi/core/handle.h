/* Handles are small integers, an index and a generation, and never pointers. So a wild, freed or
 * mistyped handle is an error rather than a crash, and converting one to an int is a cast. */
#ifndef OMPI_CORE_HANDLE_H
#define OMPI_CORE_HANDLE_H

#include "ompi/core/call.h"

enum ompi_kind {
    OMPI_UNUSED,
    OMPI_COMM,
    OMPI_DATATYPE,
    OMPI_ERRHANDLER,
    OMPI_FILE,
    OMPI_GROUP,
    OMPI_INFO,
    OMPI_KEYVAL,
    OMPI_MESSAGE,
    OMPI_OP,
    OMPI_REQUEST,
    OMPI_SESSION,
    OMPI_WIN,
    OMPI_PENDING_COMM,  /* of an MPI_Comm_idup that is not done */
    OMPI_FREED_REQUEST, /* that is still in progress */
    OMPI_CVAR_HANDLE,
    OMPI_PVAR_HANDLE,
    OMPI_PVAR_SESSION,
    OMPI_EVENT_REGISTRATION
};

/* A handle is generation * OMPI_HANDLE_LIMIT + index. Predefined ones have generation 0. */
enum { OMPI_HANDLE_PREDEFINED = 0x400, OMPI_HANDLE_LIMIT = 1 << 24 };

struct ompi_slot {
    uint32_t handle; /* when unused, the next one that the slot will give */
    uint32_t kind;
    union {
        void *object;
        uint32_t next_unused;
    };
};

/* Grows by being copied. The old copies stay, so that readers need no lock. */
struct ompi_slots {
    uintptr_t mask;
    struct ompi_slots *smaller;
    struct ompi_slot at[];
};

struct ompi_table {
    _Atomic(struct ompi_slots *) slots;
    uint32_t first_unused; /* 0 if there is none */
    uint32_t used;         /* slots from here on were never given out */
};

OPAL_INLINE void *ompi_handle_from_int(int value)
{
    return (void *)(intptr_t)value; /* NOLINT(performance-no-int-to-ptr) */
}

OPAL_INLINE int ompi_handle_to_int(const void *handle)
{
    return (int)(intptr_t)handle;
}

OPAL_INLINE struct ompi_slots *ompi_table_slots(struct ompi_table *table)
{
    /* Pairs with the release store that publishes a larger copy. */
    return atomic_load_explicit(&table->slots, memory_order_acquire);
}

OPAL_INLINE struct ompi_slot *ompi_table_slot(struct ompi_table *table, const void *handle)
{
    struct ompi_slots *slots = ompi_table_slots(table);
    return &slots->at[(uintptr_t)handle & slots->mask];
}

OPAL_INLINE void *ompi_slots_find(const struct ompi_slots *slots, enum ompi_kind kind,
                                  const void *handle)
{
    const struct ompi_slot *slot = &slots->at[(uintptr_t)handle & slots->mask];
    if (opal_unlikely(slot->handle != (uintptr_t)handle || slot->kind != kind))
        return NULL;
    if (!slot->object)
        __builtin_unreachable();
    return slot->object;
}

OPAL_INLINE void *ompi_table_find(struct ompi_table *table, enum ompi_kind kind, const void *handle)
{
    return ompi_slots_find(ompi_table_slots(table), kind, handle);
}

/* Changing a table. The caller holds its lock. */

/* Makes one more slot ready; false without memory. */
OPAL_COLD bool ompi_table_extend(struct ompi_table *table);

/* Fills the slot of a handle whose value is given; false without memory. */
bool ompi_table_define(struct ompi_table *table, enum ompi_kind kind, const void *handle,
                       void *object);

OPAL_INLINE void *ompi_table_add(struct ompi_table *table, enum ompi_kind kind, void *object)
{
    if (opal_unlikely(!table->first_unused) && !ompi_table_extend(table))
        return NULL;
    struct ompi_slot *slot =
        &atomic_load_explicit(&table->slots, memory_order_relaxed)->at[table->first_unused];
    table->first_unused = slot->next_unused;
    slot->kind = kind;
    slot->object = object;
    return ompi_handle_from_int((int)slot->handle);
}

OPAL_INLINE void ompi_table_remove(struct ompi_table *table, const void *handle)
{
    struct ompi_slot *slot = ompi_table_slot(table, handle);
    const uint32_t index = slot->handle % OMPI_HANDLE_LIMIT;
    const uint32_t next = slot->handle + OMPI_HANDLE_LIMIT;
    slot->handle = next <= INT_MAX ? next : index + OMPI_HANDLE_LIMIT;
    slot->kind = OMPI_UNUSED;
    slot->next_unused = table->first_unused;
    table->first_unused = index;
}

/* Requests have a table of their own, under the engine's lock. All other handles share one that has
 * a mutex, since some can be made before MPI_Init. So any thread may call the functions below. */
extern OMPI_HIDDEN struct ompi_table ompi_handles, ompi_request_handles;

/* A new handle for `object`, or NULL without memory. */
void *ompi_handle_create(enum ompi_kind kind, void *object);

/* A new object from malloc, and its handle. Without memory: NULL, and `*handle` is NULL too. */
void *ompi_handle_allocate(enum ompi_kind kind, size_t size, void **handle);

/* Gives a predefined handle its object, or changes the kind of a live one.
 * Returns false without memory. */
bool ompi_handle_define(enum ompi_kind kind, const void *handle, void *object);

/* The handle, predefined or not, is invalid from now on. */
void ompi_handle_destroy(const void *handle);

/* Ends every handle whose object needs the engine, so that a late use is an error and no crash. */
void ompi_handles_revoke(void);

/* NULL unless `handle` is a live one of that kind. */
OPAL_INLINE void *ompi_handle_find(enum ompi_kind kind, const void *handle)
{
    return ompi_table_find(&ompi_handles, kind, handle);
}

static inline bool ompi_handle_is_predefined(const void *handle)
{
    return (uintptr_t)handle < OMPI_HANDLE_PREDEFINED;
}

/* Explains why the argument `name` is no handle of that kind. */
OPAL_COLD void ompi_explain_handle(enum ompi_kind kind, const void *handle, const char *name);

/* Gives `code`, with that explanation, if looking up `handle` found no `object`. */
OPAL_INLINE int ompi_handle_check(const void *object, enum ompi_kind kind, const void *handle,
                                  const char *name, int code)
{
    if (opal_likely(object))
        return MPI_SUCCESS;
    ompi_explain_handle(kind, handle, name);
    return code;
}

#endif
