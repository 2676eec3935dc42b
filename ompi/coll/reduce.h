/* Describing a reduction. The body of MPI_Allreduce is here so that every binding can inline it. */
#ifndef OMPI_COLL_REDUCE_H
#define OMPI_COLL_REDUCE_H

#include "ompi/coll/call.h"
#include "ompi/op/op.h"

extern OMPI_HIDDEN const struct ompi_argument_names ompi_send_operand, ompi_recv_operand;

/* In a reduction without a root, every member gives an operand and gets a result. */
static const struct ompi_role ompi_rootless_role = {.is_root = true, .has_data = true};

struct ompi_operands {
    const void *sendbuf;
    void *recvbuf;
    MPI_Datatype datatype;
    MPI_Op op;
};

OPAL_INLINE int ompi_operand_check(const void *base, MPI_Count count,
                                   const struct opal_datatype *type,
                                   const struct ompi_argument_names *names)
{
    if (opal_likely(ompi_address_is_valid(base, count, type)))
        return MPI_SUCCESS;
    ompi_collective_explain(MPI_ERR_BUFFER, names, base, count);
    return MPI_ERR_BUFFER;
}

/* `count` is that of a whole operand, and `kept` that of this member's result. */
OPAL_INLINE int ompi_reduction_describe(struct ompi_collective *call,
                                        const struct ompi_operands *operands, MPI_Count count,
                                        MPI_Count kept, struct ompi_role role)
{
    struct coll_reduction *reduction = &call->args.reduction;
    const int error = ompi_datatype_check(count, operands->datatype, &reduction->type);
    if (opal_unlikely(error != MPI_SUCCESS)) {
        ompi_collective_explain(error, &ompi_send_operand, operands->sendbuf, count);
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
        return ompi_operand_check(operands->recvbuf, count, reduction->type, &ompi_recv_operand);
    }
    if (role.has_data)
        OMPI_TRY(ompi_operand_check(operands->sendbuf, count, reduction->type, &ompi_send_operand));
    if (role.is_root)
        OMPI_TRY(ompi_operand_check(operands->recvbuf, kept, reduction->type, &ompi_recv_operand));
    OMPI_REQUIRE_APART(operands->sendbuf == operands->recvbuf && role.is_root && role.has_data &&
                       kept > 0 && reduction->type->size > 0);
    return MPI_SUCCESS;
}

OPAL_INLINE int ompi_allreduce(const void *sendbuf, void *recvbuf, MPI_Count count,
                               MPI_Datatype datatype, MPI_Op op, MPI_Comm comm,
                               const struct ompi_form *form)
{
    const struct ompi_operands operands = {sendbuf, recvbuf, datatype, op};
    struct ompi_collective call;
    OMPI_TRY(ompi_collective_on(&call, COLL_ALLREDUCE, comm));
    OMPI_TRY(ompi_reduction_describe(&call, &operands, count, count, ompi_rootless_role));
    return ompi_collective_run(&call, form);
}

#endif
