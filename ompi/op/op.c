/* MPI_Op_* and MPI_Reduce_local. */
#include "ompi/op/op.h"

#include <stdlib.h>

/* Handles are pointers, and so cannot index an initialiser. */
#define OP(handle, kind) [(handle)-OMPI_OP_FIRST] = &opal_ops[kind]

const struct opal_op *const ompi_ops[OMPI_OP_SLOTS] = {
    OP(0x21, OPAL_SUM),     OP(0x22, OPAL_MIN),  OP(0x23, OPAL_MAX),    OP(0x24, OPAL_PROD),
    OP(0x28, OPAL_BAND),    OP(0x29, OPAL_BOR),  OP(0x2a, OPAL_BXOR),   OP(0x30, OPAL_LAND),
    OP(0x31, OPAL_LOR),     OP(0x32, OPAL_LXOR), OP(0x38, OPAL_MINLOC), OP(0x39, OPAL_MAXLOC),
    OP(0x3c, OPAL_REPLACE), OP(0x3d, OPAL_NO_OP)};

const char *ompi_op_name(const struct opal_op *op)
{
    static const char *const names[OPAL_USER_OP] = {
        [OPAL_SUM] = "MPI_SUM",         [OPAL_PROD] = "MPI_PROD",     [OPAL_MIN] = "MPI_MIN",
        [OPAL_MAX] = "MPI_MAX",         [OPAL_BAND] = "MPI_BAND",     [OPAL_BOR] = "MPI_BOR",
        [OPAL_BXOR] = "MPI_BXOR",       [OPAL_LAND] = "MPI_LAND",     [OPAL_LOR] = "MPI_LOR",
        [OPAL_LXOR] = "MPI_LXOR",       [OPAL_MINLOC] = "MPI_MINLOC", [OPAL_MAXLOC] = "MPI_MAXLOC",
        [OPAL_REPLACE] = "MPI_REPLACE", [OPAL_NO_OP] = "MPI_NO_OP"};
    return opal_op_is_user(op) ? "a user's function" : names[op->kind];
}

void ompi_op_explain(MPI_Op op, const struct ompi_datatype *type)
{
    const struct opal_op *found = ompi_op_find(op);
    if (!found)
        ompi_explain_handle(OMPI_OP, op, "op");
    else if (opal_op_is_user(found))
        ompi_explain("op must be a predefined operation");
    else if (found->kind >= OPAL_REPLACE)
        ompi_explain("op is %s, which this call does not take", ompi_op_name(found));
    else
        ompi_explain("op is %s, which is not defined on %s", ompi_op_name(found),
                     type->element ? type->element->standard_name : "a mixture of types");
}

struct user_op {
    struct opal_op op; /* first, as the handle leads here */
    struct ompi_reduce_callback callback;
};

static void apply(const struct opal_op *op, const void *in, void *inout, size_t count,
                  const struct opal_datatype *type)
{
    const struct user_op *user = opal_container_of(op, const struct user_op, op);
    while (count) {
        const size_t taken = opal_min(count, (size_t)user->callback.count_max);
        user->callback.function(user->callback.context, (void *)in, inout, (MPI_Count)taken,
                                ompi_datatype_of(type)->handle);
        in = opal_displace(in, (ptrdiff_t)taken * type->extent);
        inout = opal_displace(inout, (ptrdiff_t)taken * type->extent);
        count -= taken;
    }
}

static void destroy(struct opal_op *op)
{
    free(opal_container_of(op, struct user_op, op));
}

int ompi_op_create(struct ompi_reduce_callback user_fn, int commute, MPI_Op *op)
{
    OMPI_REQUIRE(user_fn.function, MPI_ERR_ARG, "user_fn is NULL");
    OMPI_REQUIRE_POINTER(op);
    void *handle;
    struct user_op *user = ompi_handle_allocate(OMPI_OP, sizeof *user, &handle);
    if (!user)
        return ompi_no_memory();
    *user = (struct user_op){{.kind = OPAL_USER_OP,
                              .commutes = commute,
                              .apply = apply,
                              .destroy = destroy,
                              .references = 1},
                             user_fn};
    *op = handle;
    return MPI_SUCCESS;
}

struct ompi_reduce_callback *ompi_op_callback(MPI_Op op)
{
    struct user_op *user = ompi_handle_find(OMPI_OP, op);
    return &user->callback;
}

int ompi_op_free(MPI_Op *op)
{
    OMPI_REQUIRE_POINTER(op);
    OMPI_REQUIRE(!ompi_op_find(*op) || !ompi_handle_is_predefined(*op), MPI_ERR_OP,
                 "op is predefined, and cannot be freed");
    const struct opal_op *found = ompi_handle_find(OMPI_OP, *op);
    OMPI_TRY(ompi_handle_check(found, OMPI_OP, *op, "op", MPI_ERR_OP));
    ompi_handle_destroy(*op);
    opal_op_release(found);
    *op = MPI_OP_NULL;
    return MPI_SUCCESS;
}

int ompi_op_commutative(MPI_Op op, int *commute)
{
    const struct opal_op *found = ompi_op_find(op);
    OMPI_TRY(ompi_handle_check(found, OMPI_OP, op, "op", MPI_ERR_OP));
    OMPI_REQUIRE_POINTER(commute);
    *commute = found->commutes;
    return MPI_SUCCESS;
}

int ompi_reduce_local(const void *inbuf, void *inoutbuf, MPI_Count count, MPI_Datatype datatype,
                      MPI_Op op)
{
    const struct opal_datatype *layout;
    const struct opal_op *found;
    struct opal_buffer in, inout;
    OMPI_TRY(ompi_datatype_check(count, datatype, &layout));
    OMPI_TRY(ompi_op_check(op, layout, &found));
    OMPI_TRY(ompi_buffer_check(inbuf, count, datatype, &in));
    OMPI_TRY(ompi_buffer_check(inoutbuf, count, datatype, &inout));
    OMPI_REQUIRE(inbuf != inoutbuf || !in.bytes, MPI_ERR_BUFFER, "inbuf and inoutbuf are the same");
    opal_op_reduce(found, inbuf, inoutbuf, (size_t)count, layout);
    return MPI_SUCCESS;
}
