/* Collectives that hold their types and operation: those with a request, and blocking ones among
 * threads. */
#include "ompi/coll/call.h"

#include "ompi/core/request.h"

void ompi_collective_explain(int error, const struct ompi_argument_names *names, const void *base,
                             MPI_Count count)
{
    if (error == MPI_ERR_COUNT)
        ompi_explain("%s is %lld; it must not be negative, nor so large that the size overflows",
                     names->count, (long long)count);
    else if (error == MPI_ERR_TYPE)
        ompi_explain("%s is not a committed datatype", names->type);
    else if (base == MPI_IN_PLACE)
        ompi_explain("%s cannot be MPI_IN_PLACE here", names->buffer);
    else
        ompi_explain("%s is NULL", names->buffer);
}

/* The user may free a type or an operation as soon as the call returns. */
struct collective_request {
    struct ompi_request base;
    struct coll_schedule *schedule;
    const struct opal_op *op;
    size_t type_count;
    const struct opal_datatype *types[];
};

/* Counts the types of one side, and also stores them if there is an array. */
static size_t list_side(const struct coll_data *data, int peers, const struct opal_datatype **types,
                        size_t count)
{
    const struct opal_datatype *last = NULL;
    for (int peer = 0; peer < (data->blocks ? peers : 1); peer++) {
        const struct opal_datatype *type = coll_block(data, peer).type;
        if (!type || type == last)
            continue;
        if (types)
            types[count] = type;
        count++;
        last = type;
    }
    return count;
}

static size_t list_types(const struct ompi_collective *call, const struct opal_datatype **types)
{
    const struct coll_args *args = &call->args;
    if (args->kind == COLL_BARRIER)
        return 0;
    if (args->kind < COLL_REDUCE)
        return list_side(&args->recv, call->recv_peers, types,
                         list_side(&args->send, call->send_peers, types, 0));
    if (types)
        types[0] = args->reduction.type;
    return 1;
}

/* Returns the operation, or NULL. `types` has room for all that list_types counts. */
static const struct opal_op *hold(const struct ompi_collective *call,
                                  const struct opal_datatype **types)
{
    const size_t type_count = list_types(call, types);
    for (size_t i = 0; i < type_count; i++)
        opal_datatype_retain(types[i]);
    const struct opal_op *op = call->args.kind >= COLL_REDUCE ? call->args.reduction.op : NULL;
    opal_op_retain(op);
    return op;
}

static void let_go(const struct opal_op *op, const struct opal_datatype *const *types, size_t count)
{
    opal_op_release(op);
    for (size_t i = 0; i < count; i++)
        opal_datatype_release(types[i]);
}

static bool is_free(void *comm)
{
    return !((const struct ompi_comm *)comm)->is_in_collective;
}

/* The standard has the program keep its threads from overlapping collectives on one communicator.
 * Not all programs do, so such calls take turns. */
static weft_status run_in_turn(const struct ompi_collective *call)
{
    struct ompi_comm *comm = call->comm;
    while (!is_free(comm))
        pml_wait_until(ompi_engine.worker, is_free, comm);
    comm->is_in_collective = true;
    const weft_status status = coll_run(comm->team, &call->args);
    comm->is_in_collective = false;
    pml_wake_waiters(ompi_engine.worker);
    return status;
}

int ompi_collective_run_holding(const struct ompi_collective *call)
{
    const struct opal_datatype *few[2] = {NULL};
    const size_t count = list_types(call, NULL);
    const struct opal_datatype **types =
        count <= opal_count_of(few) ? few : calloc(count, sizeof(const struct opal_datatype *));
    if (!types)
        return ompi_no_memory();
    const struct opal_op *op = hold(call, types);
    const weft_status status = run_in_turn(call);
    let_go(op, types, count);
    if (types != few)
        free(types);
    return ompi_error_of(status);
}

static int start(struct ompi_request *base)
{
    coll_start(((struct collective_request *)base)->schedule, &base->engine);
    return MPI_SUCCESS;
}

static int release(struct ompi_request *base)
{
    struct collective_request *request = (struct collective_request *)base;
    if (request->schedule)
        coll_free(request->schedule);
    let_go(request->op, request->types, request->type_count);
    return MPI_SUCCESS;
}

static int prepare(const struct ompi_collective *call, enum coll_use use, MPI_Request *request)
{
    static const struct ompi_request_ops ops[] = {
        [COLL_ONCE] = {.release = release, .is_collective = true},
        [COLL_PERSISTENT] = {.start = start, .release = release, .is_collective = true}};
    OMPI_REQUIRE_POINTER(request);
    const size_t type_count = list_types(call, NULL);
    struct collective_request *made =
        ompi_request_create(sizeof *made + type_count * sizeof(const struct opal_datatype *),
                            &ops[use], &call->comm->object);
    if (!made)
        return MPI_ERR_NO_MEM;
    const weft_status status = coll_prepare(call->comm->team, &call->args, use, &made->schedule);
    if (status != WEFT_OK) {
        ompi_request_destroy(&made->base);
        return ompi_error_of(status);
    }
    made->op = hold(call, made->types);
    made->type_count = type_count;
    *request = made->base.handle;
    return use == COLL_ONCE ? start(&made->base) : MPI_SUCCESS;
}

int ompi_collective_make_request(const struct ompi_collective *call, const struct ompi_form *form)
{
    const struct ompi_info *hints;
    if (!form->is_persistent)
        return prepare(call, COLL_ONCE, form->request);
    OMPI_TRY(ompi_info_resolve(form->info, &hints));
    return prepare(call, COLL_PERSISTENT, form->request);
}

int ompi_collective_run_and_free(struct ompi_collective *call, int error,
                                 const struct ompi_form *form)
{
    if (!error)
        error = ompi_collective_run(call, form);
    if (call->arrays[0] || call->arrays[1]) {
        free(call->arrays[0]);
        free(call->arrays[1]);
    }
    return error;
}
