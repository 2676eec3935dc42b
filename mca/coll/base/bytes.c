/* Collectives on plain bytes, for the library's own use. */
#include "mca/coll/base/base.h"

void coll_abort_for_memory(int member_count)
{
    if (member_count > 1)
        opal_job_abort(1, "out of memory in a step that all ranks of a communicator must take");
}

static weft_status checked(const struct pml_team *team, weft_status status)
{
    if (status == WEFT_ERR_NO_MEMORY)
        coll_abort_for_memory(team->size + pml_team_is_inter(team));
    return status;
}

static weft_status run(struct pml_team *team, const struct coll_args *args)
{
    return checked(team, coll_run(team, args));
}

weft_status coll_barrier(struct pml_team *team)
{
    static const struct coll_args args = {.kind = COLL_BARRIER};
    return run(team, &args);
}

weft_status coll_bcast_bytes(struct pml_team *team, void *bytes, size_t length, int root)
{
    const struct coll_args args = {
        .kind = COLL_BCAST, .root = root, .recv.first = opal_buffer_of_bytes(bytes, length)};
    return run(team, &args);
}

weft_status coll_bcast_by_messages(struct pml_team *team, void *bytes, size_t length, int root)
{
    const struct coll_args args = {
        .kind = COLL_BCAST, .root = root, .recv.first = opal_buffer_of_bytes(bytes, length)};
    return checked(team, coll_run_planned(team->coll->module, &args));
}

weft_status coll_allgather_bytes(struct pml_team *team, const void *mine, void *all, size_t length)
{
    struct coll_args args = {
        .kind = COLL_ALLGATHER,
        .send.first = opal_buffer_of_bytes(mine, length),
        .recv = {.first = opal_buffer_of_bytes(all, length), .stride = (ptrdiff_t)length}};
    args.in_place = !pml_team_is_inter(team) && coll_block(&args.recv, team->rank).base == mine;
    return run(team, &args);
}

static weft_status allreduce(struct pml_team *team, const void *input, void *output, size_t count,
                             enum opal_primitive type, enum opal_op_kind op)
{
    const struct coll_args args = {.kind = COLL_ALLREDUCE,
                                   .in_place = input == output,
                                   .reduction = {.input = input,
                                                 .output = output,
                                                 .count = count,
                                                 .type = opal_datatype_of(type),
                                                 .op = opal_op_of(op)}};
    return run(team, &args);
}

weft_status coll_allreduce_in_place(struct pml_team *team, void *values, size_t count,
                                    enum opal_primitive type, enum opal_op_kind op)
{
    return allreduce(team, values, values, count, type, op);
}

weft_status coll_allreduce_and(struct pml_team *team, bool *vote)
{
    const uint8_t own = *vote;
    uint8_t all = 0;
    const weft_status status = allreduce(team, &own, &all, 1, OPAL_UINT8, OPAL_MIN);
    *vote = status == WEFT_OK && all;
    return status;
}
