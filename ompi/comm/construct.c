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
    OMPI_TRY(ompi_comm_clear_result(newcomm, "newcomm"));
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
        error = ompi_attributes_copy(ompi_comm_attributes(parent), ompi_comm_attributes(copy));
    *newcomm = error ? MPI_COMM_NULL : copy->object.handle;
    if (error)
        ompi_object_close(&copy->object);
    return error;
}

int ompi_comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm)
{
    struct ompi_comm *copy;
    struct pml_team *team;
    struct ompi_comm *parent;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &parent));
    OMPI_TRY(prepare_copy(parent, info, newcomm, &copy));
    const int error = ompi_error_of(team_dup(parent->team, &team));
    if (!error)
        ompi_comm_adopt(copy, team);
    return finish_copy(parent, copy, error, newcomm);
}

int ompi_comm_dup(MPI_Comm comm, MPI_Comm *newcomm)
{
    return ompi_comm_dup_with_info(comm, MPI_INFO_NULL, newcomm);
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

int ompi_comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm, MPI_Request *request)
{
    static const struct ompi_request_ops ops = {.is_collective = true};
    struct ompi_comm *copy;
    struct ompi_comm *parent;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &parent));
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

int ompi_comm_idup(MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request)
{
    return ompi_comm_idup_with_info(comm, MPI_INFO_NULL, newcomm, request);
}

/* Parts of a communicator */

int ompi_comm_of_color(const struct ompi_comm *parent, int color, int key, MPI_Comm *handle,
                       struct ompi_comm **comm)
{
    struct pml_team *team;
    OMPI_TRY(ompi_error_of(team_split(parent->team, color, key, &team)));
    return ompi_comm_of_team(team, parent, handle, comm);
}

int ompi_comm_split(MPI_Comm comm, int color, int key, MPI_Comm *newcomm)
{
    struct ompi_comm *parent;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &parent));
    OMPI_TRY(ompi_comm_clear_result(newcomm, "newcomm"));
    if (color != MPI_UNDEFINED)
        OMPI_REQUIRE_NATURAL(color, MPI_ERR_ARG);
    return ompi_comm_of_color(parent, color, key, newcomm, NULL);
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

int ompi_comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm *newcomm)
{
    struct pml_team *team;
    struct ompi_comm *parent;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &parent));
    OMPI_TRY(ompi_comm_clear_result(newcomm, "newcomm"));
    struct pml_group *members;
    OMPI_TRY(ompi_group_resolve(group, "group", &members));
    OMPI_TRY(check_part(members, parent));
    OMPI_TRY(ompi_error_of(team_subset(parent->team, members, &team)));
    return ompi_comm_of_team(team, parent, newcomm, NULL);
}

int ompi_comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *newcomm)
{
    struct pml_team *team = NULL;
    struct ompi_comm *parent;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &parent));
    OMPI_TRY(ompi_comm_clear_result(newcomm, "newcomm"));
    OMPI_REQUIRE_INTRA(parent);
    struct pml_group *members;
    OMPI_TRY(ompi_group_resolve(group, "group", &members));
    OMPI_REQUIRE_NATURAL(tag, MPI_ERR_TAG);
    OMPI_TRY(check_part(members, parent));
    if (is_member(members))
        OMPI_TRY(ompi_error_of(team_create_tagged(parent->team, members, tag, &team)));
    return ompi_comm_of_team(team, parent, newcomm, NULL);
}

/* Intercommunicators */

static int inter_error(weft_status status)
{
    OMPI_REQUIRE(status != WEFT_ERR_INVALID, MPI_ERR_COMM,
                 "the two groups have a member in common");
    return ompi_error_of(status);
}

int ompi_intercomm_create(MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm,
                          int remote_leader, int tag, MPI_Comm *newintercomm)
{
    struct pml_team *team, *bridge = NULL;
    struct ompi_comm *local;
    OMPI_TRY(ompi_comm_resolve(local_comm, "local_comm", &local));
    OMPI_TRY(ompi_comm_clear_result(newintercomm, "newintercomm"));
    OMPI_REQUIRE_INTRA(local);
    OMPI_REQUIRE_BELOW(local_leader, local->peers, MPI_ERR_RANK);
    OMPI_REQUIRE_NATURAL(tag, MPI_ERR_TAG);
    if (local->team->rank == local_leader) {
        struct ompi_comm *peer;
        OMPI_TRY(ompi_comm_resolve(peer_comm, "peer_comm", &peer));
        OMPI_REQUIRE_BELOW(remote_leader, peer->peers, MPI_ERR_RANK);
        bridge = peer->team;
    }
    OMPI_TRY(inter_error(
        team_create_inter(local->team, local_leader, bridge, remote_leader, tag, &team)));
    return ompi_comm_of_team(team, local, newintercomm, NULL);
}

int ompi_intercomm_merge(MPI_Comm intercomm, int high, MPI_Comm *newintracomm)
{
    struct pml_team *team;
    struct ompi_comm *parent;
    OMPI_TRY(ompi_comm_resolve(intercomm, "intercomm", &parent));
    OMPI_TRY(ompi_comm_clear_result(newintracomm, "newintracomm"));
    OMPI_REQUIRE_INTER(parent);
    OMPI_TRY(ompi_error_of(team_merge(parent->team, high, &team)));
    return ompi_comm_of_team(team, parent, newintracomm, NULL);
}

/* From groups alone */

/* A communicator without a parent inherits nothing, so its constructor is given these. */
struct parentless {
    const char *stringtag;
    MPI_Info info;
    MPI_Errhandler errhandler;
    MPI_Comm *newcomm;
};

static int check_parentless(const struct parentless *given)
{
    const struct ompi_info *hints;
    OMPI_REQUIRE_INITIALIZED();
    OMPI_REQUIRE(given->stringtag && strlen(given->stringtag) <= MPI_MAX_STRINGTAG_LEN, MPI_ERR_ARG,
                 "stringtag is NULL, or longer than MPI_MAX_STRINGTAG_LEN");
    OMPI_REQUIRE(given->newcomm, MPI_ERR_ARG, "the pointer for the communicator is NULL");
    OMPI_TRY(ompi_errhandler_check(given->errhandler, OMPI_COMM));
    return ompi_info_resolve(given->info, &hints);
}

static int finish_parentless(struct pml_team *team, MPI_Session session,
                             const struct parentless *given)
{
    const struct ompi_info *hints;
    struct ompi_comm *comm;
    OMPI_TRY(ompi_comm_of_team(team, NULL, given->newcomm, &comm));
    if (!comm)
        return MPI_SUCCESS;
    comm->session = session;
    OMPI_TRY(ompi_errhandler_set(&comm->object, given->errhandler));
    OMPI_TRY(ompi_info_resolve(given->info, &hints));
    return ompi_comm_set_hints(comm, hints);
}

static int from_group(MPI_Group group, const struct parentless *given)
{
    struct pml_team *team = NULL;
    OMPI_TRY(check_parentless(given));
    struct pml_group *members;
    OMPI_TRY(ompi_group_resolve(group, "group", &members));
    if (is_member(members))
        OMPI_TRY(
            ompi_error_of(team_create_named(ompi_engine.worker, members, given->stringtag, &team)));
    return finish_parentless(team, ompi_group_session(group), given);
}

int ompi_comm_create_from_group(MPI_Group group, const char *stringtag, MPI_Info info,
                                MPI_Errhandler errhandler, MPI_Comm *newcomm)
{
    const struct parentless given = {stringtag, info, errhandler, newcomm};
    return ompi_blame_errhandler(errhandler, OMPI_COMM, from_group(group, &given));
}

static int from_groups(MPI_Group local_group, int local_leader, MPI_Group remote_group,
                       int remote_leader, const struct parentless *given)
{
    struct pml_team *team = NULL;
    struct opal_name remote_id = {0};
    OMPI_TRY(check_parentless(given));
    struct pml_group *local;
    OMPI_TRY(ompi_group_resolve(local_group, "local_group", &local));
    if (!is_member(local) || remote_group == MPI_GROUP_EMPTY)
        return finish_parentless(NULL, MPI_SESSION_NULL, given);
    OMPI_REQUIRE_BELOW(local_leader, local->size, MPI_ERR_RANK);
    if (pml_group_find(local, ompi_engine.worker->job->self) == local_leader) {
        struct pml_group *remote;
        OMPI_TRY(ompi_group_resolve(remote_group, "remote_group", &remote));
        OMPI_REQUIRE_BELOW(remote_leader, remote->size, MPI_ERR_RANK);
        remote_id = pml_group_member(remote, remote_leader);
    }
    OMPI_TRY(inter_error(team_create_inter_named(ompi_engine.worker, local, local_leader, remote_id,
                                                 given->stringtag, &team)));
    return finish_parentless(team, ompi_group_session(local_group), given);
}

int ompi_intercomm_create_from_groups(MPI_Group local_group, int local_leader,
                                      MPI_Group remote_group, int remote_leader,
                                      const char *stringtag, MPI_Info info,
                                      MPI_Errhandler errhandler, MPI_Comm *newintercomm)
{
    const struct parentless given = {stringtag, info, errhandler, newintercomm};
    const int error = from_groups(local_group, local_leader, remote_group, remote_leader, &given);
    return ompi_blame_errhandler(errhandler, OMPI_COMM, error);
}
