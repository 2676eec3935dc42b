/* Making, describing and freeing windows. */
#include "ompi/rma/window.h"

#include <stdlib.h>
#include <string.h>

#include "mca/coll/coll.h"
#include "ompi/comm/comm.h"
#include "ompi/comm/group.h"
#include "ompi/core/text.h"
#include "opal/valgrind.h"

/* The standard's hints, with their defaults. All are promises of the user's, and so are kept. */
static const char *const known_hints[][2] = {
    {"no_locks", "false"},
    {"accumulate_ordering", "rar,raw,war,waw"},
    {"accumulate_ops", "same_op_no_op"},
    {"mpi_accumulate_granularity", "0"},
    {"same_size", "false"},
    {"same_disp_unit", "false"},
    {"alloc_shared_noncontig", "false"},
};

static int take_hints(struct ompi_win *window, MPI_Info info)
{
    const struct ompi_info *given;
    OMPI_TRY(ompi_info_resolve(info, &given));
    for (size_t i = 0; i < opal_count_of(known_hints); i++) {
        const char *key = known_hints[i][0], *value = ompi_info_value(given, key);
        if (value || !ompi_info_value(&window->hints, key))
            OMPI_TRY(ompi_info_put(&window->hints, key, value ? value : known_hints[i][1]));
    }
    return MPI_SUCCESS;
}

static void destroy(struct ompi_object *object)
{
    struct ompi_win *window = opal_container_of(object, struct ompi_win, object);
    if (window->epoch == OMPI_EPOCH_START)
        free(window->started.ranks);
    ompi_info_clear(&window->hints);
    free(window->open_ranks.slots);
    free(window);
}

/* The standard has all but the base behave as if Fortran had set them. */
static void predefine_attributes(struct ompi_win *window, MPI_Aint size, MPI_Aint disp_unit)
{
    static const int flavors[] = {[OSC_CREATE] = MPI_WIN_FLAVOR_CREATE,
                                  [OSC_ALLOCATE] = MPI_WIN_FLAVOR_ALLOCATE,
                                  [OSC_SHARED] = MPI_WIN_FLAVOR_SHARED,
                                  [OSC_DYNAMIC] = MPI_WIN_FLAVOR_DYNAMIC};
    const struct ompi_attribute_value values[] = {
        {OMPI_C, .pointer = window->osc->own.base},
        {OMPI_LEGACY_FORTRAN, .integer = disp_unit <= INT_MAX ? (int)disp_unit : MPI_UNDEFINED},
        {OMPI_FORTRAN, .address = size},
        {OMPI_LEGACY_FORTRAN, .integer = flavors[window->osc->flavor]},
        {OMPI_LEGACY_FORTRAN, .integer = MPI_WIN_UNIFIED},
    };
    memcpy(window->predefined, values, sizeof values);
}

static int open_window(struct ompi_win *window, struct pml_team *team, enum osc_flavor flavor,
                       struct osc_part_spec spec, MPI_Info info)
{
    window->size = team->size;
    window->exposed_to = -1;
    OMPI_TRY(take_hints(window, info));
    spec.allows_gaps = ompi_info_is_true(&window->hints, "alloc_shared_noncontig");
    const weft_status status = osc_window_create(team, flavor, &spec, &window->osc);
    OMPI_REQUIRE(status != WEFT_ERR_UNSUPPORTED || flavor != OSC_SHARED, MPI_ERR_RMA_SHARED,
                 "the ranks of comm cannot share this memory; they must be on one host, with "
                 "osc/sm allowed");
    OMPI_REQUIRE(status != WEFT_ERR_UNSUPPORTED, MPI_ERR_RMA_FLAVOR,
                 "this window needs osc/rdma, which the parameter osc leaves out");
    return ompi_error_of(status);
}

/* `memory` is the base of a window that is created, and where it goes for one that is allocated. */
static int create(enum osc_flavor flavor, void *memory, MPI_Aint size, MPI_Aint disp_unit,
                  MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    const bool allocates = flavor == OSC_ALLOCATE || flavor == OSC_SHARED;
    struct ompi_comm *communicator;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &communicator));
    OMPI_REQUIRE_INTRA(communicator);
    OMPI_REQUIRE_POINTER(win);
    OMPI_REQUIRE_NATURAL(size, MPI_ERR_SIZE);
    OMPI_REQUIRE(disp_unit > 0, MPI_ERR_DISP, "disp_unit is %lld; it must be positive",
                 (long long)disp_unit);
    OMPI_REQUIRE(memory || !allocates, MPI_ERR_ARG, "baseptr is NULL");
    struct pml_team *team = communicator->team;
    struct ompi_win *window = calloc(1, sizeof *window);
    int error = window ? ompi_object_init(&window->object, OMPI_WIN, NULL, destroy) : MPI_SUCCESS;
    if (!window || error) {
        coll_abort_for_memory(team->size);
        free(window);
        return ompi_no_memory();
    }
    window->session = communicator->session;
    const struct osc_part_spec spec = {
        .base = allocates ? NULL : memory, .size = (size_t)size, .unit = (size_t)disp_unit};
    error = open_window(window, team, flavor, spec, info);
    if (error) {
        ompi_object_close(&window->object);
        return error;
    }
    predefine_attributes(window, size, disp_unit);
    opal_mark_defined(spec.base, allocates ? 0 : spec.size);
    if (allocates)
        *(void **)memory = window->osc->own.base;
    *win = window->object.handle;
    return MPI_SUCCESS;
}

int ompi_win_create(void *base, MPI_Aint size, MPI_Aint disp_unit, MPI_Info info, MPI_Comm comm,
                    MPI_Win *win)
{
    return create(OSC_CREATE, base, size, disp_unit, info, comm, win);
}

int ompi_win_allocate(MPI_Aint size, MPI_Aint disp_unit, MPI_Info info, MPI_Comm comm,
                      void *baseptr, MPI_Win *win)
{
    return create(OSC_ALLOCATE, baseptr, size, disp_unit, info, comm, win);
}

int ompi_win_allocate_shared(MPI_Aint size, MPI_Aint disp_unit, MPI_Info info, MPI_Comm comm,
                             void *baseptr, MPI_Win *win)
{
    return create(OSC_SHARED, baseptr, size, disp_unit, info, comm, win);
}

int ompi_win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    return create(OSC_DYNAMIC, MPI_BOTTOM, 0, 1, info, comm, win);
}

static struct ompi_attribute_owner attributes_of(struct ompi_win *window)
{
    return (struct ompi_attribute_owner){OMPI_WIN, window->object.handle, &window->attributes};
}

int ompi_win_free(MPI_Win *win)
{
    OMPI_REQUIRE_POINTER(win);
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(*win, &window));
    /* The epochs of a window that has failed need no closing. */
    if (window->osc->team->error == WEFT_OK) {
        OMPI_TRY(ompi_win_check_idle(window));
        OMPI_REQUIRE(window->exposed_to < 0, MPI_ERR_RMA_SYNC,
                     "MPI_Win_wait has not ended the exposure epoch");
    }
    OMPI_TRY(ompi_attributes_clear(attributes_of(window)));
    const int error = ompi_win_error_of(osc_window_destroy(window->osc));
    if (error)
        ompi_blame(&window->object);
    ompi_object_close(&window->object);
    *win = MPI_WIN_NULL;
    return error;
}

int ompi_win_attach(MPI_Win win, void *base, MPI_Aint size)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE(window->osc->flavor == OSC_DYNAMIC, MPI_ERR_RMA_FLAVOR,
                 "win is not a dynamic window");
    OMPI_REQUIRE_NATURAL(size, MPI_ERR_SIZE);
    const weft_status status = osc_window_attach(window->osc, base, (size_t)size);
    OMPI_REQUIRE(status != WEFT_ERR_INVALID, MPI_ERR_RMA_ATTACH,
                 "the memory overlaps some that is attached already");
    opal_mark_defined(base, (size_t)size);
    return ompi_error_of(status);
}

int ompi_win_detach(MPI_Win win, const void *base)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE(window->osc->flavor == OSC_DYNAMIC, MPI_ERR_RMA_FLAVOR,
                 "win is not a dynamic window");
    OMPI_REQUIRE(osc_window_detach(window->osc, base) == WEFT_OK, MPI_ERR_RMA_ATTACH,
                 "no attached memory starts at base");
    return MPI_SUCCESS;
}

/* The lowest rank whose part is not empty. One that is not mapped may be that rank. */
static int first_with_memory(const struct ompi_win *window)
{
    for (int rank = 0; rank < window->size; rank++) {
        const struct osc_part *part = osc_part_of(window->osc, rank);
        if (part->size || !part->is_mapped)
            return rank;
    }
    return window->size - 1;
}

/* A part that this process cannot reach by load and store has size 0. */
int ompi_win_shared_query(MPI_Win win, int rank, MPI_Aint *size, struct ompi_counts disp_unit,
                          void *baseptr)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE(window->osc->flavor != OSC_DYNAMIC, MPI_ERR_RMA_FLAVOR, "win is a dynamic window");
    OMPI_REQUIRE_POINTER(size);
    OMPI_REQUIRE_POINTER(baseptr);
    OMPI_REQUIRE(disp_unit.values, MPI_ERR_ARG, "disp_unit is NULL");
    if (rank == MPI_PROC_NULL)
        rank = first_with_memory(window);
    OMPI_REQUIRE_BELOW(rank, window->size, MPI_ERR_RANK);
    const struct osc_part *part = osc_part_of(window->osc, rank);
    *size = part->is_mapped ? (MPI_Aint)part->size : 0;
    *(void **)baseptr = part->is_mapped ? part->base : NULL;
    ompi_count_store(disp_unit, 0, (MPI_Count)part->unit);
    return MPI_SUCCESS;
}

int ompi_win_get_attr(MPI_Win win, int win_keyval, struct ompi_attribute_result attribute_val,
                      int *flag)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    if (win_keyval < MPI_WIN_BASE || win_keyval > MPI_WIN_MODEL)
        return ompi_attribute_get(attributes_of(window), win_keyval, attribute_val, flag);
    return ompi_attribute_give(&window->predefined[win_keyval - MPI_WIN_BASE], attribute_val, flag);
}

int ompi_win_set_attr(MPI_Win win, int win_keyval, struct ompi_attribute_value attribute_val)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    return ompi_attribute_set(attributes_of(window), win_keyval, attribute_val);
}

int ompi_win_delete_attr(MPI_Win win, int win_keyval)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    return ompi_attribute_delete(attributes_of(window), win_keyval);
}

int ompi_win_get_group(MPI_Win win, MPI_Group *group)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE_POINTER(group);
    return ompi_group_publish(window->session, window->osc->team->group, group);
}

int ompi_win_set_name(MPI_Win win, const char *win_name)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    return ompi_name_set(window->name, win_name);
}

int ompi_win_get_name(MPI_Win win, char *win_name, int *resultlen)
{
    if (win == MPI_WIN_NULL)
        return ompi_name_get("MPI_WIN_NULL", win_name, resultlen);
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    return ompi_name_get(window->name, win_name, resultlen);
}

int ompi_win_set_info(MPI_Win win, MPI_Info info)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    return take_hints(window, info);
}

int ompi_win_get_info(MPI_Win win, MPI_Info *info_used)
{
    struct ompi_win *window;
    OMPI_TRY(ompi_win_resolve(win, &window));
    OMPI_REQUIRE_POINTER(info_used);
    return ompi_info_publish(&window->hints, info_used);
}
