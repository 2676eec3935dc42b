/* The MPIX_ calls of fault tolerance. */
#include <limits.h>

#include "mca/coll/coll.h"
#include "mca/pml/fault/fault.h"
#include "mca/team/team.h"
#include "ompi/api/bodies.h"
#include "ompi/comm/comm.h"
#include "ompi/comm/group.h"
#include "ompi/core/request.h"

/* Programs poll for news with these calls. */
static int resolve_after_progress(MPI_Comm comm, struct ompi_comm **object)
{
    ompi_progress_now();
    return ompi_comm_resolve(comm, "comm", object);
}

int ompi_comm_revoke(MPI_Comm comm)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &object));
    pml_team_revoke(object->team);
    return MPI_SUCCESS;
}

int ompi_comm_is_revoked(MPI_Comm comm, int *flag)
{
    struct ompi_comm *object;
    OMPI_TRY(resolve_after_progress(comm, &object));
    OMPI_REQUIRE_POINTER(flag);
    *flag = object->team->error == PML_ERR_REVOKED;
    return MPI_SUCCESS;
}

/* Failures */

static int give_failed(const struct ompi_comm *comm, bool only_acknowledged, MPI_Group *failedgrp)
{
    struct pml_group *failed = pml_team_failed(comm->team, only_acknowledged);
    if (!failed)
        return ompi_no_memory();
    const int error = ompi_group_publish(comm->session, failed, failedgrp);
    pml_group_release(failed);
    return error;
}

int ompi_comm_get_failed(MPI_Comm comm, MPI_Group *failedgrp)
{
    struct ompi_comm *object;
    OMPI_TRY(resolve_after_progress(comm, &object));
    return give_failed(object, false, failedgrp);
}

int ompi_comm_failure_get_acked(MPI_Comm comm, MPI_Group *failedgrp)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &object));
    return give_failed(object, true, failedgrp);
}

int ompi_comm_ack_failed(MPI_Comm comm, int num_to_ack, int *num_acked)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &object));
    OMPI_REQUIRE_NATURAL(num_to_ack, MPI_ERR_ARG);
    OMPI_REQUIRE_POINTER(num_acked);
    *num_acked = pml_team_acknowledge(object->team, num_to_ack);
    return MPI_SUCCESS;
}

int ompi_comm_failure_ack(MPI_Comm comm)
{
    return ompi_comm_ack_failed(comm, INT_MAX, &(int){0});
}

/* Agreeing */

static const struct ompi_request_ops request_ops = {.is_collective = true};

int ompi_comm_agree(MPI_Comm comm, int *flag)
{
    struct ompi_comm *object;
    struct pml_request done = {.callback = NULL};
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &object));
    OMPI_REQUIRE_POINTER(flag);
    OMPI_TRY(ompi_error_of(team_agree_on_flag(object->team, flag, &done)));
    return ompi_error_of(pml_wait(ompi_engine.worker, &done));
}

int ompi_comm_iagree(MPI_Comm comm, int *flag, MPI_Request *request)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &object));
    OMPI_REQUIRE_POINTER(flag);
    OMPI_REQUIRE_POINTER(request);
    struct ompi_request *work = ompi_request_create(sizeof *work, &request_ops, &object->object);
    if (!work)
        return MPI_ERR_NO_MEM;
    const int error = ompi_error_of(team_agree_on_flag(object->team, flag, &work->engine));
    *request = error ? MPI_REQUEST_NULL : work->handle;
    if (error)
        ompi_request_destroy(work);
    return error;
}

/* Shrinking */

int ompi_comm_shrink(MPI_Comm comm, MPI_Comm *newcomm)
{
    struct ompi_comm *parent;
    struct pml_team *team;
    struct pml_request done = {.callback = NULL};
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &parent));
    OMPI_TRY(ompi_comm_clear_result(newcomm, "newcomm"));
    OMPI_TRY(ompi_error_of(team_shrink(parent->team, &team, &done)));
    OMPI_REQUIRE(pml_wait(ompi_engine.worker, &done) == WEFT_OK, MPIX_ERR_PROC_FAILED,
                 "every rank of the remote group has failed");
    return ompi_comm_of_team(team, parent, newcomm, NULL);
}

struct shrinking {
    struct ompi_request request;
    struct pml_request team_made;
    struct pml_team *team;
    struct ompi_comm *comm; /* it has its parent's members until then */
};

static void on_team_made(struct pml_request *made)
{
    struct shrinking *work = opal_container_of(made, struct shrinking, team_made);
    struct ompi_comm *comm = work->comm;
    if (made->status == WEFT_OK) {
        pml_group_release(comm->group);
        pml_group_release(comm->targets);
        comm->group = pml_group_retain(work->team->group);
        comm->targets = pml_group_retain(work->team->targets);
        comm->rank = work->team->rank;
        comm->peers = comm->targets->size;
        ompi_comm_adopt(comm, work->team);
    } else {
        ompi_object_close(&comm->object);
    }
    ompi_request_complete(&work->request, made->status);
}

int ompi_comm_ishrink(MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request)
{
    struct ompi_comm *parent, *made;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &parent));
    OMPI_TRY(ompi_comm_clear_result(newcomm, "newcomm"));
    OMPI_REQUIRE_POINTER(request);
    OMPI_TRY(ompi_comm_allocate(parent, parent->team, NULL, &made));
    struct shrinking *work = ompi_request_create(sizeof *work, &request_ops, &parent->object);
    int error = MPI_ERR_NO_MEM;
    if (work) {
        work->comm = made;
        work->team_made.callback = on_team_made;
        error = ompi_error_of(team_shrink(parent->team, &work->team, &work->team_made));
    }
    if (!error) {
        *newcomm = made->object.handle;
        *request = work->request.handle;
        return MPI_SUCCESS;
    }
    if (work)
        ompi_request_destroy(&work->request);
    ompi_object_close(&made->object);
    return error;
}
