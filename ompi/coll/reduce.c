/* The collectives that combine data. */
#include "ompi/coll/reduce.h"

const struct ompi_argument_names ompi_send_operand = {"sendbuf", "the count", "datatype"};
const struct ompi_argument_names ompi_recv_operand = {"recvbuf", "the count", "datatype"};

int ompi_reduce(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                MPI_Op op, int root, MPI_Comm comm, const struct ompi_form *form)
{
    const struct ompi_operands operands = {sendbuf, recvbuf, datatype, op};
    struct ompi_collective call;
    struct ompi_role role;
    OMPI_TRY(ompi_collective_on(&call, COLL_REDUCE, comm));
    OMPI_TRY(ompi_collective_root(&call, root, &role));
    if (role.is_root || role.has_data)
        OMPI_TRY(ompi_reduction_describe(&call, &operands, count, count, role));
    else
        call.args.reduction = (struct coll_reduction){0};
    return ompi_collective_run(&call, form);
}

static int scan(enum coll_kind kind, const struct ompi_operands *operands, MPI_Count count,
                MPI_Comm comm, const struct ompi_form *form)
{
    struct ompi_collective call;
    OMPI_TRY(ompi_collective_on(&call, kind, comm));
    OMPI_REQUIRE_INTRA(call.comm);
    /* Rank 0 gets nothing from an exscan, and so needs no buffer. */
    const bool has_no_result = kind == COLL_EXSCAN && call.comm->rank == 0 && !operands->recvbuf;
    OMPI_TRY(ompi_reduction_describe(&call, operands, count, has_no_result ? 0 : count,
                                     ompi_rootless_role));
    return ompi_collective_run(&call, form);
}

int ompi_scan(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
              MPI_Comm comm, const struct ompi_form *form)
{
    const struct ompi_operands operands = {sendbuf, recvbuf, datatype, op};
    return scan(COLL_SCAN, &operands, count, comm, form);
}

int ompi_exscan(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                MPI_Op op, MPI_Comm comm, const struct ompi_form *form)
{
    const struct ompi_operands operands = {sendbuf, recvbuf, datatype, op};
    return scan(COLL_EXSCAN, &operands, count, comm, form);
}

int ompi_reduce_scatter_block(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                              MPI_Datatype datatype, MPI_Op op, MPI_Comm comm,
                              const struct ompi_form *form)
{
    const struct ompi_operands operands = {sendbuf, recvbuf, datatype, op};
    struct ompi_collective call;
    OMPI_TRY(ompi_collective_on(&call, COLL_REDUCE_SCATTER_BLOCK, comm));
    OMPI_REQUIRE_NATURAL(recvcount, MPI_ERR_COUNT);
    MPI_Count total;
    OMPI_REQUIRE(!__builtin_mul_overflow(recvcount, call.comm->group->size, &total), MPI_ERR_COUNT,
                 "recvcount times the number of ranks overflows");
    OMPI_TRY(ompi_reduction_describe(&call, &operands, total, recvcount, ompi_rootless_role));
    call.args.reduction.count = (size_t)recvcount;
    return ompi_collective_run(&call, form);
}

static int describe_shares(struct ompi_collective *call, const struct ompi_operands *operands,
                           struct ompi_counts recvcounts, MPI_Comm comm)
{
    OMPI_TRY(ompi_collective_on(call, COLL_REDUCE_SCATTER, comm));
    OMPI_REQUIRE(recvcounts.values, MPI_ERR_ARG, "recvcounts is NULL");
    const struct pml_team *team = call->comm->team;
    size_t *shares = malloc((size_t)team->size * sizeof *shares);
    if (!shares)
        return ompi_no_memory();
    call->arrays[0] = shares;
    MPI_Count total = 0;
    for (size_t i = 0; i < (size_t)team->size; i++) {
        const MPI_Count share = ompi_count_at(recvcounts, i);
        OMPI_REQUIRE(share >= 0 && !__builtin_add_overflow(total, share, &total), MPI_ERR_COUNT,
                     "recvcounts[%zu] is %lld; it must not be negative, nor overflow the sum", i,
                     (long long)share);
        shares[i] = (size_t)share;
    }
    OMPI_TRY(ompi_reduction_describe(
        call, operands, total, ompi_count_at(recvcounts, (size_t)team->rank), ompi_rootless_role));
    call->args.reduction.counts = shares;
    return MPI_SUCCESS;
}

int ompi_reduce_scatter(const void *sendbuf, void *recvbuf, struct ompi_counts recvcounts,
                        MPI_Datatype datatype, MPI_Op op, MPI_Comm comm,
                        const struct ompi_form *form)
{
    const struct ompi_operands operands = {sendbuf, recvbuf, datatype, op};
    struct ompi_collective call;
    ompi_collective_init(&call);
    const int error = describe_shares(&call, &operands, recvcounts, comm);
    return ompi_collective_run_and_free(&call, error, form);
}
