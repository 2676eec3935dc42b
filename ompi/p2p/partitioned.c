/* Partitioned communication.
 *
 * The data travels in pieces, each under a negative tag of its own that the sender's plan names.
 * A piece is a run of the sender's partitions, long enough to be worth a message, and leaves when
 * all of them are ready. */
#include "ompi/p2p/message.h"
#include "ompi/p2p/pairing.h"

enum { PIECES_MAX = 64, PIECE_BYTES = 32 * 1024, TAG_BLOCKS = INT_MAX / PIECES_MAX - 1 };

struct piece {
    struct pml_request request;
    struct partitioned *owner;
    int unready; /* of the sender's partitions in it */
};

struct partitioned {
    struct ompi_request request;
    struct pml_route route;
    const void *base;
    size_t bytes;
    int partitions;
    struct ompi_plan plan;
    struct piece *pieces;
    int pieces_left;
    weft_status status;

    /* The sender's. */
    int partitions_per_piece;
    bool *is_ready;
    bool owes_notice; /* from its plan until its first start */

    /* The receiver's. */
    struct ompi_receiver receiver;
    weft_status plan_status; /* why there is no plan to follow */
    char *staging;           /* if pieces end within an item of the datatype */
};

static size_t piece_offset(const struct partitioned *work, int index)
{
    return opal_min((size_t)index * work->plan.piece_bytes, work->bytes);
}

/* The user's memory for a piece, as far as it reaches; or its place in staging. */
static struct opal_buffer piece_buffer(const struct partitioned *work, int index)
{
    const struct opal_datatype *type = work->request.type;
    const size_t offset = piece_offset(work, index);
    const size_t length = piece_offset(work, index + 1) - offset;
    if (work->staging)
        return opal_buffer_of_bytes(work->staging + offset, length);
    if (length == 0)
        return opal_buffer_of_bytes(NULL, 0);
    if (type->is_dense)
        return opal_buffer_of_bytes(opal_displace(work->base, type->true_lb + (ptrdiff_t)offset),
                                    length);
    return opal_buffer_of(
        opal_displace(work->base, (ptrdiff_t)(offset / type->size) * type->extent),
        length / type->size, type);
}

static struct pml_route piece_route(const struct partitioned *work, int index)
{
    struct pml_route route = work->route;
    route.tag = work->plan.first_tag + index;
    return route;
}

static void on_piece_done(struct pml_request *request)
{
    const struct piece *piece = opal_container_of(request, struct piece, request);
    struct partitioned *work = piece->owner;
    if (request->status != WEFT_OK)
        work->status = request->status;
    if (work->staging) {
        const struct opal_datatype *type = work->request.type;
        const struct opal_buffer all = opal_buffer_of(work->base, work->bytes / type->size, type);
        const size_t offset = piece_offset(work, (int)(piece - work->pieces));
        opal_buffer_unpack(&all, offset, work->staging + offset, request->received);
    }
    if (--work->pieces_left == 0)
        ompi_request_complete(&work->request, work->status);
}

static int release(struct ompi_request *request)
{
    struct partitioned *work = (struct partitioned *)request;
    if (work->receiver.pairing)
        ompi_pairing_leave(&work->receiver);
    const bool is_told =
        !work->owes_notice || ompi_pairing_send_notice(&work->route, &work->plan, false);
    free(work->pieces);
    free(work->is_ready);
    free(work->staging);
    return is_told ? MPI_SUCCESS : ompi_no_memory();
}

static void begin_round(struct partitioned *work)
{
    work->status = WEFT_OK;
    work->pieces_left = work->plan.pieces;
    for (int i = 0; i < work->plan.pieces; i++)
        work->pieces[i].owner = work;
    if (work->plan.pieces == 0)
        ompi_request_complete(&work->request, WEFT_OK);
}

/* The receiver */

static int start_receive(struct ompi_request *request)
{
    struct partitioned *work = (struct partitioned *)request;
    if (work->receiver.pairing) {
        ompi_pairing_start(&work->receiver);
        return MPI_SUCCESS;
    }
    if (work->plan_status != WEFT_OK) {
        ompi_request_complete(request, work->plan_status);
        return MPI_SUCCESS;
    }
    begin_round(work);
    for (int i = 0; i < work->plan.pieces; i++) {
        const struct pml_route route = piece_route(work, i);
        const struct opal_buffer buffer = piece_buffer(work, i);
        work->pieces[i].request.callback = on_piece_done;
        pml_irecv(&work->pieces[i].request, &route, &buffer);
    }
    return MPI_SUCCESS;
}

static weft_status adopt_plan(struct partitioned *work, const struct ompi_plan *plan)
{
    if (plan->pieces < 0 || plan->pieces > PIECES_MAX)
        return WEFT_ERR_PROTOCOL;
    const struct opal_datatype *type = work->request.type;
    const bool needs_staging = work->bytes && !type->is_dense && plan->piece_bytes % type->size;
    work->plan = *plan;
    work->pieces = calloc((size_t)plan->pieces + 1, sizeof *work->pieces);
    work->staging = needs_staging ? malloc(work->bytes) : NULL;
    return !work->pieces || (needs_staging && !work->staging) ? WEFT_ERR_NO_MEMORY : WEFT_OK;
}

static void on_paired(struct ompi_receiver *receiver, const struct ompi_plan *plan,
                      weft_status status)
{
    struct partitioned *work = opal_container_of(receiver, struct partitioned, receiver);
    work->plan_status = status == WEFT_OK ? adopt_plan(work, plan) : status;
    start_receive(&work->request);
}

static int query_receive(struct ompi_request *request, MPI_Status *status)
{
    const struct partitioned *work = (struct partitioned *)request;
    const int source = work->route.rank;
    ompi_status_set(status, source, source == MPI_PROC_NULL ? MPI_ANY_TAG : work->route.tag,
                    opal_min(work->bytes, work->plan.bytes));
    return ompi_error_of(request->engine.status);
}

static const struct ompi_request_ops receive_ops = {
    .start = start_receive, .query = query_receive, .release = release};

static bool has_arrived(const struct partitioned *work, int partition)
{
    if (!work->request.is_active || work->request.engine.is_done)
        return true;
    const size_t length = work->bytes / (size_t)work->partitions;
    if (work->receiver.pairing || length == 0 || work->plan.piece_bytes == 0)
        return false;
    const size_t first = (size_t)partition * length, last = first + length - 1;
    for (size_t i = first / work->plan.piece_bytes; i <= last / work->plan.piece_bytes; i++)
        if (i >= (size_t)work->plan.pieces || !work->pieces[i].request.is_done)
            return false;
    return true;
}

static int test_partition(const struct partitioned *work, int partition, int *flag)
{
    OMPI_REQUIRE(work->request.ops == &receive_ops, MPI_ERR_REQUEST,
                 "request is not a partitioned receive");
    OMPI_REQUIRE_BELOW(partition, work->partitions, MPI_ERR_ARG);
    if (!has_arrived(work, partition))
        pml_progress_or_yield(ompi_engine.worker);
    *flag = has_arrived(work, partition);
    if (*flag)
        ompi_request_copy_out(&work->request, partition);
    return MPI_SUCCESS;
}

int ompi_parrived(MPI_Request request, int partition, int *flag)
{
    OMPI_REQUIRE_POINTER(flag);
    ompi_progress_now_and_then();
    *flag = true;
    if (request == MPI_REQUEST_NULL)
        return MPI_SUCCESS;
    struct ompi_request *object;
    OMPI_TRY(ompi_request_resolve(request, &object));
    return ompi_request_blame(object,
                              test_partition((struct partitioned *)object, partition, flag));
}

/* The sender */

static int start_send(struct ompi_request *request)
{
    struct partitioned *work = (struct partitioned *)request;
    const size_t each = (size_t)work->partitions_per_piece;
    if (work->owes_notice && !ompi_pairing_send_notice(&work->route, &work->plan, true))
        return ompi_no_memory();
    work->owes_notice = false;
    memset(work->is_ready, 0, (size_t)work->partitions);
    for (size_t i = 0; i < (size_t)work->plan.pieces; i++)
        work->pieces[i].unready = (int)opal_min(each, (size_t)work->partitions - i * each);
    begin_round(work);
    return MPI_SUCCESS;
}

static const struct ompi_request_ops send_ops = {.start = start_send, .release = release};

static bool make_plan(struct partitioned *work)
{
    static int next_tag_block;
    const size_t partitions = (size_t)work->partitions;
    const size_t length = partitions ? work->bytes / partitions : 0;
    const size_t worthwhile = length ? (PIECE_BYTES + length - 1) / length : partitions;
    const size_t each =
        opal_max(opal_max(worthwhile, 1), (partitions + PIECES_MAX - 1) / PIECES_MAX);
    const bool is_sent = work->route.rank != MPI_PROC_NULL;
    work->partitions_per_piece = (int)each;
    work->plan =
        (struct ompi_plan){.bytes = work->bytes,
                           .piece_bytes = each * length,
                           .first_tag = INT_MIN + next_tag_block * PIECES_MAX,
                           .pieces = is_sent ? (int32_t)((partitions + each - 1) / each) : 0};
    next_tag_block = (next_tag_block + 1) % TAG_BLOCKS;
    work->pieces = calloc((size_t)work->plan.pieces + 1, sizeof *work->pieces);
    work->is_ready = calloc(partitions + 1, sizeof *work->is_ready);
    return work->pieces && work->is_ready;
}

static int mark_ready(struct partitioned *work, int partition)
{
    OMPI_REQUIRE_BELOW(partition, work->partitions, MPI_ERR_ARG);
    OMPI_REQUIRE(!work->is_ready[partition], MPI_ERR_ARG, "partition %d is already ready",
                 partition);
    work->is_ready[partition] = true;
    ompi_request_copy_in(&work->request, partition);
    const int index = partition / work->partitions_per_piece;
    if (index >= work->plan.pieces || --work->pieces[index].unready > 0)
        return MPI_SUCCESS;
    struct pml_request *send = &work->pieces[index].request;
    const struct pml_route route = piece_route(work, index);
    const struct opal_buffer buffer = piece_buffer(work, index);
    send->callback = on_piece_done;
    pml_isend(send, &route, &buffer, PML_STANDARD);
    return MPI_SUCCESS;
}

/* The partitions from `low` to `high`, or those at these places of `list`. */
static int ready(MPI_Request request, int low, int high, const int *list)
{
    struct ompi_request *object;
    OMPI_TRY(ompi_request_resolve(request, &object));
    if (object->ops != &send_ops || !object->is_active)
        return ompi_request_blame(
            object, ompi_fail(MPI_ERR_REQUEST, "request is not an active partitioned send"));
    for (int64_t i = low; i <= high; i++)
        OMPI_TRY(ompi_request_blame(
            object, mark_ready((struct partitioned *)object, list ? list[i] : (int)i)));
    return MPI_SUCCESS;
}

int ompi_pready(int partition, MPI_Request request)
{
    return ready(request, partition, partition, NULL);
}

int ompi_pready_range(int partition_low, int partition_high, MPI_Request request)
{
    return ready(request, partition_low, partition_high, NULL);
}

int ompi_pready_list(int length, const int array_of_partitions[], MPI_Request request)
{
    OMPI_REQUIRE_NATURAL(length, MPI_ERR_COUNT);
    OMPI_REQUIRE_ARRAY(array_of_partitions, length);
    return ready(request, 0, length - 1, array_of_partitions);
}

/* Both */

static bool exchange_plan(struct partitioned *work, struct ompi_comm *comm,
                          enum ompi_direction direction)
{
    if (direction == OMPI_SEND && !make_plan(work))
        return false;
    if (work->route.rank == MPI_PROC_NULL)
        return true;
    if (direction == OMPI_SEND) {
        work->owes_notice = ompi_pairing_send_plan(&work->route, &work->plan);
        return work->owes_notice;
    }
    work->receiver.on_paired = on_paired;
    return ompi_pairing_open(&work->receiver, comm, &work->route);
}

static int prepare(struct ompi_arguments given, int partitions, MPI_Info info,
                   enum ompi_direction direction, MPI_Request *request)
{
    const struct ompi_info *hints;
    const struct opal_datatype *type;
    struct ompi_message message;
    OMPI_REQUIRE_NATURAL(partitions, MPI_ERR_ARG);
    OMPI_TRY(ompi_datatype_check(given.count, given.datatype, &type));
    OMPI_REQUIRE(!__builtin_mul_overflow(given.count, partitions, &given.count), MPI_ERR_COUNT,
                 "partitions times count is too large");
    OMPI_TRY(ompi_message_check(given, OMPI_SEND, &message)); /* neither side has wildcards */
    OMPI_TRY(ompi_info_resolve(info, &hints));
    OMPI_REQUIRE_POINTER(request);

    struct partitioned *work = ompi_request_create(
        sizeof *work, direction == OMPI_SEND ? &send_ops : &receive_ops, &message.comm->object);
    if (!work)
        return MPI_ERR_NO_MEM;
    opal_datatype_retain(type);
    work->request.type = type;
    work->route = message.route;
    work->route.channel = PML_CHANNEL_PARTITIONED;
    work->base = given.buf;
    work->bytes = message.buffer.bytes;
    work->partitions = partitions;
    if (!exchange_plan(work, message.comm, direction)) {
        ompi_request_destroy(&work->request);
        return ompi_no_memory();
    }
    *request = work->request.handle;
    return MPI_SUCCESS;
}

int ompi_psend_init(const void *buf, int partitions, MPI_Count count, MPI_Datatype datatype,
                    int dest, int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    const struct ompi_arguments given = {buf, count, datatype, dest, tag, comm};
    return prepare(given, partitions, info, OMPI_SEND, request);
}

int ompi_precv_init(void *buf, int partitions, MPI_Count count, MPI_Datatype datatype, int source,
                    int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    const struct ompi_arguments given = {buf, count, datatype, source, tag, comm};
    return prepare(given, partitions, info, OMPI_RECEIVE, request);
}
