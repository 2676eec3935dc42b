/* The constructors of communicators, apart from those for hardware and topologies. */
#include <string.h>

#include "mca/coll/coll.h"
#include "ompi/comm/comm.h"
#include "ompi/comm/group.h"
#include "ompi/core/error.h"
#include "ompi/core/request.h"

/* Duplicates. The copy callbacks may be collective, so they run on every rank at the same point:
 * after the team is made, or after its making has started. */

static int prepare_copy(struct ompi_comm *parent, MPI_Info info, MPI_Comm *newcomm,
                        struct ompi_comm **copy)
{
    const struct ompi_info *hints;
    OMPI_REQUIRE_NEW_COMM(newcomm);
    OMPI_TRY(ompi_info_resolve(info, &hints));
    OMPI_TRY(ompi_comm_allocate(parent, parent->team, NULL, copy));
    (*copy)->topology = parent->topology;
    if (parent->topology)
        parent->topology->references++;
    const int error = ompi_comm_set_hints(*copy, hints);
    if (error)
        ompi_object_close(&(*copy)->object);
    return error;
}

/* Gives the copy to the user, or closes it after an `error`. */
static int finish_copy(struct ompi_comm *parent, struct ompi_comm *copy, int error,
                       MPI_Comm *newcomm)
{
    if (!error)
        error = ompi_attributes_copy(ompi_comm_holder(parent), ompi_comm_holder(copy));
    *newcomm = error ? MPI_COMM_NULL : copy->object.handle;
    if (error)
        ompi_object_close(&copy->object);
    return error;
}

static int duplicate(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm)
{
    struct ompi_comm *copy;
    struct pml_team *team;
    OMPI_RESOLVE_COMM(parent, comm);
    OMPI_TRY(prepare_copy(parent, info, newcomm, &copy));
    const int error = ompi_error_of(team_dup(parent->team, &team));
    if (!error)
        ompi_comm_adopt(copy, team);
    return finish_copy(parent, copy, error, newcomm);
}

struct duplication {
    struct ompi_request request;
    struct pml_request team_made;
    struct pml_team *team;
    struct ompi_comm *copy; /* retained */
};

static void on_team_made(struct pml_request *made)
{
    struct duplication *work = opal_container_of(made, struct duplication, team_made);
    struct ompi_comm *copy = work->copy;
    if (made->status == WEFT_OK && ompi_handle_find(OMPI_PENDING_COMM, copy->object.handle) == copy)
        ompi_comm_adopt(copy, work->team);
    else if (made->status == WEFT_OK)
        coll_team_release(work->team);
    ompi_object_release(&copy->object);
    ompi_request_complete(&work->request, made->status);
}

static int start_duplicate(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm, MPI_Request *request)
{
    static const struct ompi_request_ops ops = {.is_collective = true};
    struct ompi_comm *copy;
    OMPI_RESOLVE_COMM(parent, comm);
    OMPI_REQUIRE_POINTER(request);
    OMPI_TRY(prepare_copy(parent, info, newcomm, &copy));
    struct duplication *work = ompi_request_create(sizeof *work, &ops, &parent->object);
    if (!work)
        return finish_copy(parent, copy, MPI_ERR_NO_MEM, newcomm);
    work->copy = copy;
    work->team_made.callback = on_team_made;
    int error = ompi_error_of(team_idup(parent->team, &work->team, &work->team_made));
    if (error) {
        ompi_request_destroy(&work->request);
        return finish_copy(parent, copy, error, newcomm);
    }
    ompi_object_retain(&copy->object);
    error = finish_copy(parent, copy, MPI_SUCCESS, newcomm);
    *request = error ? MPI_REQUEST_NULL : work->request.handle;
    if (error)
        ompi_request_abandon(&work->request);
    return error;
}

/* Parts of a communicator */

int ompi_comm_split(const struct ompi_comm *parent, int color, int key, MPI_Comm *handle,
                    struct ompi_comm **comm)
{
    struct pml_team *team;
    OMPI_TRY(ompi_error_of(team_split(parent->team, color, key, &team)));
    return ompi_comm_create(team, parent, handle, comm);
}

static int split(MPI_Comm comm, int color, int key, MPI_Comm *newcomm)
{
    OMPI_RESOLVE_COMM(parent, comm);
    OMPI_REQUIRE_NEW_COMM(newcomm);
    if (color != MPI_UNDEFINED)
        OMPI_REQUIRE_NATURAL(color, MPI_ERR_ARG);
    return ompi_comm_split(parent, color, key, newcomm, NULL);
}

static int check_part(const struct pml_group *members, const struct ompi_comm *parent)
{
    OMPI_REQUIRE(ompi_group_count_shared(members, parent->team->group) == members->size,
                 MPI_ERR_GROUP, "group has members that comm does not");
    return MPI_SUCCESS;
}

static bool is_member(const struct pml_group *members)
{
    return pml_group_find(members, ompi_engine.worker->job->self) >= 0;
}

static int create(MPI_Comm comm, MPI_Group group, MPI_Comm *newcomm)
{
    struct pml_team *team;
    OMPI_RESOLVE_COMM(parent, comm);
    OMPI_REQUIRE_NEW_COMM(newcomm);
    OMPI_RESOLVE_GROUP(members, group);
    OMPI_TRY(check_part(members, parent));
    OMPI_TRY(ompi_error_of(team_subset(parent->team, members, &team)));
    return ompi_comm_create(team, parent, newcomm, NULL);
}

static int create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *newcomm)
{
    struct pml_team *team = NULL;
    OMPI_RESOLVE_COMM(parent, comm);
    OMPI_REQUIRE_NEW_COMM(newcomm);
    OMPI_REQUIRE_INTRA(parent);
    OMPI_RESOLVE_GROUP(members, group);
    OMPI_REQUIRE_NATURAL(tag, MPI_ERR_TAG);
    OMPI_TRY(check_part(members, parent));
    if (is_member(members))
        OMPI_TRY(ompi_error_of(team_create_tagged(parent->team, members, tag, &team)));
    return ompi_comm_create(team, parent, newcomm, NULL);
}

/* Intercommunicators */

static int inter_error(weft_status status)
{
    OMPI_REQUIRE(status != WEFT_ERR_INVALID, MPI_ERR_COMM,
                 "the two groups have a member in common");
    return ompi_error_of(status);
}

static int create_inter(MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm,
                        int remote_leader, int tag, MPI_Comm *newintercomm)
{
    struct pml_team *team, *bridge = NULL;
    OMPI_RESOLVE_COMM(local, local_comm);
    OMPI_REQUIRE_NEW_COMM(newintercomm);
    OMPI_REQUIRE_INTRA(local);
    OMPI_REQUIRE_BELOW(local_leader, local->peers, MPI_ERR_RANK);
    OMPI_REQUIRE_NATURAL(tag, MPI_ERR_TAG);
    if (local->team->rank == local_leader) {
        OMPI_RESOLVE_COMM(peer, peer_comm);
        OMPI_REQUIRE_BELOW(remote_leader, peer->peers, MPI_ERR_RANK);
        bridge = peer->team;
    }
    OMPI_TRY(inter_error(
        team_create_inter(local->team, local_leader, bridge, remote_leader, tag, &team)));
    return ompi_comm_create(team, local, newintercomm, NULL);
}

static int merge(MPI_Comm intercomm, int high, MPI_Comm *newintracomm)
{
    struct pml_team *team;
    OMPI_RESOLVE_COMM(parent, intercomm);
    OMPI_REQUIRE_NEW_COMM(newintracomm);
    OMPI_REQUIRE_INTER(parent);
    OMPI_TRY(ompi_error_of(team_merge(parent->team, high, &team)));
    return ompi_comm_create(team, parent, newintracomm, NULL);
}

/* From groups alone */

/* What a communicator without a parent is given in place of one. */
struct origin {
    const char *stringtag;
    MPI_Info info;
    MPI_Errhandler errhandler;
    MPI_Comm *newcomm;
};

static int check_origin(const struct origin *origin)
{
    const struct ompi_info *hints;
    OMPI_REQUIRE_INITIALIZED();
    OMPI_REQUIRE(origin->stringtag && strlen(origin->stringtag) <= MPI_MAX_STRINGTAG_LEN,
                 MPI_ERR_ARG, "stringtag is NULL, or longer than MPI_MAX_STRINGTAG_LEN");
    OMPI_REQUIRE(origin->newcomm, MPI_ERR_ARG, "the pointer for the communicator is NULL");
    OMPI_TRY(ompi_errhandler_check(origin->errhandler, OMPI_COMM));
    return ompi_info_resolve(origin->info, &hints);
}

static int found(struct pml_team *team, MPI_Session session, const struct origin *origin)
{
    const struct ompi_info *hints;
    struct ompi_comm *comm;
    OMPI_TRY(ompi_comm_create(team, NULL, origin->newcomm, &comm));
    if (!comm)
        return MPI_SUCCESS;
    comm->session = session;
    OMPI_TRY(ompi_errhandler_set(&comm->object, origin->errhandler));
    OMPI_TRY(ompi_info_resolve(origin->info, &hints));
    return ompi_comm_set_hints(comm, hints);
}

static int from_group(MPI_Group group, const struct origin *origin)
{
    struct pml_team *team = NULL;
    OMPI_TRY(check_origin(origin));
    OMPI_RESOLVE_GROUP(members, group);
    if (is_member(members))
        OMPI_TRY(ompi_error_of(
            team_create_named(ompi_engine.worker, members, origin->stringtag, &team)));
    return found(team, members_object->session, origin);
}

static int from_groups(MPI_Group local_group, int local_leader, MPI_Group remote_group,
                       int remote_leader, const struct origin *origin)
{
    struct pml_team *team = NULL;
    struct opal_name remote_id = {0};
    OMPI_TRY(check_origin(origin));
    OMPI_RESOLVE_GROUP(local, local_group);
    if (!is_member(local) || remote_group == MPI_GROUP_EMPTY)
        return found(NULL, MPI_SESSION_NULL, origin);
    OMPI_REQUIRE_BELOW(local_leader, local->size, MPI_ERR_RANK);
    if (pml_group_find(local, ompi_engine.worker->job->self) == local_leader) {
        OMPI_RESOLVE_GROUP(remote, remote_group);
        OMPI_REQUIRE_BELOW(remote_leader, remote->size, MPI_ERR_RANK);
        remote_id = pml_group_member(remote, remote_leader);
    }
    OMPI_TRY(inter_error(team_create_inter_named(ompi_engine.worker, local, local_leader, remote_id,
                                                 origin->stringtag, &team)));
    return found(team, local_object->session, origin);
}

OMPI_CALL(Comm_dup, (MPI_Comm comm, MPI_Comm *newcomm), comm,
          duplicate(comm, MPI_INFO_NULL, newcomm));
OMPI_CALL(Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm), comm,
          duplicate(comm, info, newcomm));
OMPI_CALL(Comm_idup, (MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request), comm,
          start_duplicate(comm, MPI_INFO_NULL, newcomm, request));
OMPI_CALL(Comm_idup_with_info,
          (MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm, MPI_Request *request), comm,
          start_duplicate(comm, info, newcomm, request));
OMPI_CALL(Comm_split, (MPI_Comm comm, int color, int key, MPI_Comm *newcomm), comm,
          split(comm, color, key, newcomm));
OMPI_CALL(Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm *newcomm), comm,
          create(comm, group, newcomm));
OMPI_CALL(Comm_create_group, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *newcomm), comm,
          create_group(comm, group, tag, newcomm));
OMPI_CALL(Intercomm_create,
          (MPI_Comm comm, int leader, MPI_Comm peer, int remote_leader, int tag, MPI_Comm *newcomm),
          comm, create_inter(comm, leader, peer, remote_leader, tag, newcomm));
OMPI_CALL(Intercomm_merge, (MPI_Comm comm, int high, MPI_Comm *newcomm), comm,
          merge(comm, high, newcomm));
OMPI_CALL(Comm_create_from_group,
          (MPI_Group group, const char *stringtag, MPI_Info info, MPI_Errhandler errhandler,
           MPI_Comm *newcomm),
          ompi_blame_errhandler(errhandler, OMPI_COMM),
          from_group(group, &(struct origin){stringtag, info, errhandler, newcomm}));
OMPI_CALL(Intercomm_create_from_groups,
          (MPI_Group local, int local_leader, MPI_Group remote, int remote_leader,
           const char *stringtag, MPI_Info info, MPI_Errhandler errhandler, MPI_Comm *newcomm),
          ompi_blame_errhandler(errhandler, OMPI_COMM),
          from_groups(local, local_leader, remote, remote_leader,
                      &(struct origin){stringtag, info, errhandler, newcomm}));
