/* The course of a collective access: an allgather of spans, the choice whether to aggregate, the
 * exchange, and an allreduce of faults. Callbacks drive it, for the blocking form too. */
#include "mca/io/base/exchange.h"

enum {
    /* Longer pieces go to local storage as quickly without the second copy. */
    LOCAL_READ_PIECE_MAX = 2 << 10,
    LOCAL_WRITE_PIECE_MAX = 128 << 10,
    /* Fewer pieces for each member go there in less time than an exchange takes. */
    LOCAL_PIECES_MIN = 16,
    /* Windows are read whole, so the members should want this part of them. */
    READ_SPARSENESS_MAX = 8,
    /* The windows that cost nothing worth counting, where the user asks for aggregation. */
    FORCED_WINDOWS = 4096,
    PASSES_BEFORE_JOB = 64
};

static void begin(struct io_exchange *exchange, struct io_access *access);

static void finish(struct io_exchange *exchange)
{
    if (exchange->access->done)
        pml_work_end(exchange->team->worker);
    io_access_finish(exchange->access);
    exchange->access = NULL;
    struct opal_list *next = opal_list_pop(&exchange->queue);
    if (next)
        begin(exchange, opal_container_of(next, struct io_access, link));
    pml_wake_waiters(exchange->team->worker);
}

static void start_collective(struct io_exchange *exchange, const struct coll_args *args,
                             pml_callback *callback)
{
    exchange->collective.callback = callback;
    if (coll_prepare(exchange->team, args, COLL_ONCE, &exchange->schedule) != WEFT_OK)
        coll_abort_for_memory(exchange->team->size);
    coll_start(exchange->schedule, &exchange->collective);
}

/* Activities */

bool io_exchange_goes_on(struct io_exchange *exchange, weft_status status)
{
    if (status != WEFT_OK)
        pml_team_fail(exchange->team, status);
    return exchange->team->error == WEFT_OK;
}

void io_exchange_note(struct io_exchange *exchange, int error)
{
    if (!exchange->fault.cause)
        exchange->fault = io_own_fault(&exchange->file->head, error);
}

void io_exchange_send(struct io_exchange *exchange, struct io_message *message, int rank, int tag,
                      struct opal_buffer buffer, pml_callback *callback)
{
    exchange->activities++;
    message->request.callback = callback;
    pml_isend(&message->request, &(struct pml_route){exchange->team, PML_CHANNEL_USER, rank, tag},
              &buffer, PML_STANDARD);
}

void io_exchange_receive(struct io_exchange *exchange, struct io_message *message, int rank,
                         int tag, struct opal_buffer buffer, pml_callback *callback)
{
    exchange->activities++;
    message->request.callback = callback;
    pml_irecv(&message->request, &(struct pml_route){exchange->team, PML_CHANNEL_USER, rank, tag},
              &buffer);
}

static void hand_to_caller(struct io_exchange *exchange, struct io_job *job)
{
    opal_list_append(&exchange->due, &job->link);
    pml_wake_waiters(exchange->team->worker);
}

/* Members that share the slots fill them without us. Messages need us to go on meanwhile. */
void io_exchange_submit(struct io_exchange *exchange, struct io_job *job, pml_callback *callback)
{
    exchange->activities++;
    job->done.callback = callback;
    if (!exchange->access->done && exchange->team->layout->host_count == 1)
        hand_to_caller(exchange, job);
    else
        io_thread_submit(exchange->team->worker, job);
}

static void on_verdict(struct pml_request *request)
{
    struct io_exchange *exchange = opal_container_of(request, struct io_exchange, collective);
    struct io_access *access = exchange->access;
    coll_free(exchange->schedule);
    io_exchange_note(exchange, request->status);
    access->fault = exchange->fault.cause ? exchange->fault : io_fault_decode(exchange->verdict);
    if (access->fault.cause)
        access->moved = 0;
    finish(exchange);
}

void io_exchange_end_activity(struct io_exchange *exchange)
{
    if (--exchange->activities > 0)
        return;
    io_exchange_note(exchange, exchange->team->error);
    exchange->verdict = io_fault_encode(exchange->fault);
    const struct coll_args allreduce = {.kind = COLL_ALLREDUCE,
                                        .in_place = true,
                                        .reduction = {.input = &exchange->verdict,
                                                      .output = &exchange->verdict,
                                                      .count = 1,
                                                      .type = opal_datatype_of(OPAL_INT64),
                                                      .op = opal_op_of(OPAL_MAX)}};
    start_collective(exchange, &allreduce, on_verdict);
}

/* The choice */

struct survey {
    struct io_span whole;
    opal_uint128 reach; /* the lengths of all spans together */
    size_t members;     /* that have any bytes */
};

static struct survey add_up(const struct io_exchange *exchange)
{
    struct survey survey = {.whole = {.start = INT64_MAX, .boundaries = IO_WINDOW_UNIT}};
    struct io_span *whole = &survey.whole;
    for (int member = 0; member < exchange->team->size; member++) {
        const struct io_span *span = &exchange->spans[member];
        if (span->bytes == 0)
            continue;
        whole->start = span->start < whole->start ? span->start : whole->start;
        whole->end = span->end > whole->end ? span->end : whole->end;
        whole->bytes += span->bytes;
        whole->pieces += span->pieces;
        whole->boundaries |= span->boundaries;
        survey.reach += (uint64_t)(span->end - span->start);
        survey.members++;
    }
    return survey;
}

static bool should_aggregate(const struct io_exchange *exchange, const struct survey *survey)
{
    if (survey->members == 0)
        return false;
    const struct io_base_file *file = exchange->file;
    const struct io_span *whole = &survey->whole;
    const enum io_direction direction = exchange->access->direction;
    const size_t extent = (size_t)(whole->end - whole->start), window = exchange->window;
    const size_t piece = whole->bytes / whole->pieces, pieces = whole->pieces / survey->members;
    /* A window costs each member a message, even if it has no piece there. */
    if (file->head.hints.aggregates[direction] == IO_ALWAYS)
        return extent / window <= whole->pieces + whole->bytes / window + FORCED_WINDOWS;
    if (survey->members == 1 || extent / window > pieces ||
        (direction == IO_READ && extent / READ_SPARSENESS_MAX > whole->bytes))
        return false;
    const bool is_interleaved = survey->reach > extent;
    if (!file->traits.is_local)
        return piece < window / 2 &&
               (is_interleaved || whole->bytes / survey->members < window / 2);
    return is_interleaved && pieces >= LOCAL_PIECES_MIN &&
           piece <= (direction == IO_READ ? LOCAL_READ_PIECE_MAX : LOCAL_WRITE_PIECE_MAX);
}

static void on_done_alone(struct pml_request *request)
{
    finish(io_base_of(opal_container_of(request, struct io_access, job.done)->file)->exchange);
}

static void on_done_aside(struct pml_request *request)
{
    const struct io_access *access = opal_container_of(request, struct io_access, job.done);
    struct io_exchange *exchange = io_base_of(access->file)->exchange;
    io_exchange_note(exchange, access->fault.cause);
    io_exchange_end_activity(exchange);
}

static void aggregate(struct io_exchange *exchange, const struct io_span *whole)
{
    struct io_access *access = exchange->access;
    if (!io_exchange_allocate(exchange))
        coll_abort_for_memory(exchange->team->size);
    exchange->fault = (struct io_fault){0};
    exchange->whole = *whole;
    exchange->grain_shift = (unsigned)__builtin_ctzll(whole->boundaries);
    exchange->activities = 1;
    if (exchange->own_turn >= 0)
        io_aggregator_start(exchange);
    if (io_access_ascends(access))
        io_member_start(exchange);
    else
        io_exchange_submit(exchange, &access->job, on_done_aside);
    io_exchange_end_activity(exchange);
}

static void on_spans(struct pml_request *request)
{
    struct io_exchange *exchange = opal_container_of(request, struct io_exchange, collective);
    struct io_access *access = exchange->access;
    coll_free(exchange->schedule);
    if (request->status != WEFT_OK) {
        access->fault = io_own_fault(access->file, request->status);
        finish(exchange);
        return;
    }
    const struct survey survey = add_up(exchange);
    const bool aggregates = should_aggregate(exchange, &survey);
    opal_trace(exchange->team->rank == 0 ? exchange->verbosity : 0, 1,
               "a collective %s of %zu bytes in about %zu pieces is %s",
               access->direction == IO_READ ? "read" : "write", (size_t)survey.whole.bytes,
               (size_t)survey.whole.pieces, aggregates ? "aggregated" : "left to each rank");
    access->job.done.callback = on_done_alone;
    if (aggregates)
        aggregate(exchange, &survey.whole);
    else if (access->memory.bytes == 0)
        finish(exchange);
    else if (access->done)
        io_thread_submit(exchange->team->worker, &access->job);
    else
        hand_to_caller(exchange, &access->job);
}

/* A member whose pieces overlap or go backwards cannot cut them by windows, and moves them itself.
 */
static void begin(struct io_exchange *exchange, struct io_access *access)
{
    struct io_span *own = &exchange->spans[exchange->team->rank];
    exchange->access = access;
    /* During a blocking call, the stand-in would only take the CPU from its writes. */
    if (access->done)
        pml_work_begin(exchange->team->worker);
    *own = io_access_ascends(access) ? io_access_span(access) : (struct io_span){0};
    const struct coll_args allgather = {
        .kind = COLL_ALLGATHER,
        .in_place = true,
        .send.first = opal_buffer_of_bytes(own, sizeof *own),
        .recv = {opal_buffer_of_bytes(exchange->spans, sizeof *own), sizeof *own, NULL}};
    start_collective(exchange, &allgather, on_spans);
}

void io_collective_start(struct io_exchange *exchange, struct io_access *access)
{
    if (exchange->access)
        opal_list_append(&exchange->queue, &access->link);
    else
        begin(exchange, access);
}

static bool is_idle(void *exchange)
{
    return !((const struct io_exchange *)exchange)->access;
}

void io_collective_drain(struct io_base_file *file)
{
    if (file->exchange && !is_idle(file->exchange))
        pml_wait_until(file->head.team->worker, is_idle, file->exchange);
}

static bool needs_caller(void *argument)
{
    const struct io_exchange *exchange = argument;
    return !exchange->access || !opal_list_is_empty(&exchange->due);
}

void io_collective_run(struct io_exchange *exchange, struct io_access *access)
{
    struct pml_worker *worker = exchange->team->worker;
    io_collective_drain(exchange->file);
    begin(exchange, access);
    for (;;) {
        pml_wait_until(worker, needs_caller, exchange);
        if (!exchange->access)
            return;
        /* Other aggregators should not wait for our bytes while we wait for storage. */
        for (int pass = 0; pass < PASSES_BEFORE_JOB && pml_progress(worker) > 0; pass++)
            ;
        struct io_job *job = opal_container_of(opal_list_pop(&exchange->due), struct io_job, link);
        io_job_run(worker, job);
        job->done.callback(&job->done);
    }
}
