/* A communicator's life, and what can be asked of one or attached to it. */
#include "ompi/comm/comm.h"

#include <stdlib.h>
#include <string.h>

#include "mca/coll/coll.h"
#include "ompi/comm/group.h"
#include "ompi/core/environment.h"
#include "ompi/core/error.h"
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

int ompi_comm_create(struct pml_team *team, const struct ompi_comm *parent, MPI_Comm *handle,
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
    OMPI_TRY(ompi_attributes_clear(ompi_comm_holder(comm)));
    ompi_send_buffer_close(&comm->send_buffer);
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

/* The values of the predefined attributes. */
static int tag_bound = INT_MAX, io_rank = MPI_ANY_SOURCE, host_rank = MPI_PROC_NULL;
static int is_time_global, app_number, universe_size;

int ompi_world_open(void)
{
    const struct opal_job *job = ompi_engine.worker->job;
    app_number = (int)job->app_number;
    universe_size = (int)opal_max(job->universe_size, job->size);
    OMPI_TRY(predefine(
        MPI_COMM_WORLD, "MPI_COMM_WORLD",
        pml_group_create_strided((struct opal_name){.world = job->self.world}, 1, (int)job->size),
        PML_CONTEXT_WORLD));
    return predefine(MPI_COMM_SELF, "MPI_COMM_SELF", pml_group_create(&job->self, 1),
                     PML_CONTEXT_SELF);
}

int ompi_world_close(void)
{
    OMPI_RESOLVE_COMM(self, MPI_COMM_SELF);
    OMPI_RESOLVE_COMM(world, MPI_COMM_WORLD);
    /* The callbacks of either may still use both. */
    OMPI_TRY(ompi_attributes_clear(ompi_comm_holder(self)));
    OMPI_TRY(ompi_attributes_clear(ompi_comm_holder(world)));
    OMPI_TRY(close_comm(self));
    return close_comm(world);
}

enum parting { FREE, DISCONNECT };

static int comm_free(MPI_Comm *comm, enum parting parting)
{
    OMPI_REQUIRE_POINTER(comm);
    OMPI_RESOLVE_COMM(object, *comm);
    OMPI_REQUIRE(!ompi_handle_is_predefined(*comm), MPI_ERR_COMM,
                 "comm is predefined, and cannot be freed");
    if (parting == DISCONNECT) {
        ompi_send_buffer_close(&object->send_buffer);
        OMPI_TRY(ompi_error_of(coll_barrier(object->team)));
    }
    OMPI_TRY(close_comm(object));
    *comm = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

/* Queries */

enum property { RANK, SIZE, IS_INTER, REMOTE_SIZE };

OPAL_INLINE int query(MPI_Comm comm, enum property property, int *result)
{
    OMPI_RESOLVE_LOCAL_COMM(object, comm);
    OMPI_REQUIRE(result, MPI_ERR_ARG, "the pointer for the result is NULL");
    if (property == REMOTE_SIZE)
        OMPI_REQUIRE_INTER(object);
    const int values[] = {[RANK] = object->rank,
                          [SIZE] = object->group->size,
                          [IS_INTER] = ompi_comm_is_inter(object),
                          [REMOTE_SIZE] = object->peers};
    *result = values[property];
    return MPI_SUCCESS;
}

static int group_of(MPI_Comm comm, bool is_remote, MPI_Group *group)
{
    OMPI_RESOLVE_LOCAL_COMM(object, comm);
    if (is_remote)
        OMPI_REQUIRE_INTER(object);
    return ompi_group_publish(object->session, is_remote ? object->targets : object->group, group);
}

static int compare(MPI_Comm comm1, MPI_Comm comm2, int *result)
{
    OMPI_RESOLVE_LOCAL_COMM(first, comm1);
    OMPI_RESOLVE_LOCAL_COMM(second, comm2);
    OMPI_REQUIRE_POINTER(result);
    const int local = ompi_group_compare(first->group, second->group);
    const int remote = ompi_group_compare(first->targets, second->targets);
    const int worse = local > remote ? local : remote;
    *result = first != second && worse == MPI_IDENT ? MPI_CONGRUENT : worse;
    return MPI_SUCCESS;
}

static int get_parent(MPI_Comm *parent)
{
    OMPI_REQUIRE_POINTER(parent);
    *parent = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

/* Names and hints */

static int set_name(MPI_Comm comm, const char *comm_name)
{
    OMPI_RESOLVE_LOCAL_COMM(object, comm);
    return ompi_name_set(object->name, comm_name);
}

static int get_name(MPI_Comm comm, char *comm_name, int *resultlen)
{
    if (comm == MPI_COMM_NULL)
        return ompi_name_get("MPI_COMM_NULL", comm_name, resultlen);
    OMPI_RESOLVE_LOCAL_COMM(object, comm);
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
        const char *value = ompi_info_get(info, assertions[i]);
        if (value && (strcmp(value, "true") == 0 || strcmp(value, "false") == 0))
            OMPI_TRY(ompi_info_set(&comm->hints, assertions[i], value));
    }
    return MPI_SUCCESS;
}

static int set_info(MPI_Comm comm, MPI_Info info)
{
    const struct ompi_info *hints;
    OMPI_RESOLVE_LOCAL_COMM(object, comm);
    OMPI_TRY(ompi_info_resolve(info, &hints));
    return ompi_comm_set_hints(object, hints);
}

static int describe(const struct ompi_comm *comm, struct ompi_info *info)
{
    for (size_t i = 0; i < opal_count_of(assertions); i++)
        OMPI_TRY(ompi_info_set(info, assertions[i], "false"));
    OMPI_TRY(ompi_info_set(info, "mpi_memory_alloc_kinds", OMPI_MEMORY_KINDS));
    return ompi_info_merge(info, &comm->hints);
}

static int get_info(MPI_Comm comm, MPI_Info *info_used)
{
    struct ompi_info info = {0};
    OMPI_RESOLVE_LOCAL_COMM(object, comm);
    return ompi_info_hand_over(&info, describe(object, &info), info_used);
}

/* Attributes */

static int get_attr(MPI_Comm comm, int keyval, void *attribute_val, int *flag)
{
    OMPI_RESOLVE_LOCAL_COMM(object, comm);
    if (keyval < MPI_TAG_UB || keyval > MPI_UNIVERSE_SIZE)
        return ompi_attribute_get(ompi_comm_holder(object), keyval, attribute_val, flag);
    OMPI_REQUIRE_POINTER(attribute_val);
    OMPI_REQUIRE_POINTER(flag);
    int *const by_key[] = {&tag_bound,      &io_rank,    &host_rank,
                           &is_time_global, &app_number, ompi_last_used_code(),
                           &universe_size};
    *flag = object->session == MPI_SESSION_NULL || keyval == MPI_TAG_UB;
    if (*flag)
        *(int **)attribute_val = by_key[keyval - MPI_TAG_UB];
    return MPI_SUCCESS;
}

static int set_attr(MPI_Comm comm, int keyval, void *attribute_val)
{
    OMPI_RESOLVE_LOCAL_COMM(object, comm);
    return ompi_attribute_set(ompi_comm_holder(object), keyval, attribute_val);
}

static int delete_attr(MPI_Comm comm, int keyval)
{
    OMPI_RESOLVE_LOCAL_COMM(object, comm);
    return ompi_attribute_delete(ompi_comm_holder(object), keyval);
}

#define ATTRIBUTE_CALLS(getter, setter, deleter)                                 \
    OMPI_CALL(getter, (MPI_Comm comm, int keyval, void *value, int *flag), comm, \
              get_attr(comm, keyval, value, flag));                              \
    OMPI_CALL(setter, (MPI_Comm comm, int keyval, void *value), comm,            \
              set_attr(comm, keyval, value));                                    \
    OMPI_CALL(deleter, (MPI_Comm comm, int keyval), comm, delete_attr(comm, keyval))

ATTRIBUTE_CALLS(Comm_get_attr, Comm_set_attr, Comm_delete_attr);
ATTRIBUTE_CALLS(Attr_get, Attr_put, Attr_delete);

OMPI_CALL(Comm_free, (MPI_Comm * comm), comm ? *comm : NULL, comm_free(comm, FREE));
OMPI_CALL(Comm_disconnect, (MPI_Comm * comm), comm ? *comm : NULL, comm_free(comm, DISCONNECT));
OMPI_UNLOCKED_CALL(Comm_rank, (MPI_Comm comm, int *rank), comm, query(comm, RANK, rank));
OMPI_UNLOCKED_CALL(Comm_size, (MPI_Comm comm, int *size), comm, query(comm, SIZE, size));
OMPI_UNLOCKED_CALL(Comm_test_inter, (MPI_Comm comm, int *flag), comm, query(comm, IS_INTER, flag));
OMPI_UNLOCKED_CALL(Comm_remote_size, (MPI_Comm comm, int *size), comm,
                   query(comm, REMOTE_SIZE, size));
OMPI_UNLOCKED_CALL(Comm_group, (MPI_Comm comm, MPI_Group *group), comm,
                   group_of(comm, false, group));
OMPI_UNLOCKED_CALL(Comm_remote_group, (MPI_Comm comm, MPI_Group *group), comm,
                   group_of(comm, true, group));
OMPI_UNLOCKED_CALL(Comm_compare, (MPI_Comm comm1, MPI_Comm comm2, int *result), comm1,
                   compare(comm1, comm2, result));
OMPI_UNLOCKED_CALL(Comm_get_parent, (MPI_Comm * parent), NULL, get_parent(parent));
OMPI_CALL(Comm_set_name, (MPI_Comm comm, const char *name), comm, set_name(comm, name));
OMPI_CALL(Comm_get_name, (MPI_Comm comm, char *name, int *resultlen), comm,
          get_name(comm, name, resultlen));
OMPI_CALL(Comm_set_info, (MPI_Comm comm, MPI_Info info), comm, set_info(comm, info));
OMPI_CALL(Comm_get_info, (MPI_Comm comm, MPI_Info *info_used), comm, get_info(comm, info_used));
