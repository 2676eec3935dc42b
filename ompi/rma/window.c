/* Making, describing and freeing windows. */
#include "ompi/rma/window.h"

#include <stdlib.h>

#include "mca/coll/coll.h"
#include "ompi/comm/comm.h"
#include "ompi/comm/group.h"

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
        const char *key = known_hints[i][0], *value = ompi_info_get(given, key);
        if (value || !ompi_info_get(&window->hints, key))
            OMPI_TRY(ompi_info_set(&window->hints, key, value ? value : known_hints[i][1]));
    }
    return MPI_SUCCESS;
}

static void destroy(struct ompi_object *object)
{
    struct ompi_win *window = opal_container_of(object, struct ompi_win, object);
    ompi_info_clear(&window->hints);
    free(window->open_ranks.slots);
    free(window);
}

static int open_window(struct ompi_win *window, struct pml_team *team, enum osc_flavor flavor,
                       struct osc_offer offer, MPI_Info info)
{
    static const int flavors[] = {[OSC_CREATE] = MPI_WIN_FLAVOR_CREATE,
                                  [OSC_ALLOCATE] = MPI_WIN_FLAVOR_ALLOCATE,
                                  [OSC_SHARED] = MPI_WIN_FLAVOR_SHARED,
                                  [OSC_DYNAMIC] = MPI_WIN_FLAVOR_DYNAMIC};
    window->size = team->size;
    window->exposed_to = -1;
    window->predefined.size = (MPI_Aint)offer.size;
    window->predefined.flavor = flavors[flavor];
    window->predefined.model = MPI_WIN_UNIFIED;
    ompi_count_store(ompi_counts(&window->predefined.disp_unit), 0, (MPI_Count)offer.unit);
    OMPI_TRY(take_hints(window, info));
    offer.allows_gaps = ompi_info_is_true(&window->hints, "alloc_shared_noncontig");
    const weft_status status = osc_window_create(team, flavor, &offer, &window->osc);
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
    OMPI_RESOLVE_COMM(communicator, comm);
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
    const struct osc_offer offer = {
        .base = allocates ? NULL : memory, .size = (size_t)size, .unit = (size_t)disp_unit};
    error = open_window(window, team, flavor, offer, info);
    if (error) {
        ompi_object_close(&window->object);
        return error;
    }
    if (allocates)
        *(void **)memory = window->osc->own.base;
    *win = window->object.handle;
    return MPI_SUCCESS;
}

static struct ompi_holder holder_of(struct ompi_win *window)
{
    return (struct ompi_holder){OMPI_WIN, window->object.handle, &window->attributes};
}

static int free_window(MPI_Win *win)
{
    OMPI_REQUIRE_POINTER(win);
    OMPI_RESOLVE_WIN(window, *win);
    OMPI_TRY(ompi_win_check_idle(window));
    OMPI_REQUIRE(window->exposed_to < 0, MPI_ERR_RMA_SYNC,
                 "MPI_Win_wait has not ended the exposure epoch");
    OMPI_TRY(ompi_attributes_clear(holder_of(window)));
    const int error = ompi_win_error_of(osc_window_destroy(window->osc));
    if (error)
        ompi_blame(&window->object);
    ompi_object_close(&window->object);
    *win = MPI_WIN_NULL;
    return error;
}

#define CREATE(Count, Disp) \
    (void *base, MPI_Aint size, Disp disp_unit, MPI_Info info, MPI_Comm comm, MPI_Win *win)
OMPI_CALL_C(Win_create, CREATE, comm, create(OSC_CREATE, base, size, disp_unit, info, comm, win));

#define ALLOCATE(Count, Disp) \
    (MPI_Aint size, Disp disp_unit, MPI_Info info, MPI_Comm comm, void *baseptr, MPI_Win *win)
OMPI_CALL_C(Win_allocate, ALLOCATE, comm,
            create(OSC_ALLOCATE, baseptr, size, disp_unit, info, comm, win));
OMPI_CALL_C(Win_allocate_shared, ALLOCATE, comm,
            create(OSC_SHARED, baseptr, size, disp_unit, info, comm, win));
OMPI_CALL(Win_create_dynamic, (MPI_Info info, MPI_Comm comm, MPI_Win *win), comm,
          create(OSC_DYNAMIC, MPI_BOTTOM, 0, 1, info, comm, win));
OMPI_CALL(Win_free, (MPI_Win * win), win ? *win : NULL, free_window(win));

#define REQUIRE_DYNAMIC(window)                                            \
    OMPI_REQUIRE((window)->osc->flavor == OSC_DYNAMIC, MPI_ERR_RMA_FLAVOR, \
                 "win is not a dynamic window")

static int attach(MPI_Win win, const void *base, MPI_Aint size)
{
    OMPI_RESOLVE_WIN(window, win);
    REQUIRE_DYNAMIC(window);
    OMPI_REQUIRE_NATURAL(size, MPI_ERR_SIZE);
    const weft_status status = osc_window_attach(window->osc, base, (size_t)size);
    OMPI_REQUIRE(status != WEFT_ERR_INVALID, MPI_ERR_RMA_ATTACH,
                 "the memory overlaps some that is attached already");
    return ompi_error_of(status);
}

static int detach(MPI_Win win, const void *base)
{
    OMPI_RESOLVE_WIN(window, win);
    REQUIRE_DYNAMIC(window);
    OMPI_REQUIRE(osc_window_detach(window->osc, base) == WEFT_OK, MPI_ERR_RMA_ATTACH,
                 "no attached memory starts at base");
    return MPI_SUCCESS;
}

OMPI_CALL(Win_attach, (MPI_Win win, void *base, MPI_Aint size), win, attach(win, base, size));
OMPI_CALL(Win_detach, (MPI_Win win, const void *base), win, detach(win, base));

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
static int shared_query(MPI_Win win, int rank, MPI_Aint *size, struct ompi_counts disp_unit,
                        void *baseptr)
{
    OMPI_RESOLVE_WIN(window, win);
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

#define SHARED_QUERY(Count, Disp) \
    (MPI_Win win, int rank, MPI_Aint *size, Disp *disp_unit, void *baseptr)
OMPI_CALL_C(Win_shared_query, SHARED_QUERY, win,
            shared_query(win, rank, size, ompi_counts(disp_unit), baseptr));

static int get_attr(MPI_Win win, int keyval, void *attribute_val, int *flag)
{
    OMPI_RESOLVE_WIN(window, win);
    void *value;
    switch (keyval) {
    case MPI_WIN_BASE:
        value = window->osc->own.base;
        break;
    case MPI_WIN_SIZE:
        value = &window->predefined.size;
        break;
    case MPI_WIN_DISP_UNIT:
        value = &window->predefined.disp_unit;
        break;
    case MPI_WIN_CREATE_FLAVOR:
        value = &window->predefined.flavor;
        break;
    case MPI_WIN_MODEL:
        value = &window->predefined.model;
        break;
    default:
        return ompi_attribute_get(holder_of(window), keyval, attribute_val, flag);
    }
    OMPI_REQUIRE_POINTER(attribute_val);
    OMPI_REQUIRE_POINTER(flag);
    *(void **)attribute_val = value;
    *flag = true;
    return MPI_SUCCESS;
}

static int set_attr(MPI_Win win, int keyval, void *value)
{
    OMPI_RESOLVE_WIN(window, win);
    return ompi_attribute_set(holder_of(window), keyval, value);
}

static int delete_attr(MPI_Win win, int keyval)
{
    OMPI_RESOLVE_WIN(window, win);
    return ompi_attribute_delete(holder_of(window), keyval);
}

static int get_group(MPI_Win win, MPI_Group *group)
{
    OMPI_RESOLVE_WIN(window, win);
    OMPI_REQUIRE_POINTER(group);
    return ompi_group_publish(window->session, window->osc->team->group, group);
}

static int set_name(MPI_Win win, const char *win_name)
{
    OMPI_RESOLVE_WIN(window, win);
    return ompi_name_set(window->name, win_name);
}

static int get_name(MPI_Win win, char *win_name, int *resultlen)
{
    if (win == MPI_WIN_NULL)
        return ompi_name_get("MPI_WIN_NULL", win_name, resultlen);
    OMPI_RESOLVE_WIN(window, win);
    return ompi_name_get(window->name, win_name, resultlen);
}

static int set_info(MPI_Win win, MPI_Info info)
{
    OMPI_RESOLVE_WIN(window, win);
    return take_hints(window, info);
}

static int get_info(MPI_Win win, MPI_Info *info_used)
{
    OMPI_RESOLVE_WIN(window, win);
    OMPI_REQUIRE_POINTER(info_used);
    return ompi_info_publish(&window->hints, info_used);
}

OMPI_CALL(Win_get_attr, (MPI_Win win, int win_keyval, void *attribute_val, int *flag), win,
          get_attr(win, win_keyval, attribute_val, flag));
OMPI_CALL(Win_set_attr, (MPI_Win win, int win_keyval, void *attribute_val), win,
          set_attr(win, win_keyval, attribute_val));
OMPI_CALL(Win_delete_attr, (MPI_Win win, int win_keyval), win, delete_attr(win, win_keyval));
OMPI_CALL(Win_get_group, (MPI_Win win, MPI_Group *group), win, get_group(win, group));
OMPI_CALL(Win_set_name, (MPI_Win win, const char *win_name), win, set_name(win, win_name));
OMPI_CALL(Win_get_name, (MPI_Win win, char *win_name, int *resultlen), win,
          get_name(win, win_name, resultlen));
OMPI_CALL(Win_set_info, (MPI_Win win, MPI_Info info), win, set_info(win, info));
OMPI_CALL(Win_get_info, (MPI_Win win, MPI_Info *info_used), win, get_info(win, info_used));
