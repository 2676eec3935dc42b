/* The collectives that combine data. */
#include "ompi/coll/call.h"
#include "ompi/op/op.h"

static const struct ompi_argument_names send_names = {"sendbuf", "the count", "datatype"};
static const struct ompi_argument_names recv_names = {"recvbuf", "the count", "datatype"};

struct operands {
    const void *sendbuf;
    void *recvbuf;
    MPI_Datatype datatype;
    MPI_Op op;
};

#define OPERANDS (&(struct operands){sendbuf, recvbuf, datatype, op})

OPAL_INLINE int check_address(const void *base, MPI_Count count, const struct opal_datatype *type,
                              const struct ompi_argument_names *names)
{
    if (opal_likely(ompi_address_is_valid(base, count, type)))
        return MPI_SUCCESS;
    ompi_collective_explain(MPI_ERR_BUFFER, names, base, count);
    return MPI_ERR_BUFFER;
}

/* `count` is that of a whole operand, and `kept` that of this member's result. */
OPAL_INLINE int describe(struct ompi_collective *call, const struct operands *operands,
                         MPI_Count count, MPI_Count kept, struct ompi_role role)
{
    struct coll_reduction *reduction = &call->args.reduction;
    const int error = ompi_datatype_check(count, operands->datatype, &reduction->type);
    if (opal_unlikely(error != MPI_SUCCESS)) {
        ompi_collective_explain(error, &send_names, operands->sendbuf, count);
        return error;
    }
    OMPI_TRY(ompi_op_check(operands->op, reduction->type, &reduction->op));
    reduction->input = operands->sendbuf;
    reduction->output = operands->recvbuf;
    reduction->count = (size_t)count;
    reduction->counts = NULL;
    if (operands->sendbuf == MPI_IN_PLACE && role.is_root && !pml_team_is_inter(call->comm->team)) {
        call->args.in_place = true;
        reduction->input = operands->recvbuf;
        return check_address(operands->recvbuf, count, reduction->type, &recv_names);
    }
    if (role.is_peer)
        OMPI_TRY(check_address(operands->sendbuf, count, reduction->type, &send_names));
    if (role.is_root)
        OMPI_TRY(check_address(operands->recvbuf, kept, reduction->type, &recv_names));
    OMPI_REQUIRE_APART(operands->sendbuf == operands->recvbuf && role.is_root && role.is_peer &&
                       kept > 0 && reduction->type->size > 0);
    return MPI_SUCCESS;
}

static const struct ompi_role everybody = {.is_root = true, .is_peer = true};

static inline int reduce(struct ompi_collective *call, const struct operands *operands,
                         MPI_Count count, int root, MPI_Comm comm)
{
    struct ompi_role role;
    OMPI_TRY(ompi_collective_on(call, COLL_REDUCE, comm));
    OMPI_TRY(ompi_collective_root(call, root, &role));
    if (role.is_root || role.is_peer)
        return describe(call, operands, count, count, role);
    call->args.reduction = (struct coll_reduction){0};
    return MPI_SUCCESS;
}

static inline int allreduce(struct ompi_collective *call, const struct operands *operands,
                            MPI_Count count, MPI_Comm comm)
{
    OMPI_TRY(ompi_collective_on(call, COLL_ALLREDUCE, comm));
    return describe(call, operands, count, count, everybody);
}

static int scan(struct ompi_collective *call, enum coll_kind kind, const struct operands *operands,
                MPI_Count count, MPI_Comm comm)
{
    OMPI_TRY(ompi_collective_on(call, kind, comm));
    OMPI_REQUIRE_INTRA(call->comm);
    /* Rank 0 gets nothing from an exscan, and so needs no buffer. */
    const bool has_no_result =
        kind == COLL_EXSCAN && call->comm->team->rank == 0 && !operands->recvbuf;
    return describe(call, operands, count, has_no_result ? 0 : count, everybody);
}

static int reduce_scatter_block(struct ompi_collective *call, const struct operands *operands,
                                MPI_Count recvcount, MPI_Comm comm)
{
    OMPI_TRY(ompi_collective_on(call, COLL_REDUCE_SCATTER_BLOCK, comm));
    OMPI_REQUIRE_NATURAL(recvcount, MPI_ERR_COUNT);
    MPI_Count total;
    OMPI_REQUIRE(!__builtin_mul_overflow(recvcount, call->comm->team->size, &total), MPI_ERR_COUNT,
                 "recvcount times the number of ranks overflows");
    OMPI_TRY(describe(call, operands, total, recvcount, everybody));
    call->args.reduction.count = (size_t)recvcount;
    return MPI_SUCCESS;
}

static int reduce_scatter(struct ompi_collective *call, const struct operands *operands,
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
    OMPI_TRY(
        describe(call, operands, total, ompi_count_at(recvcounts, (size_t)team->rank), everybody));
    call->args.reduction.counts = shares;
    return MPI_SUCCESS;
}

/* clang-format off */
#define REDUCE(Count, Disp) const void *sendbuf, void *recvbuf, Count count, \
    MPI_Datatype datatype, MPI_Op op, int root, MPI_Comm comm
#define ALLREDUCE(Count, Disp) const void *sendbuf, void *recvbuf, Count count, \
    MPI_Datatype datatype, MPI_Op op, MPI_Comm comm
#define REDUCE_SCATTER(Count, Disp) const void *sendbuf, void *recvbuf, const Count recvcounts[], \
    MPI_Datatype datatype, MPI_Op op, MPI_Comm comm
/* clang-format on */

OMPI_COLLECTIVE(Reduce, Ireduce, REDUCE, reduce(&call, OPERANDS, count, root, comm));
OMPI_COLLECTIVE(Allreduce, Iallreduce, ALLREDUCE, allreduce(&call, OPERANDS, count, comm));
OMPI_COLLECTIVE(Scan, Iscan, ALLREDUCE, scan(&call, COLL_SCAN, OPERANDS, count, comm));
OMPI_COLLECTIVE(Exscan, Iexscan, ALLREDUCE, scan(&call, COLL_EXSCAN, OPERANDS, count, comm));
OMPI_COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, ALLREDUCE,
                reduce_scatter_block(&call, OPERANDS, count, comm));
OMPI_COLLECTIVE(Reduce_scatter, Ireduce_scatter, REDUCE_SCATTER,
                reduce_scatter(&call, OPERANDS, ompi_counts(recvcounts), comm));
