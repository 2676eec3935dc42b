/* What the bodies of the collectives share. A body checks its arguments and describes the call,
 * and then runs or starts it in the form that was asked for. Everything here needs the lock. */
#ifndef OMPI_COLL_CALL_H
#define OMPI_COLL_CALL_H

#include <stdlib.h>

#include "mca/coll/coll.h"
#include "ompi/comm/comm.h"
#include "ompi/datatype/datatype.h"

enum { OMPI_FEW_BLOCKS = 16 };

struct ompi_collective {
    struct ompi_comm *comm;
    struct coll_args args;
    struct coll_neighbors neighbors;
    void *arrays[2]; /* of the v and w forms: what `args` points to on the heap, or NULL */
    int send_peers, recv_peers; /* how many `blocks` each side has, if it has any */
    struct opal_buffer few_blocks[2][OMPI_FEW_BLOCKS]; /* in place of short `arrays` */
};

/* Before describing a call that may get `arrays`. */
OPAL_INLINE void ompi_collective_init(struct ompi_collective *call)
{
    call->arrays[0] = call->arrays[1] = NULL;
}

/* Begins the description. */
OPAL_INLINE int ompi_collective_on(struct ompi_collective *call, enum coll_kind kind, MPI_Comm comm)
{
    ompi_progress_now_and_then();
    struct ompi_comm *communicator;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &communicator));
    call->comm = communicator;
    call->args.kind = kind;
    call->args.root = 0;
    call->args.in_place = false;
    return MPI_SUCCESS;
}

/* What a member does in a call that has a root. */
struct ompi_role {
    bool is_root;
    bool has_data; /* its own block or operand: all but the root's side of an intercommunicator */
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
    *role = (struct ompi_role){.is_root = !is_inter && root == team->rank, .has_data = true};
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

/* Holds the types and the operation, which another thread may free meanwhile. */
int ompi_collective_run_holding(const struct ompi_collective *call);

int ompi_collective_make_request(const struct ompi_collective *call, const struct ompi_form *form);

/* Carries out a call that is described. */
OPAL_INLINE int ompi_collective_run(const struct ompi_collective *call,
                                    const struct ompi_form *form)
{
    if (form != OMPI_BLOCKING)
        return ompi_collective_make_request(call, form);
    if (opal_unlikely(ompi_engine.is_threaded))
        return ompi_collective_run_holding(call);
    return ompi_error_of(coll_run(call->comm->team, &call->args));
}

/* The same for a call that may have `arrays`, unless describing it gave an
 * `error`. Frees them either way. */
int ompi_collective_run_and_free(struct ompi_collective *call, int error,
                                 const struct ompi_form *form);

#endif
