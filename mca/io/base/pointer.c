/* The shared pointer. */
#include "mca/io/base/base.h"

static struct pml_route route_of(const struct io_base_file *file, int rank, enum io_tag tag)
{
    return (struct pml_route){file->head.team, PML_CHANNEL_USER, rank, (int)tag};
}

/* Member 0 answers one message at a time. */

static pml_callback on_question;

static void listen_again(struct pml_request *request)
{
    struct io_base_file *file = opal_container_of(request, struct io_base_file, pointer.request);
    struct io_pointer *pointer = &file->pointer;
    pointer->is_serving = !pointer->is_closing;
    if (!pointer->is_serving)
        return;
    const struct pml_route from = route_of(file, PML_ANY_SOURCE, IO_TAG_POINTER_ADD);
    const struct opal_buffer amount = opal_buffer_of_bytes(&pointer->message, sizeof(int64_t));
    request->callback = on_question;
    pml_irecv(request, &from, &amount);
}

static void on_question(struct pml_request *request)
{
    struct io_base_file *file = opal_container_of(request, struct io_base_file, pointer.request);
    struct io_pointer *pointer = &file->pointer;
    if (request->status != WEFT_OK) {
        pointer->is_serving = false;
        return;
    }
    pointer->message = atomic_fetch_add(pointer->counter, pointer->message);
    const struct pml_route to = route_of(file, pml_source_of(request->word), IO_TAG_POINTER_VALUE);
    const struct opal_buffer value = opal_buffer_of_bytes(&pointer->message, sizeof(int64_t));
    request->callback = listen_again;
    pml_isend(request, &to, &value, PML_STANDARD);
}

weft_status io_pointer_open(struct io_base_file *file)
{
    struct io_pointer *pointer = &file->pointer;
    const struct pml_team *team = file->head.team;
    if (file->host && pml_layout_place(team->layout, team->rank).host == 0 &&
        coll_pool_allocate(file->host, sizeof(int64_t), NULL, 0, &pointer->block) == WEFT_OK)
        pointer->counter = pointer->block.base;
    const int sharers = file->host && pointer->counter ? file->host->size : 1;
    if (team->rank == 0 && !pointer->counter)
        pointer->counter = &pointer->unshared;
    if (team->rank == 0 && sharers < team->size)
        listen_again(&pointer->request);
    return team->error;
}

static bool has_stopped(void *pointer)
{
    return !((const struct io_pointer *)pointer)->is_serving;
}

void io_pointer_close(struct io_base_file *file)
{
    struct io_pointer *pointer = &file->pointer;
    struct pml_worker *worker = file->head.team->worker;
    pointer->is_closing = true;
    if (pointer->is_serving && pointer->request.callback == on_question)
        pml_cancel(worker, &pointer->request);
    pml_wait_until(worker, has_stopped, pointer);
    coll_pool_release_for_the_dead(&pointer->block, file->host);
    coll_pool_release(&pointer->block);
}

struct io_fault io_pointer_add(struct io_file *head, int64_t amount, int64_t *before)
{
    struct io_base_file *file = io_base_of(head);
    if (head->team->error != WEFT_OK)
        return io_own_fault(head, head->team->error);
    if (file->pointer.counter) {
        /* A loop of such calls must not keep the other hosts waiting. */
        if (file->pointer.is_serving)
            pml_progress(head->team->worker);
        *before = atomic_fetch_add(file->pointer.counter, amount);
        return (struct io_fault){0};
    }
    /* Both start under the lock, so the answers come back to the threads in the right order. */
    struct pml_request answer = {.callback = NULL}, question = {.callback = NULL};
    const struct pml_route from = route_of(file, 0, IO_TAG_POINTER_VALUE);
    const struct pml_route to = route_of(file, 0, IO_TAG_POINTER_ADD);
    const struct opal_buffer in = opal_buffer_of_bytes(before, sizeof *before);
    const struct opal_buffer out = opal_buffer_of_bytes(&amount, sizeof amount);
    pml_question_begin(head->team, 0);
    pml_irecv(&answer, &from, &in);
    pml_isend(&question, &to, &out, PML_STANDARD);
    const weft_status status = pml_wait(head->team->worker, &question);
    if (status != WEFT_OK)
        pml_team_fail(head->team, status);
    const weft_status outcome = pml_wait(head->team->worker, &answer);
    pml_question_end(head->team, 0);
    return io_own_fault(head, outcome);
}

struct io_fault io_pointer_add_in_order(struct io_file *file, int64_t amount, int64_t *before)
{
    struct pml_team *team = file->team;
    int64_t through_own = 0, start = 0;
    const struct coll_args scan = {.kind = COLL_SCAN,
                                   .reduction = {.input = &amount,
                                                 .output = &through_own,
                                                 .count = 1,
                                                 .type = opal_datatype_of(OPAL_UINT64),
                                                 .op = opal_op_of(OPAL_SUM)}};
    io_collective_drain(io_base_of(file));
    weft_status status = coll_run(team, &scan);
    if (status == WEFT_OK && team->rank == team->size - 1)
        status = io_pointer_add(file, through_own, &start).cause;
    if (status == WEFT_OK)
        status = coll_bcast_bytes(team, &start, sizeof start, team->size - 1);
    *before = (int64_t)((uint64_t)start + (uint64_t)through_own - (uint64_t)amount);
    return io_own_fault(file, status);
}

struct io_fault io_pointer_set(struct io_file *file, int64_t value)
{
    io_collective_drain(io_base_of(file));
    weft_status status = coll_barrier(file->team);
    if (file->team->rank == 0)
        atomic_store(io_base_of(file)->pointer.counter, value);
    if (status == WEFT_OK)
        status = coll_barrier(file->team);
    return io_own_fault(file, status);
}
