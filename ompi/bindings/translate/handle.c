#include "ompi/bindings/translate/handle.h"

#include <assert.h>

#include "ompi/bindings/translate/value.h"
#include "ompi/core/abi.h"

struct ompi_x_slot ompi_x_slots[OMPI_X_SLOTS];
uint8_t ompi_x_places[OMPI_HANDLE_PREDEFINED];
ompi_x_handle ompi_x_world;

/* As ompi_x_places, by Fortran's number, where that is not C's. */
enum { FORTRAN_PREDEFINED = 128 };
static uint8_t fortran_places[OMPI_WIN + 1][FORTRAN_PREDEFINED];

/* The slot that has `key`, or the empty one where it belongs. */
static struct ompi_x_slot *slot_for(uintptr_t key)
{
    size_t index = ompi_x_first_slot(key);
    while (ompi_x_slots[index].standard && ompi_x_slots[index].key != key)
        index = (index + 1) % OMPI_X_SLOTS;
    return &ompi_x_slots[index];
}

void *ompi_x_search(enum ompi_kind kind, ompi_x_handle own)
{
    void *standard = slot_for((uintptr_t)own + kind)->standard;
    if (standard)
        return standard;
    if (own < 0)
        return ompi_handle_from_int((int)(own & INT_MAX));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): beyond every handle of Weft */
    return own > 0 && own <= INT_MAX ? (void *)(own | INTPTR_MIN) : (void *)own;
}

int ompi_x_to_fortran(const void *standard)
{
    if (ompi_x_family.has_int_handles)
        return (int)ompi_x_give(standard);
    if (ompi_handle_is_predefined(standard) && ompi_x_places[(uintptr_t)standard])
        return ompi_x_facts.handles[ompi_x_places[(uintptr_t)standard] - 1].fortran;
    return standard && (uintptr_t)standard <= INT_MAX ? ompi_handle_to_int(standard) : -1;
}

int ompi_x_c2f(enum ompi_kind kind, ompi_x_handle own)
{
    return ompi_x_family.has_int_handles ? (int)own : ompi_x_to_fortran(ompi_x_take(kind, own));
}

ompi_x_handle ompi_x_f2c(enum ompi_kind kind, int number)
{
    if (ompi_x_family.has_int_handles)
        return number;
    if (number >= FORTRAN_PREDEFINED)
        return number | INT_MIN;
    const int place = number >= 0 ? fortran_places[kind][number] : 0;
    return place ? (ompi_x_handle)ompi_x_facts.handles[place - 1].own : 0;
}

void *ompi_x_from_fortran(enum ompi_kind kind, int number)
{
    return ompi_x_take(kind, ompi_x_f2c(kind, number));
}

static void index_handles(void)
{
    assert(ompi_x_facts.handle_count < UINT8_MAX);
    for (size_t i = 0; i < ompi_x_facts.handle_count; i++) {
        const struct ompi_x_predefined *each = &ompi_x_facts.handles[i];
        const uintptr_t key = (uintptr_t)each->own + each->kind;
        *slot_for(key) = (struct ompi_x_slot){key, each->standard};
        if (!ompi_x_places[(uintptr_t)each->standard])
            ompi_x_places[(uintptr_t)each->standard] = (uint8_t)(i + 1);
        if (!ompi_x_family.has_int_handles && !fortran_places[each->kind][each->fortran])
            fortran_places[each->kind][each->fortran] = (uint8_t)(i + 1);
    }
}

static MPI_Comm load_comm(const void *variable)
{
    return ompi_x_load(OMPI_COMM, variable);
}

static int give_safety(int safety)
{
    return ompi_x_give_value(OMPI_X_CALLBACK_SAFETY, safety);
}

/* Calls come before MPI_Init too, and the addresses of Open MPI's handles are known only now. */
__attribute__((constructor)) static void adopt_family(void)
{
    static struct ompi_array_format arrays;
    index_handles();
    ompi_x_world = ompi_x_give(MPI_COMM_WORLD);
    arrays =
        (struct ompi_array_format){ompi_x_family.has_int_handles, ompi_x_give(MPI_REQUEST_NULL),
                                   ompi_x_give_status_at, ompi_x_give_error};
    /* mpi4py takes any version of the standard ABI to mean that the library has that ABI. */
    ompi_abi = (struct ompi_abi){.name = ompi_x_family.name,
                                 .description = ompi_x_family.description,
                                 .version = (int)ompi_x_facts.constants.version,
                                 .subversion = (int)ompi_x_facts.constants.subversion,
                                 .abi_version = -1,
                                 .abi_subversion = -1,
                                 .max_info_key = (size_t)ompi_x_facts.constants.max_info_key,
                                 .max_info_val = (size_t)ompi_x_facts.constants.max_info_val,
                                 .default_darg = (int)ompi_x_facts.constants.distribute_dflt_darg,
                                 .unnamed_types = ompi_x_family.unnamed_types,
                                 .level_of_split = ompi_x_family.level_of_split,
                                 .load_comm = load_comm,
                                 .give_safety = give_safety,
                                 .arrays = &arrays};
}
