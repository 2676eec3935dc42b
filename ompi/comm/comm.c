/* A communicator's life, and what can be asked of one or attached to it. */
#include "ompi/comm/comm.h"

#include <stdlib.h>
#include <string.h>

#include "mca/coll/coll.h"
#include "ompi/comm/group.h"
#include "ompi/core/environment.h"
#include "ompi/core/error.h"
#include "ompi/core/session.h"
#include "ompi/core/text.h"
#include "ompi/dynamic/dynamic.h"
#include "ompi/p2p/buffered.h"
#include "ompi/p2p/pairing.h"

static void destroy(struct ompi_object *object)
{
    struct ompi_comm *comm = (struct ompi_comm *)object;
    ompi_pairings_close(comm);
    pml_group_release(comm->group);
    pml_group_release(comm->targets);
    if (comm->team)
        coll_team_release(comm->team);
    if (comm->topology && --comm->topology->references == 0)
        free(comm->topology);
    ompi_info_clear(&comm->hints);
    free(comm);
}

int ompi_comm_allocate(const struct ompi_comm *parent, const struct pml_team *model,
                       MPI_Comm predefined, struct ompi_comm **comm)
{
    struct ompi_comm *created = calloc(1, sizeof *created);
    if (!created || ompi_object_init(&created->object, OMPI_COMM, predefined, destroy)) {
        free(created);
        return ompi_no_memory();
    }
    ompi_handle_define(OMPI_PENDING_COMM, created->object.handle, created);
    created->group = pml_group_retain(model->group);
    created->targets = pml_group_retain(model->targets);
    created->rank = model->rank;
    created->peers = model->targets->size;
    opal_list_init(&created->pairings);
    created->session = parent ? parent->session : MPI_SESSION_NULL;
    if (parent)
        ompi_errhandler_inherit(&created->object, &parent->object);
    *comm = created;
    return MPI_SUCCESS;
}

void ompi_comm_adopt(struct ompi_comm *comm, struct pml_team *team)
{
    comm->team = team;
    ompi_handle_define(OMPI_COMM, comm->object.handle, comm);
}

int ompi_comm_of_team(struct pml_team *team, const struct ompi_comm *parent, MPI_Comm *handle,
                      struct ompi_comm **comm)
{
    struct ompi_comm *created = NULL;
    const int error = team ? ompi_comm_allocate(parent, team, NULL, &created) : MPI_SUCCESS;
    if (created)
        ompi_comm_adopt(created, team);
    else if (team)
        coll_team_release(team);
    *handle = created ? created->object.handle : MPI_COMM_NULL;
    if (comm)
        *comm = created;
    return error;
}

static int close_comm(struct ompi_comm *comm)
{
    OMPI_TRY(ompi_attributes_clear(ompi_comm_attributes(comm)));
    ompi_send_buffer_close(&comm->send_buffer);
    ompi_parent_forget(comm->object.handle);
    ompi_object_close(&comm->object);
    return MPI_SUCCESS;
}

/* Takes the reference to `group`, which is NULL without memory. */
static int predefine(MPI_Comm handle, const char *name, struct pml_group *group, uint32_t context)
{
    struct pml_team *team = NULL;
    struct ompi_comm *comm;
    if (!group)
        return ompi_no_memory();
    const weft_status status = team_create_predefined(ompi_engine.worker, group, context, &team);
    pml_group_release(group);
    OMPI_TRY(ompi_error_of(status));
    const int error = ompi_comm_allocate(NULL, team, handle, &comm);
    if (error) {
        coll_team_release(team);
        return error;
    }
    ompi_comm_adopt(comm, team);
    return ompi_name_set(comm->name, name);
}

/* The predefined attributes, which the standard has behave as if Fortran had set them. */
static struct ompi_attribute_value tag_bound = {OMPI_LEGACY_FORTRAN, .integer = INT_MAX},
                                   io_rank = {OMPI_LEGACY_FORTRAN, .integer = MPI_ANY_SOURCE},
                                   host_rank = {OMPI_LEGACY_FORTRAN, .integer = MPI_PROC_NULL},
                                   is_time_global = {OMPI_LEGACY_FORTRAN, .integer = false},
                                   app_number = {.language = OMPI_LEGACY_FORTRAN},
                                   universe_size = {.language = OMPI_LEGACY_FORTRAN},
                                   tolerates_faults = {.language = OMPI_LEGACY_FORTRAN};

int ompi_world_open(void)
{
    const struct opal_job *job = ompi_engine.worker->job;
    app_number.integer = (int)job->app_number;
    universe_size.integer = (int)opal_max(job->universe_size, job->size);
    OMPI_TRY(predefine(
        MPI_COMM_WORLD, "MPI_COMM_WORLD",
        pml_group_create_strided((struct opal_name){.world = job->self.world}, 1, (int)job->size),
        PML_CONTEXT_WORLD));
    return predefine(MPI_COMM_SELF, "MPI_COMM_SELF", pml_group_create(&job->self, 1),
                     PML_CONTEXT_SELF);
}

int ompi_world_close(void)
{
    struct ompi_comm *self;
    OMPI_TRY(ompi_comm_resolve(MPI_COMM_SELF, "MPI_COMM_SELF", &self));
    struct ompi_comm *world;
    OMPI_TRY(ompi_comm_resolve(MPI_COMM_WORLD, "MPI_COMM_WORLD", &world));
    /* The callbacks of either may still use both. */
    OMPI_TRY(ompi_attributes_clear(ompi_comm_attributes(self)));
    OMPI_TRY(ompi_attributes_clear(ompi_comm_attributes(world)));
    OMPI_TRY(close_comm(self));
    return close_comm(world);
}

/* Between jobs there is no barrier, since programs often disconnect on one side only, and just
 * free the communicator or finalize on the other. */
static int disconnect(struct ompi_comm *comm)
{
    ompi_send_buffer_close(&comm->send_buffer);
    ompi_finish_freed_requests_of(&comm->object);
    if (!ompi_comm_is_joined(comm)) {
        /* After a fault there is nothing left to wait for. */
        const weft_status status = coll_barrier(comm->team);
        OMPI_TRY(ompi_error_of(comm->team->error == WEFT_OK ? status : WEFT_OK));
        return close_comm(comm);
    }
    struct pml_group *group = pml_group_retain(comm->group);
    struct pml_group *targets = pml_group_retain(comm->targets);
    const int error = close_comm(comm);
    if (!error)
        ompi_part_from(group, targets);
    pml_group_release(targets);
    pml_group_release(group);
    return error;
}

enum ending { FREE, DISCONNECT };

static int free_comm(MPI_Comm *comm, enum ending ending)
{
    OMPI_REQUIRE_POINTER(comm);
    struct ompi_comm *object;
    /* The result of an MPI_Comm_idup that has failed never gets its team. */
    OMPI_TRY(ending == FREE ? ompi_comm_resolve_local(*comm, "comm", &object)
                            : ompi_comm_resolve(*comm, "comm", &object));
    OMPI_REQUIRE(!ompi_handle_is_predefined(*comm), MPI_ERR_COMM,
                 "comm is predefined, and cannot be freed");
    OMPI_TRY(ending == DISCONNECT ? disconnect(object) : close_comm(object));
    *comm = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

int ompi_comm_free(MPI_Comm *comm)
{
    return free_comm(comm, FREE);
}

int ompi_comm_disconnect(MPI_Comm *comm)
{
    return free_comm(comm, DISCONNECT);
}

/* Queries */

int ompi_comm_rank(MPI_Comm comm, int *rank)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    OMPI_REQUIRE_POINTER(rank);
    *rank = object->rank;
    return MPI_SUCCESS;
}

int ompi_comm_size(MPI_Comm comm, int *size)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    OMPI_REQUIRE_POINTER(size);
    *size = object->group->size;
    return MPI_SUCCESS;
}

int ompi_comm_test_inter(MPI_Comm comm, int *flag)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    OMPI_REQUIRE_POINTER(flag);
    *flag = ompi_comm_is_inter(object);
    return MPI_SUCCESS;
}

int ompi_comm_remote_size(MPI_Comm comm, int *size)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    OMPI_REQUIRE_POINTER(size);
    OMPI_REQUIRE_INTER(object);
    *size = object->peers;
    return MPI_SUCCESS;
}

int ompi_comm_group(MPI_Comm comm, MPI_Group *group)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    return ompi_group_publish(object->session, object->group, group);
}

int ompi_comm_remote_group(MPI_Comm comm, MPI_Group *group)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    OMPI_REQUIRE_INTER(object);
    return ompi_group_publish(object->session, object->targets, group);
}

int ompi_comm_compare(MPI_Comm comm1, MPI_Comm comm2, int *result)
{
    struct ompi_comm *first;
    OMPI_TRY(ompi_comm_resolve_local(comm1, "comm1", &first));
    struct ompi_comm *second;
    OMPI_TRY(ompi_comm_resolve_local(comm2, "comm2", &second));
    OMPI_REQUIRE_POINTER(result);
    const int local = ompi_group_likeness(first->group, second->group);
    const int remote = ompi_group_likeness(first->targets, second->targets);
    const int worse = local > remote ? local : remote;
    *result = first != second && worse == MPI_IDENT ? MPI_CONGRUENT : worse;
    return MPI_SUCCESS;
}

/* Names and hints */

int ompi_comm_set_name(MPI_Comm comm, const char *comm_name)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    object->label = 0;
    return ompi_name_set(object->name, comm_name);
}

int ompi_comm_get_name(MPI_Comm comm, char *comm_name, int *resultlen)
{
    if (comm == MPI_COMM_NULL)
        return ompi_name_get("MPI_COMM_NULL", comm_name, resultlen);
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    return ompi_name_get(object->name, comm_name, resultlen);
}

static const char *const assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

int ompi_comm_set_hints(struct ompi_comm *comm, const struct ompi_info *info)
{
    for (size_t i = 0; comm && i < opal_count_of(assertions); i++) {
        const char *value = ompi_info_value(info, assertions[i]);
        if (value && (strcmp(value, "true") == 0 || strcmp(value, "false") == 0))
            OMPI_TRY(ompi_info_put(&comm->hints, assertions[i], value));
    }
    return MPI_SUCCESS;
}

int ompi_comm_set_info(MPI_Comm comm, MPI_Info info)
{
    const struct ompi_info *hints;
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    OMPI_TRY(ompi_info_resolve(info, &hints));
    return ompi_comm_set_hints(object, hints);
}

static int describe(const struct ompi_comm *comm, struct ompi_info *info)
{
    for (size_t i = 0; i < opal_count_of(assertions); i++)
        OMPI_TRY(ompi_info_put(info, assertions[i], "false"));
    OMPI_TRY(ompi_info_put(info, "mpi_memory_alloc_kinds", OMPI_MEMORY_KINDS));
    return ompi_info_merge(info, &comm->hints);
}

int ompi_comm_get_info(MPI_Comm comm, MPI_Info *info_used)
{
    struct ompi_info info = {0};
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    return ompi_info_hand_over(&info, describe(object, &info), info_used);
}

/* Attributes */

int ompi_comm_get_attr(MPI_Comm comm, int comm_keyval, struct ompi_attribute_result attribute_val,
                       int *flag)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    if (comm_keyval == MPIX_FT) {
        tolerates_faults.integer = ompi_engine.worker->job->tolerates_faults;
        return ompi_attribute_give(&tolerates_faults, attribute_val, flag);
    }
    if (comm_keyval < MPI_TAG_UB || comm_keyval > MPI_UNIVERSE_SIZE)
        return ompi_attribute_get(ompi_comm_attributes(object), comm_keyval, attribute_val, flag);
    struct ompi_attribute_value *const by_key[] = {
        &tag_bound,    &io_rank, &host_rank, &is_time_global, &app_number, ompi_last_used_code(),
        &universe_size};
    const bool is_set = object->session == MPI_SESSION_NULL || comm_keyval == MPI_TAG_UB;
    return ompi_attribute_give(is_set ? by_key[comm_keyval - MPI_TAG_UB] : NULL, attribute_val,
                               flag);
}

int ompi_comm_set_attr(MPI_Comm comm, int comm_keyval, struct ompi_attribute_value attribute_val)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    return ompi_attribute_set(ompi_comm_attributes(object), comm_keyval, attribute_val);
}

int ompi_comm_delete_attr(MPI_Comm comm, int comm_keyval)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    return ompi_attribute_delete(ompi_comm_attributes(object), comm_keyval);
}
