/* The one way to define a collective: a function that checks the arguments and describes the call,
 * and from it the blocking, non-blocking and persistent forms, each in both widths.
 * All from ompi_collective_enter to ompi_collective_leave holds the lock. */
#ifndef OMPI_COLL_CALL_H
#define OMPI_COLL_CALL_H

#include <stdlib.h>

#include "mca/coll/coll.h"
#include "ompi/comm/comm.h"
#include "ompi/datatype/datatype.h"

struct ompi_collective {
    struct ompi_comm *comm;
    struct coll_args args;
    struct coll_neighbors neighbors;
    void *arrays[2];            /* what `args` points to on the heap, or NULL */
    int send_peers, recv_peers; /* how many `blocks` each side has, if it has any */
};

/* Begins the description. */
OPAL_INLINE int ompi_collective_on(struct ompi_collective *call, enum coll_kind kind, MPI_Comm comm)
{
    ompi_progress_now_and_then();
    OMPI_RESOLVE_COMM(communicator, comm);
    call->comm = communicator;
    call->args.kind = kind;
    call->args.root = 0;
    call->args.in_place = false;
    return MPI_SUCCESS;
}

/* What a member does in a call that has a root. */
struct ompi_role {
    bool is_root;
    bool is_peer; /* has a block or an operand, as an intracommunicator's root has too */
};

OPAL_INLINE int ompi_collective_root(struct ompi_collective *call, int root, struct ompi_role *role)
{
    const struct pml_team *team = call->comm->team;
    const bool is_inter = pml_team_is_inter(team);
    if (opal_unlikely(is_inter) && (root == MPI_ROOT || root == MPI_PROC_NULL)) {
        call->args.root = root == MPI_ROOT ? COLL_IS_ROOT : COLL_BESIDE_ROOT;
        *role = (struct ompi_role){.is_root = root == MPI_ROOT};
        return MPI_SUCCESS;
    }
    OMPI_REQUIRE_BELOW(root, call->comm->peers, MPI_ERR_ROOT);
    call->args.root = root;
    *role = (struct ompi_role){.is_root = !is_inter && root == team->rank, .is_peer = true};
    return MPI_SUCCESS;
}

/* What the standard calls the three arguments that describe a buffer. */
struct ompi_argument_names {
    const char *buffer, *count, *type;
};

/* For an `error` of ompi_buffer_check. */
OPAL_COLD void ompi_collective_explain(int error, const struct ompi_argument_names *names,
                                       const void *base, MPI_Count count);

#define OMPI_REQUIRE_APART(are_same)          \
    OMPI_REQUIRE(!(are_same), MPI_ERR_BUFFER, \
                 "sendbuf and recvbuf are the same memory; pass MPI_IN_PLACE for one of them")

/* The endings. Each passes on an `error` of the description. */

/* Holds the types and the operation, which another thread may free meanwhile. */
int ompi_collective_run_holding(const struct ompi_collective *call);

OPAL_INLINE int ompi_collective_run(const struct ompi_collective *call, int error)
{
    if (opal_unlikely(error != MPI_SUCCESS))
        return error;
    if (opal_unlikely(ompi_engine.is_threaded))
        return ompi_collective_run_holding(call);
    return ompi_error_of(coll_run(call->comm->team, &call->args));
}

int ompi_collective_start(const struct ompi_collective *call, int error, MPI_Request *request);
int ompi_collective_init(const struct ompi_collective *call, int error, MPI_Info info,
                         MPI_Request *request);

OPAL_INLINE void ompi_collective_enter(struct ompi_collective *call, const char *name)
{
    call->arrays[0] = call->arrays[1] = NULL;
    ompi_enter_call(name);
}

OPAL_INLINE void ompi_collective_leave(struct ompi_collective *call)
{
    ompi_leave();
    if (call->arrays[0] || call->arrays[1]) {
        free(call->arrays[0]);
        free(call->arrays[1]);
    }
}

#define OMPI_COLLECTIVE_FORM(name, parameters, body)                 \
    OMPI_DEFINE(name, parameters, comm, struct ompi_collective call; \
                ompi_collective_enter(&call, "MPI_" #name), body, ompi_collective_leave(&call))

/* `describe` is an expression that fills `call` and gives an error code. */
#define OMPI_COLLECTIVE_FORMS(name, iname, width, describe, ...)                                  \
    OMPI_COLLECTIVE_FORM(name##width, (__VA_ARGS__), ompi_collective_run(&call, describe));       \
    OMPI_COLLECTIVE_FORM(iname##width, (__VA_ARGS__, MPI_Request * request),                      \
                         ompi_collective_start(&call, describe, request));                        \
    OMPI_COLLECTIVE_FORM(name##_init##width, (__VA_ARGS__, MPI_Info info, MPI_Request * request), \
                         ompi_collective_init(&call, describe, info, request))

/* PARAMETERS(Count, Disp) is the blocking form's list, without brackets. */
#define OMPI_COLLECTIVE(name, iname, PARAMETERS, describe)                \
    OMPI_COLLECTIVE_FORMS(name, iname, , describe, PARAMETERS(int, int)); \
    OMPI_COLLECTIVE_FORMS(name, iname, _c, describe, PARAMETERS(MPI_Count, MPI_Aint))

#endif
