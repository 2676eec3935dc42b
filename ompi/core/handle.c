#include "ompi/core/handle.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/core/foreign.h"
#include "opal/lock.h"

/* The ABI reserves more values than it has given out, and only those given need a slot. */
enum { FIRST_FREE_INDEX = 0x300, FEWEST_SLOTS = 64 };

/* What a table starts with, so that a lookup never has to ask whether there is one. */
static union {
    struct ompi_slots slots;
    char room[sizeof(struct ompi_slots) + sizeof(struct ompi_slot)];
} no_slots;

struct ompi_table ompi_handles = {.slots = &no_slots.slots, .used = FIRST_FREE_INDEX};
struct ompi_table ompi_request_handles = {.slots = &no_slots.slots, .used = 1};

static struct opal_mutex handles_lock = OPAL_MUTEX_INIT;

/* The table's slots, with room for `index`; or NULL. */
static struct ompi_slots *slots_for(struct ompi_table *table, uint32_t index)
{
    struct ompi_slots *old = atomic_load_explicit(&table->slots, memory_order_relaxed);
    if (old != &no_slots.slots && index <= old->mask)
        return old;
    /* `used` starts beyond the predefined handles, so the first copy holds them all. */
    size_t count = opal_max(2 * (old->mask + 1), FEWEST_SLOTS);
    while (count <= opal_max(index, table->used))
        count *= 2;
    if (count > OMPI_HANDLE_LIMIT)
        return NULL;
    struct ompi_slots *slots = calloc(1, sizeof *slots + count * sizeof slots->at[0]);
    if (!slots)
        return NULL;
    memcpy(slots->at, old->at, (old->mask + 1) * sizeof slots->at[0]);
    slots->mask = count - 1;
    slots->smaller = old;
    atomic_store_explicit(&table->slots, slots, memory_order_release);
    return slots;
}

bool ompi_table_extend(struct ompi_table *table)
{
    struct ompi_slots *slots = slots_for(table, table->used);
    if (!slots)
        return false;
    slots->at[table->used].handle = OMPI_HANDLE_LIMIT + table->used;
    table->first_unused = table->used++;
    return true;
}

bool ompi_table_define(struct ompi_table *table, enum ompi_kind kind, const void *handle,
                       void *object)
{
    const uint32_t value = (uint32_t)ompi_handle_to_int(handle);
    struct ompi_slots *slots = slots_for(table, value % OMPI_HANDLE_LIMIT);
    if (slots)
        slots->at[value % OMPI_HANDLE_LIMIT] =
            (struct ompi_slot){.handle = value, .kind = kind, .object = object};
    return slots != NULL;
}

void *ompi_handle_create(enum ompi_kind kind, void *object)
{
    opal_lock(&handles_lock);
    void *handle = ompi_table_add(&ompi_handles, kind, object);
    opal_unlock(&handles_lock);
    return handle;
}

void *ompi_handle_allocate(enum ompi_kind kind, size_t size, void **handle)
{
    void *object = malloc(size);
    *handle = object ? ompi_handle_create(kind, object) : NULL;
    if (*handle)
        return object;
    free(object);
    return NULL;
}

bool ompi_handle_define(enum ompi_kind kind, const void *handle, void *object)
{
    opal_lock(&handles_lock);
    const bool is_defined = ompi_table_define(&ompi_handles, kind, handle, object);
    opal_unlock(&handles_lock);
    return is_defined;
}

void ompi_handle_destroy(const void *handle)
{
    opal_lock(&handles_lock);
    if (ompi_handle_is_predefined(handle))
        ompi_table_slot(&ompi_handles, handle)->kind = OMPI_UNUSED;
    else
        ompi_table_remove(&ompi_handles, handle);
    opal_unlock(&handles_lock);
}

static void revoke_in(struct ompi_table *table)
{
    struct ompi_slots *slots = atomic_load_explicit(&table->slots, memory_order_relaxed);
    for (size_t i = 0; i <= slots->mask; i++) {
        const enum ompi_kind kind = slots->at[i].kind;
        if (kind == OMPI_COMM || kind == OMPI_PENDING_COMM || kind == OMPI_WIN ||
            kind == OMPI_FILE || kind == OMPI_MESSAGE || kind == OMPI_REQUEST ||
            kind == OMPI_FREED_REQUEST)
            slots->at[i].kind = OMPI_UNUSED;
    }
}

void ompi_handles_revoke(void)
{
    opal_lock(&handles_lock);
    revoke_in(&ompi_handles);
    revoke_in(&ompi_request_handles);
    opal_unlock(&handles_lock);
}

/* False if Weft cannot have made this handle, even long ago. */
static bool may_be_own(enum ompi_kind kind, const void *handle)
{
    const uintptr_t value = (uintptr_t)handle, index = value % OMPI_HANDLE_LIMIT;
    if (ompi_handle_is_predefined(handle))
        return value >= (uintptr_t)MPI_OP_NULL;
    struct ompi_table *table = kind == OMPI_REQUEST ? &ompi_request_handles : &ompi_handles;
    const struct ompi_slots *slots = atomic_load_explicit(&table->slots, memory_order_acquire);
    return value >= OMPI_HANDLE_LIMIT && value <= INT_MAX && index <= slots->mask &&
           index >= (kind == OMPI_REQUEST ? 1 : FIRST_FREE_INDEX) && slots->at[index].handle != 0;
}

/* Explains a handle that seems to be another library's; false if nothing suggests so. */
static bool explain_foreign(const void *handle, const char *name)
{
    static const char remedy[] = "rebuild every part of the program with Weft's mpicc or mpifort";
    const unsigned long value = (uintptr_t)handle;
    const char *library = ompi_foreign_library();
    if (library)
        ompi_explain(
            "%s (%#lx) seems to be a handle of another MPI library in this process, %s; %s", name,
            value, library, remedy);
    else if (ompi_is_mpich_constant(handle))
        ompi_explain("%s (%#lx) seems to be a handle of another MPI library, MPICH or one of its "
                     "family; %s",
                     name, value, remedy);
    return library || ompi_is_mpich_constant(handle);
}

void ompi_explain_handle(enum ompi_kind kind, const void *handle, const char *name)
{
    static const struct {
        const char *noun, *null_name;
        const void *null;
    } kinds[OMPI_WIN + 1] = {
        [OMPI_COMM] = {"communicator", "MPI_COMM_NULL", MPI_COMM_NULL},
        [OMPI_DATATYPE] = {"datatype", "MPI_DATATYPE_NULL", MPI_DATATYPE_NULL},
        [OMPI_ERRHANDLER] = {"error handler", "MPI_ERRHANDLER_NULL", MPI_ERRHANDLER_NULL},
        [OMPI_FILE] = {"file", "MPI_FILE_NULL", MPI_FILE_NULL},
        [OMPI_GROUP] = {"group", "MPI_GROUP_NULL", MPI_GROUP_NULL},
        [OMPI_INFO] = {"info object", "MPI_INFO_NULL", MPI_INFO_NULL},
        [OMPI_MESSAGE] = {"message", "MPI_MESSAGE_NULL", MPI_MESSAGE_NULL},
        [OMPI_OP] = {"operation", "MPI_OP_NULL", MPI_OP_NULL},
        [OMPI_REQUEST] = {"request", "MPI_REQUEST_NULL", MPI_REQUEST_NULL},
        [OMPI_SESSION] = {"session", "MPI_SESSION_NULL", MPI_SESSION_NULL},
        [OMPI_WIN] = {"window", "MPI_WIN_NULL", MPI_WIN_NULL},
    };
    if (!may_be_own(kind, handle) && explain_foreign(handle, name))
        return;
    if (handle == kinds[kind].null)
        ompi_explain("%s is %s", name, kinds[kind].null_name);
    else if (kind == OMPI_COMM && ompi_handle_find(OMPI_PENDING_COMM, handle))
        ompi_explain("%s cannot communicate until the request of its MPI_Comm_idup is complete",
                     name);
    else if (!ompi_engine.worker
                 ? kind != OMPI_INFO && kind != OMPI_ERRHANDLER
                 : kind == OMPI_COMM && (handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF))
        ompi_explain("%s is used before MPI_Init or after MPI_Finalize", name);
    else if (!handle && kind == OMPI_COMM)
        ompi_explain("%s is 0: it was never set, or is the Fortran MPI_COMM_WORLD of another MPI "
                     "library, Open MPI",
                     name);
    else
        ompi_explain("%s (%#lx) is not a valid %s; was it freed, or never set?", name,
                     (unsigned long)(uintptr_t)handle, kinds[kind].noun);
}
