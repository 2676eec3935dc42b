/* The start and the end of every access, and those that a member makes on its own. */
#include <errno.h>
#include <stdlib.h>

#include "mca/io/base/base.h"

/* Scattered memory is packed this much at a time. */
enum { PACKED_BYTES_MAX = 4 << 20 };

/* Moves the next `length` bytes of the access, which lie together at `bytes`. */
static int move_packed(struct io_storage *storage, struct io_access *access, char *bytes,
                       size_t length)
{
    struct opal_run runs[IO_RUNS_MAX];
    while (length > 0) {
        struct io_pieces pieces = {.runs = runs, .bytes = bytes};
        const size_t listed = io_view_list(&access->view, access->position + access->moved, length,
                                           runs, &pieces.run_count);
        const size_t goal = access->moved + listed;
        const int error = (access->direction == IO_READ ? storage->ops->read : storage->ops->write)(
            storage, &pieces, &access->moved);
        if (error || access->moved < goal)
            return error;
        bytes += listed;
        length -= listed;
    }
    return 0;
}

static int move(struct io_storage *storage, struct io_access *access)
{
    const struct opal_buffer *memory = &access->memory;
    if (access->direction == IO_WRITE) {
        const struct io_span span = io_access_span(access);
        if (io_span_is_full(&span))
            storage->ops->expect(storage, span.start, span.end);
    }
    if (!memory->type)
        return move_packed(storage, access, memory->base, memory->bytes);
    char *packed = malloc(opal_min(memory->bytes, PACKED_BYTES_MAX));
    int error = packed ? 0 : ENOMEM;
    for (size_t start = 0; !error && start == access->moved && start < memory->bytes;
         start += PACKED_BYTES_MAX) {
        const size_t length = opal_min(memory->bytes - start, PACKED_BYTES_MAX);
        if (access->direction == IO_WRITE)
            opal_buffer_pack(memory, start, packed, length);
        error = move_packed(storage, access, packed, length);
        if (access->direction == IO_READ)
            opal_buffer_unpack(memory, start, packed, access->moved - start);
    }
    free(packed);
    return error;
}

static int move_atomically(struct io_base_file *file, struct io_access *access)
{
    struct io_storage *storage = file->storage;
    const struct io_span span = io_access_span(access);
    const enum io_lock lock = access->direction == IO_READ ? IO_LOCK_SHARED : IO_LOCK_EXCLUSIVE;
    opal_lock(&file->atomic_lock);
    int error = storage->ops->lock(storage, lock, span.start, span.end);
    if (!error) {
        error = move(storage, access);
        const int unlock_error = storage->ops->lock(storage, IO_UNLOCKED, span.start, span.end);
        error = error ? error : unlock_error;
    }
    opal_unlock(&file->atomic_lock);
    return error;
}

/* The `run` of an access's job: carries it out without the other members. */
static void access_alone(struct io_job *job)
{
    struct io_access *access = opal_container_of(job, struct io_access, job);
    struct io_base_file *file = io_base_of(access->file);
    if (access->memory.bytes == 0)
        return;
    const int error =
        file->head.is_atomic ? move_atomically(file, access) : move(file->storage, access);
    access->fault = io_own_fault(&file->head, error);
}

void io_note_failed_write(struct io_base_file *file, struct io_fault fault)
{
    if (file->failed_write.cause)
        return;
    file->failed_write = fault;
    if (fault.rank == file->head.team->rank)
        opal_log_once(file->path, "cannot write \"%s\": %s. The file is incomplete", file->path,
                      io_cause_text(fault.cause));
}

void io_access_finish(struct io_access *access)
{
    struct io_base_file *file = io_base_of(access->file);
    if (access->fault.cause && access->direction == IO_WRITE)
        io_note_failed_write(file, access->fault);
    if (access->done) {
        file->started--;
        pml_finish(file->head.team->worker, access->done, WEFT_OK);
    }
}

/* Returns true if the members have to look at the access together. */
static bool begin(struct io_file *file, struct io_access *access, struct pml_request *done)
{
    access->file = file;
    access->done = done;
    access->moved = 0;
    access->fault = (struct io_fault){0};
    access->job.run = access_alone;
    return access->is_collective && io_base_of(file)->exchange && io_base_of(file)->is_one_file &&
           !file->is_atomic && file->hints.aggregates[access->direction] != IO_NEVER;
}

void io_access_run(struct io_file *file, struct io_access *access)
{
    if (begin(file, access, NULL)) {
        io_collective_run(io_base_of(file)->exchange, access);
        return;
    }
    io_job_run(file->team->worker, &access->job);
    io_access_finish(access);
}

static void on_done_alone(struct pml_request *request)
{
    io_access_finish(opal_container_of(request, struct io_access, job.done));
}

void io_access_start(struct io_file *file, struct io_access *access, struct pml_request *done)
{
    pml_begin(done);
    io_base_of(file)->started++;
    if (begin(file, access, done)) {
        io_collective_start(io_base_of(file)->exchange, access);
        return;
    }
    access->job.done.callback = on_done_alone;
    io_thread_submit(file->team->worker, &access->job);
}
